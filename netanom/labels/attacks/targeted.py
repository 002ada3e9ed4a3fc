"""The intruder's flip: rows of one class get the label of another."""

from dataclasses import dataclass

import numpy as np

from netanom.core.errors import InputError, suggest
from netanom.labels.attacks.base import AttackContext
from netanom.labels.attacks.flip import flip
from netanom.labels.data.rows import Poisoned, Split


@dataclass(frozen=True, kw_only=True)
class Targeted:
    """Labels rows of the class `source` as `target`, as an intruder would label attacks as benign.

    Classes go by their labels. By default the target is the commonest class, and the source the commonest other.

    >>> from netanom.labels import load_dataset, poison
    >>> split = load_dataset("breast_cancer").split()
    >>> rows = poison(split, Targeted(source="malignant", target="benign"))
    >>> set(split.labels[rows.origin.y].tolist()), set(split.labels[rows.y[rows.poison]].tolist())
    ({'malignant'}, {'benign'})
    """

    source: str | int | None = None
    target: str | int | None = None
    in_place: bool = False

    def poison(self, context: AttackContext) -> Poisoned:
        source, target = (_class_number(context.split, label) for label in (self.source, self.target))
        if source is not None and source == target:
            raise InputError(f'The source and the target are both "{self.source}". Name two classes.')
        others = (int(at) for at in np.argsort(-context.split.counts, kind="stable") if at not in (source, target))
        to = next(others) if target is None else target
        pair = (next(others) if source is None else source, to)
        return flip(context.split, context.rate, in_place=self.in_place, pair=pair)

    def check(self, context: AttackContext) -> None:
        self.poison(context)


def _class_number(split: Split, label: str | int | None) -> int | None:
    if label is None:
        return None
    names = [str(name) for name in split.labels.tolist()]
    for spelling in (str, lambda name: str(name).strip().casefold().removesuffix(".").removesuffix(".0")):
        if spelling(label) in (spelt := list(map(spelling, names))):
            return spelt.index(spelling(label))
    raise InputError(f'The dataset has no class "{label}". {suggest(str(label), names)}')
