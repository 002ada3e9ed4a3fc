"""The compiled loops of `flow-guard`. Each visits one target at a time, so no bins x targets array is ever held.

`columns` holds the three arrays of the targets' matrix in compressed columns. `whitened` is links x bins:
a target's reading is its weight times the sum of its links' rows. `rules` is members x targets x 6, as
`Member.rules` describes.
"""

from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel

_TILE = 256
"""The bins that are read together, so that their rows stay in the processor's cache."""

_Columns = tuple[Ints, Ints, Floats]


@kernel
def _read(
    columns: _Columns, target: int, weight: float, rows: Floats, member: int, first: int, count: int, out: Floats
) -> None:
    """out[member] = its reading of a target, in `count` bins from `first` on.

    `rows` is members x links x bins. It takes four links a pass, as stores are the cost. Slices and signed
    indices would each double the time.
    """
    starts, links, shares = columns
    last, offset, real = starts[target + 1] - 1, np.uintp(first), out.dtype.type
    seat = np.uintp(member)
    for t in range(count):
        out[seat, t] = 0
    for i in range(starts[target], last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = np.uintp(links[i]), np.uintp(links[j]), np.uintp(links[k]), np.uintp(links[m])
        w, x = real(weight * shares[i]), real(weight * shares[j] * (j > i))
        y, z = real(weight * shares[k] * (k > j)), real(weight * shares[m] * (m > k))
        for t in range(count):
            at = offset + np.uintp(t)
            out[seat, t] += (
                w * rows[seat, a, at] + x * rows[seat, b, at] + y * rows[seat, c, at] + z * rows[seat, d, at]
            )


@kernel
def _larger(a: Any, b: Any) -> Any:
    return a if a > b else b


@kernel
def _smaller(a: Any, b: Any) -> Any:
    return a if a < b else b


@kernel
def _sort_rows(rows: Floats, bins: int) -> None:
    """Sort the first `bins` columns, each by itself. An insertion sort, so that it runs on all of them at once."""
    for row in range(1, len(rows)):
        for place in range(row, 0, -1):
            lower, upper = rows[place - 1], rows[place]
            for t in range(bins):
                lower[t], upper[t] = _smaller(lower[t], upper[t]), _larger(lower[t], upper[t])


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
def moments(columns: _Columns, weights: Floats, whitened: Floats, most: float) -> Floats:
    """2 x targets: each reading's mean square, and its mean excess over zero, in which no bin counts over `most`."""
    bins, zero, top = whitened.shape[1], np.float32(0), np.float32(most)
    out, reading = np.empty((2, len(weights))), np.empty((1, bins), dtype=np.float32)
    rows = whitened.reshape(1, -1, bins)
    for target in range(len(weights)):
        _read(columns, target, weights[target], rows, 0, 0, bins, reading)
        squares = excess = zero
        for t in range(bins):
            squares += reading[0, t] * reading[0, t]
            excess += _smaller(_larger(reading[0, t], zero), top)
        out[0, target], out[1, target] = squares / bins, excess / bins
    return out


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
    (members, _, bins), cases = whitened.shape, len(added)
    lower = np.empty(cases, dtype=np.int64)
    scores, moves = np.zeros((cases, bins)), np.zeros((cases, *rules.shape[:2]))
    order: Any = np.arange(-cases, rules.shape[1])
    for case in range(cases):  # What a case moves most goes first, so that most of the rest can be passed over.
        if lifts[case].any():
            moves[case] = _moves(columns, rules, lifts[case])
        order[case] = moves[case, 0].argmax()
    reading, votes = np.empty((members, _TILE)), np.empty((members, _TILE))
    flatten, steepen = 1 / (1 + slopes[0]), 1 / (1 - slopes[1])
    for first in range(0, bins, _TILE):
        count, offset = min(_TILE, bins - first), np.uintp(first)
        for target in order:
            # No vote is above its reading's size, which is quick to check. Once `rank` + 1 members are no higher than
            # the score so far, the others need not be read.
            for case in range(cases):
                lower[case] = 0
            for member in range(members):
                _read(columns, target, rules[member, target, 0], whitened, member, first, count, reading)
                undecided = False
                for case in range(cases):
                    move, scale, found = moves[case, member, target], rules[member, target, 5], False
                    for t in range(count):
                        at = offset + np.uintp(t)
                        found |= scale * abs(reading[member, t] + move * added[case, at]) > scores[case, at]
                    lower[case] += not found
                    undecided |= lower[case] <= rank
                if not undecided:
                    break
            for case in range(cases):
                if lower[case] > rank:
                    continue
                for member in range(members):
                    move, (_, allowance, opens, fades, fall, scale) = moves[case, member, target], rules[member, target]
                    for t in range(count):
                        r = reading[member, t] + move * added[case, offset + np.uintp(t)]
                        over = _larger(r - allowance, fades + (r - allowance - fades) * steepen)
                        rise = _smaller(r, _larger(over, opens + (r - opens) * flatten))
                        votes[member, t] = scale * _larger(rise, -r - fall)
                _sort_rows(votes, count)
                for t in range(count):
                    at = offset + np.uintp(t)
                    scores[case, at] = _larger(scores[case, at], votes[rank, t])
    return scores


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
            _read(columns, target, -rules[member, target, 0] / move, whitened, member, 0, bins, room)
            offset = limits[member, 0 if move > 0 else 1, target] / move
            for t in range(bins):
                row[t] += offset
        _sort_rows(room, bins)
        row = room[members - 1 - rank]
        for t in range(bins):
            rates[t] = _smaller(rates[t], row[t])
    return rates
