"""Rows that stand more than once. A copy that stays in training would vouch for the row that is held out."""

from dataclasses import replace

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.labels.defences.clusters import LEAST_SHARE
from netanom.labels.defences.verdict import Verdict

LEAST_DISTINCT = 10
"""A class that would be left with fewer rows keeps its copies."""


def without_copies(x: Floats, y: Ints) -> tuple[Ints, Ints]:
    """The rows to judge, and for each row of the table the place among them of the one that stands for it.

    Copies whose labels differ all stay, since there the majority is evidence. So do those that are enough to be held
    out as a cluster.

    >>> x, y = np.r_[0:20, 3, 4, 4.0][:, None], np.r_[[0] * 10, [1] * 10, 0, 0, 1]
    >>> rows, places = without_copies(x, y)
    >>> rows[places[-3:]].tolist()
    [3, 21, 22]
    """
    rows, whole = np.arange(len(y)), np.ascontiguousarray(x).view(f"V{x.itemsize * x.shape[1]}").ravel()
    _, firsts, groups, sizes = np.unique(whole, return_index=True, return_inverse=True, return_counts=True)
    agree, few = np.bincount(groups, y != y[firsts[groups]]) == 0, sizes < max(4, LEAST_SHARE * len(y))
    merged = np.where((few & agree)[groups], firsts[groups], rows)
    return np.unique(np.where(np.bincount(y, merged == rows)[y] >= LEAST_DISTINCT, merged, rows), return_inverse=True)


def with_copies(verdict: Verdict, places: Ints) -> Verdict:
    """The verdict on the whole table, from that on the rows which `without_copies` left."""
    groups = tuple(replace(group, rows=np.flatnonzero(np.isin(places, group.rows))) for group in verdict.undecided)
    suggested = np.asarray(verdict.suggested)[places]
    return replace(verdict, scores=verdict.scores[places], suggested=suggested, undecided=groups)
