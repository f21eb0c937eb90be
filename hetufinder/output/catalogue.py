"""One catalogue on its way to a writer."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from hetufinder.catalog.columns import Columns
from hetufinder.catalog.tables import catalogue_columns
from hetufinder.output.settings import ContentSettings
from hetufinder.output.text import as_token
from hetufinder.pipeline.findings import Findings
from hetufinder.sky.geometry import Geometry


@dataclass(frozen=True)
class Catalogue:
    findings: Findings
    kind: str  # "gaul", "srl", "hetu" or "links"
    options: ContentSettings

    @cached_property
    def table(self) -> Columns:
        return self.table_in_frame_of(self.findings.image.geometry)

    def table_in_frame_of(self, geometry: Geometry) -> Columns:
        measurement = self.findings.measurement.in_frame_of(geometry)
        if measurement is self.findings.measurement and "table" in vars(self):
            return self.table
        extras = {"incl_chan": self.options.incl_chan, "incl_empty": self.options.incl_empty}
        return catalogue_columns(measurement, self.kind, **extras)

    def names(self, root: str | None = None) -> list[str]:
        """Of the Gaussians or sources."""
        table, base = self.table, as_token(root or self.findings.image.base)
        ids = [table[name].tolist() for name in ("Isl_id", "Source_id")]
        if self.kind == "srl":
            return [f"{base}_i{island}_s{source}" for island, source in zip(*ids, strict=True)]
        rows = zip(table["Wave_id"].tolist(), *ids, table["Gaus_id"].tolist(), strict=True)
        return [f"{base}_w{wave}_i{island}_s{source}_g{n}" for wave, island, source, n in rows]
