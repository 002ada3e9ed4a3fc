"""A scatter matrix and an eigensolve for each target, in compiled loops that let other threads run.

`spectra.py` uses these where the targets train on different bins. A *scatter matrix* is the sum of the centred bins'
outer products: a covariance that has not been divided by the number of bins.

SciPy's wrappers of LAPACK hold the GIL, and NumPy's `eigh` works out every eigenvector where a few are wanted. So
LAPACK's `dsyevx` is called through its address, which SciPy publishes in `scipy.linalg.cython_lapack`.
"""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.kernels import kernel

_DSYEVX = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 20)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dsyevx")
)


@kernel
def fill_scatters(centred: Floats, shared: Floats, usual: Bools, kept: Bools, scatters: Floats) -> None:
    """Work out each target's sum of outer products over the bins that it keeps.

    Args:
        centred: Bins x links.
        shared: Links x links: that sum over the `usual` bins.
        usual: For each bin, whether most targets keep it.
        kept: Targets x bins.
        scatters: Targets x links x links, filled in with `shared` corrected for the bins in which a target differs.
    """
    bins, links = centred.shape
    rows = np.empty((bins, links))
    signed_rows = np.empty((bins, links))
    for target in range(len(kept)):
        count = 0
        for t in range(bins):
            if kept[target, t] == usual[t]:
                continue
            # A usual bin that this target drops is subtracted. Another bin that it keeps is added.
            sign = -1.0 if usual[t] else 1.0
            for link in range(links):
                rows[count, link] = centred[t, link]
                signed_rows[count, link] = sign * centred[t, link]
            count += 1
        correction = np.dot(rows[:count].T, signed_rows[:count])
        for i in range(links):
            for j in range(links):
                scatters[target, i, j] = shared[i, j] + correction[i, j]


def leading_eigenpairs(matrices: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of a stack of symmetric matrices, and their eigenvectors.

    Args:
        matrices: Matrices x size x size.
        count: How many eigenvalues are wanted.

    Returns:
        The eigenvalues (matrices x count, descending) and the unit eigenvectors (matrices x count x size).
    """
    size = matrices.shape[1]
    work_size = 40 * size  # Enough for LAPACK to work in blocks.
    # The arguments in LAPACK's order and by its names. It takes every one, numbers too, by address.
    arguments: dict[str, Any] = {
        "jobz": np.array([b"V"]),  # Vectors as well as values.
        "range": np.array([b"I"]),  # Chosen by index, from il to iu.
        "uplo": np.array([b"L"]),
        "n": np.array([size], np.intc),
        "a": np.empty((size, size)),
        "lda": np.array([size], np.intc),
        "vl": np.zeros(1),
        "vu": np.zeros(1),
        "il": np.array([size - count + 1], np.intc),
        "iu": np.array([size], np.intc),
        "abstol": np.zeros(1),
        "m": np.zeros(1, np.intc),
        "w": np.empty(size),
        "z": np.empty((size, size)),
        "ldz": np.array([size], np.intc),
        "work": np.empty(work_size),
        "lwork": np.array([work_size], np.intc),
        "iwork": np.empty(5 * size, np.intc),
        "ifail": np.empty(size, np.intc),
        "info": np.zeros(1, np.intc),
    }
    addresses = tuple(array.ctypes.data for array in arguments.values())
    values = np.empty((len(matrices), count))
    vectors = np.empty((len(matrices), count, size))
    buffers = [arguments[name] for name in ("a", "m", "w", "z", "info")]
    if not _solve_each(_DSYEVX, addresses, *buffers, matrices, values, vectors):  # type: ignore[call-arg]
        raise np.linalg.LinAlgError("The eigenvectors of the covariance did not converge.")
    return values, vectors


@kernel
def _solve_each(
    dsyevx: Any,
    addresses: tuple[int, ...],
    a: Floats,
    m: Ints,
    w: Floats,
    z: Floats,
    info: Ints,
    matrices: Floats,
    values: Floats,
    vectors: Floats,
) -> bool:
    """Pass each matrix through LAPACK's buffers, and say whether all converged.

    `dsyevx` is an argument because numba cannot store a kernel that holds an address.
    """
    _, count, size = vectors.shape
    for index in range(len(matrices)):
        for i in range(size):
            for j in range(size):
                a[i, j] = matrices[index, i, j]
        dsyevx(*addresses)
        if info[0] != 0 or m[0] != count:
            return False
        for k in range(count):
            values[index, k] = w[count - 1 - k]
            for i in range(size):
                vectors[index, k, i] = z[count - 1 - k, i]
    return True
