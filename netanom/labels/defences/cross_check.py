"""netanom's own defence: each cluster of rows, and then each row, is judged by models that never trained on it.

`CrossCheck.flag` lists the steps. A *held-out* score is a row's score from a model that did not train on it. A *family*
is a real subgroup of a class, such as one rare kind of intrusion, which can look like a cluster of poison. "The ridge"
and "the trees" are the two classifiers of `held_out.py`, and "the mixture" is the model of label noise in `mixture.py`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.seeds import generator
from netanom.labels.defences import clusters
from netanom.labels.defences.held_out import boosted_trees, cross_validated_logits, ridge_scores
from netanom.labels.defences.mixture import log_odds_of_wrong_labels
from netanom.labels.defences.ranks import RankedRows
from netanom.labels.defences.verdict import Verdict, best_other_class

RANK_SAMPLE_ROWS = 1000
"""Ranks are taken among this many rows."""
RIDGE_RANGE_WEIGHT = 0.5
"""See `RankedRows`. It helps the ridge a little. With it, the clusters took real families for poison."""
MIN_TREE_ROWS = 150
"""The trees need more rows than this, and than twice the columns. On smaller tables they added errors."""
MAX_TREE_CLASSES = 20
"""The trees' time grows with the classes, while the ridge alone finds most wrong labels among ten of them."""
POISON_SCORE = 0.9
"""The least score of a row in a cluster of poison."""
MIN_DISTINCT_ROWS = 10
"""A class keeps its copies if it would be left with fewer rows."""
UNRELIABLE_ERROR_RATE = 0.2
"""If the features mispredict this share of the labels that were kept, the verdict carries a warning."""


class CrossCheck:
    """Judges each row and each cluster by models that never trained on it, and finds the rate of bad labels."""

    def flag(
        self, x: Floats, y: Ints, classes: int, model: Any = None, seed: int = 0, categorical: Bools | None = None
    ) -> Verdict:
        """Score each row by the probability that its label is bad, and flag it where that passes a half.

        1. A row and its few copies become one, since a copy would vouch for the row that is held out.
        2. Each cluster within a class is held out whole. Clusters of poison are flagged, and those that may as well
           be a rare family are listed as undecided.
        3. A kernel ridge classifier, and on most tables boosted trees, predict each row without it.
        4. A mixture turns those predictions into probabilities, and finds the rate of bad labels as it does so.

        Args:
            x: Finite features (rows, features), in any units.
            y: Each row's class, from 0 to `classes` - 1.
            classes: The number of classes.
            model: A classifier that takes the place of those of step 3.
            seed: Seeds the samples and the folds.
            categorical: True at each column of `x` that holds codes of categories, from 0 to 254.
        """
        if categorical is None:
            categorical = np.zeros(x.shape[1], bool)
        distinct, positions = np.unique(_representatives(x, y), return_inverse=True)
        if len(distinct) < len(y):  # Indexing copies the table, so it is done only where needed.
            x = x[distinct]
            y = y[distinct]
        verdict = _judge(x, y, classes, model, seed, categorical)
        # `positions` holds the judged row that stands for each original row, so every copy gets the same verdict.
        groups = [replace(group, rows=np.flatnonzero(np.isin(positions, group.rows))) for group in verdict.undecided]
        suggested = np.asarray(verdict.suggested)[positions]
        return replace(verdict, scores=verdict.scores[positions], suggested=suggested, undecided=tuple(groups))


def _judge(x: Floats, y: Ints, classes: int, model: Any, seed: int, categorical: Bools) -> Verdict:
    """Steps 2 to 4 of `CrossCheck.flag`."""
    order = generator(seed, "cross-check").permutation(len(y))
    sample = order[:RANK_SAMPLE_ROWS]
    findings = clusters.find_poisoned_clusters(RankedRows(x, categorical, sample), y, order)

    ridge_ranks = RankedRows(x, categorical, sample, RIDGE_RANGE_WEIGHT)
    ridge = ridge_scores(ridge_ranks, y, classes, findings.trainable, order)

    def scores_of(classifier: Any) -> Floats:
        """Its held-out scores, on the scale of the ridge's, which is the one that the mixture's prior assumes."""
        logits = cross_validated_logits(classifier, x, y, classes, findings.trainable, order, seed)
        return logits * (ridge.std() / max(logits.std(), 1e-6))

    if model is not None:
        held_out = [scores_of(model)]
    elif len(y) > max(MIN_TREE_ROWS, 2 * x.shape[1]) and classes <= MAX_TREE_CLASSES:
        held_out = [ridge, scores_of(boosted_trees(categorical))]
    else:
        held_out = [ridge]
    # The mixture is fitted without the clusters of poison, and then scores every row.
    is_poison_in_order = findings.poison[order]
    fit_rows = order[~is_poison_in_order]
    log_odds, probabilities = log_odds_of_wrong_labels(np.stack(held_out), y, fit_rows)

    # To lose a row of a rare class costs more than to lose any other, so its odds are scaled down.
    size_over_mean = np.bincount(y) * classes / len(y)
    odds_factors = np.minimum(size_over_mean[y], 1)
    scores = expit(log_odds + np.log(odds_factors))
    scores[findings.poison] = np.maximum(scores[findings.poison], POISON_SCORE)

    kept = scores <= 0.5
    undecided = []
    for group in findings.undecided:
        is_kept = kept[group.rows]
        # Rows that the models flag one by one do not vouch for each other, so they are no family.
        if is_kept.mean() > 0.5:
            undecided.append(replace(group, rows=group.rows[is_kept]))
    notes = _warnings(probabilities.argmax(axis=1)[kept], y[kept])
    return Verdict(scores, 0.5, best_other_class(probabilities, y), notes=notes, undecided=tuple(undecided))


def _representatives(x: Floats, y: Ints) -> Ints:
    """For each row, the row that is judged in its place: the first of its copies, or else itself.

    Copies whose labels differ all stay, since there the majority is evidence. So do copies that are enough to be held
    out as a cluster.

    Below, row 20 copies row 3. Rows 21 and 22 copy row 4, but one of them has another label.

    >>> x = np.array([*range(20), 3, 4, 4], float)[:, None]
    >>> y = np.array([0] * 10 + [1] * 10 + [0, 0, 1])
    >>> _representatives(x, y)[-3:].tolist()
    [3, 21, 22]
    """
    rows = np.arange(len(y))
    # To sort the rows themselves would take several copies of the table. 64-bit hashes all but never collide.
    hashes = pd.util.hash_pandas_object(pd.DataFrame(x, copy=False), index=False).to_numpy()
    # A group is a set of rows with equal features.
    _, first_rows, group_of_row, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    first_copy = first_rows[group_of_row]
    other_labels_in_group = np.bincount(group_of_row, weights=y != y[first_copy])
    is_small_group = sizes < max(clusters.MIN_ROWS + 1, clusters.MIN_SHARE * len(y))
    is_merged_group = is_small_group & (other_labels_in_group == 0)
    representatives = np.where(is_merged_group[group_of_row], first_copy, rows)
    distinct_in_class = np.bincount(y, weights=representatives == rows)
    return np.where(distinct_in_class[y] >= MIN_DISTINCT_ROWS, representatives, rows)


def _warnings(predicted: Ints, y: Ints) -> tuple[str, ...]:
    """A warning if the kept labels `y` can hardly be predicted, since few flags then do not mean few bad labels."""
    error_rate = np.count_nonzero(predicted != y) / max(len(y), 1)
    if error_rate < UNRELIABLE_ERROR_RATE:
        return ()
    return (
        f"The features mispredict {error_rate:.0%} of the labels that were kept. Either they say little of the class, "
        "or very many labels are bad; cross-check cannot tell which, so the rate may be far too low.",
    )
