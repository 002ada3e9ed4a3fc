"""Runs any attack, built in or a user's, on splits of a dataset, and checks what it returns.

`base.py` describes the interface of an attack. A *split* is one draw of training, validation and test rows, and a
*context* is what the attacker may know of it. An *adaptive* attack may also run the defence on its poison.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netanom.core.arrays import Bools
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method, is_built_in
from netanom.labels import ATTACKS, make_plugin
from netanom.labels.attacks.base import AttackContext
from netanom.labels.data.rows import Poisoned, Split
from netanom.labels.defences.by_name import defend_split, make_defence


def poison(split: Split, attack: Any, rate: float = 0.1, *, model: Any = None, defence: Any = "none") -> Poisoned:
    """The training rows of a split after an attack.

    Args:
        split: From `Dataset.split`.
        attack: One of `ATTACKS`, "my_file.py:MyAttack", a class or an object.
        rate: The poison's share of the poisoned training set.
        model: The net under attack, as a `Net` or a `torch.nn.Module`; by default the `MLP`.
        defence: The defence that an adaptive attack is tuned against, named as for `defend`.

    >>> from netanom.labels import load_dataset
    >>> rows = poison(load_dataset("points").split(), "flip", rate=0.2)
    >>> len(rows), int(rows.mask.sum())
    (125, 25)
    """
    if not isinstance(split, Split):
        raise InputError(f"poison takes a split, not a {type(split).__name__}. Call `.split()` on a dataset first.")
    context = attack_context(split, rate, model, make_defence(defence))
    (poisoned,) = run_attack(make_attack(attack), [context])
    return poisoned


def make_attack(choice: Any) -> Any:
    """The attack behind a built-in name, "my_file.py:MyAttack", a class or an object."""
    return make_plugin(choice, ATTACKS, "attack", "poison")


def is_adaptive(attack: Any) -> bool:
    """Whether an attack asks to try its poison on the defence, and so makes other poison for each defence."""
    return getattr(attack, "adaptive", False)


def attack_context(split: Split, rate: float, net: Any, defence: Any = None, classifier: Any = None) -> AttackContext:
    """The attacker's view of a split, which has no test rows.

    Args:
        split: The rows to poison.
        rate: The poison's share of the poisoned training set.
        net: The net under attack.
        defence: The defence that an adaptive attack may try its poison on, if any.
        classifier: The model that the user gave that defence to train.
    """

    def dropped(rows: Poisoned) -> Bools:
        return defend_split(defence, rows, split, classifier, net).mask

    without_test_rows = replace(split, test=split.test[:0])
    return AttackContext(without_test_rows, rate, net, None if defence is None else dropped)


def run_attack(attack: Any, contexts: Sequence[AttackContext]) -> list[Poisoned]:
    """The poisoned training set for each context."""
    if not is_adaptive(attack):
        contexts = [replace(context, defence=None) for context in contexts]
    given = contexts
    if not is_built_in(attack):  # A user's attack must not change the rows that others see.
        given = [replace(context, split=copy.deepcopy(context.split)) for context in contexts]
    # An attack may have a method that poisons all splits in one batch. Without one, this is None.
    poison_many = fast_method(attack, "poison_many", "poison")
    if poison_many is None:
        results = [attack.poison(context) for context in given]
    else:
        results = poison_many(given)
    return [as_poisoned(result, attack, context) for context, result in zip(contexts, results, strict=True)]


def as_poisoned(result: Any, attack: Any, context: AttackContext) -> Poisoned:
    """Check the `result` that an `attack` returned for a `context`, and make the whole training set of it."""
    name = type(attack).__name__
    if isinstance(result, tuple) and len(result) == 2:
        return context.added(*result)
    if not isinstance(result, Poisoned):
        raise InputError(f"{name}.poison must return (x, y), not a {type(result).__name__}.")
    # The half row allows for a count of poison rows that was rounded up.
    if len(result.poison) > round(context.rate * len(result) + 0.5):
        raise InputError(f"{name}.poison gave more poison than the rate of {context.rate:g}.")
    return result
