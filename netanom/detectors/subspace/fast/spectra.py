"""PCA for many targets at once: each one's leading eigenvectors, and the power sums of the other eigenvalues.

Chaff c along a direction a turns the clean covariance C into

    C + ab' + ba' + s aa',

where b is the covariance of the loads with c, and s is the variance of c. So no target needs a pass over its own
poisoned loads. Where all targets keep the same bins they share C, and the update is solved in C's eigenbasis by
`secular.py`. Where targets train on different bins, each needs its own C and a general eigensolver.

`PCA.fit_many` calls this file, only for speed. The *power sums* are the sums of some eigenvalues, of their squares and
of their cubes, from which `thresholds.py` computes Q.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.detectors.subspace.thresholds import power_sums
from netanom.detectors.target_batch import TargetBatch

_BLOCK_VALUES = 2**16
"""Targets are taken in blocks of about this many numbers, which stay in the processor's cache."""


class Spectra(NamedTuple):
    """What PCA needs to know of each target's poisoned loads."""

    means: Floats
    """Targets x links."""
    components: Floats
    """Targets x components x links."""
    residual_sums: Floats
    """Targets x 3: the `power_sums` of the residual covariance."""
    total_variances: Floats
    """For each target, the trace of the whole covariance."""


class _Update(NamedTuple):
    """The terms a, b and s of the formula above, with a row for each target."""

    a: Floats
    b: Floats
    s: Floats

    def of(self, targets: slice) -> "_Update":
        return _Update(self.a[targets], self.b[targets], self.s[targets])

    def factors(self) -> tuple[Floats, Floats]:
        """Two arrays of targets x 2 x links, such that each target's update is left' right."""
        left = np.stack([self.b + self.s[:, None] * self.a, self.a], axis=1)
        right = np.stack([self.a, self.b], axis=1)
        return left, right

    def traces(self) -> Floats:
        return np.vecdot(self.a, 2 * self.b + self.s[:, None] * self.a)


class _Eigenbasis(NamedTuple):
    """The PCA of the clean loads in the kept bins."""

    kept: Bools
    kept_loads: Floats
    mean: Floats
    values: Floats
    """Descending."""
    vectors: Floats
    """One to a row."""
    coordinates: Floats
    """Bins x eigenvectors. They are 0 in the bins that are not kept."""


_latest_basis: list[_Eigenbasis] = []
"""A cache of one, because a sweep brings batch after batch of targets to the same clean week."""


def poisoned_spectra(batch: TargetBatch, count: int) -> Spectra:
    """The spectra of a batch in which each target keeps one direction, with `count` components each."""
    if (batch.kept == batch.kept[0]).all():
        return _from_shared_eigenbasis(batch, count)
    return _from_own_covariances(batch, count)


def _from_shared_eigenbasis(batch: TargetBatch, count: int) -> Spectra:
    """The spectra where all targets keep the same bins: decompose C once, and solve each target's update to it."""
    from netanom.detectors.subspace.fast.secular import solve_updates

    kept = batch.kept[0]
    directions = batch.directions
    bins = kept.sum()
    links = directions.shape[1]
    basis = _clean_eigenbasis(batch.loads, kept)

    chaff = batch.chaff if kept.all() else batch.chaff * kept
    chaff_means = chaff.sum(axis=1) / bins
    update = _Update(
        a=directions @ basis.vectors.T,
        b=chaff @ basis.coordinates / (bins - 1),
        s=np.maximum(np.vecdot(chaff, chaff) - bins * chaff_means**2, 0) / (bins - 1),
    )

    vectors = np.empty((len(batch), count, links))
    solved = np.empty(len(batch), dtype=bool)
    solve_updates(basis.values, update.a, update.b, update.s, vectors, solved)
    sums = np.empty((len(batch), 3))
    for block in _blocks(len(batch), 4 * count * links):
        sums[block] = _residual_sums(basis.values, update.of(block), vectors[block])

    # A residual variance far below the clean one is a small difference of large numbers, and has lost digits.
    solved &= sums[:, 0] > 0.01 * basis.values[count:].sum()
    # Those targets, and any that the secular equation did not solve accurately, go to the general eigensolver.
    for target in np.flatnonzero(~solved):
        this_target = slice(target, target + 1)
        left, right = update.of(this_target).factors()
        covariance = np.diag(basis.values) + left.mT @ right
        vectors[this_target], sums[this_target] = _decompose(covariance, count)

    # One matrix product takes the vectors of all targets from the eigenbasis back to the links.
    components = vectors.reshape(-1, links) @ basis.vectors
    return Spectra(
        means=basis.mean + chaff_means[:, None] * directions,
        components=components.reshape(vectors.shape),
        residual_sums=sums,
        total_variances=basis.values.sum() + update.traces(),
    )


def _clean_eigenbasis(loads: Floats, kept: Bools) -> _Eigenbasis:
    kept_loads = loads[kept]
    for basis in _latest_basis.copy():  # Another thread may replace the entry.
        if np.array_equal(basis.kept, kept) and np.array_equal(basis.kept_loads, kept_loads):
            return basis
    mean = kept_loads.mean(axis=0)
    centred = np.where(kept[:, None], loads - mean, 0)
    covariance = centred.T @ centred / (len(kept_loads) - 1)
    ascending, columns = np.linalg.eigh(covariance)
    values = np.maximum(ascending[::-1], 0)
    vectors = np.ascontiguousarray(columns.T[::-1])
    basis = _Eigenbasis(kept.copy(), kept_loads, mean, values, vectors, centred @ vectors.T)
    _latest_basis[:] = [basis]
    return basis


def _residual_sums(values: Floats, update: _Update, vectors: Floats) -> Floats:
    """The power sums of each target's residual covariance R, without forming a matrix of links x links.

    Taking the leading eigenvalues' powers from the traces would lose every digit under heavy chaff. Instead, write the
    poisoned covariance as D + L'U, where the diagonal D holds the small clean eigenvalues, and the few rows of L and U
    hold the leading ones and the update. With the components V and the projection P = I - V'V,

        R = (D + L'U) P = D + left' right,   where left = [L; -VD] and right = [UP; V].

    The traces of R's powers then follow from the small matrices M_j = right D^j left'.

    Args:
        values: The clean eigenvalues, descending.
        update: The update in the clean eigenbasis.
        vectors: Targets x count x links: V in that basis.
    """
    _, count, links = vectors.shape
    small = values.copy()
    small[:count] = 0
    leading_axes = np.broadcast_to(np.eye(count, links), vectors.shape)
    update_left, update_right = update.factors()
    u = np.concatenate([leading_axes, update_right], axis=1)
    left = np.concatenate([leading_axes * values, update_left, vectors * -small], axis=1)
    right = np.concatenate([u - u @ vectors.mT @ vectors, vectors], axis=1)

    m0 = right @ left.mT
    m1 = (right * small) @ left.mT
    # The diagonal of left' right. Its inner product with that of D^j is the trace of M_j.
    diagonal = np.einsum("trl,trl->tl", left, right)

    def trace_of_product(first: Floats, second: Floats) -> Floats:
        return np.einsum("tij,tji->t", first, second)

    first = small.sum() + diagonal.sum(axis=1)
    second = (small**2).sum() + 2 * diagonal @ small + trace_of_product(m0, m0)
    third = (small**3).sum() + 3 * diagonal @ small**2 + trace_of_product(m0, 3 * m1 + m0 @ m0)
    return np.column_stack([first, second, third])


def _from_own_covariances(batch: TargetBatch, count: int) -> Spectra:
    """The spectra where targets keep different bins: build and decompose a matrix for each.

    This works on scatter matrices, which are covariances times one less than the number of kept bins.
    """
    from netanom.detectors.subspace.fast.covariance_kernels import fill_scatters

    kept = np.array(batch.kept, order="C")
    directions = batch.directions
    bins = kept.sum(axis=1)
    links = directions.shape[1]

    # Targets reject much the same bins, so the scatter of the bins that most of them keep is summed only once.
    origin = batch.loads[kept[0]].mean(axis=0)
    centred = np.where(batch.present[:, None], batch.loads - origin, 0)
    keeping_targets = kept.sum(axis=0)
    usual = keeping_targets >= len(batch) / 2
    usual_rows = centred[usual]
    shared = usual_rows.T @ usual_rows

    weights = kept.astype(float)
    shifts = weights @ centred / bins[:, None]
    chaff_means = np.vecdot(batch.chaff, weights) / bins
    centred_chaff = (batch.chaff - chaff_means[:, None]) * weights
    update = _Update(a=directions, b=centred_chaff @ centred, s=np.vecdot(centred_chaff, centred_chaff))
    # One more row in the factors moves each scatter from the origin to the target's own mean.
    update_left, update_right = update.factors()
    scaled_shifts = -bins[:, None] * shifts
    left = np.concatenate([update_left, scaled_shifts[:, None]], axis=1)
    right = np.concatenate([update_right, shifts[:, None]], axis=1)

    components = np.empty((len(batch), count, links))
    sums = np.empty((len(batch), 3))
    traces = np.empty(len(batch))
    for block in _blocks(len(batch), links**2 // 2):
        scatters = np.empty((len(kept[block]), links, links))
        fill_scatters(centred, shared, usual, kept[block], scatters)
        scatters += left[block].mT @ right[block]
        traces[block] = np.linalg.trace(scatters)
        components[block], sums[block] = _decompose(scatters, count)

    # A scatter matrix over this is a covariance. The three power sums scale with its first three powers.
    degrees_of_freedom = bins - 1.0
    return Spectra(
        means=origin + shifts + chaff_means[:, None] * directions,
        components=components,
        residual_sums=sums / degrees_of_freedom[:, None] ** [1, 2, 3],
        total_variances=traces / degrees_of_freedom,
    )


def _decompose(matrices: Floats, count: int) -> tuple[Floats, Floats]:
    """The leading eigenvectors of each symmetric matrix in a stack, and the power sums of its other eigenvalues."""
    from netanom.detectors.subspace.fast.covariance_kernels import leading_eigenpairs

    values, vectors = leading_eigenpairs(matrices, count)
    residuals = matrices - (vectors.mT * values[:, None]) @ vectors
    return vectors, power_sums(residuals)


def _blocks(targets: int, values_per_target: int) -> Iterator[slice]:
    step = max(1, _BLOCK_VALUES // values_per_target)
    for start in range(0, targets, step):
        yield slice(start, start + step)
