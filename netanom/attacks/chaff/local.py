"""Schemes for an attacker who watches the target flow's ingress link (Rubinstein et al., 2009)."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.attacks.base import FlowView, IngressView, Knowledge, UnmetVolume
from netanom.core.arrays import Floats
from netanom.core.errors import InputError

_PUBLISHED_MAGNITUDE = 1e8
"""The mean link load of the published data, in its own unit. A power is not free of units, so loads are
scaled to this before they are raised to one."""


@dataclass(kw_only=True)
class _Local(ABC):
    alpha: Literal["link", "flow"] = "link"
    """Chaff goes where the ingress load exceeds its own mean, or the target flow's mean."""

    @property
    def knows(self) -> Knowledge:
        return "ingress" if self.alpha == "link" else "flow"

    @abstractmethod
    def _shape(self, excess: Floats, view: IngressView, totals: Floats) -> Floats:
        """Budgets x bins, over the bins with an excess, each row summing to its total."""

    def chaff(self, view: IngressView, budget: float, rng: np.random.Generator) -> Floats:
        return self.chaff_many(view, np.array([budget]))[0]

    def chaff_many(self, view: IngressView, budgets: Floats) -> Floats:
        if self.alpha == "link":
            level = view.ingress.mean()
        elif isinstance(view, FlowView) and view.flow_mean is not None:
            level = view.flow_mean
        else:
            raise InputError('attack.alpha = "flow" needs measured flows. With link loads, use "link".')
        bigger = np.flatnonzero(view.ingress > level * (1 + 1e-12))
        if not len(bigger):
            raise UnmetVolume("its ingress link is dead or constant")
        chaff = np.zeros((len(budgets), view.bins))
        chaff[:, bigger] = self._shape(view.ingress[bigger] - level, view, budgets * view.bins)
        return chaff


@dataclass(kw_only=True)
class AddIfBigger(_Local):
    """A fixed amount whenever the ingress load is above its mean.

    >>> view = IngressView(bins=4, ingress=np.array([1.0, 2.0, 6.0, 7.0]), mean_link_load=4.0)
    >>> AddIfBigger().chaff(view, 1.0, np.random.default_rng(0)).tolist()
    [0.0, 0.0, 2.0, 2.0]
    """

    def _shape(self, excess: Floats, view: IngressView, totals: Floats) -> Floats:
        return totals[:, None] / len(excess)


@dataclass(kw_only=True)
class AddMoreIfBigger(_Local):
    """The excess of the ingress load over its mean, raised to the power that meets the volume.

    >>> view = IngressView(bins=4, ingress=np.array([1.0, 2.0, 6.0, 7.0]), mean_link_load=4.0)
    >>> AddMoreIfBigger().chaff(view, 1.25, np.random.default_rng(0)).round(9).tolist()
    [0.0, 0.0, 2.0, 3.0]
    """

    def _shape(self, excess: Floats, view: IngressView, totals: Floats) -> Floats:
        unit = view.mean_link_load / _PUBLISHED_MAGNITUDE
        top, logs = np.log(excess.max() / unit), np.log(excess / excess.max())
        basis = np.stack([np.ones_like(logs), logs, logs**2], axis=1)
        goal, theta = np.log(totals / unit), np.ones(1)
        # The log of the total is convex and almost linear in the power, so Halley's method needs about two steps.
        for _ in range(100 if top > 0 else 0):
            powers = np.exp(theta[:, None] * logs)
            total, first, second = (powers @ basis).T
            miss = np.log(total) + theta * top - goal
            if np.abs(miss).max() < 1e-10:
                return powers * (totals / total)[:, None]
            slope, bend = top + first / total, second / total - (first / total) ** 2
            theta = theta - miss / np.maximum(slope - miss * bend / (2 * slope), slope / 2)
        raise UnmetVolume("its ingress link is nearly constant")
