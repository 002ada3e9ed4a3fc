"""For every flow, the best way to read its level from the link loads.

If the links' steps from bin to bin have covariance S, the least noisy unbiased reading of the flow with
routing column a is a'Py / a'Pa, where P is the inverse of S. The sample covariance will not do for S: chaff
that follows other traffic teaches the filter to cancel it, and without the chaff that filter is noisy. So S
is held to the form A diag(v) A' + noise, one variance for each flow. Chaff then mostly raises its own flow's
variance, on which that flow's filter does not depend.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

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
    def learn(cls, steps: Floats, routing: Routing) -> "Filters":
        """From the links' steps between bins (bins x links).

        Each round multiplies a flow's variance by the ratio of what its filter lets through to what the model
        expects. The fixed point is the Gaussian maximum likelihood.
        """
        from netanom.detectors.filters.kernels import along_flows, first_variances, link_scatter

        scatter, columns = _clipped_scatter(steps), columns_of(routing)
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


def link_noise(variances: Floats, share: float) -> tuple[float, Floats]:
    """The median link's variance, and in units of that, each link's own noise.

    A link that never moves may be a stuck counter, so it is not trusted as a quiet one would be.
    """
    moves = variances > 1e-12 * variances.max()
    ordered = np.sort(variances[moves])
    typical = float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2 if len(ordered) else 1.0
    return typical, np.where(moves, share, max(variances.max() / typical, 1))


def _clipped_scatter(steps: Floats) -> Floats:
    """The second moments of the steps, in which no spike can weigh much."""
    lengths = np.einsum("ij,ij->i", steps, steps)
    moving = np.sort(lengths[lengths > 0])
    limit = moving[int(UNCLIPPED * len(moving))] if len(moving) else 1.0
    clipped = steps * np.sqrt(limit / np.maximum(lengths, limit))[:, None]
    return clipped.T @ clipped / len(steps)


def inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, which is overwritten."""
    factor, _ = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return root.T @ root
