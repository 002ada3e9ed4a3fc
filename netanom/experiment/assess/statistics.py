"""Geometric means over spans of weeks and targets, with intervals that resample both.

Results on one target, or on one span, are alike, so the cells of the table are not independent. Whole spans and
whole targets are drawn instead, each with replacement (Owen's pigeonhole bootstrap).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from netanom.core.arrays import Floats
from netanom.core.seeds import generator

RESAMPLES = 4000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    """With `low`, the 95% interval."""


def geometric_mean(table: Floats, seed: int = 0) -> Estimate:
    """Of a table of spans x targets, in which NaN is a missing cell. For paired rates, pass their ratios.

    A bootstrap of a few things is too narrow, and there are often only three spans. So the interval is the
    resampled standard error of the mean log times Student's t, on Satterthwaite's degrees of freedom.

    >>> round(geometric_mean(np.array([[1.0, 100.0], [4.0, 25.0]])).value, 9)
    10.0
    """
    known, logs, rng = ~np.isnan(table), np.nan_to_num(np.log(table)), generator(seed, "bootstrap")
    mean = logs.sum() / known.sum()
    spans, targets = (_weights(count, rng) for count in table.shape)

    def variance(rows: Floats, columns: Floats) -> float:
        """Of the resampled means, to first order."""
        return float(
            np.var(np.einsum("rs,st,rt->r", rows, (logs - mean) * known, columns, optimize=True) / known.sum())
        )

    total = variance(spans, targets)
    parts = np.array([variance(spans, np.ones_like(targets)), variance(np.ones_like(spans), targets)])
    if not parts.sum() > 1e-24:
        parts = (np.array(table.shape) > 1) * total
    freedom = parts.sum() ** 2 / (parts**2 / np.maximum(np.array(table.shape) - 1, 1)).sum() if total > 1e-24 else 1
    half = float(special.stdtrit(freedom, 0.975) * np.sqrt(total)) if known.sum() > 1 else np.nan
    return Estimate(*np.exp([mean, mean - half, mean + half]).tolist())


def _weights(count: int, rng: np.random.Generator) -> Floats:
    """Resamples x count: how much each thing weighs. Drawing one fewer than there are makes the variance unbiased."""
    draws = max(1, count - 1)
    return rng.multinomial(draws, np.full(count, 1 / count), RESAMPLES) * (count / draws)
