"""The largest rate that a detector leaves unflagged, found from its scores alone, for many bins at once."""

from collections.abc import Callable, Iterable

import numpy as np

from netanom.core.arrays import Floats, Ints

Margin = Callable[[Ints, Floats], Floats]
"""Takes some of the cases by ascending index, and a rate for each; returns their scores less the threshold."""

TOLERANCE = 0.005
"""A rate that is larger than the result by this share is flagged."""

_AROUND = (1.03, 1.1, 1.3, 0.97, 0.9, 0.7, 2, 0.5, 4, 0.25, 16, 0.06)
"""Multiples of the guess at which an unflagged rate is sought when sending nothing is flagged too."""
_PILOT_CASES = 16
_PILOT_RATES = 1.2 ** -np.arange(48.0)
"""The shares of the wanted rate at which a few cases are scored, to see how the score grows."""


def search_rates(margin: Margin, wanted: Floats, guess: Floats, at_zero: Floats | None = None) -> Floats:
    """For each case, the largest rate up to `wanted` that is not flagged; NaN where none is found.

    `guess` is where to start, or 0, and `at_zero` the margin with nothing sent, if that is known. If the unflagged
    rates do not form one interval, the result is the top of one of them.

    >>> limits = np.array([3.0, 50.0, -1.0])
    >>> search_rates(lambda cases, rates: rates - limits[cases], np.full(3, 10.0), np.ones(3)).round(1).tolist()
    [3.0, 10.0, nan]
    """
    cases, zero = np.arange(len(wanted)), np.zeros(len(wanted))
    first = np.where((guess > 0) & (1.5 * guess < wanted), guess, wanted)
    rates = _narrow(margin, cases, zero, zero + np.nan if at_zero is None else at_zero, first, wanted)
    if len(cases := cases[rates == 0]):
        cases = cases[(margin(cases, zero[cases]) if at_zero is None else at_zero[cases]) > 0]
        rates[cases] = np.nan
        if len(cases):  # A two-sided detector may flag a fall as well as a rise.
            start = np.where(guess > 0, guess, wanted / 8)
            _try_from(margin, cases, (factor * start for factor in _AROUND), wanted, rates)
    return rates


def search_alike(margin: Margin, wanted: Floats, at_zero: Floats) -> Floats:
    """`search_rates` for many bins of one model and target, whose scores grow in much the same way.

    A few of them are first scored on a grid of rates. That gives the guess, and shows the rates that pass although
    smaller ones are flagged, as where a nearest-neighbour detector has learnt chaff of one height.
    """
    if len(wanted) < 8 * _PILOT_CASES:
        return search_rates(margin, wanted, np.zeros(len(wanted)), at_zero)
    pilots = np.linspace(0, len(wanted) - 1, _PILOT_CASES).astype(int)
    grid = wanted.max() * _PILOT_RATES
    passes = margin(np.repeat(pilots, len(grid)), np.tile(grid, len(pilots))).reshape(len(pilots), -1) <= 0
    past_a_flag = np.logical_or.accumulate(~passes[:, ::-1], axis=1)[:, ::-1]
    lowest_flagged = grid[np.maximum(past_a_flag.sum(axis=1) - 1, 0)]
    rates = search_rates(margin, wanted, np.full(len(wanted), 1.1 * np.median(lowest_flagged)), at_zero)
    beyond = grid[(passes & past_a_flag)[at_zero[pilots] <= 0].any(axis=0)]
    _try_from(margin, np.arange(len(wanted)), (np.full(len(wanted), rate) for rate in beyond), wanted, rates)
    return rates


def _try_from(margin: Margin, cases: Ints, starts: Iterable[Floats], wanted: Floats, rates: Floats) -> None:
    """Try each case at its entry of `starts` in turn, and at the first that passes, search upwards from there."""
    for start in starts:
        start = np.minimum(start, wanted)
        if not len(tried := cases[~(rates[cases] >= start[cases])]):
            continue
        below = margin(tried, start[tried])
        if len(found := tried[below <= 0]):
            first = np.minimum(1.1 * start[found], wanted[found])
            rates[found] = _narrow(margin, found, start[found], below[below <= 0], first, wanted[found])
            cases = np.setdiff1d(cases, found, assume_unique=True)


def _narrow(margin: Margin, cases: Ints, low: Floats, below: Floats, first: Floats, wanted: Floats) -> Floats:
    """Search upwards from `low`, whose margin is `below` (NaN if unknown), trying `first` first."""
    from netanom.detectors.batch.search_kernels import next_tries

    results, high, tries = low.copy(), np.full(len(low), np.inf), first.copy()
    points, places = np.full((len(low), 4), np.nan), np.arange(len(low))
    points[:, 2], points[:, 3] = low, below
    count = 0
    while going := len(places):
        margins = np.ascontiguousarray(margin(cases[places], tries[:going]), dtype=float)
        places = places[: next_tries(places, tries, margins, results, high, wanted, points, count, TOLERANCE)]
        count += 1
    return results
