"""Catches running totals that were given as rates."""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError, listing
from netanom.ingest.counters import TURN_32
from netanom.ingest.raw_table import RawTable


def refuse_counters(part: RawTable) -> None:
    rows = len(part.values)
    if rows < 8:
        return
    top = part.values[:48] if part.times is None else part.values[np.argsort(part.times.seconds)[:48]]
    suspects = np.flatnonzero(_rising(top))
    if len(suspects):
        order = slice(None) if part.times is None else np.argsort(part.times.seconds, kind="stable")
        suspects = suspects[_rising(part.values[:, suspects][order])]
    if len(suspects) and (rows > 200 or _all_count(top, suspects)):
        names = [f'"{part.columns[at]}"' if part.columns else str(at + 1) for at in suspects]
        raise InputError(
            f"{part.name}: the values in column {listing(names, 3)} keep rising, as running totals do. "
            'Set traffic.counters = true and what they count, such as unit = "B", or drop them in a column map.'
        )


def _all_count(values: Floats, suspects: Ints) -> bool:
    """Rates too may rise for some hours, so in a short file all must, and in whole numbers or manifold."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    whole = ~(values % 1 > 0).any(axis=0)
    return bool((whole | (high > 5 * low))[suspects].sum() > 0.9 * (high > low).sum())


def _rising(values: Floats) -> Bools:
    """Which columns nearly always rise, or would if they did not wrap at 32 bits."""
    steps = np.diff(values, axis=0)
    up, down = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    rising = (up > (up + down + (steps == 0).sum(axis=0)) / 2) & (up > 5) & (down <= up // 20)
    peak = np.fmax.reduce(values)
    for column in np.flatnonzero(~rising & (peak > TURN_32 / 2) & (peak < TURN_32) & (up + down > 20)):
        own = steps[~np.isnan(steps[:, column]), column]
        rising[column] = np.abs(np.diff(own % TURN_32)).mean() < 0.4 * np.abs(np.diff(own)).mean()
    return rising
