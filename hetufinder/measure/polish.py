"""The last fit of each Gaussian among its neighbours, and its errors."""

from __future__ import annotations

import numpy as np

from hetufinder.core.arrays import Floats
from hetufinder.core.jit import inlined, subkernel
from hetufinder.measure.covariance import gaussian_covariance
from hetufinder.measure.deblend import COUNT, GROUP, LARGE_GROUP, Decomposition, largest_area
from hetufinder.measure.flags import FitLimits, flag_of
from hetufinder.measure.least_squares import HELD, copy_into, fit, most_overlapping
from hetufinder.measure.patches import Region, exchange_in_residual, gather_patch, is_seen_whole
from hetufinder.sky.gaussians import PEAK

_STIFFNESS = 4.0  # of the last fit of a lone Gaussian, in units of the beam's variance
_STIFF_BELOW_SNR = 40.0  # above it the profile's errors outweigh the noise, and the weight fades


@subkernel
def stiffness_at(snr: float) -> float:
    """Return the weight of the links between pixels, for a lone Gaussian of this peak."""
    return _STIFFNESS / (1 + (snr / _STIFF_BELOW_SNR) ** 2)


@inlined
def polish(
    region: Region, found: Decomposition, k: int, limits: FitLimits, covariance: Floats
) -> float:
    """Refit Gaussian ``k``, fill in its ``covariance``, and return its peak as a point."""
    gaussians = found.gaussians[: found.progress[COUNT]]
    is_lone = len(gaussians) == 1
    is_one_group = len(gaussians) <= GROUP
    members = most_overlapping(gaussians, gaussians[k], GROUP if is_one_group else LARGE_GROUP)
    group = np.empty((len(members), 6))
    modes = np.empty(len(members), np.int64)
    for n in range(len(members)):
        copy_into(gaussians[members[n]], group[n])
        modes[n] = found.modes[members[n]]
    stiffness = stiffness_at(group[0, PEAK]) if is_lone else 0.0
    patch = gather_patch(region, group, stiffness)
    # One group has just been fitted together. Bins leave a little to gain from each new fit.
    passes = 0 if is_one_group and not is_lone else 1
    if is_one_group and not is_seen_whole(region):
        passes = 3 if k == 0 else 0
    for _ in range(passes):
        refit = group.copy()
        fit(refit, modes, patch, region.beam, largest_area(region, group, limits))
        flags = 0
        for n in range(len(members)):
            flags |= flag_of(refit[n], modes[n] == HELD, region, limits, patch)
        if flags:
            break
        if exchange_in_residual(region, group, refit) > 0 and not is_lone:
            exchange_in_residual(region, refit, group)
            break
        group = refit
        for n in range(len(members)):
            copy_into(group[n], gaussians[members[n]])
        if passes > 1:
            patch = gather_patch(region, group, stiffness)
    peak, own_covariance = gaussian_covariance(group, modes, patch, region.beam)
    copy_into(own_covariance.ravel(), covariance.ravel())
    return peak
