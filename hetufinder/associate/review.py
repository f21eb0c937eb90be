"""The links of a run as a user reviews them, and the user's decisions about them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hetufinder.associate.footprints import Footprints
from hetufinder.associate.links import Links, probability_of
from hetufinder.core.arrays import Flags, Floats, Ints
from hetufinder.network.interface import BEAM_PX
from hetufinder.segment.resampling import NetworkInput

_MATCH_BEAMS = 0.5


@dataclass(frozen=True)
class LinkList:
    """Every pair of parts that was considered. The part with the higher peak is the first."""

    source: Ints  # (n, 2) rows of the source list; -1 for an island without a fit
    island: Ints  # (n, 2)
    xy: Floats  # (n, 2, 2) the peak of each part
    separation_arcsec: Floats
    flux_ratio: Floats
    density_deg2: Floats
    prior: Floats  # the probability before the network has looked
    likelihood_ratio: Floats
    probability: Floats
    is_used: Flags  # whether the link joins its parts
    unmatched_count: int = 0  # of a user's decisions that name no two sources

    @property
    def warnings(self) -> list[str]:
        if not self.unmatched_count:
            return []
        return [f"Rows of hetu_links that name no two sources of this run: {self.unmatched_count}."]

    @classmethod
    def of(cls, footprints: Footprints, links: Links, is_used: Flags) -> LinkList:
        geometry = links.features.geometry
        return cls(
            source=footprints.source[links.pairs],
            island=footprints.island[links.pairs],
            xy=footprints.peak_xy[links.pairs],
            separation_arcsec=geometry.separation_arcsec,
            flux_ratio=geometry.flux_ratio,
            density_deg2=geometry.density_deg2,
            prior=probability_of(links.prior_log_odds),
            likelihood_ratio=np.exp(links.log_odds - links.prior_log_odds),
            probability=links.probability,
            is_used=is_used,
        )


NO_LINKS = LinkList(
    source=np.empty((0, 2), int),
    island=np.empty((0, 2), int),
    xy=np.empty((0, 2, 2)),
    separation_arcsec=np.empty(0),
    flux_ratio=np.empty(0),
    density_deg2=np.empty(0),
    prior=np.empty(0),
    likelihood_ratio=np.empty(0),
    probability=np.empty(0),
    is_used=np.empty(0, bool),
)


class LinkDecisions(NamedTuple):
    """Pairs of parts that a user has joined or parted."""

    xy: Floats  # (n, 2, 2) the pixel position of each part
    is_joined: Flags


def decided_pairs(
    decisions: LinkDecisions, footprints: Footprints, network_input: NetworkInput
) -> tuple[Ints, Flags]:
    """Return the (n, 2) footprints that the decisions name, and whether each pair is joined."""
    from scipy.spatial import KDTree

    peaks = np.column_stack([footprints.position.real, footprints.position.imag])
    positions = network_input.from_image(decisions.xy[..., 0], decisions.xy[..., 1])
    distance, pairs = KDTree(peaks).query(np.stack(positions, axis=-1))
    is_found = (distance < _MATCH_BEAMS * BEAM_PX).all(axis=1) & (pairs[:, 0] != pairs[:, 1])
    return pairs[is_found], decisions.is_joined[is_found]
