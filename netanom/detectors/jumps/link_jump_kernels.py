"""The compiled loops of `link-jump`. `before` (3 x bins) holds the bins whose median is each bin's baseline."""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import inlined, kernel


@inlined
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def raise_peaks(loads: Floats, before: Ints, paths: Floats, background: Floats, rates: Floats, peaks: Floats) -> None:
    """Raise `peaks` (targets x starts) to the highest jump on the target's own links while a flood lasts.

    `loads` is links x bins. `rates` is the flood's, behind as many zeros as a baseline reaches back.
    """
    bins, starts = loads.shape[1], peaks.shape[1]
    reach, load = len(rates) - (bins - starts + 1), np.empty(bins)
    for target in range(len(peaks)):
        for link in range(len(loads)):
            share = paths[target, link]
            if share == 0:
                continue
            for t in range(bins):
                load[t] = loads[link, t] + share * background[target, t]
            for position in range(len(rates) - reach):
                for start in range(starts):
                    now, shift = np.uintp(start + position), reach - start
                    a, b, c = before[0, now], before[1, now], before[2, now]
                    baseline = _median(
                        load[np.uintp(a)] + share * rates[np.uintp(a + shift)],
                        load[np.uintp(b)] + share * rates[np.uintp(b + shift)],
                        load[np.uintp(c)] + share * rates[np.uintp(c + shift)],
                    )
                    jump, peak = load[now] + share * rates[reach + position] - baseline, peaks[target, start]
                    peaks[target, start] = jump if jump > peak else peak


@kernel
def largest_rates(
    loads: Floats,
    before: Ints,
    paths: Floats,
    background: Floats,
    thresholds: Floats,
    targets: Ints,
    bins: Ints,
    sent: Floats,
    rates: Floats,
) -> None:
    """Lower each trial's rate to the largest at which no link of its path jumps past the threshold.

    `sent` holds each trial's latest rates.
    """
    earlier = np.empty(3)
    for trial in range(len(rates)):
        target, t = targets[trial], bins[trial]
        if before[0, t] == t:  # With nothing to compare it with, a bin is its own baseline.
            continue
        for k in range(3):
            earlier[k] = background[target, before[k, t]] + sent[trial, before[k, t] - t]
        for link in range(paths.shape[1]):
            share = paths[target, link]
            if share > 0:
                a = loads[before[0, t], link] + share * earlier[0]
                b = loads[before[1, t], link] + share * earlier[1]
                c = loads[before[2, t], link] + share * earlier[2]
                room = (thresholds[target] + _median(a, b, c) - loads[t, link]) / share - background[target, t]
                rates[trial] = np.minimum(rates[trial], room)
