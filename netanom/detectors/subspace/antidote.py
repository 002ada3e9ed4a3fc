"""ANTIDOTE, the robust subspace detector of Rubinstein et al. (IMC 2009)."""

from typing import Literal

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.subspace.base import Subspace

ANGLES = 25
"""The angles that PCA-GRID tries in each plane."""
HALVINGS = 10
"""How often it halves the arc that they lie on."""


@dataclass(kw_only=True)
class Antidote(Subspace):
    """PCA with medians in place of means: rare chaff, however heavy, cannot turn the subspace.

    The centre is the spatial median, the components are the directions of largest MAD, and the threshold
    comes from the median and MAD of the training scores. Chaff in a large share of the bins moves all three.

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
    """A Laplace law fitted to the training scores by median and MAD, or Jackson and Mudholkar's Q."""

    def _subspace(self, loads: Floats) -> tuple[Floats, Floats]:
        centre = spatial_median(loads)
        return centre, pca_grid(loads - centre, self.components)


def spatial_median(points: Floats) -> Floats:
    """The point with the least total distance from the rows of `points`.

    This is Weiszfeld's iteration, with Vardi and Zhang's step for a centre that lands on one of the points.

    >>> spatial_median(np.array([[0.0, 0.0], [1.0, 1.0], [90.0, 90.0]])).round(6).tolist()
    [1.0, 1.0]
    """
    from netanom.detectors.subspace.antidote_kernels import pull

    rows = np.ascontiguousarray(points.T, dtype=float)
    centre = rows.mean(axis=1)
    for _ in range(1000):
        distances, total = pull(rows, centre)
        apart, strength = distances[distances > 0], np.sqrt(total @ total)
        held = len(distances) - len(apart)
        if strength <= held + 1e-9 * len(distances):
            break
        step = total * (1 - held / strength) / (1 / apart).sum()
        centre += step
        if step @ step < 1e-28 * (centre @ centre):
            break
    return centre


def pca_grid(centred: Floats, count: int) -> Floats:
    """`count` x links: the direction of largest MAD, then the one at right angles to it, and so on.

    This is the GRID algorithm of Croux, Filzmoser and Oliveira (2007). The largest entry of each is positive.
    """
    from netanom.detectors.subspace.antidote_kernels import FURTHEST, mads, reflect, widest_direction

    # A MAD does not ask how far out an absurd bin lies, and the kernels' integers have no room for it.
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    furthest = min(lengths.max(), 1e4 * np.median(lengths) or np.inf) or 1.0
    rows = np.multiply(centred.T, FURTHEST / np.maximum(lengths, furthest), order="C")
    components, mirrors = np.zeros((count, len(rows))), []
    axes = np.arange(len(rows))
    for component in components:
        axes = axes[np.argsort(-mads(rows)[axes], kind="stable")]
        direction = widest_direction(rows, axes, ANGLES, HALVINGS)
        # A reflection lays the direction on the first axis, which then drops out of the search.
        component[axes[0]] = 1.0
        mirror = component - direction
        mirrors.append(mirror / (np.linalg.norm(mirror) or 1.0))
        reflect(rows, mirrors[-1])
        axes = axes[1:]
    for mirror in reversed(mirrors):
        components -= 2 * np.outer(components @ mirror, mirror)
    return components * np.sign(components[np.arange(count), np.abs(components).argmax(axis=1)])[:, None]
