"""Reading a ready routing matrix as it was stored: dense, sparse or as triplets, with whatever labels it has.

A routing matrix says what *share* of each flow, from 0 to 1, crosses each link. It is *ready* if the user brings it, so
that netanom computes no paths. *Triplets* list the non-zero entries as row, column and share. Zhang's `A` is the matrix
in Yin Zhang's dataset of the Abilene network. `routing_matrix.py` then decides which axis is links and which is flows.
"""

import io
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from netanom.core.arrays import NUMERIC_KINDS, Floats
from netanom.core.errors import InputError
from netanom.files.matrices import holds_arrays, read_arrays
from netanom.files.tables.numerals import is_number
from netanom.files.tables.table import from_frame, parse_table, place, to_numbers
from netanom.files.text import decode
from netanom.network.attributes import non_negative
from netanom.network.ends import Ends
from netanom.network.formats.common import lines
from netanom.network.graph import check_size

MAX_SHARE = 1 + 1e-6
"""A share may pass 1 by a rounding error."""

_NO_HEADING = ("column 1", "Unnamed: 0")
"""What `parse_table` and pandas call a first column whose heading is empty."""

# A line of Zhang's `A`, such as "A,B C,D 3 17 1.0".
_ZHANG_LINE = re.compile(rb"(?m)^[ \t]*[^\s,]+,[^\s,]+[ \t]+[^\s,]+,[^\s,]+[ \t]+\d+[ \t]+\d+[ \t]+\S+\s*$")


class LabelledMatrix(NamedTuple):
    """A matrix with the labels of its rows and columns. Where it has none, the list is empty."""

    matrix: sparse.csr_array
    rows: list[str]
    columns: list[str]

    def transposed(self) -> "LabelledMatrix":
        return LabelledMatrix(self.matrix.T.tocsr(), rows=self.columns, columns=self.rows)


def load_matrix(source: Any, name: str) -> LabelledMatrix:
    """Return the matrix of shares in a file's bytes, an array or a DataFrame that messages call `name`."""
    if isinstance(source, pd.DataFrame):
        return _from_table(from_frame(source, name), in_file=False)
    if not isinstance(source, bytes):
        return _from_array(source, name)
    if holds_arrays(source):
        return _from_array(_only_array(source, name), name)
    if _ZHANG_LINE.search(source[:4096]):
        return _from_zhang(decode(source, name), name)
    return _from_table(parse_table(source, name), in_file=True)


def is_routing(data: bytes, name: str) -> bool:
    """Return whether a file holds a routing matrix: shares only, with over a tenth of the non-zero ones exactly 1."""
    try:
        shares = load_matrix(data, name).matrix.data
    except InputError:
        return False
    return bool((shares == 1).sum() > len(shares) / 10)


def parse_pairs(labels: list[str]) -> list[str]:
    """Return labels such as "A,B" or "A -> B" in the form `A>B`, or an empty list unless all of them are pairs."""
    for separator in ("-?>|→", ","):
        parts = [re.split(rf"\s*(?:{separator})\s*", label) for label in labels]
        if all(len(nodes) == 2 for nodes in parts):
            return [Ends(*nodes).name for nodes in parts]
    return []


def _only_array(data: bytes, name: str) -> Any:
    """Return the matrix in a .npy, .npz or .mat file."""
    arrays = read_arrays(data, name)
    if {"format", "shape", "data"} <= arrays.keys():  # What `scipy.sparse.save_npz` writes.
        _check_flows(arrays["shape"].max(), name)
        try:
            matrix = sparse.load_npz(io.BytesIO(data))
            if hasattr(matrix, "check_format"):  # Loading does not check the indices.
                matrix.check_format()
        except (KeyError, ValueError, AttributeError, TypeError, NotImplementedError) as error:
            raise InputError(f"{name} is not a sound sparse matrix ({error}). Save it as CSR.") from None
        return matrix

    matrices = {key: array for key, array in arrays.items() if array.ndim == 2 and min(array.shape) > 1}
    if "A" in matrices:
        return matrices["A"]
    if len(matrices) != 1:
        raise InputError(f"{name} holds {len(matrices)} matrices. Save the routing matrix alone, or call it A.")
    [matrix] = matrices.values()
    return matrix


def _check_flows(flows: float, name: str) -> None:
    """Refuse a declared size before any memory is taken for it.

    A network of n nodes has n² flows, so the limit on nodes applies to the square root.
    """
    check_size(name, nodes=math.isqrt(int(max(flows, 0))))


def _from_array(array: Any, name: str) -> LabelledMatrix:
    """Read a dense or sparse array, or an array of triplets. None of them has labels."""
    if array.ndim != 2 or array.dtype.kind not in NUMERIC_KINDS:
        raise InputError(f"{name} is not a matrix of numbers. Give links x flows, or flows x links.")
    if sparse.issparse(array):
        _check_flows(max(array.shape), name)
    elif _are_triplets(array):
        return LabelledMatrix(_from_triplets(array, name), [], [])
    matrix = sparse.coo_array(array.astype(float))
    _check_shares(matrix.data, lambda index: f"{name}, row {matrix.row[index] + 1}, column {matrix.col[index] + 1}")
    return LabelledMatrix(matrix.tocsr(), [], [])


def _from_table(table: pd.DataFrame, in_file: bool) -> LabelledMatrix:
    """Read a table of shares or of triplets, and separate the shares from any names or numbers along its edges."""
    text_columns = [label for label, column in table.items() if _holds_only_text(column)]
    row_labels = _row_labels([table[label] for label in text_columns])
    table = table.drop(columns=text_columns)
    if table.empty:
        raise InputError(f"{place(table)} holds no numbers. Give a matrix of links x flows, or flows x links.")
    values = to_numbers(table)
    if not row_labels and _are_triplets(values):
        return LabelledMatrix(_from_triplets(values, place(table)), [], [])

    # pandas numbers the columns and the rows as it saves a matrix. A few such numbers do not stand out as a header.
    # The numbers 0 and 1 could be shares too, unless the corner between the two edges is empty.
    empty_corner = np.isnan(values[0, 0])
    no_first_heading = table.columns[0] in _NO_HEADING
    if _counts_up(values[0, 1:]) and (values.shape[1] > 3 or empty_corner):
        values = values[1:]
        table = table.iloc[1:]
        row_labels = row_labels[1:]
    if _counts_up(values[:, 0]) and (len(values) > 2 or empty_corner or no_first_heading):
        values = values[:, 1:]
        table = table.iloc[:, 1:]
    elif in_file and not row_labels and not parse_pairs([str(table.columns[0])]):
        _refuse_ambiguous_numbering(values, place(table))

    def place_of(index: int) -> str:
        row, column = divmod(index, values.shape[1])
        return place(table, row, table.columns[column])

    _check_shares(values.ravel(), place_of)
    return LabelledMatrix(sparse.csr_array(values), row_labels, _column_labels(table))


def _row_labels(text_columns: list[pd.Series]) -> list[str]:
    """Of the columns of text, the full one with the most different cells names the rows. The others are remarks."""
    full_columns = [column for column in text_columns if column.notna().all()]
    if not full_columns:
        return []
    names = max(full_columns, key=lambda column: column.nunique())
    return [str(cell) for cell in names]


def _column_labels(table: pd.DataFrame) -> list[str]:
    """Return the headings, or an empty list if they only number the columns, as R's "V1", "V2" and so on do."""
    labels = [str(label) for label in table.columns]
    numbers = np.array([_number_in(label) for label in labels])
    if _counts_up(numbers) and not parse_pairs(labels):
        return []
    return labels


def _number_in(label: str) -> int:
    """Return the number that the first nine digits in a label make, or -1 if it has none."""
    digits = re.sub(r"\D", "", label)
    if not digits:
        return -1
    return int(digits[:9])


def _holds_only_text(column: pd.Series) -> bool:
    return column.dtype.kind not in NUMERIC_KINDS and not any(is_number(str(cell)) for cell in column.dropna())


def _counts_up(values: Floats) -> bool:
    """Return whether the values are 0, 1, 2, ... or 1, 2, 3, ..., and so number the rows or columns."""
    return len(values) > 0 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _refuse_ambiguous_numbering(values: Floats, name: str) -> None:
    """Refuse a matrix whose first column or first row is just 0, 1. pandas numbers two rows or columns like that."""
    first_column = values[:, 0]
    first_row = values[0]
    for cells, line, numbered in ((first_column, "column", "rows"), (first_row, "row", "columns")):
        if cells.tolist() == [0, 1]:
            raise InputError(
                f"{name}: the 0 and 1 of the first {line} may be shares, or only number the {numbered}. "
                "Name the links and the flows, as in A>B, or save the matrix as .npy."
            )


def _check_shares(values: Floats, place_of: Callable[[int], str]) -> None:
    """Refuse the first value that is not from 0 to 1. `place_of` turns its index into its place in the file."""
    is_share = (values >= 0) & (values <= MAX_SHARE)
    if is_share.all():
        return
    first = int(is_share.argmin())
    shown = "an empty cell" if np.isnan(values[first]) else f"{values[first]:g}"
    raise InputError(
        f"{place_of(first)}: {shown} is not a share of a flow. A routing matrix holds numbers from 0 to 1; "
        "correct the cell, or check that this is the right file."
    )


def _are_triplets(values: Floats) -> bool:
    """Return whether there are three columns, of which the first two hold indices and so cannot be shares."""
    if values.shape[1] != 3:
        return False
    indices = values[:, :2]
    is_whole = (indices >= 0) & (indices == np.round(indices))
    column_exceeds_one = (indices > 1).any(axis=0)
    return bool(is_whole.all() and column_exceeds_one.all())


def _from_triplets(triplets: Floats, name: str) -> sparse.csr_array:
    """Build a matrix from rows of two indices and a share. The indices count from 1, unless one of them is 0."""
    largest_index = min(triplets[:, :2].max(), 1e18)  # Infinity cannot be made an integer.
    _check_flows(largest_index, name)
    indices = triplets[:, :2].astype(np.int64)
    shares = triplets[:, 2].astype(float)
    _check_shares(shares, lambda index: f"{name}, entry {index + 1}")
    repeats = np.flatnonzero(pd.DataFrame(indices).duplicated())
    if len(repeats):
        raise InputError(f"{name}, entry {repeats[0] + 1}, repeats a link and flow. Give each pair once.")
    if indices.min() > 0:
        indices -= 1
    rows, columns = indices.T
    return sparse.csr_array((shares, (rows, columns)))


def _from_zhang(text: str, name: str) -> LabelledMatrix:
    """Read Zhang's `A`. Each line has a link's name, a flow's name, their two indices and a share."""
    link_names: dict[int, str] = {}
    flow_names: dict[int, str] = {}
    entries = []
    for line in lines(text, name):
        link, flow, *numbers = line.fields("link flow link_index flow_index share")
        link_index, flow_index, share = (non_negative(word, line.place, "value") for word in numbers)
        for names, index, label in ((link_names, int(link_index), link), (flow_names, int(flow_index), flow)):
            if names.setdefault(index, label) != label:
                raise InputError(f'{line.place}: index {index} is both "{names[index]}" and "{label}". Correct it.')
        entries.append((int(link_index), int(flow_index), share))

    # A link that carries nothing has no line, and so no name. Number the others again, without gaps.
    rows = {index: row for row, index in enumerate(sorted(link_names))}
    columns = {index: column for column, index in enumerate(sorted(flow_names))}
    triplets = np.array([(rows[link], columns[flow], share) for link, flow, share in entries])
    matrix = _from_triplets(triplets, name)
    row_labels = [link_names[index] for index in rows]
    column_labels = [flow_names[index] for index in columns]
    return LabelledMatrix(matrix, row_labels, column_labels)
