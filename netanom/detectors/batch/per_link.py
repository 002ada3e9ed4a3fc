"""Quick fitting for a detector that learns each link by itself: a target's chaff changes only the links of its path."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.detectors.target_batch import TargetBatch

Statistics = TypeVar("Statistics", bound=Any)

VALUES_PER_CALL = 500_000
"""The poisoned links of several targets are learnt in one call, up to about this many values. That spreads the
cost of a call and still fits the processor's cache."""


def statistics_per_target(learn: Callable[[Floats, Floats], Statistics], batch: TargetBatch) -> Iterator[Statistics]:
    """For each target, what `learn` makes of its kept bins with its chaff.

    Args:
        learn: Takes bins x links and the bins' times. Returns a named tuple of arrays whose last axis is the links,
            each link's entries depending on that link alone.
        batch: Its targets must each keep one direction.
    """
    # Targets that train on different bins have no clean statistics in common.
    if (batch.kept != batch.kept[0]).any():
        for target, kept in enumerate(batch.kept):
            loads = batch.loads_with(target, batch.chaff[target])
            yield learn(loads[kept], batch.times[kept])
        return

    kept = batch.kept[0]
    times = batch.times[kept]
    loads_by_link = np.ascontiguousarray(batch.loads[kept].T)
    clean = learn(loads_by_link.T, times)

    poisoned_values = int(np.count_nonzero(batch.directions)) * len(times)
    calls = min(1 + poisoned_values // VALUES_PER_CALL, len(batch))
    for targets in np.array_split(np.arange(len(batch)), calls):
        directions = batch.directions[targets]
        # One column for each link of each target's path.
        target_of_column, links = np.nonzero(directions)
        shares = directions[target_of_column, links]
        chaff = batch.chaff[targets][:, kept]
        poisoned = clean
        if len(links):
            loads_by_column = loads_by_link[links] + shares[:, None] * chaff[target_of_column]
            poisoned = learn(loads_by_column.T, times)
        for position in range(len(targets)):
            columns = np.flatnonzero(target_of_column == position)
            yield _with_links_replaced(clean, links[columns], poisoned, columns)


def _with_links_replaced(clean: Statistics, links: Ints, poisoned: Statistics, columns: Ints) -> Statistics:
    """A copy of the clean statistics, in which these links have the values of these columns of the poisoned ones."""
    arrays = []
    for clean_array, poisoned_array in zip(clean, poisoned, strict=True):
        array = clean_array.copy(order="K")  # "K" keeps the layout in memory that `learn` chose.
        array[..., links] = poisoned_array[..., columns]
        arrays.append(array)
    return type(clean)(*arrays)
