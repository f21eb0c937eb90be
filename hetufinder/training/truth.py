"""A simulated sky as `find_sources` measures it, with the truth about each footprint."""

from __future__ import annotations

from dataclasses import dataclass, replace

import astropy.units as u
import numpy as np
from numpy.random import Generator

from hetufinder.associate.footprints import Footprints, split_islands_by_source
from hetufinder.core.arrays import Flags, Ints
from hetufinder.detect.background import estimate_background
from hetufinder.detect.islands import Islands, find_islands
from hetufinder.detect.settings import BackgroundSettings, IslandSettings
from hetufinder.measure.fitting import fit_gaussians
from hetufinder.measure.sources import group_gaussians
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.resampling import NetworkInput, resample_for_network
from hetufinder.sky import gaussians as gauss
from hetufinder.sky.beam import Beam
from hetufinder.sky.classes import CLASSES, COMPACT, NO_CLASS_INDEX
from hetufinder.sky.image import RadioImage
from hetufinder.training.sky import Sky, apparent_label
from hetufinder.training.stamps import NO_CLASS

_LEAST_TRUE_FRACTION = 0.35  # of a footprint's brightness, or else it is noise or an artefact
_BLEND_RATIO = 0.35  # a second point that is this bright makes a blend, which is of no class
_LEAST_OWN_FRACTION = 0.55  # of a group's brightness, for the group to be an extended source
_LEAST_WHOLE_FRACTION = 0.4  # of a galaxy's brightness; a smaller piece has no class


@dataclass(frozen=True)
class MeasuredSky:
    """The footprints that were found in a sky, and what each truly is."""

    sky: Sky
    image: RadioImage
    islands: Islands
    network_input: NetworkInput
    footprints: Footprints
    owner: Ints  # the extended source that each footprint is part of, or -1
    is_compact: Flags  # whether each footprint is one compact source
    is_clutter: Flags  # whether each is noise, an artefact or Galactic emission
    owner_class: Ints  # of each extended source

    def are_linked(self, pairs: Ints) -> Flags:
        """Return whether the footprints of each pair are parts of one source."""
        one, other = self.owner[pairs.T]
        return (one == other) & (one >= 0)

    @property
    def is_galaxy(self) -> Flags:
        """Whether each footprint is part of a radio galaxy."""
        class_index = np.append(self.owner_class, NO_CLASS_INDEX)[self.owner]
        return ~np.isin(class_index, [COMPACT, NO_CLASS_INDEX])

    def true_class(self, members: Ints) -> int:
        """Return the class of the source that some footprints make when they are joined."""
        brightness = self.footprints.brightness
        main = members[brightness[members].argmax()]
        owner = self.owner[main]
        if owner < 0:
            is_dominant = brightness[main] > (1 - _BLEND_RATIO) * brightness[members].sum()
            return COMPACT if self.is_compact[main] and is_dominant else NO_CLASS_INDEX
        own_brightness = brightness[members[self.owner[members] == owner]].sum()
        is_pure = own_brightness > _LEAST_OWN_FRACTION * brightness[members].sum()
        is_whole = own_brightness > _LEAST_WHOLE_FRACTION * brightness[self.owner == owner].sum()
        return int(self.owner_class[owner]) if is_pure and is_whole else NO_CLASS_INDEX


def _owners(sky: Sky, footprints: Footprints) -> tuple[Ints, Flags]:
    """Return the extended source of each footprint, or -1, and whether compact ones outshine it."""
    pixels = footprints.pixels
    highest = gauss.render(sky.compact, sky.snr.shape)
    highest -= np.median(highest[::4, ::4])
    owners = np.full(sky.snr.shape, -1, np.int32)
    for n, source in enumerate(sky.extended):
        is_higher = source.stamp.pixels > highest[source.window]
        owners[source.window][is_higher] = n
        highest[source.window][is_higher] = source.stamp.pixels[is_higher]

    # Pixels vote by their squared brightness, so that a footprint belongs to what makes its peak.
    true_values = pixels.values(highest)
    observed = pixels.values(sky.snr)
    columns = len(sky.extended) + 1
    keys = pixels.ids * columns + owners.ravel()[pixels.index] + 1
    votes = np.bincount(keys, true_values * observed, len(pixels) * columns).reshape(-1, columns)
    is_real = votes.sum(axis=1) > _LEAST_TRUE_FRACTION * pixels.sums(observed**2)
    owner = np.where(is_real, votes.argmax(axis=1) - 1, -1)
    return owner, is_real & (owner < 0)


def _are_blends(sky: Sky, footprints: Footprints) -> Flags:
    """Return which footprints hold two compact sources of like brightness, over a beam apart."""
    compact = sky.compact[sky.compact[:, gauss.PEAK] > 1.5]
    compact = compact[np.argsort(-compact[:, gauss.PEAK])]
    footprint = footprints.pixels.id_at(*np.rint(compact[:, [gauss.X, gauss.Y]].T).astype(int))
    _, first, which = np.unique(footprint, return_index=True, return_inverse=True)
    brightest = compact[first[which]]
    apart_px = np.hypot(*(compact - brightest)[:, [gauss.X, gauss.Y]].T)
    is_rival = (compact[:, gauss.PEAK] > _BLEND_RATIO * brightest[:, gauss.PEAK]) & (
        apart_px > BEAM_PX
    )
    return np.isin(np.arange(len(footprints)), footprint[is_rival])


def _background_settings(rng: Generator, sky: Sky) -> BackgroundSettings:
    """Return one of the ways in which users measure the noise."""
    choice = rng.random()
    if sky.survey.is_clipped:
        return BackgroundSettings(rms_value=rng.uniform(0.85, 1.15), mean_map="zero")
    if choice < 0.2:
        return BackgroundSettings(rms_map=False, mean_map="zero")
    if choice < 0.6:
        return BackgroundSettings(rms_map=True, mean_map="zero", rms_box=(112, 28))
    return BackgroundSettings()


def measure_sky(rng: Generator, sky: Sky) -> MeasuredSky:
    """Run the stages before the network on a sky, with settings that users commonly choose."""
    major, minor, angle_deg = gauss.ellipse_of(sky.survey.beam)
    beam = Beam(major * u.pix, minor * u.pix, angle_deg)
    # The zeros of a clipped sky are values. Those beyond an edge are blanks.
    image = RadioImage(sky.snr + (1e-3 if sky.survey.is_clipped else 0), beam=beam)
    background = estimate_background(image, _background_settings(rng, sky), ncores=1)
    thresholds = IslandSettings(thresh_isl=rng.choice([3.0, 4.0], p=[0.9, 0.1]))
    islands = find_islands(image, background, thresholds, ncores=1)
    fit = fit_gaussians(image, background, islands, ncores=1)
    sources = group_gaussians(fit, background, ncores=1)
    network_input = resample_for_network(image, islands.snr)
    footprints = split_islands_by_source(image, background, fit, sources, network_input)

    owner, is_of_compact_sources = _owners(sky, footprints)
    labels = [apparent_label(source.stamp, sky.survey.beam) for source in sky.extended]
    return MeasuredSky(
        sky=sky,
        image=image,
        islands=fit.islands,
        network_input=network_input,
        footprints=replace(footprints, beam_arcsec=sky.survey.beam_arcsec),
        owner=owner,
        is_compact=is_of_compact_sources & ~_are_blends(sky, footprints),
        is_clutter=(owner < 0) & ~is_of_compact_sources,
        owner_class=np.array([(*CLASSES, NO_CLASS).index(label) for label in labels], int),
    )
