"""The scheme of an attacker who can try chaff against the detector before he sends it.

A *trial* is one week of chaff on which a copy of the detector is trained and then tested. The *unnoticed rate* is the
mean rate that a flood can send without an alarm. `pattern.py` defines *priority*, *duty* and *power*.
"""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.attacks.base import DetectorView, Knowledge, TrialResults, UnmetVolume
from netanom.attacks.chaff.adaptive.pattern import Pattern
from netanom.attacks.chaff.adaptive.weaknesses import Weaknesses
from netanom.attacks.chaff.blind import Burst, Constant, Random
from netanom.attacks.chaff.informed import Global
from netanom.attacks.chaff.local import AddIfBigger, AddMoreIfBigger
from netanom.core.arrays import Floats

Goal = Literal["evasion", "false-alarms"]

_FIXED_SCHEMES = (Random(duty=0.55), Burst(), Random(duty=0.02), AddMoreIfBigger(), Global(), Constant(), AddIfBigger())
"""These are tried first, so that on the training week the search does at least as well as they do."""

# The constants of the search are round numbers, checked on Abilene's weeks 15 to 18.
_ROUND_SIZE = 4
"""How many variations are tried together, before the best trials are chosen anew."""
_MIN_GAIN = 0.01
"""The search ends once enough trials in a row have raised the best fitness by less than this."""
_PATIENCE = 0.25
"""How many such trials are enough, as a share of all the trials that are allowed."""
_QUIET_FILL = 0.6
"""The most that chaff uses of the room under the threshold. Chaff that fills every bin to it would hardly vary."""
_BEST_PARENT_CHANCE = 0.6
"""The chance that the best trial is the one varied. If it is not, the next best has this chance, and so on."""
_CHANGE_CHANCES = {"duty": 0.45, "priority": 0.4, "power": 0.15}
"""How often a variation changes each part of a pattern."""
_DUTY_LIMITS = (1e-4, 0.95)
"""A duty is brought within these before it is varied, so that its odds are positive and finite."""
_LOG_ODDS_STEPS = (0.1, 1)
"""The range of a step in the log of the duty's odds."""
_BLEND_WEIGHTS = (0.3, 1.2)
"""The range of the weight with which another priority is added to the parent's."""
_POWER_STEP = 0.6
"""The standard deviation of a step in the power."""
_TAIL_WEIGHT = 0.2
"""The weight of the arc tangent in `_smooth_share_unflagged`."""

_COMPARED_DECIMALS = 9
"""Trials are compared to this many decimals, so that rounding errors, which change with the unit, decide nothing."""
_MAX_SCORE = 1e100
"""Scores are clipped to this, because a user's detector may score infinity."""
_ONE_SIGMA_QUANTILES = (0.16, 0.84)
"""The quantiles of a normal distribution that lie one standard deviation from its mean."""


@dataclass(kw_only=True)
class Adaptive:
    """The best chaff that a search against the detector finds, judged on the training week alone.

    The search tries the fixed schemes, then a pattern for each known weakness of detectors, and then random
    variations of the best trials so far.
    """

    knows: ClassVar[Knowledge] = "detector"

    trials: Annotated[int, Field(ge=6, le=10_000)] = 32
    """The most weeks of chaff that are tried for each target and week. Each costs one training of the detector."""
    goal: Goal = "evasion"
    """What it seeks: "evasion", that the DoS goes unflagged, or "false-alarms" on the clean traffic."""

    def chaff(self, view: DetectorView, budget: float, rng: np.random.Generator) -> Floats:
        """Search for the week's chaff.

        Args:
            view: The week's traffic, and the means to try chaff against the detector.
            budget: The most that the chaff may average, in Mbit/s.
            rng: The source of all random choices.

        Returns:
            Mbit/s for each bin, or flows x bins where a group's flows share the chaff unevenly.
        """
        if budget == 0:
            return np.zeros(view.bins)
        fixed_chaff = self._chaff_of_fixed_schemes(view, budget, rng)

        # A bin takes no more than the links carry, the whole budget, or (where it matters) what stays unflagged.
        cap = np.minimum(view.limit, budget * view.bins)
        if view.unflagged is not None:
            cap = np.minimum(cap, view.unflagged)
            budget = min(budget, _QUIET_FILL * cap.mean())

        weaknesses = Weaknesses(view, rng)
        fixed_patterns = [_pattern_like(chaff, weaknesses) for chaff in fixed_chaff]
        trials_left = self.trials - len(fixed_chaff)
        patterns = weaknesses.patterns(cap)[:trials_left]
        pattern_chaff = [pattern.chaff(budget, cap) for pattern in patterns]
        search = _Search(view, self.goal)
        search.try_out(fixed_patterns + patterns, fixed_chaff + pattern_chaff)

        # Each round varies some of the best trials.
        trials_without_gain = 0
        while trials_without_gain < _PATIENCE * self.trials and len(search.trials) < self.trials:
            count = min(_ROUND_SIZE, self.trials - len(search.trials))
            ranked = sorted(search.trials, key=lambda trial: -trial.fitness)
            parent_ranks = np.minimum(rng.geometric(_BEST_PARENT_CHANCE, count), len(ranked)) - 1
            patterns = [_variation(ranked[rank], weaknesses, rng) for rank in parent_ranks]
            search.try_out(patterns, [pattern.chaff(budget, cap) for pattern in patterns])
            gain = max(trial.fitness for trial in search.trials) - ranked[0].fitness
            if gain > _MIN_GAIN:
                trials_without_gain = 0
            else:
                trials_without_gain += count

        best = max(search.trials, key=lambda trial: trial.objective)
        if best.pattern.shares is None:
            return best.chaff
        return best.pattern.shares * best.chaff

    def _chaff_of_fixed_schemes(self, view: DetectorView, budget: float, rng: np.random.Generator) -> list[Floats]:
        """The chaff of each fixed scheme that can spend the budget."""
        chaff = []
        for scheme in _FIXED_SCHEMES[: self.trials]:
            with suppress(UnmetVolume):
                # With a copy of the generator, it draws just what it would draw as the scenario's own scheme.
                chaff.append(scheme.chaff(view, budget, copy.deepcopy(rng)))
        return chaff


class _Trial(NamedTuple):
    """A week of chaff that was tried."""

    objective: float
    """How well it meets the goal. The chaff with the highest objective is sent."""
    fitness: float
    """The fittest trials are the ones that are varied. For evasion it is the log of the unnoticed rate, where that is
    known. That has a slope even where every DoS is caught or missed, and lets searches for several sizes share their
    trials."""
    pattern: Pattern
    chaff: Floats


class _Search:
    """The trials so far, and how they are judged."""

    def __init__(self, view: DetectorView, goal: Goal) -> None:
        self.view = view
        self.goal = goal
        self.trials: list[_Trial] = []
        self._score_spread = 0.0

    def try_out(self, patterns: list[Pattern], chaff: list[Floats]) -> None:
        """Train the detector on each week of chaff, and add it to the trials.

        Args:
            patterns: The pattern of each new trial.
            chaff: Each one's total Mbit/s in each bin.
        """
        results = self.view.attempt(self._as_sent(patterns, chaff), self.view.weeks)
        objectives, fitnesses = self._judge(results)
        objectives = objectives.round(_COMPARED_DECIMALS)
        fitnesses = fitnesses.round(_COMPARED_DECIMALS)
        self.trials.extend(map(_Trial, objectives, fitnesses, patterns, chaff))

    def _as_sent(self, patterns: list[Pattern], chaff: list[Floats]) -> Floats:
        """The chaff as trials x bins, or as trials x flows x bins if any pattern shares it unevenly."""
        totals = np.array(chaff)
        if all(pattern.shares is None for pattern in patterns):
            return totals
        even = np.full((self.view.flows, self.view.bins), 1 / self.view.flows)
        shares = [even if pattern.shares is None else pattern.shares for pattern in patterns]
        return np.array(shares) * totals[:, None]

    def _judge(self, results: TrialResults) -> tuple[Floats, Floats]:
        """Each trial's objective and fitness."""
        if self.goal == "false-alarms":
            alarms = -self._smooth_share_unflagged(results.scores, results.thresholds)
            return alarms, alarms
        misses = self._smooth_share_unflagged(results.peaks, results.thresholds)
        if results.unnoticed is None:
            return misses, misses
        log_unnoticed = np.log(results.unnoticed / self.view.mean_link_load)
        if self.view.creeps:
            return log_unnoticed, log_unnoticed
        return misses, log_unnoticed

    def _smooth_share_unflagged(self, scores: Floats, thresholds: Floats) -> Floats:
        """For each trial, a smooth stand-in for the share of its scores (trials x bins) under its threshold.

        Next week's scores will differ from this week's, so a wide margin is worth more than a narrow one. The arc
        tangent adds a long tail, so that there is a slope to climb even where the share is 0.
        """
        scores = np.clip(scores, -_MAX_SCORE, _MAX_SCORE)
        # The first trial fixes the scale of the margins, so that all later trials are measured alike.
        if not self._score_spread:
            low, high = np.quantile(scores[0], _ONE_SIGMA_QUANTILES)
            deviation = (high - low) / 2
            # Scores that do not vary give no scale, and then the threshold's size does.
            self._score_spread = deviation or abs(thresholds[0]) or 1.0
        margins = (thresholds[:, None] - scores) / self._score_spread
        return (np.tanh(margins) + _TAIL_WEIGHT * np.arctan(margins)).mean(axis=1)


def _pattern_like(chaff: Floats, weaknesses: Weaknesses) -> Pattern:
    """A pattern that gives about this chaff, so that a fixed scheme can be varied too."""
    has_chaff = chaff > 0
    has_one_height = np.ptp(chaff[has_chaff]) == 0
    power = 0 if has_one_height else 1
    return Pattern(weaknesses.priority_of_load(chaff), duty=float(has_chaff.mean()), power=power)


def _variation(parent: _Trial, weaknesses: Weaknesses, rng: np.random.Generator) -> Pattern:
    """The parent's pattern with its duty, its priority or its power changed at random."""
    pattern = parent.pattern
    change = rng.choice(list(_CHANGE_CHANCES), p=list(_CHANGE_CHANCES.values()))
    if change == "duty":
        # A pattern with a duty of 0 fills as many bins as its budget needs, so their share stands in for it.
        duty = pattern.duty or np.mean(parent.chaff > 0)
        duty = np.clip(duty, *_DUTY_LIMITS)
        # The step is taken on the odds, so that a duty near 0 or 1 moves by little.
        step = rng.choice([-1, 1]) * rng.uniform(*_LOG_ODDS_STEPS)
        odds = duty / (1 - duty) * np.exp(step)
        return replace(pattern, duty=odds / (1 + odds))
    if change == "priority":
        blend = pattern.priority + rng.uniform(*_BLEND_WEIGHTS) * weaknesses.random_priority(rng)
        return replace(pattern, priority=weaknesses.priority(blend))
    power = abs(pattern.power + rng.normal(0, _POWER_STEP))
    return replace(pattern, power=power, top_up=None)
