"""Label poisoning: datasets, nets, attacks and defences. Names load on first use, and torch with them."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from netanom.core.errors import InputError, suggest

DATASETS = ("breast_cancer", "fashion_mnist_156", "fashion_mnist_17", "mnist_156", "mnist_17", "points", "spambase")
ATTACKS = ("none", "flip", "back-gradient", "stealthy")
DEFENCES = ("none", "knee", "knn", "l2", "lof", "cross-check")

# The defaults of the back-gradient attack, here so that a scenario can be checked without torch.
STEPS, UNROLL, STEP_SIZE = 20, 200, 0.05

_EXPORTS = {
    "Dataset": "data.datasets",
    "load_dataset": "data.datasets",
    "read_labelled": "data.table",
    "Rows": "data.rows",
    "Split": "data.rows",
    "Poisoned": "data.rows",
    "MLP": "models.mlp",
    "TorchNet": "models.modules",
    "cnn": "models.modules",
    "flip": "attacks.flip",
    "back_gradient": "attacks.back_gradient",
    "Verdict": "defences.verdict",
    "defend": "defences.by_name",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'netanom.labels' has no attribute '{name}'")
    if _EXPORTS[name] in ("models.mlp", "models.modules", "attacks.back_gradient"):
        require_extra(name)
    return getattr(import_module(f"netanom.labels.{_EXPORTS[name]}"), name)


def require_extra(job: str) -> None:
    """Say what to install if `job` cannot run for want of torch or scikit-learn."""
    if missing := [name for name in ("torch", "sklearn") if find_spec(name) is None]:
        raise InputError(
            f"{job} needs the labels extra, and {missing[0]} is not installed. "
            'In a clone of netanom, run: pip install ".[labels]"'
        )


def known_name(name: str, known: Sequence[str], kind: str) -> str:
    """The entry of `known` that `name` spells, whatever its letter case, hyphens and underscores.

    >>> known_name("Cross_Check", DEFENCES, "defence")
    'cross-check'
    """
    for entry in known:
        if entry.replace("-", "_") == str(name).strip().casefold().replace("-", "_"):
            return entry
    raise InputError(f'There is no {kind} called "{name}". {suggest(str(name), known)}')
