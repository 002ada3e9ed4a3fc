"""Quick fitting for a detector that learns each link by itself: a target's chaff changes only the links of its path."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from netanom.core.arrays import Floats
from netanom.detectors.target_batch import TargetBatch

Statistics = TypeVar("Statistics", bound=Any)

CELLS_PER_CALL = 500_000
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
            yield learn(batch.loads_with(target, batch.chaff[target])[kept], batch.times[kept])
        return

    kept = batch.kept[0]
    times = batch.times[kept]
    loads_by_link = np.ascontiguousarray(batch.loads[kept].T)
    clean = learn(loads_by_link.T, times)

    directions = batch.paths[0]
    calls = 1 + int(np.count_nonzero(directions)) * len(times) // CELLS_PER_CALL
    for targets in np.array_split(np.arange(len(batch)), min(calls, len(batch))):
        # One column for each link of each target's path.
        target_of_column, links = np.nonzero(directions[targets])
        shares = directions[targets[target_of_column], links]
        chaff = batch.chaff[targets][:, kept]
        poisoned = clean
        if len(links):
            poisoned = learn((loads_by_link[links] + shares[:, None] * chaff[target_of_column]).T, times)
        # A target's statistics are the clean ones, with those of its path's links replaced.
        for position in range(len(targets)):
            columns = np.flatnonzero(target_of_column == position)
            statistics = clean._make(array.copy(order="K") for array in clean)
            for array, changed in zip(statistics, poisoned, strict=True):
                array[..., links[columns]] = changed[..., columns]
            yield statistics
