"""Measures how several consecutive weeks of flows drift, from statistics of the traffic alone."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, optimize

from netanom.core.arrays import Floats
from netanom.core.units import WEEK_SECONDS
from netanom.traffic.recording import Recording
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.drift import WANDER_DAYS, Drift, Drifting, knot_curves
from netanom.traffic.synthetic.fit import fit_model
from netanom.traffic.synthetic.spikes import find_spikes, running_median

_LAG_DAYS = (1, 2, 3, 4, 7, 14, 21, 28)
_HEAVY = 0.2
"""A flow is heavy while it is over twice its usual rate, and over it by this share of the mean link load."""


def fit_drift(recording: Recording) -> Drift:
    """The drift of five or more whole weeks of flows with no bin missing.

    Heavy flows are found first and taken out. Each other figure then makes up the difference between a statistic
    of the measured weeks and the same statistic of synthetic weeks that do not drift.
    """
    values, seconds = np.array(recording.values.T, dtype=float), recording.bin_seconds
    link_load = (recording.routing.matrix @ values.mean(axis=1)).mean()
    weeks, total = values.shape[1] * seconds / WEEK_SECONDS, values.mean(axis=1).sum()
    heavy = take_out_heavy_flows(values, link_load, seconds)

    nothing = Drift([0.0] * len(WANDER_DAYS), 0.0, 0.0, 0.0, [])
    trace = Drifting(Synthetic(fit_model(recording)[0], recording.routing, seconds), nothing)
    still = np.vstack([trace.values(week) for week in range(round(weeks))]).T.astype(float)
    share = values.mean(axis=1) / values.mean(axis=1).sum()
    levels, noise, spikes = (
        share @ measured - share @ drawn
        for measured, drawn in zip(_changes(values, seconds), _changes(still, seconds), strict=True)
    )
    unit = [[_curve_variogram(lag / spacing) for spacing in WANDER_DAYS] for lag in _LAG_DAYS]
    wander = np.sqrt(optimize.nnls(np.array(unit), levels)[0] / (share @ trace.swing**2))
    drift = replace(nothing, wander=wander.tolist(), noise=max(noise, 0) ** 0.5, spikes=max(spikes, 0) ** 0.5)
    return replace(drift, heavy_per_week=len(heavy) / weeks * link_load / total, heavy=heavy)


def take_out_heavy_flows(values: Floats, link_load: float, bin_seconds: float) -> list[list[float]]:
    """Set `values` (flows x bins, whole days) to the usual rate wherever a flow is heavy, and return `Drift.heavy`.

    The usual rate is the median for the time of day. Going by the running median leaves out what counts as spikes.
    """
    per_day, heavy = round(86400 / bin_seconds), []
    for flow in values:
        usual = np.resize(np.median(flow.reshape(-1, per_day), axis=0), len(flow))
        above = running_median(flow, bin_seconds) - usual > np.maximum(usual, _HEAVY * link_load)
        for (span,) in ndimage.find_objects(ndimage.label(ndimage.maximum_filter1d(above, per_day // 24 | 1))[0]):
            excess = np.maximum(flow[span] - usual[span], 0)
            if (hours := len(excess) * bin_seconds / 3600) >= 2:
                rough = np.sqrt((np.diff(excess) ** 2).mean() / 2) / excess.mean()
                heavy.append([hours, excess.mean() / link_load, max(rough, 0.01)])
                flow[span] = usual[span]
    return sorted(heavy)


def _changes(values: Floats, bin_seconds: float) -> tuple[Floats, Floats, Floats]:
    """For each flow, half the mean squared change in the logs of three statistics.

    They are its six-hour median, over each of `_LAG_DAYS`; and, from week to week, its relative step from bin to
    bin and its number of spikes.
    """
    floor = 0.05 * values.mean(axis=1, keepdims=True) + 1e-9
    quarters = np.median(values.reshape(len(values), -1, round(6 * 3600 / bin_seconds)), axis=2)
    weeks = values.reshape(len(values), -1, round(WEEK_SECONDS / bin_seconds))
    steps = np.median(np.abs(np.diff(np.log(weeks + floor[..., None]))), axis=2)
    spiking = np.array([[find_spikes(week, bin_seconds) > 0 for week in flow] for flow in weeks])
    starts = (spiking[..., 1:] & ~spiking[..., :-1]).sum(axis=2)
    levels = np.column_stack([_variogram(np.log(quarters + floor), 4 * lag) for lag in _LAG_DAYS])
    return levels, _variogram(np.log(steps + 1e-3), 1), _variogram(np.log1p(starts), 1)


def _variogram(series: Floats, lag: int) -> Floats:
    return ((series[:, lag:] - series[:, :-lag]) ** 2).mean(axis=1) / 2


def _curve_variogram(lag: float) -> float:
    """Half the mean squared change of a wandering curve of variance 1, over `lag` knots."""
    here = np.linspace(0, 1, 100, endpoint=False)
    first, second = knot_curves(here), knot_curves(here + lag)
    return 1 - sum((first[knot] * second[knot]).mean() for knot in first.keys() & second.keys())
