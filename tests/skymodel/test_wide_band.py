"""Spectra, channel images and the primary beam, against skies whose true fluxes are known."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose

import hetufinder
import hetutasks
from skies import BEAM, PIXEL_DEG, blob, cube, header, noise, run, saved

lsmtool = pytest.importorskip("lsmtool")

SIZE = (128, 144)
HERTZ = np.linspace(0.9e9, 1.65e9, 6)
RATIOS = HERTZ / HERTZ.mean()
# Each has a place, a flux and perhaps a shape, then an index and a curvature.
SKY = [
    ((30.4, 30.2, 0.5), -2.0, 0.0),
    ((110.7, 35.5, 0.3), 1.0, 0.0),
    ((40.2, 95.6, 0.2), -0.6, -1.5),
    ((105.0, 95.0, 0.1, (9, 5, 40)), -0.8, 0.0),
]
TRUTH = np.array([part[2] * RATIOS ** (a + b * np.log(RATIOS)) for part, a, b in SKY])
SHRINKING = [(BEAM[0] * scale, BEAM[1] * scale, BEAM[2]) for scale in 1.4 * HERTZ[0] / HERTZ]


def planes_of(sky=SKY, beams=(BEAM,) * 6):
    return np.array(
        [
            noise(SIZE, n, beam)
            + sum(blob(SIZE, *part, beam=beam) * r ** (a + b * np.log(r)) for part, a, b in sky)
            for n, (r, beam) in enumerate(zip(RATIOS, beams, strict=True))
        ]
    )


def as_cube(planes, name="field.fits", beam=BEAM):
    return saved(cube([planes], HERTZ[0], HERTZ[1] - HERTZ[0], beam), name)


def as_series(planes, ending="image", beams=SHRINKING):
    for n, plane in enumerate(planes):
        saved(cube([[plane]], HERTZ[n], 1e8 + n, beams[n]), f"field-{n:04d}-{ending}.fits")
    return f"field-????-{ending}.fits"


def predicted(path, sky=SKY):
    """The flux (sources, channels) within 15 pixels of each, by DP3's polynomial in log10."""
    table = lsmtool.load(path).table
    ratios = HERTZ / table["ReferenceFrequency"][0]
    terms = [np.ravel(row["SpectralIndex"])[::-1] for row in table]
    flux = np.array([ratios ** np.polyval(one, np.log10(ratios)) for one in terms])
    x, y = WCS(header(SIZE)).wcs_world2pix(table["Ra"], table["Dec"], 0)
    is_near = np.array([np.hypot(x - part[0], y - part[1]) < 15 for part, *_ in sky])
    return is_near @ (np.array(table["I"])[:, None] * flux)


def modelled(name, ending=".skymodel", **options):
    files = hetutasks.make_skymodel(name, outdir="m", hetu_do=False, quiet=True, **options)
    return predicted(str(files[0]).replace(".skymodel", ending))


@pytest.mark.parametrize("beams", ["one", "listed", "derived", "in files"])
def test_each_source_has_its_true_flux_in_every_channel(beams):
    options = {}
    if beams == "one":
        name = as_cube(planes_of())
    elif beams == "in files":
        name = as_series(planes_of(beams=SHRINKING))
    else:
        name = as_cube(planes_of(beams=SHRINKING), beam=SHRINKING[0])
    if beams == "listed":
        options["beam_spectrum"] = np.multiply(SHRINKING, [PIXEL_DEG, PIXEL_DEG, 1]).tolist()
    assert_allclose(modelled(name, **options), TRUTH, rtol=0.012)
    assert next(Path("m").glob("*-sources.txt")).read_text().count("POINT") == 3


def test_only_the_curved_source_is_written_with_curvature():
    modelled(as_cube(planes_of()))
    lines = Path("m/field-sources.txt").read_text().splitlines()[1:]
    assert ["," in line.split("[")[1].split("]")[0] for line in lines] == [0, 0, 1, 0]


def test_blanked_and_flagged_channels_do_not_shift_a_spectrum():
    planes = planes_of()
    planes[1] = np.nan
    planes[0, :60, :60] = np.nan
    assert_allclose(modelled(as_cube(planes), flagchan_list=[3]), TRUTH, rtol=0.015)


def test_the_index_changes_along_a_lobe():
    steps = np.linspace(0, 1, 12)
    lobe = [((35 + 70 * t, 64, 0.04, (10, 10, 0)), -0.5 - t, 0) for t in steps]
    modelled(as_cube(planes_of(lobe)))
    first, last = (fits.getdata(f"m/field-{n:04d}-model.fits")[0, 0] for n in (0, 5))
    flux_ratios = [last[:, end].sum() / first[:, end].sum() for end in (np.s_[:50], np.s_[90:])]
    assert_allclose(np.log(flux_ratios) / np.log(HERTZ[5] / HERTZ[0]), [-0.6, -1.4], atol=0.05)


@pytest.mark.parametrize("beams", [(BEAM,) * 6, SHRINKING])
def test_the_bbs_list_has_the_flux_at_its_reference_frequency(beams):
    name = as_series(planes_of(SKY[:2], beams), beams=beams)
    run(name, spectralindex_do=True).write_catalog("list.skymodel")
    assert_allclose(predicted("list.skymodel", SKY[:2]), TRUTH[:2], rtol=0.01)


def test_channel_images_are_one_cube_and_give_a_model_for_each():
    as_series(planes_of(beams=SHRINKING))
    saved(cube([[noise(SIZE, 9)]]), "field-MFS-image.fits")
    Path("field-0000-image.fits").rename("field-0009-image.fits")
    image = hetufinder.read_image("field-*-image.fits")
    assert_allclose(image.cube.frequencies_hz, HERTZ)
    assert_allclose(
        [beam.major_deg / PIXEL_DEG for beam in image.cube.beams], np.array(SHRINKING)[:, 0]
    )

    hetutasks.make_skymodel("field-????-image.fits", hetu_do=False)
    for n, hertz in enumerate(HERTZ):
        model, header = fits.getdata(
            f"field-image_skymodel/field-image-{n:04d}-model.fits", header=True
        )
        assert (header["CRVAL4"], header["CDELT4"]) == pytest.approx((hertz, 1e8 + n), rel=1e-10)
        assert model.sum() == pytest.approx(TRUTH[:, n].sum(), rel=0.005)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (cube([[noise((64, 64), 0)]], 2e9), "in its size"),
        (cube([[noise(SIZE, 0)]], 2e9, CRVAL1=60.01), "not on the grid"),
        (cube([[noise(SIZE, 0)]], HERTZ[2]), "no frequency of its own"),
        (cube([[noise(SIZE, 0)] * 2], 2e9), "not the image of one channel"),
    ],
)
def test_a_stranger_among_the_channel_images_is_refused(other, message):
    pattern = as_series(planes_of())
    saved(other, "field-0006-image.fits")
    with pytest.raises(RuntimeError, match=message):
        hetufinder.read_image(pattern)


def response(x, y, ratio):
    return np.exp(-(((x - 72) ** 2 + (y - 64) ** 2) * (ratio / 80) ** 2))


@pytest.mark.parametrize("option", ["pbcor_image", "pb_image"])
def test_the_true_sky_is_the_apparent_one_over_each_channels_primary_beam(option):
    flat = planes_of(beams=SHRINKING)
    y, x = np.indices(SIZE)
    beam = response(x, y, RATIOS[:, None, None])
    other = as_series(flat / beam if option == "pbcor_image" else beam, "pb")
    true = modelled(as_series(flat), "-pb.skymodel", target_flux=0.25, **{option: other})
    assert_allclose(true, TRUTH / [response(*part[:2], RATIOS) for part, *_ in SKY], rtol=0.02)
    assert_allclose(predicted("m/field-image.skymodel"), TRUTH, rtol=0.012)
    last = fits.getdata("m/field-image-0005-model-pb.fits")
    assert last.sum() == pytest.approx(true[:, 5].sum(), rel=5e-3)
    for ending, patches in ((".skymodel", 4), (".directions.skymodel", 2)):
        one, two = (lsmtool.load(f"m/field-image{mark}{ending}") for mark in ("", "-pb"))
        assert len(one.getPatchNames()) == patches
        names = [sorted(zip(m.table["Name"], m.table["Patch"], strict=True)) for m in (one, two)]
        assert names[0] == names[1]


def test_a_primary_beam_that_is_blank_or_the_wrong_way_round_is_reported(capsys):
    flat = planes_of()[:1]
    beam = np.full_like(flat, 0.5)
    beam[:, 70:, 80:] = np.nan
    hetutasks.make_skymodel(as_cube(flat), pb_image=as_cube(beam, "pb.fits"), hetu_do=False)
    assert "where the primary beam is blank" in capsys.readouterr().out
    true = predicted("field_skymodel/field-pb.skymodel")[:, 0]
    assert_allclose(true, 2 * TRUTH[:, 0] * [1, 1, 1, 0], rtol=0.005)
    with pytest.raises(RuntimeError, match="must be the flat-noise image"):
        hetutasks.make_skymodel(as_cube(2 * flat, "true.fits"), pbcor_image="field.fits")


def test_an_empty_cube_gives_empty_models_of_both_skies(caplog):
    planes = planes_of([])
    hetutasks.make_skymodel(as_cube(planes), pbcor_image=as_cube(2 * planes, "pb.fits"))
    assert "The sky model is empty" in caplog.text
    assert not fits.getdata("field_skymodel/field-0003-model-pb.fits").any()


def test_a_trimmed_and_tiled_run_has_the_same_true_fluxes():
    flat = planes_of(beams=SHRINKING)
    options = {"pb_image": as_cube(np.full_like(flat[:1], 0.5), "pb.fits"), "max_components": 4}
    options |= {"trim_box": (5, 140, 5, 125)}
    whole = modelled(as_series(flat), "-pb.skymodel", **options)
    assert_allclose(whole, 2 * TRUTH, rtol=0.03)
    assert_allclose(modelled(as_series(flat), "-pb.skymodel", tile_size=512, **options), whole)
