"""JSON lines, or one JSON list of objects, as a table with a row for each object."""

import json
import re
from collections.abc import Hashable

import pandas as pd

from netanom.core.errors import InputError

_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*\{|\{.*\}[ \t\r]*(\n\s*\{|\s*\Z))")
"""How such a file begins, after any byte-order mark: with `[{`, or with a line `{...}` that is the only one or is
followed by another."""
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
    is_list = text.lstrip().startswith("[")
    records = []
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        try:
            if line.strip():
                records.append(json.loads(line))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, line {number} is not JSON ({error}). Correct or remove it.") from None
    if is_list:
        records = records[0]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'{name} holds JSON that is not a table. Give an object for each row, such as {{"a": 1}}.')

    columns: dict[Hashable, pd.Series] = {}
    for label, column in pd.DataFrame(records).items():
        if isinstance(records[0].get(label), dict):
            inner = pd.DataFrame([cell if isinstance(cell, dict) else {} for cell in column])
            columns |= {f"{label}.{key}": _typed(cells) for key, cells in inner.items()}
        else:
            columns[label] = _typed(column)
    return pd.DataFrame(columns)


def _typed(column: pd.Series) -> pd.Series:
    """Numbers where every cell is one, even in quotes, as in delimited text; else text, with empty cells as NaN."""
    if column.dtype.kind in "iufb":
        return column
    column = column.astype("str").replace("", None)
    try:
        return pd.to_numeric(column)
    except ValueError:
        return column
