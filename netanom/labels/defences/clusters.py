"""Finds poison that comes in clusters. Such rows predict each other's label, so no check of single rows finds them.

Each cluster within a class is held out whole, and measured in two ways: how far it lies from all other rows, and how
strongly a linear model of the other rows prefers another class. A real but rare family of rows can be remote, or
resemble another class, but is seldom both. Optimised poison is both, because that is what moves a model most.

This is step 2 of `cross_check.py`. A *family* is a real subgroup of a class, such as one rare kind of intrusion. The
two measures are a cluster's *remoteness* and its *margin*, and its *suspicion* combines them (see `HeldOutCluster`).
Its *gap* is its distance to the rows outside it, and its *spread* the distance between neighbours inside it.

The thresholds were set on the paper's datasets and on samples of two intrusion tables. They were then varied on the
development tables that docs/label-defences.md lists, and a rule stayed only if the errors there rose without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import ward
from scipy.spatial.distance import pdist, squareform

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels.defences.ranks import RankedRows, squared_distances
from netanom.labels.defences.verdict import UndecidedGroup

SAMPLE_ROWS = 600
"""Clusters are sought among this many rows, which bounds the work. Every other row goes with the nearest of them."""
MIN_SAMPLE_ROWS = 20
"""A smaller table has no clusters to speak of."""
MIN_ROWS = 3
MIN_SHARE = 0.01
MAX_SHARE = 0.2
MAX_SHARE_OF_CLASS = 0.45
"""The sizes of the clusters that are examined. Smaller ones are left to the check of single rows. A larger one may be
most of its class, and then nothing is left to contradict it. These limits are round numbers that were not varied."""
MIN_EXAMINED_MARGIN = -0.75
"""A cluster with a lower mean margin is predicted nearly as well as ordinary rows. To skip it saves time."""
MAX_POISON_SHARE = 0.3
"""The search ends once it has set aside this share of the rows."""

POISON_SUSPICION = 1.4
"""An isolated cluster with more suspicion is poison. At 1.3 real families were flagged; at 1.6 more poison passed."""
DOUBT_SUSPICION = 1.15
"""With more suspicion, an isolated cluster is poison if it lies next to poison, and is otherwise listed."""
MIN_POISON_MARGIN = 0.4
MAX_REAL_REMOTENESS = 2.0
"""A cluster is poison only if it exceeds one of these. Real families often lie far off with a low margin. The attack
`cluster` learns to keep the margin low too, but on images it then needs rows that are more remote than this."""
MIN_ISOLATION = 1.4
"""A cluster is isolated if its gap is this many times its spread. Rows in the tail of a class are not."""
FAMILY_ROWS = 12
"""A cluster with this many rows in the whole table may be a real family. A smaller one cannot vouch for itself."""
CONTRADICTED_MARGIN = 0.6
"""A small cluster with a larger mean margin is not trained on. 0.5 lost clean rows, and 0.85 kept poison."""
WRONG_MARGIN = 1.0
"""The rows of such a cluster are poison above this margin, which is that of an ordinary row under a wrong label."""
FAMILY_MARGIN = 0.9
"""Small clusters in a family with a larger mean margin are not judged alone. 1.2 broke up rare attacks."""
LISTED_MARGIN = 1.2
"""A family with a larger mean margin is listed. At 0.9, common kinds of traffic were listed too."""

UNDECIDED_REASON = (
    "The rest of the table predicts another label for these rows, as it would for poison; "
    "but they agree with each other, as a rare family would."
)


@dataclass(frozen=True, eq=False)
class ClusterFindings:
    """What the clusters of a table show. The masks have an entry for each of its rows."""

    poison: Bools
    """True at the rows to flag."""
    trainable: Bools
    """True at the rows that models may train on: those in no cluster that is poison, or small and contradicted."""
    undecided: tuple[UndecidedGroup, ...] = ()


@dataclass(frozen=True, eq=False)
class HeldOutCluster:
    """Rows of one class that lie together, as they look when they are held out."""

    rows: Ints
    """Their positions in the sample."""
    margins: Floats
    """For each row, by how much the linear model prefers another class to its label. An ordinary row scores about -1
    under its true label, and 1 under a wrong one."""
    remoteness: float
    """Its distance from the other rows, and more if it consists of near copies, over the mean distance between rows."""
    is_isolated: bool
    is_next_to_removed: bool
    """Whether rows that were set aside earlier are about as near to it as any others."""

    @property
    def margin(self) -> float:
        """The mean of its rows' margins."""
        return float(self.margins.mean())

    @property
    def suspicion(self) -> float:
        """About 0 for an ordinary cluster, about 1 for a real but odd family, and 1.5 or more for optimised poison."""
        return self.remoteness + self.margin / 2

    @property
    def is_poison(self) -> bool:
        """Whether it is isolated and suspect enough. Poison often comes as two clusters side by side."""
        threshold = DOUBT_SUSPICION if self.is_next_to_removed else POISON_SUSPICION
        may_be_real = self.margin <= MIN_POISON_MARGIN and self.remoteness <= MAX_REAL_REMOTENESS
        return self.is_isolated and self.suspicion > threshold and not may_be_real


def find_poisoned_clusters(ranked: RankedRows, y: Ints, order: Ints) -> ClusterFindings:
    """Set aside the most suspect cluster, and look again, until none is left.

    Args:
        ranked: The table's features.
        y: Each row's class number.
        order: All rows, shuffled. The first of them are the sample.
    """
    sample = order[:SAMPLE_ROWS]
    if len(sample) < MIN_SAMPLE_ROWS or len(np.unique(y[sample])) < 2:
        return ClusterFindings(poison=np.zeros(len(y), bool), trainable=np.ones(len(y), bool))
    search = _ClusterSearch(ranked[sample], y[sample])
    # The least size of a family, scaled from the whole table to the sample.
    family_rows = FAMILY_ROWS * len(sample) / len(y)
    poison = np.zeros(len(sample), bool)
    while search.kept.mean() >= 1 - MAX_POISON_SHARE:
        clusters = search.clusters()
        poisoned = [cluster for cluster in clusters if cluster.is_poison]
        contradicted = _small_and_contradicted(clusters, family_rows)
        if poisoned:
            worst = poisoned[0]
            poison[worst.rows] = True
        elif contradicted:
            worst = contradicted[0]
            poison[worst.rows] = worst.margins > WRONG_MARGIN
        else:
            break
        search.kept[worst.rows] = False

    families = _undecided_families(clusters, family_rows, available=search.kept.copy())
    # Carry the findings from the sample to the whole table: a row goes with the nearest sampled row of its class.
    is_marked = ~search.kept
    for rows in families:
        is_marked[rows] = True
    nearest = _nearest_in_sample(ranked, y, order, labels=y[sample[is_marked]])
    family_masks = [np.isin(nearest, rows) for rows in families]
    return ClusterFindings(
        poison=np.isin(nearest, np.flatnonzero(poison)),
        trainable=~np.isin(nearest, np.flatnonzero(~search.kept)),
        undecided=tuple(UndecidedGroup(np.flatnonzero(mask), UNDECIDED_REASON) for mask in family_masks),
    )


def _small_and_contradicted(clusters: list[HeldOutCluster], family_rows: float) -> list[HeldOutCluster]:
    """The clusters that are too small to be a family or to lie within one, and whose label the model contradicts."""
    in_families: set[int] = set()
    for cluster in clusters:
        if len(cluster.rows) >= family_rows and cluster.margin > FAMILY_MARGIN:
            in_families.update(cluster.rows)
    small = [cluster for cluster in clusters if len(cluster.rows) < family_rows]
    contradicted = [cluster for cluster in small if cluster.margin > CONTRADICTED_MARGIN]
    return [cluster for cluster in contradicted if not in_families.issuperset(cluster.rows)]


def _undecided_families(clusters: list[HeldOutCluster], family_rows: float, available: Bools) -> list[Ints]:
    """The rows of each cluster that may be poison or a family. They are all `available`, and none is listed twice."""
    families = []
    for cluster in clusters:
        is_suspect = cluster.margin > LISTED_MARGIN or (cluster.is_isolated and cluster.suspicion > DOUBT_SUSPICION)
        if is_suspect and len(cluster.rows) >= family_rows and available[cluster.rows].all():
            available[cluster.rows] = False
            families.append(cluster.rows)
    return families


def _nearest_in_sample(ranked: RankedRows, y: Ints, order: Ints, labels: Ints) -> Ints:
    """For each row, the position in the sample of the nearest row with the same label.

    To save time, rows outside the sample get -1 unless their class is among `labels`.
    """
    sample = order[:SAMPLE_ROWS]
    others = np.sort(order[SAMPLE_ROWS:])
    nearest = np.full(len(y), -1)
    nearest[sample] = np.arange(len(sample))
    sample_ranks = ranked[sample]
    wanted = others[np.isin(y[others], labels)]
    for rows, ranks in ranked.blocks(wanted):
        has_same_label = y[rows, None] == y[sample]
        distances = np.where(has_same_label, squared_distances(ranks, sample_ranks), np.inf)
        nearest[rows] = distances.argmin(axis=1)
    return nearest


class _ClusterSearch:
    """The clusters of a sample, measured against the rows that are still `kept`.

    Distances add up absolute differences in rank. An optimiser moves nearly every feature a little, and a real family
    differs in a few. So by this distance poison is remote, and a family is near.
    """

    def __init__(self, ranks: Floats, y: Ints) -> None:
        self.ranks = ranks
        self.y = y
        self.kept = np.ones(len(y), bool)
        self.candidates = list(_ward_clusters(ranks, y))
        self.distances = squareform(pdist(ranks, "cityblock"))
        self.mean_distance = self.distances.mean() or 1
        self.usual_spread = _median_distance(self.distances, nth=3)

    def clusters(self) -> list[HeldOutCluster]:
        """The clusters of every size but those that the other rows predict well, the most suspect first."""
        model = HeldOutLinearModel(self.ranks, self.y, self.kept)
        # Where a whole class is hard to predict, as a rare one is, that is not held against its clusters.
        alone = model.margins_alone()
        class_margins = {label: max(0, np.median(alone[self.y == label])) for label in np.unique(self.y)}
        found = []
        for rows in self.candidates:
            rows = rows[self.kept[rows]]
            if len(rows) >= MIN_ROWS:
                label = self.y[rows[0]]
                margins = model.margins(rows) - class_margins[label]
                if margins.mean() > MIN_EXAMINED_MARGIN:
                    found.append(self._measure(rows, margins))
        return sorted(found, key=lambda cluster: -cluster.suspicion)

    def _measure(self, rows: Ints, margins: Floats) -> HeldOutCluster:
        """Measure how far the cluster of `rows` lies from the other kept rows, and how tight it is."""
        distances = self.distances[rows]
        outside = self.kept.copy()
        outside[rows] = False
        # Both look at the second nearest other row, so that one stray row decides nothing. Within the cluster that is
        # the third smallest distance, since a row's distance to itself comes first.
        gap = _median_distance(distances[:, outside], nth=2)
        spread = _median_distance(distances[:, rows], nth=3)
        # Near copies are as unnatural as a wide gap, but only to the extent that other rows lie apart.
        tightness = 2 * max(0, self.usual_spread - 2 * spread)
        gap_to_removed = np.inf
        if not self.kept.all():
            gap_to_removed = _median_distance(distances[:, ~self.kept], nth=1)
        return HeldOutCluster(
            rows,
            margins,
            remoteness=(gap + tightness) / self.mean_distance,
            is_isolated=gap > MIN_ISOLATION * spread,
            is_next_to_removed=gap_to_removed < 1.1 * gap,
        )


class HeldOutLinearModel:
    """Linear ridge regression on one-hot labels Y, for which leaving out any set of rows has a closed form.

    With K the matrix of the rows' inner products, A the inverse of K + penalty I, and the duals A Y, the residuals of a
    set S under the fit without S are inv(A[S, S]) (A Y)[S].

    Args:
        x: Features (rows, features), with a mean squared norm of about one.
        y: Each row's class number.
        kept: True at the rows to train on. The results mean nothing for other rows.
    """

    def __init__(self, x: Floats, y: Ints, kept: Bools) -> None:
        self.targets = (y[:, None] == np.unique(y)).astype(float)
        # The 1 is the intercept. A row that is not kept has no product with any other, so it predicts nothing.
        products = (x @ x.T + 1) * np.outer(kept, kept)
        penalty = len(y) / 100
        self.inverse = np.linalg.inv(products + penalty * np.eye(len(y)))
        self.duals = self.inverse @ self.targets

    def margins(self, rows: Ints) -> Floats:
        """For each of `rows`, the best other class's prediction less its label's, from a fit without all of them."""
        residuals = np.linalg.solve(self.inverse[np.ix_(rows, rows)], self.duals[rows])
        return _margins(self.targets[rows], residuals)

    def margins_alone(self) -> Floats:
        """The same for every row, from a fit without that row alone."""
        return _margins(self.targets, self.duals / self.inverse.diagonal()[:, None])


def _margins(targets: Floats, residuals: Floats) -> Floats:
    """Each row's best prediction for another class less that for its label. Both arguments are (rows, classes)."""
    predictions = targets - residuals
    best_other = np.where(targets, -np.inf, predictions).max(axis=1)
    return best_other - np.vecdot(predictions, targets)


def _median_distance(distances: Floats, nth: int) -> float:
    """The median, over the rows of `distances`, of each row's `nth` smallest entry, counted from 1."""
    nth_smallest = np.partition(distances, nth - 1)[:, nth - 1]
    return float(np.median(nth_smallest))


def _ward_clusters(ranks: Floats, y: Ints) -> Iterator[Ints]:
    """The rows under each node, of a fitting size, in each class's tree by Ward's method."""
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        max_rows = min(MAX_SHARE_OF_CLASS * len(rows), MAX_SHARE * len(y))
        if max_rows < MIN_ROWS:
            continue
        # Ward's method starts with each row as a cluster, and merges the two that add least variance, again and again.
        # SciPy lists the merges in order, and numbers each new cluster after those that exist already.
        nodes = [[row] for row in rows]
        linkage = ward(pdist(ranks[rows]))
        for left, right in linkage[:, :2].astype(int):
            merged = nodes[left] + nodes[right]
            nodes.append(merged)
            if MIN_SHARE * len(y) <= len(merged) <= max_rows:
                yield np.array(merged)
