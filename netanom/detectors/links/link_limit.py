"""`link-limit`: a fixed limit on each link."""

from typing import Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.filters.baseline import quantiles
from netanom.detectors.links.limits import Confidence, above_zero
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
        self.limits_ = above_zero(quantiles(loads.T, 0.95))
        self.threshold_ = float(np.quantile(self.score(loads), self.confidence))
        return self

    def score(self, loads: Floats) -> Floats:
        return (loads / self.limits_).max(axis=1)
