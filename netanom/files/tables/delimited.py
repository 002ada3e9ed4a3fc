"""The last step in reading delimited text: its rows of data become columns of numbers or of text.

The CSV parser of Apache Arrow does the work, but it reads only plain numbers. So a column with cells such as "1.234,5"
is read as text first, and converted afterwards. The *decimal mark* is the point or the comma before a fraction.
"""

import re
from collections.abc import Container
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from netanom.core.errors import InputError
from netanom.files.tables.layout import Layout, commonest, equalise_widths, trimmed_length
from netanom.files.tables.numerals import MISSING, decimal_mark, is_number, parse_numbers

_TEXT = pa.large_string()
_NOT_FOR_ARROW = re.compile(r":|.[-/x].*[-/]|^0x|^\d{16,}$")
"""Cells that Arrow would turn into times ("10:05", "2024-03-01"), read as hexadecimal ("0x1F") or round (16 digits)."""
_NO_MARK = "\x7f"
"""As Arrow's decimal point, this leaves every number that has a point or a comma as text."""
_MIN_BLOCK_BYTES = 2**20
_MAX_BLOCK_BYTES = 2**30
_ROWS_PER_BLOCK = 700
"""Arrow reads in blocks that hold this many of the longest rows, within those sizes. Fewer make a wide table slow."""
_BLOCKS_FOR_THREADS = 8
"""A file of more blocks than this is read in several threads."""
_CELLS_FOR_TYPE = 5
"""The first cells of a column that show whether it may hold numbers."""
_CELLS_FOR_DECIMAL = 1000
"""The most cells from which the decimal mark is inferred."""
_QUOTED_CHARACTERS = 200
"""How much of Arrow's own error a message repeats."""


def parse_rows(layout: Layout, name: str, text: Container[int], pad: bool, trim: bool) -> tuple[list[Any], str]:
    """The columns of a table, as numbers where all their cells are, and its decimal mark.

    Args:
        layout: The rows, without their header.
        name: The file's name, for messages.
        text: The positions of the columns that stay text.
        pad: Whether a row may stop short of the last columns.
        trim: Whether spaces around text are removed.

    Returns:
        An Arrow array for each column, with an entry for each row; and "." or ",".
    """
    typical_rows = layout.typical_rows
    n_named = trimmed_length(layout.names or [])
    if not typical_rows:
        return [pa.array([], _TEXT) for _ in range(n_named)], "."
    usual_width = max(n_named, commonest(map(len, typical_rows)))

    cells = []  # Those that may be numbers, each with the position of its column.
    for row in typical_rows:
        cells += [(position, cell) for position, cell in enumerate(row) if position not in text]
    decimal = decimal_mark(cell for _, cell in cells)
    if decimal is None and layout.separator == "," and not layout.matching('"').any():
        decimal = "."  # A decimal comma between commas would need quotes.
    with_fraction = re.compile(rf"-?\d+[{decimal or _NO_MARK}]\d+([eE][-+]?\d+)?")
    floats = {position for position, cell in cells if with_fraction.fullmatch(cell)}
    forced_text = {position for position, cell in cells if position not in floats and _NOT_FOR_ARROW.search(cell)}

    def parse(width: int) -> list[Any]:
        text_types = {position: _TEXT for position in range(width) if position in forced_text or position in text}
        float_types = dict.fromkeys(floats, pa.float64())
        # Arrow is up to three times as fast if it need not infer types. That fails if a later cell is not a float.
        with suppress(pa.ArrowInvalid):
            return _read_csv(layout, width, text_types | float_types, decimal, trim)
        return _read_csv(layout, width, text_types, decimal, trim)

    try:
        columns = parse(usual_width)
    except pa.ArrowInvalid:  # Some row has another number of cells.
        try:
            columns = parse(equalise_widths(layout, name, pad))
        except pa.ArrowInvalid as error:
            raise InputError(f"{name} is not a table ({str(error)[:_QUOTED_CHARACTERS]}). Check its quotes.") from None
    if layout.names is not None:
        beyond_header = columns[len(layout.names) :]
        if any(map(holds_values, beyond_header)):
            equalise_widths(layout, name, pad)  # It raises an error that names the line that is too long.

    # Numbers are still text if they have thousands separators, or if the decimal mark was not known above.
    unparsed = [position for position, column in enumerate(columns) if position not in text and _may_be_numbers(column)]
    decimal = decimal or _infer_decimal([columns[position] for position in unparsed], layout, name)
    for position in unparsed:
        numbers = parse_numbers(columns[position], decimal)
        if numbers is not None:
            columns[position] = numbers
    return columns, decimal


def holds_values(column: Any) -> bool:
    """Whether any cell of an Arrow column is not empty."""
    return bool(column.null_count < len(column))


def _read_csv(layout: Layout, width: int, types: dict[int, Any], decimal: str | None, trim: bool) -> list[Any]:
    """Parse the rows into `width` columns with Arrow, which infers the type at each position that `types` lacks."""
    rows = layout.rows
    # An Arrow array of text keeps all the rows' bytes end to end, and the offset at which each row starts. Those bytes
    # are a CSV file already, so they are parsed without a copy. A slice of an array shares the buffers of the whole.
    _, offset_buffer, byte_buffer = rows.buffers()
    all_offsets = np.frombuffer(offset_buffer, np.int64)
    offsets = all_offsets[rows.offset : rows.offset + len(rows) + 1]
    data = byte_buffer[offsets[0] : offsets[-1]]

    longest_row = int(np.diff(offsets).max())
    block_bytes = min(max(_MIN_BLOCK_BYTES, _ROWS_PER_BLOCK * longest_row), _MAX_BLOCK_BYTES)
    lines_spanned = layout.lines[-1] - layout.lines[0] + 1
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(
            column_names=list(map(str, range(width))),
            use_threads=len(data) > _BLOCKS_FOR_THREADS * block_bytes,
            block_size=block_bytes,
        ),
        csv.ParseOptions(delimiter=layout.separator, newlines_in_values=lines_spanned > len(rows)),
        csv.ConvertOptions(
            check_utf8=False,
            column_types={str(position): kind for position, kind in types.items()},
            null_values=MISSING,
            true_values=[],
            false_values=[],
            decimal_point=decimal or _NO_MARK,
        ),
    )
    if len(table) != len(rows):
        raise pa.ArrowInvalid("a quote is never closed")
    return [_tidy(column, trim) for column in table.columns]


def _tidy(column: Any, trim: bool) -> Any:
    """Return a parsed column as numbers, or else as text in which an empty cell is null."""
    if pa.types.is_null(column.type):
        return column.cast(pa.float64())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column
    column = column.cast(_TEXT)
    if trim:
        column = pc.utf8_trim_whitespace(column)
    empty = pc.equal(pc.binary_length(column), 0)
    if pc.any(empty).as_py():
        return pc.if_else(empty, None, column)
    return column


def _may_be_numbers(column: Any) -> bool:
    if column.type != _TEXT:
        return False
    cells = [cell for cell in column[:_CELLS_FOR_TYPE].to_pylist() if cell is not None]
    return not cells or any(cell in MISSING or is_number(cell) for cell in cells)


def _infer_decimal(columns: list[Any], layout: Layout, name: str) -> str:
    """The mark that the numbers in these columns of text need, where the first rows do not show it."""
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks], _TEXT)
    is_ambiguous = pc.match_substring_regex(cells, r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")  # 1,234 can be read both ways.
    has_mark = pc.match_substring_regex(cells, r"^[^a-df-zA-DF-Z]*[.,]")  # No letter but an exponent's e precedes it.
    unambiguous = cells.filter(pc.and_not(has_mark, is_ambiguous))
    decimal = decimal_mark(unambiguous[:_CELLS_FOR_DECIMAL].to_pylist())
    if decimal:
        return decimal

    # No cell settles the mark. It is then the point, unless a cell has a mark that the separator leaves in doubt.
    for mark in _doubtful_marks(layout.separator):
        is_doubtful = pc.and_(is_ambiguous, pc.match_substring(cells, mark))
        first = pc.index(is_doubtful, True).as_py()  # -1 if there is none.
        if first >= 0:
            row = first % len(layout.lines)  # `cells` has the columns end to end.
            raise InputError(
                f'{name}, line {layout.lines[row]}: "{cells[first]}" could have a decimal '
                f"{'comma' if mark == ',' else 'point'} or a thousands separator. Save the file comma-separated, "
                "with decimal points and no thousands separators."
            )
    return "."


def _doubtful_marks(separator: str) -> list[str]:
    """The marks that could start a fraction or separate thousands, in a file with this separator."""
    if separator == ",":  # Such a file has decimal points.
        return []
    if separator == ";":  # Such a file often has decimal commas, and so "1.234" may be a whole number.
        return [".", ","]
    return [","]
