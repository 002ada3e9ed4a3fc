"""Compiled loops behind the scores of subspace detectors."""

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.kernels import kernel


@kernel
def expand_scores(
    centred: Floats,
    lengths: Floats,
    projections: Floats,
    components: Floats,
    shifts: Floats,
    directions: Floats,
    clean: Floats,
    cross: Floats,
    curvature: Floats,
) -> None:
    """Fill in |Pz|^2, z'Pa and |Pa|^2 for each target, where P projects on its residual space.

    z is a column of `centred` (links x bins) less the target's shift, and a its direction. `lengths` holds the
    squared length of each column, and `projections` the product of each target's components with them, and
    perhaps in a last row that of its shift.
    """
    targets, count, links = components.shape
    bins, has_shifts = len(lengths), projections.shape[1] > count
    for target in range(targets):
        shift, direction = shifts[target], directions[target]
        square, product = clean[target], cross[target]
        shift_length = overlap = outside = 0.0
        for link in range(links):
            shift_length += shift[link] ** 2
            overlap += shift[link] * direction[link]
            outside += direction[link] ** 2
        last = projections[target, -1]
        for t in range(bins):
            square[t] = lengths[t] + shift_length - 2 * has_shifts * last[t]
            product[t] = -overlap
        for link in range(links):
            weight, share, row = 0.0 if has_shifts else 2 * shift[link], direction[link], centred[link]
            if weight != 0 or share != 0:
                for t in range(bins):
                    square[t] -= weight * row[t]
                    product[t] += share * row[t]
        for k in range(count):
            offset = along = 0.0
            for link in range(links):
                offset += components[target, k, link] * shift[link]
                along += components[target, k, link] * direction[link]
            outside -= along**2
            row = projections[target, k]
            for t in range(bins):
                coordinate = row[t] - offset
                square[t] -= coordinate**2
                product[t] -= coordinate * along
        curvature[target] = np.maximum(outside, 0.0)


@kernel
def quadratic(clean: Floats, cross: Floats, curvature: Floats, added: Floats, scores: Floats) -> None:
    """Fill in the scores with `added` on each flow; a single row of it serves every target."""
    for target in range(len(clean)):
        series, bend = added[target % len(added)], curvature[target]
        square, product, score = clean[target], cross[target], scores[target]
        for t in range(len(series)):
            score[t] = square[t] + series[t] * (2 * product[t] + series[t] * bend)


@kernel
def largest_root(scores: Floats, cross: Floats, curvature: Floats, thresholds: Floats, rates: Floats) -> None:
    """Lower each of `rates` to the largest x with score + 2 x cross + x^2 curvature at most the threshold, or NaN."""
    for target in range(len(scores)):
        bend, threshold = curvature[target], thresholds[target]
        score, product, rate = scores[target], cross[target], rates[target]
        for t in range(len(rate)):
            slack, slope, wanted = threshold - score[t], product[t], rate[t]
            root = np.sqrt(slope * slope + bend * slack)
            top = slack / (root + slope) if slope > 0 else (root - slope) / bend  # Whichever does not cancel.
            passes = wanted * (2 * slope + wanted * bend) <= slack
            rate[t] = wanted if passes else top if 0 <= top < wanted else np.nan
