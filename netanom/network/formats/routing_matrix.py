"""Routing matrices that come ready-made: dense, sparse or as triplets, either way round."""

import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, listing
from netanom.files.matrices import holds_arrays, read_arrays
from netanom.files.tables.numerals import is_number
from netanom.files.tables.table import from_frame, parse_table, place, to_numbers
from netanom.files.text import decode
from netanom.network.attributes import clean_name, number
from netanom.network.formats.archives import fields, lines
from netanom.network.formats.link_names import access_links, link_names, pairs
from netanom.network.graph import MAX_LINKS, MAX_NODES, check_size
from netanom.network.routing import Routing

Labels = list[str] | None
Labelled = tuple[sparse.csr_array, Labels, Labels]
"""A matrix as it was stored, with the labels of its rows and of its columns."""

ZHANG_TRIPLETS = re.compile(rb"(?m)^[ \t]*[^\s,]+,[^\s,]+[ \t]+[^\s,]+,[^\s,]+[ \t]+\d+[ \t]+\d+[ \t]+\S+\s*$")


def read_routing(source: Any, name: str, nodes: Sequence[str] | None = None) -> Routing:
    """The routing in a file's bytes, an array or a DataFrame.

    Unlabelled flows are the ordered pairs of `nodes`, origin-major; without `nodes`, these count from 1.

    >>> routing = read_routing(np.array([[0, 1, 0, 0], [0, 0, 1, 0], [1, 1, 0, 0]]).T, "the array")
    >>> routing.links, routing.flows
    (('1>2', '2>1', '*>1'), ('1>1', '1>2', '2>1', '2>2'))
    """
    matrix, *labels = _load(source, name)
    links, flows = (axis and list(map(clean_name, axis)) for axis in labels)
    matrix.eliminate_zeros()
    if not matrix.nnz:
        raise InputError(f"{name} routes no flow over any link. Give a routing matrix with shares above zero.")
    if _is_transposed(matrix, links, flows, nodes):
        matrix, links, flows = matrix.T.tocsr(), flows, links
    check_size(math.isqrt(matrix.shape[1]), matrix.shape[0] - 2 * MAX_NODES, name)
    flows = _as_pairs(flows) or _flow_names(matrix.shape[1], nodes, flows, name)
    links = _as_pairs(links) or links or link_names(matrix, flows)
    spelling = {end.casefold(): end for label in (*flows, *links, *(nodes or ())) for end in label.split(">")}
    links, flows = (
        [">".join(spelling[end.casefold()] for end in x.split(">")) for x in axis] for axis in (links, flows)
    )
    for what, names in [("link", links), ("flow", flows)]:
        if repeated := [label for label, count in Counter(names).items() if count > 1]:
            raise InputError(f'{name} has more than one {what} named "{repeated[0]}". Rename or remove one.')
    return Routing(matrix.tocsc(), tuple(links), tuple(flows), np.full(len(links), np.nan))


def is_routing(data: bytes, name: str) -> bool:
    """Whether a file holds a routing matrix: shares only, most of them 0 or 1, as traffic never is."""
    try:
        shares = _load(data, name)[0].data
    except InputError:
        return False
    return bool((shares == 1).sum() > len(shares) / 10)


def _load(source: Any, name: str) -> Labelled:
    if isinstance(source, pd.DataFrame):
        return _from_table(from_frame(source, name))
    if isinstance(source, bytes) and not holds_arrays(source):
        if ZHANG_TRIPLETS.search(source[:4096]):
            return _from_zhang(decode(source, name), name)
        return _from_table(parse_table(source, name))
    array = _only_matrix(source, name) if isinstance(source, bytes) else source
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{name} is not a matrix of numbers. Give links x flows, or flows x links.")
    if sparse.issparse(array):
        check_size(math.isqrt(max(array.shape)), 0, name)
    elif _are_triplets(array):
        return _from_triplets(array, name), None, None
    matrix = sparse.coo_array(array.astype(float))
    if len(bad := _not_shares(matrix.data)):
        _refuse(f"{name}, row {matrix.row[bad[0]] + 1}, column {matrix.col[bad[0]] + 1}", matrix.data[bad[0]])
    return matrix.tocsr(), None, None


def _only_matrix(data: bytes, name: str) -> Any:
    arrays = read_arrays(data, name)
    if {"format", "shape", "data"} <= arrays.keys():
        check_size(math.isqrt(max(int(arrays["shape"].max()), 0)), 0, name)
        try:
            matrix = sparse.load_npz(io.BytesIO(data))
            if hasattr(matrix, "check_format"):  # Loading does not check the indices.
                matrix.check_format()
        except (KeyError, ValueError, AttributeError, TypeError, NotImplementedError) as error:
            raise InputError(f"{name} is not a sound sparse matrix ({error}). Save it as CSR.") from None
        return matrix
    found = {key: array for key, array in arrays.items() if array.ndim == 2 and min(array.shape) > 1}
    if len(found) != 1 and "A" not in found:
        raise InputError(f"{name} holds {len(found)} matrices. Save the routing matrix alone, or call it A.")
    return found.get("A", next(iter(found.values())))


def _from_table(table: pd.DataFrame) -> Labelled:
    words = [label for label, column in table.items() if _only_words(column)]
    naming = [label for label in words if table[label].notna().all()]
    rows: Labels = None
    if naming:  # Any other columns of text are remarks.
        rows = [str(cell) for cell in table[max(naming, key=lambda label: table[label].nunique())]]
    table = table.drop(columns=words)
    if table.empty:
        raise InputError(f"{place(table)} holds no numbers. Give a matrix of links x flows, or flows x links.")
    values = to_numbers(table)
    if rows is None and _are_triplets(values):
        return _from_triplets(values, place(table)), None, None
    top = int(_counts_up(values[0, 1:]))  # pandas numbers rows and columns as it saves.
    left = int(_counts_up(values[top:, 0]))
    values, table, rows = values[top:, left:], table.iloc[top:, left:], rows and rows[top:]
    if len(bad := _not_shares(values.ravel())):
        row, column = divmod(int(bad[0]), values.shape[1])
        _refuse(place(table, row, table.columns[column]), values[row, column])
    labels = [str(label) for label in table.columns]
    numbered = _counts_up(np.array([int(re.sub(r"\D", "", label)[:9] or -1) for label in labels]))
    return sparse.csr_array(values), rows, None if numbered and not _as_pairs(labels) else labels


def _only_words(column: pd.Series) -> bool:
    return column.dtype.kind not in "iufb" and not any(is_number(str(cell)) for cell in column.dropna())


def _counts_up(values: Floats) -> bool:
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _not_shares(values: Floats) -> Any:
    return np.flatnonzero(~((values >= 0) & (values <= 1 + 1e-6)))


def _refuse(where: str, value: float) -> None:
    shown = "an empty cell" if np.isnan(value) else f"{value:g}"
    raise InputError(
        f"{where}: {shown} is not a share of a flow. A routing matrix holds numbers from 0 to 1; "
        "correct the cell, or check that this is the right file."
    )


def _are_triplets(values: Floats) -> bool:
    if values.shape[1] != 3:
        return False
    indices = values[:, :2]
    return bool(((indices >= 0) & (indices == np.round(indices))).all() and (indices > 1).any(axis=0).all())


def _from_triplets(values: Floats, name: str) -> sparse.csr_array:
    """Two indices and a share on each row. Indices count from 1 unless one of them is 0."""
    check_size(math.isqrt(int(min(values[:, :2].max(), 1e18))), 0, name)
    indices = values[:, :2].astype(np.int64)
    if len(bad := _not_shares(values[:, 2])):
        _refuse(f"{name}, entry {bad[0] + 1}", values[bad[0], 2])
    if len(repeats := np.flatnonzero(pd.DataFrame(indices).duplicated())):
        raise InputError(f"{name}, entry {repeats[0] + 1}, repeats a link and flow. Give each pair once.")
    return sparse.csr_array((values[:, 2].astype(float), tuple((indices - min(indices.min(), 1)).T)))


def _from_zhang(text: str, name: str) -> Labelled:
    """Zhang's `A`: each line has a link's name, a flow's name, their indices and a share."""
    labels: tuple[dict[int, str], dict[int, str]] = ({}, {})
    triplets = []
    for line in lines(text, name):
        words = fields(line, "link flow link_index flow_index share")
        triplets.append([number(word, line[0], "value") for word in words[2:]])
        for known, label, index in zip(labels, words, triplets[-1], strict=False):
            if known.setdefault(int(index), label) != label:
                raise InputError(f'{line[0]}: index {index:g} is both "{known[int(index)]}" and "{label}". Correct it.')
    values = np.array(triplets)
    for axis, known in enumerate(labels):  # A link that carries nothing has no line, and so no name.
        values[:, axis] = np.searchsorted(sorted(known), values[:, axis].astype(np.int64))
    rows, columns = ([known[index] for index in sorted(known)] for known in labels)
    return _from_triplets(values, name), rows, columns


def _as_pairs(labels: Labels) -> Labels:
    """Labels such as "A,B" and "A -> B" as `A>B`, if all of them are pairs."""
    for separator in ("-?>|→", ","):
        ends = [re.split(rf"\s*(?:{separator})\s*", label) for label in labels or []]
        if ends and all(len(pair) == 2 for pair in ends):
            return [">".join(pair) for pair in ends]
    return None


def _is_transposed(matrix: sparse.csr_array, rows: Labels, columns: Labels, nodes: Sequence[str] | None) -> bool:
    def likelihood(links_by_flows: sparse.csr_array, labels: Labels) -> tuple[int, ...]:
        """How much the columns look like flows; the surest sign comes first."""
        links, flows = links_by_flows.shape
        n = math.isqrt(flows - 1) + 1
        all_pairs = flows in (n * n, n * (n - 1)) and links <= min(n * (n + 1), MAX_LINKS + 2 * n) and n <= MAX_NODES
        access = len(access_links(links_by_flows, pairs(range(n), flows))) if all_pairs else 0
        no_stars = not any("*" in label for label in labels or [])
        return no_stars, all_pairs and n == len(nodes or ()), all_pairs, access == 2 * n, flows

    return likelihood(matrix.T.tocsr(), rows) > likelihood(matrix, columns)


def _flow_names(count: int, nodes: Sequence[str] | None, labels: Labels, name: str) -> list[str]:
    n = len(nodes) if nodes else math.isqrt(count - 1) + 1
    if count in (n * n, n * (n - 1)) and (nodes or not labels):
        return [f"{a}>{b}" for a, b in pairs(nodes or range(1, n + 1), count)]
    if nodes:
        raise InputError(
            f"{name} has {count:,} flows, but the {n} nodes of network.topology ({listing(nodes, 3)}) "
            f"make {n * n:,}. Name the matrix's own topology, or none."
        )
    return labels or [f"flow{index + 1}" for index in range(count)]
