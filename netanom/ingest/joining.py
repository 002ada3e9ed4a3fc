"""Samples from several files or calls as one, with each series in one block and in order of time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit
from netanom.core.words import counted
from netanom.ingest.columns.matching import only_numbered
from netanom.ingest.grid import DAY, may_change_clocks, moment, usual_step, written
from netanom.ingest.samples import LEFT_OUT, Block, Finding, Samples, Series, TimeBase, check_size, finding

_HOUR = 3600
_SET_ZONE = 'If the clocks changed then, set traffic.timezone, such as "Europe/London".'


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
    for part in filled[1:]:
        _check_alike(filled[0], part)
    if not filled[0].dated:
        filled = _end_to_end(filled)
    earliest = min(filled, key=lambda part: part.first or 0)
    blocks = _one_spelling([block for part in filled for block in part.blocks])
    if not revise:
        _refuse_stray_time(blocks, earliest)

    merger = _Merger(earliest, revise)
    joined = tuple(merger.merge(group) for group in _groups(blocks))
    requests = [part.requested for part in filled if part.requested]
    requested = None
    if len(requests) == len(filled):
        starts, ends, lengths = zip(*requests, strict=True)
        requested = min(starts), max(ends), lengths[0]
    findings = [*_order_findings(blocks), *merger.findings(), *(found for part in parts for found in part.findings)]
    return replace(
        filled[0],
        blocks=joined,
        time_base=earliest.time_base,
        kind=next((part.kind for part in filled if part.kind), None),
        pairs=all(part.pairs for part in filled),
        requested=requested,
        findings=_each_once(findings),
        files=tuple(file for part in parts for file in part.files),
    )


def _check_alike(one: Samples, other: Samples) -> None:
    """Refuse parts whose times or columns cannot be compared."""
    both = f"{one.source} and {other.source}"
    ours = one.time_base
    theirs = other.time_base
    if ours.scale != theirs.scale:
        timed, untimed = sorted([one, other], key=lambda part: (not part.dated, part.time_base.scale == "rows"))
        raise InputError(
            f"{timed.source} has {timed.time_base.scale} and {untimed.source} has none, so they cannot be joined. "
            "Give files of one sort, or add a time column."
        )
    if (ours.offset is None) != (theirs.offset is None) or (ours.zone and theirs.zone and ours.zone != theirs.zone):
        raise InputError(
            f"{both} are not read in the same time zone, so their times cannot be compared. "
            'Read all of them with one traffic.timezone, such as "Europe/London".'
        )
    if ours.label and theirs.label and ours.label != theirs.label:
        raise InputError(
            f"{both} have times in {ours.label} and in {theirs.label}. If those are one place's winter and summer "
            'time, set traffic.timezone, such as "Europe/Oslo". Else write UTC offsets in place of the names.'
        )
    if one.counters != other.counters:
        raise InputError(f"Of {both}, only one is read as counters. Keep traffic.counters as it was.")
    names = [[series.name for series in part.series] for part in (one, other)]
    if any(map(only_numbered, names)) and (len(names[0]) != len(names[1]) or not all(map(only_numbered, names))):
        raise InputError(
            f"{both} have {len(names[0]):,} and {len(names[1]):,} columns, of which some have no names to match them "
            "by. Give files of one sort, and of the same network."
        )


def _end_to_end(parts: list[Samples]) -> list[Samples]:
    """Undated parts, each moved to begin one step after the last row of the part before it."""
    step = usual_step([block.times for part in parts for block in part.blocks]) or 1
    moved = [parts[0]]
    for part in parts[1:]:
        shift = (moved[-1].last or 0) + step - (part.first or 0)
        moved.append(replace(part, blocks=tuple(replace(block, times=block.times + shift) for block in part.blocks)))
    return moved


def _one_spelling(blocks: list[Block]) -> list[Block]:
    """Blocks in which names that differ only in letter case are spelt alike, unless one block has both."""
    spellings: dict[str, str] = {}
    respelt = []
    for block in blocks:
        names = [spellings.setdefault(series.name.casefold(), series.name) for series in block.series]
        if len(set(names)) == len(names) and names != [series.name for series in block.series]:
            renamed = (replace(series, name=name) for series, name in zip(block.series, names, strict=True))
            block = replace(block, series=tuple(renamed))
        respelt.append(block)
    return respelt


def _refuse_stray_time(blocks: list[Block], samples: Samples) -> None:
    """One mistyped year would make a recording of nothing but missing bins."""
    times = np.concatenate([block.times for block in blocks])
    step = usual_step([max((block.times for block in blocks), key=len)]) or np.inf
    # Short files may lie 20,000 steps apart, which is ten weeks of five minutes. Long ones need a row in 20 steps.
    if np.ptp(times) / step < 20_000 + 20 * len(times):
        return
    middle = np.median(times)
    block = max(blocks, key=lambda block: np.abs(block.times - middle).max())
    distances = np.abs(block.times - middle)
    raise InputError(
        f"{_place(block, int(distances.argmax()), samples)}: its time is {distances.max() / DAY:,.0f} days from most "
        "others, so nearly every bin between would be missing. Correct it, or give one period at a time."
    )


def _groups(blocks: list[Block]) -> list[list[Block]]:
    """The blocks to merge into each result, cut so that the series of a result all come from the same blocks.

    A list of pairs speaks for every flow, even for those that it leaves out, so all is then one group.
    """
    if any(block.sparse for block in blocks):
        return [blocks]
    owners: dict[str, list[int]] = defaultdict(list)
    for number, block in enumerate(blocks):
        for series in block.series:
            owners[series.name].append(number)
    group_numbers: dict[tuple[int, ...], int] = {}
    group_of = {name: group_numbers.setdefault(tuple(own), len(group_numbers)) for name, own in owners.items()}
    groups: list[list[Block]] = [[] for _ in group_numbers]
    for block in blocks:
        positions = defaultdict(list)
        for position, series in enumerate(block.series):
            positions[group_of[series.name]].append(position)
        for group, own in positions.items():
            groups[group].append(block.columns(own))
    return groups


class _Merger:
    """Merges blocks, and counts the rows that came twice."""

    def __init__(self, samples: Samples, revise: bool) -> None:
        self.samples = samples
        self.revise = revise
        self.repeated_rows = 0
        self.revised: list[str] = []

    def findings(self) -> list[Finding]:
        found = finding("revised", "earlier row", "replaced by newer values", self.revised)
        if self.repeated_rows and not self.revise:
            found.append(Finding("repeats", f"{counted(self.repeated_rows, 'repeated row')} dropped"))
        return found

    def merge(self, blocks: list[Block]) -> Block:
        """One block with every series and every time of these, in order of time."""
        if len(blocks) == 1 and (np.diff(blocks[0].times) > 0).all():
            return blocks[0]
        blocks = self._across_a_change_of_clock(blocks)
        series = {one.name: one for block in blocks for one in block.series}
        column_of = {name: column for column, name in enumerate(series)}
        times = np.unique(np.concatenate([block.times for block in blocks]))
        check_size(len(times), len(series), self.samples.source)
        values = np.full((len(times), len(series)), np.nan)
        uptime = np.full(len(times), np.nan)
        cells = []
        for block in blocks:
            rows = np.searchsorted(times, block.times)
            cells.append((rows, np.array([column_of[one.name] for one in block.series]), _in_units(block, series)))
            if block.sparse:
                values[rows] = LEFT_OUT
            if block.uptime is not None:
                uptime[rows] = block.uptime

        repeats = sum(len(block.times) for block in blocks) - len(times)
        if repeats:
            self._write_repeated(values, blocks, cells)
        else:
            for rows, columns, own in cells:
                values[_cells(rows, columns, len(series))] = own
        if all(len(block.series) == len(series) for block in blocks):
            self.repeated_rows = max(self.repeated_rows, repeats)
        return replace(
            blocks[0],
            series=tuple(series.values()),
            times=times,
            values=values,
            uptime=None if np.isnan(uptime).all() else uptime,
            sparse=any(block.sparse for block in blocks),
            place=None,
        )

    def _write_repeated(self, values: Floats, blocks: list[Block], cells: list[tuple[np.ndarray, ...]]) -> None:
        """Write blocks that share times. A number wins over an unknown value, and a later number over an earlier."""
        for wanted in (np.isnan, _is_number):
            for rows, columns, own in cells:
                row, column = wanted(own).nonzero()
                values[rows[row], columns[column]] = own[row, column]
        for block, (rows, columns, own) in zip(blocks, cells, strict=True):
            differs = _is_number(own) & ~np.isclose(own, values[np.ix_(rows, columns)], 1e-9, 0)
            for row in np.flatnonzero(differs.any(axis=1)):
                if not self.revise or _on_a_changing_clock(block.times[row], self.samples.time_base):
                    raise self._conflict(blocks, block, int(row))
                self.revised.append(_time(block.times[row], self.samples.time_base))

    def _conflict(self, blocks: list[Block], earlier: Block, row: int) -> InputError:
        """The error for a row whose values a later row contradicts."""
        time = earlier.times[row]
        later = next(block for block in reversed(blocks) if time in block.times)
        twins = np.flatnonzero(later.times == time)
        advice = "Remove one of them, or correct its time."
        if _on_a_changing_clock(time, self.samples.time_base):
            advice = _SET_ZONE
            if len(twins) > 2:
                advice = "Several rows have it, as when a program piles up the hour that clocks skip. Export it in UTC."
        return InputError(
            f"{_place(later, int(twins[-1]), self.samples)} repeats the time of {_place(earlier, row, self.samples)} "
            f"({_time(time, self.samples.time_base)}) with other values. {advice}"
        )

    def _across_a_change_of_clock(self, blocks: list[Block]) -> list[Block]:
        """Deal with local times that step back, as they do in the hour that repeats in autumn.

        Polls that jitter have no time twice in that hour, so its two passes would be mixed without a conflict.
        """
        time_base = self.samples.time_base
        if time_base.zone:
            return _to_second_pass(blocks, time_base.zone)
        times = pd.unique(np.concatenate([block.times for block in blocks]))
        steps = np.diff(times)
        back = steps * np.sign(np.median(steps[:1000]) if len(steps) else 1)
        for time in times[1:][(back < 0) & (back > -_HOUR)]:
            if _on_a_changing_clock(time, time_base):
                raise InputError(
                    f"The times in {self.samples.source} step back to {_time(time, time_base)}. {_SET_ZONE}"
                )
        return blocks


def _to_second_pass(blocks: list[Block], zone: str) -> list[Block]:
    """Move rows to the second pass of the hour that repeats, where the block before them shows that they belong there.

    A block that begins within that hour was read as if it were of the first pass. It is of the second from the first
    row that goes back behind the block before it without just repeating one of its rows.
    """
    moved = [blocks[0]]
    for block in blocks[1:]:
        before = moved[-1]
        behind = (block.times <= before.times.max()) & (block.times > before.times.max() - 2 * _HOUR)
        if behind.any() and block.values.shape[1] == before.values.shape[1]:
            shifts = _until_repeated(block.times, zone)
            for row in np.flatnonzero(behind & (shifts > 0)):
                twins = before.values[before.times == block.times[row]]
                if not (len(twins) and np.array_equal(twins[0], block.values[row], equal_nan=True)):
                    shifts[:row] = 0
                    block = replace(block, times=block.times + shifts)
                    break
        moved.append(block)
    return moved


def _until_repeated(times: Floats, zone: str) -> Floats:
    """The seconds from each Unix time until the clock of `zone` shows the same again; 0 if it never does.

    >>> _until_repeated(1729985400 + 3600.0 * np.arange(4), "Europe/Berlin").tolist()
    [0.0, 3600.0, 0.0, 0.0]
    """
    utc = pd.to_datetime(np.floor(times), unit="s", utc=True)
    local = utc.tz_convert(zone).tz_localize(None)
    passes = [local.tz_localize(zone, ambiguous=np.full(len(times), summer)) for summer in (True, False)]
    return np.maximum(*((each - utc).total_seconds().to_numpy() for each in passes))


def _in_units(block: Block, series: dict[str, Series]) -> Floats:
    """A block's values in the units of the `series` of the same names. Files of one series may differ in unit."""
    units = [(one.unit, series[one.name].unit) for one in block.series]
    if all(own == wanted for own, wanted in units):
        return block.values
    step = block.interval or usual_step([block.times])
    factors = []
    for one, (own, wanted) in zip(block.series, units, strict=True):
        if own != wanted and not (own and wanted):
            raise InputError(f'Only some of the files say what unit "{one.name}" is in. Set traffic.unit (--unit).')
        factors.append(1 if own == wanted else mbps_per_unit(str(own), step) / mbps_per_unit(str(wanted), step))
    return np.where(block.values > 0, block.values * factors, block.values)


def _cells(rows: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray | tuple[np.ndarray, ...]:
    """The index of these rows and columns. Whole rows are much quicker to write."""
    return rows if np.array_equal(columns, np.arange(width)) else np.ix_(rows, columns)


def _is_number(values: Floats) -> np.ndarray:
    return values >= 0


def _on_a_changing_clock(time: float, time_base: TimeBase) -> bool:
    return time_base.scale == "dates" and time_base.offset is None and may_change_clocks(time)


def _time(time: float, time_base: TimeBase) -> str:
    return written(moment(time, time_base.offset)) if time_base.scale == "dates" else f"{time:g}"


def _place(block: Block, row: int, samples: Samples) -> str:
    return block.place(row, None) if block.place else f"a row of {samples.source}"


def _order_findings(blocks: list[Block]) -> list[Finding]:
    cases = []
    for block in blocks:
        steps = np.diff(block.times)
        if block.place and (steps > 0).any():  # Newest first is an order too.
            cases += [block.place(int(row) + 1, None) for row in np.flatnonzero(steps < 0)[:100]]
    return [Finding("order", "times out of order, sorted", tuple(cases))] if cases else []


def _each_once(findings: list[Finding]) -> tuple[Finding, ...]:
    """Findings with the same phrase, as several files give them, as one."""
    cases: dict[tuple[str, str], list[str]] = defaultdict(list)
    for found in findings:
        cases[found.kind, found.phrase] += found.cases
    return tuple(Finding(kind, phrase, tuple(dict.fromkeys(own))) for (kind, phrase), own in cases.items())
