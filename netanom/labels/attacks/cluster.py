"""Poison that is one or two points, repeated, and placed where the defence lets it through.

After Koh, Steinhardt and Liang, "Stronger data poisoning attacks break data sanitization defenses" (2018). Copies of a
point are each other's nearest neighbours and predict each other's label, so defences that judge row by row miss them.

The search has three steps:

1. A *plan* gives each point a label, and a *region* limits where the points may lie. For every plan in every region,
   gradient ascent (`ascent.py`) moves the points to where they raise the validation loss. This gives the *candidates*.
2. The candidates are shown to the defence, the most harmful first. One is *caught* if over half of its poison is
   dropped. The first few that are caught are pulled towards the centre of their label's class, to where they pass.
3. Of all these attempts, the one with most *harm* wins: the validation error of a net trained on the rows that pass.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels import STEP_SIZE, STEPS, UNROLL
from netanom.labels.attacks.ascent import Ascent
from netanom.labels.attacks.base import AttackContext
from netanom.labels.attacks.flip import flip
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.models.torch_net import as_net


class Region(NamedTuple):
    """Where a point may lie."""

    class_share: float | None
    """Within the ball around the centre of its label's class that holds this share of the class; None for anywhere."""
    likelihood: float
    """The least probability that a net trained on the clean rows must give its label."""


REGIONS = (Region(None, 0.0), Region(1.0, 0.0), Region(0.5, 0.0), Region(1.0, 0.3))
"""In order: anywhere; within the class's ball; within its inner half; and within the ball, with a likely label.

The balls are there to evade defences that judge a row by its distance, and the likelihood those that judge by its loss.
"""

# These four bound the work of the search. They are round numbers, and were not tuned.
MAX_CLASSES_TRIED = 3
"""Only this many of the commonest classes are tried as labels."""
REFINED_CANDIDATES = 3
"""This many of the most harmful candidates, if they are caught, are moved back until they pass."""
BISECTIONS = 4
"""The steps of that search for the edge of what the defence accepts."""
NETS_PER_BATCH = 12
"""The nets that are trained side by side, which bounds the memory."""


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Repeats one or two points, placed by back-gradient where they do most harm and the defence lets them through.

    It optimises the points for several choices of labels, within several regions. It then runs the defence on each
    result, trains the net on the rows that pass, and keeps the result with the most validation errors.

    Args:
        jitter: The noise on each copy, in standard deviations of each feature.
        clusters: The number of points; by default it tries one and two.
        steps: As for `back_gradient`.
        unroll: As for `back_gradient`.
        step_size: As for `back_gradient`, but each move is twice as long.
    """

    adaptive: ClassVar[bool] = True

    jitter: float = 0.0
    clusters: int | None = None
    steps: int = STEPS
    unroll: int = UNROLL
    step_size: float = STEP_SIZE

    def poison(self, context: AttackContext) -> Poisoned:
        return self.poison_many([context])[0]

    def poison_many(self, contexts: Sequence[AttackContext]) -> list[Poisoned]:
        """Contexts that differ only in their defence share the optimisation."""
        if contexts[0].count == 0:
            return [flip(context.split, 0) for context in contexts]
        by_split: dict[int, list[AttackContext]] = {}
        for context in contexts:
            by_split.setdefault(context.split.seed, []).append(context)
        poisoned = {}
        for group in by_split.values():
            search = _PlacementSearch(self, group[0])
            for context in group:
                poisoned[context] = search.best_against(context.defence)
        return [poisoned[context] for context in contexts]


class _Candidate(NamedTuple):
    """A placing of the poison, before the jitter is added."""

    points: Floats
    """The point that each poison row copies (poison rows, features)."""
    labels: Ints


class _Attempt(NamedTuple):
    """A poisoned set, and what the defence made of it."""

    rows: Poisoned
    dropped: Bools

    @property
    def is_caught(self) -> bool:
        return bool(self.dropped[self.rows.poison].mean() > 0.5)


class _Members(NamedTuple):
    """The ascents that run side by side. A *member* is one plan in one region.

    Their arrays must have one shape, so each has as many *slots* as the largest plan has points. A plan with fewer
    points fills its slots by repeating them.
    """

    regions: list[Region]
    point_of_slot: Ints
    """Which of its plan's points each slot holds (members, slots). In two slots, a plan of one point has [0, 0]."""
    labels: Ints
    """(members, slots)."""
    starts: Floats
    """Where the points begin (members, slots, features)."""
    slot_of_row: Ints
    """The slot that each poison row copies. The rows take the slots in turn."""

    @property
    def is_copy(self) -> Bools:
        """Whether a poison row copies the point in a slot (members, slots, poison rows)."""
        point_of_row = self.point_of_slot[:, self.slot_of_row]
        return self.point_of_slot[:, :, None] == point_of_row[:, None, :]

    def candidates(self, points: Floats) -> list[_Candidate]:
        """Each member's poison, if its points lie at `points` (members, slots, features)."""
        return list(map(_Candidate, points[:, self.slot_of_row], self.labels[:, self.slot_of_row]))


class _PlacementSearch:
    """The candidates for one split, ordered by the harm that they do to an undefended net."""

    def __init__(self, attack: Cluster, context: AttackContext) -> None:
        self.context = context
        self.split = context.split
        self.net = as_net(context.model)
        train = self.split.train
        standard_noise = context.rng.normal(size=(context.count, train.x.shape[1]))
        self.noise = attack.jitter * train.x.std(axis=0) * standard_noise
        self.centres = np.stack([train.x[train.y == label].mean(axis=0) for label in range(self.split.classes)])
        candidates = self._optimise(attack)
        sets = [self._poisoned(candidate) for candidate in candidates]
        undefended = [_Attempt(rows, dropped=np.zeros(len(rows), bool)) for rows in sets]
        harm = self._harm(undefended)
        self.candidates = [candidates[index] for index in np.argsort(-harm, kind="stable")]

    def best_against(self, defence: Callable[[Poisoned], Bools] | None) -> Poisoned:
        """The set that does most harm after the defence has dropped what it flags."""
        if defence is None:
            return self._poisoned(self.candidates[0])

        def attempt(candidate: _Candidate) -> _Attempt:
            rows = self._poisoned(candidate)
            return _Attempt(rows, defence(rows))

        attempts = []
        for candidate in self.candidates:
            attempts.append(attempt(candidate))
            if not attempts[-1].dropped.any():  # It passes whole, and later candidates do less harm.
                break
        for candidate, result in zip(self.candidates, attempts[:REFINED_CANDIDATES], strict=False):
            if result.is_caught:
                attempts += self._bisect(candidate, attempt)
        return attempts[self._harm(attempts).argmax()].rows

    def _bisect(self, candidate: _Candidate, attempt: Callable[[_Candidate], _Attempt]) -> list[_Attempt]:
        """Search the line from the centres of the labels' classes to a caught candidate for the farthest safe place."""
        centres = self.centres[candidate.labels]
        safe_share = 0.0
        caught_share = 1.0
        attempts = []
        for _ in range(BISECTIONS):
            share = (safe_share + caught_share) / 2
            attempts.append(attempt(_Candidate(centres + share * (candidate.points - centres), candidate.labels)))
            if attempts[-1].is_caught:
                caught_share = share
            else:
                safe_share = share
        return attempts

    def _poisoned(self, candidate: _Candidate) -> Poisoned:
        """The training set with a candidate's poison in it, after the jitter is added."""
        x = (candidate.points + self.noise).clip(self.split.low, self.split.high)
        return self.context.added(x, candidate.labels)

    def _harm(self, attempts: Sequence[_Attempt]) -> Floats:
        """The validation error of a net that is trained on the rows that each attempt leaves. The loss breaks ties."""
        harm = []
        for start in range(0, len(attempts), NETS_PER_BATCH):
            batch = attempts[start : start + NETS_PER_BATCH]
            x, y = stack([attempt.rows for attempt in batch])
            keep = np.stack([~attempt.dropped for attempt in batch])
            fitted = self.net.fit(x, y, self.split.classes, [self.split.seed] * len(batch), keep)
            result = fitted.evaluate(*stack([self.split.validation] * len(batch)))
            harm.append(1 - result.accuracy + 1e-3 * result.loss)
        return np.concatenate(harm)

    def _optimise(self, attack: Cluster) -> list[_Candidate]:
        """Run one ascent for each plan in each region, all side by side.

        Each gives three candidates: its end, its start, and the place a quarter of the way along.
        """
        members = self._members(attack.clusters)
        sets = [self._poisoned(candidate) for candidate in members.candidates(members.starts)]
        ascent = Ascent([self.split] * len(sets), sets, self.net, attack.unroll)
        project = self._projection(members, ascent)
        is_copy = self.net.tensor(members.is_copy)
        noise = self.net.tensor(self.noise)

        points = project(self.net.tensor(members.starts))
        earlier = []
        for step in range(attack.steps):
            if step in (0, attack.steps // 4):
                earlier += members.candidates(points.cpu().numpy())
            poison = ascent.clip(points[:, members.slot_of_row] + noise)
            # A point's gradient is the sum of the gradients of the poison rows that copy it.
            gradient = is_copy @ ascent.gradient(poison)
            size = 2 * attack.step_size * (1 - step / attack.steps)
            points = project(points + ascent.step(gradient, points, size))
        return members.candidates(points.cpu().numpy()) + earlier

    def _members(self, clusters: int | None) -> _Members:
        """Pair every plan with every region, and draw where their points start. `clusters` is as for `Cluster`."""
        if clusters:
            clusters = min(clusters, self.context.count)
        plans = _plans(self.split, clusters)
        slot_count = max(len(plan) for plan in plans)

        regions = []
        point_of_slot = []
        labels = []
        starts = []
        for plan, region in itertools.product(plans, REGIONS):
            point_numbers = np.arange(slot_count) % len(plan)
            regions.append(region)
            point_of_slot.append(point_numbers)
            labels.append(plan[point_numbers])
            starts.append(self._random_starts(plan)[point_numbers])
        slot_of_row = np.arange(self.context.count) % slot_count
        return _Members(regions, np.stack(point_of_slot), np.stack(labels), np.stack(starts), slot_of_row)

    def _projection(self, members: _Members, ascent: Ascent) -> Callable[[torch.Tensor], torch.Tensor]:
        """The function that brings points (members, slots, features) back into their members' regions."""
        tensor = self.net.tensor
        labels = tensor(members.labels)
        centres = tensor(self.centres[members.labels])
        radii_by_member = [self._radii(region)[y] for region, y in zip(members.regions, members.labels, strict=True)]
        radii = tensor(np.stack(radii_by_member))
        likelihoods = tensor(np.array([region.likelihood for region in members.regions]))

        def project(points: torch.Tensor) -> torch.Tensor:
            """Bring each point into the feature range, then into its region's ball, and then to a likely label."""
            offsets = ascent.clip(points) - centres
            distances = offsets.norm(dim=2, keepdim=True).clamp(min=1e-12)
            shrinkage = (radii[..., None] / distances).clamp(max=1)
            in_ball = centres + shrinkage * offsets
            return ascent.make_likely(in_ball, labels, likelihoods[:, None, None])

        return project

    def _random_starts(self, labels: Ints) -> Floats:
        """For each label, the features of a random row of another class."""
        x = np.concatenate([self.split.train.x, self.split.validation.x])
        y = np.concatenate([self.split.train.y, self.split.validation.y])
        rows = [self.context.rng.choice(np.flatnonzero(y != label)) for label in labels]
        return x[rows]

    def _radii(self, region: Region) -> Floats:
        """For each class, the radius of the region's ball around its centre."""
        if region.class_share is None:
            return np.full(self.split.classes, np.inf)
        train = self.split.train
        distances = np.linalg.norm(train.x - self.centres[train.y], axis=1)
        by_class = [distances[train.y == label] for label in range(self.split.classes)]
        return np.array([np.quantile(in_class, region.class_share) for in_class in by_class])


def _plans(split: Split, points: int | None) -> list[Ints]:
    """The labels of the points in each plan that is tried: all of one class, or the two commonest classes in turn.

    `points` is None where the user leaves their number open. That means one point of one class, or two of two.
    """
    common = split.classes_by_size[:MAX_CLASSES_TRIED]
    plans = [np.full(points or 1, label) for label in common]
    if points != 1:
        alternating = np.arange(points or 2) % 2
        plans.append(common[alternating])
    return plans
