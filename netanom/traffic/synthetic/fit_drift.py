"""Measures how consecutive weeks of flows drift, from statistics of the traffic alone.

The constants are round numbers, and were not fitted.

The result is the `Drift` of `drift.py`, which defines *wander*, *swing* and *heavy flow*. A *variogram* is half the
mean squared change of a series over a lag. Those of independent parts add up, so what the measured weeks have beyond
synthetic weeks without drift is the variogram of the drift.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize

from netanom.core.arrays import Floats
from netanom.core.units import DAY_SECONDS, HOUR_SECONDS, WEEK_SECONDS
from netanom.traffic.recording import Recording
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.drift import WANDER_DAYS, Drift, Drifting, HeavyFlow, knot_curves
from netanom.traffic.synthetic.fit import fit_model
from netanom.traffic.synthetic.spikes import count_rises, find_spikes, running_median

_LAG_DAYS = (1, 2, 3, 4, 7, 14, 21, 28)
"""The lags over which changes of level are matched."""

_LEVELS_PER_DAY = 4
"""A flow's level is its median over six hours."""

_HEAVY_SHARE = 0.2
"""A flow is heavy while it is over twice its usual rate, and over that rate by this share of the mean link load."""

_MIN_HEAVY_HOURS = 2
"""A shorter spell does not count as a heavy flow, and stays in the series."""


class _Changes(NamedTuple):
    """Half the mean squared change in the logarithms of three statistics, averaged over flows."""

    levels: Floats
    """Of a flow's level, over each of `_LAG_DAYS`."""
    noise: float
    """Of its median relative step from bin to bin, from one week to the next."""
    spikes: float
    """Of its number of spikes, from one week to the next."""


def fit_drift(recording: Recording) -> Drift:
    """The drift of five or more whole weeks of flows, with no bin missing.

    Heavy flows are found first and taken out. Each other figure then makes up the difference between a statistic of
    the measured weeks and the same statistic of synthetic weeks that do not drift.
    """
    bin_seconds = recording.bin_seconds
    flows = np.array(recording.values.T, dtype=float)
    weeks = flows.shape[1] * bin_seconds / WEEK_SECONDS
    total = flows.mean(axis=1).sum()
    link_load = (recording.routing.matrix @ flows.mean(axis=1)).mean()
    heavy = take_out_heavy_flows(flows, link_load, bin_seconds)

    model, _ = fit_model(recording)
    no_drift = Drift(wander=[0.0] * len(WANDER_DAYS), noise=0.0, spikes=0.0, heavy_per_week=0.0, heavy=[])
    trace = Drifting(Synthetic(model, recording.routing, bin_seconds), no_drift)
    drawn_weeks = [trace.values(week) for week in range(round(weeks))]
    drawn_flows = np.vstack(drawn_weeks).T.astype(float)

    weights = flows.mean(axis=1) / flows.mean(axis=1).sum()
    measured = _changes(flows, weights, bin_seconds)
    drawn = _changes(drawn_flows, weights, bin_seconds)
    # Lags x spacings. Non-negative least squares finds the variance of each wandering curve that fills the difference.
    unit_variograms = np.array([[_curve_variogram(lag / spacing) for spacing in WANDER_DAYS] for lag in _LAG_DAYS])
    wander_variances, _ = optimize.nnls(unit_variograms, measured.levels - drawn.levels)
    mean_squared_swing = weights @ trace.swing**2
    return Drift(
        wander=np.sqrt(wander_variances / mean_squared_swing).tolist(),
        noise=max(measured.noise - drawn.noise, 0) ** 0.5,
        spikes=max(measured.spikes - drawn.spikes, 0) ** 0.5,
        heavy_per_week=len(heavy) / weeks * link_load / total,
        heavy=heavy,
    )


def take_out_heavy_flows(flows: Floats, link_load: float, bin_seconds: float) -> list[HeavyFlow]:
    """Set each flow to its usual rate wherever it is heavy. The usual rate is the median for the time of day.

    Args:
        flows: Flows x bins over whole days, in Mbit/s. It is changed.
        link_load: The mean link load in Mbit/s.
        bin_seconds: The length of a bin.

    Returns:
        What was taken out, the shortest first.
    """
    bins_per_day = round(DAY_SECONDS / bin_seconds)
    bins_per_half_hour = bins_per_day // 48
    heavy = []
    for flow in flows:
        usual_day = np.median(flow.reshape(-1, bins_per_day), axis=0)
        usual = np.resize(usual_day, len(flow))  # That day, repeated.
        # The running median leaves out what counts as spikes.
        rise = running_median(flow, bin_seconds) - usual
        is_heavy = rise > np.maximum(usual, _HEAVY_SHARE * link_load)
        # Heavy bins are widened by about half an hour on each side, so that a short dip does not end a spell.
        widened = ndimage.maximum_filter1d(is_heavy, 2 * bins_per_half_hour + 1)
        spells, _ = ndimage.label(widened)
        for (spell,) in ndimage.find_objects(spells):
            excess = np.maximum(flow[spell] - usual[spell], 0)
            hours = len(excess) * bin_seconds / HOUR_SECONDS
            if hours >= _MIN_HEAVY_HOURS:
                roughness = np.sqrt(_variogram(excess, 1)) / excess.mean()
                heavy.append(HeavyFlow(hours, excess.mean() / link_load, max(roughness, 0.01)))
                flow[spell] = usual[spell]
    return sorted(heavy)


def _changes(flows: Floats, weights: Floats, bin_seconds: float) -> _Changes:
    """The changes in flows x bins over whole weeks, averaged with a weight for each flow."""
    # The logarithm of a flow that is nearly idle would swamp the others.
    floored = flows + 0.05 * flows.mean(axis=1, keepdims=True) + 1e-9
    bins_per_level = round(DAY_SECONDS / _LEVELS_PER_DAY / bin_seconds)
    by_level = (len(flows), -1, bins_per_level)  # The shape flows x levels x bins.
    by_week = (len(flows), -1, round(WEEK_SECONDS / bin_seconds))  # The shape flows x weeks x bins.

    log_levels = np.log(np.median(floored.reshape(by_level), axis=2))
    level_changes = [weights @ _variogram(log_levels, _LEVELS_PER_DAY * lag) for lag in _LAG_DAYS]

    relative_steps = np.abs(np.diff(np.log(floored.reshape(by_week))))
    median_steps = np.median(relative_steps, axis=2)
    noise_change = weights @ _variogram(np.log(median_steps + 1e-3), 1)

    is_spike = np.array([[find_spikes(week, bin_seconds) > 0 for week in flow] for flow in flows.reshape(by_week)])
    spike_counts = count_rises(is_spike)
    spike_change = weights @ _variogram(np.log1p(spike_counts), 1)
    return _Changes(np.array(level_changes), float(noise_change), float(spike_change))


def _variogram(series: Floats, lag: int) -> Floats:
    """Half the mean squared change over `lag` steps, along the last axis."""
    return ((series[..., lag:] - series[..., :-lag]) ** 2).mean(axis=-1) / 2


def _curve_variogram(lag: float) -> float:
    """Half the mean squared change of a wandering curve of variance 1, over `lag` knots."""
    positions = np.linspace(0, 1, 100, endpoint=False)
    earlier = knot_curves(positions)
    later = knot_curves(positions + lag)
    correlation = sum((earlier[knot] * later[knot]).mean() for knot in earlier.keys() & later.keys())
    return 1 - correlation
