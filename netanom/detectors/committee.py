"""A committee: one model for each part of the training window, and the median of their votes.

Chaff that stays within fewer than half of the parts cannot carry the vote. This is partition aggregation (Levine
and Feizi, ICLR 2021), over time.

Each model is a *member*, and its *vote* on a bin is how far its score lies above its threshold. The votes are sorted,
and the one at a given *rank* is the committee's score. The *guaranteed rate* is the upper bound that this puts on the
flood that passes unnoticed; docs/methods.md derives it.

A detector may take the vote itself, with a method `combine(members, rank)`. That gets the fitted models, oldest first,
and returns one fitted detector which takes the vote of that rank, from 0 for the lowest. The guaranteed rate holds if
its score never falls when a member's votes rise, and its threshold does not depend on the members. An online
detector, or one with several tests, always gets the general vote.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.plugins import fast_method
from netanom.detectors.base import Detector, has_several_tests, is_online, memory_of
from netanom.detectors.batch import OnlineScorer, Scorer, Trials, fit_targets, score_present, scorer_for
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


class CommitteeMember(NamedTuple):
    """A model of one part of the window."""

    model: Detector
    spread: float
    """The interquartile range of its training scores, or 1 if that is zero. It is the unit of its votes."""
    poisoned: bool
    """Whether its part held chaff. Only the guaranteed rate reads this; the vote never does."""


def fit_members(detector: Detector, part: TargetBatch) -> list[CommitteeMember]:
    """For each target, the member that is trained on this part of the window."""
    models = fit_targets(detector, part)
    scores = scorer_for(models, part).scores(part.chaff)
    members = []
    for target, model in enumerate(models):
        lower, upper = np.quantile(scores[target, part.kept[target]], [0.25, 0.75])
        spread = upper - lower if upper > lower else 1.0
        members.append(CommitteeMember(model, float(spread), bool(part.poisoned[target])))
    return members


def admit_members(
    committees: Sequence[Sequence[CommitteeMember]], newcomers: Sequence[CommitteeMember], size: int
) -> list[tuple[CommitteeMember, ...]]:
    """Let a new member join each target's committee. If that is full, the oldest leaves.

    Args:
        committees: Each target's members, oldest first.
        newcomers: Each target's new member.
        size: The members of a full committee.
    """
    enlarged = [(*members, newcomer) for members, newcomer in zip(committees, newcomers, strict=True)]
    return [members[-size:] for members in enlarged]


def combine_members(
    detector: Detector, members: Sequence[Sequence[CommitteeMember]], ranks: Sequence[int]
) -> list[Detector]:
    """Make each target's members into one detector.

    Args:
        detector: The unfitted detector, which may have its own `combine`.
        members: Each target's members, oldest first.
        ranks: For each target, the rank of the vote that counts, from 0 for the lowest.

    Returns:
        A fitted detector for each target. Targets with the same members and rank share one object.
    """
    combine: Callable[[list[Detector], int], Detector] | None = None
    if not is_online(detector) and not has_several_tests(detector):
        combine = fast_method(detector, "combine", "score")
    made: dict[tuple[int, ...], Detector] = {}
    committees = []
    for target_members, rank in zip(members, ranks, strict=True):
        models = [member.model for member in target_members]
        key = (rank, *map(id, models))
        if key not in made:
            made[key] = combine(models, rank) if combine else Committee(target_members, rank)
        committees.append(made[key])
    return committees


class Committee:
    """Scores a bin by the vote of one rank. A member's vote is its score less its threshold, over its spread.

    Args:
        members: The fitted members.
        rank: The rank of the vote that counts, from 0 for the lowest.
    """

    threshold_ = 0.0

    def __init__(self, members: Sequence[CommitteeMember], rank: int) -> None:
        self.members = list(members)
        self.rank = rank
        self.memory = memory_of(members[0].model)
        self.online = is_online(members[0].model)
        # An online member may move its threshold as it scores. Its votes keep the one that it has now.
        self.member_thresholds = [member.model.threshold_ for member in members]

    def fit(self, loads: Floats, routing: Routing) -> None:
        raise NotImplementedError("A committee is made of members that are fitted already.")

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        votes = [
            (score_present(member.model, loads, times) - threshold) / member.spread
            for member, threshold in zip(self.members, self.member_thresholds, strict=True)
        ]
        return np.sort(votes, axis=0)[self.rank]

    def calibrated(self, loads: Floats, alarm_rate: float, times: Floats | None = None) -> "Committee":
        """The committee after each member has shared an alarm rate among its own tests; see `multi_test`.

        No member's thresholds depend on another member, which the guaranteed rate relies on.

        Args:
            loads: A clean week, as bins x links in Mbit/s.
            alarm_rate: The share of its bins to flag.
            times: Each bin's start in seconds.
        """
        if not has_several_tests(self.members[0].model):
            return self
        members = []
        for member in self.members:
            model = member.model.calibrated(loads, alarm_rate, times)  # type: ignore[attr-defined]
            members.append(member._replace(model=model))
        return Committee(members, self.rank)

    def scorer(self, models: Sequence["Committee"], batch: TargetBatch) -> Scorer:
        same_shape = all(len(model.members) == len(self.members) and model.rank == self.rank for model in models)
        if same_shape:
            return _OnlineVoteScorer(models, batch) if self.online else _VoteScorer(models, batch)
        return OnlineScorer(models, batch) if self.online else Scorer(models, batch)


# The rest only makes simulations quicker; see `netanom.detectors.batch`.


class _VoteScorer(Scorer):
    """Has one scorer for the oldest member of every target, one for the next, and so on, to keep their closed forms."""

    def __init__(self, models: Sequence[Committee], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        by_target = [model.members for model in models]
        by_age = list(zip(*by_target, strict=True))
        self._rank = models[0].rank
        self._scorers = [scorer_for([member.model for member in members], batch) for members in by_age]
        # Both are members x targets.
        self._member_thresholds = np.array([model.member_thresholds for model in models]).T
        self._spreads = np.array([[member.spread for member in members] for members in by_age])

    def scores(self, added: Floats | None = None) -> Floats:
        return self._vote([scorer.scores(added) for scorer in self._scorers])

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) > 1:
            return super().peaks(profile, background)
        return self._vote([scorer.peaks(profile, background) for scorer in self._scorers])

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        """The committee's largest unflagged rate is that of one of its members, so each of those is tried."""
        thresholds = self.thresholds[:, None]
        passes_without_flood = self.scores(background) <= thresholds
        best = np.where(passes_without_flood, 0, np.nan)
        for scorer in self._scorers_at_threshold():
            rates = np.nan_to_num(scorer.largest_unflagged(wanted, background))
            just_under = rates * (1 - 1e-7)  # At the rate itself, rounding would decide.
            passes = self.scores(self.per_bin(background) + just_under) <= thresholds
            best = np.fmax(best, np.where(passes, rates, np.nan))
        return best

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        if not all(scorer.flags_only_rises for scorer in self._scorers):
            return super().trials(targets, starts, background)
        member_trials = [scorer.trials(targets, starts, background) for scorer in self._scorers_at_threshold()]
        return _VoteTrials(self, targets, starts, background, member_trials, self._rank)

    def _scorers_at_threshold(self) -> list[Scorer]:
        """The members' scorers, each with the score at which its vote reaches the committee's threshold."""
        for scorer, thresholds, spreads in zip(self._scorers, self._member_thresholds, self._spreads, strict=True):
            scorer.thresholds = thresholds + self.thresholds * spreads
        return self._scorers

    def _vote(self, scores: list[Floats]) -> Floats:
        """The committee's scores from its members', each as targets x bins."""
        votes = (np.array(scores) - self._member_thresholds[:, :, None]) / self._spreads[:, :, None]
        return np.sort(votes, axis=0)[self._rank]


class _OnlineVoteScorer(_VoteScorer, OnlineScorer):
    """The same for members that go on learning. `OnlineScorer.advance` steps copies of the whole committees."""


class _VoteTrials(Trials):
    """Each member has a largest unflagged rate, and the committee passes a rate that `rank` + 1 members pass."""

    def __init__(
        self, scorer: Scorer, targets: Ints, starts: Ints, background: Floats | None, members: list[Trials], rank: int
    ) -> None:
        super().__init__(scorer, targets, starts, background)
        self._members = members
        self._rank = rank

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        rates = np.array([member.largest_unflagged(trials, wanted) for member in self._members])
        descending = -np.sort(-rates, axis=0)  # NaN, for a member that passes nothing, comes last.
        return descending[self._rank]

    def send(self, rates: Floats) -> None:
        super().send(rates)
        for member in self._members:
            member.send(rates)
