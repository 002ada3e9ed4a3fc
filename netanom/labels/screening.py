"""A defence on a user's own data, where dropping good rows is worse than keeping bad ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from netanom.labels import DEFAULT_DEFENCE
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.rows import Rows, standardiser
from netanom.labels.defences.by_name import make_defence, run_defence, takes
from netanom.labels.defences.verdict import UndecidedGroup, Verdict


def screen(dataset: Dataset, defence: Any, model: Any = None, seed: int = 0) -> Verdict:
    """The defence's verdict on every row, in which no class is flagged whole. `suggested` is -1 where there is none.

    The only row of a class is not judged. Where most of a class is flagged, the flags stand only if the default
    defence agrees and rows are left; otherwise those rows become an undecided group.
    """
    y, counts = dataset.rows.y, np.bincount(dataset.rows.y)
    verdict = _on_all_rows(dataset, defence, model, seed)
    flagged = verdict.mask
    mostly_flagged = np.flatnonzero(2 * np.bincount(y, flagged) > counts)
    confirmed, default = flagged, make_defence(DEFAULT_DEFENCE)
    if len(mostly_flagged) and (type(defence) is not type(default) or model is not None):
        confirmed = flagged & _on_all_rows(dataset, default, None, seed).mask
    groups = []
    for label in mostly_flagged:
        members = y == label
        whole = confirmed[members].all()
        doubt = "no class is dropped whole" if whole else f"{DEFAULT_DEFENCE} does not flag these"
        reason = (
            f"The defence flags {flagged[members].sum():,} of the {counts[label]:,} rows labelled "
            f'"{dataset.labels[label]}", but a rare class looks the same, and {doubt}.'
        )
        if len(rows := np.flatnonzero(members & flagged & (whole | ~confirmed))):
            groups.append(UndecidedGroup(rows, reason))
    return replace(verdict, undecided=(*verdict.undecided, *groups))


def _on_all_rows(dataset: Dataset, defence: Any, model: Any, seed: int) -> Verdict:
    """Run the defence without the rows that are alone in their class, which no other row can confirm or contradict."""
    x, y, columns = dataset.rows.x, dataset.rows.y, dataset.columns
    judged = np.flatnonzero(np.bincount(y)[y] > 1)
    x, categorical = x if len(judged) == len(y) else x[judged], None
    if model is None and takes(defence, "categorical"):
        categorical = columns.categorical if columns.categories else None
    else:
        x = columns.one_hot(x)
        centre, scale = (0, dataset.white) if dataset.white else standardiser(x)
        x = (x - centre) / scale
    classes, numbers = np.unique(y[judged], return_inverse=True)
    found = run_defence(defence, Rows(x, numbers), len(classes), seed, model=model, categorical=categorical)
    scores, suggested = np.full(len(y), min(0.0, found.cut)), np.full(len(y), -1)
    scores[judged] = found.scores
    if found.suggested is not None:
        suggested[judged] = classes[found.suggested]
    groups = tuple(replace(group, rows=judged[group.rows]) for group in found.undecided)
    return Verdict(scores, found.cut, suggested, notes=found.notes, undecided=groups)
