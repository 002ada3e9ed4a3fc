"""`daily-profile`: each link against its usual load at that time of day."""

from typing import Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.filters.baseline import DailyBaseline
from netanom.detectors.links.limits import Confidence
from netanom.network.routing import Routing


@dataclass(kw_only=True)
class DailyProfile:
    """Scores a bin by the largest excess of a link over its median at that time of day, in Mbit/s.

    >>> times = np.arange(0, 86400, 300.0)
    >>> detector = DailyProfile().fit(np.where(times < 43200, 10.0, 50.0)[:, None], None, times)
    >>> detector.score(np.array([[50.0], [50.0]]), np.array([6, 18]) * 3600.0).tolist()
    [40.0, 0.0]
    """

    confidence: Confidence = 0.995
    """The threshold is this quantile of the training scores."""

    def fit(self, loads: Floats, routing: Routing, times: Floats | None = None) -> Self:
        self.baseline_ = DailyBaseline.learn(loads, times)
        self.threshold_ = float(np.quantile(self.score(loads, times), self.confidence))
        return self

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        return (loads - self.baseline_.at(times)).max(axis=1)
