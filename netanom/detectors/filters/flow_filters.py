"""For every flow, the best way to read its level from the link loads.

If the links' steps from bin to bin have covariance S, the least noisy unbiased reading of the flow with
routing column a is a'Py / a'Pa, where P is the inverse of S. The sample covariance will not do for S: chaff
that follows other traffic teaches the filter to cancel it, and without the chaff that filter is noisy. So S
is held to the form A diag(v) A' + noise, one variance for each flow. Chaff then mostly raises its own flow's
variance, on which that flow's filter does not depend.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.network.routing import Routing

ROUNDS = 3
"""Updates of the flows' variances. More of them change little."""

UNCLIPPED = 0.9
"""The share of the steps that count in full; longer ones are shortened to that quantile."""

LINK_NOISE = 0.05
"""Each link's own noise, as a share of the median link's variance. It bounds the weights of every filter."""


@dataclass(frozen=True, eq=False)
class Filters:
    """One filter for each flow, kept as P so that memory does not grow with links x flows."""

    routing: Routing
    precision: Floats
    """P, up to a factor that cancels."""
    gains: Floats
    """Each flow's a'Pa; zero for a flow that no link sees."""

    @classmethod
    def learn(cls, scatter: Floats, routing: Routing) -> "Filters":
        """From the second moments of the links' steps, as `Steps.scatter` gives them (links x links)."""
        from netanom.detectors.filters.kernels import CHOLESKY, fit_precision

        typical, noise = link_noise(np.diag(scatter), LINK_NOISE)
        fitted = fit_precision(*CHOLESKY, columns_of(routing), scatter / typical, noise, np.empty(0), ROUNDS, np.inf)
        return cls(routing, *fitted)

    def responses(self, directions: Floats) -> Floats:
        """Directions x flows: a'P times each of these directions."""
        starts, links, shares = columns_of(self.routing)
        flows = np.repeat(np.arange(len(self.gains)), np.diff(starts))
        return np.array(
            [np.bincount(flows, row[links] * shares, len(self.gains)) for row in directions @ self.precision]
        )

    def explain(self, changes: Floats, least: Floats) -> tuple[Ints, Floats]:
        """For each row of link changes, the flow that explains most of it and that flow's own change.

        Flows that change by `least` (a value a row) or more come first.
        """
        from netanom.detectors.filters.kernels import best_flows

        return best_flows(*columns_of(self.routing), self.gains, self.precision @ changes.T, least)


def columns_of(routing: Routing) -> tuple[Ints, Ints, Floats]:
    """The routing matrix as the kernels take it."""
    matrix = routing.matrix
    return matrix.indptr, matrix.indices, matrix.data.astype(float, copy=False)


@lru_cache(maxsize=2)
def seen_shares(routing: Routing) -> Floats:
    """The share of each flow that crosses a measured link, at most 1."""
    return np.minimum(routing.matrix.sum(axis=0), 1)


def link_noise(variances: Floats, share: float) -> tuple[float, Floats]:
    """The median link's variance, and in units of that, each link's own noise.

    A link that never moves may be a stuck counter, so it is not trusted as a quiet one would be.
    """
    moves = variances > 1e-12 * variances.max()
    ordered = np.sort(variances[moves])
    typical = float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2 if len(ordered) else 1.0
    return typical, np.where(moves, share, max(variances.max() / typical, 1))


class Steps:
    """Changes of the link loads (bins x links). Most are not clipped under any chaff, and are summed up only once."""

    def __init__(self, steps: Floats) -> None:
        self._steps = np.ascontiguousarray(steps, dtype=float)
        self._lengths = np.einsum("ij,ij->i", self._steps, self._steps)
        self._short = _clipping(self._lengths[None])[0] == 1
        short = self._steps[self._short]
        self._scatter = short.T @ short

    def scatter(self) -> Floats:
        """Their second moments, in which no spike can weigh much."""
        return next(self.scatters(np.zeros((1, self._steps.shape[1])), np.zeros((1, len(self._steps) + 1))))

    def scatters(self, directions: Floats, chaff: Floats) -> Iterator[Floats]:
        """The same under each row of `chaff` (targets x bins), sent along its direction."""
        from netanom.detectors.filters.kernels import changed_scatter

        steps, added = self._steps, np.diff(chaff)
        lengths = self._lengths + added * (
            2 * directions @ steps.T + added * np.vecdot(directions, directions)[:, None]
        )
        weights = _clipping(lengths)
        halves = (weights * added) @ steps + np.vecdot(weights * added, added)[:, None] / 2 * directions
        for own in zip(weights - self._short, np.ascontiguousarray(directions), halves, strict=True):
            yield changed_scatter(self._scatter, steps, *own)


def _clipping(lengths: Floats) -> Floats:
    """The factors by which these squared lengths are cut, each row by itself."""
    moving, count = np.count_nonzero(lengths > 0, axis=1, keepdims=True), lengths.shape[1]
    places = count - np.maximum(moving - (UNCLIPPED * moving).astype(int), 1)
    limits = np.where(moving > 0, np.take_along_axis(np.sort(lengths), places, axis=1), 1.0)
    return limits / np.maximum(lengths, limits)
