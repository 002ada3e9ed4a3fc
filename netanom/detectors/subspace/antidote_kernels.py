"""The inner loops of PCA-GRID, which weighs about 50,000 directions a fit.

Nothing is sorted. Projections are rounded to integers, and a median is found by counting the values below a
guess, which vectorises. The last angle's median is so good a guess that one or two counts usually do. A
further count shows whether the angle can beat the best one, and only those that can have their MAD worked
out. On a narrow arc, most bins stay clear of the median and of the MAD at every angle, and are only counted once.

All that is done in 32 bits. Angles that are too close to call are tried again in 64, because the search is
chaotic: one wrong turn moves the later components by a few percent.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel

FURTHEST = 2.0**28
"""No bin may lie further from the centre than this, so that sums and differences fit in 32 bits."""
_FINE = 2**24
"""How many 64-bit steps make a 32-bit one."""
_NARROW = 0.25
"""In radians. On an arc that reaches less far, it pays to leave out the bins that cannot matter."""

Others = tuple[int, int, float]
"""What stands in for the bins that are left out: their surplus for the median and for the MAD, and the likely gap
between neighbouring values."""


@kernel
def _split(values: Ints, cut: int) -> tuple[int, int, int]:
    """How many values are at most `cut`, and the nearest value on either side of it."""
    narrow = values.dtype.type  # Without these casts numba widens to 64 bits, at half the speed.
    least, most = narrow(np.iinfo(values.dtype).min), narrow(np.iinfo(values.dtype).max)
    count, below, above, edge = narrow(0), least, most, narrow(cut)
    for i in range(len(values)):
        value = values[i]
        count = narrow(count + (value <= edge))
        below = max(below, value if value <= edge else least)
        above = min(above, most if value <= edge else value)
    return int(count), int(below), int(above)


@kernel
def _median(values: Ints, guess: int, gap: float, surplus: int) -> int:
    """The median, rounded down. `gap` is the likely distance between neighbouring values near it.

    Values that are far from it may be left out; `surplus` is how many more of those lie above it than below.
    """
    n, cut, last_miss = len(values) + surplus, guess, 0
    high = int(np.iinfo(values.dtype).max) >> 1
    low = -high
    while low < high:
        count, below, above = _split(values, cut)
        miss = n - 2 * count
        if miss == 0:
            return (below + above) >> 1
        if miss > 0:
            low = above
        else:
            high = below
        if abs(miss) == 1:
            return above if miss > 0 else below
        if last_miss:
            gap *= 1.5 if (miss > 0) == (last_miss > 0) else 0.5
        cut = low + int((miss / 2 - 1) * gap) if miss > 0 else high - 1 + int((miss / 2 + 1) * gap)
        if not low <= cut < high:
            cut = (low + high) >> 1
        last_miss = miss
    return low


@kernel
def _mad(values: Ints, median: int, guess: int, gap: float, surplus: int) -> int:
    """The median absolute deviation. It overwrites the values."""
    narrow = values.dtype.type
    for i in range(len(values)):
        values[i] = abs(narrow(values[i] - median))
    return _median(values, guess, gap, surplus)


@kernel
def _count_within(values: Ints, centre: int, reach: int) -> int:
    count, start, width = np.uint32(0), np.int32(centre - reach), np.uint32(2 * reach)
    for i in range(len(values)):
        count = np.uint32(count + np.uint32(np.uint32(values[i] - start) <= width))
    return int(count)


@kernel
def _project(first: Floats, second: Floats, keep: float, add: float, values: Ints) -> None:
    a, b = first.dtype.type(keep), first.dtype.type(add)
    for i in range(len(values)):
        values[i] = values.dtype.type(a * first[i] + b * second[i])


@kernel
def _counts_around(
    first: Floats, second: Floats, keep: float, add: float, centre: int, slack: float, reach: float
) -> tuple[int, int, int]:
    """How many projections lie over `slack` below the centre, how many as far above it, and how many within `reach`."""
    a, b, middle, edge, limit = (
        np.float32(keep),
        np.float32(add),
        np.float32(centre),
        np.float32(slack),
        np.float32(reach),
    )
    low = high = within = np.int32(0)
    for i in range(len(first)):
        off = a * first[i] + b * second[i] - middle
        low, high, within = (
            np.int32(low + (off < -edge)),
            np.int32(high + (off > edge)),
            np.int32(within + (abs(off) <= limit)),
        )
    return int(low), int(high), int(within)


@kernel
def _aligned(size: int) -> Ints:
    """Room for 32-bit numbers that starts on a cache line."""
    space = np.empty(size + 16, np.int32)
    start = -np.int64(space.ctypes.data) % 64 // 4
    return space[start : start + size]


@kernel
def _median_and_mad(row: Floats) -> tuple[int, int]:
    values, size = (row * _FINE).astype(np.int64), np.abs(row).mean() * _FINE
    median = _median(values, int(row.mean() * _FINE), 1 + 3 * size / len(row), 0)
    return median // _FINE, _mad(values, median, int(size), 1 + 2 * size / len(row), 0) // _FINE


@kernel
def _bins_at_stake(
    along: Floats, axis: Floats, share: float, angle: float, present: Ints, marks: Ints, bins: Ints
) -> tuple[int, tuple[int, int]]:
    """List the bins that may meet the median or the MAD within this angle of the direction, whose own are `present`.

    Returns their number, and the surplus of the other bins for the median and for the MAD.
    """
    n, single, count = len(along), np.float32, np.int32
    median, mad, mix = single(present[0]), single(present[1]), single(share)
    across, shrink = single(1.01 * np.sin(angle) / np.sqrt(1 - share * share)), single(1.01 * (1 - np.cos(angle)))
    rounding, total = single(4 * _doubt(abs(present[0]) + present[1])), single(0)
    for i in range(n):
        total += across * abs(axis[i] - mix * along[i]) + shrink * abs(along[i])
    # The median is taken to move by `slack` at most, and the MAD by twice that. The first four counts prove it.
    slack = single(1.4 * total / n + 12 * mad / n + 2 * rounding)
    low = high = near = far = above = outside = count(0)
    for i in range(n):
        moves = across * abs(axis[i] - mix * along[i]) + shrink * abs(along[i]) + rounding
        off = along[i] - median
        beyond = abs(off) - mad
        low, high = count(low + (off - moves < -slack)), count(high + (off + moves > slack))
        near, far = count(near + (beyond - moves < -slack)), count(far + (beyond + moves > slack))
        marks[i] = stake = (abs(off) <= moves + slack) | (abs(beyond) <= moves + single(3) * slack)
        above, outside = count(above + ((off > 0) > stake)), count(outside + ((beyond > 0) > stake))
    if 2 * max(low, high, near, far) >= n:
        marks[:] = 1
    listed = np.uint64(0)
    for i in range(n):
        bins[listed] = i
        listed += np.uint64(marks[i])
    others = n - int(np.int64(listed))
    return n - others, (2 * int(above) - others, 2 * int(outside) - others) if others else (0, 0)


@kernel
def _try_arc(
    along: Floats, axis: Floats, share: float, step: float, values: Ints, others: Others, mixes: Floats, found: Ints
) -> int:
    """List the angles that may beat the present direction, and return the length of the list.

    `along` and `axis` are the bins' projections on the direction and on the axis, and `share` is the cosine
    between the two. A row of `mixes` says how much of each makes a direction, and that row of `found` holds
    its median and MAD. Row 0 is the present direction, and the rows number as many as the angles.
    """
    n, best, listed = len(values), found[0, 1], 1
    rest, gap = np.sqrt(1 - share * share), others[2]
    turns = len(found) // 2
    for side in (-1, 1):
        turn = complex(np.cos(step), side * np.sin(step))
        point, median, drift = complex(rest, share), found[0, 0], 0
        # The two ends of half a circle are one line.
        for _ in range(turns - (side == 1 and turns * step > 1.5)):
            point *= turn
            keep = point.real / rest
            add = point.imag - keep * share
            # Far from the present direction the MAD is so much smaller that a rough median shows it, in one pass.
            fall = best * (1 - point.real * rest - point.imag * share)
            if fall > 8 * gap:
                slack, guess = min(0.35 * fall, 0.08 * best), median + drift
                reach = best - slack - 8 * _doubt(best + abs(guess))
                low, high, within = _counts_around(along, axis, keep, add, guess, slack, reach)
                if 2 * low < n + others[0] and 2 * high < n - others[0] and 2 * within > n + others[1]:
                    last, median = median, guess + int((high - low + others[0]) * gap / 2)
                    drift = (median - last + drift) >> 1
                    continue
            _project(along, axis, keep, add, values)
            last, median = median, _median(values, median + drift, gap, others[0])
            drift = (median - last + drift) >> 1
            if 2 * _count_within(values, median, max(best - _doubt(best), 0)) <= n + others[1]:
                mixes[listed, 0], mixes[listed, 1] = keep, add
                found[listed, 0], found[listed, 1] = median, _mad(values, median, best, gap / 2, others[1])
                best = max(best, found[listed, 1])
                listed += 1
    return listed


@kernel
def _winner(along: Floats, axis: Floats, values: Ints, others: Others, mixes: Floats, found: Ints) -> int:
    """The row of the list with the largest MAD."""
    best = found[:, 1].max()
    close = np.flatnonzero(found[:, 1] >= best - _doubt(best))
    winner, widest, gap = close[0], -1, others[2] * _FINE
    for row in close if len(close) > 1 else close[:0]:
        _project(along, axis, mixes[row, 0] * _FINE, mixes[row, 1] * _FINE, values)
        median = _median(values, found[row, 0] * _FINE, gap, others[0])
        spread = _mad(values, median, best * _FINE, gap / 2, others[1])
        if spread > widest:
            winner, widest = row, spread
    return winner


@kernel
def _doubt(spread: int) -> int:
    """How far rounding to 32 bits may move a MAD."""
    return 4 + (spread >> 21)


@kernel
def mads(rows: Floats) -> Ints:
    """The MAD of each row, rounded down."""
    return np.array([_median_and_mad(rows[j])[1] for j in range(len(rows))])


@kernel
def widest_direction(rows: Floats, order: Ints, angles: int, halvings: int) -> Floats:
    """The unit vector that gives `rows` (axes x bins) the largest MAD, among those in the axes of `order`.

    It starts on the first of them. A cycle turns it towards each in turn, by the best of an odd number of
    `angles` on an arc that starts as half a circle and is halved for each further cycle.
    """
    n = rows.shape[1]
    direction, along = np.zeros(len(rows)), rows[order[0]].copy()
    direction[order[0]] = 1.0
    rough_along, rough_axis = _aligned(n).view(np.float32), _aligned(n).view(np.float32)
    rough, fine = _aligned(n), np.empty(n, np.int64)
    all_rough, all_along = rows.astype(np.float32), along.astype(np.float32)
    marks, bins, few_along, few_axis = _aligned(n), np.empty(n, np.uint32), np.empty(n), np.empty(n)
    mixes, found = np.empty((angles, 2)), np.empty((angles, 2), np.int64)
    mixes[0, 0], mixes[0, 1] = 1.0, 0.0
    found[0, 0], found[0, 1] = _median_and_mad(along)
    for cycle in range(halvings + 1):
        step = np.pi / (angles - 1) / 2**cycle
        angle = angles // 2 * step
        for j in order:
            if abs(direction[j]) > 1 - 1e-6:  # The direction is this very axis, so the two span no plane.
                continue
            axis, share = rows[j], direction[j]
            count, surplus, fine_along, fine_axis = n, (0, 0), along, axis
            if angle < _NARROW:
                count, surplus = _bins_at_stake(all_along, all_rough[j], share, angle, found[0], marks, bins)
                fine_along, fine_axis = few_along, few_axis
                for i in range(count):
                    few_along[i], few_axis[i] = along[bins[i]], axis[bins[i]]
            for i in range(count):
                rough_along[i], rough_axis[i] = fine_along[i], fine_axis[i]
            others = surplus[0], surplus[1], 1 + 3.5 * found[0, 1] / n
            listed = _try_arc(rough_along, rough_axis, share, step, rough[:count], others, mixes, found)
            winner = _winner(fine_along, fine_axis, fine[:count], others, mixes, found[:listed]) if listed > 1 else 0
            if winner:
                found[0, 0], found[0, 1] = found[winner, 0], found[winner, 1]
                keep, add = mixes[winner, 0], mixes[winner, 1]
                for i in range(n):
                    all_along[i] = along[i] = keep * along[i] + add * axis[i]
                direction *= keep
                direction[j] += add
    return direction / np.sqrt((direction * direction).sum())


@kernel
def reflect(rows: Floats, mirror: Floats) -> None:
    """Reflect each column in the plane whose unit normal is `mirror`."""
    heights = np.zeros(rows.shape[1])
    for j in range(len(rows)):
        for i in range(len(heights)):
            heights[i] += mirror[j] * rows[j, i]
    for j in range(len(rows)):
        for i in range(len(heights)):
            rows[j, i] -= 2 * mirror[j] * heights[i]


@kernel
def pull(rows: Floats, centre: Floats) -> tuple[Floats, Floats]:
    """Each column's distance from the centre, and the sum of the unit vectors towards them."""
    n = rows.shape[1]
    squares, total = np.zeros(n), np.zeros(len(rows))
    for j in range(len(rows)):
        for i in range(n):
            squares[i] += (rows[j, i] - centre[j]) ** 2
    distances = np.sqrt(squares)
    weights = np.where(distances > 0, 1 / distances, 0.0)
    for j in range(len(rows)):
        here = 0.0
        for i in range(n):
            here += (rows[j, i] - centre[j]) * weights[i]
        total[j] = here
    return distances, total
