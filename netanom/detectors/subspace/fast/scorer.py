"""A subspace detector's scores under any traffic added to a target, from one projection of the week.

Let z be a bin's loads less the mean, a the target's direction, and P the projection on the residual space. With x
Mbit/s more on the target, the score is a quadratic in x:

    |P(z + xa)|^2 = clean + 2 x cross + x^2 curvature,   where clean = |Pz|^2, cross = z'Pa and curvature = |Pa|^2.
"""

from collections.abc import Sequence

import numpy as np

from netanom.core.arrays import Floats
from netanom.detectors.base import Detector
from netanom.detectors.batch import Scorer
from netanom.detectors.target_batch import TargetBatch

_BLOCK_VALUES = 2**18
"""Targets are projected in blocks of about this many numbers, which stay in the processor's cache."""
_MIN_BLOCK_ROWS = 64
"""A matrix product with fewer rows would spend its time reading the loads."""


class QuadraticScorer(Scorer):
    """Holds the three coefficients for each target and bin.

    Args:
        models: Each target's fitted detector.
        batch: The bins to score.
        means: Targets x links: the models' centres.
        components: Targets x components x links: their normal subspaces.
    """

    def __init__(self, models: Sequence[Detector], batch: TargetBatch, means: Floats, components: Floats) -> None:
        from netanom.detectors.subspace.fast.score_kernels import fill_coefficients

        super().__init__(models, batch)
        targets, count, links = components.shape
        directions = batch.directions
        # Chaff only adds, so this is the clean mean, from which a target's mean differs on its own few links.
        origin = means.min(axis=0)
        shifts = means - origin
        loads = np.subtract(batch.loads.T, origin[:, None], order="C")
        squared_lengths = np.einsum("lt,lt->t", loads, loads)
        # A name that ends in `_inside` holds coordinates in each target's normal subspace.
        shifts_inside = np.vecdot(components, shifts[:, None])
        directions_inside = np.vecdot(components, directions[:, None])

        self._clean, self._cross = np.empty((2, targets, batch.bins))
        squared_outside = np.square(directions).sum(axis=1) - np.square(directions_inside).sum(axis=1)
        self._curvature = np.maximum(squared_outside, 0)
        rows_per_block = max(links, _BLOCK_VALUES // batch.bins, _MIN_BLOCK_ROWS)
        targets_per_block = rows_per_block // count + 1
        buffer = np.empty((targets_per_block * count, batch.bins))
        for start in range(0, targets, targets_per_block):
            block = slice(start, start + targets_per_block)
            # One matrix product serves the whole block, with a row for each component of each target.
            rows = components[block].reshape(-1, links)
            product = np.matmul(rows, loads, out=buffer[: len(rows)])
            loads_inside = product.reshape(-1, count, batch.bins)
            fill_coefficients(
                loads,
                squared_lengths,
                shifts[block],
                np.ascontiguousarray(directions[block]),
                loads_inside,
                shifts_inside[block],
                directions_inside[block],
                self._clean[block],
                self._cross[block],
            )

    def scores(self, added: Floats | None = None) -> Floats:
        from netanom.detectors.subspace.fast.score_kernels import fill_scores

        if added is None:
            return self._clean
        rates = np.atleast_2d(added)
        rates = np.array(np.broadcast_to(rates, (len(rates), self.batch.bins)), dtype=float, order="C")
        scores = np.empty_like(self._clean)
        fill_scores(self._clean, self._cross, self._curvature, rates, scores)
        return scores

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        from netanom.detectors.subspace.fast.score_kernels import lower_to_largest_root

        cross = self._cross
        if background is not None:
            # Rates now count from the background, where the quadratic has another slope.
            cross = cross + background * self._curvature[:, None]
        rates = np.array(wanted, dtype=float, order="C")
        lower_to_largest_root(self.scores(background), cross, self._curvature, self.thresholds, rates)
        return rates
