"""The tables of an assessment, made from its cells: a row for each detector, campaign, span, attack and target.

A *campaign* is named by its number of poisoned weeks, in the column `weeks`, where 0 means no chaff. A *span* is some
training weeks and the test week after them. The *rate* is the Mbit/s of flood that pass unnoticed, so lower is better.

The *guaranteed rate* is a proven upper bound on it, which only a committee of models has (see
`simulation/evaluators/guarantee.py`). `low` and `high` are the ends of a 95% interval, from `statistics.py`.
"""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.errors import InputError
from netanom.experiment.assess.attacks import NO_CHAFF
from netanom.experiment.assess.statistics import Estimate, geometric_mean
from netanom.experiment.study import Tables

RATE = "unnoticed_mbps"
_ROUNDING_SHARE = 1e-12
"""An interval may pass the largest rate by this share, so that it still holds a mean that rounding put above it."""


def assessment_tables(raw: Tables, alarm_rate: float, min_rate: float, max_rate: float, seed: int) -> Tables:
    """All the tables of an assessment, each with the best detector first.

    Args:
        raw: The `cells` and `example` tables of the tasks. `set_alarm_rate` is the rate that thresholds were set for.
        alarm_rate: The alarm rate of the ranking. Cells at other rates go into `alarm_rates` only.
        min_rate: In Mbit/s. A lower unnoticed rate counts as this, so that geometric means exist.
        max_rate: The most that the attacker can send in Mbit/s, which no interval passes.
        seed: Sets the resampling.
    """
    all_cells = raw["cells"].sort_values(["weeks", "span", "target", "attack"], kind="stable")
    for column in RATE, "guaranteed_mbps":
        all_cells[column] = all_cells[column].clip(lower=min_rate)
    cells = all_cells[all_cells["set_alarm_rate"] == alarm_rate].drop(columns="set_alarm_rate")
    if not (cells["weeks"] > 0).any():
        raise InputError("No target could be attacked: no measured link carries them. Choose other attack.flows.")

    ranked = _fully_tested(cells)
    all_cells = all_cells[all_cells["detector"].isin(ranked)]
    cells = cells[cells["detector"].isin(ranked)]

    worst = _worst_attacks(cells)
    overall = _overall(worst, seed)
    tables = {
        "ranking": _ranking(worst, seed),
        "overall": overall,
        "summary": _summary(cells),
        "targets": cells,
        "alarm_rates": _by_alarm_rate(all_cells[all_cells["weeks"] == 0], seed),
    }
    for name in "ranking", "overall", "alarm_rates":
        tables[name]["high"] = tables[name]["high"].clip(upper=max_rate * (1 + _ROUNDING_SHARE))
    if len(overall) > 1:
        tables["differences"] = _differences(worst, seed)
    if "example" in raw:
        examples = raw["example"][raw["example"]["detector"].isin(ranked)]
        tables["example"] = _median_examples(examples.drop(columns="set_alarm_rate"))

    places = {detector: place for place, detector in enumerate(overall["detector"])}
    for name, table in tables.items():
        tables[name] = table.sort_values(
            "detector", key=lambda names: names.map(places), kind="stable", ignore_index=True
        )
    return tables


def _fully_tested(cells: pd.DataFrame) -> pd.Index:
    """The detectors with results for the most campaigns, spans and targets, which is all of them unless cells failed.

    A detector that fails under chaff is left with its easiest cases, and would otherwise win by that.
    """
    cases = cells[cells["weeks"] > 0].drop_duplicates(["detector", "weeks", "span", "target"])
    counts = cases.groupby("detector").size()
    return counts.index[counts == counts.max()]


def _worst_attacks(cells: pd.DataFrame) -> pd.DataFrame:
    """For each detector, campaign, span and target, the cell of the attack that lets the most pass.

    Sending no chaff is one of the attacker's choices in every campaign, so chaff never appears to help a detector.
    """
    keys = ["detector", "weeks", "span", "target"]
    clean = cells[cells["weeks"] == 0]
    choices = [clean.assign(weeks=weeks) for weeks in cells["weeks"].unique()]
    choices.append(cells[cells["weeks"] > 0])
    candidates = pd.concat(choices, ignore_index=True)

    worst = candidates.sort_values(RATE, ascending=False, kind="stable").drop_duplicates(keys)
    bounds = candidates.groupby(keys)["guaranteed_mbps"].max(skipna=False)
    worst = worst.drop(columns="guaranteed_mbps").join(bounds, on=keys)
    baselines = clean.set_index(["detector", "span", "target"])[RATE].rename("baseline")
    return worst.join(baselines, on=["detector", "span", "target"])


def _ranking(worst: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each detector and campaign."""
    rows = []
    for (detector, weeks), cells in worst.groupby(["detector", "weeks"]):
        by_target = cells.groupby("target")[RATE].agg(_mean_rate)
        # The worst attack is the one that raised the rate most above its baseline, over the cells in which it won.
        log_gains = np.log(cells[RATE] / cells["baseline"])
        gains = log_gains.groupby(cells["attack"]).sum()
        worst_attack = NO_CHAFF
        if gains.max() > 0:
            worst_attack = gains.idxmax()
        estimate = _estimate(_spans_by_targets(cells), seed)
        row = {
            "detector": detector,
            "weeks": weeks,
            **_estimate_columns(estimate, RATE),
            "baseline_unnoticed_mbps": _mean_rate(cells["baseline"].dropna()),
            "worst_attack": worst_attack,
            "worst_target": by_target.idxmax(),
            "worst_target_mbps": by_target.max(),
            "chaff_mbps": cells["chaff_mbps"].mean(),
            "alarm_rate": cells["alarm_rate"].mean(),
            "guaranteed_mbps": _mean_rate(cells["guaranteed_mbps"]),
        }
        rows.append(row)
    ranking = pd.DataFrame(rows)
    ranking["rank"] = ranking.groupby("weeks")[RATE].rank(method="min").astype(int)
    return ranking


def _overall(worst: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each detector, best first: its rate over all poisoned campaigns, and its ratio to the best's."""
    poisoned = worst[worst["weeks"] > 0]
    rates = {detector: _spans_by_targets(cells) for detector, cells in poisoned.groupby("detector")}
    estimates = {detector: _estimate(table, seed) for detector, table in rates.items()}
    order = sorted(rates, key=lambda detector: estimates[detector].value)
    rows = []
    for detector in order:
        ratio = _estimate(rates[detector] / rates[order[0]], seed)
        row = {
            "detector": detector,
            **_estimate_columns(estimates[detector], RATE),
            "ratio": ratio.value,
            "ratio_low": ratio.low,
            "ratio_high": ratio.high,
        }
        rows.append(row)
    return pd.DataFrame(rows)


def _summary(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each detector, campaign and attack."""
    by_attack = cells.groupby(["detector", "weeks", "attack"])
    summary = by_attack[["alarm_rate", "chaff_mbps", "chaff_cut", "flood_cut"]].mean()
    summary.insert(0, RATE, by_attack[RATE].agg(_mean_rate))
    summary["n"] = by_attack.size()
    return summary.reset_index()


def _by_alarm_rate(clean: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each detector and alarm rate, without chaff."""
    rows = []
    for (detector, alarm_rate), cells in clean.groupby(["detector", "set_alarm_rate"]):
        estimate = _estimate(_spans_by_targets(cells), seed)
        rows.append({"detector": detector, "alarm_rate": alarm_rate, **_estimate_columns(estimate, RATE)})
    return pd.DataFrame(rows)


def _differences(worst: pd.DataFrame, seed: int) -> pd.DataFrame:
    """For each campaign and pair of detectors, the ratio of their rates on the same spans and targets."""
    rows = []
    for weeks, campaign in worst.groupby("weeks"):
        rates = {detector: _spans_by_targets(cells) for detector, cells in campaign.groupby("detector")}
        for detector, other in permutations(rates, 2):
            ratio = _estimate(rates[detector] / rates[other], seed)
            rows.append({"detector": detector, "other": other, "weeks": weeks, **_estimate_columns(ratio, "ratio")})
    return pd.DataFrame(rows).sort_values(["weeks", "ratio"], kind="stable")


def _median_examples(examples: pd.DataFrame) -> pd.DataFrame:
    """Every task offers its worst attack as an example. For each detector, keep the one with the median rate."""
    keys = ["detector", "span", "attack", "target"]
    cases = examples.drop_duplicates(keys).sort_values([RATE, *keys])
    by_detector = cases.groupby("detector")
    is_median = by_detector.cumcount() == by_detector[RATE].transform("size") // 2
    return examples.merge(cases.loc[is_median, keys])


def _spans_by_targets(cells: pd.DataFrame) -> pd.DataFrame:
    """The rates as spans x targets. Where the cells are of several campaigns, their geometric mean."""
    logs = np.log(cells[RATE]).groupby([cells["span"], cells["target"]]).mean()
    return np.exp(logs.unstack())


def _estimate(table: pd.DataFrame, seed: int) -> Estimate:
    """The geometric mean of spans x targets. Two detectors have no cell in common if those of one failed."""
    known = table.dropna(how="all").dropna(how="all", axis=1)
    if known.empty:
        return Estimate(np.nan, np.nan, np.nan)
    return geometric_mean(known.to_numpy(), seed)


def _estimate_columns(estimate: Estimate, name: str) -> dict[str, Any]:
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}


def _mean_rate(rates: pd.Series) -> float:
    """The geometric mean; NaN if any rate is."""
    return float(np.exp(np.log(rates.to_numpy()).mean()))
