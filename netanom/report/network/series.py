"""Slicing the tables of a network run into series, averaging them, and naming them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from netanom.experiment.network.crossings import EVADED
from netanom.experiment.store.result import Result
from netanom.report.rows import groups, matching, thinned, varying
from netanom.report.words import exact_percent, mbps, word

UNNOTICED = "unnoticed_mbps"

NAMES = {
    "fnr": "False negative rate",
    "fpr": "False positive rate",
    "alarm_rate": "Alarm rate without a DoS",
    "stretch_alarm_rate": "Alarm rate per DoS-long stretch",
    "stretch_fpr": "False positive rate per DoS-long stretch",
    "auc": "Area under the ROC curve",
    "chaff_rejected": "Share of chaff in flagged bins",
    "week": "Weeks of poisoning",
    "volume": "Chaff (share of link load)",
    "size_mbps": "DoS size (Mbit/s)",
    UNNOTICED: "Unnoticed rate (Mbit/s)",
    "guaranteed_mbps": "Guaranteed rate (Mbit/s)",
}
"""Axis labels, by column."""

_CAMPAIGN_KEYS = ("scheme", "volume", "growth", "weeks", "clean_weeks", "flows")
_MOST_SCHEMES = 12


def measure(table: pd.DataFrame) -> str:
    """The column that says how well an attack did: the unnoticed rate of a creeping flood, or else the FNR."""
    return UNNOTICED if UNNOTICED in table and table[UNNOTICED].notna().any() else "fnr"


def by_measure(result: Result) -> list[Result]:
    """A run as the report reads it. Swept settings of a scheme make schemes of their own, such as "quiet random (duty
    0.1)", and `creep` beside other shapes makes a run of its own, since no figure holds both measures."""
    keys = [key for key in result.swept if key in result.record["scenario"]["attack"] and key not in _CAMPAIGN_KEYS]
    if keys and len(result.summary[["scheme", *keys]].drop_duplicates()) > _MOST_SCHEMES:
        keys = [key for key in keys if key == "quiet"]
    if keys:
        result = replace(result, tables={name: _as_schemes(name, table, keys) for name, table in result.items()})
    summary = result.summary
    if "shape" not in summary or (summary["shape"] == "creep").nunique() == 1:
        return [result]
    parts = []
    for creep in (False, True):
        tables = {
            name: table[(table["shape"] == "creep") == creep] if "shape" in table else table
            for name, table in result.items()
        }
        parts.append(replace(result, tables={name: table for name, table in tables.items() if len(table)}))
    return parts


def _as_schemes(name: str, table: pd.DataFrame, settings: list[str]) -> pd.DataFrame:
    if not {"scheme", *settings} <= set(table):
        return table
    names = np.empty(len(table), object)
    for values, rows in groups(table[["scheme", *settings]].reset_index(drop=True), ["scheme", *settings]):
        scheme = ("quiet " if word(values.pop("quiet", None)) == "true" else "") + values.pop("scheme")
        names[rows.index] = f"{scheme} ({rest})" if (rest := named(values)) else scheme
    table = table.assign(scheme=names).drop(columns=settings)
    if name == "evasion":  # The cheapest of them.
        keys = table.columns[: list(table).index("flow") + 1]
        return table.sort_values("volume", kind="stable").drop_duplicates(keys).sort_index()
    return table


def rates(table: pd.DataFrame) -> list[str]:
    """The measure and what to read it beside. A DoS of several bins has as many chances to meet a false alarm."""
    if measure(table) == UNNOTICED:
        return [UNNOTICED, "alarm_rate"]
    return ["fnr", "alarm_rate", "stretch_alarm_rate"] if lasts(table) else ["fnr", "alarm_rate"]


def lasts(table: pd.DataFrame) -> bool:
    """Whether some DoS of these rows lasts several bins."""
    return any(
        not table[f"{twin}stretch_alarm_rate"].equals(table[f"{twin}alarm_rate"])
        for twin in ("", "baseline_")
        if f"{twin}stretch_alarm_rate" in table
    )


def is_boiling_frog(table: pd.DataFrame) -> bool:
    return bool((table["growth"] > 1).any() or (table["week"] == 0).any())


def strength(table: pd.DataFrame) -> str:
    """The column that says how heavy an attack is."""
    return "growth" if is_boiling_frog(table) else "volume"


def with_chaff(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the settings that have an attacker."""
    return table[table["growth"] > 1] if is_boiling_frog(table) else table[table["volume"] > 0]


def without_chaff(table: pd.DataFrame) -> pd.DataFrame:
    """The baselines of a table's rows, as rows of their own."""
    twins = {name.removeprefix("baseline_"): table[name] for name in table if name.startswith("baseline_")}
    unknown = {name: np.nan for name in ["guaranteed_mbps"] if name in table and name not in twins}
    return table.assign(**twins, **unknown, volume=0.0, growth=1.0, chaff_rejected=0.0, chaff_mbps=0.0)


def swept(table: pd.DataFrame, without: Sequence[str] = ()) -> list[str]:
    """The columns of the setting, which lead every table, that have more than one value here."""
    leading = table.columns[: list(table.columns).index("week")]
    idle = "volume" if is_boiling_frog(table) else "growth"
    return varying(table, [name for name in leading if name not in (idle, *without)])


def facets(table: pd.DataFrame) -> list[str]:
    """What varies besides the scheme, its strength and the size of the DoS."""
    return swept(table, ["scheme", "volume", "growth", "size"])


def settings(table: pd.DataFrame) -> list[str]:
    """The columns that name what is under attack: the detector, and the facets."""
    return list(dict.fromkeys([*(["run"] if "run" in table else []), "detector", *facets(table)]))


def main_size(table: pd.DataFrame) -> pd.DataFrame:
    """Where sizes are swept, the rows of the largest."""
    return table[table["size_mbps"] == table["size_mbps"].max()] if "size" in table else table


def is_geometric(metric: str) -> bool:
    """Whether a column is averaged in logarithms, as rates of unnoticed traffic differ by orders of magnitude."""
    return metric.endswith((UNNOTICED, "guaranteed_mbps"))


def means(table: pd.DataFrame, by: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """A row for each value of the columns `by`, with the means of those `metrics` that the table has."""
    by, metrics = list(dict.fromkeys(by)), [name for name in dict.fromkeys(metrics) if name in table and name not in by]
    logs = [name for name in metrics if is_geometric(name)]
    values = table[[*by, *metrics]].assign(**{name: np.log(table[name]) for name in logs})
    grouped = values.groupby(by, sort=False, dropna=False, as_index=False)
    found = grouped.mean()
    if "guaranteed_mbps" in metrics:  # A guarantee that lapses in one week is none for the mean.
        found["guaranteed_mbps"] = grouped["guaranteed_mbps"].mean(skipna=False)["guaranteed_mbps"]
    return found.assign(**{name: np.exp(found[name]) for name in logs})


def last_weeks(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of each setting's last week."""
    return table[table["week"] == table.groupby(settings(table), dropna=False)["week"].transform("max")]


def worst_schemes(table: pd.DataFrame) -> pd.DataFrame:
    """For each setting and strength, the rows of the scheme that does most harm: over all weeks, or in the last of a
    Boiling Frog. Findings, the short table and figures all choose by this."""
    if table["scheme"].nunique() == 1:
        return table
    metric, keys = measure(table), [*settings(table), strength(table)]
    judged = last_weeks(table) if is_boiling_frog(table) else table
    harm = means(judged, [*keys, "scheme"], [metric]).round({metric: 12})
    worst = harm.sort_values(metric, ascending=False, kind="stable").drop_duplicates(keys)
    order = table.groupby(keys, sort=False, dropna=False).ngroup().argsort(kind="stable")
    return matching(table.iloc[order], worst[[*keys, "scheme"]])


def telling_levels(rows: pd.DataFrame, most: int) -> list[float]:
    """A few strengths of one setting's attacks, with the worst among them and the two around an FNR of a half."""
    if (rows := with_chaff(rows)).empty:
        return []
    metric, column = measure(rows), strength(rows)
    last = rows[rows["week"] == rows["week"].max()] if column == "growth" else rows
    harm = means(last, [column, "scheme"], [metric]).groupby(column)[metric].max()
    levels = {harm.idxmax(), *thinned(list(harm.index), most)}
    if metric == "fnr" and column == "volume" and (harm >= EVADED).any():
        first = int((harm >= EVADED).argmax())
        levels |= set(harm.index[max(0, first - 1) : first + 1])
    return sorted(levels)


def varied(table: pd.DataFrame) -> str | None:
    """What an interval is taken over: "flow", or with one flow "repeat". None where there is one of each."""
    return next(iter(varying(table, ["flow", "repeat"])), None)


def interval(table: pd.DataFrame, by: str, metric: str, baseline: object = None) -> pd.DataFrame:
    """The `mean` at each value of `by`, with its 95% interval (`low`, `high`) over what `varied`.

    All else is averaged first. With a `baseline`, the rates without chaff come first, under that value of `by`.
    The interval of a creep's rate ends at the most that the attacker may send.
    """
    from scipy.special import stdtrit

    at, values = table[by].to_numpy(), table[metric].to_numpy(float)
    units = pd.factorize(table[over])[0] if (over := varied(table)) else np.zeros(len(table), int)
    if baseline is not None:
        twin = f"baseline_{metric}"
        clean = (table[twin] if twin in table else without_chaff(table)[metric]).to_numpy(float)
        values = np.r_[clean, np.where(at == baseline, np.nan, values)]
        at, units = np.r_[np.full(len(at), baseline, at.dtype), at], np.r_[units, units]
    values = np.log(values) if is_geometric(metric) else values
    (places, index), known = pd.factorize(at), ~np.isnan(values)
    cells, shape = (places * (units.max() + 1) + units)[known], (len(index), units.max() + 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        sums, counts = (np.bincount(cells, each, math.prod(shape)).reshape(shape) for each in (values[known], None))
        each, count = sums / counts, (counts > 0).sum(axis=1)
        mean = np.nansum(each, axis=1) / count
        variance = np.nansum((each - mean[:, None]) ** 2, axis=1) / (count - 1)
        half = np.nan_to_num(stdtrit(count - 1, 0.975) * np.sqrt(variance / count))
    found = np.c_[mean, mean - half, mean + half]
    if is_geometric(metric):
        caps = np.log(np.asarray(index, float) if by == "size_mbps" else table["size_mbps"].max())
        found = np.exp(np.minimum(found, np.fmax(caps, mean)[:, None]))
    else:
        found = found.clip(0, np.inf if metric.endswith("_mbps") else 1)
    return pd.DataFrame(found, index, ["mean", "low", "high"])


def named(values: Mapping[str, Any]) -> str:
    """A setting in words.

    >>> named({"detector": "pca", "volume": 0.18, "chaff_mbps": 48.02, "components": 3.0, "duty": None})
    'pca, 18% chaff (48 Mbit/s), components 3'
    """
    words = []
    for name, value in values.items():
        if pd.isna(value) or name == "chaff_mbps":
            continue
        if name == "volume":
            sent = f" ({mbps(values['chaff_mbps'])})" if "chaff_mbps" in values else ""
            words.append(f"{exact_percent(value)} chaff{sent}" if value else "no chaff")
        elif name == "size_mbps":
            words.append(f"DoS of {mbps(value)}")
        elif name == "evaluation_alarm_rate":
            words.append(f"set to flag {exact_percent(value)}")
        else:
            words.append(word(value) if name in ("run", "detector", "scheme", "shape") else f"{name} {word(value)}")
    return ", ".join(words)


def floods(result: Result, rows: pd.DataFrame) -> str:
    """The attacks that these rows were tested with, such as "DoS attacks of 213.3 Mbit/s that last 1h"."""
    anomaly, size = (
        result.record["scenario"]["anomaly"],
        " to ".join(rows["size_mbps"].agg(["min", "max"]).map(mbps).unique()),
    )
    if varying(rows, ["shape", "duration"]):
        return f"{'creeping floods of at most' if measure(rows) == UNNOTICED else 'DoS attacks of'} {size}"
    shape, duration = (rows.iloc[0].get(key, anomaly.get(key)) for key in ("shape", "duration"))
    duration = duration if isinstance(duration, str) else "6h" if shape == "creep" else "1h"
    return {
        "creep": f"creeping floods of at most {size} that last {duration}",
        "ramp": f"DoS attacks that climb to {size} in {duration}",
        "sustained": f"DoS attacks of {size} that last {duration}",
    }.get(shape, f"DoS attacks of {size}")


def chaff_goes_on(result: Result) -> bool:
    """Whether the test weeks of all settings carry chaff. Where only some do, that is in their scheme's name."""
    return result.record["scenario"]["attack"].get("during_test") is True and bool(result.summary["volume"].any())


def tested_with(result: Result, rows: pd.DataFrame) -> str:
    """`floods`, and any chaff beside them."""
    return floods(result, rows) + ", while the chaff goes on" * chaff_goes_on(result)
