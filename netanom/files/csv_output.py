"""The CSV files that netanom writes: exact to the last digit, and safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from netanom.core.arrays import NUMERIC_KINDS
from netanom.core.errors import InputError
from netanom.files.output import writing

if TYPE_CHECKING:
    import pandas as pd

# The start of a cell that a spreadsheet would run as a formula. Apostrophes may precede it, so that escaping can be
# undone for every cell.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
# A signed number, or signs alone, which are common class labels.
_HARMLESS = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]+")
# A cell that holds a quote, a separator or a line break, or that is empty.
_NEEDS_QUOTES = r'[",;\t\r\n]|^$'


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    >>> escape_formula("=1+1"), escape_formula("-1")
    ("'=1+1", '-1')
    >>> unescape_formula(escape_formula("'=1"))
    "'=1"
    """
    if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    if _FORMULA.match(cell):
        return cell.removeprefix("'")
    return cell


def write_csv(frame: "pd.DataFrame", path: Path | str) -> None:
    """Write a table as UTF-8, without its index. Numbers keep every digit, and formulas are escaped."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    columns = [pa.array(column) for _, column in _map_text(frame, escape_formula).items()]
    # Arrow quotes either all text or none, so it quotes only in a table where some cell needs it.
    quoting_style = "none"
    for column in columns:
        is_text = column.type in (pa.string(), pa.large_string())
        if is_text and pc.any(pc.match_substring_regex(column.unique(), _NEEDS_QUOTES)).as_py():
            quoting_style = "needed"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting_style)
    with writing(path) as file:
        file.write(header_line(map(str, frame.columns)))  # Arrow would quote every heading.
        pyarrow.csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)


def header_line(names: Iterable[str]) -> bytes:
    """Return the first line of a CSV file."""
    line = io.StringIO()
    csv.writer(line).writerow(map(escape_formula, names))
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def column_types(frame: "pd.DataFrame") -> dict[str, str]:
    """Return the type of each column. A CSV file cannot say it, and `read_csv` needs it to tell "007" from 7."""
    types = {}
    for name, dtype in frame.dtypes.items():
        types[str(name)] = dtype.name.lower() if dtype.kind in NUMERIC_KINDS else "string"
    return types


def read_csv(path: Path | str, types: Mapping[str, str]) -> "pd.DataFrame":
    """Read a table that `write_csv` wrote, given its `column_types`."""
    import pandas as pd
    import pyarrow.csv

    if not types:
        return pd.DataFrame()
    by_heading = {escape_formula(name): kind for name, kind in types.items()}
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(block_size=2**24),  # A row has to fit in a block.
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=by_heading, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
            ),
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not as netanom wrote it ({error}). Run the scenario again.") from None
    if table.column_names != list(by_heading):
        raise InputError(f"{path} is not as netanom wrote it (its columns differ). Run the scenario again.")
    return _map_text(table.to_pandas(), unescape_formula)


def _map_text(frame: "pd.DataFrame", change: Callable[[str], str]) -> "pd.DataFrame":
    """Return a copy of a table with `change` applied to each heading and cell of text that looks like a formula."""
    frame = frame.rename(columns=lambda name: change(str(name)))
    for position, dtype in enumerate(frame.dtypes):  # By position, as two columns may share a heading.
        if dtype.kind in NUMERIC_KINDS:
            continue
        column = frame.iloc[:, position].astype("str")
        changed = {text: change(text) for text in column.dropna().unique().tolist() if _FORMULA.match(text)}
        if changed:
            column = column.map(changed).fillna(column)
        frame.isetitem(position, column)
    return frame
