"""Any defence, built in or a user's, on plain arrays.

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
from numpy.typing import ArrayLike

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.plugins import is_built_in
from netanom.labels import DEFAULT_DEFENCE, DEFENCES, make_plugin
from netanom.labels.data.rows import Poisoned, Rows, Split, encode
from netanom.labels.defences.verdict import Verdict


class NoDefence:
    """Flags nothing."""

    def flag(self, x: Floats, y: Ints) -> Verdict:
        return Verdict(np.zeros(len(y)), 0.0)


def make_defence(choice: Any) -> Any:
    """The defence behind a built-in name, "my_file.py:MyDefence", a class or an object."""
    return make_plugin(choice, DEFENCES, "defence", "flag")


def takes(defence: Any, parameter: str) -> bool:
    """Whether a defence's `flag` has this parameter."""
    return parameter in inspect.signature(defence.flag).parameters


def defend(
    x: ArrayLike,
    y: ArrayLike,
    defence: Any = DEFAULT_DEFENCE,
    *,
    model: Any = None,
    trusted: tuple[ArrayLike, ArrayLike] | None = None,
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
        seed: Seeds the defence's samples, folds and starting weights.

    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(60, 2)) + np.repeat([[0], [6]], 30, axis=0), np.repeat(["ham", "spam"], 30)
    >>> y[[3, 7]] = "spam"
    >>> verdict = defend(x, y)
    >>> np.flatnonzero(verdict.mask), verdict.suggested[verdict.mask].tolist()
    (array([3, 7]), ['ham', 'ham'])
    """
    name, defence = defence if isinstance(defence, str) else "This defence", make_defence(defence)
    if model is not None and not takes(defence, "model"):
        raise InputError(f"{name} trains no model. Leave the model out, or use knee or cross-check.")
    if (trusted is None) == takes(defence, "trusted"):
        raise InputError(f"{name} {'needs' if trusted is None else 'takes no'} trusted rows, as trusted=(x, y).")
    if categorical is not None and (model is not None or not takes(defence, "categorical")):
        raise InputError(f"{name}{' with a model' * (model is not None)} takes no categories. One-hot encode them.")
    rows, labels = encode(x, y)
    categorical = None if categorical is None else np.asarray(categorical, bool)
    if categorical is not None and np.shape(categorical) != rows.x.shape[1:]:
        raise InputError(f"categorical has shape {np.shape(categorical)}. Give True or False for each column of x.")
    known = None if trusted is None else _trusted(trusted, rows, labels)
    verdict = run_defence(defence, rows, len(labels), seed, model=model, trusted=known, categorical=categorical)
    return _with_labels(verdict, labels)


def defend_split(defence: Any, rows: Poisoned, split: Split, model: Any = None, victim: Any = None) -> Verdict:
    """A defence's verdict in a scenario. If it asks for trusted rows, it gets one for each clean training row."""
    given = {"model": model, "victim": victim, "trusted": rows.spare[: len(split.train)]}
    if split.columns.categories and model is None and takes(defence, "categorical"):
        rows, given["categorical"] = replace(rows, x=split.to_columns(rows.x)), split.columns.categorical
        given["trusted"] = replace(given["trusted"], x=split.to_columns(given["trusted"].x))
    return run_defence(defence, rows, split.classes, split.seed, **given)


def run_defence(defence: Any, rows: Rows, classes: int, seed: int, **offered: Any) -> Verdict:
    """Call `flag` with the arguments that it names, and check what it returns."""
    offered = dict.fromkeys(["model", "victim", "categorical"]) | offered | {"classes": classes, "seed": seed}
    x, y = rows.x, rows.y
    if not is_built_in(defence):  # A user's defence must not change the rows that others see.
        x, y, offered["trusted"] = copy.deepcopy((x, y, offered.get("trusted")))
    found = defence.flag(x, y, **{key: value for key, value in offered.items() if takes(defence, key)})
    if not isinstance(found, Verdict) and np.asarray(found).dtype == bool:
        found = Verdict(np.asarray(found, float), 0.5)
    if not isinstance(found, Verdict) or np.shape(found.scores) != y.shape or _has_nan(found):
        raise InputError(
            f"{type(defence).__name__}.flag must return True or False for each of the {len(y):,} rows, or a "
            "Verdict with a score for each and a cut, none of them NaN."
        )
    return replace(found, scores=np.asarray(found.scores))


def _has_nan(verdict: Verdict) -> bool:
    return bool(np.isnan(verdict.scores).any() or np.isnan(verdict.cut))


def _trusted(trusted: tuple[ArrayLike, ArrayLike], rows: Rows, labels: np.ndarray) -> Rows:
    """The trusted rows under the class numbers of `labels`."""
    known, their_labels = encode(*trusted)
    if known.x.shape[1] != rows.x.shape[1]:
        raise InputError(f"The trusted rows have {known.x.shape[1]} features, but x has {rows.x.shape[1]}.")
    numbers = {label: number for number, label in enumerate(labels.tolist())}
    return Rows(known.x, np.array([numbers.get(label, -1) for label in their_labels.tolist()])[known.y])


def _with_labels(verdict: Verdict, labels: np.ndarray) -> Verdict:
    """The verdict with the user's labels in place of class numbers."""
    earlier = tuple(_with_labels(before, labels) for before in verdict.earlier)
    return replace(verdict, suggested=None if verdict.suggested is None else labels[verdict.suggested], earlier=earlier)
