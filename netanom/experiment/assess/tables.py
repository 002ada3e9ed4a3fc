"""The tables of an assessment, from a row for each detector, span, number of poisoned weeks, attack and target."""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.errors import InputError
from netanom.experiment.assess.protocol import NO_CHAFF
from netanom.experiment.assess.statistics import geometric_mean
from netanom.experiment.study import Tables

RATE = "unnoticed_mbps"


def assessment_tables(raw: Tables, alarm_rate: float, least: float, seed: int) -> Tables:
    """`least` is the lowest rate that counts, in Mbit/s."""
    cells = raw["cells"].sort_values(["weeks", "span", "target", "attack"], kind="stable")
    cells = cells.assign(**{name: np.maximum(cells[name], least) for name in (RATE, "guaranteed_mbps")})
    other_rates = cells[(cells["attack"] == NO_CHAFF) & (cells["weeks"] == cells["weeks"].min())]
    cells = cells[cells.pop("set_alarm_rate") == alarm_rate]
    if not (cells["attack"] == NO_CHAFF).any():
        raise InputError("No target could be attacked: no measured link carries them. Choose other attack.flows.")

    worst = _worst_attacks(cells)
    ranking = pd.DataFrame([_ranked(key, rows, seed) for key, rows in worst.groupby(["detector", "weeks"])])
    ranking["rank"] = ranking.groupby("weeks")[RATE].rank(method="min").astype(int)
    order = np.log(ranking[ranking["weeks"] > 0].set_index("detector")[RATE]).groupby("detector").mean().rank()

    def in_order(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
        """The best detector first: the one with the lowest geometric mean over the poisoned rows."""
        table = table.assign(place=table["detector"].map(order))
        return table.sort_values(["place", "detector", *keys], kind="stable", ignore_index=True).drop(columns="place")

    by_attack = cells.groupby(["detector", "weeks", "attack"])
    summary = by_attack[["alarm_rate", "chaff_mbps", "chaff_cut", "flood_cut"]].mean()
    summary.insert(0, RATE, by_attack[RATE].agg(_mean_of_rates))
    summary["n"] = by_attack.size()
    curve = [
        {"detector": detector, "alarm_rate": rate, **_estimate(_by_span(rows), seed, RATE)}
        for (detector, rate), rows in other_rates.groupby(["detector", "set_alarm_rate"])
    ]
    tables = {
        "ranking": in_order(ranking, "weeks"),
        "summary": in_order(summary.reset_index(), "weeks"),
        "targets": in_order(cells),
        "alarm_rates": in_order(pd.DataFrame(curve), "alarm_rate"),
    }
    if len(order) > 1:
        tables["differences"] = in_order(_differences(worst, seed), "weeks", "ratio")
    if "example" in raw:
        examples = raw["example"].drop(columns="set_alarm_rate")
        keys = ["detector", "span", "attack", "target"]
        cases = examples.drop_duplicates(keys).sort_values([RATE, *keys])
        own = cases.groupby("detector")
        chosen = cases.loc[own.cumcount() == own[RATE].transform("size") // 2, keys]  # The median of the tasks' worst.
        tables["example"] = in_order(examples.merge(chosen), "hour")
    return tables


def _worst_attacks(cells: pd.DataFrame) -> pd.DataFrame:
    """Each target with its worst attack, which may be no chaff; and as 0 weeks, the first test without chaff."""
    keys = ["detector", "weeks", "span", "target"]
    clean = cells[cells["attack"] == NO_CHAFF]
    ordered = pd.concat([clean, cells]).sort_values(RATE, ascending=False, kind="stable")
    worst = ordered.drop_duplicates(keys).drop(columns="guaranteed_mbps")
    bounds = cells.groupby(keys)["guaranteed_mbps"].max(skipna=False)
    worst = worst.join(bounds, on=keys).join(clean.set_index(keys)[RATE].rename("baseline"), on=keys)
    first = clean[clean["weeks"] == clean["weeks"].min()]
    return pd.concat([first.assign(weeks=0, baseline=first[RATE], guaranteed_mbps=np.nan), worst], ignore_index=True)


def _ranked(key: Any, rows: pd.DataFrame, seed: int) -> dict[str, Any]:
    by_target = rows.groupby("target")[RATE].agg(_mean_of_rates)
    gains = np.log(rows[RATE] / rows["baseline"]).groupby(rows["attack"]).sum()
    attack = gains.idxmax() if gains.max() > 0 else NO_CHAFF
    return {
        "detector": key[0],
        "weeks": key[1],
        **_estimate(_by_span(rows), seed, RATE),
        "baseline_unnoticed_mbps": _mean_of_rates(rows["baseline"].dropna()),
        "worst_attack": attack,
        "worst_target": by_target.idxmax(),
        "worst_target_mbps": by_target.max(),
        "chaff_mbps": rows["chaff_mbps"].mean(),
        "alarm_rate": rows["alarm_rate"].mean(),
        "guaranteed_mbps": _mean_of_rates(rows["guaranteed_mbps"]),
    }


def _differences(worst: pd.DataFrame, seed: int) -> pd.DataFrame:
    """For each pair of detectors, the ratio of their rates on the same spans and targets."""
    rows = []
    for weeks, own in worst.groupby("weeks"):
        rates = {detector: _by_span(cells) for detector, cells in own.groupby("detector")}
        for detector, other in permutations(rates, 2):
            if (ratios := rates[detector] / rates[other]).notna().any(axis=None):
                rows.append({"detector": detector, "other": other, "weeks": weeks, **_estimate(ratios, seed, "ratio")})
    return pd.DataFrame(rows, columns=["detector", "other", "weeks", "ratio", "low", "high"])


def _by_span(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.pivot(index="span", columns="target", values=RATE)


def _estimate(table: pd.DataFrame, seed: int, name: str) -> dict[str, float]:
    return dict(zip((name, "low", "high"), geometric_mean(table.to_numpy(), seed), strict=True))


def _mean_of_rates(rates: pd.Series) -> float:
    """The geometric mean; NaN if any rate is."""
    return float(np.exp(np.log(rates.to_numpy()).mean()))
