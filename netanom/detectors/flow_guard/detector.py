"""`flow-guard`: the detector. `member` has what it learns, and the rule by which a reading passes."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import Rate
from netanom.detectors.base import Cost, Detector
from netanom.detectors.batch import Scorer, fit_each
from netanom.detectors.filters.baseline import DailyBaseline
from netanom.detectors.flow_guard.member import FADING_SLOPE, OPENING_SLOPE, LinkHistory, Member, Residuals, whiten
from netanom.detectors.flow_guard.scorer import GuardScorer
from netanom.detectors.flow_guard.targets import targets_of
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

DARK_SCORE = 1.25
"""What a dark link scores, as a multiple of `threshold_`. It is no higher because a link that stays dark would
otherwise set a calibrated threshold that no flood reaches."""

_TARGETS = 32
"""The targets whose poisoned links are summed up together."""

_BLOCK = 2048
"""The most bins that are scored at once."""


@dataclass(kw_only=True)
class FlowGuard:
    """Flags the bins in which a flow, a victim or a source is far from its usual level, or a link has gone dark.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> routing = route(nx.cycle_graph("ABCDE").to_directed())
    >>> flows = np.random.default_rng(0).normal(100, 5, (600, 25))
    >>> flows[550:553, routing.flow_index["A>C"]] += 200
    >>> loads = flows @ routing.matrix.T
    >>> detector = FlowGuard().fit(loads[:500], routing)
    >>> np.flatnonzero(detector.score(loads) > detector.threshold_).tolist()
    [550, 551, 552]
    >>> routing.flows[detector.identify(loads)[0][550]]
    'A>C'
    """

    min_size: Rate | None = None
    """One margin for all flows: about the smallest rise that alarms. By default each flow's follows from its links."""

    allowance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 14
    """A flow may rise further by up to this multiple of its mean excess in training. With 0, all have one limit."""

    retraining: ClassVar[dict[str, Any]] = {"window": "21d", "committee": 3}

    per_day: ClassVar[float] = 3
    """The incidents a day that `detect` sets its threshold for, unless `min_size` is given."""

    def fit(self, loads: Floats, routing: Routing, times: Floats | None = None) -> Self:
        """Learn from bins x links in Mbit/s. `times` is each bin's start in seconds; without it, no daily cycle."""
        targets_of(routing)  # Refuses a network that is too large before any work.
        _check_bins(len(loads))
        return self._learn(LinkHistory.of(np.ascontiguousarray(loads.T, dtype=float), times), routing)

    def combine(self, members: Sequence["FlowGuard"], rank: int) -> "FlowGuard":
        """One detector that takes, for each target and each link, the `rank`-th lowest vote of these fitted ones."""
        committee = copy.copy(members[-1])
        committee.members_, committee.rank_ = tuple(one for member in members for one in member.members_), rank
        return committee

    def replacing(self, oldest: "FlowGuard") -> "FlowGuard":
        """This fitted detector as it joins a committee that `oldest` leaves. See `Member.replacing`."""
        limited = copy.copy(self)
        limited.members_ = (self.members_[0].replacing(oldest.members_[0], self.targets_),)
        return limited

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        """For each bin, the margin that its highest reading needs: in Mbit/s with `min_size`, else 1 at the default."""
        scores: Floats = np.where((loads < self.dark_below()).any(axis=1), self.dark_score, 0.0)
        for first in range(0, len(loads), _BLOCK):
            bins = slice(first, first + _BLOCK)
            residuals = Residuals(loads[bins], None if times is None else times[bins])
            whitened = np.empty((len(self.members_), *loads[bins].T.shape))
            for member, out in zip(self.members_, whitened, strict=True):
                residuals.whiten(member, out)
            votes = self.votes(whitened, np.zeros((1, *whitened.shape[:2])), np.zeros((1, whitened.shape[2])))
            scores[bins] = np.maximum(scores[bins], votes[0])
        return scores

    def identify(self, loads: Floats, times: Floats | None = None) -> tuple[Ints, Floats]:
        """For each bin, the flow that best explains its distance from the baseline, and that flow's own in Mbit/s."""
        from netanom.detectors.filters.kernels import best_flows

        flows, latest = len(self.targets_.routing.flows), self.members_[-1]
        hourly = np.median([member.baseline.hourly for member in self.members_], axis=0)
        whitened = whiten(latest.precision, np.ascontiguousarray((loads - DailyBaseline(hourly).at(times)).T))
        least = np.full(len(loads), self.threshold_ / latest.rules[:, 5].max(), dtype=float)
        return best_flows(*self.targets_.columns, latest.gains[:flows], whitened, least)

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        links, entries = len(routing.links), routing.matrix.nnz
        return Cost(2e-4 + 1e-7 * links**2 + rejecting * 4e-5 * links, 1e-7 * links**2 + 2e-7 * entries, threads=True)

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        """Chaff changes the history of its own links alone, so targets that keep the same bins share the rest."""
        if (batch.kept != batch.kept[0]).any():
            return fit_each(self, batch)
        _check_bins(int((kept := batch.kept[0]).sum()))
        targets_of(batch.routing)
        loads, times = np.ascontiguousarray(batch.loads[kept].T, dtype=float), batch.times[kept]
        clean, models = LinkHistory.of(loads, times), list[Detector]()
        for first in range(0, len(batch), _TARGETS):
            directions, chaff = batch.paths[0, first : first + _TARGETS], batch.chaff[first : first + _TARGETS, kept]
            owners, links = np.nonzero(directions)
            poisoned = LinkHistory.of(loads[links] + directions[owners, links, None] * chaff[owners], times)
            for start, stop in pairwise(np.searchsorted(owners, np.arange(len(directions) + 1)).tolist()):
                history = LinkHistory(*(rows.copy() for rows in clean))
                for rows, own in zip(history, poisoned, strict=True):
                    rows[links[start:stop]] = own[start:stop]
                models.append(copy.copy(self)._learn(history, batch.routing))
        return models

    def scorer(self, models: Sequence["FlowGuard"], batch: TargetBatch) -> Scorer:
        return GuardScorer(models, batch)

    def votes(self, whitened: Floats, lifts: Floats, added: Floats) -> Floats:
        """The scores but for dark links. See `kernels.highest_votes`."""
        from netanom.detectors.flow_guard.kernels import highest_votes

        rules, sent = self.rules(), np.ascontiguousarray(added, dtype=float)
        return highest_votes(
            self.targets_.columns, rules, (OPENING_SLOPE, FADING_SLOPE), whitened, self.rank_, lifts, sent
        )

    def rules(self) -> Floats:
        """Members x targets x 6."""
        return np.array([member.rules for member in self.members_])

    @property
    def dark_score(self) -> float:
        return DARK_SCORE * (self.min_size or 1.0)

    def dark_below(self) -> Floats:
        """For each link, the load in Mbit/s under which it counts as dark."""
        if len(self.members_) == 1:
            return self.members_[0].dark_below
        return np.sort([member.dark_below for member in self.members_], axis=0)[self.rank_]

    def _learn(self, history: LinkHistory, routing: Routing) -> Self:
        self.targets_, self.threshold_ = targets_of(routing), self.min_size or 1.0
        self.members_: tuple[Member, ...] = (Member.learn(history, self.targets_, self.allowance, self.min_size),)
        self.rank_ = 0
        return self


def _check_bins(count: int) -> None:
    if count < 2:
        raise InputError(f"flow-guard needs 2 training bins or more, and got {count}.")
