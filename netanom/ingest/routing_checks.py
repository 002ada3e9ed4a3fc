"""Findings on measured links: whether their loads fit the network's paths, and which flows they cannot show."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.units import format_rate
from netanom.ingest.gaps import runs
from netanom.ingest.samples import Finding, finding

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_MAX_MISFIT_SHARE = 0.02
"""The share of all load that may be left unexplained by the paths, for errors of measurement."""
_MAX_FIT_ROUNDS = 200
_MAX_FIT_WORK = 40_000_000
"""The limits on the rounds that fit flows to loads, and on rounds x matrix entries: a few seconds at most."""
_STEPS_PER_ROUND = 25
"""The steps of expectation maximisation between two checks of the fit."""
_CONVERGED_PARTS = 1000
"""The fit has converged when a round changes the unexplained load by less than one part in this many."""
_LISTED_MISS = 0.25
"""A link is listed if its misfit is over this share of the worst link's."""
_TINY = 1e-12
"""Keeps a divisor above 0."""
_PROJECTIONS = 3
"""The random projections by which flows are compared. Three give two ratios."""
_RATIO_TOLERANCE = 1e-13
"""Ratios that differ by less than this are equal but for rounding."""


def path_misfit(routing: Routing, means: Floats) -> list[Finding]:
    """The links whose mean loads no flows along the routing's paths could give, worst first.

    With the routing matrix A (links x flows), the mean loads should be A x for some flows x.

    Non-negative flows are fitted by expectation maximisation (Vardi, 1996), until they explain the loads or stop
    improving. Wrong paths that happen to allow the same loads go unnoticed.
    """
    matrix = routing.matrix
    total = means.sum()
    if not total:
        return []
    links_per_flow = np.maximum(matrix.sum(axis=0), _TINY)
    flows = np.ones(len(links_per_flow))
    previous_share = np.inf
    for _ in range(min(_MAX_FIT_ROUNDS, _MAX_FIT_WORK // max(matrix.nnz, 1))):
        for _ in range(_STEPS_PER_ROUND):
            measured_over_fitted = means / np.maximum(matrix @ flows, _TINY * total)
            flows *= measured_over_fitted @ matrix / links_per_flow
        fitted = matrix @ flows
        misses = np.abs(fitted - means)
        share = misses.sum() / total
        if share < _MAX_MISFIT_SHARE:
            break
        if abs(previous_share - share) < share / _CONVERGED_PARTS:
            cases = tuple(
                f"{routing.links[link]} carries {format_rate(means[link])}, not {format_rate(fitted[link])}"
                for link in np.argsort(-misses)
                if misses[link] > _LISTED_MISS * misses.max()
            )
            phrase = (
                f"link loads that do not fit the network's paths, by {share:.0%} "
                "(check its weights and the columns' names, or alarms may name the wrong flow)"
            )
            return [Finding("paths", phrase, cases)]
        previous_share = share
    return []


def blind_spots(routing: Routing) -> list[Finding]:
    """The flows that cross none of the routing's links, and the groups of flows that look alike on them."""
    # Two flows look alike if their columns of the routing matrix are proportional. Each column is projected on a few
    # random vectors. Proportional columns give the same ratios of those projections, so sorting puts them side by side.
    projections = routing.matrix.T @ np.random.default_rng(0).uniform(1, 2, (len(routing.links), _PROJECTIONS))
    visible = np.flatnonzero(projections[:, 0])  # The flows that cross a measured link.
    ratios = projections[visible, 1:] / projections[visible, :1]
    order = np.argsort(ratios[:, 0], kind="stable")
    sorted_flows = visible[order]
    like_the_next = (np.abs(np.diff(ratios[order], axis=0)) < _RATIO_TOLERANCE).all(axis=1)
    groups = [sorted(sorted_flows[start : start + length + 1]) for start, length in runs(like_the_next)]
    groups.sort()

    flows = np.array(routing.flows, object)
    unseen = finding("unseen flows", "flow", "on no measured link", np.delete(flows, visible).tolist())
    phrase = f"{sum(map(len, groups)):,} flows that the measured links cannot tell apart"
    return [*unseen, Finding("alike flows", phrase, tuple(", ".join(flows[group]) for group in groups))]
