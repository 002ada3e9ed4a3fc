"""Measured traffic for a study: read the samples, bin them, settle the gaps, and put the columns in a network's order.

The result is a `Recording`, a matrix of bins x flows or links in Mbit/s that a simulation can replay. Each of its bins
has either every value or none.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.files.archives import natural
from netanom.ingest.binning import BinnedTraffic, to_bins
from netanom.ingest.columns.matching import to_itself
from netanom.ingest.findings import examine
from netanom.ingest.gaps import settle_gaps
from netanom.ingest.grid import TimeGrid
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, Kind, check_size, finding
from netanom.ingest.sampling import read_samples
from netanom.network.ends import Ends

if TYPE_CHECKING:
    from netanom.network.routing import Routing
    from netanom.traffic.recording import Recording


@dataclass(frozen=True, eq=False)
class Measured:
    """All that was learnt from a source, with or without a network."""

    values: Floats
    """Bins x columns in Mbit/s. A missing bin is a whole row of NaN."""
    columns: tuple[str, ...]
    kind: Kind | None
    """None where there is no network and the columns do not tell."""
    routing: Routing | None
    """Cut down to the measured links."""
    grid: TimeGrid
    files: tuple[Path, ...] = ()
    units: tuple[str, ...] = ()
    """Those that the values were read in."""
    findings: tuple[Finding, ...] = ()


def read_traffic(options: TrafficOptions, routing: Routing) -> Recording:
    """The measured traffic that `options` names, as flows or link loads of `routing`.

    >>> import networkx as nx, pandas as pd
    >>> from netanom.network.routing import route
    >>> table = pd.DataFrame({"time": ["2024-05-01 00:00", "2024-05-01 00:05"], "b -> a": [500, 250]})
    >>> recording = read_traffic(TrafficOptions(files=table, unit="kbit/s"), route(nx.DiGraph(["AB", "BA"])))
    >>> recording.routing.links, recording.bin_seconds, recording.values.tolist()
    (('B>A',), 300.0, [[0.5], [0.25]])
    """
    from netanom.traffic.recording import Recording

    found = read_measured(options, routing)
    assert found.kind and found.routing
    phrases = tuple(remark.phrase for remark in found.findings)
    return Recording(
        found.values, found.kind, found.routing, found.grid.bin_seconds, found.grid.start, found.files, phrases
    )


def read_measured(options: TrafficOptions, routing: Routing | None = None) -> Measured:
    """`read_traffic` with the cases behind each finding. Without `routing`, columns stay as the source has them."""
    binned = to_bins(read_samples(options, routing), options, routing, overwrite=True)
    traffic = _lined_up(binned, routing)
    oddities = examine(traffic.values, traffic.columns, traffic.kind, traffic.routing, traffic.grid)
    findings = (*oddities, *traffic.findings, *binned.findings)
    return replace(traffic, files=binned.files, units=binned.units, findings=findings)


def _lined_up(binned: BinnedTraffic, routing: Routing | None) -> Measured:
    """Settle the gaps, and order the columns as the network's measured links or as all its flows.

    A flow without a column is zero.
    """
    values, kept, findings = settle_gaps(binned.values, binned.names, binned.kind, binned.source)
    names = tuple(binned.names[column] for column in kept)
    positions = binned.positions[kept]
    if routing is None:
        if binned.sparse:  # A list of pairs becomes the full matrix of the nodes that it mentions.
            nodes = sorted({node for name in names for node in Ends.parse(name) or ()}, key=natural)
            flows = {Ends(*pair).name: position for position, pair in enumerate(product(nodes, nodes))}
            values = _among_flows(values, np.array([flows[name] for name in names]), len(flows), binned.source)
            names = tuple(flows)
    elif binned.kind == "links":
        if len(positions) < len(routing.links):
            routing = routing.measured(np.sort(positions))
        values = values.take(np.argsort(positions), axis=1)
        names = routing.links
    elif names != routing.flows:
        values = _among_flows(values, positions, len(routing.flows), binned.source)
        given = set(names)
        with_loops = any(map(to_itself, names))  # Many matrices leave out all flows from a node to itself.
        absent = [flow for flow in routing.flows if flow not in given and (with_loops or not to_itself(flow))]
        if not binned.sparse:
            findings += finding("absent", "flow", "with no column, taken as zero", absent)
        names = routing.flows
    return Measured(values, names, binned.kind, routing, binned.grid, findings=tuple(findings))


def _among_flows(values: Floats, positions: Ints, count: int, source: str) -> Floats:
    """The columns at their positions among `count` flows. The others are zero, or NaN in a missing bin."""
    check_size(len(values), count, source)
    columns = np.full(count, -1)  # For each flow, its column in `values`, or -1 if it has none.
    columns[positions] = np.arange(len(positions))
    flows = values.take(columns, axis=1)
    flows[:, columns < 0] = 0 * values[:, :1]  # 0 * NaN is NaN, so a missing bin stays missing.
    return flows
