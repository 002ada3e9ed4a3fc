"""Turns a scikit-learn or PyOD outlier detector into one of ours. Neither library is imported here."""

import copy
import inspect
import random
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.detectors.base import Detector
from netanom.network.routing import Routing

_PROBED_BINS = 16
_WANTED = (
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
    name, last = type(detector).__name__, _last_step(detector)
    if hasattr(detector, "get_params") and "routing" not in _parameters(getattr(detector, "fit", None)):
        if not _is_pyod(last) and not _inherits(last, "sklearn.base", "OutlierMixin"):
            raise InputError(f"{type(last).__name__} is an estimator, but no outlier detector. {_WANTED}")
        if not hasattr(type(last), "decision_function"):
            raise InputError(f"{type(last).__name__} has no decision_function, so it cannot score new bins.")
        return Adapted(detector)
    for method, arguments in (("fit", ("loads", "routing")), ("score", ("loads",))):
        try:
            signature = inspect.signature(getattr(detector, method))
            signature.bind(*arguments, **dict.fromkeys({"times"} & signature.parameters.keys()))
        except (AttributeError, TypeError):
            raise InputError(f"{name} has no method {method}(self, {', '.join(arguments)}). {_WANTED}") from None
    return detector


class Adapted:
    """An outlier detector of another library, which flags the very bins that its own `predict` would.

    scikit-learn gives outliers low scores, so those are negated; PyOD's stand as they are. The estimator that
    was passed in is never changed. In the copy that is fitted, an unset `random_state` becomes 0 and
    `novelty` is switched on.

    Some estimators (PyOD's ECOD and COPOD) rank a bin among the others that are scored with it. That is a
    look ahead, and lets a DoS that is tried in every bin hide itself. They are found out and given a bin at a
    time. Those that cannot score a bin alone (COF, SOD, SOS, CD, LMDD) are refused.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __repr__(self) -> str:
        return f"Adapted({self.estimator!r})"

    def fit(self, loads: Floats, routing: Routing) -> "Adapted":
        self.estimator_ = copy.deepcopy(self.estimator)
        last = _last_step(self.estimator_)
        settings = self.estimator_.get_params()
        unset = {key: 0 for key, value in settings.items() if _is_named(key, "random_state") and value is None}
        self.estimator_.set_params(**unset, **{key: True for key in settings if _is_named(key, "novelty")})
        if _is_pyod(last) and settings.get("verbose") == 1:  # A progress bar for each of thousands of fits.
            self.estimator_.set_params(verbose=0)
        try:
            with _seeded(getattr(last, "random_state", 0)):
                self.estimator_.fit(loads.copy())
        except ValueError as error:
            raise InputError(f"{type(last).__name__} cannot be fitted: {error}") from error
        self.sign_ = 1.0 if _is_pyod(last) else -1.0
        self.threshold_ = float(last.threshold_) if _is_pyod(last) else 0.0
        try:
            with warnings.catch_warnings(action="ignore"):
                self.one_by_one_ = self._needs_single_bins(loads)
        except (ValueError, IndexError, ZeroDivisionError) as error:
            raise InputError(
                f"{type(last).__name__} cannot score a new bin by itself ({error}): it compares the bins of a batch "
                "with one another. Choose a detector that compares them with its training data, such as KNN or LOF."
            ) from error
        return self

    def _needs_single_bins(self, loads: Floats) -> bool:
        """Whether a bin's score depends on the others in its batch. An error, if a bin alone gets no real score."""
        probe = loads[np.linspace(0, len(loads) - 1, _PROBED_BINS).astype(int)]
        batch, step = np.r_[probe, 2 * probe], _PROBED_BINS // 2
        together = self._decide(batch)
        alone = np.concatenate([self._decide(row[None]) for row in batch[::step]])
        if np.allclose(alone, together[::step], rtol=1e-6, atol=1e-4 * np.ptp(together[:_PROBED_BINS])):
            return False
        if not np.isfinite(alone).all() or not np.ptp(alone):
            raise ValueError("it gives one score, or none, whatever the bin")
        return True

    def score(self, loads: Floats) -> Floats:
        if self.one_by_one_:
            return np.concatenate([self._decide(row[None]) for row in loads])
        return self._decide(loads)

    def _decide(self, loads: Floats) -> Floats:
        return self.sign_ * np.asarray(self.estimator_.decision_function(loads.copy()), dtype=float).ravel()


@contextmanager
def _seeded(seed: Any) -> Iterator[None]:
    """Seed the global generators for a while. PyOD's neural detectors use them, and seed them only in __init__."""
    seed = seed if isinstance(seed, int) else 0
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]) if torch else nullcontext():
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch:
            torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


def _last_step(estimator: Any) -> Any:
    """The end of a pipeline, or the estimator itself."""
    while hasattr(estimator, "named_steps"):
        estimator = estimator.steps[-1][1]
    return estimator


def _is_named(key: str, setting: str) -> bool:
    return key.rpartition("__")[2] == setting


def _parameters(method: Any) -> Collection[str]:
    return inspect.signature(method).parameters if callable(method) else ()


def _is_pyod(estimator: Any) -> bool:
    return _inherits(estimator, "pyod.models.base", "BaseDetector")


def _inherits(estimator: Any, module: str, name: str) -> bool:
    return any((kind.__module__, kind.__name__) == (module, name) for kind in type(estimator).__mro__)
