"""Topologies, routing and synthetic weeks, each beside the script that one would write with networkx and NumPy."""

import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np
from harness import compare, measure, netanom, process, real_data, seconds
from scipy import signal, sparse

from netanom.core.words import counted
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_trace
from netanom.network.routing import end_nodes, route
from netanom.network.topology import NetworkOptions, load_routing, load_topology
from netanom.traffic.deviation import SMOOTHING
from netanom.traffic.synthetic.model import bin_correlations, waves


def networkx_topology(path):
    """Read a topology with networkx, which refuses the Zoo's GML until it is declared a multigraph."""
    if path.suffix == ".graphml":
        return nx.DiGraph(nx.read_graphml(path))
    text = path.read_text().replace("graph [", "graph [ multigraph 1", 1)
    return nx.DiGraph(nx.parse_gml(text, label="id"))


def networkx_routing(graph):
    """Compute the backbone rows of the routing matrix. A node's shares follow from those of its next hops."""
    row_of_link = {link: row for row, link in enumerate(graph.edges)}
    number = {node: index for index, node in enumerate(end_nodes(graph))}
    entries = []
    for destination in number:
        next_hops, distance = nx.dijkstra_predecessor_and_distance(graph.reverse(copy=False), destination)
        shares_from = {}
        for node in sorted(distance, key=distance.get):
            shares = {}
            for hop in next_hops[node]:
                for row, share in [(row_of_link[node, hop], 1), *shares_from[hop].items()]:
                    shares[row] = shares.get(row, 0) + share / len(next_hops[node])
            shares_from[node] = shares
            if node in number:
                flow = number[node] * len(number) + number[destination]
                entries += [(share, row, flow) for row, share in shares.items()]
    values, links, flows = zip(*entries, strict=True)
    return sparse.csc_array((values, (links, flows)), (len(row_of_link), len(number) ** 2))


def numpy_flows(trace, rng):
    """Draw a week of the synthetic model, without its spikes, as flows x bins."""
    model = trace.model
    rows = trace.model_rows

    def noise(scales):
        total = 0
        for scale, memory in zip(scales.T, bin_correlations(trace.bin_seconds), strict=True):
            white = rng.standard_normal((len(scale), trace.bins_per_week))
            total = total + scale[:, None] * signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], white)
        return total

    shared = model.cycles[rows] @ waves(trace.bin_seconds) + model.loadings[rows] @ noise(model.common)
    return trace.mean[:, None] * np.exp(model.level[rows, None] + shared + noise(model.noise[rows]))


def numpy_week(trace):
    """Return a week's link loads, and each bin's largest deviation of a flow from its moving average."""
    flows = numpy_flows(trace, np.random.default_rng(0))

    def forecast_error(values):
        values = values - values[:, :1]
        return np.abs(values - signal.lfilter([0, SMOOTHING], [1, SMOOTHING - 1], values))

    forwards = forecast_error(flows)
    backwards = forecast_error(flows[:, ::-1])[:, ::-1]
    return trace.routing.matrix @ flows, np.minimum(forwards, backwards).max(axis=0)


def numpy_generate(weeks, out):
    import pandas as pd

    trace = synthetic_trace("abilene")
    rng = np.random.default_rng(0)
    values = np.hstack([numpy_flows(trace, rng) for _ in range(weeks)]).T.astype(np.float32)
    times = pd.date_range("2004-03-01", periods=len(values), freq="5min")
    pd.DataFrame(values, times, trace.routing.flows).to_csv(out)


def synthetic_trace(topology):
    return open_trace(TrafficOptions(), load_routing(NetworkOptions(topology=topology)))


def time_reading(path):
    ours = seconds(lambda: load_topology(path), 5)
    theirs = seconds(lambda: networkx_topology(path), 5)
    compare(f"read {path.name}", ours, "networkx", theirs)


def time_routing(path, repeats):
    graph = load_topology(path)
    ours = seconds(lambda: route(graph), repeats)
    theirs = seconds(lambda: networkx_routing(graph), repeats)
    compare(f"routing matrix, {path.stem}", ours, "networkx loop", theirs)


def time_week(name, topology):
    trace = synthetic_trace(topology)
    ours = seconds(lambda: trace.week(0))
    theirs = seconds(lambda: numpy_week(trace))
    compare(f"a synthetic week, {name}", ours, "NumPy, all flows at once", theirs)


def time_generate(weeks, out):
    ours = seconds(lambda: netanom("generate", "--weeks", weeks, "--out", out), 2)
    theirs = seconds(lambda: process(sys.executable, __file__, weeks, out.with_stem("script")), 1)
    compare(f"`netanom generate`, {weeks} Abilene weeks as CSV", ours, "NumPy and pandas script", theirs)


def time_large_generate(path, weeks, out):
    start = time.perf_counter()
    peak_mib = netanom("generate", "--topology", path, "--weeks", weeks, "--out", out)
    job = f"`netanom generate`, {path.stem}, {counted(weeks, 'week')} of link loads"
    measure(job, f"{time.perf_counter() - start:.3g} s")
    measure(f"{job}: memory", f"{peak_mib:.0f} MiB")


def main(folder):
    time_generate(2, folder / "weeks.csv")
    time_generate(24, folder / "weeks.csv")
    zoo = real_data() / "formats" / "topology-zoo"
    # A child's peak memory starts from ours, so the commands run before this process grows.
    for name, weeks in [("Cogentco", 1), ("Cogentco", 10), ("Kdl", 1)]:
        time_large_generate(zoo / f"{name}.gml", weeks, folder / "weeks.npy")
    for name in ("Surfnet.gml", "Kdl.gml", "Kdl.graphml"):
        time_reading(zoo / name)
    time_routing(zoo / "Surfnet.gml", 3)
    time_routing(zoo / "Cogentco.gml", 2)
    time_week("Abilene", "abilene")
    time_week("Surfnet", zoo / "Surfnet.gml")


if __name__ == "__main__":
    if len(sys.argv) == 3:  # The peer of `netanom generate`, in a process of its own.
        numpy_generate(int(sys.argv[1]), sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
