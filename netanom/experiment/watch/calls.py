"""One call of `detect`: by itself, or as the steps that a call with a state folder shares with it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.experiment.watch import notes
from netanom.experiment.watch.job import Job, open_traffic
from netanom.experiment.watch.pieces import half_written, has_values
from netanom.experiment.watch.roster import Roster
from netanom.experiment.watch.stretch import Stretch
from netanom.experiment.watch.tables import Calendar, Incident
from netanom.experiment.watch.watch import Watch
from netanom.ingest.columns.alignment import Measured
from netanom.ingest.findings import examine
from netanom.ingest.reading import Binned
from netanom.network.routing import Routing
from netanom.simulation.policy import Clock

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
    noted: list[str] = field(default_factory=list)

    def alone(self) -> Outcome:
        traffic = open_traffic(self.job.traffic, self.network)
        self.check_inputs(traffic.files)
        start, seconds, zone = traffic.clock.start, traffic.clock.bin_seconds, self.job.traffic.timezone
        clock, calendar = Clock.starting(start, seconds, zone), Calendar(start, seconds, zone)
        if traffic.records and half_written(traffic.values):
            traffic = replace(traffic, values=traffic.values[:-1])
            last = calendar.label(len(traffic.values))
            self.tell(
                [f"The last bin ({last}) was left out: it lacks flows that were steady, and may be half written."]
            )
        found = self.look_over(traffic)
        if found.routing and found.kind:
            watch = Watch(self.job, found.routing, found.kind, clock)
            watch.step(found.values, self.progress)
        else:
            roster = Roster(self.job, clock, found.columns, found.values)
            roster.begin(self.progress)
            roster.finish(self.progress)
            self.tell(notes.on_series(roster, len(found.values), calendar))
            watch = roster.watch
        self.tell(notes.on_short_history(watch))
        incidents = incidents_of(watch)
        news = {incident.id: True for incident in incidents}
        return Outcome(watch.routing, calendar, watch.stretches, incidents, news, tuple(self.noted))

    def look_over(self, traffic: Binned) -> Measured:
        """Say what is odd in the traffic. Links and flows come back in whole bins, and series as they are."""
        if self.network:
            settled = traffic.settled(self.network)
            found, phrases = settled.traffic, [finding.phrase for finding in settled.findings]
        else:
            found = Measured(traffic.values, tuple(traffic.match.columns), None, None)
            phrases = _odd_in_series(traffic)
        if phrases := list(dict.fromkeys([*(found.routing.notes if found.routing else ()), *phrases])):
            self.noted.extend(phrases)
            self.say("In the input: " + "; ".join(phrase.rstrip(".") for phrase in phrases) + ".")
        return found

    def tell(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.noted.append(text)
            self.say(text)


def incidents_of(watch: Watch) -> list[Incident]:
    ended = [Incident.of(one, False) for one in watch.finder.ended]
    return ended + [Incident.of(one, True) for one in watch.finder.open]


def _odd_in_series(traffic: Binned) -> list[str]:
    present, given = has_values(traffic.values), has_values(traffic.values.T)
    if not present.any():
        raise InputError(f"{traffic.where} has no values at all. Check that it is the right file.")
    values, names = traffic.values[:, given], np.array(traffic.match.columns)
    if (holes := np.isnan(values) & present[:, None]).any():
        values = np.where(holes, np.nanmedian(values, axis=0), values)
    findings = examine(Measured(values, tuple(names[given].tolist()), traffic.match.kind, None), traffic.clock)
    lacking = {"absent value": int(holes.sum()), "empty column": int((~given).sum())}
    phrases = [finding.phrase for finding in (*findings, *traffic.findings)]
    return phrases + [counted(count, what) for what, count in lacking.items() if count]
