"""Round-robin databases: RRDtool's files, the output of its `fetch` and `xport`, and MRTG's logs.

These monitoring tools keep a fixed number of rows. Recent traffic is in short bins, and older traffic is averaged into
longer ones, which are never passed off as short ones here. The rows of one bin length are an *archive*, and a column is
a *data source*. All hold rates a second, and stamp each row with the end of its bin.
"""

import json
import os
import re
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import PurePath

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.files.text import decode
from netanom.files.xml import parse_xml
from netanom.ingest.formats import rrdtool
from netanom.ingest.formats.headings import NOT_TRAFFIC
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, Finding, Samples, Series, TimeBase, check_values, finding

_BYTES = re.compile(r"traffic_(in|out)|ds[01]|.*(octets|bytes).*", re.I)
"""The data sources that count bytes: Cacti's, MRTG's, and those that say so."""
_BUSY = 1000
"""Bytes a second above which two polls in a row do not give the same whole number by chance."""
_FEW_CHANGES = 5
"""This many changes of value, or fewer, may be evenly spaced by chance."""
_CONSTANT_SHARE = 0.8
"""Where this share of an MRTG log's rows repeat the row before, the traffic is constant and no poll was lost."""
_NEWEST_ROWS = 12
"""The median span of this many of its newest rows is a log's finest step."""
_SAME_VALUE = 1e-6
"""Two files agree on a value if they differ by at most this share."""


@dataclass(eq=False)
class _Rows:
    """One file's rates, oldest first."""

    file: str
    columns: list[str]
    ends: Floats
    """The end of each row's bin, in seconds since 1970."""
    values: Floats
    """Rows x columns."""
    step: float | None
    """The seconds from one row to the next."""
    unit: str | None = None
    findings: list[Finding] = field(default_factory=list)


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
            tables.append(_read_fetch(data, name))
        elif kind == "xport":
            tables.append(_read_xport(data, name, options.bin))
        elif kind == "mrtg":
            tables.append(_read_mrtg(data, name, options.bin))
    for archive in rrdtool.read_archives([(name, data) for kind, name, data in files if kind == "rrd"], options.bin):
        rows = _read_fetch(archive.text, archive.name)
        rows.step = archive.step
        rows.findings += _coarser(archive.name, archive.step, archive.coarser)
        if not archive.counts:
            rows.unit = None
        tables.append(rows)

    # Several files are either successive periods of one interface, or of different interfaces and so kept `apart`.
    # They are different if two disagree on a value, or if one is a database or a log, which holds all its periods.
    any_complete = any(kind in ("rrd", "mrtg") for kind, _, _ in files)
    apart = any(any_complete or _disagree(*pair) for pair in combinations(tables, 2))
    folder = os.path.commonpath([PurePath(rows.file).parent for rows in tables])
    return [_samples(rows, os.path.relpath(rows.file, folder), apart, options) for rows in tables]


def _read_fetch(data: bytes, name: str) -> _Rows:
    """Read the output of `rrdtool fetch`: a line of names, and then lines such as "1709510400: 1.2e+03 4.5e+02"."""
    header, _, body = decode(data, name).strip().partition("\n")
    sources = header.removeprefix("timestamp ").split()
    # RRDtool prints numbers in the user's locale, and on Windows an unknown one as "-nan(ind)".
    words = body.replace(",", ".").replace("(ind)", "").replace(":", " ").split()
    try:
        numbers = np.array(words, float).reshape(-1, 1 + len(sources))
    except ValueError:
        raise InputError(f"{name} is cut short or edited. Save the output of `rrdtool fetch` again.") from None
    steps = np.unique(np.diff(numbers[:, 0])).tolist()
    if len(steps) > 1:
        raise InputError(f"{name} does not hold rows at one resolution. Save each `rrdtool fetch` in its own file.")
    in_bytes = [source for source in sources if _BYTES.fullmatch(source)]
    kept = in_bytes or [source for source in sources if not NOT_TRAFFIC.fullmatch(source.lower())]
    if not kept:
        raise InputError(f"{name} holds no traffic, only {', '.join(sources)}. Leave the file out.")
    values = numbers[:, [1 + sources.index(source) for source in kept]]
    rows = _Rows(name, kept, numbers[:, 0], values, next(iter(steps), None), "B/s" if in_bytes else None)
    others = [source for source in sources if source not in kept]
    rows.findings = finding("not traffic", "data source", "of other measures left out", others)
    return rows


def _read_xport(data: bytes, name: str, bin_seconds: float | None) -> _Rows:
    """Read the output of `rrdtool xport`, in XML or JSON. It is refused if it only repeats coarser rows."""
    root = parse_xml(data, name) if b"<" in data[:20] else None
    try:
        if root is None:
            document = json.loads(data)
            meta = document["meta"]
            legend = meta["legend"]
            cells = document["data"]
        else:
            meta = {entry.tag: entry.text for entry in root.iterfind("meta/*")}
            legend = [entry.text or "" for entry in root.iterfind("meta/legend/entry")]
            cells = []
            for row in root.iterfind("data/row"):
                cells.append([(cell.text or "").replace(",", ".") for cell in row])
        step = float(meta["step"])
        ends = float(meta["start"]) + step * np.arange(len(cells))
        values = np.array(cells, float)
        if values.shape[1] > len(legend):  # With --showtime.
            ends = values[:, 0]
        values = values[:, -len(legend) :].reshape(len(cells), len(legend))
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"{name} is cut short or edited. Save the output of `rrdtool xport` again.") from None
    titles = [str(title).strip() or f"column {number}" for number, title in enumerate(legend, 1)]
    for title, column in zip(titles, values.T, strict=True):
        # From a coarser archive, `xport` repeats each value until the next.
        # So the greatest common divisor of the gaps between changes is the true length of a row.
        changes = np.flatnonzero(np.abs(np.diff(column)) > 0)
        resolution = step * np.gcd.reduce(np.diff(changes))
        if len(changes) > _FEW_CHANGES and resolution > max(step, bin_seconds or 0):
            raise InputError(
                f'{name}: "{title}" changes only every {format_duration(resolution)}, as rows of a coarser archive '
                "do. Set traffic.bin (--bin) to that, or export a more recent period."
            )
    return _Rows(name, titles, ends, values, step)


def _read_mrtg(data: bytes, name: str, bin_seconds: float | None) -> _Rows:
    """Read an MRTG log.

    Its first line holds a time and two counters, and is skipped. Each other line holds a time, the mean rates in and
    out, and the peak rates in and out, in bytes a second. The newest line comes first, and older ones span more time.

    Args:
        data: The log.
        name: What messages call it.
        bin_seconds: The wanted length of a bin. Rows that span more than this, and more than the finest step, are left
            out.

    Returns:
        The mean rates in and out, at the log's finest step.
    """
    try:
        numbers = np.array(decode(data, name).split()[3:], float).reshape(-1, 5)[::-1]
    except ValueError:
        raise InputError(f"{name} is cut short or edited: an MRTG log has five numbers a line.") from None
    # `numbers` is now oldest first. A row spans the seconds since the row before, so the oldest has no span.
    spans = np.diff(numbers[:, 0])
    ends = numbers[1:, 0]
    rates = numbers[1:, 1:3]
    begun = np.logical_or.accumulate(rates.any(axis=1))  # A new log is filled with zeros, two years back.
    if not begun.any() or (spans < 0).any():
        raise InputError(f"{name} holds no traffic, or its times are out of order. Check that it is the right file.")

    # For a lost poll, MRTG writes its last rates again. Where most rows are alike, the traffic is just constant.
    lost = (np.diff(numbers[:, 1:], axis=0) == 0).all(axis=1) & (rates.max(axis=1) > _BUSY)
    lost &= lost[begun].mean() < _CONSTANT_SHARE
    rates = np.where(lost[:, None], np.nan, rates)
    # The finest step is the median span of the newest rows.
    newest_spans = np.sort(spans[-_NEWEST_ROWS:])
    step = float(newest_spans[len(newest_spans) // 2])
    # A row that is off the grid of that step ends when MRTG ran, and is written anew at its next run.
    finished = begun & (ends % step == 0) & (spans % step == 0)
    kept = finished & (spans <= max(bin_seconds or 0, step))
    # Split each row into `counts` rows of the finest step, with the same rates. The longer bin joins them again.
    # `steps_back` is how many steps each new row ends before its old one: counts of [3, 1] give [2, 1, 0, 0].
    counts = (spans[kept] // step).astype(int)
    steps_back = np.repeat(np.cumsum(counts), counts) - 1 - np.arange(counts.sum())
    ends = np.repeat(ends[kept], counts) - step * steps_back
    rows = _Rows(name, ["in", "out"], ends, np.repeat(rates[kept], counts, axis=0), step, "B/s")
    # Tell the user of the coarser resolutions that were left out. A span that occurs just once or twice is not one.
    sizes, seen = np.unique(spans[finished & ~kept], return_counts=True)
    rows.findings = _coarser(name, bin_seconds or step, sizes[seen > 2].tolist())
    if lost[kept].any():
        rows.findings.append(Finding("stale", "rates that MRTG repeated for lost polls taken as missing", (name,)))
    return rows


def _coarser(name: str, step: float, coarser_steps: list[float]) -> list[Finding]:
    """A finding that says which bin length would reach further back, if any would."""
    if not coarser_steps:
        return []
    phrase = (
        f"older rows left out, being coarser than {format_duration(step)} "
        f"(--bin {format_duration(min(coarser_steps))} reads further back)"
    )
    return [Finding("coarse rows", phrase, (name,))]


def _disagree(one: _Rows, other: _Rows) -> bool:
    """Whether two files give the same columns different values at one time, as different interfaces do."""
    if one.columns != other.columns:
        return False
    _, here, there = np.intersect1d(one.ends, other.ends, return_indices=True)
    return bool((np.abs(one.values[here] - other.values[there]) > _SAME_VALUE * other.values[there]).any())


def _samples(rows: _Rows, path: str, apart: bool, options: TrafficOptions) -> Samples:
    """A file's rows from its first known value to its last.

    Args:
        rows: The file's rates.
        path: The file's path, without the folder that all files share.
        apart: Whether the files are of different interfaces. The series are then named after `path`.
        options: For `unit`.
    """
    known = np.flatnonzero(~np.isnan(rows.values).all(axis=1))
    if not len(known):
        if not apart:
            raise InputError(f"{rows.file} holds only unknown values. Check that it is updated, and the period.")
        return Samples(rows.file, findings=(Finding("empty files", "files of unknown values left out", (rows.file,)),))
    stem = re.sub(r"(\.(rrd|log|txt|xml|json|gz))+$", "", PurePath(path).as_posix(), flags=re.I)
    series = []
    for column in rows.columns:
        full = stem if len(rows.columns) == 1 else f"{stem} {column}"
        unit = options.unit or rows.unit
        series.append(Series(full if apart else column, unit, stated=bool(unit), aliases=() if apart else (full,)))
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
