"""One catalogue on its way to a writer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from hetufinder.findings import Findings
from hetufinder.image.geometry import Geometry
from hetufinder.output.columns import gaussian_table, source_table
from hetufinder.output.hetu_columns import hetu_table
from hetufinder.output.options import ContentOptions
from hetufinder.output.table import Table, as_token


@dataclass(frozen=True)
class Catalogue:
    findings: Findings
    kind: str
    options: ContentOptions

    @cached_property
    def table(self) -> Table:
        if self.kind == "hetu":
            table = hetu_table(self.findings)
        else:
            table = (gaussian_table if self.kind == "gaul" else source_table)(
                self.findings, self.options
            )
        return table.calibrated(self.findings.jansky)

    def names(self, root: str | None = None) -> list[str]:
        """Of the Gaussians or sources."""
        table, base = self.table, as_token(root or self.findings.image.base)
        ids = [table[name].tolist() for name in ("Isl_id", "Source_id")]
        if self.kind == "srl":
            return [f"{base}_i{island}_s{source}" for island, source in zip(*ids, strict=True)]
        rows = zip(table["Wave_id"].tolist(), *ids, table["Gaus_id"].tolist(), strict=True)
        return [f"{base}_w{wave}_i{island}_s{source}_g{n}" for wave, island, source, n in rows]

    def with_geometry(self, geometry: Geometry) -> Catalogue:
        """The same rows in the frame of ``geometry``."""
        image = self.findings.image
        if geometry.frame.is_equivalent_frame(image.geometry.frame):
            return self
        gauge = replace(self.findings.gauge, image=replace(image, geometry=geometry))
        return replace(self, findings=replace(self.findings, gauge=gauge))
