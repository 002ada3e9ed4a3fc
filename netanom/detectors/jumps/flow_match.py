"""`flow-match`: a detector that watches every flow, and learns little that chaff can spoil."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import ClassVar, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints, aligned_zeros, present_bins
from netanom.core.units import Rate
from netanom.detectors.base import Cost, Detector
from netanom.detectors.batch import Scorer, Trials, fit_each
from netanom.detectors.filters.flow_filters import Filters, Steps, columns_of, seen_shares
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

_LEAD = 13
"""The bins before its own that a score reads when none is missing: they hold the twelve steps of the window."""

_LEVELS_HELD = 2**21
"""How many levels of flows are held at once for attacks that go bin by bin."""

_BINS_REPLAYED = 2**13
"""How many bins of floods that meet a gap are scored at once."""

_SPIKE = np.ones(1)


@dataclass(kw_only=True)
class FlowMatch:
    """Reads every flow's level from the link loads, and flags the bins in which one of them jumps or ramps up.

    PCA falls to chaff because a flow's direction can be pulled into a subspace that is never examined. Here
    every direction is examined, through filters that chaff hardly changes (see `flow_filters`). A flow's
    *jump* is its level over the highest of the three bins before. It is held against a *limit* between a third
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
        size = self.min_size or default_min_size(link_levels(loads))
        return self._learn(Steps(np.diff(loads, axis=0)).scatter(), size, routing)

    def score(self, loads: Floats) -> Floats:
        return self._scores(_History(loads))[0]

    def identify(self, loads: Floats) -> tuple[Ints, Floats]:
        """The flow that best explains each bin's jump, or its rise where the ramp scores higher, and its size."""
        from netanom.detectors.jumps.flow_match_kernels import LOWEST_LIMIT

        history = _History(loads)
        scores, jumps = self._scores(history)[0], self._scores(history, ramps=False)[0]
        rises = loads - history.loads[:, 1 : 1 + len(loads)].T
        changes = np.nan_to_num(np.where((scores > jumps)[:, None], rises, innovations(loads)))
        return self.filters_.explain(changes, np.fmin(LOWEST_LIMIT * scores, self.threshold_))

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        return Cost(6e-6 * len(routing.flows), 5e-6 * len(routing.flows), threads=True)

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        """Chaff changes the links of one path, so targets that keep the same bins share the rest."""
        if (batch.kept != batch.kept[0]).any():
            return fit_each(self, batch)
        kept = batch.kept[0]
        steps, sizes = Steps(np.diff(training_bins(batch.loads[kept]), axis=0)), min_sizes(self.min_size, batch)
        scatters = steps.scatters(batch.paths[0], batch.chaff[:, kept])
        return [copy.copy(self)._learn(*own, batch.routing) for own in zip(scatters, sizes, strict=True)]

    def scorer(self, models: Sequence["FlowMatch"], batch: TargetBatch) -> Scorer:
        return _LevelScorer(models, batch)

    def _learn(self, scatter: Floats, min_size: float, routing: Routing) -> Self:
        self.threshold_, self.filters_ = min_size, Filters.learn(scatter, routing)
        # A flow of which the links see only a part counts for that part, or their noise would be magnified.
        seen, gains = seen_shares(routing), self.filters_.gains
        self.weights_ = seen / np.where(gains > 0, gains, np.inf)
        return self

    def _scores(
        self, history: "_History", floods: Floats | None = None, profile: Floats = _SPIKE, ramps: bool = True
    ) -> tuple[Floats, Floats]:
        """Each bin's score, and floods x starts of the highest score while a flood of `profile` lasts.

        `floods` has a row for each flood's direction. Where the flood is longer than a bin, the result holds only for
        starts that have no missing bin in the flood or just before it.
        """
        from netanom.detectors.jumps.flow_match_kernels import CHUNK, TILE, raise_scores

        columns, precision = columns_of(self.filters_.routing), self.filters_.precision
        weights, bins, early = self.weights_ / self.threshold_, len(history.scored), len(profile) - 1
        lifts = np.empty((0, len(weights))) if floods is None else self.filters_.responses(floods) * weights
        # The flows that the floods lift most go first, and then the noisiest: few others can then raise a score.
        urgency = weights.copy()
        urgency[lifts.argmax(axis=1)] *= 1e9
        order = np.argsort(-urgency)[: np.count_nonzero(weights)]
        tried = columns, weights, order, ramps, lifts, np.concatenate([np.zeros(_LEAD), profile])

        scores, peaks = np.zeros(bins + TILE), np.zeros((len(lifts), early + bins + TILE))
        scores[bins:] = peaks[:, :early] = peaks[:, bins:] = np.inf  # What is not within the bins needs no score.
        rows, unknown = aligned_zeros(len(precision) + 1, _LEAD + TILE), np.append(history.unknown, np.zeros(TILE))
        lowest = np.zeros((len(lifts), len(scores) // CHUNK))
        tile = aligned_zeros(len(precision), _LEAD + TILE)
        raise_scores(precision, history.loads, tile, tried, rows, unknown, scores, peaks, lowest)
        scale = self.threshold_ * history.scored
        return scores[:bins] * scale, peaks[:, early:bins] * scale[: max(bins - early, 0)]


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
        self.loads[:, ~present[self.rows]] = 0  # Missing bins at the end, which have none to repeat.
        absent = np.r_[0, np.cumsum(np.r_[np.ones(_LEAD, dtype=bool), ~present])]
        self.unknown = (absent[_LEAD:-1] - absent[: len(loads)]) / _LEAD
        self.scored = np.where(present, latest < bins, np.nan)

    @contextmanager
    def adding(self, series: Floats, direction: Floats) -> Iterator[None]:
        """For a while, the loads carry `series` along a path. That is quicker than a copy of them."""
        links = np.flatnonzero(direction * series.any())
        clean = self.loads[links]
        self.loads[links] = clean + direction[links, None] * series[self.rows]
        try:
            yield
        finally:
            self.loads[links] = clean


class _LevelScorer(Scorer):
    """A flood lifts every flow's level in proportion, so one pass over the flows tries it at every start."""

    def __init__(self, models: Sequence[FlowMatch], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        self._models, self._history = models, _History(batch.loads)
        self.most_trials = _LEVELS_HELD // (85 * len(batch.routing.flows))

    def scores(self, added: Floats | None = None) -> Floats:
        return self._latest[1] if self._latest and self._latest[0] is added else self._each(added)[0]

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        scores, peaks = self._each(background, profile)
        self._latest = background, scores  # They are usually asked for next.
        if len(profile) > 1:
            absent = np.cumsum(np.r_[0, 1, ~self.batch.present])
            starts = np.flatnonzero(absent[len(profile) + 1 :] > absent[: peaks.shape[1]])
            self._replay(starts, profile, background, peaks)
        return peaks

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        return _LevelTrials(self, targets, starts, background)

    def _each(self, added: Floats | None, profile: Floats | None = None) -> tuple[Floats, Floats]:
        """Targets x bins of scores, and with `profile` targets x starts of peaks."""
        history, directions, series = self._history, self.batch.paths[0], self.per_bin(added)
        alike = defaultdict(list)  # Targets with one model and nothing added have the same levels.
        for target, model in enumerate(self._models):
            alike[id(model), target if added is not None and series[target].any() else None].append(target)
        scores = np.empty(series.shape)
        peaks = np.empty((len(series), 0 if profile is None else self.batch.bins - len(profile) + 1))
        for (_, own), targets in alike.items():
            model = self._models[targets[0]]
            with nullcontext() if own is None else history.adding(series[own], directions[own]):
                if profile is None:
                    scores[targets] = model._scores(history)[0]
                else:
                    scores[targets], peaks[targets] = model._scores(history, directions[targets], profile)
        return scores, peaks

    def _replay(self, starts: Ints, profile: Floats, background: Floats | None, peaks: Floats) -> None:
        """Fill in the peaks of floods that meet a gap, where a missing bin repeats another with its flood.

        Each flood is put behind the bins that its scores read, and many are scored end to end.
        """
        memory, series = FlowMatch.memory, self.per_bin(background)
        flood = np.r_[np.zeros(memory), profile]
        for first in range(0, len(starts), count := 1 + _BINS_REPLAYED // len(flood)):
            part = starts[first : first + count]
            bins = (part[:, None] + np.arange(-memory, len(profile))).ravel()
            history = _History(np.where(bins[:, None] < 0, np.nan, self.batch.loads.take(bins, axis=0, mode="clip")))
            floods = np.tile(flood, len(part))
            for target, model in enumerate(self._models):
                with history.adding(series[target].take(bins, mode="clip") + floods, self.batch.paths[0, target]):
                    scores = model._scores(history)[0].reshape(len(part), -1)
                peaks[target, part] = np.fmax.reduce(scores[:, memory:], axis=1)


class _LevelTrials(Trials):
    """The largest unflagged rate follows from the levels without the flood, and from how it lifts them."""

    def __init__(self, scorer: _LevelScorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        super().__init__(scorer, targets, starts, background)
        self._history, self._models, paths = scorer._history, scorer._models, scorer.batch.paths[0]
        self._filters: dict[int, Floats] = {}
        self._lifts = np.empty((len(targets), len(scorer.batch.routing.flows)))
        for target in np.unique(targets).tolist():
            self._lifts[targets == target] = self._read(target, paths[target, None])
        self._limits: Floats = (scorer.thresholds / np.array([model.threshold_ for model in self._models]))[targets]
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
