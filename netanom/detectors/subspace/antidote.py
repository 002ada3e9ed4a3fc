"""ANTIDOTE, the robust subspace detector of Rubinstein et al. (IMC 2009).

It scores bins as `base.py` describes, and finds its components by PCA-GRID. That search turns a direction in one plane
at a time, to the angle on a grid at which the bins' projections have the largest median absolute deviation (MAD).
"""

from typing import Literal

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.subspace.base import Subspace, with_standard_signs

ANGLES = 25
"""How many angles PCA-GRID tries in each plane: the default of `PCAgrid` in R's pcaPP."""

HALVINGS = 10
"""How often PCA-GRID halves the arc that those angles lie on, as `PCAgrid` does by default."""

_MAX_WEISZFELD_STEPS = 1000
"""A safeguard, in case the iteration for the spatial median does not settle."""

_ABSURD_RATIO = 1e4
"""A bin is absurd if it lies this many times further from the centre than the median bin. It is a round number."""


@dataclass(kw_only=True)
class Antidote(Subspace):
    """PCA with medians in place of means: a few outlying bins, however far out, hardly turn the subspace.

    The centre is the spatial median, the components are the directions of largest median absolute deviation (MAD),
    and the threshold comes from the median and MAD of the training scores. Chaff in many of the bins still moves
    all three.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> routing = route(nx.cycle_graph("ABCDE").to_directed())
    >>> flows = np.random.default_rng(0).normal(100, 5, (500, 25))
    >>> flows[:, 7] += 80 * np.sin(np.arange(500) / 20)  # The one real pattern.
    >>> flows[::50, 2] += 5000  # Bursts that PCA would take for normal.
    >>> antidote = Antidote(components=1).fit(flows @ routing.matrix.T, routing)
    >>> bool((antidote.score(flows[::50] @ routing.matrix.T) > antidote.threshold_).all())
    True
    """

    threshold: Literal["q", "laplace"] = "laplace"
    """A Laplace distribution fitted to the training scores by median and MAD, or Jackson and Mudholkar's Q."""

    def _fit_subspace(self, loads: Floats) -> tuple[Floats, Floats]:
        centre = spatial_median(loads)
        return centre, pca_grid(loads - centre, self.components)


def spatial_median(points: Floats) -> Floats:
    """The point with the least total distance from the rows of `points`.

    This is Weiszfeld's iteration, with Vardi and Zhang's step for a centre that lands on one of the points.

    >>> spatial_median(np.array([[0.0, 0.0], [1.0, 1.0], [90.0, 90.0]])).round(6).tolist()
    [1.0, 1.0]
    """
    centre = points.mean(axis=0)
    offsets = np.empty(points.shape)
    for _ in range(_MAX_WEISZFELD_STEPS):
        np.subtract(points, centre, out=offsets)
        distances = np.sqrt(np.vecdot(offsets, offsets))
        weights = 1 / np.where(distances > 0, distances, np.inf)
        # Each point pulls with a force of 1, and each point at the centre holds it with a force of 1.
        pull = weights @ offsets
        pull_strength = np.linalg.norm(pull)
        points_at_centre = np.count_nonzero(distances == 0)
        if pull_strength <= points_at_centre + 1e-9 * len(points):
            break
        step = pull * (1 - points_at_centre / pull_strength) / weights.sum()
        centre += step
        if np.linalg.norm(step) < 1e-14 * np.linalg.norm(centre):
            break
    return centre


def pca_grid(centred: Floats, count: int) -> Floats:
    """The direction of largest MAD, then the one of largest MAD at right angles to it, and so on.

    This is the GRID algorithm of Croux, Filzmoser and Oliveira (2007).

    Args:
        centred: Bins x links, less their centre.
        count: How many directions to find.

    Returns:
        `count` x links, orthonormal. The largest entry of each direction is positive.
    """
    from netanom.detectors.subspace.fast.antidote_kernels import MAX_DISTANCE, spread_of, widest_direction

    # The kernel rounds projections to integers, so it needs the bins on a fixed scale. `rows` is axes x bins.
    rows = np.multiply(centred.T, _factors_to_fit(centred, radius=MAX_DISTANCE), order="C")
    components = np.zeros((count, len(rows)))
    axes = np.arange(len(rows))
    mirrors = []
    for component in components:
        # The search starts on the axis of largest MAD.
        mads = np.array([spread_of(rows[axis]).mad for axis in axes])
        axes = axes[np.argsort(-mads, kind="stable")]
        direction = widest_direction(rows, axes, ANGLES, HALVINGS)

        # A Householder reflection lays the direction on the first axis, which then drops out of the search.
        component[axes[0]] = 1.0
        mirror = component - direction / np.linalg.norm(direction)
        mirror /= np.linalg.norm(mirror) or 1.0  # It is zero if the direction lies on that axis already.
        rows -= np.outer(2 * mirror, mirror @ rows)
        mirrors.append(mirror)
        axes = axes[1:]

    # Each component is an axis of the reflected coordinates. Undoing the reflections gives it in terms of the links.
    for mirror in reversed(mirrors):
        components -= np.outer(components @ mirror, 2 * mirror)
    return with_standard_signs(components)


def _factors_to_fit(centred: Floats, radius: float) -> Floats:
    """For each bin, the factor that brings it within `radius` of the centre.

    All bins share one factor, except that an absurd bin is pulled in further, or the others would shrink to nothing.
    A MAD does not depend on how far out such a bin lies.
    """
    distances = np.sqrt(np.vecdot(centred, centred))
    farthest = distances.max()
    median = np.median(distances)
    if median > 0:
        farthest = min(farthest, _ABSURD_RATIO * median)
    if farthest == 0:
        farthest = 1.0
    return radius / np.maximum(distances, farthest)
