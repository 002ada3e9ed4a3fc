"""`flow-guard`: the detector, and what each member of its committee learns."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass as plain_dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import Rate
from netanom.detectors.filters.baseline import DailyBaseline, quantiles
from netanom.detectors.filters.flow_filters import Filters
from netanom.detectors.flow_guard.targets import Targets, targets_of
from netanom.network.routing import Routing

BLOCK = 512
"""Bins or targets that are handled at once."""


@plain_dataclass(frozen=True, eq=False)
class Member:
    """What is learnt from one part of the training window."""

    baseline: DailyBaseline
    filters: Filters
    weights: Floats
    rise_limits: Floats
    fall_limits: Floats
    dark_below: Floats

    def whiten(self, loads: Floats, times: Floats | None) -> Floats:
        return self.filters.precision @ (loads - self.baseline.at(times)).T


def learn(loads: Floats, times: Floats | None, targets: Targets, min_size: float | None) -> Member:
    from netanom.detectors.filters.kernels import along_flows
    from netanom.detectors.flow_guard.kernels import read

    baseline = DailyBaseline.learn(loads, times)
    residuals = loads - baseline.at(times)
    filters = Filters.learn(residuals, targets.routing)
    gains = along_flows(*targets.columns, filters.precision)
    weights = targets.seen / np.where(gains > 0, gains, np.inf)
    whitened = (filters.precision @ residuals.T).astype(np.float32)
    blocks = np.array_split(np.arange(len(weights)), len(weights) // BLOCK + 1)
    usual = np.concatenate([quantiles(read(*targets.columns, weights, whitened, block), 0.99) for block in blocks])
    typical = baseline.hourly.mean() or loads.mean() or 1.0
    limits = 2 * (np.maximum(usual, 0) + 0.1 * typical)
    rises = np.maximum(limits, min_size or 0)
    falls = np.maximum(np.maximum(limits, typical), min_size or 0)
    return Member(baseline, filters, weights, rises, falls, quantiles(loads.T, 0.02) / 20)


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
    """The smallest rise or fall worth an alarm; by default each flow's limit follows from its history alone."""

    retraining: ClassVar[dict[str, Any]] = {"window": "21d", "committee": 3}

    def fit(self, loads: Floats, routing: Routing, times: Floats | None = None) -> Self:
        """Learn from bins x links in Mbit/s. `times` is each bin's start in seconds; without it, no daily cycle."""
        if len(loads) < 2:
            raise InputError(f"flow-guard needs 2 training bins or more, and got {len(loads)}.")
        self.targets_ = targets_of(routing)
        self.members_, self.rank_ = (learn(loads, times, self.targets_, self.min_size),), 0
        self.threshold_ = self.min_size or 1.0
        return self

    def combine(self, members: Sequence["FlowGuard"], rank: int) -> "FlowGuard":
        """One detector that takes, for each target and each link, the `rank`-th lowest vote of these fitted ones."""
        committee = copy.copy(members[-1])
        committee.members_, committee.rank_ = tuple(one for member in members for one in member.members_), rank
        return committee

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        """For each bin, the highest ratio of a reading to its limit, times `threshold_`."""
        from netanom.detectors.flow_guard.kernels import highest_vote

        rises = np.array([member.weights / member.rise_limits for member in self.members_])
        falls = np.array([member.weights / member.fall_limits for member in self.members_])
        scores = self.darkness(loads).max(axis=1, initial=0)
        for first in range(0, len(loads), BLOCK):
            bins = slice(first, first + BLOCK)
            whitened = np.array([m.whiten(loads[bins], None if times is None else times[bins]) for m in self.members_])
            votes = highest_vote(*self.targets_.columns, rises, falls, whitened, self.rank_)
            scores[bins] = np.maximum(scores[bins], votes)
        return self.threshold_ * scores

    def darkness(self, loads: Floats) -> Floats:
        """Bins x links: above 1 where a link carries under a twentieth of its lowest usual load, and at most 1,000."""
        dark_below = np.sort([member.dark_below for member in self.members_], axis=0)[self.rank_]
        return np.maximum(dark_below, 0) / np.maximum(loads, np.maximum(dark_below / 1000, 1e-300))

    def baseline(self, times: Floats | None) -> Floats:
        """Bins x links: the usual loads at these times, in Mbit/s. Of a committee, its members' median."""
        return DailyBaseline(np.median([member.baseline.hourly for member in self.members_], axis=0)).at(times)

    def readings(self, loads: Floats, times: Floats | None, targets: Ints | Sequence[int]) -> Floats:
        """Bins x targets: how far each is above its usual level, in Mbit/s. Targets index `targets_.names`."""
        from netanom.detectors.flow_guard.kernels import read

        columns, chosen = self.targets_.columns, np.asarray(targets, dtype=np.int64)
        return np.median([read(*columns, m.weights, m.whiten(loads, times), chosen).T for m in self.members_], axis=0)

    def limits(self) -> tuple[Floats, Floats]:
        """For each target, about the rise and the fall in Mbit/s that score `threshold_`."""
        rises, falls = np.median([(member.rise_limits, member.fall_limits) for member in self.members_], axis=0)
        return rises, falls

    def identify(self, loads: Floats, times: Floats | None = None) -> tuple[Ints, Floats]:
        """For each bin, the flow that best explains its distance from the baseline, and that flow's own in Mbit/s."""
        least = np.full(len(loads), self.limits()[0].min())
        return self.members_[-1].filters.explain(loads - self.baseline(times), least)
