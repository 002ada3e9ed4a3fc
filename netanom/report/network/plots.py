"""Plots of a network run. Each takes a result, or the rows of its table that you want, and returns the axes.

There is a line for each setting in those rows. Bands and bars are 95% intervals over flows, or with one flow over
repeats. Where a plot takes `flows`, rows of `summary` do too, and have no intervals. `metric` is a column of that
table: by default the FNR, or for a creeping flood the unnoticed rate. Without `ax`, a plot opens a pyplot figure.

>>> import netanom
>>> from matplotlib.figure import Figure
>>> result = netanom.run("classroom")
>>> plot_volume(result, "auc", ax=Figure().subplots()).get_ylabel()
'Area under the ROC curve'
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from netanom.core.errors import InputError, suggest
from netanom.experiment.store.result import Result
from netanom.report.network import outages, series
from netanom.report.network.outages import LinkFailure
from netanom.report.network.series import NAMES, interval, named, swept
from netanom.report.rows import Group, groups
from netanom.report.style import COLOURS, GREY, axes_or_new, line_style, plain, set_range
from netanom.report.words import exact_percent, mbps, percent

Rows: TypeAlias = Mapping[str, pd.DataFrame] | pd.DataFrame

_REACH = 2.5
"""A logarithmic axis holds every point, and follows intervals to this factor beyond them."""


def plot_roc(result: Rows, ax: Axes | None = None) -> Axes:
    """ROC curves from the `roc` table, averaged over flows and over the weeks in the rows."""
    ax, (roc, _) = roc_axes(axes_or_new(ax)), _table(result, "roc", "tpr")
    styles = [line_style(ax, named(values), markers=False) for values, _ in _attacks(roc)]
    for rows, style in _baselines(ax, roc):
        ax.plot(rows.groupby("fpr")["baseline_tpr"].mean(), linewidth=1.8, **style)
    for style, (values, rows) in zip(styles, _attacks(roc), strict=True):
        ax.plot(rows.groupby("fpr")["tpr"].mean(), label=plain(named(values)), **style)
    ax.legend(loc="lower right")
    return ax


def roc_axes(ax: Axes) -> Axes:
    """Prepare axes for ROC curves."""
    ax.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=0.8)
    ax.set(xlabel=NAMES["fpr"], ylabel="True positive rate", xlim=(-0.01, 1), ylim=(0, 1.01))
    return ax


def plot_weeks(
    result: Rows, metric: str | None = None, ax: Axes | None = None, *, failures: Sequence[LinkFailure] = ()
) -> Axes:
    """A metric of the `flows` table, week by week, beside its course without chaff.

    Where links fail, their weeks are shaded, and each point stands at the week of traffic in which it was measured.
    """
    ax, (flows, metric) = axes_or_new(ax), _table(result, "flows", metric)
    failures = outages.link_failures(result) if isinstance(result, Result) else failures
    later = int(bool(failures) and metric != "chaff_rejected")
    for values, rows in _attacks(flows):
        curve = interval(rows, "week", metric).sort_index()
        sent = {"chaff_mbps": rows["chaff_mbps"].mean()} if "volume" in values else {}
        style = line_style(ax, named(values))
        weeks, every = curve.index + later, -(-len(curve) // 13)
        ax.plot(weeks, curve["mean"], markevery=every, label=plain(named(values | sent)), **style)
        ax.fill_between(weeks, curve["low"], curve["high"], color=style["color"], alpha=0.15, linewidth=0)
    for rows, style in _baselines(ax, flows) if f"baseline_{metric}" in flows else ():
        clean = series.means(rows, ["week"], [f"baseline_{metric}"]).sort_values("week")
        ax.plot(clean["week"] + later, clean[f"baseline_{metric}"], marker="." * (len(clean) < 14), **style)
    for index, failure in enumerate(shaded := [failure for failure in failures if failure.weeks]):
        label = plain(f"link between {failure.link} down" if len(shaded) == 1 else "a link down") * (index == 0)
        ax.axvspan(failure.weeks[0] - 0.5, failure.weeks[-1] + 0.5, color=COLOURS[4], alpha=0.18, lw=0, label=label)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _finish(ax, "week", metric)
    if failures or not (flows["volume"] > 0).any():
        ax.set_xlabel("Test week" if later else "Training week")
    return ax


def plot_volume(result: Rows, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric of the `flows` table against the volume of chaff, from none, averaged over weeks."""
    ax, (flows, metric) = axes_or_new(ax), _table(result, "flows", metric)
    for values, rows in groups(flows, swept(flows, ["volume"]) or ["scheme"]):
        curve = interval(rows, "volume", metric, baseline=0.0)
        _bars(ax, curve, named(values))
    attacked = flows[flows["volume"] > 0]
    tried = np.unique(attacked["volume"])
    if len(tried) and tried[-1] > 5 * np.median(tried):  # Swept in growing steps.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(tried[0])), linscale=0.5)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    _finish(ax, "volume", metric)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda share, _: exact_percent(share)))
    loads = attacked.assign(load=attacked["budget_mbps"] / attacked["volume"])
    loads = series.means(loads, ["detector", *series.facets(flows)], ["load"])["load"]
    if loads.max() < 1.02 * loads.min():  # Only then does a share stand for one rate.
        ticks = FuncFormatter(lambda share, _: f"{exact_percent(share)}\n{mbps(share * loads.mean()).split()[0]}")
        ax.xaxis.set_major_formatter(ticks)
        cut = attacked["chaff_mbps"].sum() < 0.995 * attacked["budget_mbps"].sum()
        ax.set_xlabel(f"Chaff (share of link load; Mbit/s{' allowed' if cut else ''})")
    return ax


def plot_size(result: Rows, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric of the `flows` table against the size of the DoS, averaged over weeks."""
    ax, (flows, metric) = axes_or_new(ax), _table(result, "flows", metric)
    for values, rows in groups(flows, swept(flows, ["size"]) or ["detector"]):
        _bars(ax, interval(rows, "size_mbps", metric), named(values))
    return _finish(ax, "size_mbps", metric)


def plot_schemes(result: Rows, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric of the `flows` table for each scheme and for no chaff, averaged over weeks."""
    ax, (flows, metric) = axes_or_new(ax), _table(result, "flows", metric)
    schemes = ["no chaff", *flows["scheme"].unique()]
    lines = list(groups(flows, swept(flows, ["scheme"]) or ["detector"]))
    for index, (values, rows) in enumerate(lines):
        found = interval(rows, "scheme", metric, baseline=schemes[0])
        places = np.array([schemes.index(scheme) for scheme in found.index]) + 0.7 * ((index + 0.5) / len(lines) - 0.5)
        style = {**line_style(ax, named(values)), "linestyle": "none"}
        ax.plot(found["mean"].to_numpy(), places, label=plain(named(values)), **style)
        ax.hlines(places, found["low"], found["high"], color=style["color"], linewidth=1)
    ax.set_yticks(range(len(schemes)), [plain(scheme, 26) for scheme in schemes])
    ax.hlines(np.arange(1, len(schemes)) - 0.5, 0, 1, "#e6e6e6", linewidth=0.6, transform=ax.get_yaxis_transform())
    ax.grid(False, axis="y")
    ax.set_ylim(len(schemes) - 0.5, -0.5)
    _scale(ax.xaxis, metric)
    ax.legend()
    return ax


def plot_targets(targets: pd.DataFrame, poisoned: bool, ax: Axes) -> Axes:
    """The unnoticed rate of each `flow` in these rows without chaff, and if they are `poisoned` with it."""
    places, clean = np.arange(len(targets)), targets[f"baseline_{series.UNNOTICED}"]
    ax.plot(clean, places, "o", color=GREY, markerfacecolor="white", markersize=4.5, label="no chaff")
    if poisoned:
        ax.plot(targets[series.UNNOTICED], places, "o", color=COLOURS[1], markersize=4.5, label="with chaff")
    ax.set_yticks(places, [plain(flow, 22) for flow in targets["flow"]])
    ax.set_ylim(len(targets) - 0.5, -0.5)
    _scale(ax.xaxis, series.UNNOTICED)
    ax.legend()
    return ax


def plot_chaff(result: Rows, ax: Axes | None = None) -> Axes:
    """The training week of the `example` table: the load that the attacker watches, and the chaff on top."""
    ax, (week, _) = axes_or_new(ax), _table(result, "example", "load_mbps")
    if week["chaff_mbps"].any():
        ax.plot(week["day"], week["load_mbps"] + week["chaff_mbps"], color=COLOURS[1], lw=0.4, label="with chaff")
    ax.plot(week["day"], week["load_mbps"], color=COLOURS[0], linewidth=0.5, label="clean load")
    ax.set(xlabel="Day of the training week", ylabel="Link load (Mbit/s)", xlim=(0, 7), ylim=(0, None))
    ax.legend()
    return ax


def plot_scores(result: Rows, ax: Axes | None = None, *, poisoned: bool = True) -> Axes:
    """The test week of the `example` table: scores with and without the DoS, and the threshold.

    With `poisoned=False`, those of the model that was trained without chaff.
    """
    ax, (week, _) = axes_or_new(ax), _table(result, "example", "score")
    names = ("score", "score_with_dos", "score_threshold")
    clean, attacked, threshold = (week[name if poisoned else f"baseline_{name}"] for name in names)
    ax.plot(week["day"], attacked, color=COLOURS[4], linewidth=0.6, label="score if a DoS starts here")
    ax.plot(week["day"], clean, color=COLOURS[0], linewidth=0.4, label="score")
    ax.plot(week["day"], threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    both = week[[name for name in week if name.removeprefix("baseline_") in names]].replace(np.inf, np.nan)
    if (low := both.quantile(0.01).min()) > 0:  # The same range for both models.
        set_range(ax.yaxis, low / 2, 1.5 * both.max().max(), log=True)
    missed, alarms = (attacked <= threshold)[attacked.notna()].mean(), (clean > threshold)[clean.notna()].mean()
    rates = f"FNR {percent(missed)}, " * bool(attacked.notna().any()) + f"alarm rate {percent(alarms)}"
    ax.set_title(f"Trained {'with' if poisoned else 'without'} chaff: {rates}")
    ax.set(xlabel="Day of the test week", ylabel="Detector score", xlim=(0, 7))
    ax.legend()
    return ax


def plot_creep(bins: pd.DataFrame, scores: bool, ax: Axes) -> Axes:
    """Against the `hour`: the `flood_mbps`, or with `scores` the `score`, `score_with_dos` and `score_threshold`."""
    hours, threshold = bins["hour"], bins["score_threshold"]
    if scores:
        ax.plot(hours, bins["score_with_dos"], color=COLOURS[1], linewidth=1.8, label="score with the flood")
        ax.plot(hours, bins["score"], color=COLOURS[0], linewidth=0.8, label="score without it")
        ax.plot(hours, threshold, color="black", linestyle="--", linewidth=0.9, label="threshold")
        low = min(bins["score"].min(), bins["score_with_dos"].min())
        ax.yaxis.set_major_formatter("{x:.4g}")
        room = max(threshold.max() - low, 1e-9)
        ax.set(ylabel="Detector score", ylim=(low - 0.05 * room, low + 1.5 * room))
    else:
        ax.plot(hours, bins["flood_mbps"], color=COLOURS[1], linewidth=1.2)
        if len(flagged := bins[bins["score"] > threshold]):
            ax.plot(flagged["hour"], flagged["flood_mbps"], "kx", label="an alarm on clean traffic; not counted")
        ax.set(ylabel="Flood (Mbit/s)", ylim=(0, 1.15 * max(1, bins["flood_mbps"].max())))
    ax.set_xlabel("Hours")
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def _table(result: Rows, name: str, column: str | None) -> tuple[pd.DataFrame, str]:
    """The rows to plot and the column, checked."""
    table = result if isinstance(result, pd.DataFrame) else result.get(name, pd.DataFrame())
    if table.empty or not {"week", "volume", "growth"} <= set(table):
        raise InputError(f"There is nothing to plot. Pass a result with a `{name}` table, or whole rows of that table.")
    if (column := column or series.measure(table)) not in table:
        hint = suggest(str(column), table.columns) if name == "flows" else f"Pass rows of the `{name}` table."
        raise InputError(f'These rows have no column "{column}". {hint}')
    return table, column


def _attacks(table: pd.DataFrame) -> list[Group]:
    """The rows of each setting that has chaff."""
    return list(groups(series.with_chaff(table), [*swept(table), series.strength(table)]))


def _baselines(ax: Axes, table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows that share a baseline, and its dotted line: grey, or among several in its first attack's colour."""
    settings = list(groups(table, swept(table, ["scheme", series.strength(table)])))
    first = {named({key: values[key] for key in settings[0][0]}): named(values) for values, _ in _attacks(table)[::-1]}
    for values, rows in settings:
        colour = line_style(ax, first.get(named(values), named(values)))["color"] if len(settings) > 1 else GREY
        yield rows, {"label": plain(named(values | {"volume": 0})), "color": colour, "linestyle": ":"}


def _bars(ax: Axes, curve: pd.DataFrame, name: str) -> None:
    """A line with error bars, for curves that lie too close for bands."""
    curve, every, style = curve.sort_index(), -(-len(curve) // 13), line_style(ax, name)
    x, (mean, low, high) = curve.index.to_numpy(), curve.to_numpy().T
    ax.plot(x, mean, markevery=every, label=plain(name), **style)
    ax.vlines(x[::every], low[::every], high[::every], color=style["color"], alpha=0.6, linewidth=0.9)


def _scale(axis: Axis, metric: str) -> None:
    """Label the axis of a metric, and give it the range that its kind has."""
    axis.set_label_text(NAMES.get(metric, metric))
    low, high = axis.get_data_interval()
    if series.is_geometric(metric):
        side = int(axis is axis.axes.yaxis)
        points = np.concatenate([[], *(np.asarray(line.get_data()[side], float) for line in axis.axes.get_lines())])
        if len(points := points[points > 0]):
            low, high = max(axis.get_minpos(), points.min() / _REACH), min(high, points.max() * _REACH)
            set_range(axis, low / 1.3, 1.3 * high, log=True)
    elif metric in NAMES and not metric.endswith("_mbps"):
        top = 0.25 if metric.endswith("alarm_rate") and high < 0.24 else 1
        set_range(axis, min(0.48, low) if metric == "auc" else -0.02 * top, 1.02 * top)


def _finish(ax: Axes, x: str, metric: str) -> Axes:
    ax.set_xlabel(NAMES[x])
    _scale(ax.yaxis, metric)
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax
