"""`link-jump`: the simple baseline."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.units import Rate
from netanom.detectors.base import Cost
from netanom.detectors.batch import Scorer, Trials
from netanom.detectors.jumps.innovations import (
    REACH,
    bins_before,
    default_min_size,
    innovations,
    link_levels,
    median_of_three,
    training_bins,
)
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


@dataclass(kw_only=True)
class LinkJump:
    """Flags the bins in which some link's load stands `min_size` above the median of the three bins before.

    It learns nothing but the default of `min_size`, so chaff in the training week barely touches it. A
    detector that learns more has to earn that by doing better.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> loads = np.full((6, 6), 100.0)
    >>> loads[4, 2] += 70
    >>> detector = LinkJump().fit(loads, route(nx.DiGraph(["AB", "BA"])))
    >>> detector.score(loads).tolist(), detector.threshold_
    ([0.0, 0.0, 0.0, 0.0, 70.0, 0.0], 60.0)
    """

    min_size: Rate | None = None
    """The smallest jump worth an alarm; by default 0.6 of a typical link load."""

    memory: ClassVar[int] = REACH

    def fit(self, loads: Floats, routing: Routing) -> Self:
        self.threshold_ = self.min_size or default_min_size(link_levels(training_bins(loads)))
        return self

    def score(self, loads: Floats) -> Floats:
        return innovations(loads).max(axis=1, initial=0)

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        return Cost(1.5e-5 * len(routing.links), 4e-6 * len(routing.links), threads=True)

    def scorer(self, models: Sequence["LinkJump"], batch: TargetBatch) -> Scorer:
        return _PathScorer(models, batch)


class _PathScorer(Scorer):
    """What is added to a flow changes the jumps of its own links alone."""

    def __init__(self, models: Sequence[LinkJump], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        self.before = bins_before(batch.present)
        self._loads = np.ascontiguousarray(batch.loads.T)
        jumps = np.ascontiguousarray(innovations(batch.loads).T)
        self.elsewhere = np.array([jumps[path == 0].max(axis=0, initial=0) for path in batch.paths[0]])

    def scores(self, added: Floats | None = None) -> Floats:
        scores = self.elsewhere.copy()
        series = np.broadcast_to(0.0 if added is None else added, scores.shape)
        for path, own, row in zip(self.batch.paths[0], series, scores, strict=True):
            loads = self._loads[path != 0] + np.outer(path[path != 0], own)
            baseline = median_of_three(*(loads.take(bins, axis=1) for bins in self.before))
            np.maximum(row, (loads - baseline).max(axis=0, initial=0), out=row)
        return scores

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        return _PathTrials(self, targets, starts, background)


class _PathTrials(Trials):
    scorer: _PathScorer

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        from netanom.detectors.jumps.link_jump_kernels import largest_rates

        scorer, targets, bins, rates = self.scorer, self.targets[trials], self.bins[trials], wanted.copy()
        traffic = scorer.batch.loads, scorer.before, scorer.batch.paths[0], self.background
        largest_rates(*traffic, scorer.thresholds, targets, bins, self.sent[trials], rates)
        return np.where((rates >= 0) & (scorer.elsewhere[targets, bins] <= scorer.thresholds[targets]), rates, np.nan)
