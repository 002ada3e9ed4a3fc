"""The `no-data` incidents: series, or a whole feed, that have had no values for an hour and so cannot be watched."""

import math
from collections.abc import Container
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools
from netanom.incidents.incident import Incident
from netanom.incidents.measurements import Measurements

NO_DATA_SECONDS = 3600
"""A shorter gap is a few lost polls, which every poller has."""
WHOLE_FEED = "all"
"""The target of an incident in which no series has values."""


class _Gap(NamedTuple):
    """The first row without a value, and the row after the last."""

    start: int
    stop: int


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
    min_bins = no_data_bins(measurements.calendar.bin_seconds)
    due_row = max(due_bin - measurements.first_bin, len(absent))
    overdue_bins = due_row - len(absent)
    may_have_gap = absent.sum(axis=0) + overdue_bins >= min_bins

    columns_by_gap: dict[_Gap, list[int]] = {}
    for column in np.flatnonzero(may_have_gap).tolist():
        for gap in _long_gaps(absent[:, column], due_row, min_bins):
            columns_by_gap.setdefault(_same_gap(gap, columns_by_gap), []).append(column)
    return [_incident(measurements, gap, columns, due_row) for gap, columns in columns_by_gap.items()]


def _long_gaps(absent: Bools, due_row: int, min_bins: int) -> list[_Gap]:
    """The runs of at least `min_bins` absent values in one series, after its first value and up to `due_row`."""
    # One more absent row is appended. It stands for all the bins that are overdue, so its run stops at `due_row`.
    edges = np.flatnonzero(np.diff(absent, prepend=False, append=[True, False]))
    edges[-1] = due_row
    starts, stops = edges.reshape(-1, 2).T
    wanted = (stops - starts >= min_bins) & (starts > 0)
    return [_Gap(start, stop) for start, stop in zip(starts[wanted].tolist(), stops[wanted].tolist(), strict=True)]


def _same_gap(gap: _Gap, known: Container[_Gap]) -> _Gap:
    """A known gap whose ends are within a bin of this one's, or else this one.

    Routers are polled at different offsets, so their gaps may differ by that much.
    """
    for start_shift, stop_shift in product((0, -1, 1), repeat=2):
        shifted = _Gap(gap.start + start_shift, gap.stop + stop_shift)
        if shifted in known:
            return shifted
    return gap


def _incident(measurements: Measurements, gap: _Gap, columns: list[int], due_row: int) -> Incident:
    """The incident of the series, given by their columns, that share a gap."""
    week_before = slice(max(gap.start - measurements.calendar.clock.week, 0), gap.start)
    means = pd.DataFrame(measurements.values[week_before, columns]).mean().fillna(0).to_numpy(float)
    largest_first = np.array(columns)[np.argsort(-means, kind="stable")]
    series = tuple(measurements.names[column] for column in largest_first)
    target = series[0]
    middle = (gap.start + gap.stop) // 2
    if len(series) > 1 and np.isnan(measurements.values[middle : middle + 1]).all():
        target = WHOLE_FEED
    mbps = float(means.sum())
    return Incident(
        kind="no-data",
        target=target,
        start_bin=measurements.first_bin + gap.start,
        end_bin=measurements.first_bin + gap.stop - 1,
        open=gap.stop == due_row,
        peak_mbps=mbps,
        mean_mbps=mbps,
        series=series,
    )
