"""The first step in reading delimited text: find its separator, and split it into rows.

The result is a `Layout`, from which `header` then takes the header, and whose rows `delimited` parses. A *row* is one
line, or several where a quoted cell holds a line break.
"""

import csv
import re
from collections import Counter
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

SAMPLE = 40
"""How many rows at the top decide the layout."""
_PROBES = 4
"""How many of those show what each column holds."""
_COMMENT_MARGIN = 3
"""Lines such as "#1" are rows, not comments, if they outnumber the other lines by more than this."""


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
    def probes(self) -> list[list[str]]:
        """A few rows as cells: the last of the first `SAMPLE` rows, which are the least likely to be titles."""
        return self.cells_of(slice(max(min(len(self.rows), SAMPLE) - _PROBES, 0), SAMPLE))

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
    separator = separator or _separator(data)
    layout = _lines(_without_padding(data, separator), separator, name)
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


def filled(cells: list[str]) -> int:
    """The number of cells up to the last one that holds anything."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)


def square(layout: Layout, name: str, pad: bool) -> int:
    """Give every row the same number of cells, where that adds or removes only empty ones, and return it.

    Args:
        layout: The rows of a text file, which are changed in place.
        name: What messages call the file.
        pad: Whether a row may stop short of the last columns.
    """
    separator = layout.separator
    rows = [row[:-1] for row in layout.rows.to_pylist()]
    # For each row, its number of cells, and that number without the empty cells at its end.
    sizes, used = zip(*((len(cells), filled(cells)) for cells in map(layout.cells, rows)), strict=True)
    if layout.names is not None:
        least = filled(layout.names)
        most = len(layout.names)
        expected = "the header has"
    else:
        least = max(used) if pad else Counter(used).most_common(1)[0][0]
        most = max(least, Counter(sizes).most_common(1)[0][0])
        expected = "most lines have"
    for line, size, count in zip(layout.lines, sizes, used, strict=True):
        if count > most or (size < least and not pad):
            raise InputError(
                f"{name}, line {line} has {counted(count if count > most else size, 'cell')}, but {expected} "
                f"{least:,}. If the file is a table, correct or remove that line."
            )
    width = max(least, *used)
    squared = []
    for row, size in zip(rows, sizes, strict=True):
        if size <= width:
            squared.append(row + separator * (width - size))
        else:
            squared.append(row.rsplit(separator, size - width)[0])  # Only empty cells are cut off.
    layout.rows = pa.array([f"{row}\n" for row in squared], pa.large_string())
    return width


def _separator(data: bytes) -> str:
    """The separator that splits most of the first rows alike; spaces where there is no other."""
    # The sample is the first lines that are neither blank nor comments, without their quoted text.
    lines = islice(re.finditer(rb"(?m)^[ \t]*+([^#\n].*)", data), SAMPLE)
    sample = [re.sub(rb'"[^"]*"', b"", line[1].rstrip()) for line in lines]
    best = ord(" ")
    most = 0
    for candidate in b"\t;|,":
        # A candidate must be in half of the lines. Its score is the most lines that hold it equally often.
        counts = Counter(line.count(candidate) for line in sample if candidate in line)
        if 2 * counts.total() >= len(sample) > 0 and max(counts.values()) > most:
            best = candidate
            most = max(counts.values())
    return chr(best)


def _without_padding(data: bytes, separator: str) -> bytes:
    """Remove the spaces that would make empty columns or hide an opening quote."""
    if separator != " ":
        mark = re.escape(separator.encode())
        padded = b'"' in data and f'{separator} "'.encode() in data
        # `a, "b"` becomes `a,"b"`, since a quote opens a cell only straight after the separator.
        return re.sub(b'(?<=%b) +(?="[^"%b])' % (mark, mark), b"", data) if padded else data
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    data = b"\n".join(map(bytes.strip, data.split(b"\n")))
    # A date and its time of day are one cell: "2024-03-01 10:05" becomes "2024-03-01T10:05".
    return re.sub(rb"(?m)^(\d+[-/.]\d+[-/.]\d+) (?=\d+:)", rb"\1T", data) if b":" in data else data


def _lines(data: bytes, separator: str, name: str) -> Layout:
    """A row for each line, or for several where a quoted cell holds a line break. `data` is not copied."""
    breaks = np.frombuffer(data, np.uint8) == ord("\n")
    if np.count_nonzero(breaks) > MAX_LINES:
        raise InputError(f"{name} has over {MAX_LINES:,} lines, the limit. Split it by time.")
    offsets = np.r_[0, np.flatnonzero(breaks) + 1]

    def rows_at(offsets: Ints) -> Any:
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))

    rows = rows_at(offsets)
    starts = np.arange(len(offsets))
    if np.diff(offsets).max() > MAX_COLUMNS and pc.max(pc.count_substring(rows, separator)).as_py() > MAX_COLUMNS:
        raise InputError(f"{name} is over the limit of {MAX_COLUMNS:,} columns. Put one bin on each line.")
    # A line with an odd number of quotes may leave a cell open. Python's CSV reader then finds where each row ends.
    if b'"' in data and (pc.count_substring(rows, '"').to_numpy() % 2).any():
        reader = csv.reader(rows.to_pylist(), delimiter=separator, strict=True)
        starts = np.array([0, *(reader.line_num for _ in reader)])
        rows = rows_at(offsets[starts])
    return Layout(separator, rows, starts[:-1] + 1)


def _take_comments(layout: Layout, records: bool) -> None:
    """Remove the lines that begin with "#", unless most do. Among `records`, one as wide as the table is a row."""
    marked = layout.matching(r"^#[\pL\pN]").sum()  # A letter or digit follows the "#" at once.
    unmarked = len(layout.rows) - marked
    if marked > unmarked + _COMMENT_MARGIN:
        return
    width = max(map(len, layout.probes))
    kept = np.ones(len(layout.rows), bool)
    above = 0  # How many comments stand above the first other row.
    for at in np.flatnonzero(layout.matching('^[ \t"]*#')).tolist():
        row = layout.rows[at].as_py().strip("\n")
        cells = layout.cells(row)
        is_record = records and len(cells) == width > 1 and (at > above or any(map(is_number, cells)))
        if cells[0].startswith("#") and cells[0] not in MISSING and not is_record:
            kept[at] = False
            if at == above:
                layout.notes.append(row)
                above += 1
    layout.keep(kept)
