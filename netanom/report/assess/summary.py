"""The headline and the table of an assessment: which detector to use, why, and the command that runs it.

An *assessment* is a run of `netanom assess`. It ranks detectors by the *unnoticed rate*: the mean Mbit/s of a flood
that *creeps*, which means that in each bin it sends as much as raises no alarm. A *campaign* is a number of poisoned
weeks before that flood, and a *span* is one stretch of consecutive weeks on which the whole test is made.
"""

import shlex
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.network.conditions import network_name
from netanom.report.scenario import as_assignments, flattened
from netanom.report.sweeps import UNNOTICED
from netanom.report.tables import Summary, Table
from netanom.report.words import class_names, exact_percent, mbps, rounded

_TITLE = "The flood that passes unnoticed, in Mbit/s, by weeks of poisoning"

_NEAR_LIMIT = 0.9
"""A rate above this share of what the attacker may send says more about that limit than about the detector."""

_DETECT_OPTIONS = {
    "traffic.unit": "--unit",
    "traffic.bin": "--bin",
    "detector.name": "--detector",
    "network.topology": "--topology",
}
"""The keys for which `netanom detect` has an option. It takes the others with `--set`."""

_KEYS_NOT_FOR_DETECT = ("network.capacity", "traffic.source", "traffic.drift", "traffic.timeout")
"""Keys that every assessment records, and that say nothing about how its input is read."""


def summarise(result: Result) -> Summary:
    """What the report of an assessment says."""
    conditions = result.record["conditions"]
    ranking = result["ranking"]
    rows = _overall(result).set_index("detector")
    headings = {}
    # The table has a row for each detector. Add a column for each length of campaign, with the ends of its interval.
    for weeks, campaign in ranking.set_index("detector").groupby("weeks"):
        column = f"weeks_{weeks}_mbps"
        rows[[column, f"{column}_low", f"{column}_high"]] = campaign[[UNNOTICED, "low", "high"]]
        headings[column] = counted(int(str(weeks)), "week") if weeks else "No chaff"
    headings[UNNOTICED] = "Mean with chaff"
    if len(rows) > 1:
        headings["ratio"] = "Ratio to first"
    rows = rows.reset_index()

    caveats = []
    if ranking[UNNOTICED].max() > _NEAR_LIMIT * conditions["size_mbps"]:
        caveats.append("Some rates are close to the most that the attacker may send, so larger floods may pass too.")
    if "overall" not in result:
        caveats.append("This assessment tested its longer campaigns on a later week, so compare within a column only.")
    longest = counted(ranking["weeks"].max(), "week")
    return Summary(
        headline=[_headline(rows, conditions["traffic"], conditions["size_mbps"])],
        table=Table("short", _TITLE, rows, ["detector"], headings, _table_note(result)),
        metric=UNNOTICED,
        deciding_row=rows.iloc[0],
        basis={
            "targets": counted(conditions["targets"], "target"),
            "traffic": f"{conditions['traffic']} on {network_name(result)}",
            "alarm rates": exact_percent(conditions["alarm_rate"]),
            "campaigns": f"{exact_percent(conditions['volume'])} chaff for up to {longest}",
        },
        caveats=caveats,
        command=_detect_command(result, rows["detector"][0]),
    )


def _overall(result: Result) -> pd.DataFrame:
    """Each detector's mean rate over the campaigns and its ratio to the first detector's, the best first."""
    if "overall" in result:
        return result["overall"].rename(columns={"low": f"{UNNOTICED}_low", "high": f"{UNNOTICED}_high"})
    # Earlier run folders lack that table. Its means follow from the ranking, but its intervals do not.
    poisoned = result["ranking"].query("weeks > 0").set_index("detector")[UNNOTICED]
    mean_logs = np.log(poisoned).groupby("detector", sort=False).mean()
    rates = np.exp(mean_logs)
    return pd.DataFrame({UNNOTICED: rates, "ratio": rates / rates.iloc[0]}).reset_index()


def _headline(rows: pd.DataFrame, traffic: str, max_rate: float) -> str:
    """The sentence that names the best detector, and says how sure its lead is.

    Args:
        rows: A row for each detector, the best first.
        traffic: What the traffic is called in the sentence.
        max_rate: The most that the attacker may send, in Mbit/s.
    """
    best = rows.iloc[0]
    if len(rows) == 1:
        return f"On {traffic}, a poisoned {best['detector']} lets a flood of {mbps(best[UNNOTICED])} pass unnoticed."
    if best[UNNOTICED] > _NEAR_LIMIT * max_rate:
        return (
            f"None of these detectors withstands poisoning on {traffic}: even {best['detector']} lets a mean of "
            f"{mbps(best[UNNOTICED])} pass unnoticed, which is nearly all that the attacker may send."
        )
    second = rows.iloc[1]
    runner_up = f"{second['detector']} lets {rounded(second['ratio'])} times as much pass"
    least_ratio = second.get("ratio_low", np.nan)
    if pd.isna(least_ratio):
        runner_up += ", with no interval to confirm that lead"
    elif least_ratio <= 1:
        runner_up += ", a lead that could be chance"
    return (
        f"Use {best['detector']}: when poisoned, it lets the smallest flood pass unnoticed on {traffic}, "
        f"a mean of {mbps(best[UNNOTICED])}, while {runner_up}."
    )


def _table_note(result: Result) -> str:
    """The note under the table, which says what was held equal for all detectors."""
    conditions = result.record["conditions"]
    attacks = counted(len(conditions["attacks"]), "attack")
    targets = counted(conditions["targets"], "target")
    spans = counted(conditions["spans"], "span")
    return (
        f"Rates are in Mbit/s, and lower is better. Floods creep for {conditions['duration_hours']:g} hours, "
        f"and poisoned weeks carry {exact_percent(conditions['volume'])} chaff. "
        f"Every detector is set to an alarm rate of {exact_percent(conditions['alarm_rate'])}, "
        f"and each target counts with the worst of {attacks}. "
        f"The rates are geometric means over {targets} and {spans} of {conditions['traffic']} on "
        f"{network_name(result)}, whose links carry a mean of {mbps(conditions['mean_link_load_mbps'])}. "
        f"The attacker may send at most {mbps(conditions['size_mbps'])}."
    )


def _detect_command(result: Result, shown_name: str) -> str:
    """The command that runs a detector as it was assessed; empty for one that was a Python object."""
    scenario = result.record["scenario"]
    conditions = result.record["conditions"]
    detector_keys = conditions.get("detector_keys", {})
    # The table shows a plug-in by its class alone, so find the full name under which its keys were recorded.
    shown_names = class_names(detector_keys)
    full_name = next((name for name in detector_keys if shown_names.get(name, name) == shown_name), None)
    if full_name is None:
        return ""

    # Start from the scenario's values of the keys that this detector has, and put its own values over them.
    own_keys = detector_keys[full_name]
    detector = {key: value for key, value in scenario["detector"].items() if key in own_keys}
    detector |= {key: value for key, value in own_keys.items() if value is not None}
    if detector["name"] not in np.ravel(scenario["detector"]["name"]):
        return ""
    window_days = conditions["windows_days"][full_name]
    retraining = {"window": f"{window_days:g}d", **scenario["retraining"]}
    keys = _input_keys(scenario) | flattened({"detector": detector, "retraining": retraining})

    words = ["netanom", "detect", *np.ravel(keys.pop("traffic.files", []))]
    for key, option in _DETECT_OPTIONS.items():
        if key in keys:
            words += [option, str(keys.pop(key))]
    return shlex.join([*words, *as_assignments(keys)])


def _input_keys(scenario: dict[str, Any]) -> dict[str, Any]:
    """The keys that `detect` needs to read the network and the traffic as the assessment did."""
    traffic = scenario["traffic"]
    sources = [source for key in ("files", "dataset", "prometheus") for source in np.ravel(traffic.get(key) or [])]
    if not sources or any(_is_object(source) for source in sources):
        traffic = {"files": "TRAFFIC.csv"}
    keys = flattened({"network": scenario["network"], "traffic": traffic})
    given = {key: value for key, value in keys.items() if value and not _is_object(value)}
    return {key: value for key, value in given.items() if key not in _KEYS_NOT_FOR_DETECT}


def _is_object(value: Any) -> bool:
    """Whether a recorded value stands for an object from Python, which no command can name."""
    return str(value).startswith("<")
