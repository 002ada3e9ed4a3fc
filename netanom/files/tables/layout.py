"""The first step in reading delimited text: find its separator, and split it into rows.

The result is a `Layout`, from which `header` then takes the header, and whose rows `delimited` parses. A *row* is one
line, or several where a quoted cell holds a line break.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netanom.core.arrays import Bools, Ints
from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.files.tables.numerals import MISSING, is_number

MAX_COLUMNS = 1_000_000
MAX_LINES = 100_000_000

TOP_ROWS = 40
"""How many rows at the top decide the layout."""
_TYPICAL_ROWS = 4
"""How many of those show what each column holds."""
_COMMENT_MARGIN = 3
"""Lines such as "#1" are rows, not comments, if they outnumber the other lines by more than this."""
_LINE_WITH_CONTENT = re.compile(rb"(?m)^[ \t]*+(?P<content>[^#\n].*)")
"""A line that is neither blank nor a comment."""
_QUOTED_TEXT = re.compile(rb'"[^"]*"')


@dataclass
class Layout:
    """A table's rows as text, with the line on which each starts."""

    separator: str
    rows: Any
    """An Arrow array of text. Each row keeps its line break, so that the array's buffer is a CSV file."""
    lines: Ints
    """For each row, the number of its first line in the file, counted from 1."""
    names: list[str] | None = None
    """The columns' names, once `take_header` has found them."""
    notes: list[str] = field(default_factory=list)
    """Titles and comments above the table."""
    header_rows: list[list[str]] = field(default_factory=list)
    """Every row of the header: the names, and any row of groups or units."""
    empty_lines: list[int] = field(default_factory=list)
    """Lines below the header that hold separators alone."""

    def cells(self, row: str) -> list[str]:
        """A row's cells, trimmed."""
        if '"' in row:
            return list(map(str.strip, next(csv.reader([row], delimiter=self.separator))))
        return list(map(str.strip, row.split(self.separator)))

    def cells_of(self, rows: slice) -> list[list[str]]:
        """The cells of some rows."""
        return [self.cells(row) for row in self.rows[rows].to_pylist()]

    @property
    def typical_rows(self) -> list[list[str]]:
        """The cells of a few rows that show what the data looks like. The last top rows are least likely titles."""
        end = min(len(self.rows), TOP_ROWS)
        start = max(end - _TYPICAL_ROWS, 0)
        return self.cells_of(slice(start, end))

    def keep(self, rows: slice | Bools) -> None:
        """Remove all but these rows. A slice copies nothing."""
        self.lines = self.lines[rows]
        if isinstance(rows, slice):
            self.rows = self.rows[rows]
        elif not rows.all():
            self.rows = self.rows.filter(rows)

    def matching(self, pattern: str) -> Bools:
        """The rows in which a regular expression is found."""
        return pc.match_substring_regex(self.rows, pattern).to_numpy(zero_copy_only=False)


def split_rows(data: bytes, name: str, separator: str | None = None, records: bool = False) -> Layout:
    """The rows of a text, titles and header included. Blank rows and comments are set aside.

    Args:
        data: The text in UTF-8.
        name: The file's name, for messages.
        separator: What separates cells, if the caller knows.
        records: Whether a row of data may begin with "#".
    """
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.endswith(b"\n"):
        data += b"\n"
    declared = re.match(rb'"?sep=([!-~\t])"? *(?=\n)', data)  # A first line such as "sep=;", which Excel reads.
    if declared:
        separator = declared[1].decode()
        data = data[declared.end() :]
    separator = separator or _find_separator(data)
    layout = _split_at_line_breaks(_without_padding(data, separator), separator, name)
    # A row is blank if it holds only spaces, quotes, separators or a rule such as "-----" or "=====".
    blank = layout.matching(f'^[ \t"=`\x1a{re.escape(separator)}-]*\n$')
    if separator != " " and blank.any():
        layout.empty_lines = layout.lines[blank & layout.matching(re.escape(separator))].tolist()
    layout.keep(~blank)
    if b"#" in data:
        _take_comments(layout, records)
    if not len(layout.rows):
        raise InputError(f"{name} holds no table. Check that it is the right file.")
    return layout


def trimmed_length(cells: list[str]) -> int:
    """The number of cells up to the last one that holds anything."""
    length = len(cells)
    while length and not cells[length - 1]:
        length -= 1
    return length


def commonest(values: Iterable[int]) -> int:
    """The value that occurs most often, and of several such the first."""
    [(value, _)] = Counter(values).most_common(1)
    return value


def equalise_widths(layout: Layout, name: str, pad: bool) -> int:
    """Give every row the same number of cells, where that adds or removes only empty ones, and return it.

    Args:
        layout: The rows of a text file, which are changed in place.
        name: What messages call the file.
        pad: Whether a row may stop short of the last columns.
    """
    separator = layout.separator
    rows = [row.removesuffix("\n") for row in layout.rows.to_pylist()]
    lengths = []
    trimmed_lengths = []
    for cells in map(layout.cells, rows):
        lengths.append(len(cells))
        trimmed_lengths.append(trimmed_length(cells))

    if layout.names is not None:
        min_cells = trimmed_length(layout.names)
        max_cells = len(layout.names)
        expected = "the header has"
    else:
        min_cells = max(trimmed_lengths) if pad else commonest(trimmed_lengths)
        max_cells = max(min_cells, commonest(lengths))
        expected = "most lines have"
    for line, length, trimmed in zip(layout.lines, lengths, trimmed_lengths, strict=True):
        too_long = trimmed > max_cells
        too_short = length < min_cells and not pad
        if too_long or too_short:
            count = trimmed if too_long else length
            raise InputError(
                f"{name}, line {line} has {counted(count, 'cell')}, but {expected} {min_cells:,}. "
                "If the file is a table, correct or remove that line."
            )

    width = max(min_cells, *trimmed_lengths)
    equalised = []
    for row, length in zip(rows, lengths, strict=True):
        if length <= width:
            equalised.append(row + separator * (width - length))
        else:
            equalised.append(row.rsplit(separator, length - width)[0])  # Only empty cells are cut off.
    layout.rows = pa.array([f"{row}\n" for row in equalised], pa.large_string())
    return width


def _find_separator(data: bytes) -> str:
    """The separator that splits most of the first rows alike; spaces where there is no other."""
    top_lines = islice(_LINE_WITH_CONTENT.finditer(data), TOP_ROWS)
    unquoted_lines = [_QUOTED_TEXT.sub(b"", line["content"].rstrip()) for line in top_lines]
    best = " "
    best_score = 0
    for candidate in "\t;|,":
        byte = ord(candidate)
        counts = [line.count(byte) for line in unquoted_lines if byte in line]
        if not counts or len(counts) < len(unquoted_lines) / 2:
            continue
        score = counts.count(commonest(counts))  # The most lines that hold the candidate equally often.
        if score > best_score:
            best = candidate
            best_score = score
    return best


def _without_padding(data: bytes, separator: str) -> bytes:
    """Remove the spaces that would make empty columns or hide an opening quote."""
    if separator == " ":
        return _with_single_spaces(data)
    if b'"' in data and f'{separator} "'.encode() in data:
        # `a, "b"` becomes `a,"b"`, since a quote opens a cell only straight after the separator.
        mark = re.escape(separator.encode())
        spaces_before_quote = b'(?<=%b) +(?="[^"%b])' % (mark, mark)
        return re.sub(spaces_before_quote, b"", data)
    return data


def _with_single_spaces(data: bytes) -> bytes:
    """Leave exactly one space between two cells, and none at the ends of a line."""
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    data = b"\n".join(map(bytes.strip, data.split(b"\n")))
    if b":" in data:
        # A date and its time of day are one cell: "2024-03-01 10:05" becomes "2024-03-01T10:05".
        data = re.sub(rb"(?m)^(\d+[-/.]\d+[-/.]\d+) (?=\d+:)", rb"\1T", data)
    return data


def _split_at_line_breaks(data: bytes, separator: str, name: str) -> Layout:
    """A row for each line, or for several where a quoted cell holds a line break. `data` is not copied."""
    is_break = np.frombuffer(data, np.uint8) == ord("\n")
    if np.count_nonzero(is_break) > MAX_LINES:
        raise InputError(f"{name} has over {MAX_LINES:,} lines, the limit. Split it by time.")
    # The byte at which each line starts, and then the end of the last line.
    line_offsets = np.append(0, np.flatnonzero(is_break) + 1)

    def cut_at(offsets: Ints) -> Any:
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))

    rows = cut_at(line_offsets)
    longest_line = np.diff(line_offsets).max()
    if longest_line > MAX_COLUMNS and pc.max(pc.count_substring(rows, separator)).as_py() > MAX_COLUMNS:
        raise InputError(f"{name} is over the limit of {MAX_COLUMNS:,} columns. Put one bin on each line.")

    # The line at which each row starts, counted from 0, and then the end of the last row.
    row_starts = np.arange(len(line_offsets))
    if b'"' in data:
        quotes_per_line = pc.count_substring(rows, '"').to_numpy()
        if (quotes_per_line % 2 == 1).any():
            # A quoted cell may go on in the next line. Python's CSV reader finds where each row ends.
            reader = csv.reader(rows.to_pylist(), delimiter=separator, strict=True)
            row_ends = [reader.line_num for _ in reader]
            row_starts = np.array([0, *row_ends])
            rows = cut_at(line_offsets[row_starts])
    return Layout(separator, rows, lines=row_starts[:-1] + 1)


def _take_comments(layout: Layout, records: bool) -> None:
    """Remove the lines that begin with "#", unless most do. Among `records`, one as wide as the table is a row."""
    marked = layout.matching(r"^#[\pL\pN]").sum()  # A letter or digit follows the "#" at once.
    unmarked = len(layout.rows) - marked
    if marked > unmarked + _COMMENT_MARGIN:
        return
    width = max(map(len, layout.typical_rows))
    kept = np.ones(len(layout.rows), bool)
    leading_comments = 0  # How many comments stand above the first other row.
    for index in np.flatnonzero(layout.matching('^[ \t"]*#')).tolist():
        row = layout.rows[index].as_py().strip("\n")
        cells = layout.cells(row)
        if not cells[0].startswith("#") or cells[0] in MISSING:  # Such as "#N/A".
            continue
        is_leading = index == leading_comments
        is_full_width = width > 1 and len(cells) == width
        if records and is_full_width and (not is_leading or any(map(is_number, cells))):
            continue
        kept[index] = False
        if is_leading:
            layout.notes.append(row)
            leading_comments += 1
    layout.keep(kept)
