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

    fix_to_beam: bool = option(
        False, boolean, "Give every Gaussian the shape of the restoring beam."
    )
    flag_minsnr: float = option(
        0.6, number(), "Reject a Gaussian whose peak is below this fraction of thresh_pix."
    )
    flag_maxsnr: float = option(
        1.5,
        POSITIVE,
        "Reject a Gaussian whose peak is more than this many times the pixel at its centre.",
    )
    flag_bordersize: int = option(
        0,
        integer(),
        "Reject a Gaussian whose centre is within this distance of the edge of its island's "
        "bounding box.",
        "px",
    )
    flag_maxsize_isl: float = option(
        2.0, POSITIVE, "Reject a Gaussian this many times wider than its island."
    )
    flag_maxsize_bm: float | None = option(
        None,
        POSITIVE,
        "The largest area of a Gaussian. A larger one is cut into pieces. None sets no limit.",
        "beams",
    )
    flag_smallsrc: bool = option(
        False, boolean, "Reject Gaussians whose area is below flag_minsize_bm."
    )
    flag_minsize_bm: float = option(
        0.7, number(0), "The smallest area of a Gaussian, if flag_smallsrc is set.", "beams"
    )
    flag_maxsize_fwhm: float = option(
        0.5,
        number(0),
        "Reject an elongated Gaussian (axis ratio over 2) if its major axis leaves the island "
        "within this many FWHMs of its centre.",
    )


@dataclass(frozen=True, repr=False)
class GroupingSettings(Checked):
    """Sources"""

    group_by_isl: bool = option(
        False, boolean, "Group all the Gaussians of an island into one source."
    )
    group_tol: float = option(
        1.0,
        number(0),
        "The tolerance for grouping Gaussians. A larger value puts more Gaussians into one source.",
    )
    aperture: float | None = option(
        None, POSITIVE, "Also measure each source's flux in a circle of this radius.", "px"
    )
    aperture_posn: str = option(
        "centroid",
        choice("centroid", "peak"),
        "Whether the aperture is centred on the source's 'centroid' or on its 'peak'.",
    )


@dataclass(frozen=True, repr=False)
class WaveletSettings(Checked):
    """Wavelets"""

    atrous_do: bool = option(
        False, boolean, "Search wavelet scales of the residual for wider, fainter emission."
    )
    atrous_jmax: int = option(
        0,
        integer(),
        "The number of wavelet scales, each twice as wide as the last. 0 or less chooses the "
        "number automatically.",
    )
    atrous_orig_isl: bool = option(
        False,
        boolean,
        "Keep a wavelet Gaussian only if it lies in an island of the original image.",
    )
    atrous_bdsm_do: bool = option(
        True, boolean, "Fit Gaussians on the wavelet scales. With False, the wavelets add nothing."
    )
    atrous_sum: bool = option(
        True,
        boolean,
        "Search each scale summed with all larger scales. False searches each scale alone.",
    )
    atrous_lpf: str = option(
        "b3",
        choice("b3", "tr"),
        "The smoothing filter of the wavelets: 'b3' (spline) or 'tr' (triangle).",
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
        "Read the PSF from one cube, whose planes are (major, minor, angle) in degrees, or from "
        "the three images [psf_major, psf_minor, psf_pa]. It does not need psf_vary_do.",
        input_file="either",
    )
    psf_fwhm: tuple[float, float, float] | None = option(
        None,
        fixed(POSITIVE, POSITIVE, number()),
        "With psf_vary_do, use this PSF (major, minor, angle) over the whole image, and do not "
        "measure one.",
        "deg",
    )
    psf_snrcut: float = option(
        10.0,
        number(0),
        "Sources above this level are used to decide which sources are unresolved.",
        "sigma",
    )
    psf_snrcutstack: float = option(
        15.0, number(0), "The PSF is fitted to the unresolved sources above this level.", "sigma"
    )
    psf_stype_only: bool = option(
        True, boolean, "Measure the PSF only from Gaussians that are alone in their island."
    )
    psf_kappa2: float = option(
        2.0,
        POSITIVE,
        "A source that is larger than the PSF by this much counts as resolved.",
        "sigma",
    )
    psf_nsig: float = option(
        3.0,
        POSITIVE,
        "A source whose size or elongation differs from the PSF by this much is left out of the "
        "PSF's fit.",
        "sigma",
    )
    psf_high_snr: float | None = option(
        None, POSITIVE, "Treat every compact source above this level as unresolved.", "sigma"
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
        "If the header has one beam for all channels, scale that beam as 1/frequency, provided "
        "that the sources fit the scaled beam better.",
    )
    specind_snr: float = option(
        3.0, number(0), "A channel in which a source is below this level counts as faint.", "sigma"
    )
    specind_maxchan: int = option(
        0,
        integer(0),
        "The most channels that may be averaged to lift a faint source above specind_snr. 0 sets "
        "no limit, and 1 turns the averaging off.",
    )
    flagchan_rms: bool = option(True, boolean, "Drop channels that are far noisier than the rest.")
    flagchan_snr: bool = option(
        True, boolean, "Leave a source's faint channels out of the columns of channel fluxes."
    )
    flagchan_list: tuple[int, ...] = option(
        (), many(integer(0)), "The channels to drop, counted from 0."
    )


@dataclass(frozen=True, repr=False)
class PolarisationSettings(Checked):
    """Polarisation"""

    polarisation_do: bool = option(False, boolean, "Measure Stokes Q, U and V of each source.")
    pi_fit: bool = option(True, boolean, "Also find sources that show only in polarised intensity.")
    pi_thresh_pix: float | None = option(
        None,
        POSITIVE,
        "The thresh_pix of the search in polarised intensity. None uses that of Stokes I.",
        "sigma",
    )
    pi_thresh_isl: float | None = option(
        None,
        POSITIVE,
        "The thresh_isl of the search in polarised intensity. None uses that of Stokes I.",
        "sigma",
    )
