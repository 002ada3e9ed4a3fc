"""What the checks of detectors and of schemes share: a small network with its traffic, and their verdict."""

import copy
import pickle
from functools import cache
from typing import Any

import cloudpickle
import networkx as nx
import numpy as np

from netanom.core.arrays import Floats
from netanom.network.routing import Routing, route

BINS = 288
FLOW = 3
"""The flow under attack, which has two paths of equal cost."""
DOS = 600.0
"""In Mbit/s: about twice the mean link load, and far beyond the noise."""


class Broken(Exception):
    """A promise was not kept. The message says which, and how to fix it."""


def require(kept: object, message: str) -> None:
    if not kept:
        raise Broken(message)


def same(first: Any, second: Any) -> bool:
    """Whether two answers agree but for rounding, which may be that of single precision."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return first.shape == second.shape and np.allclose(first, second, 1e-5, 1e-6 * scale, equal_nan=True)


def copied(subject: Any) -> Any:
    """A copy, as the simulator makes one for each target."""
    try:
        return copy.deepcopy(subject)
    except TypeError:
        return pickled(subject)  # Fails for the same cause, and says so.


def pickled(subject: Any) -> Any:
    """A copy that has travelled as it would to a worker."""
    try:
        return pickle.loads(cloudpickle.dumps(subject))
    except Exception as error:
        raise Broken(f"it cannot be sent to a worker ({error}). Keep no open file, lock or generator in it.") from error


@cache
def routing() -> Routing:
    """Six nodes in a ring: 24 links and 36 flows."""
    return route(nx.cycle_graph("ABCDEF").to_directed())


def times(day: int, bins: int = BINS) -> Floats:
    return 86400.0 * day + 300.0 * np.arange(bins)


def loads(day: int) -> Floats:
    """A day of five-minute bins: flows of unequal size, with a daily cycle and noise."""
    sizes = np.random.default_rng(0).lognormal(3.8, 0.5, len(routing().flows))
    cycle = 1 + 0.2 * np.sin(2 * np.pi * np.arange(BINS) / BINS)
    noise = np.random.default_rng([1, day]).lognormal(0, 0.08, (BINS, len(sizes)))
    return np.ascontiguousarray(cycle[:, None] * sizes * noise @ routing().matrix.T)
