"""The scheme of an attacker who can try chaff against the very detector."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.attacks.base import DetectorView, Knowledge, UnmetVolume
from netanom.attacks.chaff.adaptive.cues import Cues
from netanom.attacks.chaff.adaptive.recipe import Recipe
from netanom.attacks.chaff.blind import Burst, Constant, HalfNormal, Random
from netanom.attacks.chaff.local import AddIfBigger, AddMoreIfBigger
from netanom.core.arrays import Bools, Floats

_BROOD = 4
"""How many variations are tried together, before the best trials are chosen anew."""


@dataclass(kw_only=True)
class Adaptive:
    """The best chaff that a search against the detector finds, judged on the training week alone.

    The search tries the six fixed schemes, then an opening for each known weakness of detectors, and then
    variations on the best trials so far. Chaff stays within link capacity, or within the peak of the best
    fixed scheme where that is higher.
    """

    knows: ClassVar[Knowledge] = "detector"

    trials: Annotated[int, Field(ge=6, le=10_000)] = 48
    """How many weeks of chaff are tried for each flow and week. Each costs one fit of the detector."""

    def chaff(self, view: DetectorView, budget: float, rng: np.random.Generator) -> Floats:
        if budget == 0:
            return np.zeros(view.bins)
        fixed = _fixed_chaff(view, budget, rng)
        cues = Cues(view, rng)
        search = _Search(view, [Recipe(cues.of(row), np.mean(row > 0), float(row.std() > 0)) for row in fixed], fixed)
        cap = np.maximum(view.headroom, search.best[0].chaff.max())
        search.best = [trial for trial in search.best if (trial.chaff <= cap).all()]

        recipes = cues.openings(budget)
        while recipes := recipes[: self.trials - search.spent]:
            search.try_out(recipes, np.array([recipe.chaff(budget, cap) for recipe in recipes]))
            parents = np.minimum(rng.geometric(0.6, _BROOD), len(search.best)) - 1
            recipes = [_vary(search.best[parent], cues, rng) for parent in parents]
        return search.best[0].chaff


class _Trial(NamedTuple):
    worth: float
    recipe: Recipe
    chaff: Floats
    peaks: Floats
    kept: Bools


class _Search:
    """The best few trials so far, the best first."""

    def __init__(self, view: DetectorView, recipes: list[Recipe], chaff: Floats) -> None:
        self.view, self.spent, self.blur = view, 0, 0.0
        self.best: list[_Trial] = []
        self.try_out(recipes, chaff)

    def try_out(self, recipes: list[Recipe], chaff: Floats) -> None:
        """A trial is worth its FNR, blurred by the spread of the scores.

        Next week's scores will differ from this week's, so a wide miss is worth more than a narrow one. The
        blur has a long tail, so that there is a slope to climb even where the FNR is 0.
        """
        outcome = self.view.attempt(chaff)
        peaks = np.clip(outcome.peaks, -1e100, 1e100)  # A user's detector may score infinity.
        if not self.blur:
            self.blur = float(np.diff(np.quantile(peaks[0], [0.16, 0.84]))[0]) / 2
            self.blur = self.blur or abs(float(outcome.thresholds[0])) or 1.0
        margins = (outcome.thresholds[:, None] - peaks) / self.blur
        worths = np.round((np.tanh(margins) + 0.2 * np.arctan(margins)).mean(axis=1), 10)
        self.best += map(_Trial, worths, recipes, chaff, peaks, outcome.kept)
        self.best = sorted(self.best, key=lambda trial: -trial.worth)[:8]
        self.spent += len(recipes)


def _fixed_chaff(view: DetectorView, budget: float, rng: np.random.Generator) -> Floats:
    """What each fixed scheme would send, with the very draws that it would get."""
    rows = []
    for scheme in Constant(), Random(), Burst(), HalfNormal(), AddIfBigger(), AddMoreIfBigger():
        with suppress(UnmetVolume):
            rows.append(scheme.chaff(view, budget, copy.deepcopy(rng)))
    return np.array(rows)


def _vary(parent: _Trial, cues: Cues, rng: np.random.Generator) -> Recipe:
    """The parent's recipe with one thing changed."""
    recipe = parent.recipe
    if rng.random() < 3 * parent.chaff[~parent.kept].sum() / parent.chaff.sum():
        return replace(recipe, ceiling=np.where(parent.kept, recipe.ceiling, parent.chaff * rng.uniform(0.3, 0.8)))
    if recipe.rhythmic and rng.random() < 0.5:
        width = int(rng.integers(1, 3))
        return cues.rhythm(int(rng.integers(width + 1, 5 * width + 1)), width, float(rng.integers(2)))
    move = rng.choice(["duty", "blend", "echo", "power", "floor"], p=[0.3, 0.33, 0.2, 0.12, 0.05])
    if move == "duty":
        odds = (
            min(recipe.duty, 0.95) / (1 - min(recipe.duty, 0.95)) * np.exp(rng.choice([-1, 1]) * rng.uniform(0.15, 1))
        )
        return replace(recipe, duty=odds / (1 + odds))
    if move == "blend":
        return replace(recipe, cue=cues.of(recipe.cue + rng.uniform(0.3, 1.2) * cues.any()))
    if move == "echo":  # Follow the detector's own scores under the DoS.
        scores = np.resize(np.clip(parent.peaks, *np.quantile(parent.peaks, [0.02, 0.98])), len(recipe.cue))
        return replace(recipe, cue=cues.of(recipe.cue + rng.normal() * cues.of(scores)))
    if move == "power":
        return replace(recipe, power=abs(recipe.power + rng.normal(0, 0.6)))
    return replace(recipe, floor=rng.uniform(0, 0.6))
