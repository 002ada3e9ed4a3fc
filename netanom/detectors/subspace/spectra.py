"""The leading eigenvectors of each target's covariance, and the power sums of what they leave.

Chaff c along a direction a turns the covariance C into C + a b' + b a' + s a a', where b is the covariance of
the loads with c and s is the variance of c. Where all targets keep the same bins they share C, and the update
is solved in C's eigenbasis. Otherwise each target's C comes from the bins in which it differs from most others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from netanom.core.arrays import Bools, Floats
from netanom.detectors.subspace.thresholds import power_sums
from netanom.detectors.target_batch import TargetBatch

_CHUNK = 2**16
"""Numbers in a temporary array that should stay in the processor's cache."""


class Spectra(NamedTuple):
    """One entry for each target."""

    means: Floats
    components: Floats
    sums: Floats
    """The `power_sums` of the residual covariance."""
    variance: Floats
    """The trace of the whole covariance."""


class _Eigenbasis(NamedTuple):
    loads: Floats
    kept: Bools
    mean: Floats
    values: Floats
    """Descending."""
    vectors: Floats
    """One to a row."""
    coordinates: Floats
    """Bins x eigenvectors; zero in the bins that are not kept."""


_latest: list[_Eigenbasis] = []
"""A sweep brings block after block of targets to the same clean week."""


def leading_components(covariance: Floats, count: int) -> Floats:
    """The eigenvectors of the largest eigenvalues, as rows, each with its largest entry positive."""
    size = len(covariance)
    return _signed(eigh(covariance, subset_by_index=(size - count, size - 1), driver="evx")[1].T[::-1])


def poisoned_spectra(batch: TargetBatch, count: int) -> Spectra:
    """The spectra of targets whose paths do not change."""
    same_bins = (batch.kept == batch.kept[0]).all()
    spectra = _from_eigenbasis(batch, count) if same_bins and len(batch) > 1 else _from_covariances(batch, count)
    return spectra._replace(components=_signed(spectra.components))


def _signed(components: Floats) -> Floats:
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=-1)[..., None], axis=-1)
    return components * np.sign(largest)


def _decompose(covariances: Floats, a: Floats, b: Floats, s: Floats, count: int) -> tuple[Floats, Floats]:
    """Components and residual power sums of a stack of covariances under their updates. It is overwritten.

    The residual is formed before its powers are: under heavy chaff, traces less the leading powers cancel.
    """
    from netanom.detectors.subspace.covariance_kernels import DSYEVX, add_outer, deflate

    add_outer(covariances, a, b + s[:, None] / 2 * a)
    components = np.empty((len(covariances), count, a.shape[1]))
    if not deflate(DSYEVX, covariances, components):
        raise np.linalg.LinAlgError("The eigenvectors of the covariance did not converge.")
    return components, power_sums(covariances)


def _blocks(total: int, numbers_each: int) -> Iterator[slice]:
    step = max(1, _CHUNK // numbers_each)
    return (slice(start, start + step) for start in range(0, total, step))


def _from_covariances(batch: TargetBatch, count: int) -> Spectra:
    from netanom.detectors.subspace.covariance_kernels import add_outer, own_scatters

    kept, directions = batch.kept, np.ascontiguousarray(batch.paths[0])
    bins = kept.sum(axis=1)
    usual = 2 * kept.sum(axis=0) >= len(batch)
    origin = batch.loads[kept[0]].mean(axis=0)
    centred = np.where(batch.present[:, None], batch.loads - origin, 0)
    common = centred[usual]
    scatter = common.T @ common

    weights = kept.astype(float)
    shifts = weights @ centred / bins[:, None]
    chaff_means = np.vecdot(batch.chaff, weights) / bins
    chaff = (batch.chaff - chaff_means[:, None]) * weights
    b, s = chaff @ centred, np.vecdot(chaff, chaff)

    links = len(origin)
    components, sums = np.empty((len(batch), count, links)), np.empty((len(batch), 3))
    variance = np.empty(len(batch))
    for block in _blocks(len(batch), links**2 // 2):
        scatters = np.empty((len(bins[block]), links, links))
        own_scatters(centred, scatter, usual, np.array(kept[block], order="C"), scatters)
        add_outer(scatters, shifts[block], -bins[block, None] / 2 * shifts[block])
        variance[block] = np.einsum("wii->w", scatters)
        components[block], sums[block] = _decompose(scatters, directions[block], b[block], s[block], count)
    variance += np.vecdot(directions, 2 * b + s[:, None] * directions)
    means, degrees = origin + shifts + chaff_means[:, None] * directions, bins - 1.0
    return Spectra(means, components, sums / degrees[:, None] ** [1, 2, 3], variance / degrees)


def _eigenbasis(loads: Floats, kept: Bools) -> _Eigenbasis:
    for basis in _latest[:]:
        if np.array_equal(basis.kept, kept) and np.array_equal(basis.loads, loads[kept]):
            return basis
    mean = loads[kept].mean(axis=0)
    centred = np.where(kept[:, None], loads - mean, 0)
    values, columns = np.linalg.eigh(centred.T @ centred / (kept.sum() - 1))
    vectors = np.ascontiguousarray(columns.T[::-1])
    basis = _Eigenbasis(loads[kept], kept.copy(), mean, np.maximum(values[::-1], 0), vectors, centred @ vectors.T)
    _latest[:] = [basis]
    return basis


def _from_eigenbasis(batch: TargetBatch, count: int) -> Spectra:
    from netanom.detectors.subspace.secular import solve_updates

    kept, directions = batch.kept[0], batch.paths[0]
    basis = _eigenbasis(batch.loads, kept)
    chaff, bins, links = batch.chaff if kept.all() else batch.chaff * kept, kept.sum(), len(basis.mean)
    chaff_means = chaff.sum(axis=1) / bins
    a = directions @ basis.vectors.T
    b = chaff @ basis.coordinates / (bins - 1)
    s = np.maximum(np.vecdot(chaff, chaff) - bins * chaff_means**2, 0) / (bins - 1)

    vectors, sums = np.empty((len(batch), count, links)), np.empty((len(batch), 3))
    solved = solve_updates(basis.values, a, b, s, vectors)
    for block in _blocks(len(batch), 2 * count * links):
        sums[block] = _residual_sums(basis.values, a[block], b[block], s[block], vectors[block])
    # Equal eigenvalues defeat the secular equation, and a residual far below the clean one has lost digits.
    for target in np.flatnonzero(~solved | ~(sums[:, 0] > 0.01 * basis.values[count:].sum())):
        one = slice(target, target + 1)
        vectors[one], sums[one] = _decompose(np.diag(basis.values)[None], a[one], b[one], s[one], count)
    return Spectra(
        basis.mean + chaff_means[:, None] * directions,
        (vectors.reshape(-1, links) @ basis.vectors).reshape(vectors.shape),
        sums,
        basis.values.sum() + np.vecdot(a, 2 * b + s[:, None] * a),
    )


def _residual_sums(values: Floats, a: Floats, b: Floats, s: Floats, vectors: Floats) -> Floats:
    """The power sums of P C P, where P projects out `vectors`, from terms no larger than the result.

    Write the updated C as D + U'SU, where D holds the trailing clean eigenvalues and the rows of U are the
    leading clean axes, a and b. Every large term is in U, which is projected before any power is taken.
    """
    targets, count, links = vectors.shape
    tail = np.r_[np.zeros(count), values[count:]]
    u = np.zeros((targets, count + 2, links))
    u[:, :count, :count], u[:, count], u[:, count + 1] = np.eye(count), a, b
    u -= u @ vectors.mT @ vectors
    weights = np.zeros((targets, count + 2, count + 2))
    weights[:, :count, :count], weights[:, count, count] = np.diag(values[:count]), s
    weights[:, count, count + 1] = weights[:, count + 1, count] = 1

    ud, vd = u * tail, vectors * tail
    mixed = ud @ vectors.mT
    g0, g1, g2 = weights @ (u @ u.mT), weights @ (ud @ u.mT), weights @ (ud @ ud.mT - mixed @ mixed.mT)
    h1, h2 = vd @ vectors.mT, vd @ vd.mT

    def trace(left: Floats, right: Floats | None = None) -> Floats:
        return np.einsum("wii->w", left) if right is None else np.einsum("wij,wji->w", left, right)

    first = tail.sum() - trace(h1) + trace(g0)
    second = tail @ tail - 2 * trace(h2) + trace(h1, h1) + 2 * trace(g1) + trace(g0, g0)
    third = (tail**3).sum() - 3 * (np.square(vd) @ tail).sum(axis=1) + 3 * trace(h1, h2) - trace(h1 @ h1, h1)
    third += 3 * trace(g2) + 3 * trace(g0, g1) + trace(g0 @ g0, g0)
    return np.stack([first, second, third], axis=1)
