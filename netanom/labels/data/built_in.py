"""The built-in datasets: the seven of Table 1 in Müller, Roschmann and Böttinger (2020), and NSL-KDD.

NSL-KDD is a table of network connections for intrusion detection. "points" is generated here, "breast_cancer" comes
with scikit-learn, and the others are read from files.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.files.downloads import locate
from netanom.files.tables.table import read_table, to_numbers
from netanom.files.text import read_bytes
from netanom.labels import DATASETS, known_name
from netanom.labels.data.columns import Columns
from netanom.labels.data.dataset import Dataset, SplitSizes
from netanom.labels.data.rows import Rows
from netanom.labels.data.table import read_labelled

SIZES = {
    "breast_cancer": SplitSizes(train=100, validation=220),
    "fashion_mnist_156": SplitSizes(train=300, validation=3000),
    "fashion_mnist_17": SplitSizes(train=100, validation=1000),
    "mnist_156": SplitSizes(train=300, validation=3000),
    "mnist_17": SplitSizes(train=100, validation=1000),
    "nsl_kdd": SplitSizes(train=1000, validation=4000),
    "points": SplitSizes(train=100, validation=100),
    "spambase": SplitSizes(train=200, validation=2000),
}
"""The paper's sizes, but for NSL-KDD, which the paper does not use."""

_NSL_KDD_FEATURES = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins
    logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files
    num_outbound_cmds is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate
    srv_rerror_rate same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count
    dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
"""


@checked
def load_dataset(name: str) -> Dataset:
    """Load one of `DATASETS`, from the folder `NETANOM_DATA`, from the cache, or else by a download."""
    name = known_name(name, DATASETS, "dataset")
    loaders = {"points": _points, "breast_cancer": _breast_cancer, "spambase": _spambase, "nsl_kdd": _nsl_kdd}
    dataset = loaders[name]() if name in loaders else _images(name)
    sizes = SIZES[name]
    if len(dataset.rows) < sizes.total:
        raise InputError(
            f"{dataset.files[0]} holds {len(dataset.rows):,} rows for {name}, which needs {sizes.total:,}. "
            "Get the whole file."
        )
    return replace(dataset, name=name, sizes=sizes)


def _points() -> Dataset:
    """Three unit Gaussians in the plane, 3.8 apart. The best classifier then has the paper's accuracy, about 95%."""
    y = np.arange(30_000) % 3
    angle = 2 * np.pi * y / 3
    # The centres are the corners of an equilateral triangle, which lie side / sqrt(3) from its middle.
    centres = 3.8 / np.sqrt(3) * np.column_stack([np.sin(angle), np.cos(angle)])
    return Dataset.from_arrays(centres + generator(0, "points").normal(size=centres.shape), y)


def _breast_cancer() -> Dataset:
    from sklearn.datasets import load_breast_cancer

    source = load_breast_cancer()
    dataset = Dataset.from_arrays(source.data, source.target_names[source.target])
    return replace(dataset, columns=replace(dataset.columns, names=source.feature_names.tolist()))


def _spambase() -> Dataset:
    (file,) = locate("spambase")
    table = to_numbers(read_table(file, header=False))
    is_spam = table[:, -1]
    if table.shape[1] != 58 or not np.isin(is_spam, [0, 1]).all():
        raise InputError(f"{file} is not Spambase, which has 57 features and a label of 0 or 1. Replace it.")
    dataset = Dataset.from_arrays(table[:, :-1], np.where(is_spam, "spam", "ham"))
    return replace(dataset, files=[file])


def _nsl_kdd() -> Dataset:
    """The 41 features, and whether a connection is benign or an attack. The file's 42nd column names the attack."""
    (file,) = locate("nsl-kdd")
    table = read_table(file)
    if table.shape[1] != 43 or "normal" not in table.iloc[:, 41].array:
        raise InputError(f'{file} is not NSL-KDD, which has 43 columns, with "normal" in the 42nd. Replace it.')
    labels = np.where(table.iloc[:, 41] == "normal", "benign", "attack")
    features = table.iloc[:, :41].set_axis(_NSL_KDD_FEATURES.split(), axis=1)
    dataset = read_labelled(features.assign(label=labels), "label").dataset
    return replace(dataset, files=[file])


def _images(name: str) -> Dataset:
    """Some classes of MNIST or Fashion-MNIST: "mnist_17" is the classes 1 and 7 of MNIST."""
    source, _, digits = name.rpartition("_")
    image_file, label_file = locate(source)
    images = _read_idx(image_file, axes=3)
    labels = _read_idx(label_file, axes=1)
    if len(images) != len(labels):
        raise InputError(
            f"{image_file} has {len(images):,} images, but {label_file} has {len(labels):,} labels. Replace both."
        )
    wanted = [int(digit) for digit in digits]
    for label in wanted:
        if label not in labels:
            raise InputError(f"{label_file} has no image of class {label}. Get the whole file.")
    chosen = np.isin(labels, wanted)
    names, y = np.unique(labels[chosen].astype(int), return_inverse=True)
    pixels = images[chosen].reshape(len(y), -1)
    columns = Columns.numbered(pixels.shape[1])
    return Dataset(name, Rows(pixels, y), names, columns, max_pixel=255.0, files=[image_file, label_file])


def _read_idx(path: Path, axes: int) -> np.ndarray:
    """An IDX file of bytes: two zeros, the type (8), the number of axes, their big-endian lengths, the values."""
    data = read_bytes(path)
    header_size = 4 + 4 * axes
    if data[:4] == bytes([0, 0, 8, axes]) and len(data) >= header_size:
        shape = np.frombuffer(data, ">u4", axes, offset=4).tolist()
        if len(data) - header_size == np.prod(shape, dtype=float):
            return np.frombuffer(data, np.uint8, offset=header_size).reshape(shape)
    raise InputError(f"{path} is not a whole IDX file. Download it again.")
