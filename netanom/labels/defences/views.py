"""Views of the features: rescalings in which distance means something, whatever each feature's unit."""

from collections.abc import Callable

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels.models.ridge import squared_norms

COMMON_CATEGORIES = 24
"""A view has a feature for this many of a column's commonest categories. The rest look alike in it."""

Rescaling = Callable[[Floats], Floats]


class View:
    """The rows of `x`, rescaled when they are asked for, so that a large table is never copied whole.

    `view[rows]` is in single precision. Over the `sample` rows its mean is zero and its mean squared norm one.
    `fit` takes the sample's features, with categories one-hot encoded, and returns their rescaling.
    """

    def __init__(self, x: Floats, categorical: Bools, sample: Ints, fit: Callable[[Floats], Rescaling]) -> None:
        self.x = x
        self.numbers = np.flatnonzero(~categorical & (np.ptp(x[sample], axis=0) > 0))
        self.categories = {int(column): _commonest(x[sample, column]) for column in np.flatnonzero(categorical)}
        features = self._features(sample)
        self.rescale = fit(features)
        rescaled = self.rescale(features)
        self.centre = rescaled.mean(axis=0)
        self.radius = np.sqrt(squared_norms(rescaled - self.centre).mean()) or 1

    def __getitem__(self, rows: Ints) -> Floats:
        return ((self.rescale(self._features(rows)) - self.centre) / self.radius).astype(np.float32)

    def _features(self, rows: Ints) -> Floats:
        x = self.x[rows]
        one_hot = [x[:, [column]] == codes for column, codes in self.categories.items()]
        return np.column_stack([x[:, self.numbers].astype(float), *one_hot])


def _commonest(codes: Floats) -> Floats:
    distinct, counts = np.unique(codes, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:COMMON_CATEGORIES]]


def by_range(sample: Floats) -> Rescaling:
    """A feature's unit becomes the geometric mean of its range and its standard deviation.

    By range alone, yes-or-no features would drown the rest; by deviation alone, so would pixels that are rarely lit.
    """
    low, span = sample.min(axis=0), np.ptp(sample, axis=0)
    span[span == 0] = 1
    unit = np.sqrt(((sample - low) / span).std(axis=0)) + 1e-9
    return lambda x: ((x - low) / span).clip(-1, 2) / unit


def by_rank(sample: Floats) -> Rescaling:
    """A value becomes its rank in the sample, so that long tails count for little."""
    ordered = np.sort(sample.T)
    distinct = [np.unique(values, return_counts=True) for values in ordered]
    tables = [(knots, np.cumsum(counts) - counts / 2) for knots, counts in distinct]

    def ranks(x: Floats) -> Floats:
        found = np.empty(x.shape[::-1])
        for column, table in enumerate(tables):
            found[column] = np.interp(x[:, column], *table)
        return found.T

    return ranks
