"""Where a sweep crosses a level of FNR: the cost of evasion, and the smallest DoS that is caught.

The *FNR* (false negative rate) is the share of the floods (DoS attacks) that the detector misses. It tends to rise with
the volume of chaff, and to fall with the size of the flood. A sweep over either gives a curve, and `tables.py` asks
here where each curve first reaches a level. A *baseline* is the same setting without chaff.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints

EVASION_FNR = 0.5
"""The FNR at which a flow counts as evading its detector. It is the paper's mark of success."""
MIN_CAUGHT_SHARE = 0.9
"""The share of attacks that a detector must catch for a size to count as caught."""


class Crossing(NamedTuple):
    """Where curves reach a level. There is an entry for each curve, which is infinite if it never gets there."""

    interpolated: Floats
    """Between the last point below the level and the first that reaches it."""
    tried: Floats
    """That first point."""


def first_crossing(x: Floats, y: Floats, level: float) -> Crossing:
    """Find where each curve first reaches a level.

    Args:
        x: The points, in ascending order.
        y: The values, as curves x points.
        level: The value to reach.

    >>> first_crossing(np.array([0.0, 1.0, 2.0]), np.array([[0.0, 0.25, 0.75], [0.0, 0.1, 0.2]]), 0.5)
    Crossing(interpolated=array([1.5, inf]), tried=array([ 2., inf]))
    """
    reached = y >= level
    after = reached.argmax(axis=1)
    before = np.maximum(after - 1, 0)
    curves = np.arange(len(y))
    with np.errstate(divide="ignore", invalid="ignore"):
        overshoot = (y[curves, after] - level) / (y[curves, after] - y[curves, before])
    overshoot[~np.isfinite(overshoot)] = 0  # There is no point before it to interpolate from.
    interpolated = x[after] - overshoot * (x[after] - x[before])
    ever_reached = reached.any(axis=1)
    return Crossing(np.where(ever_reached, interpolated, np.inf), np.where(ever_reached, x[after], np.inf))


def evasion_costs(flows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Find for each flow the least volume at which any scheme lifts its mean FNR to `EVASION_FNR`.

    Args:
        flows: The table flows.csv of a sweep over volumes.
        keys: The swept columns to keep apart, such as the detector.

    Returns:
        The table evasion.csv, with a row for each flow and value of `keys`.
    """
    # Each flow and scheme has a curve of FNR against volume, which starts at the baseline at volume 0.
    by_curve = flows.groupby([*keys, "flow", "scheme"], sort=False, dropna=False)
    curves = by_curve["baseline_fnr"].mean().reset_index()
    volumes = np.union1d([0], flows["volume"])
    fnr = _mean_curves(by_curve.ngroup().to_numpy(), volumes, flows["volume"], flows["fnr"])
    fnr[:, 0] = curves["baseline_fnr"]
    curves["volume"], curves["volume_tried"] = first_crossing(volumes, fnr, EVASION_FNR)
    curves["highest_fnr"] = np.fmax.reduce(fnr, axis=1)  # The maximum, skipping NaN.

    # The index remembers the order in which the flows came.
    curves.index = curves.groupby([*keys, "flow"], sort=False, dropna=False).ngroup()
    best_first = curves.sort_values(["volume", "highest_fnr"], ascending=[True, False], kind="stable")
    cheapest = best_first.drop_duplicates([*keys, "flow"]).sort_index(ignore_index=True)
    conditions = [cheapest["baseline_fnr"] >= EVASION_FNR, np.isfinite(cheapest["volume"])]
    outcomes = np.select(conditions, ["missed without chaff", "evaded"], default="holds")
    cheapest.insert(len(keys) + 1, "outcome", outcomes)
    return cheapest


def size_floors(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Find the smallest DoS of which the share `MIN_CAUGHT_SHARE` is caught, with chaff and without.

    Args:
        summary: The table summary.csv of a sweep over sizes.
        keys: The columns to keep apart.

    Returns:
        The table floor.csv, with a row for each value of `keys`.
    """
    by_curve = summary.groupby(keys, sort=False, dropna=False)
    floors = by_curve["alarm_rate"].mean().reset_index()
    sizes = np.unique(summary["size_mbps"])
    for prefix in "", "baseline_":
        fnr = _mean_curves(by_curve.ngroup().to_numpy(), sizes, summary["size_mbps"], summary[f"{prefix}fnr"])
        crossing = first_crossing(sizes, 1 - fnr, MIN_CAUGHT_SHARE)
        floors[f"{prefix}floor_mbps"] = crossing.interpolated
        floors[f"{prefix}size_tried_mbps"] = crossing.tried
    return floors


def _mean_curves(curve: Ints, grid: Floats, x: pd.Series, y: pd.Series) -> Floats:
    """Average scattered points into curves x grid, with NaN where a curve has no point.

    Args:
        curve: For each point, the number of its curve.
        grid: The values that `x` may take.
        x: Each point's place on the grid.
        y: Each point's value.
    """
    means = y.groupby([curve, x.to_numpy()]).mean()
    return means.unstack().reindex(columns=grid).to_numpy(copy=True)
