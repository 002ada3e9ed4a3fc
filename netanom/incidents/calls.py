"""One call of `detect`, by itself or as the next call of a watch: read the traffic, bin it and run `analysis`.

A *watch* is a sequence of calls that share a state folder. Each of them loads the folder's `Record`, adds the new
traffic (`state/intake.py`), judges the latest days afresh, and matches their incidents to the stored ones
(`state/tracking.py`). An incident is *news* if it has opened, closed or changed since it was last reported.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from netanom.core.errors import InputError
from netanom.incidents.alarms import Alarm, find_alarms
from netanom.incidents.analysis import Analysis, Settings, analyse
from netanom.incidents.budget import BUDGET_DAYS
from netanom.incidents.deviations import Progress
from netanom.incidents.episodes import closing_bins
from netanom.incidents.measurements import Measurements
from netanom.incidents.notes import not_yet_said, on_forgotten, on_input, on_shifts, on_short_history, on_unjudged
from netanom.incidents.state.intake import Intake, take_in
from netanom.incidents.state.record import Log, Record
from netanom.incidents.state.tracking import Entry, fallen_series, update_entries
from netanom.ingest.binning import to_bins
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Samples
from netanom.ingest.sampling import read_samples
from netanom.network.routing import Routing

JUDGED_DAYS = BUDGET_DAYS + 2
"""A call of a watch judges this many days before its new bins again, for the budget and for open incidents."""
STEADY_BINS = 12
"""A flow with records in each of so many bins in a row is expected in the next one."""


@dataclass(frozen=True)
class Call:
    """What to read, and how to judge it."""

    options: TrafficOptions
    network: Routing | None
    settings_for: Callable[[float], Settings]
    """Gets the length of a bin in seconds, which only the traffic tells."""
    check_files: Callable[[tuple[Path, ...]], None]
    """Gets the traffic's files once they are read, before any other work."""
    progress: Progress


@dataclass(frozen=True, eq=False)
class CallResult:
    """What a call found."""

    analysis: Analysis
    first_new_bin: int
    """The first bin after those that the watch had stored, or 0 if there were none."""
    entries: list[Entry]
    """Every incident there has been. Those that this call is to report are news."""
    alarms: list[Alarm]
    """Those of all the bins at hand, new or stored."""
    notes: list[str]


def call_alone(call: Call) -> CallResult:
    """Judge all of the traffic, and keep nothing."""
    samples = read_samples(call.options, call.network, growing=True)
    call.check_files(samples.files)
    binned = to_bins(samples, call.options, call.network, lenient=True)
    traffic = Measurements.of(binned, call.network, call.options.timezone)
    notes = on_input(binned.findings, routine=True)
    if binned.sparse and _ends_half_written(traffic):
        traffic = traffic.between(0, traffic.stop_bin - 1)
        last = traffic.calendar.label(traffic.stop_bin)
        notes.append(f"The last bin ({last}) was left out: it lacks flows that were steady, and may be half written.")

    settings = call.settings_for(traffic.calendar.bin_seconds)
    analysis = analyse(traffic, settings, 0, _requested_bin(samples, traffic), call.progress)
    entries = [Entry(replace(incident, id=number)) for number, incident in enumerate(analysis.incidents, 1)]
    notes += on_unjudged(analysis) + on_shifts(analysis, 0) + on_short_history(analysis)
    return CallResult(analysis, 0, entries, find_alarms(analysis, 0), notes)


@contextmanager
def call_in_watch(call: Call, path: Path) -> Iterator[CallResult]:
    """Add the traffic to the watch in a folder, and judge what is new.

    The traffic is stored before the result is yielded, and its news counts as reported only once the block has ended.
    So a call that fails in between loses nothing, and the next one reports that news.
    """
    from netanom.incidents.state.folder import open_folder

    with open_folder(path) as folder:
        record = folder.load(call.options, call.network)
        since = None
        if record is not None:
            since = record.traffic.calendar.grid.from_bin(record.traffic.stop_bin).origin
        samples = read_samples(call.options, call.network, since=since, growing=True)
        call.check_files(samples.files)
        intake = take_in(record, samples, call.options, call.network)
        result, record = _judge_new_traffic(call, record, intake, _requested_bin(samples, intake.traffic))
        folder.save(record)
        yield result
        if any(entry.is_news for entry in result.entries):
            reported = [entry.reported() for entry in result.entries]
            folder.save(replace(record, log=replace(record.log, entries=reported)))


def _judge_new_traffic(call: Call, record: Record | None, intake: Intake, due_bin: int) -> tuple[CallResult, Record]:
    """Judge the traffic of a watch from shortly before what has changed.

    Args:
        call: What to read, and how to judge it.
        record: What the folder held, or None in the first call.
        intake: The stored traffic with the new traffic added.
        due_bin: The bin up to which a server was asked for values. For files, it is worked out here instead.

    Returns:
        What the call found, and the record to store for the next one.
    """
    traffic = intake.traffic
    calendar = traffic.calendar
    settings = call.settings_for(calendar.bin_seconds)
    if settings.policy.once:
        raise InputError('A watch keeps only its recent weeks, so retraining.every cannot be "never". Give a time.')
    log = Log(entries=[], alarms=[], remarks=[], grown_at=time.time(), first_names={})
    first_new_bin = 0
    if record is not None:
        log = record.log
        first_new_bin = record.traffic.stop_bin
    if traffic.stop_bin > first_new_bin:
        log = replace(log, grown_at=time.time())
    if call.options.prometheus is None:
        # A file's dates may be of any year, so its feed is overdue by the time since it last grew. The bin that is
        # under way is not due yet.
        bins_since_growth = int((time.time() - log.grown_at) / calendar.bin_seconds)
        due_bin = max(traffic.stop_bin + bins_since_growth - 1, intake.polled_bin)

    since = max(traffic.first_bin, intake.changed_bin - JUDGED_DAYS * calendar.day)
    fallen = fallen_series(log.entries, since)
    analysis = analyse(traffic, settings, since, due_bin, call.progress, fallen)
    pause = closing_bins(calendar.bin_seconds)
    entries = update_entries(log.entries, analysis.incidents, analysis.bins, intake.changed_bin, pause)
    # Calls overlap, so what the last one said about the input is not said again.
    notes = not_yet_said(intake.notes, log.remarks)
    notes += on_shifts(analysis, first_new_bin)
    if record is None:
        notes += on_unjudged(analysis) + on_short_history(analysis)
        # Nobody is to be paged for what ended before the watch began.
        entries = [entry if entry.incident.open else entry.reported() for entry in entries]

    # Whole weeks are dropped, so that every training keeps its place in the week.
    week = calendar.clock.week
    oldest_needed_bin = traffic.stop_bin - JUDGED_DAYS * calendar.day - settings.history_bins
    oldest_bin = oldest_needed_bin // week * week
    kept = traffic.between(oldest_bin, traffic.stop_bin)
    has_values = kept.has_values
    if kept.first_bin > traffic.first_bin:
        forgotten = traffic.only(traffic.has_values & ~has_values)
        notes += on_forgotten(forgotten.names)
    # The stored alarms stand up to the first bin that changed. From there on, this call's replace them.
    alarms = [alarm for alarm in log.alarms if alarm.bin < intake.changed_bin]
    alarms += find_alarms(analysis, intake.changed_bin)
    kept_alarms = [alarm for alarm in alarms if alarm.bin >= oldest_bin]
    log = replace(log, entries=entries, alarms=kept_alarms, remarks=intake.notes)
    result = CallResult(analysis, first_new_bin, entries, alarms, notes)
    return result, Record(kept.only(has_values), intake.samples, log)


def _requested_bin(samples: Samples, traffic: Measurements) -> int:
    """The bin up to which a server was asked for values. For a file, it is the bin after the last."""
    if samples.requested is None:
        return traffic.stop_bin
    end = samples.requested.end
    return int(traffic.calendar.grid.position(np.array(end)))


def _ends_half_written(traffic: Measurements) -> bool:
    """Whether the last bin of flow records has none for a flow that had some in each of the bins before."""
    before = traffic.values[-STEADY_BINS - 1 : -1]
    stopped = (traffic.values[-1] == 0) & (before > 0).all(axis=0)
    return len(before) == STEADY_BINS and bool(stopped.any())
