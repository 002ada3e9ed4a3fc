"""The space that `adaptive` searches: a ranking of the bins, and two numbers that turn it into a week of chaff.

A week of chaff has a value for each of some thousand bins, which is too many to search one by one. A `Pattern`
describes it by a *priority* (which bins come first), a *duty* (the share of the bins that get chaff) and a *power*
(how strongly the first bins are favoured). To *top up* a load is to add what lifts it to one common height.
"""

from dataclasses import dataclass

import numpy as np

from netanom.attacks.chaff.informed import fill_in_order
from netanom.core.arrays import Floats

_MIN_MARGIN = 1e-12
"""Added to each priority above the cut-off, so that the bin at the cut-off has a positive weight."""
_MIN_WEIGHT_SHARE = 1e-9
"""Each weight is raised by this share of the mean weight."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """Chaff in the bins of the highest priority.

    >>> Pattern(np.array([3.0, 0.0, 1.0, 2.0]), duty=0.5).chaff(1.0, np.full(4, 9.0)).round(6).tolist()
    [2.0, 0.0, 0.0, 2.0]
    """

    priority: Floats
    """A number for each bin, no two the same."""
    duty: float
    """The share of the bins that get chaff. If they cannot hold it all, the next in priority get the rest."""
    power: float = 0.0
    """Each of those bins gets chaff in proportion to its priority above the cut-off, raised to this power."""
    top_up: Floats | None = None
    """A load in Mbit/s. If it is given, chaff lifts it to one height in those bins, and `power` is not used."""
    shares: Floats | None = None
    """Flows x bins, each column summing to 1: how a group shares the chaff, if not evenly."""

    def chaff(self, budget: float, cap: Floats) -> Floats:
        """Make the total chaff of each bin.

        Args:
            budget: Its mean in Mbit/s, if the cap leaves room for that.
            cap: The most that each bin may get. It must be finite.
        """
        bins = len(cap)
        total = budget * bins
        order = np.argsort(-self.priority)
        count = max(1, round(self.duty * bins))
        chosen = order[:count]
        if total == 0 or cap[chosen].sum() <= total:
            return fill_in_order(order, cap, budget)

        if self.top_up is None:
            first_left_out = order[min(count, bins - 1)]
            cut_off = self.priority[first_left_out]
            weights = (self.priority[chosen] - cut_off + _MIN_MARGIN) ** self.power
        else:
            weights = _lift_to_one_height(self.top_up[chosen], total)
        chaff = np.zeros(bins)
        # No weight may be 0, because such a bin could not take what the cap keeps out of the others.
        weights = weights + _MIN_WEIGHT_SHARE * weights.mean()
        chaff[chosen] = _share_out(weights, cap[chosen], total)
        return chaff


def _share_out(weights: Floats, cap: Floats, total: float) -> Floats:
    """Share a total in proportion to positive weights, and pass what a bin's cap refuses on to the others.

    >>> _share_out(np.array([1.0, 1.0, 8.0]), np.full(3, 4.0), 6.0).tolist()
    [1.0, 1.0, 4.0]
    """
    # Bins reach their cap in this order.
    order = np.argsort(cap / weights)
    ordered_cap = cap[order]
    # Entry k of these arrays supposes that the first k bins are full, and that the others share the rest by weight.
    in_full_bins = np.cumsum(ordered_cap) - ordered_cap
    weight_of_others = np.cumsum(weights[order][::-1])[::-1]
    amount_per_weight = (total - in_full_bins) / weight_of_others
    # The amount rises with k as long as the next bin would pass its cap, and falls after that.
    return np.minimum(cap, weights * amount_per_weight.max())


def _lift_to_one_height(load: Floats, total: float) -> Floats:
    """The amounts, of this total, that lift the lowest of these loads to one height.

    >>> _lift_to_one_height(np.array([1.0, 9.0, 2.0]), 5.0).tolist()
    [3.0, 0.0, 2.0]
    """
    # Entry k is the common height if the k + 1 lowest loads share the total. The least of these is the right one: the
    # others leave out a load that lies below it, or count one that lies above it.
    sums_of_lowest = np.cumsum(np.sort(load))
    counts = np.arange(1, len(load) + 1)
    heights = (total + sums_of_lowest) / counts
    return np.maximum(heights.min() - load, 0)
