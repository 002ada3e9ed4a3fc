"""The inner loops of PCA-GRID, which compares the MADs of about 50,000 directions in a fit to Abilene.

`pca_grid` in `antidote.py` calls these loops to find the direction along which the bins' projections have the largest
median absolute deviation (MAD). It is found by turning a direction in one plane at a time. An *arc* is the range of
angles that one turn tries, to either side of the present direction.

The search takes the same turns as one that sorts for every median, and saves time in three ways:

1. A median is found by counting the values below a guess. The median at the last angle is so good a guess that two or
   three counts usually do. Projections are rounded to 64-bit integers, because only then do these loops vectorise.
2. One more count shows whether an angle can beat the best MAD so far. Only then is its own MAD worked out.
3. On a narrow arc, most bins stay clear of the median and of the MAD at every angle. They are only counted once.
"""

from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel

MAX_DISTANCE = 2.0**59
"""No bin may lie further from the centre than this, so that sums and differences of projections fit in 64 bits."""

_BEYOND_ALL = 2**62 - 1
"""Larger than any projection or deviation."""

_ROUNDING = 1024
"""More than rounding can move a projection: floats near `MAX_DISTANCE` lie 128 apart."""

_SLACK_REACHES = 1.4
_SLACK_MADS = 12
"""A guess at how far the median moves on an arc: this many mean reaches, plus this many MADs over the number of bins.
It is checked before use, so it changes the speed alone."""

_NARROW_ARC = 0.25
"""In radians. Leaving out bins saves time on an arc that reaches less far than this. Timed on weeks of Abilene."""


class Spread(NamedTuple):
    """The median and the median absolute deviation of the bins' projections on a direction."""

    median: int
    mad: int


class Plane(NamedTuple):
    """The bins' coordinates in the plane in which the direction is being turned."""

    along: Floats
    """Each bin's projection on the present direction."""
    across: Floats
    """Its projection on the direction at a right angle to that."""
    median_surplus: int
    """Of the bins that are left out, how many more lie above the median than below it."""
    mad_surplus: int
    """Of the bins that are left out, how many more deviate by over the MAD than by less."""


@kernel
def widest_direction(rows: Floats, axes: Ints, angles: int, halvings: int) -> Floats:
    """The unit vector along which the bins have the largest MAD.

    The search starts on the first of `axes`. A cycle turns the direction towards each axis in turn, by the best angle
    on an arc. The first arc is half a circle, and each further cycle halves it.

    Args:
        rows: Axes x bins, centred, and scaled to lie within `MAX_DISTANCE`.
        axes: The indices of the axes that span the space to search.
        angles: How many angles are tried on an arc, an odd number.
        halvings: How often the arc is halved.
    """
    direction = np.zeros(len(rows))
    direction[axes[0]] = 1.0
    along = rows[axes[0]].copy()
    across = np.empty(len(along))
    spread = spread_of(along)
    for cycle in range(halvings + 1):
        arc = np.pi / 2 / 2**cycle
        for axis in axes:
            cosine = direction[axis]
            if abs(cosine) > 1 - 1e-6:  # The direction is this very axis, so the two span no plane.
                continue
            # Gram-Schmidt: `across` is the projection on the part of the axis at a right angle to the direction.
            inverse_sine = 1 / np.sqrt(1 - cosine**2)
            for i in range(len(along)):
                across[i] = (rows[axis, i] - cosine * along[i]) * inverse_sine
            # The usual distance between neighbouring projections near their median.
            gap = 1 + 3.5 * spread.mad / len(along)
            plane = _without_clear_bins(along, across, arc, spread)
            angle, spread = _best_angle(plane, arc, angles // 2, spread, gap)
            if angle != 0:
                turn_cosine = np.cos(angle)
                turn_sine = np.sin(angle)
                for i in range(len(along)):
                    along[i] = turn_cosine * along[i] + turn_sine * across[i]
                direction *= turn_cosine - turn_sine * cosine * inverse_sine
                direction[axis] += turn_sine * inverse_sine
    return direction


@kernel
def spread_of(projections: Floats) -> Spread:
    """The median and the MAD of some projections, rounded to integers."""
    values = projections.astype(np.int64)
    mean_size = np.abs(projections).mean()
    gap = 1 + 3 * mean_size / len(values)
    median = _median(values, int(projections.mean()), gap, 0)
    mad = _median(np.abs(values - median), int(mean_size), gap / 2, 0)
    return Spread(median, mad)


@kernel
def _best_angle(plane: Plane, arc: float, steps: int, present: Spread, gap: float) -> tuple[float, Spread]:
    """The angle with the largest MAD, of `steps` on either side up to `arc`, and the spread at that angle."""
    values = np.empty(len(plane.along), np.int64)
    best_angle = 0.0
    best = present
    for side in (-1, 1):
        median = present.median
        change = 0
        for step in range(1, steps + 1):
            angle = side * arc * step / steps
            if angle > np.pi / 2 - 1e-9:  # The two ends of half a circle are one line.
                break
            cosine = np.cos(angle)
            sine = np.sin(angle)
            for i in range(len(values)):
                values[i] = int(cosine * plane.along[i] + sine * plane.across[i])
            # The guess is the last median plus `change`, a running average of its steps from angle to angle.
            previous = median
            median = _median(values, median + change, gap, plane.median_surplus)
            change = (median - previous + change) // 2

            # This angle can beat the best MAD only if at most half of the deviations lie within that MAD.
            within_best = 0
            for i in range(len(values)):
                values[i] = abs(values[i] - median)
                within_best += values[i] <= best.mad
            if 2 * within_best <= len(values) + plane.mad_surplus:
                mad = _median(values, best.mad, gap / 2, plane.mad_surplus)
                if mad > best.mad:
                    best_angle = angle
                    best = Spread(median, mad)
    return best_angle, best


@kernel
def _without_clear_bins(along: Floats, across: Floats, arc: float, present: Spread) -> Plane:
    """The plane with only those bins that may meet the median or the MAD at some angle of the arc.

    Each projection stays within its `reach` of where it is now. Suppose that the median moves by `slack` at most. Then
    a deviation moves by its reach and the slack, and the MAD by about twice the slack. Four counts prove both bounds:
    fewer than half of the bins can get past either end of either. Where they do not, every bin is kept.
    """
    if arc > _NARROW_ARC:
        return Plane(along, across, 0, 0)
    bins = len(along)
    sine = np.sin(arc)
    shrinkage = 1 - np.cos(arc)
    reach = np.empty(bins)
    total_reach = 0.0
    for i in range(bins):
        reach[i] = sine * abs(across[i]) + shrinkage * abs(along[i])
        total_reach += reach[i]
    slack = (_SLACK_REACHES * total_reach + _SLACK_MADS * present.mad) / bins + _ROUNDING

    # The four counts: the bins that may get below or above the median's bounds, and inside or outside the MAD's.
    # A bin is *clear* if it stays on its side of both the median and the MAD. It then only adds to the surpluses.
    may_be_lower = 0
    may_be_higher = 0
    may_be_nearer = 0
    may_be_further = 0
    median_surplus = 0
    mad_surplus = 0
    needed = np.empty(bins, np.int64)
    for i in range(bins):
        offset = along[i] - present.median
        past_mad = abs(offset) - present.mad
        may_be_lower += offset - reach[i] < -slack
        may_be_higher += offset + reach[i] > slack
        may_be_nearer += past_mad - reach[i] < -slack
        may_be_further += past_mad + reach[i] > slack
        margin = reach[i] + _ROUNDING
        clear = (abs(offset) > margin + slack) & (abs(past_mad) > margin + 3 * slack)
        needed[i] = 1 - clear
        median_surplus += (clear & (offset > 0)) - (clear & (offset < 0))
        mad_surplus += (clear & (past_mad > 0)) - (clear & (past_mad < 0))
    if 2 * max(may_be_lower, may_be_higher, may_be_nearer, may_be_further) >= bins:
        return Plane(along, across, 0, 0)

    kept = np.empty(bins, np.uint32)
    count = 0
    for i in range(bins):
        kept[np.uint64(count)] = i  # The next bin overwrites one that is not needed, which saves a branch.
        count += needed[i]
    return Plane(along[kept[:count]], across[kept[:count]], median_surplus, mad_surplus)


@kernel
def _median(values: Ints, guess: int, gap: float, surplus: int) -> int:
    """The median, rounded down, found by counting the values up to a cut and moving the cut.

    Args:
        values: Values far from the median may be left out.
        guess: The first cut.
        gap: The likely distance between neighbouring values near the median.
        surplus: How many more of the values that are left out lie above the median than below it.
    """
    low = -_BEYOND_ALL
    high = _BEYOND_ALL
    cut = guess
    previous_excess = 0
    while low < high:
        count = 0
        below = -_BEYOND_ALL
        above = _BEYOND_ALL
        for i in range(len(values)):
            value = values[i]
            count += value <= cut
            below = max(below, value if value <= cut else -_BEYOND_ALL)
            above = min(above, _BEYOND_ALL if value <= cut else value)

        excess = len(values) + surplus - 2 * count  # How many more values lie above the cut than up to it.
        if excess == 0:
            return (below + above) // 2
        if excess == 1:
            return above
        if excess == -1:
            return below

        # Take longer steps after falling short, and shorter ones after passing the median.
        if excess * previous_excess > 0:
            gap *= 1.5
        elif excess * previous_excess < 0:
            gap *= 0.5
        previous_excess = excess
        if excess > 0:
            low = above
            cut = low + int((excess / 2 - 1) * gap)
        else:
            high = below
            cut = high - 1 + int((excess / 2 + 1) * gap)
        if not low <= cut < high:
            cut = (low + high) // 2
    return low
