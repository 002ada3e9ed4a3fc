"""Incidents from traffic and a detector's scores, in blocks of any length."""

import copy
import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from netanom.core.arrays import Floats, Ints, present_bins
from netanom.network.routing import Routing
from netanom.simulation.incidents.budget import level_for
from netanom.simulation.incidents.departures import Departure
from netanom.simulation.incidents.explainer import Explainer, Measured
from netanom.simulation.incidents.tracker import NEVER, Episode, Tracker
from netanom.simulation.policy import LEAST_KEPT, Clock

WEEKS = 3
"""The history that the usual traffic is learnt from."""
BUDGET_DAYS = 5
"""The history that the threshold is set from. Real weeks differ so much that a longer one misses the budget."""
LEAST_INCIDENTS = 15
"""Under a small budget, that history is lengthened to allow this many, up to `WEEKS`."""
PATIENCE_SECONDS = 1800
"""An episode ends when it has not shown for this long."""
LOOKS = 3
"""Under a budget, bins under the threshold are explained too, so that it can fall: this many for each incident."""
_BINS_AHEAD = 32
_CALM_BINS = 16
"""The usual bins that lead up to a departure when it is scored alone."""

Judge = Callable[[Floats, Floats], float]
"""Gives the detector's excess in the last of some bins, from their link loads and their times."""


@dataclass
class FinderState:
    """With the traffic from `learnt_from[0]` on, all that a finder needs in order to go on."""

    tracker: Tracker
    now: int = 0
    learnt_from: tuple[int, int] = (0, 0)
    """The first bin that the explainer learnt from, and the bin after the last."""
    since: int = 0
    """Where the latest lasting change began. Earlier traffic is no longer usual."""
    level: float = 0.0
    """The excess above which a bin alarms."""
    look_above: float = 0.0
    """The excess above which a bin is explained. While an incident is open, every bin is."""
    looked: int = -1
    """The latest bin that was explained."""
    highest: list[float] = field(default_factory=list)
    """The highest excesses since the threshold was last set."""
    past: list[tuple[int, float]] = field(default_factory=list)
    """The first bin and the severity of each recent episode that has ended."""
    measured: dict[int, int] = field(default_factory=dict)
    """For each recent day, how many of its bins were present."""
    ids: int = 0
    scales: dict[str, float] = field(default_factory=dict)
    """For each node or link that fell silent, the share of its usual load that it carried in the hour before."""


class IncidentFinder:
    """Each result depends on earlier bins alone, once the first block is past, and not on how they were cut up.

    The usual traffic is learnt anew each week, and the threshold each day.

    Args:
        routing: The network.
        measured: What the columns of the traffic are.
        clock: The times of the bins.
        per_day: The incidents a day to set the threshold for; None keeps the detector's own.
        bounds: The lowest and the highest excess that `per_day` may set the threshold to.
    """

    def __init__(
        self, routing: Routing, measured: Measured, clock: Clock, per_day: float | None, bounds: tuple[float, float]
    ) -> None:
        self.routing, self.measured, self.clock = routing, measured, clock
        self.per_day, self.bounds = per_day, bounds
        self.day = max(1, round(86400 / clock.bin_seconds))
        patience = max(1, round(PATIENCE_SECONDS / clock.bin_seconds))
        self.state = FinderState(Tracker(patience, exact=measured != "links"))
        self.ended: list[Episode] = []
        """The incidents that have closed since this object was made."""
        self._history: list[tuple[int, Floats]] = []
        self.explainer: Explainer

    @property
    def open(self) -> list[Episode]:
        return [episode for episode in self.state.tracker.live if episode.id is not None]

    def copy(self) -> "IncidentFinder":
        """A finder that goes on from here by itself."""
        twin = copy.copy(self)
        twin.state, twin.ended = copy.deepcopy(self.state), list(self.ended)
        return twin

    def begin(self, values: Floats, excess: Floats, judge: Judge) -> Floats:
        """As `step`, for a first block, which is judged by what is learnt from the whole of it."""
        state = self.state
        self._history, state.learnt_from = [(0, values)], (0, len(values))
        self._learn_traffic()
        if self.per_day:  # A first pass takes whatever it looks at for an incident, and so finds the severities.
            trial = self.copy()
            trial._note(excess, len(values) / self.day)
            trial.state.level = trial.state.look_above = min([0.0, *trial.state.highest])
            trial._track(values, excess, judge)
            trial._learn_level()
            state.level = trial.state.level
            state.look_above = min(state.level, trial.state.look_above)
        self._track(values, excess, judge)
        return np.full(len(values), state.level)

    def resume(self, state: FinderState, values: Floats) -> None:
        """Go on from a stored state. `values` are the bins before `state.now`, from `state.learnt_from[0]` at least."""
        self.state, self._history = state, [(state.now - len(values), values)]
        self._learn_traffic()

    def step(self, values: Floats, excess: Floats, judge: Judge) -> Floats:
        """Take in the next bins, and return for each the excess above which it alarms.

        Args:
            values: Bins x measured columns, in Mbit/s. A missing bin is a row of NaN.
            excess: The detector's score in each bin, as `budget.excess` gives it.
            judge: The detector that gave those scores.
        """
        state, first, levels = self.state, self.state.now, np.empty(len(values))
        self._history = [*self._history, (first, values)]
        while state.now < first + len(values):
            if state.now % self.clock.week == 0 and state.now > state.learnt_from[1]:
                self._retrain()
            if state.now % self.day == 0:
                self._learn_level()
            stop = min(state.now + span - state.now % span for span in (self.day, self.clock.week))
            bins = slice(state.now - first, stop - first)
            levels[bins] = state.level
            self._track(values[bins], excess[bins], judge)
        return levels

    def _track(self, values: Floats, excess: Floats, judge: Judge) -> None:
        """Explaining a bin is the main cost, so bins with a low score are passed over while no incident is open."""
        state, tracker, first = self.state, self.state.tracker, self.state.now
        values = np.vstack([self._between(first - 1, first) if first else np.nan * values[:1], values])
        excess, times, first = np.r_[np.nan, excess], self.clock.times(first - 1, len(values)), first - 1
        present, explained = present_bins(values), dict[int, list[Departure]]()

        def explain(rows: Ints) -> None:
            found = self.explainer.explain(values[rows], times[rows], excess[rows] > 0)
            explained.update(zip(rows.tolist(), found, strict=True))

        for row in np.flatnonzero((excess > state.look_above) & self.explainer.baseline.is_special(times)).tolist():
            excess[row] = min(excess[row], self._on_a_plain_day(judge, first + row, values[row]))
        wanted = excess > state.look_above
        if self.per_day:
            wanted[present] |= self.explainer.silent(values[present], times[present]).any(axis=1)
        explain(np.flatnonzero(present & (wanted | np.r_[wanted[1:], False])))
        rows = 1 + np.flatnonzero(present[1:])
        for place, row in enumerate(rows.tolist()):
            bin = first + row
            if not (wanted[row] or self.open):
                self._close(tracker.step(bin, [], NEVER))
                continue
            if row not in explained:
                explain(np.array([ahead for ahead in rows[place : place + _BINS_AHEAD] if ahead not in explained]))
            if state.looked < bin - 1 and present[row - 1]:  # A jump is told from a level by the bin before.
                self._close(tracker.step(bin - 1, [one for one in explained[row - 1] if one.strength >= 1], NEVER))
            height, state.looked = excess.item(row), bin
            seen = [self._resized(bin, one) if one.links else one for one in explained[row]]
            alone = partial(self._alone, judge, bin, values[row], seen) if height > min(state.level, 0) else None
            done = tracker.step(bin, seen, height, alone)
            self._report(done + tracker.live)
            self._close(done)
        for day, count in zip(*np.unique((first + rows) // self.day, return_counts=True), strict=True):
            state.measured[int(day)] = state.measured.get(int(day), 0) + int(count)
        self._note(excess[rows], max(1, len(rows) / self.day))
        state.now = first + len(values)

    def _close(self, episodes: list[Episode]) -> None:
        if episodes:
            self.state.past += _remembered(episodes)
            self.ended += [episode for episode in episodes if episode.id is not None]

    def _note(self, excess: Floats, days: float) -> None:
        """Keep the highest of these excesses and of those kept so far: as many as are to be explained in `days`."""
        count = math.ceil(LOOKS * (self.per_day or 0) * days)
        self.state.highest = heapq.nlargest(count, self.state.highest + excess[~np.isnan(excess)].tolist())

    def _report(self, episodes: list[Episode]) -> None:
        """Give an id to those that are incidents. Under a budget, what falls silent always is, and uses none of it."""
        state = self.state
        for episode in episodes:
            if episode.id is None and (episode.severity > state.level or (episode.silent and self.per_day)):
                episode.id = state.ids = state.ids + 1

    def _resized(self, bin: int, silent: Departure) -> Departure:
        """What a silent link would have carried is not measured, and the hour before tells more than the usual load."""
        if not any(one.silent and one.latest == silent.target for one in self.state.tracker.live):
            values = self._between(max(0, bin - max(1, self.day // 24)), bin)
            times = self.clock.times(bin - len(values), len(values))
            self.state.scales[silent.target] = self.explainer.share_of_usual(silent.links, values, times)
        return silent._replace(mbps=silent.mbps * self.state.scales.get(silent.target, 1))

    def _on_a_plain_day(self, judge: Judge, bin: int, values: Floats) -> float:
        """The excess of a bin's deviations alone, so that nothing is blamed for a daily burst or a quiet day."""
        times, usual = self.clock.times(bin - _CALM_BINS, _CALM_BINS + 1), self.explainer.baseline
        plain = usual.daily.at(times[-1:]) + usual.deviations(values[None], times[-1:])
        return judge(self.explainer.loads_with((), times, np.maximum(plain[0], 0)), times)

    def _alone(self, judge: Judge, bin: int, values: Floats, departures: list[Departure], seen: Departure) -> float:
        """The excess of usual traffic with this departure, and at most that of the bin without the stronger ones."""
        times = self.clock.times(bin - _CALM_BINS, _CALM_BINS + 1)
        height = judge(self.explainer.loads_with(seen.parts, times), times)
        undone = [(target, -size) for one in departures if one.strength > seen.strength for target, size in one.parts]
        if undone and height > min(self.state.level, 0):
            return min(height, judge(self.explainer.loads_with(undone, times, values), times))
        return height

    def _learn_level(self) -> None:
        """From the latest days that were measured, however long ago."""
        state, days = self.state, 0.0
        wanted = min(max(BUDGET_DAYS, LEAST_INCIDENTS / (self.per_day or np.inf)), 7 * WEEKS)
        for oldest in sorted(state.measured, reverse=True):
            if (days := days + state.measured[oldest] / self.day) >= wanted - 0.5:
                break
        state.measured = {day: count for day, count in state.measured.items() if day >= oldest}
        state.past = [one for one in state.past if one[0] // self.day >= oldest]
        if self.per_day:
            recent = state.past + _remembered(
                [one for one in state.tracker.live if one.start_bin // self.day >= oldest]
            )
            level = level_for((severity for _, severity in recent), self.per_day * days)
            state.level = float(np.clip(level, *self.bounds))
            state.look_above, state.highest = min([0.0, state.level, *state.highest]), []

    def _retrain(self) -> None:
        """An incident that has lasted a week is the new normal: it closes, and what came before it is forgotten."""
        state, week = self.state, self.clock.week
        lasting = [episode for episode in self.open if episode.end_bin + 1 - episode.start_bin >= week]
        since = max([state.since, *(episode.start_bin for episode in lasting)])
        first = max(since, state.now - WEEKS * week)
        # One that is younger must not become the median either, so where it fills much of the history, that ends early.
        starts = [one.start_bin for one in self.open if 1 / 3 < (one.start_bin - first) / (state.now - first) < 2 / 3]
        span = first, min([state.now, *starts])
        if present_bins(self._between(*span)).sum() >= max(2, LEAST_KEPT * week):
            state.tracker.live = [episode for episode in state.tracker.live if episode not in lasting]
            state.since, state.learnt_from, self.ended = since, span, self.ended + lasting
            self._learn_traffic()
        self._history = [(first, block) for first, block in self._history if first + len(block) > state.learnt_from[0]]

    def _learn_traffic(self) -> None:
        first, stop = self.state.learnt_from
        values = self._between(first, stop)
        present = present_bins(values)
        times = self.clock.times(first, len(values))[present]
        self.explainer = Explainer(values if present.all() else values[present], times, self.routing, self.measured)

    def _between(self, start: int, stop: int) -> Floats:
        blocks = [block[max(start - first, 0) : max(stop - first, 0)] for first, block in self._history]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _remembered(episodes: list[Episode]) -> list[tuple[int, float]]:
    return [(one.start_bin, one.severity) for one in episodes if one.severity > NEVER and not one.silent]
