"""Round-robin databases: RRDtool's files, the output of its `fetch` and `xport`, and MRTG's logs.

All hold rates a second, and stamp each row with the end of its bin. They keep older traffic in longer bins, which
are never passed off as short ones.
"""

import json
import re
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import PurePath

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.files.text import decode
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.headings import NOT_TRAFFIC
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable
from netanom.ingest.rrd import rrdtool
from netanom.ingest.times.parsing import Times, moment

_BYTES = re.compile(r"traffic_(in|out)|ds[01]|.*(octets|bytes).*", re.I)
"""The data sources that count bytes: Cacti's, MRTG's, and those that say so."""


@dataclass(eq=False)
class _Rows:
    """One file's rates, oldest first."""

    name: str
    columns: list[str]
    ends: Floats
    """The end of each row's bin, in seconds since 1970."""
    values: Floats
    step: float
    unit: str | None = None
    one_interface: bool = False
    """Whether the file is an interface's whole record, so that no other file continues it."""
    findings: list[Finding] = field(default_factory=list)


def read_round_robin(
    files: list[tuple[str, str, bytes]],
    options: TrafficOptions,
    columns: ColumnMap,
) -> list[RawTable]:
    """A table for each file, given as its kind ("rrd", "fetch", "xport" or "mrtg"), name and content.

    Where files of different interfaces have the same column names, the file's name comes before each.
    """
    if options.counters:
        raise InputError(f"{files[0][1]} holds rates, which were computed from the counters. Remove traffic.counters.")
    readers = {"fetch": _read_fetch, "xport": _read_xport, "mrtg": _read_mrtg}
    tables = [readers[kind](data, name, options.bin) for kind, name, data in files if kind != "rrd"]
    for archive in rrdtool.read_archives([(name, data) for kind, name, data in files if kind == "rrd"], options.bin):
        rows = _read_fetch(archive.text, archive.name, options.bin, archive.step)
        rows.one_interface, rows.unit = True, rows.unit if archive.counts else None
        rows.findings += _coarser(archive.name, rows.step, archive.coarser)
        tables.append(rows)
    apart = len(tables) > 1 and (any(rows.one_interface for rows in tables) or _disagree(tables))
    return [_table(rows, stem, apart, options, columns) for rows, stem in zip(tables, _stems(tables), strict=True)]


def _read_fetch(data: bytes, name: str, length: float | None, step: float | None = None) -> _Rows:
    header, _, body = decode(data, name).strip().partition("\n")
    sources = header.removeprefix("timestamp ").split()
    # RRDtool prints numbers in the user's locale, and on Windows an unknown one as "-nan(ind)".
    words = body.replace(",", ".").replace("(ind)", "").replace(":", " ").split()
    try:
        numbers = np.array(words, float).reshape(-1, 1 + len(sources))
    except ValueError:
        raise InputError(f"{name} is cut short or edited. Save the output of `rrdtool fetch` again.") from None
    ends, steps = numbers[:, 0], set(np.diff(numbers[:, 0]).tolist())
    if len(steps) > 1 or not (step := step or next(iter(steps), length)) or step < 0:
        raise InputError(f"{name} does not hold rows at one resolution. Save each `rrdtool fetch` in its own file.")
    traffic = [at for at, source in enumerate(sources) if not NOT_TRAFFIC.fullmatch(source.lower())]
    in_bytes = [at for at in traffic if _BYTES.fullmatch(sources[at])]
    kept = in_bytes or traffic
    if not kept:
        raise InputError(f"{name} holds no traffic, only {', '.join(sources)}. Leave the file out.")
    rows = _Rows(name, [sources[at] for at in kept], ends, numbers[:, 1:][:, kept], step, "B/s" if in_bytes else None)
    if others := tuple(source for source in sources if source not in rows.columns):
        rows.findings.append(Finding("not traffic", "data sources that are not traffic left out", others))
    return _averaged(rows, ends - step, length)


def _read_xport(data: bytes, name: str, length: float | None) -> _Rows:
    from netanom.files.xml import parse_xml

    try:
        if b"<" not in data[:20]:
            document = json.loads(data)
            meta, legend, cells = document["meta"], document["meta"]["legend"], document["data"]
        else:
            root = parse_xml(data, name)
            meta = {entry.tag: entry.text for entry in root.iterfind("meta/*")}
            legend = [entry.text or "" for entry in root.iterfind("meta/legend/entry")]
            cells = [[(cell.text or "").replace(",", ".") for cell in row] for row in root.iterfind("data/row")]
        numbers, step = np.array(cells, float), float(meta["step"])
        timed = {len(legend): False, len(legend) + 1: True}[numbers.shape[1]]
        ends = numbers[:, 0] if timed else float(meta["start"]) + step * np.arange(len(numbers))
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"{name} is cut short or edited. Save the output of `rrdtool xport` again.") from None
    titles = [str(title).strip() or f"column {at + 1}" for at, title in enumerate(legend)]
    values = numbers[:, int(timed) :]
    for title, column in zip(titles, values.T, strict=True):
        # From a coarser archive, `xport` repeats each value until the next.
        changes = np.flatnonzero(np.abs(np.diff(column)) > 0)
        if (
            len(changes) > 5
            and (repeats := int(np.gcd.reduce(np.diff(changes)))) > 1
            and repeats * step > (length or 0)
        ):
            raise InputError(
                f'{name}: "{title}" changes only every {format_duration(repeats * step)}, as rows of a '
                f"coarser archive do. Set traffic.bin (--bin) to that, or export a more recent period."
            )
    return _averaged(_Rows(name, titles, ends, values, step), ends - step, length)


def _read_mrtg(data: bytes, name: str, length: float | None) -> _Rows:
    """After a line of counters come time, mean in and out, and peak in and out, newest first and ever coarser."""
    try:
        numbers = np.array(decode(data, name).split()[3:], float).reshape(-1, 5)[::-1]
    except ValueError:
        raise InputError(
            f"{name} is cut short or edited: an MRTG log has five numbers a line. Copy it again."
        ) from None
    starts, ends, values = numbers[:-1, 0], numbers[1:, 0], numbers[1:, 1:3]
    real = np.logical_or.accumulate(values.any(axis=1))  # A new log is filled with zeros, two years back.
    spans = ends - starts
    if not real.any() or (spans < 0).any():
        raise InputError(f"{name} holds no traffic, or its times are out of order. Check that it is the right file.")
    step = float(np.sort(spans[-12:])[len(spans[-12:]) // 2])  # The newest rows end when MRTG ran, off the grid.
    length = length or step
    rows = _Rows(name, ["in", "out"], ends[real], values[real], step, "B/s", one_interface=True)
    sizes, counts = np.unique(spans[real], return_counts=True)
    rows.findings += _coarser(name, length, [size for size in sizes[counts > 2] if size > length])
    return _averaged(rows, starts[real], length)


def _averaged(rows: _Rows, starts: Floats, length: float | None) -> _Rows:
    """The rows on bins of `length`. A bin is known only where rows that lie within it cover it whole."""
    if length is None or not len(starts):
        return rows
    if length % rows.step:
        raise InputError(
            f"{rows.name} has bins of {format_duration(rows.step)}, which do not add up to "
            f"{format_duration(length)}. Leave traffic.bin (--bin) out, or give a multiple."
        )
    spans = rows.ends - starts
    if (spans == length).all():
        return rows
    within = rows.ends <= (starts // length + 1) * length
    bins, index = np.unique(starts[within] // length, return_inverse=True)
    sums = np.zeros((len(bins), len(rows.columns)))
    np.add.at(sums, index, rows.values[within] * spans[within, None])
    whole = np.bincount(index, spans[within], len(bins)) == length
    return replace(rows, ends=(bins[whole] + 1) * length, values=sums[whole] / length, step=length)


def _coarser(name: str, step: float, steps: list[float]) -> list[Finding]:
    if not steps:
        return []
    phrase = f"older rows left out, being coarser than {format_duration(step)}"
    return [Finding("coarse rows", f"{phrase} (--bin {format_duration(min(steps))} reads further back)", (name,))]


def _disagree(tables: list[_Rows]) -> bool:
    """Whether two files give a column of one name different values at one time, as different interfaces do."""
    seen: dict[str, list[tuple[Floats, Floats]]] = {}
    for rows in tables:
        for column, values in zip(rows.columns, rows.values.T, strict=True):
            for ends, others in seen.setdefault(column, []):
                _, here, there = np.intersect1d(rows.ends, ends, return_indices=True)
                if (np.abs(values[here] - others[there]) > 1e-6 * others[there]).any():
                    return True
            seen[column].append((rows.ends, values))
    return False


def _stems(tables: list[_Rows]) -> list[str]:
    """Each file's name without its suffix, and with the folders in which the files differ."""
    paths = [PurePath(rows.name).parts for rows in tables]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return [re.sub(r"(\.(rrd|log|txt|xml|json|gz))+$", "", "/".join(path[shared:]), flags=re.I) for path in paths]


def _table(rows: _Rows, stem: str, apart: bool, options: TrafficOptions, columns: ColumnMap) -> RawTable:
    known = np.flatnonzero(~np.isnan(rows.values).all(axis=1))
    if not len(known) and not (apart and len(rows.ends)):
        raise InputError(f"{rows.name} holds only unknown values. Check that it is updated, and the period.")
    kept = slice(known[0], known[-1] + 1) if len(known) else slice(-1, None)
    starts = rows.ends[kept] - rows.step
    full = [stem] if len(rows.columns) == 1 else [f"{stem} {column}" for column in rows.columns]
    names = [long if apart or columns.entry(long) else short for long, short in zip(full, rows.columns, strict=True)]
    times = Times(starts, options.utc_offset(starts[0]))

    def place(row: int, column: int | None) -> str:
        title = f', "{rows.columns[column]}"' if column is not None else ""
        return f"{rows.name}{title}, the bin from {moment(starts[row], times.offset)}"

    table = RawTable(rows.name, rows.values[kept], tuple(names), place, times, (options.unit or rows.unit,))
    table.bin_seconds, table.findings = rows.step, rows.findings
    return table
