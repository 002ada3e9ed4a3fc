"""The cost of evasion, on the map of the network and as a matrix of origins and destinations."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.report.network.series import exact_percent
from netanom.report.style import COLOURS, axes_or_new, plain

ARROWS = 12
"""How many of the weakest flows the map shows."""

Place = tuple[float, float]

_MISSED, _HOLDS = COLOURS[1], "#dddddd"
_NAMED_NODES = 40


def cost_scale(evasion: pd.DataFrame) -> ScalarMappable:
    """Dark where evasion is cheap."""
    costs = evasion.loc[evasion["outcome"] == "evaded", "volume"]
    colours = ListedColormap(colormaps["viridis"](np.linspace(0, 0.9, 128))).with_extremes(under=_MISSED, over=_HOLDS)
    return ScalarMappable(Normalize(0, costs.max() if len(costs) else 1), colours)


def add_colour_bar(scale: ScalarMappable, *axes: Axes, shrink: float = 0.9) -> ScalarMappable:
    shares = FuncFormatter(lambda share, _: exact_percent(share))
    axes[0].figure.colorbar(scale, ax=axes, label="Least chaff for an FNR of 0.5", format=shares, shrink=shrink)
    return scale


def legend_handles() -> list[Patch | Line2D]:
    return [
        Patch(color=_MISSED, label="missed without any chaff"),
        Patch(color=_HOLDS, label="holds at every volume tried"),
    ]


def plot_weak_flows(
    result: Mapping[str, pd.DataFrame],
    ax: Axes | None = None,
    *,
    rows: pd.DataFrame | None = None,
    scale: ScalarMappable | None = None,
) -> Axes:
    """The topology, with an arrow for each of the flows of the `evasion` table that need least chaff.

    A ring marks a flow from a node to itself, and a dashed line one that is missed without any chaff. Where the
    run has several detectors or settings, pass the `rows` of one. Plots that share a `scale` draw no colour bar.
    """
    evasion, nodes, ax = _one_setting(result, rows), result["nodes"], axes_or_new(ax)
    scale = scale or add_colour_bar(cost_scale(evasion), ax)
    links = tuple(result["links"].itertuples(index=False, name=None))
    known = tuple(nodes.dropna().itertuples(index=False, name=None))
    places = _layout(tuple(nodes["node"]), links, known)
    ax.add_collection(LineCollection([(places[a], places[b]) for a, b in links], colors="#cccccc", linewidths=1))
    x, y = np.transpose(list(places.values()))
    ax.scatter(x, y, s=12 if len(places) < 100 else 3, color="#444444", zorder=3)

    weakest = evasion[evasion["outcome"] != "holds"].sort_values(["volume", "baseline_fnr"], ascending=[True, False])
    shown = set(places) if len(places) <= _NAMED_NODES else set()
    for (origin, target), cost in zip(_ends(weakest.head(ARROWS)), _costs(weakest, scale), strict=False):
        style: dict[str, Any] = {
            "edgecolor": scale.to_rgba(cost),
            "linestyle": "--" if cost < 0 else "-",
            "linewidth": 1.2,
            "zorder": 2,
        }
        shown |= {origin, target}
        if origin == target:
            ax.scatter(places[origin][0], places[origin][1], s=130, facecolor="none", **style)
        else:
            bend: dict[str, Any] = {"connectionstyle": "arc3,rad=0.18", "arrowstyle": "->", "mutation_scale": 9}
            ax.add_patch(FancyArrowPatch(places[origin], places[target], **bend, **style))
    labelled: list[Place] = []
    span = np.ptp(list(places.values()), axis=0).max()
    for node in sorted(shown):
        crowded = sum(np.abs(np.subtract(places[node], other) / [3, 1]).max() < span / 40 for other in labelled)
        labelled.append(places[node])
        offset = (0, -11 - 8 * (crowded - 1) if crowded else 6)
        text = ax.annotate(plain(node), places[node], offset, textcoords="offset points", ha="center", size=7)
        text.set_path_effects([withStroke(linewidth=2.5, foreground="white")])
    ax.margins(0.12)
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    return ax


def plot_cost_matrix(
    result: Mapping[str, pd.DataFrame],
    ax: Axes | None = None,
    *,
    rows: pd.DataFrame | None = None,
    scale: ScalarMappable | None = None,
) -> Axes:
    """Every flow of the `evasion` table, by origin and destination. Flows that were not attacked stay white."""
    evasion, nodes, ax = _one_setting(result, rows), pd.Index(result["nodes"]["node"]), axes_or_new(ax)
    scale = scale or add_colour_bar(cost_scale(evasion), ax)
    origins, targets = (nodes.get_indexer(list(ends)) for ends in zip(*_ends(evasion), strict=True))
    costs = np.full((len(nodes), len(nodes)), np.nan)
    costs[origins, targets] = _costs(evasion, scale)
    ax.imshow(costs, cmap=scale.cmap, vmin=0, vmax=scale.get_clim()[1], interpolation="nearest")
    named = len(nodes) <= _NAMED_NODES
    ticks, labels = (range(len(nodes)), [plain(node) for node in nodes]) if named else ([], [])
    size = min(7, 150 / len(nodes))
    ax.set_xticks(ticks, labels, rotation=90, fontsize=size)
    ax.set_yticks(ticks, labels, fontsize=size)
    ax.set(xlabel="Destination", ylabel="Origin")
    ax.grid(False)
    return ax


def _one_setting(result: Mapping[str, pd.DataFrame], rows: pd.DataFrame | None) -> pd.DataFrame:
    if "evasion" not in result or "nodes" not in result:
        raise InputError("The cost of evasion takes a Week-Long run with several volumes, on one topology.")
    rows = result["evasion"] if rows is None else rows
    if rows.empty or rows["flow"].duplicated().any():
        raise InputError("Plot one setting at a time, such as rows=result.evasion.query(\"detector == 'pca'\").")
    return rows


def _ends(evasion: pd.DataFrame) -> list[tuple[str, str]]:
    return [(flow.partition(">")[0], flow.partition(">")[2]) for flow in evasion["flow"]]


def _costs(evasion: pd.DataFrame, scale: ScalarMappable) -> Floats:
    """Below the scale for flows that are missed anyway, and above it for those that hold."""
    costs = np.minimum(evasion["volume"].to_numpy(), 2 * scale.get_clim()[1])
    return np.where(evasion["outcome"] == "missed without chaff", -1, costs)


@lru_cache(maxsize=1)
def _layout(
    nodes: tuple[str, ...], links: tuple[tuple[str, str], ...], known: tuple[tuple[str, float, float], ...]
) -> dict[str, Place]:
    """Geography where most nodes have it, the others amid their neighbours; otherwise a drawing of the graph."""
    graph = nx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(links)
    if 2 * len({place[1:] for place in known}) <= len(nodes):
        drawn = nx.kamada_kawai_layout(graph) if len(nodes) <= 300 else nx.spring_layout(graph, seed=0)
        return {node: (x, y) for node, (x, y) in drawn.items()}
    narrowing = max(0.3, np.cos(np.radians(np.median([latitude for _, _, latitude in known]))))
    places = {node: np.array([longitude * narrowing, latitude]) for node, longitude, latitude in known}
    for layer in list(nx.bfs_layers(graph, list(places)))[1:]:
        places |= {node: np.mean([places[near] for near in graph[node] if near in places], axis=0) for node in layer}
    return {node: (x, y) for node, (x, y) in places.items()}
