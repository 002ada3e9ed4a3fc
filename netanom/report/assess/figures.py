"""The figures of an assessment: the unnoticed rate against poisoning and against the alarm rate, and one attack.

An *assessment* is a run of `netanom assess`. The *unnoticed rate* is the mean Mbit/s of a flood that in each bin sends
as much as raises no alarm. The *alarm rate* is the share of clean bins that a detector flags.
"""

from collections.abc import Iterator
from functools import partial

from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.charts import Chart, Panel
from netanom.report.curves import MAX_LINES, draw_sweep
from netanom.report.network.example import creep_panels
from netanom.report.sweeps import UNNOTICED, Sweep, groups, sweep_of
from netanom.report.words import describe

_EXAMPLE_DETECTORS = 2
"""The flood is drawn for the best detectors only."""


def figures(result: Result) -> Iterator[Chart]:
    """The charts of an assessment."""
    caption = "The flood that passes each detector unnoticed, with each target under its worst attack. Lower is better."
    yield _chart("unnoticed-over-weeks", caption, sweep_of(result, "ranking"), "weeks")
    caption = "What more alarms buy: the flood that passes unnoticed without chaff."
    yield _chart("unnoticed-against-alarm-rate", caption, sweep_of(result, "alarm_rates"), "alarm_rate")

    if "example" in result:
        panels = []
        cases = []
        for setting, bins in groups(result["example"], ["detector"])[:_EXAMPLE_DETECTORS]:
            first = bins.iloc[0]
            attack = f"{first['attack']} for {counted(first['weeks'], 'week')}"
            cases.append(f"against {setting['detector']} on {first['target']}, after {attack}")
            panels += creep_panels(bins, setting["detector"])
        caption = f"One flood bin by bin: {'; and '.join(cases)}. The attacker sends as much as raises no new alarm."
        yield Chart("one-attack", caption, panels)


def _chart(name: str, caption: str, sweep: Sweep, x: str) -> Chart:
    """A line for each detector. A comparison with too many lines gets a panel for each detector."""
    too_many = "run" in sweep.keys and len(groups(sweep.rows, ["run", "detector"])) > MAX_LINES
    panels = [
        Panel(describe(setting), partial(draw_sweep, Sweep(rows, sweep.keys), x, UNNOTICED))
        for setting, rows in groups(sweep.rows, ["detector"] if too_many else [])
    ]
    if sweep.rows["low"].notna().any():
        caption += " Bars are 95% intervals over weeks and targets, and may run off the panel."
    return Chart(name, caption, panels, height=2.6)
