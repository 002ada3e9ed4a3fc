"""Turning local times into UTC.

When clocks go back in autumn, an hour of local time comes twice, as a *first pass* and a *second pass*.
"""

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.ingest.samples import TimeBase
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
    # Within that hour, from 02:55 to 02:00 is a short step forward.
    ambiguous = first != second  # The rows in the hour that comes twice when clocks go back.
    crosses_change = ambiguous & (steps.abs() > _HALF_HOUR_SECONDS)
    directions = np.sign(steps.mask(crosses_change, -steps))
    twice = rows[ambiguous]
    if directions.sum() < 0:  # The newest row comes first.
        twice = twice.iloc[::-1]
    # Within each series and each change of clocks, the second pass begins at the first step back or repeated time.
    nights = [twice["series"], twice["time"] // MONTH_SECONDS]
    stepped_back = (twice["time"].groupby(nights).diff() < 0).groupby(nights).cummax()
    later = twice.index[stepped_back | twice.duplicated()]
    first[later] = second[later]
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
