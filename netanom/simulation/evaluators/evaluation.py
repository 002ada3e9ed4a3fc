"""What an evaluator is given, and what it returns.

After each tested week, the timeline makes a `WeekUnderTest` of the week that follows. `rates.py` tries a flood of fixed
shape in it, and `unnoticed.py` a *creep*, which sends as much as stays unflagged. Both return an `Evaluation`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network
from netanom.simulation.period import ModelPeriod


@dataclass(frozen=True, eq=False)
class WeekUnderTest:
    """A week in which floods are tried. Nothing that is tried reaches the monitor."""

    monitor: Monitor
    """As it stands when the week begins."""
    block: TargetBatch
    """The week's traffic, with whatever chaff goes on in it."""
    network: Network
    deviation: Floats
    """Each bin's largest jump of a flow in Mbit/s, by which normal bins are told from others; NaN in missing bins."""

    @property
    def index(self) -> int:
        """The week of traffic, from 0."""
        return self.monitor.now // self.monitor.clock.week

    @cached_property
    def periods(self) -> list[ModelPeriod]:
        """What the monitor makes of the week with no flood in it: a period for each set of models."""
        return self.monitor.rehearse(self.block)

    @property
    def unflagged(self) -> Bools:
        """Targets x bins: the present bins that raise no alarm with no flood."""
        flagged = np.concatenate([period.flagged for period in self.periods], axis=1)
        return ~flagged & self.block.present

    def bins_of(self, start: int, count: int) -> slice:
        """Where `count` bins lie within the week, if `start` is counted from the start of the traffic."""
        first = start - self.monitor.now
        return slice(first, first + count)

    def trains_within_a_stretch(self, stretch: int) -> bool:
        """Whether, with the week cut into stretches of this many bins, a training falls inside one of them."""
        return any((period.start - self.monitor.now) % stretch for period in self.periods)

    def series(self, target: int) -> dict[str, Floats]:
        """One target's score and threshold in each bin, with no flood, by column name."""
        scores = [period.scores[target] for period in self.periods]
        thresholds = [np.full(period.block.bins, period.thresholds[target]) for period in self.periods]
        return {"score": np.concatenate(scores), "score_threshold": np.concatenate(thresholds)}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One flood, tried on every target."""

    metrics: dict[str, Floats]
    """A value for each target, by column name. A new entry here becomes a column of the results."""
    series: Callable[[int], dict[str, Floats]]
    """Gives one target's test week bin by bin, by column name."""
    tpr: Floats | None = None
    """For a flood of fixed shape, targets x `FPR_GRID`: the ROC curves."""
    unmet: dict[int, str] = field(default_factory=dict)
    """The targets on which the flood could not be tried, with the reason."""
