"""What `detect` says beside its incidents: what was odd in the input, and what it cannot see.

Each function returns the notes on one subject, as sentences for the user. The list is empty if there is nothing to say.
"""

import re
from collections.abc import Iterable

import numpy as np

from netanom.core.errors import listing
from netanom.core.units import format_rate
from netanom.core.words import counted
from netanom.incidents.analysis import Analysis
from netanom.incidents.usual_range import CYCLE_DAYS, RECENT_WEEKS
from netanom.ingest.samples import Finding

_URGENT = "unmapped", "unreadable", "past capacity"
"""The kinds of finding that ask for a change in the watch. They are told in any call, with their cases."""
_RATE = re.compile(r"[\d,.]+ \w?bit/s")


def on_input(findings: Iterable[Finding], routine: bool) -> list[str]:
    """On what was odd in the input.

    Args:
        findings: What the readers of `ingest` noticed.
        routine: Whether to tell the findings that are not urgent too, such as counter resets.
    """
    notes = []
    phrases = []
    for finding in findings:
        phrase = finding.phrase.rstrip(".")
        if finding.kind in _URGENT:
            notes.append(f"In the input: {phrase}: {listing(finding.cases)}.")
        elif routine:
            phrases.append(phrase)
    if phrases:
        notes.append(f"In the input: {'; '.join(dict.fromkeys(phrases))}.")
    return notes


def not_yet_said(notes: list[str], said: list[str]) -> list[str]:
    """The notes that are not among those said. One that differs only in a rate, such as a new peak, is the same."""
    subjects = {_RATE.sub("", note) for note in said}
    return [note for note in notes if _RATE.sub("", note) not in subjects]


def on_short_history(analysis: Analysis) -> list[str]:
    """On what is lost with less than three weeks of traffic."""
    days = analysis.bins.stop / analysis.calendar.day
    wanted = 7 * RECENT_WEEKS
    if days >= wanted - 0.5:
        return []
    duration = counted(round(days), "day")
    if days < 1.5:
        duration = counted(round(24 * days), "hour")
    drawback = "what recurs each week, such as a backup, may be reported"
    if days <= 7:
        drawback = "these bins are judged by what was learnt from them, so a flood that fills much of them passes"
    if days < CYCLE_DAYS:
        drawback += ", and the time of day is not taken into account"
    return [f"Short history: there is traffic for {duration}, and {wanted} days are wanted. Until then, {drawback}."]


def on_unjudged(analysis: Analysis) -> list[str]:
    """On the series that have values in the last bin, but too few to be judged."""
    deviations = analysis.deviations
    waiting = np.flatnonzero(~np.isnan(deviations.loads[-1]) & np.isnan(deviations.usual[-1]))
    if not len(waiting):
        return []
    names = listing(analysis.layout.names[series] for series in waiting)
    return [f"Not watched yet: {names}. A new series is watched from its second day."]


def on_shifts(analysis: Analysis, since: int) -> list[str]:
    """On the incidents that have become usual from this bin on, by lasting or by returning."""
    notes = []
    for bin, changes in analysis.learnt_changes(since).items():
        cases = []
        for name, mbps in changes.items():
            sign = "+" if mbps > 0 else "-"
            cases.append(f"{name} ({sign}{format_rate(abs(mbps))})")
        notes.append(
            f"From {analysis.calendar.label(bin)}, a change that lasted or kept returning has moved the usual level "
            f"of these series, and so much of it is no longer reported: {listing(cases)}."
        )
    return notes


def on_forgotten(names: tuple[str, ...]) -> list[str]:
    """On the series whose last values have left the weeks that a watch keeps."""
    if not names:
        return []
    return [f"No longer watched, after weeks without values: {listing(names)}."]
