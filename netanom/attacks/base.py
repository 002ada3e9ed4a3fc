"""What a chaff scheme is, and the views that it may declare.

A *scheme* decides in which bins a week's chaff is sent. Its *view* is what it is told of that week, from nothing but
the number of bins up to the use of the detector itself. `simulation/attacker_context.py` makes the views.

A *DoS* is the flood that the chaff is meant to hide. It has a fixed shape, or it is a *creep*, which sends in each bin
as much as stays unflagged. A fixed shape is judged by the *FNR* (false negative rate), the share of floods that are
missed, and a creep by the *unnoticed rate*, the mean Mbit/s that it gets through.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

import numpy as np

from netanom.core.arrays import Bools, Floats

Knowledge = Literal["nothing", "ingress", "flow", "links", "detector"]


@dataclass(frozen=True, eq=False)
class View:
    """`knows = "nothing"`. Each richer view adds to the one before. Loads are clean and in Mbit/s."""

    bins: int
    """The length of the chaff to return: the week's bins, missing ones left out."""
    flows: int = field(default=1, kw_only=True)
    """The number of flows in the target."""


@dataclass(frozen=True, eq=False)
class IngressView(View):
    """`knows = "ingress"`.

    A flow's *ingress link* is the one on which it enters the network.
    """

    ingress: Floats
    """The load of the flow's ingress link, or of its first measured link; for a group, the sum of those links."""
    mean_link_load: float
    """The mean over all links and bins, which gives a scheme a scale that no unit changes."""


@dataclass(frozen=True, eq=False)
class FlowView(IngressView):
    """`knows = "flow"`."""

    flow_mean: float | None
    """The target's own mean; None where only link loads were measured."""


@dataclass(frozen=True, eq=False)
class LinksView(FlowView):
    """`knows = "links"`."""

    loads: Floats
    """Bins x links."""
    direction: Floats
    """The load that 1 Mbit/s to the target puts on each link: for one flow, its column of the routing matrix."""
    headroom: Floats
    """The most chaff that each bin can take within link capacity (unknown: twice the link's clean peak)."""
    flow_directions: Floats | None = field(default=None, kw_only=True)
    """Flows x links: the direction of each flow in the target."""


@dataclass(frozen=True, eq=False)
class TrialResults:
    """What the detector would do after training on this week with each trial's chaff.

    A *trial* is one candidate for the week's chaff. The test is a repeat of this week's own traffic, because the
    attacker never sees the real test week.
    """

    peaks: Floats
    """Trials x starts: the highest score during a DoS of fixed shape that starts in each bin. Starts that meet a
    missing bin are left out. For a creep, these are the `scores`."""
    scores: Floats
    """Trials x bins: the scores with no DoS."""
    thresholds: Floats
    """One for each trial."""
    kept: Bools
    """Trials x bins: the bins that would enter training."""
    sent: Floats
    """Trials x bins: the chaff that would be sent, after it is cut to the capacity and, if quiet, to the threshold."""
    unnoticed: Floats | None = None
    """Each trial's unnoticed rate in Mbit/s: the geometric mean over this week and up to three earlier training weeks.

    It is slow to work out for a detector that reads earlier bins. There it is estimated from a fifth of this week if
    the DoS is a creep, and is None otherwise.
    """

    @property
    def fnr(self) -> Floats:
        """For each trial, the share of the DoS attacks that the detector would miss."""
        return np.mean(self.peaks <= self.thresholds[:, None], axis=1)

    @property
    def alarm_rate(self) -> Floats:
        """For each trial, the share of the bins that the detector would flag with no DoS."""
        return np.mean(self.scores > self.thresholds[:, None], axis=1)


@dataclass(frozen=True, eq=False)
class DetectorView(LinksView):
    """`knows = "detector"`.

    The attacker can try chaff on a copy of the detector before he sends it. Chaff is *quiet* if it is cut, bin by bin,
    to what the current model leaves unflagged.
    """

    dos_size: float
    """The size of the DoS that the attacker means to launch."""
    attempt: Callable[..., TrialResults]
    """`attempt(trials, weeks=1)` tries chaff (trials x bins, or trials x flows x bins) against the detector and its
    retraining, as if it were sent in that many weeks in a row. If the scenario names an `attack.surrogate`, the chaff
    is tried against that detector in place of the real one."""
    _: KW_ONLY
    creeps: bool
    """Whether the DoS is a creep, so that the unnoticed rate is the measure, and not the FNR."""
    limit: Floats
    """The most chaff that each bin will carry: infinite unless a known capacity is enforced on the path."""
    unflagged: Floats | None
    """If chaff is quiet or flagged bins are rejected: the most that the current model lets pass in each bin alone."""
    times: Floats
    """Each bin's start in seconds; `times % 86400` is the time of day."""
    reads_earlier_bins: bool
    """Whether the detector has memory or is online."""
    weeks: int
    """How many weeks to plan for: the poisoned weeks that remain, this one included, up to the training window."""
    poisoned_share: float
    """The share of a model's training bins that will lie in poisoned weeks, once `weeks` more are poisoned."""


class UnmetVolume(Exception):
    """A scheme cannot spend its budget on a target. The target is left out of the means, and listed with the reason."""


class Scheme(Protocol):
    """Proposes one week of chaff for one target. Settings are keyword arguments.

    A scheme that draws nothing at random may add `chaff_many(view, budgets)`, which returns budgets x bins.
    """

    @property
    def knows(self) -> Knowledge:
        """Which view the scheme gets."""

    def chaff(self, view: View, budget: float, rng: np.random.Generator) -> Floats:
        """Propose the week's chaff.

        Args:
            view: What the scheme declared that it `knows`.
            budget: The volume in Mbit/s. Chaff with a larger mean is scaled down to it.
            rng: The source of all its random draws.

        Returns:
            Mbit/s for each bin, none negative: one series, which a group shares evenly, or flows x bins.
        """
