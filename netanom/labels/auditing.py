"""Runs a defence on a user's own table, where dropping good rows is worse than keeping bad ones.

This is the work behind `netanom audit`. A *verdict* has a score for each row, and the *cut* above which a row is
flagged. An *undecided group* is a set of suspect rows that is listed for the user, but neither flagged nor dropped.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from netanom.labels import DEFAULT_DEFENCE
from netanom.labels.data.dataset import Dataset
from netanom.labels.data.rows import Rows
from netanom.labels.defences.by_name import make_defence, run_defence, takes_columns
from netanom.labels.defences.verdict import UndecidedGroup, Verdict


def audit_dataset(dataset: Dataset, defence: Any, model: Any = None, seed: int = 0) -> Verdict:
    """The defence's verdict on every row, with a guard for rare classes.

    The only row of a class is not judged. Where most of a class is flagged, the flags stand only if the default
    defence agrees and some rows are left. Otherwise those rows become an undecided group.

    Args:
        dataset: The user's table.
        defence: The defence.
        model: The classifier that the user gave it to train.
        seed: Seeds the defence.

    Returns:
        A verdict whose `suggested` holds class numbers, and -1 where there is no suggestion.
    """
    y = dataset.rows.y
    verdict = _verdict_on_all_rows(dataset, defence, model, seed)
    flagged = verdict.mask
    flagged_in_class = np.bincount(y, weights=flagged)
    mostly_flagged_classes = np.flatnonzero(flagged_in_class > np.bincount(y) / 2)
    confirmed = flagged
    default = make_defence(DEFAULT_DEFENCE)
    is_default = type(defence) is type(default) and model is None
    if len(mostly_flagged_classes) and not is_default:
        # Ask the default defence for a second opinion.
        confirmed = flagged & _verdict_on_all_rows(dataset, default, None, seed).mask

    groups = list(verdict.undecided)
    for label in mostly_flagged_classes:
        in_class = y == label
        if confirmed[in_class].all():
            spared = in_class
            why = "no class is dropped whole"
        else:
            spared = in_class & flagged & ~confirmed
            why = f"{DEFAULT_DEFENCE} does not flag these"
        if spared.any():
            reason = (
                f"The defence flags {flagged[in_class].sum():,} of the {in_class.sum():,} rows labelled "
                f'"{dataset.labels[label]}", but a rare class looks the same, and {why}.'
            )
            groups.append(UndecidedGroup(np.flatnonzero(spared), reason))
    return replace(verdict, undecided=tuple(groups))


def _verdict_on_all_rows(dataset: Dataset, defence: Any, model: Any, seed: int) -> Verdict:
    """Run the defence without the rows that are alone in their class, which no other row can confirm or contradict."""
    y = dataset.rows.y
    class_sizes = np.bincount(y)
    judged = np.flatnonzero(class_sizes[y] > 1)
    x = dataset.rows.x
    if len(judged) < len(y):  # Indexing copies the table, so it is done only where needed.
        x = x[judged]
    categorical = None
    if not takes_columns(defence, model):
        x = dataset.columns.one_hot(x)
        centre, scale = dataset.scaling(x)
        x = (x - centre) / scale
    elif dataset.columns.categories:
        categorical = dataset.columns.categorical
    classes, judged_y = np.unique(y[judged], return_inverse=True)
    verdict = run_defence(defence, Rows(x, judged_y), len(classes), seed, model=model, categorical=categorical)

    # A row that was not judged gets a score that is not flagged.
    scores = np.full(len(y), min(0.0, verdict.cut))
    scores[judged] = verdict.scores
    suggested = np.full(len(y), -1)
    if verdict.suggested is not None:
        suggested[judged] = classes[verdict.suggested]
    groups = tuple(replace(group, rows=judged[group.rows]) for group in verdict.undecided)
    return Verdict(scores, verdict.cut, suggested, notes=verdict.notes, undecided=groups)
