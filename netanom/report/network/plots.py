"""Plots of a network run. Each takes a result, or the rows of its table that you want, and returns the axes.

There is a line for each setting in those rows. Bands and bars are 95% intervals over flows, or with one flow over
repeats. Where a plot takes `flows`, rows of `summary` do too, and have no intervals.

>>> import netanom
>>> from matplotlib.figure import Figure
>>> result = netanom.run("classroom")
>>> plot_volume(result, "auc", ax=Figure().subplots()).get_ylabel()
'Area under the ROC curve'
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from netanom.core.errors import InputError, suggest
from netanom.report.network import series
from netanom.report.network.series import NAMES, groups, interval, named, varying, without_chaff
from netanom.report.style import GREY, axes_or_new, line_style, plain

Rows: TypeAlias = Mapping[str, pd.DataFrame] | pd.DataFrame


def plot_roc(result: Rows, ax: Axes | None = None) -> Axes:
    """ROC curves from the `roc` table, averaged over flows and over the weeks in the rows."""
    ax, roc = axes_or_new(ax), _table(result, "roc", "tpr")
    ax.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=0.8)
    for rows, style in _baselines(roc):
        ax.plot(rows.groupby("fpr")["baseline_tpr"].mean(), linewidth=1.8, **style)
    for index, (values, rows) in enumerate(_attacks(roc)):
        ax.plot(rows.groupby("fpr")["tpr"].mean(), label=plain(named(values)), **line_style(index, markers=False))
    ax.set(xlabel=NAMES["fpr"], ylabel="True positive rate", xlim=(-0.01, 1), ylim=(0, 1.01))
    ax.legend(loc="lower right")
    return ax


def plot_weeks(result: Rows, metric: str = "fnr", ax: Axes | None = None) -> Axes:
    """A metric of the `flows` table, week by week, beside its course without chaff."""
    ax, flows = axes_or_new(ax), _table(result, "flows", metric)
    for index, (values, rows) in enumerate(_attacks(flows)):
        _band(ax, interval(rows, "week", metric), label=plain(named(values)), **line_style(index))
    for rows, style in _baselines(flows) if f"baseline_{metric}" in flows else ():
        ax.plot(rows.groupby("week")[f"baseline_{metric}"].mean(), **style)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _finished(ax, "week", metric)
    if not (flows["volume"] > 0).any():
        ax.set_xlabel("Training week")
    return ax


def plot_volume(result: Rows, metric: str = "fnr", ax: Axes | None = None) -> Axes:
    """A metric of the `flows` table against the volume of chaff, from none, averaged over weeks."""
    ax, flows = axes_or_new(ax), _table(result, "flows", metric)
    columns = varying(flows, ["volume"]) or ["scheme"]
    for index, (values, rows) in enumerate(groups(flows, columns)):
        curve = interval(pd.concat([without_chaff(rows), rows[rows["volume"] > 0]]), "volume", metric)
        _bars(ax, curve, label=plain(named(values)), **line_style(index))
    tried = np.unique(flows.loc[flows["volume"] > 0, "volume"])
    if len(tried) and tried[-1] > 5 * np.median(tried):  # Swept in growing steps.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(tried[0])), linscale=0.3)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda share, _: series.exact_percent(share)))
    return _finished(ax, "volume", metric)


def plot_size(result: Rows, metric: str = "fnr", ax: Axes | None = None) -> Axes:
    """A metric of the `flows` table against the size of the DoS, averaged over weeks."""
    ax, flows = axes_or_new(ax), _table(result, "flows", metric)
    for index, (values, rows) in enumerate(groups(flows, varying(flows, ["size"]) or ["detector"])):
        _bars(ax, interval(rows, "size_mbps", metric), label=plain(named(values)), **line_style(index))
    return _finished(ax, "size_mbps", metric)


def plot_schemes(result: Rows, metric: str = "fnr", ax: Axes | None = None) -> Axes:
    """A metric of the `flows` table for each scheme and for no chaff, averaged over weeks."""
    ax, flows = axes_or_new(ax), _table(result, "flows", metric)
    schemes = ["no chaff", *flows["scheme"].unique()]
    lines = list(groups(flows, varying(flows, ["scheme"]) or ["detector"]))
    for index, (values, rows) in enumerate(lines):
        means = interval(pd.concat([without_chaff(rows).assign(scheme=schemes[0]), rows]), "scheme", metric)
        places = np.array([schemes.index(scheme) for scheme in means.index]) + 0.7 * ((index + 0.5) / len(lines) - 0.5)
        bars = [means["mean"] - means["low"], means["high"] - means["mean"]]
        style = {**line_style(index), "linestyle": "none"}
        ax.errorbar(means["mean"], places, xerr=bars, elinewidth=1, label=plain(named(values)), **style)
    ax.set_yticks(range(len(schemes)), [plain(scheme) for scheme in schemes])
    ax.set_yticks(np.arange(len(schemes) - 1) + 0.5, minor=True)
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(False, axis="y")
    ax.grid(True, axis="y", which="minor")
    ax.set(xlabel=NAMES.get(metric, metric), xlim=(-0.02, 1.02), ylim=(len(schemes) - 0.5, -0.5))
    ax.legend()
    return ax


def plot_chaff(result: Rows, ax: Axes | None = None) -> Axes:
    """The training week of the `example` table: the link that the attacker watches, and the chaff on top."""
    ax, week = axes_or_new(ax), _table(result, "example", "score")
    total = week["load_mbps"] + week["chaff_mbps"]
    ax.fill_between(week["day"], week["load_mbps"], total, color=line_style(1)["color"], linewidth=0.3, label="chaff")
    ax.plot(week["day"], week["load_mbps"], color=line_style(0)["color"], linewidth=0.6, label="clean load")
    ax.set(xlabel="Day of the training week", ylabel="Link load (Mbit/s)", xlim=(0, 7), ylim=(0, None))
    ax.legend()
    return ax


def plot_scores(result: Rows, ax: Axes | None = None, *, poisoned: bool = True) -> Axes:
    """The test week of the `example` table: scores with and without the DoS, and the threshold."""
    ax, week = axes_or_new(ax), _table(result, "example", "score")
    names = ("score", "score_with_dos", "score_threshold")
    clean, attacked, threshold = (week[name if poisoned else f"baseline_{name}"] for name in names)
    ax.plot(week["day"], attacked, color=line_style(4)["color"], linewidth=0.9, label="score if a DoS starts here")
    ax.plot(week["day"], clean, color=line_style(0)["color"], linewidth=0.4, label="score")
    ax.axhline(threshold.iloc[0], color="black", linestyle="--", linewidth=1, label="threshold")
    if clean.quantile(0.01) > 0:
        ax.set_yscale("log")
    missed, alarms = (attacked.dropna() <= threshold.iloc[0]).mean(), (clean.dropna() > threshold.iloc[0]).mean()
    ax.set_title(f"Trained {'with' if poisoned else 'without'} chaff: FNR {missed:.2f}, alarm rate {alarms:.2f}")
    ax.set(xlabel="Day of the test week", ylabel="Detector score", xlim=(0, 7))
    ax.legend()
    return ax


def _table(result: Rows, name: str, column: str) -> pd.DataFrame:
    table = result if isinstance(result, pd.DataFrame) else result[name]
    if table.empty or not {"week", "volume", "growth"} <= set(table):
        raise InputError(f"There is nothing to plot. Pass a result, or rows of its `{name}` table with every column.")
    if column not in table:
        hint = suggest(str(column), table.columns) if name == "flows" else f"Pass rows of the `{name}` table."
        raise InputError(f'These rows have no column "{column}". {hint}')
    return table


def _attacks(table: pd.DataFrame) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows of each setting that has chaff."""
    strength = series.strength(table)
    attacked = table[table[strength] > (1 if strength == "growth" else 0)]
    return list(groups(attacked, list(dict.fromkeys([*varying(table), strength]))))


def _baselines(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows that share a baseline, and its dotted line: grey, or among several in its first attack's colour."""
    settings = list(groups(table, varying(table, ["scheme", series.strength(table)])))
    attacks = [named({key: values[key] for key in settings[0][0]}) for values, _ in _attacks(table)]
    for index, (values, rows) in enumerate(settings):
        first = attacks.index(named(values)) if named(values) in attacks else len(attacks) + index
        colour = line_style(first)["color"] if len(settings) > 1 else GREY
        yield rows, {"label": plain(named(values | {"volume": 0})), "color": colour, "linestyle": ":"}


def _band(ax: Axes, means: pd.DataFrame, **style: Any) -> None:
    means = means.sort_index()
    ax.plot(means["mean"], markevery=-(-len(means) // 13), **style)
    ax.fill_between(means.index, means["low"], means["high"], color=style["color"], alpha=0.15, linewidth=0)


def _bars(ax: Axes, means: pd.DataFrame, **style: Any) -> None:
    """For curves that lie too close for bands."""
    means, every = means.sort_index(), -(-len(means) // 13)
    ax.plot(means["mean"], markevery=every, **style)
    ends = means.iloc[::every]
    ax.vlines(ends.index, ends["low"], ends["high"], color=style["color"], alpha=0.6, linewidth=0.9)


def _finished(ax: Axes, x: str, metric: str) -> Axes:
    ax.set(xlabel=NAMES[x], ylabel=NAMES.get(metric, metric))
    if metric in NAMES:
        ax.set_ylim(min(0.48, ax.get_ylim()[0]) if metric == "auc" else -0.02, 1.02)
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax
