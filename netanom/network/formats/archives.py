"""Readers of the formats of public archives: SNDlib, TOTEM, Repetita, Rocketfuel and Zhang's Abilene."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import networkx as nx

from netanom.core.errors import InputError, suggest
from netanom.core.units import mbps_per_unit
from netanom.files.archives import natural
from netanom.network.attributes import number
from netanom.network.demands import Demands
from netanom.network.formats.graphs import Attributes, assemble

Line = tuple[str, list[str]]
"""A line's place in its file, and its words."""

_SNDLIB_SECTION = r"(META|NODES|LINKS|DEMANDS|ADMISSIBLE_PATHS) \(( \))?"


def lines(text: str, name: str) -> Iterator[Line]:
    """The lines that are neither blank nor comments."""
    for count, line in enumerate(text.split("\n"), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield f"{name}, line {count}", words


def fields(line: Line, layout: str) -> list[str]:
    """A line's first words, one for each word of `layout`."""
    place, words = line
    if len(words) < len(layout.split()):
        raise InputError(f'{place} is incomplete. It should read "{layout}".')
    return words[: len(layout.split())]


def _sections(text: str, name: str, heading: str) -> dict[str, list[Line]]:
    sections: dict[str, list[Line]] = {}
    body: list[Line] = []
    for place, words in lines(text, name):
        if re.fullmatch(heading, " ".join(words)):
            body = sections.setdefault(words[0], [])
        else:
            body.append((place, words))
    return sections


def read_sndlib_xml(root: Element, name: str) -> nx.MultiGraph:
    """An SNDlib network. Its routing costs are prices, not IGP weights."""
    on_earth = root.find("networkStructure/nodes[@coordinatesType='pixel']") is None
    nodes = [
        (node.get("id"), _place(node.findtext("coordinates/y"), node.findtext("coordinates/x"), on_earth))
        for node in root.iterfind("networkStructure/nodes/node")
    ]
    edges = [
        (*_ends(link), {"capacity": link.findtext("preInstalledModule/capacity")})
        for link in root.iterfind("networkStructure/links/link")
    ]
    demands = [
        (*_ends(each), each.findtext("routingUnit", "1"), each.findtext("demandValue"), f"{name}, {each.get('id')}")
        for each in root.iterfind("demands/demand")
    ]
    measured = root.find("meta/time") is not None and not edges
    return _sndlib(nodes, edges, demands, root.findtext("meta/unit"), name, measured)


def read_sndlib_native(text: str, name: str) -> nx.MultiGraph:
    """An SNDlib network in the library's own text format."""
    sections = _sections(text.replace("(", " ( ").replace(")", " ) "), name, _SNDLIB_SECTION)
    body = {key: [line for line in found if line[1] != [")"]] for key, found in sections.items()}
    nodes = [(words[0], _place(words[3], words[2]) if len(words) > 3 else {}) for _, words in body.get("NODES", [])]
    edges, demands = [], []
    for line in body.get("LINKS", []):
        _, _, source, target, _, capacity = fields(line, "id ( source target ) capacity")
        edges.append((source, target, {"capacity": capacity, "place": line[0]}))
    for line in body.get("DEMANDS", []):
        _, _, source, target, _, size, value = fields(line, "id ( source target ) routing_unit value")
        demands.append((source, target, size, value, line[0]))
    unit = next((words[-1] for _, words in body.get("META", []) if words[0] == "unit"), None)
    return _sndlib(nodes, edges, demands, unit, name)


def _sndlib(
    nodes: list, edges: list, demands: list, unit: str | None, name: str, measured: bool = False
) -> nx.MultiGraph:
    """SNDlib says in a separate model file whether links and demands are directed, so we go by what is listed.

    Links are directed where most have their opposite beside them; otherwise an opposite is a parallel link. Demands
    are directed where links are, where any has its opposite, and in a `measured` matrix. A demand's value counts
    routing units. Mbit/s is spelt MBITPERSEC, and most networks state no unit.
    """
    listed = {(a, b) for a, b, _ in edges if a != b}
    directed = 2 * sum((b, a) in listed for a, b in listed) > len(listed)
    back = [(b, a, data) for a, b, data in edges if not (directed and (b, a) in listed)]
    graph = assemble(nodes, edges + back, name, directed=True)
    if stated := re.fullmatch(r"([KMGT]?)BITPERSEC", (unit or "").strip().upper()):
        graph.graph["capacity_unit"] = f"{stated[1]}bit/s"
    scale = mbps_per_unit(graph.graph["capacity_unit"]) if stated else 1
    triples = Demands(in_mbps=bool(stated))
    for a, b, size, value, place in demands:
        if unknown := [end for end in (a, b) if end not in graph]:
            raise InputError(f'{place}: "{unknown[0]}" is not a node. {suggest(unknown[0], graph)}')
        triples.append((a, b, scale * number(size, place, "routing unit") * number(value, place, "demand")))
    graph.graph["demands"] = triples if directed or measured else triples.both_ways_if_triangular()
    return graph


def _ends(element: Element) -> tuple[str, str]:
    return element.findtext("source", "").strip(), element.findtext("target", "").strip()


def _place(latitude: str | None, longitude: str | None, on_earth: bool = True) -> Attributes:
    return {"latitude": latitude, "longitude": longitude} if on_earth else {}


def read_totem(root: Element, name: str) -> nx.MultiGraph:
    """A TOTEM domain. Its links are directed, and down where an interface is. Its nodes are sorted."""
    igp = {link.get("id"): link for link in root.iterfind("igp/links/link")}
    nodes, statuses = [], {}
    for node in root.iterfind("topology/nodes/node"):
        location = next((place.attrib for place in node.iterfind("location")), {})
        nodes.append((node.get("id"), {**location, "status": node.findtext("status")}))
        for interface in node.iterfind("interfaces/interface"):
            statuses[node.get("id"), interface.get("id")] = interface.findtext("status")
    edges = []
    for link in root.iterfind("topology/links/link"):
        ends = [next(link.iterfind(tag), Element(tag)) for tag in ("from", "to")]
        own = [link.findtext("status"), *(statuses.get((end.get("node"), end.get("if"))) for end in ends)]
        static = igp.get(link.get("id"), Element("link"))
        data = {
            "weight": static.findtext("static/metric"),
            "capacity": link.findtext("bw") or static.findtext("static/mbw") or static.findtext("static/mrbw"),
            "status": "down" if "down" in (str(status).strip().lower() for status in own) else "up",
        }
        edges.append((ends[0].get("node"), ends[1].get("node"), data))
    graph = assemble(sorted(nodes, key=lambda node: natural(node[0])), edges, name, directed=True)
    if (unit := root.find("info/units/unit[@type='bandwidth']")) is not None:
        graph.graph["capacity_unit"] = unit.get("value", "").lower()
    return graph


def read_repetita(text: str, name: str) -> nx.MultiGraph:
    """A Repetita `.graph`: directed edges between nodes counted from 0, with bandwidth in kbit/s."""
    sections = _repetita_sections(text, name)
    nodes = []
    for index, line in enumerate(sections.get("NODES", [])):
        label, x, y = fields(line, "label x y")
        nodes.append((index, {"label": label, **_place(y, x)}))
    edges = []
    for line in sections.get("EDGES", []):
        _, source, target, weight, capacity = fields(line, "label src dest weight bw")
        edges.append((source, target, {"weight": weight, "capacity": capacity, "place": line[0]}))
    graph = assemble(nodes, edges, name, directed=True)
    graph.graph["capacity_unit"] = "kbit/s"
    return graph


def read_repetita_demands(text: str, name: str, nodes: list[str]) -> Demands:
    """A Repetita `.demands`: kbit/s between nodes that are known by their places in the topology."""
    demands, known = Demands(), {str(index): node for index, node in enumerate(nodes)}
    for line in _repetita_sections(text, name).get("DEMANDS", []):
        _, source, target, value = fields(line, "label src dest bw")
        if source not in known or target not in known:
            raise InputError(
                f"{line[0]} joins nodes {source} and {target}, but the topology's are 0 to {len(nodes) - 1}. "
                "Set network.topology to the .graph file of these demands."
            )
        demands.append((known[source], known[target], number(value, line[0], "demand") / 1000))
    ends = {end for source, target, _ in demands for end in (source, target)}
    if 2 < len(ends) < len(nodes) and ends == set(nodes[: len(ends)]) and len(demands) == len(ends) * (len(ends) - 1):
        raise InputError(
            f"{name} is a whole matrix for {len(ends)} nodes, but the topology has {len(nodes)}. "
            "Set network.topology to the .graph file of these demands."
        )
    return demands


def _repetita_sections(text: str, name: str) -> dict[str, list[Line]]:
    """Each section announces its length and starts with a line of column names."""
    sections = {key: body[1:] for key, body in _sections(text, name, r"(NODES|EDGES|DEMANDS) \d+").items()}
    for key, count in re.findall(r"(?m)^[ \t]*(NODES|EDGES|DEMANDS)[ \t]+(\d{1,18})[ \t]*$", text):
        if len(sections[key]) != int(count):
            raise InputError(
                f"{name} announces {count} {key} and lists {len(sections[key])}. Correct it or copy it again."
            )
    return sections


def read_rocketfuel(text: str, name: str) -> nx.MultiGraph:
    """A Rocketfuel `.intra`: a directed link a line, with its weight or its latency. Nodes are sorted."""
    edges = []
    for line in lines(text, name):
        source, target, weight = fields(line, "source target weight")
        edges.append((source, target, {"weight": weight, "place": line[0]}))
    nodes = sorted({end for edge in edges for end in edge[:2]}, key=lambda node: (natural(node), node))
    return assemble(((node, {}) for node in nodes), edges, name, directed=True)


def read_zhang_topology(text: str, name: str) -> nx.MultiGraph:
    """Zhang's `topo-*.txt`: routers, then directed links with capacity in kbit/s and OSPF weight."""
    sections = _sections(text, name, "router|link")
    routers = [fields(line, "name city latitude longitude") for line in sections.get("router", [])]
    edges = []
    for line in sections.get("link", []):
        source, target, capacity, weight = fields(line, "x y capacity weight")
        edges.append((source, target, {"weight": weight, "capacity": capacity, "place": line[0]}))
    graph = assemble(((words[0], _place(words[2], words[3])) for words in routers), edges, name, directed=True)
    graph.graph["capacity_unit"] = "kbit/s"
    return graph


def read_zhang_links(text: str, name: str) -> nx.MultiGraph:
    """Zhang's `links`: the names of the links and no more."""
    ends = [words[0].partition(",")[::2] for _, words in lines(text, name)]
    nodes = {node: None for pair in ends if "*" in pair for node in pair if node != "*"}
    graph = assemble(((n, {}) for n in nodes), ((*pair, {}) for pair in ends if "*" not in pair), name, True)
    graph.graph["notes"] = [f"{name} has no weights, so paths go by hop count. The topo file and A have them."]
    return graph
