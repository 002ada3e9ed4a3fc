"""Which clusters are poison. Their rows predict each other's label, so no check of single rows finds them.

A real family can be remote, or resemble another class, but hardly both. Optimised poison is both, as that is what
moves a model most: it resembles the other class even more than the rows of that class do.
"""

from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Bools, Ints
from netanom.labels.defences.clusters import Cluster, ClusteredRows
from netanom.labels.defences.verdict import UndecidedGroup
from netanom.labels.defences.views import View
from netanom.labels.models.ridge import squared_norms

SAMPLE = 600
"""Clusters are sought among this many rows. Every other row goes with the nearest of them."""
POISON, BESIDE_POISON, UNDECIDED = 1.4, 1.15, 1.1
"""The suspicion above which a cluster is poison; is poison if it lies beside poison; or is listed."""
MOST_POISON = 0.3
"""The search ends once it has taken out this share of the rows."""
FAMILY_ROWS = 12
"""Fewer rows than this are too few to make the case for a family that the rest of the table contradicts."""
_CLEAN, _POISON, _DOUBTFUL, _LISTED = range(4)
_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Groups:
    poison: Bools
    """True at the rows to flag."""
    doubtful: Bools
    """True at the rows that must not vouch for each other: they are judged one by one, by models that lack them."""
    undecided: tuple[UndecidedGroup, ...] = ()
    is_clumped: bool = False
    """Whether the table consists of tight clusters, as traffic does."""


def suspicion(cluster: Cluster) -> float:
    """About 0 for an ordinary cluster, about 1 for a real but odd family, and 1.5 or more for optimised poison."""
    return cluster.remoteness + cluster.lead / 2 + cluster.repetition * min(1, cluster.lead + 0.5)


def judge_groups(ranks: View, ranges: View, y: Ints, order: Ints) -> Groups:
    """Take out the most suspect cluster, and look again, until none is left. `order` is the rows, shuffled."""
    sample = order[:SAMPLE]
    if len(sample) < 20 or np.ptp(y[sample]) == 0:
        return Groups(np.zeros(len(y), bool), np.zeros(len(y), bool))
    table, family_rows = ClusteredRows(ranks[sample], ranges[sample], y[sample]), FAMILY_ROWS * len(sample) / len(y)
    states = np.full(len(sample), _CLEAN)
    while True:
        clusters = sorted(table.clusters(), key=suspicion, reverse=True)
        families = [cluster for cluster in clusters if len(cluster.rows) >= family_rows]
        strong = [c for c in clusters if _is_poison(c, table.is_clumped or len(c.rows) < family_rows)]
        islands = [c for c in families if c.is_island and c.remoteness < 2 and not c.is_beside_removed]
        weak = [c for c in clusters if len(c.rows) < family_rows and _is_contradicted(c)]
        if table.kept.mean() < 1 - MOST_POISON:
            break
        if cluster := _first_outside(strong, islands):
            states[cluster.rows] = _POISON
        elif cluster := _first_outside(weak, [family for family in families if family.lead > 0.9]):
            states[cluster.rows] = np.where(cluster.leads > 1, _POISON, _DOUBTFUL)
        else:
            break
        table.remove(cluster.rows)
    reasons: list[str] = []
    for family in families:
        is_suspect = family.lead > 1.15 or (family.lead > 0.4 and suspicion(family) > UNDECIDED)
        if is_suspect and family.local_lead > 0 and (states[family.rows] == _CLEAN).all():
            states[family.rows] = _LISTED + len(reasons)
            reasons.append(_reason(family))
    states = _of_nearest(states, ranks, ranges, y, order)
    undecided = [UndecidedGroup(np.flatnonzero(states == _LISTED + at), reason) for at, reason in enumerate(reasons)]
    return Groups(states == _POISON, states == _DOUBTFUL, tuple(undecided), table.is_clumped)


def _is_poison(cluster: Cluster, may_be_near: bool) -> bool:
    """Among rows that are all far apart, such as images, a large real family can reach `POISON` too, if it is near."""
    if cluster.repetition:
        return suspicion(cluster) > POISON
    if cluster.is_beside_removed:
        return cluster.is_apart and suspicion(cluster) > BESIDE_POISON
    return cluster.is_apart and suspicion(cluster) > POISON and (may_be_near or cluster.remoteness > 1.1)


def _is_contradicted(cluster: Cluster) -> bool:
    """Each further row that bears the label out takes a stronger prediction to overrule."""
    return cluster.local_lead > 0.3 and cluster.lead > 0.4 + len(cluster.rows) / 30


def _first_outside(clusters: list[Cluster], others: list[Cluster]) -> Cluster | None:
    """The first of `clusters` that is not a part of the `others`."""
    theirs = {row for other in others for row in other.rows.tolist()}
    return next((cluster for cluster in clusters if not theirs.issuperset(cluster.rows.tolist())), None)


def _reason(family: Cluster) -> str:
    defence = "form a cluster of their own, as dense as real rows are" if family.is_island else "lie near other rows"
    return (
        "The rest of the table predicts another label for these rows, as it would for poison; "
        f"but they agree with each other and {defence}, as a rare family would."
    )


def _of_nearest(states: Ints, ranks: View, ranges: View, y: Ints, order: Ints) -> Ints:
    """Each row's state: that of the nearest row in the sample, if the two have the same label."""
    sample, others = order[:SAMPLE], np.sort(order[SAMPLE:])
    others = others[np.isin(y[others], y[sample][states != _CLEAN])]
    found, marks = np.full(len(y), _CLEAN), np.hstack([ranks[sample], ranges[sample]])
    found[sample] = states
    for start in range(0, len(others), _BLOCK):
        rows = others[start : start + _BLOCK]
        nearest = (np.hstack([ranks[rows], ranges[rows]]) @ marks.T - squared_norms(marks) / 2).argmax(axis=1)
        found[rows] = np.where(y[sample[nearest]] == y[rows], states[nearest], _CLEAN)
    return found
