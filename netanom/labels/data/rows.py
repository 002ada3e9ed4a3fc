"""The containers of labelled rows: plain rows, a split into training, validation and test rows, and a poisoned set.

These are what attacks, defences and nets pass to each other. `Dataset.split` makes a `Split`, and an attack turns its
training rows into a `Poisoned` set. `columns.py` explains a table's *columns* and a net's one-hot *features*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.labels.data.columns import Columns

MAX_ROWS = 1_000_000
MAX_CLASSES = 1000
MAX_ROWS_TIMES_CLASSES = 50_000_000
"""Defences hold a few arrays of this many numbers."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Features `x` (rows, features) and class numbers `y` (rows,), counted from 0."""

    x: Floats
    y: Ints
    row_numbers: Ints | None = field(default=None, kw_only=True)
    """In a split, the row of the dataset that each one was drawn from; -1 for a row that an attacker made up."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, selection: Any) -> "Rows":
        row_numbers = None if self.row_numbers is None else self.row_numbers[selection]
        return Rows(self.x[selection], self.y[selection], row_numbers=row_numbers)


def stack(sets: Sequence[Rows]) -> tuple[Floats, Ints]:
    """The features (sets, rows, features) and labels (sets, rows) of equally large sets, as a `Net` takes them."""
    x = np.stack([rows.x for rows in sets])
    y = np.stack([rows.y for rows in sets])
    return x, y


@dataclass(frozen=True, eq=False)
class Split:
    """One random draw from a dataset. Its rows are what a net sees: (one-hot features - `centre`) / `scale`."""

    train: Rows
    validation: Rows
    """The attacker's rows. Poison is drawn from them, and its damage is measured on them."""
    test: Rows
    labels: np.ndarray
    """The name of each class."""
    counts: Ints
    """The number of rows of each class in the whole dataset."""
    columns: Columns
    low: Floats
    """Each feature's smallest value. Optimised poison stays between this and `high`."""
    high: Floats
    centre: Floats
    scale: Floats
    seed: int
    """Seeds the poison and the net's initial weights."""

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.labels)

    @property
    def classes_by_size(self) -> Ints:
        """The class numbers, the commonest class first."""
        return np.argsort(-self.counts, kind="stable")

    def to_features(self, x: Floats) -> Floats:
        """Convert rows in the dataset's own columns and units to scaled features (rows, features)."""
        return ((self.columns.one_hot(x) - self.centre) / self.scale).astype(np.float32)

    def to_columns(self, features: Floats) -> Floats:
        """The inverse of `to_features`. Features that no valid row has give the nearest valid row."""
        return self.columns.nearest(features * self.scale + self.centre)

    def valid(self, features: Floats) -> Floats:
        """The nearest features that the table could hold: one category a column, and whole numbers whole."""
        if not (self.columns.categories or self.columns.integers):
            return features
        return self.to_features(self.to_columns(features))


@dataclass(frozen=True, eq=False)
class Poisoned(Rows):
    """A training set after an attack, shuffled."""

    poison: Ints
    """The indices of the poison rows."""
    origin: Rows
    """Those rows before the attack, with their true labels. The label is -1 for a row that was made up."""
    spare: Rows
    """The validation rows that did not become poison."""

    @property
    def mask(self) -> Bools:
        """True at each poison row."""
        return np.isin(np.arange(len(self)), self.poison)

    def moved(self, features: Floats) -> "Poisoned":
        """The same set, with other `features` (poison rows, features) for the poison."""
        x = self.x.copy()
        x[self.poison] = features
        return replace(self, x=x)


def encode(x: ArrayLike, y: ArrayLike) -> tuple[Rows, np.ndarray]:
    """Check a user's arrays, and number the classes.

    Args:
        x: Features (rows, features), or a stack of images, which are flattened.
        y: A label of any type for each row.

    Returns:
        The rows, and the label that each class number stands for.
    """
    try:
        features = np.asarray(x)
        if features.dtype != np.float32:
            features = features.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold numbers, the same count in every row ({error}).") from None
    labels = np.asarray(y)
    if labels.ndim != 1 or features.shape[:1] != labels.shape or not features.size:
        raise InputError(f"x has shape {features.shape} and y {labels.shape}. Give one label for each row of x.")
    features = features.reshape(len(labels), -1)
    if not np.isfinite(features).all():
        row, column = np.argwhere(~np.isfinite(features))[0]
        raise InputError(f"x[{row}, {column}] is {features[row, column]}. Give it a finite value, or drop the row.")
    codes, names = pd.factorize(labels, sort=True)
    if codes.min() < 0:
        raise InputError(f"y[{codes.argmin()}] is missing. Give it a label, or drop the row.")
    check_classes(len(codes), names, "y")
    return Rows(features, codes), names


def check_classes(rows: int, names: np.ndarray, place: str) -> None:
    """Refuse labels that leave nothing to learn, and sizes past the limits.

    Args:
        rows: The number of rows.
        names: The name of each class.
        place: Where the labels came from, for the message.
    """
    classes = len(names)
    if classes < 2:
        raise InputError(f'{place} holds one class, "{names[0]}". A label can only be checked against a second.')
    many_tiny_classes = classes > 20 and rows < 3 * classes
    if classes > MAX_CLASSES or many_tiny_classes:
        raise InputError(
            f"{place} holds {classes:,} different values in {rows:,} rows, so it does not look like class labels "
            f"(the limit is {MAX_CLASSES:,} classes, with three rows each). Is it the right column?"
        )
    limit = min(MAX_ROWS, MAX_ROWS_TIMES_CLASSES // classes)
    if rows > limit:
        raise InputError(f"{place} has {rows:,} rows; with {classes:,} classes the limit is {limit:,}. Split the rows.")
