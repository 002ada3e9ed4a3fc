"""The incidents of a watch, under ids that stay, and what has been reported of each.

Every call finds the recent incidents afresh. They get their ids by being matched to the stored ones, each of which is
an `Entry`. An incident is *news* if the user should be told of it again, which is decided by comparing it with its last
`Report`.
"""

from dataclasses import dataclass, replace

from netanom.incidents.incident import Incident

NEWS_GROWTH = 1.5
"""An open incident is news again when its peak has grown by this factor, which is more than a flood varies."""


@dataclass(frozen=True)
class Report:
    """An incident as it was last reported."""

    target: str
    peak_mbps: float
    open: bool
    series: tuple[str, ...] | None = None
    """All that have been reported with it so far, or None if that is not known."""


@dataclass(frozen=True)
class Entry:
    """A stored incident, with its last report."""

    incident: Incident
    report: Report | None = None
    """None until it has been reported."""

    @property
    def is_news(self) -> bool:
        """Whether it has opened, closed, grown, spread or got another target since its last report."""
        incident = self.incident
        if self.report is None or self.report.open != incident.open:
            return True
        grown = incident.peak_mbps > NEWS_GROWTH * self.report.peak_mbps
        # A name from the topology stands for all the series on its path. The name of one series does not.
        named_by_series = incident.series[:1] == (incident.target,)
        has_new_series = self.report.series is not None and not set(incident.series) <= set(self.report.series)
        spread = named_by_series and has_new_series
        renamed = incident.target != self.report.target
        return incident.open and (grown or spread or renamed)

    def reported(self) -> "Entry":
        """The entry once its news is out."""
        if not self.is_news:
            return self
        incident = self.incident
        series = set(incident.series)
        if self.report and self.report.series:
            series.update(self.report.series)
        return Entry(incident, Report(incident.target, incident.peak_mbps, incident.open, tuple(sorted(series))))


def update_entries(
    entries: list[Entry], found: list[Incident], judged: range, changed_bin: int, pause: int
) -> list[Entry]:
    """Bring a watch's incidents up to date. None is ever removed.

    Args:
        entries: The stored incidents, in the order of the ids.
        found: The incidents of the judged bins, in the order of their starts.
        judged: Those bins.
        changed_bin: The first bin whose values are new in this call.
        pause: The number of quiet bins that close an incident.

    Returns:
        The stored incidents as they are now, followed by the new ones.
    """
    recent = [entry.incident for entry in entries if entry.incident.open or entry.incident.end_bin >= judged.start]
    matches = _matches(recent, found, pause)
    # Each recent incident is first taken as not found again. The loop overwrites those that a match continues.
    latest = {old.id: _unmatched(old, found, pause) for old in recent}
    added: list[Entry] = []
    next_id = max((entry.incident.id for entry in entries), default=0) + 1
    for index, incident in enumerate(found):
        # What was over before this call's bins has been judged already, and is left as it was reported.
        is_current = incident.open or incident.end_bin + pause >= changed_bin
        old = matches.get(index)
        if old is None and is_current:
            added.append(Entry(replace(incident, id=next_id + len(added))))
        elif old is not None and (old.open or is_current):
            latest[old.id] = _continued(old, incident, judged.start + pause)
    updated = [replace(entry, incident=latest.get(entry.incident.id, entry.incident)) for entry in entries]
    return updated + added


def fallen_series(entries: list[Entry], bin: int) -> set[str]:
    """The series of the outages and reroutes that were under way in this bin."""
    under_way = (entry.incident for entry in entries if entry.incident.start_bin < bin <= entry.incident.end_bin)
    return {name for incident in under_way if _broad_kind(incident) == "outage" for name in incident.series}


def _matches(recent: list[Incident], found: list[Incident], pause: int) -> dict[int, Incident]:
    """Match incidents one to one. Returns the stored incident for each index into `found` that has a match.

    The two are near in time, of one broad kind, and share their target or a series. Where there is a choice, a shared
    target counts most, then that the stored incident is open, then the overlap.
    """
    pairs = []
    for old in recent:
        for index, new in enumerate(found):
            gap = old.gap_to(new)
            if gap >= pause or _broad_kind(old) != _broad_kind(new):
                continue
            if old.target == new.target or set(old.series) & set(new.series):
                # The best pairs sort first, since False comes before True.
                rank = old.target != new.target, not old.open, gap
                pairs.append((rank, old.id, index))
    unmatched = {old.id: old for old in recent}
    matches: dict[int, Incident] = {}
    for _, old_id, index in sorted(pairs):
        if index not in matches and old_id in unmatched:
            matches[index] = unmatched.pop(old_id)
    return matches


def _unmatched(old: Incident, found: list[Incident], pause: int) -> Incident:
    """An incident that was not found again by itself. It is over, unless its series now counts under another one.

    That happens to two lasting changes, once the time between their starts is small against their length.
    """
    for new in found:
        if old.open and old.target in new.series and _broad_kind(old) == _broad_kind(new) and old.gap_to(new) < pause:
            return replace(old, end_bin=new.end_bin, open=new.open)
    return replace(old, open=False)


def _broad_kind(incident: Incident) -> str:
    """An incident's kind, with a reroute counted as an outage: an outage turns into one once the detour shows."""
    if incident.kind == "reroute":
        return "outage"
    return incident.kind


def _continued(old: Incident, new: Incident, edge_bin: int) -> Incident:
    """The incident `new` under the id of `old`.

    If `new` starts by `edge_bin`, just after the first judged bin, its real start may lie before the judged bins. It
    then keeps the earlier start of `old`.
    """
    if old.start_bin < new.start_bin <= edge_bin:
        new = new.extended_by(replace(old, end_bin=new.start_bin - 1, open=False))
    return replace(new, id=old.id)
