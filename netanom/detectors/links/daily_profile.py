"""`daily-profile`: each link against its usual load at that time of day."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.base import Cost
from netanom.detectors.batch import Scorer
from netanom.detectors.filters.baseline import DailyBaseline
from netanom.detectors.links.limits import Confidence
from netanom.detectors.links.scorers import LinkScorer
from netanom.detectors.target_batch import TargetBatch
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
        self.baseline_, self.scales_ = DailyBaseline.learn(loads, times), np.ones(loads.shape[1])
        self.threshold_ = float(np.quantile(self.score(loads, times), self.confidence))
        return self

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        return self.excess(loads, times).max(axis=1)

    def excess(self, loads: Floats, times: Floats | None) -> Floats:
        return loads - self.baseline_.at(times)

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        return Cost(4e-5 * len(routing.links), 1e-5 * len(routing.links))

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        return LinkScorer(models, batch)
