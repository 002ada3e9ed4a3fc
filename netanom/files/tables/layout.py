"""Text as the rows of a table: its separator, and which lines hold cells."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.files.tables.numerals import MISSING

MAX_COLUMNS = 1_000_000

SAMPLE = 40
"""How many rows at the top decide the layout."""
_PROBES = 4
"""How many of those show what each column holds."""
_DATE_AND_TIME = re.compile(r"^(\d+[-/.]\d+[-/.]\d+) (?=\d+:)")
_QUOTED = re.compile(r'"[^"]*"')


@dataclass
class Layout:
    """A table's rows as text, with the line on which each starts."""

    separator: str
    rows: list[str]
    lines: Sequence[int]
    names: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    """Titles and comments above the table."""
    heads: list[list[str]] = field(default_factory=list)
    """Every row of the header: the names, and any row of groups or units."""
    empty: list[int] = field(default_factory=list)
    """Lines below the header that hold separators alone."""

    def cells(self, row: str) -> list[str]:
        if '"' in row:
            return list(map(str.strip, next(csv.reader([row], delimiter=self.separator))))
        return list(map(str.strip, row.split(self.separator)))

    def width(self, row: str) -> int:
        return len(self.cells(row)) if '"' in row else row.count(self.separator) + 1

    @property
    def probes(self) -> list[list[str]]:
        """A few rows of data, as cells."""
        return [self.cells(row) for row in self.rows[:SAMPLE][-_PROBES:]]

    def keep(self, rows: slice) -> None:
        self.rows, self.lines = self.rows[rows], self.lines[rows]

    def remove(self, row: str) -> None:
        if row in self.rows:
            self.lines = [line for line, other in zip(self.lines, self.rows, strict=True) if other != row]
            self.rows = [other for other in self.rows if other != row]


def split_rows(text: str, name: str, separator: str | None = None) -> Layout:
    """The rows in `text`, titles and header included. Blank rows and comments are set aside."""
    lines = text.split("\n")
    if declared := re.fullmatch(r'"?sep=([!-~\t])"?\s*', lines[0]):  # Excel's own hint.
        separator, lines[0] = declared[1], ""
    separator = separator or _separator(lines)
    if any(len(line) > MAX_COLUMNS and line.count(separator) > MAX_COLUMNS for line in lines):
        raise InputError(f"{name} is over the limit of {MAX_COLUMNS:,} columns. Put one bin on each line.")
    starts, lines = _records(lines, separator, quoted='"' in text)
    hashes_are_data = "#" in text and 2 * sum(line[:1] == "#" and line[1:2].isalnum() for line in lines) > len(lines)
    kept: list[int] = []
    layout, nothing = Layout(separator, [], kept), f' \t"-=`\x1a{separator}'
    for start, line in zip(starts, lines, strict=True):
        first = line.lstrip(nothing)[:1]
        if not first:
            if separator in line.strip(" "):
                layout.empty.append(start)
        elif first == "#" and not hashes_are_data and _is_comment(layout.cells(line)[0]):
            layout.notes += [] if kept else [line]
        else:
            layout.rows.append(line)
            kept.append(start)
    if not kept:
        raise InputError(f"{name} holds no table. Check that it is the right file.")
    return layout


def filled(cells: list[str]) -> int:
    """The number of cells up to the last one that holds anything."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)


def square(layout: Layout, name: str, pad: bool) -> int:
    """Give every row the same number of cells, where that adds or removes only empty ones, and return it."""
    separator, sizes = layout.separator, list(map(layout.width, layout.rows))
    used = [
        filled(layout.cells(row)) if '"' in row else layout.width(row.rstrip(f"{separator} \t")) for row in layout.rows
    ]
    if layout.names is not None:
        least, most, expected = filled(layout.names), len(layout.names), "the header has"
    else:
        least = max(used) if pad else Counter(used).most_common(1)[0][0]
        most, expected = max(least, Counter(sizes).most_common(1)[0][0]), "most lines have"
    for line, size, count in zip(layout.lines, sizes, used, strict=True):
        if count > most or (size < least and not pad):
            found = count if count > most else size
            raise InputError(
                f"{name}, line {line} has {counted(found, 'cell')}, but {expected} {least:,}. "
                "If the file is a table, correct or remove that line."
            )
    width = max(least, *used)
    layout.rows = [
        row + separator * (width - size) if size <= width else row.rsplit(separator, size - width)[0]
        for row, size in zip(layout.rows, sizes, strict=True)
    ]
    return width


def _separator(lines: list[str]) -> str:
    """The separator that splits most rows alike; spaces where there is no other."""
    sample = [line for line in map(str.strip, lines[: 10 * SAMPLE]) if line and line[0] != "#"][:SAMPLE]
    sample = [_QUOTED.sub("", line) if '"' in line else line for line in sample]
    best, most = " ", 0
    for candidate in "\t;|,":
        counts = Counter(line.count(candidate) for line in sample if candidate in line)
        if 2 * counts.total() >= len(sample) > 0 and max(counts.values()) > most:
            best, most = candidate, max(counts.values())
    return best


def _records(lines: list[str], separator: str, quoted: bool) -> tuple[Sequence[int], list[str]]:
    """Lines without their padding, joined where a quoted cell holds a line break, and where each starts."""
    if separator == " ":
        lines = [" ".join(line.split()) if "\t" in line or "  " in line else line.strip() for line in lines]
        lines = [_DATE_AND_TIME.sub(r"\1T", line) if ":" in line[:20] else line for line in lines]
    elif quoted:
        padding = re.compile(f'(?<={re.escape(separator)}) +(?="[^"{re.escape(separator)}])')
        lines = [padding.sub("", line) if f'{separator} "' in line else line for line in lines]
    if not quoted or not any(line.count('"') % 2 for line in lines):
        return range(1, len(lines) + 1), lines
    reader = csv.reader(lines, delimiter=separator, strict=True)
    ends = [reader.line_num for _ in reader]
    starts = [1, *(end + 1 for end in ends[:-1])]
    return starts, ["\n".join(lines[start - 1 : end]) for start, end in zip(starts, ends, strict=True)]


def _is_comment(first_cell: str) -> bool:
    return first_cell.startswith("#") and first_cell not in MISSING
