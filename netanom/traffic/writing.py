"""Writes weeks of traffic one at a time, in formats that netanom reads back.

Generated and poisoned traffic are both saved by `write_series`, which picks a writer by the suffix of the file.
"""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.files.csv_output import header_line
from netanom.files.output import writing

UNIT = "Mbit/s"

BARE_SUFFIXES = (".npy", ".txt", ".txt.gz")
"""These formats hold the values alone: no names, times or unit."""

SUFFIXES = (".csv", ".csv.gz", ".parquet", ".npz", *BARE_SUFFIXES)


@dataclass(frozen=True, eq=False)
class WeeklyTraffic:
    """Weeks of flows or of link loads, made on demand. Iterating gives one week after another."""

    kind: str
    """Either "flows" or "links"."""
    names: tuple[str, ...]
    times: pd.DatetimeIndex
    """The start of each bin, over all weeks."""
    weeks: int
    week: Callable[[int], Floats]
    """Gives the week of that index as bins x names, in Mbit/s."""

    def __iter__(self) -> Iterator[Floats]:
        return map(self.week, range(self.weeks))

    @property
    def headings(self) -> list[str]:
        return ["time", *(f"{name} ({UNIT})" for name in self.names)]


def suffix_of(path: Path) -> str:
    """The format that a file's name asks for, as one of `SUFFIXES`."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{path}: netanom cannot write that kind of file. End its name in one of {', '.join(SUFFIXES)}.")


def write_series(traffic: WeeklyTraffic, path: Path) -> None:
    """Write the file whole or not at all, in the format of its suffix. Only one week is held at a time."""
    write = _WRITERS[suffix_of(path).removesuffix(".gz")]
    with writing(path) as file:
        write(traffic, file)


def _weekly_tables(traffic: WeeklyTraffic, times: pd.Index) -> Iterator[pa.Table]:
    for index, values in enumerate(traffic):
        bins = len(values)
        week_times = times[index * bins : (index + 1) * bins]
        columns = [week_times, *np.ascontiguousarray(values.T)]
        yield pa.table([pa.array(column) for column in columns], names=traffic.headings)


def _write_csv(traffic: WeeklyTraffic, file: IO[bytes]) -> None:
    file.write(header_line(traffic.headings))
    for table in _weekly_tables(traffic, traffic.times.astype(str)):
        _write_rows(table, file, ",")


def _write_text(traffic: WeeklyTraffic, file: IO[bytes]) -> None:
    for table in _weekly_tables(traffic, traffic.times):
        _write_rows(table.drop_columns("time"), file, " ")


def _write_rows(table: pa.Table, file: IO[bytes], separator: str) -> None:
    from pyarrow.csv import WriteOptions, write_csv

    write_csv(table, file, WriteOptions(include_header=False, delimiter=separator, quoting_style="none"))


def _write_parquet(traffic: WeeklyTraffic, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = _weekly_tables(traffic, traffic.times)
    first = next(tables)
    with ParquetWriter(file, first.schema, use_dictionary=False, write_statistics=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_npy(traffic: WeeklyTraffic, file: IO[bytes]) -> None:
    """Write the header of the whole array and then each week's bytes, since `np.save` would need all weeks at once."""
    for index, values in enumerate(traffic):
        if index == 0:
            shape = (len(traffic.times), len(traffic.names))
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(values.tobytes())


def _write_npz(traffic: WeeklyTraffic, file: IO[bytes]) -> None:
    times = traffic.times
    if times.tz is not None:
        times = times.tz_convert(None)  # NumPy's dates have no zone, so these are in UTC.
    labels = {"time": times.to_numpy(), traffic.kind: np.array(traffic.names), "unit": np.array(UNIT)}
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("values.npy", "w", force_zip64=True) as member:
            _write_npy(traffic, member)
        for key, array in labels.items():
            with archive.open(f"{key}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


_WRITERS = {".csv": _write_csv, ".txt": _write_text, ".parquet": _write_parquet, ".npy": _write_npy, ".npz": _write_npz}
