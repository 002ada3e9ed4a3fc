"""Label poisoning: datasets, nets, attacks and defences.

`data/` splits a dataset into training, validation and test rows. An attack in `attacks/` adds *poison* to the training
rows: rows that are mislabelled, or made up, to mislead a classifier. A defence in `defences/` flags the rows that it
suspects. A *net*, which is a neural classifier from `models/`, trains on the rest. In this package "the paper" is
Müller, Roschmann and Böttinger (2020), unless a file cites another.

This file holds only names and defaults, so that a scenario can be read without torch. The public classes and functions
are imported on first use.
"""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any

from netanom.core.errors import InputError, suggest
from netanom.core.extras import require

PAPER_DATASETS = (
    "breast_cancer",
    "fashion_mnist_156",
    "fashion_mnist_17",
    "mnist_156",
    "mnist_17",
    "points",
    "spambase",
)
DATASETS = (*PAPER_DATASETS, "nsl_kdd")
ATTACKS = {
    "none": "netanom.labels.attacks.flip:NoAttack",
    "flip": "netanom.labels.attacks.flip:Flip",
    "targeted": "netanom.labels.attacks.flip:Targeted",
    "back-gradient": "netanom.labels.attacks.back_gradient:BackGradient",
    "stealthy": "netanom.labels.attacks.back_gradient:Stealthy",
    "cluster": "netanom.labels.attacks.cluster:Cluster",
}
DEFENCES = {
    "none": "netanom.labels.defences.by_name:NoDefence",
    "knee": "netanom.labels.defences.knee:Knee",
    "knn": "netanom.labels.defences.baselines:KNN",
    "l2": "netanom.labels.defences.baselines:L2",
    "lof": "netanom.labels.defences.baselines:LOF",
    "cross-check": "netanom.labels.defences.cross_check:CrossCheck",
}
DEFAULT_DEFENCE = "cross-check"

# The defaults of `back_gradient`, which says what they mean. The paper gives none; these were chosen on its datasets.
STEPS = 20
UNROLL = 200
STEP_SIZE = 0.05
LIKELIHOOD = 0.5

_EXPORTS = {
    "Dataset": "data.dataset",
    "load_dataset": "data.built_in",
    "read_labelled": "data.table",
    "Rows": "data.rows",
    "Split": "data.rows",
    "Poisoned": "data.rows",
    "AttackContext": "attacks.base",
    "poison": "attacks.by_name",
    "flip": "attacks.flip",
    "Targeted": "attacks.flip",
    "Knee": "defences.knee",
    "Verdict": "defences.verdict",
    "UndecidedGroup": "defences.verdict",
    "defend": "defences.by_name",
}
_TORCH_EXPORTS = {
    "MLP": "models.mlp",
    "TorchNet": "models.torch_net",
    "cnn": "models.torch_net",
    "back_gradient": "attacks.back_gradient",
    "Cluster": "attacks.cluster",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use."""
    if name in _TORCH_EXPORTS:
        require("torch", name)
    module = (_EXPORTS | _TORCH_EXPORTS).get(name)
    if module is None:
        raise AttributeError(f"module 'netanom.labels' has no attribute '{name}'")
    return getattr(import_module(f"netanom.labels.{module}"), name)


def known_name(name: str, known: Collection[str], kind: str) -> str:
    """The entry of `known` that `name` spells, whatever its letter case, hyphens and underscores.

    Args:
        name: As the user typed it.
        known: The valid names.
        kind: What they are, such as "defence", for the message if none fits.

    >>> known_name("Cross_Check", DEFENCES, "defence")
    'cross-check'
    """
    for entry in known:
        if entry.replace("-", "_") == str(name).strip().casefold().replace("-", "_"):
            return entry
    raise InputError(f'There is no {kind} called "{name}". {suggest(str(name), known)}')


def plugin_name(choice: Any, built_in: Mapping[str, str], kind: str) -> Any:
    """A built-in name in its usual spelling. "my_file.py:MyClass", a class or an object is returned as it is."""
    if isinstance(choice, str) and ":" not in choice:
        return known_name(choice, built_in, kind)
    return choice


def make_plugin(choice: Any, built_in: Mapping[str, str], kind: str, method: str) -> Any:
    """Make an attack or a defence.

    Args:
        choice: A built-in name, "my_file.py:MyClass", a class or an object.
        built_in: `ATTACKS` or `DEFENCES`.
        kind: "attack" or "defence", for messages.
        method: The method that it must have.

    Returns:
        The object, or an instance of the class with its default settings.
    """
    from netanom.core.plugins import load_class

    plugin = choice
    if isinstance(choice, str):
        plugin = load_class(plugin_name(choice, built_in, kind), built_in)
    if not callable(getattr(plugin, method, None)):
        name = getattr(plugin, "__name__", type(plugin).__name__)
        raise InputError(f"{name} is no label {kind}: it must be a class with a method `{method}`.")
    if not isinstance(plugin, type):
        return plugin
    try:
        return plugin()
    except TypeError as error:
        raise InputError(f"{plugin.__name__} needs settings, so pass an instance of it: {error}") from error
