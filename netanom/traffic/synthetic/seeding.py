"""Synthetic traffic where none was measured: means from demands or gravity, and the rest from Abilene's flows.

Each flow needs a mean and a behaviour (its cycles, noise and spikes). *Demands* are a given matrix of means. A *gravity
model* makes a flow's mean proportional to the product of the sizes of its two ends. The behaviour is borrowed from a
flow of the model that ships with netanom: the flow of the same name on Abilene, and otherwise one of like rank by size.
"""

from functools import cache
from pathlib import Path

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.bundled import bundled
from netanom.core.errors import InputError, suggest
from netanom.core.words import simplified
from netanom.network.demands import Demands
from netanom.network.ends import OUTSIDE, Ends
from netanom.network.names import Names
from netanom.network.routing import Routing, end_nodes
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.model import Model

MEAN_LINK_LOAD = 250.0
"""In Mbit/s, about Abilene's in 2004. Traffic that has no unit of its own is scaled to this."""

MAX_UTILISATION = 0.5
"""Such traffic is scaled down further where it would fill more than this share of a link. It is a round number."""


def bundled_model_file() -> Path:
    return bundled("traces") / "abilene-model.json"


@cache
def bundled_model() -> Model:
    """The model fitted to the first two weeks of Zhang's Abilene matrices."""
    return Model.read(bundled_model_file())


def seeded_trace(routing: Routing, bin_seconds: float, demands: Demands | None = None) -> Synthetic:
    """Synthetic weeks for a network without measured traffic.

    Args:
        routing: The network.
        bin_seconds: The length of a bin.
        demands: The flows' means. Without them, Abilene's flows keep the means of the bundled model, and those of any
            other network follow a gravity model.
    """
    model = bundled_model()
    abilene_rows = _rows_by_name(model, routing)
    findings: tuple[str, ...] = ()
    if demands and demands.in_mbps:
        mean = _demand_means(demands, routing)
        findings = ("flow means from a static demand matrix",)
    elif demands:
        mean = _scaled_to_fit(_demand_means(demands, routing), routing)
        findings = ("flow means from a static demand matrix that has no unit, scaled to fit",)
    elif abilene_rows is not None:
        mean = model.mean[abilene_rows]
    else:
        mean = _scaled_to_fit(gravity(routing), routing)
        findings = ("flow means from a gravity model",)

    model_rows = _rows_by_size(model, mean) if abilene_rows is None else abilene_rows
    trace = Synthetic(model, routing, bin_seconds, mean=mean, model_rows=model_rows)
    trace.files = (bundled_model_file(),)
    trace.findings = findings
    return trace


def gravity(routing: Routing) -> Floats:
    """A size for each flow, in proportion to the masses of its two ends.

    A node's mass is the capacity of its links where all capacities are known, and otherwise their number. Without a
    graph, all flows are equal.
    """
    graph = routing.graph
    if graph is None:
        return np.ones(len(routing.flows))
    all_known = all(capacity for _, _, capacity in graph.edges(data="capacity"))
    degrees = graph.degree(end_nodes(graph), weight="capacity" if all_known else None)
    masses = np.array([degree for _, degree in degrees], dtype=float)
    return np.outer(masses, masses).ravel()


def _scaled_to_fit(sizes: Floats, routing: Routing) -> Floats:
    """Flow means in Mbit/s, in the proportions of `sizes`, that meet `MEAN_LINK_LOAD` and `MAX_UTILISATION`."""
    loads = routing.matrix @ sizes
    highest_utilisation = np.nan_to_num(loads / routing.capacity).max()
    divisor = max(loads.mean() / MEAN_LINK_LOAD, highest_utilisation / MAX_UTILISATION)
    return sizes / divisor


def _demand_means(demands: Demands, routing: Routing) -> Floats:
    """Each flow's demand, whichever way the demands spell the nodes."""
    nodes = Names(routing).nodes

    @cache
    def spelt_as_in_topology(node: str) -> str:
        found = nodes.find(node)
        if found is None:
            choices = sorted(nodes.names.keys() - {OUTSIDE})
            raise InputError(
                f'The demands name the node "{node}", which network.topology lacks. {suggest(node, choices)}'
            )
        return found

    means = np.zeros(len(routing.flows))
    for source, destination, demand in demands:
        flow = Ends(spelt_as_in_topology(source), spelt_as_in_topology(destination)).name
        if flow in routing.flow_index:
            means[routing.flow_index[flow]] += demand
    if not (routing.matrix @ means).any():
        raise InputError("The demands put no traffic on any link. Give a demand matrix with values above zero.")
    return means


def _rows_by_name(model: Model, routing: Routing) -> Ints | None:
    """The model's row for each flow, if the network is the model's own, however it is spelt and ordered."""
    if len(routing.flows) > len(model.names):
        return None

    def key(flow: str) -> tuple[str, ...]:
        return tuple(simplified(node) for node in Ends.parse(flow) or ())

    row_of = {key(name): row for row, name in enumerate(model.names)}
    rows = [row_of.get(key(flow)) for flow in routing.flows]
    if None in rows:
        return None
    return np.array(rows)


def _rows_by_size(model: Model, mean: Floats) -> Ints:
    """For each flow, the row of the model that has the same rank by size, since small flows are the burstier ones."""
    # Flows of equal size are shuffled, so that their behaviour does not follow the order of the nodes.
    busy = np.random.default_rng(0).permutation(np.flatnonzero(mean))
    ascending = busy[np.argsort(mean[busy], kind="stable")]
    quantiles = (np.arange(len(busy)) + 0.5) / len(busy)
    model_ranks = (quantiles * len(model.mean)).astype(int)
    rows = np.zeros(len(mean), dtype=int)
    model_rows_ascending = np.argsort(model.mean)
    rows[ascending] = model_rows_ascending[model_ranks]
    return rows
