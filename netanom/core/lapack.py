"""LAPACK for numba kernels. SciPy's own wrappers hold the GIL, which would stop other threads."""

import ctypes
from typing import Any

from numba.extending import get_cython_function_address


def routine(name: str, arguments: int) -> Any:
    """SciPy's routine, which takes pointers. Pass it to a kernel as an argument, or numba cannot store that kernel."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
