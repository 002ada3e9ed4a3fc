"""Fits the synthetic model to measured traffic by matching moments, one part after another."""

import numpy as np
from scipy import linalg, optimize

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS
from netanom.core.words import counted
from netanom.traffic.recording import Recording
from netanom.traffic.synthetic.model import HARMONICS, Model, persistence, waves
from netanom.traffic.synthetic.spikes import split_off_paths, take_out_spikes

COMMON_NOISES = {"flows": 12, "links": 48}
"""Links need more, because the flows that they share tie them together."""
_ABSURD = 10
"""A bin whose total is this many times above or below the median is a fault of measurement, or an outage."""
_TROUGH = 0.2
"""A cycle is not followed below this share of its mean, where its logarithm would run away."""


def fit_model(recording: Recording) -> tuple[Model, list[str]]:
    """The model of a recording's flows or links, and phrases on what the fit had to do without."""
    routing, bin_seconds = recording.routing, recording.bin_seconds
    bins, findings = _usable_bins(recording)
    values, names = np.ascontiguousarray(recording.values[bins].T, dtype=float), routing.flows
    if recording.kind == "links":
        values, flows = split_off_paths(values, routing.matrix, bin_seconds)
        names = (*routing.links, *(routing.flows[flow] for flow in flows))
    mean = values.mean(axis=1)
    values /= np.where(mean > 0, mean, 1)[:, None]
    spikes = take_out_spikes(values, bin_seconds)
    body = values.mean(axis=1)

    basis = waves(bin_seconds)
    cycles = _take_out_cycles(values, mean, bins, basis)
    curves = np.exp(cycles @ basis)
    level = np.log(np.maximum(body, 1e-12) / curves.mean(axis=1))
    size = np.exp(level) * np.sqrt((curves**2).mean(axis=1))  # Noise multiplies the cycles.
    values /= size[:, None]
    loadings, noise, common = _fit_noise(values, mean * size, bins, bin_seconds, COMMON_NOISES[recording.kind])
    level -= ((noise**2).sum(axis=1) + loadings**2 @ (common**2).sum(axis=1)) / 2
    return Model(names, mean, level, cycles, loadings, noise, common, spikes), findings


def _usable_bins(recording: Recording) -> tuple[Ints, list[str]]:
    total, bin_seconds, findings = recording.values.sum(axis=1), recording.bin_seconds, []
    typical = np.median(total[total > 0]) if (total > 0).any() else np.inf
    bins = np.flatnonzero((total < typical * _ABSURD) & (total > typical / _ABSURD))
    if len(bins) * bin_seconds < 0.9 * 86400 or len(bins) < 24 or bin_seconds > 86400:
        raise InputError(
            f"The traffic has {len(bins)} usable bins of {bin_seconds:g} s. A synthetic model needs a day of "
            "traffic and 24 bins at least, none longer than a day: give more or finer traffic."
        )
    if odd := int(np.isfinite(total).sum()) - len(bins):
        findings.append(f"{counted(odd, 'bin')} with an absurd total left out of the fit")
    if np.bincount(bins // round(WEEK_SECONDS / bin_seconds)).max() * bin_seconds < 6 * 86400:
        findings.append("no whole week to fit, so the days that are absent follow the average day")
    return bins, findings


def _take_out_cycles(values: Floats, mean: Floats, bins: Ints, basis: Floats) -> Floats:
    """Take each week's own level and cycles out of `values`, and return the cycles of a middling week.

    That is the one of median variance among the fullest. An average over weeks would flatten each flow's slow
    swings, and the spectrum of the links with them. Gaps are filled with the average day.
    """
    week_of, slot = np.divmod(bins, basis.shape[1])
    daily = basis[np.repeat(np.array(HARMONICS) % 7 == 0, 2)]
    average_day = np.maximum(1 + _regress(_relative(values), daily[:, slot]) @ daily, _TROUGH)
    fullest, candidates = np.bincount(week_of).max(), []
    for week in np.unique(week_of):
        here = slice(*np.searchsorted(week_of, [week, week + 1]))
        level = values[:, here].mean(axis=1, keepdims=True)
        whole = average_day.copy()
        whole[:, slot[here]] = _relative(values[:, here]) * whole[:, slot[here]].mean(axis=1, keepdims=True)
        smooth = 1 + _regress(_relative(whole), basis) @ basis
        cycles = _regress(np.log(np.maximum(smooth, _TROUGH)), basis)
        expected = level * _relative(np.exp(cycles @ basis)[:, slot[here]])
        values[:, here] -= expected
        if expected.shape[1] >= 0.9 * fullest:
            candidates.append((mean**2 @ expected.var(axis=1), week, cycles))
    return sorted(candidates)[(len(candidates) - 1) // 2][2]


def _relative(values: Floats) -> Floats:
    """Each row over its mean; 1 for a row of zeros."""
    level = values.mean(axis=1, keepdims=True)
    return np.divide(values, level, out=np.ones_like(values), where=level > 0)


def _regress(values: Floats, regressors: Floats) -> Floats:
    """Least-squares weights beside a constant, held back a little where gaps leave them open."""
    centred = regressors - regressors.mean(axis=1, keepdims=True)
    gram = centred @ centred.T + 1e-3 * centred.shape[1] * np.eye(len(centred))
    return np.linalg.solve(gram, centred @ values.T).T


def _fit_noise(
    residual: Floats, size: Floats, bins: Ints, bin_seconds: float, count: int
) -> tuple[Floats, Floats, Floats]:
    """Loadings, own noise and common noise, such that their exponential varies as the residual does.

    A log-normal series of mean 1 has covariance c where its logarithm has log(1 + c).
    """
    variance = (residual**2).mean(axis=1)
    factors = _common_series(residual * size[:, None], count)
    loadings = residual @ factors.T / len(bins)
    loadings *= np.sqrt(np.log1p(variance) / np.maximum(variance, 1e-300))[:, None]

    longest = min(12 * 3600 / bin_seconds, len(bins) / 3)
    lags = np.unique(np.geomspace(1, max(longest, 2), 12).round().astype(int))
    lags = np.array([lag for lag in lags if np.isin(bins + lag, bins).any()], dtype=int)
    rise = np.vstack([1 - persistence(bin_seconds) ** lags[:, None], np.ones(len(persistence(1)))])
    common = _mix(_variogram(factors, bins, lags), rise)
    covariance = np.maximum(variance[:, None] - _variogram(residual, bins, lags), -0.5)
    wanted = np.log1p(variance)[:, None] - np.log1p(covariance)
    noise = _mix(wanted, rise, loadings**2 @ common**2 @ rise.T)
    return loadings, noise, common


def _common_series(residual: Floats, count: int) -> Floats:
    """The leading principal series of the residuals in Mbit/s, each of variance 1: series x bins."""
    tall = residual.shape[0] > residual.shape[1]
    gram = residual.T @ residual if tall else residual @ residual.T
    power, vectors = linalg.eigh(gram, subset_by_index=[max(len(gram) - count, 0), len(gram) - 1])
    vectors = vectors[:, power > 1e-12 * max(power[-1], 1e-12)][:, ::-1]
    series = vectors.T if tall else vectors.T @ residual
    largest = np.take_along_axis(series, np.abs(series).argmax(axis=1)[:, None], axis=1)
    return series * np.sign(largest) / np.sqrt((series**2).mean(axis=1, keepdims=True))


def _variogram(values: Floats, bins: Ints, lags: Ints) -> Floats:
    """Half the mean squared change over each lag, between bins that are both there; last, the variance."""
    columns = []
    for lag in lags:
        earlier = np.flatnonzero(np.isin(bins + lag, bins))
        change = values[:, np.searchsorted(bins, bins[earlier] + lag)] - values[:, earlier]
        columns.append(np.einsum("ij,ij->i", change, change) / (2 * len(earlier)))
    return np.column_stack([*columns, (values**2).mean(axis=1)])


def _mix(wanted: Floats, rise: Floats, explained: Floats | float = 0.0) -> Floats:
    """Standard deviations of the AR(1) processes whose variograms, `rise`, best make up what is not explained."""
    scales = np.zeros((len(wanted), rise.shape[1]))
    emphasis = np.r_[3, np.ones(len(rise) - 2), 3]  # The change over one bin and the variance matter most.
    for row, whole, rest in zip(scales, wanted, wanted - explained, strict=True):
        if whole[-1] > 1e-18:
            weight = emphasis / np.maximum(whole, 1e-6 * whole[-1])
            row[:] = np.sqrt(optimize.nnls(rise * weight[:, None], rest * weight)[0])
    return scales
