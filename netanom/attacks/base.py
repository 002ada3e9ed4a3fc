"""What a chaff scheme is, and the views that it may declare."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from netanom.core.arrays import Bools, Floats

Knowledge = Literal["nothing", "ingress", "flow", "links", "detector"]


@dataclass(frozen=True, eq=False)
class View:
    """`knows = "nothing"`. Each richer view adds to the one before. Loads are clean and in Mbit/s."""

    bins: int
    """The length of the chaff to return: the week's bins, missing ones left out."""


@dataclass(frozen=True, eq=False)
class IngressView(View):
    """`knows = "ingress"`."""

    ingress: Floats
    """The load of the target flow's ingress link, or of its first measured link."""
    mean_link_load: float
    """The mean over all links and bins, which gives a scheme a scale that no unit changes."""


@dataclass(frozen=True, eq=False)
class FlowView(IngressView):
    """`knows = "flow"`."""

    flow_mean: float | None
    """The target flow's own mean; None where only link loads were measured."""


@dataclass(frozen=True, eq=False)
class LinksView(FlowView):
    """`knows = "links"`."""

    loads: Floats
    """Bins x links."""
    direction: Floats
    """The target flow's column of the routing matrix."""
    headroom: Floats
    """The most chaff that each bin can take within link capacity (unknown: twice the link's clean peak)."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the detector would do, for each trial, if it were trained on this week with that chaff.

    It is judged on this week's own traffic: the attacker never sees the test week.
    """

    peaks: Floats
    """Trials x starts: the highest score while the DoS lasts. Starts that meet a missing bin are left out."""
    thresholds: Floats
    kept: Bools
    """Trials x bins: the bins that would enter training."""

    @property
    def fnr(self) -> Floats:
        return np.mean(self.peaks <= self.thresholds[:, None], axis=1)


@dataclass(frozen=True, eq=False)
class DetectorView(LinksView):
    """`knows = "detector"`."""

    dos_size: float
    """The size of the DoS that the attacker means to launch."""
    attempt: Callable[[Floats], Outcome]
    """Tries chaff (trials x bins) against the very detector, rejection of flagged bins included."""


class UnmetVolume(Exception):
    """A scheme cannot spend its budget on this flow. The flow is left out of the means and listed with this."""


class Scheme(Protocol):
    """Proposes one week of chaff for one flow. Settings are keyword arguments.

    A scheme that draws nothing at random may add `chaff_many(view, budgets)`, which returns budgets x bins.
    """

    @property
    def knows(self) -> Knowledge:
        """Which view the scheme gets."""

    def chaff(self, view: View, budget: float, rng: np.random.Generator) -> Floats:
        """Mbit/s for each bin, none negative. `budget` is the volume in Mbit/s: a larger mean is scaled down."""
