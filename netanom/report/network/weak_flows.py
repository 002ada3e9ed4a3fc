"""The cost of evasion, on the map of the network and as a matrix of origins and destinations.

A flow's *cost of evasion* is the least volume of chaff with which the detector misses half of the DoS attacks on it. It
is the `volume` of the run's `evasion` table, and a *weak* flow has a low one. The `outcome` there is "evaded", "missed
without chaff", or "holds" if no volume that was tried is enough.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import LogLocator, NullLocator

from netanom.core.arguments import checked
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.experiment.store.result import Result
from netanom.network.ends import Ends
from netanom.report.style import COLOURS, RED, axes_or_new, plain
from netanom.report.tables import weakest_first
from netanom.report.words import exact_percent, percent

ARROWS = 5
"""How many of the weakest flows the map shows."""

_MAX_NAMED_NODES = 24
_MAX_NAMED_ROWS = 16
"""In a larger network, the names on the map and along the matrix would cover each other."""


@checked
def plot_weak_flows(result: Result, ax: Axes | None = None, *, rows: pd.DataFrame | None = None) -> Axes:
    """The topology, with an arrow for each of the five flows that need least chaff to hide half of the attacks.

    A ring marks a flow from a node to itself, or the node of a group of flows.

    Args:
        result: A Week-Long run with several volumes.
        ax: The axes to draw on.
        rows: Where the run has several detectors or settings, the rows of its `evasion` table for one of them.
    """
    evasion = weakest_first(_one_setting(result, rows))
    ax = axes_or_new(ax)
    places = _node_places(result["nodes"], result["links"])
    segments = [(places[source], places[target]) for source, target in result["links"].to_numpy()]
    ax.add_collection(LineCollection(segments, colors="#d4d4d4", linewidths=0.8))
    ax.plot(*np.transpose(list(places.values())), "o", markersize=2.5, color="#444444")

    weakest = evasion[evasion["outcome"] != "holds"].head(ARROWS)
    for index, flow in enumerate(weakest.to_dict("records")):
        colour = COLOURS[index]
        nodes = [node for node in dict.fromkeys(_ends(flow["flow"])) if node in places]
        if len(nodes) == 2:
            arrow: dict[str, Any] = {"connectionstyle": "arc3,rad=0.15", "arrowstyle": "-|>", "mutation_scale": 9}
            ax.add_patch(FancyArrowPatch(tuple(places[nodes[0]]), tuple(places[nodes[1]]), color=colour, **arrow))
        else:
            ax.plot(*places[nodes[0]], "o", markersize=7 + 2 * index, markerfacecolor="none", color=colour)
        cost = f"{percent(flow['volume'])} chaff" if flow["outcome"] == "evaded" else flow["outcome"]
        # An empty line gives the arrow or ring its entry in the legend.
        ax.plot([], [], color=colour, label=plain(f"{flow['flow']}: {cost}"))

    if len(places) <= _MAX_NAMED_NODES:
        for node, place in places.items():
            ax.annotate(plain(node, 18), tuple(place), (0, 4), textcoords="offset points", ha="center", size=7)
    ax.margins(0.12)
    ax.set_axis_off()
    if len(weakest):
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0))
    return ax


@checked
def plot_cost_matrix(result: Result, ax: Axes | None = None, *, rows: pd.DataFrame | None = None) -> Axes:
    """The chaff that hides half of the attacks on each flow, by its origin and destination.

    A flow is red if it is missed without chaff, grey if no volume tried is enough, and white if it was not attacked.
    The arguments are those of `plot_weak_flows`.
    """
    evasion = _one_setting(result, rows)
    ax = axes_or_new(ax)
    ends = pd.DataFrame([_ends(flow) for flow in evasion["flow"]], columns=["origin", "destination"])
    nodes = pd.Index([*result["nodes"]["node"], *ends["origin"], *ends["destination"]]).unique()

    # All settings of a run share one scale. Costs of zero and infinity get the colours beyond its ends.
    known = pd.concat([result.summary["volume"], result["evasion"]["volume"], evasion["volume"]])
    known = known[(known > 0) & np.isfinite(known)]
    low = known.min() / 2
    high = known.max() * 1.25
    needs_no_chaff = evasion["outcome"] == "missed without chaff"
    costs = evasion["volume"].clip(low, 2 * high).mask(needs_no_chaff, low / 2)
    matrix = np.full((len(nodes), len(nodes)), np.nan)
    matrix[nodes.get_indexer(ends["origin"]), nodes.get_indexer(ends["destination"])] = costs
    colours = colormaps["viridis"].with_extremes(under=RED, over="#cccccc")
    image = ax.imshow(matrix, cmap=colours, norm=LogNorm(low, high), interpolation="none", aspect="auto")

    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.05, 1)), extend="both", label="Chaff needed")
    bar.ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    bar.ax.yaxis.set_major_formatter(lambda share, _: exact_percent(share))
    names = [plain(node, 18) for node in nodes] if len(nodes) <= _MAX_NAMED_ROWS else []
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    ax.set_yticks(range(len(names)), names, fontsize=7)
    ax.set(xlabel="Destination", ylabel="Origin")
    ax.grid(visible=False)
    return ax


def _ends(flow: str) -> Ends:
    return Ends.parse(flow) or Ends(flow, flow)


def _one_setting(result: Result, rows: pd.DataFrame | None) -> pd.DataFrame:
    """The given `rows`, or else the whole `evasion` table, checked to have one row for each flow."""
    if "evasion" not in result or "nodes" not in result:
        raise InputError("Pass the result of a Week-Long run with several volumes, on one topology.")
    if rows is None:
        rows = result["evasion"]
    if "outcome" not in rows or rows.empty or rows["flow"].duplicated().any():
        raise InputError("Plot one setting at a time, such as rows=result.evasion.query(\"detector == 'pca'\").")
    return rows


def _node_places(nodes: pd.DataFrame, links: pd.DataFrame) -> dict[str, Floats]:
    """Where to draw each node: by geography if most have a place of their own, and otherwise by a graph layout."""
    import networkx as nx

    graph = nx.from_pandas_edgelist(links)
    graph.add_nodes_from(nodes["node"])
    # Of two routers in one city, that with fewer links is placed like a node without coordinates.
    located = nodes.dropna().set_index("node")
    most_links_first = sorted(located.index, key=graph.degree, reverse=True)
    located = located.loc[most_links_first].drop_duplicates()
    if len(located) <= len(nodes) / 2:
        return nx.spring_layout(graph, seed=0)

    places = dict(zip(located.index, located.to_numpy(), strict=True))
    # Work outwards from the located nodes. Each other node goes a little aside from the mean of its placed neighbours.
    offset = np.ptp(located.to_numpy(), axis=0) * (0.06, -0.14)
    for layer in list(nx.bfs_layers(graph, list(places)))[1:]:
        for node in layer:
            neighbours = [places[neighbour] for neighbour in graph[node] if neighbour in places]
            places[node] = np.mean(neighbours, axis=0) + offset
    return places
