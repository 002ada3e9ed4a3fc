"""The headline and the table of an assessment: which detector to use, why, and the command that runs it."""

import shlex
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.network.conditions import network_name
from netanom.report.scenario import as_assignments
from netanom.report.sweeps import UNNOTICED
from netanom.report.tables import Summary, Table
from netanom.report.words import class_names, exact_percent, mbps, rounded

_TITLE = "The flood that passes unnoticed, in Mbit/s, by weeks of poisoning"

_NEAR_LIMIT = 0.9
"""A rate above this share of what the attacker may send says more about that limit than about the detector."""


def summarise(result: Result) -> Summary:
    """What the report of an assessment says."""
    held = result.record["conditions"]
    ranking = result["ranking"]
    rows = _overall(result).set_index("detector")
    headings = {}
    for weeks, campaign in ranking.set_index("detector").groupby("weeks"):
        column = f"weeks_{weeks}_mbps"
        rows[[column, f"{column}_low", f"{column}_high"]] = campaign[[UNNOTICED, "low", "high"]]
        headings[column] = counted(int(str(weeks)), "week") if weeks else "No chaff"
    headings[UNNOTICED] = "Mean if poisoned"
    if len(rows) > 1:
        headings["ratio"] = "Ratio to first"
    rows = rows.reset_index()

    caveats = []
    if ranking[UNNOTICED].max() > _NEAR_LIMIT * held["size_mbps"]:
        caveats.append("Some rates are close to the most that the attacker may send, so larger floods may pass too.")
    if "overall" not in result:
        caveats.append("This assessment tested its longer campaigns on a later week, so compare within a column only.")
    return Summary(
        headline=[_headline(rows, held["traffic"])],
        table=Table("short", _TITLE, rows, ["detector"], headings, _conditions(result)),
        metric=UNNOTICED,
        deciding_row=rows.iloc[0],
        basis={
            "targets": counted(held["targets"], "target"),
            "traffic": f"{held['traffic']} on {network_name(result)}",
            "alarm rates": exact_percent(held["alarm_rate"]),
            "campaigns": f"{exact_percent(held['volume'])} chaff for up to {counted(ranking['weeks'].max(), 'week')}",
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
    rates = np.exp(np.log(poisoned).groupby("detector", sort=False).mean())
    return pd.DataFrame({UNNOTICED: rates, "ratio": rates / rates.iloc[0]}).reset_index()


def _headline(rows: pd.DataFrame, traffic: str) -> str:
    best = rows.iloc[0]
    if len(rows) == 1:
        return f"On {traffic}, a poisoned {best['detector']} lets a flood of {mbps(best[UNNOTICED])} pass unnoticed."
    second = rows.iloc[1]
    lead = f"{second['detector']} lets {rounded(second['ratio'])} times as much pass"
    least_ratio = second.get("ratio_low", np.nan)
    if pd.isna(least_ratio):
        lead += ", with no interval to confirm that lead"
    elif least_ratio <= 1:
        lead += ", a lead that could be chance"
    return (
        f"Use {best['detector']}: when poisoned, it lets the smallest flood pass unnoticed on {traffic}, "
        f"a mean of {mbps(best[UNNOTICED])}, while {lead}."
    )


def _conditions(result: Result) -> str:
    held = result.record["conditions"]
    return (
        f"Rates are in Mbit/s, and lower is better. Floods creep for {held['duration_hours']:g} hours, and poisoned "
        f"weeks carry {exact_percent(held['volume'])} chaff. Every detector is set to an alarm rate "
        f"of {exact_percent(held['alarm_rate'])}, and each target counts with the worst of "
        f"{counted(len(held['attacks']), 'attack')}. The rates are geometric means over "
        f"{counted(held['targets'], 'target')} and {counted(held['spans'], 'span')} of {held['traffic']} on "
        f"{network_name(result)}, whose links carry a mean of {mbps(held['mean_link_load_mbps'])}. "
        f"The attacker may send at most {mbps(held['size_mbps'])}."
    )


def _traffic_arguments(traffic: dict[str, Any]) -> list[str]:
    """The assessed files as arguments of `detect`; a placeholder where the traffic came from elsewhere."""
    files = [str(file) for file in np.ravel(traffic["files"])]
    if not files or files[0].startswith("<"):
        return ["TRAFFIC.csv"]
    for key in ("unit", "bin"):
        if traffic.get(key):
            files += [f"--{key}", str(traffic[key])]
    return files


def _detect_command(result: Result, shown_name: str) -> str:
    """The command that runs a detector as it was assessed; empty for one that was a Python object."""
    scenario = result.record["scenario"]
    names = np.ravel(scenario["detector"]["name"]).tolist()
    by_shown_name = {class_names(names).get(name, name): name for name in names}
    if shown_name not in by_shown_name:
        return ""
    name = by_shown_name[shown_name]

    own_keys = result.record["defaults"].get(name, {})
    keys = {f"detector.{key}": value for key, value in scenario["detector"].items() if key in own_keys}
    window_days = result.record["conditions"].get("windows_days", {}).get(name)
    if window_days:
        keys["retraining.window"] = f"{window_days:g}d"
    keys |= {f"retraining.{key}": value for key, value in scenario["retraining"].items()}

    words = ["netanom", "detect", *_traffic_arguments(scenario["traffic"]), "--detector", name]
    topology = scenario["network"].get("topology") or scenario["network"]["routing"]
    if not topology.startswith("<"):
        words += ["--topology", topology]
    return shlex.join([*words, *as_assignments(keys)])
