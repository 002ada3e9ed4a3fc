"""The figures of a network run. Which ones there are follows from what it sweeps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from netanom.experiment.store.result import Result
from netanom.report.drawing.layout import Chart, Panel
from netanom.report.network import outages, plots, series, weak_flows
from netanom.report.network.series import facets, main_size, measure, named, swept
from netanom.report.rows import Group, extremes, groups, thinned, where
from netanom.report.style import GREY, line_style, plain
from netanom.report.words import joined, percent

MOST_LINES = 8
_MOST_ROWS = 6

Plot = Callable[[pd.DataFrame, str, Axes], Axes]


def figures(result: Result) -> Iterator[Chart]:
    """The charts of a run, the most telling first."""
    for part in series.by_measure(result):
        creep = measure(part.summary) == series.UNNOTICED
        for chart in _figures(part):
            yield (
                replace(chart, name=chart.name.replace("fnr", "unnoticed").replace("schemes", "unnoticed-by-scheme"))
                if creep
                else chart
            )


def _figures(result: Result) -> Iterator[Chart]:
    flows = main_size(result["flows"])
    frog, weeks, rates = series.is_boiling_frog(flows), flows["week"].nunique(), series.rates(flows)
    tested = f" Tested with {series.tested_with(result, flows)}."
    bands, bars = intervals("Bands", flows), intervals("Bars", flows)
    mean = f", as a mean over {weeks} weeks" if weeks > 1 else ""
    attacked, fnr = flows[flows["volume"] > 0], "fnr" in rates
    example = [_example(result) if fnr else _creep_example(result)] if "example" in result else []
    roc = [_roc(result, tested)] if fnr and "roc" in result else []
    single = flows["flow"].nunique() == 1

    yield from example if single else ()
    crossed = flows["detector"].nunique() > 1 and flows["scheme"].nunique() > 1
    if not frog and len(attacked) and crossed:
        volumes = thinned(sorted(attacked["volume"].unique()), 3)
        by = [name for name in facets(flows) if name != "detector"]
        chosen = list(groups(attacked[attacked["volume"].isin(volumes)], [*by, "volume"]))
        height = max(1.6, 0.055 * (flows["scheme"].nunique() + 1) * flows["detector"].nunique())
        caption = f"Every detector against every scheme{mean}.{tested}{bars}"
        yield replace(metric_panels("schemes", caption, chosen, plots.plot_schemes, rates), height=min(height, 5))
    yield from () if frog else roc
    if weeks > 1:
        plot = partial(plots.plot_weeks, failures=(failures := outages.link_failures(result)))
        when = (
            "Each test week, judged by the model of the week before"
            if failures
            else "Each week's model, tested on the next week"
        )
        caption = f"{when}.{tested}{bands if len(attacked) else ''}"
        yield metric_panels("fnr-over-weeks", caption, weekly_groups(flows), plot, rates)
        if fnr and len(attacked) and weeks > (1 if frog else 2):
            judged = flows if frog else flows[flows["week"] > 1]  # No model is there yet to flag week 1's chaff.
            caption = f"The share of each week's chaff that falls in bins which the detector flags.{bands}"
            yield metric_panels("chaff-rejected", caption, weekly_groups(judged), plot, ["chaff_rejected"])
    if frog:
        yield from roc
    elif len(attacked):
        lines, each = panel_groups(flows, ["scheme"]), ""
        if crossed and len(lines) > 1:  # The first figure has every scheme.
            worst = series.worst_schemes(flows).assign(scheme="The worst scheme at each volume")
            lines, each = panel_groups(worst, ["detector"]), ", from the scheme that is worst for each detector"
        caption = f"What more chaff buys{each}{mean}.{tested}{bars}"
        yield metric_panels("fnr-against-volume", caption, lines, plots.plot_volume, rates)
    if not fnr and not single:
        yield _targets(flows, f"{mean}.{tested}")
    if fnr and "floor" in result:
        yield _sizes(result)
    if fnr and "evasion" in result and "nodes" in result and not single:
        yield from _weak_flows(result, tested)
    yield from () if single else example


def intervals(marks: str, flows: pd.DataFrame) -> str:
    """The sentence of a caption that says what its bars or bands are."""
    over = {"flow": "targets", "repeat": "repeats", None: ""}[series.varied(flows)]
    cut = ", end at the most that the attacker may send, and may run off the panel" * (measure(flows) != "fnr")
    return f" {marks} are 95% intervals over {over}{cut}." if over else ""


def panel_groups(table: pd.DataFrame, lines: Sequence[str], *others: str) -> list[Group]:
    """The rows of each panel. `lines` share a panel, and so do all settings where they are few."""
    by = [name for name in dict.fromkeys([*facets(table), *others]) if name not in lines and name in swept(table)]
    few = table.groupby(list(dict.fromkeys([*lines, *by])), dropna=False).ngroups <= _MOST_ROWS
    return list(groups(table, [] if few else by))


def weekly_groups(flows: pd.DataFrame) -> list[Group]:
    """The same for plots over weeks. Boiling Frog has no other figure with every scheme, so each gets a panel."""
    strength = series.strength(flows)
    if flows[strength].nunique() > 1:
        flows = telling_rows(flows if strength == "growth" else series.worst_schemes(flows), 5)
    if strength == "growth" and flows["growth"].nunique() > 1:
        return panel_groups(flows, ["growth"], "scheme")
    return panel_groups(flows, [strength, "scheme"])


def telling_rows(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """Each setting's rows at a few strengths, the worst among them; all its rows if it has no chaff."""
    kept = []
    for _, rows in groups(table, series.settings(table)):
        levels = series.telling_levels(rows, most)
        kept.append(rows[rows[series.strength(table)].isin(levels)] if levels else rows)
    return pd.concat(kept)


def metric_panels(name: str, caption: str, parts: Sequence[Group], plot: Plot, metrics: Sequence[str]) -> Chart:
    """A panel for each group of rows and each metric."""
    shown, more = _shown(parts)
    alarms = pd.concat(rows[["alarm_rate", "baseline_alarm_rate"]] for _, rows in shown).stack().dropna()
    if "alarm_rate" in metrics and percent(alarms.min()) == percent(alarms.max()):
        metrics = [metric for metric in metrics if metric != "alarm_rate"]
        caption += f" The alarm rate is {percent(alarms.max())} throughout."
    panels = [
        Panel(_title(values, rows) * (at == 0 or len(metrics) % 2), partial(plot, rows, metric))
        for values, rows in shown
        for at, metric in enumerate(metrics)
    ]
    return Chart(name, caption + more, panels, same_scales=True)


def _shown(parts: Sequence[Group]) -> tuple[list[Group], str]:
    """As many groups as a figure holds, and the sentence that says if there are more."""
    shown = extremes(parts, _MOST_ROWS, lambda part: part[1][measure(part[1])].mean())
    more = f" Of {len(parts)} settings, the {_MOST_ROWS - 1} worst and the best are drawn; the tables have all."
    return shown, more * (len(parts) > len(shown))


def _title(values: dict[str, Any], rows: pd.DataFrame) -> str:
    """The values of a panel's group, and the detector and attack where all its lines share them."""
    names = ["run", "detector", *(["scheme"] if (rows["volume"] > 0).any() else [])]
    fixed = {name: rows[name].iloc[0] for name in names if name in rows and rows[name].nunique() == 1}
    return named(fixed | values | {"chaff_mbps": rows["chaff_mbps"].mean()})


def _roc(result: Result, tested: str) -> Chart:
    summary = main_size(result.summary)
    frog, weeks = series.is_boiling_frog(summary), summary["week"]
    worst = telling_rows(series.worst_schemes(summary), 4)
    shown, more = _shown(list(groups(series.last_weeks(worst) if frog else worst, series.settings(summary))))
    panels = []
    for values, rows in shown:
        attacks = [
            ("", part) for _, part in groups(series.with_chaff(rows).sort_values("volume"), [series.strength(rows)])
        ]
        panels.append(Panel(named(values), partial(draw_roc, result["roc"], [("", rows)], attacks)))
    when = _after_last(result) if frog else " and weeks" if weeks.nunique() > 1 else ""
    scheme = f" Each {series.strength(summary)} has its worst scheme." * (summary["scheme"].nunique() > 1)
    caption = f"ROC curves, averaged over targets{when}.{tested}{scheme}{roc_marks([summary])}{more}"
    return Chart("roc", caption, panels, height=2.2)


def roc_marks(summaries: Sequence[pd.DataFrame]) -> str:
    """The sentences of a caption that say what the axis and the dots of `draw_roc` are."""
    text = " A DoS of several bins is set against normal stretches as long." * any(map(series.lasts, summaries))
    if any(_roc_rate(summary) in summary for summary in summaries):
        text += " Dots are the mean rates at the thresholds in use; a mean of several may lie beside its curve."
    return text


def _roc_rate(rows: pd.DataFrame) -> str:
    """The column that a ROC curve runs along. Early run folders lack `stretch_fpr`, and so get no dot."""
    return "stretch_fpr" if series.lasts(rows) else "fpr"


def _after_last(result: Result) -> str:
    return " after the last week" if "weeks" in result.swept else f" after week {result.summary['week'].max()}"


def draw_roc(
    roc: pd.DataFrame, clean: Sequence[tuple[str, pd.DataFrame]], attacks: Sequence[tuple[str, pd.DataFrame]], ax: Axes
) -> None:
    """A curve and an operating point for each of some rows of the summary: the baseline of `clean`, and `attacks`.

    Each comes with the start of its label, which also decides its colour unless it is empty.
    """
    plots.roc_axes(ax)
    for twin, lines in (("baseline_", clean), ("", attacks)):
        for start, rows in lines:
            keys = [name for name in rows.columns[: list(rows).index("size_mbps") + 1] if name in roc]
            curve = roc.merge(rows[keys]).groupby("fpr")[f"{twin}tpr"].mean()
            fpr, fnr, alarms = rows.reindex(
                columns=[twin + name for name in (_roc_rate(rows), "fnr", "alarm_rate")]
            ).mean()
            if pd.isna(fnr):
                continue
            first, strength = rows.iloc[0], series.strength(rows)
            attack = first[[strength, "scheme"]].to_dict() | {"chaff_mbps": rows["chaff_mbps"].mean()}
            style: dict[str, Any] = {"color": GREY}
            if start or not twin:
                style = line_style(ax, start or first[strength], markers=False)
            if twin:
                attack, style = {"volume": 0}, style | {"linestyle": ":"}
            when = f"week {first['week']}, " * (bool(start) and strength == "growth")
            label = f"{start}{when}{named(attack)}: FNR {percent(fnr)}, alarm rate {percent(alarms)}"
            if series.lasts(rows):
                ax.set_xlabel(series.NAMES["stretch_fpr"])
                label += f", {percent(fpr)} of normal stretches flagged" if pd.notna(fpr) else ""
            ax.plot([0, *curve.index], [0, *curve], label=plain(label), **style)
            ax.plot(fpr, 1 - fnr, "o", color=style["color"], markersize=5, clip_on=False)
    ax.legend()


def _targets(flows: pd.DataFrame, conditions: str) -> Chart:
    """For creeping floods: the targets on which most passes, under each setting's worst attack and without chaff."""

    def draw(rows: pd.DataFrame, ax: Axes) -> None:
        targets = series.means(rows, ["flow"], [series.UNNOTICED, f"baseline_{series.UNNOTICED}"])
        plots.plot_targets(targets.nlargest(10, series.UNNOTICED), bool(rows["volume"].any()), ax)

    worst = [(values, worst_attack(rows)) for values, rows in groups(flows, series.settings(flows))]
    shown, more = _shown(worst)
    panels = []
    for values, rows in shown:
        attack = rows.iloc[0][["week", "growth"] if series.is_boiling_frog(rows) else ["volume"]].to_dict()
        panels.append(Panel(_title(values | attack, rows), partial(draw, rows)))
    when = "." + conditions.partition(".")[2] if series.is_boiling_frog(flows) else conditions
    return Chart(
        "targets",
        f"The targets on which most passes unnoticed, under the worst attack{when}{more}",
        panels,
        same_scales=True,
    )


def worst_attack(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one setting's rows, those of the attack that does most harm: in all weeks, or the worst of a Boiling Frog."""
    attacked = series.with_chaff(rows) if len(series.with_chaff(rows)) else rows
    keys = ["scheme", *(["growth", "week"] if series.is_boiling_frog(rows) else ["volume"])]
    harm = series.means(attacked, keys, [measure(rows)]).sort_values(keys[1:], kind="stable")
    return where(attacked, harm.loc[harm[measure(rows)].round(12).idxmax(), keys].to_dict())


def _sizes(result: Result) -> Chart:
    flows, when = result["flows"], ", as a mean over weeks" * (result.summary["week"].nunique() > 1)
    if series.is_boiling_frog(flows):
        flows, when = series.last_weeks(flows), _after_last(result)
    parts = {"No chaff": series.without_chaff(flows)}
    if len(series.with_chaff(flows)):
        each = groups(flows, [*series.settings(flows), "size_mbps"])
        parts["The worst attack at each size"] = pd.concat(worst_attack(rows) for _, rows in each)
    panels = [
        Panel(
            title * (metric == "fnr"), partial(plots.plot_size, rows.assign(scheme="", volume=0.0, growth=1.0), metric)
        )
        for title, rows in parts.items()
        for metric in ("fnr", "auc")
    ]
    when += ", while the chaff goes on" * series.chaff_goes_on(result)
    caption = (
        f"Detection against the size of the DoS{when}. The short table has the alarm rates.{intervals('Bars', flows)}"
    )
    if "normal_below" not in result.record["scenario"]["anomaly"]:
        caption += " Each size has its own normal bins; set anomaly.normal_below to compare AUCs on the same ones."
    return Chart("fnr-against-size", caption, panels, same_scales=True)


def _weak_flows(result: Result, tested: str) -> Iterator[Chart]:
    evasion = result["evasion"]
    if "size" in evasion:
        evasion = where(evasion, {"size": main_size(result.summary)["size"].iloc[0]})
    keys = evasion.columns[: list(evasion).index("flow")]
    parts = list(
        groups(
            evasion.assign(fnr=evasion["highest_fnr"]), [key for key in series.settings(result.summary) if key in keys]
        )
    )
    holding = [named(values) for values, rows in parts if (rows["outcome"] == "holds").all()]
    shown, more = _shown([part for part in parts if named(part[0]) not in holding])
    steps, panels = weak_flows.shade_steps(evasion), []
    for values, rows in shown:
        panels.append(Panel(named(values), partial(weak_flows.plot_weak_flows, result, rows=rows)))
        panels.append(Panel("", partial(weak_flows.plot_cost_matrix, result, rows=rows, steps=steps)))
    caption = (
        "The cost of evasion: the least volume tried at which some scheme hides half of the attacks on a target."
        f"{tested} "
        f"The map shows the {weak_flows.ARROWS} weakest targets (a ring is a flow from a node to itself, or a group). "
        f"The matrix shows all, and is white where none was attacked.{more}"
    )
    if holding:
        caption += f" No target is evaded at that size under {joined(holding)}."
    if panels:
        yield Chart("weak-flows", caption, panels, height=1.9)


def _creep_example(result: Result) -> Chart:
    week = result["example"]
    first, day = week.iloc[0], week[week["day"] < 1].assign(hour=24 * week["day"])
    shown = [*series.settings(result.summary), *(["scheme", "volume"] if week["chaff_mbps"].any() else [])]
    setting = named(first[shown].to_dict() | {"chaff_mbps": week["chaff_mbps"].mean()})
    caption = (
        f"The target {first['flow']} in one setting: {setting}, after week {first['week']}. It shows the first test "
        f"day of {series.tested_with(result, week.assign(unnoticed_mbps=1))}."
    )
    return Chart("one-target", caption, creep_panels(day, first["detector"]))


def creep_panels(bins: pd.DataFrame, detector: str) -> list[Panel]:
    """A creeping flood and the scores that it causes, from the columns that `plots.plot_creep` names."""
    titles = {False: f"The flood that passes {detector}", True: f"What {detector} sees"}
    return [Panel(title, partial(plots.plot_creep, bins, scores)) for scores, title in titles.items()]


def _example(result: Result) -> Chart:
    week = result["example"]
    first, poisoned = week.iloc[0], bool(week["chaff_mbps"].any())
    shown = [*series.settings(result.summary), *(["scheme", "volume"] if poisoned else [])]
    setting = named(first[shown].to_dict() | {"chaff_mbps": week["chaff_mbps"].mean()})
    panels = [Panel("", partial(plots.plot_scores, week, poisoned=with_chaff)) for with_chaff in (False, True)]
    alone = " Its rates are its own, not means over targets." * (result["flows"]["flow"].nunique() > 1)
    alone += " The chaff goes on in the test week." * (poisoned and series.chaff_goes_on(result))
    caption = (
        f"The target {first['flow']} in one setting: {setting}.{alone} {series.floods(result, week)} go unseen "
        f"wherever their score stays under the threshold. The last panel is the training week, week {first['week']}."
    )
    group = "all" in first["flow"].split(">")
    links = "The first measured links of its flows, summed" if group else "The first measured link of its path"
    load = Panel(links, partial(plots.plot_chaff, week))
    return Chart("one-flow", caption, [*panels[: 1 + poisoned], load])
