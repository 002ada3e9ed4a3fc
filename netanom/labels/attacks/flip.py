"""Label flips: real rows under a wrong label, either a random one or one that the attacker chooses.

These are the simplest attacks, since no feature changes. `back_gradient.py` starts from their poison.
"""

from dataclasses import dataclass

import numpy as np

from netanom.core.arguments import checked
from netanom.core.errors import InputError, suggest
from netanom.core.seeds import generator
from netanom.labels.attacks.base import AttackContext, mix_in, poison_count
from netanom.labels.data.features import spelling_key
from netanom.labels.data.rows import Poisoned, Split


class NoAttack:
    """Leaves the training rows as they are."""

    def poison(self, context: AttackContext) -> Poisoned:
        return flip(context.split, 0)


@dataclass(frozen=True, kw_only=True)
class Flip:
    """Gives random rows a random wrong label. See `flip` for `in_place`."""

    in_place: bool = False

    def poison(self, context: AttackContext) -> Poisoned:
        return flip(context.split, context.rate, in_place=self.in_place)

    def check(self, context: AttackContext) -> None:
        """Raise an `InputError` now, before anything is trained, if the attack cannot be made."""
        flip(context.split, context.rate, in_place=self.in_place)


@dataclass(frozen=True, kw_only=True)
class Targeted:
    """Gives rows of one class the label of another, as an intruder would label attacks as benign.

    Args:
        source: The label of the class that the rows come from; by default the commonest class but for the target.
        target: The label that they get; by default the commonest class.
        in_place: As for `flip`.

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
        split = context.split
        source = _class_number(split, self.source)
        target = _class_number(split, self.target)
        unnamed = [number for number in split.classes_by_size.tolist() if number not in (source, target)]
        if target is None:
            target = unnamed.pop(0)
        if source is None:
            source = unnamed.pop(0)
        if source == target:
            raise InputError(f'The source and the target are both "{self.source}". Name two classes.')
        return flip(split, context.rate, in_place=self.in_place, pair=(source, target))

    def check(self, context: AttackContext) -> None:
        """Raise an `InputError` now, before anything is trained, if the attack cannot be made."""
        self.poison(context)


@checked
def flip(split: Split, rate: float = 0.1, *, in_place: bool = False, pair: tuple[int, int] | None = None) -> Poisoned:
    """Give random validation rows a wrong label, and add them to the training rows.

    Args:
        split: The rows to poison.
        rate: The poison's share of the poisoned training set.
        in_place: Relabel training rows instead, as section 3.2 of Müller et al. (2020) words it.
        pair: The class number that all the rows are drawn from, and the one that they get. By default rows come from
            all classes, and each gets a random other class.

    >>> from netanom.labels import load_dataset
    >>> poisoned = flip(load_dataset("points").split(seed=0))
    >>> len(poisoned), len(poisoned.poison)
    (111, 11)
    """
    count = poison_count(rate, len(split.train), in_place)
    rng = generator(split.seed, "poison")
    pool = split.validation
    description = "validation rows"
    if in_place:
        pool = split.train
        description = "training rows"
    shuffled = rng.permutation(len(pool))
    eligible = shuffled
    if pair is not None:
        source, target = pair
        is_of_source = pool.y[shuffled] == source
        eligible = shuffled[is_of_source]
        description += f' of "{split.labels[source]}"'
    if count > len(eligible):
        raise InputError(
            f"A rate of {rate:g} needs {count} poison rows, but there are {len(eligible)} {description} to draw them "
            "from. Lower the rate."
        )
    chosen = eligible[:count]
    origin = pool[chosen]
    not_chosen = shuffled[~np.isin(shuffled, chosen)]
    rest = pool[not_chosen]
    if pair is None:
        # A shift by 1 to classes - 1 gives each other class the same chance, and never the true one.
        labels = (origin.y + rng.integers(1, split.classes, count)) % split.classes
    else:
        labels = np.full(count, target)
    if in_place:
        return mix_in(rest, origin, labels, split.validation, rng)
    return mix_in(split.train, origin, labels, rest, rng)


def _class_number(split: Split, label: str | int | None) -> int | None:
    """The number of the class with this label, as it was typed or else in another spelling."""
    if label is None:
        return None
    names = [str(name) for name in split.labels.tolist()]
    if str(label) in names:
        return names.index(str(label))
    keys = [spelling_key(name) for name in names]
    if spelling_key(label) in keys:
        return keys.index(spelling_key(label))
    raise InputError(f'The dataset has no class "{label}". {suggest(str(label), names)}')
