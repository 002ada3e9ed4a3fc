"""`ewma`: an exponentially weighted moving average of each link."""

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.links.smoothing import Smoothing


@dataclass(kw_only=True)
class EWMA(Smoothing):
    """Scores a bin by the largest excess of a link over its moving average, in standard deviations of that excess.

    >>> loads = np.random.default_rng(0).normal(100, 1, (2000, 3))
    >>> detector = EWMA(half_life="1h").fit(loads, None)
    >>> detector.score(np.full((25, 3), 140.0))[::12].round(-1).tolist()
    [40.0, 20.0, 10.0]
    """

    def _gains(self, level_gain: float) -> tuple[float, float, float]:
        return level_gain, 0.0, 0.0

    def _first_season(self, loads: Floats, times: Floats) -> Floats:
        return np.zeros((1, loads.shape[1]))

    def _usual(self, errors: Floats) -> Floats:
        return np.sqrt(np.einsum("tl,tl->l", errors, errors) / len(errors))
