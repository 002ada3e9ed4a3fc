"""The compiled search for the few targets that explain a bin: forward selection with exchanges, by least squares.

A target is a direction d among the measured series, and P is their precision matrix. For a bin's deviation r, a
target's *match* is d'Pr and its *gain* d'Pd. Alone, its size is match / gain, and it explains match² / gain.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.kernels import kernel
from netanom.simulation.incidents.reader import Compressed, Geometry

MOST_TARGETS = 14
"""In one bin."""

# Loops are spelt out, and results written into arrays that are passed in: whole-array forms take numba far longer
# to compile. The *pool* is the targets that are worth a look in a bin, and `facts` has a column for each of them.
MATCH, GAIN, LEAST_RISE, LEAST_FALL, DEEPEST_FALL, MATCH_LEFT, GAIN_LEFT = range(7)


@kernel
def _dot(directions: Compressed, target: int, vector: Floats) -> float:
    starts, rows, shares = directions
    total = 0.0
    for k in range(np.uintp(starts[target]), np.uintp(starts[target + 1])):
        total += shares[k] * vector[np.uintp(rows[k])]
    return total


@kernel
def _overlap(geometry: Geometry, target: int, pool: Ints, overlaps: Floats) -> None:
    """d'P d_target for each direction d of the pool."""
    directions, precision, wide, among_wide = geometry
    starts, rows, shares = directions
    first_wide = len(starts) - 1 - len(wide)
    if target >= first_wide:
        weighted = wide[target - first_wide]
    else:
        weighted = np.zeros(len(precision[0]) - 1)
        for i in range(starts[target], starts[target + 1]):
            for j in range(precision[0][rows[i]], precision[0][rows[i] + 1]):
                weighted[np.uintp(precision[1][j])] += shares[i] * precision[2][j]
    for place in range(len(pool)):
        if pool[place] < first_wide:
            overlaps[place] = _dot(directions, pool[place], weighted)
        elif target < first_wide:
            overlaps[place] = _dot(directions, target, wide[pool[place] - first_wide])
        else:
            overlaps[place] = among_wide[target - first_wide, pool[place] - first_wide]


@kernel
def _take_out(facts: Floats, place: int, overlaps: Floats, basis: Floats, done: int) -> None:
    """One Gram-Schmidt step: lessen what is left by what the target at `place` explains."""
    row, matches, gains = basis[done], facts[MATCH_LEFT], facts[GAIN_LEFT]
    scale = 1 / np.sqrt(gains[place] + 1e-300)
    for i in range(len(row)):
        row[i] = overlaps[i] * scale
    for earlier in range(done):
        weight = basis[earlier, place] * scale
        for i in range(len(row)):
            row[i] -= weight * basis[earlier, i]
    explained = matches[place] * scale
    for i in range(len(row)):
        matches[i] -= explained * row[i]
        gains[i] -= row[i] * row[i]


@kernel
def _take_out_others(facts: Floats, places: Ints, kept: int, overlaps: Floats, basis: Floats) -> None:
    """Start afresh, and take out the targets at `places` but for the one numbered `kept`."""
    for i in range(facts.shape[1]):
        facts[MATCH_LEFT, i], facts[GAIN_LEFT, i] = facts[MATCH, i], facts[GAIN, i]
    for number in range(len(places)):
        if number != kept:
            _take_out(facts, places[number], overlaps[number], basis, number - (number > kept))


@kernel
def _best(facts: Floats, strict: float) -> int:
    """The target that explains most of what is left, among those that reach `strict` times their least size, or -1.

    A target that the chosen ones nearly span is measured less well, and must be larger in proportion.
    """
    best, most = -1, 0.0
    for i in range(facts.shape[1]):
        match, gain, whole = facts[MATCH_LEFT, i], facts[GAIN_LEFT, i], facts[GAIN, i]
        if gain > 1e-3 * whole and match * match > most * gain * (1 + 1e-6):  # Of look-alikes, the first.
            least = strict * facts[LEAST_RISE if match > 0 else LEAST_FALL, i]
            if match * match >= least * least * gain * whole and -match <= facts[DEEPEST_FALL, i] * gain:
                best, most = i, match * match / gain
    return best


@kernel
def _explain(geometry: Geometry, pool: Ints, facts: Floats, strict: float, chosen: Ints, sizes: Floats) -> None:
    overlaps, basis = np.empty((len(chosen), len(pool))), np.empty((len(chosen), len(pool)))
    count: int = np.intp(0)  # type: ignore[assignment]  # numba would compile the callees twice for a literal 0.
    clear = 0
    while count < len(chosen):
        best = _best(facts, 1.0 if count else strict)
        if best < 0:
            break
        if abs(facts[MATCH_LEFT, best]) > 4 * facts[LEAST_RISE, best] * facts[GAIN_LEFT, best]:
            clear = count + 1
        chosen[count] = best
        _overlap(geometry, pool[best], pool, overlaps[count])
        _take_out(facts, best, overlaps[count], basis, count)
        count += 1

    # Two floods can look most like a third target, which is then chosen first. Exchanges undo that.
    rounds, settled = 3, count < 2
    while rounds and not settled:
        rounds, settled = rounds - 1, True
        for number in range(min(clear, count) - 1, -1, -1):
            _take_out_others(facts, chosen[:count], number, overlaps, basis)
            best = _best(facts, 1.0)
            if best < 0:  # It is not needed, and the last takes its place.
                count -= 1
                best, chosen[count] = chosen[count], -1
                settled = False
            if number < count and best != chosen[number]:
                chosen[number], settled = best, False
                _overlap(geometry, pool[best], pool, overlaps[number])

    own, among, places = np.empty((len(facts), count)), np.empty((count, count)), np.empty(count, dtype=np.intp)
    for i in range(count):
        own[MATCH, i], own[GAIN, i], places[i] = facts[MATCH, chosen[i]], facts[GAIN, chosen[i]], i
        for j in range(count):
            among[j, i] = overlaps[j, chosen[i]]
    basis = np.empty((count, count))
    for i in range(count):
        _take_out_others(own, places, i, among, basis)
        chosen[i], sizes[i] = pool[chosen[i]], own[MATCH_LEFT, i] / own[GAIN_LEFT, i]


@kernel
def pursue(
    geometry: Geometry,
    matches: Floats,
    shortlists: Ints,
    gains: Floats,
    limits: Floats,
    forced: Bools,
    chosen: Ints,
    sizes: Floats,
) -> None:
    """Explain each row of `matches` (bins x targets).

    Args:
        geometry: The targets' directions, and the precision.
        matches: Bins x targets.
        shortlists: For each bin, the targets to choose from.
        gains: One for each target.
        limits: 3 x targets: the least rise and the least fall that count, and the deepest fall that is possible.
        forced: The bins that get their best target, however small, if none is large enough.
        chosen: Bins x `MOST_TARGETS`, filled with -1. Gets the targets.
        sizes: Of that shape. Gets their signed sizes.
    """
    pool = np.empty(shortlists.shape[1], dtype=np.intp)
    for t in range(len(matches)):
        for strict in 1.0, 0.0:
            count = 0
            for target in shortlists[t]:
                match = matches[t, target]
                if abs(match) > 0.6 * strict * limits[0 if match > 0 else 1, target] * gains[target]:
                    pool[count] = target
                    count += 1
            facts = np.empty((GAIN_LEFT + 1, count))
            for i in range(count):
                facts[MATCH, i] = facts[MATCH_LEFT, i] = matches[t, pool[i]]
                facts[GAIN, i] = facts[GAIN_LEFT, i] = gains[pool[i]]
                for limit in range(3):
                    facts[LEAST_RISE + limit, i] = limits[limit, pool[i]]
            _explain(geometry, pool[:count], facts, strict, chosen[t], sizes[t])
            if chosen[t, 0] >= 0 or not forced[t]:
                break
