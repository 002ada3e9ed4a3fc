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
    """The net under attack; None for the default `MLP`."""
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
        """Add made-up rows to the training set. Each is made valid, and held to the range of the attacker's data.

        Args:
            x: Scaled features (`count`, features).
            y: A class number for each row.
        """
        split = self.split
        x = np.asarray(x, float)
        y = np.asarray(y)
        if x.shape != (self.count, len(split.low)) or y.shape != (self.count,):
            raise InputError(
                f"The attack gave features of shape {x.shape} and labels of shape {y.shape}. Return context.count "
                f"({self.count}) rows of {len(split.low)} features, and a label for each."
            )
        if not (np.isfinite(x).all() and np.isin(y, range(split.classes)).all()):
            raise InputError(f"The attack must give finite features, and class numbers from 0 to {split.classes - 1}.")
        x = split.valid(x.clip(*self._feature_range).astype(np.float32))
        # A made-up row has neither a true label nor a row number in the dataset, and -1 stands for both.
        unknown = np.full(len(y), -1)
        made_up = Rows(x, unknown, row_numbers=unknown)
        return mix_in(split.train, made_up, y.astype(int), split.validation, generator(split.seed, "shuffle"))

    @cached_property
    def _feature_range(self) -> tuple[Floats, Floats]:
        """Each feature's smallest and largest value (features,), over the split's range and its validation rows."""
        low = np.minimum(self.split.low, self.split.validation.x.min(axis=0))
        high = np.maximum(self.split.high, self.split.validation.x.max(axis=0))
        return low, high


def poison_count(rate: float, train_rows: int, in_place: bool = False) -> int:
    """The number of poison rows, to the nearest row.

    Args:
        rate: The poison's share of the poisoned training set.
        train_rows: The training rows before the attack.
        in_place: Whether training rows become the poison. Otherwise the poison is added to them.

    >>> poison_count(0.1, 200), poison_count(0.1, 200, in_place=True)
    (22, 20)
    """
    if not 0 <= rate <= 0.5:
        raise InputError(f"A poison rate of {rate:g} is out of range. Give a fraction from 0 to 0.5, such as 0.1.")
    rows = train_rows * rate
    if not in_place:
        # Added rows enlarge the set, so solve rate = poison / (train_rows + poison) for the poison.
        rows /= 1 - rate
    if rate > 0 and round(rows) == 0:
        raise InputError(f"A rate of {rate:g} gives no poison row beside {train_rows} training rows. Raise the rate.")
    return round(rows)


def mix_in(clean: Rows, origin: Rows, labels: Ints, spare: Rows, rng: np.random.Generator) -> Poisoned:
    """Shuffle poison into clean rows.

    Args:
        clean: The rows that stay as they are.
        origin: The rows that become poison, with their true labels.
        labels: The class numbers that the poison gets.
        spare: The validation rows that did not become poison.
        rng: Draws the order.
    """
    order = rng.permutation(len(clean) + len(origin))
    return Poisoned(
        x=np.concatenate([clean.x, origin.x])[order],
        y=np.concatenate([clean.y, labels])[order],
        row_numbers=np.r_[clean.row_numbers, origin.row_numbers][order],
        # The inverse permutation says where each row went, and the poison rows were the last before the shuffle.
        poison=np.argsort(order)[len(clean) :],
        origin=origin,
        spare=spare,
    )
