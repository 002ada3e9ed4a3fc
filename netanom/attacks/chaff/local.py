"""Schemes for an attacker who watches the target flow's ingress link (Rubinstein et al., 2009).

The *ingress link* is the one on which the flow enters the network. These schemes add chaff when that link is already
busy, which raises the variance along the flow, and PCA takes directions of high variance as normal.
"""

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
_LEVEL_MARGIN = 1e-12
"""A load must pass its level by this share, so that a constant load does not pass its own mean by rounding."""
_LOG_TOLERANCE = 1e-10
"""The search for the power ends when the log of the chaff's total is this close to that of the budget's."""
_MAX_STEPS = 100
"""A search for the power that has not ended after this many steps has no solution."""


@dataclass(kw_only=True)
class _LocalScheme(ABC):
    """Sends chaff only in the bins where the ingress load is above a level."""

    alpha: Literal["link", "flow"] = "link"
    """Chaff goes where the ingress load exceeds its own mean, or the target flow's mean."""

    @property
    def knows(self) -> Knowledge:
        return "ingress" if self.alpha == "link" else "flow"

    @abstractmethod
    def _shape(self, excess: Floats, view: IngressView, totals: Floats) -> Floats:
        """Share out the chaff over the bins in which the ingress load is above its level.

        Args:
            excess: By how many Mbit/s it is above, in each of those bins.
            view: The week.
            totals: For each budget, the sum of the chaff over all bins.

        Returns:
            Budgets x those bins, each row summing to its total.
        """

    def chaff(self, view: IngressView, budget: float, rng: np.random.Generator) -> Floats:
        return self.chaff_many(view, np.array([budget]))[0]

    def chaff_many(self, view: IngressView, budgets: Floats) -> Floats:
        """The chaff for several budgets (mean Mbit/s) at once, as budgets x bins in Mbit/s."""
        if self.alpha == "link":
            level = view.ingress.mean()
        elif isinstance(view, FlowView) and view.flow_mean is not None:
            level = view.flow_mean
        else:
            raise InputError('attack.alpha = "flow" needs measured flows. With link loads, use "link".')
        bigger = np.flatnonzero(view.ingress > level * (1 + _LEVEL_MARGIN))
        if not len(bigger):
            raise UnmetVolume("its ingress link is dead or constant")
        chaff = np.zeros((len(budgets), view.bins))
        excess = view.ingress[bigger] - level
        chaff[:, bigger] = self._shape(excess, view, totals=budgets * view.bins)
        return chaff


@dataclass(kw_only=True)
class AddIfBigger(_LocalScheme):
    """A fixed amount whenever the ingress load is above its mean.

    >>> view = IngressView(bins=4, ingress=np.array([1.0, 2.0, 6.0, 7.0]), mean_link_load=4.0)
    >>> AddIfBigger().chaff(view, 1.0, np.random.default_rng(0)).tolist()
    [0.0, 0.0, 2.0, 2.0]
    """

    def _shape(self, excess: Floats, view: IngressView, totals: Floats) -> Floats:
        return totals[:, None] / len(excess)


@dataclass(kw_only=True)
class AddMoreIfBigger(_LocalScheme):
    """The excess of the ingress load over its mean, raised to the power that meets the volume.

    >>> view = IngressView(bins=4, ingress=np.array([1.0, 2.0, 6.0, 7.0]), mean_link_load=4.0)
    >>> AddMoreIfBigger().chaff(view, 1.25, np.random.default_rng(0)).round(9).tolist()
    [0.0, 0.0, 2.0, 3.0]
    """

    def _shape(self, excess: Floats, view: IngressView, totals: Floats) -> Floats:
        unit = view.mean_link_load / _PUBLISHED_MAGNITUDE
        log_peak = np.log(excess.max() / unit)
        if log_peak <= 0:
            raise UnmetVolume("its ingress link is nearly constant")

        # Solve log sum (excess / unit)^power = log (total / unit) for each budget. The left side is convex and almost
        # linear in the power, so Halley's method needs about two steps. Dividing by the peak prevents overflow.
        logs = np.log(excess / excess.max())
        powers_of_logs = np.stack([np.ones_like(logs), logs, logs**2], axis=1)
        wanted = np.log(totals / unit)
        power = np.ones(1)
        for _ in range(_MAX_STEPS):
            shape = np.exp(power[:, None] * logs)
            # Weighted by `shape`, the mean and the variance of `logs` give the left side's slope and curvature.
            total, first_moment, second_moment = (shape @ powers_of_logs).T
            error = np.log(total) + power * log_peak - wanted
            if np.abs(error).max() < _LOG_TOLERANCE:
                return shape * (totals / total)[:, None]
            mean_log = first_moment / total
            slope = log_peak + mean_log
            curvature = second_moment / total - mean_log**2
            # Far from the root, Halley's correction could turn the step round, so it may at most double Newton's.
            corrected_slope = slope - error * curvature / (2 * slope)
            power = power - error / np.maximum(corrected_slope, slope / 2)
        raise UnmetVolume("its ingress link is nearly constant")
