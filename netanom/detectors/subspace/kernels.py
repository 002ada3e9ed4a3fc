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
    """Fill in |Pz|^2, z'Pa and |Pa|^2 for each world, where P projects on its residual space.

    z is a column of `centred` (links x bins) less the world's shift, and a its direction. `lengths` holds the
    squared length of each column, and `projections` the product of all worlds' components with them.
    """
    worlds, count, links = components.shape
    bins = len(lengths)
    for world in range(worlds):
        shift, direction = shifts[world], directions[world]
        square, product = clean[world], cross[world]
        shift_length = overlap = outside = 0.0
        for link in range(links):
            shift_length += shift[link] ** 2
            overlap += shift[link] * direction[link]
            outside += direction[link] ** 2
        for t in range(bins):
            square[t] = lengths[t] + shift_length
            product[t] = -overlap
        for link in range(links):
            weight, share, row = 2 * shift[link], direction[link], centred[link]
            if weight != 0 or share != 0:
                for t in range(bins):
                    square[t] -= weight * row[t]
                    product[t] += share * row[t]
        for k in range(count):
            offset = along = 0.0
            for link in range(links):
                offset += components[world, k, link] * shift[link]
                along += components[world, k, link] * direction[link]
            outside -= along**2
            row = projections[world * count + k]
            for t in range(bins):
                coordinate = row[t] - offset
                square[t] -= coordinate**2
                product[t] -= coordinate * along
        curvature[world] = np.maximum(outside, 0.0)


@kernel
def quadratic(clean: Floats, cross: Floats, curvature: Floats, added: Floats, scores: Floats) -> None:
    """Fill in the scores with `added` on each flow; a single row of it serves every world."""
    for world in range(len(clean)):
        series, bend = added[world % len(added)], curvature[world]
        square, product, score = clean[world], cross[world], scores[world]
        for t in range(len(series)):
            score[t] = square[t] + series[t] * (2 * product[t] + series[t] * bend)
