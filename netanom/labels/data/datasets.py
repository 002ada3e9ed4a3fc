"""The seven datasets of the paper's Table 1, NSL-KDD and users' own, with their random splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.files.downloads import locate
from netanom.files.tables.table import read_table, to_numbers
from netanom.files.text import read_bytes
from netanom.labels import DATASETS, known_name
from netanom.labels.data.columns import Columns
from netanom.labels.data.rows import Rows, Split, encode, standardiser

SIZES = {
    "breast_cancer": (100, 220),
    "fashion_mnist_156": (300, 3000),
    "fashion_mnist_17": (100, 1000),
    "mnist_156": (300, 3000),
    "mnist_17": (100, 1000),
    "nsl_kdd": (1000, 4000),
    "points": (100, 100),
    "spambase": (200, 2000),
}
"""Training rows, and validation rows; there are as many test rows as validation rows."""

_NSL_KDD_COLUMNS = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins
    logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files
    num_outbound_cmds is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate
    srv_rerror_rate same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count
    dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
"""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows in their own units, from which splits are drawn."""

    name: str
    rows: Rows
    labels: np.ndarray
    """The name of each class."""
    columns: Columns
    white: float | None = None
    """For images, the value that is scaled to 1. Other features are standardised on the training rows."""
    sizes: tuple[int, int] | None = None
    """As in `SIZES`. Without them, each part is a third of the rows."""
    files: Sequence[Path] = ()
    label_column: tuple[str, int] | None = None
    """For a table, the name of its column of labels, and how many feature columns stand before it."""

    @property
    def features(self) -> Sequence[str]:
        """The name of each column of `rows.x`."""
        return self.columns.names

    @classmethod
    def from_arrays(cls, x: ArrayLike, y: ArrayLike, name: str = "arrays") -> "Dataset":
        """Rows of features, or a stack of images, with labels of any kind."""
        rows, labels = encode(x, y)
        white = float(rows.x.max()) if np.ndim(x) > 2 and rows.x.min() >= 0 else None
        return cls(name, rows, labels, Columns.numbered(rows.x.shape[1]), white)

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
        self.columns.check_size(train + 2 * held)
        return train, held

    def split(self, seed: int = 0, repeat: int = 0, train_rows: int | None = None) -> Split:
        """Disjoint training, validation and test rows, each with the classes in their usual shares.

        >>> split = load_dataset("points").split(seed=0)
        >>> len(split.train), len(split.validation), len(split.test), split.classes
        (100, 100, 100, 3)
        """
        rng = generator(seed, "split", self.name, repeat)
        train, held = self.part_sizes(train_rows)
        places = _interleaved(self.rows.y, rng)[: train + 2 * held]
        x, width = self.columns.one_hot(self.rows.x[places]), self.columns.width
        centre, scale = (np.zeros(width), np.full(width, self.white)) if self.white else standardiser(x[:train])
        rows = Rows(((x - centre) / scale).astype(np.float32), self.rows.y[places], places=places)
        ends = np.array([[0], [1]], np.float32).repeat(width, axis=1) if self.white else rows.x[:train]
        parts = rows[:train], rows[train : train + held], rows[train + held :]
        counts, own_seed = np.bincount(self.rows.y), int(rng.integers(2**31))
        return Split(*parts, self.labels, counts, self.columns, ends.min(0), ends.max(0), centre, scale, own_seed)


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
    if name == "nsl_kdd":
        return _nsl_kdd()
    files: list[Path] = []
    features, white = None, None
    if name == "points":
        x, y = _points()
    elif name == "breast_cancer":
        from sklearn.datasets import load_breast_cancer

        bunch = load_breast_cancer()
        x, y, features = bunch.data, bunch.target_names[bunch.target], bunch.feature_names.tolist()
    elif name == "spambase":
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
    columns = Columns(features) if features else Columns.numbered(x.shape[1])
    return Dataset(name, Rows(x, codes), labels, columns, white, SIZES[name], files)


def _nsl_kdd() -> Dataset:
    """The 41 features, and whether a connection is benign or an attack. The 42nd column names the attack."""
    from netanom.labels.data.table import read_labelled

    (file,) = locate("nsl-kdd")
    table = read_table(file)
    if table.shape[1] != 43 or not (benign := table.iloc[:, 41] == "normal").any():
        raise InputError(f'{file} is not NSL-KDD, which has 43 columns, with "normal" in the 42nd. Replace it.')
    table = table.iloc[:, :41].set_axis(_NSL_KDD_COLUMNS.split(), axis=1)
    dataset = read_labelled(table.assign(label=np.where(benign, "benign", "attack")), "label").dataset
    return replace(dataset, name="nsl_kdd", sizes=SIZES["nsl_kdd"], files=[file])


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
