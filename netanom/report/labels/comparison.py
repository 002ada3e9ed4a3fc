"""Label runs side by side."""

from collections.abc import Iterator, Mapping

import pandas as pd

from netanom.experiment.store.result import Result
from netanom.report.drawing.layout import Chart
from netanom.report.labels import figures, findings, plots
from netanom.report.rows import stacked


def comparison(results: Mapping[str, Result]) -> tuple[list[str], pd.DataFrame, list[Chart]]:
    """A sentence on each run's worst case, their short tables as one, and their errors and ROC curves together."""
    digests, sentences, charts = {run: findings.digest(result) for run, result in results.items()}, [], []
    for run, table in digests.items():
        keys = [key for key in findings.keys_of(results[run]) if key in table and key != "defence"]
        sentences.append(" ".join([*_worst_cases(run, table, keys), findings.caption(results[run])]))
    defended = _by_run({run: result.summary.query("defence != 'none'") for run, result in results.items()})
    if len(defended):
        charts.append(figures.errors_chart("compared-errors", defended, []))
    curves = {run: figures.strongest(each["roc"], each.summary) for run, each in results.items() if "roc" in each}
    if len(curves) > 1:
        attacks = "; ".join(f"{findings.describe(t.iloc[0], ['attack', 'rate'])} in {run}" for run, t in curves.items())
        caption = f"ROC curves of each run's defences under its worst attack: {attacks}."
        charts.append(figures.chart_by("compared-label-roc", caption, _by_run(curves), ["dataset"], plots.plot_roc))
    return sentences, stacked(digests), charts


def _worst_cases(run: str, table: pd.DataFrame, keys: list[str]) -> Iterator[str]:
    """The lowest accuracy in a short table with no defence, and the lowest after one."""
    defended, bare = table[table["defence"] != "none"], table[table["defence"] == "none"]
    worst = table.loc[(bare if len(bare) else table)["test_accuracy_before"].idxmin()]
    yield (
        f"In {run}, the worst case with no defence is {findings.describe(worst, keys)}: test accuracy is "
        f"{worst['test_accuracy_before']:.3f}."
    )
    if len(defended):
        worst = defended.loc[defended["test_accuracy"].idxmin()]
        yield (
            f"The worst after a defence is {findings.describe(worst, keys)} against {worst['defence']}, at "
            f"{worst['test_accuracy']:.3f}."
        )


def _by_run(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    table = stacked(tables)
    return table.assign(defence=table["run"] + ": " + table["defence"])
