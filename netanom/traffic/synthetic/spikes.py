"""Finds the spikes in measured traffic, and describes them for the model. The constants are round numbers.

This is the first step of `fit.py`. A *spike* is a run of bins far above a series' running median. A series' `SpikeLaw`
says how often spikes come, how long they last and how large they are. Where only link loads were measured, a spike
shows on all links of a path at once, so it is first traced to the flow that explains it.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.units import HOUR_SECONDS, WEEK_SECONDS
from netanom.traffic.synthetic.model import TINY, SpikeLaw

_MEDIAN_SECONDS = 4 * HOUR_SECONDS
"""The width of the running median."""

_SPIKE_SIGMAS = 4
"""A spike stands this many robust standard deviations above the running median."""

_FLOW_SIGMAS = 8
"""A flow that explains a spike in link loads must stand out further, since the best of many scores high by chance."""

_TAIL_INDICES = np.arange(-3.025, 8, 0.05)
"""The Pareto indices to choose from. They avoid whole numbers, at which the formula for a moment fails."""

_MAX_FLOWS_PER_BIN = 4
"""In one bin of link loads, spikes are moved to this many flows at most."""

_MAX_FLOWS_PER_LINK = 4
"""A model of link loads keeps the spikes of at most this many flows for each link."""


class _Excess(NamedTuple):
    """A series less its running median."""

    values: Floats
    sigma: float
    """The robust standard deviation of the values."""


def take_out_spikes(values: Floats, bin_seconds: float) -> Floats:
    """Cut each series' spikes down to its running median, and describe them.

    Args:
        values: Series x bins, each series with a mean of 1 or 0. It is changed.
        bin_seconds: The length of a bin.

    Returns:
        For each series, the fields of its `SpikeLaw`.
    """
    laws = []
    for series in values:
        spikes = find_spikes(series, bin_seconds)
        series -= spikes
        laws.append(_fit_spike_law(spikes, bin_seconds))
    return np.array(laws, dtype=float)


def find_spikes(series: Floats, bin_seconds: float) -> Floats:
    """How far each bin stands above the running median if it is a spike, and 0 if it is not."""
    excess = _excess(series, bin_seconds)
    threshold = max(_SPIKE_SIGMAS * excess.sigma, 1e-6)
    return np.where(excess.values > threshold, excess.values, 0)


def running_median(series: Floats, bin_seconds: float) -> Floats:
    """The median of the four hours around each bin, but of five bins at least."""
    odd_width = round(_MEDIAN_SECONDS / bin_seconds) // 2 * 2 + 1
    return ndimage.median_filter(series, max(5, odd_width), mode="mirror")


def count_rises(flags: Bools) -> Ints:
    """How often the flags turn from false to true, along the last axis."""
    return (flags[..., 1:] & ~flags[..., :-1]).sum(axis=-1)


def split_off_flow_spikes(loads: Floats, matrix: sparse.csc_array, bin_seconds: float) -> tuple[Floats, Ints]:
    """Move the spikes in link loads to the flows that explain them, so that synthetic spikes cross whole paths.

    Args:
        loads: Links x bins, in Mbit/s.
        matrix: The routing matrix, links x flows.
        bin_seconds: The length of a bin.

    Returns:
        The loads that remain, with the spikes of each such flow in a row below them; and the indices of those flows.
    """
    flow_spikes = _spikes_of_flows(loads, matrix, bin_seconds)
    energy = flow_spikes.power(2).sum(axis=1)
    count = min(_MAX_FLOWS_PER_LINK * len(loads), np.count_nonzero(energy))
    strongest_first = np.argsort(-energy, kind="stable")
    flows = np.sort(strongest_first[:count])
    spikes = flow_spikes[flows].toarray()
    remaining = np.maximum(loads - matrix[:, flows] @ spikes, 0)
    return np.vstack([remaining, spikes]), flows


def _spikes_of_flows(loads: Floats, matrix: sparse.csc_array, bin_seconds: float) -> sparse.csr_array:
    """Flows x bins, by matching pursuit: in each bin with a spike, the flow that fits best is taken out, and so on."""
    excesses = [_excess(link, bin_seconds) for link in loads]
    unexplained = np.array([excess.values for excess in excesses])
    sigmas = np.array([excess.sigma for excess in excesses])
    # Links are weighted by their inverse variances, so none may count as perfectly quiet.
    sigmas = np.maximum(sigmas, 0.05 * sigmas.mean()) + 1e-9 * loads.mean()
    weighted_paths = (matrix.T @ sparse.diags_array(sigmas**-2.0)).tocsr()
    norms = np.sqrt(matrix.T.power(2) @ sigmas**-2.0) + TINY

    remaining = loads.copy()
    spikes = sparse.dok_array((matrix.shape[1], loads.shape[1]))
    has_spike = (unexplained > _SPIKE_SIGMAS * sigmas[:, None]).any(axis=0)
    for t in np.flatnonzero(has_spike):
        for _ in range(_MAX_FLOWS_PER_BIN):
            # Each flow's least-squares size in this bin, in standard errors. Dividing by `norms` again gives Mbit/s.
            scores = weighted_paths @ unexplained[:, t] / norms
            flow = scores.argmax()
            if scores[flow] < _FLOW_SIGMAS:
                break
            path = slice(matrix.indptr[flow], matrix.indptr[flow + 1])
            links = matrix.indices[path]
            shares = matrix.data[path]
            fitted_size = scores[flow] / norms[flow]
            largest_possible = (remaining[links, t] / shares).min()  # No link's load may fall below zero.
            size = min(fitted_size, largest_possible)
            unexplained[links, t] -= size * shares
            remaining[links, t] -= size * shares
            spikes[flow, t] += size
    return spikes.tocsr()


def _excess(series: Floats, bin_seconds: float) -> _Excess:
    values = series - running_median(series, bin_seconds)
    # Of a normal distribution, 68.3% lies within one standard deviation.
    return _Excess(values, float(np.quantile(np.abs(values), 0.683)))


def _fit_spike_law(spikes: Floats, bin_seconds: float) -> SpikeLaw:
    """The law whose spikes have the same sum and about the same sum of squares as those of `find_spikes`."""
    spiking = spikes > 0
    if not spiking.any():
        return SpikeLaw(per_week=0, mean_seconds=bin_seconds, smallest=1, largest=1, tail_index=1)
    sizes = spikes[spiking]
    smallest = sizes.min()
    largest = sizes.max() * 1.001  # The bounds must differ.
    means = _pareto_moment(1, smallest, largest)
    mean_squares = _pareto_moment(2, smallest, largest)
    # Choose the tail index whose ratio of mean square to mean is nearest to that of the measured sizes.
    law_over_measured = mean_squares / means * sizes.sum() / (sizes @ sizes)
    best = np.abs(np.log(law_over_measured)).argmin()

    # Spiking bins in a row are one spike. The rate is then set so that the law gives the measured sum.
    spike_count = spiking[0] + count_rises(spiking)  # A spike in the first bin has no rise before it.
    mean_bins = len(sizes) / float(spike_count)
    weeks = len(spikes) * bin_seconds / WEEK_SECONDS
    per_week = sizes.sum() / means[best] / mean_bins / weeks
    return SpikeLaw(per_week, mean_bins * bin_seconds, smallest, largest, _TAIL_INDICES[best])


def _pareto_moment(power: int, smallest: float, largest: float) -> Floats:
    """A moment of the bounded Pareto distribution, for each of `_TAIL_INDICES`."""
    index = _TAIL_INDICES
    ratio = largest / smallest
    return smallest**power * index / (index - power) * (1 - ratio ** (power - index)) / (1 - ratio**-index)
