"""Turns a scikit-learn or PyOD outlier detector into one of ours. Neither library is imported here."""

import copy
import inspect
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.detectors.base import Detector
from netanom.network.routing import Routing

PROBE_BINS = 16
"""The training bins on which an estimator is tried, to see whether it scores each bin by itself."""

_INTERFACE = (
    "A detector has fit(loads, routing), score(loads) and, once fitted, threshold_; or it is a "
    "scikit-learn or PyOD outlier detector, such as sklearn.ensemble:IsolationForest."
)


def adapt(detector: Any) -> Detector:
    """A netanom detector as it is, or a scikit-learn or PyOD one (pipelines too) behind an `Adapted`.

    >>> from sklearn.ensemble import IsolationForest
    >>> adapt(IsolationForest(contamination=0.01))
    Adapted(IsolationForest(contamination=0.01))
    """
    if isinstance(detector, type):
        raise InputError(f"{detector.__name__} is a class. Pass an instance of it: {detector.__name__}().")
    if hasattr(detector, "get_params") and not _fits_with_routing(detector):
        last = _last_step(detector)
        if not _is_pyod(last) and not _inherits(last, "sklearn.base", "OutlierMixin"):
            raise InputError(f"{type(last).__name__} is an estimator, but no outlier detector. {_INTERFACE}")
        if not hasattr(type(last), "decision_function"):
            raise InputError(f"{type(last).__name__} has no decision_function, so it cannot score new bins.")
        return Adapted(detector)
    _require_method(detector, "fit", "loads", "routing")
    _require_method(detector, "score", "loads")
    return detector


class Adapted:
    """An outlier detector of another library, which flags the very bins that its own `predict` would.

    scikit-learn gives outliers low scores, so those are negated; PyOD's stand as they are. The estimator that
    was passed in is never changed. In the copy that is fitted, an unset `random_state` becomes 0 and
    `novelty` is switched on.

    Some estimators (PyOD's ECOD and COPOD) rank a bin among the others that are scored with it. That is a
    look ahead, and lets a flood that is tried in every bin hide itself. They are recognised by a probe and given a bin
    at a time. Those that cannot score a bin alone (COF, SOD, SOS, CD, LMDD) are refused.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __repr__(self) -> str:
        return f"Adapted({self.estimator!r})"

    def fit(self, loads: Floats, routing: Routing) -> "Adapted":
        """Fit a copy of the estimator to bins x links in Mbit/s. The routing is not used."""
        self.estimator_ = _prepared_copy(self.estimator)
        last = _last_step(self.estimator_)
        try:
            with _seeded(getattr(last, "random_state", 0)):
                self.estimator_.fit(loads.copy())
        except ValueError as error:
            raise InputError(f"{type(last).__name__} cannot be fitted: {error}") from error

        self.sign_ = -1.0
        self.threshold_ = 0.0
        if _is_pyod(last):
            self.sign_ = 1.0
            self.threshold_ = float(last.threshold_)

        try:
            with warnings.catch_warnings(action="ignore"):
                self.one_by_one_ = self._needs_single_bins(loads)
        except (ValueError, IndexError, ZeroDivisionError) as error:
            raise InputError(
                f"{type(last).__name__} cannot score a new bin by itself ({error}): it compares the bins of a batch "
                "with one another. Choose a detector that compares them with its training data, such as KNN or LOF."
            ) from error
        return self

    def score(self, loads: Floats) -> Floats:
        if self.one_by_one_:
            return self._score_singly(loads)
        return self._score_together(loads)

    def _needs_single_bins(self, loads: Floats) -> bool:
        """Whether a bin's score depends on the others in its call. An error, if a bin alone gets no real score."""
        evenly_spaced = np.linspace(0, len(loads) - 1, PROBE_BINS).astype(int)
        normal = loads[evenly_spaced]
        # Score some normal and some doubled bins in one call, and a few of them alone. Equal scores need no more care.
        probe = np.concatenate([normal, 2 * normal])
        few = np.arange(0, len(probe), PROBE_BINS // 2)
        together = self._score_together(probe)
        alone = self._score_singly(probe[few])
        normal_range = np.ptp(together[:PROBE_BINS])
        if np.allclose(alone, together[few], rtol=1e-6, atol=1e-4 * normal_range):
            return False
        if not np.isfinite(alone).all() or np.ptp(alone) == 0:
            raise ValueError("it gives one score, or none, whatever the bin")
        return True

    def _score_singly(self, loads: Floats) -> Floats:
        return np.concatenate([self._score_together(row[None]) for row in loads])

    def _score_together(self, loads: Floats) -> Floats:
        scores = self.estimator_.decision_function(loads.copy())
        return self.sign_ * np.asarray(scores, dtype=float).ravel()


def _prepared_copy(estimator: Any) -> Any:
    """A copy that gives the same model each time, can score new bins, and prints nothing."""
    estimator = copy.deepcopy(estimator)
    changes: dict[str, Any] = {}
    for key, value in estimator.get_params().items():
        setting = key.rpartition("__")[2]  # In a pipeline, the key begins with the step's name.
        if setting == "random_state" and value is None:
            changes[key] = 0
        elif setting == "novelty":
            changes[key] = True
        elif key == "verbose" and value == 1 and _is_pyod(_last_step(estimator)):
            changes[key] = 0  # PyOD's default would draw a progress bar for each of thousands of fits.
    estimator.set_params(**changes)
    return estimator


@contextmanager
def _seeded(seed: Any) -> Iterator[None]:
    """Seed the global generators for a while. PyOD's neural detectors use them, and seed them only in __init__."""
    if not isinstance(seed, int):
        seed = 0
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch = sys.modules.get("torch")
        if torch:
            restore.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        yield


def _fits_with_routing(detector: Any) -> bool:
    fit = getattr(detector, "fit", None)
    return callable(fit) and "routing" in inspect.signature(fit).parameters


def _require_method(detector: Any, name: str, *arguments: str) -> None:
    """Refuse a detector whose method cannot be called with these arguments, and with `times` if it takes that."""
    try:
        signature = inspect.signature(getattr(detector, name))
        keywords = {"times": None} if "times" in signature.parameters else {}
        signature.bind(*arguments, **keywords)
    except (AttributeError, TypeError):
        call = f"{name}(self, {', '.join(arguments)})"
        raise InputError(f"{type(detector).__name__} has no method {call}. {_INTERFACE}") from None


def _last_step(estimator: Any) -> Any:
    """The end of a pipeline, or the estimator itself."""
    while hasattr(estimator, "named_steps"):
        _, estimator = estimator.steps[-1]
    return estimator


def _is_pyod(estimator: Any) -> bool:
    return _inherits(estimator, "pyod.models.base", "BaseDetector")


def _inherits(estimator: Any, module: str, name: str) -> bool:
    """`isinstance` by the name of the class, which saves importing its library."""
    return any(kind.__module__ == module and kind.__name__ == name for kind in type(estimator).__mro__)
