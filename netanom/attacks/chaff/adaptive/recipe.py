"""The space that `adaptive` searches: a few numbers that turn a cue into a week of chaff."""

from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Recipe:
    """Chaff in the bins where a cue is highest.

    >>> Recipe(np.array([3.0, 0.0, 1.0, 2.0]), duty=0.5).chaff(1.0, np.full(4, 9.0)).round(6).tolist()
    [2.0, 0.0, 0.0, 2.0]
    """

    cue: Floats
    """A number for each bin, no two the same."""
    duty: float
    """The share of the bins that get chaff."""
    power: float = 0.0
    """At 0 those bins all get the same. At 1 each gets as much as its cue exceeds the cut."""
    floor: float = 0.0
    """The share of the budget that is spread evenly over all bins."""
    ceiling: Floats | float = np.inf
    """The most that each bin should get, so as not to be flagged."""
    rhythmic: bool = False
    """Whether the cue repeats every few bins, in which case other rhythms are worth a try."""

    def chaff(self, budget: float, cap: Floats) -> Floats:
        """Chaff with a mean of `budget` that is nowhere above `cap`."""
        rest = len(self.cue) - int(np.clip(round(self.duty * len(self.cue)), 1, len(self.cue)))
        excess = self.cue - np.partition(self.cue, max(rest - 1, 0))[max(rest - 1, 0)]
        chosen = excess > 0 if rest else excess >= 0
        weights = chosen * (np.abs(excess) + 1e-12) ** self.power
        limit = np.minimum(cap, self.ceiling)
        # A trickle everywhere takes up what the chosen bins cannot hold.
        weights = (1 - self.floor) * weights / weights.mean() + self.floor + 1e-12
        return allocate_capped(weights, limit if limit.mean() >= budget else cap, budget)


def allocate_capped(weights: Floats, cap: Floats, budget: float) -> Floats:
    """Chaff with a mean of `budget`, in proportion to `weights` (all positive) up to `cap`.

    >>> allocate_capped(np.array([1.0, 1.0, 8.0]), np.full(3, 4.0), 2.0).tolist()
    [1.0, 1.0, 4.0]
    """
    chaff = weights * (budget / weights.mean())
    if (chaff <= cap).all():
        return chaff
    order = np.argsort(cap / weights)
    left = budget * len(cap) - (np.cumsum(cap[order]) - cap[order])
    return np.minimum(cap, weights * (left / np.cumsum(weights[order][::-1])[::-1]).max())
