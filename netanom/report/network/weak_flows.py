"""The cost of evasion, on the map of the network and as a matrix of origins and destinations."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.report.rows import thinned
from netanom.report.style import COLOURS, axes_or_new, note_fonts, plain
from netanom.report.words import exact_percent

ARROWS = 5
"""How many of the weakest flows the map shows."""

_MISSED = "missed without chaff"
_MOST_SHADES = 7
_NAMED_NODES = 24
_SIDES = {(0, 1): "center bottom", (0, -1): "center top", (1, 0): "left center", (-1, 0): "right center"}


def plot_weak_flows(
    result: Mapping[str, pd.DataFrame], ax: Axes | None = None, *, rows: pd.DataFrame | None = None
) -> Axes:
    """The topology, with an arrow for each of the five flows of the `evasion` table that need least chaff.

    A ring marks a flow from a node to itself, or the node of a group. Where the run has several detectors or
    settings, pass the `rows` of one.
    """
    evasion, nodes, own, ax = _one_setting(result, rows), result["nodes"], ax is None, axes_or_new(ax)
    links = tuple(result["links"].itertuples(index=False, name=None))
    places = _layout(tuple(nodes["node"]), links, tuple(nodes.dropna().itertuples(index=False, name=None)))
    ax.add_collection(LineCollection([(places[a], places[b]) for a, b in links], colors="#d4d4d4", linewidths=0.8))
    ax.plot(*np.transpose(list(places.values())), "o", markersize=3 if len(places) < 60 else 1.5, color="#444444")

    weakest = evasion[evasion["outcome"] != "holds"].sort_values(["volume", "baseline_fnr"], ascending=[True, False])
    ends: list[str] = []
    handles = []
    for colour, (_, flow) in zip(COLOURS, weakest.head(ARROWS).iterrows(), strict=False):
        origin, *others = dict.fromkeys(node for node in flow["flow"].partition(">")[::2] if node in places)
        if others:
            bend: dict[str, Any] = {"connectionstyle": "arc3,rad=0.15", "arrowstyle": "-|>", "mutation_scale": 9}
            ax.add_patch(
                FancyArrowPatch(tuple(places[origin]), tuple(places[others[0]]), color=colour, linewidth=1.2, **bend)
            )
        else:
            ax.plot(*places[origin], "o", markersize=8 + 3 * ends.count(origin), markerfacecolor="none", color=colour)
        ends += [origin, *others]
        cost = _MISSED if flow["outcome"] == _MISSED else f"{exact_percent(flow['volume_tried'])} chaff is enough"
        handles.append(Line2D([], [], color=colour, label=plain(f"{flow['flow']}: {cost}")))
    _name_nodes(ax, places, list(dict.fromkeys([*ends, *(places if len(places) <= _NAMED_NODES else ())])))
    ax.margins(0.16, 0.12)
    ax.set_axis_off()
    if handles:
        ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0))
    return note_fonts(ax) if own else ax


def plot_cost_matrix(
    result: Mapping[str, pd.DataFrame],
    ax: Axes | None = None,
    *,
    rows: pd.DataFrame | None = None,
    steps: Sequence[float] | None = None,
) -> Axes:
    """Every flow of the `evasion` table, by origin and destination. Flows that were not attacked stay white.

    There is a shade for each of the volumes in `steps`, by default those that some flow needs. Where the run has
    several detectors or settings, pass the `rows` of one.
    """
    evasion, own, ax = _one_setting(result, rows), ax is None, axes_or_new(ax)
    steps = shade_steps(evasion) if steps is None else steps
    origins, _, targets = zip(*(flow.partition(">") for flow in evasion["flow"]), strict=True)
    nodes = pd.Index(dict.fromkeys([*result["nodes"]["node"], *origins, *targets]))
    shades = np.full((len(nodes), len(nodes)), np.nan)
    shade = np.where(evasion["outcome"] == _MISSED, 0, 1 + np.searchsorted(steps, evasion["volume_tried"]))
    shades[nodes.get_indexer(list(origins)), nodes.get_indexer(list(targets))] = shade
    colours = [COLOURS[1], *colormaps["viridis"](np.linspace(0, 0.95, len(steps))), "#dddddd"]
    limits: dict[str, Any] = {"vmin": -0.5, "vmax": len(colours) - 0.5}
    ax.imshow(shades, cmap=ListedColormap(colours), interpolation="none", aspect="auto", **limits)
    names = [plain(node, 18) for node in nodes] if len(nodes) <= 16 else []
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    ax.set_yticks(range(len(names)), names, fontsize=7)
    order = "" if names else ", in the order of nodes.csv"
    ax.set(xlabel=f"Destination{order}", ylabel="Origin")
    ax.grid(False)
    bounds = pairwise(["up", *map(exact_percent, steps)])
    labels = [_MISSED, *(f"takes {low} to {high} chaff" for low, high in bounds), "no volume tried is enough"]
    handles = [Patch(color=colour, label=label) for colour, label in zip(colours, labels, strict=True)]
    ax.legend(handles=handles, loc="center left", bbox_to_anchor=(1, 0.5))
    return note_fonts(ax) if own else ax


def shade_steps(evasion: pd.DataFrame) -> list[float]:
    """The volumes that bound the shades of the matrix. They go by rank, so an outlier takes one shade."""
    costs = evasion.loc[evasion["outcome"] == "evaded", "volume_tried"].sort_values().tolist()
    return sorted(set(costs if len(set(costs)) <= _MOST_SHADES else thinned(costs, _MOST_SHADES)))


def _one_setting(result: Mapping[str, pd.DataFrame], rows: pd.DataFrame | None) -> pd.DataFrame:
    if "evasion" not in result or "nodes" not in result:
        raise InputError("The cost of evasion takes a Week-Long run with several volumes, on one topology.")
    rows = result["evasion"] if rows is None else rows
    if rows.empty or rows["flow"].duplicated().any():
        raise InputError("Plot one setting at a time, such as rows=result.evasion.query(\"detector == 'pca'\").")
    return rows


def _name_nodes(ax: Axes, places: Mapping[str, Floats], names: Sequence[str]) -> None:
    """Write each name on the side of its node where it covers least of the other nodes and of earlier names."""
    corner, span = np.min(list(places.values()), axis=0), np.ptp(list(places.values()), axis=0).clip(1e-9)
    points = {node: (place - corner) / span * (165, 105) for node, place in places.items()}  # In a panel's points.
    taken = [(point, np.array([3.0, 3.0])) for point in points.values()]
    for name in names:
        half = np.array([2.3 * len(plain(name, 18)), 4.0])
        best: list[tuple[float, int, tuple[int, int], Floats]] = []
        centres, halves = (np.array(part) for part in zip(*taken, strict=True))
        for side in _SIDES:
            centre = points[name] + (half + 5) * side
            covered = (half + halves - np.abs(centres - centre)).clip(0, 2 * np.minimum(half, halves)).prod(axis=1)
            outside = max(0, abs(centre[0] - 82) + half[0] - 108)
            best.append((covered.sum() + 20 * outside, len(best), side, centre))
        *_, side, centre = min(best)
        taken.append((centre, half))
        across, up = _SIDES[side].split()
        offset = (5 * side[0], 4 * side[1])
        ax.annotate(plain(name, 18), tuple(places[name]), offset, textcoords="offset points", ha=across, va=up, size=7)


@lru_cache(maxsize=1)
def _layout(
    nodes: tuple[str, ...], links: tuple[tuple[str, str], ...], known: tuple[tuple[str, float, float], ...]
) -> dict[str, Floats]:
    """Geography where most nodes have it, the others amid their neighbours; otherwise a drawing of the graph."""
    import networkx as nx

    graph = nx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(links)
    if 2 * len({place[1:] for place in known}) <= len(nodes):
        return nx.kamada_kawai_layout(graph) if len(nodes) <= 300 else nx.spring_layout(graph, seed=0)
    places = {node: np.array([longitude, latitude]) for node, longitude, latitude in known}
    for layer in list(nx.bfs_layers(graph, list(places)))[1:]:
        places |= {node: np.mean([places[near] for near in graph[node] if near in places], axis=0) for node in layer}
    span, seen = np.ptp(list(places.values()), axis=0), set()
    for node in sorted(places, key=graph.degree, reverse=True):  # Two routers in one city get a place each.
        while tuple(places[node]) in seen:
            places[node] = places[node] + span.clip(1e-3) * (0.04, -0.14)
        seen.add(tuple(places[node]))
    return places
