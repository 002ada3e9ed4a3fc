"""JSON lines, or one JSON list of objects, as a table with a row for each object."""

import json
import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from netanom.core.arrays import NUMERIC_KINDS
from netanom.core.errors import InputError

_OPENING = re.compile(
    rb"""
    (\xef\xbb\xbf)? \s*                               # Any byte-order mark and spaces, and then
    ( \[ \s* \{                                       # a list of objects,
    | \{ .* \} [ \t\r]* ( \n \s* \{ | \s* \Z )        # or an object on one line, before another or the end.
    )
    """,
    re.VERBOSE,
)
_GRAPH = re.compile(rb'"nodes"\s*:\s*\[')


def is_json_table(data: bytes) -> bool:
    """Whether text is JSON with an object for each row. A graph in JSON is not.

    >>> is_json_table(b'{"a": 1}\\n{"a": 2}'), is_json_table(b'{"nodes": [], "links": []}')
    (True, False)
    """
    opening = _OPENING.match(data)
    return opening is not None and not _GRAPH.search(opening[0])


def parse_json(text: str, name: str) -> pd.DataFrame:
    """The objects as rows. The fields of an inner object become columns such as "host.name", and lists become text."""
    if text.lstrip().startswith("["):
        records = _load(text, name, line_number=1)
    else:
        numbered_lines = enumerate(text.split("\n"), start=1)
        records = [_load(line, name, number) for number, line in numbered_lines if line.strip()]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'{name} holds JSON that is not a table. Give an object for each row, such as {{"a": 1}}.')

    columns: dict[Hashable, pd.Series] = {}
    for label, column in pd.DataFrame(records).items():
        if isinstance(records[0].get(label), dict):
            inner = pd.DataFrame([cell if isinstance(cell, dict) else {} for cell in column])
            columns |= {f"{label}.{key}": _as_numbers_or_text(cells) for key, cells in inner.items()}
        else:
            columns[label] = _as_numbers_or_text(column)
    return pd.DataFrame(columns)


def _load(text: str, name: str, line_number: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}, line {line_number} is not JSON ({error}). Correct or remove it.") from None


def _as_numbers_or_text(column: pd.Series) -> pd.Series:
    """Numbers where every cell is one, even in quotes, as in delimited text; else text, with empty cells as NaN."""
    if column.dtype.kind in NUMERIC_KINDS:
        return column
    column = column.astype("str").replace("", None)
    try:
        return pd.to_numeric(column)
    except ValueError:
        return column
