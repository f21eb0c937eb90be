"""The options of fitting, grouping, wavelets, the PSF, spectra and polarisation."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.core.errors import InputError
from hetufinder.core.fields import (
    Checked,
    option,
)
from hetufinder.core.parsers import (
    POSITIVE,
    boolean,
    choice,
    fixed,
    integer,
    many,
    number,
    text,
)


@dataclass(frozen=True, repr=False)
class FitSettings(Checked):
    """Gaussians"""

    fix_to_beam: bool = option(False, boolean, "Hold every Gaussian's shape at the beam.")
    flag_minsnr: float = option(0.6, number(), "Reject a peak under this times thresh_pix.")
    flag_maxsnr: float = option(1.5, POSITIVE, "Reject a peak over this times the image there.")
    flag_bordersize: int = option(
        0, integer(), "Reject a centre this near its island's edge.", "px"
    )
    flag_maxsize_isl: float = option(
        2.0, POSITIVE, "Reject a Gaussian this many times wider than its island."
    )
    flag_maxsize_bm: float | None = option(
        None, POSITIVE, "Largest area of a Gaussian; a larger one is cut into pieces.", "beams"
    )
    flag_smallsrc: bool = option(False, boolean, "Reject Gaussians under flag_minsize_bm.")
    flag_minsize_bm: float = option(0.7, number(0), "Smallest area with flag_smallsrc.", "beams")
    flag_maxsize_fwhm: float = option(
        0.5,
        number(0),
        "Reject a Gaussian of axis ratio over 2 whose island ends within this many FWHMs.",
    )


@dataclass(frozen=True, repr=False)
class GroupingSettings(Checked):
    """Sources"""

    group_by_isl: bool = option(False, boolean, "Make one source of each island.")
    group_tol: float = option(1.0, number(0), "A larger value joins more Gaussians into a source.")
    aperture: float | None = option(None, POSITIVE, "Also measure flux within this radius.", "px")
    aperture_posn: str = option(
        "centroid", choice("centroid", "peak"), "Centre of the aperture: 'centroid' or 'peak'."
    )


@dataclass(frozen=True, repr=False)
class WaveletSettings(Checked):
    """Wavelets"""

    atrous_do: bool = option(False, boolean, "Search the residual for wider, fainter emission.")
    atrous_jmax: int = option(0, integer(), "Number of doubling scales; 0 or less chooses.")
    atrous_orig_isl: bool = option(False, boolean, "Keep only Gaussians in the first islands.")
    atrous_bdsm_do: bool = option(True, boolean, "False fits nothing on the wavelet scales.")
    atrous_sum: bool = option(
        True, boolean, "Search each scale with all larger ones; False searches it alone."
    )
    atrous_lpf: str = option(
        "b3", choice("b3", "tr"), "Smoothing filter: 'b3' (spline) or 'tr' (triangle)."
    )


@dataclass(frozen=True, repr=False)
class PsfSettings(Checked):
    """A PSF that differs from the beam"""

    psf_vary_do: bool = option(
        False, boolean, "Measure the PSF across the image, and deconvolve sizes from it."
    )
    psf_map: tuple[str, ...] = option(
        (),
        many(text),
        "Take the PSF from a cube of (major, minor, angle) in degrees, or from the three images "
        "[psf_major, psf_minor, psf_pa]. It needs no psf_vary_do.",
        input_file="either",
    )
    psf_fwhm: tuple[float, float, float] | None = option(
        None,
        fixed(POSITIVE, POSITIVE, number()),
        "One PSF (major, minor, angle) for the whole image, in place of a measured one.",
        "deg",
    )
    psf_snrcut: float = option(
        10.0, number(0), "Sources above this show which ones are unresolved.", "sigma"
    )
    psf_snrcutstack: float = option(
        15.0, number(0), "Unresolved sources above this give the PSF.", "sigma"
    )
    psf_stype_only: bool = option(True, boolean, "Use only Gaussians that are alone in an island.")
    psf_kappa2: float = option(
        2.0, POSITIVE, "A source this much larger than the PSF is resolved.", "sigma"
    )
    psf_nsig: float = option(
        3.0, POSITIVE, "A source whose shape differs this much in any way is left out.", "sigma"
    )
    psf_high_snr: float | None = option(
        None, POSITIVE, "Take every compact source above this as unresolved.", "sigma"
    )
    psf_smooth: float | None = option(
        None, number(0), "Smooth the measured PSF with a Gaussian of this FWHM.", "arcsec"
    )

    def check(self) -> None:
        if len(self.psf_map) not in (0, 1, 3):
            raise InputError("psf_map must name one cube, or three images: [major, minor, angle].")
        if self.psf_map and self.psf_fwhm:
            raise InputError("psf_map and psf_fwhm each give the PSF. Keep one.")

    @property
    def is_wanted(self) -> bool:
        """Whether a PSF takes the place of the beam in deconvolving."""
        return self.psf_vary_do or bool(self.psf_map)


@dataclass(frozen=True, repr=False)
class SpectrumSettings(Checked):
    """Spectral indices"""

    spectralindex_do: bool = option(False, boolean, "Fit spectral indices over a cube's channels.")
    beam_sp_derive: bool = option(
        True,
        boolean,
        "Without channel beams, scale the beam as 1/frequency if the sources fit that better.",
    )
    specind_snr: float = option(3.0, number(0), "A channel below this is faint.", "sigma")
    specind_maxchan: int = option(
        0, integer(0), "Most channels averaged to lift a faint source; 0 is any, 1 none."
    )
    flagchan_rms: bool = option(True, boolean, "Drop channels that are far noisier than the rest.")
    flagchan_snr: bool = option(True, boolean, "Leave faint channels out of the channel columns.")
    flagchan_list: tuple[int, ...] = option((), many(integer(0)), "Channels to drop, from 0.")


@dataclass(frozen=True, repr=False)
class PolarisationSettings(Checked):
    """Polarisation"""

    polarisation_do: bool = option(False, boolean, "Measure Stokes Q, U and V of each source.")
    pi_fit: bool = option(True, boolean, "Also find sources that show only in polarised intensity.")
    pi_thresh_pix: float | None = option(None, POSITIVE, "thresh_pix for that search.", "sigma")
    pi_thresh_isl: float | None = option(None, POSITIVE, "thresh_isl for that search.", "sigma")
