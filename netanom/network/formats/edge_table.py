"""The edge table: a row for each link, with its source and target, and perhaps its weight, capacity and status.

It may be CSV, a workbook or Parquet, and people name its columns freely. A *role* is what a column means, such as
"source", and its *label* or *heading* is what the file calls it, such as "From Router". The result is a *raw graph*,
with the values as the file has them, which `graph.tidy` then interprets.
"""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import networkx as nx
import pandas as pd

from netanom.core.errors import InputError, listing
from netanom.core.words import comparable, simplified
from netanom.files.archives import PARQUET
from netanom.files.tables.table import parse_table, place, to_numbers
from netanom.network.attributes import ALIASES
from netanom.network.formats.common import MAX_PARALLEL_EDGES, Edge, raw_graph, refuse_adjacency, sorted_nodes
from netanom.network.graph import check_size

_NODE = "(node|router|device|end|site)"
_ROLES = {
    "source": rf"(source|src|from|origin|start)({_NODE}|id|name)?|{_NODE}[a1]|a{_NODE}?|local{_NODE}|u|x",
    "target": rf"(target|dst|dest|destination|to|sink)({_NODE}|id|name)?|{_NODE}[bz2]|[bz]{_NODE}?|remote{_NODE}|v|y",
    "weight": rf"(link|isis)?({'|'.join(ALIASES['weight'])})s?",
    "capacity": rf"(link)?({'|'.join(ALIASES['capacity'])})(in)?([kmgt]?(bps|bits?s?|bs))?",
    "status": "|".join(ALIASES["status"]),
    "unit": rf"({'|'.join(ALIASES['capacity'])})?units?",
}
"""The headings of each role, in lower case and without punctuation. Without a header, this is the columns' order."""

# A unit in brackets, or at the end of a heading such as "capacity_gbps", "capacityGbit" or "capacity_gb_s".
_UNIT_IN_HEADING = re.compile(
    r"[(\[](?P<bracketed>.+)[)\]]|(?P<ending>[kmgt]?b(?:its?|(?:its?|p)?[\W_]?s))\W*$", re.IGNORECASE
)
# A cell of a column "unit", such as "Gbps". On a router, a unit may also be the number of a logical interface.
_UNIT_ALONE = re.compile(r"[kmgt]|[kmgt]?b(ps|its?|(its?)?/s)", re.IGNORECASE)
# Such as "10G" and "2,5 Gbit/s".
_CELL_WITH_UNIT = r"[\d.,]+\s*([kKmMgGtT]|[a-zA-Z]{2,}.*|[bB]/s)"
# What a spreadsheet leaves in a cell that has no value, such as "#N/A" and "#REF!".
_NO_VALUE = re.compile(r"nan|#?n/a|#.+!|[\s.]*", re.IGNORECASE)
_DATE_OR_TIME = re.compile(r"^\d{4}-\d\d-\d\d|(^|[ T])\d\d?:\d\d(:\d\d)?($|[ .Z+])")
_STARTS_WITH_LETTER = re.compile(r"[^\W\d].*")
_HEADING_OF_TRAFFIC = re.compile(
    "(?<!up)(time|date)|value|demand|^bin|^(t|hour|minute|second|day|step|slot|interval)s?$"
)

_WIDTHS_WITHOUT_HEADER = (2, 3, 4)
"""A source and a target, then perhaps a weight, and then perhaps a capacity."""

Columns = dict[str, Any]
"""The label of each role's column."""


def read_edge_table(data: bytes, name: str) -> nx.MultiGraph:
    """Return the raw graph in the bytes of a table that messages call `name`.

    A row stands for both directions, unless the opposite one has a row of its own. Nodes are sorted.

    >>> sorted(read_edge_table(b"Source;Target;Weight\\nB;A;2,5\\n", "edges.csv").edges(data="weight"))
    [('A', 'B', 2.5), ('B', 'A', 2.5)]
    """
    table, columns = _parse(data, name)
    check_size(name, links=len(table) // MAX_PARALLEL_EDGES)
    values = {}
    if "weight" in columns:
        values["weight"] = to_numbers(table[[columns["weight"]]])[:, 0].tolist()
    if "capacity" in columns:
        values["capacity"] = _capacities(table, columns)
    if "status" in columns:
        values["status"] = table[columns["status"]].tolist()

    pairs = _node_pairs(table, columns)
    edges = []
    for row, (source, target) in enumerate(pairs):
        attributes = {role: column[row] for role, column in values.items()}
        edges.append(Edge(source, target, {**attributes, "place": place(table, row)}))
    listed = set(pairs)
    edges += [edge.reversed() for edge in edges if (edge.target, edge.source) not in listed]
    graph = raw_graph(sorted_nodes(edges), edges, name, directed=True)

    unused = [label for label in table.columns if label not in columns.values()]
    if unused and "weight" not in columns:
        graph.graph["notes"] = [f"{name} has no weight column, only {listing(unused)}, so paths go by hop count."]
    unit = _UNIT_IN_HEADING.search(str(columns.get("capacity", "")))
    if unit:
        spelling = unit["bracketed"] or unit["ending"]
        graph.graph["capacity_unit"] = re.sub(r"[\W_]s$", "/s", spelling)  # "gb_s" is "gb/s".
    return graph


def is_edge_table(data: bytes, name: str) -> bool:
    """Return whether a table lists links. A long table of traffic has sources and targets too, but beside times."""
    try:
        table, columns = _parse(data, name)
    except InputError:
        return False
    if any(_DATE_OR_TIME.search(cell) for cell in _first_two_columns(table.head())):
        return False
    nodes = _first_two_columns(table[[columns["source"], columns["target"]]])
    has_names = all(_STARTS_WITH_LETTER.fullmatch(node) for node in nodes)
    has_header = not isinstance(columns["source"], int)
    if not has_header:  # Only names that are no numbers then tell it from traffic.
        if any(re.fullmatch(r"_?(date)?time(stamp)?|date", simplified(cell)) for cell in table.iloc[0]):
            return False  # Headings of traffic that stand alone, or come again for each series.
        return has_names
    if _bare_heading(columns["source"]) in ("a", "x") and len(columns) == 2 and not has_names:
        return False  # Series of traffic are called a and b too.
    other_labels = [label for label in table.columns if label not in columns.values()]
    return not any(_HEADING_OF_TRAFFIC.search(simplified(label)) for label in other_labels)


def _first_two_columns(table: pd.DataFrame) -> list[str]:
    """List the cells of the first two columns, row by row."""
    return [str(cell) for cell in table.iloc[:, :2].to_numpy().ravel()]


def _parse(data: bytes, name: str) -> tuple[pd.DataFrame, Columns]:
    """Return the table, with the names of nodes as text so that "007" stays whole, and the column of each role."""
    table = parse_table(data, name, header=False, text=True, pad=True)
    n_numbered_columns = table.shape[1] - 1
    first_row = table.iloc[0].fillna("").tolist()
    if n_numbered_columns in _WIDTHS_WITHOUT_HEADER and first_row == ["", *_pandas_headings(n_numbered_columns)]:
        # pandas has numbered the rows and the columns.
        table = parse_table(data, name, header=False, text=[1, 2], pad=True)
        return _by_position(table.iloc[1:, 1:])

    # A header does not stand out above rows of names, so look for known headings near the top.
    has_known_heading = any(_labels_by_role(row) for row in table.head(3).to_numpy().tolist())
    with suppress(InputError):
        table = parse_table(data, name, header=has_known_heading or None, text=True, pad=True)

    columns: Columns = {}
    description = f"{table.shape[1]} columns and no header"
    if not isinstance(table.columns, pd.RangeIndex):
        columns = _find_columns(table)
        description = f"the columns {listing(table.columns)}"
    # Now that the columns of nodes are known, parse again, so that only they stay text.
    if "source" in columns and "target" in columns:
        table = parse_table(data, name, header=True, text=[columns["source"], columns["target"]], pad=True)
        return table, columns

    # No header names both ends. That leaves a table without a header.
    is_parquet = data.startswith(PARQUET)  # It always has a header.
    if columns or is_parquet or table.shape[1] not in _WIDTHS_WITHOUT_HEADER:
        raise InputError(
            f"{name} is not a topology that netanom reads. An edge table needs the columns source and target, "
            f"and may have weight and capacity; this table has {description}."
        )
    return _parse_without_header(data, name)


def _parse_without_header(data: bytes, name: str) -> tuple[pd.DataFrame, Columns]:
    """`_parse` for a table whose first row is a link. Its columns have the roles in order, unless a comment says."""
    table = parse_table(data, name, header=False, text=[0, 1], pad=True)

    # A comment such as "# source target capacity" is too short to stand out as a header, but it names the columns.
    notes = table.attrs["notes"]
    last_note = notes[-1] if notes else ""
    headings = last_note.lstrip("# ").split()
    roles = [role for heading in headings for role in _labels_by_role([heading])]
    names_each_column = len(set(roles)) == len(headings) == table.shape[1]
    if names_each_column and roles[:2] == ["source", "target"]:
        table.columns = pd.Index(headings)
        return table, dict(zip(roles, headings, strict=True))
    _refuse_row_numbers(table)
    _refuse_counts(table)
    _refuse_unknown_header(table)
    _refuse_column_numbers(table)
    return _by_position(table)


def _by_position(table: pd.DataFrame) -> tuple[pd.DataFrame, Columns]:
    """Return a table of links without a header, and the roles that its columns have by their order."""
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    refuse_adjacency(numbers.to_numpy(), place(table))
    if min(table.shape) > 2 and numbers.isin([0, 1]).all(axis=None):
        raise InputError(
            f"{place(table)} holds only zeros and ones, as a matrix does. Give a routing matrix as network.routing, "
            "and links under the header source,target."
        )
    return table, dict(zip(_ROLES, table.columns.tolist(), strict=False))


def _pandas_headings(count: int) -> list[str]:
    """Return the headings that pandas gives to columns without names."""
    return [str(number) for number in range(count)]


def _bare_heading(label: object) -> str:
    """Return a column's label without its unit in brackets, its case or its punctuation."""
    return simplified(re.sub(r"[(\[].*", "", str(label)))


def _labels_by_role(labels: list[Any]) -> dict[str, list[Any]]:
    """Return the labels that could stand for each role. A label that is the role's own name displaces the others."""
    candidates = {}
    for role, pattern in _ROLES.items():
        matching = [label for label in labels if re.fullmatch(pattern, _bare_heading(label))]
        exact = [label for label in matching if _bare_heading(label) == role]
        if matching:
            candidates[role] = exact or matching
    return candidates


def _find_columns(table: pd.DataFrame) -> Columns:
    """Return the column of each role that a table's header has."""
    columns = {}
    for role, labels in _labels_by_role(list(table.columns)).items():
        if len(labels) > 1 and role in ("weight", "capacity"):
            raise InputError(f"{place(table)}: {listing(labels)} could each be the {role}. Call one just {role}.")
        # Where several headings fit, such as "x" and "src", the longest wins.
        columns[role] = max(labels, key=lambda label: len(_bare_heading(label)))

    # If a heading such as "a" occurs in the rows below too, it is a node, and the first row is no header.
    labels = list(table.columns[:2])
    labels += [columns[role] for role in ("source", "target") if role in columns]
    cells = {simplified(cell) for cell in table[labels].to_numpy().ravel()}
    if any(simplified(label) in cells for label in labels):
        return {role: label for role, label in columns.items() if _bare_heading(label) == role}
    return columns


def _refuse_unknown_header(table: pd.DataFrame) -> None:
    """Refuse a first row whose nodes occur in no other row. It is a header, in words that netanom does not know."""
    nodes = [comparable(_node_name(cell)) for cell in _first_two_columns(table)]
    first_row = set(nodes[:2])
    other_rows = set(nodes[2:])
    if other_rows and first_row.isdisjoint(other_rows):
        raise InputError(
            f"{place(table, 0)}: {listing(table.iloc[0].dropna())} are neither known column names nor nodes "
            "of the other rows. Name the columns source, target, weight and capacity."
        )


def _refuse_column_numbers(table: pd.DataFrame) -> None:
    """Refuse a first row such as "0,1,2" in a CSV file, which may be a link or the numbers that pandas writes."""
    width = table.shape[1]
    first_row = [_node_name(str(cell)) for cell in table.iloc[0]]
    if table.attrs["separator"] == " " or first_row != _pandas_headings(width):
        return
    # Lists of pairs often begin with "0,1". It is a link if the network has a node 0.
    if width > 2 or "0" not in _first_two_columns(table.iloc[1:]):
        raise InputError(
            f"{place(table, 0)} may be a link, or only number the columns. "
            f"Put the header {','.join(list(_ROLES)[:width])} above it, or in its place."
        )


def _refuse_counts(table: pd.DataFrame) -> None:
    """Refuse a first row that gives the numbers of nodes and of links, as textbooks write a graph."""
    cells = _first_two_columns(table)
    nodes = len(set(cells[2:]))
    links = len(table) - 1
    if cells[:2] == [str(nodes), str(links)] and nodes != links:  # Equal numbers are a loop, which is dropped.
        raise InputError(
            f"{place(table, 0)} may be a link, or only count the nodes and links. "
            "Put the header source,target above it, or in its place."
        )


def _refuse_row_numbers(table: pd.DataFrame) -> None:
    """Refuse a first column that has a new number in each row, if the next two columns make a network too."""
    if table.shape[1] < 3 or not table[0].is_unique or not table[0].str.isdigit().all():
        return
    targets = [_node_name(str(cell)) for cell in table[2]]
    network = nx.Graph(zip(table[1], targets, strict=True))
    # Equal numbers in the third column are more likely to be weights than the hub of a star.
    if len(set(targets)) > 1 and nx.is_connected(network) and not nx.number_of_selfloops(network):
        raise InputError(
            f"{place(table)}: the first column may hold nodes, or only number the rows. "
            "Add a header that says which, such as source,target,weight or row,source,target."
        )


def _node_pairs(table: pd.DataFrame, columns: Columns) -> list[tuple[str, str]]:
    """Return each row's source and target. Spellings of one name, such as "Bern" and "bern.", become the commonest."""
    rows = []
    for row, cells in enumerate(table[[columns["source"], columns["target"]]].to_numpy()):
        if any(pd.isna(cell) or _NO_VALUE.fullmatch(_node_name(cell)) for cell in cells):
            raise InputError(f"{place(table, row)} lacks a source or a target. Fill it in, or remove the row.")
        rows.append([_node_name(cell) for cell in cells])

    commonest: dict[str, str] = {}
    for spelling, _ in Counter(name for row in rows for name in row).most_common():
        commonest.setdefault(comparable(spelling), spelling)
    return [(commonest[comparable(source)], commonest[comparable(target)]) for source, target in rows]


def _node_name(cell: str) -> str:
    """Return a cell without invisible characters or a comment, and a whole number saved as "1.0" as "1"."""
    text = re.sub(r"[\x00-\x08\u200b\ufeff]", "", cell)
    text = re.sub(r"\s+# \D.*", "", text)  # "Router #2" is a name.
    if re.fullmatch(r"\d{1,9}\.0+|\d(\.\d+)?[eE]\+0\d", text):
        return f"{float(text):.0f}"
    return text


def _capacities(table: pd.DataFrame, columns: Columns) -> list[Any]:
    """Return the capacities as numbers, or as text where one has a unit in its own cell or in a column of units."""
    column = columns["capacity"]
    has_unit = table[column].astype("str").str.fullmatch(_CELL_WITH_UNIT, na=False)
    bare_numbers = table[[column]].mask(has_unit, axis=0)
    capacities: list[Any] = to_numbers(bare_numbers)[:, 0].tolist()
    units = table[columns["unit"]] if "unit" in columns else [""] * len(table)
    for row, (cell, unit) in enumerate(zip(table[column], units, strict=True)):
        if has_unit.iloc[row]:
            capacities[row] = cell.replace(table.attrs["decimal"], ".")
        elif capacities[row] > 0 and _UNIT_ALONE.fullmatch(str(unit)):
            capacities[row] = f"{capacities[row]:f} {unit}"
    return capacities
