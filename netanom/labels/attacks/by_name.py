"""Any attack, built in or a user's, on splits of a dataset."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netanom.core.errors import InputError
from netanom.core.plugins import fast_method, is_built_in
from netanom.labels import ATTACKS, make_plugin
from netanom.labels.attacks.base import AttackContext
from netanom.labels.data.rows import Poisoned, Split
from netanom.labels.defences.by_name import defend_split, make_defence


def make_attack(choice: Any) -> Any:
    """The attack behind a built-in name, "my_file.py:MyAttack", a class or an object."""
    return make_plugin(choice, ATTACKS, "attack", "poison")


def poison(split: Split, attack: Any, rate: float = 0.1, *, model: Any = None, defence: Any = "none") -> Poisoned:
    """The training rows of a split after an attack.

    Args:
        split: From `Dataset.split`.
        attack: One of `ATTACKS`, "my_file.py:MyAttack", a class or an object.
        rate: The poison's share of the poisoned training set.
        model: The net under attack, as a `Net` or a `torch.nn.Module`; by default the one-layer net.
        defence: The defence that an adaptive attack is tuned against, named as for `defend`.

    >>> from netanom.labels import load_dataset
    >>> rows = poison(load_dataset("points").split(), "flip", rate=0.2)
    >>> len(rows), int(rows.mask.sum())
    (125, 25)
    """
    return run_attack(make_attack(attack), [attack_context(split, rate, model, make_defence(defence))])[0]


def attack_context(split: Split, rate: float, net: Any, defence: Any = None, classifier: Any = None) -> AttackContext:
    """The attacker's view of a split: no test rows, and the `defence`, with its `classifier`, to try out."""
    tried = None if defence is None else lambda rows: defend_split(defence, rows, split, classifier, net).mask
    return AttackContext(replace(split, test=split.test[:0]), rate, net, tried)


def run_attack(attack: Any, contexts: Sequence[AttackContext]) -> list[Poisoned]:
    """A poisoned set for each context. What the attack returns is checked."""
    if not getattr(attack, "adaptive", False):
        contexts = [replace(context, defence=None) for context in contexts]
    given = contexts
    if not is_built_in(attack):  # A user's attack must not change the rows that others see.
        given = [replace(context, split=copy.deepcopy(context.split)) for context in contexts]
    many = fast_method(attack, "poison_many", "poison")
    results = many(given) if many else [attack.poison(context) for context in given]
    for context, result in zip(contexts, results, strict=True):
        if isinstance(result, Poisoned) and len(result.poison) > round(context.rate * len(result) + 0.5):
            raise InputError(f"{type(attack).__name__}.poison gave more poison than the rate of {context.rate:g}.")
        if not (isinstance(result, Poisoned) or (isinstance(result, tuple) and len(result) == 2)):
            raise InputError(f"{type(attack).__name__}.poison must return (x, y), not a {type(result).__name__}.")
    return [
        result if isinstance(result, Poisoned) else context.added(*result)
        for context, result in zip(contexts, results, strict=True)
    ]
