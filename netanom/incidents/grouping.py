"""From the cells in which series are out of their range to incidents, one for each cause.

The largest such cell is explained first. Its cause is followed back and forth in time, and what it accounts for is
taken off the changes. The largest cell that is left begins the next incident. So an incident always rests on a series
that has itself left its range, and a flood still shows beside a larger one.

A *cell* is one series in one bin, and its *change* is its load less the usual one. `naming.py` defines a `Cause` and
its *gauges*, the series by which its size is measured. A series is *silent* when it has fallen to almost nothing, and a
link is *full* at its capacity. "Grouping" in docs/detect.md lists the steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.incidents.deviations import Deviations
from netanom.incidents.incident import Episode, Incident, Span, closing_bins, episode_around
from netanom.incidents.measurements import Calendar, SeriesLayout
from netanom.incidents.naming import Cause, Namer, Signature
from netanom.incidents.usual_range import NEARLY_SILENT, SILENT

HOLD = 0.5
"""A flood goes on while it has this share of the size that opens one, and a fall this share of its depth.

Without that margin, an event that hovers at its limit would open and close again and again.
"""
FADED = 0.1
"""A flood is also over at this share of its peak, so that ordinary ups on its path do not prolong a large one."""
MIN_EXPLAINED = 0.2
"""A cause must account for this share of the cell that it is to explain."""
CLAIM_FACTOR = 2
"""An incident accounts for up to this multiple of the rise that it predicts. More than that is another flood."""
MIN_FULL_SHARE = 0.95
MAX_FULL_SHARE = 1.1
"""A link is full between these shares of its capacity. Far above it, the stated capacity is wrong."""
MAX_AT_ONCE = 5
"""Up to this many events may begin and end together by design, as the floods of one attack do. It was not tuned."""
FLANK_BINS = 6
"""The bins on each side of an event that show what else was going on."""
SAMPLED_BINS = 200
"""About this many bins of a long event are enough for a median."""
MIN_CONTRAST = 0.1
"""An event that stands out from those bins by less than this share of its size is taken as it is, with them in it."""


@dataclass(frozen=True)
class Candidate:
    """An incident, before a budget is applied."""

    incident: Incident
    severity: float
    """The highest score among its cells. It is infinite if no budget may drop it."""
    named: bool
    """Whether a flow, a group of flows, a node or a cut link fits it. If not, its target is a series."""
    bulk: Span
    """The bins from the first to the last in which it had half of its typical size."""

    @property
    def is_certain(self) -> bool:
        """Whether it is a silence or a large flood."""
        return self.severity == np.inf


def find_candidates(
    deviations: Deviations, layout: SeriesLayout, calendar: Calendar, severity: Floats, sensitivity: float
) -> list[Candidate]:
    """Group the cells that are out of range into incidents.

    Args:
        deviations: The series and their usual range.
        layout: Where the series lie in the network.
        calendar: The times of the bins.
        severity: Bins x series: the score of each cell that is out of range, and zero for the others.
        sensitivity: The share of its limit at which a series' rise counts as out of range.

    Returns:
        A candidate for each cause, in the order in which they were explained.
    """
    grouper = _Grouper(deviations, layout, calendar, severity, sensitivity)
    rows, columns = np.nonzero(severity)
    # Silences go first: they have the surest names, and explain the rises on a detour.
    order = np.lexsort([-np.abs(grouper.remaining[rows, columns]), ~grouper.silent[rows, columns]])
    candidates = []
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if grouper.is_unexplained(row, column):
            candidates.append(grouper.explain(row, column))
    return _without_crowds(_joined(candidates, grouper.pause), deviations.first_bin)


class _Grouper:
    """Explains cells one by one, and keeps what is left to explain. Rows count from the first judged bin."""

    def __init__(
        self, deviations: Deviations, layout: SeriesLayout, calendar: Calendar, severity: Floats, sensitivity: float
    ) -> None:
        self.deviations = deviations
        self.layout = layout
        self.severity = severity
        self.sensitivity = sensitivity
        self.namer = Namer(layout)
        self.pause = closing_bins(calendar.bin_seconds)
        self.silent = deviations.falling & (deviations.loads <= SILENT * deviations.usual)
        self.remaining = deviations.changes()
        """Bins x series, in Mbit/s: the changes that no incident has accounted for."""
        self.claimed = np.zeros(severity.shape, dtype=bool)
        """Bins x series: the cells that belong to an incident already."""

    def is_unexplained(self, row: int, column: int) -> bool:
        """Whether a cell belongs to no incident yet, and most of its change is left."""
        if self.claimed[row, column]:
            return False
        change = self.deviations.loads[row, column] - self.deviations.usual[row, column]
        return bool(self.remaining[row, column] / change > HOLD)

    def explain(self, row: int, column: int) -> Candidate:
        """Make the incident that a cell belongs to, and take what it accounts for off the changes."""
        signature = self._signature(row, column)
        cause = self.namer.explain(signature)
        # The cause was fitted to the event as a whole. If it explains too little of this cell, the event gets no name.
        here = slice(row, row + 1)
        share = self._sizes(cause, here)[0] * cause.shares[column] / self.remaining[row, column]
        if not share > MIN_EXPLAINED:
            cause = self.namer.unnamed(signature)
        episode = self._episode(row, partial(self._shows_cause, cause, row), self.pause)
        sizes = self._sizes(cause, slice(episode.start, episode.stop))
        members = np.flatnonzero(cause.shares)
        candidate = self._candidate(cause, episode, sizes, members)
        self._claim(cause, episode, np.fmax(sizes, 0), members)
        return candidate

    def _signature(self, row: int, column: int) -> Signature:
        """Measure each series' change during the event that a cell belongs to, for `naming` to fit a cause to.

        The event's *core* is the run of bins in which this cell's series keeps over half of the cell's change. The
        *flanks* are the `FLANK_BINS` on each side. A series' change is that in the core less that in the flanks.
        """
        limits = self.deviations.limits[row].astype(float)
        if self.layout.kind == "series":  # There is nothing to name, so the other series do not matter.
            return Signature(column, self.remaining[row], limits, self.silent[row], np.zeros(len(limits), dtype=bool))
        change = self.remaining[row, column]
        episode = self._episode(row, lambda rows: self.remaining[rows, column] / change - 0.5, pause=1)
        core = slice(episode.start, episode.stop)

        # A router that is polled at another offset shows part of the event a bin earlier or later. That can be most
        # of a short event. In a long one a median does better, since it ignores other events.
        start = max(core.start - 1, 0)
        stop = core.stop + 1
        before = self.remaining[max(start - FLANK_BINS, 0) : start]
        after = self.remaining[stop : stop + FLANK_BINS]
        if core.stop - core.start < 3:
            during = _means(self.remaining[start:stop])
        else:
            during = _medians(self.remaining[core][:: 1 + (core.stop - core.start) // SAMPLED_BINS])
        changes = during - np.nan_to_num(_medians(np.vstack([before, after])))
        if not changes[column] / change > MIN_CONTRAST:
            changes = self.remaining[row].astype(float)
        # The outer bins and the flanks have lowered all changes alike. Scale them to this series' mean in the core.
        changes *= np.nanmean(self.remaining[core, column]) / changes[column]

        loads = self.deviations.loads[core]
        empty = _means(loads) <= SILENT * _means(self.deviations.usual[core])
        silent = empty & self.silent[core].any(axis=0)
        silent[column] = self.silent[row, column]
        full = _is_full(loads, self.layout.capacity_mbps)
        return Signature(column, changes, limits, silent, full)

    def _episode(self, row: int, margins: Callable[[slice], Floats], pause: int) -> Episode:
        """The episode around a row. `margins` is positive for the rows that are active, and NaN for missing ones."""
        count = len(self.remaining)
        # Only the rows near this one are read. That range is widened until it holds both ends of the episode.
        reach = 16 * pause
        while True:
            rows = slice(max(row - reach, 0), min(row + reach, count))
            values = margins(rows)
            found = episode_around(row - rows.start, values > 0, np.isnan(values), pause)
            cut_before = found.reaches_start and rows.start > 0
            cut_after = found.reaches_end and rows.stop < count
            if not (cut_before or cut_after):
                return found._replace(start=rows.start + found.start, stop=rows.start + found.stop)
            reach *= 4

    def _shows_cause(self, cause: Cause, first_row: int, rows: slice) -> Floats:
        """For each of these rows, a margin that is positive while the cause goes on.

        Args:
            cause: A flood or a fall.
            first_row: The row of the cell that is being explained. The cause's size there is the reference.
            rows: The rows to test.
        """
        shares = cause.shares[cause.gauges]
        if shares[0] > 0:  # The gauges gain traffic, so this is a flood.
            limits = self.deviations.limits[first_row, cause.gauges]
            # The smallest flood that takes one of the gauges out of its range.
            opening_mbps = self.sensitivity * np.nanmin(limits / shares)
            height = self._sizes(cause, slice(first_row, first_row + 1))
            return self._sizes(cause, rows) - np.fmax(HOLD * opening_mbps, FADED * height)
        # What is lost follows the time of day, so a fall goes by its share of the usual load.
        deepest = self._depths(cause, slice(first_row, first_row + 1))
        if deepest >= 1 - SILENT:  # The ordinary dips of a bursty port must not prolong its silence.
            return self._depths(cause, rows) - (1 - NEARLY_SILENT)
        return self._depths(cause, rows) - HOLD * deepest

    def _depths(self, cause: Cause, rows: slice) -> Floats:
        """The share of their usual load that the gauges of a fall have lost in these rows."""
        usual = self.deviations.usual[rows, cause.gauges]
        lost = -self.remaining[rows, cause.gauges] / np.where(usual > 0, usual, np.nan)
        return _weighted_medians(lost, -cause.shares[cause.gauges] / self.deviations.limits[rows, cause.gauges])

    def _sizes(self, cause: Cause, rows: slice) -> Floats:
        """The Mbit/s of a cause in these rows. A median ignores other events that share some of its series."""
        shares = cause.shares[cause.gauges]
        weights = np.abs(shares) / self.deviations.limits[rows, cause.gauges]
        return _weighted_medians(self.remaining[rows, cause.gauges] / shares, weights)

    def _candidate(self, cause: Cause, episode: Episode, sizes: Floats, members: Ints) -> Candidate:
        """Describe an episode as an incident.

        Args:
            cause: What explains the episode.
            episode: Its rows.
            sizes: The cause's Mbit/s in each of those rows.
            members: The columns of the series that the cause changes.
        """
        rows = slice(episode.start, episode.stop)
        # A cell counts if it moved in the direction that the cause predicts, and no earlier incident has claimed it.
        agrees = self.remaining[rows, members] * cause.shares[members] >= 0
        severity = np.where(agrees & ~self.claimed[rows, members], self.severity[rows, members], 0)
        out_of_range = members[severity.any(axis=0)]
        # Sums of measured flows are listed only where none of those flows shows the event by itself.
        if self.layout.measured[out_of_range].any():
            out_of_range = out_of_range[self.layout.measured[out_of_range]]
        peaks = np.fmax.reduce(np.abs(self.remaining[rows, out_of_range]), axis=0)
        series = out_of_range[np.argsort(-peaks, kind="stable")]
        full = series[_is_full(self.deviations.loads[rows, series], self.layout.capacity_mbps[series])]
        incident = Incident(
            kind=cause.kind,
            target=cause.target,
            start_bin=self.deviations.first_bin + episode.start,
            end_bin=self.deviations.first_bin + episode.stop - 1,
            open=episode.reaches_end,
            peak_mbps=float(np.nanmax(sizes)),
            mean_mbps=float(np.nanmean(np.maximum(sizes, 0))),
            series=tuple(self.layout.names[column] for column in series),
            full=tuple(self.layout.names[column] for column in full),
        )
        return Candidate(incident, float(severity.max()), cause.named, _bulk(incident.start_bin, sizes))

    def _claim(self, cause: Cause, episode: Episode, sizes: Floats, members: Ints) -> None:
        """Mark the cells that an incident accounts for, and take its part off their changes.

        The arguments are those of `_candidate`.
        """
        shares = cause.shares[members]

        # Routers that are polled at other offsets may show the size of the bin before or after.
        # So a row is added at each end, and `neighbours` is rows x 3: the sizes before, in and after each row.
        rows = slice(max(episode.start - 1, 0), min(episode.stop + 1, len(self.remaining)))
        neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(sizes, 2), 3)
        neighbours = neighbours[rows.start - episode.start + 1 : rows.stop - episode.start + 1]
        changes = self.remaining[rows, members]
        most = CLAIM_FACTOR * np.outer(neighbours.max(axis=1), shares) + self.deviations.limits[rows, members]
        rises = (shares > 0) & (changes > 0) & (changes <= most)
        falls = (shares < 0) & (changes < 0)
        self.claimed[rows, members] |= rises | falls
        # Each series gives up the size that it shows itself, held within the range of those three.
        smallest = neighbours.min(axis=1, keepdims=True)
        largest = neighbours.max(axis=1, keepdims=True)
        self.remaining[rows, members] -= shares * np.clip(changes / shares, smallest, largest)


def _joined(candidates: list[Candidate], pause: int) -> list[Candidate]:
    """Join each candidate to an earlier and so larger one, where they share a cause."""
    hosts: list[Candidate] = []  # The candidates that stay, and that later ones may join.
    spans = np.empty((len(candidates), 2), dtype=int)  # The first and the last bin of each host.
    for candidate in candidates:
        incident = candidate.incident
        starts, ends = spans[: len(hosts)].T
        for place in np.flatnonzero((starts <= incident.end_bin + pause) & (ends >= incident.start_bin - pause)):
            host = hosts[place]
            joint = _joint_incident(host, candidate)
            if joint:
                hosts[place] = replace(host, incident=joint, severity=max(host.severity, candidate.severity))
                spans[place] = joint.start_bin, joint.end_bin
                break
        else:
            spans[len(hosts)] = incident.start_bin, incident.end_bin
            hosts.append(candidate)
    return hosts


def _joint_incident(larger: Candidate, candidate: Candidate) -> Incident | None:
    """The larger incident with a nearby candidate in it, or None if they have different causes."""
    host = larger.incident
    incident = candidate.incident
    # The foot of a slow climb is part of its flood, but a quiet day is no part of a silence on that day.
    same_name = (host.kind, host.target) == (incident.kind, incident.target)
    if same_name and (host.kind == "flood" or larger.is_certain == candidate.is_certain):
        return host.extended_by(incident)
    # A change that fits no name joins one in the same direction that begins and ends with it.
    # The ordinary bursts of a port may prolong its flood at either end, so it is enough that their bulks do.
    alike = (host.kind == "flood") == (incident.kind == "flood")
    together = host.span.coincides_with(incident.span) or larger.bulk.coincides_with(candidate.bulk)
    if alike and together and not candidate.named:
        return host.with_series_of(incident)
    # A full link drops some of every flow that crosses it, so the links behind it lose traffic.
    within = host.start_bin - 1 <= incident.start_bin and incident.end_bin <= host.end_bin + 1
    if host.full and within and incident.kind == "outage" and not candidate.is_certain:
        return host.with_series_of(incident)
    return None


def _without_crowds(candidates: list[Candidate], first_bin: int) -> list[Candidate]:
    """Make one candidate of each *crowd*: more than `MAX_AT_ONCE` in one direction that begin and end together.

    A crowd is a change of the whole network, or a fault of its collector. The names of its parts would mislead.

    Args:
        candidates: In the order in which they were explained.
        first_bin: The first judged bin. What is under way there may have begun at any time, so it is in no crowd.
    """
    starts = np.array([candidate.incident.start_bin for candidate in candidates])
    rose = np.array([candidate.incident.kind == "flood" for candidate in candidates])
    free = starts > first_bin
    kept = dict(enumerate(candidates))
    for place, host in enumerate(candidates):
        if not free[place]:
            continue
        near = np.flatnonzero(free & (rose == rose[place]) & (np.abs(starts - starts[place]) <= 1)).tolist()
        crowd = [other for other in near if host.incident.span.coincides_with(candidates[other].incident.span)]
        if len(crowd) <= MAX_AT_ONCE:
            continue
        free[crowd] = False
        members = sorted((kept.pop(other) for other in crowd), key=lambda member: -member.incident.peak_mbps)
        incident = reduce(Incident.with_series_of, (member.incident for member in members))
        incident = replace(incident, kind="flood" if rose[place] else "outage", target=incident.series[0])
        kept[place] = Candidate(incident, max(member.severity for member in members), False, host.bulk)
    return list(kept.values())


def _bulk(start_bin: int, sizes: Floats) -> Span:
    """The bins that hold the bulk of an event, from its Mbit/s in each. Its typical size is a median by volume.

    >>> _bulk(10, np.array([30.0, 5, 80, 200, 80, 80, 20]))
    Span(start_bin=12, end_bin=15)
    """
    sizes = np.fmax(sizes, 0)
    typical = _weighted_medians(sizes[None], weights=sizes)
    strong = np.flatnonzero(sizes >= HOLD * typical)
    return Span(start_bin + int(strong[0]), start_bin + int(strong[-1]))


def _is_full(loads: Floats, capacity: Floats) -> Bools:
    """For each series of bins x series, whether its highest load is its capacity."""
    peaks = np.fmax.reduce(loads, axis=0)
    return (peaks >= MIN_FULL_SHARE * capacity) & (peaks <= MAX_FULL_SHARE * capacity)


def _means(values: Floats) -> Floats:
    """Each column's mean over its values, or NaN if it has none."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0, dtype=float) / np.where(counts, counts, np.nan)


def _medians(values: Floats) -> Floats:
    """Each column's median over its values, or NaN if it has none."""
    return _weighted_medians(values.T, np.ones(len(values)))


def _weighted_medians(values: Floats, weights: Floats) -> Floats:
    """Each row's weighted median over its values, or NaN if it has none.

    >>> _weighted_medians(np.array([[1.0, 9.0, 5.0], [np.nan, 2.0, 7.0]]), np.array([3.0, 1.0, 1.5])).tolist()
    [1.0, 7.0]
    """
    if not values.shape[1]:
        return np.full(len(values), np.nan)
    order = np.argsort(values, axis=1)  # NaN goes last.
    weights = np.where(np.isnan(values), 0, weights)
    below = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
    rows = np.arange(len(values))
    middle = np.argmax(below >= below[:, -1:] / 2, axis=1)
    return values[rows, order[rows, middle]].astype(float)
