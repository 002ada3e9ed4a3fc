"""What an attack is given, and how its rows join the training set.

An attack is an object with a method `poison(context)`. It returns the features and class numbers of `context.count`
rows to add, or the whole `Poisoned` set. Three more members are optional:

- `adaptive = True`: it runs once for each defence, and `context.defence` is that defence;
- `check(context)` refuses settings that cannot work, before a run starts;
- `poison_many(contexts)` does the work of several calls at once, for splits of one dataset.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.labels.data.rows import Poisoned, Rows, Split


@dataclass(frozen=True, eq=False)
class AttackContext:
    """What the attacker knows of one split."""

    split: Split
    """The training and validation rows, the classes and each feature's range. Its test rows are empty."""
    rate: float
    """The poison's share of the poisoned training set."""
    model: Any = None
    """The net under attack; None for the one-layer net with its defaults."""
    defence: Callable[[Poisoned], Bools] | None = None
    """For an adaptive attack: which rows of a set, as `added` makes it, the defence would drop."""

    @property
    def count(self) -> int:
        """The number of rows to add."""
        return poison_count(self.rate, len(self.split.train))

    @cached_property
    def rng(self) -> np.random.Generator:
        """The source of the attack's random draws."""
        return generator(self.split.seed, "poison")

    def added(self, x: Floats, y: Ints) -> Poisoned:
        """The training set with these rows in it, each made valid and held to the range of the attacker's data."""
        split, x, y = self.split, np.asarray(x, float), np.asarray(y)
        if x.shape != (self.count, len(split.low)) or y.shape != (self.count,):
            raise InputError(
                f"The attack gave features of shape {x.shape} and labels of shape {y.shape}. Return context.count "
                f"({self.count}) rows of {len(split.low)} features, and a label for each."
            )
        if not (np.isfinite(x).all() and np.isin(y, range(split.classes)).all()):
            raise InputError(f"The attack must give finite features, and class numbers from 0 to {split.classes - 1}.")
        x = split.valid(x.clip(*self._range).astype(np.float32))
        made_up = Rows(x, np.full(len(y), -1), places=np.full(len(y), -1))
        return shuffled_in(split.train, made_up, y.astype(int), split.validation, generator(split.seed, "shuffle"))

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        split, seen = self.split, self.split.validation.x
        return np.minimum(split.low, seen.min(axis=0)), np.maximum(split.high, seen.max(axis=0))


def poison_count(rate: float, train: int, in_place: bool = False) -> int:
    """The poison rows that make up `rate` of the poisoned training set, to the nearest row.

    >>> poison_count(0.1, 200), poison_count(0.1, 200, in_place=True)
    (22, 20)
    """
    if not 0 <= rate <= 0.5:
        raise InputError(f"A poison rate of {rate:g} is out of range. Give a fraction from 0 to 0.5, such as 0.1.")
    count = round(train * rate if in_place else train * rate / (1 - rate))
    if rate > 0 and count == 0:
        raise InputError(f"A rate of {rate:g} gives no poison row beside {train} training rows. Raise the rate.")
    return count


def shuffled_in(clean: Rows, origin: Rows, labels: Ints, spare: Rows, rng: np.random.Generator) -> Poisoned:
    """The `clean` rows, and the `origin` rows under new `labels`, in a random order."""
    order = rng.permutation(len(clean) + len(origin))
    x, y = np.concatenate([clean.x, origin.x])[order], np.concatenate([clean.y, labels])[order]
    places = np.r_[clean.places, origin.places][order]
    return Poisoned(x, y, np.argsort(order)[len(clean) :], origin, spare, places=places)
