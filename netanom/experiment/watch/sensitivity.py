"""What a watch would have missed: the smallest spike that it catches, and the flood that creeps past it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.core.seeds import generator
from netanom.detectors.base import Detector, copy_detector, cost_of, is_online, memory_of
from netanom.detectors.batch import score_present, scorer_for
from netanom.detectors.target_batch import TargetBatch
from netanom.experiment.network.crossings import CAUGHT
from netanom.experiment.watch.stretch import Stretch
from netanom.network.routing import Routing
from netanom.simulation.period import ModelPeriod
from netanom.simulation.stealth import creep_rates

_SPAN = 2.0**20
"""Sizes are sought from the mean link load divided by this up to the mean link load times this."""
_BINS_AT_ONCE = 2048
_CREEP_SECONDS = 6 * 3600
_CREEP_LOADS = 100
"""The most that a creep sends, in mean link loads."""


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Each figure is worked out when it is first asked for."""

    stretches: list[Stretch]
    routing: Routing
    bin_seconds: float
    seed: int

    @cached_property
    def _judged(self) -> list[Stretch]:
        """A model does better on the bins that it learnt from, so they count only where there are no others."""
        measured = [stretch for stretch in self.stretches if present_bins(stretch.loads).any()]
        return [stretch for stretch in measured if stretch.start] or measured

    @cached_property
    def _scale(self) -> float:
        return float(np.mean([np.nanmean(np.abs(stretch.loads)) for stretch in self._judged])) or 1.0

    @cached_property
    def floor(self) -> float:
        """The Mbit/s at which 90% of one-bin spikes alarm, on random bins and random flows that the links see.

        Zero if that many bins alarm anyway, infinite if no size is enough, and NaN without any bin.
        """
        if not self._judged:
            return math.nan
        most = 400 if is_online(self._judged[0].model) else 4000
        count, rng = int(np.clip(2e7 / len(self.routing.flows), 200, most)), generator(self.seed, "floor")
        # A search that starts just below the answer settles most trials at once, so a small one goes first.
        guess = _search(_Spikes(self._judged, count // 10, rng), self._scale, self._scale)
        start = 0.8 * guess if 0 < guess < math.inf else self._scale
        return _search(_Spikes(self._judged, count, rng), start, self._scale)

    @cached_property
    def unnoticed(self) -> pd.Series:
        """By flow, the mean Mbit/s that a greedy creep sends in the last day without a new alarm.

        Flows are sampled where all would take over a second or so. It is empty if every bin alarmed.
        """
        if not self._judged:
            return pd.Series(dtype=float)
        day = max(1, round(86400 / self.bin_seconds))
        stretch = max(reversed(self._judged), key=lambda stretch: min(present_bins(stretch.loads).sum(), day))
        rows = np.flatnonzero(present_bins(stretch.loads))
        # An online model stands at the start of its stretch, so it is tried on the first day.
        rows = rows[:day] if is_online(stretch.model) else rows[-day:]
        first, stop = 0 if is_online(stretch.model) else int(rows[0]), int(rows[-1]) + 1
        counted = (present_bins(stretch.loads) & ~stretch.flagged)[first:stop]
        if not counted.any():
            return pd.Series(dtype=float)
        seconds = 20 * cost_of(stretch.model, self.routing).score * len(counted) / 2016
        flows = generator(self.seed, "creep").permutation(_visible(self.routing))[: int(np.clip(1 / seconds, 4, 600))]

        past = stretch.seen.between(stretch.lead + first - memory_of(stretch.model), stretch.lead + stop)
        seen = TargetBatch.of(past.loads, self.routing, self.routing.directions(flows), times=past.times)
        scorer = scorer_for([stretch.model] * len(flows), seen)
        scorer.thresholds = np.full(len(flows), stretch.thresholds[stop - 1])
        period = ModelPeriod(stretch.start + first, seen.last(len(counted)), seen, scorer, None)
        counted = ~period.flagged & period.block.present
        wanted, bins = np.full(counted.shape, _CREEP_LOADS * self._scale), round(_CREEP_SECONDS / self.bin_seconds)
        rates = creep_rates(period, wanted, counted, max(1, bins), np.zeros(len(flows)))
        means = np.fmax(rates, 0).sum(axis=1, where=counted) / np.maximum(counted.sum(axis=1), 1)
        return pd.Series(means, [self.routing.flows[flow] for flow in flows]).sort_values(ascending=False)


def _visible(routing: Routing) -> Ints:
    return np.flatnonzero(routing.matrix.sum(axis=0))


def _search(spikes: "_Spikes", high: float, scale: float) -> float:
    while spikes.share_caught(high) < CAUGHT:
        if (high := 2 * high) > scale * _SPAN:
            return math.inf
    while spikes.share_caught(low := high / 2) >= CAUGHT:
        if (high := low) < scale / _SPAN:
            return 0.0
    while high > 1.005 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if spikes.share_caught(middle) >= CAUGHT else (middle, high)
    return high


class _Spikes:
    """Pairs of a bin and a flow. A spike that is caught is taken to be caught at any larger size too."""

    def __init__(self, stretches: list[Stretch], count: int, rng: np.random.Generator) -> None:
        self.stretches, self.routing = stretches, stretches[0].seen.routing
        present = [np.flatnonzero(present_bins(stretch.loads)) for stretch in stretches]
        chosen = np.sort(rng.integers(sum(map(len, present)), size=count))
        self.owners = np.repeat(np.arange(len(stretches)), list(map(len, present)))[chosen]
        self.rows = np.concatenate(present)[chosen]
        self.flows = np.resize(rng.permutation(_visible(self.routing)), count)
        self.missed_at, self.caught_at = np.zeros(count), np.full(count, np.inf)
        self.online = self._online_models() if is_online(stretches[0].model) else []

    def _online_models(self) -> list[Detector]:
        """For each trial, the model as the bins before it leave it."""
        models = []
        for owner in np.unique(self.owners):
            stretch, done = self.stretches[owner], 0
            model = copy_detector(stretch.model)
            for row in self.rows[self.owners == owner]:
                if row > done:
                    score_present(model, stretch.seen.loads[done:row], stretch.seen.times[done:row])
                models.append(copy_detector(model))
                done = row
        return models

    def share_caught(self, size: float) -> float:
        undecided = np.flatnonzero((self.missed_at < size) & (size < self.caught_at))
        step = 1 if self.online else max(1, _BINS_AT_ONCE // (memory_of(self.stretches[0].model) + 1))
        for owner in np.unique(self.owners[undecided]):
            own = undecided[self.owners[undecided] == owner]
            for trials in np.split(own, range(step, len(own), step)):
                caught = self._alarm(self.stretches[owner], trials, size)
                self.caught_at[trials[caught]], self.missed_at[trials[~caught]] = size, size
        return float(np.mean(self.caught_at <= size))

    def _alarm(self, stretch: Stretch, trials: Ints, size: float) -> Bools:
        """Each trial's bin behind the bins that its score reads, end to end in one call."""
        model = copy_detector(self.online[trials[0]]) if self.online else stretch.model
        memory = memory_of(model)
        rows = stretch.lead + self.rows[trials, None] + np.arange(-memory, 1)
        spiked: Floats = stretch.seen.loads[np.maximum(rows, 0)]
        spiked[rows < 0] = np.nan
        spiked[:, -1] += size * self.routing.directions(self.flows[trials])
        scores = score_present(model, spiked.reshape(rows.size, -1), stretch.seen.times[np.maximum(rows, 0).ravel()])
        return scores[memory :: memory + 1] > stretch.thresholds[self.rows[trials]]
