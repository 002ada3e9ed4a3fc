"""The result tables of a network scenario, from the rows that its tasks recorded."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from netanom.attacks.schedules import BoilingFrog, poisoned_weeks
from netanom.core.errors import InputError
from netanom.experiment.network.crossings import evasion_costs, size_floors
from netanom.experiment.network.plan import LEAST_UNNOTICED, Plan
from netanom.experiment.study import Tables

DETECTION = ["fnr", "fpr", "alarm_rate", "auc", "stretch_alarm_rate", "stretch_fpr", "unnoticed_mbps"]
"""The metrics that have a `baseline_` twin: the same flows and week with no chaff."""


def network_tables(
    raw: Tables, names: Sequence[Mapping[str, Any]], plans: Sequence[Plan], baselines: Sequence[int], example: int
) -> Tables:
    """`names` holds the columns of each setting that was asked for, and `baselines` the index of its baseline."""
    rows = [raw["flows"]] if "flows" in raw else []
    rows += [floored(raw["creep"], [plan.inputs.mean_link_load for plan in plans])] if "creep" in raw else []
    if not rows or min(table["setting"].min() for table in rows) >= len(names):
        reason = raw["left_out"]["reason"].iloc[0] if "left_out" in raw else "its cells failed"
        raise InputError(f"No target flow could be attacked; for the first, {reason}. Choose other attack.flows.")
    labels = _labels(names, plans)

    def labelled(table: pd.DataFrame) -> pd.DataFrame:
        """Each row's setting and week spelled out, and its flow by name."""
        table = table[table["setting"] < len(names)].reset_index(drop=True)
        if "flow" in table:
            flows = np.empty(len(table), dtype=object)
            for setting, rows in table.groupby("setting").indices.items():
                known = plans[setting].inputs.targets
                flows[rows] = [known[flow].name for flow in table["flow"].to_numpy()[rows].tolist()]
            table["flow"] = pd.array(flows, dtype="str")
        places = labels.index.get_indexer(pd.MultiIndex.from_frame(table[["setting", "week"]]))
        return (
            labels.iloc[places].reset_index(drop=True).join(table.drop(columns=["setting", *labels], errors="ignore"))
        )

    def with_baseline(table: pd.DataFrame, keys: list[str], metrics: list[str]) -> pd.DataFrame:
        clean = table.loc[table["setting"].isin(set(baselines)), ["setting", *keys, *metrics]]
        clean.columns = ["baseline", *keys, *(f"baseline_{metric}" for metric in metrics)]
        table = table[table["setting"] < len(names)].sort_values(["setting", *keys], ignore_index=True)
        table["baseline"] = np.array(baselines)[table["setting"]]
        return table.merge(clean, how="left", on=["baseline", *keys]).drop(columns="baseline")

    flows = pd.concat(rows, ignore_index=True) if len(rows) > 1 else rows[0]
    if all(plan.policy.committee == 1 for plan in plans):
        flows = flows.drop(columns="guaranteed_mbps", errors="ignore")
    flows = with_baseline(flows, ["week", "flow", "repeat"], [metric for metric in DETECTION if metric in flows])
    tables = {"summary": labelled(_summary(flows, plans)), "flows": labelled(flows)}
    if "roc" in raw:
        tables["roc"] = labelled(with_baseline(_roc(raw["roc"]), ["week", "fpr"], ["tpr"]))
    if "left_out" in raw and len(left_out := labelled(raw["left_out"].sort_values(["setting", "flow", "repeat"]))):
        tables["left_out"] = left_out
    if "example" in raw and (raw["example"]["setting"] == example).any():
        scores = ["score", "score_with_dos", "score_threshold"]
        series = with_baseline(raw["example"], ["week", "flow", "bin"], scores)
        series["day"] = 7 * series["bin"] / plans[example].inputs.clock.week
        tables["example"] = labelled(series[series["setting"] == example])

    swept = [column for column in names[0] if column not in ("scheme", "volume", "growth")]
    frog = isinstance(plans[0].schedule, BoilingFrog)
    if "fnr" not in flows:
        return tables
    by_flow, summary = (tables[name].dropna(subset="fnr") for name in ("flows", "summary"))
    if labels["volume"].nunique() > 1 and not frog:
        tables["evasion"] = evasion_costs(by_flow, swept)
        tables |= _map(plans)
    if "size" in names[0] and labels["size_mbps"].nunique() > 1:
        keys = [column for column in labels.loc[:, :"week"] if column not in ("size", "week", "volume" if frog else "")]
        tables["floor"] = size_floors(summary, keys)
    return tables


def _labels(names: Sequence[Mapping[str, Any]], plans: Sequence[Plan]) -> pd.DataFrame:
    """The leading columns of every table, by setting and week of traffic."""
    rows = {}
    for setting, (name, plan) in enumerate(zip(names, plans, strict=False)):
        schedule, growth = plan.schedule, float(plan.schedule.growth)
        for week in plan.tested:
            volume = float(schedule.volume(week))
            row = {"detector": None, "scheme": None, "volume": volume, "growth": growth, **name}
            row |= {"volume": volume, "growth": growth, "week": poisoned_weeks(schedule, week)}
            rows[setting, week] = row | {"size_mbps": float(plan.flood.size)}
    return pd.DataFrame(list(rows.values()), index=pd.MultiIndex.from_tuples(rows))


def floored(creeps: pd.DataFrame, mean_link_loads: Sequence[float]) -> pd.DataFrame:
    """Rows of creeps, with no rate under the least that counts. `mean_link_loads` has an entry for each setting."""
    least = LEAST_UNNOTICED * np.array(mean_link_loads)[creeps["setting"]]
    rates = {name: np.maximum(creeps[name], least) for name in ("unnoticed_mbps", "guaranteed_mbps")}
    return creeps.drop(columns="guaranteed_mbps").assign(**rates)


def _summary(flows: pd.DataFrame, plans: Sequence[Plan]) -> pd.DataFrame:
    """Means over targets; geometric ones for a creep's rates, which are given with the worst target."""
    keys, rates = ["setting", "week"], [name for name in flows if name.endswith(("unnoticed_mbps", "guaranteed_mbps"))]
    means = _means(flows.drop(columns=rates))
    if not rates:
        return means
    logs = flows.dropna(subset="unnoticed_mbps").set_index([*keys, "flow"])[rates].apply(np.log)
    by_target = logs.groupby([*keys, "flow"]).mean(skipna=False)
    creeps = np.exp(by_target.groupby(keys).mean(skipna=False))
    worst = by_target["unnoticed_mbps"].groupby(keys)
    creeps["worst_target"] = [plans[setting].inputs.targets[flow].name for setting, _, flow in worst.idxmax()]
    creeps["worst_target_mbps"] = np.exp(worst.max())
    return means[keys].join(creeps, on=keys).join(means.drop(columns=keys))


def _means(flows: pd.DataFrame) -> pd.DataFrame:
    """Means over targets. `_sd` is the spread between targets, each averaged over repeats first."""
    keys, spread = ["setting", "week"], [name for name in (*DETECTION, "chaff_rejected") if name in flows]
    repeated = flows["repeat"].max() > 0
    by_flow = flows.groupby([*keys, "flow"], as_index=False).mean() if repeated else flows
    grouped = by_flow.drop(columns=["flow", "repeat"]).groupby(keys)
    means = grouped.mean()
    parts = [means[spread], grouped[spread].std().fillna(0).add_suffix("_sd"), grouped.size().rename("n")]
    if repeated:
        by_repeat = flows.groupby([*keys, "repeat"])[spread].mean().groupby(keys)
        parts += [by_repeat.std().fillna(0).add_suffix("_sd_repeats"), by_repeat.size().rename("repeats")]
    return pd.concat([*parts, means.drop(columns=spread)], axis=1).reset_index()


def _roc(parts: pd.DataFrame) -> pd.DataFrame:
    sums = parts.groupby(["setting", "week", "fpr"]).sum()
    tpr = sums["total"] / sums["n"]
    variance = (sums["squares"] - sums["n"] * tpr**2).clip(lower=0) / (sums["n"] - 1).clip(lower=1)
    return pd.DataFrame({"tpr": tpr, "tpr_sd": np.sqrt(variance), "n": sums["n"]}).reset_index()


def _map(plans: Sequence[Plan]) -> Tables:
    """What it takes to draw the topology, where all settings have the same one."""
    routing = plans[0].inputs.routing
    if (graph := routing.graph) is None or any(own.routing.links != routing.links for own in {p.inputs for p in plans}):
        return {}
    places = [(node, data.get("longitude"), data.get("latitude")) for node, data in graph.nodes(data=True)]
    nodes = pd.DataFrame(places, columns=["node", "longitude", "latitude"])
    return {
        "nodes": nodes.astype({"longitude": float, "latitude": float}),
        "links": pd.DataFrame(list(graph.edges), columns=["source", "target"]),
    }
