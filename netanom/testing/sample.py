"""What the checks share: a small made-up network with its traffic, and ways to copy, compare and fail."""

import copy
import pickle
from dataclasses import replace
from functools import cache
from typing import Any

import cloudpickle
import networkx as nx
import numpy as np

from netanom.core.arrays import Floats
from netanom.core.units import DAY_SECONDS
from netanom.network.routing import Routing, route

BINS = 288
"""A day of five-minute bins."""

FLOW = 3
"""The flow under attack, which has two paths of equal cost."""

DOS = 600.0
"""In Mbit/s: about twice the mean link load, and far beyond the noise."""


class CheckFailed(Exception):
    """A plug-in failed a check. The message says how to fix it."""


def require(condition: object, message: str) -> None:
    """Fail the check with this message, unless the condition holds."""
    if not condition:
        raise CheckFailed(message)


def same(first: Any, second: Any) -> bool:
    """Whether two answers agree but for rounding, which may be that of single precision."""
    first = np.asarray(first, dtype=float)
    second = np.asarray(second, dtype=float)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-5, atol=1e-6 * scale, equal_nan=True)


def copied(subject: Any) -> Any:
    """A copy, such as the simulator makes for each target."""
    try:
        return copy.deepcopy(subject)
    except TypeError:
        return pickled(subject)  # This fails for the same cause, and says so.


def pickled(subject: Any) -> Any:
    """A copy that has travelled as it would to a worker."""
    try:
        return pickle.loads(cloudpickle.dumps(subject))
    except Exception as error:
        raise CheckFailed(
            f"it cannot be sent to a worker ({error}). Keep no open file, lock or generator in it."
        ) from error


def routing() -> Routing:
    """Six nodes in a ring: 24 links and 36 flows. The matrix is a new copy, in case a detector changes it."""
    return replace(_ring(), matrix=_ring().matrix.copy())


@cache
def _ring() -> Routing:
    return route(nx.cycle_graph("ABCDEF").to_directed())


def times(day: int, bins: int = BINS) -> Floats:
    """The starts of some bins in seconds, from the beginning of that day."""
    return DAY_SECONDS * day + 300.0 * np.arange(bins)


def loads(day: int) -> Floats:
    """That day's bins x links in Mbit/s, from flows of unequal size with a daily cycle and noise."""
    sizes = np.random.default_rng(0).lognormal(3.8, 0.5, len(routing().flows))
    cycle = 1 + 0.2 * np.sin(2 * np.pi * np.arange(BINS) / BINS)
    noise = np.random.default_rng([1, day]).lognormal(0, 0.08, (BINS, len(sizes)))
    flows = cycle[:, None] * sizes * noise
    return np.ascontiguousarray(flows @ routing().matrix.T)
