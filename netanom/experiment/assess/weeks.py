"""The weeks of traffic on which an assessment runs.

A span is some training weeks and one test week. A campaign poisons the last training weeks of a span, so campaigns
of every length are tested on the same week. That matters, because weeks differ far more than detectors do.
"""

from typing import NamedTuple

import numpy as np

from netanom.core.errors import InputError, listing
from netanom.core.words import counted
from netanom.experiment.assess.schema import Assessment
from netanom.ingest.sources.opening import open_synthetic, open_trace
from netanom.network.routing import Routing
from netanom.traffic.trace import Trace, Week

TRAINING_WEEKS = 7
"""The weeks before the test week, unless a campaign needs more or the traffic has fewer."""

MIN_REPLAY_WEEKS = 3
"""One clean week, one poisoned week and the test week."""


class Spans(NamedTuple):
    """How the traffic is cut into spans."""

    first_weeks: list[int]
    """The index of each span's first week in the traffic."""
    training_weeks: int
    """The number of weeks before each span's test week."""
    campaign_lengths: list[int]
    """The numbers of poisoned weeks that fit into a span, in rising order and without 0."""
    notes: list[str]
    """Sentences on what was left out."""


class SpanOfWeeks(Trace):
    """The weeks of a trace from one of them on.

    The timeline always starts at week 0, so this renumbers the weeks: its week 0 is the trace's `first_week`.
    """

    def __init__(self, trace: Trace, first_week: int) -> None:
        self.trace = trace
        self.first_week = first_week
        self.routing = trace.routing
        self.bin_seconds = trace.bin_seconds

    def week(self, index: int, routing: Routing | None = None) -> Week:
        return self.trace.week(self.first_week + index, routing)


def open_traffic(config: Assessment, routing: Routing) -> tuple[Trace, list[str]]:
    """The traffic of an assessment, and notes on it.

    Measured weeks are replayed. Two weeks are too few for that, so unless a replay was asked for, synthetic weeks
    are drawn from a model that is fitted to them.
    """
    traffic = config.traffic
    trace = open_trace(traffic, routing)
    if trace.weeks is None:
        if traffic.insists_on_replay:
            raise InputError(
                'traffic.source = "replay" needs a series of measurements, and traffic.files hold one matrix of '
                "demands. Remove traffic.source to draw weeks around those demands."
            )
        return trace, []
    if trace.weeks >= MIN_REPLAY_WEEKS:
        return trace, []

    shortage = (
        f"{_describe_length(trace)} A replay needs {MIN_REPLAY_WEEKS} whole weeks: one clean, one poisoned and one "
        "to test on."
    )
    if traffic.insists_on_replay or trace.weeks < 2:
        raise InputError(f'{shortage} Add weeks, or set traffic.source = "synthetic" to draw weeks like these.')
    note = f"{shortage} The results are for synthetic weeks, drawn from a model fitted to the measured ones."
    return open_synthetic(traffic, routing), [note]


def describe_source(config: Assessment, trace: Trace) -> str:
    """What kind of weeks the results hold for, in a few words."""
    if trace.weeks is not None:
        return "measured weeks"
    source = "steady synthetic weeks"
    if config.traffic.drift:
        source = "drifting synthetic weeks"
    if config.traffic.measured:
        source += " fitted to the measured ones"
    return source


def plan_spans(available_weeks: int | None, campaigns: tuple[int, ...], max_spans: int) -> Spans:
    """Cut the traffic into spans. Synthetic spans follow each other; measured ones overlap where they must.

    Args:
        available_weeks: The whole weeks of measured traffic, or None for synthetic traffic, which has no end.
        campaigns: The numbers of poisoned weeks that were asked for.
        max_spans: The most spans to run.

    >>> plan_spans(None, (0, 1, 3, 6), 2)
    Spans(first_weeks=[0, 8], training_weeks=7, campaign_lengths=[1, 3, 6], notes=[])
    >>> plan_spans(5, (0, 1, 3, 6), 2)[:3]
    ([0], 4, [1, 3])
    """
    wanted = sorted(set(campaigns) - {0})
    # Every campaign follows at least one clean week.
    training_weeks = max(TRAINING_WEEKS, wanted[-1] + 1)
    if available_weeks is None:
        first_weeks = [span * (training_weeks + 1) for span in range(max_spans)]
        return Spans(first_weeks, training_weeks, wanted, [])

    training_weeks = min(training_weeks, available_weeks - 1)
    fitting = [weeks for weeks in wanted if weeks < training_weeks]
    too_long = [weeks for weeks in wanted if weeks >= training_weeks]
    notes = []
    if too_long:
        shortage = (
            f"Campaigns of {listing(too_long)} poisoned weeks do not fit: with a clean week and the test week, they "
            f"need up to {too_long[-1] + 2} whole weeks of traffic, and there are {available_weeks}."
        )
        if not fitting:
            raise InputError(f"{shortage} Add weeks, or lower attack.weeks.")
        notes.append(f"{shortage} They are left out.")

    possible_spans = available_weeks - training_weeks
    spans = min(max_spans, possible_spans)
    first_weeks = np.linspace(0, possible_spans - 1, spans).round().astype(int).tolist()
    if spans < possible_spans:
        notes.append(
            f"{counted(spans, 'span')} of weeks ran, of the {possible_spans} that the traffic allows. "
            "Raise repeats for more."
        )
    return Spans(first_weeks, training_weeks, fitting, notes)


def _describe_length(trace: Trace) -> str:
    """How much traffic there is, with whatever its reading found that may explain why."""
    sentence = f"The traffic holds {counted(trace.weeks or 0, 'whole week')}"
    if trace.findings:
        sentence += f" ({'; '.join(trace.findings)})"
    return sentence + "."
