"""Fit the sky model's `Prior` to real galaxies, and print it.

Bright FIRST cutouts of the train split stand for the truth, and are modelled with noise added. The
prior is the one that brings the mean sky nearest to them.
"""

import argparse
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from astropy.io import fits
from astropy.stats import mad_std
from astropy.table import Table
from scipy.ndimage import binary_dilation, gaussian_filter
from scipy.optimize import least_squares

import hetufinder as hf
from hetufinder.sky.gaussians import FWHM_PER_SIGMA, render
from hetufinder.skymodel import build
from hetufinder.skymodel.mixture import Mixture, restored
from hetufinder.skymodel.posterior import Prior, change_to_mean

BEAM_DEG = 5.4 / 3600
BEAM_PX = 3.0
PEAK_SIGMAS = (20, 50)  # the range of a galaxy's peak over the added noise
LEAST_NOISE = 4  # the added noise, over the cutout's own
LEAST_AREA_PX = 50  # above 3 sigma; a smaller source has no structure to learn from
OFF_SOURCE_WEIGHT = 0.3  # of a pixel where the truth is below the noise
RESTRAINT = 0.15  # on the logarithm of each value, so that an unconstrained one stays put


class Galaxy(NamedTuple):
    mixture: Mixture
    wanted: np.ndarray
    residual: np.ndarray
    error: np.ndarray  # of the significant components
    weights: np.ndarray


def modelled(truth, header, rms, rng):
    """Return the significant components of a noisy copy, or None if none is extended."""
    noise = gaussian_filter(rng.normal(size=truth.shape), BEAM_PX / FWHM_PER_SIGMA / 2**0.5)
    header["BUNIT"] = "JY/BEAM"
    pixels = truth + noise * rms / noise.std()
    image = hf.read_image((pixels, header), beam=(BEAM_DEG, BEAM_DEG, 0), frequency=1.4e9)
    findings = hf.find_sources(image, rms_map=False, mean_map="zero", ncores=1)
    with patch.object(build, "follow_mean") as last_step:
        model = findings.sky_model.components
    mixture, search, source_of_origin = last_step.call_args.args
    wanted = mixture.of_sources(search.is_extended, source_of_origin)
    if not len(wanted):
        return None
    beams = np.tile(image.geometry.beam_px, (len(model), 1))
    sums = model.flux * image.geometry.beam_area_px
    rows = np.column_stack([sums, model.x, model.y, model.shape])
    shown = render(restored(rows, beams, 1.0), truth.shape)
    is_bright = truth > rms
    is_near = binary_dilation(shown > 0.05 * rms, iterations=8)
    weights = np.sqrt(is_near * np.where(is_bright, 1, OFF_SOURCE_WEIGHT) / is_bright.sum()) / rms
    return Galaxy(mixture, wanted, mixture.residual.copy(), shown - truth, weights)


def galaxies(labels, seed):
    rng = np.random.default_rng(seed)
    table = Table.read(labels)
    for row in table[(table["split"] == "train") & (table["bmaj_arcsec"] == table["bmin_arcsec"])]:
        truth, header = fits.getdata(labels.parent / row["file"], header=True)
        rms = truth.max() / rng.uniform(*PEAK_SIGMAS)
        if rms > LEAST_NOISE * mad_std(truth) and np.sum(truth > 3 * rms) > LEAST_AREA_PX:
            galaxy = modelled(truth, header, rms, rng)
            if galaxy:
                yield galaxy


def prior_of(flat_values):
    values = iter(flat_values)
    return Prior(
        *(
            tuple(next(values) for _ in field) if isinstance(field, tuple) else next(values)
            for field in astuple(Prior())
        )
    )


def errors(sample, prior):
    for mixture, wanted, residual, error, weights in sample:
        mixture.residual = residual.copy()
        change_to_mean(mixture, wanted, prior)
        yield ((error + residual - mixture.residual) * weights)[weights > 0]


def fit(sample):
    start = np.hstack(astuple(Prior()))

    def misfit(step):
        values = start * np.exp(step - 1)
        return np.concatenate([*errors(sample, prior_of(values)), RESTRAINT * (step - 1)])

    step = least_squares(misfit, np.ones(len(start)), diff_step=0.03, max_nfev=6).x
    return prior_of((start * np.exp(step - 1)).round(2).tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="labels.csv of the FIRST cutouts")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sample = list(galaxies(arguments.labels, arguments.seed))
    for prior in (Prior(), fit(sample)):
        squared_error = np.mean([np.sum(one**2) for one in errors(sample, prior)])
        print(f"{len(sample)} galaxies, mean squared error {squared_error:.4f}: {prior}")
