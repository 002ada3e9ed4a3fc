"""Bins that one model has scored."""

from dataclasses import dataclass, field

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.base import Detector
from netanom.detectors.target_batch import TargetBatch


@dataclass(frozen=True, eq=False)
class Stretch:
    """Arrays have an entry for each bin, but `flows` and `sizes` for each alarm."""

    start: int
    model: Detector
    """As it stood before the first bin."""
    seen: TargetBatch
    """The link loads, behind as many earlier bins as a score reads."""
    scores: Floats
    thresholds: Floats
    """Those in force: the detector's own, or what a budget of incidents made of it."""
    kept: Bools
    """Whether the detector's own threshold left the bin unflagged."""
    flows: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    sizes: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def lead(self) -> int:
        """How many bins of `seen` come before the first."""
        return self.seen.bins - len(self.scores)

    @property
    def loads(self) -> Floats:
        return self.seen.loads[self.lead :]

    @property
    def flagged(self) -> Bools:
        return self.scores > self.thresholds
