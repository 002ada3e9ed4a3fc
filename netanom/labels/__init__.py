"""Label poisoning: datasets, nets, attacks and defences. Names load on first use, and torch with them."""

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
    "targeted": "netanom.labels.attacks.targeted:Targeted",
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

# The defaults of the attacks that use gradients, here so that the scenario's schema can be read without torch.
STEPS, UNROLL, STEP_SIZE, LIKELIHOOD = 20, 200, 0.05, 0.5

_EXPORTS = {
    "Dataset": "data.datasets",
    "load_dataset": "data.datasets",
    "read_labelled": "data.table",
    "Rows": "data.rows",
    "Split": "data.rows",
    "Poisoned": "data.rows",
    "AttackContext": "attacks.base",
    "poison": "attacks.by_name",
    "flip": "attacks.flip",
    "Targeted": "attacks.targeted",
    "Verdict": "defences.verdict",
    "UndecidedGroup": "defences.verdict",
    "defend": "defences.by_name",
}
_TORCH_EXPORTS = {
    "MLP": "models.mlp",
    "TorchNet": "models.modules",
    "cnn": "models.modules",
    "back_gradient": "attacks.back_gradient",
    "Cluster": "attacks.cluster",
}


def __getattr__(name: str) -> Any:
    if name in _TORCH_EXPORTS:
        require_torch(name)
    elif name not in _EXPORTS:
        raise AttributeError(f"module 'netanom.labels' has no attribute '{name}'")
    return getattr(import_module(f"netanom.labels.{(_EXPORTS | _TORCH_EXPORTS)[name]}"), name)


def require_torch(job: str) -> None:
    """Say what to install if torch, which `job` needs, is missing."""
    require("torch", job)


def known_name(name: str, known: Collection[str], kind: str) -> str:
    """The entry of `known` that `name` spells, whatever its letter case, hyphens and underscores.

    >>> known_name("Cross_Check", DEFENCES, "defence")
    'cross-check'
    """
    for entry in known:
        if entry.replace("-", "_") == str(name).strip().casefold().replace("-", "_"):
            return entry
    raise InputError(f'There is no {kind} called "{name}". {suggest(str(name), known)}')


def plugin_name(choice: Any, built_in: Mapping[str, str], kind: str) -> Any:
    """A built-in name in its usual spelling. "my_file.py:MyClass", a class or an object is returned as it is."""
    return known_name(choice, built_in, kind) if isinstance(choice, str) and ":" not in choice else choice


def make_plugin(choice: Any, built_in: Mapping[str, str], kind: str, method: str) -> Any:
    """The attack or defence that a name, a class or an object stands for. It must have this `method`."""
    from netanom.core.plugins import load_class

    plugin = load_class(plugin_name(choice, built_in, kind), built_in) if isinstance(choice, str) else choice
    if not callable(getattr(plugin, method, None)):
        name = getattr(plugin, "__name__", type(plugin).__name__)
        raise InputError(f"{name} is no label {kind}: it must be a class with a method `{method}`.")
    try:
        return plugin() if isinstance(plugin, type) else plugin
    except TypeError as error:
        raise InputError(f"{plugin.__name__} needs settings, so pass an instance of it: {error}") from error
