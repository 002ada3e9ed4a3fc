"""What the simple detectors share: their `confidence` setting, and scores in units of a scale for each link."""

from typing import Annotated

import numpy as np
from pydantic import Field

from netanom.core.arrays import Floats

Confidence = Annotated[float, Field(gt=0, lt=1)]


def above_zero(scales: Floats) -> Floats:
    """Each link's scale. That of an idle or stuck link, which is zero, becomes a thousandth of their mean.

    >>> above_zero(np.array([0.0, 2000.0])).tolist()
    [1.0, 2000.0]
    """
    mean = scales.mean()
    if mean == 0:
        return np.ones_like(scales)
    return np.where(scales > 1e-9 * mean, scales, mean / 1000)


def largest_ratio(values: Floats, scales: Floats) -> Floats:
    """For each bin, the largest of its links' values as a multiple of that link's scale. NaN is passed over.

    >>> largest_ratio(np.array([[10.0, 150.0], [30.0, np.nan]]), np.array([10.0, 100.0])).tolist()
    [1.5, 3.0]
    """
    return np.fmax.reduce(values / scales, axis=1)
