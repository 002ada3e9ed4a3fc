"""The seven datasets of the paper's Table 1, and users' own, with their random splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.files.downloads import locate
from netanom.files.text import read_bytes
from netanom.labels import DATASETS, known_name, require_extra
from netanom.labels.data.rows import Rows, Split, encode, standardiser

SIZES = {
    "breast_cancer": (100, 220),
    "fashion_mnist_156": (300, 3000),
    "fashion_mnist_17": (100, 1000),
    "mnist_156": (300, 3000),
    "mnist_17": (100, 1000),
    "points": (100, 100),
    "spambase": (200, 2000),
}
"""Training rows, and validation rows; there are as many test rows as validation rows."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows in their own units, from which splits are drawn."""

    name: str
    rows: Rows
    labels: np.ndarray
    """The name of each class."""
    features: Sequence[str]
    white: float | None = None
    """For images, the value that is scaled to 1. Other features are standardised on the training rows."""
    sizes: tuple[int, int] | None = None
    """As in `SIZES`. Without them, each part is a third of the rows."""
    files: Sequence[Path] = ()

    @classmethod
    def from_arrays(cls, x: ArrayLike, y: ArrayLike, name: str = "arrays") -> "Dataset":
        """Rows of features, or a stack of images, with labels of any kind."""
        rows, labels = encode(x, y)
        white = float(rows.x.max()) if np.ndim(x) > 2 and rows.x.min() >= 0 else None
        return cls(name, rows, labels, _numbered(rows.x), white)

    def part_sizes(self, train_rows: int | None = None) -> tuple[int, int]:
        """The training rows of a split, and its validation rows."""
        usual, held = self.sizes or (len(self.rows) // 3, len(self.rows))
        train = train_rows or usual
        held = min(held, (len(self.rows) - train) // 2)
        if min(train, held) < max(4, len(self.labels)):
            raise InputError(
                f"{self.name} has {len(self.rows):,} rows of {len(self.labels)} classes: too few for {train:,} "
                "training rows and a validation and a test set. Give more rows, or change train_rows."
            )
        return train, held

    def split(self, seed: int = 0, repeat: int = 0, train_rows: int | None = None) -> Split:
        """Disjoint training, validation and test rows, each with the classes in their usual shares.

        >>> split = load_dataset("points").split(seed=0)
        >>> len(split.train), len(split.validation), len(split.test), split.classes
        (100, 100, 100, 3)
        """
        rng = generator(seed, "split", self.name, repeat)
        train, held = self.part_sizes(train_rows)
        drawn = self.rows[_interleaved(self.rows.y, rng)[: train + 2 * held]]
        features = drawn.x.shape[1]
        centre, scale = (
            (np.zeros(features), np.full(features, self.white)) if self.white else standardiser(drawn.x[:train])
        )
        rows = Rows(((drawn.x - centre) / scale).astype(np.float32), drawn.y)
        ends = np.array([[0], [1]], np.float32).repeat(features, axis=1) if self.white else rows.x[:train]
        parts = rows[:train], rows[train : train + held], rows[train + held :]
        return Split(*parts, len(self.labels), ends.min(0), ends.max(0), centre, scale, int(rng.integers(2**31)))


def _interleaved(y: Ints, rng: np.random.Generator) -> Ints:
    """A random order in which each class comes at even intervals, and every class comes once at the start."""
    places = np.empty(len(y))
    for label in np.unique(y):
        count = np.count_nonzero(y == label)
        turns = rng.permutation(count)
        places[y == label] = np.where(turns > 0, (turns + rng.random(count)) / count, 0)
    return np.argsort(places, kind="stable")


def load_dataset(name: str) -> Dataset:
    """One of `DATASETS`, from `NETANOM_DATA`, the cache, or else a download."""
    name = known_name(name, DATASETS, "dataset")
    files: list[Path] = []
    features, white = None, None
    if name == "points":
        x, y = _points()
    elif name == "breast_cancer":
        require_extra("The breast_cancer dataset")
        from sklearn.datasets import load_breast_cancer

        bunch = load_breast_cancer()
        x, y, features = bunch.data, bunch.target_names[bunch.target], bunch.feature_names.tolist()
    elif name == "spambase":
        from netanom.files.tables.table import read_table, to_numbers

        files = locate(name)
        table = to_numbers(read_table(files[0], header=False))
        if table.shape[1] != 58 or not np.isin(table[:, -1], [0, 1]).all():
            raise InputError(f"{files[0]} is not Spambase, which has 57 features and a label of 0 or 1. Replace it.")
        x, y = table[:, :-1], np.array(["ham", "spam"])[table[:, -1].astype(int)]
    else:
        source, _, digits = name.rpartition("_")
        files, white = locate(source), 255.0
        x, y = _images(files, [int(digit) for digit in digits])
    if len(y) < (needed := SIZES[name][0] + 2 * SIZES[name][1]):
        raise InputError(f"{files[0]} holds {len(y):,} rows for {name}, which needs {needed:,}. Get the whole file.")
    labels, codes = np.unique(y, return_inverse=True)
    return Dataset(name, Rows(x, codes), labels, features or _numbered(x), white, SIZES[name], files)


def _numbered(x: np.ndarray) -> list[str]:
    return [f"x{number}" for number in range(1, x.shape[1] + 1)]


def _points() -> tuple[Floats, Ints]:
    """Three unit Gaussians 3.8 apart, which the best classifier tells apart 95% of the time."""
    y = np.arange(30_000) % 3
    angle = 2 * np.pi * y / 3
    centres = 3.8 / np.sqrt(3) * np.column_stack([np.sin(angle), np.cos(angle)])
    return centres + generator(0, "points").normal(size=centres.shape), y


def _images(files: Sequence[Path], wanted: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    images, labels = _read_idx(files[0], 3), _read_idx(files[1], 1)
    if len(images) != len(labels):
        raise InputError(
            f"{files[0]} has {len(images):,} images, but {files[1]} has {len(labels):,} labels. Replace both."
        )
    if absent := [label for label in wanted if label not in labels]:
        raise InputError(f"{files[1]} has no image of class {absent[0]}. Get the whole file.")
    chosen = np.isin(labels, wanted)
    return images[chosen].reshape(chosen.sum(), -1), labels[chosen].astype(int)


def _read_idx(path: Path, axes: int) -> np.ndarray:
    """An IDX file of bytes: two zeros, the type (8), the number of axes, their big-endian lengths, the values."""
    data, start = read_bytes(path), 4 + 4 * axes
    if data[:4] == bytes([0, 0, 8, axes]) and len(data) >= start:
        shape = np.frombuffer(data, ">u4", axes, offset=4).tolist()
        if len(data) - start == np.prod(shape, dtype=float):
            return np.frombuffer(data, np.uint8, offset=start).reshape(shape)
    raise InputError(f"{path} is not a whole IDX file of {'images' if axes > 1 else 'labels'}. Download it again.")
