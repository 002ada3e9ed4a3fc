"""A dataset in its own units, and its random splits into training, validation and test rows.

A net trains on the training rows. The attacker draws his poison from the validation rows, and tunes it on them. The
test rows measure the result. A split is *stratified*: each part has the classes in about the dataset's proportions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.labels.data.columns import Columns
from netanom.labels.data.rows import Rows, Split, encode


class SplitSizes(NamedTuple):
    """The numbers of rows in a split."""

    train: int
    validation: int
    """There are as many test rows."""

    @property
    def total(self) -> int:
        """Training, validation and test rows together."""
        return self.train + 2 * self.validation


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows in their own units, from which splits are drawn."""

    name: str
    rows: Rows
    labels: np.ndarray
    """The name of each class."""
    columns: Columns
    max_pixel: float | None = None
    """For images, the value that is scaled to 1. Other features are standardised."""
    sizes: SplitSizes | None = None
    """The default sizes of a split. Without them, each part is a third of the rows."""
    files: Sequence[Path] = ()
    """The files that it was read from."""
    label_name: str = "label"
    """The name of the column of labels."""
    label_position: int | None = None
    """How many feature columns stand before the column of labels; None if all do."""

    @property
    def features(self) -> Sequence[str]:
        """The name of each column of `rows.x`."""
        return self.columns.names

    @classmethod
    def from_arrays(cls, x: ArrayLike, y: ArrayLike, name: str = "arrays") -> "Dataset":
        """Make a dataset of a user's arrays.

        Args:
            x: Features (rows, features), or a stack of images.
            y: A label of any type for each row.
            name: What result tables call the dataset.
        """
        rows, labels = encode(x, y)
        max_pixel = None
        if np.ndim(x) > 2 and rows.x.min() >= 0:
            max_pixel = float(rows.x.max())
        return cls(name, rows, labels, Columns.numbered(rows.x.shape[1]), max_pixel)

    def split_sizes(self, train_rows: int | None = None) -> SplitSizes:
        """The sizes of a split with `train_rows` training rows, or the default number. Too few rows are an error."""
        count = len(self.rows)
        train = train_rows or (self.sizes.train if self.sizes else count // 3)
        # The validation and the test rows share what is left, up to the dataset's own size for them.
        validation = (count - train) // 2
        if self.sizes:
            validation = min(validation, self.sizes.validation)
        sizes = SplitSizes(train, validation)
        if min(sizes) < max(4, len(self.labels)):
            raise InputError(
                f"{self.name} has {count:,} rows of {len(self.labels)} classes: too few for {train:,} "
                "training rows and a validation and a test set. Give more rows, or change train_rows."
            )
        self.columns.check_size(sizes.total)
        return sizes

    def scaling(self, features: Floats) -> tuple[Floats, Floats]:
        """The centre and scale of each of the one-hot `features` (rows, features).

        Pixels are scaled to the range from 0 to 1. Other features get their mean and standard deviation, or a scale of
        1 if they do not vary.
        """
        if self.max_pixel:
            return np.zeros(self.columns.width), np.full(self.columns.width, self.max_pixel)
        span = np.ptp(features, axis=0)
        varies = span > 0
        # Dividing by the span first keeps the squares of huge values from overflowing.
        in_spans = features / np.where(varies, span, np.inf)
        deviation = span * in_spans.std(axis=0, dtype=float)
        return features.mean(axis=0, dtype=float), np.where(varies, deviation, 1)

    def split(self, seed: int = 0, repeat: int = 0, train_rows: int | None = None) -> Split:
        """Draw disjoint, stratified training, validation and test rows, and scale them by the training rows.

        Args:
            seed: The scenario's seed.
            repeat: Which of that seed's independent draws to make.
            train_rows: The number of training rows, if not the dataset's default.

        >>> from netanom.labels import load_dataset
        >>> split = load_dataset("points").split(seed=0)
        >>> len(split.train), len(split.validation), len(split.test), split.classes
        (100, 100, 100, 3)
        """
        rng = generator(seed, "split", self.name, repeat)
        sizes = self.split_sizes(train_rows)
        drawn = _stratified_order(self.rows.y, rng)[: sizes.total]
        features = self.columns.one_hot(self.rows.x[drawn])
        centre, scale = self.scaling(features[: sizes.train])
        scaled = ((features - centre) / scale).astype(np.float32)
        rows = Rows(scaled, self.rows.y[drawn], row_numbers=drawn)
        train = rows[: sizes.train]
        low = train.x.min(axis=0)
        high = train.x.max(axis=0)
        if self.max_pixel:  # Any pixel may be black or white, even one that no training image lights.
            low[:] = 0
            high[:] = 1
        return Split(
            train=train,
            validation=rows[sizes.train : -sizes.validation],
            test=rows[-sizes.validation :],
            labels=self.labels,
            counts=np.bincount(self.rows.y),
            columns=self.columns,
            low=low,
            high=high,
            centre=centre,
            scale=scale,
            seed=int(rng.integers(2**31)),
        )


def _stratified_order(y: Ints, rng: np.random.Generator) -> Ints:
    """A random order of the rows in which each class comes at even intervals, and every class once at the start."""
    positions = np.empty(len(y))
    for label in np.unique(y):
        count = np.count_nonzero(y == label)
        # Spread the class evenly from 0 to 1: its k-th row gets a random position between k / count and
        # (k + 1) / count. Its first row gets 0, so that even a rare class is among the training rows.
        k = rng.permutation(count)
        spread = (k + rng.random(count)) / count
        positions[y == label] = np.where(k == 0, 0, spread)
    return np.argsort(positions, kind="stable")
