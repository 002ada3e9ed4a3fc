"""The figures of a network run: a metric against each key that the run sweeps, ROC curves, and one attack in detail."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from netanom.experiment.store.result import Result
from netanom.report.charts import MAX_PANELS, Chart, Panel
from netanom.report.curves import MAX_LINES, draw_sweep
from netanom.report.network import conditions, plots, weak_flows
from netanom.report.sweeps import (
    NETWORK_KEYS,
    UNNOTICED,
    Sweep,
    groups,
    matching,
    sample_column,
    sweep_of,
    varying,
)
from netanom.report.tables import weakest_first
from netanom.report.words import describe, mbps

_MAX_CROSSED_LINES = 6
"""Lines that differ in several keys have long names, and are harder to tell apart."""
_MAX_ROC_VOLUMES = 5
_MAX_TARGETS = 10

_SUBJECT_KEYS = ("run", "detector")
"""A figure shows every value of these. Any other key may be held at one value."""


def figures(result: Result) -> Iterator[Chart]:
    """The charts of a run."""
    for every_size in conditions.by_measure(result):
        sweep = conditions.largest_size(every_size).attacked()
        tested = f"Tested with {conditions.floods(result, sweep)}."
        yield from _sweep_charts(result, sweep, tested)
        if sweep.metric == UNNOTICED:
            yield from _targets(sweep, tested)
            continue
        if "roc" in result:
            yield _roc(result, tested)
        if "size" in every_size.varying():
            keys = [key for key in every_size.keys if key != "size"]
            sizes = Sweep(every_size.attacked().rows, keys)
            yield _chart("fnr-against-size", "Detection against the size of the DoS.", sizes, "size_mbps", "auc")
        if "evasion" in result and "nodes" in result and varying(sweep.rows, ["flow"]):
            yield _weak_flows(result, sweep, tested)
    if "example_weeks" in result:
        yield from _angle(result["example_weeks"])
    if "example" in result:
        yield from _example(result)


def _sweep_charts(result: Result, sweep: Sweep, tested: str) -> Iterator[Chart]:
    """The main metric against each key that the run sweeps, and over the weeks."""
    stem = "fnr" if sweep.metric == "fnr" else "unnoticed"
    for key in sweep.varying():
        if key not in (*NETWORK_KEYS, "run", "size") and sweep.rows[key].nunique() > 1:
            name = re.sub(r"[^a-zA-Z0-9]+", "-", key)  # A plug-in's key may be no file name.
            applies = sweep.where(sweep.rows[key].notna())
            yield _chart(f"{stem}-against-{name}", f"The effect of {key}. {tested}", applies, key)
    if "scheme" in sweep.varying() and sweep.has_chaff:
        name = "schemes" if sweep.metric == "fnr" else "unnoticed-by-scheme"
        yield _chart(name, f"Each chaff scheme. {tested}", sweep, "scheme", height=2.7)
    if sweep.has_chaff and not sweep.grows:
        yield _chart(f"{stem}-against-volume", f"What more chaff buys. {tested}", sweep, "volume")

    if not varying(sweep.rows, ["week"]):
        return
    if conditions.link_failures(result):
        shade = partial(plots.shade_failures, result)
        by_test_week = Sweep(sweep.rows.assign(test_week=sweep.rows["week"] + 1), sweep.keys)
        caption = f"Each test week, judged by the model of the week before. {tested}"
        yield _chart(f"{stem}-over-weeks", caption, by_test_week, "test_week", finish=shade)
    else:
        yield _chart(f"{stem}-over-weeks", f"Each week's model, tested on the next week. {tested}", sweep, "week")
    # In the first week there is no model yet that could flag chaff.
    judged = sweep.where(sweep.rows["week"] > sweep.rows["week"].min())
    if sweep.metric == "fnr" and sweep.has_chaff and (sweep.grows or varying(judged.rows, ["week"])):
        panels = [
            Panel(title, partial(draw_sweep, part, "week", "chaff_rejected")) for title, part in _slices(judged, "week")
        ]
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
    """The main metric against `x`, beside a second one where there is room. `finish` adds to each panel."""

    def draw(part: Sweep, metric: str, ax: Axes) -> None:
        draw_sweep(part, x, metric, ax)
        if finish is not None:
            finish(ax)

    slices = _slices(sweep, x)
    metrics = [sweep.metric, second_metric] if 2 * len(slices) <= MAX_PANELS else [sweep.metric]
    panels = [Panel(title, partial(draw, part, metric)) for title, part in slices for metric in metrics]
    sample = sample_column(sweep.rows)
    if sample is not None:
        caption += f" Bars are 95% intervals over {sample.replace('flow', 'target')}s."
    return Chart(name, caption + _held_note(sweep, slices), panels, height)


def _slices(sweep: Sweep, x: str, first: Sequence[str] = ("scheme",)) -> list[tuple[str, Sweep]]:
    """Choose the lines and panels of a figure against `x`.

    Keys get a line for each value, for as long as there are few lines. If the detector does not fit, each gets a panel.
    Any other key that does not fit is held at its value in that detector's worst setting.

    Args:
        sweep: The rows to choose from.
        x: The key on the horizontal axis.
        first: The keys that have first claim to lines.

    Returns:
        The title and the rows of each panel.
    """
    left_over = []
    line_count = 1
    candidates = [key for key in sweep.varying() if key != x]
    for key in sorted(candidates, key=lambda key: (key != "run", key not in first, key == "detector")):
        value_count = sweep.rows[key].nunique(dropna=False)
        limit = MAX_LINES if line_count == 1 else _MAX_CROSSED_LINES
        if line_count * value_count <= limit:
            line_count *= value_count
        else:
            left_over.append(key)

    subjects = [key for key in _SUBJECT_KEYS if key in sweep.keys]
    held = [key for key in left_over if key not in subjects]
    kept = pd.Series(not held, sweep.rows.index)
    if held:
        for worst in sweep.worst_settings(subjects):
            kept |= matching(sweep.rows, {key: worst[key] for key in (*subjects, *held)})

    slices = []
    for _, rows in groups(sweep.rows, [key for key in left_over if key in subjects]):
        part = Sweep(rows[kept[rows.index]], sweep.keys)
        slices.append((_title(part, x), part))
    return slices


def _title(sweep: Sweep, x: str = "") -> str:
    """The values that all lines of a panel share. The caption gives the size of the DoS."""
    unsaid = {x, "run", "size", "volume" if sweep.grows else "growth"}
    if not sweep.has_chaff:
        unsaid |= {"scheme", "volume"}
    shared = [key for key in sweep.keys if key not in unsaid and not varying(sweep.rows, [key])]
    return describe(sweep.rows.iloc[0][shared].to_dict())


def _held_note(sweep: Sweep, slices: list[tuple[str, Sweep]]) -> str:
    if sum(len(part.rows) for _, part in slices) == len(sweep.rows):
        return ""
    return " Keys with too many values to draw are held where chaff harms each detector most."


def _roc(result: Result, tested: str) -> Chart:
    summary = conditions.largest_size(conditions.by_measure(result, "summary")[0]).attacked()
    strength = "growth" if summary.grows else "volume"
    levels = np.unique(summary.rows[strength])
    places = np.linspace(len(levels) - 1, 0, _MAX_ROC_VOLUMES).round().astype(int)
    points = summary.rows[summary.rows[strength].isin(levels[places])]

    caption = f"ROC curves, averaged over targets. {tested}"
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
    slices = _slices(curves, "fpr", first=[strength])
    panels = [Panel(title, partial(plots.draw_roc, part)) for title, part in slices]
    return Chart("roc", caption + _held_note(curves, slices), panels, height=2.5)


def _targets(sweep: Sweep, tested: str) -> Iterator[Chart]:
    """For creeping floods, the targets on which most passes under each detector's worst attack."""
    if not varying(sweep.rows, ["flow"]):
        return
    panels = []
    for setting in sweep.worst_settings(["detector"]):
        attack = sweep.where(matching(sweep.rows, setting))
        weakest = attack.means(["flow"], [UNNOTICED]).nlargest(_MAX_TARGETS, UNNOTICED)
        rows = weakest[["flow"]].merge(attack.rows)
        panels.append(Panel(_title(attack), partial(draw_sweep, Sweep(rows, sweep.keys), "flow", UNNOTICED)))
    yield Chart("targets", f"The targets on which most passes unnoticed. {tested}", panels, height=2.7)


def _weak_flows(result: Result, sweep: Sweep, tested: str) -> Chart:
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
        f"The least chaff, from any scheme, that hides half of the attacks on a flow. {tested} The map has the "
        f"{weak_flows.ARROWS} weakest flows. In the matrix, red flows are missed without chaff, grey ones hold against "
        "every volume tried, and white ones were not attacked."
    )
    return Chart("weak-flows", caption, panels, height=2.2, shared_legend=False)


def _angle(weeks: pd.DataFrame) -> Iterator[Chart]:
    """Why the attack works: chaff turns the normal subspace towards the target, and so a DoS on it scores less."""
    sweep = Sweep(weeks, NETWORK_KEYS)
    if len(weeks) < 2 or not sweep.has_chaff or not _has_angle(sweep):
        return

    def draw_scores(ax: Axes) -> None:
        plots.draw_scores(weeks, "week", ax)
        ax.set_xlabel("Training week")
        ax.locator_params(axis="x", integer=True)

    panels = [
        Panel("The chaff", partial(draw_sweep, sweep, "week", "chaff_mbps")),
        Panel("The target's direction", partial(draw_sweep, sweep, "week", "angle_deg")),
        Panel("Median scores in the test week", draw_scores),
        Panel("The outcome", partial(draw_sweep, sweep, "week", sweep.metric)),
    ]
    first = weeks.iloc[0]
    caption = (
        f"Why poisoning works, on the target {first['flow']} against {first['detector']}. Chaff turns the normal "
        "subspace towards the target's direction. The smaller the angle between them, the less a DoS adds to the score."
    )
    yield Chart("angle", caption, panels, shared_legend=False)


def _has_angle(sweep: Sweep) -> bool:
    """Only a detector with a normal subspace has one, and earlier run folders lack the column."""
    return "angle_deg" in sweep.rows and bool(sweep.rows["angle_deg"].notna().any())


def _example(result: Result) -> Iterator[Chart]:
    """One target bin by bin."""
    week = result["example"]
    example = sweep_of(result, "example")
    first = week.iloc[0]
    caption = f"The target {first['flow']} in one setting: {_title(example)}, trained on week {first['week']}."
    if "flood_mbps" in week and week["flood_mbps"].notna().any():
        day = week[week["day"] < 1].assign(hour=24 * week["day"])
        yield Chart("one-target", f"{caption} It shows the first test day.", creep_panels(day, first["detector"]))
        return
    if conditions.link_failures(result) and "link_down" not in week and not example.has_chaff:
        return  # An early run folder's example is its last week, which shows neither the failure nor an attack.

    panels = [Panel("Trained without chaff", partial(plots.plot_scores, week, poisoned=False))]
    if example.has_chaff:
        panels.append(Panel("Trained with chaff", partial(plots.plot_scores, week)))
    panels.append(Panel("Load where the target enters", partial(plots.plot_chaff, week)))

    flows = sweep_of(result, "flows")
    setting = first[[*example.keys, "flow", "week"]].drop("volume").to_dict()
    own = flows.where(matching(flows.rows, setting))
    if own.has_chaff and not own.grows and _has_angle(own):
        panels.append(Panel("The target's direction", partial(draw_sweep, own, "volume", "angle_deg")))
    caption += f" A DoS of {mbps(first['size_mbps'])} goes unseen wherever its score stays under the threshold."
    yield Chart("one-flow", caption, panels, shared_legend=False)


def creep_panels(bins: pd.DataFrame, detector: str) -> list[Panel]:
    """A creeping flood and the scores that it causes."""
    return [
        Panel(f"The flood that passes {detector}", partial(plots.draw_creep, bins)),
        Panel(f"What {detector} sees", partial(plots.draw_creep_scores, bins)),
    ]
