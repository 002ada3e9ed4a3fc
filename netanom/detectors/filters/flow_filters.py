"""For every flow, the best way to read its level from the link loads.

If the links' steps from bin to bin have covariance S, the least noisy unbiased reading of the flow with
routing column a is a'Py / a'Pa, where P is the inverse of S. The sample covariance will not do for S: chaff
that follows other traffic teaches the filter to cancel it, and without the chaff that filter is noisy. So S
is held to the form A diag(v) A' + noise, one variance for each flow. Chaff then mostly raises its own flow's
variance, on which that flow's filter does not depend.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from netanom.core.arrays import Bools, Floats, Ints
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
        """From the second moments of the links' steps, as `Steps.scatter` gives them (links x links).

        Each round multiplies a flow's variance by the ratio of what its filter lets through to what the model
        expects. The fixed point is the Gaussian maximum likelihood.
        """
        from netanom.detectors.filters.kernels import along_flows, first_variances, link_scatter

        columns = columns_of(routing)
        typical, noise = link_noise(np.diag(scatter), LINK_NOISE)
        scatter = scatter / typical
        variances = first_variances(*columns, np.diag(scatter) + noise)

        precision = inverse(link_scatter(*columns, variances, noise))
        gains = along_flows(*columns, precision)
        for _ in range(ROUNDS):
            passed = along_flows(*columns, precision @ scatter @ precision)
            variances *= np.maximum(passed, 0) / np.where(gains > 0, gains, 1)
            precision = inverse(link_scatter(*columns, variances, noise))
            gains = along_flows(*columns, precision)
        return cls(routing, precision, gains)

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
        self._steps = steps
        self._lengths = np.einsum("ij,ij->i", self._steps, self._steps)
        self._long = _clipping(self._lengths) < 1
        self._scatter = _scatter(self._steps, ~self._long)

    def scatter(self, direction: Floats | None = None, chaff: Floats | None = None) -> Floats:
        """Their second moments, in which no spike can weigh much, with this chaff along this direction."""
        steps = self._steps
        a = np.zeros(steps.shape[1]) if direction is None else direction
        added = np.zeros(len(steps)) if chaff is None else np.diff(chaff)
        weights = _clipping(self._lengths + added * (2 * (steps @ a) + added * (a @ a)))
        scatter = self._scatter + _scatter(steps, weights * self._long) - _scatter(steps, (1 - weights) * ~self._long)
        half = np.outer(a, (weights * added) @ steps + (weights * added) @ added / 2 * a)
        return (scatter + half + half.T) / len(steps)


def _clipping(lengths: Floats) -> Floats:
    """The factors by which these squared lengths are cut."""
    moving = np.sort(lengths[lengths > 0])
    limit = moving[int(UNCLIPPED * len(moving))] if len(moving) else 1.0
    return limit / np.maximum(lengths, limit)


def _scatter(rows: Floats, weights: Floats | Bools) -> Floats:
    used = np.flatnonzero(weights)
    scaled = rows[used] * np.sqrt(weights[used], dtype=float)[:, None]
    return scaled.T @ scaled


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, which is overwritten."""
    factor, _ = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return root.T @ root
