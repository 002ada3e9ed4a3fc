"""The paper's defence: train, sort the rows by the likelihood of their label, and cut at the steepest rise.

Müller, Roschmann and Böttinger, "Defending against adversarial denial-of-service data poisoning attacks" (2020).

A net that trains only briefly learns the bulk of the rows and not yet the poison, so it finds the poison's labels
unlikely. The *likelihood* of a label is the probability that the model gives it. In sorted order, the likelihoods jump
where the poison ends. That jump is the *knee*, and finding it spares the user from guessing the share of poison.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.extras import require
from netanom.labels.defences.verdict import Verdict, best_other_class
from netanom.labels.models.classifiers import fit_and_predict, is_estimator

EPOCHS_PER_TWO_CLASSES = 50
"""A net is stopped this early, before it has learnt the poison. It learns more slowly the more classes it has. The
paper gives no number; this one was chosen on its datasets."""
WINDOW_SHARE = 0.03
"""The width of the sliding window, as a share of the rows. It was chosen on the paper's datasets too."""
MAX_WORK = 5e9
"""The limit on epochs x rows x classes for a net: about a minute a pass."""


@dataclass(frozen=True, kw_only=True)
class Knee:
    """Scores each row by one minus its label's likelihood under a model that is stopped early, and cuts at the knee.

    Each pass trains on the rows that the pass before kept, and scores all rows anew.

    Args:
        passes: The most passes. It stops sooner if the flagged rows stay the same. The paper's tables use two.
    """

    passes: int = 5

    def __post_init__(self) -> None:
        if not isinstance(self.passes, int | np.integer) or self.passes < 1:
            raise InputError(f"passes is {self.passes!r}. Give a whole number from 1 up.")

    def flag(self, x: Floats, y: Ints, classes: int, model: Any = None, victim: Any = None, seed: int = 0) -> Verdict:
        """The verdict of the last pass, with the others as its `earlier` ones.

        Args:
            x: Features (rows, features) on a common scale.
            y: Each row's class number.
            classes: The number of classes.
            model: The classifier or net to train.
            victim: The net under attack, which is trained if there is no `model`. Without either, it is the `MLP`.
            seed: Seeds the model.
        """
        if model is None:
            model = victim
        if not is_estimator(model):
            model = _stopped_early(model, len(y), classes)
        verdicts: list[Verdict] = []
        flagged = np.zeros(len(y), bool)
        for _ in range(self.passes):
            probabilities = fit_and_predict(model, x[~flagged], y[~flagged], classes, x, seed)
            scores = 1 - probabilities[np.arange(len(y)), y]
            verdict = Verdict(scores, knee_point(scores), best_other_class(probabilities, y))
            verdicts.append(verdict)
            if np.array_equal(verdict.mask, flagged):
                break
            flagged = verdict.mask
        return replace(verdicts[-1], earlier=tuple(verdicts[:-1]))


def _stopped_early(model: Any, rows: int, classes: int) -> Any:
    """The `model` as a `Net` that trains for few epochs. Work that would take hours is refused."""
    require("torch", "The knee defence")
    from netanom.labels.models.torch_net import as_net

    epochs = EPOCHS_PER_TWO_CLASSES * max(1, classes // 2)
    max_rows = MAX_WORK // (epochs * classes)
    if rows > max_rows:
        raise InputError(
            f"With {classes:,} classes, knee takes at most {max_rows:,.0f} rows, and there are {rows:,}. "
            "Use cross-check."
        )
    return replace(as_net(model), epochs=epochs)


def knee_point(scores: Floats) -> float:
    """The score half way down the steepest window of the sorted scores.

    Only the worse half of the rows is searched, since poison is taken to be less than half of them.

    >>> knee_point(np.array([0.1] * 90 + [0.9] * 10))
    0.5
    """
    width = max(1, round(WINDOW_SHARE * len(scores)))
    falling = np.sort(scores)[::-1]
    worse_half = falling[: len(scores) // 2 + 1]
    # Slide a window along the falling scores, and find where they drop most from its first row to its last.
    drops = worse_half[:-width] - worse_half[width:]
    start = np.argmax(drops)
    return float(worse_half[start] + worse_half[start + width]) / 2
