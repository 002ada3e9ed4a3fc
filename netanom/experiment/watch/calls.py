"""One call of `detect`: by itself, or going on from a state folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import listing
from netanom.core.words import counted
from netanom.experiment.watch.job import Job, open_traffic
from netanom.experiment.watch.setup import Setup, up_to_last_present
from netanom.experiment.watch.stretch import Stretch
from netanom.experiment.watch.tables import Calendar, Incident
from netanom.experiment.watch.watch import Watch
from netanom.network.routing import Routing
from netanom.simulation.incidents.explainer import CYCLE_DAYS
from netanom.simulation.policy import Clock
from netanom.traffic.recording import Recording

if TYPE_CHECKING:
    from netanom.experiment.watch.folder import StateFolder

Progress = Callable[[int, int], None]


@dataclass(frozen=True, eq=False)
class Outcome:
    routing: Routing
    calendar: Calendar
    stretches: list[Stretch]
    """The bins of this call."""
    incidents: list[Incident]
    """All there have been."""
    news: dict[int, bool]
    """The ids of those that opened, changed or closed, and for each whether it is new."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Call:
    job: Job
    network: Routing | None
    check_inputs: Callable[[tuple[Path, ...]], None]
    """Gets the traffic's files once they are read, before any other work."""
    say: Callable[[str], None]
    progress: Progress

    def alone(self) -> Outcome:
        recording, measured = open_traffic(self.job.traffic, self.network)
        watch = Watch(self.job, recording.routing, measured, Clock.starting(recording.start, recording.bin_seconds))
        return self._step(watch, recording, recording.values)

    def within(self, folder: "StateFolder") -> Outcome:
        """Take in the bins that are new to the folder, and store them."""
        job, stored = self.job, folder.stored
        if stored is None:
            recording, measured = open_traffic(job.traffic, self.network)
            setup, values = Setup.of(job, self.network, recording, measured), recording.values
        else:
            setup, now = stored.setup, stored.state.finder.now
            setup.check(job, self.network, folder.path)
            recording, measured = open_traffic(setup.options(job.traffic), self.network, setup.time_of(now))
            values = setup.new_bins(recording, measured, now, folder.path)
            if len(values) and not present_bins(values).any():
                absent = [name for name in setup.columns if name not in recording.routing.link_index]
                cause = f"has no values for {listing(absent, 3)}" if absent else "has only missing bins"
                self.say(f"Nothing has been watched since {setup.time_of(now)}: the new traffic {cause}.")
        values = up_to_last_present(values)
        watch = Watch(job, setup.routing(self.network), measured, Clock.starting(setup.start, setup.bin_seconds))
        if stored and len(values):
            watch.resume(stored.state, *folder.history(values.shape[1]))
        outcome = self._step(watch, replace(recording, start=setup.start), values, later=stored is not None)
        if len(values):
            folder.add(setup, watch, values, outcome.incidents)
        return replace(outcome, incidents=folder.incidents(), news=folder.news())

    def _step(self, watch: Watch, recording: Recording, values: Floats, later: bool = False) -> Outcome:
        self.check_inputs(recording.files)
        notes = (*watch.routing.notes, *recording.findings)
        if notes and not later:  # Later calls overlap, and cron would mail the same findings again and again.
            self.say("In the input: " + "; ".join(note.rstrip(".") for note in notes) + ".")
        if len(values) or not later:
            watch.step(values, self.progress)
        if not later and (cost := _cost_of_short_history(watch, values)):
            notes = (*notes, cost)
            self.say(cost)
        incidents = [Incident.of(one, False) for one in watch.finder.ended]
        incidents += [Incident.of(one, True) for one in watch.finder.open]
        calendar = Calendar(recording.start, recording.bin_seconds, self.job.traffic.timezone)
        news = {incident.id: True for incident in incidents}
        return Outcome(watch.routing, calendar, watch.stretches, incidents, news, notes)


def _cost_of_short_history(watch: Watch, values: Floats) -> str | None:
    """A note on what is lost with less traffic than the detector's window, or than a week."""
    policy, day = watch.policy, watch.clock.week / 7
    days, wanted = len(values) / day, max(policy.window, watch.clock.week) / day
    if days >= wanted - 0.05:
        return None
    costs = []
    if policy.committee > 1:
        costs.append("the committee is not complete, so one poisoned week can mislead it")
    if days <= 7:
        costs.append("these bins are judged by what was learnt from them, so a flood that fills much of them passes")
    if round(days) < CYCLE_DAYS:
        costs.append("sizes take no account of the time of day")
    if watch.finder.per_day and days <= 7:
        costs.append("the threshold may miss the budget widely on later days")
    held = counted(round(days), "day") if days >= 1.5 else counted(round(24 * days), "hour")
    reasons = "".join(f"\n- {cost}" for cost in costs or ["the model rests on fewer bins"])
    return f"Short history: there is traffic for {held}, and {wanted:.0f} days are wanted. Until then:{reasons}"
