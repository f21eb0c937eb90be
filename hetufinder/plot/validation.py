"""The plots of a validation. Each is drawn from one of its tables, fresh or read from its file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from hetufinder.core.arrays import Floats

_COLUMN_INCHES = 3.5  # of a two-column journal
_PANEL_INCHES = 2.8
_FONT_POINTS = 8
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#000000", "#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#56B4E9")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_GUIDE: dict[str, Any] = {"color": "0.7", "linewidth": 0.6, "zorder": 0}
_POINTS: dict[str, Any] = {"color": _COLOURS[0], "markersize": 3.5, "linewidth": 0.8}
_LEAST_FOUND = 5  # for a median and its scatter
_LEAST_COMPLETENESS = 0.5  # of counts that can be trusted
_MANY_POINTS = 2000  # above which a vector file holds them as an image


def plot_completeness(axes: Axes, table: Table) -> None:
    """Draw the share of injected sources that are found, from a table of completeness."""
    unit, flux_scale = _flux_unit(table["Flux"])
    for rows, label, style in _by_size(table):
        flux = flux_scale * _numbers(rows, "Flux")
        axes.plot(flux, rows["Completeness"], label=label, **style)
        low = rows["Completeness_low"]
        high = rows["Completeness_high"]
        axes.fill_between(flux, low, high, color=style["color"], alpha=0.2, linewidth=0)
    for share in (0.5, 0.9):
        axes.axhline(share, **_GUIDE)
    axes.set(xscale="log", ylim=(0, 1.03), xlabel=f"True flux density ({unit})")
    _finish(axes, "Completeness")


def plot_flux_bias(axes: Axes, table: Table) -> None:
    """Draw measured over true flux, from a table of completeness. Points get their 68% range."""
    unit, flux_scale = _flux_unit(table["Flux"])
    for rows, _, style in _by_size(table):
        rows = rows[rows["Found"] >= min(_LEAST_FOUND, rows["Found"].max())]
        flux = flux_scale * _numbers(rows, "Flux")
        axes.plot(flux, rows["Flux_ratio"], **style)
        if not rows["Size"].any():
            low = rows["Flux_ratio_low"]
            high = rows["Flux_ratio_high"]
            axes.fill_between(flux, low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.axhline(1, **_GUIDE)
    axes.set(xscale="log", ylim=(0.4, 1.8), xlabel=f"True flux density ({unit})")
    _finish(axes, "Measured / true flux density")


def plot_reliability(axes: Axes, table: Table) -> None:
    """Draw the share of rows that are real against signal-to-noise, from a table of reliability."""
    table = table[table["Rows"] > 0]
    low = _numbers(table, "SNR_low")
    high = _numbers(table, "SNR_high")
    # The first bin has no lower end on a logarithmic axis, and the last has no upper end.
    low = np.where(low > 0, low, high / 1.5)
    high = np.where(np.isfinite(high), high, 3 * low)
    centre = np.sqrt(low * high)
    value = _numbers(table, "Reliability")
    errors = value - _numbers(table, "Reliability_low"), _numbers(table, "Reliability_high") - value
    widths = centre - low, high - centre
    axes.errorbar(centre, value, errors, widths, "o", label="In each bin", **_POINTS)
    above = table["Reliability_above"]
    axes.plot(low, above, "--", color=_COLOURS[1], linewidth=1, label="All rows above")
    axes.axhline(1, **_GUIDE)
    axes.set(xlim=(0.8 * low.min(initial=4), 1.2 * high.max(initial=30)), xscale="log")
    axes.set_xlabel("Peak / local rms")
    _finish(axes, "Reliability")


def plot_counts(axes: Axes, table: Table) -> None:
    """Draw raw and corrected Euclidean-normalised counts, from a table of counts."""
    table = table[table["Sources"] > 0]
    unit, flux_scale = _flux_unit(table["Flux"])
    flux = flux_scale * _numbers(table, "Flux")
    counts = _numbers(table, "Counts")
    errors = np.array([_numbers(table, "Elow_Counts"), _numbers(table, "Ehigh_Counts")])
    axes.plot(flux, _numbers(table, "Raw_counts"), "x", color=_COLOURS[4], ms=4, label="Raw")
    is_trusted = _numbers(table, "Completeness") >= _LEAST_COMPLETENESS
    for rows, face, label in (
        (is_trusted, _COLOURS[0], "Corrected"),
        (~is_trusted, "white", "Under half found"),
    ):
        if rows.any():
            points = flux[rows], counts[rows], errors[:, rows]
            axes.errorbar(*points, fmt="o", markerfacecolor=face, label=label, **_POINTS)
    if len(table):
        axes.set(xscale="log", yscale="log", ylim=(counts.min() / 10, 10 * counts.max()))
    axes.set_xlabel(f"Flux density $S$ ({unit})")
    _finish(axes, r"$S^{2.5}\,\mathrm{d}N/\mathrm{d}S$ (Jy$^{1.5}$ sr$^{-1}$)")


def plot_offsets(axes: Axes, table: Table) -> None:
    """Draw the offsets of the image's sources from the reference's, from a table of matches."""
    east = _numbers(table, "RA_offset")
    north = _numbers(table, "DEC_offset")
    _scatter(axes, east, north)
    axes.axhline(0, **_GUIDE)
    axes.axvline(0, **_GUIDE)
    if len(table):
        median = np.median(east), np.median(north)
        axes.plot(*median, "+", color=_COLOURS[4], markersize=10, label="Median")
        reach = 1.5 * np.quantile(np.maximum(abs(east), abs(north)), 0.95) or 1.0
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    axes.set(aspect="equal", xlabel=r"$\Delta\alpha\,\cos\delta$, image $-$ reference (arcsec)")
    _finish(axes, r"$\Delta\delta$ (arcsec)")


def plot_flux_ratios(axes: Axes, table: Table) -> None:
    """Draw the image's fluxes over the reference's, from a table of matches."""
    unit, flux_scale = _flux_unit(table["Total_flux"])
    ratio = _numbers(table, "Flux_ratio")
    _scatter(axes, flux_scale * _numbers(table, "Total_flux"), ratio)
    axes.axhline(1, **_GUIDE)
    if len(table):
        median = float(np.median(ratio))
        axes.axhline(median, color=_COLOURS[4], linewidth=1, label=f"Median, {median:.3f}")
        axes.set(xscale="log", ylim=(0, 2 * max(median, 1)))
    axes.set_xlabel(f"Flux density in the image ({unit})")
    _finish(axes, "Image / reference")


PLOTS_OF_TABLE: dict[str, tuple[Callable[[Axes, Table], None], ...]] = {
    "completeness": (plot_completeness, plot_flux_bias),
    "reliability": (plot_reliability,),
    "counts": (plot_counts,),
    "matches": (plot_offsets, plot_flux_ratios),
}


def paper_figure(name: str, table: Table) -> Figure:
    """Return the plots of the table of this name side by side, each one journal column wide."""
    plots = PLOTS_OF_TABLE[name]
    figure = Figure((len(plots) * _COLUMN_INCHES, _PANEL_INCHES), layout="constrained")
    for n, plot in enumerate(plots, start=1):
        plot(figure.add_subplot(1, len(plots), n), table)
    return figure


def _numbers(table: Table, name: str) -> Floats:
    return np.asarray(table[name], float)


def _flux_unit(flux_jy: Floats) -> tuple[str, float]:
    """Return the unit that suits some fluxes, and how many of it make a Jy."""
    faintest_jy = np.asarray(flux_jy).min(initial=1.0)
    if faintest_jy < 3e-5:
        return "$\\mu$Jy", 1e6
    return ("mJy", 1e3) if faintest_jy < 3e-2 else ("Jy", 1.0)


def _by_size(table: Table) -> Iterator[tuple[Table, str, dict]]:
    """Yield the rows of each size of source, with their label and line style."""
    for n, size in enumerate(np.unique(table["Size"])):
        label = f"Discs of {size:g} beam{'' if size == 1 else 's'}" if size else "Points"
        style = {"color": _COLOURS[n % len(_COLOURS)], "linestyle": _DASHES[n % len(_DASHES)]}
        yield table[table["Size"] == size], label, style | {"linewidth": 1}


def _scatter(axes: Axes, x: Floats, y: Floats) -> None:
    is_crowded = len(x) > _MANY_POINTS
    size = 1 if is_crowded else 5
    axes.scatter(x, y, size, _COLOURS[1], alpha=0.6, linewidths=0, rasterized=is_crowded)


def _finish(axes: Axes, y_label: str) -> None:
    """Give the axes the ticks, type size and legend of a journal's figure."""
    axes.set_ylabel(y_label, fontsize=_FONT_POINTS)
    axes.xaxis.label.set_fontsize(_FONT_POINTS)
    axes.tick_params(which="both", direction="in", top=True, right=True, labelsize=_FONT_POINTS)
    if axes.get_xscale() == "log":
        left, right = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right < 50 * left else (1,)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.locator_params(nbins=6)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=_FONT_POINTS - 1, frameon=False)
