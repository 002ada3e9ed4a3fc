"""A network run in one short table."""

import numpy as np
import pandas as pd

from netanom.experiment.store.result import Result
from netanom.report.network import series
from netanom.report.network.series import facets, groups, main_size

_ROWS = 30


def digest(result: Result) -> pd.DataFrame:
    summary = main_size(result.summary)
    keys = list(dict.fromkeys(["detector", *facets(summary)]))
    return (_few_weeks if series.is_boiling_frog(summary) else _few_attacks)(summary, keys).reset_index(drop=True)


def _few_weeks(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Boiling Frog at as many of its weeks as there is room for."""
    keys, last = [*keys, "scheme", "growth"], summary["week"].max()
    room = max(2, min(5, _ROWS // summary.groupby(keys, dropna=False).ngroups))
    weeks = range(last + 1) if last < 8 and room == 5 else np.geomspace(1, last, room).round()
    metrics = [*series.rates(summary), "chaff_rejected", "baseline_fnr", "baseline_alarm_rate"]
    return summary.loc[summary["week"].isin(weeks), [*keys, "week", *metrics]]


def _few_attacks(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Week-Long with each baseline first. Many weeks become their mean, and many schemes the worst at each volume."""
    by_week = ["week"] if summary["week"].nunique() > 1 and 2 * len(summary) <= _ROWS else []
    columns, metrics = [*keys, "scheme", "volume", *by_week], [*series.rates(summary), "fpr", "auc"]
    volumes = [volume for volume in series.thinned(sorted(summary["volume"].unique()), 9) if volume > 0]
    tables = []
    for _, rows in groups(summary, keys):
        both = pd.concat([series.without_chaff(rows).assign(scheme="none"), rows[rows["volume"].isin(volumes)]])
        tables.append(both.groupby(columns, sort=False, dropna=False, as_index=False)[metrics].mean())
    if sum(map(len, tables)) <= _ROWS or summary["scheme"].nunique() == 1:
        return pd.concat(tables)
    worst = (t.sort_values(["volume", "fnr"], ascending=[True, False]).drop_duplicates("volume") for t in tables)
    return pd.concat(worst).rename(columns={"scheme": "worst_scheme"})
