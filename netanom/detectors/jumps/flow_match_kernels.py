"""The compiled loops of `flow-match`. Each visits one flow at a time, so no bins x flows array is ever held.

`starts`, `links` and `shares` are the three arrays of the routing matrix in compressed columns.
"""

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import in_place, inlined, kernel, larger, smaller
from netanom.detectors.filters.kernels import copy_bins, sum_rows

WINDOW = 12
"""The bins over which a flow's restlessness and its rise are measured: an hour of five-minute bins."""

LOWEST_LIMIT = 1 / 3
"""The jump limit of a flow that has been perfectly steady, as a share of `min_size`."""

STEPS_IN_LIMIT = 6.0
"""A flow's limit rises by this many of its mean absolute steps."""

LONGEST_SHADOW = 0.5
"""How far an older peak may hold the baseline above the bin before, as a share of `min_size`."""

CHUNK = 32
"""The bins that are passed over together where a flow cannot raise their scores."""

TILE = 8 * CHUNK
"""The bins that are read together, so that their loads stay in the processor's cache."""

Window = tuple[float, ...]
"""What a flood adds to a flow's level in a bin and in the 13 before, the earliest first."""
_NO_FLOOD: Window = (0.0,) * (WINDOW + 2)


@inlined
def _limit(moved: float, unknown: float) -> float:
    """The jump that alarms, for a flow whose absolute steps in the window sum to `moved`."""
    return smaller(LOWEST_LIMIT + moved * (STEPS_IN_LIMIT / WINDOW) + unknown, 1.0)


@inlined
def _at(level: Floats, t: int, flood: Window, k: int) -> float:
    """The k-th of the 14 levels that the score of bin t reads. An unsigned index needs no check for its sign."""
    return level[np.uintp(t + k)] + flood[k]


@inlined
def _jump(level: Floats, t: int, flood: Window) -> float:
    before = _at(level, t, flood, 12)
    peak = larger(before, larger(_at(level, t, flood, 11), _at(level, t, flood, 10)))
    return _at(level, t, flood, 13) - smaller(peak, before + LONGEST_SHADOW)


@inlined
def _four_steps(level: Floats, t: int, flood: Window, k: int) -> tuple[float, float]:
    """The absolute sum of the four steps from the k-th level on, and the steepest of the four from the next."""
    a, b, c = _at(level, t, flood, k), _at(level, t, flood, k + 1), _at(level, t, flood, k + 2)
    d, e, f = _at(level, t, flood, k + 3), _at(level, t, flood, k + 4), _at(level, t, flood, k + 5)
    return abs(b - a) + abs(c - b) + abs(d - c) + abs(e - d), larger(larger(c - b, d - c), larger(e - d, f - e))


@inlined
def _scores(level: Floats, t: int, flood: Window, unknown: float) -> tuple[float, float]:
    """A flow's jump score and its ramp score."""
    a, b, c = _four_steps(level, t, flood, 0), _four_steps(level, t, flood, 4), _four_steps(level, t, flood, 8)
    moved, steepest, start = a[0] + b[0] + c[0], larger(a[1], larger(b[1], c[1])), _at(level, t, flood, 1)
    jump, rise = _jump(level, t, flood), (_at(level, t, flood, 13) - start - steepest) / larger(start, 1.0)
    return jump / _limit(moved, unknown), smaller(rise, WINDOW * jump)


@inlined
def _bits(number: float) -> int:
    """Numbers that are not negative have the order of their bits, and only an integer min or max vectorises."""
    return np.float64(number).view(np.int64)  # type: ignore[return-value]


@inlined
def _raise_chunk(level: Floats, flood: Window, unknown: Floats, ramps: bool, scores: Floats) -> float:
    """Raise a chunk of `scores` to this flow's, and return a bound on the flow's highest.

    A jump scores at most its size over the lowest limit, and a ramp at most its rise up to the bin before. In most
    chunks that already shows that other flows score higher.
    """
    may_jump, may_ramp, highest = False, False, 0
    for t in range(CHUNK):
        jump, start = _jump(level, t, flood) * (1 / LOWEST_LIMIT), _at(level, t, flood, 1)
        rise = _at(level, t, flood, 12) - start
        may_jump |= jump > scores[t]
        may_ramp |= smaller(rise, WINDOW * LOWEST_LIMIT * jump * larger(start, 1.0)) > scores[t] * larger(start, 1.0)
        step = _at(level, t, flood, 13) - _at(level, t, flood, 12)
        highest = max(highest, _bits(_bound(step, rise)))
    if may_jump:
        for t in range(CHUNK):
            scores[t] = larger(scores[t], _scores(level, t, flood, unknown[t])[0])
    if may_ramp and ramps:
        for t in range(CHUNK):
            scores[t] = larger(scores[t], _scores(level, t, flood, unknown[t])[1])
    return np.int64(highest).view(np.float64)


@inlined
def _bound(step: float, rise: float) -> float:
    """No score is higher, given its last step and its rise before that. Under a flood, the two bounds add."""
    return larger(step * (1 / LOWEST_LIMIT), rise)


@inlined
def _flood_bound(lift: float, rates: Floats) -> float:
    """For a flood whose rates in a bin and the 13 before come first in `rates`."""
    return _bound(lift * (rates[13] - rates[12]), lift * (rates[12] - rates[1]))


@inlined
def _raise_peaks(level: Floats, lift: float, profile: Floats, unknown: Floats, room: float, peaks: Floats) -> float:
    """Raise the peaks of the floods that meet a chunk, and return the lowest of them.

    Only those of a flood's bins are tried in which its bound is over `room`.
    """
    flood, early, least = _NO_FLOOD, len(profile) - 14, _bits(np.inf)
    for position in range(early + 1):
        if _flood_bound(lift, profile[position:]) > room:
            for k in range(WINDOW + 2):
                flood = tuple_setitem(flood, k, lift * profile[np.uintp(position + k)])  # type: ignore[call-arg]
            _raise_chunk(level, flood, unknown, True, peaks[early - position :])
    for t in range(early + CHUNK):
        least = min(least, _bits(peaks[t]))
    return np.int64(least).view(np.float64)


@in_place
def _raise_tile(
    columns: tuple[Ints, Ints, Floats],
    weights: Floats,
    order: Ints,
    ramps: bool,
    lifts: Floats,
    profile: Floats,
    rows: Floats,
    unknown: Floats,
    first: int,
    scores: Floats,
    peaks: Floats,
    lowest: Floats,
) -> None:
    """Raise a tile of `scores`, from bin `first` on, to the highest of any flow, in units of `min_size`.

    `rows` has the whitened loads of each link, from 13 bins before the tile, and a last row to work in. A flow's level
    is its weight times the sum of its links' rows. It is quickest if the flows that score highest come early in
    `order`. `unknown` is the share of each bin's window that is missing.

    `lifts` (floods x flows) is what 1 Mbit/s of each flood adds to each level, and `profile` is 13 zeros and then the
    floods' rates. `peaks` (floods x bins) is raised to the highest score during the flood that ends in each bin, and
    `lowest` (floods x chunks, at first 0) follows the lowest of those that meet each chunk.
    """
    (starts, links, shares), level, rising, falling = columns, rows[-1], 0.0, 0.0
    for position in range(len(profile) - 13):
        rising = larger(rising, _flood_bound(1.0, profile[position:]))
        falling = larger(falling, _flood_bound(-1.0, profile[position:]))
    for flow in order:
        path = slice(starts[flow], starts[flow + 1])
        sum_rows(rows, links[path], shares[path], weights[flow], level)
        for offset in range(0, TILE, CHUNK):
            own, t = level[offset:], first + offset
            highest = _raise_chunk(own, _NO_FLOOD, unknown[t:], ramps, scores[t:])
            for flood in range(len(lifts)):
                lift, room = lifts[flood, flow], lowest[flood, t // CHUNK] - highest
                if larger(lift * rising, -lift * falling) > room:
                    lowest[flood, t // CHUNK] = _raise_peaks(own, lift, profile, unknown[t:], room, peaks[flood, t:])


@kernel
def raise_scores(
    precision: Floats,
    loads: Floats,
    tile: Floats,
    tried: tuple[tuple[Ints, Ints, Floats], Floats, Ints, bool, Floats, Floats],
    rows: Floats,
    unknown: Floats,
    scores: Floats,
    peaks: Floats,
    lowest: Floats,
) -> None:
    """Whiten `loads` (links x bins) tile by tile, and pass each to `_raise_tile`. `tile` is room to work in."""
    for first in range(0, loads.shape[1] - 13, TILE):
        copy_bins(loads, first, tile, 0, min(13 + TILE, loads.shape[1] - first))
        np.dot(precision, tile, rows[:-1])
        _raise_tile(*tried, rows, unknown, first, scores, peaks, lowest)


@kernel
def largest_rates(
    levels: Floats, first: int, sent: Floats, unknown: Floats, lifts: Floats, limits: Floats, rates: Floats
) -> None:
    """Lower each trial's rate to the largest that keeps every flow's scores within its limit, or to NaN.

    This solves `_scores` for the current level. `levels` (trials x bins x flows) holds, from bin `first`, each
    trial's window without its flood, `sent` (trials x 13) the flood in the earlier bins of that window, and `lifts`
    (trials x flows) what 1 Mbit/s of it adds to each level. A trial whose rate is negative is passed over.
    """
    flows = levels.shape[2]
    moved, steepest, slack = np.empty(flows), np.empty(flows), np.empty(flows)
    for trial in range(len(rates)):
        if rates[trial] < 0:
            continue
        level, flood, lift, limit = levels[trial, first:], sent[trial], lifts[trial], limits[trial]
        for f in range(flows):
            moved[f], steepest[f] = abs(level[1, f] - level[0, f] + lift[f] * (flood[1] - flood[0])), -np.inf
        for k in range(1, WINDOW):
            earlier, later, change = level[k], level[k + 1], flood[k + 1] - flood[k]
            for f in range(flows):
                step = later[f] - earlier[f] + lift[f] * change
                moved[f], steepest[f] = moved[f] + abs(step), larger(steepest[f], step)
        for f in range(flows):
            before, start = level[12, f] + lift[f] * flood[12], level[1, f] + lift[f] * flood[1]
            peak = larger(before, larger(level[11, f] + lift[f] * flood[11], level[10, f] + lift[f] * flood[10]))
            base = smaller(peak, before + LONGEST_SHADOW)
            jump = base + limit * _limit(moved[f], unknown[trial])
            rise = limit * larger(start, 1.0)
            ramp = np.inf if before - start <= rise else larger(base + limit / WINDOW, start + steepest[f] + rise)
            slack[f] = smaller(jump, ramp) - level[13, f]
        highest, lowest = rates[trial], 0.0
        for f in range(flows):
            if lift[f] * highest > slack[f] and lift[f] > 0:
                highest = slack[f] / lift[f]
            elif lift[f] * lowest > slack[f]:  # The flood lowers this level, so stopping it would be a jump.
                lowest = slack[f] / lift[f] if lift[f] < 0 else np.inf
        rates[trial] = highest if highest >= lowest else np.nan
