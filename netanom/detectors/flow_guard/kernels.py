"""The compiled loops of `flow-guard`. Each visits one target at a time, so no bins x targets array is ever held.

`starts`, `links` and `shares` are the targets' matrix in compressed columns. `whitened` is links x bins: a target's
reading is its weight times the sum of its links' rows.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel
from netanom.detectors.filters.kernels import sum_rows


@kernel
def read(starts: Ints, links: Ints, shares: Floats, weights: Floats, whitened: Floats, chosen: Ints) -> Floats:
    """The readings of the chosen targets, as targets x bins."""
    readings = np.zeros((len(chosen), whitened.shape[1]), dtype=whitened.dtype)
    for row, target in enumerate(chosen):
        path = slice(starts[target], starts[target + 1])
        sum_rows(whitened, links[path], shares[path], weights[target], readings[row])
    return readings


@kernel
def highest_vote(
    starts: Ints, links: Ints, shares: Floats, rises: Floats, falls: Floats, whitened: Floats, rank: int
) -> Floats:
    """For each bin, the highest over the targets of the `rank`-th lowest of the members' votes.

    Here `whitened` is members x links x bins. `rises` and `falls` (members x targets) are the weights over the limits.
    """
    members, _, bins = whitened.shape
    scores, votes = np.zeros(bins), np.empty((members, bins))
    for target in range(rises.shape[1]):
        path = slice(starts[target], starts[target + 1])
        if starts[target] == starts[target + 1]:
            continue
        for member in range(members):
            vote, rise, fall = votes[member], rises[member, target], -falls[member, target]
            sum_rows(whitened[member], links[path], shares[path], 1.0, vote)
            for t in range(bins):
                up, down = rise * vote[t], fall * vote[t]
                vote[t] = up if up > down else down
            for place in range(member, 0, -1):  # Insertion sort, of all bins at once.
                lower, upper = votes[place - 1], votes[place]
                for t in range(bins):
                    a, b = lower[t], upper[t]
                    lower[t], upper[t] = a if a < b else b, b if a < b else a
        vote = votes[rank]
        for t in range(bins):
            scores[t] = vote[t] if vote[t] > scores[t] else scores[t]
    return scores
