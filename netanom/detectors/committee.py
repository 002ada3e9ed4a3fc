"""A committee: one model for each part of the training window, and the median of their votes.

Chaff that stays within fewer than half of the parts cannot carry the vote. This is partition aggregation (Levine
and Feizi, ICLR 2021), over time.

A detector that votes on each of its readings defines `combine(members, rank)`. That returns one fitted detector
which takes the vote of that rank, from 0 for the lowest, among `members`, oldest first. Its score may not fall
when a member's votes rise, and its threshold may not depend on the members. If the score reads earlier bins, the
result's `without_memory()` may return a detector that does not, and never scores higher.

A fitted detector may define `replacing(oldest)`, which returns the model that joins a full committee in its stead.
It can thus limit how far it differs from the member that leaves.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.plugins import fast_method
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.batch import OnlineScorer, Scorer, Trials, fit_targets, score_present, scorer_for
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


class Member(NamedTuple):
    """A model of one part of the window."""

    model: Detector
    spread: float
    """The interquartile range of its training scores, or 1 if that is zero."""
    poisoned: bool
    """Whether its part held chaff. Only the guaranteed rate reads this; the vote never does."""


def fit_members(detector: Detector, part: TargetBatch) -> list[Member]:
    """For each target, the member of this part."""
    models, spreads = fit_targets(detector, part), np.ones(len(part))
    if _own_vote(detector) is None:
        scores = scorer_for(models, part).scores(part.chaff if part.poisoned.any() else None)
        quartiles = np.array(
            [np.quantile(row[kept], [0.25, 0.75]) for row, kept in zip(scores, part.kept, strict=True)]
        )
        spreads = np.where(quartiles[:, 1] > quartiles[:, 0], quartiles[:, 1] - quartiles[:, 0], 1)
    return list(map(Member, models, spreads.tolist(), part.poisoned.tolist()))


def admit_members(sitting: Sequence[Sequence[Member]], fresh: Sequence[Member], size: int) -> list[tuple[Member, ...]]:
    """Each target's members once its fresh one has joined, and in a full committee the oldest has left."""
    made: dict[tuple[int, int], Member] = {}
    committees = []
    for own, member in zip(sitting, fresh, strict=True):
        if len(own) == size and (replacing := getattr(member.model, "replacing", None)):
            if (key := (id(member.model), id(own[0].model))) not in made:
                made[key] = member._replace(model=replacing(own[0].model))
            committees.append((*own[1:], made[key]))
        else:
            committees.append((*own, member)[-size:])
    return committees


def combine_members(detector: Detector, members: Sequence[Sequence[Member]], ranks: Sequence[int]) -> list[Detector]:
    """For each target, one detector that takes the vote of that rank. Targets with the same members share it."""
    own_vote, made, models = _own_vote(detector), {}, []
    for own, rank in zip(members, ranks, strict=True):
        if (key := (rank, *(id(member.model) for member in own))) not in made:
            made[key] = own_vote([member.model for member in own], rank) if own_vote else Committee(own, rank)
        models.append(made[key])
    return models


def _own_vote(detector: Detector) -> Callable[[list[Detector], int], Detector] | None:
    return None if is_online(detector) else fast_method(detector, "combine", "score")


class Committee:
    """Scores a bin by the vote of one rank. A member's vote is its score less its threshold, over its spread."""

    threshold_ = 0.0

    def __init__(self, members: Sequence[Member], rank: int) -> None:
        self.members, self.rank = list(members), rank
        self.memory, self.online = memory_of(members[0].model), is_online(members[0].model)
        self.own_thresholds = [member.model.threshold_ for member in members]

    def fit(self, loads: Floats, routing: Routing) -> None:
        raise NotImplementedError("A committee is made of members that are fitted already.")

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        votes = [
            (score_present(member.model, loads, times) - threshold) / member.spread
            for member, threshold in zip(self.members, self.own_thresholds, strict=True)
        ]
        return np.sort(votes, axis=0)[self.rank]

    def calibrated(self, loads: Floats, alarm_rate: float, times: Floats | None = None) -> "Committee":
        """A committee of the same members, each of which has shared the alarm rate among its own tests."""
        if not hasattr(self.members[0].model, "calibrated"):
            return self
        members = [one._replace(model=one.model.calibrated(loads, alarm_rate, times)) for one in self.members]
        return Committee(members, self.rank)

    def scorer(self, models: Sequence["Committee"], batch: TargetBatch) -> Scorer:
        alike = all((len(model.members), model.rank) == (len(self.members), self.rank) for model in models)
        if self.online:
            return (_OnlineVoteScorer if alike else OnlineScorer)(models, batch)
        return (_VoteScorer if alike else Scorer)(models, batch)


class _VoteScorer(Scorer):
    """Asks each seat's own scorer, so that a committee keeps its members' closed forms."""

    def __init__(self, models: Sequence[Committee], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        seats = list(zip(*(model.members for model in models), strict=True))
        self._rank = models[0].rank
        self._scorers = [scorer_for([member.model for member in seat], batch) for seat in seats]
        self._own = np.array([model.own_thresholds for model in models]).T
        self._spreads = np.array([[member.spread for member in seat] for seat in seats])

    def scores(self, added: Floats | None = None) -> Floats:
        return self._vote([scorer.scores(added) for scorer in self._scorers])

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) > 1:
            return super().peaks(profile, background)
        return self._vote([scorer.peaks(profile, background) for scorer in self._scorers])

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        """The committee's largest rate is one member's largest."""
        base = self.per_bin(background)
        best = np.where(self.scores(background) <= self.thresholds[:, None], 0, np.nan)
        for scorer in self._at_threshold():
            rates = np.nan_to_num(scorer.largest_unflagged(wanted, background))
            passes = self.scores(base + rates * (1 - 1e-7)) <= self.thresholds[:, None]
            best = np.fmax(best, np.where(passes, rates, np.nan))
        return best

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        if not all(scorer.flags_only_rises for scorer in self._scorers):
            return super().trials(targets, starts, background)
        seats = [scorer.trials(targets, starts, background) for scorer in self._at_threshold()]
        return _VoteTrials(self, targets, starts, background, seats, self._rank)

    def _at_threshold(self) -> list[Scorer]:
        """The seats' scorers, each at the threshold that the committee's implies."""
        for scorer, own, spreads in zip(self._scorers, self._own, self._spreads, strict=True):
            scorer.thresholds = own + self.thresholds * spreads
        return self._scorers

    def _vote(self, scores: list[Floats]) -> Floats:
        votes = list((np.array(scores) - self._own[:, :, None]) / self._spreads[:, :, None])
        for place in range(self._rank + 1):  # A few passes of whole-array minima beat a sort of each bin's votes.
            for other in range(place + 1, len(votes)):
                votes[place], votes[other] = (
                    np.minimum(votes[place], votes[other]),
                    np.maximum(votes[place], votes[other]),
                )
        return votes[self._rank]


class _OnlineVoteScorer(_VoteScorer, OnlineScorer):
    """The same for members that go on learning. `OnlineScorer.advance` steps copies of the whole committees."""


class _VoteTrials(Trials):
    """Each seat passes all rates up to its own largest, and a bin is unflagged if `rank` + 1 seats pass it."""

    def __init__(
        self, scorer: Scorer, targets: Ints, starts: Ints, background: Floats | None, seats: list[Trials], rank: int
    ) -> None:
        super().__init__(scorer, targets, starts, background)
        self._seats, self._rank = seats, rank

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        return -np.sort([-seat.largest_unflagged(trials, wanted) for seat in self._seats], axis=0)[self._rank]

    def send(self, rates: Floats) -> None:
        super().send(rates)
        for seat in self._seats:
            seat.send(rates)
