from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve

import hetutasks
from hetufinder.shell.cli import main
from hetufinder.sky.gaussians import shape_of
from hetufinder.skymodel.deposit import deposit
from skies import BEAM, RMS, blob, cube, double, grid_sky, noise, plane, run, saved, sky

SOURCES = [*double(100, 120), (40.5, 40.5, 0.05), (160.3, 40.7, 0.03, (5, 1, 30))]
BEAM_KERNEL = blob((41, 41), 20, 20, 1)


def made(name):
    return fits.getdata(f"field_skymodel/field-{name}.fits")[0, 0].astype(float)


def components():
    """Patch, flux and index of each."""
    rows = [
        line.split(", ")
        for line in Path("field_skymodel/field.skymodel").read_text().splitlines()[1:]
    ]
    return [(row[2], float(row[5]), float(row[10].strip("[]"))) for row in rows if row[0]]


@pytest.mark.parametrize("shape", [(0, 0, 0), (0.8, 0, 20), (7, 0, 45), (6, 5, 100)])
@pytest.mark.parametrize("x", [30.0, 30.5, 30.23])
def test_a_deposited_component_restores_to_itself(shape, x):
    model = np.zeros((64, 64), "f4")
    deposit(
        model,
        np.array([2.0]),
        np.array([x]),
        np.array([31.4]),
        shape_of(*shape)[None],
        shape_of(*BEAM),
    )
    truth = blob(model.shape, x, 31.4, 2.0, shape)
    assert model.sum() == pytest.approx(2, rel=1e-6)
    assert np.abs(fftconvolve(model, BEAM_KERNEL, "same") - truth).max() < 0.003 * truth.max()


def test_the_model_restores_to_the_true_sky_and_the_residual_is_the_rest():
    hdu = sky(SOURCES)
    hetutasks.make_skymodel(saved(hdu))
    model, truth = made("model"), sum(blob(hdu.data.shape, *source) for source in SOURCES)
    restored = fftconvolve(model, BEAM_KERNEL, "same")
    assert model.sum() == pytest.approx(0.141, rel=0.015)
    assert np.abs(restored[truth < 0.01 * RMS]).max() < 0.5 * RMS  # no noise is modelled
    assert np.sqrt(np.mean((restored - truth)[truth > RMS] ** 2)) < 1.25 * RMS
    assert_allclose(restored + made("sky-residual"), hdu.data, atol=1e-7)
    assert made("mask")[truth > 3 * RMS].all() and made("mask").mean() < 0.1


@pytest.mark.parametrize("budget", [None, 5, 3])
def test_the_text_model_has_the_images_flux_within_its_budget(budget):
    hetutasks.make_skymodel(saved(sky(SOURCES)), max_components=budget)
    patches, flux, _ = zip(*components(), strict=True)
    assert len(set(patches)) == 3 and len(flux) == (budget or len(flux)) < 12
    assert sum(flux) == pytest.approx(0.141, rel=0.015)
    assert sum(flux) == pytest.approx(made("model").sum(), rel=1e-5)


def test_cuts_apply_to_every_product():
    for options in ({"min_flux": 0.04}, {"max_sources": 2}):
        hetutasks.make_skymodel(saved(sky(SOURCES)), **options)
        assert sum(flux for _, flux, _ in components()) == pytest.approx(0.111, rel=0.02)
        assert made("model").sum() == pytest.approx(0.111, rel=0.02)
        assert made("sky-residual")[41, 160] > 0.01 and not made("mask")[41, 160]
    with pytest.raises(RuntimeError, match="at least 3 components"):
        hetutasks.make_skymodel("field.fits", max_components=2)


def test_a_cube_gives_each_source_its_index():
    size, indices = (192, 208), [-1.2] * 5 + [0.5, -0.3]
    planes = [
        noise(size, n)
        + sum(
            blob(size, *one) * (hertz / 1.2) ** index
            for one, index in zip(SOURCES, indices, strict=True)
        )
        for n, hertz in enumerate([1.0, 1.1, 1.2, 1.3, 1.4])
    ]
    hetutasks.make_skymodel(saved(cube([planes])))
    brightest = {patch: index for patch, _, index in reversed(components())}
    assert_allclose(sorted(brightest.values()), [-1.2, -0.3, 0.5], atol=0.06)
    hetutasks.make_skymodel("field.fits", spectralindex_do=False, spectral_index=-0.5)
    assert {index for *_, index in components()} == {-0.5}


def test_lsmtool_and_tigger_read_the_models():
    lsmtool, tigger = pytest.importorskip("lsmtool"), pytest.importorskip("Tigger")
    assert (
        main(
            [
                "make_skymodel",
                str(files("hetufinder.parsets") / "ddcal.parset"),
                saved(sky(SOURCES)),
                "target_flux=0.04",
            ]
        )
        == 0
    )
    total = made("model").sum()
    for name, patches in (
        ("field.skymodel", 3),
        ("field.directions.skymodel", 2),
        ("field-sources.txt", 0),
    ):
        model = lsmtool.load(f"field_skymodel/{name}")
        assert model.getColValues("I").sum() == pytest.approx(total, rel=1e-4)
        assert (len(model.getPatchNames()) if model.hasPatches else 0) == patches
    sources = tigger.load("field_skymodel/field.tigger.txt", verbose=False).sources
    assert sum(source.flux.I for source in sources) == pytest.approx(total, rel=1e-4)
    assert len({source.cluster for source in sources}) == 3
    assert sum(source.get_attr("cluster_lead", False) for source in sources) == 3
    tagged = [source.flux.I for source in sources if source.get_attr("dE", False)]
    assert sum(tagged) == pytest.approx(0.111, rel=0.02)
    assert np.degrees([sources[-1].shape.ex * 1800, sources[-1].shape.pa]) == pytest.approx(
        [5, 30], rel=0.06
    )
    with pytest.raises(RuntimeError, match="No source reaches target_flux"):
        hetutasks.make_skymodel("field.fits", target_flux=9)


def test_an_empty_sky_gives_empty_models_and_no_frequency_none(capsys):
    parset = str(files("hetufinder.parsets") / "selfcal.parset")
    assert main(["make_skymodel", parset, saved(sky([]))]) == 0
    assert "The sky model is empty, because no source was found" in capsys.readouterr().out
    assert components() == [] and not made("model").any()
    with pytest.raises(RuntimeError, match="frequency="):
        hetutasks.make_skymodel(saved(sky(RESTFRQ=None)))


def test_noise_that_is_wider_than_the_beam_rarely_enters_the_model():
    fluxes = []
    for seed in range(2, 10):
        hdu = sky([(60, 60, 0.02, (9, 4, 50)), (190, 180, 0.02, (8, 6, 0))], (256, 256))
        hdu.data += 0.8 * noise(hdu.shape, seed, beam=(16, 16, 0))
        fluxes.append(plane(run(hdu, mean_map="zero", rms_map=False), "sky_model").sum())
    assert np.median(fluxes) == pytest.approx(0.04, rel=0.04) and max(fluxes) < 0.05


@pytest.mark.parametrize("smear_px", [0, 1.8])
def test_faint_points_keep_their_flux_whether_or_not_they_are_smeared(smear_px):
    hdu, places = grid_sky(15 * RMS, (smear_px, smear_px, 0), count=14)
    hetutasks.make_skymodel(saved(hdu), hetu_do=False, mean_map="zero")
    _, flux, _ = zip(*components(), strict=True)
    assert len(flux) <= len(places) + 2
    assert sum(flux) == pytest.approx(len(places) * 15 * RMS, rel=0.04)


def test_a_flat_lobe_and_its_faint_halo_take_few_components():
    y, x = np.mgrid[-96:96, -104:104]
    lobe = 3e-4 * (np.hypot(x / 30, y / 12) < 1)
    truth = fftconvolve(lobe, BEAM_KERNEL, "same") + blob(lobe.shape, 104, 140, 0.012, (40, 40, 0))
    hdu = sky([])
    hdu.data += truth
    hetutasks.make_skymodel(saved(hdu), mean_map="zero", rms_map=False)
    restored = fftconvolve(made("model"), BEAM_KERNEL, "same")
    assert len(components()) < 70
    assert restored[125:].sum() == pytest.approx(truth[125:].sum(), rel=0.35)
    assert np.sqrt(np.mean((restored - truth)[truth > RMS] ** 2)) < RMS


def test_a_source_cut_by_blanks_gains_no_flux_from_them():
    hdu = sky([*double(100, 120), (3.0, 60.0, 0.05, (12, 9, 20))])
    hdu.data[123:, 117:] = np.nan
    hetutasks.make_skymodel(saved(hdu))
    assert sum(flux for _, flux, _ in components()) < 1.03 * 0.111
    assert np.nanmax(np.abs(made("sky-residual")[:, 12:])) < 6 * RMS


def test_only_stokes_i_is_modelled():
    with pytest.raises(RuntimeError, match="holds only V"):
        hetutasks.make_skymodel(saved(cube([[sky().data]], CRVAL4=4.0)))
