"""The random label flip, which is also where back-gradient poison starts."""

import numpy as np

from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.labels.data.rows import Poisoned, Rows, Split


def poison_count(rate: float, train: int, validation: int, in_place: bool = False) -> int:
    """The poison rows that make up `rate` of the poisoned training set, to the nearest row.

    >>> poison_count(0.1, 200, 2000), poison_count(0.1, 200, 2000, in_place=True)
    (22, 20)
    """
    if not 0 <= rate <= 0.5:
        raise InputError(f"A poison rate of {rate:g} is out of range. Give a fraction from 0 to 0.5, such as 0.1.")
    count = round(train * rate if in_place else train * rate / (1 - rate))
    if rate > 0 and count == 0:
        raise InputError(f"A rate of {rate:g} gives no poison row beside {train} training rows. Raise the rate.")
    if count > validation and not in_place:
        raise InputError(
            f"A rate of {rate:g} needs {count} poison rows, but there are {validation} validation rows to draw "
            "them from. Lower the rate."
        )
    return count


def flip(split: Split, rate: float = 0.1, *, in_place: bool = False) -> Poisoned:
    """Give random validation rows a random wrong label, and add them to the training rows.

    With `in_place`, training rows are relabelled instead, as section 3.2 of the paper words it.

    >>> from netanom.labels import load_dataset
    >>> poisoned = flip(load_dataset("points").split(seed=0))
    >>> len(poisoned), len(poisoned.poison)
    (111, 11)
    """
    count = poison_count(rate, len(split.train), len(split.validation), in_place)
    rng = generator(split.seed, "poison")
    source = split.train if in_place else split.validation
    drawn = rng.permutation(len(source))
    origin, rest = source[drawn[:count]], source[drawn[count:]]
    wrong = (origin.y + rng.integers(1, split.classes, count)) % split.classes
    clean, spare = (rest, split.validation) if in_place else (split.train, rest)
    order = rng.permutation(len(clean) + count)
    joined = Rows(np.concatenate([clean.x, origin.x]), np.concatenate([clean.y, wrong]))[order]
    return Poisoned(joined.x, joined.y, poison=np.argsort(order)[len(clean) :], origin=origin, spare=spare)
