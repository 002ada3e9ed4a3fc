"""Poison that is one or two points, repeated, and placed where the defence lets it through.

After Koh, Steinhardt and Liang, "Stronger data poisoning attacks break data sanitization defenses" (2018). Copies of a
point are each other's nearest neighbours and predict each other's label, so defences that judge row by row miss them.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels import STEP_SIZE, STEPS, UNROLL
from netanom.labels.attacks.ascent import Ascent
from netanom.labels.attacks.base import AttackContext
from netanom.labels.attacks.flip import flip
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.models.modules import as_net

REGIONS = ((np.inf, 0.0), (1.0, 0.0), (0.5, 0.0), (1.0, 0.3))
"""Where a point is held. First, a ball around the centre of its label's class that holds this share of the class.
Second, the least probability that a net trained on the clean rows must give its label."""
MOST_CLASSES = 3
"""Only this many of the commonest classes are tried as labels."""
BATCH = 12
"""The nets that are trained side by side."""
HALVINGS = 4
"""The steps of the search for the edge of what the defence accepts."""


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Repeats one or two points, placed by back-gradient where they do most harm and the defence lets them through.

    It optimises the points for several choices of labels, within several regions. It then runs the defence on each
    result, trains the net on the rows that pass, and keeps the one with the most validation errors.

    `jitter` adds noise to each copy, in standard deviations of each feature. `clusters` fixes the number of points.
    The other settings are those of `back_gradient`, but each move is twice as long.
    """

    adaptive: ClassVar[bool] = True
    ascents: ClassVar[int] = 3 * len(REGIONS)
    """About how many times the work of `back_gradient` it takes."""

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
        found: dict[int, Poisoned] = {}
        for seed in dict.fromkeys(context.split.seed for context in contexts):
            same = {at: context for at, context in enumerate(contexts) if context.split.seed == seed}
            search = _Search(self, next(iter(same.values())))
            found |= {at: search.best_against(context) for at, context in same.items()}
        return [found[at] for at in range(len(contexts))]


class _Search:
    """Candidates for one split. A candidate is the point (poison rows, features) of each copy, and their labels."""

    def __init__(self, attack: Cluster, context: AttackContext) -> None:
        self.context, self.split, self.net = context, context.split, as_net(context.model)
        train = self.split.train
        self.noise = attack.jitter * train.x.std(axis=0) * context.rng.normal(size=(context.count, train.x.shape[1]))
        self.centres = np.stack([train.x[train.y == label].mean(axis=0) for label in range(self.split.classes)])
        self.candidates = self._optimised(attack)
        self.sets = [self._poisoned(*candidate) for candidate in self.candidates]
        self.undefended = self._harm(self.sets)

    def _poisoned(self, points: Floats, labels: Ints) -> Poisoned:
        return self.context.added((points + self.noise).clip(self.split.low, self.split.high), labels)

    def _harm(self, sets: Sequence[Poisoned], dropped: Bools | None = None) -> Floats:
        """The validation error of the net that each set trains. The loss breaks ties."""
        split, harm = self.split, []
        for start in range(0, len(sets), BATCH):
            (x, y), keep = (
                stack(sets[start : start + BATCH]),
                None if dropped is None else ~dropped[start : start + BATCH],
            )
            fitted = self.net.fit(x, y, split.classes, [split.seed] * len(y), keep)
            loss, accuracy = fitted.evaluate(*stack([split.validation] * len(y)))
            harm.append(1 - accuracy + 1e-3 * loss)
        return np.concatenate(harm)

    def _optimised(self, attack: Cluster) -> list[tuple[Floats, Ints]]:
        """Each plan within each region, at the start, a quarter of the way and the end of the ascent."""
        split, net, count = self.split, self.net, self.context.count
        members = list(itertools.product(_plans(split, min(attack.clusters or 0, count)), REGIONS))
        # Every member has as many points as the largest plan; a plan of one point repeats it.
        size = max(len(plan) for plan, _ in members)
        owners = np.stack([np.arange(size) % len(plan) for plan, _ in members])
        labels = np.stack([np.resize(plan, size) for plan, _ in members])
        starts = np.stack(
            [np.resize(_starts(split, plan, self.context.rng), (size, len(split.low))) for plan, _ in members]
        )
        copies = np.arange(count) % size
        sets = list(map(self._poisoned, starts[:, copies], labels[:, copies]))
        ascent = Ascent([split] * len(members), sets, net, attack.unroll)
        summed = net.tensor(owners[:, :, None] == owners[:, None, copies])
        centres, noise = net.tensor(self.centres[labels]), net.tensor(self.noise)
        radii = net.tensor(
            np.stack([self._radii(share)[y] for (_, (share, _)), y in zip(members, labels, strict=True)])
        )
        likelihood = net.tensor(np.array([least for _, (_, least) in members]))[:, None, None]

        def allowed(points: torch.Tensor) -> torch.Tensor:
            offsets = points.clamp(ascent.low, ascent.high) - centres
            shrink = (radii[..., None] / offsets.norm(dim=2, keepdim=True).clamp(min=1e-12)).clamp(max=1)
            return ascent.made_likely(centres + shrink * offsets, net.tensor(labels), likelihood)

        points, kept = allowed(net.tensor(starts)), []
        for step in range(attack.steps):
            if step in (0, attack.steps // 4):
                kept.append(points)
            rows = ascent.valid((points[:, copies] + noise).clamp(ascent.low, ascent.high))
            length = 2 * attack.step_size * (1 - step / attack.steps)
            points = allowed(points + ascent.move(summed @ ascent.gradient(rows), points, length))
        stages = [stage.cpu().numpy()[:, copies] for stage in (points, *kept)]
        return [candidate for stage in stages for candidate in zip(stage, labels[:, copies], strict=True)]

    def _radii(self, share: float) -> Floats:
        """For each class, the distance from its centre within which that `share` of its training rows lies."""
        train = self.split.train
        distances = np.linalg.norm(train.x - self.centres[train.y], axis=1)
        return np.array(
            [np.quantile(distances[train.y == c], share) if share <= 1 else np.inf for c in range(self.split.classes)]
        )

    def best_against(self, context: AttackContext) -> Poisoned:
        """The most harmful set after the context's defence."""
        ranked = np.argsort(-self.undefended, kind="stable")
        if (defence := context.defence) is None:
            return self.sets[ranked[0]]
        tried = []
        for at in ranked:
            tried.append((self.sets[at], defence(self.sets[at])))
            if not tried[-1][1].any():  # It passes whole, and those after it do less harm.
                break
        for at, (rows, dropped) in zip(ranked[:3], tried[:3], strict=False):
            if dropped[rows.poison].mean() > 0.5:
                points, labels = self.candidates[at]
                tried += self._towards_own_class(points, labels, defence)
        sets, masks = zip(*tried, strict=True)
        return sets[self._harm(sets, np.stack(masks)).argmax()]

    def _towards_own_class(
        self, points: Floats, labels: Ints, defence: Callable[[Poisoned], Bools]
    ) -> list[tuple[Poisoned, Bools]]:
        """Search the line from caught points to the centres of their classes for the farthest place that passes."""
        caught, passed, tried = 1.0, 0.0, []
        for _ in range(HALVINGS):
            share = (caught + passed) / 2
            rows = self._poisoned(self.centres[labels] + share * (points - self.centres[labels]), labels)
            tried.append((rows, defence(rows)))
            caught, passed = (share, passed) if tried[-1][1][rows.poison].mean() > 0.5 else (caught, share)
        return tried


def _plans(split: Split, clusters: int) -> list[Ints]:
    """The labels of the points, for each choice that is tried: all alike, or the two commonest classes in turn."""
    common = np.argsort(-split.counts, kind="stable")[:MOST_CLASSES]
    alike = [np.full(clusters or 1, label) for label in common]
    return alike if clusters == 1 else [*alike, common[np.arange(clusters or 2) % 2]]


def _starts(split: Split, plan: Ints, rng: np.random.Generator) -> Floats:
    """For each point, a row of another class than its label."""
    x, y = np.r_[split.train.x, split.validation.x], np.r_[split.train.y, split.validation.y]
    return x[[rng.choice(np.flatnonzero(y != label)) for label in plan]]
