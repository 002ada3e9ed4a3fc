"""`link-jump`: the simple baseline."""

import copy
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.units import Rate
from netanom.detectors.base import Cost, Detector
from netanom.detectors.batch import Scorer, Trials, fit_each, highest_within
from netanom.detectors.jumps.innovations import (
    REACH,
    bins_before,
    default_min_size,
    innovations,
    link_levels,
    min_sizes,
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

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        if (batch.kept != batch.kept[0]).any():
            return fit_each(self, batch)
        models: list[Detector] = [copy.copy(self) for _ in range(len(batch))]
        for model, size in zip(models, min_sizes(self.min_size, batch), strict=True):
            model.threshold_ = size
        return models

    def scorer(self, models: Sequence["LinkJump"], batch: TargetBatch) -> Scorer:
        return _PathScorer(models, batch)


class _PathScorer(Scorer):
    """What is added to a flow changes the jumps of its own links alone."""

    flags_only_rises = True

    def __init__(self, models: Sequence[LinkJump], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        self.before = bins_before(batch.present)
        self._loads = np.ascontiguousarray(batch.loads.T, dtype=float)
        jumps = np.ascontiguousarray(innovations(batch.loads).T)
        paths, kinds = np.unique(batch.paths[0] == 0, axis=0, return_inverse=True)
        self.elsewhere = np.array([jumps[others].max(axis=0, initial=0) for others in paths])[kinds]

    def scores(self, added: Floats | None = None) -> Floats:
        return self.peaks(np.zeros(1), added)

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        from netanom.detectors.jumps.link_jump_kernels import raise_peaks

        peaks = np.array(highest_within(self.elsewhere, len(profile)), order="C")
        rates, paths = np.concatenate([np.zeros(REACH), profile]), np.ascontiguousarray(self.batch.paths[0])
        raise_peaks(self._loads, self.before, paths, np.array(self.per_bin(background), order="C"), rates, peaks)
        return peaks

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
