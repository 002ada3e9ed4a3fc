"""Adding a *piece*, the traffic that one call has read, to the stored traffic of a watch.

Pieces may overlap, leave gaps, or be as small as one poll. One poll of a counter gives no rate, so a watch also keeps
its latest raw samples. `take_in` joins the new samples to those, bins them on the watch's time grid, and merges the
bins into the stored ones. It refuses a piece that does not fit the watch, and holds back bins whose date may be wrong.

A *remark* is a note for the user. Traffic is *sparse* if it is a list of flow records, in which an absent flow is zero.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from netanom.core.errors import InputError, listing
from netanom.core.units import DAY_SECONDS, format_duration
from netanom.core.words import counted
from netanom.incidents.measurements import Measurements
from netanom.incidents.notes import on_input
from netanom.incidents.state.record import Record
from netanom.ingest.binning import BinnedTraffic, to_bins
from netanom.ingest.grid import moment, written
from netanom.ingest.joining import join_samples
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Samples, TimeBase, TooFewSamples
from netanom.network.routing import Routing

FAST_CLOCK_SECONDS = 900
"""A poller's clock may run this far ahead. Later samples are from the future."""
EASTMOST_SECONDS = 14 * 3600
"""A time without a zone may be this far ahead of UTC besides."""
MAX_GAP_DAYS = 90
"""Traffic that begins later than this after the watch left off is refused, since its year may be mistyped."""
JUMP_BINS = 12
"""More missing bins in a row than this are a *jump* in the dates."""
LONE_BINS = 2
"""Up to this many last bins, after more than `JUMP_BINS` missing ones, may have a wrong date. They wait for more."""
KEPT_SECONDS = 2 * 3600
KEPT_BINS = 16
"""Samples are kept for the longer of these two. That covers the hour that repeats, and a counter's recent gains."""
AGREEMENT = 0.02
"""Two values for one series and bin agree to within this share, since exports round differently."""
CONTRADICTING_BINS = 3
"""A piece is refused if it contradicts more bins than this, and most of those that it shares with the watch."""

_AS_BEFORE = "Call it as before, or begin a new watch in another folder."


@dataclass(frozen=True, eq=False)
class Intake:
    """The traffic of a watch with a piece added."""

    traffic: Measurements
    samples: Samples
    """Those to keep for the next call."""
    changed_bin: int
    """The first bin with a new value. It is the one after the last if there is none."""
    remarks: list[str]
    dated_bin: int = 0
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
    samples, remarks = _without_future(samples)
    if record is None:
        binned = to_bins(samples, options, network, lenient=True)
        piece = _finished(binned, samples, options, network)
        empty = replace(piece, values=piece.values[:0])
        return _added(empty, piece, 0, samples, binned.sparse, remarks + on_input(binned.findings, routine=True))

    stored = _on_network(record.traffic, network)
    grid = stored.calendar.grid
    _check_times(stored, samples, options.timezone)
    if samples.first is None or samples.last is None:
        return Intake(stored, record.samples, stored.stop_bin, remarks)
    if samples.last < grid.from_bin(stored.first_bin).origin:
        start = stored.calendar.label(stored.first_bin)
        remarks.append(f"This traffic was not watched: it ends before the watch's weeks begin, at {start}.")
        return Intake(stored, record.samples, stored.stop_bin, remarks)

    # Stored values may be revised from the bin before the first new sample on.
    revised_from = int(grid.position(np.array(samples.first))) - 1
    samples = _joined(record.samples, _renamed(samples, record.log.first_names), stored)
    if stored.kind != "series":  # A few columns may be the names of links and of flows alike.
        options = options.model_copy(update={"kind": options.kind or stored.kind})
    try:
        binned = to_bins(samples, options, network, lenient=True, grid=grid)
    except TooFewSamples:
        return Intake(stored, _latest(samples, stored), stored.stop_bin, remarks)
    piece = _finished(binned, samples, options, network)
    if piece.kind != stored.kind:
        raise InputError(f"The watch holds {stored.kind}, and this traffic has {piece.kind}. {_AS_BEFORE}")
    first_bin = round(float(grid.position(np.array(binned.grid.origin))))
    piece = replace(piece, calendar=stored.calendar, first_bin=first_bin)
    remarks += on_input(binned.findings, routine=False)
    return _added(stored, piece, revised_from, samples, binned.sparse, remarks)


def _finished(
    binned: BinnedTraffic, samples: Samples, options: TrafficOptions, network: Routing | None
) -> Measurements:
    """The series that can be watched. The last bin of a list of flow records may be half written, so it waits."""
    piece = Measurements.of(binned, network, options.timezone)
    if binned.sparse and not samples.counters:
        return piece.between(0, piece.stop_bin - 1)
    return piece


def _added(
    stored: Measurements, piece: Measurements, revised_from: int, samples: Samples, sparse: bool, remarks: list[str]
) -> Intake:
    """The stored traffic with a piece that these samples made. The other arguments are those of `_merged`."""
    traffic, changed_bin = _merged(stored, _before_jump(piece, stored.stop_bin), revised_from, sparse, remarks)
    jump = _on_jump(samples, traffic)
    if jump:
        return Intake(traffic, _latest(samples, traffic), changed_bin, remarks + jump)
    return Intake(traffic, _latest(samples, traffic), changed_bin, remarks, dated_bin=piece.stop_bin)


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
    """The samples up to now, and a remark on any others. A wrong clock must not make all that follows look old."""
    now = time.time() + FAST_CLOCK_SECONDS
    if samples.time_base.offset is None:
        now += EASTMOST_SECONDS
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
    if None in offsets and any(offsets) and not timezone:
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


def _joined(kept: Samples, samples: Samples, stored: Measurements) -> Samples:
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


def _before_jump(piece: Measurements, next_bin: int) -> Measurements:
    """A piece up to its last value, without the last `LONE_BINS` or fewer if a jump comes before them.

    `next_bin` is the bin after the stored ones, so that a jump from those counts too.
    """
    bins = piece.bins_with_values
    stop_bin = int(bins.max(initial=piece.first_bin - 1)) + 1
    last = np.r_[next_bin - 1, bins[bins >= next_bin]][-LONE_BINS - 1 :]
    jumps = np.flatnonzero(np.diff(last) > JUMP_BINS + 1)
    if len(jumps):
        stop_bin = int(last[jumps[0]]) + 1
    return piece.between(piece.first_bin, stop_bin)


def _on_jump(samples: Samples, traffic: Measurements) -> list[str]:
    """A remark on samples with values far beyond the end of the traffic."""
    calendar = traffic.calendar
    beyond = samples.since(calendar.grid.from_bin(traffic.stop_bin + JUMP_BINS).origin)
    if all(np.isnan(block.values).all() for block in beyond.blocks):
        return []
    lone_bin = int(calendar.grid.position(np.array(beyond.first)))
    return [
        f"The traffic jumps from {calendar.label(traffic.stop_bin)} to {calendar.label(lone_bin)}. "
        "That date may be wrong, so it is left out unless more bins follow it."
    ]


def _merged(
    stored: Measurements, piece: Measurements, revised_from: int, sparse: bool, remarks: list[str]
) -> tuple[Measurements, int]:
    """The stored traffic with a piece's values in it, and the first bin that changed.

    Args:
        stored: The traffic so far.
        piece: The bins that the kept samples and the new ones make.
        revised_from: The first bin that new samples touch. Before it, stored values stand.
        sparse: Whether a flow that is not mentioned is zero.
        remarks: Gets those on new series and on revised values.
    """
    calendar = stored.calendar
    piece = piece.between(stored.first_bin, piece.stop_bin)
    if not len(piece.values):
        return stored, stored.stop_bin
    names = tuple(dict.fromkeys(stored.names + piece.names))
    place_of = {name: place for place, name in enumerate(names)}
    columns = np.array([place_of[name] for name in piece.names])
    if len(stored.values) and len(names) > len(stored.names) and not sparse:
        remarks.append(f"New series: {listing(names[len(stored.names) :])}. Each is watched from its second day.")

    # Widen the stored array to all bins and series. `old` and `new` then cover the piece's bins, in the same columns.
    values = np.full((max(stored.stop_bin, piece.stop_bin) - stored.first_bin, len(names)), np.nan, np.float32)
    values[: len(stored.values), : len(stored.names)] = stored.values
    if sparse:
        values[stored.bins_with_values - stored.first_bin, len(stored.names) :] = 0
    rows = slice(piece.first_bin - stored.first_bin, piece.stop_bin - stored.first_bin)
    old = values[rows]  # A view: writing to it changes `values`.
    new = np.full(old.shape, np.nan, np.float32)
    if sparse:
        measured = piece.bins_with_values - piece.first_bin
        new[measured] = np.nan_to_num(old[measured])
    new[:, columns] = piece.values

    # Compare the values that both have. A few differences are corrections, and many mean a wrong unit or clock.
    shared = ~np.isnan(old) & ~np.isnan(new)
    # A series' first bin in a piece may rest on only some of that bin's samples.
    shared[np.argmax(~np.isnan(new), axis=0), np.arange(len(names))] = False
    shared[: max(revised_from - piece.first_bin, 0)] = False
    differs = shared & ~np.isclose(old, new, rtol=AGREEMENT, atol=0)
    revised = np.flatnonzero(differs.any(axis=1))
    if len(revised):
        start = calendar.label(piece.first_bin + revised[0])
        span = format_duration(len(revised) * calendar.bin_seconds)
        if len(revised) > CONTRADICTING_BINS and differs.sum() > shared.sum() / 2:
            raise InputError(
                f"From {start}, {span} of this traffic differ from what the watch has for the same times. Check its "
                f"unit and its clock. If the clocks went back then, times need a UTC offset or traffic.timezone."
            )
        remarks.append(f"{counted(len(revised), 'bin')} from {start} came again with other values, which now count.")

    changed = differs | (np.isnan(old) & ~np.isnan(new))
    old[changed] = new[changed]
    capacity = np.r_[stored.capacity_mbps, np.full(len(names) - len(stored.names), np.nan)]
    capacity[columns] = piece.capacity_mbps
    traffic = replace(stored, values=values, names=names, capacity_mbps=capacity)
    changed_bins = piece.first_bin + np.flatnonzero(changed.any(axis=1))
    return traffic, int(changed_bins.min(initial=stored.stop_bin))
