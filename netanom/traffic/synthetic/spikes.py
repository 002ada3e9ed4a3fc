"""Finds the spikes in measured traffic and describes them for the model."""

import numpy as np
from scipy import ndimage, sparse

from netanom.core.arrays import Floats, Ints
from netanom.core.units import WEEK_SECONDS

_WINDOW_SECONDS = 4 * 3600
_SCORE = 4
"""A spike stands this many robust standard deviations above the running median."""
_TAILS = np.arange(-3.025, 8, 0.05)
"""The Pareto indices to choose from. The formula for a moment fails at whole numbers."""
_FLOWS_A_BIN = 4
_FLOWS_A_LINK = 4


def take_out_spikes(values: Floats, bin_seconds: float) -> Floats:
    """Cut each series' spikes down to its running median, and describe them so as to keep volume and energy.

    `values` is series x bins, each series of mean 1 or 0. The result has `model.SPIKE_FIELDS` for each.
    """
    weeks = values.shape[1] * bin_seconds / WEEK_SECONDS
    spikes = np.tile([0, bin_seconds, 1, 1, 1.0], (len(values), 1))
    for series, row in zip(values, spikes, strict=True):
        excess = find_spikes(series, bin_seconds)
        spiking = excess > 0
        if not spiking.any():
            continue
        sizes = excess[spiking]
        series[spiking] -= sizes
        least, most = sizes.min(), sizes.max() * 1.001
        first, second = (_pareto_moment(power, least, most) for power in (1, 2))
        best = np.abs(np.log(second / first * sizes.sum() / (sizes @ sizes))).argmin()
        length = len(sizes) / (spiking[0] + (spiking[1:] & ~spiking[:-1]).sum())
        row[:] = sizes.sum() / first[best] / length / weeks, length * bin_seconds, least, most, _TAILS[best]
    return spikes


def find_spikes(series: Floats, bin_seconds: float) -> Floats:
    """How far each bin stands above the running median if it is a spike, and 0 if it is not."""
    excess, spread = _excess(series, bin_seconds)
    return np.where(excess > max(_SCORE * spread, 1e-6), excess, 0)


def running_median(series: Floats, bin_seconds: float) -> Floats:
    """The median of the four hours around each bin."""
    return ndimage.median_filter(series, max(5, round(_WINDOW_SECONDS / bin_seconds) | 1), mode="mirror")


def split_off_paths(loads: Floats, matrix: sparse.csc_array, bin_seconds: float) -> tuple[Floats, Ints]:
    """Move the spikes of `loads` (links x bins) to the flows that explain them, so that they stay on whole paths.

    Returns the loads that remain with a row for each such flow below them, and the indices of those flows.
    """
    excess, spread = map(np.array, zip(*(_excess(link, bin_seconds) for link in loads), strict=True))
    spread = np.maximum(spread, 0.05 * spread.mean()) + 1e-9 * loads.mean()
    weighted = (matrix.T @ sparse.diags_array(spread**-2.0)).tocsr()
    norm = np.sqrt(matrix.T.power(2) @ spread**-2.0) + 1e-300
    rest, found = loads.copy(), []
    for at in np.flatnonzero((excess > _SCORE * spread[:, None]).any(axis=0)):
        for _ in range(_FLOWS_A_BIN):
            score = weighted @ excess[:, at] / norm
            if score[flow := score.argmax()] < 2 * _SCORE:  # The best of many flows scores high by chance.
                break
            path = slice(*matrix.indptr[flow : flow + 2])
            links, shares = matrix.indices[path], matrix.data[path]
            size = min(score[flow] / norm[flow], (rest[links, at] / shares).min())
            excess[links, at] -= size * shares
            rest[links, at] -= size * shares
            found.append((size, flow, at))
    sizes, flows, bins = np.reshape(found, (-1, 3)).T
    moved = sparse.csr_array((sizes, (flows.astype(int), bins.astype(int))), (matrix.shape[1], loads.shape[1]))
    energy = moved.power(2).sum(axis=1)
    kept = np.sort(np.argsort(-energy, kind="stable")[: min(_FLOWS_A_LINK * len(loads), (energy > 0).sum())])
    series = moved[kept].toarray()
    return np.vstack([np.maximum(loads - matrix[:, kept] @ series, 0), series]), kept


def _excess(series: Floats, bin_seconds: float) -> tuple[Floats, float]:
    """A series less its running median, and the robust standard deviation of that."""
    excess = series - running_median(series, bin_seconds)
    return excess, float(np.quantile(np.abs(excess), 0.683))


def _pareto_moment(power: int, least: float, most: float) -> Floats:
    ratio = most / least
    return least**power * _TAILS / (_TAILS - power) * (1 - ratio ** (power - _TAILS)) / (1 - ratio**-_TAILS)
