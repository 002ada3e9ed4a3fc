"""Fits the synthetic model to measured traffic by matching moments: first spikes, then cycles, then noise.

Arrays here are series x bins. The constants are round numbers, and were not fitted.

`model.py` gives the formula and its terms. Each step estimates one part and takes it out of the values, and the next
works on what is left, the *residuals*. A *variogram* is half the mean squared change of a series over each lag. It
tells how quickly a noise forgets, and so how to share its variance among the fast and slow processes of the model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import DAY_SECONDS, HOUR_SECONDS, WEEK_SECONDS
from netanom.core.words import counted
from netanom.traffic.recording import Recording
from netanom.traffic.synthetic.model import IS_DAILY_WAVE, MEMORY_SECONDS, TINY, Model, bin_correlations, waves
from netanom.traffic.synthetic.spikes import split_off_flow_spikes, take_out_spikes

COMMON_NOISES = {"flows": 12, "links": 48}
"""How many noises the series share. Links need more, because the flows that they share tie them together."""

_ABSURD_RATIO = 10
"""A bin whose total is this many times above or below the median is a fault of measurement, or an outage."""

_MIN_BINS = 24
_MIN_SECONDS = 0.9 * DAY_SECONDS
"""A fit needs this many usable bins, which together last this long: a day, less a few gaps."""

_MIN_FULLNESS = 0.9
"""A week may stand as the typical one if it has this share of the bins of the fullest week."""

_MIN_TROUGH = 0.2
"""A cycle is not followed below this share of its mean, where its logarithm would run away."""

_RIDGE = 1e-3
"""The penalty on the waves' weights. It matters only where gaps leave a weight undetermined."""

_LAGS = 12
_MAX_LAG_SECONDS = 12 * HOUR_SECONDS
"""The noise is matched at this many lags, spaced geometrically from one bin up to this time."""

_END_WEIGHT = 3
"""The change over one bin and the whole variance matter most, so they count this many times as much as other lags."""


class _WeekOfCycles(NamedTuple):
    variance: float
    """That of all series' cycles together, in (Mbit/s)^2."""
    cycles: Floats


class _Noise(NamedTuple):
    """The fields of `Model` that describe noise."""

    loadings: Floats
    own: Floats
    common: Floats


def fit_model(recording: Recording) -> tuple[Model, list[str]]:
    """Fit the model to a recording of flows or of link loads.

    Returns:
        The model, and phrases on what the fit had to do without.
    """
    routing = recording.routing
    bin_seconds = recording.bin_seconds
    bins, findings = _usable_bins(recording)
    values = np.ascontiguousarray(recording.values[bins].T, dtype=float)
    names = routing.flows
    if recording.kind == "links":
        values, flows = split_off_flow_spikes(values, routing.matrix, bin_seconds)
        names = (*routing.links, *(routing.flows[flow] for flow in flows))

    mean = values.mean(axis=1)
    values /= np.where(mean > 0, mean, 1)[:, None]
    spikes = take_out_spikes(values, bin_seconds)
    mean_without_spikes = values.mean(axis=1)

    cycles = _take_out_cycles(values, mean, bins, bin_seconds)
    curves = np.exp(cycles @ waves(bin_seconds))
    level = np.log(np.maximum(mean_without_spikes, 1e-12) / curves.mean(axis=1))

    # Noise multiplies the cycles, so the residuals are measured against the cycles' root mean square.
    amplitude = np.exp(level) * np.sqrt((curves**2).mean(axis=1))
    values /= amplitude[:, None]
    noise = _fit_noise(values, mean * amplitude, bins, bin_seconds, COMMON_NOISES[recording.kind])

    model = Model(names, mean, level, cycles, noise.loadings, noise.own, noise.common, spikes)
    # The exponential of a noise with variance v has the mean exp(v / 2).
    return replace(model, level=level - model.noise_variance / 2), findings


def _usable_bins(recording: Recording) -> tuple[Ints, list[str]]:
    """The indices of the bins that are neither missing nor absurd, and phrases on what is lacking."""
    bin_seconds = recording.bin_seconds
    totals = recording.values.sum(axis=1)
    positive = totals[totals > 0]
    typical = np.median(positive) if len(positive) else np.inf
    bins = np.flatnonzero((totals < typical * _ABSURD_RATIO) & (totals > typical / _ABSURD_RATIO))
    if len(bins) * bin_seconds < _MIN_SECONDS or len(bins) < _MIN_BINS or bin_seconds > DAY_SECONDS:
        raise InputError(
            f"The traffic has {len(bins)} usable bins of {bin_seconds:g} s. A synthetic model needs a day of "
            f"traffic and {_MIN_BINS} bins at least, none longer than a day: give more or finer traffic."
        )

    findings = []
    absurd = int(np.isfinite(totals).sum()) - len(bins)
    if absurd:
        findings.append(f"{counted(absurd, 'bin')} with an absurd total left out of the fit")
    week_of_bin = bins // round(WEEK_SECONDS / bin_seconds)
    bins_in_fullest_week = np.bincount(week_of_bin).max()
    if bins_in_fullest_week * bin_seconds < 6 * DAY_SECONDS:
        findings.append("no whole week to fit, so the days that are absent follow the average day")
    return bins, findings


def _take_out_cycles(values: Floats, mean: Floats, bins: Ints, bin_seconds: float) -> Floats:
    """Subtract each week's own level and cycles, and return the cycles of a typical week.

    That is the week of median variance among those that are nearly as full as the fullest. An average over weeks would
    flatten each flow's slow swings, and with them the spectrum of the link loads.

    Args:
        values: Series x bins, each series divided by its mean. The residuals replace them.
        mean: Each series' mean in Mbit/s.
        bins: The index of each bin in the recording.
        bin_seconds: The length of a bin.
    """
    basis = waves(bin_seconds)
    bins_per_week = basis.shape[1]
    week_of_bin, slot_of_bin = np.divmod(bins, bins_per_week)  # A slot is a bin's place in its week.
    daily = basis[IS_DAILY_WAVE]
    daily_weights = _regress(_divided_by_mean(values), daily[:, slot_of_bin])
    average_day = np.maximum(1 + daily_weights @ daily, _MIN_TROUGH)

    most_bins = np.bincount(week_of_bin).max()
    candidates = []
    for week in np.unique(week_of_bin):
        start, stop = np.searchsorted(week_of_bin, [week, week + 1])
        in_week = slice(start, stop)
        slots = slot_of_bin[in_week]
        measured = values[:, in_week]
        # The week's gaps are filled with the average day.
        filled = average_day.copy()
        filled[:, slots] = _divided_by_mean(measured) * average_day[:, slots].mean(axis=1, keepdims=True)
        # The week is smoothed before its logarithm is fitted, so the cycles follow its mean and not its single bins.
        smooth = 1 + _regress(_divided_by_mean(filled), basis) @ basis
        cycles = _regress(np.log(np.maximum(smooth, _MIN_TROUGH)), basis)
        shape = _divided_by_mean(np.exp(cycles @ basis)[:, slots])
        expected = measured.mean(axis=1, keepdims=True) * shape
        values[:, in_week] -= expected
        if len(slots) >= _MIN_FULLNESS * most_bins:
            total_variance = mean**2 @ expected.var(axis=1)
            candidates.append(_WeekOfCycles(total_variance, cycles))
    candidates.sort(key=lambda candidate: candidate.variance)
    median_week = candidates[(len(candidates) - 1) // 2]
    return median_week.cycles


def _divided_by_mean(values: Floats) -> Floats:
    """Each row divided by its mean. A row of zeros becomes ones."""
    means = values.mean(axis=1, keepdims=True)
    return np.divide(values, means, out=np.ones_like(values), where=means > 0)


def _regress(values: Floats, regressors: Floats) -> Floats:
    """Series x regressors: the weights of a ridge regression with an intercept."""
    count, bins = regressors.shape
    centred = regressors - regressors.mean(axis=1, keepdims=True)
    gram = centred @ centred.T + _RIDGE * bins * np.eye(count)
    return np.linalg.solve(gram, centred @ values.T).T


def _fit_noise(residuals: Floats, mbps: Floats, bins: Ints, bin_seconds: float, common_count: int) -> _Noise:
    """The noise whose exponential has the variance and the variogram of the residuals.

    A log-normal series of mean 1 has the covariance c where its logarithm has log(1 + c).

    Args:
        residuals: Series x bins, as shares of each series' size.
        mbps: Each series' size.
        bins: The index of each bin in the recording.
        bin_seconds: The length of a bin.
        common_count: The most common noises to fit.
    """
    variances = (residuals**2).mean(axis=1, keepdims=True)
    # The common noises are the leading principal components of the residuals in Mbit/s. A series' loadings are its
    # regression on them, rescaled from the series to its logarithm.
    common_series = _principal_series(residuals * mbps[:, None], common_count)
    loadings = residuals @ common_series.T / len(bins)
    loadings *= np.sqrt(np.log1p(variances) / np.maximum(variances, TINY))

    lags = _choose_lags(bins, bin_seconds)
    # The variogram of each process at a variance of 1. It is 1 less the correlation, and so 1 at an infinite lag.
    correlations = bin_correlations(bin_seconds) ** lags[:, None]
    unit_variograms = np.vstack([1 - correlations, np.ones(len(MEMORY_SECONDS))])
    common = _fit_sigmas(_variogram(common_series, bins, lags), unit_variograms)

    # A series' own noise makes up what the common noises leave of the variogram of its logarithm.
    covariances = variances - _variogram(residuals, bins, lags)
    covariances = np.maximum(covariances, -0.5)  # So that log(1 + c) exists.
    log_variograms = np.log1p(variances) - np.log1p(covariances)
    from_common = loadings**2 @ common**2 @ unit_variograms.T
    own_sigmas = _fit_sigmas(log_variograms, unit_variograms, from_common)
    return _Noise(loadings, own_sigmas, common)


def _choose_lags(bins: Ints, bin_seconds: float) -> Ints:
    """The lags, in bins, at which the noise is matched. Only those that separate two of the `bins` are kept."""
    longest = min(_MAX_LAG_SECONDS / bin_seconds, len(bins) / 3)
    spaced = np.geomspace(1, max(longest, 2), _LAGS)
    lags = np.unique(spaced.round().astype(int))
    return np.array([lag for lag in lags if np.isin(bins + lag, bins).any()], dtype=int)


def _principal_series(residuals: Floats, count: int) -> Floats:
    """The scores of the leading principal components, as up to `count` rows over the bins, each of variance 1."""
    # The eigenproblem is solved on the shorter side of the matrix.
    more_series_than_bins = residuals.shape[0] > residuals.shape[1]
    gram = residuals.T @ residuals if more_series_than_bins else residuals @ residuals.T
    largest = [max(len(gram) - count, 0), len(gram) - 1]  # `eigh` orders the eigenvalues from small to large.
    eigenvalues, vectors = linalg.eigh(gram, subset_by_index=largest)
    above_rounding = eigenvalues > 1e-12 * max(eigenvalues[-1], 1e-12)
    series = np.flipud(vectors.T[above_rounding])
    if not more_series_than_bins:
        series = series @ residuals
    # An eigenvector's sign is arbitrary, so each row is turned to make its largest value positive.
    peak_bins = np.abs(series).argmax(axis=1, keepdims=True)
    peaks = np.take_along_axis(series, peak_bins, axis=1)
    root_mean_squares = np.sqrt((series**2).mean(axis=1, keepdims=True))
    return series * np.sign(peaks) / root_mean_squares


def _variogram(values: Floats, bins: Ints, lags: Ints) -> Floats:
    """Series x (lags + 1): half the mean squared change over each lag, and last the variance, for an infinite lag."""
    columns = []
    for lag in lags:
        # The columns of each pair of usable bins that are `lag` apart in the recording.
        earlier = np.flatnonzero(np.isin(bins + lag, bins))
        later = np.searchsorted(bins, bins[earlier] + lag)
        changes = values[:, later] - values[:, earlier]
        sums_of_squares = np.einsum("ij,ij->i", changes, changes)
        columns.append(sums_of_squares / (2 * len(earlier)))
    return np.column_stack([*columns, (values**2).mean(axis=1)])


def _fit_sigmas(variograms: Floats, unit_variograms: Floats, explained: Floats | float = 0.0) -> Floats:
    """The standard deviations of the AR(1) processes that best make up each variogram, by relative error.

    Args:
        variograms: Series x lags, with the variance last.
        unit_variograms: Lags x processes: the variogram of each process at a variance of 1.
        explained: The part of `variograms` that other noise accounts for.

    Returns:
        Series x processes.
    """
    lag_weights = np.ones(len(unit_variograms))
    lag_weights[[0, -1]] = _END_WEIGHT
    unexplained = variograms - explained
    sigmas = np.zeros((len(variograms), len(MEMORY_SECONDS)))
    for series, variogram in enumerate(variograms):
        variance = variogram[-1]
        if variance > 1e-18:
            weights = lag_weights / np.maximum(variogram, 1e-6 * variance)
            process_variances, _ = optimize.nnls(unit_variograms * weights[:, None], unexplained[series] * weights)
            sigmas[series] = np.sqrt(process_variances)
    return sigmas
