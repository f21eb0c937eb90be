"""From apparent fluxes to true ones, through the primary beam's response at each component."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.core.planes import map_planes
from hetufinder.sky.cube import Cube
from hetufinder.sky.image import RadioImage
from hetufinder.skymodel.model import ComponentSpectra, SkyComponents
from hetufinder.skymodel.overlaps import weight_blur, weighted_sums
from hetufinder.skymodel.selection import Selection

_MAX_RESPONSE = 1.5  # a primary beam peaks near 1
_LEAST_CURVATURE_EFFECT = 1e-3  # on ln(flux) within the band; less is not worth a term


def _weighted_ratios(image: RadioImage, components: SkyComponents, *planes: Floats) -> Floats:
    """Return the first plane over the second, each summed under every component where both hold."""
    shape = components.shape + weight_blur(image.geometry.beam_px)
    top, bottom = (
        weighted_sums(map_planes(lambda a, b: a + 0 * b, *pair), components.x, components.y, shape)
        for pair in (planes, planes[::-1])
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return top / bottom


def responses_of_beam(image: RadioImage, components: SkyComponents, beam: Cube) -> Floats:
    """Return the response (channels, components) that an image of the primary beam gives."""
    planes = (beam.read_plane(channel, "I") for channel in range(beam.channels))
    ratios = [_weighted_ratios(image, components, one, map_planes(np.sign, one)) for one in planes]
    return _checked(
        np.array(ratios), "pb_image must be the primary beam's response, 1 at its peak."
    )


def responses_of_twin(
    image: RadioImage, components: SkyComponents, flat_cube: Cube, twin: Cube
) -> Floats:
    """Return the response (channels, components) that turns the corrected twin into the flat cube.

    The two have the same noise, so their ratio is exact however faint the component is.
    """
    ratios = []
    for channel in range(twin.channels):
        corrected = twin.read_plane(channel, "I")
        flat = flat_cube.read_plane(channel, "I")
        planes = map_planes(np.multiply, flat, corrected), map_planes(np.square, corrected)
        ratios.append(_weighted_ratios(image, components, *planes))
    advice = "filename must be the flat-noise image, and pbcor_image its beam-corrected twin."
    return _checked(np.array(ratios), advice)


def _checked(responses: Floats, advice: str) -> Floats:
    """Return the responses, with NaN for any that is not positive."""
    known = responses[responses > 0]
    if responses.size and not len(known):
        raise InputError(f"The primary beam is blank or negative at every source. {advice}")
    if len(known) and np.median(known) > _MAX_RESPONSE:
        raise InputError(f"The primary beam's response is {np.median(known):.3g}. {advice}")
    return np.where(responses > 0, responses, np.nan)


def true_sky(apparent: Selection, responses: Floats, frequency_ratios: Floats) -> Selection:
    """Return the model divided by the primary beam. Each component needs one known response.

    The logarithm of the response is fitted with the same polynomial as the spectra are.
    """
    log_frequency = np.log(frequency_ratios)
    is_known = np.isfinite(responses)
    terms = np.zeros((3, responses.shape[1]))
    patterns, pattern_of = np.unique(is_known.T, axis=0, return_inverse=True)
    for n, channels in enumerate(patterns):
        members = pattern_of.ravel() == n
        degree = min(int(channels.sum()) - 1, 2)
        values = np.log(responses[channels][:, members])
        fitted = np.polynomial.polynomial.polyfit(log_frequency[channels], values, degree)
        terms[: degree + 1, members] = fitted
    terms[2, np.abs(terms[2]) * np.max(log_frequency**2) < _LEAST_CURVATURE_EFFECT] = 0
    response = np.exp(terms[0])
    old = apparent.spectra
    return Selection(
        replace(apparent.components, flux=apparent.components.flux / response),
        ComponentSpectra(old.flux / response, old.index - terms[1], old.curvature - terms[2]),
    )
