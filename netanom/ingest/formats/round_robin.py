"""Round-robin databases: RRDtool's files, the output of its `fetch` and `xport`, and MRTG's logs.

These monitoring tools keep a fixed number of rows. Recent traffic is in short bins, and older traffic is averaged into
longer ones, which are never passed off as short ones here. All hold rates a second, and stamp each row with the
end of its bin. This module sends each file to its parser, and names the series of several files.
"""

import os
import re
from itertools import combinations
from pathlib import PurePath

import numpy as np

from netanom.core.errors import InputError
from netanom.ingest.formats import rrdtool
from netanom.ingest.formats.mrtg import read_mrtg
from netanom.ingest.formats.rate_rows import RateRows, coarser_rows_finding
from netanom.ingest.formats.rrd_output import read_fetch, read_xport
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, Finding, Samples, Series, TimeBase, check_values

_VALUE_TOLERANCE = 1e-6
"""Two files agree on a value if they differ by at most this share."""


def read_round_robin(files: list[tuple[str, str, bytes]], options: TrafficOptions) -> list[Samples]:
    """The samples of each file. Where files are of different interfaces, the file's name comes before each column's.

    Args:
        files: Each one's format ("rrd", "fetch", "xport" or "mrtg"), name and content.
        options: For `bin`, which picks among the resolutions, and `unit`.
    """
    if options.counters:
        raise InputError(f"{files[0][1]} holds rates, which were computed from the counters. Remove traffic.counters.")
    tables = []
    for kind, name, data in files:
        if kind == "fetch":
            tables.append(read_fetch(data, name))
        elif kind == "xport":
            tables.append(read_xport(data, name, options.bin))
        elif kind == "mrtg":
            tables.append(read_mrtg(data, name, options.bin))
    rrd_files = [(name, data) for kind, name, data in files if kind == "rrd"]
    for archive in rrdtool.read_archives(rrd_files, options.bin):
        rows = read_fetch(archive.text, archive.name)
        rows.step = archive.step
        rows.findings += coarser_rows_finding(archive.name, archive.step, archive.coarser)
        if not archive.has_counters:
            rows.unit = None
        tables.append(rows)

    # Several files are either successive periods of one interface, or of different interfaces.
    # They are different if two disagree on a value, or if one is a database or a log, which holds all its periods.
    any_complete = any(kind in ("rrd", "mrtg") for kind, _, _ in files)
    separate_interfaces = any(any_complete or _disagree(*pair) for pair in combinations(tables, 2))
    folder = os.path.commonpath([PurePath(rows.file).parent for rows in tables])
    return [_samples(rows, os.path.relpath(rows.file, folder), separate_interfaces, options) for rows in tables]


def _disagree(one: RateRows, other: RateRows) -> bool:
    """Whether two files give the same columns different values at one time, as different interfaces do."""
    if one.columns != other.columns:
        return False
    _, here, there = np.intersect1d(one.ends, other.ends, return_indices=True)
    differences = np.abs(one.values[here] - other.values[there])
    return bool((differences > _VALUE_TOLERANCE * other.values[there]).any())


def _samples(rows: RateRows, path: str, separate_interfaces: bool, options: TrafficOptions) -> Samples:
    """A file's rows from its first known value to its last.

    Args:
        rows: The file's rates.
        path: The file's path, without the folder that all files share.
        separate_interfaces: Whether the files are of different interfaces. The series are then named after `path`.
        options: For `unit`.
    """
    known = np.flatnonzero(~np.isnan(rows.values).all(axis=1))
    if not len(known):
        if not separate_interfaces:
            raise InputError(f"{rows.file} holds only unknown values. Check that it is updated, and the period.")
        return Samples(rows.file, findings=(Finding("empty files", "files of unknown values left out", (rows.file,)),))
    stem = re.sub(r"(\.(rrd|log|txt|xml|json|gz))+$", "", PurePath(path).as_posix(), flags=re.I)
    unit = options.unit or rows.unit
    series = []
    for column in rows.columns:
        full_name = stem
        if len(rows.columns) > 1:
            full_name = f"{stem} {column}"
        if separate_interfaces:
            series.append(Series(full_name, unit, stated=bool(unit)))
        else:
            series.append(Series(column, unit, stated=bool(unit), aliases=(full_name,)))
    kept = slice(known[0], known[-1] + 1)
    block = Block(
        tuple(series),
        rows.ends[kept],
        rows.values[kept],
        interval=rows.step,
        end_stamped=True,
        place=lambda row, column: f"{rows.file}, the row at {rows.ends[kept][row]:.0f}",
    )
    check_values(block)
    return Samples(rows.file, (block,), TimeBase(offset=0), findings=tuple(rows.findings))
