"""Geometric means over spans of weeks and targets, with intervals that resample both.

Results on one target, or on one span, are alike, so the cells of the table are not independent. Whole spans and
whole targets are drawn instead, each with replacement. This is Owen's pigeonhole bootstrap.

A *span* is some training weeks and the test week after them. A *cell* is the result of one span on one target.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from netanom.core.arrays import Floats
from netanom.core.seeds import generator

RESAMPLES = 4000

MIN_SPANS = 3
"""One span says nothing on how weeks differ. Two leave one degree of freedom, and an interval too wide to use."""
_UPPER_QUANTILE = 0.975
"""The quantile of Student's t at the upper end of a two-sided 95% interval."""


class Estimate(NamedTuple):
    """A value and its 95% interval, whose ends are NaN where there is none."""

    value: float
    low: float
    high: float


def geometric_mean(table: Floats, seed: int = 0) -> Estimate:
    """The geometric mean of a table of rates, or of the ratios of paired rates.

    A bootstrap of a few spans gives too narrow an interval. So the interval is the resampled standard error of the
    mean logarithm times Student's t, on Satterthwaite's degrees of freedom.

    Args:
        table: Spans x targets, with NaN for a missing cell.
        seed: Sets the resampling.

    >>> estimate = geometric_mean(np.array([[1.0, 100.0], [4.0, 25.0]]))
    >>> round(estimate.value, 9), estimate.low
    (10.0, nan)
    """
    logs = np.log(table)
    mean_log = np.nanmean(logs)
    value = float(np.exp(mean_log))
    spans, targets = table.shape
    if spans < MIN_SPANS:
        return Estimate(value, np.nan, np.nan)

    # What each cell adds to the error of the mean, to first order.
    errors = np.nan_to_num(logs - mean_log) / np.count_nonzero(~np.isnan(table))
    rng = generator(seed, "bootstrap")
    span_weights = _resampling_weights(spans, rng)
    target_weights = _resampling_weights(targets, rng)
    # The variance of the mean logarithm when both are resampled, and then when only the spans or the targets are.
    errors_by_target = span_weights @ errors  # Resamples x targets.
    variance = np.var((errors_by_target * target_weights).sum(axis=1))
    span_variance = np.var(span_weights @ errors.sum(axis=1))
    target_variance = np.var(target_weights @ errors.sum(axis=0))

    # Satterthwaite's formula: the degrees of freedom of a sum of two estimated variances.
    degrees_of_freedom = spans - 1.0
    denominator = span_variance**2 / (spans - 1) + target_variance**2 / max(targets - 1, 1)
    if denominator > 0:
        degrees_of_freedom = (span_variance + target_variance) ** 2 / denominator
    t_quantile = special.stdtrit(degrees_of_freedom, _UPPER_QUANTILE)
    factor = float(np.exp(t_quantile * np.sqrt(variance)))
    return Estimate(value, value / factor, value * factor)


def _resampling_weights(count: int, rng: np.random.Generator) -> Floats:
    """Resamples x count: the weight of each item. Drawing one fewer than there are makes the variance unbiased."""
    draws = max(1, count - 1)
    return rng.multinomial(draws, np.full(count, 1 / count), RESAMPLES) * (count / draws)
