"""The scenario's [network] table, and the way from it to a topology and a routing matrix.

`load_routing` does it all: `read_graph` reads the file, `tidy` checks and interprets it, and `route` finds the paths.
The *topology* is the graph of nodes and links. The *routing matrix* says what share of each flow crosses each link. If
the user brings a *ready* matrix, no paths are computed.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from pydantic import ValidationInfo, field_validator, model_validator

from netanom.core.arguments import checked
from netanom.core.bundled import bundled
from netanom.core.errors import InputError, listing, suggest
from netanom.core.paths import expand_home
from netanom.core.section import Section, scenario_folder
from netanom.core.units import mbps_per_unit
from netanom.files.text import read_bytes
from netanom.network.formats.by_content import MATRIX_FORMATS, format_of, read_graph
from netanom.network.formats.common import refuse_adjacency
from netanom.network.graph import tidy
from netanom.network.routing import Routing, end_nodes, route


def bundled_topologies() -> dict[str, Path]:
    """Return the files of the bundled networks, by name."""
    return {path.stem: path for path in sorted(bundled("topologies").glob("*.gml"))}


class NetworkOptions(Section):
    """Which network the traffic crosses.

    >>> load_routing(NetworkOptions(topology="abilene")).matrix.shape
    (54, 144)
    """

    topology: Any = "abilene"
    """A bundled name or a file; from Python, also a networkx graph. Beside `routing`, it only names the nodes."""
    routing: Any = None
    """A file with a ready routing matrix, in place of shortest paths; from Python, also an array or a DataFrame."""
    capacity_unit: str | None = None
    """The unit of the topology's capacities, such as "bit/s", where its file does not say; else Mbit/s."""
    largest_part: bool = False
    """Keep only the largest part of a disconnected topology, which is otherwise an error."""

    @model_validator(mode="before")
    @classmethod
    def _default_topology(cls, given: Any) -> Any:
        """Abilene is the default only where there is no routing matrix either."""
        if isinstance(given, dict) and given.get("topology") is None:
            default = "abilene" if given.get("routing") is None else None
            return {**given, "topology": default}
        return given

    @field_validator("topology", mode="before")
    @classmethod
    def _locate_topology(cls, source: Any, info: ValidationInfo) -> Any:
        if isinstance(source, str | Path) and str(source).strip():
            return _name_or_path(source, scenario_folder(info))
        if isinstance(source, Routing):  # What `netanom.load_network` returned.
            if source.graph is None:
                raise InputError("This network came from a routing matrix. Give that matrix as routing.")
            return source.graph
        if source is None or isinstance(source, nx.Graph):
            return source
        raise InputError(f"{source!r} is not a bundled name, a path or a graph.")

    @field_validator("routing", mode="before")
    @classmethod
    def _locate_routing(cls, source: Any, info: ValidationInfo) -> Any:
        if isinstance(source, str | Path) and str(source).strip():
            return scenario_folder(info) / expand_home(source)
        if isinstance(source, Routing):
            raise InputError("routing takes a matrix or its file. Give what load_network returned as the topology.")
        if source is None or getattr(source, "shape", None):
            return source
        raise InputError(f"{source!r} is not a path or a matrix.")

    @field_validator("capacity_unit")
    @classmethod
    def _known_unit(cls, unit: str | None) -> str | None:
        if unit is not None:
            mbps_per_unit(unit)
        return unit


def _name_or_path(source: str | Path, folder: Path) -> str | Path:
    """Return a bundled name as text, or else a path. A folder of traffic called "abilene" does not hide the name."""
    path = folder / expand_home(source)
    name = str(source).strip().casefold().replace("é", "e")  # GÉANT
    known = bundled_topologies()
    if name in known and not path.is_file():
        return name
    if name.isalnum() and not path.exists():
        raise InputError(f'"{source}" is neither a bundled topology nor a file. {suggest(name, known)}')
    return path


def _topology_file(source: str | Path) -> Path:
    """Return the file behind a bundled name, a path, or a folder such as Zhang's that holds one `topo*` file."""
    if isinstance(source, str):
        source = _name_or_path(source, Path())
    if isinstance(source, str):
        return bundled_topologies()[source]
    inside = list(source.glob("topo*"))
    if len(inside) == 1:
        return inside[0]
    return source


@checked
def load_topology(
    source: str | Path | nx.Graph, *, capacity_unit: str | None = None, largest_part: bool = False
) -> nx.DiGraph:
    """Load a topology.

    Args:
        source: A bundled name, a file or a networkx graph.
        capacity_unit: The unit of the capacities, where the file does not say.
        largest_part: Whether to keep the largest part of a disconnected topology, instead of refusing it.

    Returns:
        A connected directed graph whose nodes are text. Each edge has a `weight`, its `capacity` in Mbit/s where
        that is known, and a number of `interfaces` where it has several. A node has `latitude` and `longitude` where
        they are known, and `junction` if it only joins links. `graph.graph` holds the `files` that were read, `notes`
        for the user, and any static `demands`.

    >>> load_topology("abilene").edges["CHINng", "IPLSng"]
    {'weight': 260.0, 'capacity': 9920.0}
    """
    if isinstance(source, nx.Graph):
        return tidy(source, "The graph", capacity_unit, largest_part)
    path = _topology_file(source)
    graph = tidy(read_graph(path), str(path), capacity_unit, largest_part)
    graph.graph["files"] = (path,)
    return graph


def read_network(options: NetworkOptions) -> nx.DiGraph | Routing:
    """Return a scenario's ready routing matrix if it has one, and else its topology, with no paths computed yet."""
    topology = options.topology
    if topology is None:
        return _ready_routing(options.routing, nx.DiGraph())
    # The command line has only --topology, so a routing matrix may be given there too.
    if options.routing is None and _is_matrix_file(topology):
        routing = _ready_routing(topology, nx.DiGraph())
        refuse_adjacency(routing.matrix, str(topology))
        return routing
    graph = load_topology(topology, capacity_unit=options.capacity_unit, largest_part=options.largest_part)
    if options.routing is None:
        return graph
    return _ready_routing(options.routing, graph)


def _is_matrix_file(source: Any) -> bool:
    return isinstance(source, Path) and format_of(_topology_file(source)) in MATRIX_FORMATS


def load_routing(options: NetworkOptions, max_flows: int | None = None) -> Routing:
    """Return the routing of a scenario's network. One with over `max_flows` is refused before its paths are found."""
    network = read_network(options)
    if isinstance(network, Routing):
        _check_flows(len(network.flows), max_flows)
        return network
    _check_flows(len(end_nodes(network)) ** 2, max_flows)
    return route(network)


def _check_flows(flows: int, max_flows: int | None) -> None:
    if max_flows is not None and flows > max_flows:
        raise InputError(
            f"This network has {flows:,} flows, over the limit of {max_flows:,}. "
            "Merge the routers of each site into one node."
        )


def _ready_routing(source: Any, graph: nx.DiGraph) -> Routing:
    """Read a ready routing matrix. `graph` gives it node names and capacities, and is empty if there is no topology."""
    from netanom.network.formats.routing_matrix import read_routing

    files = graph.graph.get("files", ())
    name = "The routing matrix"
    if isinstance(source, Path):
        files = (*files, source)
        name = str(source)
        source = read_bytes(source)
    routing = read_routing(source, name, end_nodes(graph))

    # If most of the matrix's links between two nodes are not in the topology, the two do not belong together.
    backbone = [ends for ends in routing.link_ends if ends and ends.source in graph and ends.destination in graph]
    unknown = [ends.name for ends in backbone if not graph.has_edge(*ends)]
    if len(unknown) > len(backbone) / 2:
        raise InputError(
            f"{name} has links that network.topology lacks ({listing(unknown, 3)}), so its nodes are others or "
            "in another order. Name the matrix's own topology, or none."
        )
    capacities = nx.get_edge_attributes(graph, "capacity")
    capacity = np.array([capacities.get(ends, np.nan) for ends in routing.link_ends])
    return replace(routing, capacity=capacity, files=files)
