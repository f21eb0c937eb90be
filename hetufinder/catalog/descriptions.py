"""What each column of the catalogues means, in words and as an IVOA content descriptor (UCD).

A new column needs one line here. Errors, channels and the variants of a shape are described from
the line of their quantity. A text has at most 68 characters, which is what a FITS card holds.
"""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from astropy.table import Table


class Description(NamedTuple):
    ucd: str
    text: str


_FLUX = "phot.flux.density;em.radio"
_PEAK = "phot.flux.density;em.radio;stat.max"
_RMS = "stat.stdev;phot.flux.density"
_MEAN = "phot.flux.density;stat.mean"
_MAJOR = "phys.angSize.smajAxis"
_MINOR = "phys.angSize.sminAxis"
_STOKES = "phot.flux.density;phys.polarization.stokes"

_COLUMNS = {
    # The Gaussian list and the source list
    "Gaus_id": ("meta.id", "Number of the Gaussian, from 0"),
    "Isl_id": ("meta.id.parent", "Number of the island, from 0"),
    "Source_id": ("meta.id", "Number of the source, from 0; negative for an unfitted island"),
    "Wave_id": ("meta.code", "Wavelet scale on which it was found; 0 for the image itself"),
    "RA": ("pos.eq.ra;meta.main", "Right ascension of the centre"),
    "DEC": ("pos.eq.dec;meta.main", "Declination of the centre"),
    "RA_max": ("pos.eq.ra", "Right ascension of the model's maximum"),
    "DEC_max": ("pos.eq.dec", "Declination of the model's maximum"),
    "Total_flux": (_FLUX, "Integrated flux density"),
    "Peak_flux": (_PEAK, "Peak brightness"),
    "Aperture_flux": (_FLUX, "Flux density within the circular aperture"),
    "Xposn": ("pos.cartesian.x;instr.pixel", "Column of the centre, from 0"),
    "Yposn": ("pos.cartesian.y;instr.pixel", "Row of the centre, from 0"),
    "Maj": (_MAJOR, "FWHM of the major axis"),
    "Min": (_MINOR, "FWHM of the minor axis"),
    "PA": ("pos.posAng", "Position angle, from north through east"),
    "Maj_img_plane": (_MAJOR, "FWHM of the major axis, on the pixel grid"),
    "Min_img_plane": (_MINOR, "FWHM of the minor axis, on the pixel grid"),
    "PA_img_plane": ("pos.posAng", "Position angle on the pixel grid, from +y"),
    "Maj_pix": (_MAJOR, "FWHM of the major axis, in pixels"),
    "Min_pix": (_MINOR, "FWHM of the minor axis, in pixels"),
    "PA_pix": ("pos.posAng", "Position angle, from +y towards -x"),
    "Isl_Total_flux": (_FLUX, "Flux density from the pixels in the island's box"),
    "Isl_rms": (_RMS, "Average of the rms map over the island"),
    "Isl_mean": (_MEAN, "Average of the mean map over the island"),
    "Resid_Isl_rms": (_RMS, "Standard deviation of the island's residual"),
    "Resid_Isl_mean": (_MEAN, "Mean of the island's residual"),
    "Wave_Isl_rms": (_RMS, "Noise of the plane in which the Gaussian was fitted"),
    "Wave_Isl_mean": (_MEAN, "Background of the plane in which the Gaussian was fitted"),
    "S_Code": ("meta.code", "S: one Gaussian; C: one, in a shared island; M: several"),
    "Spec_Indx": ("spect.index", "Spectral index: flux density goes as frequency to this power"),
    "Freq": ("em.freq", "Frequency"),
    "Total_Q": (_STOKES, "Integrated Stokes Q"),
    "Total_U": (_STOKES, "Integrated Stokes U"),
    "Total_V": (_STOKES, "Integrated Stokes V"),
    "Linear_Pol_frac": ("phys.polarization.linear", "Linearly polarised fraction, without bias"),
    "Circ_Pol_Frac": ("phys.polarization.circular", "Circularly polarised fraction"),
    "Total_Pol_Frac": ("phys.polarization", "Total polarised fraction, without bias"),
    "Linear_Pol_Ang": ("pos.posAng;phys.polarization", "Electric vector's angle, east of north"),
    "Hetu_id": ("meta.id", "Number of the physical source, from 1"),
    "Label": ("src.morph.type", "Class of the physical source"),
    "Score": ("stat.probability", "Probability of the physical source's class"),
    "Resolved": ("meta.code", "Whether the area significantly exceeds that of a point source"),
    "Point_flux": (_FLUX, "Flux density with the shape held at that of a point source"),
    "Flags": ("meta.code.qual", "Sum: 1 cut, 2 near bright one, 4 sidelobe, 8 poor fit, 16 held"),
    "Position_id": ("meta.id.cross", "Place in the list src_ra_dec, from 0"),
    # The catalogue of physical sources
    "source_name": ("meta.id;meta.main", "Name, from the J2000 position"),
    "image_filename": ("meta.id;meta.file", "Image in which the source was measured"),
    "label": ("src.morph.type", "Class: cs, fr1, fr2, ht, cj, diffuse or unclassified"),
    "score": ("stat.probability", "Probability of the class"),
    "box": ("pos.outline;instr.pixel", "Mask's box in pixels, xmin-ymin-xmax-ymax"),
    "mask": ("pos.outline;instr.pixel", "Mask within its box, as COCO run lengths"),
    "local_rms": (_RMS, "Average of the rms map over the source"),
    "peak_flux": (_PEAK, "Peak brightness"),
    "int_flux": (_FLUX, "Integrated flux density"),
    "ra": ("pos.eq.ra;meta.main", "Right ascension of the fitted centre, or else of the peak"),
    "dec": ("pos.eq.dec;meta.main", "Declination of the fitted centre, or else of the peak"),
    "centre_ra": ("pos.eq.ra", "Right ascension of the middle of the box"),
    "centre_dec": ("pos.eq.dec", "Declination of the middle of the box"),
    "major": (_MAJOR, "FWHM of the major axis"),
    "minor": (_MINOR, "FWHM of the minor axis"),
    "pa": ("pos.posAng", "Position angle, from north through east"),
    "N_parts": ("meta.number", "Number of its rows in the source list, with unfitted islands"),
    # The catalogue of links
    "Separation": ("pos.angDistance", "Distance between the peaks of the two parts"),
    "Flux_ratio": ("phot.flux;arith.ratio", "Flux density of the brighter part over the fainter"),
    "Density": ("src.density", "Of the image's sources that are as bright as the fainter part"),
    "Prior": ("stat.probability", "That such a pair is one source, from the catalogue alone"),
    "Likelihood_ratio": ("stat.likelihood", "Factor by which the network changes the odds"),
    "Probability": ("stat.probability", "That the two parts are one source"),
    "Joined": ("meta.code", "Whether this link joins its parts"),
    # The tables of find_diffuse and associate
    "Mask_box": ("pos.outline;instr.pixel", "Mask's box in pixels, xmin-ymin-xmax-ymax"),
    "Mask": ("pos.outline;instr.pixel", "Mask within its box, as COCO run lengths"),
    "Box": ("pos.outline;instr.pixel", "Box that Oddity chose, in pixels, xmin-ymin-xmax-ymax"),
    "Log_odds": ("stat.likelihood", "Natural logarithm of the odds of emission in the box"),
    "Parent": ("meta.id.parent", "Hetu_id of the diffuse source around this one, or 0"),
    "Source_name": ("meta.id;meta.main", "Name, from the J2000 position"),
    "N_components": ("meta.number", "Number of the catalogue's components in the source"),
    "LAS": ("phys.angSize", "Largest angular size"),
}  # fmt: skip

# A column that is derived from another: the pattern of its name, then its UCD and its text, in
# which {name}, {ucd} and {text} are the other column's.
_DERIVED = (
    (r"E_(?P<name>RA|RA_max)", "stat.error;{ucd}", "1-sigma error of {name}, as a true angle"),
    (r"(E|err)_(?P<name>.+)", "stat.error;{ucd}", "1-sigma error of {name}"),
    (r"Elow_(?P<name>.+)", "stat.error;{ucd}", "Lower 1-sigma error of {name}"),
    (r"Ehigh_(?P<name>.+)", "stat.error;{ucd}", "Upper 1-sigma error of {name}"),
    (r"(DC|deconv)_(?P<name>.+)", "{ucd}", "{text}, deconvolved"),
    (r"(?P<name>.+)_(?P<part>[12])", "{ucd}", "{text}, of part {part}"),
    (r"(?P<name>.+)_ch(?P<channel>\d+)", "{ucd}", "{text} in channel {channel}, counted from 1"),
)  # fmt: skip


@cache
def description_of(name: str) -> Description | None:
    """Return the meaning of a column, or None if its name is not known."""
    if name in _COLUMNS:
        return Description(*_COLUMNS[name])
    for pattern, ucd, text in _DERIVED:
        match = re.fullmatch(pattern, name)
        other = description_of(match["name"]) if match else None
        if match and other:
            words = match.groupdict() | {"text": other.text}
            other_ucd = other.ucd.removesuffix(";meta.main")
            return Description(ucd.format(ucd=other_ucd), text.format(**words))
    return None


def describe_columns(table: Table) -> Table:
    """Give each known column of an astropy table its description and UCD, and return the table."""
    for name in table.colnames:
        description = description_of(name)
        if description:
            table[name].info.description = description.text
            table[name].info.meta = {"ucd": description.ucd}
    return table
