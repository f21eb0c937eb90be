"""Grouping the Gaussians of an island into sources, by PyBDSF's rules."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.arrays import Array, Floats, Ints
from hetufinder.core.fields import or_default
from hetufinder.core.jit import kernel
from hetufinder.core.threads import cores_for
from hetufinder.detect.background import Background
from hetufinder.measure.components import Components
from hetufinder.measure.fitting import FitResult
from hetufinder.measure.joining import source_leaders
from hetufinder.measure.moments import components_from_moments, moments
from hetufinder.measure.settings import GroupingSettings
from hetufinder.measure.source_errors import source_errors
from hetufinder.sky.gaussians import (
    PEAK,
    X,
    Y,
    value_at,
)


@dataclass(frozen=True, repr=False)
class Sources:
    """The sources of an image, each a group of Gaussians.

    A source of several Gaussians has their summed flux and the moments of their model.
    """

    components: Components
    of_gaussian: Ints  # the source of each Gaussian
    peak_xy: Floats  # (n, 2) where the model is greatest
    peak_xy_covariance: Floats  # (n, 2, 2)
    code: Array  # S: one Gaussian, alone in its island; C: one, not alone; M: several

    def __len__(self) -> int:
        return len(self.code)

    def __repr__(self) -> str:
        return f"<Sources: {len(self)}>"


@checks_arguments
def group_gaussians(
    fit: FitResult,
    background: Background,
    settings: GroupingSettings | None = None,
    *,
    ncores: int | None = None,
) -> Sources:
    """Group the Gaussians of each island into sources, by PyBDSF's rules.

    Gaussians join if the model has no deep dip between them. The lobes of a radio galaxy usually
    have one, so joining those is left to `associate_sources`.

    Parameters
    ----------
    fit : FitResult
    background : Background
    settings : GroupingSettings, optional
    ncores : int, optional
        The most threads to use. The default is one for each core.

    Returns
    -------
    Sources
        ``components.flux`` is each source's flux in Jy, and `component_table` makes a table of it.

    Examples
    --------
    >>> hf.group_gaussians(fit, background, hf.GroupingSettings(group_by_isl=True))
    <Sources: 4>
    """
    settings = or_default(settings, GroupingSettings)
    cores = cores_for(ncores)
    gaussians = fit.components
    island_noise = background.average_over(fit.islands.pixels)
    leader = source_leaders(gaussians, fit.islands, island_noise, settings)
    _, first, source, sizes = np.unique(
        leader, return_index=True, return_inverse=True, return_counts=True
    )
    has_several = sizes > 1
    rows = gaussians[first]

    order = np.argsort(source, kind="stable")
    model_peaks = _model_peaks(gaussians.gaussians[order], np.concatenate([[0], np.cumsum(sizes)]))
    noise = island_noise[rows.island]
    shapes = moments(gaussians.x, gaussians.y, gaussians.shape, gaussians.flux, source)
    whole = np.column_stack([model_peaks[:, PEAK], shapes])
    peak_xy = np.ascontiguousarray(model_peaks[:, 1:])
    errors = source_errors(gaussians, source, whole, peak_xy, noise.rms, cores)
    flux = np.bincount(source, gaussians.flux).astype(float)
    flux_error = np.where(has_several, errors.flux_error, rows.flux_error)
    summed = components_from_moments(whole, flux, flux_error, rows.beam, rows.island, noise)
    peak_error = np.sqrt(np.abs(errors.covariance[:, PEAK, PEAK]))
    summed = replace(summed, covariance=errors.covariance, point_flux_error=peak_error)
    peak_xy_covariance = np.where(
        has_several[:, None, None], errors.peak_xy_covariance, rows.covariance[:, 1:3, 1:3]
    )
    # A source of one Gaussian keeps that Gaussian's row, and any other takes the summed row.
    own_row = np.arange(len(rows))
    rows = Components.stacked([rows, summed])[np.where(has_several, own_row + len(rows), own_row)]
    is_alone = np.bincount(rows.island)[rows.island] == 1
    code = np.where(has_several, "M", np.where(is_alone, "S", "C"))
    return Sources(rows, source, peak_xy, peak_xy_covariance, code)


@kernel
def _model_peaks(gaussians: Floats, starts: Ints) -> Floats:
    """Return the height, x and y of the maximum of each source's model, as (n, 3).

    The search starts at the Gaussian centre where the model is highest, and goes uphill from there.
    """
    peaks = np.zeros((len(starts) - 1, 3))
    for n in range(len(peaks)):
        own = gaussians[starts[n] : starts[n + 1]]
        height = -np.inf
        x = 0.0
        y = 0.0
        for k in range(len(own)):
            value = value_at(own, own[k, X], own[k, Y])
            if value > height:
                height = value
                x = own[k, X]
                y = own[k, Y]
        step = 1.0 if len(own) > 1 else 0.0
        while step > 0.004:
            previous_height = height
            start_x = x
            start_y = y
            for dx, dy in ((step, 0.0), (-step, 0.0), (0.0, step), (0.0, -step)):
                value = value_at(own, start_x + dx, start_y + dy)
                if value > height:
                    height = value
                    x = start_x + dx
                    y = start_y + dy
            if height == previous_height:
                step /= 2
        peaks[n, 0] = height
        peaks[n, 1] = x
        peaks[n, 2] = y
    return peaks
