"""Checks that a label attack or defence keeps the promises that scenarios rely on.

Users run them on their own classes. An *attack* puts wrongly labelled rows, the *poison*, into a training set, and a
*defence* gives a *verdict*: a score and a flag for each row. Each check raises `CheckFailed` with the fix.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.labels.attacks.base import AttackContext
from netanom.labels.attacks.by_name import as_poisoned, attack_context, make_attack, run_attack
from netanom.labels.attacks.flip import flip
from netanom.labels.data.dataset import Dataset
from netanom.labels.data.rows import Poisoned, Split
from netanom.labels.defences.by_name import defend_split, make_defence
from netanom.labels.defences.verdict import Verdict
from netanom.testing.checks import run_checks
from netanom.testing.sample import CheckFailed, copied, pickled, require, same

POISON_RATE = 0.1
MIN_ADVANTAGE = 0.25
"""The share of the wrong labels that a defence flags must pass the share of the right ones by this much."""


@checked
def check_label_attack(attack: Any, dataset: Dataset | None = None) -> list[str]:
    """Try a label attack on a small dataset.

    Args:
        attack: An object, a class, or a name as in a scenario. It is not changed.
        dataset: The data to try it on; by default, three well separated classes called 0, 1 and 2.

    Returns:
        The names of the checks that it passed.

    Raises:
        InputError: If any check fails. It lists each one with its fix.

    >>> check_label_attack("flip")
    ['interface', 'repeatable', 'pickling', 'fast paths']
    """
    dataset = dataset or _three_classes()
    checks: dict[str, Callable[[Any], None]] = {
        "interface": partial(_attack_interface, dataset),
        "repeatable": partial(_attack_is_repeatable, dataset),
        "pickling": pickled,
        "fast paths": partial(_batch_agrees, dataset),
    }
    return run_checks(checks, make_attack(attack))


def check_label_defence(defence: Any) -> list[str]:
    """Try a label defence on three well separated classes in which a tenth of the labels are flipped.

    Args:
        defence: An object, a class, or a name as in a scenario. It is not changed.

    Returns:
        The names of the checks that it passed.

    Raises:
        InputError: If any check fails. It lists each one with its fix.

    >>> check_label_defence("knn")
    ['interface', 'repeatable', 'pickling', 'better than chance']
    """
    checks = {
        "interface": _defence_interface,
        "repeatable": _defence_is_repeatable,
        "pickling": pickled,
        "better than chance": _finds_flips,
    }
    return run_checks(checks, make_defence(defence))


@cache
def _three_classes() -> Dataset:
    """Rows of four features. Each class is a cloud of unit variance, far out along an axis of its own."""
    labels = np.arange(360) % 3
    centres = 6 * np.eye(4)[labels]
    noise = np.random.default_rng(0).normal(size=centres.shape)
    return Dataset.from_arrays(centres + noise, labels)


def _context(dataset: Dataset, repeat: int) -> AttackContext:
    return attack_context(dataset.split(repeat=repeat), POISON_RATE, None, make_defence("knn"))


def _poisoned(attack: Any, dataset: Dataset, repeats: list[int]) -> Poisoned:
    """Attack the splits with these numbers in one call, and return the last set."""
    try:
        return run_attack(attack, [_context(dataset, repeat) for repeat in repeats])[-1]
    except InputError as error:
        raise CheckFailed(str(error)) from error


def _are_equal(first: Poisoned, second: Poisoned, tolerance: float) -> bool:
    return np.array_equal(first.y, second.y) and np.allclose(first.x, second.x, atol=tolerance)


def _attack_interface(dataset: Dataset, attack: Any) -> None:
    _poisoned(copied(attack), dataset, [0])


def _attack_is_repeatable(dataset: Dataset, attack: Any) -> None:
    """The same split gives the same poison, although another was attacked in between."""
    attack = copied(attack)
    first = _poisoned(attack, dataset, [0])
    _poisoned(attack, dataset, [1])
    again = _poisoned(attack, dataset, [0])
    require(
        _are_equal(first, again, tolerance=1e-5),
        "the same context gave other poison. Draw from `context.rng` alone, and keep nothing between calls.",
    )


def _batch_agrees(dataset: Dataset, attack: Any) -> None:
    """`poison_many`, which attacks several splits at once, agrees with `poison`, if the attack has it."""
    if hasattr(attack, "poison_many"):
        context = _context(dataset, repeat=1)
        alone = as_poisoned(copied(attack).poison(context), attack, context)
        in_batch = _poisoned(copied(attack), dataset, [0, 1])
        require(_are_equal(alone, in_batch, tolerance=1e-2), "poison_many and poison differ.")


def _verdict(defence: Any, split: Split) -> Verdict:
    try:
        return defend_split(defence, flip(split, POISON_RATE), split)
    except InputError as error:
        raise CheckFailed(str(error)) from error


def _defence_interface(defence: Any) -> None:
    _verdict(copied(defence), _three_classes().split())


def _defence_is_repeatable(defence: Any) -> None:
    """The same rows get the same scores, although others were judged in between."""
    defence = copied(defence)
    first = _verdict(defence, _three_classes().split(repeat=0))
    _verdict(defence, _three_classes().split(repeat=1))
    again = _verdict(defence, _three_classes().split(repeat=0))
    require(
        same(first.scores, again.scores),
        "the same rows gave other scores. Take a `seed` parameter for random draws, and keep nothing between calls.",
    )


def _finds_flips(defence: Any) -> None:
    """The defence flags a clearly larger share of the flipped labels than of the right ones."""
    split = _three_classes().split()
    flagged = _verdict(copied(defence), split).mask
    is_wrong = flip(split, POISON_RATE).mask
    wrong_flagged = flagged[is_wrong].mean()
    right_flagged = flagged[~is_wrong].mean()
    require(
        wrong_flagged > right_flagged + MIN_ADVANTAGE,
        f"it flags {wrong_flagged:.0%} of plainly wrong labels and {right_flagged:.0%} of right ones. True, or a score "
        "above the cut, must mean that a row is to be dropped.",
    )
