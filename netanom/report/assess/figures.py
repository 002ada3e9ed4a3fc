"""The figures of an assessment: the unnoticed rate against poisoning and against the alarm rate, and one attack."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from netanom.experiment.store.result import Result
from netanom.report.assess.findings import RATE, after, compared, mbps
from netanom.report.drawing.layout import Chart, Panel
from netanom.report.network.figures import creep_panels
from netanom.report.network.series import NAMES
from netanom.report.style import line_style, plain, set_range
from netanom.report.words import exact_percent

BARS = "Bars are 95% intervals over weeks and targets, and may run off the panel."


def figures(result: Result) -> Iterator[Chart]:
    """The charts of an assessment."""
    ranking, held = result["ranking"], result.record["conditions"]
    caption = (
        f"The flood that passes each detector unnoticed at an alarm rate of {exact_percent(held['alarm_rate'])}, with "
        f"each target under its worst {exact_percent(held['volume'])} chaff. Lower is better. Later points are tested "
        f"on later weeks, so the second panel divides each by its own week's rate without chaff. {BARS} The attacker "
        f"may send at most {mbps(held['size_mbps'])}."
    )
    panels = [
        Panel("What passes", partial(plot_weeks, ranking)),
        Panel("What chaff buys", partial(_plot_gain, ranking)),
    ]
    yield Chart("unnoticed-over-weeks", caption, panels, height=2.3)

    caption = "What more alarms buy: the flood that passes unnoticed without chaff. The table of other alarm rates has "
    caption += "the intervals."
    panel = Panel("No chaff", partial(_plot_alarm_rates, result["alarm_rates"]))
    yield Chart("unnoticed-against-alarm-rate", caption, [panel], height=2.3)

    if "example" in result:
        yield _attack(result)


def plot_weeks(ranking: pd.DataFrame, ax: Axes) -> None:
    """A line for each `detector` in rows of the ranking."""
    weeks = np.unique(ranking["weeks"])
    _lines(ax, ranking, ranking["weeks"], 0.12 * weeks.max())
    ax.set_xticks(weeks)
    ax.set_xlabel(NAMES["week"])


def _plot_gain(ranking: pd.DataFrame, ax: Axes) -> None:
    gains = ranking[RATE] / ranking["baseline_unnoticed_mbps"]
    plot_weeks(ranking.assign(**{RATE: gains}, low=np.nan, high=np.nan), ax)
    set_range(ax.yaxis, 0.9, max(2, 1.2 * gains.max()), log=True)
    ax.set_ylabel("Times the rate without chaff")


def _plot_alarm_rates(rates: pd.DataFrame, ax: Axes) -> None:
    tried = np.unique(rates["alarm_rate"])
    _lines(ax, rates.assign(low=np.nan, high=np.nan), np.log(rates["alarm_rate"]), 0)
    ax.set_xticks(np.log(tried), [exact_percent(rate) for rate in tried])
    ax.set_xlabel("Alarm rate")


def _lines(ax: Axes, table: pd.DataFrame, x: pd.Series, spread: float) -> None:
    """Points with intervals, side by side within `spread` so that their bars can be told apart."""
    detectors = table.assign(x=x).groupby("detector", sort=False)
    for index, (name, rows) in enumerate(detectors):
        places = rows["x"].to_numpy() + spread * ((index + 0.5) / detectors.ngroups - 0.5)
        style = line_style(ax, name)
        ax.plot(places, rows[RATE].to_numpy(), label=plain(name), **style)
        ax.vlines(places, rows["low"], rows["high"], color=style["color"], alpha=0.4, linewidth=0.8)
    low, high = table[RATE].min(), table[RATE].max()
    ends = np.fmax(table["low"].min(), low / 2.5), np.fmin(table["high"].max(), 2.5 * high)
    set_range(ax.yaxis, min(ends[0], low) / 1.1, 1.1 * max(ends[1], high), log=True)
    ax.set_ylabel(NAMES[RATE])
    ax.legend()


def _attack(result: Result) -> Chart:
    panels, told = [], []
    for name in dict.fromkeys(compared(result)):
        if len(bins := result["example"][result["example"]["detector"] == name]):
            first = bins.iloc[0]
            when = "without chaff" if first["attack"] == "no chaff" else f"{after(first['weeks'])} ({first['attack']})"
            told.append(f"against {name}, on {first['target']} {when}")
            panels += creep_panels(bins, name)
    caption = (
        f"One flood bin by bin: {'; and '.join(told)}. Each is a typical flood under the worst target and attack of "
        "the median span. The attacker sends as much as keeps the score under the threshold, up to a limit of "
        f"{mbps(result.record['conditions']['size_mbps'])}."
    )
    return Chart("one-attack", caption, panels)
