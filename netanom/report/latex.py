r"""Tables for a paper. A file is used with \input, needs only the booktabs package, and fits its column.

`latex` turns a `Table` into the text of such a file. A *float* is LaTeX's `table` environment. It cannot break across
pages, so a large table is cut into several. A *metric* is a column of results. Sizes are estimated by counting letters.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netanom.report.tables import Table

MAX_ROWS = 400

_LINES_PER_FLOAT = 40
"""With its caption and the gaps between its rows, a float of this many lines fits on a page."""
_LETTERS_PER_LINE = 50
"""About so many letters fit across a column of 3.3 inches, between the gaps of a table."""


class _Layout(NamedTuple):
    """How many metrics stand side by side, and the width of each as a share of the line."""

    metric_count: int
    width: float


_WIDE = _Layout(4, 0.185)
"""In a column of 3.3 inches, this holds an interval such as 1230--2340."""
_NARROW = _Layout(6, 0.13)
"""For short words and numbers, as in the ranking of an assessment. A long interval takes two lines."""

_ESCAPES = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # At the start of a row, they would belong to the line break.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "∞": r"$\infty$",
    "\N{EN DASH}": "--",
}

_LATIN_LETTER = re.compile(r"(?![ĦħĸĿŀŉŦŧſ])[\xc0-\u017f\u0218-\u021b]")
"""The accented letters that pdflatex can set in the T1 encoding."""

_IF_UNICODE_ENGINE = r"\ifdefined\Umathcode"
"""True under XeLaTeX and LuaLaTeX, and false under pdflatex."""


def escaped(text: str) -> str:
    r"""Text that LaTeX sets as it is. For a letter that pdflatex has no font for, it sets the code point.

    >>> print(escaped(r"A>B & 5% of \x"))
    A\textgreater{}B \& 5\% of \textbackslash{}x
    """
    one_line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text)
    pieces = re.split("(?<=-)(?=-)", one_line)  # Two hyphens in a row would become a dash.
    escaped_pieces = ["".join(map(_escaped_letter, piece)) for piece in pieces]
    return "{}".join(escaped_pieces)


def _escaped_letter(letter: str) -> str:
    """One character as LaTeX source. Where pdflatex lacks it, the source chooses by the engine that runs."""
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    if _has_font(letter):
        return letter
    return rf"{_IF_UNICODE_ENGINE} {letter}\else\allowbreak{{}}[U+{ord(letter):04X}]\fi{{}}"


def _has_font(letter: str) -> bool:
    return letter.isascii() or _LATIN_LETTER.match(letter) is not None


def latex(table: Table) -> str:
    """A table as one float, or as several where it has too many columns or rows for one."""
    caption = table.caption
    if len(table.values) > MAX_ROWS:
        caption += f" The first {MAX_ROWS} of {len(table.values):,} rows."

    floats: list[list[str]] = []
    layout = _layout(table)
    for start in range(0, len(table.metrics), layout.metric_count):
        floats += _tabulars(table, table.metrics[start : start + layout.metric_count], layout)

    lines = [r"% Needs \usepackage{booktabs}."]
    for number, tabular in enumerate(floats, 1):
        lines += [r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{1.5pt}"]
        if not (caption + "".join(tabular)).isascii():
            # The default encoding lacks letters such as the Polish a with an ogonek.
            lines.append(rf"{_IF_UNICODE_ENGINE}\else\fontencoding{{T1}}\selectfont\fi")
        title = escaped(table.title)
        if number == 1:
            lines.append(rf"\caption[{title}]{{{title}. {escaped(caption)}}}\label{{tab:{table.name}}}")
        else:
            lines.append(rf"\caption{{{title}, part {number}.}}\label{{tab:{table.name}-{number}}}")
        lines += [r"\smallskip", *tabular, r"\end{table}"]
        if number % 10 == 0:
            lines.append(r"\clearpage")  # LaTeX holds only so many floats back.
    return "\n".join(lines) + "\n"


def _layout(table: Table) -> _Layout:
    """Narrow columns where they keep the table in one piece and no word has to be broken for them."""
    if not _WIDE.metric_count < len(table.metrics) <= _NARROW.metric_count:
        return _WIDE
    texts = [text for metric in table.metrics for text in (table.heading(metric), *table.cells(metric, MAX_ROWS))]
    longest_word = max(len(word) for text in texts for word in text.split())
    if longest_word > _NARROW.width * _LETTERS_PER_LINE:
        return _WIDE
    return _NARROW


def _tabulars(table: Table, metrics: list[str], layout: _Layout) -> Iterator[list[str]]:
    """The names of the rows and some metrics, as tabulars that each fit on a page.

    The columns share the width of the line, so that long text wraps and the table cannot overflow.
    """
    name_cells = [_breakable(name) for name in table.row_names(MAX_ROWS)]
    metric_columns = [_metric_cells(table, metric) for metric in metrics]
    rows = [_row(cells) + r"\addlinespace[2pt]" for cells in zip(name_cells, *metric_columns, strict=True)]
    rows_per_float = _rows_per_float(table, metrics, layout)

    # The names of the rows get the width that the metrics leave.
    shares = [1 - len(metrics) * layout.width, *(layout.width for _ in metrics)]
    widths = "".join(rf"p{{\dimexpr{share:.3f}\linewidth-3pt}}" for share in shares)
    headings = _row([_breakable(table.heading(name).replace("_", " ")) for name in (table.keys[0], *metrics)])
    top = [rf"\begin{{tabular}}{{@{{}}{widths}@{{}}}}", r"\toprule", headings, r"\midrule"]
    for first in range(0, len(rows), rows_per_float):
        yield [*top, *rows[first : first + rows_per_float], r"\bottomrule", r"\end{tabular}"]


def _rows_per_float(table: Table, metrics: list[str], layout: _Layout) -> int:
    """How many rows fit in a float, if each has as many lines of text as the tallest cell."""
    name_width = 1 - layout.metric_count * layout.width
    heights = [_line_count(name, name_width) for name in table.row_names(MAX_ROWS)]
    for metric in metrics:
        heights += [_line_count(cell, layout.width) for cell in table.cells(metric, MAX_ROWS)]
    # A value and its interval take two lines, or three in a narrow column.
    heights.append(3 if layout == _NARROW else 2)
    return max(1, _LINES_PER_FLOAT // max(heights))


def _line_count(text: str, width: float) -> int:
    """The lines that a text takes in a cell, whose width is a share of the line."""
    as_set = "".join(letter if _has_font(letter) else "[U+0000]" for letter in text)
    return len(textwrap.wrap(as_set, round(width * _LETTERS_PER_LINE)))


def _row(cells: Sequence[str]) -> str:
    return r"\raggedright " + r" & \raggedleft ".join(cells) + r" \tabularnewline"


def _metric_cells(table: Table, metric: str) -> list[str]:
    """The cells of one column: each value, with its interval in small type below it."""
    cells = []
    for value, interval in zip(table.cells(metric, MAX_ROWS), table.intervals(metric, MAX_ROWS), strict=True):
        cell = _breakable(value)
        if interval:
            digits = re.sub("[%,]", "", interval)
            cell += rf"\\{{\scriptsize {escaped(digits)}}}"
        cells.append(cell)
    return cells


def _breakable(text: str) -> str:
    """Escaped text whose line may break after the arrow of a flow, and inside a word too long for a column."""
    # Cut after each ">", and wherever 11 characters have passed without a space or a hyphen.
    pieces = re.split(r"(?<=.>)|(?<=[^\s-]{11})", text)
    return r"\allowbreak{}".join(escaped(piece) for piece in pieces if piece)
