"""The charts of a report, as the data from which the page draws them."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.core.arrays import Floats
from hetufinder.output.report.page import Data, FluxUnit, as_list

_SIGMA_EDGES = (-np.inf, 4, 5, 6, 7, 10, 30, np.inf)
_FLUX_BINS_PER_DECADE = 4


class Axis(NamedTuple):
    title: str
    values: Floats
    is_log: bool = False
    guide: float | None = None  # where a line is drawn
    is_reversed: bool = False

    def data(self) -> Data:
        return {
            "title": self.title,
            "values": as_list(self.values, 7),
            "isLog": self.is_log,
            "guide": self.guide,
            "isReversed": self.is_reversed,
        }


def scatter_chart(title: str, caption: str, x: Axis, y: Axis, *, of_rows: bool = True) -> Data:
    """Return a chart of points. With ``of_rows`` they are the table's rows, and select them."""
    text = {"kind": "scatter", "title": title, "caption": caption}
    return text | {"x": x.data(), "y": y.data(), "ofRows": of_rows}


def _bar_chart(title: str, caption: str, x_title: str, bins: list[str], counts: Data) -> Data:
    text = {"kind": "bars", "title": title, "caption": caption, "xTitle": x_title}
    series = [{"name": name, "counts": values.tolist()} for name, values in counts.items()]
    return text | {"bins": bins, "series": series}


def inverted_chart(real_name: str, real_sigma: Floats, inverted_sigma: Floats) -> Data:
    """Return the counts of detections in the image and in its negative, by their peaks."""
    inner = [f"{low}-{high}" for low, high in pairwise(_SIGMA_EDGES[1:-1])]
    bins = [f"<{_SIGMA_EDGES[1]}", *inner, f">{_SIGMA_EDGES[-2]}"]
    counts = {
        real_name: np.histogram(np.nan_to_num(real_sigma), _SIGMA_EDGES)[0],
        "Negative islands": np.histogram(inverted_sigma, _SIGMA_EDGES)[0],
    }
    caption = (
        "Noise and artefacts have both signs. So each bin has about as many false detections as "
        "negative islands."
    )
    return _bar_chart("False detections", caption, "Peak / rms", bins, counts)


def flux_charts(hetu: Columns, unit: FluxUnit) -> list[Data]:
    """Return the counts by flux and the ratios of total to peak, if any source has a flux."""
    flux = unit.per_jy * hetu["int_flux"]
    if not (flux > 0).any():
        return []
    bin_number = np.floor(_FLUX_BINS_PER_DECADE * np.log10(flux[flux > 0])).astype(int)
    counts = np.bincount(bin_number - bin_number.min())
    edges = 10 ** ((bin_number.min() + np.arange(len(counts))) / _FLUX_BINS_PER_DECADE)
    peak = np.where(hetu["peak_flux"] > 0, hetu["peak_flux"], np.nan)
    return [
        _bar_chart(
            "Sources by flux",
            "The numbers found, with no correction for those that were missed.",
            f"Total flux ({unit.name}), from",
            [f"{edge:g}" for edge in as_list(edges, 2)],
            {"Sources": counts},
        ),
        scatter_chart(
            "Total over peak",
            "Points lie at 1, and resolved sources above. If even the bright compact sources lie "
            "above 1, the image is smeared or its beam is wrong.",
            Axis("Peak / rms", peak / hetu["local_rms"], is_log=True),
            Axis("Total / peak", hetu["int_flux"] / peak, is_log=True, guide=1),
        ),
    ]
