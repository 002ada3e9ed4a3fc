"""`link-limit`: a fixed limit on each link."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.base import Detector
from netanom.detectors.batch import Scorer
from netanom.detectors.batch.per_link import statistics_per_target
from netanom.detectors.links.scorers import LimitScorer
from netanom.detectors.scales import Confidence, above_zero
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


class Training(NamedTuple):
    """What `link-limit` takes from its training bins, in Mbit/s."""

    percentiles: Floats
    """Each link's 95th percentile."""
    loads: Floats
    """Bins x links, from which the threshold is set."""

    @classmethod
    def learn(cls, loads: Floats, times: Floats | None = None) -> "Training":
        return cls(np.quantile(loads, 0.95, axis=0), loads)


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
        return self._set_limits(Training.learn(loads))

    def score(self, loads: Floats) -> Floats:
        return (loads / self.scales_).max(axis=1)

    def excess(self, loads: Floats, times: Floats | None) -> Floats:
        """The loads themselves, since this detector has no baseline."""
        return loads

    def _set_limits(self, training: Training) -> Self:
        self.scales_ = above_zero(training.percentiles)
        self.threshold_ = float(np.quantile(self.score(training.loads), self.confidence))
        return self

    # The rest only makes simulations quicker; see `netanom.detectors.batch`.

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        return [copy.copy(self)._set_limits(training) for training in statistics_per_target(Training.learn, batch)]

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        return LimitScorer(models, batch, [model.scales_ for model in models])
