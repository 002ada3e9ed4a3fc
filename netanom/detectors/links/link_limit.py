"""`link-limit`: a fixed limit on each link."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.batch import Scorer
from netanom.detectors.links.scorers import LimitScorer
from netanom.detectors.scales import Confidence, above_zero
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
        """Learn from bins x links in Mbit/s. The routing is not used."""
        self.scales_ = above_zero(np.quantile(loads, 0.95, axis=0))
        self.threshold_ = float(np.quantile(self.score(loads), self.confidence))
        return self

    def score(self, loads: Floats) -> Floats:
        return (loads / self.scales_).max(axis=1)

    def excess(self, loads: Floats, times: Floats | None) -> Floats:
        """The loads themselves, since this detector has no baseline."""
        return loads

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        return LimitScorer(models, batch, [model.scales_ for model in models])
