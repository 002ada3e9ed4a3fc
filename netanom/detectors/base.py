"""The interface of a detector, and functions that read its optional members.

The monitor calls `fit` on its training window and `score` on new bins. A *rejected* bin is one that the monitor keeps
out of training. The *nominal* routing is the one without any link failure.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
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
    - `calibrated(loads, alarm_rate, times)`: shares an alarm rate among several tests; see `multi_test`.
    - `combine(members, rank)`: takes a committee's vote itself; see `committee`.
    - `check_training(loads)`: raises `InputError` for loads that no chaff would make fit to learn from.
    - `fit_many(batch)` and `scorer(models, batch)`: closed forms for many targets at once; see `batch`.
    - `fits_afresh = True`, for an online detector whose `fit` keeps nothing of its earlier state. That saves trainings.
    """

    threshold_: float
    """A bin is flagged when its score is above this."""

    def fit(self, loads: Floats, routing: Routing) -> object:
        """Learn from training bins. The routing is the nominal one, also during a link failure."""

    def score(self, loads: Floats) -> Floats:
        """One value for each bin, higher being worse, with no look at later bins."""


def memory_of(detector: Detector) -> int:
    """How many earlier bins a score must be given. An online detector remembers them itself."""
    if is_online(detector):
        return 0
    return getattr(detector, "memory", 0)


def is_online(detector: Detector) -> bool:
    """Whether the detector goes on learning as it scores."""
    return bool(getattr(detector, "online", False))


def has_several_tests(detector: Detector) -> bool:
    """Whether the detector shares an alarm rate among tests of its own."""
    return callable(getattr(detector, "calibrated", None))


def call_with_times(method: Callable[..., Any], *arguments: Any, times: Floats | None) -> Any:
    """Call a detector's method, and return its result.

    Args:
        method: The bound method.
        arguments: Its positional arguments.
        times: Each bin's start in seconds. They are passed only if the method has that parameter.
    """
    function = getattr(method, "__func__", method)  # All models of a class share it, so the cache holds no model.
    try:
        if times is not None and _takes_times(function):
            return method(*arguments, times=times)
        return method(*arguments)
    except SystemExit:
        raise InputError(f"{method.__qualname__} called sys.exit. Let it return, or raise an error.") from None


@cache
def _takes_times(function: Callable[..., Any]) -> bool:
    return "times" in inspect.signature(function).parameters
