"""Observe, image, model, and predict, with the real programs."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import hetufinder
import hetutasks
import telescope
from skies import grid_sky, run, saved
from telescope import by_dp3, by_wsclean, needs_tools, relative_error

pytestmark = needs_tools


def modelled(parts, noise_jy, **options):
    telescope.make_ms(seed=1)
    truth = telescope.visibilities(parts)
    telescope.observe(truth, noise_jy, seed=2)
    hetutasks.make_skymodel(telescope.image(), outdir="m", **options)
    return truth


def test_dp3_and_wsclean_predict_the_true_sky_from_the_model():
    truth = modelled(telescope.galaxy_field(3), 0.1, target_flux=2.0)
    from_image = by_wsclean("m/obs-image")
    assert relative_error(from_image, truth) < 0.03
    for text in ("obs-image.skymodel", "obs-image-sources.txt", "obs-image.directions.skymodel"):
        assert relative_error(by_dp3(f"m/{text}"), from_image) < 0.01

    facets = Path("m/obs-image.directions.reg").read_text().count("polygon")
    assert 4 < facets < 9
    telescope.dp3(
        "steps=[ddecal]",
        "ddecal.sourcedb=m/obs-image.directions.skymodel",
        "ddecal.h5parm=dd.h5",
        "ddecal.mode=scalar",
        "ddecal.solint=30",
    )
    assert Path("dd.h5").exists()
    masked = telescope.image(
        "again",
        "-fits-mask",
        "m/obs-image-mask.fits",
        "-facet-regions",
        "m/obs-image.directions.reg",
        "-nmiter",
        1,
    )
    assert Path(masked).exists()


def test_a_wide_band_model_predicts_and_calibrates_every_channel(monkeypatch):
    monkeypatch.setattr(telescope, "SIZE", 256)
    hertz = np.array([120e6, 140e6, 160e6, 180e6])
    # Each part has an index and a curvature. The last three make a lobe that steepens outwards.
    sky = [
        ((60.3, 70.6, 3.0), -0.7, 0.0),
        ((190.5, 60.2, 2.0), 1.0, 0.0),
        ((80.1, 190.7, 4.0), -0.3, -1.5),
        ((140.0, 110.4, 0.5, (5, 3, 70)), -2.0, 0.0),
        ((170.0, 170.0, 2.0, (2, 2, 0)), -0.5, 0.0),
        ((178.0, 174.0, 3.0, (9, 5, 115)), -1.0, 0.0),
        ((190.0, 182.0, 3.0, (14, 9, 125)), -1.6, 0.0),
    ]
    telescope.make_ms(seed=1, times=40, hertz=hertz)
    truth = np.zeros((len(telescope.column("TIME")), len(hertz)), complex)
    for channel, ratio in enumerate(hertz / telescope.HZ):
        for part, index, curvature in sky:
            spectrum = ratio ** (index + curvature * np.log(ratio))
            truth[:, channel] += spectrum * telescope.visibilities([part], hertz=hertz[channel])
    telescope.observe(truth, 0.03, seed=2)
    telescope.image("obs", "-channels-out", 4, "-join-channels")
    hetutasks.make_skymodel("obs-????-image.fits", outdir="m")

    found = {
        "makesourcedb": by_dp3("m/obs-image.skymodel"),
        "source list": by_dp3("m/obs-image-sources.txt"),
        "FITS": by_wsclean("m/obs-image", "-channels-out", 4),
    }
    rng = np.random.default_rng(3)
    gains = rng.normal(1, 0.1, 26) * np.exp(1j * rng.normal(0, 0.5, 26))
    telescope.observe(truth, 0.0, seed=4, gains=gains)
    found["calibrated"] = telescope.calibrated("m/obs-image.skymodel")
    for name, visibilities in found.items():
        errors = list(map(relative_error, visibilities.T, truth.T))
        assert max(errors) < 0.02, name


def test_a_long_source_far_from_the_phase_centre_at_high_declination():
    """Local north is 6 degrees from the image's there."""
    truth = modelled([(50.3, 420.6, 5.0, (9, 1, 35))], 0.02)
    lines = Path("m/obs-image.skymodel").read_text().splitlines()
    first = next(line for line in lines if "GAUSSIAN" in line)
    assert abs(float(first.split(", ")[8]) - 35) == pytest.approx(5.4, abs=1)
    from_image = by_wsclean("m/obs-image")
    assert relative_error(from_image, truth) < 0.02
    for text in ("obs-image.skymodel", "obs-image-sources.txt"):
        assert relative_error(by_dp3(f"m/{text}"), from_image) < 0.01
    assert np.abs(truth).min() < 0.5  # resolved enough for the angle to matter


def test_dp3_predicts_a_long_gaussian_far_from_the_centre_from_the_default_bbs_file():
    telescope.make_ms(seed=1)
    truth = telescope.visibilities([(50.3, 420.6, 5.0, (9, 1, 35))])
    telescope.observe(truth, 0.02, seed=2)
    hetufinder.process_image(telescope.image(), quiet=True).write_catalog("default.skymodel")
    assert relative_error(by_dp3("default.skymodel"), truth) < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_wsclean_restores_the_default_bbs_file(seed):
    """Noise resolves some of these points along one axis only."""
    field = grid_sky(5e-3, count=5, seed=seed)[0]
    image = run(saved(field))
    image.write_catalog("default.skymodel")
    image.export_image("rest.fits", img_type="gaus_resid")
    telescope.call("wsclean", "-j", 1, "-restore-list", "rest.fits", "default.skymodel", "out.fits")
    restored = fits.getdata("out.fits").squeeze()
    assert restored.sum() == pytest.approx(field.data.sum(), rel=0.01)
