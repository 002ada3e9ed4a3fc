"""`flow-match`: a detector that watches every flow, and learns little that chaff can spoil."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints, present_bins
from netanom.core.units import Rate
from netanom.detectors.base import Cost, Detector
from netanom.detectors.batch import Scorer, Trials, fit_each
from netanom.detectors.filters.flow_filters import Filters, columns_of
from netanom.detectors.jumps.innovations import (
    REACH,
    bins_before,
    default_min_size,
    innovations,
    link_levels,
    training_bins,
)
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

_LEAD = 13
"""The bins before its own that a score reads when none is missing: they hold the twelve steps of the window."""

_LEVELS_HELD = 2**21
"""How many levels of flows are held at once for attacks that go bin by bin."""


@dataclass(kw_only=True)
class FlowMatch:
    """Reads every flow's level from the link loads, and flags the bins in which one of them jumps or ramps up.

    PCA falls to chaff because a flow's direction can be pulled into a subspace that is never examined. Here
    every direction is examined, through filters that chaff hardly changes (see `flow_filters`). A flow's
    *jump* is its level over the highest of the three bins before. It is held against a *bar* between a third
    of `min_size` and `min_size`, set by how restless the flow was in the twelve bins before, so no training
    week can raise it. A *ramp* is a rise over those twelve bins, less its steepest step, that passes both
    `min_size` and the level it began from, and is still climbing. The score is the highest of these ratios
    over all flows, times `min_size`, which is thus the threshold.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> routing = route(nx.cycle_graph("ABCDE").to_directed())
    >>> flows = np.random.default_rng(0).normal(100, 5, (600, 25))
    >>> flows[550, routing.flow_index["A>C"]] += 200
    >>> loads = flows @ routing.matrix.T
    >>> detector = FlowMatch(min_size=150).fit(loads[:500], routing)
    >>> np.flatnonzero(detector.score(loads) > detector.threshold_).tolist()
    [550]
    >>> routing.flows[detector.identify(loads)[0][550]]
    'A>C'
    """

    min_size: Rate | None = None
    """The jump that alarms on any flow (on a steady one, a third of it does); by default 0.6 of a typical link load."""

    memory: ClassVar[int] = _LEAD + REACH

    def fit(self, loads: Floats, routing: Routing) -> Self:
        loads = training_bins(loads)
        return self._learn(np.diff(loads, axis=0), link_levels(loads), routing)

    def score(self, loads: Floats) -> Floats:
        return self._scores(_History(loads))[0]

    def identify(self, loads: Floats) -> tuple[Ints, Floats]:
        """The flow that best explains each bin's jump, or its rise where the ramp scores higher, and its size."""
        from netanom.detectors.jumps.flow_match_kernels import LOWEST_BAR

        history = _History(loads)
        jumps, ramps = self._watch(history)[0]
        rises = loads - history.loads[:, 1 : 1 + len(loads)].T
        changes = np.nan_to_num(np.where((ramps > jumps)[:, None], rises, innovations(loads)))
        return self.filters_.explain(changes, self.threshold_ * np.minimum(LOWEST_BAR * np.maximum(jumps, ramps), 1))

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        return Cost(7e-6 * len(routing.flows), 3e-6 * len(routing.flows), threads=True)

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        """Chaff changes the links of one path, so targets that keep the same bins share the rest."""
        if (batch.kept != batch.kept[0]).any():
            return fit_each(self, batch)
        kept = batch.kept[0]
        loads = training_bins(np.where(kept[:, None], batch.loads, np.nan))
        clean_steps, clean_levels = np.diff(loads, axis=0), link_levels(loads)
        models: list[Detector] = []
        steps = clean_steps.copy()
        for direction, chaff in zip(batch.paths[0], batch.chaff, strict=True):
            links, levels = np.flatnonzero(direction), clean_levels.copy()
            poisoned = loads[:, links] + chaff[kept, None] * direction[links]
            steps[:, links], levels[links] = np.diff(poisoned, axis=0), link_levels(poisoned)
            models.append(copy.copy(self)._learn(steps, levels, batch.routing))
            steps[:, links] = clean_steps[:, links]
        return models

    def scorer(self, models: Sequence["FlowMatch"], batch: TargetBatch) -> Scorer:
        return _SpikeScorer(models, batch)

    def _learn(self, steps: Floats, levels: Floats, routing: Routing) -> Self:
        self.threshold_ = self.min_size or default_min_size(levels)
        self.filters_ = Filters.learn(steps, routing)
        # A flow of which the links see only a part counts for that part, or their noise would be magnified.
        seen, gains = np.minimum(routing.matrix.sum(axis=0), 1), self.filters_.gains
        self.weights_ = seen / np.where(gains > 0, gains, np.inf)
        return self

    def _watch(self, history: "_History", spikes: Floats | None = None) -> Floats:
        """Jump and ramp scores; after them, for each row of link loads in `spikes`, those of each bin with it added."""
        from netanom.detectors.jumps.flow_match_kernels import watch_flows

        routing, precision, weights = self.filters_.routing, self.filters_.precision, self.weights_ / self.threshold_
        lifts = np.zeros((1, len(weights)))
        if spikes is not None:
            lifts = np.vstack([lifts, weights * (spikes @ precision @ routing.matrix)])
        whitened = precision @ history.loads
        return watch_flows(*columns_of(routing), weights, whitened, history.unknown, np.ascontiguousarray(lifts))

    def _scores(self, history: "_History", spikes: Floats | None = None) -> Floats:
        return self._watch(history, spikes).max(axis=1) * (self.threshold_ * history.scored)


class _History:
    """Loads as links x bins, with `_LEAD` bins in front and their gaps filled, so that every bin has a full window.

    A missing bin repeats the latest one within `REACH`, or else the next. `unknown` is the share of each window
    that was filled in. `scored` is 1, or 0 for a bin with nothing to compare it with, or NaN for a missing one.
    """

    def __init__(self, loads: Floats) -> None:
        present = present_bins(loads)
        bins, latest = np.arange(len(loads)), bins_before(present)[0]
        following = np.minimum.accumulate(np.where(present, bins, len(loads) - 1)[::-1])[::-1]
        rows = np.where(present | (latest == bins), following, latest)
        self.rows = np.r_[np.full(_LEAD, following[0]), rows]
        self.loads = np.ascontiguousarray(loads[self.rows].T, dtype=float)
        absent = np.r_[0, np.cumsum(np.r_[np.ones(_LEAD, dtype=bool), ~present])]
        self.unknown = (absent[_LEAD:-1] - absent[: len(loads)]) / _LEAD
        self.scored = np.where(present, latest < bins, np.nan)

    @contextmanager
    def adding(self, series: Floats, direction: Floats) -> Iterator[None]:
        """For a while, the loads carry `series` along a path. That is quicker than a copy of them."""
        links = np.flatnonzero(direction)
        clean = self.loads[links]
        self.loads[links] = clean + direction[links, None] * series[self.rows]
        try:
            yield
        finally:
            self.loads[links] = clean


class _SpikeScorer(Scorer):
    """Baselines and bars come from earlier bins alone, so one pass tries a spike in every bin."""

    def __init__(self, models: Sequence[FlowMatch], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        self._models, self._history = models, _History(batch.loads)
        self._clean: Floats | None = None
        self.most_trials = _LEVELS_HELD // (85 * len(batch.routing.flows))

    def scores(self, added: Floats | None = None) -> Floats:
        if added is not None:
            return self._each(added)[0]
        if self._clean is None:
            self._clean = self._each(None)[0]
        return self._clean

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) > 1:
            return super().peaks(profile, background)
        plain, spiked = self._each(background, float(profile[0]))
        if background is None:
            self._clean = plain
        return spiked

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        return _LevelTrials(self, targets, starts, background)

    def _each(self, added: Floats | None, size: float | None = None) -> Floats:
        """The scores, and with `size` those under that spike too, each as targets x bins."""
        history, directions, shape = self._history, self.batch.paths[0], self.batch.chaff.shape
        series = np.broadcast_to(0.0 if added is None else added, shape)
        alike = defaultdict(list)  # TargetBatch with one model and nothing added have the same levels.
        for target, model in enumerate(self._models):
            alike[id(model), target if series[target].any() else None].append(target)
        scores = np.empty((1 if size is None else 2, *shape))
        for targets in alike.values():
            first = targets[0]
            with history.adding(series[first], directions[first]):
                rows = self._models[first]._scores(history, None if size is None else size * directions[targets])
            scores[0, targets] = rows[0]
            if size is not None:
                scores[1, targets] = rows[1:]
        return scores


class _LevelTrials(Trials):
    """A flood lifts every flow's level in proportion, so the largest rate follows from the levels without it."""

    def __init__(self, scorer: _SpikeScorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        super().__init__(scorer, targets, starts, background)
        self._history, self._models, paths = scorer._history, scorer._models, scorer.batch.paths[0]
        self._filters: dict[int, Floats] = {}
        self._lifts = np.empty((len(targets), len(scorer.batch.routing.flows)))
        for target in np.unique(targets).tolist():
            self._lifts[targets == target] = self._read(target, paths[target, None])
        self._limits = (scorer.thresholds / [model.threshold_ for model in self._models])[targets]
        spacing = np.diff(np.unique(np.r_[starts, scorer.batch.bins])).min()
        self._ahead = int(np.clip(_LEVELS_HELD // self._lifts.size - _LEAD, _LEAD, max(spacing, _LEAD)))
        self._levels, self._step = np.empty((len(targets), _LEAD + self._ahead, self._lifts.shape[1])), self._ahead
        self._gaps = not scorer.batch.present.all() or starts.min() < _LEAD

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        from netanom.detectors.jumps.flow_match_kernels import largest_rates

        history, bins = self._history, np.minimum(self.bins, self.scorer.batch.bins - 1)
        if self._step >= self._ahead:
            self._read_ahead()
        sent = self.sent[:, -_LEAD:]
        if self._gaps:  # A missing bin repeats another, and so does the flood in it.
            back = history.rows[bins[:, None] + np.arange(_LEAD)] - bins[:, None]
            sent = np.take_along_axis(self.sent, np.clip(back, -self.sent.shape[1], -1), axis=1)
        rates = np.full(len(bins), -1.0)
        rates[trials] = wanted
        largest_rates(self._levels, self._step, sent, history.unknown[bins], self._lifts, self._limits, rates)
        return np.where(history.scored[bins[trials]] > 0, rates[trials], wanted)

    def send(self, rates: Floats) -> None:
        super().send(rates)
        self._step += 1

    def _read_ahead(self) -> None:
        """The levels, without the flood, of each trial's window and of the bins that follow it."""
        batch, known = self.scorer.batch, self._history.rows
        for target in np.unique(self.targets).tolist():
            own = slice(*np.searchsorted(self.targets, [target, target + 1]))
            rows = known.take(self.bins[own, None] + np.arange(self._levels.shape[1]), mode="clip").ravel()
            loads = batch.loads_with(target, self.background[target, rows], rows)
            self._levels[own] = self._read(target, loads).reshape(self._levels[own].shape)
        self._step = 0

    def _read(self, target: int, loads: Floats) -> Floats:
        """Bins x flows: the levels that a target's model reads from these loads, in units of `min_size`."""
        if target not in self._filters:
            model = self._models[target]
            filters = (model.filters_.routing.matrix.T @ model.filters_.precision).T
            self._filters[target] = filters * (model.weights_ / model.threshold_)
        return loads @ self._filters[target]
