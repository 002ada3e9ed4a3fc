"""`link-limit`: a fixed limit on each link."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.base import Cost
from netanom.detectors.batch import Scorer
from netanom.detectors.filters.baseline import quantiles
from netanom.detectors.links.limits import Confidence, above_zero
from netanom.detectors.links.scorers import LinkScorer
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


@dataclass(kw_only=True)
class LinkLimit:
    """Scores a bin by the largest ratio of a link's load to its 95th percentile in training.

    >>> detector = LinkLimit().fit(np.tile([10.0, 100.0], (50, 1)), None)
    >>> detector.score(np.array([[10.0, 150.0], [30.0, 150.0]])).tolist()
    [1.5, 3.0]
    """

    confidence: Confidence = 0.995
    """The threshold is this quantile of the training scores."""

    def fit(self, loads: Floats, routing: Routing) -> Self:
        self.scales_ = above_zero(quantiles(loads.T, 0.95))
        self.threshold_ = float(np.quantile(self.score(loads), self.confidence))
        return self

    def score(self, loads: Floats) -> Floats:
        return (loads / self.scales_).max(axis=1)

    def excess(self, loads: Floats, times: Floats | None) -> Floats:
        return loads

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        return Cost(2e-5 * len(routing.links), 1e-5 * len(routing.links))

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        return LinkScorer(models, batch)
