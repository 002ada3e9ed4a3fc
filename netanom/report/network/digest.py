"""A network run in one short table."""

import numpy as np
import pandas as pd

from netanom.experiment.network.crossings import EVADED
from netanom.experiment.store.result import Result
from netanom.report.network import outages, series
from netanom.report.rows import groups, stacked

_ROWS = 30


def digest(result: Result) -> pd.DataFrame:
    """The rows behind the findings, for the largest DoS. Where all schemes do not fit, the worst at each volume."""
    parts = series.by_measure(result)
    tables = [short_table(series.main_size(part.summary)) for part in parts]
    for part, table in zip(parts, tables, strict=True):
        if len(parts) > 1 and "shape" not in table:
            table.insert(1, "shape", part.summary["shape"].iloc[0])
    table = stacked({str(at): table for at, table in enumerate(tables)}).drop(columns="run")
    if "week" in table and outages.link_failures(result):
        tested = table["week"].map(lambda week: week if week == "mean" else week + 1)
        table.insert(list(table).index("week") + 1, "test_week", tested)
    return table


def short_table(summary: pd.DataFrame) -> pd.DataFrame:
    keys = series.settings(summary)
    table = (_few_weeks if series.is_boiling_frog(summary) else _few_attacks)(summary, keys)
    table.insert(len(keys), "size_mbps", table.pop("size_mbps"))
    return table.dropna(axis="columns", how="all").reset_index(drop=True)


def _metrics(summary: pd.DataFrame) -> list[str]:
    rates = series.rates(summary)
    roc = ["fpr", "stretch_fpr", "auc"] if "stretch_alarm_rate" in rates else ["fpr", "auc"]
    return ["chaff_mbps", *rates, *(roc if "fnr" in rates else ["guaranteed_mbps"]), "size_mbps"]


def _few_weeks(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Boiling Frog at a few weeks, with the worst and the first in which half of the attacks are missed."""
    keys, last, metric = [*keys, "scheme", "growth"], summary["week"].max(), series.measure(summary)
    room = max(2, min(5, _ROWS // summary.groupby(keys, dropna=False).ngroups))
    weeks = range(last + 1) if last < 8 and room == 5 else np.geomspace(1, last, room).round()
    shown = summary["week"].isin(weeks)
    for _, rows in groups(summary, keys):
        shown[rows[metric].idxmax()] = True
        if metric == "fnr":
            shown[rows.index[rows["fnr"] >= EVADED][:1]] = True
    rest = ["chaff_rejected", f"baseline_{metric}", "baseline_alarm_rate"]
    metrics = [name for name in _metrics(summary) if name in summary and name not in ("fpr", "stretch_fpr", "auc")]
    return summary.loc[shown, [*keys, "week", *metrics, *rest]]


def _few_attacks(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Week-Long with each baseline first, as means over weeks; and week by week too, if that fits."""
    attacks = series.with_chaff(summary)[[*keys, "scheme", "volume"]].drop_duplicates()
    only_worst = summary["scheme"].nunique() > 1 and len(attacks) + len(summary[keys].drop_duplicates()) > _ROWS
    chosen, parts = series.worst_schemes(summary) if only_worst else summary, []
    for _, rows in groups(chosen, keys):
        attacked = rows[rows["volume"].isin(series.telling_levels(rows, 7))]
        ordered = attacked.sort_values("volume", kind="stable") if only_worst else attacked
        parts += [series.without_chaff(rows).assign(scheme="none"), ordered]
    both, columns = pd.concat(parts), [*keys, "scheme", "volume"]
    table = series.means(both, columns, _metrics(summary))
    if (weeks := summary["week"].nunique()) > 1 and len(table) * weeks <= _ROWS:
        weekly = series.means(both, [*columns, "week"], _metrics(summary))
        table = pd.concat([weekly.astype({"week": object}), table.assign(week="mean")], ignore_index=True)
        table = pd.concat([rows for _, rows in groups(table, columns)])
    return table.rename(columns={"scheme": "worst_scheme"} if only_worst else {})
