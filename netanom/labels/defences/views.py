"""Views of the features: rescalings in which distance means something, whatever each feature's unit."""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.labels.models.ridge import squared_norms


def by_range(x: Floats) -> Floats:
    """The view in which a feature's unit is the geometric mean of its range and its standard deviation.

    By range alone, yes-or-no features would drown the rest; by deviation alone, so would pixels that are rarely lit.
    """
    low, span = x.min(axis=0), np.ptp(x, axis=0)
    view = ((x - low) / np.where(span > 0, span, 1)).astype(np.float32, copy=False)
    view -= view.mean(axis=0)
    view /= np.where(span > 0, squared_norms(view.T), 1) ** 0.25
    return _centred(view)


def by_rank(x: Floats, sample: Ints) -> Floats:
    """The view in which a value is its rank among the `sample` rows, so that long tails count for little."""
    ranks = np.empty(x.shape[::-1], np.float32)
    for column, values in enumerate(np.ascontiguousarray(x.T)):
        knots, counts = np.unique(values[sample], return_counts=True)
        ranks[column] = np.interp(values, knots, np.cumsum(counts) - counts / 2)
    return _centred(np.ascontiguousarray(ranks.T))


def _centred(view: Floats) -> Floats:
    """In place: the mean becomes zero, and the mean squared norm one."""
    view -= view.mean(axis=0, dtype=float).astype(np.float32)
    view /= np.sqrt(squared_norms(view).mean()) or 1
    return view
