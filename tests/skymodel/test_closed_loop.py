"""Observe, image, model, and predict, with the real programs."""

from pathlib import Path

import numpy as np
import pytest

import hetutasks
import telescope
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


def test_a_long_source_far_from_the_phase_centre_at_high_declination():
    """Local north is 6 degrees from the image's there."""
    truth = modelled([(50.3, 420.6, 5.0, (9, 1, 35))], 0.02)
    lines = Path("m/obs-image.skymodel").read_text().splitlines()
    assert abs(float(lines[2].split(", ")[8]) - 35) == pytest.approx(5.4, abs=1)
    from_image = by_wsclean("m/obs-image")
    assert relative_error(from_image, truth) < 0.02
    for text in ("obs-image.skymodel", "obs-image-sources.txt"):
        assert relative_error(by_dp3(f"m/{text}"), from_image) < 0.01
    assert np.abs(truth).min() < 0.5  # resolved enough for the angle to matter
