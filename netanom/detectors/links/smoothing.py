"""What `ewma` and `holt-winters` share: a running forecast of each link, and a band around it."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self, cast

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.units import Duration
from netanom.detectors.base import Cost, copy_detector
from netanom.detectors.batch import Scorer
from netanom.detectors.links.limits import Confidence, above_zero
from netanom.detectors.links.scorers import SmoothingScorer
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

DAY = 86400


@dataclass(kw_only=True)
class Smoothing:
    """Scores a bin by the largest excess of a link over its forecast, in units of that link's usual error.

    The forecast learns from every bin that is scored. The usual error changes only in `fit`: a running one would let a
    flood widen its own band. Without `times`, bins are taken to last five minutes and to follow each other.
    """

    half_life: Annotated[Duration, Field(gt=0)] = DAY
    """The age at which a bin's weight in the level has halved. A short one soon takes a flood for normal."""

    confidence: Confidence = 0.995
    """The threshold is this quantile of the training scores."""

    online: ClassVar[bool] = True

    def fit(self, loads: Floats, routing: Routing, times: Floats | None = None) -> Self:
        times = 300.0 * np.arange(len(loads)) if times is None else times
        self.bin_seconds_ = float((steps := np.diff(times)).min(initial=DAY, where=steps > 0))
        self.gains_ = self._gains(1 - 0.5 ** (self.bin_seconds_ / self.half_life))
        self.level_, self.trend_ = loads.mean(axis=0), np.zeros(loads.shape[1])
        self.season_ = self._first_season(loads, times)
        errors = self._advance(loads, times)
        self.scales_ = above_zero(self._usual(errors))
        self.threshold_ = float(np.quantile((errors / self.scales_).max(axis=1), self.confidence))
        return self

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        times = self.next_time_ + self.bin_seconds_ * np.arange(len(loads)) if times is None else times
        return (self._advance(loads, times) / self.scales_).max(axis=1)

    def excess(self, loads: Floats, times: Floats) -> Floats:
        """The forecast errors that these bins would give. Nothing is learnt."""
        return cast(Self, copy_detector(self))._advance(loads, times)

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        return Cost(4e-5 * len(routing.links), 1e-5 * len(routing.links))

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        return SmoothingScorer(models, batch)

    def _gains(self, level_gain: float) -> tuple[float, float, float]:
        """The shares of an error that go to the level, the trend and the season."""
        raise NotImplementedError

    def _first_season(self, loads: Floats, times: Floats) -> Floats:
        """Slots of the day x links: the cycle around the level, before any bin."""
        raise NotImplementedError

    def _usual(self, errors: Floats) -> Floats:
        """Each link's usual forecast error."""
        raise NotImplementedError

    def slots(self, times: Floats) -> Ints:
        return (times % DAY * len(self.season_) // DAY).astype(np.int64)

    def _advance(self, loads: Floats, times: Floats) -> Floats:
        from netanom.detectors.links.kernels import smooth

        if len(times):
            self.next_time_ = times[-1] + self.bin_seconds_
        loads = np.ascontiguousarray(loads, dtype=float)
        return smooth(loads, self.slots(times), self.level_, self.trend_, self.season_, self.gains_)
