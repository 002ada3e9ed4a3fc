"""Joining the candidates that `grouping` has explained one by one, where they are parts of one event.

Candidates come in the order in which they were explained, so an earlier one is a silence or had a larger change.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from netanom.incidents.candidate import Candidate
from netanom.incidents.incident import Incident, Kind
from netanom.incidents.measurements import SeriesLayout

MAX_SIMULTANEOUS = 5
"""Up to this many events may begin and end together by design, as the floods of one attack do. It was not tuned."""


def join_related(candidates: list[Candidate], layout: SeriesLayout, pause: int) -> list[Candidate]:
    """Join each candidate to the first earlier one that has the same cause and lies within `pause` bins of it."""
    kept: list[Candidate] = []
    spans = np.empty((len(candidates), 2), dtype=int)  # The first and the last bin of each that is kept.
    for candidate in candidates:
        incident = candidate.incident
        starts, ends = spans[: len(kept)].T
        is_near = (starts <= incident.end_bin + pause) & (ends >= incident.start_bin - pause)
        for index in np.flatnonzero(is_near):
            larger = kept[index]
            joint = _joint_incident(larger, candidate, layout)
            if joint:
                kept[index] = replace(larger, incident=joint, severity=max(larger.severity, candidate.severity))
                spans[index] = joint.span
                break
        else:  # It joined none.
            spans[len(kept)] = incident.span
            kept.append(candidate)
    return kept


def _joint_incident(larger: Candidate, smaller: Candidate, layout: SeriesLayout) -> Incident | None:
    """The incident of the larger candidate with the smaller one in it, or None if they have different causes."""
    if _has_same_name(larger, smaller):
        return larger.incident.extended_by(smaller.incident)
    if _is_unnamed_part(larger, smaller) or _is_congestion_loss(larger, smaller, layout):
        return larger.incident.with_series_of(smaller.incident)
    return None


def _has_same_name(larger: Candidate, smaller: Candidate) -> bool:
    """Whether both have one kind and one target."""
    if larger.incident.kind != smaller.incident.kind or larger.incident.target != smaller.incident.target:
        return False
    # The low start of a slow climb is part of its flood, but a quiet day is no part of a silence on that day.
    return larger.incident.is_rise or larger.is_certain == smaller.is_certain


def _is_unnamed_part(larger: Candidate, smaller: Candidate) -> bool:
    """Whether the smaller one fits no name, has the direction of the larger one, and begins and ends with it."""
    if smaller.named or larger.incident.is_rise != smaller.incident.is_rise:
        return False
    if larger.incident.span.coincides_with(smaller.incident.span):
        return True
    # The ordinary bursts of a port may prolong its flood at either end, so it is enough that the main parts coincide.
    return larger.main_part.coincides_with(smaller.main_part)


def _is_congestion_loss(larger: Candidate, smaller: Candidate, layout: SeriesLayout) -> bool:
    """Whether the smaller one is a partial outage of flows that cross a link which the larger one fills.

    A full link drops some of every flow that crosses it, so the other links of those flows lose traffic.
    """
    if not larger.incident.full or smaller.incident.kind != "outage" or smaller.is_certain:
        return False
    congested_flows = layout.flows_of(larger.incident.full)
    all_carry_them = all(layout.flows_of([name]) & congested_flows for name in smaller.incident.series)
    if not all_carry_them and layout.kind != "series":  # Without a topology, any series may carry them.
        return False
    starts_within = smaller.incident.start_bin >= larger.incident.start_bin - 1
    ends_within = smaller.incident.end_bin <= larger.incident.end_bin + 1
    return starts_within and ends_within


def join_simultaneous(candidates: list[Candidate], first_bin: int) -> list[Candidate]:
    """Join the candidates of one direction that begin and end together, where there are over `MAX_SIMULTANEOUS`.

    So many are a change of the whole network, or a fault of its collector. Their own names would mislead.

    Args:
        candidates: In the order in which they were explained.
        first_bin: The first judged bin. What is under way there may have begun at any time, so it is not joined.
    """
    starts = np.array([candidate.incident.start_bin for candidate in candidates])
    is_rise = np.array([candidate.incident.is_rise for candidate in candidates])
    can_join = starts > first_bin
    kept = dict(enumerate(candidates))
    for index, candidate in enumerate(candidates):
        if not can_join[index]:
            continue
        same_direction = is_rise == is_rise[index]
        same_start = np.abs(starts - starts[index]) <= 1
        others = np.flatnonzero(can_join & same_direction & same_start).tolist()
        span = candidate.incident.span
        simultaneous = [other for other in others if span.coincides_with(candidates[other].incident.span)]
        if len(simultaneous) > MAX_SIMULTANEOUS:
            can_join[simultaneous] = False
            parts = [kept.pop(other) for other in simultaneous]
            severity = max(part.severity for part in parts)
            kept[index] = replace(candidate, incident=_network_wide_incident(parts), severity=severity, named=False)
    return list(kept.values())


def _network_wide_incident(parts: list[Candidate]) -> Incident:
    """The largest of some incidents, with the series of them all, and named after its own largest series."""
    largest_first = sorted((part.incident for part in parts), key=lambda incident: -incident.peak_mbps)
    joint = reduce(Incident.with_series_of, largest_first)
    kind: Kind = "flood" if joint.is_rise else "outage"
    return replace(joint, kind=kind, target=joint.series[0])
