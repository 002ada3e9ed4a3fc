"""The scheme of an attacker who sees every link and knows that PCA is used (Rubinstein et al., 2009).

PCA takes the directions in which the link loads vary most as normal. Chaff that adds variance along the target's
direction therefore makes a later flood on that target look normal.
"""

from typing import ClassVar

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.attacks.base import Knowledge, LinksView, UnmetVolume
from netanom.core.arrays import Floats, Ints


@dataclass(kw_only=True)
class Global:
    """As much variance along the target as the budget can buy within link capacity.

    The budget fixes the mean, and variance is convex, so the best chaff fills some bins to capacity and
    leaves the rest alone. Bins are taken in the order of the variance that each Mbit/s adds there. That is
    the optimum but for the last bin, which is only partly filled.

    >>> load = np.array([1.0, 2.0, 6.0, 7.0])
    >>> view = LinksView(
    ...     bins=4, ingress=load, mean_link_load=4.0, flow_mean=None,
    ...     loads=load[:, None], direction=np.ones(1), headroom=10 - load,
    ... )  # fmt: skip
    >>> Global().chaff(view, 1.25, np.random.default_rng(0)).tolist()
    [0.0, 0.0, 2.0, 3.0]
    """

    knows: ClassVar[Knowledge] = "links"

    def chaff(self, view: LinksView, budget: float, rng: np.random.Generator) -> Floats:
        return self.chaff_many(view, np.array([budget]))[0]

    def chaff_many(self, view: LinksView, budgets: Floats) -> Floats:
        """The chaff for several budgets (mean Mbit/s) at once, as budgets x bins in Mbit/s."""
        if budgets.max() > view.headroom.mean():
            raise UnmetVolume("its links have no room for that much chaff")
        # Let y be a bin's link loads and a the target's direction. Chaff c raises the squared length from |y|^2 to
        # |y + c a|^2, which is 2 y.a + c |a|^2 for each Mbit/s. Here c is the bin's whole headroom.
        squared_length = view.direction @ view.direction
        gain = 2 * view.loads @ view.direction + squared_length * view.headroom
        # Gains are often equal, and rounding errors, which change with the unit, must not order them.
        relative_gain = np.round(gain / (gain.max() or 1.0), 9)
        order = np.argsort(-relative_gain, kind="stable")
        return np.array([fill_in_order(order, view.headroom, budget) for budget in budgets])


def fill_in_order(order: Ints, cap: Floats, budget: float) -> Floats:
    """Fill the bins one after the other until the budget is spent.

    Args:
        order: The indices of all bins, the first to fill first.
        cap: The most that each bin takes, in Mbit/s. It must be finite.
        budget: The mean of the chaff over all bins.

    >>> fill_in_order(np.array([2, 0, 1]), np.full(3, 4.0), 2.0).tolist()
    [2.0, 0.0, 4.0]
    """
    room = cap[order]
    spent_before = np.cumsum(room) - room
    chaff = np.empty(len(cap))
    chaff[order] = np.clip(budget * len(cap) - spent_before, 0, room)
    return chaff
