"""How far a bin strays from its neighbours, which decides whether it counts as normal."""

import numpy as np

from netanom.core.arrays import Floats

SMOOTHING = 0.25
"""The weight of the newest value in the moving average."""


def largest_deviation(values: Floats) -> Floats:
    """Each bin's largest deviation over the columns of `values` (bins x columns, none missing).

    A deviation is the smaller of the one-step forecast errors of a forward and a backward EWMA, so the bins
    beside a spike or a level shift stay normal.

    >>> largest_deviation(np.array([[1.0], [1.0], [9.0], [1.0], [1.0]])).tolist()
    [0.0, 0.0, 8.0, 0.0, 0.0]
    """
    if not len(values):
        return np.empty(0)
    return np.minimum(_forecast_error(values), _forecast_error(values[::-1])[::-1]).max(axis=1)


def _forecast_error(values: Floats) -> Floats:
    error, level = np.empty_like(values), values[0].copy()
    for row, miss in zip(values, error, strict=True):
        np.subtract(row, level, out=miss)
        level += SMOOTHING * miss
    return np.abs(error, out=error)
