"""Turning local times into UTC.

When clocks go back in autumn, an hour of local time comes twice, as a *first pass* and a *second pass*.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.ingest.samples import Block, TimeBase
from netanom.ingest.times import EPOCH, MONTH_SECONDS, RowPlace, Times

_HALF_HOUR_SECONDS = 1800
"""Within the hour that repeats, a longer step is really a short one the other way, across the change of clocks."""


def in_zone(times: Times, zone: str | None, place: RowPlace, series: Ints | None = None) -> Times:
    """Local times on the clock of `zone` as UTC. Other times come back as they are.

    In the hour that repeats, a row is of the second pass once its series has stepped back.

    Args:
        times: The time of each row.
        zone: The name of a time zone, or None.
        place: Says where a row is, for messages.
        series: The number of each row's series, in a long table.
    """
    if zone is None or times.base.scale != "dates" or times.base.offset is not None:
        return times
    local = pd.DatetimeIndex(np.rint(times.seconds * 1e3).astype("datetime64[ms]"))
    first, second = both_passes(local, zone)
    if np.isnan(first).any():
        row = int(np.isnan(first).argmax())
        raise InputError(
            f"{place(row)}: clocks in {zone} skipped {local[row]}. "
            'If the times are in UTC, set traffic.timezone = "UTC".'
        )
    rows = pd.DataFrame({"time": times.seconds, "series": 0 if series is None else series})
    steps = rows.groupby("series")["time"].diff()
    ambiguous = first != second  # The rows in the hour that comes twice when clocks go back.
    # Within that hour, from 02:55 to 02:00 is a short step forward.
    crosses_change = ambiguous & (steps.abs() > _HALF_HOUR_SECONDS)
    directions = np.sign(steps.mask(crosses_change, -steps))
    ambiguous_rows = rows[ambiguous]
    if directions.sum() < 0:  # The newest row comes first.
        ambiguous_rows = ambiguous_rows.iloc[::-1]
    # Within each series and each change of clocks, the second pass begins at the first step back or repeated time.
    nights = [ambiguous_rows["series"], ambiguous_rows["time"] // MONTH_SECONDS]
    steps_back = ambiguous_rows["time"].groupby(nights).diff() < 0
    stepped_back = steps_back.groupby(nights).cummax()  # True from the first such step on.
    second_pass_rows = ambiguous_rows.index[stepped_back | ambiguous_rows.duplicated()]
    first[second_pass_rows] = second[second_pass_rows]
    return Times(first, TimeBase(offset=0, zone=zone))


def both_passes(local: pd.DatetimeIndex, zone: str) -> Floats:
    """Two rows of Unix times: for each local time of `zone`, that of its first pass and that of its second.

    Outside the hour that repeats they are equal, and in the hour that clocks skip they are NaN.

    >>> night = pd.DatetimeIndex(["2024-10-27 01:30", "2024-10-27 02:30"])
    >>> np.diff(both_passes(night, "Europe/Berlin"), axis=0).tolist()
    [[0.0, 3600.0]]
    """
    passes = [local.tz_localize(zone, np.full(len(local), summer), nonexistent="NaT") for summer in (True, False)]
    return np.sort([(each - EPOCH).total_seconds() for each in passes], axis=0)


def to_second_pass(blocks: list[Block], zone: str) -> list[Block]:
    """Move rows to the second pass of the hour that repeats, where the block before them shows that they belong there.

    A block that begins within that hour was read as if it were of the first pass. It is of the second from the first
    row that goes back behind the block before it without just repeating one of its rows.
    """
    moved = blocks[:1]
    for block in blocks[1:]:
        before = moved[-1]
        whole_seconds = block.times // 1
        local = pd.to_datetime(whole_seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
        _, second_pass = both_passes(local, zone)
        shifts = second_pass - whole_seconds  # They are 0 but for rows of the first pass.
        for row in np.flatnonzero((shifts > 0) & (block.times <= before.times.max())):
            values_before = before.values[before.times == block.times[row]].ravel()
            is_repeat = np.array_equal(values_before, block.values[row], equal_nan=True)
            if before.times.min() <= block.times[row] and not is_repeat:
                shifts[:row] = 0
                block = replace(block, times=block.times + shifts)
                break
        moved.append(block)
    return moved
