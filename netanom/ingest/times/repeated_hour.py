"""The hour that repeats when clocks go back, in local times that come in pieces.

A piece that begins in that hour does not show which pass it is of. The values that earlier pieces had there do.
"""

from dataclasses import replace

import numpy as np

from netanom.ingest.raw_table import RawTable
from netanom.ingest.times.parsing import DAY, to_other_pass

Hour = dict[str, dict[float, float]]
"""For each series, its values in both passes, by Unix time."""


def settle(hour: Hour, part: RawTable, names: tuple[str, ...], zone: str, bin_seconds: float) -> None:
    """Move to the second pass the rows that were read as of the first, but follow those of `hour`."""
    if not (hour and part.times and part.times.by_order):
        return
    seconds, given = part.times.seconds.copy(), ~np.isnan(part.values)
    shifts, latest = to_other_pass(seconds, zone), max(max(own) for own in hour.values())
    rows = np.flatnonzero((shifts > 0) & (np.abs(seconds - latest) < DAY))
    if not len(rows):
        return
    # The order of its own rows has settled a series that begins before the hour, or steps back in it.
    settled = given[(shifts < 0) | (seconds < seconds[rows].min())].any(axis=0)
    for row in rows[~given[np.ix_(rows, settled)].any(axis=1)]:
        cells = [(hour.get(names[at], {}), float(part.values[row, at])) for at in np.flatnonzero(given[row])]
        growing = part.sparse and bin_seconds < shifts[row]
        if _is_second(seconds[row], shifts[row], cells, latest, growing):
            seconds[row] += shifts[row]
    earliest = int(seconds.argmin())
    offset = (part.times.offset or 0) - (seconds - part.times.seconds)[earliest]
    part.times = replace(part.times, seconds=seconds, offset=float(offset))


def _is_second(
    time: float, shift: float, cells: list[tuple[dict[float, float], float]], latest: float, growing: bool
) -> bool:
    """For a row with each of its values after the earlier ones of that series. The last bin may be `growing`."""
    last = max((max(own) for own, _ in cells if own), default=latest - shift / 2)
    shared = [(own, value) for own, value in cells if time in own]
    if not shared or (growing and time == last):
        return time < last
    if any(own[time] != value for own, value in shared):
        return True
    # The row was sent before, unless its series are idle. Then it is of the pass that is nearer to their last row.
    return all(len(set(own.values())) == 1 for own, _ in shared) and time + shift / 2 <= last


def remember(hour: Hour, part: RawTable, names: tuple[str, ...], zone: str) -> None:
    """Add the part's values of the repeated hour. They are kept for a day."""
    if not part.times:
        return
    seconds = part.times.seconds
    since = seconds.max() - DAY
    if hour and max(next(iter(hour.values()))) < since:
        hour.clear()
    for row in np.flatnonzero((to_other_pass(seconds, zone) != 0) & (seconds >= since)) if part.times.by_order else ():
        for at in np.flatnonzero(~np.isnan(part.values[row])):
            hour.setdefault(names[at], {})[float(seconds[row])] = float(part.values[row, at])
