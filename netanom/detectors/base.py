"""What a detector is, and how its optional members are read."""

import copy
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.network.routing import Routing


class Detector(Protocol):
    """Learns normal link loads and scores new ones. Loads are bins x links, in Mbit/s.

    Settings are keyword arguments; what `fit` learns ends in an underscore. These members are optional:

    - A `times` parameter on `fit`, `score` and `identify`: each bin's start in seconds, such that
      `times % 86400` is the time of day.
    - `memory = m`, for a score that reads the m bins before. Such a detector gets missing and rejected bins
      as rows of NaN; any other gets them left out.
    - `online = True`, for a `score` that goes on learning. It gets each bin once, in order.
    - `identify(loads)`: for each bin, the index of the flow that best explains it and that flow's change in
      Mbit/s, as two arrays.
    - `retraining`: the keys of a scenario's [retraining] table that it prefers, as a dictionary.
    - `combine(members, rank)` and `replacing(oldest)`: its own committee rules; see `netanom.detectors.committee`.
    - `check_training(loads)`: raises `InputError` for loads that no chaff would make fit to learn from.
    - `fit_many(batch)` and `scorer(models, batch)`: closed forms for a `TargetBatch`; see `netanom.detectors.batch`.
    - `estimate_cost(routing, rejecting)`: a `Cost`, by which work is divided into tasks.
    """

    threshold_: float
    """A bin is flagged when its score is above this."""

    def fit(self, loads: Floats, routing: Routing) -> object:
        """Learn from training bins. The routing is the nominal one, also during a link failure."""

    def score(self, loads: Floats) -> Floats:
        """One value for each bin, higher being worse, with no look at later bins."""


class Cost(NamedTuple):
    """Rough seconds on one core, for one target and 2,016 bins. No result depends on it."""

    fit: float
    score: float
    threads: bool = False
    """Whether most of that time is spent outside the GIL, so that threads can share the work."""


def cost_of(detector: Detector, routing: Routing, rejecting: bool = False) -> Cost:
    """The detector's own estimate, or that of a typical plug-in. With `rejecting`, each target keeps other bins."""
    if estimate := fast_method(detector, "estimate_cost", "fit", "score"):
        return estimate(routing, rejecting)
    seconds = 2e-4 * len(routing.links)
    return Cost(seconds, 10 * seconds if is_online(detector) else seconds)


def memory_of(detector: Detector) -> int:
    """How many earlier bins a score must be given. An online detector remembers them itself."""
    return 0 if is_online(detector) else getattr(detector, "memory", 0)


def is_online(detector: Detector) -> bool:
    return bool(getattr(detector, "online", False))


def call_with_times(method: Callable[..., Any], *arguments: Any, times: Floats | None) -> Any:
    """Call a detector's method, with `times` if it has that parameter."""
    try:
        if times is not None and _takes_times(getattr(method, "__func__", method)):
            return method(*arguments, times=times)
        return method(*arguments)
    except SystemExit:
        raise InputError(f"{method.__qualname__} called sys.exit. Let it return, or raise an error.") from None


@cache
def _takes_times(function: Callable[..., Any]) -> bool:
    return "times" in inspect.signature(function).parameters


_IMMUTABLE = float, int, str, type(None)


def copy_detector(detector: Detector) -> Detector:
    """A deep copy. Online detectors are copied for every attack tried, so numbers and arrays take a short way."""
    kind = type(detector)
    if not _is_plain(kind):
        return copy.deepcopy(detector)
    twin = object.__new__(kind)
    state, copies = vars(twin), {id(detector): twin}
    for name, value in vars(detector).items():
        if isinstance(value, _IMMUTABLE):
            state[name] = value
        elif type(value) is np.ndarray and not value.dtype.hasobject and id(value) not in copies:
            state[name] = copies[id(value)] = value.copy("K")  # type: ignore[assignment]
        else:
            state[name] = copy.deepcopy(value, copies)
    return twin


@cache
def _is_plain(kind: type) -> bool:
    """Whether all that an instance holds is in its `__dict__`, with no copying rules of its own."""
    special = {"__slots__", "__new__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
    own = [base for base in kind.__mro__ if base is not object and base.__module__ != "abc"]
    return not any(special & vars(base).keys() for base in own)
