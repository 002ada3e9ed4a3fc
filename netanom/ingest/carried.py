"""What one piece of a recording hands to the next, so that pieces are read as the whole would be."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from netanom.core.arrays import Floats
from netanom.ingest.columns.column_map import ColumnMap, add_up
from netanom.ingest.raw_table import RawTable
from netanom.ingest.times import repeated_hour

_BINS = 16
"""How far back a counter's polls are kept. Its next gain is judged by its last few."""

Poll = tuple[float, int | float, float | None]
"""A time, a total and an uptime."""


@dataclass
class Carried:
    """Reading a piece brings it up to date."""

    origin: float | None = None
    """A time at which a bin begins. None before the first piece."""
    phases: dict[str, float] = field(default_factory=dict)
    """For each series on a clock of its own, how long after the beginning of its bin it was first polled."""
    names: dict[str, str] = field(default_factory=dict)
    """The name of each series of Prometheus, by its selector."""
    polls: dict[str, list[Poll]] = field(default_factory=dict)
    """The last ones of each counter."""
    bundles: dict[str, list[str]] = field(default_factory=dict)
    """For each sum of a column map, the columns that have had values at the same time."""
    hour: repeated_hour.Hour = field(default_factory=dict)
    """The values of the hour that repeats, for a day after clocks have gone back."""

    def follow_clock_change(self, parts: list[RawTable], zone: str, bin_seconds: float | None) -> None:
        """Put local times of the hour that repeats in the pass that earlier pieces show them to be of."""
        for part in _polled(parts):
            if self.origin is not None and bin_seconds:
                repeated_hour.settle(self.hour, part, _names(part), zone, bin_seconds)
            repeated_hour.remember(self.hour, part, _names(part), zone)

    def keep_names(self, parts: list[RawTable], column_map: ColumnMap) -> None:
        """A reply names its series by the labels that differ, which change as series come and go. These names stay."""
        given = [(part, part.selectors[name], name) for part in parts if part.selectors for name in part.columns or ()]
        taken = {self.names[selector] for _, selector, _ in given if selector in self.names}
        for _, selector, name in given:
            if selector not in self.names or column_map.entry(name):
                self.names[selector] = selector if name in taken and not column_map.entry(name) else name
        for part in parts:
            if part.selectors and part.columns:
                part.columns = tuple(self.names[part.selectors[name]] for name in part.columns)

    def add_up(
        self, values: Floats, names: Sequence[str], targets: Sequence[str | None], column_map: ColumnMap
    ) -> Floats:
        """As `column_map.add_up`. A sum is also missing where it lacks a column that only earlier pieces had."""
        sums, members = add_up(values, targets), dict[str, list[int]]()
        for column, target in enumerate(targets):
            if target is not None:
                members.setdefault(target, []).append(column)
        for total, (target, columns) in zip(sums.T, members.items(), strict=True):
            given = ~np.isnan(values[:, columns])
            counts, new_name = given.sum(axis=1), column_map.target(names[columns[0]])
            known = [name for name in self.bundles.get(target, ()) if column_map.target(name) == new_name]
            total[counts < len(known)] = np.nan
            if counts.max(initial=0) >= max(len(known), 2):
                self.bundles[target] = [names[column] for column in np.compress(given[counts.argmax()], columns)]
        return sums

    def lead_in(self, parts: list[RawTable], bin_seconds: float) -> None:
        """Put each counter's earlier polls before its first in these parts."""
        unused = dict(self.polls)
        for part in sorted(_polled(parts), key=lambda part: _seconds(part).min()):
            first = _seconds(part).min()
            own = [unused.pop(name, []) for name in _names(part)]
            own = [[poll for poll in polls if 0 < first - poll[0] <= _BINS * bin_seconds] for polls in own]
            if any(own):
                _prepend(part, own)

    def keep_polls(self, parts: list[RawTable], bin_seconds: float) -> None:
        for part in _polled(parts):
            seconds = _seconds(part)
            order = np.argsort(seconds, kind="stable")
            step = np.median(np.diff(np.unique(seconds))) if np.ptp(seconds) else bin_seconds
            count = _BINS + int(4 * bin_seconds / step)
            for column, name in enumerate(_names(part)):
                polls = {poll[0]: poll for poll in self.polls.get(name, ())}
                for row in order[~np.isnan(part.values[order, column])][-count:]:
                    total, age = part.values[row, column], np.nan if part.uptime is None else part.uptime[row, column]
                    time, exact = float(seconds[row]), float(total) if total % 1 else int(total)
                    polls[time] = time, exact, None if np.isnan(age) else float(age)
                self.polls[name] = [polls[time] for time in sorted(polls)[-count:]]


def _polled(parts: list[RawTable]) -> list[RawTable]:
    """A server is asked for its earlier samples again, so those need no keeping."""
    return [part for part in parts if part.times and part.times.dated and not part.on_round_times]


def _seconds(part: RawTable) -> Floats:
    assert part.times
    return part.times.seconds


def _names(part: RawTable) -> tuple[str, ...]:
    return part.columns or tuple(str(at + 1) for at in range(part.values.shape[1]))


def _prepend(part: RawTable, columns: list[list[Poll]]) -> None:
    assert part.times
    rows = {time: row for row, time in enumerate(sorted({poll[0] for polls in columns for poll in polls}))}
    shape, place = (len(rows), len(columns)), part.place
    totals, ages = np.full(shape, np.nan, part.values.dtype), np.full(shape, np.nan)
    for column, polls in enumerate(columns):
        for time, total, age in polls:
            totals[rows[time], column], ages[rows[time], column] = total, np.nan if age is None else age
    part.values = np.vstack([totals, part.values])
    part.uptime = None if part.uptime is None else np.vstack([ages, part.uptime])
    part.times = replace(part.times, seconds=np.r_[list(rows), part.times.seconds])
    part.place = lambda row, column: place(max(row - len(rows), 0), column)
