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
