"""The compiled loop behind `link-jump`'s largest unflagged rate."""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel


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

    `before` (3 x bins) holds the bins whose median is a bin's baseline, and `sent` each trial's latest rates.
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
                median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
                room = (thresholds[target] + median - loads[t, link]) / share - background[target, t]
                rates[trial] = np.minimum(rates[trial], room)
