"""The first trials of `adaptive`: one for each known weakness of detectors."""

from dataclasses import replace

import numpy as np

from netanom.attacks.chaff.adaptive.cues import Cues
from netanom.attacks.chaff.adaptive.recipe import Recipe
from netanom.attacks.chaff.adaptive.surrogate import COMPONENTS, Surrogate
from netanom.core.arrays import Floats

_FILL = 0.6
"""The share of the room under the threshold that an opening uses at most."""
_WAYS = 6
"""How many of a group's flows the gradient may use alone."""


def openings(cues: Cues, budget: float, cap: Floats) -> list[Recipe]:
    """In an order that lets a short search meet every kind. `cap` is finite."""
    view, level = cues.view, cues.of_load(cues.level)
    fill, share = 1.0 if view.unflagged is None else _FILL, view.poisoned_share
    half, hour = 0.52 + 0.3 * (1 - share), 0.5 + int(cues.hours[np.argmax(cues.level - cues.excess)])
    tallest = Recipe(cues.of(cues.of(cap) + 0.1 * cues.ordinary), 0, fill=fill)
    recipes = [
        tallest,
        Recipe(cues.unexplained, half),
        Recipe(level, half, level=cues.level),
        Recipe(level, min(0.052 / share, 1), level=cues.level),
        Recipe(cues.around(hour), 0.07 / share),
    ]
    if view.reads_earlier_bins:
        decoys, crossings = cues.decoys * 2, cues.crossings * 2  # A tiny network may have only one.
        recipes += [
            Recipe(cues.jump, 0.5, power=1),
            Recipe(cues.late(), 0.02),
            rhythm(cues, 2, 1),
            Recipe(decoys[0], 0.1),
            *(Recipe(sign * crossing, 0.5, power=1) for crossing in crossings[:2] for sign in (1, -1)),
            rhythm(cues, 4, 1),
            rhythm(cues, 6, 2),
            Recipe(-cues.jump, 0.9, power=1),
        ]
    else:
        recipes += [
            Recipe(cues.of_load(cues.excess), half, level=cues.excess),
            Recipe(cues.ordinary, 0.33),
            Recipe(cues.unexplained, 0.25),
        ]
        recipes[1:1] = _by_gradient(cues, tallest.chaff(budget, cap), cap)
    if view.flows > 1:
        recipes.insert(1, replace(tallest, shares=taking_turns(cues, tallest.cue, COMPONENTS - 1)))
    return [replace(recipe, fill=fill) for recipe in recipes]


def rhythm(cues: Cues, period: int, width: int, power: float = 0.0) -> Recipe:
    """Chaff in the first `width` bins of every `period`."""
    return Recipe(cues.pulses(period), width / period, power, rhythmic=True)


def recipe_like(cues: Cues, chaff: Floats) -> Recipe:
    """A recipe that gives about this chaff, so that it can be varied."""
    return Recipe(
        cues.of_load(chaff), float(np.mean(chaff > 0)), float(np.ptp(chaff[chaff > 0] if chaff.any() else 0) > 0)
    )


def taking_turns(cues: Cues, cue: Floats, count: int) -> Floats:
    """Flows x bins: in the cue's order, bins go in turn to the whole group and to `count` of its flows alone."""
    ways = _ways(cues)[: count + 1]
    return ways[np.argsort(np.argsort(-cue)) % len(ways)].T


def _ways(cues: Cues) -> Floats:
    """Ways x flows: the shares of the whole group, and then of single flows, those least like the group first."""
    view = cues.view
    if view.flows == 1 or view.flow_directions is None:
        return np.ones((1, 1))
    apart = np.round(np.linalg.norm(view.flow_directions - view.direction, axis=1), 9)
    alone = np.eye(view.flows)[np.argsort(-apart, kind="stable")[:_WAYS]]
    return np.r_[np.full((1, view.flows), 1 / view.flows), alone]


def _by_gradient(cues: Cues, tallest: Floats, cap: Floats) -> list[Recipe]:
    """What the surrogate's gradient leads to from even chaff or from the `tallest`; for a group, also on its flows."""
    view, ways = cues.view, _ways(cues)
    if not tallest.any():
        return []
    even = cap * (tallest.sum() / cap.sum())
    chaff = Surrogate(cues.centred, cues.typical, view.direction[None]).climb([even[None], tallest[None]], cap)[0]
    recipes = [recipe_like(cues, chaff)]
    if len(ways) > 1 and view.flow_directions is not None:
        turns = np.eye(len(ways))[np.argsort(np.argsort(-chaff)) % COMPONENTS % len(ways)].T
        starts = [np.tile(even / len(ways), (len(ways), 1)), turns * chaff]
        each = ways.T @ Surrogate(cues.centred, cues.typical, ways @ view.flow_directions).climb(starts, cap)
        total = each.sum(axis=0)
        shares = np.divide(each, total, out=np.full(each.shape, 1 / view.flows), where=total > 0)
        recipes.append(replace(recipe_like(cues, total), shares=shares))
    return recipes
