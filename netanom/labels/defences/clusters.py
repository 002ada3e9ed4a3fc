"""The clusters within each class, and how each one compares with the rest of the table when it is held out whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import ward
from scipy.spatial.distance import pdist, squareform

from netanom.core.arrays import Floats, Ints
from netanom.labels.models.ridge import squared_norms

LEAST_SHARE, MOST_SHARE, MOST_OF_CLASS = 0.01, 0.2, 0.45
"""A cluster has this share of all rows, at least and at most, and at most `MOST_OF_CLASS` of its class."""


@dataclass(frozen=True, eq=False)
class Cluster:
    """Three or more rows of one class that lie together."""

    rows: Ints
    leads: Floats
    """For each row, by how much a linear model that is fitted without the cluster prefers another class to its label.
    An ordinary row scores about -1 under its true label, and 1 under a wrong one."""
    local_lead: float
    """The mean lead under a kernel model, for which a part of a larger cluster is predicted by the other parts."""
    remoteness: float
    """The distance from the cluster to the nearest other rows, over the usual distance between any two rows."""
    repetition: float
    """1 for copies of one row, falling to 0 at half of the usual spacing. Always 0 where near copies are common."""
    is_apart: bool
    """Whether the nearest other rows are clearly farther off than a row's nearest neighbours usually are."""
    is_beside_removed: bool
    """Whether rows that were removed are about as near to it as any others."""
    is_island: bool
    """Whether its rows are spread as real rows are, in values and in ranks alike, with empty space all round."""

    @property
    def lead(self) -> float:
        return float(self.leads.mean())


class ClusteredRows:
    """A few hundred rows, in the views by rank and by range (rows, features), with their labels `y`.

    Distances by rank add up absolute differences. An optimiser moves nearly every feature a little, and a real family
    differs in a few, so this finds the first remote and the second near.
    """

    def __init__(self, ranks: Floats, ranges: Floats, y: Ints) -> None:
        self.y, self.kept = y, np.ones(len(y), bool)
        self.by_rank, self.by_range = squareform(pdist(ranks, "cityblock")), _distances(ranges)
        by_both = np.hypot(_distances(ranks), self.by_range)
        self.candidates = list(_ward_clusters(by_both, y))
        self.linear = _HeldOutRidge(ranks.astype(float) @ ranks.T + 1, len(y) / 100, y)
        self.local = _HeldOutRidge(np.exp(-(by_both**2) / 4) + 0.1, 0.3, y)
        # A flood of near copies says nothing of how far apart rows usually are, so it sets no scale.
        self.is_flood = np.quantile(self.by_rank, MOST_SHARE, axis=1) < 0.1 * self.by_rank.mean(axis=1)
        self.is_flood &= np.count_nonzero(~self.is_flood) > 3
        others = np.ix_(~self.is_flood, ~self.is_flood)
        self.spacing = np.array([_neighbour(self.by_rank[others], 2), _neighbour(self.by_range[others], 2)]) + 1e-6
        # Traffic is like this: floods and scans are near copies, and wide gaps between clusters are the rule.
        self.is_clumped = _neighbour(self.by_rank, 2) < 0.35 * _neighbour(self.by_rank, len(y) // 4) + 1e-6

    def remove(self, rows: Ints) -> None:
        """Leave these rows out of every later comparison."""
        self.kept[rows] = False
        self.linear.remove(rows)
        self.local.remove(rows)

    def clusters(self) -> Iterator[Cluster]:
        """Every cluster, at every scale, but those whose label the other rows predict well."""
        leads_alone, mean_distance = self.linear.leads_alone(), self.by_rank[:, self.kept].mean(axis=1)
        usual = np.median(mean_distance[self.kept & ~self.is_flood])
        for rows in self.candidates:
            rows, outside = rows[self.kept[rows]], self.kept.copy()
            outside[rows] = False
            if len(rows) < 3 or not (peers := outside & (self.y == self.y[rows[0]])).any():
                continue
            # Where a whole class is hard to predict or widely scattered, that is not held against its clusters.
            leads = self.linear.leads(rows) - max(0, np.median(leads_alone[peers]))
            if leads.mean() > (0 if self.is_clumped else -0.5):
                yield self._measured(rows, outside, leads, max(usual, np.median(mean_distance[peers])) + 1e-6)

    def _measured(self, rows: Ints, outside: np.ndarray, leads: Floats, usual_distance: float) -> Cluster:
        by_rank, by_range = self.by_rank[rows], self.by_range[rows]
        spread = np.array([_neighbour(by_rank[:, rows], 2), _neighbour(by_range[:, rows], 2)]) / self.spacing
        gap = np.array([_neighbour(by_rank[:, outside], 1), _neighbour(by_range[:, outside], 1)]) / self.spacing
        # Poison often comes as two clusters side by side, with different labels. Look past one of the same size.
        beyond = 1 if self.is_clumped else min(len(rows) + 1, outside.sum() - 1)
        repetition = 0 if self.is_clumped else max(0, 1 - 2 * spread[1])
        to_removed = np.inf if self.kept.all() else _neighbour(by_rank[:, ~self.kept], 0)
        return Cluster(
            rows,
            leads,
            local_lead=float(self.local.leads(rows).mean()),
            remoteness=_neighbour(by_rank[:, outside], beyond) / usual_distance,
            repetition=repetition,
            is_apart=bool(gap[0] > 1.4),
            is_beside_removed=bool(to_removed < 1.1 * gap[0] * self.spacing[0]),
            is_island=bool(gap[1] > 1.8 * spread[1] and 0.2 < spread[1] < 3 and spread[0] < 1.5 * spread[1]),
        )


class _HeldOutRidge:
    """Ridge regression on one-hot labels, for which leaving out any set of rows has a closed form."""

    def __init__(self, kernel: Floats, penalty: float, y: Ints) -> None:
        self.targets = (y[:, None] == np.unique(y)).astype(float)
        self.inverse = np.linalg.inv(kernel + penalty * np.eye(len(y)))
        self.duals = self.inverse @ self.targets

    def remove(self, rows: Ints) -> None:
        self.inverse -= self.inverse[:, rows] @ np.linalg.solve(self.inverse[np.ix_(rows, rows)], self.inverse[rows])
        self.duals = self.inverse @ self.targets

    def leads(self, rows: Ints) -> Floats:
        """For each of `rows`, the best other class's support less its label's, from a fit without all of them."""
        return _leads(self.targets[rows], np.linalg.solve(self.inverse[np.ix_(rows, rows)], self.duals[rows]))

    def leads_alone(self) -> Floats:
        """The same for every row, from a fit without that row alone."""
        return _leads(self.targets, self.duals / np.maximum(self.inverse.diagonal(), 1e-12)[:, None])


def _leads(targets: Floats, residuals: Floats) -> Floats:
    support = targets - residuals
    return np.where(targets, -np.inf, support).max(axis=1) - np.vecdot(support, targets)


def _neighbour(distances: Floats, place: int) -> float:
    """The median over rows of the distance at this `place`, from 0, in rising order."""
    return float(np.sort(np.partition(distances, place)[:, place])[(len(distances) - 1) // 2])


def _distances(view: Floats) -> Floats:
    view = view.astype(float)
    norms = squared_norms(view)
    return np.sqrt(np.maximum(norms[:, None] + norms - 2 * view @ view.T, 0))


def _ward_clusters(distances: Floats, y: Ints) -> Iterator[Ints]:
    """The rows under each node, of a fitting size, in each class's tree by Ward's method."""
    for label in np.flatnonzero(np.bincount(y) * MOST_OF_CLASS >= 3):
        rows = np.flatnonzero(y == label)
        members = [[row] for row in rows]
        for one, other in ward(squareform(distances[np.ix_(rows, rows)], checks=False))[:, :2].astype(int):
            members.append(members[one] + members[other])
            if LEAST_SHARE * len(y) <= len(members[-1]) <= min(MOST_OF_CLASS * len(rows), MOST_SHARE * len(y)):
                yield np.array(members[-1])
