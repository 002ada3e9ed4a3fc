"""What the simple detectors share."""

from typing import Annotated

import numpy as np
from pydantic import Field

from netanom.core.arrays import Floats

Confidence = Annotated[float, Field(gt=0, lt=1)]


def above_zero(scales: Floats) -> Floats:
    """Scales to divide by. That of an idle or stuck link, zero, becomes a thousandth of their mean.

    >>> above_zero(np.array([0.0, 2000.0])).tolist()
    [1.0, 2000.0]
    """
    return np.where(scales > 1e-9 * scales.mean(), scales, scales.mean() / 1000 or 1.0)
