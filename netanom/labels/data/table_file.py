"""A labelled table's file: reading it, and writing it again without some of its rows."""

import codecs
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools
from netanom.files.output import write_csv, writing
from netanom.files.tables.table import parse_table
from netanom.files.text import as_utf8, read_bytes
from netanom.labels.data.arff import arff_as_csv, is_arff


def read_file(path: Path, text: bool | Collection[str | int]) -> pd.DataFrame:
    """The table in a CSV, ARFF, Excel or Parquet file, as `read_table` gives it."""
    data, name = read_bytes(path), str(path)
    arff = is_arff(data)
    return parse_table(arff_as_csv(data, name) if arff else data, name, header=arff or None, text=text, records=True)


def write_without(table: pd.DataFrame, source: Path | None, dropped: Bools, label: str | int, path: Path) -> None:
    """Write `table`, which came from the file `source`, less the `dropped` rows.

    A text file is copied line by line, so that every cell stays as it was typed. ARFF stays ARFF if `path` is named
    so. All else becomes CSV. A file without a header gets one, which calls the column `label` "label".
    """
    names = table.attrs["header"] or ["label" if at == label else f"x{at + 1}" for at in table.columns]
    if source is None or table.attrs["row"] != "line":
        workbook = source is not None and not read_bytes(source).startswith(b"PAR1")
        cells = read_file(source, text=True) if source and workbook else table
        write_csv(cells[~dropped].set_axis(names, axis=1), path)
        return
    data = read_bytes(source)
    converted = is_arff(data) and ".arff" not in path.name.lower()
    lines = (arff_as_csv if converted else as_utf8)(data, str(source)).splitlines(keepends=True)
    starts = np.append(table.index.to_numpy() - 1, len(lines))
    for row in np.flatnonzero(dropped).tolist():
        quotes = 0
        for line in range(starts[row], starts[row + 1]):  # A quoted cell may hold line breaks.
            quotes, lines[line] = quotes + lines[line].count(b'"'), b""
            if quotes % 2 == 0:
                break
    if table.attrs["header"] is None:
        lines.insert(starts[0], table.attrs["separator"].join(names).encode() + (b"\r\n" if b"\r\n" in data else b"\n"))
    with writing(path) as file:
        file.write(codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b"")
        file.write(b"".join(line for line in lines if line.strip()) if converted else b"".join(lines))
