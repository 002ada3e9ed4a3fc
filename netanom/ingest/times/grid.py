"""Rows of several files on one grid of bins. Bins that no row covers are missing."""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.core.words import counted
from netanom.ingest.raw_table import Finding, RawTable, check_size
from netanom.ingest.times.clock import OFF_GRID, Clock
from netanom.ingest.times.parsing import moment
from netanom.network.names import Names


def join_columns(parts: list[RawTable], ours: Names | None = None) -> tuple[tuple[str, ...] | None, list[Ints]]:
    """The names of all columns, None if they have none, and where each part's columns are among them.

    Names in two parts are the same in any letter case, or where they spell the same one of `ours`.
    """
    first = parts[0]
    for part in parts:
        if (part.columns is None) != (first.columns is None):
            named, bare = (part, first) if part.columns else (first, part)
            raise InputError(f"{named.name} names its columns and {bare.name} does not. Give files of one sort.")
        if part.columns is None and part.values.shape[1] != first.values.shape[1]:
            raise InputError(
                f"{part.name} has {part.values.shape[1]:,} columns, but {first.name} has "
                f"{first.values.shape[1]:,}. Give files of the same network."
            )
    if first.columns is None or all(part.columns == first.columns for part in parts):
        return first.columns, [np.arange(first.values.shape[1])] * len(parts)
    names: dict[str, tuple[int, str]] = {}
    positions = []
    for own in (part.columns or () for part in parts):
        keys = [(ours and ours.find(name)) or name.casefold() for name in own]
        keys = keys if len(set(keys)) == len(keys) else list(own)  # Two columns of one part stay two.
        at = [names.setdefault(key, (len(names), name))[0] for key, name in zip(keys, own, strict=True)]
        positions.append(np.array(at))
    return tuple(name for _, name in names.values()), positions


def place_rows(
    parts: list[RawTable], series: list[Floats], positions: list[Ints], clock: Clock, flows: bool
) -> tuple[Floats, list[Finding]]:
    """Bins x columns. Rows may come in any order, and twice if they agree. The parts' values are given up.

    Of `flows`, one that a sparse part leaves out of a bin that has others is zero, unless its rows were lost.
    """
    bins = [clock.nearest(seconds) for seconds in series]
    for part, seconds, index in zip(parts, series, bins, strict=True):
        _refuse_uneven(part, seconds, index, clock)
    shape = max(int(index.max()) for index in bins) + 1, max(int(at.max()) for at in positions) + 1
    check_size(*shape, parts[0].name)
    findings: list[Finding]
    if len(parts) == 1 and np.array_equal(bins[0], np.arange(shape[0])):
        values, findings = parts[0].values, []
    else:
        values, findings = _scatter(parts, series, positions, shape, clock)
    if flows and any(part.sparse for part in parts):
        absent = _left_out(parts, bins, positions, np.isnan(values))
        values[absent] = 0
        if all(part.sibling_of for part in parts if part.sparse) and (lost := _blank_lost_rows(values, absent)):
            findings.append(
                Finding("lost rows", f"{counted(lost, 'absent row')} of busy flows taken as lost, not as zero")
            )
    return values, order_findings(parts, series) + findings


def _left_out(parts: list[RawTable], bins: list[Ints], positions: list[Ints], gaps: Bools) -> Bools:
    absent = np.zeros_like(gaps)
    absent[np.concatenate([index for part, index in zip(parts, bins, strict=True) if part.sparse])] = True
    for part, index, columns in zip(parts, bins, positions, strict=True):
        if not part.sparse:
            absent[np.ix_(index, columns)] = False
        elif part.unknown is not None:
            rows, own = part.unknown.nonzero()
            absent[index[rows], columns[own]] = False
    return absent & gaps & ~gaps.all(axis=1, keepdims=True)


def _blank_lost_rows(values: Floats, absent: Bools) -> int:
    """Make NaN of the stretches in which a long table has no rows for a flow that is busy before and after.

    Such a flow is nearly always there, at over a tenth of the average flow. Returns the number of cells.
    """
    seen = np.flatnonzero(~np.isnan(values).all(axis=1))
    counts, busy, lost = absent.sum(axis=0), np.nanmean(values) / 10, 0
    for column in np.flatnonzero((counts > 1) & (counts < len(seen) * 2 / 3)):
        edges = np.flatnonzero(np.diff(absent[seen, column], prepend=False, append=False)).reshape(-1, 2)
        for start, end in edges if len(edges) <= 3 + len(seen) / 200 else ():
            if 0 < start < end - 1 < len(seen) - 1 and (values[seen[[start - 1, end]], column] > busy).all():
                values[seen[start:end], column] = np.nan
                lost += int(end - start)
    return lost


def _scatter(
    parts: list[RawTable], series: list[Floats], positions: list[Ints], shape: tuple[int, int], clock: Clock
) -> tuple[Floats, list[Finding]]:
    values, covered = np.full(shape, np.nan), np.zeros(shape[0], bool)
    repeated = overlapping = 0
    for part, index, columns in zip(parts, map(clock.nearest, series), positions, strict=True):
        whole = np.array_equal(columns, np.arange(shape[1]))
        for rows in _rounds(index):
            at = index[rows] if whole else np.ix_(index[rows], columns)
            new = part.values if len(rows) == len(index) else part.values[rows]
            if covered[index[rows]].any():
                old = values[at]
                both = ~np.isnan(old) & ~np.isnan(new)
                if part.gives_way:
                    overlapping += int(both.any(axis=1).sum())
                elif (clash := both & (np.abs(old - new) > 1e-9 * old)).any():
                    row = int(rows[clash.any(axis=1).argmax()])
                    raise _clash(parts, series, part, row, clock)
                else:
                    repeated += int(both.any(axis=1).sum())
                new = np.where(np.isnan(old), new, old)
            values[at], covered[index[rows]] = new, True
        part.values = np.empty((0, 0))
    findings = repeat_findings(repeated)
    if overlapping:
        findings.append(Finding("overlap", f"{counted(overlapping, 'bin')} in two files, taken from the first"))
    return values, findings


def order_findings(parts: list[RawTable], series: list[Floats]) -> list[Finding]:
    cases = []
    for part, seconds in zip(parts, series, strict=True):
        steps = np.diff(seconds)
        if (steps > 0).any():  # Newest first is an order too.
            cases += [part.place(int(row) + 1, None) for row in np.flatnonzero(steps < 0)[:100]]
    return [Finding("order", "times out of order, sorted", tuple(cases))] if cases else []


def repeat_findings(count: int) -> list[Finding]:
    return [Finding("repeats", f"{counted(count, 'repeated row')} dropped")] if count else []


def clock_change_hint(seconds: float, rows: int = 2) -> str:
    """Advice for `rows` that share a time at which clocks may have changed: a Sunday night in spring or autumn."""
    time = moment(seconds)
    if not (time.weekday() == 6 and time.hour < 4 and time.month in (3, 4, 9, 10, 11)):
        return ""
    if rows > 2:
        return f"{rows} rows have that time, as when a program piles up the hour that clocks skip. Export it in UTC."
    return 'If the clocks changed then, set traffic.timezone, such as "Europe/London".'


def _rounds(index: Ints) -> list[Ints]:
    """The rows in groups within which no bin comes twice, each group in file order."""
    order = np.argsort(index, kind="stable")
    rank = np.arange(len(index)) - np.searchsorted(index[order], index[order])
    rounds = np.split(order[np.argsort(rank, kind="stable")], np.cumsum(np.bincount(rank))[:-1])
    return [np.sort(rows) for rows in rounds]


def _refuse_uneven(part: RawTable, seconds: Floats, index: Ints, clock: Clock) -> None:
    off = np.abs((seconds - clock.origin) / clock.bin_seconds - index) > OFF_GRID
    if off.any() and len(np.unique(index)) < len(np.unique(seconds)):
        time = seconds[row := int(off.argmax())]
        pile = clock_change_hint(time, rows) if clock.dated and (rows := (seconds == time).sum()) > 2 else ""
        raise InputError(
            f"{part.place(row, None)}: the times are not evenly spaced, and this one ({clock.time(time) or time}) "
            f"falls between bins of {format_duration(clock.bin_seconds)}. "
            + (pile or "Give one row for each bin, at one bin length.")
        )


def _clash(parts: list[RawTable], series: list[Floats], part: RawTable, row: int, clock: Clock) -> InputError:
    times = series[parts.index(part)]
    index = int(clock.nearest(times)[row])
    earlier = next(
        other.place(int((own == index).argmax()), None)
        for other, own in zip(parts, map(clock.nearest, series), strict=True)
        if index in own and (other is part or set(other.columns or "?") & set(part.columns or "?"))
    )
    time = (part.times.seconds if part.times else times)[row]
    hint = clock_change_hint(time, (times == times[row]).sum()) if clock.dated and clock.offset is None else ""
    return InputError(
        f"{part.place(row, None)} repeats the time of {earlier} ({clock.time(time) or f'bin {index}'}) with other "
        f"values. {hint or 'Remove one of them, or correct its time.'}"
    )
