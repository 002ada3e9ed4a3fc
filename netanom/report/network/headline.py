"""The sentences that open the report of a network run. They read nothing but the rows of its table.

`summary.py` makes that table, with a row for each setting. The metric is `fnr`, the share of DoS attacks that are
missed, or `unnoticed_mbps`, the rate of a *creeping* flood, which sends as much as raises no alarm. A column
`baseline_NAME` holds a metric without chaff. An attack's *strength* is its volume of chaff, with any weekly growth.
"""

from dataclasses import dataclass

import pandas as pd

from netanom.report.sweeps import harm, highest, matching
from netanom.report.words import describe, exact_percent, mbps, percent


@dataclass(frozen=True)
class RowKeys:
    """The keys that name a row of the table."""

    defender: list[str]
    """What is under attack: the detector first, and then the other swept keys."""
    attack: list[str]
    """What the attacker chooses: the scheme, its options, and last its strength. Empty in a run without chaff."""
    circumstances: list[str]
    """Those keys of `defender` that are not the defender's to choose, such as `volume_of` or the topology."""


def raises_alarms(alarm_rates: pd.Series, usual: pd.Series) -> pd.Series:
    """Which rows have enough false alarms for the headline: twice the usual rate, and a further 1% of the bins."""
    return alarm_rates > 2 * usual + 0.01


def _usual(rows: pd.DataFrame, metric: str, keys: RowKeys) -> tuple[pd.Series, str]:
    """What each row's metric is set against, and the words for that: no chaff, or else the detector's median week."""
    if keys.attack:
        return rows[f"baseline_{metric}"], "without chaff"
    weeks = rows.groupby(keys.defender, dropna=False)[metric]
    return weeks.transform("quantile", q=0.5, interpolation="lower"), "in a typical week"


def most_harmed(rows: pd.DataFrame, metric: str, keys: RowKeys) -> pd.Series:
    """The row whose metric lies furthest above its usual value; of several such rows, the highest."""
    usual, _ = _usual(rows, metric, keys)
    against_usual = rows.assign(**{f"baseline_{metric}": usual})
    # Rounding makes rows tie that differ by floating-point error alone.
    rises = harm(against_usual, metric).round(12)
    tied = rows[rises == rises.max()]
    return rows.loc[tied[metric].idxmax()]


def harm_sentences(rows: pd.DataFrame, metric: str, keys: RowKeys, floods: str, traffic: str) -> list[str]:
    """Where chaff or a link failure does most harm, and which of several detectors or settings holds up best.

    Args:
        rows: The rows of the table.
        metric: `fnr` or `unnoticed_mbps`.
        keys: The keys that name a row.
        floods: What the most harmed row was tested with, such as "DoS attacks of 213 Mbit/s".
        traffic: Such as "synthetic traffic".
    """
    as_text = percent if metric == "fnr" else mbps
    usual, usual_case = _usual(rows, metric, keys)
    worst = most_harmed(rows, metric, keys)
    subject = _subject(worst, keys)
    if metric == "fnr":
        sentence = f"{subject} misses {as_text(worst[metric])} of {floods} on {traffic}"
    else:
        sentence = f"{subject} lets a creeping flood of {as_text(worst[metric])} pass unnoticed on {traffic}"
    baseline = usual.loc[worst.name]
    if pd.isna(baseline) or (not keys.attack and baseline == worst[metric]):
        sentences = [f"{sentence}, at an alarm rate of {percent(worst['alarm_rate'])}."]
    else:
        sentences = [f"{sentence}, against {as_text(baseline)} {usual_case}."]

    # A detector that was given an easier test has not done better.
    rivals = rows[matching(rows, worst[keys.circumstances].to_dict())]
    worst_cases = highest(rivals, rivals[metric], keys.defender)
    best = worst_cases.loc[worst_cases[metric].idxmin()]
    if _defender(best, keys) != _defender(worst, keys):
        sentences.append(
            f"The mildest worst case is that of {_defender(best, keys)}: {as_text(best[metric])}, "
            f"at an alarm rate of {percent(best['alarm_rate'])}."
        )
    elif len(worst_cases) > 1:
        sentences.append("No other detector or setting does better in its own worst case.")
    return sentences


def false_alarm_sentences(rows: pd.DataFrame, keys: RowKeys) -> list[str]:
    """The row with most false alarms, if chaff or a link failure raises them."""
    usual, usual_case = _usual(rows, "alarm_rate", keys)
    raised = rows["alarm_rate"][raises_alarms(rows["alarm_rate"], usual)]
    if raised.empty:
        return []
    worst = raised.idxmax()
    return [
        f"{_subject(rows.loc[worst], keys)} raises false alarms in {percent(raised.max())} of the bins, "
        f"against {percent(usual[worst])} {usual_case}."
    ]


def _subject(row: pd.Series, keys: RowKeys) -> str:
    """The start of a sentence on a row, up to its verb."""
    if "test_week" in row:
        return f"In test week {row['test_week']}, {_attack(row, keys)}, {_defender(row, keys)}"
    if "week" in row:
        return f"After week {row['week']}, {_attack(row, keys)}, {_defender(row, keys)}"
    attack = _attack(row, keys)
    return f"{attack[0].upper()}{attack[1:]}, {_defender(row, keys)}"


def _attack(row: pd.Series, keys: RowKeys) -> str:
    """Such as "with 18% chaff from random (duty 0.1)"."""
    if not keys.attack:
        return "without chaff"
    scheme = _named(row[keys.attack].drop("volume"))
    return f"with {exact_percent(row['volume'])} chaff from {scheme}"


def _defender(row: pd.Series, keys: RowKeys) -> str:
    """Such as "pca (components 3)"."""
    return _named(row[keys.defender])


def _named(setting: pd.Series) -> str:
    """The first value of a setting, with the others in brackets, such as "pca (components 3)"."""
    details = describe(setting.iloc[1:].to_dict())
    if details:
        return f"{setting.iloc[0]} ({details})"
    return setting.iloc[0]
