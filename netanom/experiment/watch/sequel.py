"""A call of `detect --state`, which takes in the bins that are new to a folder."""

import copy
import time
from dataclasses import replace

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError, listing
from netanom.experiment.watch import notes
from netanom.experiment.watch.calls import Call, Outcome, incidents_of
from netanom.experiment.watch.folder import StateFolder
from netanom.experiment.watch.job import open_traffic
from netanom.experiment.watch.pieces import JUMP, Block, Tail, before_jump, before_unfinished, has_values, with_new
from netanom.experiment.watch.roster import History, Roster
from netanom.experiment.watch.setup import Setup
from netanom.experiment.watch.tables import Calendar
from netanom.experiment.watch.watch import Watch
from netanom.ingest.carried import Carried
from netanom.ingest.gaps import SHORT, whole_bins
from netanom.ingest.reading import Binned
from netanom.ingest.times.parsing import since_epoch
from netanom.simulation.policy import Clock

_AHEAD, _AHEAD_OF_UTC = 900, 14 * 3600
"""The seconds by which a poller's clock may run fast, and those that a time without a zone may be ahead besides."""


class Sequel:
    """Reads the traffic as it is made. `run` then watches and stores what is new in it."""

    def __init__(self, call: Call, folder: StateFolder) -> None:
        self.call, self.folder, self.stored = call, folder, folder.stored
        job, network, stored = call.job, call.network, folder.stored
        self.carried = copy.deepcopy(stored.carried) if stored else Carried()
        self.now, self.tail = (stored.state.finder.now, stored.tail) if stored else (0, Tail())
        if stored:
            stored.setup.check(job, network, folder.path)
            since = stored.setup.time_of(self.now)
            self.traffic = open_traffic(stored.setup.options(job.traffic), network, self.carried, since)
        else:
            self.traffic = open_traffic(job.traffic, network, self.carried)
        call.check_inputs(self.traffic.files)
        # Later calls overlap, and cron would mail the same findings again and again.
        self.setup = stored.setup if stored else _first_setup(call, self.traffic)
        self.past = folder.history() if stored else None
        self.clock = Clock.starting(self.setup.start, self.setup.bin_seconds, job.traffic.timezone)
        self.calendar = Calendar(self.setup.start, self.setup.bin_seconds, job.traffic.timezone)

    def run(self) -> Outcome:
        call, folder = self.call, self.folder
        piece = self._up_to_now(self._piece())
        joined = self.tail.joined(piece, self.now)
        sound = self._up_to_jump(joined)
        stop = before_unfinished(sound, self.traffic.records)
        values = self._whole_bins(sound, stop) if call.network else sound.between(self.now, stop).values
        values = values[: np.flatnonzero(has_values(values)).max(initial=-1) + 1]  # The rest may yet be filled in.
        if len(values):
            watch, bins = self._step(values) if call.network else self._step_series(replace(sound, values=values))
            call.tell(() if self.stored else notes.on_short_history(watch))
            setup = self.setup if call.network else replace(self.setup, columns=watch.routing.links)
            folder.add(setup, watch, bins, incidents_of(watch), self.carried, joined)
            routing, stretches = watch.routing, watch.stretches
        else:
            self._account_for(piece)
            folder.hold(self.carried, joined)
            routing, stretches = self.setup.routing(call.network), []
        return Outcome(routing, self.calendar, stretches, folder.incidents(), folder.news(), tuple(call.noted))

    def _piece(self) -> Block:
        """The traffic on the bins and in the columns of the watch."""
        traffic, setup, network = self.traffic, self.setup, self.call.network
        first = setup.first_bin(traffic, self.now, self.folder.path)
        piece = Block(
            first, tuple(traffic.match.columns), traffic.values, traffic.sparse and not self.call.job.traffic.counters
        )
        if network is None:
            return piece.of(with_new(self.past.names if self.past else (), self.tail.names, piece.names))
        given = [name for name, own in zip(piece.names, has_values(piece.values.T), strict=True) if own]
        if setup.measured == "flows":  # A flow that has never had a value is zero.
            names = with_new(setup.columns, given)
            return replace(replace(piece.of(names), sparse=True).of(network.flows), sparse=piece.sparse)
        if self.stored and (others := with_new(setup.columns, given)[len(setup.columns) :]):
            advice = "Begin a new watch in another folder to take them in, or drop them in a column map."
            self.call.tell([f"Not watched: {listing(others)}, for the watch was begun without them. {advice}"])
        return piece.of(setup.columns)

    def _up_to_now(self, piece: Block) -> Block:
        latest = time.time() + _AHEAD + _AHEAD_OF_UTC * (self.traffic.clock.offset is None)
        stop = int((latest - since_epoch(self.setup.start)) // self.setup.bin_seconds) + 1
        if piece.end <= max(stop, piece.first):
            return piece
        ahead = piece.between(max(stop, piece.first), piece.end)
        start = self.calendar.label(ahead.first + int(has_values(ahead.values).argmax()))
        text = f"{self.traffic.where} has traffic from {start}, which is in the future. Check the clock that dated it."
        if piece.first >= stop:
            raise InputError(text)
        self.call.tell([f"{text} Those bins were left out."])
        return piece.between(piece.first, stop)

    def _up_to_jump(self, joined: Block) -> Block:
        """One wrong date must not make all that follows it look old."""
        stop = before_jump(joined, self.now)
        lone_poll = self.call.job.traffic.counters and joined.stop - stop > JUMP  # It gives no rate.
        if joined.end > stop or lone_poll:
            lone = stop + np.flatnonzero(has_values(joined.values[stop - joined.first :])).min(
                initial=joined.stop - stop
            )
            jump = f"The traffic jumps from {self.calendar.label(stop)} to {self.calendar.label(lone)}."
            self.call.tell([f"{jump} That date may be wrong, so it is left out unless more bins follow it."])
        return joined.between(joined.first, stop)

    def _whole_bins(self, sound: Block, stop: int) -> Floats:
        """The new bins of links or flows, up to `stop`. Their gaps are judged and estimated beside earlier bins."""
        came, values = sound.between(self.now, stop), sound.values
        if not (np.isnan(came.values) & has_values(came.values)[:, None]).any():
            return came.values
        if self.past:
            earlier = self.past.seen[: sound.first - self.past.first]
            values = np.vstack([earlier[present_bins(earlier)][-max(300, 4 * len(sound.names)) :], values])
        values = whole_bins(values, "flows" if self.setup.measured == "flows" else "links")
        whole = Block(sound.stop - len(values), sound.names, values).between(self.now, stop).values
        self.call.tell(notes.on_lost_bins(came, whole, self.calendar) if self.stored else ())
        return whole

    def _step(self, values: Floats) -> tuple[Watch, History]:
        watch = Watch(self.call.job, self.setup.routing(self.call.network), self.setup.measured, self.clock)
        if self.stored and self.past:
            watch.resume(self.stored.state, self.past.seen, self.past.kept)
        watch.step(values, self.call.progress)
        return watch, History(self.now, (), values, values, np.concatenate([one.kept for one in watch.stretches]))

    def _step_series(self, new: Block) -> tuple[Watch, History]:
        call, past = self.call, self.past
        if self.stored and past:
            earlier = Block(past.first, past.names, past.measured, new.sparse).of(new.names).values
            roster = Roster(call.job, self.clock, new.names, np.vstack([earlier, new.values]), past.first)
            roster.resume(self.stored.state, past)
            if new.sparse:  # A flow without records was zero, so its history is known.
                roster.review()
        else:
            roster = Roster(call.job, self.clock, new.names, new.values)
            roster.begin(call.progress)
        roster.finish(call.progress)
        call.tell(notes.on_series(roster, len(new.values), self.calendar))
        bins = roster.history
        return roster.watch, bins.since(self.now) if past and past.names == bins.names and not roster.patched else bins

    def _account_for(self, piece: Block) -> None:
        """Say why a piece had no bin to watch, unless it is an overlap or its bins only wait for the next."""
        if self.past is None:
            raise InputError(f"{self.traffic.where} holds too little traffic to learn from. Begin with a day or more.")
        if piece.stop - max(piece.end, self.now) > SHORT and not self.call.noted:
            since, until = self.calendar.label(self.now), self.calendar.label(piece.stop)
            self.call.tell(
                [f"Nothing has been watched since {since}: the traffic has only missing bins up to {until}."]
            )
        elif piece.end <= self.now and piece.first < self.now:
            past = Block(self.past.first, self.past.names or piece.names, self.past.measured)
            self.call.tell(notes.on_old_traffic(piece.of(past.names), past, self.calendar))


def _first_setup(call: Call, traffic: Binned) -> Setup:
    values = traffic.values[: max(len(traffic.values) - traffic.records, 1)]
    found = call.look_over(replace(traffic, values=values.copy()))
    columns = found.columns
    if found.kind == "flows":
        columns = tuple(np.array(traffic.match.columns)[has_values(values.T) | traffic.sparse].tolist())
    return Setup.of(call.job, call.network, traffic.clock, found.kind or "series", columns)
