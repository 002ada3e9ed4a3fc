"""Where an event begins and ends.

An event need not show in every bin. A bin is *active* if it shows the event, and *quiet* if it does not. An *episode*
is a stretch of active bins with no long run of quiet ones between them. `grouping` makes an incident of each episode.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats

CLOSING_SECONDS = 1800
"""An incident closes after this long without a sign of it. It is a round number, which users can rely on."""
MISSING_BIN_WEIGHT = 1 / 3
"""A missing bin counts this much toward that time, so that an incident outlasts an hour without values."""


class Episode(NamedTuple):
    """A stretch of rows with no long pause in it."""

    start: int
    stop: int
    """The row after the last active one."""
    reaches_start: bool
    """Whether the rows begin too soon before it to tell that it began there."""
    reaches_end: bool
    """Whether the rows end too soon after it to tell that it is over."""

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


def closing_bins(bin_seconds: float) -> int:
    """The number of quiet bins that close an incident."""
    return math.ceil(CLOSING_SECONDS / bin_seconds)


def find_episode(row: int, row_count: int, margins_of: Callable[[slice], Floats], pause: int) -> Episode:
    """Find the episode that a row belongs to, and read only the rows near it.

    Args:
        row: A row that counts as active.
        row_count: The number of all rows.
        margins_of: Gives a number for each of some rows: positive if the row is active, and NaN if it is missing.
        pause: The number of quiet rows that end an episode.
    """
    # The rows that are read are widened until they hold both ends of the episode.
    radius = 16 * pause
    while True:
        rows = slice(max(row - radius, 0), min(row + radius, row_count))
        margins = margins_of(rows)
        found = _episode_around(row - rows.start, margins > 0, np.isnan(margins), pause)
        may_begin_earlier = found.reaches_start and rows.start > 0
        may_end_later = found.reaches_end and rows.stop < row_count
        if not (may_begin_earlier or may_end_later):
            return found._replace(start=rows.start + found.start, stop=rows.start + found.stop)
        radius *= 4


def _episode_around(row: int, active: Bools, missing: Bools, pause: int) -> Episode:
    """Find the episode that a row belongs to. That row counts as active.

    Args:
        row: An index into the two masks.
        active: The rows that show a change.
        missing: The rows without a value.
        pause: The number of quiet rows that end an episode.

    >>> active = np.array([0, 0, 1, 0, 1, 1, 0, 0, 1], dtype=bool)
    >>> _episode_around(4, active, np.zeros(9, dtype=bool), pause=2)
    Episode(start=2, stop=6, reaches_start=False, reaches_end=False)
    """
    active_rows = np.union1d(np.flatnonzero(active), [row])

    # Keep a running total of quiet time. Its difference between two active rows is the pause between them.
    quiet = np.where(missing, MISSING_BIN_WEIGHT, 1.0)
    quiet[active_rows] = 0
    quiet_so_far = np.cumsum(quiet)
    longest_pause = pause - 1e-6  # The weights of missing rows are thirds, which do not add up exactly.

    # Each long pause begins a new episode, so counting those pauses gives each active row the number of its episode.
    pauses = np.diff(quiet_so_far[active_rows], prepend=0)
    episode_numbers = np.cumsum(pauses > longest_pause)
    own_number = episode_numbers[np.searchsorted(active_rows, row)]
    episode_rows = active_rows[episode_numbers == own_number]
    reaches_start = bool(quiet_so_far[episode_rows[0]] < longest_pause)
    reaches_end = bool(quiet_so_far[-1] - quiet_so_far[episode_rows[-1]] < longest_pause)
    return Episode(int(episode_rows[0]), int(episode_rows[-1]) + 1, reaches_start, reaches_end)
