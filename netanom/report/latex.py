r"""Tables for a paper. A file is used with \input, and needs only the booktabs package."""

import re
import textwrap
from collections.abc import Iterator

from netanom.report.tables import Table

_MOST_ROWS = 400
_ROWS_A_FLOAT = 40
_PAGE, _COLUMN = 83, 56
"""The digits that fit, at the size used, across a one-column article and across one of two columns."""

_SPECIAL = {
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
}
_HEADINGS = {"mbps": "(Mbit/s)", "fnr": "FNR", "fpr": "FPR", "auc": "AUC", "sd": "SD"}


def escaped(text: str) -> str:
    r"""Text that LaTeX sets as it is.

    >>> print(escaped(r"A>B & 5% of \x"))
    A\textgreater{}B \& 5\% of \textbackslash{}x
    """
    flat = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text)
    return re.sub("-(?=-)", "-{}", flat.translate(str.maketrans(_SPECIAL)))


def latex(table: Table) -> str:
    """A table as one float, or as several where it is too wide or too long for a page."""
    rows = min(table.total, _MOST_ROWS)
    cut = f" The first {rows:,} of {table.total:,} rows." * (rows < table.total)
    blocks = [(columns, first) for columns in table.parts(_PAGE) for first in range(0, rows, _ROWS_A_FLOAT)]
    lines = [r"% Needs \usepackage{booktabs}."]
    if not "".join(table.cells.to_numpy().ravel()).replace("∞", "").isascii():
        lines.append("% Names in other scripts than Latin need XeLaTeX or LuaLaTeX, and a font that has them.")
    for number, (columns, first) in enumerate(blocks, 1):
        part = f" ({number} of {len(blocks)})" * (len(blocks) > 1)
        caption = f"{table.title}{part}." + f" {table.caption}{cut}".rstrip() * (number == 1)
        lines += _float(table, columns, first, caption, f"tab:{table.name}" + f"-{number}" * (number > 1))
        lines += [r"\clearpage"] * (number % 10 == 0)  # LaTeX holds only so many floats back.
    return "\n".join(lines) + "\n"


def _float(table: Table, columns: list[str], first: int, caption: str, label: str) -> Iterator[str]:
    kind = "table*" if sum(map(table.width, columns)) > _COLUMN else "table"
    yield from (rf"\begin{{{kind}}}", r"\centering\footnotesize\setlength{\tabcolsep}{3.5pt}")
    yield rf"\caption{{{escaped(caption)}}}\label{{{label}}}\smallskip"
    sides = ["r" if table.is_numeric(name) else "l" for name in columns]
    kinds = ["p{4cm}" if table.cells[name].str.len().max() > 40 else sides[at] for at, name in enumerate(columns)]
    yield rf"\begin{{tabular}}{{{''.join(kinds)}}}"
    yield r"\toprule"
    yield " & ".join(_heading(name, sides[at], table.width(name)) for at, name in enumerate(columns)) + r" \\"
    yield r"\midrule"
    for row in table.cells[columns].iloc[first : first + _ROWS_A_FLOAT].to_numpy():
        yield " & ".join(map(escaped, row)) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}", rf"\end{{{kind}}}")


def _heading(column: str, side: str, width: float) -> str:
    words = " ".join(_HEADINGS.get(part, part) for part in column.split("_"))
    lines = [escaped(line) + r"\strut" for line in textwrap.wrap(words, int(width) - 2, break_long_words=False)]
    return escaped(words) if len(lines) < 2 else rf"\shortstack[{side}]{{" + r"\\".join(lines) + "}"
