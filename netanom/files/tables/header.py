"""Which rows at the top of a table are titles, which are its header, and where the data begins.

A *title* is a row above the header with too few cells to name the columns. A cell is a *word* if it holds something
other than a number.

This is the second step in reading delimited text, after `layout`. For example:

    Loads, March          a title
    time;A>B;B>A          the header row that gives the names
    ;Mbit/s;Mbit/s        another header row
    00:00;1,5;2           the first row of data
"""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import pyarrow.compute as pc

from netanom.files.tables.layout import TOP_ROWS, Layout, trimmed_length
from netanom.files.tables.numerals import MISSING, is_number

_MAX_COLUMNS_EXAMINED = 40
"""Only this many columns, from the left, are examined to tell a header from data."""
_DATE_OR_TIME = re.compile(r"\d[-:/.]\d\d")
"""A piece of a date or of a time of day, such as the "0:05" in "10:05" or the "4-03" in "2024-03-01"."""
_SHORT_SENTENCE_WORDS = 4
"""A comment splits at spaces as a header does, so where spaces separate, a header needs more words than this."""
_MIN_COUNTING_CELLS = 5
"""Fewer cells than this may count up by chance."""

Row = list[str]


class _DataShape(NamedTuple):
    """The size of a row of data, against which the rows above it are judged."""

    width: int
    """The usual number of cells in a row."""
    n_filled: int
    """How many of them hold something."""

    def is_wide(self, cells: Row) -> bool:
        """Whether a row has too many cells to be a title."""
        n_filled = _count_filled(cells)
        if n_filled >= self.n_filled or n_filled > max(2, self.n_filled / 2):
            return True
        # The header of a narrow table may lack one name. A lone cell is a title, unless the corner before it is empty.
        lacks_one_name = len(cells) == self.width and n_filled == self.n_filled - 1
        is_lone_beside_corner = n_filled == 1 and not cells[0]
        return lacks_one_name and (n_filled > 1 or is_lone_beside_corner)

    def names_every_column(self, cells: Row) -> bool:
        """Whether a row could give every column a name of its own."""
        return len(cells) <= self.width + 1 and _count_distinct(cells) >= self.n_filled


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
    top_rows = layout.cells_of(slice(TOP_ROWS))
    typical_rows = layout.typical_rows
    rows_of_width = Counter(map(len, top_rows))
    shape = _DataShape(
        width=max(rows_of_width, key=lambda width: (rows_of_width[width], width)),
        n_filled=max(map(_count_filled, typical_rows)),
    )

    above = _rows_above_data(top_rows, len(typical_rows), shape)
    header_indices = [index for index, cells in enumerate(above) if shape.is_wide(cells)]  # The others are titles.
    if header is False:
        n_titles = min(header_indices, default=len(above))
        above = above[:n_titles]
        header_indices = []
    elif not header_indices:
        # No row stood out from the data. The header may still be the last comment, or the first row of the table.
        first_row = top_rows[len(above)]
        commented_names = _names_in_last_comment(layout, first_row)
        if commented_names:
            layout.names = commented_names
            layout.notes.pop()
        elif header or not _holds_a_number([first_row, *typical_rows]):
            header_indices = [len(above)]
            above.append(first_row)

    _take_rows_above(layout, above, header_indices, shape)
    if shape.n_filled > 2 and layout.separator != " ":  # In other tables, a row of data can look like a footnote.
        _drop_footnotes(layout)


def _names_in_last_comment(layout: Layout, first_row: Row) -> Row | None:
    """Return the cells of the last comment if it has one for each column, as `numpy.savetxt` writes a header."""
    if not layout.notes:
        return None
    names = layout.cells(layout.notes[-1].lstrip("# "))
    n_names = trimmed_length(names)
    too_few = _SHORT_SENTENCE_WORDS if layout.separator == " " else 1
    if n_names == trimmed_length(first_row) and n_names > too_few:
        return names
    return None


def _take_rows_above(layout: Layout, above: list[Row], header_indices: list[int], shape: _DataShape) -> None:
    """Cut off the rows above the data. One header row gives the names, and all the other rows become notes.

    Args:
        layout: The rows, which are changed in place.
        above: The cells of the rows above the data.
        header_indices: Which of those rows are header rows, and not titles.
        shape: The size of a row of data.
    """
    if not above:
        return
    texts = layout.rows[: len(above)].to_pylist()
    last_line_above = layout.lines[len(above) - 1]
    layout.empty_lines = [line for line in layout.empty_lines if line > last_line_above]
    layout.keep(slice(len(above), None))

    if header_indices:
        names_index = _row_of_names(above, header_indices, shape)
        layout.names = above[names_index]
        # A header row may name groups of columns, in merged cells, and so be shorter than the others.
        long_rows = [cells for cells in above if len(cells) > shape.n_filled / 2]
        layout.header_rows = [cells for cells in long_rows if _count_filled(cells) > 1]
        # Where files were concatenated, the header comes again among the data.
        names_text = texts.pop(names_index)
        is_data = pc.not_equal(layout.rows, names_text).to_numpy(zero_copy_only=False)
        layout.keep(is_data)
    layout.notes += [text.removesuffix("\n") for text in texts]


def _row_of_names(above: list[Row], header_indices: list[int], shape: _DataShape) -> int:
    """Return the first header row that names every column, or else the last of those with the most different cells."""
    for index in header_indices:
        if shape.names_every_column(above[index]):
            return index
    return max(header_indices, key=lambda index: (len(set(above[index])), index))


def _drop_footnotes(layout: Layout) -> None:
    """Remove the sentences below the last row of data."""
    while len(layout.rows):
        [last_row] = layout.cells_of(slice(-1, None))
        if not _is_footnote(last_row):
            break
        layout.keep(slice(-1))


def column_names(layout: Layout) -> Row:
    """The name of each column. A header of several rows is joined from top to bottom in two cases.

    Where two rows name the same nodes, they are sources and targets: "A" above "B" gives "A>B". Where the names
    repeat, the row above groups them: "eth0" above "in" gives "eth0 in".
    """
    names = layout.names or []
    # The levels are the header rows that tell columns apart, which a row of one unit does not.
    levels = [row for row in layout.header_rows if len(row) == len(names) and _count_distinct(row[1:]) > 1]
    if len(levels) > 1 and _are_sources_and_targets(levels[0], levels[1]):
        return [">".join(parts) for parts in _name_parts(levels)]

    names_repeat = _count_distinct(names) < _count_filled(names)
    if len(layout.header_rows) < 2 or not names_repeat:
        return list(names)
    if len(levels) < 3:
        levels = _names_and_neighbour(layout.header_rows, names)
    return [" ".join(dict.fromkeys(parts)) for parts in _name_parts(levels)]


def _names_and_neighbour(header_rows: list[Row], names: Row) -> list[Row]:
    """Return the row of names with the header row above it or, if there is none, the first two header rows."""
    for upper, lower in pairwise(header_rows):
        if lower == names:
            return [upper, lower]
    return header_rows[:2]


def _are_sources_and_targets(upper: Row, lower: Row) -> bool:
    """Whether two header rows have a name in common, in different columns."""
    targets = set(lower[1:]) - {""}
    return any(source != target and source in targets for source, target in zip(upper, lower, strict=True))


def _name_parts(levels: list[Row]) -> list[Row]:
    """For each column, its cells in these header rows from top to bottom, without the empty ones."""
    *upper_rows, lowest_row = levels
    group_rows = [_fill_rightwards(row, len(lowest_row)) for row in upper_rows]
    columns = zip(*group_rows, lowest_row, strict=False)
    return [[cell for cell in column if cell] for column in columns]


def _fill_rightwards(row: Row, width: int) -> Row:
    """Let each empty cell repeat the one before. A merged cell has its text only above its group's first column."""
    padded = row + [""] * (width - len(row))
    for column in range(1, len(padded)):
        if not padded[column]:
            padded[column] = padded[column - 1]
    return padded


def _take_preamble(layout: Layout) -> None:
    """Move a preamble to the notes: lines such as "Device,r1", with a blank line between them and the header."""
    top_rows = layout.cells_of(slice(TOP_ROWS))
    # A header has a row below it, so the last row is not tried.
    for index in reversed(range(1, len(top_rows) - 1)):
        follows_blank_line = layout.lines[index] > layout.lines[index - 1] + 1
        if not follows_blank_line:
            continue
        keys_above = all(map(_is_key_and_value, top_rows[:index]))
        if keys_above and _are_header_and_data(top_rows[index], top_rows[index + 1]):
            layout.notes += [row.removesuffix("\n") for row in layout.rows[:index].to_pylist()]
            layout.keep(slice(index, None))
            break


def _is_key_and_value(cells: Row) -> bool:
    return trimmed_length(cells) <= 2 and not _starts_with_digit(cells[0])


def _are_header_and_data(upper: Row, lower: Row) -> bool:
    """Whether a row of words stands above a row that starts with a digit or holds a time.

    A list of links, such as "A,B,1", may have a blank line too, but its rows are all alike.
    """
    if trimmed_length(upper) < 2 or any(map(_is_value, upper)):
        return False
    if _starts_with_digit(lower[0]):
        return True
    return trimmed_length(upper) > 2 and any(map(_holds_time, lower))


def _rows_above_data(top_rows: list[Row], n_typical: int, shape: _DataShape) -> list[Row]:
    """Return the titles and header rows, which are the top rows before the first row of data.

    Args:
        top_rows: The first rows of the file. The last of them always counts as data.
        n_typical: How many rows at the end of `top_rows` show what the data looks like. Each row is compared with
            those of them that lie below it.
        shape: The size of a row of data.
    """
    first_typical = len(top_rows) - n_typical
    above: list[Row] = []
    for index, cells in enumerate(top_rows[:-1]):
        first_below = max(index + 1, first_typical)
        below = top_rows[first_below:]
        header_rows = [row for row in above if shape.is_wide(row)]
        if header_rows and not shape.is_wide(cells):
            # A short row ends the header. It is part of it only where pandas wrote the name of its index there.
            is_index_name = len(above) > 1 and trimmed_length(cells) == 1 and not _holds_digit(cells[0])
            if is_index_name:
                above.append(cells)
            break
        if _is_data(cells, below, shape):
            break
        header_is_complete = any(map(shape.names_every_column, header_rows))
        if header_is_complete and not _may_be_units(cells, below):
            break
        above.append(cells)
    return above


def _is_data(cells: Row, below: list[Row], shape: _DataShape) -> bool:
    """Whether a row is like those below it, rather than a title or a header.

    The main sign of a header is that it has words in the columns where the rows `below` have numbers or times.
    """
    are_words = [cell not in MISSING and not is_number(cell) for cell in cells[:_MAX_COLUMNS_EXAMINED]]

    # A row such as ",0,1,2,3,4" numbers the columns, unless rows below it count up too.
    pandas_header = ["", *map(str, range(len(cells) - 1))]
    if cells == pandas_header and all(row[0] for row in below):
        return False
    may_be_corner = cells[0] in ("", "0", "1") or are_words[0]
    if may_be_corner and _counts_up(cells[1:]):
        return any(_counts_up(row[1:]) for row in below)

    if any(are_words) and not shape.is_wide(cells):
        return _is_short_row_of_data(cells, below, shape)

    numeric_columns = 0
    words_above_numbers = 0
    for column, (cell, is_word) in enumerate(zip(cells, are_words, strict=False)):
        values = _values(below, column)
        if _are_numbers(values):
            numeric_columns += 1
            words_above_numbers += is_word
            # A word without digits, such as "time", above a first column of numbers is a heading.
            if is_word and column == 0 and not _holds_digit(cell):
                return False
        elif is_word and values and all(map(_holds_time, values)):
            # In a column of times, a cell without a time is a heading, and one that begins with a time is data.
            if not _holds_time(cell):
                return False
            if _starts_with_digit(cell):
                return True
    # Data may have a few mistyped cells. A header has words above at least half of the columns of numbers.
    return words_above_numbers == 0 or words_above_numbers < numeric_columns / 2


def _is_short_row_of_data(cells: Row, below: list[Row], shape: _DataShape) -> bool:
    """Whether a short row starts with a time or a name as the rows below do. A title does not."""
    if _starts_with_digit(cells[0]) and _holds_time(cells[0]):
        return len(cells) == shape.width or any(map(is_number, cells))
    length = trimmed_length(cells)
    if length < 2 or not all(cells[:length]):
        return False
    as_short_below = any(trimmed_length(row) == length for row in below)
    names_below = {cell for row in below for cell in row[:2]}
    return as_short_below or not names_below.isdisjoint(cells[:2])


def _may_be_units(cells: Row, below: list[Row]) -> bool:
    """Whether a row below a complete header may be a row of units, rather than data with a mistyped cell.

    It may only if it has no number in any column that holds numbers below it.
    """
    examined = cells[:_MAX_COLUMNS_EXAMINED]
    above_numbers = [cell for column, cell in enumerate(examined) if _are_numbers(_values(below, column))]
    if any(map(is_number, above_numbers)):
        return False
    if len(above_numbers) != 1:
        return True
    # One word above the only column of numbers is a unit if it is in brackets, or if the row's first cell is empty.
    unbracketed = re.sub(r"^[(\[].*", "", above_numbers[0])
    return not unbracketed or not cells[0]


def _values(rows: list[Row], column: int) -> Row:
    """A column's cells that hold something."""
    return [row[column] for row in rows if column < len(row) and row[column] not in MISSING]


def _are_numbers(values: Row) -> bool:
    """Whether most of these cells are numbers."""
    return sum(map(is_number, values)) > len(values) / 2


def _holds_a_number(rows: list[Row]) -> bool:
    return any(is_number(cell) for cells in rows for cell in cells)


def _counts_up(cells: Row) -> bool:
    """Whether five cells or more count up from 0, 1 or 2."""
    cells = cells[: trimmed_length(cells)]
    if len(cells) < _MIN_COUNTING_CELLS or cells[0] not in ("0", "1", "2"):
        return False
    first = int(cells[0])
    return cells == [str(first + step) for step in range(len(cells))]


def _is_footnote(cells: Row) -> bool:
    """Whether a row is a sentence in its first cell alone."""
    return trimmed_length(cells) == 1 and " " in cells[0] and not _starts_with_digit(cells[0])


def _count_filled(cells: Row) -> int:
    return sum(map(bool, cells))


def _count_distinct(cells: Row) -> int:
    """The number of different cells that hold something."""
    return len(set(cells) - {""})


def _is_value(cell: str) -> bool:
    return is_number(cell) or _holds_time(cell)


def _holds_time(cell: str) -> bool:
    return _DATE_OR_TIME.search(cell) is not None


def _holds_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None


def _starts_with_digit(cell: str) -> bool:
    return cell[:1].isdigit()
