"""The figures of a network run. Which ones there are follows from what it sweeps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netanom.experiment.store.result import Result
from netanom.report.contents import stacked
from netanom.report.network import plots, series, weak_flows
from netanom.report.network.series import facets, groups, main_size, named, varying, where
from netanom.report.style import Chart, panels, plain

_PANELS = 6
_LINES = 7
_TOGETHER = 6

Plot = Callable[[pd.DataFrame, str, Axes], Axes]
Rows = Sequence[tuple[dict[str, Any], pd.DataFrame]]


def figures(result: Result) -> Iterator[Chart]:
    flows = main_size(result["flows"])
    frog, weeks, rates = series.is_boiling_frog(flows), flows["week"].nunique(), series.rates(flows)
    size = f" The DoS is {flows['size_mbps'].iloc[0]:.4g} Mbit/s." if flows["size_mbps"].nunique() == 1 else ""
    bands, bars = _intervals("Bands", flows), _intervals("Bars", flows)
    attacked = flows[flows["volume"] > 0]
    example = _example(result) if "example" in result else None
    single = flows["flow"].nunique() == 1

    if example and single:
        yield example
    if not frog and len(attacked) and flows["detector"].nunique() > 1 and flows["scheme"].nunique() > 1:
        volumes = series.thinned(sorted(attacked["volume"].unique()), 3)
        by = [name for name in facets(flows) if name != "detector"]
        chosen = list(groups(attacked[attacked["volume"].isin(volumes)], [*by, "volume"]))
        caption = f"Every detector against every scheme.{bars}{size}"
        yield _beside("schemes", chosen, plots.plot_schemes, rates, caption, height=3.6, sharey=True)
    if not frog:
        yield _roc(result, size)
    if weeks > 1:
        caption = f"Each week's model, tested on the next week.{bands}{size}"
        yield _beside("fnr-over-weeks", _weekly_rows(flows), plots.plot_weeks, rates, caption, scheme=True)
    if len(attacked) and weeks > (1 if frog else 2):
        guarded = flows if frog else flows[flows["week"] > 1]  # No model is there yet to flag the first week's chaff.
        caption = f"The share of each week's chaff that falls in bins which the detector flags.{bands}"
        yield _beside(
            "chaff-rejected", _weekly_rows(guarded), plots.plot_weeks, ["chaff_rejected"], caption, scheme=True
        )
    if frog:
        yield _roc(result, size)
    elif len(attacked):
        caption = f"What more chaff buys{', as a mean over weeks' if weeks > 1 else ''}.{bars}{size}"
        yield _beside("fnr-against-volume", _rows(flows, ["scheme"]), plots.plot_volume, rates, caption, scheme=True)
    if "floor" in result:
        yield _sizes(result)
    if "evasion" in result and "nodes" in result and not single:
        yield _weak_flows(result)
    if example and not single:
        yield example


def comparison(results: Mapping[str, Result]) -> Iterator[Chart]:
    """The runs on the same axes, those of each schedule together."""
    tables = {run: main_size(result["flows"]) for run, result in results.items()}
    for frog, plot, name in ((False, plots.plot_volume, "volume"), (True, plots.plot_weeks, "weeks")):
        alike = {run: table for run, table in tables.items() if series.is_boiling_frog(table) == frog}
        if len(alike) < 2:
            continue
        flows = stacked({run: _few_lines(table, 3) if frog else table for run, table in alike.items()})
        caption = f"The runs side by side.{_intervals('Bands' if frog else 'Bars', flows)}"
        sizes = {run: f"{table['size_mbps'].mean():.4g} Mbit/s" for run, table in alike.items()}
        if len(set(sizes.values())) > 1:
            caption += f" Their DoS sizes differ: {', '.join(f'{size} in {run}' for run, size in sizes.items())}."
        lines = [column for column in varying(flows, ["volume", "growth"]) if column != "scheme"]
        rows = _rows(flows, lines, "scheme", *["growth"] * frog)
        yield _beside(f"compared-{name}", rows, plot, series.rates(flows), caption, scheme=True, height=3.4)


def _intervals(marks: str, flows: pd.DataFrame) -> str:
    return f" {marks} are 95% intervals over {varied}s." if (varied := series.varied(flows)) else ""


def _rows(table: pd.DataFrame, lines: Sequence[str], *others: str) -> Rows:
    """A row of panels for each setting. `lines` share a panel, and so do all settings where they are few."""
    by = [name for name in dict.fromkeys([*facets(table), *others]) if name not in lines and name in varying(table)]
    few = table.groupby(list(dict.fromkeys([*lines, *by])), dropna=False).ngroups <= _TOGETHER
    return list(groups(table, [] if few else by))


def _weekly_rows(flows: pd.DataFrame) -> Rows:
    """Boiling Frog has no other figure that shows every scheme, so each gets a row."""
    strength = series.strength(flows)
    if strength == "growth" and flows["growth"].nunique() > 1:
        growths = series.thinned(sorted(flows["growth"].unique()), _LINES)
        return _rows(flows[flows["growth"].isin(growths)], ["growth"], "scheme")
    return _rows(_few_lines(flows), [strength, "scheme"])


def _few_lines(table: pd.DataFrame, most: int = _LINES) -> pd.DataFrame:
    """One scheme where there are several attacks of each, and a readable number of those."""
    strength = series.strength(table)
    levels = sorted(table[strength].unique())
    if len(levels) > 1:
        table = table[table["scheme"] == series.main_scheme(table)]
    return table[table[strength].isin(series.thinned(levels, most))]


def _title(values: dict[str, Any], table: pd.DataFrame, *, scheme: bool) -> str:
    names = ["run", "detector", "scheme"] if scheme and (table["volume"] > 0).any() else ["run", "detector"]
    fixed = {name: table[name].iloc[0] for name in names if name in table and table[name].nunique() == 1}
    return plain(named(fixed | values))


def _cut(rows: Rows) -> str:
    return f" The first {_PANELS} of {len(rows)} settings are drawn; the tables have all." if rows[_PANELS:] else ""


def _legends(figure: Figure, axes: np.ndarray) -> None:
    """Beside the panels: one for all rows where they have the same lines, and else one for each."""
    entries = [row[0].get_legend_handles_labels() for row in axes]
    for legend in filter(None, (ax.get_legend() for ax in axes.flat)):
        legend.remove()
    if any(labels != entries[0][1] for _, labels in entries):
        for row, entry in zip(axes, entries, strict=True):
            row[-1].legend(*entry, loc="center left", bbox_to_anchor=(1, 0.5))
    elif entries[0][1]:
        figure.legend(*entries[0], loc="outside right center")
    # Long names get room of their own, so that they do not squeeze the panels.
    longest = max((len(label) for _, labels in entries for label in labels), default=0)
    figure.set_figwidth(figure.get_figwidth() + 0.06 * max(0, longest - 20))


def _beside(
    name: str,
    rows: Rows,
    plot: Plot,
    metrics: list[str],
    caption: str,
    *,
    scheme: bool = False,
    height: float = 2.9,
    sharey: bool = False,
) -> Chart:
    """A row of panels for each setting, and a column for each metric."""
    width = 3.3 + 1.5 / len(metrics) + 0.4 * sharey
    figure, axes = panels(len(rows[:_PANELS]), len(metrics), (width, height), sharey=sharey)
    for (values, table), row in zip(rows, axes, strict=False):
        for metric, ax in zip(metrics, row, strict=True):
            plot(table, metric, ax)
        row[0].set_title(_title(values, table, scheme=scheme), loc="left")
    _legends(figure, axes)
    return Chart(name, figure, caption + _cut(rows))


def _roc(result: Result, size: str) -> Chart:
    roc, summary = _few_lines(main_size(result["roc"])), _few_lines(main_size(result.summary))
    frog, strength = series.is_boiling_frog(roc), series.strength(roc)
    if frog:
        roc, summary = (table[table["week"] == table["week"].max()] for table in (roc, summary))
    rows = list(groups(roc, facets(roc)))
    count = len(rows[:_PANELS])
    figure, axes = panels(-(-count // 2), min(count, 2), (4.2, 4.5) if count > 1 else (4.4, 4.7))
    for (values, table), ax in zip(rows[:_PANELS], axes.flat, strict=False):
        plots.plot_roc(table, ax).set_title(_title(values, table, scheme=True), loc="left")
        points = where(summary, values)
        columns = list(dict.fromkeys([*varying(table), strength]))
        lines = [*groups(series.without_chaff(points), ["volume"]), *groups(points, columns)]
        means = {plain(named(values)): rows[["fpr", "fnr", "alarm_rate"]].mean() for values, rows in lines}
        for line in ax.get_lines():
            if (mean := means.get(line.get_label())) is not None:
                ax.plot(mean["fpr"], 1 - mean["fnr"], "o", color=line.get_color(), markersize=5, clip_on=False)
                line.set_label(f"{line.get_label()}: FNR {mean['fnr']:.2f}, alarm rate {mean['alarm_rate']:.2f}")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16))
    for ax in axes.flat[count:]:
        ax.remove()
    when = f" after week {roc['week'].max()}" if frog else " and weeks" if roc["week"].nunique() > 1 else ""
    caption = f"ROC curves, averaged over flows{when}. Dots are the detector's own threshold.{size}"
    return Chart("roc", figure, caption + _cut(rows))


def _sizes(result: Result) -> Chart:
    flows = result["flows"]
    if series.is_boiling_frog(flows):
        flows = flows[flows["week"] == flows["week"].max()]
    flows = flows[flows["scheme"] == series.main_scheme(flows)]
    strength = series.strength(flows)
    attacked = flows[flows["volume"] > 0]
    rows = [({"volume": 0}, series.without_chaff(flows))]
    if len(attacked):
        levels = series.thinned(sorted(attacked[strength].unique()), 2)
        rows += groups(attacked[attacked[strength].isin(levels)], ["scheme", strength])
    caption = f"Detection against the size of the DoS. The alarm rate does not depend on it.{_intervals('Bars', flows)}"
    if "normal_below" not in result.record["scenario"]["anomaly"]:
        caption += " Each size has its own normal bins; set anomaly.normal_below to compare AUCs on the same ones."
    return _beside("fnr-against-size", rows, plots.plot_size, ["fnr", "auc", "alarm_rate"], caption)


def _weak_flows(result: Result) -> Chart:
    evasion = series.main_costs(result)
    keys = list(evasion.columns[: list(evasion.columns).index("flow")])
    rows = list(groups(evasion, [key for key in keys if key == "detector" or evasion[key].nunique(dropna=False) > 1]))
    scale = weak_flows.cost_scale(evasion)
    figure, axes = panels(len(rows[:_PANELS]), 2, (4.2, 3.1), width_ratios=[3, 2])
    for (values, table), (left, right) in zip(rows, axes, strict=False):
        weak_flows.plot_weak_flows(result, left, rows=table, scale=scale).set_title(plain(named(values)), loc="left")
        weak_flows.plot_cost_matrix(result, right, rows=table, scale=scale)
    weak_flows.add_colour_bar(scale, *axes.flat, shrink=min(0.9, 1.5 / len(axes)))
    figure.legend(handles=weak_flows.legend_handles(), loc="outside lower left", ncols=2)
    caption = (
        f"The cost of evasion: the least chaff, of any scheme tried, that hides half of the attacks on a flow, "
        "interpolated between the volumes tried. The map "
        f"shows the {weak_flows.ARROWS} weakest flows (a ring is a flow from a node to itself) and the matrix all."
    )
    return Chart("weak-flows", figure, caption + _cut(rows))


def _example(result: Result) -> Chart:
    week = result["example"]
    first, poisoned = week.iloc[0], bool(week["chaff_mbps"].any())
    figure, grid = panels(2 + poisoned, 1, (7.6, 2.1))
    top, *below = grid[:, 0]
    shown = dict.fromkeys(["detector", *facets(result.summary), *(["scheme", "volume"] if poisoned else [])])
    setting = named(first[list(shown)].to_dict())
    plots.plot_chaff(week, top).set_title(plain(f"{first['flow']}: {setting}"))
    for ax, with_chaff in zip(below, (False, True), strict=False):
        ax.sharey(below[0])
        plots.plot_scores(week, ax, poisoned=with_chaff)
    for ax in grid.flat:
        for line in ax.legend(loc="center left", bbox_to_anchor=(1, 0.5)).get_lines():
            line.set_linewidth(1.4)
    caption = (
        f"One flow, {first['flow']}: the first measured link of its path in the last training week, and the next "
        "week's scores. A DoS of "
        f"{first['size_mbps']:.4g} Mbit/s goes unseen wherever its score stays under the threshold."
    )
    return Chart("one-flow", figure, caption)
