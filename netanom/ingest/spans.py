"""The time that each sample covers, and its share in each bin.

A rate covers the time from its stamp to the next one, and a counter's gain the time between its two polls. A bin's
value is the mean of the rates that cover it, each weighted by the time that it covers. Such a time is called a *span*.
For example, 10 Mbit/s over the first minute of a five-minute bin and 20 Mbit/s over the rest give 18 Mbit/s.
A row's *stamp* is the time that the source gives it. `binning` calls this module.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Floats, Ints
from netanom.ingest.grid import JITTER, LOST_POLL, TimeGrid, phase, usual_step
from netanom.ingest.samples import Block

_MIN_COVERED_SHARE = 0.5
"""The share of a bin that samples must cover for it to have a value."""
_RUN_STEPS = 6
"""This many like steps in a row are a new interval of polling. Lost polls hardly ever come so regularly."""
_STEP_TOLERANCE = 0.25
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
        one_bin_each = ((self.starts == bins) & (self.ends == bins + 1)).all()
        if not one_bin_each:
            bins, rates = self._weighted_means(rates)
            if finished_only:
                rates[bins + 1 > self.ends[-1] + ROUNDING_BINS] = np.nan
        inside = slice(*np.searchsorted(bins, [first, stop]))
        if len(bins[inside]) == stop - first:
            return rates[inside]
        values = np.full((stop - first, rates.shape[1]), np.nan)
        values[bins[inside] - first] = rates[inside]
        return values

    def _cut_at_bin_edges(self) -> tuple[Ints, Ints, Floats]:
        """Cut the spans into pieces that each lie in one bin. Return each piece's span, its bin and its length."""
        first_bins = np.floor(self.starts).astype(int)
        pieces_per_span = np.ceil(self.ends).astype(int) - first_bins
        span = np.repeat(np.arange(len(pieces_per_span)), pieces_per_span)
        pieces_before = np.cumsum(pieces_per_span) - pieces_per_span
        place_in_span = np.arange(len(span)) - pieces_before[span]
        bins = first_bins[span] + place_in_span
        lengths = np.minimum(self.ends[span], bins + 1) - np.maximum(self.starts[span], bins)
        return span, bins, lengths

    def _weighted_means(self, rates: Floats) -> tuple[Ints, Floats]:
        """The bins that any span touches, and the mean of `rates` in each, weighted by the time that they cover."""
        span_of_piece, bin_of_piece, lengths = self._cut_at_bin_edges()
        piece_rates = rates[span_of_piece]
        weights = np.where(np.isnan(piece_rates), 0, lengths[:, None])
        # The pieces are in order of time, so `reduceat` adds up those of each bin.
        bins, first_pieces = np.unique(bin_of_piece, return_index=True)
        covered = np.add.reduceat(weights, first_pieces)
        means = np.add.reduceat(weights * np.nan_to_num(piece_rates), first_pieces)
        means /= np.where(covered > _MIN_COVERED_SHARE - ROUNDING_BINS, covered, np.nan)
        return bins, means


def own_interval(block: Block) -> float | None:
    """The seconds from one sample of a block to the next; None if it has too few rows to tell, or too irregular."""
    if block.interval or len(block.times) < _MIN_ROWS_FOR_INTERVAL:
        return block.interval
    steps = np.diff(block.times)
    step = usual_step([block.times]) or np.nan
    median = float(np.median(steps))
    if median > (1 + JITTER) * step and phase([block.times], step) is None:  # Polls keep to no clock at all.
        return median
    regular_share = np.mean(np.abs(steps / step - 1) < _STEP_TOLERANCE)
    return step if regular_share >= 0.5 else None


def by_own_times(block: Block) -> list[Block]:
    """Split a block into one for each series, if its series were not sampled at the same times.

    A table that joins such series by time shows it: a column's values are separated by the empty cells of the rows that
    belong to other series. Any other block comes back as it is.
    """
    if block.interval or block.sparse or not np.isnan(block.values[:_RUN_STEPS]).any():
        return [block]
    known = ~np.isnan(block.values)
    counts = known.sum(axis=0)
    adjacent_pairs = (known[1:] & known[:-1]).sum(axis=0)
    has_own_times = (counts > _RUN_STEPS) & (adjacent_pairs < counts / _VALUES_PER_ADJACENT_PAIR)
    if not has_own_times.any():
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
    delay = None  # The stamps' usual delay, in bins.
    if interval == grid.bin_seconds:
        delay = phase([stamps], period=1)
    if delay is not None:
        # A stamp tells only roughly which time a rate stands for. So each rate goes whole into the nearest bin, since
        # sharing it between two would blur spikes.
        stamps = stamps - delay
        tolerance = _NEAREST_BIN
    stamps = _snapped(stamps, tolerance)

    intervals = _intervals(block, interval)
    adjoining = np.flatnonzero(np.diff(block.times) < LOST_POLL * intervals)  # The rows with no lost poll after them.
    outermost = intervals if len(intervals) else [interval]
    if block.end_stamped:
        seconds = np.r_[outermost[0], intervals]
        starts = stamps - seconds / grid.bin_seconds
        starts[adjoining + 1] = stamps[adjoining]
        return CoveredPeriods(starts, stamps, seconds)
    seconds = np.r_[intervals, outermost[-1]]
    ends = stamps + seconds / grid.bin_seconds
    ends[adjoining] = stamps[adjoining + 1]
    return CoveredPeriods(stamps, ends, seconds)


def _intervals(block: Block, usual: float) -> Floats:
    """For each step between rows, the interval of polling: the usual one, unless it changed for a while."""
    steps = np.diff(block.times)
    unusual = np.abs(steps / usual - 1) > _STEP_TOLERANCE
    if block.interval or unusual.sum() < _RUN_STEPS:
        return np.full(len(steps), usual)
    runs = sliding_window_view(steps, _RUN_STEPS)
    regular = runs.max(axis=1) < (1 + _STEP_TOLERANCE) * runs.min(axis=1)
    # The steps that lie in any window of `_RUN_STEPS` like steps.
    in_a_run = np.convolve(regular, np.ones(_RUN_STEPS)) > 0
    return np.where(unusual & in_a_run, steps, usual)


def _snapped(positions: Floats, tolerance: float) -> Floats:
    """Positions moved onto the edge of a bin where they are that near to it, so that jitter blurs nothing."""
    edges = np.rint(positions)
    snapped = np.where(np.abs(positions - edges) < tolerance, edges, positions)
    # Two samples at one edge would leave the first no time to cover.
    crowded = np.flatnonzero(np.diff(snapped) == 0)
    snapped[crowded] = positions[crowded]
    snapped[crowded + 1] = positions[crowded + 1]
    return snapped
