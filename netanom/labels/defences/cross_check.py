"""Netanom's own defence: each row is judged by models that never trained on it. It needs only numpy."""

from typing import Any

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.seeds import generator
from netanom.labels.defences.mixture import odds_of_bad
from netanom.labels.defences.verdict import Verdict, best_other
from netanom.labels.defences.views import by_range, by_rank
from netanom.labels.models.classifiers import predict
from netanom.labels.models.fold_nets import out_of_fold_logits
from netanom.labels.models.ridge import KernelRidge, sharpened, squared_norms

EXACT_ROWS = 500
"""Up to this many rows the kernels are exact. Beyond it they rest on `LANDMARKS` rows, and nets join them."""
LANDMARKS = 224
SAMPLE = 1000
"""The rows that ranks are taken among, and that a kernel's sharpness is chosen on."""
PASSES = 2


def cross_check(x: Floats, y: Ints, classes: int, model: Any = None, seed: int = 0) -> Verdict:
    """Score each row by the probability that its label is bad, and flag it where that passes a half.

    1. Optimised poison rows resemble each other, so in plain cross-validation they vouch for each other. Rows
       that lie far from the core of their own class therefore start outside the training set.
    2. Two kernel ridge classifiers, on ranks and on range-scaled features, predict each row without it. On
       large tables, nets on three folds join them. A `model` takes the place of all these, with five folds.
    3. A fitted mixture turns the predictions into odds, and finds the rate as it does so.
    4. Steps 2 and 3 run again on the rows that passed.

    Losing a row of a rare class costs more than losing any other, so its odds are scaled down by its rarity.
    No result depends on a feature's unit.
    """
    rng = generator(seed, "cross-check")
    order = rng.permutation(len(y))
    large = len(y) > EXACT_ROWS
    landmarks = order[:LANDMARKS] if large else order
    ranks = by_rank(x, order[:SAMPLE])
    on_ranks, remoteness = KernelRidge(ranks, landmarks, sharpness=0.4), np.sqrt(squared_norms(ranks))
    rarity = np.minimum(np.bincount(y) * classes / len(y), 1)[y]
    keep = near_own_class(ranks, y)
    if model is None:
        ranges, sample = by_range(x), order[keep[order]][:SAMPLE]
        on_ranges = KernelRidge(ranges, landmarks, sharpened(ranges[sample], y[sample], classes, 0.6))
        # A quarter of a logit is on the scale of a ridge's support.
        nets = [out_of_fold_logits(ranges, y, classes, keep, _folds(y, order, 3), rng) / 4] if large else []
    for _ in range(PASSES):
        by_ranks, doubt = on_ranks.held_out(y, classes, keep)
        if model is None:
            support = [by_ranks, on_ranges.held_out(y, classes, keep)[0], *nets]
        else:
            logits = _out_of_fold(model, x, y, classes, keep, _folds(y, order, 5), seed)
            support = [logits * by_ranks.std() / max(logits.std(), 1e-6)]
        unusual = _above_ordinary(np.column_stack([doubt, remoteness]), keep)
        odds, chances = odds_of_bad(np.stack(support), y, unusual, order)
        odds += np.log(rarity)
        keep = odds <= max(0, float(np.median(odds)))
    notes = _caution(chances.argmax(axis=1)[keep], y[keep])
    return Verdict(np.exp(-np.logaddexp(0, -odds)), 0.5, best_other(chances, y), notes=notes)


def _caution(predicted: Ints, y: Ints) -> tuple[str, ...]:
    """Few flags must not pass for a clean bill where the labels cannot be checked at all."""
    if (missed := np.mean(predicted != y)) < 0.2:
        return ()
    return (
        f"The features mispredict {missed:.0%} of the labels that were kept. Either they say little of the class, "
        "or very many labels are bad; cross-check cannot tell which, so the rate may be far too low.",
    )


def near_own_class(view: Floats, y: Ints) -> Bools:
    """The rows whose distance from the centre of their class is at most two deviations above its median.

    The centre and the deviation come from the nearer rows alone, so that poison moves neither.
    """
    near = np.ones(len(y), bool)
    for label in np.unique(y):
        members = view[y == label]
        norms, core = squared_norms(members), np.ones(len(members), bool)
        for _ in range(3):
            centre = members[core].mean(axis=0)
            distance = np.sqrt(np.maximum(norms - 2 * (members @ centre) + centre @ centre, 0))
            core = distance <= np.quantile(distance, 0.6)
        lower, median = np.quantile(distance, [0.16, 0.5])
        near[y == label] = distance <= median + 2 * (median - lower)
    return near


def _above_ordinary(measures: Floats, keep: Bools) -> Floats:
    """Deviations above the median of the kept rows, from 0 to 4."""
    kept = measures[keep].astype(float)
    return ((measures - np.median(kept, axis=0)) / (kept.std(axis=0) + 1e-4)).clip(0, 4)


def _folds(y: Ints, order: Ints, count: int) -> Ints:
    """Each row's fold. Every class is dealt round the folds."""
    folds = np.empty(len(y), int)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % count
    return folds


def _out_of_fold(model: Any, x: Floats, y: Ints, classes: int, keep: Bools, folds: Ints, seed: int) -> Floats:
    """Centred logits for each row from the fit that left its fold out."""
    chances = predict(model, x, y, classes, keep & (folds != np.unique(folds)[:, None]), seed)
    logits = np.log(chances[folds, np.arange(len(y))] + 1e-3)
    return logits - logits.mean(axis=1, keepdims=True)
