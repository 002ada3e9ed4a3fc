"""The summary of a network run: a short table of the worst that its attacks did to each detector.

This file picks the rows of the table, and `headline.py` puts them into sentences. A `Sweep` is rows of a result table,
with the *keys*, or columns, that name their settings. There is one for each kind of flood that the run tests:
DoS attacks of a set size, measured by the share that is missed (FNR), and floods that send as much as raises no alarm,
measured in unnoticed Mbit/s.
"""

import pandas as pd

from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.network import conditions
from netanom.report.network.headline import RowKeys, false_alarm_sentences, harm_sentences, most_harmed, raises_alarms
from netanom.report.sweeps import NETWORK_KEYS, UNNOTICED, Sweep, highest, matching, varying
from netanom.report.tables import Summary, Table
from netanom.report.words import exact_percent

MAX_ROWS = 16
"""A longer table keeps only the worst scheme, and then only the worst volume."""

_HEADINGS = {
    "baseline_fnr": "FNR, no chaff",
    "fnr": "FNR",
    f"baseline_{UNNOTICED}": "Unnoticed Mbit/s, no chaff",
    UNNOTICED: "Unnoticed Mbit/s",
    "guaranteed_mbps": "Guaranteed Mbit/s",
    "baseline_alarm_rate": "Alarm rate, no chaff",
    "alarm_rate": "Alarm rate",
    "stretch_alarm_rate": "Alarm rate per DoS length",
    "link_down_in_training": "Link down in training",
    "link_down_in_test": "Link down in test",
}

_STRENGTH_KEYS = ["growth", "volume"]


def summarise(result: Result) -> Summary:
    """What the report of a network run says."""
    failures = conditions.link_failures(result)
    sweeps = [conditions.largest_size(sweep).attacked() for sweep in conditions.sweeps_by_flood(result)]
    keys = _keys(result, sweeps)
    seeks_false_alarms = result.record["scenario"]["attack"].get("goal") == "false-alarms"

    headline = [failure.sentence for failure in failures[:1]]
    notes = [conditions.table_note(result), *(failure.sentence for failure in failures[1:])]
    parts = []
    for sweep in sweeps:
        rows, omissions = _main_rows(sweep, keys)
        # `week` is the week of training. With link failures, rows are named by the week of the test, which is the next.
        if failures and "week" in rows:
            rows = rows.assign(week=rows["week"] + 1).rename(columns={"week": "test_week"})
        worst = most_harmed(rows, sweep.metric, keys)
        worst_defender = worst[keys.defender].to_dict()
        floods = conditions.describe_floods(result, sweep.where(matching(sweep.rows, worst_defender)))
        misses = harm_sentences(rows, sweep.metric, keys, floods, conditions.traffic_kind(result))
        false_alarms = false_alarm_sentences(rows, keys)
        if seeks_false_alarms:
            headline += [*false_alarms, *misses]
        else:
            headline += [*misses, *false_alarms]
        notes += [f"Tested with {conditions.describe_floods(result, sweep)}.", *omissions]
        parts.append(rows)
    if "size" in result.swept:
        notes.append("Only the largest size of the sweep is shown.")

    values = pd.concat(parts, ignore_index=True)
    row_keys = [key for key in (*keys.defender, *keys.attack, "week", "test_week") if key in values]
    metric = sweeps[0].metric
    return Summary(
        headline=list(dict.fromkeys(headline)),
        table=Table("short", "The main results", values, row_keys, _HEADINGS, " ".join(dict.fromkeys(notes))),
        metric=metric,
        deciding_row=most_harmed(parts[0], metric, keys),
        basis={
            "targets": counted(result.summary["n"].max(), "target"),
            "networks or traffic": f"{conditions.traffic_kind(result)} on {conditions.network_name(result)}",
            "tests": conditions.describe_floods(result, sweeps[0]),
            "volumes tried": f"up to {exact_percent(result.summary['volume'].max())} chaff",
        },
        caveats=conditions.caveats(result),
    )


def _keys(result: Result, sweeps: list[Sweep]) -> RowKeys:
    """Sort the keys that vary into the attacker's choices, the defender's, and the circumstances of the test."""
    rows = pd.concat(sweep.rows for sweep in sweeps)
    swept = varying(rows, [key for key in result.swept if key not in (*NETWORK_KEYS, "size")])
    options = []
    attack = []
    if sweeps[0].has_chaff:
        options = [key for key in conditions.attack_options(result) if key in swept]
        strength = _STRENGTH_KEYS if sweeps[0].grows else ["volume"]
        attack = ["scheme", *options, *strength]
    others = [key for key in swept if key not in options]
    choices = [*conditions.swept_in(result, "detector"), *conditions.swept_in(result, "retraining")]
    return RowKeys(["detector", *others], attack, circumstances=[key for key in others if key not in choices])


def _main_rows(sweep: Sweep, keys: RowKeys) -> tuple[pd.DataFrame, list[str]]:
    """A row for each setting and week if they are few, and otherwise the worst ones.

    Returns:
        The rows, and sentences that say what was left out.
    """
    metric = sweep.metric
    shown = [name for name in _HEADINGS if name in sweep.rows]
    if not sweep.has_chaff:
        shown = [name for name in shown if not name.startswith("baseline_")]
    if not conditions.lasts_several_bins(sweep.rows):
        shown = [name for name in shown if name != "stretch_alarm_rate"]

    notes = []
    setting = [*keys.defender, *keys.attack]
    week_count = sweep.rows["week"].nunique()
    if sweep.grows:
        rows = sweep.last_weeks().means([*setting, "week"], shown)
    elif week_count > 1 and len(sweep.rows.drop_duplicates([*setting, "week"])) <= MAX_ROWS:
        rows = sweep.means([*setting, "week"], shown)
    else:
        rows = sweep.means(setting, shown)
        if week_count > 1:
            notes.append(f"Each row is a mean over {week_count} weeks.")
    rows = rows.drop_duplicates([key for key in (*setting, "week") if key in rows])  # Without chaff, schemes are alike.
    # Only the main metric keeps its intervals, so that the table stays short.
    other_metrics = [name for name in shown if name not in (metric, f"baseline_{metric}")]
    rows = rows.drop(columns=[f"{name}_{end}" for name in other_metrics for end in ("low", "high")])

    kept = rows
    if len(rows) > MAX_ROWS and keys.attack:
        kept = _worst_attacks(rows, metric, keys)
    if len(kept) < len(rows):
        notes.append("Of the attacks tried, only those that do most harm are shown.")
    # Bring the rows of each detector and its settings together, in the order in which they first appear.
    defenders = rows.groupby(keys.defender, sort=False, dropna=False).ngroup()
    order = defenders[kept.index].sort_values(kind="stable").index
    return kept.loc[order], notes


def _worst_attacks(rows: pd.DataFrame, metric: str, keys: RowKeys) -> pd.DataFrame:
    """For each detector, the worst scheme at each volume or else its one worst attack, and any that raises alarms."""
    strength = [key for key in keys.attack if key in _STRENGTH_KEYS]
    worst = highest(rows, rows[metric], [*keys.defender, *strength]).sort_values(strength, kind="stable")
    if len(worst) > MAX_ROWS:
        worst = highest(rows, rows[metric], keys.defender)
    alarming = rows[raises_alarms(rows["alarm_rate"], rows["baseline_alarm_rate"])]
    most_alarming = highest(alarming, alarming["alarm_rate"], keys.defender)
    return rows.loc[worst.index.append(most_alarming.index).unique()]
