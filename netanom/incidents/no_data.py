"""The `no-data` incidents: series, or a whole feed, that have had no values for an hour and so cannot be watched."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from netanom.incidents.incident import Incident
from netanom.incidents.measurements import Measurements

NO_DATA_SECONDS = 3600
"""A shorter gap is a few lost polls, which every poller has."""
WHOLE_FEED = "all"
"""The target of an incident in which no series has values."""


def no_data_bins(bin_seconds: float) -> int:
    """The number of bins without a value that make an incident."""
    return math.ceil(NO_DATA_SECONDS / bin_seconds)


def find_no_data(measurements: Measurements, due_bin: int) -> list[Incident]:
    """Find the gaps of an hour or more. Those that begin and end together are one incident.

    Its size is the mean traffic of its series in the week before.

    Args:
        measurements: The series. A series has no gap before its first value.
        due_bin: The bin up to which there should be values by now. It may lie past the last bin.
    """
    absent = np.isnan(measurements.values)
    shortest = no_data_bins(measurements.calendar.bin_seconds)
    due_row = max(due_bin - measurements.first_bin, len(absent))

    # By the first row of a gap and the row after its last: the columns of the series that have that gap.
    gaps: dict[tuple[int, int], list[int]] = defaultdict(list)
    for column in np.flatnonzero(absent.sum(axis=0) + due_row - len(absent) >= shortest).tolist():
        # `edges` is gaps x 2: where each run of absent values starts and stops. One more absent row is appended, and
        # stands for all the bins that are overdue, so the last gap stops at `due_row`.
        edges = np.flatnonzero(np.diff(absent[:, column], prepend=False, append=[True, False])).reshape(-1, 2)
        edges[-1, 1] = due_row
        for start, stop in edges[(np.diff(edges)[:, 0] >= shortest) & (edges[:, 0] > 0)].tolist():
            # Routers are polled at their own offsets, so their gaps may differ by a bin.
            near = [(start + early, stop + late) for early in (0, -1, 1) for late in (0, -1, 1)]
            gaps[next((span for span in near if span in gaps), (start, stop))].append(column)

    incidents = []
    for (start, stop), columns in gaps.items():
        week_before = measurements.values[max(start - measurements.calendar.clock.week, 0) : start, columns]
        levels = pd.DataFrame(week_before).mean().fillna(0).to_numpy(float)
        series = tuple(measurements.names[columns[place]] for place in np.argsort(-levels, kind="stable"))
        target = series[0]
        middle = (start + stop) // 2
        if len(series) > 1 and absent[middle : middle + 1].all():
            target = WHOLE_FEED
        mbps = float(levels.sum())
        start_bin = measurements.first_bin + start
        end_bin = measurements.first_bin + stop - 1
        incidents.append(Incident("no-data", target, start_bin, end_bin, stop == due_row, mbps, mbps, series))
    return incidents
