"""The compiled loops over targets and bins behind `scorer.py`, which give a subspace detector's scores under a flood.

Let z be a bin's loads less the mean, a the target's direction, and P the projection that removes the normal subspace.
With x Mbit/s more on the target, the score is

    |P(z + xa)|^2 = clean + 2 x cross + x^2 curvature,   where clean = |Pz|^2, cross = z'Pa and curvature = |Pa|^2.
"""

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.kernels import kernel


@kernel
def fill_coefficients(
    loads: Floats,
    squared_lengths: Floats,
    shifts: Floats,
    directions: Floats,
    loads_inside: Floats,
    shifts_inside: Floats,
    directions_inside: Floats,
    clean: Floats,
    cross: Floats,
) -> None:
    """Work out |Pz|^2 and z'Pa, as |z|^2 and z'a less their parts inside the normal subspace.

    Args:
        loads: Links x bins, less an origin that all targets share. A target's z is a column of it less its shift.
        squared_lengths: The squared length of each column of `loads`.
        shifts: Targets x links: each target's mean, less the origin.
        directions: Targets x links: each target's a.
        loads_inside: Targets x components x bins: the coordinates of `loads` in each target's normal subspace.
        shifts_inside: Targets x components: those of its shift.
        directions_inside: Targets x components: those of its direction.
        clean: Targets x bins, filled in with |Pz|^2.
        cross: Targets x bins, filled in with z'Pa.
    """
    targets, count, bins = loads_inside.shape
    for target in range(targets):
        own_clean = clean[target]
        own_cross = cross[target]
        for t in range(bins):
            own_clean[t] = squared_lengths[t]
            own_cross[t] = 0.0
        for link in range(len(loads)):
            shift = shifts[target, link]
            direction = directions[target, link]
            if shift == 0 and direction == 0:  # Most links are off the target's path.
                continue
            for t in range(bins):
                load = loads[link, t]
                own_clean[t] += shift * (shift - 2 * load)
                own_cross[t] += direction * (load - shift)
        for k in range(count):
            shift = shifts_inside[target, k]
            direction = directions_inside[target, k]
            for t in range(bins):
                coordinate = loads_inside[target, k, t] - shift
                own_clean[t] -= coordinate * coordinate
                own_cross[t] -= coordinate * direction


@kernel
def fill_scores(clean: Floats, cross: Floats, curvatures: Floats, added: Floats, scores: Floats) -> None:
    """Fill in the scores with traffic added on each target. A score is a quadratic in the added rate.

    Args:
        clean: The scores without added traffic, as targets x bins.
        cross: The coefficients of 2 x rate, as targets x bins.
        curvatures: Each target's coefficient of the squared rate.
        added: The rate in Mbit/s, as targets x bins. A single row serves every target.
        scores: The output, as targets x bins.
    """
    for target in range(len(clean)):
        rates = added[target % len(added)]
        curvature = curvatures[target]
        for t in range(len(rates)):
            scores[target, t] = clean[target, t] + rates[t] * (2 * cross[target, t] + rates[t] * curvature)


@kernel
def lower_to_largest_root(scores: Floats, cross: Floats, curvatures: Floats, thresholds: Floats, rates: Floats) -> None:
    """Lower each rate to the largest whose score is at most the threshold, or to NaN if there is none.

    Args:
        scores: The scores without added traffic, as targets x bins.
        cross: As for `fill_scores`.
        curvatures: As for `fill_scores`.
        thresholds: Each target's threshold.
        rates: The wanted rates in Mbit/s, as targets x bins. They are changed in place.
    """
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
