"""When and on what the detector is retrained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netanom.core.arrays import Bools
from netanom.core.errors import InputError
from netanom.detectors.base import Detector
from netanom.detectors.batch import fit_worlds
from netanom.detectors.target_batch import TargetBatch

LEAST_KEPT = 0.1
"""With a smaller share of the window's bins left to train on, the old model stays."""


@dataclass(frozen=True)
class Policy:
    """The defender's routine. Times are in bins."""

    detector: Detector
    every: int
    window: int
    reject_flagged: bool

    def moments(self, week: int, weeks: int) -> range:
        """The bins at which it trains: as the first week ends, every period after, and before on a full window.

        >>> list(Policy(None, every=2, window=3, reject_flagged=False).moments(week=7, weeks=2))
        [3, 5, 7, 9, 11, 13]
        """
        earlier = max(0, week - self.window) // self.every
        return range(week - earlier * self.every, weeks * week + 1, self.every)

    def admit(self, worlds: TargetBatch, flagged: Bools) -> TargetBatch:
        """The worlds as they will be trained on."""
        return replace(worlds, kept=worlds.kept & ~flagged) if self.reject_flagged else worlds

    def retrain(self, models: Sequence[Detector], worlds: TargetBatch) -> tuple[list[Detector], Bools]:
        """Each world's next model, and whether that is its old one for want of bins."""
        starved = np.count_nonzero(worlds.kept, axis=1) < LEAST_KEPT * len(worlds.loads)
        if not models and starved.any():
            raise InputError(
                f"Under {LEAST_KEPT:.0%} of the bins in the first training window are present. "
                "Start the traffic later, or lengthen retraining.window."
            )
        fed = np.flatnonzero(~starved)
        fresh = iter(fit_worlds(self.detector, worlds.select(fed)) if len(fed) else ())
        return [models[world] if old else next(fresh) for world, old in enumerate(starved.tolist())], starved
