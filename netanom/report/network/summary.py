"""The headline and the table of a network run: the worst that its attacks did to each detector."""

from dataclasses import dataclass

import pandas as pd

from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.network import conditions
from netanom.report.sweeps import NETWORK_KEYS, UNNOTICED, Sweep, harm, highest, varying
from netanom.report.tables import Summary, Table
from netanom.report.words import describe, exact_percent, mbps, percent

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


@dataclass(frozen=True)
class _Keys:
    """The keys that name a row of the table."""

    defender: list[str]
    """What is under attack: the detector first, and then the other swept keys."""
    attack: list[str]
    """What the attacker chooses: the scheme, its options, and last its strength. Empty in a run without chaff."""


def summarise(result: Result) -> Summary:
    """What the report of a network run says."""
    failures = conditions.link_failures(result)
    sweeps = [conditions.largest_size(sweep).attacked() for sweep in conditions.by_measure(result)]
    keys = _keys(result, sweeps)
    seeks_false_alarms = result.record["scenario"]["attack"].get("goal") == "false-alarms"

    headline = [failure.sentence for failure in failures[:1]]
    notes = [conditions.conditions(result), *(failure.sentence for failure in failures[1:])]
    parts = []
    for sweep in sweeps:
        rows, omissions = _main_rows(sweep, keys)
        if failures and "week" in rows:
            rows = rows.assign(week=rows["week"] + 1).rename(columns={"week": "test_week"})
        floods = conditions.floods(result, sweep)
        misses = _harm_sentences(rows, sweep.metric, keys, floods)
        false_alarms = _false_alarm_sentences(rows, keys)
        headline += false_alarms + misses if seeks_false_alarms else misses + false_alarms
        largest = ", the largest size of the sweep" if "size" in result.swept else ""
        notes += [f"Tested with {floods}{largest}.", *omissions]
        parts.append(rows)

    values = pd.concat(parts, ignore_index=True)
    row_keys = [key for key in (*keys.defender, *keys.attack, "week", "test_week") if key in values]
    metric = sweeps[0].metric
    return Summary(
        headline=list(dict.fromkeys(headline)),
        table=Table("short", "The main results", values, row_keys, _HEADINGS, " ".join(dict.fromkeys(notes))),
        metric=metric,
        deciding_row=_most_harmed(parts[0], metric, keys),
        basis={
            "targets": counted(result.summary["n"].max(), "target"),
            "networks or traffic": conditions.traffic(result),
            "tests": conditions.floods(result, sweeps[0]),
            "volumes tried": f"up to {exact_percent(result.summary['volume'].max())} chaff",
        },
        caveats=conditions.caveats(result),
    )


def _keys(result: Result, sweeps: list[Sweep]) -> _Keys:
    rows = pd.concat(sweep.rows for sweep in sweeps)
    swept = varying(rows, [key for key in result.swept if key not in (*NETWORK_KEYS, "size")])
    if not sweeps[0].has_chaff:
        return _Keys(["detector", *swept], [])
    options = [key for key in conditions.attack_options(result) if key in swept]
    strength = _STRENGTH_KEYS if sweeps[0].grows else ["volume"]
    return _Keys(["detector", *(key for key in swept if key not in options)], ["scheme", *options, *strength])


def _main_rows(sweep: Sweep, keys: _Keys) -> tuple[pd.DataFrame, list[str]]:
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
    # Only the main metric keeps its intervals, so that the table stays short.
    rows = rows.drop(columns=[f"{name}_{end}" for name in shown if metric not in name for end in ("low", "high")])

    kept = rows
    if len(rows) > MAX_ROWS and keys.attack:
        kept = _worst_attacks(rows, metric, keys)
    if len(kept) < len(rows):
        notes.append("Of the attacks tried, only those that do most harm are shown.")
    defenders = rows.groupby(keys.defender, sort=False, dropna=False).ngroup()
    return kept.loc[defenders[kept.index].sort_values(kind="stable").index], notes


def _worst_attacks(rows: pd.DataFrame, metric: str, keys: _Keys) -> pd.DataFrame:
    """For each detector, the worst scheme at each volume or else its one worst attack, and any that raises alarms."""
    strength = [key for key in keys.attack if key in _STRENGTH_KEYS]
    worst = highest(rows, rows[metric], [*keys.defender, *strength]).sort_values(strength, kind="stable")
    if len(worst) > MAX_ROWS:
        worst = highest(rows, rows[metric], keys.defender)
    noisy = rows[_raises_alarms(rows["alarm_rate"], rows["baseline_alarm_rate"])]
    noisiest = highest(noisy, noisy["alarm_rate"], keys.defender)
    return rows.loc[worst.index.append(noisiest.index).unique()]


def _raises_alarms(alarm_rates: pd.Series, usual: pd.Series) -> pd.Series:
    """Which rows have enough false alarms for the headline: twice the usual rate, and a further 1% of the bins."""
    return alarm_rates > 2 * usual + 0.01


def _usual(rows: pd.DataFrame, metric: str, keys: _Keys) -> tuple[pd.Series, str]:
    """What each row's metric is set against, and the words for that: no chaff, or else the detector's median week."""
    if keys.attack:
        return rows[f"baseline_{metric}"], "without chaff"
    weeks = rows.groupby(keys.defender, dropna=False)[metric]
    return weeks.transform("quantile", interpolation="lower"), "in a typical week"


def _most_harmed(rows: pd.DataFrame, metric: str, keys: _Keys) -> pd.Series:
    """The row whose metric lies furthest above its usual value; of several such rows, the highest."""
    usual, _ = _usual(rows, metric, keys)
    rises = harm(rows.assign(**{f"baseline_{metric}": usual}), metric).round(12)
    return rows.loc[rows[metric][rises == rises.max()].idxmax()]


def _harm_sentences(rows: pd.DataFrame, metric: str, keys: _Keys, floods: str) -> list[str]:
    """Where chaff or a link failure does most harm, and which of several detectors or settings holds up best."""
    amount = percent if metric == "fnr" else mbps
    usual, when = _usual(rows, metric, keys)
    worst = _most_harmed(rows, metric, keys)
    if metric == "fnr":
        sentence = f"{_case(worst, keys)} misses {amount(worst[metric])} of {floods}"
    else:
        sentence = f"{_case(worst, keys)} lets a creeping flood of {amount(worst[metric])} pass unnoticed"
    baseline = usual.loc[worst.name]
    if pd.isna(baseline) or (not keys.attack and baseline == worst[metric]):
        sentences = [f"{sentence}, at an alarm rate of {percent(worst['alarm_rate'])}."]
    else:
        sentences = [f"{sentence}, against {amount(baseline)} {when}."]

    worst_cases = highest(rows, rows[metric], keys.defender)
    best = worst_cases.loc[worst_cases[metric].idxmin()]
    if _defender(best, keys) != _defender(worst, keys):
        sentences.append(
            f"The mildest worst case is that of {_defender(best, keys)}: {amount(best[metric])}, "
            f"at an alarm rate of {percent(best['alarm_rate'])}."
        )
    elif len(worst_cases) > 1:
        sentences.append("No other detector or setting does better in its own worst case.")
    return sentences


def _false_alarm_sentences(rows: pd.DataFrame, keys: _Keys) -> list[str]:
    """The row with most false alarms, if chaff or a link failure raises them."""
    usual, when = _usual(rows, "alarm_rate", keys)
    raised = rows["alarm_rate"][_raises_alarms(rows["alarm_rate"], usual)]
    if raised.empty:
        return []
    return [
        f"{_case(rows.loc[raised.idxmax()], keys)} raises false alarms in {percent(raised.max())} of the bins, "
        f"against {percent(usual[raised.idxmax()])} {when}."
    ]


def _case(row: pd.Series, keys: _Keys) -> str:
    """The start of a sentence on a row, up to its verb."""
    if "test_week" in row:
        return f"In test week {row['test_week']}, {_attack(row, keys)}, {_defender(row, keys)}"
    if "week" in row:
        return f"After week {row['week']}, {_attack(row, keys)}, {_defender(row, keys)}"
    attack = _attack(row, keys)
    return f"{attack[0].upper()}{attack[1:]}, {_defender(row, keys)}"


def _attack(row: pd.Series, keys: _Keys) -> str:
    """Such as "with 18% chaff from random (duty 0.1)"."""
    if not keys.attack:
        return "without chaff"
    return f"with {exact_percent(row['volume'])} chaff from {_named(row[keys.attack].drop('volume'))}"


def _defender(row: pd.Series, keys: _Keys) -> str:
    return _named(row[keys.defender])


def _named(setting: pd.Series) -> str:
    """The first value of a setting, with the others in brackets, such as "pca (components 3)"."""
    details = describe(setting.iloc[1:].to_dict())
    if details:
        return f"{setting.iloc[0]} ({details})"
    return setting.iloc[0]
