"""How much chaff each week carries: the two schedules of Rubinstein et al. (2009).

A *volume* is a week's mean chaff as a share of some clean traffic (see `VolumeBase`), so 0.18 adds 18% to it.
Week-Long sends one volume throughout. Boiling Frog raises it a little each week, so that each retraining accepts it.

Weeks of traffic are indexed from 0, clean ones included. The `week` of a result counts the poisoned weeks.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

VolumeBase = Literal["path", "ingress", "flow"]
"""What a volume is a share of: the mean load of the target's links, of its ingress links, or its own traffic."""


@dataclass(frozen=True)
class WeekLong:
    """The same volume in every week after the clean ones."""

    level: float
    """The volume of a poisoned week."""
    clean_weeks: int = 0

    name: ClassVar[str] = "week-long"
    growth: ClassVar[float] = 1.0
    first_reported: ClassVar[int] = 1
    """The number of poisoned weeks at which results begin."""

    def volume(self, index: int) -> float:
        return self.level if index >= self.clean_weeks else 0.0

    def without_chaff(self) -> "WeekLong":
        return WeekLong(0.0, self.clean_weeks)


@dataclass(frozen=True)
class BoilingFrog:
    """Clean weeks, after which chaff makes the traffic grow by the factor `growth` each week.

    >>> [round(BoilingFrog(1.05).volume(index), 4) for index in range(4)]
    [0.0, 0.05, 0.1025, 0.1576]
    """

    growth: float
    clean_weeks: int = 1

    name: ClassVar[str] = "boiling-frog"
    first_reported: ClassVar[int] = 0

    def volume(self, index: int) -> float:
        return self.growth ** max(0, poisoned_weeks(self, index)) - 1

    def without_chaff(self) -> "BoilingFrog":
        return BoilingFrog(1.0, self.clean_weeks)


Schedule = WeekLong | BoilingFrog


def poisoned_weeks(schedule: Schedule, index: int) -> int:
    """How many weeks have been poisoned when week `index` of the traffic ends."""
    return index + 1 - schedule.clean_weeks
