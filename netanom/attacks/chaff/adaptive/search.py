"""The scheme of an attacker who can try chaff against the very detector."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.attacks.base import DetectorView, Knowledge, TrialResults, UnmetVolume
from netanom.attacks.chaff.adaptive.cues import Cues
from netanom.attacks.chaff.adaptive.openings import openings, recipe_like, rhythm, taking_turns
from netanom.attacks.chaff.adaptive.recipe import Recipe
from netanom.attacks.chaff.blind import Burst, Constant, Random
from netanom.attacks.chaff.informed import Global
from netanom.attacks.chaff.local import AddIfBigger, AddMoreIfBigger
from netanom.core.arrays import Floats

FIXED = (Random(duty=0.55), Burst(), Random(duty=0.02), AddMoreIfBigger(), Global(), Constant(), AddIfBigger())
"""The fixed schemes that the search starts from."""

_TOGETHER = 4
"""How many variations are tried together, before the best trials are chosen anew."""
_LEAST_GAIN = 0.01
"""The search ends once an eighth of its trials, in a row, have added less than this to the best promise."""


@dataclass(kw_only=True)
class Adaptive:
    """The best chaff that a search against the detector finds, judged on the training week alone.

    The search tries fixed schemes, then an opening for each known weakness of detectors, among them the gradient of
    a PCA surrogate, and then variations on the best trials so far. It seeks the unnoticed rate of a creep, and misses
    of any other DoS.
    """

    knows: ClassVar[Knowledge] = "detector"

    trials: Annotated[int, Field(ge=6, le=10_000)] = 32
    """The most weeks of chaff that are tried for each target and week. Each costs one training of the detector."""

    def chaff(self, view: DetectorView, budget: float, rng: np.random.Generator) -> Floats:
        if budget == 0:
            return np.zeros(view.bins)
        if (key := (self.trials, budget, repr(rng.bit_generator.state))) not in view.memo:
            view.memo[key] = _Start.of(view, budget, rng, self.trials)
        start, search = view.memo[key], _Search(view)
        search.try_out(start.recipes, start.chaff)
        cues, fruitless = start.cues.with_own_draws(), 0
        while fruitless < self.trials / 8 and (count := min(_TOGETHER, self.trials - len(search.trials))):
            best = sorted(search.trials, key=lambda trial: -trial.promise)
            parents = np.minimum(cues.rng.geometric(0.6, count), len(best)) - 1
            recipes = [_vary(best[parent], best, cues) for parent in parents]
            search.try_out(recipes, [recipe.chaff(budget, start.cap) for recipe in recipes])
            gain = max(trial.promise for trial in search.trials[-count:]) - best[0].promise
            fruitless = 0 if gain > _LEAST_GAIN else fruitless + count
        chosen = max(search.trials, key=lambda trial: trial.worth)
        return chosen.chaff.copy() if chosen.recipe.shares is None else chosen.recipe.shares * chosen.chaff


class _Start(NamedTuple):
    """The first trials, which are the same whatever the DoS."""

    cues: Cues
    cap: Floats
    recipes: list[Recipe]
    chaff: list[Floats]

    @classmethod
    def of(cls, view: DetectorView, budget: float, rng: np.random.Generator, most: int) -> "_Start":
        fixed = []
        for scheme in FIXED[:most]:  # Each with the very draws that it would get.
            with suppress(UnmetVolume):
                fixed.append(scheme.chaff(view, budget, copy.deepcopy(rng)))
        cap = np.minimum(view.limit, budget * view.bins)
        cap = cap if view.unflagged is None else np.minimum(cap, view.unflagged)
        cues = Cues(view, rng)
        recipes = openings(cues, budget, cap)[: most - len(fixed)]
        chaff = fixed + [recipe.chaff(budget, cap) for recipe in recipes]
        return cls(cues, cap, [recipe_like(cues, row) for row in fixed] + recipes, chaff)


class _Trial(NamedTuple):
    worth: float
    """By this the chaff is chosen."""
    promise: float
    """By this the trials to vary are chosen. It is the log of the unnoticed rate where that is known, which has a
    slope even where every DoS is caught or missed, and lets searches for several sizes of DoS share their trials."""
    recipe: Recipe
    chaff: Floats
    """The total for each bin."""
    learnt: Floats
    """What the detector learnt from: the chaff after all cuts, and none in rejected bins."""


class _Search:
    def __init__(self, view: DetectorView) -> None:
        self.view, self._blur = view, 0.0
        self.trials: list[_Trial] = []

    def try_out(self, recipes: list[Recipe], chaff: list[Floats]) -> None:
        tried, view = chaff, self.view
        if any(recipe.shares is not None for recipe in recipes):
            even = np.full((view.flows, 1), 1 / view.flows)
            tried = [(even if r.shares is None else r.shares) * row for r, row in zip(recipes, chaff, strict=True)]
        outcome = view.attempt(np.array(tried), view.weeks)
        rates = None if outcome.unnoticed is None else np.round(np.log(outcome.unnoticed / view.mean_link_load), 9)
        worths = rates if view.creeps and rates is not None else self._misses(outcome)
        promises = worths if rates is None else rates
        self.trials += map(_Trial, worths, promises, recipes, chaff, outcome.sent * outcome.kept)

    def _misses(self, outcome: TrialResults) -> Floats:
        """Each trial's FNR, blurred by the spread of the scores.

        Next week's scores will differ from this week's, so a wide miss is worth more than a narrow one. The
        blur has a long tail, so that there is a slope to climb even where the FNR is 0.
        """
        peaks = np.clip(outcome.peaks, -1e100, 1e100)  # A user's detector may score infinity.
        if not self._blur:
            self._blur = float(np.diff(np.quantile(peaks[0], [0.16, 0.84]))[0]) / 2
            self._blur = self._blur or abs(float(outcome.thresholds[0])) or 1.0
        margins = (outcome.thresholds[:, None] - peaks) / self._blur
        return np.round((np.tanh(margins) + 0.2 * np.arctan(margins)).mean(axis=1), 10)


def _vary(parent: _Trial, best: list[_Trial], cues: Cues) -> Recipe:
    """The parent's recipe with one thing changed. `best` holds all trials, the most promising first."""
    recipe, view, rng = parent.recipe, cues.view, cues.rng
    lost = parent.learnt < parent.chaff * (1 - 1e-6)
    if rng.random() * parent.chaff.sum() < 2 * (parent.chaff - parent.learnt)[lost].sum():
        lower = np.maximum(parent.learnt, (parent.learnt == 0) * parent.chaff * rng.uniform(0.3, 0.8))
        recipe = replace(recipe, ceiling=np.where(lost, lower, recipe.ceiling))
    if recipe.rhythmic and rng.random() < 0.5:
        width = int(rng.integers(1, 3))
        return rhythm(cues, int(rng.integers(width + 1, 5 * width + 1)), width, float(rng.integers(2)))
    odds = {"duty": 8, "blend": 6, "power": 2, "mix": 5}
    odds |= {"fill": 3 * (view.unflagged is not None), "shares": 4 * (view.flows > 1)}
    move = rng.choice(list(odds), p=np.divide(list(odds.values()), sum(odds.values())))
    if move == "duty":
        duty = float(np.clip(np.mean(parent.chaff > 0) if recipe.duty == 0 else recipe.duty, 1e-4, 0.95))
        ratio = duty / (1 - duty) * np.exp(rng.choice([-1, 1]) * rng.uniform(0.1, 1))
        return replace(recipe, duty=ratio / (1 + ratio))
    if move == "blend":
        return replace(recipe, cue=cues.of(recipe.cue + rng.uniform(0.3, 1.2) * cues.any()))
    if move == "power":
        return replace(recipe, power=abs(recipe.power + rng.normal(0, 0.6)), level=None)
    if move == "fill":
        return replace(recipe, fill=rng.uniform(0.3, 1))
    if move == "shares":
        alone = np.eye(view.flows)[:, [rng.integers(view.flows)]]
        return replace(
            recipe, shares=alone if rng.random() < 0.5 else taking_turns(cues, recipe.cue, int(rng.integers(1, 4)))
        )
    unlike = [trial for trial in best if np.minimum(trial.chaff, parent.chaff).sum() < 0.4 * parent.chaff.sum()] or best
    return replace(recipe, beside=rng.uniform(0.25, 0.6) * unlike[min(rng.geometric(0.4), len(unlike)) - 1].chaff)
