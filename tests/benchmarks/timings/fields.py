"""Survey images from the project's own simulator."""

import math
from pathlib import Path

import numpy as np

from hetufinder.sky.gaussians import render, shape_of
from hetufinder.training.artefacts import correlated_noise
from hetufinder.training.demo_field import as_hdu
from hetufinder.training.sky import natural_sky
from hetufinder.training.stamps import observe
from hetufinder.training.survey import Survey

BEAM_PX = shape_of(4.0, 3.5, 20.0)
PIXEL_ARCSEC = 1.5
LARGEST_SKY_PX = 4096  # a larger image is a mosaic of such skies


def _sky(rng, size, beams_per_source):
    """Points, discs and radio galaxies with power-law counts, in units of the noise."""
    survey = Survey(
        beam=BEAM_PX,
        beam_arcsec=3.75 * PIXEL_ARCSEC,
        beams_per_source=beams_per_source,
        slope=0.9,
        resolved_share=0.3,
        resolved_beams=0.4,
        disc_share=0.05,
        disc_beams=1.0,
        smearing_beams=0.0,
        artefact_share=0.0,
        is_clipped=False,
    )
    sky = natural_sky(rng, survey, size)
    galaxies = [source for source in sky.extended if source.stamp.pixels.size < 200**2]
    noise = correlated_noise(rng, size, BEAM_PX)
    return render(sky.compact, (size, size)) + observe(galaxies, noise)


def write_field(path: Path, seed, size, beams_per_source):
    rng = np.random.default_rng([seed, size])
    side = min(size, LARGEST_SKY_PX)
    count = math.ceil(size / side)
    snr = np.block(
        [
            [_sky(rng, side, beams_per_source).astype("f4") for _ in range(count)]
            for _ in range(count)
        ]
    )
    hdu = as_hdu(snr[:size, :size], BEAM_PX, PIXEL_ARCSEC)
    hdu.header.rename_keyword("RESTFRQ", "RESTFREQ")  # the only spelling that PyBDSF reads
    hdu.writeto(path)
