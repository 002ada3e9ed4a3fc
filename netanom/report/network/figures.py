"""The figures of a network run: a metric against each key that the run sweeps, ROC curves, and one attack in detail.

This file decides which figures a run gets, picks their rows and writes their captions. A `Sweep` is rows of a result
table, with the *keys*, or columns, that name their settings. Its main metric is the FNR, the share of DoS attacks that
are missed. For a *creeping* flood, which sends as much as raises no alarm, it is that unnoticed rate in Mbit/s. A sweep
*grows* if its chaff rises week by week, as in Boiling Frog.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from netanom.experiment.store.result import Result
from netanom.report.charts import MAX_PANELS, Chart, Panel
from netanom.report.curves import draw_sweep
from netanom.report.network import conditions, plots, weak_flows
from netanom.report.network.example import angle_chart, example_chart
from netanom.report.network.panels import choose_panels, held_note, shared_values
from netanom.report.sweeps import NETWORK_KEYS, UNNOTICED, Sweep, matching, sample_column, varying
from netanom.report.tables import weakest_first
from netanom.report.words import describe

_MAX_ROC_VOLUMES = 5
_MAX_TARGETS = 10


def figures(result: Result) -> Iterator[Chart]:
    """The charts of a run."""
    for every_size in conditions.sweeps_by_flood(result):
        sweep = conditions.largest_size(every_size).attacked()
        flood_note = f"Tested with {conditions.describe_floods(result, sweep)}."
        yield from _key_charts(sweep, flood_note)
        if varying(sweep.rows, ["week"]):
            yield from _week_charts(result, sweep, flood_note)
        if sweep.metric == UNNOTICED:
            yield from _target_charts(sweep, flood_note)
            continue
        if "roc" in result:
            yield _roc_chart(result, flood_note)
        if "size" in every_size.varying_keys():
            keys = [key for key in every_size.keys if key != "size"]
            sizes = Sweep(every_size.attacked().rows, keys)
            yield _chart("fnr-against-size", "Detection against the size of the DoS.", sizes, "size_mbps", "auc")
        if "evasion" in result and "nodes" in result and varying(sweep.rows, ["flow"]):
            yield _weak_flow_chart(result, sweep, flood_note)
    if "example_weeks" in result:
        yield from angle_chart(result["example_weeks"])
    if "example" in result:
        yield from example_chart(result)


def _key_charts(sweep: Sweep, flood_note: str) -> Iterator[Chart]:
    """The main metric against each key that the run sweeps."""
    stem = sweep.metric.removesuffix("_mbps")
    for key in sweep.varying_keys():
        if key not in (*NETWORK_KEYS, "run", "size") and sweep.rows[key].nunique() > 1:
            name = re.sub(r"[^a-zA-Z0-9]+", "-", key)  # A plug-in's key may be no file name.
            applies = sweep.where(sweep.rows[key].notna())
            yield _chart(f"{stem}-against-{name}", f"The effect of {key}. {flood_note}", applies, key)
    if "scheme" in sweep.varying_keys() and sweep.has_chaff:
        name = "schemes" if sweep.metric == "fnr" else "unnoticed-by-scheme"
        yield _chart(name, f"Each chaff scheme. {flood_note}", sweep, "scheme", height=2.7)
    if sweep.has_chaff and not sweep.grows:
        yield _chart(f"{stem}-against-volume", f"What more chaff buys. {flood_note}", sweep, "volume")


def _week_charts(result: Result, sweep: Sweep, flood_note: str) -> Iterator[Chart]:
    """The main metric, and the share of the chaff that is flagged, over the weeks."""
    stem = sweep.metric.removesuffix("_mbps")
    if conditions.link_failures(result):
        shade = partial(plots.shade_failures, result)
        by_test_week = Sweep(sweep.rows.assign(test_week=sweep.rows["week"] + 1), sweep.keys)
        caption = f"Each test week, judged by the model of the week before. {flood_note}"
        yield _chart(f"{stem}-over-weeks", caption, by_test_week, "test_week", finish=shade)
    else:
        yield _chart(f"{stem}-over-weeks", f"Each week's model, tested on the next week. {flood_note}", sweep, "week")
    # In the first week there is no model yet that could flag chaff.
    later_weeks = sweep.where(sweep.rows["week"] > sweep.rows["week"].min())
    if sweep.metric == "fnr" and sweep.has_chaff and (sweep.grows or varying(later_weeks.rows, ["week"])):
        parts = choose_panels(later_weeks, "week")
        panels = [Panel(title, partial(draw_sweep, part, "week", "chaff_rejected")) for title, part in parts]
        yield Chart("chaff-rejected", "The share of each week's chaff that falls in flagged bins.", panels)


def _chart(
    name: str,
    caption: str,
    sweep: Sweep,
    x: str,
    second_metric: str = "alarm_rate",
    height: float = 2.1,
    finish: Callable[[Axes], None] | None = None,
) -> Chart:
    """The main metric against a key.

    Args:
        name: The stem of the files.
        caption: The start of the caption.
        sweep: The rows to draw.
        x: The key on the horizontal axis.
        second_metric: The metric that stands beside the main one, where there is room.
        height: The height of a panel, in inches.
        finish: Draws on each panel afterwards.
    """

    def draw(part: Sweep, metric: str, ax: Axes) -> None:
        draw_sweep(part, x, metric, ax)
        if finish is not None:
            finish(ax)

    parts = choose_panels(sweep, x)
    metrics = [sweep.metric]
    if 2 * len(parts) <= MAX_PANELS:
        metrics.append(second_metric)
    panels = [Panel(title, partial(draw, part, metric)) for title, part in parts for metric in metrics]
    sample = sample_column(sweep.rows)
    if sample is not None:
        samples = "targets" if sample == "flow" else "repeats"
        caption += f" Bars are 95% intervals over {samples}."
    return Chart(name, caption + held_note(sweep, parts), panels, height)


def _roc_chart(result: Result, flood_note: str) -> Chart:
    """ROC curves at a few strengths of the attack, spread evenly over those of the sweep."""
    every_size = conditions.sweeps_by_flood(result, "summary")[0]
    summary = conditions.largest_size(every_size).attacked()
    strength = "growth" if summary.grows else "volume"
    levels = np.unique(summary.rows[strength])
    # Evenly spaced positions among the strengths, with the strongest and the weakest among them.
    places = np.linspace(len(levels) - 1, 0, _MAX_ROC_VOLUMES).round().astype(int)
    points = summary.rows[summary.rows[strength].isin(levels[places])]

    caption = f"ROC curves, averaged over targets. {flood_note}"
    if summary.grows:
        caption += " They are those of the last week."
    # The curve of a long DoS runs along the alarm rate of normal stretches, which the first run folders lack.
    false_positives = points["fpr"]
    if conditions.lasts_several_bins(points):
        false_positives = points.get("stretch_fpr", np.nan)
        caption += " A DoS of several bins is set against normal stretches as long."
    points = points[[*summary.keys, "week", "fnr", "baseline_fnr"]].assign(threshold_fpr=false_positives)
    if points["threshold_fpr"].notna().any():
        caption += " Dots mark the thresholds in use."

    curves = Sweep(result["roc"].merge(points), summary.keys)
    parts = choose_panels(curves, "fpr", first=[strength])
    panels = [Panel(title, partial(plots.draw_roc, part)) for title, part in parts]
    return Chart("roc", caption + held_note(curves, parts), panels, height=2.5)


def _target_charts(sweep: Sweep, flood_note: str) -> Iterator[Chart]:
    """For creeping floods, the targets on which most passes under each detector's worst attack."""
    if not varying(sweep.rows, ["flow"]):
        return
    panels = []
    for setting in sweep.worst_settings(["detector"]):
        attack = sweep.where(matching(sweep.rows, setting))
        weakest = attack.means(["flow"], [UNNOTICED]).nlargest(_MAX_TARGETS, UNNOTICED)
        rows = weakest[["flow"]].merge(attack.rows)  # All rows of those targets, the weakest first.
        panels.append(Panel(shared_values(attack), partial(draw_sweep, Sweep(rows, sweep.keys), "flow", UNNOTICED)))
    yield Chart("targets", f"The targets on which most passes unnoticed. {flood_note}", panels, height=2.7)


def _weak_flow_chart(result: Result, sweep: Sweep, flood_note: str) -> Chart:
    """A map and a matrix for each detector, with each flow under its cheapest attack."""
    evasion = result["evasion"]
    attack_keys = ("scheme", "volume", *conditions.attack_options(result))
    panels = []
    for worst in sweep.worst_settings(["detector"]):
        setting = {key: value for key, value in worst.items() if key in evasion and key not in attack_keys}
        title = describe(setting)
        if "size" in evasion:
            setting["size"] = sweep.rows["size"].iloc[0]
        rows = weakest_first(evasion[matching(evasion, setting)]).drop_duplicates("flow")
        panels.append(Panel(title, partial(weak_flows.plot_weak_flows, result, rows=rows)))
        panels.append(Panel(title, partial(weak_flows.plot_cost_matrix, result, rows=rows)))
    caption = (
        f"The least chaff, from any scheme, that hides half of the attacks on a flow. {flood_note} The map has the "
        f"{weak_flows.ARROWS} weakest flows. In the matrix, red flows are missed without chaff, grey ones hold against "
        "every volume tried, and white ones were not attacked."
    )
    return Chart("weak-flows", caption, panels, height=2.2, shared_legend=False)
