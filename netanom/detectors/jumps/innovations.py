"""What the jump detectors share: each link's jump over the bins before, and the smallest jump worth an alarm."""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.core.errors import InputError
from netanom.detectors.target_batch import TargetBatch

REACH = 6
"""How many bins back a detector looks for one that is present."""

MIN_SIZE_SHARE = 0.6
"""The default `min_size`, as a share of the typical link load."""


def bins_before(present: Bools) -> Ints:
    """3 x bins: the latest three present bins within `REACH` of each bin, the latest first.

    Where there are fewer, the latest stands in for the rest; a bin with none is its own baseline.

    >>> bins_before(np.array([True, True, False, True, True]))[:, -1].tolist()
    [3, 1, 0]
    """
    bins = np.arange(len(present))
    places = np.r_[np.full(3, -REACH - 1), bins[present]]
    before = places[np.cumsum(present) - present + np.array([[2], [1], [0]])]
    latest = np.where(bins - before[0] <= REACH, before[0], bins)
    return np.where(bins - before <= REACH, before, latest)


def innovations(loads: Floats) -> Floats:
    """Each load minus the median of the three before it; NaN in missing bins.

    >>> innovations(np.array([[5.0], [5.0], [5.0], [9.0], [5.0]])).ravel().tolist()
    [0.0, 0.0, 0.0, 4.0, 0.0]
    """
    return loads - median_of_three(*loads[bins_before(present_bins(loads))])


def median_of_three(a: Floats, b: Floats, c: Floats) -> Floats:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def link_levels(loads: Floats) -> Floats:
    """Each link's median over these bins, none of them missing."""
    ordered = loads.T.copy()
    ordered.sort()  # Several times quicker than np.median, which does not use vector instructions.
    return (ordered[:, len(loads) // 2] + ordered[:, (len(loads) - 1) // 2]) / 2


def default_min_size(levels: Floats) -> float:
    """A share of the typical link load: the mean of the links' `levels`.

    No link counts for more than four times the upper quartile of the busy ones, which bounds what chaff on one
    path can add.

    >>> default_min_size(np.array([100.0, 100.0, 100.0, 100.0, 1e9]))
    96.0
    """
    busy = np.sort(levels[levels > 0])
    if not len(busy):
        raise InputError(
            "Every link is idle in most of the training bins, so the smallest jump worth an alarm is unknown. "
            'Set detector.min_size, such as "100 Mbit/s".'
        )
    return MIN_SIZE_SHARE * float(np.minimum(busy, 4 * busy[len(busy) * 3 // 4]).sum()) / len(levels)


def min_sizes(given: float | None, batch: TargetBatch) -> list[float]:
    """Each target's `min_size`, if all keep the same bins. Chaff changes the levels of its own links alone."""
    loads = training_bins(batch.loads[batch.kept[0]])
    if given:
        return [given] * len(batch)
    sizes, clean, by_link = [], link_levels(loads), np.ascontiguousarray(loads.T)
    for direction, chaff in zip(batch.paths[0], batch.chaff[:, batch.kept[0]], strict=True):
        links, levels = np.flatnonzero(direction), clean.copy()
        levels[links] = link_levels((by_link[links] + direction[links, None] * chaff).T)
        sizes.append(default_min_size(levels))
    return sizes


def training_bins(loads: Floats) -> Floats:
    """The bins that are neither missing nor rejected."""
    present = present_bins(loads)
    if np.count_nonzero(present) < 2:
        raise InputError(f"A jump detector needs 2 training bins or more, and got {present.sum()}.")
    return loads if present.all() else loads[present]
