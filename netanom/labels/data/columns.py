"""What each column of a dataset may hold, and the conversion between columns and one-hot features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError

MAX_ONE_HOT_CELLS = 100_000_000
"""The limit on rows x features once categories are one-hot encoded: 800 MB in double precision."""


@dataclass(frozen=True, eq=False)
class Columns:
    """The feature columns of a table. A column of categories holds codes, counted from 0.

    A net sees one-hot *features*: the numeric columns in their order, and then a 0 or 1 for each category.

    >>> columns = Columns(["proto", "bytes"], categories={0: ["tcp", "udp"]}, integers=[1])
    >>> columns.one_hot(np.array([[1.0, 40.0]])).tolist()
    [[40.0, 0.0, 1.0]]
    >>> columns.nearest(np.array([[39.7, 0.2, 0.6]])).tolist()
    [[1.0, 40.0]]
    """

    names: Sequence[str]
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """For the position of each column of categories, the word that each code stands for."""
    integers: Sequence[int] = ()
    """The positions of the columns that hold whole numbers only."""

    @classmethod
    def numbered(cls, count: int) -> "Columns":
        """Columns of real numbers, called x1, x2 and so on."""
        return cls([f"x{number}" for number in range(1, count + 1)])

    @property
    def categorical(self) -> Bools:
        """True at each column of categories."""
        return np.isin(np.arange(len(self.names)), list(self.categories))

    @property
    def width(self) -> int:
        """The number of one-hot features."""
        numeric_columns = len(self.names) - len(self.categories)
        return numeric_columns + sum(len(words) for words in self.categories.values())

    def check_size(self, rows: int) -> None:
        """Refuse more rows than fit in memory as one-hot features."""
        if self.categories and rows * self.width > MAX_ONE_HOT_CELLS:
            raise InputError(
                f"With a feature for each category, {rows:,} rows have {self.width:,} features; the limit is "
                f"{MAX_ONE_HOT_CELLS:,} cells. Take a sample, or ignore a column. "
                "An audit with cross-check has no such limit."
            )

    def one_hot(self, x: Floats) -> Floats:
        """Convert (rows, columns) to one-hot features (rows, features)."""
        if not self.categories:
            return x
        self.check_size(len(x))
        indicators = [x[:, [position]] == np.arange(len(words)) for position, words in self.categories.items()]
        return np.hstack([x[:, ~self.categorical], *indicators], dtype=float)

    def nearest(self, features: Floats) -> Floats:
        """Find the valid rows that are nearest to any features.

        Args:
            features: (rows, features). They need not be exactly one-hot.

        Returns:
            (rows, columns), with one category in each categorical column, and whole numbers rounded.
        """
        x = np.empty((len(features), len(self.names)))
        numeric_columns = len(self.names) - len(self.categories)
        x[:, ~self.categorical] = features[:, :numeric_columns]
        start = numeric_columns
        for position, words in self.categories.items():
            x[:, position] = features[:, start : start + len(words)].argmax(axis=1)
            start += len(words)
        integers = list(self.integers)
        x[:, integers] = x[:, integers].round()
        return x
