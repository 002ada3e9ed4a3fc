"""Topologies, routing and synthetic weeks, each beside the script that one would write with networkx and NumPy."""

import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
from harness import compare, measure, netanom, process, real_data, seconds
from scipy import signal, sparse

from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_trace
from netanom.network.routing import end_nodes, route
from netanom.network.topology import NetworkOptions, load_routing, load_topology
from netanom.traffic.deviation import SMOOTHING
from netanom.traffic.synthetic.model import persistence, waves


def networkx_gml(path):
    """networkx refuses the Zoo's files until they are declared multigraphs and their labels are ignored."""
    return nx.DiGraph(nx.parse_gml(path.read_text().replace("graph [", "graph [ multigraph 1", 1), label="id"))


def networkx_routing(graph):
    """The backbone rows of the same matrix: for each destination, each node's shares from those of its next hops."""
    rows = {edge: row for row, edge in enumerate(graph.edges)}
    place = {node: at for at, node in enumerate(end_nodes(graph))}
    entries = []
    for target in place:
        hops, distance = nx.dijkstra_predecessor_and_distance(graph.reverse(copy=False), target)
        shares = {}
        for node in sorted(distance, key=distance.get):
            own = shares[node] = {}
            for hop in hops[node]:
                for row, share in [(rows[node, hop], 1), *shares[hop].items()]:
                    own[row] = own.get(row, 0) + share / len(hops[node])
            if node in place:
                entries += [(share, row, place[node] * len(place) + place[target]) for row, share in own.items()]
    values, links, flows = zip(*entries, strict=True)
    return sparse.csc_array((values, (links, flows)), (len(rows), len(place) ** 2))


def numpy_flows(trace, rng):
    """A week of the same model, less its spikes, as flows x bins."""
    model, like, bins = trace.model, trace.like, trace.bins_per_week

    def noise(scales):
        return sum(
            scale[:, None] * signal.lfilter([(1 - p**2) ** 0.5], [1, -p], rng.standard_normal((len(scale), bins)))
            for scale, p in zip(scales.T, persistence(trace.bin_seconds), strict=True)
        )

    shared = model.cycles[like] @ waves(trace.bin_seconds) + model.loadings[like] @ noise(model.common)
    return trace.mean[:, None] * np.exp(model.level[like, None] + shared + noise(model.noise[like]))


def numpy_week(trace):
    flows = numpy_flows(trace, np.random.default_rng(0))

    def error(values):
        values = values - values[:, :1]
        return np.abs(values - signal.lfilter([0, SMOOTHING], [1, SMOOTHING - 1], values))

    return trace.routing.matrix @ flows, np.minimum(error(flows), error(flows[:, ::-1])[:, ::-1]).max(axis=0)


def numpy_generate(weeks, out):
    import pandas as pd

    trace, rng = open_trace(TrafficOptions(), load_routing(NetworkOptions())), np.random.default_rng(0)
    values = np.hstack([numpy_flows(trace, rng) for _ in range(weeks)]).T.astype(np.float32)
    pd.DataFrame(values, pd.date_range("2004-03-01", periods=len(values), freq="5min"), trace.routing.flows).to_csv(out)


def time_network(name, path, repeats):
    graph = load_topology(path)
    ours, theirs = seconds(lambda: route(graph), repeats), seconds(lambda: networkx_routing(graph), repeats)
    compare(f"routing matrix, {name}", ours, "networkx loop", theirs)


def time_week(name, path):
    trace = open_trace(TrafficOptions(), load_routing(NetworkOptions(topology=path)))
    ours, theirs = seconds(lambda: trace.week(0)), seconds(lambda: numpy_week(trace))
    compare(f"a synthetic week, {name}", ours, "NumPy, all flows at once", theirs)


def time_generate(weeks, out):
    ours = seconds(lambda: netanom("generate", "--weeks", weeks, "--out", out), 2)
    theirs = seconds(lambda: process(sys.executable, __file__, weeks, out.with_stem("script")), 1)
    compare(f"`netanom generate`, {weeks} Abilene weeks as CSV", ours, "NumPy and pandas script", theirs)


def time_reading(path):
    peer = networkx_gml if path.suffix == ".gml" else lambda path: nx.DiGraph(nx.read_graphml(path))
    compare(f"read {path.name}", seconds(lambda: load_topology(path), 5), "networkx", seconds(lambda: peer(path), 5))


def time_command(name, path, weeks, out):
    peak = []
    took = seconds(lambda: peak.append(netanom("generate", "--topology", path, "--weeks", weeks, "--out", out)), 1)
    measure(
        f"`netanom generate`, {name}, {weeks} week{'s' * (weeks > 1)} of link loads", f"{took:.3g} s, {peak[0]:.0f} MiB"
    )


def main(folder):
    time_generate(2, folder / "weeks.csv")
    time_generate(24, folder / "weeks.csv")
    zoo = real_data() / "formats" / "topology-zoo"
    # A child's peak memory starts from ours, so the commands run before this process grows.
    for name, weeks in [("Cogentco", 1), ("Cogentco", 10), ("Kdl", 1)]:
        time_command(name, zoo / f"{name}.gml", weeks, folder / "weeks.npy")
    for name in ("Surfnet.gml", "Kdl.gml", "Kdl.graphml"):
        time_reading(zoo / name)
    time_network("Surfnet", zoo / "Surfnet.gml", 3)
    time_network("Cogentco", zoo / "Cogentco.gml", 2)
    time_week("Abilene", "abilene")
    time_week("Surfnet", zoo / "Surfnet.gml")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        numpy_generate(int(sys.argv[1]), sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
