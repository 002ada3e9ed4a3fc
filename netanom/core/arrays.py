"""Names for the array types that appear in signatures, and how an array of bins marks a missing one."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

NUMERIC_KINDS = "iufb"
"""The values of `dtype.kind` for signed and unsigned integers, floats and truth values."""


def present_bins(values: Floats) -> Bools:
    """Which rows hold traffic. A missing bin is a whole row of NaN, so one column tells.

    >>> present_bins(np.array([[1.0, 2.0], [np.nan, np.nan]])).tolist()
    [True, False]
    """
    return ~np.isnan(values[:, 0])
