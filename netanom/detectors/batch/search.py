"""The largest rate that a detector leaves unflagged, found from its scores alone, for many bins at once."""

from collections.abc import Callable

import numpy as np

from netanom.core.arrays import Floats, Ints

Margin = Callable[[Ints, Floats], Floats]
"""Takes some of the cases by ascending index, and a rate for each; returns their scores less the threshold."""

TOLERANCE = 0.005
"""A rate that is larger than the result by this share is flagged."""

_SMALLEST = 1e-6
"""A rate under this share of the wanted one counts as none."""

_AROUND = np.array([1, 1.03, 1.1, 1.3, 0.97, 0.9, 0.7, 2, 0.5, 4, 0.25, 16, 0.06])
"""Multiples of the guess at which an unflagged rate is sought when sending nothing is flagged too."""


def search_rates(margin: Margin, wanted: Floats, guess: Floats, at_zero: Floats | None = None) -> Floats:
    """For each case, the largest rate up to `wanted` that is not flagged; NaN where none is found.

    `guess` is where to start, and `at_zero` the margin with nothing sent, if that is known. If the unflagged rates
    do not form one interval, the result is the top of one of them.

    >>> limits = np.array([3.0, 50.0, -1.0])
    >>> search_rates(lambda cases, rates: rates - limits[cases], np.full(3, 10.0), np.ones(3)).round(1).tolist()
    [3.0, 10.0, nan]
    """
    top = margin(np.arange(len(wanted)), wanted)
    rates = np.where(top <= 0, wanted, np.nan)
    if not len(cases := np.flatnonzero((top > 0) & (wanted > 0))):
        return rates
    guess = np.where((guess > 0) & (guess < wanted), guess, wanted / 8)
    zero = np.full(len(wanted), np.nan) if at_zero is None else at_zero
    start = np.zeros(len(cases))
    rates[cases] = _narrow(margin, cases, start, zero[cases], wanted[cases], top[cases], guess[cases])

    if len(cases := cases[rates[cases] == 0]):
        cases = cases[(margin(cases, np.zeros(len(cases))) if at_zero is None else at_zero[cases]) > 0]
        rates[cases] = np.nan
    for factor in _AROUND if len(cases) else ():  # A two-sided detector may flag a fall as well as a rise.
        if not len(tried := cases[np.isnan(rates[cases]) & (factor * guess[cases] < wanted[cases])]):
            continue
        low = factor * guess[tried]
        below = margin(tried, low)
        if (found := below <= 0).any():
            tried, low, below = tried[found], low[found], below[found]
            rates[tried] = _narrow(margin, tried, low, below, wanted[tried], top[tried], np.sqrt(low * wanted[tried]))
    return rates


def _narrow(margin: Margin, cases: Ints, low: Floats, below: Floats, high: Floats, above: Floats, x: Floats) -> Floats:
    """Close in from an unflagged `low` and a flagged `high`, whose margins are `below` and `above`, starting at `x`.

    Each step goes to the root of the parabola through the last three points (Muller's method), which is exact for
    linear and quadratic scores. Bisection takes over where that leaves the bracket, and in every other late step.
    """
    results, places = np.empty(len(cases)), np.arange(len(cases))
    smallest, step = _SMALLEST * high, 1 + 0.9 * TOLERANCE
    x0, f0, x1, f1 = low, below, high, above
    for count in range(200):
        f = margin(cases[places], x)
        low, high = np.where(f <= 0, x, low), np.where(f <= 0, high, x)
        results[places] = low
        if not (going := (high > low * (1 + TOLERANCE)) & (high > smallest)).any():
            break
        with np.errstate(all="ignore"):
            slope = (f - f1) / (x - x1)
            bend = (slope - (f1 - f0) / (x1 - x0)) / (x - x0)
            bend[np.isnan(bend)] = 0
            slope += bend * (x - x1)
            root = x - 2 * f / (slope + np.sqrt(slope * slope - 4 * bend * f))
        trusted = (root * step > low) & (root < high * step) & (count < 5 or count % 2 == 0)
        ahead = np.where(trusted, root * (1 - TOLERANCE / 10), np.where(low > 0, np.sqrt(low * high), high / 8))
        x0, f0, x1, f1, x = x1, f1, x, f, np.minimum(np.maximum(ahead, low * step), high / step)
        if not going.all():
            places = places[going]
            low, high, smallest, x0, f0, x1, f1, x = (a[going] for a in (low, high, smallest, x0, f0, x1, f1, x))
    return results
