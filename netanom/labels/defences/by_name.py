"""Runs any defence, built in or a user's, and checks what it returns.

A defence is an object with a method `flag(x, y)` that returns a `Verdict`, or True for each row to drop. It gets
more by naming further parameters:

- `classes`, the number of classes, and `seed`;
- `model`, the classifier that the user gave it to train, or None;
- `victim`, the net under attack in a scenario, or None;
- `trusted`, `Rows` that are known to be clean;
- `categorical`, True at each column that holds codes of categories, or None. A defence with this parameter gets a
  table's columns as they are. Any other gets standardised, one-hot features.
"""

import copy
import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netanom.core.arguments import checked
from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.plugins import is_built_in
from netanom.labels import DEFAULT_DEFENCE, DEFENCES, make_plugin
from netanom.labels.data.features import MAX_CATEGORIES
from netanom.labels.data.rows import Poisoned, Rows, Split, encode
from netanom.labels.defences.verdict import Verdict


class NoDefence:
    """Flags nothing."""

    def flag(self, x: Floats, y: Ints) -> Verdict:
        return Verdict(np.zeros(len(y)), 0.0)


@checked
def defend(
    x: ArrayLike,
    y: ArrayLike,
    defence: Any = DEFAULT_DEFENCE,
    *,
    model: Any = None,
    trusted: tuple[ArrayLike, ArrayLike] | list[ArrayLike] | None = None,
    categorical: ArrayLike | None = None,
    seed: int = 0,
) -> Verdict:
    """Look for bad labels. A defence sees nothing but these arguments.

    Args:
        x: Features (rows, features), or a stack of images. All but `cross-check` expect them on a common scale.
        y: A label for each row, which may be text.
        defence: One of `DEFENCES`, "my_file.py:MyDefence", a class or an object.
        model: For `knee` and `cross-check`: a `Net`, a `torch.nn.Module` or a scikit-learn classifier. Only
            copies of it are trained.
        trusted: For `l2` and `lof`: features and labels known to be clean.
        categorical: For `cross-check`: True at each column of `x` that holds codes of categories, from 0 to 254.
        seed: Seeds the defence's samples, folds and initial weights.

    Returns:
        The verdict, whose suggestions are labels as in `y`.

    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(60, 2)) + np.repeat([[0], [6]], 30, axis=0)
    >>> y = np.repeat(["ham", "spam"], 30)
    >>> y[[3, 7]] = "spam"
    >>> verdict = defend(x, y)
    >>> np.flatnonzero(verdict.mask), verdict.suggested[verdict.mask].tolist()
    (array([3, 7]), ['ham', 'ham'])
    """
    name = defence if isinstance(defence, str) else "This defence"
    plugin = make_defence(defence)
    check_model(plugin, name, model)
    if trusted is None and takes(plugin, "trusted"):
        raise InputError(f"{name} needs trusted rows, as trusted=(x, y).")
    if trusted is not None and not takes(plugin, "trusted"):
        raise InputError(f"{name} takes no trusted rows.")
    if categorical is not None and not takes_columns(plugin, model):
        raise InputError(f"Only cross-check without a model takes categories. One-hot encode them for {name}.")

    rows, labels = encode(x, y)
    verdict = run_defence(
        plugin,
        rows,
        len(labels),
        seed,
        model=model,
        trusted=None if trusted is None else _trusted_rows(encode(*trusted), rows, labels),
        categorical=None if categorical is None else _categorical_columns(categorical, rows),
    )
    return _with_labels(verdict, labels)


def make_defence(choice: Any) -> Any:
    """The defence behind a built-in name, "my_file.py:MyDefence", a class or an object."""
    return make_plugin(choice, DEFENCES, "defence", "flag")


def takes(defence: Any, parameter: str) -> bool:
    """Whether a defence's `flag` has this parameter."""
    return parameter in inspect.signature(defence.flag).parameters


def takes_columns(defence: Any, model: Any) -> bool:
    """Whether a defence gets a table's own columns. A user's `model` needs scaled, one-hot features instead."""
    return model is None and takes(defence, "categorical")


def check_model(defence: Any, name: str, model: Any) -> None:
    """Refuse a `model` for a `defence` that would not train it. `name` stands for the defence in the message."""
    if model is not None and not takes(defence, "model"):
        raise InputError(f"{name} trains no model. Leave the model out, or use knee or cross-check.")


def defend_split(defence: Any, rows: Poisoned, split: Split, model: Any = None, victim: Any = None) -> Verdict:
    """A defence's verdict in a scenario. If it asks for trusted rows, it gets as many as there are clean training rows.

    Args:
        defence: The defence.
        rows: The poisoned training set.
        split: The split that it was made from.
        model: The classifier that the user gave the defence to train.
        victim: The net under attack.
    """
    trusted = rows.spare[: len(split.train)]
    categorical = None
    if split.columns.categories and takes_columns(defence, model):
        rows = replace(rows, x=split.to_columns(rows.x))
        trusted = replace(trusted, x=split.to_columns(trusted.x))
        categorical = split.columns.categorical
    return run_defence(
        defence, rows, split.classes, split.seed, model=model, victim=victim, trusted=trusted, categorical=categorical
    )


def run_defence(
    defence: Any,
    rows: Rows,
    classes: int,
    seed: int,
    *,
    model: Any = None,
    victim: Any = None,
    trusted: Rows | None = None,
    categorical: Bools | None = None,
) -> Verdict:
    """Call `flag` with those arguments that it names, as the top of this file lists them, and check what it returns."""
    if not is_built_in(defence):  # A user's defence must not change the rows that others see.
        rows = copy.deepcopy(rows)
        trusted = copy.deepcopy(trusted)
    offered = {
        "classes": classes,
        "seed": seed,
        "model": model,
        "victim": victim,
        "trusted": trusted,
        "categorical": categorical,
    }
    arguments = {name: value for name, value in offered.items() if takes(defence, name)}
    result = defence.flag(rows.x, rows.y, **arguments)
    if not isinstance(result, Verdict) and np.asarray(result).dtype == bool:
        result = Verdict(np.asarray(result, float), cut=0.5)
    if not _is_valid(result, len(rows)):
        raise InputError(
            f"{type(defence).__name__}.flag must return True or False for each of the {len(rows):,} rows, or a "
            "Verdict with a score for each and a cut, none of them NaN."
        )
    return replace(result, scores=np.asarray(result.scores))


def _is_valid(result: Any, rows: int) -> bool:
    """Whether a defence gave a `Verdict` with a score for each of the `rows` and a cut, none of them NaN."""
    if not isinstance(result, Verdict) or np.shape(result.scores) != (rows,):
        return False
    return not (np.isnan(result.scores).any() or np.isnan(result.cut))


def _trusted_rows(encoded: tuple[Rows, np.ndarray], rows: Rows, labels: np.ndarray) -> Rows:
    """The trusted rows, as `encode` gave them, under the class numbers of `labels`. An unknown label becomes -1."""
    trusted, trusted_labels = encoded
    if trusted.x.shape[1] != rows.x.shape[1]:
        raise InputError(f"The trusted rows have {trusted.x.shape[1]} features, but x has {rows.x.shape[1]}.")
    class_numbers = pd.Index(labels).get_indexer(pd.Index(trusted_labels))
    return Rows(trusted.x, class_numbers[trusted.y])


def _categorical_columns(categorical: ArrayLike, rows: Rows) -> Bools:
    """The user's mask of the columns of categories, checked."""
    mask = np.asarray(categorical, bool)
    if mask.shape != rows.x.shape[1:]:
        raise InputError(f"categorical has shape {mask.shape}. Give True or False for each column of x.")
    if not np.isin(rows.x[:, mask], np.arange(MAX_CATEGORIES + 1)).all():
        raise InputError(f"A categorical column of x must hold whole numbers from 0 to {MAX_CATEGORIES}. Number them.")
    return mask


def _with_labels(verdict: Verdict, labels: np.ndarray) -> Verdict:
    """The verdict with the user's labels in place of class numbers."""
    earlier = tuple(_with_labels(before, labels) for before in verdict.earlier)
    suggested = None if verdict.suggested is None else labels[verdict.suggested]
    return replace(verdict, suggested=suggested, earlier=earlier)
