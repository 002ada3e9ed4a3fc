"""Where a sweep crosses a level of FNR: the cost of evasion, and the smallest DoS that is caught."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats

EVADED = 0.5
"""The FNR at which a flow counts as evading its detector."""
CAUGHT = 0.9
"""The share of attacks that a detector must catch for a size to count as caught."""


class Crossing(NamedTuple):
    """One entry for each curve; infinite where the curve never gets there."""

    between: Floats
    """Interpolated between the last point below the level and the first that reaches it."""
    tried: Floats
    """That first point."""


def first_crossing(x: Floats, y: Floats, level: float) -> Crossing:
    """Where each row of `y` first reaches `level`, over ascending `x`.

    >>> first_crossing(np.array([0.0, 1.0, 2.0]), np.array([[0.0, 0.25, 0.75], [0.0, 0.1, 0.2]]), 0.5)
    Crossing(between=array([1.5, inf]), tried=array([ 2., inf]))
    """
    reached = y >= level
    after = reached.argmax(axis=1)
    before, rows = np.maximum(after - 1, 0), np.arange(len(y))
    with np.errstate(divide="ignore", invalid="ignore"):
        back = (y[rows, after] - level) / (y[rows, after] - y[rows, before])
    between = x[after] - np.where(np.isfinite(back), back, 0) * (x[after] - x[before])
    ever = reached.any(axis=1)
    return Crossing(np.where(ever, between, np.inf), np.where(ever, x[after], np.inf))


def evasion_costs(flows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each flow and value of `keys`, the least volume at which any scheme lifts its mean FNR to 0.5."""
    grouped = flows.groupby([*keys, "flow", "scheme"], sort=False, dropna=False)
    curves = grouped["baseline_fnr"].mean().reset_index()
    volumes = np.unique(np.r_[0, flows["volume"]])
    fnr = _means(grouped.ngroup().to_numpy(), np.searchsorted(volumes, flows["volume"]), flows["fnr"], len(volumes))
    fnr[:, 0] = curves["baseline_fnr"]
    curves["volume"], curves["volume_tried"] = first_crossing(volumes, fnr, EVADED)
    curves["highest_fnr"] = np.fmax.reduce(fnr, axis=1)

    curves.index = curves.groupby([*keys, "flow"], sort=False, dropna=False).ngroup()
    ranked = curves.sort_values(["volume", "highest_fnr"], ascending=[True, False], kind="stable")
    cheapest = ranked.drop_duplicates([*keys, "flow"]).sort_index(ignore_index=True)
    outcomes = [cheapest["baseline_fnr"] >= EVADED, np.isfinite(cheapest["volume"])]
    cheapest.insert(len(keys) + 1, "outcome", np.select(outcomes, ["missed without chaff", "evaded"], "holds"))
    return cheapest


def size_floors(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each value of `keys`, the smallest DoS that is caught 90% of the time, with chaff and without."""
    grouped = summary.groupby(keys, sort=False, dropna=False)
    floors = grouped["alarm_rate"].mean().reset_index()
    sizes = np.unique(summary["size_mbps"])
    places = grouped.ngroup().to_numpy(), np.searchsorted(sizes, summary["size_mbps"])
    for twin in ("", "baseline_"):
        caught = 1 - _means(*places, summary[f"{twin}fnr"], len(sizes))
        floors[f"{twin}floor_mbps"], floors[f"{twin}size_tried_mbps"] = first_crossing(sizes, caught, CAUGHT)
    return floors


def _means(rows: np.ndarray, columns: np.ndarray, values: pd.Series, width: int) -> Floats:
    """A pivot table of means; NaN where nothing fell."""
    cells, size = rows * width + columns, (rows.max() + 1) * width
    with np.errstate(invalid="ignore"):
        return (np.bincount(cells, values, size) / np.bincount(cells, minlength=size)).reshape(-1, width)
