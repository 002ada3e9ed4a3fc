"""An eigensolve for each target, in compiled loops that let other threads run."""

from typing import Any

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.kernels import inlined, kernel
from netanom.core.lapack import routine

DSYEVX = routine("dsyevx", 20)
"""LAPACK's solver for some of the eigenvectors."""


@kernel
def own_scatters(centred: Floats, scatter: Floats, usual: Bools, kept: Bools, scatters: Floats) -> None:
    """Fill in each target's sum of outer products over its `kept` bins, from that over the `usual` ones."""
    rows, signed = np.empty(centred.shape), np.empty(centred.shape)
    for target in range(len(kept)):
        count = 0
        for t in range(len(usual)):
            if kept[target, t] != usual[t]:
                sign = -1.0 if usual[t] else 1.0
                for link in range(centred.shape[1]):
                    rows[count, link], signed[count, link] = centred[t, link], sign * centred[t, link]
                count += 1
        own, change = scatters[target].reshape(-1), np.dot(rows[:count].T, signed[:count]).reshape(-1)
        for at, value in enumerate(scatter.reshape(-1)):
            own[at] = value + change[at]


@kernel
def add_outer(matrices: Floats, left: Floats, right: Floats) -> None:
    """Add left right' + right left' to each matrix. The vectors have a row for each."""
    for target in range(len(matrices)):
        _add_outer(matrices[target], left[target], right[target])


@inlined
def _add_outer(matrix: Floats, u: Floats, v: Floats) -> None:
    for i in range(len(u)):
        row, of_v, of_u = matrix[i], u[i], v[i]
        for j in range(len(u)):
            row[j] += of_v * v[j] + of_u * u[j]


@kernel
def deflate(dsyevx: Any, matrices: Floats, components: Floats) -> bool:
    """Fill in the leading eigenvectors (matrices x count x size), project them out, and say whether all converged."""
    _, count, size = components.shape
    letters = np.array([ord("V"), ord("I"), ord("L")], dtype=np.uint8)  # Vectors; chosen by index; the lower triangle.
    given = np.array([size, size - count + 1, 40 * size, 0, 0], dtype=np.int32)
    n, first, room, found, failed = given[0:], given[1:], given[2:], given[3:], given[4:]
    copy, values, vectors = np.empty((size, size)), np.empty(size), np.empty((size, size))
    work, whole, tolerance = np.empty(40 * size), np.empty(6 * size, dtype=np.int32), np.zeros(1)
    for target in range(len(matrices)):
        matrix, own = matrices[target], components[target]
        # Eigenvalues only guide the inverse iteration that gives the vectors, so rough ones do, unless they are small.
        for roughness in (1e-9, 0.0):
            tolerance[0] = roughness * np.trace(matrix)
            for i in range(size):
                for j in range(size):
                    copy[i, j] = matrix[i, j]
            dsyevx(
                letters.ctypes, letters[1:].ctypes, letters[2:].ctypes, n.ctypes, copy.ctypes, n.ctypes,
                tolerance.ctypes, tolerance.ctypes, first.ctypes, n.ctypes, tolerance.ctypes,
                found.ctypes, values.ctypes, vectors.ctypes, n.ctypes,
                work.ctypes, room.ctypes, whole.ctypes, whole[5 * size :].ctypes, failed.ctypes,
            )  # fmt: skip
            if not failed[0] and found[0] == count and values[0] > 1e6 * tolerance[0]:
                break
        if failed[0] or found[0] != count:
            return False
        for k in range(count):
            for i in range(size):
                own[k, i] = vectors[count - 1 - k, i]
            _project_out(matrix, own[k], values)
    return True


@inlined
def _project_out(matrix: Floats, vector: Floats, image: Floats) -> None:
    """Turn a symmetric matrix M into P M P, where P projects out a unit vector. `image` is room to work in."""
    along = 0.0
    for i in range(len(vector)):
        row, total = matrix[i], 0.0
        for j in range(len(vector)):
            total += row[j] * vector[j]
        image[i], along = total, along + total * vector[i] / 2
    for i in range(len(vector)):
        image[i] = along * vector[i] - image[i]
    _add_outer(matrix, vector, image)
