"""How far a bin strays from its neighbours, which decides whether it counts as normal.

Measured traffic has no labels that say which bins are anomalous. So a bin counts as *normal* if no flow jumps far in
it, and `simulation/evaluators/rates.py` counts false positives in those bins only.
"""

import numpy as np

from netanom.core.arrays import Floats

SMOOTHING = 0.25
"""The weight of the newest value in the exponentially weighted moving average (EWMA)."""


def largest_deviation(values: Floats) -> Floats:
    """Each bin's largest deviation of any series.

    A deviation is the smaller of the one-step forecast errors of a forward and a backward EWMA, so the bins beside a
    spike or a level shift stay normal.

    Args:
        values: Bins x series, with none missing.

    >>> largest_deviation(np.array([[1.0], [1.0], [9.0], [1.0], [1.0]])).tolist()
    [0.0, 0.0, 8.0, 0.0, 0.0]
    """
    from netanom.traffic.deviation_kernels import update_largest_deviation

    deviation = np.zeros(len(values))
    if len(values):
        series = np.ascontiguousarray(values.T, dtype=float)
        forward_forecast = np.empty(len(values))
        backward_forecast = np.empty(len(values))
        update_largest_deviation(series, SMOOTHING, forward_forecast, backward_forecast, deviation)
    return deviation
