"""The prior of a link, fitted to a table of the pairs in FIRST's catalogue."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from hetufinder.associate.prior import TYPICAL_DENSITY_DEG2, real_pair_terms
from hetufinder.core.arrays import Floats
from hetufinder.core.errors import InputError
from hetufinder.network.calibration import Weights
from hetufinder.read.tables import read_table
from hetufinder.training.logistic import fit_log_odds

_KINDS = ("all", "over_10_mjy", "points", "resolved")
_BIN_EDGES = ("ratio_from", "ratio_to", "arcsec_from", "arcsec_to")


def _physical(rows: Table) -> Floats:
    return np.maximum(rows["pairs"] - rows["chance"], 1)


def _density_weight(every: Table, bright: Table) -> float:
    """Return the power of the source density with which the odds of a pair fall."""
    log_gain = np.log(_physical(bright) / bright["chance"] * every["chance"] / _physical(every))
    log_density = np.log(bright["chance"] / every["chance"]) / 2  # chance goes as its square
    return round(float(np.average(log_gain / log_density, weights=_physical(bright))), 4)


def read_real_pairs(path: Path) -> Weights:
    """Return ``Calibration.real_pairs``, fitted to the table that docs/training.md describes."""
    rows = read_table(path)
    rows.rename_columns(rows.colnames, [name.lower() for name in rows.colnames])
    columns = "kind", *_BIN_EDGES, "pairs", "chance"
    if set(columns) - set(rows.colnames):
        raise InputError(f"{path} needs the columns {', '.join(columns)}.")
    if rows.has_masked_values or any(rows[name].dtype.kind not in "fi" for name in columns[1:]):
        raise InputError(f"{path} has an empty cell, or text where a number belongs.")
    rows.sort(_BIN_EDGES)
    bins = [rows[_BIN_EDGES][rows["kind"] == kind].as_array().tolist() for kind in _KINDS]
    if not bins[0] or any(one != bins[0] for one in bins):
        raise InputError(f"{path} needs the same bins for each kind: {', '.join(_KINDS)}.")
    with np.errstate(all="ignore"):
        weights = _fit_real_pairs(rows)
    if not np.isfinite(list(weights.values())).all():
        raise InputError(f"The counts and bins of {path} must be positive.")
    return weights


def _fit_real_pairs(rows: Table) -> Weights:
    every, bright, points, resolved = (rows[rows["kind"] == kind] for kind in _KINDS)
    others = every.copy()
    for count in ("pairs", "chance"):
        others[count] = every[count] - points[count] - resolved[count]
    bins = vstack([others, points, resolved])
    highest_ratio = np.minimum(bins["ratio_to"], 4 * bins["ratio_from"])  # the last bin is open
    terms = real_pair_terms(
        separation_arcsec=np.sqrt(bins["arcsec_from"] * bins["arcsec_to"]),
        flux_ratio=np.sqrt(bins["ratio_from"] * highest_ratio),
        points=bins["kind"] == "points",
        resolved=bins["kind"] == "resolved",
        density_deg2=np.full(len(bins), TYPICAL_DENSITY_DEG2),
    )
    (weights,) = fit_log_odds(terms, np.column_stack([bins["chance"], _physical(bins)]), [{}])
    return weights | {"density": _density_weight(every, bright)}
