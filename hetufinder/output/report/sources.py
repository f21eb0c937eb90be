"""The physical sources of a report: their table, their parts and the links between those."""

from __future__ import annotations

import numpy as np

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.flags import CUT, HELD, NEAR_BRIGHT, POOR_FIT, SIDELOBE
from hetufinder.catalog.measurement import Measurement
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.output.report.page import Column, Data, FluxUnit, as_list
from hetufinder.sky.classes import DIFFUSE, UNCLASSIFIED

LABEL_MEANINGS = {
    "cs": "Compact source: one component.",
    "fr1": "Fanaroff-Riley I: a radio galaxy that is brightest near its core.",
    "fr2": "Fanaroff-Riley II: a radio galaxy that is brightest at its ends.",
    "ht": "Head-tail: both jets are bent, as in wide-angle and narrow-angle tails.",
    "cj": "Core-jet: a core with a jet on one side.",
    DIFFUSE: "Faint, wide emission, found with diffuse_do=True.",
    UNCLASSIFIED: "Emission that fits no class, or any source with hetu_do=False.",
}
FLAG_MEANINGS = (
    (CUT, "cut", "An edge or a blank cuts it, so flux may be missing."),
    (NEAR_BRIGHT, "near bright", "It is close to a source at least 10 times as bright."),
    (SIDELOBE, "sidelobe", "It does not stand clear of a bright source's artefacts."),
    (POOR_FIT, "poor fit", "Its island has no Gaussian, or a large residual."),
    (HELD, "held", "It was fitted as a point, held at a position of src_ra_dec."),
)

_LEAST_LISTED = 0.05  # the probability of a link that is listed although it was not used
_DOUBTFUL = (0.2, 0.8)  # the probabilities of a link that could have gone either way
_LOW_SCORE = 0.5


def source_columns(hetu: Columns, snr: Floats, unit: FluxUnit) -> list[Column]:
    """Return the columns that the tables of an image and of a batch share."""
    flux = unit.per_jy * hetu["int_flux"]
    error = unit.per_jy * hetu["err_int_flux"]
    return [
        Column("id", "Id", hetu["Hetu_id"], help="Hetu_id in the catalogues", kind="integer"),
        Column(
            "name", "Name", np.where(np.isnan(hetu["ra"]), "", hetu["source_name"]), kind="text"
        ),
        Column("label", "Label", hetu["label"], kind="label"),
        Column("score", "Score", hetu["score"], help="Probability that the label is right"),
        Column("flux", "Flux", flux, unit.name, "Total flux density"),
        Column("error", "Error", error, unit.name, kind="hidden"),
        Column("snr", "S/N", snr, help="Peak over the local rms"),
        Column("size", "Size", hetu["deconv_major"], "arcsec", "Deconvolved FWHM, major axis"),
        Column("parts", "Parts", hetu["N_parts"], help="Rows of the source list", kind="integer"),
        Column("flags", "Flags", hetu["Flags"], kind="flags"),
    ]


def position_columns(ra_deg: Floats, dec_deg: Floats) -> list[Column]:
    return [
        Column("ra", "RA", ra_deg, "deg", kind="degrees"),
        Column("dec", "Dec", dec_deg, "deg", kind="degrees"),
    ]


def selection(title: str, is_in: Flags) -> Data:
    """Return an entry of the table's menu of rows to show."""
    return {"title": title, "rows": np.flatnonzero(is_in).tolist()}


def source_selections(hetu: Columns) -> list[Data]:
    labels = [selection(f"Label {label}", hetu["label"] == label) for label in LABEL_MEANINGS]
    flags = [
        selection(f"Flag: {name}", (hetu["Flags"] & bit) > 0) for bit, name, _ in FLAG_MEANINGS
    ]
    return [
        selection("Several parts", hetu["N_parts"] > 1),
        selection(f"Score under {_LOW_SCORE}", hetu["score"] < _LOW_SCORE),
        selection("Any flag", hetu["Flags"] > 0),
        selection("No flag", hetu["Flags"] == 0),
        *flags,
        *labels,
    ]


def listed_links(links: Columns) -> Columns:
    """Return the links that were used, and the others that are not plainly chance."""
    return links.select(links["Joined"] | (links["Probability"] >= _LEAST_LISTED))


def with_doubtful_links(links: Columns, ids: Ints) -> Flags:
    """Return which of the physical sources ``ids`` have a link that could have gone either way."""
    low, high = _DOUBTFUL
    doubtful = links.select((links["Probability"] > low) & (links["Probability"] < high))
    return np.isin(ids, [doubtful["Hetu_id_1"], doubtful["Hetu_id_2"]])


def boxes_with_partners(boxes: Ints, links: Columns) -> Floats:
    """Return the sources' boxes, widened to show the neighbours that were nearly joined to them."""
    widened = boxes.astype(float)
    likely = links.select(links["Probability"] > _DOUBTFUL[0])
    for own, other in ((1, 2), (2, 1)):
        rows = likely[f"Hetu_id_{own}"] - 1
        xy = np.column_stack([likely[f"Xposn_{other}"], likely[f"Yposn_{other}"]])
        np.minimum.at(widened[:, :2], rows, xy)
        np.maximum.at(widened[:, 2:], rows, xy + 1)
    return widened


def part_data(measurement: Measurement, unit: FluxUnit) -> Data:
    """Return the source list with its unfitted islands, each with its row of the page's table."""
    srl = catalogue_columns(measurement, "srl", incl_empty=True)
    islands = measurement.islands.pixels
    peaks = islands.peaks(np.nan_to_num(islands.values(measurement.image.pixels)))[srl["Isl_id"]]
    xy = np.column_stack([islands.x[peaks], islands.y[peaks]]).astype(float)
    is_fitted = srl["Source_id"] >= 0
    xy[is_fitted] = measurement.sources.peak_xy[srl["Source_id"][is_fitted]]
    return {
        "row": as_list(srl["Hetu_id"] - 1),
        "id": as_list(srl["Source_id"]),
        "island": as_list(srl["Isl_id"]),
        "x": as_list(xy[:, 0], 7),
        "y": as_list(xy[:, 1], 7),
        "ra": as_list(srl["RA"], 13),
        "dec": as_list(srl["DEC"], 13),
        "flux": as_list(unit.per_jy * srl["Total_flux"]),
    }


def link_data(links: Columns) -> Data:
    """Return the links. Their ends are named by Source_id, and placed as hetu_links needs."""
    positions = ("RA_1", "DEC_1", "RA_2", "DEC_2")
    others = ("Source_id_1", "Source_id_2", "Separation", "Prior", "Probability", "Joined")
    data = {name: as_list(links[name], 13) for name in positions}
    return data | {name: as_list(links[name]) for name in others}
