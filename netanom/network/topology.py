"""The scenario's [network] table, and the way from it to a topology and a routing matrix."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import networkx as nx
import numpy as np
from pydantic import PlainSerializer, ValidationInfo, field_validator, model_validator

from netanom.core.bundled import bundled
from netanom.core.errors import InputError, listing, suggest
from netanom.core.section import Section, scenario_folder
from netanom.core.units import mbps_per_unit
from netanom.files.text import read_bytes
from netanom.network.formats.by_content import format_of, read_graph
from netanom.network.graph import tidy
from netanom.network.routing import Routing, end_nodes, route


def bundled_topologies() -> dict[str, Path]:
    """The bundled networks' files by name."""
    return {path.stem: path for path in sorted(bundled("topologies").glob("*.gml"))}


def _described(source: Any) -> str | None:
    if isinstance(source, nx.Graph):
        return f"<graph of {len(source)} nodes>"
    if hasattr(source, "shape"):
        return f"<matrix of {' x '.join(map(str, source.shape))}>"
    return None if source is None else str(source)


Source = Annotated[Any, PlainSerializer(_described, when_used="json")]


class NetworkOptions(Section):
    """Which network the traffic crosses.

    >>> load_routing(NetworkOptions(topology="abilene")).matrix.shape
    (54, 144)
    """

    topology: Source = "abilene"
    """A bundled name or a file; from Python, also a networkx graph. Beside `routing`, it only names the nodes."""
    routing: Source = None
    """A file with a ready routing matrix, in place of shortest paths; from Python, also an array or a DataFrame."""
    capacity_unit: str | None = None
    """The unit of the topology's capacities, such as "bit/s", where its file does not say; else Mbit/s."""
    largest_part: bool = False
    """Keep only the largest part of a disconnected topology, which is otherwise an error."""

    @model_validator(mode="before")
    @classmethod
    def _one_network(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("topology") is None:
            return {**given, "topology": "abilene" if given.get("routing") is None else None}
        return given

    @field_validator("topology", "routing", mode="before")
    @classmethod
    def _locate(cls, source: Any, info: ValidationInfo) -> Any:
        graph = info.field_name == "topology"
        if isinstance(source, str | Path) and str(source).strip():
            return _find(source, scenario_folder(info)) if graph else scenario_folder(info) / Path(source).expanduser()
        if source is None or (isinstance(source, nx.Graph) if graph else getattr(source, "shape", None)):
            return source
        raise InputError(f"{source!r} is not {'a bundled name, a path or a graph' if graph else 'a path or a matrix'}.")

    @field_validator("capacity_unit")
    @classmethod
    def _known_unit(cls, unit: str | None) -> str | None:
        if unit is not None:
            mbps_per_unit(unit)
        return unit


def _find(source: str | Path, folder: Path) -> str | Path:
    """A bundled name, or else a path. A folder of traffic called "abilene" does not hide the bundled network."""
    path, names = folder / Path(source).expanduser(), bundled_topologies()
    name = str(source).strip().casefold().replace("é", "e")
    if name in names and not path.is_file():
        return name
    if not path.exists() and name.isalnum():
        raise InputError(f'"{source}" is neither a bundled topology nor a file. {suggest(name, names)}')
    return path


def _file(source: str | Path) -> Path:
    found = _find(source, Path()) if isinstance(source, str) else source
    if isinstance(found, str):
        return bundled_topologies()[found]
    inside = sorted(found.glob("topo*")) if found.is_dir() else []  # As in Zhang's folder.
    return inside[0] if len(inside) == 1 else found


def load_topology(
    source: str | Path | nx.Graph, *, capacity_unit: str | None = None, largest_part: bool = False
) -> nx.DiGraph:
    """A bundled network, a file or a networkx graph, as a connected directed graph with text for node names.

    Each edge has a `weight` and, where known, a `capacity` in Mbit/s; nodes have `latitude` and `longitude`
    where known, and `junction` where they only join links. `graph.graph` holds the `files` that were read, `notes`,
    and any static `demands`.

    >>> load_topology("abilene").edges["CHINng", "IPLSng"]
    {'weight': 260.0, 'capacity': 9920.0}
    """
    if isinstance(source, nx.Graph):
        return tidy(source, "The graph", capacity_unit, largest_part)
    path = _file(source)
    graph = tidy(read_graph(path), str(path), capacity_unit, largest_part)
    graph.graph["files"] = (path,)
    return graph


def load_routing(options: NetworkOptions, most_flows: int | None = None) -> Routing:
    """The routing of a scenario's network. Its `files` are those that were read.

    A network with more than `most_flows` is refused before its paths are computed.
    """
    network = read_network(options)
    flows = len(network.flows) if isinstance(network, Routing) else len(end_nodes(network)) ** 2
    if most_flows is not None and flows > most_flows:
        raise InputError(
            f"This network has {flows:,} flows, over the limit of {most_flows:,}. "
            "Merge the routers of each site into one node."
        )
    return network if isinstance(network, Routing) else route(network)


def read_network(options: NetworkOptions) -> nx.DiGraph | Routing:
    """A scenario's topology before any paths are computed, or its ready routing matrix."""
    topology, ready = options.topology, options.routing
    if ready is None and isinstance(topology, Path) and format_of(_file(topology)) in ("matrix", "triplets"):
        topology, ready = None, topology
    if topology is None:
        return _ready(ready, nx.DiGraph())
    graph = load_topology(topology, capacity_unit=options.capacity_unit, largest_part=options.largest_part)
    return graph if ready is None else _ready(ready, graph)


def _ready(source: Any, graph: nx.DiGraph) -> Routing:
    from netanom.network.formats.routing_matrix import read_routing

    files = (source,) if isinstance(source, Path) else ()
    name = str(source) if files else "The routing matrix"
    routing = read_routing(read_bytes(source) if files else source, name, end_nodes(graph))
    known = {f"{a}>{b}": capacity for a, b, capacity in graph.edges(data="capacity", default=np.nan)}
    inner = [link for link in routing.links if ">" in link and all(end in graph for end in link.split(">"))]
    if len(strangers := [link for link in inner if link not in known]) > len(inner) / 2:
        raise InputError(
            f"{name} has links that network.topology lacks ({listing(strangers, 3)}), so its nodes are others or "
            "in another order. Name the matrix's own topology, or none."
        )
    capacity = np.array([known.get(link, np.nan) for link in routing.links])
    return replace(routing, capacity=capacity, files=(*graph.graph.get("files", ()), *files))
