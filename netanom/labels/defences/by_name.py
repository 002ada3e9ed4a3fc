"""Any defence by name, on plain arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netanom.core.errors import InputError
from netanom.labels import DEFENCES, known_name, require_extra
from netanom.labels.data.rows import Rows, encode
from netanom.labels.defences.cross_check import cross_check
from netanom.labels.defences.knee import knee
from netanom.labels.defences.verdict import Verdict

NEED_TRUSTED = ("l2", "lof")
TAKE_MODEL = ("knee", "cross-check")


def defend(
    x: ArrayLike,
    y: ArrayLike,
    defence: str = "cross-check",
    *,
    model: Any = None,
    trusted: tuple[ArrayLike, ArrayLike] | None = None,
    seed: int = 0,
) -> Verdict:
    """Judge the rows `x` with labels `y`, which may be text. A defence sees nothing else but its arguments.

    Args:
        defence: One of `DEFENCES`. All but `cross-check` expect features on a common scale.
        model: For `knee` and `cross-check`: a `Net`, a `torch.nn.Module` or a scikit-learn classifier. Only
            copies of it are trained.
        trusted: For `l2` and `lof`: features and labels known to be clean.

    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(60, 2)) + np.repeat([[0], [6]], 30, axis=0), np.repeat(["ham", "spam"], 30)
    >>> y[[3, 7]] = "spam"
    >>> verdict = defend(x, y)
    >>> np.flatnonzero(verdict.mask), verdict.suggested[verdict.mask].tolist()
    (array([3, 7]), ['ham', 'ham'])
    """
    defence = known_name(defence, DEFENCES, "defence")
    if model is not None and defence not in TAKE_MODEL:
        raise InputError(f"{defence} trains no model. Leave the model out, or use knee or cross-check.")
    if (trusted is None) == (defence in NEED_TRUSTED):
        raise InputError("l2 and lof need trusted rows, as trusted=(x, y), and no other defence takes them.")
    rows, names = encode(x, y)
    if defence == "none":
        return Verdict(np.zeros(len(rows)), 0.0)
    if defence != "cross-check":
        require_extra(f"The {defence} defence")
    if defence in TAKE_MODEL:
        return _named((knee if defence == "knee" else cross_check)(rows.x, rows.y, len(names), model, seed), names)

    from netanom.labels.defences.baselines import knn, l2, lof

    if trusted is None:
        return _named(knn(rows.x, rows.y, len(names)), names)
    known, their_names = encode(*trusted)
    if known.x.shape[1] != rows.x.shape[1]:
        raise InputError(f"The trusted rows have {known.x.shape[1]} features, but x has {rows.x.shape[1]}.")
    places = {name: place for place, name in enumerate(names.tolist())}
    known = Rows(known.x, np.array([places.get(name, -1) for name in their_names.tolist()])[known.y])
    return (l2 if defence == "l2" else lof)(rows.x, rows.y, known)


def _named(verdict: Verdict, names: np.ndarray) -> Verdict:
    """The verdict with the user's labels in place of class numbers."""
    earlier = tuple(_named(before, names) for before in verdict.earlier)
    return replace(verdict, suggested=names[verdict.suggested], earlier=earlier)
