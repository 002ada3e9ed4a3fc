"""Means and medians that skip absent values, and give NaN without a warning where there is no value at all."""

import numpy as np

from netanom.core.arrays import Floats


def column_means(values: Floats) -> Floats:
    """Each column's mean."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0, dtype=float) / np.where(counts, counts, np.nan)


def column_medians(values: Floats) -> Floats:
    """Each column's median, or the lower of its two middle values."""
    return weighted_medians(values.T, np.ones(len(values)))


def weighted_medians(values: Floats, weights: Floats) -> Floats:
    """Each row's weighted median: its lowest value that, with the values below it, has half of the weight.

    >>> weighted_medians(np.array([[1.0, 9.0, 5.0], [np.nan, 2.0, 7.0]]), np.array([3.0, 1.0, 1.5])).tolist()
    [1.0, 7.0]
    """
    if not values.shape[1]:
        return np.full(len(values), np.nan)
    weights = np.where(np.isnan(values), 0, weights)
    order = np.argsort(values, axis=1)  # NaN goes last.
    cumulative_weights = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
    total_weights = cumulative_weights[:, -1:]
    median_ranks = np.argmax(cumulative_weights >= total_weights / 2, axis=1)
    rows = np.arange(len(values))
    median_columns = order[rows, median_ranks]
    return values[rows, median_columns].astype(float)
