"""Several runs of one kind side by side: which does best, whether that is a fair test, and their curves together.

A run's *kind* is "network", "assess" or "labels". Each run is represented by the *deciding row* of its `Summary`, and
judged by one metric: the FNR (the share of DoS attacks that are missed), the unnoticed rate (the Mbit/s of a flood that
raises no alarm), or the test accuracy. The test is fair if the runs have the same `Summary.basis`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from netanom.experiment.store.result import Result
from netanom.report import contents
from netanom.report.charts import Chart
from netanom.report.sweeps import UNNOTICED
from netanom.report.tables import Summary, Table, clearly_apart
from netanom.report.words import joined, measured_text

_CHART_NAMES = {
    ("network", "fnr-against-volume"): "compared-volume",
    ("network", "fnr-over-weeks"): "compared-weeks",
    ("network", "unnoticed-against-volume"): "compared-volume-unnoticed",
    ("network", "unnoticed-over-weeks"): "compared-weeks-unnoticed",
    ("network", "roc"): "compared-roc",
    ("assess", "unnoticed-over-weeks"): "compared-assessments",
    ("labels", "errors"): "compared-errors",
    ("labels", "roc"): "compared-label-roc",
}
"""The charts of each kind of run that a comparison draws, with the names of its files."""

_MEASURES = {
    "fnr": "an FNR of {}",
    UNNOTICED: "an unnoticed rate of {} Mbit/s",
    "test_accuracy": "a test accuracy of {}",
}

_DECIDING_ROWS = {
    "network": "the case that its own headline gives",
    "assess": "its best detector, whose rates are in Mbit/s",
    "labels": "its lowest accuracy after a defence",
}
"""What stands for a run of each kind."""

_MERGED_TABLES = ("summary", "flows", "roc", "ranking", "alarm_rates", "repeats")


@dataclass(frozen=True)
class Comparison:
    """The part of a page that compares runs: its opening sentences, a table with a row for each run, and figures."""

    headline: list[str]
    table: Table
    charts: list[Chart]


def compare(results: Mapping[str, Result]) -> Comparison:
    """Compare runs of one kind, which are given by name."""
    results = _at_one_size(results)
    kind = next(iter(results.values())).kind
    summaries = {run: contents.summarise(result) for run, result in results.items()}

    rows = pd.DataFrame([summary.deciding_row for summary in summaries.values()]).infer_objects()
    rows = rows.reset_index(drop=True).assign(run=list(summaries))
    tables = [summary.table for summary in summaries.values()]
    keys_of_runs = [key for table in tables for key in table.keys]
    keys = list(dict.fromkeys(["run", *keys_of_runs]))
    headings = {column: heading for table in tables for column, heading in table.headings.items()}
    note = f"Each run is shown by {_DECIDING_ROWS[kind]}. Its own section has its conditions."
    table = Table(f"compared-{kind}", "Side by side", rows, keys, headings, note)
    headline = [_best_run_sentence(rows, summaries), *_unfairness_sentences(summaries)]

    # Boiling Frog shares no axes with Week-Long, nor an FNR with an unnoticed rate.
    schedules = {result.record.get("conditions", {}).get("schedule") for result in results.values()}
    metrics = {summary.metric for summary in summaries.values()}
    if len(schedules) > 1 or len(metrics) > 1:
        return Comparison(headline, table, [])
    return Comparison(headline, table, list(_charts(results)))


def _at_one_size(results: Mapping[str, Result]) -> dict[str, Result]:
    """Runs that sweep the size of the DoS, cut down to the largest that all tried, or else to their own largest."""
    sizes = {run: set(np.round(result.summary.get("size_mbps", []), 6)) for run, result in results.items()}
    shared = set.intersection(*sizes.values())
    cut = dict(results)
    for run, result in results.items():
        if "size" not in result.swept:
            continue
        size = max(shared or sizes[run])
        tables = {
            name: rows[rows["size_mbps"].round(6) == size] for name, rows in result.items() if "size_mbps" in rows
        }
        swept = [key for key in result.swept if key != "size"]
        cut[run] = Result(tables, result.record | {"swept": swept})
    return cut


def _best_run_sentence(rows: pd.DataFrame, summaries: Mapping[str, Summary]) -> str:
    """The sentence that names the best run. `rows` holds each run's deciding row."""
    metrics = {summary.metric for summary in summaries.values()}
    if len(metrics) > 1:
        return "No run can be called better, since some measure an FNR and others an unnoticed rate."
    (metric,) = metrics
    lower_is_better = metric != "test_accuracy"
    ranked = rows.sort_values(metric, ascending=lower_is_better, kind="stable")
    best = ranked.iloc[0]
    second = ranked.iloc[1]
    values = [measured_text(metric, value) for value in ranked[metric]]
    achieved = _MEASURES[metric].format(values[0])
    if values[0] == values[1]:
        return f"The defence does equally well in {best['run']} and {second['run']}, with {achieved}."
    others = joined(f"{value} in {run}" for value, run in zip(values[1:], ranked["run"].iloc[1:], strict=True))
    sentence = f"The defence does best in {best['run']}, with {achieved}, against {others}."
    if not clearly_apart(best, second, metric):
        sentence += f" Its lead over {second['run']} could be chance."
    return sentence


def _unfairness_sentences(summaries: Mapping[str, Summary]) -> Iterator[str]:
    """A sentence for each respect in which the runs were not tested alike."""
    bases = pd.DataFrame({run: summary.basis for run, summary in summaries.items()})
    for respect, phrases in bases.iterrows():
        if phrases.nunique() > 1:
            by_run = "; ".join(f"{phrase} in {run}" for run, phrase in phrases.items())
            yield f"The {respect} differ: {by_run}."


def _charts(results: Mapping[str, Result]) -> Iterator[Chart]:
    """The figures of one merged run, in which `run` is a swept key."""
    first = next(iter(results.values()))
    tables = {}
    for name in _MERGED_TABLES:
        parts = [result[name].assign(run=run) for run, result in results.items() if name in result]
        if parts:
            tables[name] = pd.concat(parts, ignore_index=True)
    swept = [key for result in results.values() for key in result.swept]
    scenario = first.record["scenario"] | {"network": {}}  # One run's link failures are not those of the others.
    merged = Result(tables, first.record | {"swept": list(dict.fromkeys(swept)), "scenario": scenario})
    for chart in contents.figures(merged):
        if (first.kind, chart.name) in _CHART_NAMES:
            yield replace(chart, name=_CHART_NAMES[first.kind, chart.name])
