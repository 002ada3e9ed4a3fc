"""Tables as people save them: delimited text, Excel, Parquet, JSON lines or a DataFrame.

A table is a DataFrame whose index is each row's place in the user's file. Its columns are names, or the integers from
0 where the file has no header. Its `attrs` say the rest:

- `name`: what messages call the file.
- `row`: what messages call its rows, such as "line".
- `separator` and `decimal`: the character between cells, and the one before a fraction.
- `notes`: the titles and comments above it.
- `header_rows`: the rows of a header that has several, each as a cell for every column.
- `empty_lines`: the lines that hold separators alone.
- `header`, only where `read_table` was given `records=True`: the names as typed, or None.
"""

import csv
import sys
import warnings
from collections.abc import Collection, Container
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netanom.core.arrays import NUMERIC_KINDS, Floats
from netanom.core.errors import InputError
from netanom.files.archives import PARQUET, ZIP
from netanom.files.csv_output import unescape_formula
from netanom.files.tables.delimited import holds_values, parse_rows
from netanom.files.tables.header import column_names, take_header
from netanom.files.tables.json_lines import is_json_table, parse_json
from netanom.files.tables.layout import Layout, split_rows
from netanom.files.tables.numerals import MISSING, is_number, parse_numbers
from netanom.files.tables.workbooks import Sheet, only_sheet, read_sheets
from netanom.files.text import MAX_BYTES, as_utf8, read_bytes

_EARLIEST_UNIX_TIME = 9e8
"""An index of whole numbers above this, which is in 1998, holds times and not row numbers."""
_QUOTED_CHARACTERS = 60
"""How much of a cell a message repeats."""
_BYTES_PER_CELL = 8
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
"""How an .xls file or an encrypted workbook begins."""
_NOT_PLAIN = ("mixed", "mixed-integer", "bytes", "unknown-array")
"""What pandas' `infer_dtype` calls a column that holds lists, dicts, bytes or cells of several types."""


def read_table(
    source: Path | str | pd.DataFrame,
    *,
    header: bool | None = None,
    text: bool | Collection[str | int] = (),
    pad: bool = False,
    records: bool = False,
) -> pd.DataFrame:
    """The table in a file, plain or compressed, or a DataFrame in the same form.

    Args:
        source: A path or a DataFrame.
        header: Whether there is one, where the caller knows.
        text: The columns, in any letter case or by position, that stay text although they look like numbers. True
            keeps them all.
        pad: Whether a row may stop short of the last columns.
        records: For tables whose rows go back to the user. A row may then begin with "#", columns may share a name
            (the later ones become "x.1", "x.2"), and with `text=True` cells are not trimmed.

    Returns:
        Columns of numbers as numbers, however they were written, and others as trimmed text. An empty cell is NaN.
    """
    if isinstance(source, pd.DataFrame):
        return from_frame(source, "the DataFrame", text, records)
    return parse_table(read_bytes(source), str(source), header=header, text=text, pad=pad, records=records)


def parse_table(
    data: bytes | Sheet,
    name: str,
    *,
    header: bool | None = None,
    text: bool | Collection[str | int] = (),
    pad: bool = False,
    records: bool = False,
) -> pd.DataFrame:
    """`read_table` for a file's bytes, or for one sheet of a workbook.

    Args:
        data: The bytes or the sheet.
        name: What messages call it.
        header: As for `read_table`.
        text: As for `read_table`.
        pad: As for `read_table`.
        records: As for `read_table`.

    >>> table = parse_table(b"Links\\n\\nlink;load;\\nA>B;1.234,5;\\nB>A;0,5;\\n", "loads.csv")
    >>> table["load"].to_dict()
    {4: 1234.5, 5: 0.5}
    """
    if isinstance(data, bytes) and data.startswith(ZIP):
        data = only_sheet(read_sheets(data, name), name)
    if isinstance(data, Sheet):
        if data.uncomputed:
            raise InputError(
                f"{name}: the formula in cell {data.uncomputed} has no saved result. "
                "Open the workbook in a spreadsheet program and save it, or write the values themselves."
            )
        return _parse_delimited(
            data.text.encode(), name, separator=",", header=header, text=text, pad=True, records=records
        )
    if data.startswith(PARQUET):
        return from_frame(_read_parquet(data, name), name, text, records)
    if data.startswith(_OLD_WORKBOOK):
        raise InputError(f"{name} is an old or password-protected workbook. Save it as .xlsx or CSV.")
    data = as_utf8(data, name)
    if not is_json_table(data):
        return _parse_delimited(data, name, separator=None, header=header, text=text, pad=pad, records=records)
    table = from_frame(parse_json(data.decode(), name), name, text, records)
    table.index += 1
    table.attrs["row"] = "record"
    return table


def _parse_delimited(
    data: bytes,
    name: str,
    *,
    separator: str | None,
    header: bool | None,
    text: bool | Collection[str | int],
    pad: bool,
    records: bool,
) -> pd.DataFrame:
    """The table in delimited UTF-8 text. Only the text of a sheet comes with its `separator`."""
    keeps_spaces = records and text is True
    try:
        layout = split_rows(data, name, separator, records)
        take_header(layout, header)
        names = column_names(layout)
        columns, decimal = parse_rows(layout, name, _text_positions(names, text), pad, trim=not keeps_spaces)
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}). Look for a quote that is never closed.") from None

    names += [""] * (len(columns) - len(names))
    # Columns with neither a name nor a value are dropped.
    kept = [position for position, column in enumerate(columns) if names[position] or holds_values(column)]
    if layout.names is None:
        if kept:  # Columns are known by position, so the empty ones between others stay.
            kept = list(range(kept[0], kept[-1] + 1))
        labels: Any = pd.RangeIndex(len(kept))
    else:
        headings = [unescape_formula(names[position]) or f"column {position + 1}" for position in kept]
        labels = _distinct_names(headings, name, number_repeats=records)

    arrow_table = pa.table([columns[position] for position in kept], names=list(map(str, kept)))
    # The largest counters need all 64 bits, also in a column with gaps.
    pandas_types = {pa.uint64(): pd.UInt64Dtype()}
    frame = arrow_table.to_pandas(types_mapper=pandas_types.get, use_threads=False)
    frame.columns = labels
    frame.index = pd.Index(layout.lines[: len(frame)], dtype=np.int64)
    frame.attrs = {
        "name": name,
        "row": "row" if separator else "line",  # A sheet has rows, and a text file has lines.
        "separator": layout.separator,
        "decimal": decimal,
        "notes": layout.notes,
        "header_rows": _header_rows_by_label(layout, labels, kept),
        "empty_lines": layout.empty_lines,
    }
    if records:  # pandas copies attrs at every step, which is slow for a wide table.
        frame.attrs["header"] = None
        if layout.names is not None:
            frame.attrs["header"] = [names[position] for position in kept]
    return frame


def _header_rows_by_label(layout: Layout, labels: Collection[Any], positions: list[int]) -> list[dict[Any, str]]:
    """Each row of a header that has several, as its cell for each column. `positions` are those of the `labels`."""
    if len(layout.header_rows) < 2:
        return []
    columns = list(zip(labels, positions, strict=True))
    rows = []
    for cells in layout.header_rows:
        rows.append({label: cells[position] for label, position in columns if position < len(cells)})
    return rows


def from_frame(
    frame: pd.DataFrame, name: str, text: bool | Collection[str | int] = (), records: bool = False
) -> pd.DataFrame:
    """A DataFrame as a table. Its index becomes columns, unless it only numbers the rows.

    A cell that holds a list or the like becomes text, as it would in a CSV file.

    Args:
        frame: The DataFrame, which is not changed.
        name: What messages call it.
        text: As for `read_table`.
        records: As for `read_table`.
    """
    labels = frame.columns.tolist()
    is_numbered = labels == list(range(len(labels)))
    frame = frame.set_axis([_joined_levels(label) for label in labels], axis=1)
    if not _only_numbers_rows(frame.index):
        with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):  # Over 100 columns.
            frame = frame.reset_index(allow_duplicates=True)

    headings = [str(label) for label in frame.columns.tolist()]
    names = _distinct_names([heading.strip() for heading in headings], name, number_repeats=records)
    frame = frame.set_axis(pd.RangeIndex(len(names)) if is_numbered else names, axis=1)
    frame = frame.reset_index(drop=True)
    text_positions = _text_positions(names, text)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and pd.api.types.infer_dtype(frame.iloc[:, position]) in _NOT_PLAIN:
            frame.isetitem(position, frame.iloc[:, position].map(_as_plain_cell))
        if position in text_positions:
            frame.isetitem(position, frame.iloc[:, position].astype("str"))
    frame.attrs = {
        "name": name,
        "row": "row",
        "separator": ",",
        "decimal": ".",
        "notes": [],
        "header_rows": [],
        "empty_lines": [],
    }
    if records:
        frame.attrs["header"] = None if is_numbered else headings
    return frame


def _joined_levels(label: Any) -> str:
    """A column's label as text. One of several levels, such as ("eth0", "in"), becomes "eth0 in"."""
    if isinstance(label, tuple):
        return " ".join(map(str, label))
    return str(label)


def _only_numbers_rows(index: pd.Index) -> bool:
    """Whether an index has no name, and holds whole numbers that are too small to be times."""
    is_named = any(level is not None for level in index.names)
    if is_named or index.dtype.kind not in "iu":
        return False
    holds_times = index.min() > _EARLIEST_UNIX_TIME
    return not holds_times


def _as_plain_cell(cell: Any) -> Any:
    """A cell that holds bytes or several values as text, and any other as it is."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if pd.api.types.is_list_like(cell):
        return str(cell)
    return cell


def place(table: pd.DataFrame, row: int | None = None, column: str | int | None = None) -> str:
    """Where a cell is, for a message.

    Args:
        table: A table from `read_table` or `from_frame`.
        row: A position in it, counted from 0.
        column: One of its labels.
    """
    parts = [table.attrs.get("name", "the table")]
    if row is not None:
        parts.append(f"{table.attrs.get('row', 'row')} {table.index[row]}")
    if column is not None:
        parts.append(f"column {column_name(table, column)}")
    return ", ".join(parts)


def column_name(table: pd.DataFrame, column: str | int) -> str:
    """A column as its user would name it. Unnamed columns count from 1 in a file, and from 0 in a DataFrame."""
    if isinstance(column, str):
        return f'"{column}"'
    if table.attrs.get("name") == "the DataFrame":
        return str(column)
    return str(column + 1)


def places_of(table: pd.DataFrame) -> pd.DataFrame:
    """What `place` needs of a table, without its cells."""
    places = pd.DataFrame(index=table.index)
    places.attrs = table.attrs
    return places


def text_columns(table: pd.DataFrame) -> list[Any]:
    """The labels of the columns whose type is not a number."""
    dtypes = zip(table.columns.tolist(), table.dtypes.tolist(), strict=True)
    return [label for label, dtype in dtypes if dtype.kind not in NUMERIC_KINDS]


def to_numbers(table: pd.DataFrame) -> Floats:
    """Rows x columns, NaN where a cell is empty. A cell that is not a number is an error that names it."""
    text_labels = text_columns(table)
    if text_labels:
        table = table.copy(deep=False)
    decimal = table.attrs.get("decimal", ".")
    for label in text_labels:
        cells = pc.utf8_trim_whitespace(pa.array(table[label].astype("str"), pa.string()))
        numbers = parse_numbers(cells, decimal)
        if numbers is None:
            _refuse_first_word(table, label, cells.to_pylist(), decimal)
        table[label] = numbers.to_numpy(zero_copy_only=False)
    return table.to_numpy(float)


def _refuse_first_word(table: pd.DataFrame, label: str | int, cells: list[str | None], decimal: str) -> None:
    """Raise an error that names the first of a column's cells that is neither empty nor a number."""
    for row, cell in enumerate(cells):
        if cell is None or cell in MISSING or is_number(cell, decimal):
            continue
        advice = "Correct it, or leave it empty."
        if is_number(cell):
            advice = "Use one decimal mark throughout."
        elif cell.endswith("%"):
            advice = "Give amounts in place of percentages."
        raise InputError(f'{place(table, row, label)}: "{cell[:_QUOTED_CHARACTERS]}" is not a number. {advice}')


def _read_parquet(data: bytes, name: str) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        if _BYTES_PER_CELL * file.metadata.num_rows * file.metadata.num_columns > MAX_BYTES:
            raise InputError(f"{name} expands past the limit of {MAX_BYTES >> 30} GiB. Split it by time.")
        return file.read().to_pandas()
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Save or copy it again.") from None


def _distinct_names(headings: list[str], name: str, number_repeats: bool) -> list[str]:
    """Column names that differ. With `number_repeats` a second "x" becomes "x.1"; otherwise it is an error."""
    distinct = []
    taken = set(headings)
    next_number: dict[str, int] = {}
    for heading in headings:
        if heading not in next_number:
            distinct.append(heading)
            next_number[heading] = 1
            continue
        if not number_repeats:
            raise InputError(f'{name} has more than one column named "{heading}". Rename or remove one.')
        number = next_number[heading]
        while f"{heading}.{number}" in taken:
            number += 1
        distinct.append(f"{heading}.{number}")
        next_number[heading] = number + 1
    return distinct


def _text_positions(names: list[str], text: bool | Collection[str | int]) -> Container[int]:
    """The positions of the columns that stay text."""
    if text is True:
        return range(sys.maxsize)  # Every position, also beyond the names.
    if text is False:
        return ()
    wanted = {label.strip().casefold() for label in text if isinstance(label, str)}
    named = {position for position, name in enumerate(names) if unescape_formula(name).casefold() in wanted}
    return named | {label for label in text if isinstance(label, int)}
