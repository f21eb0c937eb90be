"""The options of validation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Checked, option, options_of
from hetufinder.core.parsers import POSITIVE, boolean, integer, many, number, text

if TYPE_CHECKING:
    from hetufinder.catalog.foreign import ForeignColumns

USUAL_INJECTIONS = 20_000
LEAST_INJECTIONS = 200
USUAL_SPECTRAL_INDEX = -0.7


@dataclass(frozen=True, repr=False)
class InjectionSettings(Checked):
    """Injected sources"""

    injections: int | None = option(
        None,
        integer(LEAST_INJECTIONS, 10_000_000),
        f"The number of sources to inject. None means {USUAL_INJECTIONS:,}, or fewer in a small "
        "image.",
    )
    injection_sizes: tuple[float, ...] = option(
        (0.5, 1.0, 2.0, 4.0),
        many(number(high=30, above=0)),
        "The half-light diameters of the resolved sources that are injected. [] injects only "
        "point sources.",
        "beams",
    )
    seed: int = option(0, integer(0), "The random seed. The same seed injects the same sources.")


@dataclass(frozen=True, repr=False)
class CountSettings(Checked):
    """Source counts"""

    count_bin_dex: float = option(
        0.2, number(0.05, 1), "The width of the bins of the source counts, in log10(flux)."
    )
    join_galaxies: bool | None = option(
        None,
        boolean,
        "Count each radio galaxy of the hetu catalogue as one source, however many rows it has in "
        "the source list. None means True if the network is on.",
    )

    def check_network(self, hetu_do: bool) -> None:
        if self.join_galaxies and not hetu_do:
            raise InputError("join_galaxies needs the network. Omit it, or set hetu_do=True.")


@dataclass(frozen=True, repr=False)
class ReferenceSettings(Checked):
    """Comparison with a reference catalogue"""

    reference_frequency: float | None = option(
        None,
        number(1e6),
        "The frequency of the reference's fluxes. None means the image's frequency.",
        "Hz",
    )
    reference_index: float | None = option(
        None,
        number(-5, 5),
        "The spectral index that scales the reference's fluxes to the image's frequency, as "
        f"frequency ** index. None means {USUAL_SPECTRAL_INDEX}.",
    )
    reference_beam: float | None = option(
        None,
        POSITIVE,
        "The FWHM of the reference's beam. The wider of the two beams sets how close a match must "
        "be, and how isolated. None means the image's beam.",
        "arcsec",
    )
    match_snr: float = option(
        10.0, POSITIVE, "Match only sources whose peak is above this level.", "sigma"
    )
    ra_column: str | None = option(
        None, text, "The reference's column of right ascension, if its name is not a usual one."
    )
    dec_column: str | None = option(
        None, text, "The reference's column of declination, if its name is not a usual one."
    )
    flux_column: str | None = option(
        None, text, "The reference's column of total flux, if its name is not a usual one."
    )
    flux_unit: str | None = option(
        None, text, "The unit of the reference's fluxes, in place of any that the table states."
    )

    def check(self) -> None:
        if self.reference_index is not None and self.reference_frequency is None:
            raise InputError("reference_index scales nothing without reference_frequency=, in Hz.")

    @property
    def columns(self) -> ForeignColumns:
        from hetufinder.catalog.foreign import ForeignColumns  # --help must not wait for astropy

        return ForeignColumns(self.ra_column, self.dec_column, self.flux_column, self.flux_unit)


@dataclass(frozen=True)
class ReferenceFile:
    """The reference, for the task"""

    reference: str | None = option(
        None,
        text,
        "A catalogue against which to check positions and fluxes. It may be any table that the "
        "task associate reads.",
        input_file="here",
    )


VALIDATION_OPTIONS = options_of(InjectionSettings, CountSettings, ReferenceSettings)
