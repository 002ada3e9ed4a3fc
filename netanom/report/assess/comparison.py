"""Assessments side by side."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from netanom.experiment.store.result import Result
from netanom.report.assess import figures, findings
from netanom.report.drawing.layout import Chart, Panel
from netanom.report.rows import stacked
from netanom.report.words import exact_percent


def comparison(results: Mapping[str, Result]) -> tuple[list[str], pd.DataFrame, list[Chart]]:
    """Each run's best detector and worst case, their short tables as one, and each detector's curves together."""
    sentences = []
    for run, result in results.items():
        ranking, held = result["ranking"], result.record["conditions"]
        worst = ranking.loc[ranking[findings.RATE].idxmax()]
        sentences.append(
            f"In {run}, on {held['traffic']} and at an alarm rate of {exact_percent(held['alarm_rate'])}, "
            f"{ranking['detector'].iloc[0]} ranks first. The worst case is {worst['detector']} "
            f"{findings.after(worst['weeks'])}: {findings.mbps(worst[findings.RATE])} pass unnoticed."
        )
    ranking = stacked({run: result["ranking"] for run, result in results.items()})
    if ranking.groupby("detector")["run"].nunique().max() > 1:
        parts = {name: rows.assign(detector=rows["run"]) for name, rows in ranking.groupby("detector", sort=False)}
    else:
        parts = {"": ranking.assign(detector=ranking["run"] + ", " + ranking["detector"])}
    panels = [Panel(name, partial(figures.plot_weeks, rows)) for name, rows in parts.items()]
    chart = Chart("compared-assessments", f"The runs on the same axes. {figures.BARS}", panels, same_scales=True)
    return sentences, stacked({run: findings.digest(result) for run, result in results.items()}), [chart]
