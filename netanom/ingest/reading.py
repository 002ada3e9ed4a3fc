"""Measured traffic for a study: read the samples, bin them, settle the gaps, and put the columns in a network's order.

The result is a `Recording`, a matrix of bins x flows or links in Mbit/s that a simulation can replay. Each of its bins
has either every value or none.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from netanom.core.arrays import Floats
from netanom.files.archives import natural_key
from netanom.ingest.binning import to_bins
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
    files: tuple[Path, ...]
    units: tuple[str, ...]
    """Those that the values were read in."""
    findings: tuple[Finding, ...]


def read_traffic(options: TrafficOptions, routing: Routing) -> Recording:
    """The measured traffic that `options` names, as flows or link loads of `routing`.

    >>> import networkx as nx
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
    binned = to_bins(read_samples(options, routing), options, routing)
    values, names, findings = settle_gaps(binned.values, binned.names, binned.kind, binned.source)
    columns = names
    if routing is None:
        if binned.sparse:  # A list of pairs becomes the full matrix of the nodes that it mentions.
            nodes = sorted({node for name in names for node in Ends.parse(name) or ()}, key=natural_key)
            columns = tuple(Ends(*pair).name for pair in product(nodes, nodes))
    elif binned.kind == "links":
        if len(names) < len(routing.links):
            routing = routing.measured(sorted(routing.link_index[name] for name in names))
        columns = routing.links
    else:
        columns = routing.flows
        if not binned.sparse:
            findings += _absent_flows(names, columns)
    if columns != names:
        check_size(len(values), len(columns), binned.source)
        values = _rearranged(values, names, columns)
    findings = [*examine(values, columns, binned.kind, routing, binned.grid), *findings, *binned.findings]
    return Measured(values, columns, binned.kind, routing, binned.grid, binned.files, binned.units, tuple(findings))


def _absent_flows(names: tuple[str, ...], flows: tuple[str, ...]) -> list[Finding]:
    """A finding on the network's `flows` that are not among the `names` of the columns."""
    given = set(names)
    with_loops = any(map(to_itself, names))  # Many matrices leave out all flows from a node to itself.
    absent = [flow for flow in flows if flow not in given and (with_loops or not to_itself(flow))]
    return finding("absent", "flow", "with no column, taken as zero", absent)


def _rearranged(values: Floats, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    """The `wanted` columns of `values`, whose own have these `names`. One that is not there is zero."""
    positions = pd.Index(names).get_indexer(pd.Index(wanted))  # -1 for a name that is not there.
    arranged = values.take(positions, axis=1)
    arranged[:, positions < 0] = 0 * values[:, :1]  # 0 * NaN is NaN, so a missing bin stays missing.
    return arranged
