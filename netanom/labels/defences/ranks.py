"""Features as ranks, so that the distance between two rows depends neither on units nor on long tails.

`cross_check.py` measures all its distances in these. A value's *mid-rank* is the share of a sample that lies below it,
plus half of the share that equals it. So a flow of a gigabyte among flows of kilobytes is merely the largest, near 1.
"""

from collections.abc import Iterator

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints

MAX_ONE_HOT_CATEGORIES = 24
"""Only this many of a column's commonest categories get a feature, which bounds the work. The rest look alike."""
BLOCK_ROWS = 4096
"""The rows that are converted at once."""


class RankedRows:
    """The rows of a table, converted to ranks when they are asked for, so that a large table is never copied whole.

    `ranked[rows]` is (rows, features). Categories are one-hot encoded, and each value is replaced by its mid-rank in
    the sample. The result is centred and scaled, so that the sample has a mean of zero and a mean squared norm of one.

    Args:
        x: The table (rows, columns).
        categorical: True at each column that holds codes of categories.
        sample: The rows that ranks are taken among.
        range_weight: How much of a value's place in its column's range, from 0 to 1, is added to its rank, from 0 to 1.
            Ranks alone close every gap between groups of values.
    """

    def __init__(self, x: Floats, categorical: Bools, sample: Ints, range_weight: float = 0.0) -> None:
        self.x = x
        varies = np.ptp(x[sample], axis=0) > 0
        self.numeric = np.flatnonzero(varies & ~categorical)
        self.categories = {int(column): _commonest(x[sample, column]) for column in np.flatnonzero(categorical)}
        # For each feature, the sample's different values and their ranks. `_ranks` interpolates between them.
        self.rank_tables = []
        for feature in self._one_hot(sample).T:
            values, counts = np.unique(feature, return_counts=True)
            ranks = (np.cumsum(counts) - counts / 2) / len(sample)
            places_in_range = (values - values[0]) / (np.ptp(values) or 1)
            self.rank_tables.append((values, ranks + range_weight * places_in_range))
        sample_ranks = self._ranks(sample)
        self.centre = sample_ranks.mean(axis=0)
        self.scale = np.sqrt(sample_ranks.var(axis=0).sum()) or 1

    def __getitem__(self, rows: Ints) -> Floats:
        return (self._ranks(rows) - self.centre) / self.scale

    def blocks(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield the `rows` a few thousand at a time, each block with its ranks."""
        for start in range(0, len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            yield block, self[block]

    def _one_hot(self, rows: Ints) -> Floats:
        x = self.x[rows]
        indicators = [x[:, [column]] == codes for column, codes in self.categories.items()]
        # The constant column changes no distance, and keeps a table in which nothing varies from having no features.
        return np.column_stack([np.zeros(len(x)), x[:, self.numeric], *indicators])

    def _ranks(self, rows: Ints) -> Floats:
        features = zip(self._one_hot(rows).T, self.rank_tables, strict=True)
        return np.column_stack([np.interp(feature, values, ranks) for feature, (values, ranks) in features])


def squared_distances(first: Floats, second: Floats) -> Floats:
    """The squared Euclidean distance (first rows, second rows). A matrix product is much faster than `cdist`."""
    return np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T


def _commonest(codes: Floats) -> Floats:
    """The codes of the categories that get a one-hot feature, the commonest first."""
    distinct, counts = np.unique(codes, return_counts=True)
    commonest_first = distinct[np.argsort(-counts, kind="stable")]
    return commonest_first[:MAX_ONE_HOT_CATEGORIES]
