"""The floor of a detector on measured loads: the smallest spike that it catches nine times in ten."""

import math

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.seeds import generator
from netanom.detectors.base import memory_of
from netanom.detectors.batch import score_present
from netanom.network.routing import Routing
from netanom.simulation.watch import ModelPeriod

_SPAN = 2.0**20
"""Sizes are sought from the mean link load divided by this up to the mean link load times this."""

_BINS_AT_ONCE = 2048


def spike_floor(shifts: list[ModelPeriod], loads: Floats, routing: Routing, caught: float, seed: int) -> float:
    """The Mbit/s at which the share `caught` of spikes alarm, on random bins and random flows that the links see.

    Zero if that many bins alarm anyway, and infinite if no size is enough.
    """
    scale = float(np.nanmean(np.abs(loads)))
    count, rng = int(np.clip(2e7 / len(routing.flows), 200, 4000)), generator(seed, "floor")
    # A search that starts just below the answer settles most trials at once, so a small one goes first.
    guess = _search(_Trials(shifts, loads, routing, count // 10, rng), caught, scale, scale)
    start = 0.8 * guess if 0 < guess < math.inf else scale
    return _search(_Trials(shifts, loads, routing, count, rng), caught, start, scale)


def _search(trials: "_Trials", caught: float, high: float, scale: float) -> float:
    while trials.share_caught(high) < caught:
        if (high := 2 * high) > scale * _SPAN:
            return math.inf
    while trials.share_caught(low := high / 2) >= caught:
        if (high := low) < scale / _SPAN:
            return 0.0
    while high > 1.005 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if trials.share_caught(middle) >= caught else (middle, high)
    return high


class _Trials:
    """Pairs of a bin and a flow. A spike that is caught is taken to be caught at any larger size too."""

    def __init__(
        self, shifts: list[ModelPeriod], loads: Floats, routing: Routing, count: int, rng: np.random.Generator
    ) -> None:
        # A model does better on the bins that it learnt from, so they count only where there are no others.
        self.shifts = [shift for shift in shifts if shift.bins.start >= shift.training.stop] or shifts
        self.loads, self.routing = loads, routing
        bins = np.concatenate([np.arange(len(loads))[shift.bins] for shift in self.shifts])
        self.bins = rng.choice(bins[~np.isnan(loads[bins, 0])], count)
        self.flows = np.resize(rng.permutation(np.flatnonzero(routing.matrix.sum(axis=0))), count)
        self.guards = np.searchsorted([shift.bins.stop for shift in self.shifts], self.bins, "right")
        self.missed_at, self.caught_at = np.zeros(count), np.full(count, np.inf)

    def share_caught(self, size: float) -> float:
        undecided = np.flatnonzero((self.missed_at < size) & (size < self.caught_at))
        step = max(1, _BINS_AT_ONCE // (memory_of(self.shifts[0].model) + 1))
        for guard in np.unique(self.guards[undecided]):
            own = undecided[self.guards[undecided] == guard]
            for trials in np.split(own, range(step, len(own), step)):
                caught = self._alarm(self.shifts[guard], trials, size)
                self.caught_at[trials[caught]], self.missed_at[trials[~caught]] = size, size
        return float(np.mean(self.caught_at <= size))

    def _alarm(self, shift: ModelPeriod, trials: Ints, size: float) -> Bools:
        """Each trial's bin behind the bins that its score reads, end to end in one call."""
        memory = memory_of(shift.model)
        rows = self.bins[trials, None] + np.arange(-memory, 1)
        spiked = self.loads[np.maximum(rows, 0)]
        spiked[rows < 0] = np.nan
        spiked[:, -1] += size * self.routing.directions(self.flows[trials])
        scores = score_present(shift.model, spiked.reshape(rows.size, -1))
        return scores[memory :: memory + 1] > shift.model.threshold_
