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
    """The share of the bins that get chaff. Where they cannot hold it, the next in the cue's order get the rest."""
    power: float = 0.0
    """At 0 those bins all get the same. At 1 each gets as much as its cue exceeds the cut."""
    level: Floats | None = None
    """A load in Mbit/s. If it is given, chaff tops it up to one height in those bins, whatever the power."""
    beside: Floats | float = 0.0
    """Other chaff in Mbit/s, which is sent too and comes out of the budget. Two weaknesses may pay more than one."""
    fill: float = 1.0
    """The most that is used of all the room under the cap. Chaff that fills every bin hardly varies."""
    ceiling: Floats | float = np.inf
    """A further cap, learnt from the bins in which a trial was cut or rejected."""
    shares: Floats | None = None
    """Flows x bins, each column summing to 1: how a group shares the chaff, if not evenly."""
    rhythmic: bool = False
    """Whether the cue repeats every few bins, in which case other rhythms are worth a try."""

    def chaff(self, budget: float, cap: Floats) -> Floats:
        """The total for each bin: nowhere above `cap`, and with a mean of `budget` if there is room for that."""
        cap = np.minimum(np.minimum(cap, self.ceiling), budget * len(cap))
        beside = np.minimum(self.beside, cap)
        return np.minimum(beside + self._own(min(budget, self.fill * cap.mean()) - beside.mean(), cap - beside), cap)

    def _own(self, budget: float, cap: Floats) -> Floats:
        bins = len(cap)
        if budget <= 0:
            return np.zeros(bins)
        order, count = np.argsort(-self.cue), max(1, round(self.duty * bins))
        needed = int(np.searchsorted(np.cumsum(cap[order]), budget * bins * (1 - 1e-12))) + 1
        if needed >= count:
            return fill_in_order(order, cap, budget)
        chosen, chaff = order[:count], np.zeros(bins)
        if self.level is None:
            weights = (self.cue[chosen] - self.cue[order[min(count, bins - 1)]] + 1e-12) ** self.power
        else:
            weights = _top_up(self.level[chosen], budget * bins)
        chaff[chosen] = allocate_capped(weights + 1e-9 * weights.mean(), cap[chosen], budget * bins / count)
        return chaff


def fill_in_order(order: np.ndarray, cap: Floats, budget: float) -> Floats:
    """Chaff with a mean of `budget` that fills the bins up to `cap` (finite), one after the other.

    >>> fill_in_order(np.array([2, 0, 1]), np.full(3, 4.0), 2.0).tolist()
    [2.0, 0.0, 4.0]
    """
    chaff, room = np.empty(len(cap)), cap[order]
    chaff[order] = np.minimum(np.maximum(budget * len(cap) - (np.cumsum(room) - room), 0), room)
    return chaff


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


def _top_up(level: Floats, total: float) -> Floats:
    """What lifts the lowest of these loads to one height, for this total.

    >>> _top_up(np.array([1.0, 9.0, 2.0]), 5.0).tolist()
    [3.0, 0.0, 2.0]
    """
    heights = (total + np.cumsum(np.sort(level))) / np.arange(1, len(level) + 1)
    return np.maximum(heights.min() - level, 0)
