"""Recognising counters that the user gave as rates. Read as rates, they would be traffic that grows without end."""

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError, listing
from netanom.ingest.counter import TURN_32
from netanom.ingest.samples import Samples

_SCREENED_SAMPLES = 48
"""The samples that are looked at first: four hours of five-minute polls, which clear most series."""
_LONG_SERIES_SAMPLES = 200
"""Real rates do not keep rising for more samples than this."""
_STEEP_GROWTH = 5
"""A short series with fractions looks like a total only if it grows by more than this factor."""
_NEARLY_ALL = 0.9
"""Short series are refused if over this share of those that vary look like totals."""
_FEW_RISES = 6
"""This many rises or fewer show nothing."""
_FEW_STEPS = 20
"""This many steps or fewer are too few to show wraps."""
_RISES_PER_FALL = 20
"""A running total has at least this many rises for each fall."""
_MIN_MEAN_RISE = 10
_MAX_PEAK_OVER_RANGE = 10_000
"""A series is a constant rate if its range is under both the first for each rise, and its peak over the second."""
_MAX_UNWRAPPED_ROUGHNESS = 0.4
"""Undoing a counter's wraps cuts the mean change between its steps to less than this share."""


def refuse_counters_as_rates(samples: Samples, short_ones_too: bool) -> None:
    """Raise an `InputError` if series that were given as rates look like running totals.

    Rates too may rise for some hours. So series of under 200 samples are refused only with `short_ones_too`, and only
    if nearly all series rise, in whole numbers or fivefold.
    """
    rising = []
    any_long = False
    like_totals = 0
    varying = 0
    for block in samples.blocks:
        first_rows = block.values[:_SCREENED_SAMPLES]
        suspects = np.flatnonzero(_keep_rising(first_rows))
        suspects = suspects[_keep_rising(block.values[:, suspects])]
        rising += [f'"{block.series[column].name}"' for column in suspects]
        any_long |= len(suspects) > 0 and len(block.times) > _LONG_SERIES_SAMPLES
        low = np.fmin.reduce(first_rows)
        high = np.fmax.reduce(first_rows)
        whole_numbers = ~(first_rows % 1 > 0).any(axis=0)
        grows_steeply = high > _STEEP_GROWTH * low
        looks_like_total = whole_numbers | grows_steeply
        like_totals += looks_like_total[suspects].sum()
        varying += (high > low).sum()
    if any_long or (short_ones_too and like_totals > _NEARLY_ALL * varying):
        raise InputError(
            f"{samples.source}: the values in column {listing(rising, 3)} keep rising, as running totals do. "
            'Set traffic.counters = true and what they count, such as unit = "B", or drop them in a column map.'
        )


def _keep_rising(values: Floats) -> Bools:
    """Which columns nearly always rise, or would if they did not wrap at 32 bits."""
    steps = np.diff(values, axis=0)
    rises = (steps > 0).sum(axis=0)
    falls = (steps < 0).sum(axis=0)
    mostly_rises = rises > np.isfinite(steps).sum(axis=0) / 2
    rising = mostly_rises & (rises > _FEW_RISES) & (falls <= rises // _RISES_PER_FALL)
    peaks = np.fmax.reduce(values)
    ranges = peaks - np.fmin.reduce(values)
    # A constant rate that creeps up by a tiny amount is no running total.
    rising &= ranges > np.minimum(_MIN_MEAN_RISE * rises, peaks / _MAX_PEAK_OVER_RANGE)
    may_wrap = (peaks > TURN_32 / 2) & (peaks < TURN_32) & (rises + falls > _FEW_STEPS)
    for column in np.flatnonzero(~rising & may_wrap):
        # A counter's steps are much smoother with its wraps undone. Those of a rate become rougher.
        known_steps = steps[~np.isnan(steps[:, column]), column]
        roughness = np.abs(np.diff(known_steps)).mean()
        unwrapped_roughness = np.abs(np.diff(known_steps % TURN_32)).mean()
        rising[column] = unwrapped_roughness < _MAX_UNWRAPPED_ROUGHNESS * roughness
    return rising
