"""The scheme of an attacker who sees every link and knows that PCA is used."""

from typing import ClassVar

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.attacks.base import Knowledge, LinksView, UnmetVolume
from netanom.core.arrays import Floats


@dataclass(kw_only=True)
class Global:
    """As much variance along the flow as the budget can buy within link capacity.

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
        if budgets.max() > view.headroom.mean():
            raise UnmetVolume("its links have no room for that much chaff")
        gain = 2 * view.loads @ view.direction + view.direction @ view.direction * view.headroom
        # Gains are often equal, and rounding errors, which change with the unit, must not order them.
        order = np.argsort(-np.round(gain / (gain.max() or 1.0), 9), kind="stable")
        room = view.headroom[order]
        chaff = np.empty((len(budgets), view.bins))
        chaff[:, order] = np.clip(budgets[:, None] * view.bins - (np.cumsum(room) - room), 0, room)
        return chaff
