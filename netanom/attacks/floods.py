"""The shapes of the denial-of-service attack that poisoning is meant to hide."""

from typing import Literal

import numpy as np

from netanom.core.arrays import Floats

Shape = Literal["spike", "sustained", "ramp"]


def dos_profile(shape: Shape, size: float, bins: int = 1) -> Floats:
    """The Mbit/s that a DoS adds in each of its bins. A spike lasts one bin.

    >>> dos_profile("ramp", 100.0, bins=4).tolist()
    [25.0, 50.0, 75.0, 100.0]
    """
    if shape == "ramp":
        return size * np.arange(1, bins + 1) / bins
    return np.full(1 if shape == "spike" else bins, size, dtype=float)
