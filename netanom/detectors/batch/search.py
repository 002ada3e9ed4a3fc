"""The largest rate that a detector leaves unflagged, found from its scores alone, for many cases at once.

A case is one bin of one attack. Its margin at some rate is its score less the threshold, so a margin of 0 or less
is unflagged.

The search is root finding on the margin. Each case keeps an interval from its highest unflagged rate to its lowest
flagged one, and narrows it by interpolation or bisection. The *wanted* rate is the most that the attacker would send.
All rates are in Mbit/s.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints

Margin = Callable[[Ints, Floats], Floats]
"""Takes some of the cases by ascending index, and a rate for each. Returns their margins."""

TOLERANCE = 0.005
"""A rate that is larger than the result by this share is flagged."""
MIN_SHARE = 1e-6
"""A rate under this share of the wanted one counts as none."""

# The constants below were set by hand. They steer which rates are tried, and every result is one that was tried.
RETRY_FACTORS = (1.03, 1.1, 1.3, 0.97, 0.9, 0.7, 2, 0.5, 4, 0.25, 16, 0.06)
"""The multiples of the guess at which an unflagged rate is sought when sending nothing is flagged too."""
PILOT_CASES = 16
"""How many cases `search_alike` scores on a whole grid of rates, to get a first guess for the others."""
PILOT_SHARES = 1.2 ** -np.arange(48.0)
"""The shares of the wanted rate, in descending order, at which the pilot cases are scored."""
INTERPOLATED_STEPS = 5
"""After this many steps every other one bisects, which ends the search for a score of any shape."""
MIN_CASES_FOR_PILOTS = 8 * PILOT_CASES
"""With fewer cases than this, each is searched without a guess."""
NEAR_WANTED = 1.5
"""A guess within this factor of the wanted rate is passed over, and the wanted rate is tried first."""
RETRY_SHARE = 1 / 8
"""Without a guess, the retries are multiples of this share of the wanted rate."""
STEP_UP = 1.1
STEP_DOWN = 0.9
"""The factors of a small step from a rate whose margin is known."""
MIN_STEP = 1 + 0.9 * TOLERANCE
"""A try keeps this factor from both ends of its interval. It is within the tolerance, so one step can close that."""
UNDERSHOOT = 1 - TOLERANCE / 10
"""A try aims this far below the estimated limit, so that it is unflagged and the next one closes the interval."""
BLIND_STEP_UP = 2
BLIND_STEP_DOWN = 1 / 4
"""The factors by which bisection moves while no flagged rate, or no unflagged one, is known."""


class _Tries(NamedTuple):
    """A rate for each case, and its margin there. NaN stands for unknown."""

    rates: Floats
    margins: Floats

    def select(self, cases: np.ndarray) -> "_Tries":
        return _Tries(self.rates[cases], self.margins[cases])


def search_rates(margin: Margin, wanted: Floats, guess: Floats, at_zero: Floats | None = None) -> Floats:
    """For each case, the largest rate up to `wanted` that is not flagged.

    Args:
        margin: Gives the cases' margins.
        wanted: The most to send in each case.
        guess: The rate to try first, or 0.
        at_zero: The margins with nothing sent, if they are known.

    Returns:
        The rates, NaN where none was found. If the unflagged rates form several intervals, the top of one of them.

    >>> limits = np.array([3.0, 50.0, -1.0])
    >>> search_rates(lambda cases, rates: rates - limits[cases], np.full(3, 10.0), np.ones(3)).round(1).tolist()
    [3.0, 10.0, nan]
    """
    cases = np.arange(len(wanted))
    zeros = np.zeros(len(wanted))
    known = np.full(len(wanted), np.nan) if at_zero is None else at_zero
    guess_is_useful = (guess > 0) & (NEAR_WANTED * guess < wanted)
    first = np.where(guess_is_useful, guess, wanted)
    rates = _search_upwards(margin, cases, _Tries(zeros, known), first, wanted)

    # Where no rate above zero passed, the result is 0 if sending nothing passes, and otherwise NaN.
    stuck = cases[rates == 0]
    if len(stuck):
        margins = margin(stuck, zeros[stuck]) if at_zero is None else at_zero[stuck]
        flagged = stuck[margins > 0]
        rates[flagged] = np.nan
        # A two-sided detector may flag a fall as well as a rise, so a rate may pass where sending nothing is flagged.
        start = np.where(guess > 0, guess, RETRY_SHARE * wanted)
        starts = (factor * start for factor in RETRY_FACTORS)
        _retry_from(margin, flagged, starts, wanted, rates)
    return rates


def search_alike(margin: Margin, wanted: Floats, at_zero: Floats) -> Floats:
    """`search_rates` for many bins of one model and target, whose scores grow in much the same way.

    A few pilot cases are first scored on a grid of rates. That gives the guess. It also shows rates that pass
    although smaller ones are flagged, as where a nearest-neighbour detector has learnt chaff of one height.

    Args:
        margin: Gives the cases' margins.
        wanted: The most to send in each case.
        at_zero: The margins with nothing sent.
    """
    count = len(wanted)
    if count < MIN_CASES_FOR_PILOTS:
        return search_rates(margin, wanted, np.zeros(count), at_zero)

    pilots = np.linspace(0, count - 1, PILOT_CASES).astype(int)
    grid = wanted.max() * PILOT_SHARES
    margins = margin(np.repeat(pilots, len(grid)), np.tile(grid, len(pilots)))
    passes = margins.reshape(len(pilots), len(grid)) <= 0
    # The grid descends, so a pilot's last flagged position holds its lowest flagged rate. It is -1 if all rates pass.
    positions = np.arange(len(grid))
    last_flagged = np.where(passes, -1, positions).max(axis=1)
    lowest_flagged = grid[np.maximum(last_flagged, 0)]
    guess = np.full(count, STEP_UP * np.median(lowest_flagged))
    rates = search_rates(margin, wanted, guess, at_zero)

    # Search again from each rate that passed for some pilot although a smaller one was flagged.
    passes_above_a_flag = passes & (positions < last_flagged[:, None])
    unflagged_at_zero = at_zero[pilots] <= 0
    worth_a_retry = passes_above_a_flag[unflagged_at_zero].any(axis=0)
    starts = (np.full(count, rate) for rate in grid[worth_a_retry])
    _retry_from(margin, np.arange(count), starts, wanted, rates)
    return rates


def _retry_from(margin: Margin, cases: Ints, starts: Iterable[Floats], wanted: Floats, rates: Floats) -> None:
    """Try each case at its entry of each of `starts`. From the first that passes, search upwards and update `rates`."""
    for start in starts:
        start = np.minimum(start, wanted)
        could_improve = np.isnan(rates[cases]) | (rates[cases] < start[cases])
        retried = cases[could_improve]
        if not len(retried):
            continue
        tries = _Tries(start[retried], margin(retried, start[retried]))
        passed = tries.margins <= 0
        found = retried[passed]
        first = np.minimum(STEP_UP * start[found], wanted[found])
        rates[found] = _search_upwards(margin, found, tries.select(passed), first, wanted[found])
        cases = np.setdiff1d(cases, found, assume_unique=True)


def _search_upwards(margin: Margin, cases: Ints, start: _Tries, first: Floats, wanted: Floats) -> Floats:
    """Close in on each case's limit from both sides, and return the highest unflagged rate, or else the start.

    All arrays have an entry for each of `cases`. `start` is the lower end, and `first` the rate to try first.
    """
    results = start.rates.copy()
    # These arrays shrink to the cases that are still open.
    open_cases = np.arange(len(cases))
    low = start.rates  # The highest rate that passed.
    high = np.full(len(cases), np.inf)  # The lowest rate that was flagged.
    oldest = start
    previous = start
    rates = first
    steps = 0
    while len(open_cases):
        latest = _Tries(rates, margin(cases[open_cases], rates))
        passed = latest.margins <= 0
        low = np.where(passed, rates, low)
        high = np.where(passed, high, rates)
        results[open_cases] = low
        still_open = (low < wanted) & (high > low * (1 + TOLERANCE)) & (high > MIN_SHARE * wanted)
        if not still_open.any():
            break

        # The next try is where the last three put the limit. If that lies outside the interval, bisect instead.
        rates = _interpolated_root(oldest, previous, latest) * UNDERSHOOT
        usable = (low < rates * MIN_STEP) & (rates < high * MIN_STEP)
        if steps >= INTERPOLATED_STEPS and steps % 2:
            usable[:] = False
        if not usable.all():
            rates = np.where(usable, rates, _bisected(low, high))
            # With one margin known, a small step gives the second.
            small_step = latest.rates * np.where(passed, STEP_UP, STEP_DOWN)
            rates = np.where(np.isnan(previous.margins), small_step, rates)
        rates = np.maximum(rates, low * MIN_STEP)
        rates = np.minimum(rates, np.minimum(high / MIN_STEP, wanted))

        open_cases = open_cases[still_open]
        low = low[still_open]
        high = high[still_open]
        wanted = wanted[still_open]
        rates = rates[still_open]
        oldest = previous.select(still_open)
        previous = latest.select(still_open)
        steps += 1
    return results


@np.errstate(all="ignore")
def _interpolated_root(oldest: _Tries, previous: _Tries, latest: _Tries) -> Floats:
    """The root of the parabola through three tries (Muller's method), which is exact for a quadratic score.

    Where the oldest is at a rate of 0, it is the root of the line through the other two: at 0, a score that is a
    maximum over the links is usually that of another link. Where there is no root, the result is NaN.
    """
    slope = (latest.margins - previous.margins) / (latest.rates - previous.rates)
    earlier_slope = (previous.margins - oldest.margins) / (previous.rates - oldest.rates)
    three_points = (oldest.rates > 0) & (oldest.rates != previous.rates)
    curvature = np.where(three_points, (slope - earlier_slope) / (latest.rates - oldest.rates), 0)
    slope += curvature * (latest.rates - previous.rates)
    return latest.rates - 2 * latest.margins / (slope + np.sqrt(slope**2 - 4 * curvature * latest.margins))


@np.errstate(invalid="ignore")
def _bisected(low: Floats, high: Floats) -> Floats:
    """The geometric mean of the two ends. Where one end is 0 or infinite, a step from the other."""
    bounded = np.where(low > 0, np.sqrt(low * high), BLIND_STEP_DOWN * high)
    return np.where(high < np.inf, bounded, BLIND_STEP_UP * low)
