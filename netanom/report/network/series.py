"""Slicing the tables of a network run into series, and naming them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netanom.report.contents import word

PAPER_SCHEME = "add-more-if-bigger"

NAMES = {
    "fnr": "False negative rate",
    "fpr": "False positive rate",
    "alarm_rate": "Alarm rate without a DoS",
    "stretch_alarm_rate": "Alarm rate per DoS-long stretch",
    "auc": "Area under the ROC curve",
    "chaff_rejected": "Share of chaff in flagged bins",
    "week": "Weeks of poisoning",
    "volume": "Chaff volume (share of link load)",
    "size_mbps": "DoS size (Mbit/s)",
}


def is_boiling_frog(table: pd.DataFrame) -> bool:
    return bool((table["growth"] > 1).any() or (table["week"] == 0).any())


def rates(table: pd.DataFrame) -> list[str]:
    """The FNR and what to read it beside. A DoS of several bins has as many chances to meet a false alarm."""
    spikes = table["stretch_alarm_rate"].equals(table["alarm_rate"])
    return ["fnr", "alarm_rate"] if spikes else ["fnr", "alarm_rate", "stretch_alarm_rate"]


def strength(table: pd.DataFrame) -> str:
    """The column that says how heavy an attack is."""
    return "growth" if is_boiling_frog(table) else "volume"


def varying(table: pd.DataFrame, without: Sequence[str] = ()) -> list[str]:
    """The columns of the setting, which lead every table, that have more than one value here."""
    leading = list(table.columns[: list(table.columns).index("week")])
    idle = "volume" if is_boiling_frog(table) else "growth"
    return [name for name in leading if name not in (idle, *without) and table[name].nunique(dropna=False) > 1]


def facets(table: pd.DataFrame) -> list[str]:
    """What varies besides the attack and the size of the DoS."""
    return varying(table, ["scheme", "volume", "growth", "size"])


def groups(table: pd.DataFrame, columns: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows of each value of these columns, in the order of the scenario."""
    if not columns:
        yield {}, table
        return
    for values, rows in table.groupby(list(columns), sort=False, dropna=False):
        yield dict(zip(columns, values, strict=True)), rows


def where(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    """The rows that have these values."""
    for name, value in values.items():
        table = table[table[name].isna() if pd.isna(value) else table[name] == value]
    return table


def percent(share: float) -> str:
    """A share as people say it.

    >>> percent(0.18), percent(0.0042), percent(27.6), percent(0.9996)
    ('18%', '0.4%', '2,760%', '99.96%')
    """
    if 0.995 <= share < 0.99995:
        return f"{100 * share:.4g}%"
    return f"{100 * share:,.0f}%" if share >= 0.1 else f"{100 * share:.{1 if 0 < share < 0.01 else 2}g}%"


def exact_percent(share: float) -> str:
    """A share that was set, not measured.

    >>> exact_percent(0.125), exact_percent(27.63)
    ('12.5%', '2,763%')
    """
    return f"{100 * share:,.0f}%" if share >= 10 else f"{100 * share:.4g}%"


def named(values: Mapping[str, Any]) -> str:
    """A setting in words.

    >>> named({"detector": "pca", "volume": 0.18, "components": 3.0, "duty": None})
    'pca, 18% chaff, components 3'
    """
    words = []
    for name, value in values.items():
        if pd.isna(value):
            continue
        if name == "volume":
            words.append(f"{exact_percent(value)} chaff" if value else "no chaff")
        elif name == "size_mbps":
            words.append(f"{value:.4g} Mbit/s DoS")
        else:
            text = word(value)
            words.append(text if name in ("run", "detector", "scheme", "shape") else f"{name} {text}")
    return ", ".join(words)


def main_size(table: pd.DataFrame) -> pd.DataFrame:
    """Where sizes are swept, the rows of the largest."""
    return table[table["size_mbps"] == table["size_mbps"].max()] if "size" in table else table


def main_costs(result: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The same for the `evasion` table."""
    costs = result["evasion"]
    return where(costs, {"size": main_size(result["summary"])["size"].iloc[0]}) if "size" in costs else costs


def main_scheme(table: pd.DataFrame) -> str:
    """The paper's scheme if it is there, and otherwise the first."""
    return PAPER_SCHEME if (table["scheme"] == PAPER_SCHEME).any() else table["scheme"].iloc[0]


def thinned(values: Sequence[Any], most: int) -> list[Any]:
    """At most this many of the values, evenly spread, the ends included."""
    return [values[place] for place in np.unique(np.linspace(0, len(values) - 1, most).round().astype(int))]


def varied(table: pd.DataFrame) -> str | None:
    """What an interval is taken over: "flow", or with one flow "repeat". None where there is one of each."""
    return next((name for name in ("flow", "repeat") if name in table and table[name].nunique() > 1), None)


def interval(table: pd.DataFrame, by: str, metric: str) -> pd.DataFrame:
    """The mean at each value of `by`, with its 95% interval over what `varied`. All else is averaged first."""
    each = table.groupby([by, *filter(None, [varied(table)])], sort=False)[metric].mean()
    means = each.groupby(by, sort=False).agg(["mean", "std", "size"])
    half = (special.stdtrit(means["size"] - 1, 0.975) * means["std"] / np.sqrt(means["size"])).fillna(0)
    return means.assign(low=(means["mean"] - half).clip(lower=0), high=(means["mean"] + half).clip(upper=1))


def without_chaff(table: pd.DataFrame) -> pd.DataFrame:
    """The baselines of a table's rows, as rows of their own."""
    twins = {name.removeprefix("baseline_"): table[name] for name in table if name.startswith("baseline_")}
    return table.assign(**twins, volume=0.0, growth=1.0, chaff_rejected=0.0)
