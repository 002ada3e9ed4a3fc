"""Delimited text as typed Arrow columns.

Below its first rows, a long file is usually regular, and goes to Arrow as it is. Where that fails, each line is
looked at first. Both ways give the same table.
"""

from collections import Counter
from collections.abc import Callable, Container
from contextlib import suppress
from csv import Error as CsvError
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from netanom.core.errors import InputError
from netanom.files.tables.decimal_marks import infer_decimal
from netanom.files.tables.header import take_header
from netanom.files.tables.layout import SAMPLE, Layout, filled, split_rows, square
from netanom.files.tables.numerals import MISSING, decimal_mark, is_number, parse_numbers
from netanom.files.text import unix_lines

MAX_LINES = 50_000_000
"""The most lines that are looked at one by one. A regular file is limited by its size alone."""

_BLOCK = 2**20
"""About how many bytes of a narrow table are parsed at a time."""
_EXACT_DIGITS = 15
"""Whole numbers with more digits than this do not fit a float."""
_TOP = SAMPLE + 20
_TEXT = pa.large_string()


class Parsed(NamedTuple):
    layout: Layout
    columns: list[Any]
    """Numbers where all of a column's cells are, else text."""
    decimal: str


def parse_delimited(
    data: bytes,
    name: str,
    header: bool | None,
    text: Callable[[Layout], Container[int]],
    pad: bool,
    separator: str | None = None,
) -> Parsed:
    """The table in UTF-8 `data`. `text` gives the positions of the columns that stay text."""
    starts = [0]
    while len(starts) <= _TOP and (end := data.find(b"\n", starts[-1]) + 1):
        starts.append(end)
    if len(starts) > _TOP:
        with suppress(InputError, pa.ArrowInvalid):
            top = _find_table(data[: starts[-1]], name, header, separator)
            if parsed := _parse_regular(data, starts, top, text(top)):
                return parsed
    if data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n") > MAX_LINES:
        raise InputError(f"{name} has irregular rows and over {MAX_LINES:,} lines, the limit. Split it by time.")
    layout = _find_table(data, name, header, separator)
    return Parsed(layout, *_parse_rows(layout, name, text(layout), pad))


def _find_table(data: bytes, name: str, header: bool | None, separator: str | None) -> Layout:
    try:
        layout = split_rows(unix_lines(data.decode()), name, separator)
        take_header(layout, header)
    except CsvError as error:
        raise InputError(f"{name} is not a table ({error}). Look for a quote that is never closed.") from None
    return layout


def _parse_regular(data: bytes, starts: list[int], top: Layout, text: Container[int]) -> Parsed | None:
    """The table, if every line from the first row on is a row like it."""
    if (
        len(top.rows) < SAMPLE
        or top.lines[-1] != _TOP
        or (top.names and is_number(top.names[-1]) and _again(data, starts, top))
    ):
        return None
    start, end = starts[top.lines[0] - 1], len(data) - len(data[-999:]) + len(data[-999:].rstrip(b"\r\n"))
    if data.find(b"#", start) >= 0 or (top.separator == " " and data.find(b"\t", start) >= 0):
        return None
    first, probes = data[start : starts[top.lines[0]]].decode().rstrip("\r\n"), top.probes
    width = len(probes[0])
    # Spaces at the ends of lines make empty columns.
    left, right = (first.startswith(" "), first.endswith(" ")) if top.separator == " " else (False, False)
    if first[left : len(first) - right] != top.rows[0] or width != len(top.names or probes[0]):
        return None
    types, decimal = _types(probes, text)
    body = memoryview(data)[start:end]
    quoted = data.find(b'"', start) >= 0
    shifted = {at + left: kind for at, kind in types.items()}
    columns = _arrow(body, top.separator, left + width + right, shifted, decimal or ".", quoted, len(first))
    margins, columns = columns[:left] + columns[left + width :], columns[left : left + width]
    codes = np.frombuffer(body, np.uint8)
    lines = 1 + sum(np.count_nonzero(codes[at : at + _BLOCK] == 10) for at in range(0, len(codes), _BLOCK))
    numbers = [column for at, column in enumerate(columns) if types.get(at) != _TEXT]
    regular = (
        len(columns[0]) == lines
        and all(column.null_count == lines for column in margins)
        and all(column.type in (pa.float64(), pa.int64()) for column in numbers)
        and not any(_may_be_numbers(columns[at]) for at, kind in types.items() if kind == _TEXT and at not in text)
        and not (decimal is None and top.separator == ";" and any(c.type == pa.float64() for c in numbers))
        # No row is blank, and the last is no footnote.
        and any(column.null_count == 0 for column in columns)
        and any(column[-1].is_valid for column in numbers)
        and not (top.separator == " " and any(column.null_count for column in columns))
    )
    if not regular:
        return None
    top.lines = range(top.lines[0], top.lines[0] + lines)
    return Parsed(top, columns, decimal or ".")


def _again(data: bytes, starts: list[int], top: Layout) -> bool:
    """Whether the line above the first row comes again."""
    first = top.lines[0] - 1
    return data.find(data[starts[first - 1] : starts[first]], starts[first]) >= 0


def _parse_rows(layout: Layout, name: str, text: Container[int], pad: bool) -> tuple[list[Any], str]:
    probes, named = layout.probes, filled(layout.names or [])
    if not probes:
        return [pa.array([], _TEXT) for _ in range(named)], "."
    width = max(named, Counter(map(len, probes)).most_common(1)[0][0])
    types, shown = _types(probes, text)
    decimal = shown or infer_decimal(layout, name, text)

    def parse() -> list[Any]:
        data, longest = "\n".join([*layout.rows, ""]).encode(), max(map(len, layout.rows))
        words = {at: _TEXT for at in range(width) if at in text or types.get(at) == _TEXT}
        columns = _arrow(data, layout.separator, width, words, decimal, b'"' in data, longest)
        if len(columns[0]) != len(layout.rows):
            raise pa.ArrowInvalid("a quote is never closed")
        if dates := {at: _TEXT for at, column in enumerate(columns) if pa.types.is_temporal(column.type)}:
            columns = _arrow(data, layout.separator, width, words | dates, decimal, b'"' in data, longest)
        return columns

    try:
        columns = parse()
    except pa.ArrowInvalid:
        width = square(layout, name, pad)
        try:
            columns = parse()
        except pa.ArrowInvalid as error:
            raise InputError(f"{name} is not a table ({str(error)[:200]}). Check its quotes.") from None
    if layout.names is not None and any(c.null_count < len(c) for c in columns[len(layout.names) :]):
        square(layout, name, pad)  # It names the line that is longer than the header.
    for at, column in enumerate(columns):
        if at not in text and _may_be_numbers(column) and (numbers := parse_numbers(column, decimal)) is not None:
            columns[at] = numbers
    return columns, decimal


def _types(probes: list[list[str]], text: Container[int]) -> tuple[dict[int, Any], str | None]:
    """The columns that these rows show to be text or real numbers, and the decimal mark if they show it."""
    types = {}
    marked: list[str] = []
    for at, cells in enumerate(zip(*probes, strict=False)):
        whole = "".join(cells)
        if at in text or (whole.isdigit() and max(map(len, cells)) > _EXACT_DIGITS):
            types[at] = _TEXT
        elif not whole.isdigit():
            marked += cells
            odd = [cell for cell in cells if cell not in MISSING and not cell.lstrip("-").isdigit()]
            if odd or any(len(cell) > _EXACT_DIGITS for cell in cells):
                types[at] = pa.float64() if odd and is_number(odd[0]) else _TEXT
    return types, decimal_mark(marked)


def _arrow(
    data: bytes | memoryview, separator: str, width: int, types: dict[int, Any], decimal: str, quoted: bool, row: int
) -> list[Any]:
    """`row` is about the length of a row. Each block must hold many, or wide tables are slow."""
    keys, block = list(map(str, range(width))), min(max(_BLOCK, 700 * row), 2**30)
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        csv.ReadOptions(column_names=keys, use_threads=len(data) > 8 * block, block_size=block),
        csv.ParseOptions(delimiter=separator, quote_char=quoted and '"', newlines_in_values=quoted),
        csv.ConvertOptions(
            check_utf8=False,
            column_types={keys[at]: kind for at, kind in types.items() if at < width},
            null_values=MISSING,
            true_values=[],
            false_values=[],
            decimal_point=decimal,
        ),
    )
    return [_tidy(column, kind) for column, kind in zip(table.columns, table.schema.types, strict=True)]


def _tidy(column: Any, kind: Any) -> Any:
    if pa.types.is_null(kind):
        return column.cast(pa.float64())
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        return column
    column = column.cast(_TEXT)
    if all(map(_is_trim, column.chunks)):
        return column
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, ""), None, column)


def _is_trim(chunk: Any) -> bool:
    """Whether every cell begins and ends with a visible ASCII character, which is quicker to see than to ensure."""
    offsets = np.frombuffer(chunk.buffers()[1], np.int64, len(chunk) + 1)
    if not (offsets[1:] > offsets[:-1]).all():
        return False
    codes = np.frombuffer(chunk.buffers()[2], np.int8)
    return not len(chunk) or min(codes.take(offsets[:-1]).min(), codes.take(offsets[1:] - 1).min()) > ord(" ")


def _may_be_numbers(column: Any) -> bool:
    if column.type != _TEXT:
        return False
    cells = [cell for cell in column[:5].to_pylist() if cell is not None]
    return not cells or any(cell in MISSING or is_number(cell) for cell in cells)
