"""The settings of a whole run: one class for each stage, filled from PyBDSF's flat options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hetufinder.core.errors import InputError
from hetufinder.core.fields import (
    Checked,
    Option,
    Values,
    from_options,
    named_files,
    option,
    options_of,
    parse_all,
)
from hetufinder.core.parsers import (
    anything,
    boolean,
    choice,
    integer,
)
from hetufinder.detect.settings import BackgroundSettings, IslandSettings
from hetufinder.diffuse.settings import DiffuseSettings
from hetufinder.measure.settings import (
    FitSettings,
    GroupingSettings,
    PolarisationSettings,
    PsfSettings,
    SpectrumSettings,
    WaveletSettings,
)
from hetufinder.read.settings import CompanionSettings, ReadSettings
from hetufinder.segment.settings import NetworkSettings


@dataclass(frozen=True, repr=False)
class RunSettings(Checked):
    """The run"""

    ncores: int | None = option(None, integer(0), "The most cores to use. None or 0 uses all.")
    quiet: bool = option(False, boolean, "Print no progress and no summary.")


@dataclass(frozen=True, repr=False)
class UnavailableSettings(Checked):
    """Not available"""

    shapelet_do: bool = option(False, boolean, "Not available: True is refused.")

    def check(self) -> None:
        if self.shapelet_do:
            raise InputError(
                "hetufinder cannot do shapelet_do yet. Set it to False, or use PyBDSF."
            )


@dataclass(frozen=True, repr=False)
class StopSettings(Checked):
    """Stopping early, in process_image"""

    stop_at: str | None = option(
        None,
        choice("read", "isl"),
        "Stop after reading the image ('read'), or after finding the islands ('isl').",
    )


@dataclass(frozen=True, repr=False)
class Settings:
    """The settings of every stage. docs/options.md lists the options.

    Examples
    --------
    >>> hf.Settings.from_options(thresh_pix=7, rms_box="(100, 30)")
    Settings(BackgroundSettings(rms_box=(100, 30)), IslandSettings(thresh_pix=7.0))
    """

    read: ReadSettings = field(default_factory=ReadSettings)
    companions: CompanionSettings = field(default_factory=CompanionSettings)
    background: BackgroundSettings = field(default_factory=BackgroundSettings)
    islands: IslandSettings = field(default_factory=IslandSettings)
    fit: FitSettings = field(default_factory=FitSettings)
    grouping: GroupingSettings = field(default_factory=GroupingSettings)
    wavelets: WaveletSettings = field(default_factory=WaveletSettings)
    spectra: SpectrumSettings = field(default_factory=SpectrumSettings)
    polarisation: PolarisationSettings = field(default_factory=PolarisationSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    diffuse: DiffuseSettings = field(default_factory=DiffuseSettings)
    unavailable: UnavailableSettings = field(default_factory=UnavailableSettings)
    run: RunSettings = field(default_factory=RunSettings)
    psf: PsfSettings = field(default_factory=PsfSettings)

    @classmethod
    def from_options(cls, **options: Any) -> Settings:
        """Sort flat options, as PyBDSF takes them, into the stages. An unknown one is refused."""
        return cls().with_options(options)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Settings:
        """Sort checked values into the stages, and pass over those that belong to no stage."""
        return cls(*(from_options(group, values) for group in STAGE_SETTINGS))

    def with_options(self, options: Mapping[str, Any]) -> Settings:
        """Return these settings with some flat options changed."""
        given = parse_all(options, FINDING_OPTIONS | IGNORED_PYBDSF_OPTIONS)
        return self.from_values(self.changed_values() | given) if given else self

    def changed_values(self) -> Values:
        """Return the options that are not at their defaults."""
        values = {
            name: value for group in vars(self).values() for name, value in vars(group).items()
        }
        return {name: v for name, v in values.items() if not FINDING_OPTIONS[name].is_default(v)}

    def input_files(self, image: Path | None) -> list[Path]:
        """Return every file that these settings name, given the path of the image itself."""
        folder = image.parent if image else Path()
        named = named_files(self.changed_values(), FINDING_OPTIONS, folder)
        return [path for paths in named.values() for path in paths]

    def all_input_files(self) -> list[Path]:
        """Return the image that these settings name, and every other file."""
        return [self.read.path, *self.input_files(self.read.path)]

    def __repr__(self) -> str:
        changed = (repr(group) for group in vars(self).values() if group != type(group)())
        return f"Settings({', '.join(changed)})"


STAGE_SETTINGS = [type(getattr(Settings(), one.name)) for one in fields(Settings)]
FINDING_OPTIONS = options_of(*STAGE_SETTINGS)

# PyBDSF's tuning of its own fitter, memory use, display, menus and tiling of the PSF, and the
# settings of the modules that are refused. Each is accepted and logged.
_IGNORED_DEFAULTS = {
    "advanced_opts": False, "flagging_opts": False, "multichan_opts": False, "output_opts": False,
    "ini_gausfit": "default", "ini_method": "intensity", "peak_fit": True, "peak_maxsize": 30.0,
    "split_isl": True, "splitisl_maxsize": 50.0, "splitisl_size_extra5": 0.1,
    "splitisl_frac_bigisl3": 0.8, "group_method": "intensity", "do_mc_errors": False,
    "fittedimage_clip": 0.1, "spline_rank": 3, "bmpersrc_th": None, "use_scipy_fft": True,
    "do_cache": False, "interactive": False, "plot_islands": False, "plot_allgaus": False,
    "print_timing": False, "verbose_fitting": False, "debug": False, "fdr_ratio": 0.1,
    "rm_do": False, "shapelet_basis": "cartesian", "shapelet_fitmode": "fit",
    "shapelet_gresid": False, "psf_generators": "calibrators", "psf_over": 2, "psf_snrtop": 0.15,
    "psf_snrbot": 0.2, "psf_gencode": "list", "psf_primarygen": "", "psf_itess_method": 0,
    "psf_tess_sc": "s", "psf_tess_fuzzy": 0.05, "psf_use_shap": False,
}  # fmt: skip
IGNORED_PYBDSF_OPTIONS = {
    name: Option(name, default, anything, "It has no effect.", is_ignored=True)
    for name, default in _IGNORED_DEFAULTS.items()
}

# An option, the switch that it serves, and the value that the switch needs.
_SERVES = {
    "rms_box_bright": ("adaptive_rms_box", True),
    "adaptive_thresh": ("adaptive_rms_box", True),
    "fdr_alpha": ("thresh", "fdr"),
    "collapse_ch0": ("collapse_mode", "single"),
    "collapse_file": ("collapse_mode", "file"),
    "psf_fwhm": ("psf_vary_do", True),
}
_MEASURING_PSF = (
    "psf_snrcut", "psf_snrcutstack", "psf_stype_only", "psf_kappa2", "psf_nsig", "psf_high_snr",
    "psf_smooth",
)  # fmt: skip


def idle_options(changed: Mapping[str, Any]) -> list[str]:
    """Return a note for each of the ``changed`` options that cannot act in this run."""
    notes = [
        f"{name} has no effect without {switch}={value!r}"
        for name, (switch, value) in _SERVES.items()
        if name in changed and changed.get(switch) != value
    ]
    if changed.get("rms_value") and changed.get("rms_map"):
        notes.append("rms_value has no effect with rms_map=True")
    if changed.get("rmsmean_map_filename_det") and not changed.get("detection_image"):
        notes.append("rmsmean_map_filename_det has no effect without detection_image")
    if not changed.get("psf_vary_do") or changed.get("psf_fwhm") or changed.get("psf_map"):
        idle = [name for name in _MEASURING_PSF if name in changed]
        notes += [f"{name} has no effect unless psf_vary_do measures the PSF" for name in idle]
    if changed.get("src_ra_dec") is not None and changed.get("diffuse_do"):
        notes.append("diffuse_do has no effect with src_ra_dec")
    ignored = [name for name in changed if name in IGNORED_PYBDSF_OPTIONS]
    if ignored:
        notes.append(f"accepted without effect: {', '.join(ignored)}")
    return notes
