"""The compiled loops of `flow-match`. Each visits one flow at a time, so no bins x flows array is ever held.

`starts`, `links` and `shares` are the three arrays of the routing matrix in compressed columns.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel
from netanom.detectors.filters.kernels import sum_rows

WINDOW = 12
"""The bins over which a flow's restlessness and its rise are measured: an hour of five-minute bins."""

LOWEST_BAR = 1 / 3
"""The bar of a flow that has been perfectly steady, as a share of `min_size`."""

STEPS_IN_BAR = 6.0
"""A flow's bar rises by this many of its mean absolute steps."""

LONGEST_SHADOW = 0.5
"""How far an older peak may hold the baseline above the bin before, as a share of `min_size`."""


@kernel
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@kernel
def _smaller(a: float, b: float) -> float:
    return a if a < b else b


@kernel
def _judge(level: Floats, moved: Floats, steepest: Floats, unknown: Floats, lift: float, scores: Floats) -> None:
    """Raise `scores` (jumps, ramps) to this flow's. Bin t is `level[t + 13]`, and its window starts at t."""
    jumps, ramps = scores[0], scores[1]
    for t in range(len(unknown)):
        now, before, start = level[t + 13] + lift, level[t + 12], level[t + 1]
        peak = _larger(before, _larger(level[t + 11], level[t + 10]))
        jump = now - _smaller(peak, before + LONGEST_SHADOW)
        restless = (moved[t] + moved[t + 4] + moved[t + 8]) * (STEPS_IN_BAR / WINDOW) + unknown[t]
        jumps[t] = _larger(jumps[t], jump / _smaller(LOWEST_BAR + restless, 1.0))

        step = _larger(_larger(steepest[t + 1], steepest[t + 4]), _larger(steepest[t + 8], now - before))
        rise = (now - start - step) / _larger(start, 1.0)
        ramps[t] = _larger(ramps[t], _smaller(rise, WINDOW * jump))


@kernel
def watch_flows(
    starts: Ints, links: Ints, shares: Floats, weights: Floats, whitened: Floats, unknown: Floats, lifts: Floats
) -> Floats:
    """Spikes x 2 x bins: the highest jump score and the highest ramp score of any flow, in units of `min_size`.

    `whitened` is links x (WINDOW + 1 + bins), and a flow's level is its weight times the sum of its links' rows.
    `unknown` is the share of each bin's window that is missing. `lifts` (spikes x flows) is what each spike adds
    to each level: every bin is scored as if it alone had that spike.
    """
    scores = np.zeros((len(lifts), 2, len(unknown)))
    level = np.empty(whitened.shape[1])
    moved, steepest = np.empty(len(level) - 4), np.empty(len(level) - 4)
    for flow in np.flatnonzero(weights):
        path = slice(starts[flow], starts[flow + 1])
        sum_rows(whitened, links[path], shares[path], weights[flow], level)
        for t in range(len(moved)):  # Over four steps; three such stretches span the window.
            a, b = level[t + 1] - level[t], level[t + 2] - level[t + 1]
            c, d = level[t + 3] - level[t + 2], level[t + 4] - level[t + 3]
            moved[t] = abs(a) + abs(b) + abs(c) + abs(d)
            steepest[t] = _larger(_larger(a, b), _larger(c, d))
        for spike in range(len(lifts)):
            _judge(level, moved, steepest, unknown, lifts[spike, flow], scores[spike])
    return scores


@kernel
def largest_rates(
    levels: Floats, first: int, sent: Floats, unknown: Floats, lifts: Floats, limits: Floats, rates: Floats
) -> None:
    """Lower each trial's rate to the largest that keeps every flow's scores within its limit, or to NaN.

    This solves `_judge` for the current level. `levels` (trials x bins x flows) holds, from bin `first`, each trial's
    window without its flood, `sent` (trials x 13) the flood in the earlier bins of that window, and `lifts` (trials x flows) what
    1 Mbit/s of it adds to each level. A trial whose rate is negative is passed over.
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
                moved[f], steepest[f] = moved[f] + abs(step), _larger(steepest[f], step)
        for f in range(flows):
            before, start = level[12, f] + lift[f] * flood[12], level[1, f] + lift[f] * flood[1]
            peak = _larger(before, _larger(level[11, f] + lift[f] * flood[11], level[10, f] + lift[f] * flood[10]))
            base = _smaller(peak, before + LONGEST_SHADOW)
            jump = base + limit * _smaller(LOWEST_BAR + moved[f] * (STEPS_IN_BAR / WINDOW) + unknown[trial], 1.0)
            rise = limit * _larger(start, 1.0)
            ramp = np.inf if before - start <= rise else _larger(base + limit / WINDOW, start + steepest[f] + rise)
            slack[f] = _smaller(jump, ramp) - level[13, f]
        highest, lowest = rates[trial], 0.0
        for f in range(flows):
            if lift[f] * highest > slack[f] and lift[f] > 0:
                highest = slack[f] / lift[f]
            elif lift[f] * lowest > slack[f]:  # The flood lowers this level, so stopping it would be a jump.
                lowest = slack[f] / lift[f] if lift[f] < 0 else np.inf
        rates[trial] = highest if highest >= lowest else np.nan
