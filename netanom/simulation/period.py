"""A block of bins as the monitor sees it between two trainings.

`Monitor.preview` makes a `ModelPeriod`, and the evaluators read its scores and try floods in it. A *block* is a run of
bins as a `TargetBatch`. A *scorer* (see `detectors/batch/`) scores it with each target's own model, with or without
added traffic. A detector's *memory* is the number of earlier bins that a score reads, and it is *online* if it learns
from each bin that it scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.base import Detector
from netanom.detectors.batch import Scorer, Trials
from netanom.detectors.target_batch import TargetBatch


def chaff_in(block: TargetBatch) -> Floats | None:
    """The block's chaff as a scorer takes it: None if there is none, which spares the scorer some work."""
    return block.chaff if block.poisoned.any() else None


@dataclass(frozen=True, eq=False)
class ModelPeriod:
    """Bins that one set of models scores. Nothing is computed until it is asked for. Arrays are targets x bins."""

    start: int
    """The first bin, counted from the start of the traffic."""
    block: TargetBatch
    """The bins that are scored."""
    with_earlier_bins: TargetBatch
    """The block, preceded by the earlier bins that its scores read. Without memory, it is just the block."""
    scorer: Scorer
    """The models' scorer for the clean loads of `with_earlier_bins`."""
    background: Floats | None
    """The chaff in `with_earlier_bins`, or None if it has none. The scorer adds it to the clean loads."""
    trained_on: range = range(0)
    """The bins that the models were trained on, counted like `start`."""

    @property
    def models(self) -> Sequence[Detector]:
        """One for each target."""
        return self.scorer.models

    @property
    def thresholds(self) -> Floats:
        """One for each target."""
        return self.scorer.thresholds

    @property
    def earlier_bins(self) -> int:
        """How many bins of `with_earlier_bins` come before the block."""
        return self.with_earlier_bins.bins - self.block.bins

    @property
    def scores(self) -> Floats:
        """The block's scores, with NaN in missing bins."""
        scores, _ = self._scores_and_models
        return scores[:, self.earlier_bins :]

    @cached_property
    def flagged(self) -> Bools:
        return self.scores > self.thresholds[:, None]

    @property
    def later_models(self) -> Sequence[Detector]:
        """The models after they have scored the block. Only online ones change."""
        _, models = self._scores_and_models
        return models

    def before_chaff(self) -> "ModelPeriod":
        """The same period if the block's own chaff were not sent. Chaff in earlier bins stays."""
        earlier_chaff = self.with_earlier_bins.chaff[:, : self.earlier_bins]
        if not earlier_chaff.any():
            return replace(self, background=None)
        background = self.with_earlier_bins.chaff.copy()
        background[:, self.earlier_bins :] = 0
        return replace(self, background=background)

    def trials(self, targets: Ints, starts: Ints) -> Trials:
        """Begin attacks that choose their rate bin by bin: the i-th on `targets[i]`, from the block's `starts[i]`."""
        return self.scorer.trials(targets, starts + self.earlier_bins, self.background)

    @cached_property
    def _scores_and_models(self) -> tuple[Floats, Sequence[Detector]]:
        """The scores of all of `with_earlier_bins`, and the models as they stand afterwards."""
        return self.scorer.advance(self.background)
