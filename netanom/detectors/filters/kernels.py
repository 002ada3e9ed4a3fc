"""The compiled loops of the flow filters. Each visits one flow at a time, so no bins x flows array is ever held.

`starts`, `links` and `shares` are the three arrays of the routing matrix in compressed columns.

The detectors' kernels call `copy_bins` and `sum_rows`, and numba's disk cache does not notice edits across files.
After changing either, delete the `__pycache__` folders under `detectors`.
"""

from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import inlined, kernel
from netanom.core.lapack import routine

CHOLESKY = routine("dpotrf", 5), routine("dpotri", 5)
"""LAPACK's factor of a positive definite matrix, and the inverse from that factor."""


@kernel
def changed_scatter(scatter: Floats, steps: Floats, weights: Floats, u: Floats, v: Floats) -> Floats:
    """`scatter`, plus each step's outer product times its weight, plus u v' + v u', over the number of steps."""
    used, links = np.flatnonzero(weights), len(u)
    rows, weighted = np.empty((len(used), links)), np.empty((len(used), links))
    for row, t in enumerate(used):
        for link in range(links):
            rows[row, link], weighted[row, link] = steps[t, link], weights[t] * steps[t, link]
    total, share = np.dot(rows.T, weighted), 1 / len(steps)
    for i in range(links):
        for j in range(links):
            total[i, j] = (total[i, j] + scatter[i, j] + u[i] * v[j] + v[i] * u[j]) * share
    return total


@kernel
def _first_variances(starts: Ints, links: Ints, shares: Floats, link_variances: Floats) -> Floats:
    """A first guess at each flow's variance: its even part of the variance of a link, where that is least."""
    crossing = np.zeros(len(link_variances))
    for i in range(len(links)):
        crossing[links[i]] += shares[i] ** 2
    variances = np.full(len(starts) - 1, link_variances.max())
    for flow in range(len(variances)):
        for i in range(starts[flow], starts[flow + 1]):
            variances[flow] = min(variances[flow], link_variances[links[i]] / crossing[links[i]])
    return variances


@kernel
def _link_scatter(starts: Ints, links: Ints, shares: Floats, variances: Floats, noise: Floats) -> Floats:
    """A diag(variances) A' + diag(noise): the covariance of the links if flows vary independently."""
    scatter = np.diag(noise)
    for flow in range(len(variances)):
        first, last = np.uintp(starts[flow]), np.uintp(starts[flow + 1])
        for i in range(first, last):
            row, weight = np.uintp(links[i]), variances[flow] * shares[i]
            for j in range(first, last):
                scatter[row, np.uintp(links[j])] += weight * shares[j]
    return scatter


@kernel
def along_flows(starts: Ints, links: Ints, shares: Floats, matrix: Floats) -> Floats:
    """a' matrix a, for each flow's column a."""
    forms = np.empty(len(starts) - 1)
    for flow in range(len(forms)):
        first, last = np.uintp(starts[flow]), np.uintp(starts[flow + 1])
        total = 0.0
        for i in range(first, last):
            row, inner = np.uintp(links[i]), 0.0
            for j in range(first, last):
                inner += matrix[row, np.uintp(links[j])] * shares[j]
            total += shares[i] * inner
        forms[flow] = total
    return forms


@kernel
def _invert(factor: Any, finish: Any, matrix: Floats) -> None:
    """Overwrite a positive definite matrix with its inverse."""
    lower, given = np.full(1, ord("L"), dtype=np.uint8), np.full(2, len(matrix), dtype=np.int32)
    factor(lower.ctypes, given.ctypes, matrix.ctypes, given.ctypes, given[1:].ctypes)
    finish(lower.ctypes, given.ctypes, matrix.ctypes, given.ctypes, given[1:].ctypes)
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i]


@kernel
def fit_precision(
    factor: Any,
    finish: Any,
    columns: tuple[Ints, Ints, Floats],
    scatter: Floats,
    noise: Floats,
    common: Floats,
    rounds: int,
    largest: float,
) -> tuple[Floats, Floats]:
    """The inverse P of A diag(v) A' + diag(noise) + common common', with v fitted to `scatter`, and each flow's a'Pa.

    Each round multiplies a flow's variance by the ratio of what its filter lets through to what the model expects. The
    fixed point is the Gaussian maximum likelihood. No variance is above `largest`. `CHOLESKY` gives the first two.
    """
    starts, links, shares = columns
    of_links = noise.copy()
    for link in range(len(noise)):
        of_links[link] += scatter[link, link]
    variances, done = _first_variances(starts, links, shares, of_links), 0
    while True:
        for flow in range(len(variances)):
            variances[flow] = min(variances[flow], largest)
        precision = _link_scatter(starts, links, shares, variances, noise)
        for i in range(len(common)):
            for j in range(len(common)):
                precision[i, j] += common[i] * common[j]
        _invert(factor, finish, precision)
        gains = along_flows(starts, links, shares, precision)
        if done == rounds:
            return precision, gains
        passed, done = along_flows(starts, links, shares, np.dot(np.dot(precision, scatter), precision)), done + 1
        for flow in range(len(variances)):
            variances[flow] *= max(passed[flow], 0) / (gains[flow] if gains[flow] > 0 else 1)


@inlined
def copy_bins(source: Floats, start: int, out: Floats, to: int, count: int) -> None:
    """Copy `count` columns. A slice assignment would take several times as long."""
    for row in range(len(source)):
        given, own = source[row, start:], out[row, to:]
        for t in range(count):
            own[t] = given[t]


@inlined
def sum_rows(rows: Floats, links: Ints, shares: Floats, weight: float, series: Floats) -> None:
    """series = weight x the sum of these links' rows, each times its share."""
    last, real = len(links) - 1, series.dtype.type
    if last < 0:
        series[:] = 0
    for i in range(0, len(links), 4):  # Four rows a pass, the last repeated with no weight: stores are the cost.
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = rows[links[i]], rows[links[j]], rows[links[k]], rows[links[m]]
        w, x = real(weight * shares[i]), real(weight * shares[j] * (j > i))
        y, z = real(weight * shares[k] * (k > j)), real(weight * shares[m] * (m > k))
        if i == 0:
            for t in range(len(series)):
                series[t] = w * a[t] + x * b[t] + y * c[t] + z * d[t]
        else:
            for t in range(len(series)):
                series[t] += w * a[t] + x * b[t] + y * c[t] + z * d[t]


@kernel
def best_flows(
    starts: Ints, links: Ints, shares: Floats, gains: Floats, whitened: Floats, least: Floats
) -> tuple[Ints, Floats]:
    """For each column of `whitened` (links x bins): the flow that explains most of it, and that flow's change.

    A flow that changes by less than `least` is named only if all do, so that a tremor in a very steady flow
    does not take the blame for a jump in a restless one.
    """
    bins = whitened.shape[1]
    flows, sizes = np.zeros(bins, dtype=np.int64), np.zeros(bins)
    merits, change = np.full(bins, -1.0), np.empty(bins)
    for flow in range(len(gains)):
        gain = gains[flow]
        if gain == 0:
            continue
        path = slice(starts[flow], starts[flow + 1])
        sum_rows(whitened, links[path], shares[path], 1 / gain, change)
        for t in range(bins):
            merit = gain * change[t] ** 2 * (1.0 if abs(change[t]) >= least[t] else 1e-12)
            if merit > merits[t] * (1 + 1e-9):  # Of flows that look alike, the first, whatever the rounding.
                merits[t], flows[t], sizes[t] = merit, flow, change[t]
    return flows, sizes
