"""An incident, and the stretches of bins that incidents are made of."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from netanom.core.arrays import Bools

Kind = Literal["flood", "outage", "reroute", "no-data"]

CLOSING_SECONDS = 1800
"""An incident closes after this long without a sign of it. It is a round number, which users can rely on."""
MISSING_BIN_WEIGHT = 1 / 3
"""A missing bin counts this much toward that time, so that an incident outlasts an hour without values."""


@dataclass(frozen=True)
class Incident:
    """One flood, outage, reroute or lack of data. Bins count from the start of the traffic."""

    kind: Kind
    target: str
    start_bin: int
    end_bin: int
    """The last bin that showed it."""
    open: bool
    peak_mbps: float
    mean_mbps: float
    series: tuple[str, ...] = ()
    """The series that left their usual range, the largest change first."""
    full: tuple[str, ...] = ()
    """Those of them that were at their capacity."""
    id: int = 0
    """Its number, from 1 on, once it has one."""

    @property
    def bins(self) -> int:
        """How many bins it has lasted."""
        return self.end_bin - self.start_bin + 1

    def gap_to(self, other: "Incident") -> int:
        """The number of bins between the two incidents. It is negative where they overlap."""
        return max(self.start_bin, other.start_bin) - min(self.end_bin, other.end_bin) - 1

    def coincides_with(self, other: "Incident") -> bool:
        """Whether both begin and end together, to within a tenth of their length or, since polls differ, a bin."""
        tolerance = max(1, self.bins // 10)
        starts_apart = abs(self.start_bin - other.start_bin)
        ends_apart = abs(self.end_bin - other.end_bin)
        return self.gap_to(other) < 0 and max(starts_apart, ends_apart) <= tolerance

    def with_series_of(self, other: "Incident") -> "Incident":
        """This incident, with the other's series listed after its own."""
        series = tuple(dict.fromkeys(self.series + other.series))
        full = tuple(dict.fromkeys(self.full + other.full))
        return replace(self, series=series, full=full)

    def extended_by(self, other: "Incident") -> "Incident":
        """One incident that covers both, under the name of this one."""
        volume = self.mean_mbps * self.bins + other.mean_mbps * other.bins
        return replace(
            self.with_series_of(other),
            start_bin=min(self.start_bin, other.start_bin),
            end_bin=max(self.end_bin, other.end_bin),
            open=self.open or other.open,
            peak_mbps=max(self.peak_mbps, other.peak_mbps),
            mean_mbps=volume / (self.bins + other.bins),
        )


class Episode(NamedTuple):
    """A stretch of rows with no long pause in it."""

    start: int
    stop: int
    """The row after the last active one."""
    reaches_start: bool
    """Whether the rows begin too soon before it to tell that it began there."""
    reaches_end: bool
    """Whether the rows end too soon after it to tell that it is over."""


def closing_bins(bin_seconds: float) -> int:
    """The number of quiet bins that close an incident."""
    return math.ceil(CLOSING_SECONDS / bin_seconds)


def episode_around(row: int, active: Bools, missing: Bools, pause: int) -> Episode:
    """Find the episode that a row belongs to. That row counts as active.

    Args:
        row: An index into the two masks.
        active: The rows that show a change.
        missing: The rows without a value.
        pause: The number of quiet rows that end an episode.

    >>> active = np.array([0, 0, 1, 0, 1, 1, 0, 0, 1], dtype=bool)
    >>> episode_around(4, active, np.zeros(9, dtype=bool), pause=2)
    Episode(start=2, stop=6, reaches_start=False, reaches_end=False)
    """
    rows = np.union1d(np.flatnonzero(active), [row])
    quiet = np.where(missing, MISSING_BIN_WEIGHT, 1.0)
    quiet[rows] = 0
    elapsed = np.cumsum(quiet)
    longest_pause = pause - 1e-6  # Thirds do not add up exactly.
    numbers = np.cumsum(np.diff(elapsed[rows], prepend=0) > longest_pause)
    own = rows[numbers == numbers[np.searchsorted(rows, row)]]
    reaches_start = bool(elapsed[own[0]] < longest_pause)
    reaches_end = bool(elapsed[-1] - elapsed[own[-1]] < longest_pause)
    return Episode(int(own[0]), int(own[-1]) + 1, reaches_start, reaches_end)
