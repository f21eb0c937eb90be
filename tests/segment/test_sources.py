"""The shipped network, and how its instances become physical sources."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hetufinder as hf
from hetufinder.network.interface import REFINED_PX
from hetufinder.pipeline import run as pipeline
from hetufinder.segment import tiling
from hetufinder.segment.backends import load_backend
from hetufinder.training.demo_field import demo_field
from skies import FIELDS, RMS, double, grid_sky, needs_shared, plane, run, sky, table


@pytest.mark.parametrize("beam", [(3, 3, 0), (4.2, 3.4, 25), (9, 8, 0), (8, 4, 60)])
def test_a_double_is_one_source_whatever_the_pixel_size(beam):
    scale = np.sqrt(beam[0] * beam[1]) / 3.5
    hdu = sky([*double(150, 150, scale), (40, 250, 0.01)], (300, 300), beam=beam)
    galaxy, point = table(run(hdu, hetu_do=True), "hetu")
    assert (galaxy["label"], point["label"]) == ("fr2", "cs")
    assert abs(galaxy["int_flux"] - 0.061) < 3 * galaxy["err_int_flux"] < 0.003


@pytest.mark.parametrize("scale", [7, 18])
def test_a_giant_is_found_whole(scale):
    parts = [
        (x, y, flux * scale**2 / 4, *shape) for x, y, flux, *shape in double(450, 450, scale)[1:]
    ]
    hdu = sky([*parts, (450, 450, 0.004), (100, 800, 0.01)], (900, 900), beam=(3, 3, 0))
    rows = table(run(hdu, hetu_do=True), "hetu")
    assert rows["label"][0] == "fr2" and "cs" in rows["label"][1:]
    assert rows["int_flux"][0] == pytest.approx(0.015 * scale**2, rel=0.03)


def test_a_gpu_that_is_not_there_is_named():
    onnxruntime = pytest.importorskip("onnxruntime")
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("onnxruntime-gpu is installed")
    with pytest.raises(RuntimeError, match="needs onnxruntime-gpu"):
        run(sky(), hetu_do=True, hetu_device="cuda")


def test_the_network_changes_no_flux_and_every_island_has_one_owner():
    hdu = demo_field(512, 7)
    on, off = run(hdu, hetu_do=True), run(hdu)
    for kind in ("gaul", "srl"):
        for name in ("Total_flux", "RA", "DEC"):
            assert np.array_equal(table(on, kind)[name], table(off, kind)[name])
    assert (
        set(table(off, "hetu")["label"]) == {"unclassified"} and len(table(off, "hetu")) == off.nisl
    )
    for image in (on, off):
        rows, owners = table(image, "hetu"), plane(image, "source_mask")
        assert owners[plane(image, "island_mask") > 0].all()
        assert set(owners.ravel()) == {0, *rows["Hetu_id"]}
        assert set(table(image)["Hetu_id"]) <= set(rows["Hetu_id"])
        assert rows["int_flux"].sum() == pytest.approx(image.total_flux_gaus, rel=0.01)


def test_the_result_does_not_depend_on_where_tiles_fall(monkeypatch):
    hdu, results = demo_field(640, 3), []
    for core_px in (160, 224):  # both too small for windows
        tiled = replace(load_backend(None), core_px=core_px)
        monkeypatch.setattr(pipeline, "load_backend", lambda *_, tiled=tiled: tiled)
        results.append(table(run(hdu, hetu_do=True), "hetu"))
    assert np.sum(results[0]["label"] != "cs") > 15
    for other in results[1:]:
        for name in ("label", "box", "mask", "int_flux"):
            assert np.array_equal(other[name], results[0][name]), name
        assert_allclose(other["score"], results[0]["score"], atol=0.02)


def test_a_crowded_tile_has_no_cap_on_detections():
    hdu, _ = grid_sky(20 * RMS, count=36, gap=26, beam=(3, 3, 0))
    labels = table(run(hdu, hetu_do=True), "hetu")["label"]
    assert np.sum(labels == "cs") > 0.95 * 36**2


def test_slightly_resolved_thin_sources_are_compact():
    hdu, _ = grid_sky(300 * RMS, shape=(5, 1, 30), count=8, gap=70)
    assert np.mean(table(run(hdu, hetu_do=True), "hetu")["label"] == "cs") > 0.8


def test_empty_sky_and_lone_points_are_not_shown_to_the_detector(monkeypatch):
    sizes = []
    shipped = load_backend(None)

    def predict(inputs):
        sizes.append(inputs[0].size)
        return shipped.predict(inputs)

    monkeypatch.setattr(pipeline, "load_backend", lambda *_: replace(shipped, predict=predict))
    points = [(x, y, 0.01) for x in range(50, 1500, 200) for y in range(50, 1500, 200)]
    hdu = sky([*double(940, 740), *points], (1500, 1500))
    assert list(table(run(hdu, hetu_do=True), "hetu")["label"]).count("fr2") == 1
    assert sum(sizes) < 0.05 * 1200**2


def test_a_crowded_field_is_shown_to_the_detector_a_part_at_a_time(monkeypatch):
    counts = []
    shipped = load_backend(None)

    def predict(inputs):
        outputs = shipped.predict(inputs)
        counts.append(len(outputs[0]))
        return outputs

    hdu, _ = grid_sky(80 * RMS, shape=(4, 4, 0), count=40, gap=20, beam=(3, 3, 0))
    image = hf.read_image(hdu)
    background = hf.estimate_background(
        image, hf.BackgroundSettings(rms_value=RMS, mean_map="zero")
    )
    islands = hf.find_islands(image, background)
    instances = hf.find_instances(image, islands, backend=replace(shipped, predict=predict))
    monkeypatch.setattr(tiling, "_MOST_CELLS", 10**9)
    at_once = hf.find_instances(image, islands)
    assert len(instances) == pytest.approx(len(at_once), rel=0.005)
    assert max(counts) < len(at_once) / 3


def test_only_masks_that_are_coarser_than_the_beam_are_refined():
    hdu = sky([*double(100, 100, 0.6), *double(260, 260, 2)], (380, 380), beam=(3, 3, 0))
    image = hf.read_image(hdu)
    found = hf.find_instances(image, hf.find_islands(image, hf.estimate_background(image))).found
    doubles = [one for one in found if one.classes[1:].sum() > 0.8]
    sides = {np.ptp(one.box[::2]) > REFINED_PX: len(one.mask) for one in doubles}
    assert sides == {False: 28, True: 112}


def test_windows_and_tiles_give_the_same_instances():
    galaxies = [part for x in range(80, 900, 170) for y in (90, 330, 600) for part in double(x, y)]
    image = hf.read_image(sky(galaxies, (700, 900)))
    islands = hf.find_islands(image, hf.estimate_background(image))
    centres = []
    for core_px in (1152, 256):  # the second is too small for windows
        backend = replace(load_backend(None), core_px=core_px)
        found = hf.find_instances(image, islands, backend=backend).found
        boxes = np.array([one.box for one in found if one.classes[1:].sum() > 0.9])
        centres.append((boxes[:, :2] + boxes[:, 2:]) / 2 @ [1, 1j])
    assert len(centres[0]) >= 15
    assert np.abs(centres[0][:, None] - centres[1]).min(axis=1).max() < 2


@needs_shared
def test_the_relic_and_the_halo_of_abell_2744_are_no_galaxies():
    image = run(FIELDS / "abell2744_jvla.fits.gz", hetu_do=True, outdir=".")
    rows, owners = table(image, "hetu"), plane(image, "source_mask")
    labels = dict(zip(rows["Hetu_id"], rows["label"], strict=True))
    assert labels[owners[190, 195]] == labels[owners[248, 138]] == "unclassified"
    there = rows[np.isin(rows["Hetu_id"], owners[165:275, 110:240])]
    assert (
        there["int_flux"][there["label"] != "unclassified"].sum() < 0.02 * there["int_flux"].sum()
    )


@pytest.mark.parametrize("angle_deg", [0, 30, 135])
@pytest.mark.parametrize(("bridge_sigma", "is_likely"), [(0, False), (2.2, True)])
def test_faint_peaks_are_likely_one_source_only_over_a_bridge(angle_deg, bridge_sigma, is_likely):
    along = np.linspace(-15, 15, 31) * np.exp(1j * np.deg2rad(angle_deg)) + 70 + 70j
    peaks = np.r_[12, np.full(29, bridge_sigma / 3.2), 12] * RMS  # a beam is 3.2 of these long
    hdu = sky(list(zip(along.real, along.imag, peaks, strict=True)), beam=(3, 3, 0))
    assert (hf.find_sources(hdu).links["Probability"].max() > 0.5) == is_likely


def test_a_bad_model_file_is_named(tmp_path):
    (tmp_path / "junk.onnx").write_text("not a network")
    for name in ("junk.onnx", "missing.onnx"):
        with pytest.raises(RuntimeError, match=f"Cannot load the model .*{name}"):
            run(sky(), hetu_do=True, hetu_model=name)


@needs_shared
def test_the_galaxy_of_the_papers_figure_14_is_one_extended_source():
    galaxy = table(run(FIELDS / "first_j0855.fits.gz", hetu_do=True, outdir="."), "hetu")
    assert len(galaxy) == 1 and galaxy["label"][0] in ("fr1", "fr2", "ht")
    assert galaxy["source_name"][0].startswith("J0855")


@pytest.mark.parametrize("spokes", [0, 3, 5])
def test_noise_and_sidelobes_make_no_extended_source(spokes):
    hdu = sky([(128.3, 128.3, 0.2)], (256, 256), seed=spokes)
    y, x = np.indices(hdu.shape) - 128.3
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    pattern = np.cos(0.75 * radius) * np.cos(spokes * angle) ** 4 / (1 + radius / 15)
    hdu.data += 12 * RMS * pattern * (radius > 6)
    labels = table(run(hdu, hetu_do=True), "hetu")["label"]
    assert labels[0] == "cs" and set(labels) <= {"cs", "unclassified"}
