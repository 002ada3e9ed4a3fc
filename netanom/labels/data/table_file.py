"""The file of a labelled table: reading it, and writing it again without some of its rows.

The second job makes the cleaned copy of `netanom audit`. It relies on what `files/tables/table.py` records: the index
of a table from a text file holds each row's line number, and its `attrs` hold the header as it was typed.
"""

import codecs
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools
from netanom.files.csv_output import write_csv
from netanom.files.output import writing
from netanom.files.tables.table import parse_table
from netanom.files.text import as_utf8, read_bytes
from netanom.labels.data.arff import arff_as_csv, is_arff

_PARQUET_MAGIC = b"PAR1"


def read_file(path: Path, text: bool | Collection[str | int]) -> pd.DataFrame:
    """Read a CSV, ARFF, Excel or Parquet file.

    Args:
        path: The file, plain or compressed.
        text: The columns that stay text although they look like numbers; True for all.

    Returns:
        The table, in the form that `read_table` gives.
    """
    data = read_bytes(path)
    name = str(path)
    if is_arff(data):
        return parse_table(arff_as_csv(data, name), name, header=True, text=text, records=True)
    return parse_table(data, name, text=text, records=True)


def write_without(table: pd.DataFrame, source: Path | None, dropped: Bools, label: str | int, path: Path) -> None:
    """Write a table without some of its rows.

    A text file is copied line by line, so that every cell stays as it was typed. ARFF stays ARFF if `path` is named
    so. All else becomes CSV. A table without a header gets one.

    Args:
        table: The table, as it was read.
        source: The file that it came from, if any.
        dropped: True at each row to leave out.
        label: The column of labels, which a new header calls "label".
        path: The file to write.
    """
    header = table.attrs["header"]
    if header is None:
        header = ["label" if column == label else f"x{column + 1}" for column in table.columns]
    # Only the rows of a text file are called lines.
    if source is not None and table.attrs["row"] == "line":
        _copy_lines(table, source, dropped, header, path)
        return
    if source is not None and not read_bytes(source).startswith(_PARQUET_MAGIC):
        table = read_file(source, text=True)  # A workbook is read again, so that a cell such as "007" stays as it is.
    write_csv(table[~dropped].set_axis(header, axis=1), path)


def _copy_lines(table: pd.DataFrame, source: Path, dropped: Bools, header: list[str], path: Path) -> None:
    """Copy a text file without the lines of the `dropped` rows. `header` is written only if the file has none."""
    data = read_bytes(source)
    converts_arff = is_arff(data) and ".arff" not in path.name.lower()
    convert = arff_as_csv if converts_arff else as_utf8
    lines = convert(data, str(source)).splitlines(keepends=True)
    # The line on which each row starts, counted from 0, and then the end of the file.
    first_lines = np.append(table.index.to_numpy() - 1, len(lines))
    for row in np.flatnonzero(dropped).tolist():
        # A quoted cell may hold line breaks, so a row ends on the first line that leaves no quote open.
        quotes = 0
        for line in range(first_lines[row], first_lines[row + 1]):
            quotes += lines[line].count(b'"')
            lines[line] = b""
            if quotes % 2 == 0:
                break
    if table.attrs["header"] is None:
        newline = b"\r\n" if b"\r\n" in data else b"\n"
        lines.insert(first_lines[0], table.attrs["separator"].join(header).encode() + newline)
    if converts_arff:
        lines = [line for line in lines if line.strip()]
    with writing(path) as file:
        if data.startswith(codecs.BOM_UTF8):
            file.write(codecs.BOM_UTF8)
        file.write(b"".join(lines))
