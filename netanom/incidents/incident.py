"""`Incident`, which is what `detect` reports, and the rule for where one begins and ends.

An event need not show in every bin. A bin is *active* if it shows the event, and *quiet* if it does not. An *episode*
is a stretch of active bins with no long run of quiet ones between them. `grouping` makes an incident of each episode.
Episodes are given in *rows*, which are indices into the caller's array of bins.
"""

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


class Span(NamedTuple):
    """A stretch of bins, with both ends in it."""

    start_bin: int
    end_bin: int

    def coincides_with(self, other: "Span") -> bool:
        """Whether both overlap, and begin and end together to within a tenth of this one's length.

        One bin is always allowed, since routers are polled at different offsets.
        """
        tolerance = max(1, (self.end_bin - self.start_bin + 1) // 10)
        starts_apart = abs(self.start_bin - other.start_bin)
        ends_apart = abs(self.end_bin - other.end_bin)
        overlap = self.start_bin <= other.end_bin and other.start_bin <= self.end_bin
        return overlap and max(starts_apart, ends_apart) <= tolerance


@dataclass(frozen=True)
class Incident:
    """One flood, outage, reroute or lack of data. Bins count from the start of the traffic."""

    kind: Kind
    target: str
    """What it is named after: a flow, a group of flows, a node, a link, a series, or the whole feed."""
    start_bin: int
    end_bin: int
    """The last bin that showed it."""
    open: bool
    """Whether it may still be going on at the end of the traffic."""
    peak_mbps: float
    """The most traffic that was added, lost or moved in a bin, against what is usual."""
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

    @property
    def span(self) -> Span:
        return Span(self.start_bin, self.end_bin)

    def gap_to(self, other: "Incident") -> int:
        """The number of bins between the two incidents. It is negative where they overlap."""
        return max(self.start_bin, other.start_bin) - min(self.end_bin, other.end_bin) - 1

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
    active_rows = np.union1d(np.flatnonzero(active), [row])

    # Keep a running total of quiet time. Its difference between two active rows is the pause between them.
    quiet = np.where(missing, MISSING_BIN_WEIGHT, 1.0)
    quiet[active_rows] = 0
    quiet_so_far = np.cumsum(quiet)
    longest_pause = pause - 1e-6  # The weights of missing rows are thirds, which do not add up exactly.

    # Each long pause begins a new episode, so counting those pauses gives each active row the number of its episode.
    episode_numbers = np.cumsum(np.diff(quiet_so_far[active_rows], prepend=0) > longest_pause)
    episode_rows = active_rows[episode_numbers == episode_numbers[np.searchsorted(active_rows, row)]]
    reaches_start = bool(quiet_so_far[episode_rows[0]] < longest_pause)
    reaches_end = bool(quiet_so_far[-1] - quiet_so_far[episode_rows[-1]] < longest_pause)
    return Episode(int(episode_rows[0]), int(episode_rows[-1]) + 1, reaches_start, reaches_end)
