"""Labelled rows, a dataset's split into them, and a poisoned training set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.labels.data.columns import Columns

MOST_ROWS = 1_000_000
MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Rows:
    """Features `x` (rows, features) and class numbers `y`, counted from 0."""

    x: Floats
    y: Ints
    places: Ints | None = field(default=None, kw_only=True)
    """In a split, the row of the dataset that each one was drawn from; -1 for a row that an attacker made up."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(self.x[which], self.y[which], places=None if self.places is None else self.places[which])


def stack(members: Sequence[Rows]) -> tuple[Floats, Ints]:
    """The features and labels of equally large sets, with the set first, as a `Net` takes them."""
    return np.stack([rows.x for rows in members]), np.stack([rows.y for rows in members])


@dataclass(frozen=True, eq=False)
class Split:
    """One draw of a dataset, as the features that the net sees: one-hot encoded, less `centre`, over `scale`."""

    train: Rows
    validation: Rows
    """The attacker's rows: poison is drawn from them, and its damage is measured on them."""
    test: Rows
    labels: np.ndarray
    """The name of each class."""
    counts: Ints
    """The rows of each class in the whole dataset."""
    columns: Columns
    low: Floats
    """Each feature's least value. Optimised poison stays between this and `high`."""
    high: Floats
    centre: Floats
    scale: Floats
    seed: int
    """Seeds the poison and the net's starting weights."""

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.labels)

    def to_features(self, x: Floats) -> Floats:
        """(rows, features) from rows in the dataset's own columns and units."""
        return ((self.columns.one_hot(x) - self.centre) / self.scale).astype(np.float32)

    def to_columns(self, features: Floats) -> Floats:
        """The inverse of `to_features`; for other features, the nearest valid rows."""
        return self.columns.nearest(features * self.scale + self.centre)

    def valid(self, features: Floats) -> Floats:
        """The nearest features that the table could hold: one category a column, and whole numbers whole."""
        if not (self.columns.categories or self.columns.whole):
            return features
        return self.to_features(self.to_columns(features))


@dataclass(frozen=True, eq=False)
class Poisoned(Rows):
    """A training set after an attack, shuffled."""

    poison: Ints
    """The indices of the poison rows."""
    origin: Rows
    """Those rows before the attack, with their true labels; the label is -1 for a row that was made up."""
    spare: Rows
    """The validation rows that did not become poison."""

    @property
    def mask(self) -> Bools:
        """True at each poison row."""
        return np.isin(np.arange(len(self)), self.poison)

    def moved(self, features: Floats) -> "Poisoned":
        """The same set with other `features` (poison rows, features) for the poison."""
        x = self.x.copy()
        x[self.poison] = features
        return replace(self, x=x)


def encode(x: ArrayLike, y: ArrayLike) -> tuple[Rows, np.ndarray]:
    """Checked rows from a user's arrays, and the label that each class number stands for. Images are flattened."""
    try:
        features = np.asarray(x)
        features = features if features.dtype == np.float32 else features.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold numbers, the same count in every row ({error}).") from None
    labels = np.asarray(y)
    if features.ndim == 0 or labels.ndim != 1 or len(features) != len(labels) or not features.size:
        raise InputError(f"x has shape {features.shape} and y {labels.shape}. Give one label for each row of x.")
    features = features.reshape(len(labels), -1)
    if not np.isfinite(features).all():
        row, column = np.argwhere(~np.isfinite(features))[0]
        raise InputError(f"x[{row}, {column}] is {features[row, column]}. Give it a finite value, or drop the row.")
    if (gaps := pd.isna(labels)).any():
        raise InputError(f"y[{gaps.argmax()}] is missing. Give it a label, or drop the row.")
    codes, names = pd.factorize(labels, sort=True)
    check_classes(codes, names, "y")
    return Rows(features, codes), names


def check_classes(codes: Ints, names: np.ndarray, place: str) -> None:
    """Refuse labels that leave nothing to learn, and sizes past the limits."""
    rows, classes = len(codes), len(names)
    if classes < 2:
        raise InputError(f'{place} holds one class, "{names[0]}". A label can only be checked against a second.')
    if classes > MOST_CLASSES or (classes > 20 and rows < 3 * classes):
        raise InputError(
            f"{place} holds {classes:,} different values in {rows:,} rows, so it does not look like class labels "
            f"(the limit is {MOST_CLASSES:,} classes, with three rows each). Is it the right column?"
        )
    if rows > (most := min(MOST_ROWS, 50 * MOST_ROWS // classes)):
        raise InputError(f"{place} has {rows:,} rows; with {classes:,} classes the limit is {most:,}. Split the rows.")


def standardiser(x: Floats) -> tuple[Floats, Floats]:
    """Each feature's mean and standard deviation; 1 for a feature that does not vary."""
    span = np.ptp(x, axis=0)
    deviation = span * (x / np.where(span > 0, span, np.inf)).std(axis=0, dtype=float)  # Squares cannot overflow.
    return x.mean(axis=0, dtype=float), np.where(span > 0, deviation, 1)
