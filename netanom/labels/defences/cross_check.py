"""Netanom's own defence: each row, and each cluster of rows, is judged by models that never trained on it."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.seeds import generator
from netanom.labels.defences.boundary import BOUNDARY_NOTE, boundary_odds
from netanom.labels.defences.copies import with_copies, without_copies
from netanom.labels.defences.groups import judge_groups
from netanom.labels.defences.held_out import LEAST_TREE_ROWS, THREADED_ROWS, TREE_CLASSES, Kernel, Trees, model_logits
from netanom.labels.defences.mixture import odds_of_bad
from netanom.labels.defences.verdict import Verdict, best_other
from netanom.labels.defences.views import View, by_range, by_rank

SAMPLE = 1000
"""The rows that the views are fitted to."""
POISON_ODDS = np.log(9)
"""The least log-odds of a row in a cluster of poison."""


class CrossCheck:
    """Judges each row and each cluster by models that never trained on it, and finds the rate of bad labels."""

    def flag(
        self, x: Floats, y: Ints, classes: int, model: Any = None, seed: int = 0, categorical: Bools | None = None
    ) -> Verdict:
        """Score each row by the probability that its label is bad, and flag it where that passes a half.

        1. Each cluster within a class is held out whole. Clusters of poison are flagged, and those that may as well
           be a rare family are listed as undecided.
        2. Two kernel ridge classifiers, and on larger tables boosted trees, predict each row without it.
        3. A fitted mixture turns the predictions into odds, and finds the rate as it does so.
        4. Steps 2 and 3 run again on the rows that passed.

        A row and its few copies are judged as one. Losing a row of a rare class costs more than losing any other, so
        its odds are scaled down by its rarity.

        Args:
            x: Finite features (rows, features), in any units.
            y: Each row's class, from 0 to `classes` - 1.
            model: A classifier that takes the place of those of step 2, with five folds.
            categorical: True at each column of `x` that holds codes of categories, from 0 to 254.
        """
        categorical = np.zeros(x.shape[1], bool) if categorical is None else categorical
        rows, places = without_copies(x, y)
        if len(rows) < len(y):
            x, y = x[rows], y[rows]
        # Idle BLAS threads keep spinning, which takes the cores from ours.
        with threadpool_limits(1, "blas") if model is None and len(y) > THREADED_ROWS else nullcontext():
            return with_copies(self._judge(x, y, classes, model, seed, categorical), places)

    def _judge(self, x: Floats, y: Ints, classes: int, model: Any, seed: int, categorical: Bools) -> Verdict:
        rng = generator(seed, "cross-check")
        order = rng.permutation(len(y))
        ranks, ranges = (View(x, categorical, order[:SAMPLE], fit) for fit in (by_rank, by_range))
        groups = judge_groups(ranks, ranges, y, order)
        keep, rarity = ~groups.poison & ~groups.doubtful, np.log(np.minimum(np.bincount(y) * classes / len(y), 1)[y])
        kernels, trees, by_trees = [Kernel(ranks, y, classes, order, 0.4)], None, []
        if model is None:
            kernels.append(Kernel(ranges, y, classes, order, 0.6, tune_on=keep))
            if len(y) > max(LEAST_TREE_ROWS, 2 * x.shape[1]) and classes <= TREE_CLASSES:
                trees = Trees(x, y, classes, categorical, rng)
        # Logits are put on the scale of a ridge's support. Trees are twice as sure once the bad labels are out.
        for logit_scale in (4, 8):
            support = [kernel.support(keep) for kernel in kernels]
            if model is not None:
                logits = model_logits(model, x, y, classes, keep, order, seed)
                support = [logits * support[0].std() / max(logits.std(), 1e-6)]
            if trees is not None:
                by_trees.append(trees.support(keep) / logit_scale)
            odds, chances = odds_of_bad(np.stack(support + by_trees), y, order[~groups.poison[order]])
            odds = np.maximum(odds + rarity, np.where(groups.poison, POISON_ODDS, -np.inf))
            keep = odds <= max(0, float(np.median(odds)))
        suggested, notes = best_other(chances, y), _caution(chances.argmax(axis=1)[keep], y[keep])
        if (
            groups.is_clumped
            and (near := boundary_odds(x[order[:SAMPLE]][:, ~categorical], chances, y, keep)) is not None
        ):
            odds, notes = np.maximum(odds, near + rarity), (BOUNDARY_NOTE,)
        # Rows that the models flag one by one do not vouch for each other, and are no family.
        undecided = [
            replace(group, rows=group.rows[keep[group.rows]])
            for group in groups.undecided
            if keep[group.rows].mean() > 0.5
        ]
        return Verdict(np.exp(-np.logaddexp(0, -odds)), 0.5, suggested, notes=notes, undecided=tuple(undecided))


def _caution(predicted: Ints, y: Ints) -> tuple[str, ...]:
    """Few flags must not pass for a clean bill where the labels cannot be checked at all."""
    if (missed := np.mean(predicted != y)) < 0.2:
        return ()
    return (
        f"The features mispredict {missed:.0%} of the labels that were kept. Either they say little of the class, "
        "or very many labels are bad; cross-check cannot tell which, so the rate may be far too low.",
    )
