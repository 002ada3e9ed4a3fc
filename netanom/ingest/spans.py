"""The time that each sample covers, and its share in each bin.

A rate covers the time from its stamp to the next one, and a counter's gain the time between its two polls. A bin's
value is the mean of the rates that cover it, each weighted by the time that it covers. Such a time is called a *span*.
For example, 10 Mbit/s over the first minute of a five-minute bin and 20 Mbit/s over the rest give 18 Mbit/s.
A row's *stamp* is the time that the source gives it. `binning` calls this module.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Floats
from netanom.ingest.grid import JITTER, LOST_POLL, TimeGrid, phase, usual_step
from netanom.ingest.samples import Block

_ENOUGH = 0.5
"""The share of a bin that samples must cover for it to have a value."""
_RUN = 6
"""This many like steps in a row are a new interval of polling. Lost polls hardly ever come so regularly."""
_ALIKE = 0.25
"""Steps that differ by less than this share are alike."""
_NEAREST_BIN = 0.35
"""A rate that is sampled once a bin fills the bin that begins within this share of a bin from its stamp."""
ROUNDING_BINS = 1e-6
"""The rounding error that is allowed in a position on the grid, in bins."""
_MIN_ROWS_FOR_INTERVAL = 5
"""Fewer rows than this do not show a block's interval."""
_VALUES_PER_ADJACENT_PAIR = 10
"""A column has times of its own if fewer than one in this many of its values has another in the next row."""


@dataclass(frozen=True, eq=False)
class CoveredPeriods:
    """The periods that the rows of a block cover, in bins from the origin of a grid. They do not overlap."""

    starts: Floats
    ends: Floats
    seconds: Floats
    """For each span, the interval at which the series were being sampled."""

    def to_bins(self, rates: Floats, first: int, stop: int, finished_only: bool) -> Floats:
        """The mean rate in each bin.

        Args:
            rates: Periods x series, NaN where unknown.
            first: The first bin to give.
            stop: The bin after the last.
            finished_only: Whether a bin that the last span ends within has no value yet.

        Returns:
            Bins x series. A value is NaN where known rates cover less than half of its bin.
        """
        # Where each span is exactly one bin, the rates are the bins' values already.
        bins = np.floor(self.starts).astype(int)
        if not ((self.starts == bins) & (self.ends == bins + 1)).all():
            # Each span is cut into pieces at the edges of bins.
            counts = np.ceil(self.ends).astype(int) - bins
            span = np.repeat(np.arange(len(counts)), counts)  # The span that each piece belongs to.
            pieces_before = np.cumsum(counts) - counts
            place_in_span = np.arange(len(span)) - pieces_before[span]
            bins = bins[span] + place_in_span
            lengths = np.minimum(self.ends[span], bins + 1) - np.maximum(self.starts[span], bins)
            pieces = rates[span]
            weights = np.where(np.isnan(pieces), 0, lengths[:, None])
            # The pieces are in order of time, so `reduceat` adds up those of each bin.
            bins, first_pieces = np.unique(bins, return_index=True)
            covered = np.add.reduceat(weights, first_pieces)
            rates = np.add.reduceat(weights * np.nan_to_num(pieces), first_pieces)
            rates /= np.where(covered > _ENOUGH - ROUNDING_BINS, covered, np.nan)
            if finished_only:
                rates[bins + 1 > self.ends[-1] + ROUNDING_BINS] = np.nan
        inside = slice(*np.searchsorted(bins, [first, stop]))
        if len(bins[inside]) == stop - first:
            return rates[inside]
        values = np.full((stop - first, rates.shape[1]), np.nan)
        values[bins[inside] - first] = rates[inside]
        return values


def own_interval(block: Block) -> float | None:
    """The seconds from one sample of a block to the next; None if it has too few rows to tell, or too irregular."""
    if block.interval or len(block.times) < _MIN_ROWS_FOR_INTERVAL:
        return block.interval
    steps = np.diff(block.times)
    step = usual_step([block.times]) or np.nan
    median = float(np.median(steps))
    if median > (1 + JITTER) * step and phase([block.times], step) is None:  # Polls keep to no clock at all.
        return median
    return step if np.mean(np.abs(steps / step - 1) < _ALIKE) >= 0.5 else None


def by_own_times(block: Block) -> list[Block]:
    """Split a block into one for each series, if its series were not sampled at the same times.

    A table that joins such series by time shows it: a column's values are separated by the empty cells of the rows that
    belong to other series. Any other block comes back as it is.
    """
    if block.interval or block.sparse or not np.isnan(block.values[:_RUN]).any():
        return [block]
    known = ~np.isnan(block.values)
    counts = known.sum(axis=0)
    in_a_row = (known[1:] & known[:-1]).sum(axis=0)
    if not ((counts > _RUN) & (in_a_row < counts / _VALUES_PER_ADJACENT_PAIR)).any():
        return [block]
    known[0, counts == 0] = True  # An empty column keeps one row, so that its block is not empty.
    return [block.columns([column]).rows(known[:, column]) for column in range(len(block.series))]


def counter_spans(block: Block, interval: float, grid: TimeGrid) -> CoveredPeriods:
    """The spans between each poll of a block and the next.

    Args:
        block: The polls of some counters, with times in seconds.
        interval: The usual seconds between two rows.
        grid: The bins in which the result is counted.
    """
    edges = _snapped(grid.position(block.times), JITTER * min(interval / grid.bin_seconds, 1))
    return CoveredPeriods(edges[:-1], edges[1:], _intervals(block, interval))


def rate_spans(block: Block, interval: float, grid: TimeGrid) -> CoveredPeriods:
    """The span of each row of a block of rates. It lasts until the next row, or one interval where a poll was lost.

    Args:
        block: The rates, with times in seconds.
        interval: The usual seconds between two rows.
        grid: The bins in which the result is counted.
    """
    stamps = grid.position(block.times)
    tolerance = JITTER * min(interval / grid.bin_seconds, 1)
    late = phase([stamps], 1) if interval == grid.bin_seconds else None  # The stamps' usual delay, in bins.
    if late is not None:
        # A stamp tells only roughly which time a rate stands for. So each rate goes whole into the nearest bin, since
        # sharing it between two would blur spikes.
        stamps = stamps - late
        tolerance = _NEAREST_BIN
    stamps = _snapped(stamps, tolerance)

    between = _intervals(block, interval)
    adjoining = np.flatnonzero(np.diff(block.times) < LOST_POLL * between)  # The rows with no lost poll after them.
    outermost = between if len(between) else [interval]
    if block.end_stamped:
        seconds = np.r_[outermost[0], between]
        starts = stamps - seconds / grid.bin_seconds
        starts[adjoining + 1] = stamps[adjoining]
        return CoveredPeriods(starts, stamps, seconds)
    seconds = np.r_[between, outermost[-1]]
    ends = stamps + seconds / grid.bin_seconds
    ends[adjoining] = stamps[adjoining + 1]
    return CoveredPeriods(stamps, ends, seconds)


def _intervals(block: Block, usual: float) -> Floats:
    """For each step between rows, the interval of polling: the usual one, unless it changed for a while."""
    steps = np.diff(block.times)
    other = np.abs(steps / usual - 1) > _ALIKE
    if block.interval or other.sum() < _RUN:
        return np.full(len(steps), usual)
    runs = sliding_window_view(steps, _RUN)
    regular = runs.max(axis=1) < (1 + _ALIKE) * runs.min(axis=1)
    # The steps that lie in any window of `_RUN` like steps.
    in_a_run = np.convolve(regular, np.ones(_RUN)) > 0
    return np.where(other & in_a_run, steps, usual)


def _snapped(positions: Floats, tolerance: float) -> Floats:
    """Positions moved onto the edge of a bin where they are that near to it, so that jitter blurs nothing."""
    edges = np.rint(positions)
    snapped = np.where(np.abs(positions - edges) < tolerance, edges, positions)
    # Two samples at one edge would leave the first no time to cover.
    crowded = np.flatnonzero(np.diff(snapped) == 0)
    snapped[crowded] = positions[crowded]
    snapped[crowded + 1] = positions[crowded + 1]
    return snapped
