"""Linear filters that estimate each flow's rate, its *level*, from the link loads. `flow-match` watches those levels.

Let S be the covariance of the links' steps from bin to bin, and P its inverse. The least noisy unbiased reading of the
flow with routing column a, from the loads y, is a'Py / a'Pa (generalised least squares).

The sample covariance will not do for S. Chaff that follows other traffic would teach the filter to cancel that
traffic, and without the chaff the filter would be noisy. So S is held to the form A diag(v) A' + diag(noise), with one
variance v for each flow. Chaff then mostly raises its own flow's variance, on which that flow's filter does not depend.

A is the routing matrix (links x flows), and a prime marks a transpose.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats, Ints
from netanom.network.routing import Routing

ROUNDS = 3
"""How often the flows' variances are updated. More rounds change the filters little."""

UNCLIPPED_SHARE = 0.9
"""The share of the steps that count in full. Longer ones are shortened, so that no spike weighs much."""

LINK_NOISE = 0.05
"""Each link's own noise, as a share of the median link's variance. It bounds every filter's weights."""

_BLOCK_VALUES = 2**15
"""Flows are taken in blocks of this many numbers, which stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class FlowFilters:
    """A filter for each flow, kept as P so that memory does not grow with links x flows."""

    columns: sparse.csr_array
    """Flows x links: each flow's routing column a."""
    precision: Floats
    """Links x links: P, up to a factor that cancels."""
    gains: Floats
    """Each flow's a'Pa. It is 0 for a flow that crosses no measured link."""

    @classmethod
    def learn(cls, loads: Floats, routing: Routing) -> "FlowFilters":
        """Fit the flows' variances to training loads (bins x links, with no bin missing).

        Each round multiplies a flow's variance by the ratio of what its filter lets through to what the model expects.
        The fixed point of that is the Gaussian maximum likelihood.
        """
        covariance = _clipped_covariance(np.diff(loads, axis=0))
        link_variances = np.diag(covariance)
        moving = link_variances > 1e-12 * link_variances.max()
        typical = np.median(link_variances[moving]) if moving.any() else 1.0
        # A link that never moves may be a stuck counter, so it is trusted as little as the noisiest link.
        noise = np.where(moving, LINK_NOISE * typical, max(link_variances.max(), typical))

        # With the measured covariance C, a filter lets through a'PCPa. Under heavy chaff, rounding spoils that product,
        # so it is computed as |a'PR|^2, where C = RR'.
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))

        columns = routing.matrix.T
        variances = _initial_variances(columns, link_variances + noise)
        filters = cls._from_variances(columns, variances, noise)
        for _ in range(ROUNDS):
            passed = _squared_lengths(columns, filters.precision @ root)
            variances *= passed * filters.inverse_gains
            filters = cls._from_variances(columns, variances, noise)
        return filters

    @classmethod
    def _from_variances(cls, columns: sparse.csr_array, variances: Floats, noise: Floats) -> "FlowFilters":
        covariance = (columns.T @ _scale_rows(columns, variances)).toarray() + np.diag(noise)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        return cls(columns, whitening @ whitening.T, _squared_lengths(columns, whitening))

    @property
    def inverse_gains(self) -> Floats:
        """1 / a'Pa for each flow, and 0 for a flow that crosses no measured link."""
        return 1 / np.where(self.gains > 0, self.gains, np.inf)

    def levels(self, loads: Floats) -> Iterator[Floats]:
        """The flows' levels in Mbit/s, read from loads (bins x links), in blocks of some flows x bins.

        A flow of which the measured links carry only a part counts for that part, or their noise would be magnified.
        """
        measured_shares = np.minimum(self.columns.sum(axis=1), 1)
        weighted = _scale_rows(self.columns, measured_shares * self.inverse_gains)
        whitened = self.precision @ loads.T
        for block in _row_blocks(weighted, len(loads)):
            yield block @ whitened

    def explain(self, changes: Floats, min_changes: Floats) -> tuple[Ints, Floats]:
        """For each bin, the flow that explains most of the change in the link loads.

        Args:
            changes: Bins x links, in Mbit/s.
            min_changes: For each bin, in Mbit/s. If any flows change by this much, one of them is named. Without
                that, a tiny change in a very steady flow could be named for a jump in a noisy one.

        Returns:
            Each bin's flow, as an index into the routing's flows, and that flow's change in Mbit/s.
        """
        flows = np.empty(len(changes), dtype=int)
        sizes = np.empty(len(changes))
        inverse_gains = self.inverse_gains
        for index, whitened in enumerate(changes @ self.precision):
            flow_changes = inverse_gains * (self.columns @ whitened)
            explained = self.gains * flow_changes**2
            large = np.abs(flow_changes) >= min_changes[index]
            if large.any():
                explained *= large
            # Of flows that look alike, name the first, whatever the rounding.
            tied_for_best = explained >= (1 - 1e-9) * explained.max()
            flows[index] = np.argmax(tied_for_best)
            sizes[index] = flow_changes[flows[index]]
        return flows, sizes


def _clipped_covariance(steps: Floats) -> Floats:
    """The second moments of the steps (bins x links), with the longest ones cut to `UNCLIPPED_SHARE`'s quantile."""
    squared_lengths = np.vecdot(steps, steps)
    ascending = np.sort(squared_lengths[squared_lengths > 0])
    if len(ascending):
        limit = ascending[int(UNCLIPPED_SHARE * len(ascending))]
        factors = np.sqrt(limit / np.maximum(squared_lengths, limit))
        steps = steps * factors[:, None]
    return steps.T @ steps / len(steps)


def _initial_variances(columns: sparse.csr_array, link_variances: Floats) -> Floats:
    """A first guess at each flow's variance: its even share of a link's variance, on the link where that is least."""
    # The flow and the link of each nonzero entry of the sparse matrix.
    entries = columns.tocoo()
    flows, links = entries.coords
    flows_per_link = np.bincount(links, entries.data**2)  # A flow counts by the square of its share on the link.
    variances = np.full(columns.shape[0], link_variances.max())
    np.minimum.at(variances, flows, link_variances[links] / flows_per_link[links])
    return variances


def _squared_lengths(columns: sparse.csr_array, matrix: Floats) -> Floats:
    """For each flow, the squared length of the product of its routing column, as a row, and `matrix`."""
    matrix = np.ascontiguousarray(matrix)
    return np.concatenate([np.square(block @ matrix).sum(axis=1) for block in _row_blocks(columns, len(matrix))])


def _scale_rows(matrix: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    scaled = matrix.copy()
    entries_per_row = np.diff(matrix.indptr)
    scaled.data = scaled.data * np.repeat(factors, entries_per_row)
    return scaled


def _row_blocks(matrix: sparse.csr_array, values_per_row: int) -> Iterator[sparse.csr_array]:
    rows = max(1, _BLOCK_VALUES // values_per_row)
    for start in range(0, matrix.shape[0], rows):
        yield matrix[start : start + rows]
