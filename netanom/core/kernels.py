"""The decorator for numba kernels. Import a module that uses it only where the kernel is first needed.

A user's first run waits while kernels compile. To keep that wait short:

- Write bare loops, and pass in the arrays to fill. A small kernel compiles in about a tenth of a second, and each
  allocation, slice assignment or NumPy function on arrays inside it can cost as much again or more.
- Pass writable, C-ordered arrays of one type. Every other layout or type is compiled anew.

numba's disk cache notices edits to a kernel's own file only, so a kernel and those that it calls share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # Division by zero gives infinity or NaN, as in NumPy.
    "error_model": "numpy",
    # Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
}


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk if any folder for that is writable."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS)(function))
