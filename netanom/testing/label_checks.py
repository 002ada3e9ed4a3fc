"""Checks that a label attack or defence keeps the promises that scenarios rely on."""

from functools import cache
from typing import Any

import numpy as np

from netanom.core.errors import InputError
from netanom.labels.attacks.by_name import attack_context, make_attack, run_attack
from netanom.labels.attacks.flip import flip
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.rows import Poisoned, Split
from netanom.labels.defences.by_name import defend_split, make_defence
from netanom.labels.defences.verdict import Verdict
from netanom.testing.checks import _run
from netanom.testing.sample import Broken, copied, pickled, require, same


def check_label_attack(attack: Any, dataset: Dataset | None = None) -> list[str]:
    """Try a label attack, and return the names of the checks that it passed.

    Args:
        attack: An object, a class, or a name as in a scenario. It is not changed.
        dataset: The data to try it on; by default, three well separated classes called 0, 1 and 2.

    Raises:
        InputError: If any check fails. It lists each one with its fix.

    >>> check_label_attack("flip")
    ['interface', 'repeatable', 'pickling', 'fast paths']
    """
    splits = [(dataset or _sample()).split(repeat=repeat) for repeat in range(2)]

    def poisoned(attack: Any, *which: int) -> list[Poisoned]:
        try:
            return run_attack(attack, [attack_context(splits[at], 0.1, None, make_defence("knn")) for at in which])
        except InputError as error:
            raise Broken(str(error)) from error

    def interface(attack: Any) -> None:
        poisoned(copied(attack), 0)

    def repeatable(attack: Any) -> None:
        attack = copied(attack)
        first, _, again = (poisoned(attack, at)[0] for at in (0, 1, 0))
        require(
            _equal(first, again),
            "the same context gave other poison. Draw from `context.rng` alone, and keep nothing between calls.",
        )

    def pickling(attack: Any) -> None:
        pickled(attack)

    def fast_paths(attack: Any) -> None:
        context = attack_context(splits[1], 0.1, None, make_defence("knn"))
        if hasattr(attack, "poison_many"):
            alone = copied(attack).poison(context)
            alone = alone if isinstance(alone, Poisoned) else context.added(*alone)
            require(_equal(alone, poisoned(copied(attack), 0, 1)[1], 1e-2), "poison_many and poison differ.")

    checks = {"interface": interface, "repeatable": repeatable, "pickling": pickling, "fast paths": fast_paths}
    return _run(checks, make_attack(attack))


def check_label_defence(defence: Any) -> list[str]:
    """The same for a defence, on three well separated classes in which a tenth of the labels are flipped.

    >>> check_label_defence("knn")
    ['interface', 'repeatable', 'pickling', 'better than chance']
    """
    checks = {"interface": _interface, "repeatable": _repeatable, "pickling": pickled, "better than chance": _finds}
    return _run(checks, make_defence(defence))


def _equal(first: Poisoned, second: Poisoned, tolerance: float = 1e-5) -> bool:
    return np.array_equal(first.y, second.y) and np.allclose(first.x, second.x, atol=tolerance)


@cache
def _sample() -> Dataset:
    y = np.arange(360) % 3
    return Dataset.from_arrays(np.random.default_rng(0).normal(size=(360, 4)) + 6 * np.eye(4)[y], y)


def _verdict(defence: Any, split: Split) -> Verdict:
    try:
        return defend_split(defence, flip(split), split)
    except InputError as error:
        raise Broken(str(error)) from error


def _interface(defence: Any) -> None:
    _verdict(copied(defence), _sample().split())


def _repeatable(defence: Any) -> None:
    defence = copied(defence)
    first, _, again = (_verdict(defence, _sample().split(repeat=repeat)) for repeat in (0, 1, 0))
    require(
        same(first.scores, again.scores),
        "the same rows gave other scores. Take a `seed` parameter for random draws, and keep nothing between calls.",
    )


def _finds(defence: Any) -> None:
    split = _sample().split()
    flagged, wrong = _verdict(copied(defence), split).mask, flip(split).mask
    found, lost = flagged[wrong].mean(), flagged[~wrong].mean()
    require(
        found > lost + 0.25,
        f"it flags {found:.0%} of plainly wrong labels and {lost:.0%} of right ones. True, or a score above the cut, "
        "must mean that a row is to be dropped.",
    )
