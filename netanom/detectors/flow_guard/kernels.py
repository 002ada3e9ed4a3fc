"""The compiled loops of `flow-guard`. Each visits one target at a time, so no bins x targets array is ever held.

`columns` holds the three arrays of the targets' matrix in compressed columns. `whitened` is links x bins:
a target's reading is its weight times the sum of its links' rows. `rules` is members x targets x 6, as
`Member.rules` describes.
"""

from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints, aligned_zeros
from netanom.core.kernels import in_place, inlined, kernel, larger, smaller
from netanom.detectors.filters.kernels import copy_bins, sum_rows

_TILE = 128
"""The bins that are read together, so that their rows stay in the processor's cache."""

_Columns = tuple[Ints, Ints, Floats]

_aligned_zeros = kernel(aligned_zeros)


@inlined
def _read(columns: _Columns, target: int, weight: float, rows: Floats, reading: Floats) -> None:
    """Fill in a target's reading from `rows` (links x bins)."""
    starts, links, shares = columns
    path = slice(starts[target], starts[target + 1])
    sum_rows(rows, links[path], shares[path], weight, reading)


@inlined
def _sort_rows(rows: Floats, bins: int) -> None:
    """Sort the first `bins` columns, each by itself. An insertion sort, so that it runs on all of them at once."""
    for row in range(1, len(rows)):
        for place in range(row, 0, -1):
            lower, upper = rows[place - 1], rows[place]
            for t in range(bins):
                lower[t], upper[t] = smaller(lower[t], upper[t]), larger(lower[t], upper[t])


@kernel
def subtract_baseline(loads: Floats, hourly: Floats, hours: Ints, past: Floats, rows: Ints, out: Floats) -> None:
    """For these rows of `loads` (links x bins): out = loads less the baseline, as `DailyBaseline.at` gives it."""
    for link in rows:
        knots, load, row = hourly[:, link].copy(), loads[link], out[link]
        slopes = np.roll(knots, -1) - knots
        for t in range(len(hours)):
            hour = np.uintp(hours[t])
            row[t] = load[t] - (knots[hour] + past[t] * slopes[hour])


@kernel
def least_along(columns: _Columns, values: Floats) -> Floats:
    """For each target, the smallest rate that puts on one of its links that link's value."""
    starts, links, shares = columns
    least = np.full(len(starts) - 1, np.inf)
    for target in range(len(least)):
        for i in range(starts[target], starts[target + 1]):
            least[target] = min(least[target], values[links[i]] / shares[i])
    return least


@kernel
def mean_excess(columns: _Columns, weights: Floats, whitened: Floats, most: float) -> Floats:
    """Each reading's mean excess over zero, in which no bin counts over `most`."""
    bins, zero, top = whitened.shape[1], np.float32(0), np.float32(most)
    means, reading = np.empty(len(weights)), np.empty(bins, dtype=np.float32)
    for target in range(len(weights)):
        _read(columns, target, weights[target], whitened, reading)
        excess = zero
        for t in range(bins):
            excess += smaller(larger(reading[t], zero), top)
        means[target] = excess / bins
    return means


@kernel
def _moves(columns: _Columns, rules: Floats, lifts: Floats) -> Floats:
    """Members x targets: how far 1 Mbit/s moves each reading, if it adds `lifts` (members x links) to `whitened`."""
    starts, links, shares = columns
    moves = np.empty(rules.shape[:2])
    for member in range(len(rules)):
        for target in range(rules.shape[1]):
            total = 0.0
            for i in range(starts[target], starts[target + 1]):
                total += shares[i] * lifts[member, np.uintp(links[i])]
            moves[member, target] = rules[member, target, 0] * total
    return moves


@kernel
def highest_votes(
    columns: _Columns,
    rules: Floats,
    slopes: tuple[float, float],
    whitened: Floats,
    rank: int,
    lifts: Floats,
    added: Floats,
) -> Floats:
    """Cases x bins: the highest over the targets of the `rank`-th lowest vote. A vote inverts `Member.limits`.

    Here `whitened` is members x links x bins. Each case sends a row of `added` (Mbit/s in each bin), of which 1 Mbit/s
    adds its `lifts` (cases x members x links) to `whitened`. `slopes` are those at which allowances open and fade.
    """
    (members, links, bins), cases = whitened.shape, len(added)
    scores, moves = np.zeros((cases, bins)), np.zeros((cases, *rules.shape[:2]))
    order: Any = np.arange(-cases, rules.shape[1])
    for case in range(cases):  # What a case moves most goes first, so that most of the rest can be passed over.
        if lifts[case].any():
            moves[case] = _moves(columns, rules, lifts[case])
        order[case] = moves[case, 0].argmax()
    rows = _aligned_zeros(members * links, _TILE).reshape(members, links, _TILE)
    sent, highest = _aligned_zeros(cases, _TILE), _aligned_zeros(cases, _TILE)
    work = _aligned_zeros(members, _TILE), _aligned_zeros(members, _TILE), np.empty(cases, dtype=np.int64)
    inverse_slopes = 1 / (1 + slopes[0]), 1 / (1 - slopes[1])  # Worked out beside the loop, they would divide in it.
    for first in range(0, bins, _TILE):
        count = min(_TILE, bins - first)
        for member in range(members):
            copy_bins(whitened[member], first, rows[member], 0, count)
        copy_bins(added, first, sent, 0, count)
        highest[:, :count], highest[:, count:] = 0, np.inf
        _raise_tile(columns, rules, inverse_slopes, rank, order, moves, rows, sent, highest, work)
        copy_bins(highest, 0, scores, first, count)
    return scores


@in_place
def _raise_tile(
    columns: _Columns,
    rules: Floats,
    inverse_slopes: tuple[float, float],
    rank: int,
    order: Ints,
    moves: Floats,
    rows: Floats,
    sent: Floats,
    scores: Floats,
    work: tuple[Floats, Floats, Ints],
) -> None:
    """Raise each case's `scores` in a tile of bins to the vote on each target in `order`."""
    members, cases, (flatten, steepen), (readings, votes, lower) = len(rows), len(sent), inverse_slopes, work
    for target in order:
        # No vote is above its reading's size, which is quick to check. Once `rank` + 1 members are no higher than the
        # score so far, the others need not be read.
        for case in range(cases):
            lower[case] = 0
        for member in range(members):
            reading, scale, undecided = readings[member], rules[member, target, 5], False
            _read(columns, target, rules[member, target, 0], rows[member], reading)
            for case in range(cases):
                move, own, score, found = moves[case, member, target], sent[case], scores[case], False
                for t in range(_TILE):
                    found |= scale * abs(reading[t] + move * own[t]) > score[t]
                lower[case] += not found
                undecided |= lower[case] <= rank
            if not undecided:
                break
        for case in range(cases):
            if lower[case] > rank:
                continue
            own, score = sent[case], scores[case]
            for member in range(members):
                move, (_, allowance, opens, fades, fall, scale) = moves[case, member, target], rules[member, target]
                reading, vote = readings[member], votes[member]
                for t in range(_TILE):
                    r = reading[t] + move * own[t]
                    over = larger(r - allowance, fades + (r - allowance - fades) * steepen)
                    rise = smaller(r, larger(over, opens + (r - opens) * flatten))
                    vote[t] = scale * larger(rise, -r - fall)
            _sort_rows(votes, _TILE)
            vote = votes[rank]
            for t in range(_TILE):
                score[t] = larger(score[t], vote[t])


@kernel
def largest_rates(
    columns: _Columns, rules: Floats, limits: Floats, whitened: Floats, rank: int, lifts: Floats
) -> Floats:
    """For each bin, the rate above which all but `rank` members have some one target's reading beyond a limit.

    `limits` is members x 2 x targets: the highest and the lowest reading that pass.
    """
    (members, _, bins), moves = whitened.shape, _moves(columns, rules, lifts)
    rates, room = np.full(bins, np.inf), np.empty((members, bins))
    for target in range(rules.shape[1]):
        for member in range(members):
            row, move = room[member], moves[member, target]
            if abs(move) < 1e-9:
                row[:] = np.inf
                continue
            _read(columns, target, -rules[member, target, 0] / move, whitened[member], row)
            offset = limits[member, 0 if move > 0 else 1, target] / move
            for t in range(bins):
                row[t] += offset
        _sort_rows(room, bins)
        row = room[members - 1 - rank]
        for t in range(bins):
            rates[t] = smaller(rates[t], row[t])
    return rates
