"""Every option of source finding, once. Names, defaults and meanings are PyBDSF's."""

from __future__ import annotations

from dataclasses import dataclass

from hetufinder.definitions import Option, option
from hetufinder.errors import InputError
from hetufinder.values import (
    anything,
    boolean,
    choice,
    fixed,
    integer,
    many,
    number,
    patterns,
    rows,
    text,
)

Ellipse = tuple[float, float, float]
Box = tuple[int, int]

_POSITIVE = number(above=0)
_ELLIPSE = (_POSITIVE, _POSITIVE, number())
_BOX = fixed(integer(2), integer(1))

DIFFUSE_PENALTY = 2.0  # calibrated on noise; see docs/diffuse.md

# Definitions that several tasks share.
INPUTS = ((), patterns, "The images: patterns such as 'data/*.fits', names, or list files (.txt).")
MISSING_BEAM = (
    None,
    fixed(*_ELLIPSE),
    "(major, minor, angle) for FITS images without a beam.",
    "deg",
)


@dataclass(frozen=True)
class InputOptions:
    """The image"""

    filename: str = option("", text, "The image: a FITS or PNG file, or a CASA or MIRIAD folder.")
    indir: str | None = option(None, text, "The folder that holds the image.")
    beam: Ellipse | None = option(
        None,
        fixed(*_ELLIPSE),
        "Restoring beam (major FWHM, minor FWHM, angle) in place of the header's; "
        "for a PNG the axes are in pixels.",
        "deg",
    )
    beam_frame: str | None = option(
        None,
        choice("pixels", "sky"),
        "Where the beam is the same over the image: 'pixels' (default for SIN and NCP) or 'sky'.",
    )
    bunit: str | None = option(None, text, "Unit of the pixels, in place of the header's BUNIT.")
    frequency: float | None = option(None, _POSITIVE, "Frequency, in place of the header's.", "Hz")
    trim_box: tuple[int, int, int, int] | None = option(
        None,
        fixed(*[integer()] * 4),
        "Use only (xmin, xmax, ymin, ymax), maxima excluded; pixel results count from its corner.",
        "px",
    )
    blank_limit: float | None = option(
        None, number(0), "Blank a pixel if 5 of its 3x3 are nearer zero than this.", "Jy/beam"
    )
    check_outsideuniv: bool = option(
        False, boolean, "Pixels that lie off the sky are blanked, whatever this is."
    )
    collapse_mode: str = option(
        "average",
        choice("average", "single", "file"),
        "How a cube becomes one plane: 'average', 'single' or 'file'.",
    )
    collapse_av: tuple[int, ...] = option(
        (), many(integer(0)), "Channels to average, from 0; all if empty."
    )
    collapse_wt: str = option(
        "unity", choice("unity", "rms"), "Weights of the average: 'unity', or 'rms' for 1/rms^2."
    )
    collapse_ch0: int = option(0, integer(0), "The channel for collapse_mode='single', from 0.")
    collapse_file: str | None = option(None, text, "The image for collapse_mode='file'.")
    frequency_sp: tuple[float, ...] | None = option(
        None, many(_POSITIVE), "Frequency of each channel, in place of the header's.", "Hz"
    )
    beam_spectrum: tuple[Ellipse, ...] | None = option(
        None, rows(*_ELLIPSE), "Beam of each channel, in place of the header's.", "deg"
    )


@dataclass(frozen=True)
class BackgroundOptions:
    """Mean and rms maps"""

    rms_box: Box | None = option(
        None,
        _BOX,
        "(size, step) of the boxes in which noise is measured; None masks the emission and "
        "follows the noise on the scales on which it varies.",
        "px",
    )
    rms_map: bool | None = option(
        None, boolean, "True for an rms map, False for a constant; None decides."
    )
    rms_value: float | None = option(
        None, _POSITIVE, "A constant rms, in place of the measured one.", "Jy/beam"
    )
    mean_map: str = option(
        "default",
        choice("default", "zero", "const", "map"),
        "The background level: 'zero', 'const', 'map', or 'default' to decide.",
    )
    kappa_clip: float | None = option(
        None, number(2), "Clipping level; None grows with the beams in a box, from 3.", "sigma"
    )
    adaptive_rms_box: bool = option(False, boolean, "Use a smaller box near bright sources.")
    rms_box_bright: Box | None = option(
        None, _BOX, "That smaller (size, step); None chooses.", "px"
    )
    adaptive_thresh: float | None = option(
        None,
        _POSITIVE,
        "Sources above this (at least 10) are bright; None falls from 500 to 50 until five are.",
        "sigma",
    )
    rmsmean_map_filename: tuple[str, ...] = option(
        (), many(text), "[mean, rms] images to use, relative to the input's folder."
    )


@dataclass(frozen=True)
class IslandOptions:
    """Islands"""

    thresh_pix: float = option(5.0, _POSITIVE, "An island needs a peak above this.", "sigma")
    thresh_isl: float = option(3.0, _POSITIVE, "An island ends below this.", "sigma")
    thresh: str | None = option(
        None,
        choice("hard", "fdr"),
        "'hard' (or None) uses thresh_pix; 'fdr' replaces it by a false-detection rate.",
    )
    fdr_alpha: float = option(0.05, number(high=1, above=0), "The rate for thresh='fdr'.")
    minpix_isl: int | None = option(
        None, integer(0), "Smallest island; None is a third of the beam's area.", "px"
    )
    maxpix_isl: int | None = option(None, integer(1), "Largest island.", "px")
    detection_image: str = option(
        "", text, "Find islands in this image of the same shape; measure in the main one."
    )
    rmsmean_map_filename_det: tuple[str, ...] = option(
        (), many(text), "[mean, rms] images for the detection image."
    )
    src_ra_dec: tuple[tuple[float, float], ...] | None = option(
        None, rows(number(), number(-90, 90)), "Fit only at these (RA, Dec).", "deg"
    )
    src_radius_pix: float | None = option(
        None, _POSITIVE, "Radius of the islands at src_ra_dec; None is the beam FWHM.", "px"
    )


@dataclass(frozen=True)
class FitOptions:
    """Gaussians and sources"""

    fix_to_beam: bool = option(False, boolean, "Hold every Gaussian's shape at the beam.")
    flag_minsnr: float = option(0.6, number(), "Reject a peak under this times thresh_pix.")
    flag_maxsnr: float = option(1.5, _POSITIVE, "Reject a peak over this times the image there.")
    flag_bordersize: int = option(
        0, integer(), "Reject a centre this near its island's edge.", "px"
    )
    flag_maxsize_isl: float = option(
        2.0, _POSITIVE, "Reject a Gaussian this many times wider than its island."
    )
    flag_maxsize_bm: float | None = option(
        None, _POSITIVE, "Largest area of a Gaussian; a larger one is cut into pieces.", "beams"
    )
    flag_smallsrc: bool = option(False, boolean, "Reject Gaussians under flag_minsize_bm.")
    flag_minsize_bm: float = option(0.7, number(0), "Smallest area with flag_smallsrc.", "beams")
    flag_maxsize_fwhm: float = option(
        0.5,
        number(0),
        "Reject a Gaussian of axis ratio over 2 whose island ends within this many FWHMs.",
    )
    group_by_isl: bool = option(False, boolean, "Make one source of each island.")
    group_tol: float = option(1.0, number(0), "A larger value joins more Gaussians into a source.")
    aperture: float | None = option(None, _POSITIVE, "Also measure flux within this radius.", "px")
    aperture_posn: str = option(
        "centroid", choice("centroid", "peak"), "Centre of the aperture: 'centroid' or 'peak'."
    )


@dataclass(frozen=True)
class WaveletOptions:
    """Wavelets"""

    atrous_do: bool = option(False, boolean, "Search the residual for wider, fainter emission.")
    atrous_jmax: int = option(0, integer(0), "Number of doubling scales; 0 chooses.")
    atrous_orig_isl: bool = option(False, boolean, "Keep only Gaussians in the first islands.")
    atrous_bdsm_do: bool = option(True, boolean, "False fits nothing on the wavelet scales.")
    atrous_sum: bool = option(
        True, boolean, "Search each scale with all larger ones; False searches it alone."
    )
    atrous_lpf: str = option(
        "b3", choice("b3", "tr"), "Smoothing filter: 'b3' (spline) or 'tr' (triangle)."
    )


@dataclass(frozen=True)
class SpectrumOptions:
    """Spectral indices and polarisation"""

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
    polarisation_do: bool = option(False, boolean, "Measure Stokes Q, U and V of each source.")
    pi_fit: bool = option(True, boolean, "Also find sources that show only in polarised intensity.")
    pi_thresh_pix: float | None = option(None, _POSITIVE, "thresh_pix for that search.", "sigma")
    pi_thresh_isl: float | None = option(None, _POSITIVE, "thresh_isl for that search.", "sigma")


@dataclass(frozen=True)
class StageOptions:
    """Stages"""

    hetu_do: bool = option(True, boolean, "Join and classify sources with the HeTu-v2 network.")
    diffuse_do: bool = option(False, boolean, "Search for diffuse emission with Oddity.")
    diffuse_penalty: float = option(
        DIFFUSE_PENALTY,
        number(-5, 1000),
        "Log odds that a diffuse source must pay; more finds fewer.",
    )
    stop_at: str | None = option(
        None, choice("read", "isl"), "Stop after reading ('read') or after the islands ('isl')."
    )
    psf_vary_do: bool = option(False, boolean, "Not available: True is refused.")
    shapelet_do: bool = option(False, boolean, "Not available: True is refused.")


@dataclass(frozen=True)
class NetworkOptions:
    """The network"""

    hetu_model: str | None = option(
        None, text, "An ONNX file, or a torch checkpoint (.pt), in place of the shipped model."
    )
    hetu_device: str = option(
        "cpu",
        choice("cpu", "cuda"),
        "Where it runs; 'cuda' needs onnxruntime-gpu, or a checkpoint.",
    )


@dataclass(frozen=True)
class RunOptions:
    """The run"""

    ncores: int | None = option(None, integer(1), "Most cores to use; None is all.")
    quiet: bool = option(False, boolean, "Print no progress and no summary.")


@dataclass(frozen=True)
class Options(
    RunOptions,
    NetworkOptions,
    StageOptions,
    SpectrumOptions,
    WaveletOptions,
    FitOptions,
    IslandOptions,
    BackgroundOptions,
    InputOptions,
):
    """All that the pipeline reads."""

    def __post_init__(self) -> None:
        for module in ("psf_vary_do", "shapelet_do"):
            if getattr(self, module):
                raise InputError(
                    f"hetufinder cannot do {module} yet. Set it to False, or use PyBDSF."
                )
        for name in ("rmsmean_map_filename", "rmsmean_map_filename_det"):
            if len(getattr(self, name)) not in (0, 2):
                raise InputError(f"{name} must name two images: [mean, rms].")
        for name in ("rms_box", "rms_box_bright"):
            if (box := getattr(self, name)) and box[1] > box[0]:
                raise InputError(f"{name} is (size, step), and its step cannot exceed its size.")
        if self.collapse_mode == "file" and not self.collapse_file:
            raise InputError("collapse_mode='file' needs the name of an image in collapse_file.")


# PyBDSF's tuning of its own fitter, memory use, display and menus, and the settings of the modules
# that are refused. Each is accepted and logged.
_INERT_DEFAULTS = {
    "advanced_opts": False, "flagging_opts": False, "multichan_opts": False, "output_opts": False,
    "ini_gausfit": "default", "ini_method": "intensity", "peak_fit": True, "peak_maxsize": 30.0,
    "split_isl": True, "splitisl_maxsize": 50.0, "splitisl_size_extra5": 0.1,
    "splitisl_frac_bigisl3": 0.8, "group_method": "intensity", "do_mc_errors": False,
    "fittedimage_clip": 0.1, "spline_rank": 3, "bmpersrc_th": None, "use_scipy_fft": True,
    "do_cache": False, "interactive": False, "plot_islands": False, "plot_allgaus": False,
    "print_timing": False, "verbose_fitting": False, "debug": False, "fdr_ratio": 0.1,
    "rm_do": False, "shapelet_basis": "cartesian", "shapelet_fitmode": "fit",
    "shapelet_gresid": False, "psf_generators": "calibrators", "psf_nsig": 3.0, "psf_over": 2,
    "psf_kappa2": 2.0, "psf_smooth": None, "psf_snrcut": 10.0, "psf_snrtop": 0.15,
    "psf_snrbot": 0.2, "psf_snrcutstack": 15.0, "psf_gencode": "list", "psf_primarygen": "",
    "psf_itess_method": 0, "psf_tess_sc": "s", "psf_tess_fuzzy": 0.05, "psf_use_shap": False,
    "psf_high_snr": None, "psf_stype_only": True, "psf_fwhm": None,
}  # fmt: skip
INERT = {
    name: Option(name, default, anything, "It has no effect.", inert=True)
    for name, default in _INERT_DEFAULTS.items()
}
