"""`holt-winters`: a forecast of each link with a level, a trend and a daily cycle."""

from typing import Annotated

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.filters.baseline import DailyBaseline
from netanom.detectors.links.smoothing import DAY, Smoothing


@dataclass(kw_only=True)
class HoltWinters(Smoothing):
    """Scores a bin by the largest excess of a link over its additive Holt-Winters forecast, in mean absolute errors.

    The cycle has a value for each bin of the day, and starts from the window's medians by time of day.
    """

    beta: Annotated[float, Field(ge=0, le=1)] = 0.0003
    """The weight of the level's latest step in the trend."""

    gamma: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The weight of the latest day in the daily cycle."""

    def _gains(self, level_gain: float) -> tuple[float, float, float]:
        return level_gain, level_gain * self.beta, (1 - level_gain) * self.gamma

    def _first_season(self, loads: Floats, times: Floats) -> Floats:
        slots = round(DAY / self.bin_seconds_)
        cycle = DailyBaseline.learn(loads, times).at(np.arange(slots) * (DAY / slots))
        return cycle - cycle.mean(axis=0)

    def _usual(self, errors: Floats) -> Floats:
        return np.abs(errors).mean(axis=0)
