"""The logs of MRTG, the Multi Router Traffic Grapher.

A log's first line holds a time and two counters. Each other line holds a time, the mean rates in and out, and the peak
rates in and out, in bytes a second. The newest line comes first, and older ones cover more time.
"""

from statistics import median_high
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.files.text import decode
from netanom.ingest.formats.rate_rows import RateRows, coarser_rows_finding
from netanom.ingest.samples import Finding

_BUSY_BYTES_PER_SECOND = 1000
"""Bytes a second above which two polls in a row do not give the same whole number by chance."""
_CONSTANT_SHARE = 0.8
"""Where this share of an MRTG log's rows repeat the row before, the traffic is constant and no poll was lost."""
_NEWEST_ROWS = 12
"""The median duration of this many of its newest rows is a log's finest step."""


_HEADER_NUMBERS = 3
_NUMBERS_PER_LINE = 5
_CHANCE_OCCURRENCES = 2
"""A row length that occurs at most this often is an accident of timing, and not one of the log's resolutions."""


class _Log(NamedTuple):
    """The rows of a log, oldest first."""

    ends: Floats
    """The time at which each row ends, in seconds since 1970."""
    durations: Floats
    """The seconds since the row before."""
    rates: Floats
    """Rows x the mean rates in and out."""
    repeats: Bools
    """Whether a row has the same means and peaks as the row before."""


def read_mrtg(data: bytes, name: str, bin_seconds: float | None) -> RateRows:
    """Read an MRTG log.

    Args:
        data: The log.
        name: What messages call it.
        bin_seconds: The wanted length of a bin. Rows that are longer than both this and the finest step are left out.

    Returns:
        The mean rates in and out, at the log's finest step.
    """
    log = _parse(data, name)
    begun = np.logical_or.accumulate(log.rates.any(axis=1))  # A new log is filled with zeros, two years back.
    if not begun.any() or (log.durations < 0).any():
        raise InputError(f"{name} holds no traffic, or its times are out of order. Check that it is the right file.")
    lost = _lost_polls(log, begun)
    rates = np.where(lost[:, None], np.nan, log.rates)

    step = float(median_high(log.durations[-_NEWEST_ROWS:]))
    # A row that is off the grid of that step ends when MRTG ran, and is written anew at its next run.
    finished = begun & (log.ends % step == 0) & (log.durations % step == 0)
    kept = finished & (log.durations <= max(bin_seconds or 0, step))
    ends, rates = _resample(log.ends[kept], log.durations[kept], rates[kept], step)

    coarse_durations, occurrences = np.unique(log.durations[finished & ~kept], return_counts=True)
    coarser_steps = coarse_durations[occurrences > _CHANCE_OCCURRENCES].tolist()
    findings = coarser_rows_finding(name, bin_seconds or step, coarser_steps)
    if lost[kept].any():
        findings.append(Finding("stale", "rates that MRTG repeated for lost polls taken as missing", (name,)))
    return RateRows(name, ["in", "out"], ends, rates, step, "B/s", findings)


def _parse(data: bytes, name: str) -> _Log:
    """The rows of a log, without the oldest, whose duration is unknown."""
    try:
        words = decode(data, name).split()[_HEADER_NUMBERS:]
        newest_first = np.array(words, float).reshape(-1, _NUMBERS_PER_LINE)
    except ValueError:
        raise InputError(f"{name} is cut short or edited: an MRTG log has five numbers a line.") from None
    lines = newest_first[::-1]
    times = lines[:, 0]
    means = lines[:, 1:3]
    means_and_peaks = lines[:, 1:]
    repeats = (np.diff(means_and_peaks, axis=0) == 0).all(axis=1)
    return _Log(ends=times[1:], durations=np.diff(times), rates=means[1:], repeats=repeats)


def _lost_polls(log: _Log, begun: Bools) -> Bools:
    """The rows in which MRTG wrote its last rates again for a lost poll. `begun` marks the rows since logging began."""
    busy = log.rates.max(axis=1) > _BUSY_BYTES_PER_SECOND
    lost = log.repeats & busy
    if lost[begun].mean() >= _CONSTANT_SHARE:
        return np.zeros_like(lost)
    return lost


def _resample(ends: Floats, durations: Floats, rates: Floats, step: float) -> tuple[Floats, Floats]:
    """Split each row into rows of `step` seconds with the same rates, and return their ends and their rates.

    >>> ends, rates = _resample(np.array([900.0, 1200]), np.array([900.0, 300]), np.array([[5.0], [7]]), 300)
    >>> ends.tolist(), rates.ravel().tolist()
    ([300.0, 600.0, 900.0, 1200.0], [5.0, 5.0, 5.0, 7.0])
    """
    pieces_per_row = (durations // step).astype(int)
    row_of_piece = np.repeat(np.arange(len(ends)), pieces_per_row)
    last_piece_of_row = np.cumsum(pieces_per_row) - 1
    steps_before_end = last_piece_of_row[row_of_piece] - np.arange(len(row_of_piece))
    return ends[row_of_piece] - step * steps_before_end, rates[row_of_piece]
