"""The figures of one attack in detail, on the target that `evaluation.example` names.

They are drawn from the tables `example`, with a row for each bin, and `example_weeks`, with a row for each week. A PCA
detector learns a *normal subspace* of link loads, and scores a bin by its squared distance from it. The *angle* is that
between this subspace and the target's direction. A *creeping* flood sends as much in each bin as raises no alarm.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from netanom.experiment.store.result import Result
from netanom.report.charts import Chart, Panel
from netanom.report.curves import draw_sweep
from netanom.report.network import conditions, plots
from netanom.report.network.panels import shared_values
from netanom.report.sweeps import NETWORK_KEYS, Sweep, matching, sweep_of
from netanom.report.words import mbps


def angle_chart(weeks: pd.DataFrame) -> Iterator[Chart]:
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
    """Whether the rows have an angle. Detectors without a normal subspace have none, nor do earlier run folders."""
    return "angle_deg" in sweep.rows and bool(sweep.rows["angle_deg"].notna().any())


def example_chart(result: Result) -> Iterator[Chart]:
    """One target bin by bin.

    A creeping flood is drawn with the scores that it causes. For any other DoS, the panels show the scores of the model
    without and with chaff, and the chaff itself.
    """
    week = result["example"]
    example = sweep_of(result, "example")
    first = week.iloc[0]
    caption = f"The target {first['flow']} in one setting: {shared_values(example)}, trained on week {first['week']}."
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

    # The example's target and setting at every volume of the run, to show how more chaff changes the angle.
    flows = sweep_of(result, "flows")
    fixed_keys = [key for key in (*example.keys, "flow", "week") if key != "volume"]
    setting = first[fixed_keys].to_dict()
    by_volume = flows.where(matching(flows.rows, setting))
    if by_volume.has_chaff and not by_volume.grows and _has_angle(by_volume):
        panels.append(Panel("The target's direction", partial(draw_sweep, by_volume, "volume", "angle_deg")))
    caption += f" A DoS of {mbps(first['size_mbps'])} goes unseen wherever its score stays under the threshold."
    yield Chart("one-flow", caption, panels, shared_legend=False)


def creep_panels(bins: pd.DataFrame, detector: str) -> list[Panel]:
    """A creeping flood and the scores that it causes."""
    return [
        Panel(f"The flood that passes {detector}", partial(plots.draw_creep, bins)),
        Panel(f"What {detector} sees", partial(plots.draw_creep_scores, bins)),
    ]
