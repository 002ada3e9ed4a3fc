"""Synthetic traffic where none was measured: means from demands or gravity, the rest from Abilene's flows."""

from functools import cache
from pathlib import Path

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.bundled import bundled
from netanom.core.errors import InputError, suggest
from netanom.core.words import simplified
from netanom.network.demands import Demands
from netanom.network.names import Names
from netanom.network.routing import Routing, end_nodes
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.model import Model

MEAN_LINK_LOAD = 250.0
"""Mbit/s, about Abilene's in 2004. Traffic that has no unit of its own is scaled to this."""
UTILISATION = 0.5
"""Such traffic is scaled down further where it would fill more than this share of a link."""


def bundled_model_file() -> Path:
    return bundled("traces") / "abilene-model.json"


@cache
def bundled_model() -> Model:
    """The model fitted to the first two weeks of Zhang's Abilene matrices."""
    return Model.read(bundled_model_file())


def seeded_trace(routing: Routing, bin_seconds: float, demands: Demands | None = None) -> Synthetic:
    """Weeks around `demands`; else the bundled model, where the nodes are Abilene's; else a gravity model."""
    model = bundled_model()
    own = _rows_by_name(model, routing)
    if demands:
        mean = _demand_means(demands, routing)
        mean = mean if demands.in_mbps else _scaled(mean, routing)
        origin = "a static demand matrix" + ("" if demands.in_mbps else " that has no unit, scaled to fit")
    elif own is not None:
        mean, origin = model.mean[own], ""
    else:
        mean, origin = _scaled(gravity(routing), routing), "a gravity model"
    like = _rows_by_size(model, mean) if own is None else own
    trace = Synthetic(model, routing, bin_seconds, mean=mean, like=like)
    trace.files = (bundled_model_file(),)
    trace.findings = (f"flow means from {origin}",) if origin else ()
    return trace


def gravity(routing: Routing) -> Floats:
    """Each flow in proportion to the masses of its two ends.

    A node's mass is the capacity of its links where all are known, else their number. Without a graph, all
    flows are equal.
    """
    if (graph := routing.graph) is None:
        return np.ones(len(routing.flows))
    known = all(capacity for _, _, capacity in graph.edges(data="capacity"))
    degrees = graph.degree(end_nodes(graph), weight="capacity" if known else None)
    mass = np.array([degree for _, degree in degrees], dtype=float)
    return np.outer(mass, mass).ravel()


def _scaled(mean: Floats, routing: Routing) -> Floats:
    loads = routing.matrix @ mean
    fullest = np.nan_to_num(loads / routing.capacity).max()
    return mean / max(loads.mean() / MEAN_LINK_LOAD, fullest / UTILISATION)


def _demand_means(demands: Demands, routing: Routing) -> Floats:
    nodes = Names(routing).nodes
    spelling = {node: nodes.find(node) for a, b, _ in demands for node in (a, b)}
    if strangers := [node for node, ours in spelling.items() if ours is None]:
        raise InputError(
            f'The demands name the node "{strangers[0]}", which network.topology lacks. '
            f"{suggest(strangers[0], sorted(nodes.names.keys() - {'*'}))}"
        )
    mean = np.zeros(len(routing.flows))
    for a, b, value in demands:
        if (flow := f"{spelling[a]}>{spelling[b]}") in routing.flow_index:
            mean[routing.flow_index[flow]] += value
    if not (routing.matrix @ mean).any():
        raise InputError("The demands put no traffic on any link. Give a demand matrix with values above zero.")
    return mean


def _rows_by_name(model: Model, routing: Routing) -> Ints | None:
    """The model's row for each flow, if the network is the model's own however it is spelt and ordered."""
    if len(routing.flows) > len(model.names):
        return None
    rows = {tuple(map(simplified, name.split(">"))): row for row, name in enumerate(model.names)}
    found = [rows.get(tuple(map(simplified, flow.split(">"))), -1) for flow in routing.flows]
    return None if -1 in found else np.array(found)


def _rows_by_size(model: Model, mean: Floats) -> Ints:
    """For each flow, a row of the model at the same rank by size, since small flows are the burstier ones."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(mean))  # Ties must not follow the nodes.
    rows = np.zeros(len(mean), dtype=int)
    ranks = (np.arange(len(shuffled)) + 0.5) / len(shuffled)
    rows[shuffled[np.argsort(mean[shuffled], kind="stable")]] = np.argsort(model.mean)[
        (ranks * len(model.mean)).astype(int)
    ]
    return rows
