"""The edge table: a row for each link, with source, target and optionally weight and capacity."""

import contextlib
import re
from collections import Counter
from typing import Any

import networkx as nx
import pandas as pd

from netanom.core.errors import InputError, listing
from netanom.core.words import comparable, simplified
from netanom.files.archives import natural
from netanom.files.tables.table import parse_table, place, to_numbers
from netanom.network.attributes import ALIASES
from netanom.network.formats.graphs import assemble
from netanom.network.graph import check_size

_END = "(node|router|device|end|site)"
_ROLES = {
    "source": rf"(source|src|from|origin|start)({_END}|id|name)?|{_END}[a1]|a{_END}?|u|x",
    "target": rf"(target|dst|dest|destination|to|sink)({_END}|id|name)?|{_END}[bz2]|[bz]{_END}?|v|y",
    "weight": rf"(link|isis)?({'|'.join(ALIASES['weight'])})s?",
    "capacity": rf"(link)?({'|'.join(ALIASES['capacity'])})(in)?([kmgt]?(bps|bits?s?|bs))?",
    "status": "|".join(ALIASES["status"]),
}
_TIME = re.compile(r"^\d{4}-\d\d-\d\d|(^|[ T])\d\d?:\d\d(:\d\d)?($|[ .Z+])")
_UNIT_IN_NAME = re.compile(r"[(\[](.+)[)\]]|[\s_]([kmgt]?b(?:ps|its?/s|/s))$|([kmgt]bps)$", re.I)


def read_edge_table(data: bytes, name: str) -> nx.MultiGraph:
    """A row stands for both directions unless the opposite one has a row of its own. Nodes are sorted.

    >>> sorted(read_edge_table(b"Source;Target;Weight\\nB;A;2,5\\n", "edges.csv").edges(data="weight"))
    [('A', 'B', 2.5), ('B', 'A', 2.5)]
    """
    table, columns = _parse(data, name)
    check_size(0, len(table) // 10, name)  # Parallel edges will merge.
    weights = to_numbers(table[[columns["weight"]]])[:, 0].tolist() if "weight" in columns else [None] * len(table)
    capacities = _capacities(table, columns["capacity"]) if "capacity" in columns else [None] * len(table)
    statuses = table[columns["status"]].tolist() if "status" in columns else [None] * len(table)
    pairs, edges = _ends(table, columns), []
    for row, pair in enumerate(pairs):
        given = {"weight": weights[row], "capacity": capacities[row], "status": statuses[row]}
        edges.append((*pair, given | {"place": place(table, row)}))
    listed = set(pairs)
    edges += [(b, a, attributes) for a, b, attributes in edges if (b, a) not in listed]
    nodes = sorted({end for pair in pairs for end in pair}, key=lambda node: (natural(node), node))
    graph = assemble(((node, {}) for node in nodes), edges, name, directed=True)
    if unused := [label for label in table.columns if label not in columns.values() and "weight" not in columns]:
        graph.graph["notes"] = [f"{name} has no weight column, only {listing(unused)}, so paths go by hop count."]
    if stated := _UNIT_IN_NAME.search(str(columns.get("capacity", ""))):
        graph.graph["capacity_unit"] = stated[stated.lastindex or 0]
    return graph


def is_edge_table(data: bytes, name: str) -> bool:
    """Whether a table lists links. A long table of traffic has sources and targets too, beside times."""
    try:
        table, columns = _parse(data, name)
    except InputError:
        return False
    if any(_TIME.search(str(cell)) for cell in table.iloc[:5, :2].to_numpy().ravel()):
        return False
    if isinstance(columns["source"], int):  # Without a header, only names tell it from traffic.
        return all(re.fullmatch(r"[^\W\d].*", str(cell)) for cell in table.iloc[:, :2].to_numpy().ravel())
    others = [label for label in table.columns if label not in columns.values()]
    return not any(re.search("time|date|value|demand|^bin", simplified(label)) for label in others)


def _parse(data: bytes, name: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table, with the ends of its links as text, and each role's column."""
    table = parse_table(data, name, header=False, text=True, pad=True)
    top = [_roles(row) for row in table.head(3).to_numpy().tolist()]  # Among names, a header does not stand out.
    with contextlib.suppress(InputError):
        table = parse_table(data, name, header=any(top) or None, text=True, pad=True)
    headed = not isinstance(table.columns, pd.RangeIndex)
    columns = _find_columns(table) if headed else {}
    if {"source", "target"} <= columns.keys():
        return parse_table(data, name, header=True, text=[columns["source"], columns["target"]], pad=True), columns
    if columns or data.startswith(b"PAR1") or not 2 <= table.shape[1] <= 4:
        found = f"the columns {listing(table.columns)}" if headed else f"{table.shape[1]} columns and no header"
        raise InputError(
            f"{name} is not a topology that netanom reads. An edge table needs the columns source and target, "
            f"and may have weight and capacity; this table has {found}."
        )
    table = parse_table(data, name, header=False, text=[0, 1], pad=True)
    _check_headerless(table)
    return table, dict(zip(_ROLES, table.columns.tolist(), strict=False))


def _ends(table: pd.DataFrame, columns: dict[str, Any]) -> list[tuple[str, str]]:
    """Each row's source and target. The spellings of one name, such as "Bern" and "bern.", give the commonest."""
    cells = table[[columns["source"], columns["target"]]].to_numpy().ravel()
    for at, cell in enumerate(cells):
        if pd.isna(cell) or re.fullmatch(r"(?i)nan|#?n/a|#.+!|[\s.]*", _spelling(cell)):
            raise InputError(f"{place(table, at // 2)} lacks a source or a target. Fill it in, or remove the row.")
    names = [_spelling(cell) for cell in cells]
    usual = {comparable(spelling): spelling for spelling, _ in reversed(Counter(names).most_common())}
    names = [usual[comparable(spelling)] for spelling in names]
    return list(zip(names[::2], names[1::2], strict=True))


def _spelling(cell: str) -> str:
    """A name without control characters; a whole number as a spreadsheet found it, before it became "1.0"."""
    text = re.sub(r"[\x00-\x08\u200b\ufeff]", "", cell)
    return f"{float(text):.0f}" if re.fullmatch(r"\d{1,9}\.0+|\d(\.\d+)?[eE]\+0\d", text) else text


def _word(label: object) -> str:
    return simplified(re.sub(r"[(\[].*", "", str(label)))


def _roles(labels: list[Any]) -> dict[str, list[Any]]:
    """The labels that could stand for each role, the role's own name before all others."""
    found = {role: [x for x in labels if re.fullmatch(pattern, _word(x))] for role, pattern in _ROLES.items()}
    return {role: [x for x in labels if _word(x) == role] or labels for role, labels in found.items() if labels}


def _find_columns(table: pd.DataFrame) -> dict[str, Any]:
    """Each role's column. Short names such as "a" count only where no row has them, as nodes would."""
    columns = {}
    for role, found in _roles(list(table.columns)).items():
        if len(found) > 1 and role in ("weight", "capacity"):
            raise InputError(f"{place(table)}: {listing(found)} could each be the {role}. Call one just {role}.")
        columns[role] = max(found, key=lambda label: len(_word(label)))
    cells = {str(cell).casefold() for cell in table.iloc[:, :2].to_numpy().ravel()}
    if any(str(label).casefold() in cells for label in table.columns[:2]):
        return {role: label for role, label in columns.items() if _word(label) == role}
    return columns


def _check_headerless(table: pd.DataFrame) -> None:
    """A first row whose ends occur nowhere else is a header with names that we do not know."""
    ends = [comparable(_spelling(str(cell))) for cell in table.iloc[:, :2].to_numpy().ravel()]
    if ends[2:] and not set(ends[:2]) & set(ends[2:]):
        raise InputError(
            f"{place(table, 0)}: {listing(table.iloc[0].dropna())} are neither known column names nor nodes "
            "of the other rows. Name the columns source, target, weight and capacity."
        )


def _capacities(table: pd.DataFrame, column: Any) -> list[Any]:
    """Numbers, or text where a cell has its own unit."""
    cells = table[column]
    with_unit = cells.astype("str").str.fullmatch(r"[\d.,]+\s*([kKmMgGtT]|[a-zA-Z]{2,}.*|[bB]/s)", na=False)
    numbers = to_numbers(table[[column]].mask(with_unit, axis=0))[:, 0]
    decimal = table.attrs["decimal"]
    triples = zip(cells, with_unit, numbers, strict=True)
    return [cell.replace(decimal, ".") if own else number for cell, own, number in triples]
