"""Link failures: when they fall, which tests and training windows they reach, and the sentences that say so.

Times are seconds from the start of the traffic. Weeks are numbered as in the `week` column: 1 is the first with chaff.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netanom.core.units import WEEK_SECONDS, format_duration, parse_duration
from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.network import series
from netanom.report.network.phrases import outcome
from netanom.report.rows import extremes
from netanom.report.words import joined

_MOST = 6
"""Failures, and groups of weeks for each setting, that get a sentence."""


@dataclass(frozen=True)
class LinkFailure:
    link: str
    """Its two ends, as "A and B"."""
    start: float
    stop: float
    """Infinite if the link stays down."""
    weeks: range
    """Those of the tables' training and test weeks in which it is down."""

    def overlaps(self, start: float, stop: float) -> bool:
        return self.start < stop and start < self.stop


def link_failures(result: Result) -> list[LinkFailure]:
    """A run's failures. Where clean_weeks is swept, they fall in no weeks that all settings share."""
    events, weeks = result.record["scenario"]["network"].get("events", []), result.summary["week"]
    clean, end, found = _clean_weeks(result, result.summary), weeks.max() + 2, []
    for event in [events] if isinstance(events, dict) else events:
        start, touched = parse_duration(event["at"]), range(0)
        stop = start + parse_duration(event["duration"]) if event.get("duration") else math.inf
        if clean is not None:
            first, last = (moment / WEEK_SECONDS + 1 - clean for moment in (start, stop))
            touched = range(max(math.floor(first), weeks.min()), math.ceil(min(last, end)))
        found.append(LinkFailure(" and ".join(map(str, event["down"])), start, stop, touched))
    return found


def dates(result: Result) -> Iterator[str]:
    """When each link fails, as the scenario says it and in the report's weeks."""
    failures, clean = link_failures(result), _clean_weeks(result, result.summary)
    for failure in failures[:_MOST]:
        when = f"{format_duration(failure.start)} into the traffic" if failure.start else "as the traffic starts"
        if clean is not None:
            when = f"in {_week_name(int(failure.start // WEEK_SECONDS) + 1 - clean, clean, result.summary)}, {when}"
        lasting = failure.stop - failure.start
        end = "stays down" if math.isinf(lasting) else f"is back after {format_duration(lasting)}"
        yield f"The link between {failure.link} fails {when}, and {end}."
    if failures[_MOST:]:
        yield f"The scenario lists {counted(len(failures) - _MOST, 'more failure')}."


def effects(result: Result, settings: Sequence[tuple[str, pd.DataFrame]]) -> Iterator[str]:
    """For each setting, its rates without chaff in the test weeks that the failures reach alike."""
    if not (failures := link_failures(result)):
        return
    throughout = defaultdict(list)
    for name, rows in settings:
        alike = defaultdict(list)
        for week in sorted(rows["week"].unique()):
            alike[_state(result, rows, failures, week)].append(week)
        if len(alike) == 1:
            throughout[next(iter(alike))].append(name)
        elif text := " ".join(_by_state(result, name, rows, alike)):
            yield text
    for state, names in throughout.items():
        yield f"All rates of {joined(names)}, with chaff and without, are measured with {state}."


def _by_state(result: Result, name: str, rows: pd.DataFrame, alike: dict[str, list[int]]) -> Iterator[str]:
    clean, metric, found = series.without_chaff(rows), series.measure(rows), []
    for state, weeks in alike.items():
        mean = series.means(clean[clean["week"].isin(weeks)], ["volume"], series.rates(rows)).iloc[0]
        found += [(f"{_test_weeks(weeks)}, with {state}", mean)] if mean.notna().all() else []
    for index, (when, mean) in enumerate(extremes(found, _MOST, lambda part: part[1][metric])):
        if index:
            yield f"{when[0].upper()}{when[1:]}, it {outcome(mean)}."
        else:
            yield f"Without chaff, {when}, {name} {outcome(mean, series.floods(result, rows))}."


def _state(result: Result, rows: pd.DataFrame, failures: list[LinkFailure], week: int) -> str:
    """Which links are down in the test that follows a training week, and in the windows of its models."""
    start = (week + (_clean_weeks(result, rows) or 0)) * WEEK_SECONDS
    spans = {"training": _trained_on(result, rows, start), "the test": (start, start + WEEK_SECONDS)}
    links, parts = list(dict.fromkeys(failure.link for failure in failures)), []
    for link in links:
        own = [failure for failure in failures if failure.link == link]
        if down := [f"in {name}" for name, span in spans.items() if any(each.overlaps(*span) for each in own)]:
            parts.append(f"the link {f'between {link} ' * (len(links) > 1)}down {' and '.join(down)}")
    return ", and ".join(parts) or "all links up in training and in the test"


def _trained_on(result: Result, rows: pd.DataFrame, start: float) -> tuple[float, float]:
    """The traffic in the windows of the models that judge the week from `start`."""
    first, recorded = rows.iloc[0].dropna(), result.record.get("conditions", {}).get("retraining", {})
    keys = {"every": "7d", "window": "7d", "committee": 1} | recorded.get(first["detector"], {})
    keys |= result.record["scenario"].get("retraining", {})
    for key in [key for key, value in keys.items() if isinstance(value, list)]:
        keys[key] = first.get(f"retraining_{key}", first.get(key))
    every, window = parse_duration(keys["every"]), parse_duration(keys["window"])
    ends = np.array([start, start + WEEK_SECONDS - 1.0])
    ends -= (ends - WEEK_SECONDS) % every  # The latest training before the week's first bin, and before its last.
    if keys["committee"] > 1 and ends[0] >= (part := window // keys["committee"]):
        ends = ends // part * part
    return ends[0] - window, ends[1]


def _clean_weeks(result: Result, rows: pd.DataFrame) -> int | None:
    """The weeks of traffic before week 1; None if these rows differ in that."""
    given = rows.get("clean_weeks", result.record["scenario"]["attack"].get("clean_weeks", 0))
    counts = np.unique(np.maximum(given, int(series.is_boiling_frog(rows))))
    return int(counts[0]) if len(counts) == 1 else None


def _week_name(week: int, clean: int, summary: pd.DataFrame) -> str:
    if week < summary["week"].min():
        return f"clean week {week + clean} of {clean}"
    if summary["week"].nunique() == 1:
        return "the test week" if week > summary["week"].max() else f"week {week}, the last before the test"
    return f"week {week}"


def _test_weeks(trained: list[int]) -> str:
    """The tests that follow these training weeks.

    >>> _test_weeks([1]), _test_weeks([0, 3, 4, 5])
    ('in test week 2', 'as a mean over test weeks 1 and 4 to 6')
    """
    weeks = np.array(trained) + 1
    runs = np.split(weeks, np.flatnonzero(np.diff(weeks) > 1) + 1)
    said = [text for run in runs for text in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
    return f"as a mean over test weeks {joined(said)}" if len(weeks) > 1 else f"in test week {weeks[0]}"
