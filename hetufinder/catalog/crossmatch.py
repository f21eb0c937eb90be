"""Giving the components of another finder's catalogue to the physical sources."""

from __future__ import annotations

import numpy as np
from astropy.coordinates import SkyCoord

from hetufinder.associate.physical import PhysicalSources
from hetufinder.core.arrays import Floats, Ints
from hetufinder.core.errors import InputError
from hetufinder.sky.gaussians import deconvolved, ellipse_of, transformed
from hetufinder.sky.geometry import Geometry
from hetufinder.sky.image import RadioImage

_REACH_FWHM = 0.5  # a component this near a mask is in it
_BEYOND_ANY_IMAGE_PX = 2**20


def find_owners(image: RadioImage, physical: PhysicalSources, positions: SkyCoord) -> Ints:
    """Return the index of the source whose mask holds each position, or -1."""
    if image.geometry.wcs is None:
        raise InputError("A picture has no sky coordinates, so no catalogue can be matched to it.")
    pixels = np.nan_to_num(image.geometry.wcs.world_to_pixel(positions), nan=-1)
    x, y = np.rint(pixels.clip(-1, _BEYOND_ANY_IMAGE_PX)).astype(int)
    grown_masks = physical.masks.dilate(image.pixels, image.geometry.beam_px, _REACH_FWHM)[0]
    return grown_masks.id_at(x, y)


def largest_sizes_deg(geometry: Geometry, physical: PhysicalSources) -> Floats:
    """Return each source's largest angular size, in degrees.

    For a source with a Gaussian fit, this is the deconvolved major axis. For any other, it is the
    span of the mask, less the beam in quadrature.
    """
    components = physical.components
    jacobians = geometry.jacobian(components.x, components.y)
    shapes = transformed(deconvolved(components.shape, components.beam), jacobians)
    sizes_deg = ellipse_of(shapes)[0]
    angles = np.linspace(0, np.pi, 180, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    for source in np.flatnonzero(~physical.has_gaussian_fit).tolist():
        padded_mask = np.pad(physical.masks.mask(source).astype(int), 1)
        y, x = np.nonzero(np.diff(padded_mask, axis=1))  # the ends of the mask's rows
        span_deg = np.ptp(directions @ jacobians[source] @ [x, y], axis=1).max()
        sizes_deg[source] = np.sqrt(max(span_deg**2 - geometry.beam.major_deg**2, 0))
    return sizes_deg
