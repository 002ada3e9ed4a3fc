"""The alarms of an `Analysis`: each flagged bin, with the one flow that best explains that bin alone."""

from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.incidents.analysis import Analysis
from netanom.incidents.measurements import SeriesLayout
from netanom.incidents.whole_bins import identified_flows, in_period


class Alarm(NamedTuple):
    """A flagged bin, with the one flow that best explains it."""

    bin: int
    score: float
    flow: str
    size_mbps: float


def find_alarms(analysis: Analysis, since: int) -> list[Alarm]:
    """The flagged bins from the bin `since` on."""
    deviations = analysis.deviations
    rows = np.flatnonzero(analysis.scores > analysis.thresholds)
    rows = rows[rows + deviations.first_bin >= since]
    bins = rows + deviations.first_bin
    changes = deviations.loads[rows] - deviations.usual[rows]
    if analysis.whole_bins is None:
        changes = np.maximum(changes, 0)  # Only a rise alarms.
    flows, sizes = _likeliest_flows(changes, deviations.limits[rows], analysis.layout)

    flow_names = analysis.layout.routing.flows
    if analysis.whole_bins:
        # A detector that can name the flow itself overrules that estimate.
        for period in analysis.whole_bins.periods:
            inside = in_period(bins, period)
            if inside.any() and hasattr(period.models[0], "identify"):
                flows[inside], sizes[inside] = identified_flows(period, bins[inside], len(flow_names))
    fields = zip(bins.tolist(), analysis.scores[rows].tolist(), flows, sizes.tolist(), strict=True)
    return [Alarm(bin, score, flow_names[flow], size) for bin, score, flow, size in fields]


def _likeliest_flows(changes: Floats, limits: Floats, layout: SeriesLayout) -> tuple[Ints, Floats]:
    """For each of some bins, the one flow that best explains its changes, by weighted least squares.

    Args:
        changes: Bins x series, in Mbit/s. Any cell may be NaN.
        limits: The limit of each of those cells. A series weighs less the larger its limit is.
        layout: The series.

    Returns:
        The index of each bin's flow, and that flow's change in Mbit/s.
    """
    flows = np.zeros(len(changes), dtype=int)
    sizes = np.zeros(len(changes))
    squared_paths = layout.matrix.power(2)
    step = max(1, 2**20 // layout.matrix.shape[1])  # Bins x flows can fill the memory.
    # With the weights w and a flow's path a, the flow's best size is sum(w a change) / sum(w a^2). That size times
    # the numerator is how much the flow lowers the weighted squared error.
    for start in range(0, len(changes), step):
        rows = slice(start, start + step)
        weights = np.where(np.isnan(changes[rows]), 0, limits[rows].astype(float) ** -2)
        numerators = (np.nan_to_num(changes[rows]) * weights) @ layout.matrix
        denominators = np.maximum(weights @ squared_paths, 1e-300)
        estimates = numerators / denominators
        flows[rows] = (estimates * numerators).argmax(axis=1)
        sizes[rows] = np.take_along_axis(estimates, flows[rows, None], axis=1)[:, 0]
    return flows, sizes
