"""Series that are each watched by themselves, though they have gaps, stop or begin.

A detector needs whole bins, so a series without values stays as far from its usual level as it was for an hour, and
then counts as at that level. That is smoother than any traffic, so where there is much of it, the series' own values
of other days take its place before the next training.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.filters.baseline import DailyBaseline
from netanom.experiment.watch.job import Job, series_routing
from netanom.experiment.watch.pieces import has_values
from netanom.experiment.watch.watch import Watch, WatchState
from netanom.simulation.incidents.explainer import CYCLE_DAYS
from netanom.simulation.policy import LEAST_KEPT, Clock

_MUCH = 0.05
"""The share of a week that a series may lack before the history is patched."""
_HOLD_SECONDS = 3600
"""How long a deviation outlasts the values that showed it."""


@dataclass(frozen=True, eq=False)
class History:
    """Bins from `first` on, as they came and as the watch has them."""

    first: int
    names: tuple[str, ...]
    """Of series, those that are watched and then those that wait. Links and flows need none."""
    measured: Floats
    seen: Floats
    """The watched columns, with each bin whole or missing."""
    kept: Bools
    """Whether the detector's own threshold left the bin unflagged."""

    def since(self, bin: int) -> "History":
        rows = slice(max(bin - self.first, 0), None)
        return History(max(bin, self.first), self.names, self.measured[rows], self.seen[rows], self.kept[rows])


class Roster:
    """Steps a watch through `measured`, which is bins x `names` from bin `first`, with NaN for each absent value.

    Who is watched is settled as each day begins, from earlier bins alone, so it is the same however they were cut up.
    """

    def __init__(self, job: Job, clock: Clock, names: tuple[str, ...], measured: Floats, first: int = 0) -> None:
        self._job, self._clock, self._first = job, clock, first
        self.names, self.measured = names, measured
        self.day = max(1, round(86400 / clock.bin_seconds))
        self.watched: Ints = np.arange(len(names))
        self.joined: dict[str, int] = {}
        """The bin from which each series is watched that was not at first."""
        self.patched = False
        """Whether earlier bins have changed."""
        self.seen = np.full(measured.shape, np.nan)
        """What the watch has for each value; NaN while a series is not watched."""
        self._kept = np.zeros(len(measured), dtype=bool)
        self.watch: Watch

    @property
    def history(self) -> History:
        """Without the series that have no value in the bins that the watch still needs."""
        waiting = has_values(self.measured[self.watch.oldest_needed - self._first :].T)
        waiting[self.watched] = False
        order = np.r_[self.watched, np.flatnonzero(waiting)]
        names = tuple(self.names[at] for at in order)
        return History(self._first, names, self.measured[:, order], self.seen[:, self.watched], self._kept)

    def begin(self, progress: Callable[[int, int], None]) -> None:
        """Take in the first block of a new watch, which is judged by what is learnt from all of it."""
        policy = self._job.retraining.policy(self._job.detector.plugin, self._clock.bin_seconds)
        training, present = policy.next_training(0, self._clock.week), np.flatnonzero(has_values(self.measured))
        enough = present[: max(2, int(LEAST_KEPT * training))].max(initial=0) + 1
        block = self.measured[: max(training, self._clock.week, enough)]
        self.watched = self._well_known(block)
        self.watch, block = self._new_watch(), block[:, self.watched]

        def usual(times: Floats) -> Floats:
            rows = np.flatnonzero(has_values(block))
            cycle = round((rows[-1] - rows[0]) / self.day) >= CYCLE_DAYS
            return DailyBaseline.learn(patched(block, self.day)[rows], times[rows] if cycle else None).at(times)

        self._take(len(block), usual, progress)

    def resume(self, state: WatchState, past: History) -> None:
        """Go on from a stored watch, whose series and bins are the first here."""
        count, columns = past.seen.shape
        self.watched, self.seen[:count, :columns], self._kept[:count] = np.arange(columns), past.seen, past.kept
        self.watch = self._new_watch()
        self.watch.resume(state, past.seen, past.kept)

    def finish(self, progress: Callable[[int, int], None]) -> None:
        """Take in all the bins that are left."""
        stop, week = self._first + len(self.measured), self._clock.week
        whole = len(self.watched) == len(self.names) and not _holes(self.measured).any()
        while (now := self.watch.now) < stop:
            if now % self.day == 0 or now % week == 0:
                self.review()
            # The usual level is learnt anew in a week's first bin.
            until = now + 1 if now % week == 0 else min(now + span - now % span for span in (self.day, week))
            self._take(stop if whole else min(until, stop), self.watch.finder.explainer.baseline.at, progress)

    def review(self) -> None:
        """Settle who is watched, and learn again from a patched history if that or much of the last week changed."""
        old, week = self.watch, self._clock.week
        rows = slice(old.oldest_needed - self._first, old.now - self._first)
        watched = self._well_known(self.measured[rows])
        stale = old.now % week == 0 and _holes(self.measured[rows][-week:, watched]).sum(axis=0).max() > _MUCH * week
        if np.array_equal(watched, self.watched) and not stale:
            return
        self.joined |= {self.names[at]: old.now for at in np.setdiff1d(watched, self.watched)}
        self.watched, self.patched = watched, True
        self.seen[rows, watched] = seen = patched(self.measured[rows][:, watched], self.day)
        self.watch = self._new_watch()
        self.watch.resume(old.state, seen, self._kept[rows])
        self.watch.stretches, self.watch.finder.ended = old.stretches, old.finder.ended

    def _well_known(self, values: Floats) -> Ints:
        """The series with values for `CYCLE_DAYS`, or for half as long as any has."""
        counts = (~np.isnan(values)).sum(axis=0)
        return np.flatnonzero(counts >= min(CYCLE_DAYS * self.day, counts.max() / 2))

    def _new_watch(self) -> Watch:
        return Watch(self._job, series_routing(tuple(self.names[at] for at in self.watched)), "series", self._clock)

    def _take(self, stop: int, usual: Callable[[Floats], Floats], progress: Callable[[int, int], None]) -> None:
        watch, done = self.watch, len(self.watch.stretches)
        rows = slice(watch.now - self._first, stop - self._first)
        values = self.measured[rows].take(self.watched, axis=1)
        if (holes := _holes(values)).any():
            hold = int(_HOLD_SECONDS // self._clock.bin_seconds)
            lead = min(2 * hold, rows.start)
            recent = self.measured[rows.start - lead : rows.stop].take(self.watched, axis=1)
            levels = held(recent, usual(self._clock.times(watch.now - lead, len(recent))), hold)
            values[holes] = levels[lead:][holes]
        watch.step(values, lambda *_: progress(watch.now - self._first, len(self.measured)))
        self.seen[rows, self.watched] = values
        self._kept[rows] = np.concatenate([stretch.kept for stretch in watch.stretches[done:]])


def held(values: Floats, usual: Floats, hold: int) -> Floats:
    """The `usual` levels, but for `hold` bins after a series' last value with the deviation that it had.

    That is the lesser of its last two, so that a spike is not drawn out. A rise is held as an amount and a fall as a
    share, so that a silent series stays silent.

    >>> values = np.array([[15, 10, 0, 10], [14, 90, 0, 10], *[[np.nan, np.nan, np.nan, 10]] * 2])
    >>> held(values, np.full((4, 4), 10.0), hold=1)[2:, :3].tolist()
    [[14.0, 10.0, 0.0], [10.0, 10.0, 10.0]]
    """
    levels = usual.copy()
    for column in np.flatnonzero(_holes(values).any(axis=0)):
        own, level = values[:, column], levels[:, column]
        known, gaps = np.flatnonzero(~np.isnan(own)), np.flatnonzero(np.isnan(own))
        after = np.searchsorted(known, gaps)
        gaps, pairs = gaps[after >= 2], known[after[after >= 2] - np.array([[1], [2]])]
        near = (gaps - pairs[0] <= hold) & (pairs[0] - pairs[1] <= hold)
        gaps, pairs = gaps[near], pairs[:, near]
        rise = np.maximum(own[pairs] - level[pairs], 0).min(axis=0)
        share = np.divide(own[pairs], level[pairs], out=np.ones(pairs.shape), where=own[pairs] < level[pairs])
        level[gaps] = level[gaps] * share.max(axis=0) + rise
    return levels


def patched(values: Floats, day: int) -> Floats:
    """With each absent value from the same time of the nearest week, or else day, that has one. Missing bins stay.

    At a time of day that never has one, it is on the line between its neighbours.

    >>> patched(np.array([[1, 5], [2, 6], [3, np.nan], [4, np.nan]]), day=2)[:, 1].tolist()
    [5.0, 6.0, 5.0, 6.0]
    """
    values, columns = values.copy(), np.flatnonzero(_holes(values).any(axis=0))
    known, missing = values[:, columns], ~has_values(values)
    own = known.copy()
    for days in sorted(range(1, -(-len(values) // day)), key=lambda days: days % 7 > 0):
        later, earlier = slice(days * day, None), slice(-days * day)
        for to, source in (later, earlier), (earlier, later):
            np.copyto(own[to], known[source], where=np.isnan(own[to]))
    for series in own.T:
        if (absent := np.isnan(series)).any() and not absent.all():
            series[absent] = np.interp(np.flatnonzero(absent), np.flatnonzero(~absent), series[~absent])
    values[:, columns] = own
    values[missing] = np.nan
    return values


def _holes(values: Floats) -> Bools:
    """The absent values of bins that are not missing."""
    return np.isnan(values) & has_values(values)[:, None]
