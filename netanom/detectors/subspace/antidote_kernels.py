"""The inner loops of PCA-GRID, which weighs about 50,000 directions a fit.

Nothing is sorted. Projections are rounded to integers, and a median is found by counting the values below a
guess, which vectorises. The last angle's median is so good a guess that one or two counts usually do. A
further count shows whether the angle can beat the best one, and only those that can have their MAD worked
out.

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
def _median(values: Ints, guess: int, gap: float) -> int:
    """The median, rounded down. `gap` is the likely distance between neighbouring values near it."""
    n, cut, last_miss = len(values), guess, 0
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
def _mad(values: Ints, median: int, guess: int, gap: float) -> int:
    """The median absolute deviation. It overwrites the values."""
    narrow = values.dtype.type
    for i in range(len(values)):
        values[i] = abs(narrow(values[i] - median))
    return _median(values, guess, gap)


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
def _aligned(size: int) -> Ints:
    """Room for 32-bit numbers that starts on a cache line."""
    space = np.empty(size + 16, np.int32)
    start = -np.int64(space.ctypes.data) % 64 // 4
    return space[start : start + size]


@kernel
def _median_and_mad(row: Floats) -> tuple[int, int]:
    values, size = (row * _FINE).astype(np.int64), np.abs(row).mean() * _FINE
    median = _median(values, int(row.mean() * _FINE), 1 + 3 * size / len(row))
    return median // _FINE, _mad(values, median, int(size), 1 + 2 * size / len(row)) // _FINE


@kernel
def _try_arc(along: Floats, axis: Floats, share: float, step: float, values: Ints, mixes: Floats, found: Ints) -> int:
    """List the angles that may beat the present direction, and return the length of the list.

    `along` and `axis` are the bins' projections on the direction and on the axis, and `share` is the cosine
    between the two. A row of `mixes` says how much of each makes a direction, and that row of `found` holds
    its median and MAD. Row 0 is the present direction, and the rows number as many as the angles.
    """
    n, best, listed = len(values), found[0, 1], 1
    rest, gap = np.sqrt(1 - share * share), 1 + 3.5 * best / n
    turns = len(found) // 2
    for side in (-1, 1):
        turn = complex(np.cos(step), side * np.sin(step))
        point, median, drift = complex(rest, share), found[0, 0], 0
        # The two ends of half a circle are one line.
        for _ in range(turns - (side == 1 and turns * step > 1.5)):
            point *= turn
            keep = point.real / rest
            add = point.imag - keep * share
            _project(along, axis, keep, add, values)
            last, median = median, _median(values, median + drift, gap)
            drift = (median - last + drift) >> 1
            if 2 * _count_within(values, median, max(best - _doubt(best), 0)) <= n:
                mixes[listed, 0], mixes[listed, 1] = keep, add
                found[listed, 0], found[listed, 1] = median, _mad(values, median, best, gap / 2)
                best = max(best, found[listed, 1])
                listed += 1
    return listed


@kernel
def _winner(along: Floats, axis: Floats, values: Ints, mixes: Floats, found: Ints) -> int:
    """The row of the list with the largest MAD."""
    best = found[:, 1].max()
    close = np.flatnonzero(found[:, 1] >= best - _doubt(best))
    winner, widest, gap = close[0], -1, (1 + 3.5 * best / len(values)) * _FINE
    for row in close if len(close) > 1 else close[:0]:
        _project(along, axis, mixes[row, 0] * _FINE, mixes[row, 1] * _FINE, values)
        spread = _mad(values, _median(values, found[row, 0] * _FINE, gap), best * _FINE, gap / 2)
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
    mixes, found = np.empty((angles, 2)), np.empty((angles, 2), np.int64)
    mixes[0, 0], mixes[0, 1] = 1.0, 0.0
    found[0, 0], found[0, 1] = _median_and_mad(along)
    for cycle in range(halvings + 1):
        step = np.pi / (angles - 1) / 2**cycle
        for j in order:
            if abs(direction[j]) > 1 - 1e-6:  # The direction is this very axis, so the two span no plane.
                continue
            axis = rows[j]
            for i in range(n):
                rough_along[i], rough_axis[i] = along[i], axis[i]
            listed = _try_arc(rough_along, rough_axis, direction[j], step, rough, mixes, found)
            winner = _winner(along, axis, fine, mixes, found[:listed]) if listed > 1 else 0
            if winner:
                found[0, 0], found[0, 1] = found[winner, 0], found[winner, 1]
                keep, add = mixes[winner, 0], mixes[winner, 1]
                for i in range(n):
                    along[i] = keep * along[i] + add * axis[i]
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
