"""A stand-in for the detector that has a gradient: PCA, on a few directions of the link loads."""

import numpy as np

from netanom.attacks.chaff.adaptive.recipe import fill_in_order
from netanom.core.arrays import Floats

COMPONENTS = 4
STEPS = 15
"""Steps from each start."""

_FURTHER = 10
"""The surrogate keeps this many principal directions beyond its components, and those of the chaff."""
_BLIND = 1e-3
"""With this share of the flood's squared length left outside the components, PCA counts as blind to it."""


class Surrogate:
    """PCA that is trained on one week with chaff, and tested on the same week without.

    Its `worth` is the log of the flood that passes, up to a constant. That flood grows as the root of the spread of
    the clean scores, and falls as the root of the share of its direction that lies outside the components.

    Args:
        centred: Bins x links, the loads less their mean.
        typical: The same with the few largest bins cut down, as they do not set a threshold.
        directions: Ways x links. Chaff may be sent along any of them, and the flood comes along the first.
    """

    def __init__(self, centred: Floats, typical: Floats, directions: Floats) -> None:
        leading = leading_directions(centred, COMPONENTS + _FURTHER)
        basis, lengths, _ = np.linalg.svd(np.c_[leading, directions.T], full_matrices=False)
        basis = basis[:, lengths > 1e-8 * lengths[0]]
        self.loads, self.directions, typical = centred @ basis, directions @ basis, typical @ basis
        self.covariance, self.typical = self.loads.T @ self.loads / len(centred), typical.T @ typical / len(centred)

    def worth_and_gradient(self, chaff: Floats) -> tuple[float, Floats]:
        """For chaff of ways x bins: its worth, and the derivative of that by each entry."""
        bins, top = len(self.loads), slice(-COMPONENTS, None)
        chaff = chaff - chaff.mean(axis=1, keepdims=True)
        cross = self.directions.T @ (chaff @ self.loads)
        added = cross + cross.T + self.directions.T @ (chaff @ chaff.T) @ self.directions
        values, vectors = np.linalg.eigh(self.covariance + added / bins)
        inside, outside, flood = vectors[:, top], vectors[:, :-COMPONENTS], self.directions[0]

        spread, seen = outside.T @ self.typical @ outside, flood @ outside
        squares, visible = np.sum(spread * spread), seen @ seen + _BLIND * flood @ flood
        if not squares > (1e-12 * values[-1]) ** 2:  # Nothing is left outside, as with a handful of links.
            return -np.inf, np.zeros(chaff.shape)
        # Turning a component towards a direction outside changes the worth by `turn`, and takes a change of their
        # covariance that is as large as the gap between their variances.
        turn = np.outer(flood @ inside, seen) / visible - inside.T @ self.typical @ outside @ spread / squares
        gaps = values[top, None] - values[:-COMPONENTS] + 1e-12 * values[-1]
        by_covariance = inside @ (turn / gaps) @ outside.T
        pull = self.directions @ (by_covariance + by_covariance.T) / bins
        gradient = pull @ self.loads.T + pull @ self.directions.T @ chaff
        return float(np.log(squares) / 4 - np.log(visible) / 2), gradient

    def climb(self, starts: list[Floats], cap: Floats) -> Floats:
        """The best chaff (ways x bins) met on the way up from these, with the same mean and no total above `cap`.

        This is the method of Frank and Wolfe: each step goes part of the way to the chaff that the gradient likes best.
        """
        best, highest, bins = starts[0], -np.inf, np.arange(len(cap))
        for chaff in starts:
            budget = chaff.sum() / len(cap)
            for step in range(STEPS):
                worth, gradient = self.worth_and_gradient(chaff)
                if worth > highest + 1e-9:
                    best, highest = chaff, worth
                ways, goal = gradient.argmax(axis=0) if len(chaff) > 1 else 0, np.zeros(chaff.shape)
                goal[ways, bins] = fill_in_order(np.argsort(-gradient[ways, bins]), cap, budget)
                if worth == -np.inf or np.abs(goal - chaff).sum() < 1e-3 * goal.sum():
                    break
                chaff = chaff + (goal - chaff) * (2 / (step + 3))
        return best


def leading_directions(centred: Floats, count: int) -> Floats:
    """Links x `count` at most: the leading principal components of bins x links, the first of them first."""
    if centred.shape[1] <= len(centred):
        return np.linalg.eigh(centred.T @ centred)[1][:, : -count - 1 : -1]
    return np.linalg.qr(centred.T @ np.linalg.eigh(centred @ centred.T)[1][:, : -count - 1 : -1])[0]
