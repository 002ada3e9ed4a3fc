"""The loops over targets and bins behind `scorer`, which defines z, a, P and the three coefficients."""

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.kernels import kernel


@kernel
def fill_coefficients(
    loads: Floats,
    squared_lengths: Floats,
    length_weights: Floats,
    direction_weights: Floats,
    coordinates: Floats,
    direction_coordinates: Floats,
    clean: Floats,
    cross: Floats,
) -> None:
    """Work out |Pz|^2 and z'Pa, as |z|^2 and z'a less their parts within the normal subspace.

    Args:
        loads: (Links + 1) x bins: the loads less a common origin, and a row of ones.
        squared_lengths: For each bin, the squared length of those loads.
        length_weights: Targets x (links + 1): the weights of `loads` that turn `squared_lengths` into |z|^2.
        direction_weights: Targets x (links + 1): the weights of `loads` that give z'a.
        coordinates: Targets x components x bins: those of z in the normal subspace.
        direction_coordinates: Targets x components: those of a.
        clean: Targets x bins, filled in with |Pz|^2.
        cross: Targets x bins, filled in with z'Pa.
    """
    targets, count, bins = coordinates.shape
    for target in range(targets):
        own_clean = clean[target]
        own_cross = cross[target]
        for t in range(bins):
            own_clean[t] = squared_lengths[t]
            own_cross[t] = 0.0
        for link in range(len(loads)):
            length_weight = length_weights[target, link]
            direction_weight = direction_weights[target, link]
            if length_weight == 0 and direction_weight == 0:  # Most links are off the target's path.
                continue
            for t in range(bins):
                load = loads[link, t]
                own_clean[t] += length_weight * load
                own_cross[t] += direction_weight * load
        for k in range(count):
            direction_coordinate = direction_coordinates[target, k]
            for t in range(bins):
                coordinate = coordinates[target, k, t]
                own_clean[t] -= coordinate * coordinate
                own_cross[t] -= coordinate * direction_coordinate


@kernel
def fill_scores(clean: Floats, cross: Floats, curvatures: Floats, added: Floats, scores: Floats) -> None:
    """Fill in `scores` (targets x bins) with `added` Mbit/s on each target. A single row of it serves every target."""
    for target in range(len(clean)):
        rates = added[target % len(added)]
        curvature = curvatures[target]
        for t in range(len(rates)):
            scores[target, t] = clean[target, t] + rates[t] * (2 * cross[target, t] + rates[t] * curvature)


@kernel
def lower_to_largest_root(scores: Floats, cross: Floats, curvatures: Floats, thresholds: Floats, rates: Floats) -> None:
    """Lower each of `rates` (targets x bins) to the largest rate whose score is at most the threshold, or to NaN."""
    for target in range(len(scores)):
        curvature = curvatures[target]
        threshold = thresholds[target]
        for t in range(scores.shape[1]):
            slack = threshold - scores[target, t]
            slope = cross[target, t]
            wanted = rates[target, t]
            # The larger root of curvature x^2 + 2 slope x = slack, in the form that subtracts no similar numbers.
            radical = np.sqrt(slope * slope + curvature * slack)
            root = slack / (radical + slope) if slope > 0 else (radical - slope) / curvature
            if wanted * (2 * slope + wanted * curvature) <= slack:
                rate = wanted
            elif 0 <= root < wanted:
                rate = root
            else:
                rate = np.nan
            rates[target, t] = rate
