"""The compiled loops of exponential smoothing."""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel


@kernel
def smooth(
    loads: Floats, slots: Ints, level: Floats, trend: Floats, season: Floats, gains: tuple[float, float, float]
) -> Floats:
    """The forecast errors of additive Holt-Winters, as bins x links. `level`, `trend` and `season` are updated.

    `season` is slots x links, and `slots` gives each bin's. Each of the three moves by its gain times the error.
    """
    errors = np.empty(loads.shape)
    for t in range(len(loads)):
        load, cycle, row = loads[t], season[slots[t]], errors[t]
        for link in range(len(level)):
            error = load[link] - level[link] - trend[link] - cycle[link]
            row[link] = error
            level[link] += trend[link] + gains[0] * error
            trend[link] += gains[1] * error
            cycle[link] += gains[2] * error
    return errors
