"""The circumstances of a network run, read from its scenario: the traffic, the floods and the link failures.

The summary and the figures take their wording and their choice of rows from here. A run tests with one of two kinds of
flood. A *sudden* one, or DoS, has a set size, and is measured by the FNR: the share that the detector misses. A
*creeping* one sends as much as raises no alarm, and is measured by that *unnoticed rate* in Mbit/s. A `Sweep` is rows
of a result table, with the *keys*, or columns, that name their settings.
"""

import math
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.errors import listing
from netanom.core.units import WEEK_SECONDS, parse_duration
from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.sweeps import NETWORK_KEYS, UNNOTICED, Sweep, sweep_of, varying
from netanom.report.words import exact_percent, mbps

# For each value of `attack.volume_of`, the load of which the volume of chaff is a share.
_VOLUME_BASES = {"path": "the target's links", "ingress": "the target's first link", "flow": "the target itself"}

_CAVEATS = {
    "chaff_cut": "Full links cut some of the chaff",
    "over_capacity": "The chaff that was asked for would take a link past its capacity",
    "flood_cut": "Full links, not the detector, stop some of the floods",
    "model_kept": "At times too few bins were left to train on, so the old model stayed",
}
"""What it means if a column of the summary is not zero throughout."""

_SPENT_SHARE = 0.95
"""A scheme that delivers less than this share of its budget gets a caveat."""


@dataclass(frozen=True)
class ReportedFailure:
    """A link failure, and the weeks that it touches, numbered as in the tables."""

    sentence: str
    first_week: int
    last_week: int


def sweeps_by_flood(result: Result, table: str = "flows") -> list[Sweep]:
    """A table's rows of sudden floods, which have an FNR, and those of creeping ones, where there are any."""
    sweep = sweep_of(result, table)
    parts = [sweep.where(sweep.rows[metric].notna()) for metric in ("fnr", UNNOTICED) if metric in sweep.rows]
    return [part for part in parts if len(part.rows)]


def largest_size(sweep: Sweep) -> Sweep:
    """Where DoS sizes are swept, the rows of the largest."""
    if "size" not in sweep.keys:
        return sweep
    row_of_largest = sweep.rows["size_mbps"].idxmax()
    as_typed = sweep.rows["size"]
    return sweep.where(as_typed == as_typed[row_of_largest])


def swept_in(result: Result, section: str) -> list[str]:
    """The columns of the keys that a section of the scenario, such as [attack], sweeps, in the order of the sweep."""
    columns = []
    for key, value in result.record["scenario"].get(section, {}).items():
        if f"{section}_{key}" in result.swept:  # The column has this longer name if another has the key's own.
            columns.append(f"{section}_{key}")
        elif isinstance(value, list):
            columns.append(key)
    return [column for column in result.swept if column in columns]


def attack_options(result: Result) -> list[str]:
    """The swept keys that the attacker chooses along with the scheme, such as `duty`."""
    # The other keys of [attack] set the conditions of the test, so the worst of their values is no stronger attack.
    others = (*NETWORK_KEYS, "flows", "clean_weeks", "volume_of")
    return [key for key in swept_in(result, "attack") if key not in others]


def describe_floods(result: Result, sweep: Sweep) -> str:
    """What some rows were tested with, such as "DoS attacks of 213 Mbit/s"."""
    sizes = sweep.rows["size_mbps"]
    size = mbps(sizes.min())
    if mbps(sizes.max()) != size:
        size += f" to {mbps(sizes.max())}"
    if sweep.metric == UNNOTICED:
        return f"creeping floods of at most {size}"
    anomaly = result.record["scenario"]["anomaly"] | sweep.rows.iloc[0].to_dict()
    if varying(sweep.rows, ["run", "shape", "duration"]) or not lasts_several_bins(sweep.rows):
        return f"DoS attacks of {size}"
    if anomaly["shape"] == "ramp":
        return f"DoS attacks that climb to {size} in {anomaly.get('duration', '1h')}"
    return f"DoS attacks of {size} that last {anomaly.get('duration', '1h')}"


def lasts_several_bins(rows: pd.DataFrame) -> bool:
    """Whether the DoS of some rows is longer than a bin, and so has several chances to meet a false alarm."""
    # A stretch is a period as long as the DoS. It holds an alarm more often than a bin does only if it is longer.
    return "stretch_alarm_rate" in rows and bool((rows["stretch_alarm_rate"] > rows["alarm_rate"]).any())


def traffic_kind(result: Result) -> str:
    """Such as "synthetic traffic", which a reader must not take for measured."""
    sources = np.ravel(result.record["scenario"]["traffic"]["source"])
    return " or ".join(sources).replace("replay", "measured") + " traffic"


def network_name(result: Result) -> str:
    """The name of the topology, or of the routing matrix's file."""
    network = result.record["scenario"]["network"]
    names = np.ravel(network.get("topology") or network["routing"])
    # A record has a Python object as text in angle brackets.
    if names[0].startswith("<"):
        return "a network given from Python"
    return listing(PurePath(name).name for name in names)


def table_note(result: Result) -> str:
    """What the rates of a run are means of, and what they assume of the attacker and the defender."""
    scenario = result.record["scenario"]
    samples = counted(result.summary["n"].max(), "target")
    repeats = np.max(scenario["repeats"])
    if repeats > 1:
        samples += f" and {repeats} repeats"
    sentences = [f"The rates come from {samples}, with {traffic_kind(result)} on {network_name(result)}."]

    alarm_rate = scenario.get("evaluation", {}).get("alarm_rate")
    if alarm_rate:
        rates = " or ".join(exact_percent(rate) for rate in np.ravel(alarm_rate))
        sentences.append(f"Each model's threshold is set to flag {rates} of its test week's clean bins.")
    if result.summary["volume"].any():
        sentences += _chaff_conditions(scenario["attack"])
    return " ".join(sentences)


def _chaff_conditions(attack: dict[str, Any]) -> list[str]:
    """Sentences on how the chaff was measured and sent, from the scenario's [attack] table."""
    bases = " or ".join(_VOLUME_BASES[base] for base in np.ravel(attack.get("volume_of") or "path"))
    sentences = [f"Chaff is given as a share of the mean load of {bases}."]
    if attack.get("quiet") is True:
        sentences.append("It is cut to what raises no alarm.")
    if attack.get("during_test") is True:
        sentences.append("It goes on in the test week, so the alarm rates count bins that carry it.")
    return sentences


def caveats(result: Result) -> list[str]:
    """Where the run did not do quite what its scenario says, each with the place that has the numbers."""
    summary = result.summary
    sentences = [
        f"{meaning}: see {column} in summary.csv."
        for column, meaning in _CAVEATS.items()
        if column in summary and summary[column].any()
    ]
    sent = summary.groupby("scheme", sort=False)[["chaff_mbps", "budget_mbps"]].sum()
    under_budget = sent.index[sent["chaff_mbps"] < _SPENT_SHARE * sent["budget_mbps"]]
    if len(under_budget):
        sentences.append(f"Less chaff arrives from {listing(under_budget)} than its volume allows: see summary.csv.")
    if UNNOTICED in summary and (summary[UNNOTICED] > 0.9 * summary["size_mbps"]).any():
        sentences.append("Nearly all that the attacker may send passes, so a larger anomaly.size may pass too.")
    if "left_out" in result:
        sentences.append("Some targets could not be attacked, and count in no mean: left_out.csv says why.")
    return sentences


def link_failures(result: Result) -> list[ReportedFailure]:
    """The link failures of a run. Where `clean_weeks` is swept, its lowest value numbers the weeks."""
    scenario = result.record["scenario"]
    weeks = result.summary["week"]
    clean_weeks = np.min(scenario["attack"].get("clean_weeks", 0))
    if weeks.min() == 0:  # Boiling Frog's week 0 is clean.
        clean_weeks = max(clean_weeks, 1)

    events = scenario["network"].get("events", [])
    failures = []
    for event in np.ravel(events):
        # In weeks from the start of the attack, whose first week the tables call week 1.
        start = parse_duration(event["at"]) / WEEK_SECONDS - clean_weeks
        first_week = math.floor(start) + 1
        when = f"in week {first_week}" if first_week >= weeks.min() else "in a clean week before the attack"
        last_week = weeks.max() + 1
        ending = "stays down"
        if event.get("duration"):
            end = start + parse_duration(event["duration"]) / WEEK_SECONDS
            last_week = min(last_week, math.ceil(end))
            ending = f"is back after {event['duration']}"
        link = " and ".join(str(node) for node in event["down"])
        failures.append(ReportedFailure(f"The link between {link} fails {when}, and {ending}.", first_week, last_week))
    return failures
