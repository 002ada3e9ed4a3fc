"""The result tables of a network scenario, from the rows that its tasks recorded. docs/run-folder.md lists them.

A *setting* is one combination of the swept values, and its *baseline* is the same without chaff. Recorded rows give
settings and targets as numbers, in the columns `setting` and `flow`. A *creep* is a flood that sends as much as stays
unflagged, so it is measured in Mbit/s and not by a miss rate.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from netanom.attacks.schedules import WeekLong, poisoned_weeks
from netanom.core.errors import InputError
from netanom.experiment.network.crossings import evasion_costs, size_floors
from netanom.experiment.network.plan import MIN_UNNOTICED_SHARE, SettingPlan
from netanom.experiment.network.recorder import SCORES
from netanom.experiment.study import Setting, Tables
from netanom.network.targets import Target

DETECTION = ["fnr", "fpr", "alarm_rate", "auc", "stretch_alarm_rate", "stretch_fpr", "unnoticed_mbps", "angle_deg"]
"""The metrics that also get a `baseline_` column, for the same target and week with no chaff."""

_SETTING_AND_WEEK = ["setting", "week"]
_CREEP_RATES = ("unnoticed_mbps", "guaranteed_mbps")


def setting_columns(setting: Setting) -> list[str]:
    """The columns that name a setting, with which every table begins."""
    return list(dict.fromkeys(["detector", "scheme", "volume", "growth", *setting.swept]))


class ResultTables:
    """Joins recorded rows to their baselines, takes means, and spells out the settings, weeks and targets.

    Args:
        settings: Those of the sweep.
        plans: Their plans, followed by those of the baselines that were added.
        baselines: For each setting, the index of its baseline.
        example: The index of the setting that the figures of one attack show.
        example_target: The target that they show.
    """

    def __init__(
        self,
        settings: Sequence[Setting],
        plans: Sequence[SettingPlan],
        baselines: Sequence[int],
        example: int,
        example_target: Target,
    ) -> None:
        self.settings = settings
        self.plans = plans
        self.baselines = np.array(baselines)
        self.example = example
        self.example_target = example_target
        self.names = _leading_columns(settings, plans)
        # `names` has a row for each setting and tested week, in that order.
        tested = [plan.tested_weeks for plan in plans[: len(settings)]]
        row_counts = np.array([len(weeks) for weeks in tested])
        self._first_rows = np.cumsum(row_counts) - row_counts
        self._first_weeks = np.array([weeks.start for weeks in tested])

    def build(self, recorded: Tables) -> Tables:
        """Make the tables of the run folder from those of `Recorder`."""
        flows = self._with_baseline(self._flows(recorded), ["week", "flow", "repeat"], DETECTION)
        tables = {"summary": self._with_names(self._summary(flows)), "flows": self._with_names(flows)}
        if "roc" in recorded:
            roc = self._with_baseline(_mean_roc(recorded["roc"]), ["week", "fpr"], ["tpr"])
            tables["roc"] = self._with_names(roc)
        if "left_out" in recorded:
            tables["left_out"] = self._with_names(recorded["left_out"].sort_values(["setting", "flow", "repeat"]))
        tables |= self._examples(recorded)
        if "fnr" in flows:
            tables |= self._crossings(tables["flows"].dropna(subset="fnr"), tables["summary"].dropna(subset="fnr"))
        return {name: table for name, table in tables.items() if len(table)}

    def _flows(self, recorded: Tables) -> pd.DataFrame:
        """The rows of all targets and floods, without the metrics that no detector of the run has."""
        parts = []
        if "flows" in recorded:
            parts.append(recorded["flows"])
        if "creep" in recorded:
            parts.append(self._with_least_rate(recorded["creep"]))
        if not any((part["setting"] < len(self.settings)).any() for part in parts):
            reason = recorded["left_out"]["reason"].iloc[0] if "left_out" in recorded else "its cells failed"
            raise InputError(f"No target flow could be attacked; for the first, {reason}. Choose other attack.flows.")
        flows = pd.concat(parts, ignore_index=True)
        if flows["angle_deg"].isna().all():
            flows = flows.drop(columns="angle_deg")
        if all(plan.policy.committee == 1 for plan in self.plans):
            flows = flows.drop(columns="guaranteed_mbps", errors="ignore")
        return flows

    def _with_least_rate(self, creeps: pd.DataFrame) -> pd.DataFrame:
        """Rows of creeps, with each rate at least a small share of the mean link load, so that it has a logarithm."""
        mean_link_loads = np.array([plan.inputs.mean_link_load for plan in self.plans])
        least = MIN_UNNOTICED_SHARE * mean_link_loads[creeps["setting"]]
        return creeps.assign(**{name: np.maximum(creeps[name], least) for name in _CREEP_RATES})

    def _with_baseline(self, table: pd.DataFrame, keys: list[str], metrics: list[str]) -> pd.DataFrame:
        """The rows of the sweep's own settings, each with the `metrics` of its baseline at equal `keys`."""
        metrics = [metric for metric in metrics if metric in table]
        clean = table.loc[table["setting"].isin(self.baselines), ["setting", *keys, *metrics]]
        clean.columns = ["baseline", *keys, *(f"baseline_{metric}" for metric in metrics)]
        swept = table[table["setting"] < len(self.settings)].sort_values(["setting", *keys], ignore_index=True)
        swept["baseline"] = self.baselines[swept["setting"]]
        return swept.merge(clean, how="left", on=["baseline", *keys]).drop(columns="baseline")

    def _with_names(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of the sweep's own settings, with their setting, week and target spelled out."""
        table = table[table["setting"] < len(self.settings)].reset_index(drop=True)
        if "flow" in table:
            table["flow"] = self._target_names(table["setting"], table["flow"])
        settings = table["setting"].to_numpy()
        rows = self._first_rows[settings] + table["week"].to_numpy() - self._first_weeks[settings]
        names = self.names.take(rows).reset_index(drop=True)
        values = table.drop(columns=["setting", *names.columns], errors="ignore")
        return pd.concat([names, values], axis=1)

    def _target_names(self, settings: pd.Series, numbers: pd.Series) -> pd.api.extensions.ExtensionArray:
        names = np.empty(len(numbers), dtype=object)
        for setting, rows in numbers.groupby(settings).indices.items():
            targets = [*self.plans[setting].inputs.targets, self.example_target]
            names[rows] = [targets[number].name for number in numbers.to_numpy()[rows].tolist()]
        return pd.array(names, dtype="str")

    def _summary(self, flows: pd.DataFrame) -> pd.DataFrame:
        """Means over targets. A creep's rates get geometric means, and come with the worst target."""
        rates = [name for name in flows if name.endswith(_CREEP_RATES)]
        means = _means(flows.drop(columns=rates))
        if not rates:
            return means.reset_index()

        creep_rows = flows.dropna(subset="unnoticed_mbps").set_index([*_SETTING_AND_WEEK, "flow"])
        logs = np.log(creep_rows[rates])
        by_target = logs.groupby([*_SETTING_AND_WEEK, "flow"]).mean(skipna=False)
        creeps = np.exp(by_target.groupby(_SETTING_AND_WEEK).mean(skipna=False))
        unnoticed = by_target["unnoticed_mbps"].groupby(_SETTING_AND_WEEK)
        worst = unnoticed.idxmax()  # Each is a tuple (setting, week, flow).
        creeps["worst_target"] = [self.plans[setting].inputs.targets[flow].name for setting, _, flow in worst]
        creeps["worst_target_mbps"] = np.exp(unnoticed.max())
        return creeps.join(means, how="right").reset_index()

    def _examples(self, recorded: Tables) -> Tables:
        """The example target bin by bin, and week by week."""
        tables = {}
        for name, key in {"example": "bin", "example_weeks": "week"}.items():
            if name in recorded:
                table = recorded[name].dropna(axis="columns", how="all")
                attacked = table[table["setting"] == self.example]
                clean = table[table["setting"] == self.baselines[self.example]].set_index(key)
                baseline_columns = clean.filter(DETECTION + SCORES).add_prefix("baseline_")
                tables[name] = self._with_names(attacked.join(baseline_columns, on=key))
        if "example" in tables:
            tables["example"]["day"] = 7 * tables["example"]["bin"] / self.plans[self.example].inputs.clock.week
        return tables

    def _crossings(self, flows: pd.DataFrame, summary: pd.DataFrame) -> Tables:
        """The cost of evasion if volumes are swept, and the smallest DoS that is caught if sizes are."""
        tables = {}
        columns = setting_columns(self.settings[0])
        is_week_long = isinstance(self.plans[0].schedule, WeekLong)
        if is_week_long and self.names["volume"].nunique() > 1:
            keys = [column for column in columns if column not in ("scheme", "volume", "growth")]
            tables["evasion"] = evasion_costs(flows, keys)
            tables |= self._topology_tables()
        if "size" in columns and self.names["size_mbps"].nunique() > 1:
            columns.remove("size")
            if not is_week_long:
                columns.remove("volume")  # It changes from week to week.
            tables["floor"] = size_floors(summary, columns)
        return tables

    def _topology_tables(self) -> Tables:
        """The nodes and links that it takes to draw the topology, where all settings have the same one."""
        routing = self.plans[0].inputs.routing
        all_inputs = {plan.inputs for plan in self.plans}
        if routing.graph is None or any(inputs.routing.links != routing.links for inputs in all_inputs):
            return {}
        places = [(node, data.get("longitude"), data.get("latitude")) for node, data in routing.graph.nodes(data=True)]
        nodes = pd.DataFrame(places, columns=["node", "longitude", "latitude"])
        return {
            "nodes": nodes.astype({"longitude": float, "latitude": float}),
            "links": pd.DataFrame(list(routing.graph.edges), columns=["source", "target"]),
        }


def _leading_columns(settings: Sequence[Setting], plans: Sequence[SettingPlan]) -> pd.DataFrame:
    """The leading columns of every table, with a row for each setting and tested week."""
    rows = []
    for index, setting in enumerate(settings):
        plan = plans[index]
        names = {"detector": setting.config.detector.label, "scheme": setting.config.attack.label, **setting.swept}
        for week in plan.tested_weeks:
            values = {
                "volume": float(plan.schedule.volume(week)),
                "growth": float(plan.schedule.growth),
                "week": poisoned_weeks(plan.schedule, week),
                "size_mbps": float(plan.flood.size),
            }
            rows.append(names | values)
    columns = [*setting_columns(settings[0]), "week", "size_mbps"]
    return pd.DataFrame(rows, columns=columns)


def _means(flows: pd.DataFrame) -> pd.DataFrame:
    """Means over targets, by setting and week. Each target is first averaged over its repeats.

    The main metrics also get `_sd`, their standard deviation between targets, and with several repeats
    `_sd_repeats`, that between the means of the repeats.
    """
    main = [name for name in (*DETECTION, "chaff_rejected") if name in flows]
    is_repeated = flows["repeat"].max() > 0
    by_target = flows
    if is_repeated:
        by_target = flows.groupby([*_SETTING_AND_WEEK, "flow"], as_index=False).mean()
    targets = by_target.drop(columns=["flow", "repeat"]).groupby(_SETTING_AND_WEEK)
    means = targets.mean()
    parts = [means[main], targets[main].std().fillna(0).add_suffix("_sd"), targets.size().rename("n")]
    if is_repeated:
        repeats = flows.groupby([*_SETTING_AND_WEEK, "repeat"])[main].mean().groupby(_SETTING_AND_WEEK)
        parts += [repeats.std().fillna(0).add_suffix("_sd_repeats"), repeats.size().rename("repeats")]
    return pd.concat([*parts, means.drop(columns=main)], axis=1)


def _mean_roc(parts: pd.DataFrame) -> pd.DataFrame:
    """The mean and the standard deviation of the targets' ROC curves, from the sums that each task recorded."""
    sums = parts.groupby([*_SETTING_AND_WEEK, "fpr"]).sum()
    count = sums["n"]
    tpr = sums["total"] / count
    variance = (sums["squares"] - count * tpr**2).clip(lower=0) / (count - 1).clip(lower=1)
    return pd.DataFrame({"tpr": tpr, "tpr_sd": np.sqrt(variance), "n": count}).reset_index()
