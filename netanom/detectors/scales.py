"""What the simple detectors share: their `confidence` setting, and scales that are safe to divide by."""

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
