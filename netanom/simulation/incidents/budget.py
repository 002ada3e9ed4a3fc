"""The threshold that gives so many incidents a day."""

from collections.abc import Iterable

import numpy as np

from netanom.core.arrays import Floats
from netanom.simulation.incidents.tracker import NEVER


def excess(scores: Floats, thresholds: Floats) -> Floats:
    """Scores on a scale that outlasts retraining: 0 at the detector's own threshold, and 1 at twice that."""
    with np.errstate(invalid="ignore"):
        return np.clip(scores / _unit(thresholds) - np.sign(thresholds), NEVER, -NEVER)


def threshold_at(level: Floats, thresholds: Floats) -> Floats:
    """The score whose `excess` is `level`."""
    return thresholds + level * _unit(thresholds)


def _unit(thresholds: Floats) -> Floats:
    return np.where((thresholds == 0) | np.isinf(thresholds), 1, np.abs(thresholds))


def level_for(severities: Iterable[float], allowed: float) -> float:
    """The excess that `allowed` of these episodes pass. Where there are too few, all pass, and it is 0 at most.

    It lies between two severities, so that rounding decides nothing.

    >>> level_for([1.0, 2.0, 4.0, 9.0], allowed=2), level_for([4.0], allowed=2)
    (3.0, 0.0)
    """
    ordered, count = sorted((one for one in severities if one > NEVER), reverse=True), max(1, round(allowed))
    if not (below := [one for one in ordered[count:] if one < ordered[count - 1]]):
        return min(0.0, ordered[-1] - 1e-6) if ordered else 0.0
    return (ordered[count - 1] + below[0]) / 2
