"""The compiled loops of `flow-guard`. Each visits one target at a time, so no bins x targets array is ever held.

`starts`, `links` and `shares` are the targets' matrix in compressed columns. `whitened` is links x bins, in single
precision: a target's reading is its weight times the sum of its links' rows. `rules` is members x targets x 6, as
`Member.rules` describes.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel

_TILE = 512
"""The bins that are read together, so that their rows stay in the processor's cache."""


@kernel
def _read(whitened: Floats, first: int, links: Ints, shares: Floats, weight: float, out: Floats) -> None:
    """out = a target's reading in the bins from `first` on. It takes four links a pass, as stores are the cost."""
    last, end = len(links) - 1, first + len(out)
    out[:] = 0
    for i in range(0, len(links), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b = whitened[links[i], first:end], whitened[links[j], first:end]
        c, d = whitened[links[k], first:end], whitened[links[m], first:end]
        w, x = np.float32(weight * shares[i]), np.float32(weight * shares[j] * (j > i))
        y, z = np.float32(weight * shares[k] * (k > j)), np.float32(weight * shares[m] * (m > k))
        for t in range(len(out)):
            out[t] += w * a[t] + x * b[t] + y * c[t] + z * d[t]


@kernel
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@kernel
def _smaller(a: float, b: float) -> float:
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
def readings(starts: Ints, links: Ints, shares: Floats, weights: Floats, whitened: Floats, chosen: Ints) -> Floats:
    """The readings of the chosen targets, as targets x bins."""
    out = np.empty((len(chosen), whitened.shape[1]), dtype=np.float32)
    for row, target in enumerate(chosen):
        path = slice(starts[target], starts[target + 1])
        _read(whitened, 0, links[path], shares[path], weights[target], out[row])
    return out


@kernel
def moments(starts: Ints, links: Ints, shares: Floats, weights: Floats, whitened: Floats, most: float) -> Floats:
    """2 x targets: each reading's mean square, and its mean excess over zero, in which no bin counts over `most`."""
    out, reading = np.empty((2, len(weights))), np.empty(whitened.shape[1], dtype=np.float32)
    zero, top = np.float32(0), np.float32(most)
    for target in range(len(weights)):
        path = slice(starts[target], starts[target + 1])
        _read(whitened, 0, links[path], shares[path], weights[target], reading)
        squares = excess = zero
        for t in range(len(reading)):
            squares += reading[t] * reading[t]
            excess += _smaller(_larger(reading[t], zero), top)
        out[0, target], out[1, target] = squares / len(reading), excess / len(reading)
    return out


@kernel
def highest_votes(
    starts: Ints,
    links: Ints,
    shares: Floats,
    rules: Floats,
    slopes: tuple[float, float],
    whitened: Floats,
    rank: int,
    lifts: Floats,
    added: Floats,
) -> Floats:
    """For each row of `added` (Mbit/s in each bin), each bin's highest over the targets of the `rank`-th lowest vote.

    Here `whitened` is members x links x bins. `lifts` (members x links) is what 1 Mbit/s of `added` adds to it.
    `slopes` are those at which an allowance opens and fades. A vote is the inverse of `Member.limits`.
    """
    members, _, bins = whitened.shape
    scores = np.zeros((len(added), bins), dtype=np.float32)
    reading, votes = np.empty((members, _TILE), dtype=np.float32), np.empty((members, _TILE), dtype=np.float32)
    moves = np.empty(members, dtype=np.float32)
    flatten, steepen = np.float32(1 / (1 + slopes[0])), np.float32(1 / (1 - slopes[1]))
    for first in range(0, bins, _TILE):
        count = min(_TILE, bins - first)
        for target in range(rules.shape[1]):
            own, parts = links[starts[target] : starts[target + 1]], shares[starts[target] : starts[target + 1]]
            if not len(own):
                continue
            for member in range(members):
                _read(whitened[member], first, own, parts, rules[member, target, 0], reading[member, :count])
                moves[member] = rules[member, target, 0] * _along(own, parts, lifts[member])
            for case in range(len(added)):
                sent, best = added[case, first:], scores[case, first:]
                for member in range(members):
                    rule, move, level, vote = rules[member, target], moves[member], reading[member], votes[member]
                    allowance, opens, fades, fall, scale = rule[1], rule[2], rule[3], rule[4], rule[5]
                    for t in range(count):
                        r = level[t] + move * sent[t]
                        over = r - allowance
                        over = _larger(over, fades + (over - fades) * steepen)
                        rise = _smaller(r, _larger(over, opens + (r - opens) * flatten))
                        vote[t] = scale * _larger(rise, -r - fall)
                _sort_rows(votes, count)
                vote = votes[rank]
                for t in range(count):
                    best[t] = _larger(best[t], vote[t])
    return scores


@kernel
def _along(links: Ints, shares: Floats, values: Floats) -> float:
    total = 0.0
    for i in range(len(links)):
        total += shares[i] * values[links[i]]
    return total


@kernel
def largest_rates(
    starts: Ints,
    links: Ints,
    shares: Floats,
    rules: Floats,
    limits: Floats,
    whitened: Floats,
    rank: int,
    lifts: Floats,
) -> Floats:
    """For each bin, the rate above which all but `rank` members have some one target's reading beyond a limit.

    `limits` is members x 2 x targets: the highest and the lowest reading that pass.
    """
    members, _, bins = whitened.shape
    rates, room = np.full(bins, np.inf, dtype=np.float32), np.empty((members, bins), dtype=np.float32)
    for target in range(rules.shape[1]):
        own, parts = links[starts[target] : starts[target + 1]], shares[starts[target] : starts[target + 1]]
        for member in range(members):
            row, move = room[member], rules[member, target, 0] * _along(own, parts, lifts[member])
            if abs(move) < 1e-9:
                row[:] = np.inf
                continue
            _read(whitened[member], 0, own, parts, -rules[member, target, 0] / move, row)
            offset = np.float32(limits[member, 0 if move > 0 else 1, target] / move)
            for t in range(bins):
                row[t] += offset
        _sort_rows(room, bins)
        row = room[members - 1 - rank]
        for t in range(bins):
            rates[t] = _smaller(rates[t], row[t])
    return rates
