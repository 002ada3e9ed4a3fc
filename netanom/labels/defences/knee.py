"""The paper's defence: train, sort the rows by the likelihood of their label, and cut at the steepest rise.

Müller, Roschmann and Böttinger, "Defending against adversarial denial-of-service data poisoning attacks" (2020).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.labels import require_torch
from netanom.labels.defences.verdict import Verdict, best_other
from netanom.labels.models.classifiers import is_estimator, predict

EPOCHS = 50
"""A net is stopped this early, before it has learnt the poison. It learns more slowly the more classes it has,
so this is for each pair of them."""
WINDOW = 0.03
"""The width of the sliding window, as a share of the rows."""
PASSES = 5
MOST_WORK = 5e9
"""The most epochs x rows x classes for a net: about a minute a pass."""


class Knee:
    """Scores each row by one minus its label's likelihood under a model that is stopped early, and cuts at the knee.

    The model is the user's `model`, else the net under attack, else the one-layer net. Each pass trains on the rows
    that the pass before kept, and scores all rows anew. It stops when the flagged rows stay the same, or after five.
    """

    def flag(self, x: Floats, y: Ints, classes: int, model: Any = None, victim: Any = None, seed: int = 0) -> Verdict:
        if not is_estimator(model):
            require_torch("The knee defence")
            from netanom.labels.models.modules import as_net

            model = replace(as_net(victim if model is None else model), epochs=EPOCHS * max(1, classes // 2))
            if model.epochs * len(y) * classes > MOST_WORK:
                raise InputError(
                    f"With {classes:,} classes, knee takes at most {MOST_WORK // (model.epochs * classes):,.0f} rows, "
                    f"and there are {len(y):,}. Use cross-check."
                )
        passes: list[Verdict] = []
        keep = np.ones(len(y), bool)
        for _ in range(PASSES):
            (chances,) = predict(model, x, y, classes, keep[None], seed)
            scores = 1 - chances[np.arange(len(y)), y]
            passes.append(Verdict(scores, steepest(scores), best_other(chances, y)))
            if np.array_equal(keep, keep := ~passes[-1].mask):
                break
        return replace(passes[-1], earlier=tuple(passes[:-1]))


def steepest(scores: Floats) -> float:
    """The score half way down the steepest window of the sorted scores. Poison is taken to be under half the rows.

    >>> steepest(np.array([0.1] * 90 + [0.9] * 10))
    0.5
    """
    width = max(1, round(WINDOW * len(scores)))
    worst = np.sort(scores)[::-1][: len(scores) // 2 + 1]
    start = np.argmax(worst[:-width] - worst[width:])
    return float(worst[start] + worst[start + width]) / 2
