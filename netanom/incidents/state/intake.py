"""Adding the traffic that one call has read to the stored traffic of a watch.

The new traffic may overlap the stored bins, leave a gap, or be as little as one poll. One poll of a counter gives no
rate, so a watch also keeps its latest raw samples. `take_in` joins the new samples to those, bins them on the watch's
time grid, and has `merging` put those bins among the stored ones. It refuses traffic that does not fit the watch, and
holds back bins whose date may be wrong.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from netanom.core.errors import InputError
from netanom.core.units import DAY_SECONDS
from netanom.incidents.measurements import Measurements
from netanom.incidents.notes import on_input
from netanom.incidents.state.merging import merge_bins
from netanom.incidents.state.record import Record
from netanom.ingest.binning import BinnedTraffic, to_bins
from netanom.ingest.grid import moment, written
from netanom.ingest.joining import join_samples
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Samples, TimeBase, TooFewSamples
from netanom.network.routing import Routing

FAST_CLOCK_SECONDS = 900
"""A poller's clock may run this far ahead. Later samples are from the future."""
MAX_UTC_OFFSET_SECONDS = 14 * 3600
"""A time without a zone may be this far ahead of UTC besides."""
MAX_GAP_DAYS = 90
"""Traffic that begins later than this after the watch left off is refused, since its year may be mistyped."""
JUMP_BINS = 12
"""More missing bins in a row than this are a *jump* in the dates."""
MAX_HELD_BINS = 2
"""Up to this many last bins, after more than `JUMP_BINS` missing ones, may have a wrong date. They wait for more."""
KEPT_SECONDS = 2 * 3600
KEPT_BINS = 16
"""Samples are kept for the longer of these two. That covers the hour that repeats, and a counter's recent gains."""

_AS_BEFORE = "Call it as before, or begin a new watch in another folder."


@dataclass(frozen=True, eq=False)
class Intake:
    """The traffic of a watch with the new traffic added."""

    traffic: Measurements
    samples: Samples
    """Those to keep for the next call."""
    changed_bin: int
    """The first bin with a new value. It is the one after the last if there is none."""
    notes: list[str]
    polled_bin: int = 0
    """The bin up to which the source has rows. A poller that gets no answers may go on writing empty ones."""


def take_in(record: Record | None, samples: Samples, options: TrafficOptions, network: Routing | None) -> Intake:
    """Add samples to a watch.

    Args:
        record: What the watch has had, or None in its first call.
        samples: Those that this call has read.
        options: How to read them.
        network: The routing, if a topology was given.
    """
    if samples.blocks and not samples.dated:
        raise InputError("--state tells new bins from old by their times, and this traffic has no dates. Add them.")
    samples, notes = _without_future(samples)
    if record is None:
        binned = to_bins(samples, options, network, lenient=True)
        incoming = _complete_bins(binned, samples, options, network)
        empty = replace(incoming, values=incoming.values[:0])
        return _add_bins(empty, incoming, 0, samples, binned.sparse, notes + on_input(binned.findings, routine=True))

    stored = _on_network(record.traffic, network)
    grid = stored.calendar.grid
    _check_times(stored, samples, options.timezone)
    if samples.first is None or samples.last is None:
        return Intake(stored, record.samples, stored.stop_bin, notes)
    if samples.last < grid.from_bin(stored.first_bin).origin:
        start = stored.calendar.label(stored.first_bin)
        notes.append(f"This traffic was not watched: it ends before the watch's weeks begin, at {start}.")
        return Intake(stored, record.samples, stored.stop_bin, notes)

    # Stored values may be revised from the bin before the first new sample on.
    revised_from = int(grid.position(np.array(samples.first))) - 1
    samples = _joined_samples(record.samples, _renamed(samples, record.log.first_names), stored)
    if stored.kind != "series":  # A few columns may be the names of links and of flows alike.
        options = options.model_copy(update={"kind": options.kind or stored.kind})
    try:
        binned = to_bins(samples, options, network, lenient=True, grid=grid)
    except TooFewSamples:
        return Intake(stored, _latest(samples, stored), stored.stop_bin, notes)
    incoming = _complete_bins(binned, samples, options, network)
    if incoming.kind != stored.kind:
        raise InputError(f"The watch holds {stored.kind}, and this traffic has {incoming.kind}. {_AS_BEFORE}")
    first_bin = round(float(grid.position(np.array(binned.grid.origin))))
    incoming = replace(incoming, calendar=stored.calendar, first_bin=first_bin)
    notes += on_input(binned.findings, routine=False)
    return _add_bins(stored, incoming, revised_from, samples, binned.sparse, notes)


def _complete_bins(
    binned: BinnedTraffic, samples: Samples, options: TrafficOptions, network: Routing | None
) -> Measurements:
    """The series that can be watched. The last bin of a list of flow records may be half written, so it waits."""
    incoming = Measurements.of(binned, network, options.timezone)
    if binned.sparse and not samples.counters:
        return incoming.between(0, incoming.stop_bin - 1)
    return incoming


def _add_bins(
    stored: Measurements, incoming: Measurements, revised_from: int, samples: Samples, sparse: bool, notes: list[str]
) -> Intake:
    """Add the incoming bins, which these samples made. The other arguments are those of `merge_bins`."""
    trusted = _before_jump(incoming, stored.stop_bin)
    traffic, changed_bin, merge_notes = merge_bins(stored, trusted, revised_from, sparse)
    jump_notes = _on_jump(samples, traffic)
    intake = Intake(traffic, _latest(samples, traffic), changed_bin, notes + merge_notes + jump_notes)
    if jump_notes:
        return intake
    return replace(intake, polled_bin=incoming.stop_bin)


def _until(samples: Samples, seconds: float) -> Samples:
    """The samples up to this time."""
    blocks = (block.rows(block.times <= seconds) for block in samples.blocks)
    return replace(samples, blocks=tuple(block for block in blocks if len(block.times)))


def _latest(samples: Samples, traffic: Measurements) -> Samples:
    """The samples from shortly before the end of the traffic."""
    grid = traffic.calendar.grid
    end = grid.from_bin(traffic.stop_bin).origin
    return samples.since(end - max(KEPT_SECONDS, KEPT_BINS * grid.bin_seconds))


def _without_future(samples: Samples) -> tuple[Samples, list[str]]:
    """The samples up to now, and a note on any others. A wrong clock must not make all that follows look old."""
    now = time.time() + FAST_CLOCK_SECONDS
    if samples.time_base.offset is None:
        now += MAX_UTC_OFFSET_SECONDS
    first_ahead = samples.since(now).first
    if first_ahead is None:
        return samples, []
    start = written(moment(first_ahead, samples.time_base.offset))
    text = f"{samples.source} has traffic from {start}, which is in the future. Check the clock that dated it."
    if first_ahead == samples.first:
        raise InputError(text)
    return _until(samples, now), [f"{text} Those bins were left out."]


def _on_network(stored: Measurements, network: Routing | None) -> Measurements:
    """The stored series that this call's topology has. It may have changed since the watch was begun."""
    if network is None and stored.kind == "series":
        return stored
    if network is None:
        raise InputError(f"The watch was begun on a topology, and this call has none. {_AS_BEFORE}")
    if stored.kind == "series":
        raise InputError(f"The watch was begun without a topology, and this call has one. {_AS_BEFORE}")
    known = np.isin(stored.names, network.flows if stored.kind == "flows" else network.links)
    if known.mean() <= 0.5:
        raise InputError(f"The watch was begun on another topology: this one lacks most of its series. {_AS_BEFORE}")
    return stored.only(known)


def _check_times(stored: Measurements, samples: Samples, timezone: str | None) -> None:
    """Refuse samples whose times cannot be put among those of the watch."""
    calendar = stored.calendar
    if timezone != calendar.timezone:
        raise InputError(
            f"The watch was begun with traffic.timezone {calendar.timezone or 'unset'}, and now it is "
            f"{timezone or 'unset'}, which would move its bins. {_AS_BEFORE}"
        )
    if samples.first is None:
        return
    offsets = calendar.grid.offset, samples.time_base.offset
    # An offset of zero is exempt: times without an offset are read as if they were in UTC.
    only_one_has_offset = None in offsets and any(offsets)
    if only_one_has_offset and not timezone:
        raise InputError(f"Either the watch's times or those of {samples.source} have no UTC offset. {_AS_BEFORE}")
    if samples.first - calendar.grid.from_bin(stored.stop_bin).origin > MAX_GAP_DAYS * DAY_SECONDS:
        raise InputError(
            f"{samples.source} begins over {MAX_GAP_DAYS} days after the watch left off at "
            f"{calendar.label(stored.stop_bin)}. Check its dates, or begin a new watch in another folder."
        )


def _renamed(samples: Samples, names: dict[str, str]) -> Samples:
    """The samples, with the series that have these selectors under these names."""
    blocks = []
    for block in samples.blocks:
        series = tuple(replace(one, name=names.get(one.selector, one.name)) for one in block.series)
        blocks.append(replace(block, series=series))
    return replace(samples, blocks=tuple(blocks))


def _joined_samples(kept: Samples, samples: Samples, stored: Measurements) -> Samples:
    """The kept samples and the new ones, of which the new win."""
    grid = stored.calendar.grid
    assert samples.last is not None
    if samples.last >= grid.from_bin(stored.stop_bin).origin:
        # Traffic that goes on well before some kept samples shows that their date was wrong.
        kept = _until(kept, samples.last + JUMP_BINS * grid.bin_seconds)
    if kept.time_base == TimeBase():  # Format 1 did not store it.
        kept = replace(kept, time_base=samples.time_base)
    joined = join_samples([replace(kept, source="the watch"), samples], revise=True)
    return replace(joined, source=samples.source, requested=samples.requested)


def _before_jump(incoming: Measurements, next_bin: int) -> Measurements:
    """The bins up to the last value, without the last `MAX_HELD_BINS` or fewer if a jump comes before them.

    `next_bin` is the bin after the stored ones, so that a jump from those counts too.
    """
    bins = incoming.bins_with_values
    stop_bin = int(bins.max(initial=incoming.first_bin - 1)) + 1
    last_stored_and_new = np.r_[next_bin - 1, bins[bins >= next_bin]]
    last_bins = last_stored_and_new[-(MAX_HELD_BINS + 1) :]
    missing_between = np.diff(last_bins) - 1
    jumps = np.flatnonzero(missing_between > JUMP_BINS)
    if len(jumps):
        stop_bin = int(last_bins[jumps[0]]) + 1
    return incoming.between(incoming.first_bin, stop_bin)


def _on_jump(samples: Samples, traffic: Measurements) -> list[str]:
    """A note on samples with values far beyond the end of the traffic."""
    calendar = traffic.calendar
    beyond = samples.since(calendar.grid.from_bin(traffic.stop_bin + JUMP_BINS).origin)
    if all(np.isnan(block.values).all() for block in beyond.blocks):
        return []
    held_bin = int(calendar.grid.position(np.array(beyond.first)))
    return [
        f"The traffic jumps from {calendar.label(traffic.stop_bin)} to {calendar.label(held_bin)}. "
        "That date may be wrong, so it is left out unless more bins follow it."
    ]
