r"""Tables for a paper. A file is used with \input, needs only the booktabs package, and fits its column."""

import re
import textwrap

from netanom.report.tables import Table

MAX_ROWS = 400

_LINES_PER_FLOAT = 44
"""With its caption, a float of this many lines fits on a page."""
_LETTERS_PER_NAME_LINE = 16
"""So many fit into the first column, beside four metrics in a column of 3.3 inches."""
_METRICS_PER_TABULAR = 4
_METRIC_WIDTH = 0.175
"""As a share of the line. In a column of 3.3 inches, this holds an interval such as 1230--2340."""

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
    return "{}".join("".join(_escaped_letter(letter) for letter in piece) for piece in pieces)


def _escaped_letter(letter: str) -> str:
    if letter in _ESCAPES:
        return _ESCAPES[letter]
    if _has_font(letter):
        return letter
    return rf"{_IF_UNICODE_ENGINE} {letter}\else\allowbreak{{}}[U+{ord(letter):04X}]\fi{{}}"


def _has_font(letter: str) -> bool:
    return letter.isascii() or _LATIN_LETTER.match(letter) is not None


def latex(table: Table) -> str:
    """A table as one float, or as several where it has too many columns or rows for one."""
    row_count = min(len(table.values), MAX_ROWS)
    caption = table.caption
    if row_count < len(table.values):
        caption += f" The first {row_count} of {len(table.values):,} rows."

    names = [_breakable(name) for name in table.row_names()]
    row_height = max(_height(name) for name in table.row_names()[:row_count])
    rows_per_float = max(1, _LINES_PER_FLOAT // row_height)
    floats = []
    for start in range(0, len(table.metrics), _METRICS_PER_TABULAR):
        metrics = table.metrics[start : start + _METRICS_PER_TABULAR]
        columns = [names, *(_metric_cells(table, metric) for metric in metrics)]
        rows = list(zip(*columns, strict=True))[:row_count]
        headings = [table.heading(name).replace("_", " ") for name in (table.keys[0], *metrics)]
        for first in range(0, row_count, rows_per_float):
            floats.append(_tabular(headings, rows[first : first + rows_per_float]))

    lines = [r"% Needs \usepackage{booktabs}."]
    for number, tabular in enumerate(floats, 1):
        lines += [r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{0pt}"]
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


def _height(name: str) -> int:
    """The lines that a row takes at most: those of its name, and at least two for a value and its interval."""
    as_set = "".join(letter if _has_font(letter) else "[U+0000]" for letter in name)
    return max(2, len(textwrap.wrap(as_set, _LETTERS_PER_NAME_LINE)))


def _tabular(headings: list[str], rows: list[tuple[str, ...]]) -> list[str]:
    """Columns that share the width of the line, so that long text wraps and the table cannot overflow."""
    metric_count = len(headings) - 1
    name_width = 0.99 - metric_count * _METRIC_WIDTH
    columns = rf"p{{{name_width:.3f}\linewidth}}" + metric_count * rf"p{{{_METRIC_WIDTH}\linewidth}}"
    return [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _row([_breakable(heading) for heading in headings]),
        r"\midrule",
        *(_row(list(row)) for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]


def _row(cells: list[str]) -> str:
    return r"\raggedright " + r" & \raggedleft ".join(cells) + r" \tabularnewline"


def _metric_cells(table: Table, metric: str) -> list[str]:
    cells = []
    for value, interval in zip(table.cells(metric), table.intervals(metric), strict=True):
        cell = _breakable(value)
        if interval:
            digits = re.sub("[%,]", "", interval)
            cell += rf"\\{{\scriptsize {escaped(digits)}}}"
        cells.append(cell)
    return cells


def _breakable(text: str) -> str:
    """Escaped text whose line may break after the arrow of a flow, and inside a word too long for a column."""
    pieces = re.split(r"(?<=.>)|(?<=[^\s-]{14})", text)
    return r"\allowbreak{}".join(escaped(piece) for piece in pieces if piece)
