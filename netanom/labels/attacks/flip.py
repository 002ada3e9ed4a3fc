"""The random label flip, which is also where back-gradient poison starts."""

from dataclasses import dataclass

import numpy as np

from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.labels.attacks.base import AttackContext, poison_count, shuffled_in
from netanom.labels.data.rows import Poisoned, Split


class NoAttack:
    """Leaves the training rows as they are."""

    def poison(self, context: AttackContext) -> Poisoned:
        return flip(context.split, 0)


@dataclass(frozen=True, kw_only=True)
class Flip:
    """Gives random rows a random wrong label."""

    in_place: bool = False

    def poison(self, context: AttackContext) -> Poisoned:
        return flip(context.split, context.rate, in_place=self.in_place)

    def check(self, context: AttackContext) -> None:
        flip(context.split, context.rate, in_place=self.in_place)


def flip(split: Split, rate: float = 0.1, *, in_place: bool = False, pair: tuple[int, int] | None = None) -> Poisoned:
    """Give random validation rows a random wrong label, and add them to the training rows.

    Args:
        split: The rows to poison.
        rate: The poison's share of the poisoned training set.
        in_place: Relabel training rows instead, as section 3.2 of the paper words it.
        pair: The class number that all the rows are drawn from, and the one that they are given.

    >>> from netanom.labels import load_dataset
    >>> poisoned = flip(load_dataset("points").split(seed=0))
    >>> len(poisoned), len(poisoned.poison)
    (111, 11)
    """
    count, rng = poison_count(rate, len(split.train), in_place), generator(split.seed, "poison")
    pool = split.train if in_place else split.validation
    order = rng.permutation(len(pool))
    eligible = order if pair is None else order[pool.y[order] == pair[0]]
    if count > len(eligible):
        which = f"{'training' if in_place else 'validation'} rows" + (f' of "{split.labels[pair[0]]}"' if pair else "")
        raise InputError(
            f"A rate of {rate:g} needs {count} poison rows, but there are {len(eligible)} {which} to draw them from. "
            "Lower the rate."
        )
    origin, rest = pool[eligible[:count]], pool[order[~np.isin(order, eligible[:count])]]
    wrong = np.full(count, pair[1]) if pair else (origin.y + rng.integers(1, split.classes, count)) % split.classes
    clean, spare = (rest, split.validation) if in_place else (split.train, rest)
    return shuffled_in(clean, origin, wrong, spare, rng)
