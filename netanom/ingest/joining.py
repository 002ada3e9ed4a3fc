"""Joining the samples of several files or calls, so that each series is in one block and in order of time.

A *part* is the `Samples` of one file or call, and a *block* is a matrix of times x series (see `samples`). Parts may
overlap: a repeated row is dropped, and two different values for one series and time are an error or a correction.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import DAY_SECONDS, HOUR_SECONDS, mbps_per_unit
from netanom.core.words import counted
from netanom.ingest.columns.matching import only_numbered
from netanom.ingest.grid import usual_step
from netanom.ingest.samples import LEFT_OUT, Block, Finding, Samples, Series, TimeBase, check_size
from netanom.ingest.zones import to_second_pass

_ZONE_ADVICE = 'If the clocks changed then, set traffic.timezone, such as "Europe/London".'
_ALLOWED_STEPS = 20_000
_ALLOWED_STEPS_PER_ROW = 20
"""Times may span this many steps, which is ten weeks of five minutes, and so many more for each row."""
_MAX_LISTED_ROWS = 100
_VALUE_TOLERANCE = 1e-9
"""Two values for one time agree if they differ by at most this share."""


def join_samples(parts: Sequence[Samples], revise: bool = False) -> Samples:
    """Join samples by series and by time. Undated parts follow one another.

    Args:
        parts: At least one. Their rows may come in any order, and twice.
        revise: Whether a later part may correct a value of an earlier one. Otherwise two values for one series and
            time are an error.
    """
    filled = [part for part in parts if part.blocks]
    if not filled:
        return parts[-1]
    first = filled[0]
    for part in filled[1:]:
        _check_alike(first, part)
    if first.dated:
        blocks = [block for part in filled for block in part.blocks]
    else:
        blocks = _end_to_end(filled)
    if not revise:
        _refuse_stray_time(blocks)
    earliest = min(filled, key=lambda part: part.first or 0)
    merger = _Merger(first.source, earliest.time_base, revise)
    merged = tuple(map(merger.merge, _groups(blocks)))

    findings = _order_findings(blocks) + merger.findings()
    for part in parts:
        findings += part.findings
    return replace(
        first,
        blocks=merged,
        time_base=merger.time_base,
        pairs=all(part.pairs for part in filled),
        requested=first.requested if len(filled) == 1 else None,
        findings=_combined(findings),
        files=tuple(file for part in parts for file in part.files),
    )


def _combined(findings: list[Finding]) -> tuple[Finding, ...]:
    """Each finding once, with the cases of all its copies. Several files may give the same finding."""
    cases: dict[tuple[str, str], list[str]] = defaultdict(list)
    for found in findings:
        cases[found.kind, found.phrase] += found.cases
    combined = []
    for (kind, phrase), its_cases in cases.items():
        distinct_cases = tuple(dict.fromkeys(its_cases))
        combined.append(Finding(kind, phrase, distinct_cases))
    return tuple(combined)


def _differ(one: object, other: object) -> bool:
    """Whether two facts are both known, and not the same."""
    return one is not None and other is not None and one != other


def _check_alike(one: Samples, other: Samples) -> None:
    """Refuse parts whose times or columns cannot be compared."""
    ours = one.time_base
    theirs = other.time_base
    our_names = [series.name for series in one.series]
    their_names = [series.name for series in other.series]
    ours_unnamed = only_numbered(our_names)
    theirs_unnamed = only_numbered(their_names)
    if ours.scale != theirs.scale:
        cause = "one has dates and the other has none. Give files of one sort, or add a time column."
    elif (ours.offset is None) != (theirs.offset is None) or _differ(ours.zone, theirs.zone):
        cause = 'they are not read in the same time zone. Keep to one traffic.timezone, such as "Europe/London".'
    elif _differ(ours.label, theirs.label):
        cause = (
            f"their times are in {ours.label} and in {theirs.label}. If those are one place's winter and summer time, "
            'set traffic.timezone, such as "Europe/Oslo". Else write UTC offsets in place of the names.'
        )
    elif not one.dated and _differ(one.blocks[0].interval, other.blocks[0].interval):
        cause = "they have no times, and their bins differ in length. Give files of one sort, or add times."
    elif one.counters != other.counters:
        cause = "only one is read as counters. Keep traffic.counters as it was."
    elif ours_unnamed != theirs_unnamed or (ours_unnamed and len(our_names) != len(their_names)):
        cause = "their columns differ, and some have no names to match them by. Give files of one sort and network."
    else:
        return
    raise InputError(f"{one.source} and {other.source} cannot be joined: {cause}")


def _end_to_end(parts: list[Samples]) -> list[Block]:
    """The blocks of undated parts, with each part moved to begin one step after the one before it."""
    step = usual_step([part.blocks[0].times for part in parts]) or 1
    blocks = []
    start = 0.0
    for part in parts:
        shift = start - (part.first or 0)
        blocks += [replace(block, times=block.times + shift) for block in part.blocks]
        start = (part.last or 0) + shift + step
    return blocks


def _refuse_stray_time(blocks: list[Block]) -> None:
    """Refuse times that are spread far too widely. One mistyped year would leave almost nothing but missing bins."""
    times = np.concatenate([block.times for block in blocks])
    longest = max(blocks, key=lambda block: len(block.times))
    step = usual_step([longest.times]) or np.inf
    if np.ptp(times) / step < _ALLOWED_STEPS + _ALLOWED_STEPS_PER_ROW * len(times):
        return
    distances = np.abs(times - np.median(times))
    stray = times[distances.argmax()]
    days = distances.max() / DAY_SECONDS
    raise InputError(
        f"{_places(blocks, stray)[0]}: its time is {days:,.0f} days from most others, so nearly every "
        "bin between would be missing. Correct it, or give one period at a time."
    )


def _places(blocks: list[Block], time: float) -> list[str]:
    """Where the rows with this time are."""
    return [block.place(int(row), None) for block in blocks for row in np.flatnonzero(block.times == time)]


def _order_findings(blocks: list[Block]) -> list[Finding]:
    """A finding on the rows whose time is earlier than that of the row before."""
    cases = []
    for block in blocks:
        steps = np.diff(block.times)
        if (steps > 0).any():  # Newest first is an order too.
            cases += [block.place(int(row) + 1, None) for row in np.flatnonzero(steps < 0)[:_MAX_LISTED_ROWS]]
    return [Finding("order", "times out of order, sorted", tuple(cases))] if cases else []


def _groups(blocks: list[Block]) -> list[list[Block]]:
    """Sort the series into groups that occur in the same blocks. Each group is later merged into one block.

    If one file has the series a and b, and another has b and c, the groups are a, b and c, and that of b has a block
    from each file. A list of pairs also says something of the flows that it omits, so with one, all is one group.
    """
    if any(block.sparse for block in blocks):
        return [blocks]
    occurrences = defaultdict(list)  # For each name, the blocks that have it and its column in each.
    for block in blocks:
        for column, series in enumerate(block.series):
            occurrences[series.name].append((block, column))
    # For each tuple of blocks, the series that are in just those, each as its column in every one of them.
    series_by_owners = defaultdict(list)
    for places in occurrences.values():
        owners, columns = zip(*places, strict=True)
        series_by_owners[owners].append(columns)
    groups = []
    for owners, columns_by_series in series_by_owners.items():
        columns_by_owner = zip(*columns_by_series, strict=True)
        groups.append([owner.columns(columns) for owner, columns in zip(owners, columns_by_owner, strict=True)])
    return groups


class _Piece(NamedTuple):
    """A block's values, with the rows and columns that they take in a merged block."""

    rows: Ints
    columns: Ints
    values: Floats


class _Merger:
    """Merges blocks, and counts the rows that came twice."""

    def __init__(self, source: str, time_base: TimeBase, revise: bool) -> None:
        self.source = source
        self.time_base = time_base
        self.revise = revise
        self.repeated = 0
        self.revised: set[float] = set()

    def findings(self) -> list[Finding]:
        if self.revised:
            cases = tuple(map(self.time_base.written, sorted(self.revised)))
            return [Finding("revised", f"{counted(len(cases), 'earlier row')} replaced by newer values", cases)]
        if self.repeated and not self.revise:
            return [Finding("repeats", f"{counted(self.repeated, 'repeated row')} dropped")]
        return []

    def merge(self, blocks: list[Block]) -> Block:
        """One block with every series and every time of these, in order of time."""
        if len(blocks) == 1 and (np.diff(blocks[0].times) > 0).all():
            return blocks[0]
        if len({block.end_stamped for block in blocks}) > 1 and not self.revise:
            raise InputError(
                f'Some files stamp the rates of "{blocks[0].series[0].name}" with the start of their bins, and some '
                'with the end. If all do alike, set traffic.stamps = "start" or "end". Else read them apart.'
            )
        if self.time_base.zone:
            blocks = to_second_pass(blocks, self.time_base.zone)
        every_time = np.concatenate([block.times for block in blocks])
        self._refuse_repeated_hour(pd.unique(every_time))
        times = np.unique(every_time)
        series = {measured.name: measured for block in blocks for measured in block.series}
        names = pd.Index(series)
        check_size(len(times), len(names), self.source)

        values = np.full((len(times), len(names)), np.nan)
        uptime = np.full(len(times), np.nan)
        pieces = []
        for block in blocks:
            rows = np.searchsorted(times, block.times)
            columns = names.get_indexer([measured.name for measured in block.series])
            pieces.append(_Piece(rows, columns, _in_units(block, series)))
            if block.sparse:
                values[rows] = LEFT_OUT
            if block.uptime is not None:
                uptime[rows] = block.uptime
        if len(times) < len(every_time):  # Some time comes more than once.
            for row in _write_repeated(values, pieces):
                self._revise(blocks, times[row])
            if all(len(block.series) == len(names) for block in blocks):
                self.repeated = max(self.repeated, len(every_time) - len(times))
        else:
            _write_disjoint(values, pieces)

        template = next((block for block in blocks if block.sparse), blocks[0])
        interval = template.interval
        if any(block.interval != interval for block in blocks):
            interval = None  # Binning then finds each row's from the times.
        return Block(tuple(series.values()), times, values, uptime, interval, template.end_stamped, template.sparse)

    def _revise(self, blocks: list[Block], time: float) -> None:
        """Note a time that has two values for one series, or refuse it."""
        clocks_may_change = self.time_base.may_change_at(time)
        if self.revise and not clocks_may_change:
            self.revised.add(time)
            return
        places = _places(blocks, time)
        advice = "Remove one of them or, if a column tells their series apart, name it in traffic.key_columns."
        if clocks_may_change and len(places) > 2:
            advice = "Several rows have it, as when a program piles up the hour that clocks skip. Export it in UTC."
        elif clocks_may_change:
            advice = _ZONE_ADVICE
        raise InputError(
            f"{places[-1]} repeats the time of {places[0]} ({self.time_base.written(time)}) with other values. {advice}"
        )

    def _refuse_repeated_hour(self, times: Floats) -> None:
        """Refuse local times of no known zone that step back on a night when clocks may have changed.

        Polls are not exactly on time, so the hour that repeats need not give any time twice.
        """
        steps = np.diff(times)
        newest_first = np.sign(steps).sum() < 0
        if newest_first:
            steps = -steps
        steps_back = (steps < 0) & (steps > -HOUR_SECONDS)
        for time in times[1:][steps_back]:
            if self.time_base.may_change_at(time):
                written = self.time_base.written(time)
                raise InputError(f"The times in {self.source} step back to {written}. {_ZONE_ADVICE}")


def _write_disjoint(values: Floats, pieces: list[_Piece]) -> None:
    """Write pieces that share no rows."""
    all_columns = np.arange(values.shape[1])
    for piece in pieces:
        if np.array_equal(piece.columns, all_columns):  # Whole rows are much quicker to write.
            values[piece.rows] = piece.values
        else:
            values[np.ix_(piece.rows, piece.columns)] = piece.values


def _write_repeated(values: Floats, pieces: list[_Piece]) -> list[int]:
    """Write pieces that share rows, and return the rows in which their numbers differ.

    A number wins over an unknown value, and a later number over an earlier one. `LEFT_OUT` overwrites no value.
    """
    # The unknown values are written first, and then the numbers over them.
    for wanted in (np.isnan, lambda array: array >= 0):
        for rows, columns, piece in pieces:
            row, column = wanted(piece).nonzero()
            values[rows[row], columns[column]] = piece[row, column]
    conflicts = []
    for rows, columns, piece in pieces:
        differs = (piece >= 0) & ~np.isclose(piece, values[np.ix_(rows, columns)], rtol=_VALUE_TOLERANCE, atol=0)
        conflicts += rows[differs.any(axis=1)].tolist()
    return conflicts


def _in_units(block: Block, series: dict[str, Series]) -> Floats:
    """A block's values in the units of the `series` of the same names. Files of one series may differ in unit."""
    factors = np.ones(len(block.series))
    for column, measured in enumerate(block.series):
        wanted = series[measured.name].unit
        if measured.unit != wanted:
            if not (measured.unit and wanted):
                raise InputError(f'Only some files say what unit "{measured.name}" is in. Set traffic.unit (--unit).')
            step = block.interval or usual_step([block.times])
            factors[column] = mbps_per_unit(measured.unit, step) / mbps_per_unit(wanted, step)
    if (factors == 1).all():
        return block.values
    return np.where(block.values > 0, block.values * factors, block.values)  # `LEFT_OUT` is negative, and stays.
