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
        directions = batch.paths[0]
        # Chaff only adds, so this is the clean mean, from which a target's mean differs on its own few links.
        origin = means.min(axis=0)
        shifts = means - origin

        # A bin's loads less the origin are y, so z = y - shift. A last entry of 1 lets each row of weights below
        # carry a constant term.
        loads = np.ones((links + 1, batch.bins))
        np.subtract(batch.loads.T, origin[:, None], out=loads[:-1])
        squared_lengths = np.einsum("lt,lt->t", loads[:-1], loads[:-1])
        length_weights = np.column_stack([-2 * shifts, np.vecdot(shifts, shifts)])  # Give |z|^2 - |y|^2.
        direction_weights = np.column_stack([directions, -np.vecdot(directions, shifts)])  # Give z'a.
        component_weights = np.dstack([components, -np.vecdot(components, shifts[:, None])])  # Give z's coordinates.
        direction_coordinates = np.vecdot(components, directions[:, None])

        self._clean, self._cross = np.empty((2, targets, batch.bins))
        inside = np.vecdot(direction_coordinates, direction_coordinates)
        self._curvature = np.maximum(np.vecdot(directions, directions) - inside, 0)
        # A matrix product with few rows would spend its time reading the loads.
        step = max(links, _BLOCK_VALUES // batch.bins, 64) // count + 1
        for start in range(0, targets, step):
            block = slice(start, start + step)
            coordinates = component_weights[block].reshape(-1, links + 1) @ loads
            fill_coefficients(
                loads,
                squared_lengths,
                length_weights[block],
                direction_weights[block],
                coordinates.reshape(-1, count, batch.bins),
                direction_coordinates[block],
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
            cross = cross + background * self._curvature[:, None]
        rates = np.array(wanted, dtype=float, order="C")
        lower_to_largest_root(self.scores(background), cross, self._curvature, self.thresholds, rates)
        return rates
