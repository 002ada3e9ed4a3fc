"""The decorator for numba kernels. Import a module that uses it only where the kernel is first needed.

numba's disk cache notices edits to a kernel's own file only, so a kernel and its callees share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call, and keep the result on disk where a folder is writable."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def in_place(function: Function) -> Function:
    """A kernel that makes no array, and so need not count references: that is slow for slices and calls in a loop."""
    return kernel(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A part of a loop that makes no array. It is compiled into the kernels that call it."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


@inlined
def larger(a: Any, b: Any) -> Any:
    """Unlike `max`, this vectorises."""
    return a if a > b else b


@inlined
def smaller(a: Any, b: Any) -> Any:
    return a if a < b else b
