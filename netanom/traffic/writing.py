"""Writes weeks of traffic one at a time, in forms that netanom reads back."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.files.output import header_line, writing

UNIT = "Mbit/s"
SUFFIXES = (".csv", ".csv.gz", ".parquet", ".npz", ".npy", ".txt", ".txt.gz")
BARE_SUFFIXES = SUFFIXES[-3:]
"""These hold the values alone: no names, times or unit."""


@dataclass(frozen=True, eq=False)
class Series:
    """Weeks of flows or of link loads, made on demand."""

    kind: str
    names: tuple[str, ...]
    times: pd.DatetimeIndex
    weeks: int
    week: Callable[[int], Floats]
    """Bins x names, in Mbit/s."""

    def __iter__(self) -> Iterator[Floats]:
        return map(self.week, range(self.weeks))


def suffix_of(path: Path) -> str:
    """The format that a file's name asks for."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{path}: netanom cannot write that kind of file. End its name in one of {', '.join(SUFFIXES)}.")


def write_series(series: Series, path: Path) -> None:
    """Write the file whole or not at all. Memory does not grow with the number of weeks."""
    write = _WRITERS[suffix_of(path).removesuffix(".gz")]
    with writing(path) as file:
        write(series, file)


def _headings(series: Series) -> list[str]:
    return ["time", *(f"{name} ({UNIT})" for name in series.names)]


def _tables(series: Series, times: Any) -> Iterator[pa.Table]:
    for index, values in enumerate(series):
        own = pa.array(times[index * len(values) : (index + 1) * len(values)])
        yield pa.table([own, *map(pa.array, np.ascontiguousarray(values.T))], names=_headings(series))


def _write_csv(series: Series, file: IO[bytes]) -> None:
    file.write(header_line(_headings(series)))
    for table in _tables(series, series.times.astype(str)):
        _write_rows(table, file, ",")


def _write_text(series: Series, file: IO[bytes]) -> None:
    for table in _tables(series, series.times):
        _write_rows(table.remove_column(0), file, " ")


def _write_rows(table: pa.Table, file: IO[bytes], separator: str) -> None:
    from pyarrow.csv import WriteOptions, write_csv

    write_csv(table, file, WriteOptions(include_header=False, delimiter=separator, quoting_style="none"))


def _write_parquet(series: Series, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = _tables(series, series.times)
    table = next(tables)
    with ParquetWriter(file, table.schema, use_dictionary=False, write_statistics=False) as writer:
        writer.write_table(table)
        for table in tables:
            writer.write_table(table)


def _write_npy(series: Series, file: IO[bytes]) -> None:
    for index, values in enumerate(series):
        if index == 0:
            shape = len(series.times), len(series.names)
            np.lib.format.write_array_header_1_0(
                file, {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
            )
        file.write(np.ascontiguousarray(values).data.cast("B"))


def _write_npz(series: Series, file: IO[bytes]) -> None:
    times = series.times if series.times.tz is None else series.times.tz_convert(None)
    beside = {"time": times.to_numpy(), series.kind: np.array(series.names), "unit": np.array(UNIT)}
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("values.npy", "w", force_zip64=True) as member:
            _write_npy(series, member)
        for key, array in beside.items():
            with archive.open(f"{key}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


_WRITERS = {".csv": _write_csv, ".txt": _write_text, ".parquet": _write_parquet, ".npy": _write_npy, ".npz": _write_npz}
