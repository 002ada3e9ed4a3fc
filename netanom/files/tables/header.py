"""Which rows at the top of a table are titles, which are its header, and where the data begins.

A *title* is a row above the header with too few cells to name the columns. The *probes* are a sample of rows that shows
what the data looks like. A cell is a *word* if it holds something other than a number.

This is the second step in reading delimited text, after `layout`. For example:

    Loads, March          a title
    time;A>B;B>A          the header row that gives the names
    ;Mbit/s;Mbit/s        another header row
    00:00;1,5;2           the first row of data
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from netanom.files.tables.layout import SAMPLE, Layout, filled
from netanom.files.tables.numerals import MISSING, is_number

_COLUMNS = 40
"""Only this many columns, from the left, are examined to tell a header from data."""
_CLOCK = re.compile(r"\d[-:/.]\d\d")
"""A piece of a date or of a time of day, such as the "0:05" in "10:05" or the "4-03" in "2024-03-01"."""
_SHORT_SENTENCE_WORDS = 4
"""A comment splits at spaces as a header does, so where spaces separate, a header needs more words than this."""
_MIN_COUNTING_CELLS = 5
"""Fewer cells than this may count up by chance."""

Row = list[str]


class _Shape(NamedTuple):
    """The size of a row of data, against which the rows above it are judged."""

    width: int
    """The usual number of cells in a row."""
    used: int
    """How many of them hold something."""

    def spanned_by(self, cells: Row) -> bool:
        """Whether a row has too many cells to be a title."""
        count = sum(map(bool, cells))
        # A lone cell is a title, unless the corner before it is empty.
        nearly_all = len(cells) == self.width and count == self.used - 1 > 0 and (count > 1 or not cells[0])
        return count >= self.used or count > max(2, self.used / 2) or nearly_all

    def named_by(self, cells: Row) -> bool:
        """Whether a row could give every column a name of its own."""
        return len(cells) <= self.width + 1 and len(set(filter(None, cells))) >= self.used


def take_header(layout: Layout, header: bool | None) -> None:
    r"""Move titles and the header out of the rows, and drop notes below them.

    Args:
        layout: The rows, which are changed in place. Its `names`, `header_rows` and `notes` are filled in.
        header: Whether the table has a header; None to decide from the rows.

    >>> from netanom.files.tables.layout import split_rows
    >>> layout = split_rows(b"Loads, March\n\ntime;A>B;B>A\n00:00;1,5;2\n00:05;2,5;3\n", "loads.csv")
    >>> take_header(layout, None)
    >>> layout.names, layout.lines.tolist(), layout.notes
    (['time', 'A>B', 'B>A'], [4, 5], ['Loads, March'])
    """
    _take_preamble(layout)
    top = layout.cells_of(slice(SAMPLE))
    probes = layout.probes
    widths = Counter(map(len, top))
    shape = _Shape(
        width=max(widths, key=lambda count: (widths[count], count)),
        used=max(sum(map(bool, cells)) for cells in probes),
    )
    above = _above_the_data(top, probes, shape)
    headers = [at for at, cells in enumerate(above) if shape.spanned_by(cells)]  # The other rows above are titles.
    if header is False:
        above = above[: min(headers, default=len(above))]
        headers = []
    elif not headers:
        # No row stood out from the data. The header may still be the last comment, or the first row of the table.
        first = top[len(above)]
        comment = layout.cells(layout.notes[-1].lstrip("# ")) if layout.notes else []
        too_few_cells = _SHORT_SENTENCE_WORDS if layout.separator == " " else 1
        if filled(comment) == filled(first) > too_few_cells:
            layout.names = comment  # As numpy.savetxt writes a header.
            layout.notes.pop()
        elif header or not _holds_a_number([first, *probes]):
            headers = [len(above)]
            above.append(first)

    # Cut off the rows above the data. One header row gives the names, and all the others become notes.
    lines = layout.rows[: len(above)].to_pylist()
    if above:
        layout.empty_lines = [line for line in layout.empty_lines if line > layout.lines[len(above) - 1]]
        layout.keep(slice(len(above), None))
    if headers:
        complete = [at for at in headers if shape.named_by(above[at])]
        if complete:
            chosen = complete[0]
        else:  # The row with the most different cells, and of several such the last.
            chosen = max(headers, key=lambda at: (len(set(above[at])), at))
        layout.names = above[chosen]
        # A header row may name groups of columns, in merged cells, and so be shorter than the others.
        wide_rows = [cells for cells in above if 2 * len(cells) > shape.used]
        layout.header_rows = [cells for cells in wide_rows if sum(map(bool, cells)) > 1]
        # Where files were concatenated, the header comes again among the data.
        layout.keep(pc.not_equal(layout.rows, lines.pop(chosen)).to_numpy(zero_copy_only=False))
    layout.notes += [line[:-1] for line in lines]
    while shape.used > 2 and layout.separator != " " and any(map(_is_footnote, layout.cells_of(slice(-1, None)))):
        layout.keep(slice(-1))


def column_names(layout: Layout) -> Row:
    """The name of each column. A header of several rows is joined from top to bottom in two cases.

    Where two rows name the same nodes, they are sources and targets: "A" above "B" gives "A>B". Where the names
    repeat, the row above groups them: "eth0" above "in" gives "eth0 in".
    """
    names = layout.names or []
    # The header rows that tell columns apart, which a row of one unit does not.
    levels = [row for row in layout.header_rows if len(row) == len(names) and len(set(filter(None, row[1:]))) > 1]
    if len(levels) > 1 and _are_sources_and_targets(levels[0], levels[1]):
        return [">".join(words) for words in _words_by_column(levels)]

    given = [name for name in names if name]
    if len(layout.header_rows) < 2 or len(set(given)) == len(given):
        return list(names)
    if len(levels) < 3:  # Join the names with the row above them or, if there is none, with the row below.
        levels = list(next((pair for pair in pairwise(layout.header_rows) if pair[1] == names), layout.header_rows[:2]))
    return [" ".join(dict.fromkeys(words)) for words in _words_by_column(levels)]


def _are_sources_and_targets(upper: Row, lower: Row) -> bool:
    """Whether two header rows have a name in common, in different columns."""
    targets = set(lower[1:]) - {""}
    return any(source != target and source in targets for source, target in zip(upper, lower, strict=True))


def _words_by_column(levels: list[Row]) -> list[Row]:
    """For each column, its cells in these header rows from top to bottom, without the empty ones."""
    *upper, lower = levels
    # A merged cell gives its group's name only above the group's first column, so an empty cell repeats the one before.
    groups: list[Iterable[str]] = []
    for row in upper:
        padded = row + [""] * len(lower)
        groups.append(accumulate(padded, lambda group, cell: cell or group))
    return [list(filter(None, cells)) for cells in zip(*groups, lower, strict=False)]


def _take_preamble(layout: Layout) -> None:
    """Move a preamble to the notes: lines such as "Device,r1", with a blank line between them and the header."""
    top = layout.cells_of(slice(SAMPLE))
    below_blank_lines = np.flatnonzero(np.diff(layout.lines[: len(top) - 1]) > 1) + 1
    for at in below_blank_lines[::-1]:
        keys_above = all(filled(cells) <= 2 and not cells[0][:1].isdigit() for cells in top[:at])
        header_below = filled(top[at]) > 1 and not any(map(_is_value, top[at]))
        # A list of links, such as "A,B,1", may have a blank line too, but its rows are all alike.
        data_below = top[at + 1][0][:1].isdigit() or (filled(top[at]) > 2 and any(map(_CLOCK.search, top[at + 1])))
        if keys_above and header_below and data_below:
            layout.notes += [row[:-1] for row in layout.rows[:at].to_pylist()]
            layout.keep(slice(at, None))
            break


def _is_value(cell: str) -> bool:
    return is_number(cell) or _CLOCK.search(cell) is not None


def _above_the_data(rows: list[Row], probes: list[Row], shape: _Shape) -> list[Row]:
    """Return the titles and header rows: those of `rows` before the first row of data. The last row is always data."""
    above: list[Row] = []
    for index, cells in enumerate(rows[:-1]):
        # The probes are the last few of `rows`. Only those that lie below this row are compared with it.
        below = probes[max(0, index + 1 + len(probes) - len(rows)) :]
        headers = [earlier for earlier in above if shape.spanned_by(earlier)]
        if headers and not shape.spanned_by(cells):
            # A short row ends the header. It is part of it only where pandas wrote the name of its index there.
            index_name = len(above) > 1 and filled(cells) == 1 and not re.search(r"\d", cells[0])
            return [*above, cells] if index_name else above
        if _is_data(cells, below, shape):
            break
        if any(map(shape.named_by, headers)) and not _may_be_units(cells, below):
            break
        above.append(cells)
    return above


def _is_data(cells: Row, below: list[Row], shape: _Shape) -> bool:
    """Whether a row is like those below it, rather than a title or a header.

    The main sign of a header is that it has words in the columns where the rows `below` have numbers or times.
    """
    words = [cell not in MISSING and not is_number(cell) for cell in cells[:_COLUMNS]]
    # A row such as ",0,1,2,3,4" numbers the columns, unless rows below it count up too.
    from_pandas = cells == ["", *map(str, range(len(cells) - 1))]
    if from_pandas and all(row[0] for row in below):
        return False
    if _counts_up(cells[1:]) and (cells[0] in ("", "0", "1") or words[0]):
        return any(_counts_up(row[1:]) for row in below)
    if any(words) and not shape.spanned_by(cells):
        return _is_short_row(cells, below, shape)
    numeric = 0  # The columns that hold numbers below this row.
    over_numbers = 0  # Those of them in which this row has a word.
    for column, (cell, word) in enumerate(zip(cells, words, strict=False)):
        values = _values(below, column)
        if _are_numbers(values):
            numeric += 1
            over_numbers += word
            # A word without digits, such as "time", above a first column of numbers is a heading.
            if word and column == 0 and not re.search(r"\d", cell):
                return False
        elif word and values and all(map(_CLOCK.search, values)):
            # In a column of times, a cell without a time is a heading, and one that begins with a time is data.
            timed = _CLOCK.search(cell) is not None
            if not timed or cell[0].isdigit():
                return timed
    # Data may have a few mistyped cells. A header has words above at least half of the columns of numbers.
    return not over_numbers or 2 * over_numbers < numeric


def _is_short_row(cells: Row, below: list[Row], shape: _Shape) -> bool:
    """A short row of data starts with a time or a name as the others do; a title does not."""
    if cells[0][:1].isdigit() and _CLOCK.search(cells[0]):
        return len(cells) == shape.width or any(map(is_number, cells))
    count = filled(cells)
    if count < 2 or not all(cells[:count]):
        return False
    return any(filled(row) == count or set(row[:2]) & set(cells[:2]) for row in below)


def _may_be_units(cells: Row, below: list[Row]) -> bool:
    """Whether a row below a complete header may be a row of units, rather than data with a mistyped cell.

    It may only if it has no number in any column that holds numbers below it.
    """
    numeric = [cell for at, cell in enumerate(cells[:_COLUMNS]) if _are_numbers(_values(below, at))]
    if any(map(is_number, numeric)):
        return False
    if len(numeric) != 1:
        return True
    # One word above the only column of numbers is a unit if it is in brackets, or if the row's first cell is empty.
    unbracketed = re.sub(r"^[(\[].*", "", numeric[0])
    return not (cells[0] and unbracketed)


def _values(rows: list[Row], column: int) -> Row:
    """A column's cells that hold something."""
    return [row[column] for row in rows if column < len(row) and row[column] not in MISSING]


def _are_numbers(values: Row) -> bool:
    """Whether most of these cells are numbers."""
    return 2 * sum(map(is_number, values)) > len(values)


def _holds_a_number(rows: list[Row]) -> bool:
    return any(is_number(cell) for cells in rows for cell in cells)


def _counts_up(cells: Row) -> bool:
    """Whether five cells or more count up from 0, 1 or 2."""
    cells = cells[: filled(cells)]
    if len(cells) < _MIN_COUNTING_CELLS or cells[0] not in ("0", "1", "2"):
        return False
    return cells == [str(int(cells[0]) + step) for step in range(len(cells))]


def _is_footnote(cells: Row) -> bool:
    """Whether a row is a sentence in its first cell alone."""
    return filled(cells) == 1 and " " in cells[0] and not cells[0][0].isdigit()
