"""A block of bins as the monitor sees it between two trainings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.base import Detector
from netanom.detectors.batch import Scorer, Trials
from netanom.detectors.target_batch import TargetBatch


@dataclass(frozen=True, eq=False)
class ModelPeriod:
    """Bins that one set of models scores. Nothing is computed until it is asked for. Arrays are targets x bins."""

    start: int
    """The first bin, counted from the start of the traffic."""
    block: TargetBatch
    seen: TargetBatch
    """The block behind the earlier bins that its scores read."""
    scorer: Scorer
    """For the clean loads of `seen`."""
    background: Floats | None
    """The chaff in `seen`, if it has any."""

    @property
    def models(self) -> Sequence[Detector]:
        return self.scorer.models

    @property
    def thresholds(self) -> Floats:
        """One for each target."""
        return self.scorer.thresholds

    @property
    def lead(self) -> int:
        """How many bins of `seen` come before the block."""
        return self.seen.bins - self.block.bins

    @property
    def scores(self) -> Floats:
        """NaN in missing bins."""
        return self._advanced[0][:, self.lead :]

    @cached_property
    def flagged(self) -> Bools:
        return self.scores > self.thresholds[:, None]

    @property
    def later_models(self) -> Sequence[Detector]:
        """The models as these bins leave them. Only online ones change."""
        return self._advanced[1]

    def before_chaff(self) -> "ModelPeriod":
        """The same period if the block's own chaff were not sent."""
        background = None
        if self.seen.chaff[:, : self.lead].any():
            background = np.zeros(self.seen.chaff.shape)
            background[:, : self.lead] = self.seen.chaff[:, : self.lead]
        return replace(self, background=background)

    def trials(self, targets: Ints, starts: Ints) -> Trials:
        """Attacks that choose their rate bin by bin, from these bins of the block."""
        return self.scorer.trials(targets, starts + self.lead, self.background)

    @cached_property
    def _advanced(self) -> tuple[Floats, Sequence[Detector]]:
        return self.scorer.advance(self.background)
