"""What netanom reads in a topology or in traffic files, and what is odd in them.

Loading libraries is most of a short run, so a topology is read without pandas, and traffic without networkx.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import create_model

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.core.paths import expand_home
from netanom.core.section import Section
from netanom.core.units import WEEK_SECONDS
from netanom.experiment.scenario.sweep import validate, with_values
from netanom.files.csv_output import write_csv
from netanom.files.downloads import dataset
from netanom.ingest.options import TrafficOptions
from netanom.network.formats.by_content import is_topology
from netanom.network.routing import Routing, end_nodes, route

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from netanom.ingest.reading import Measured


class _Traffic(Section):
    traffic: TrafficOptions


@dataclass(frozen=True, eq=False)
class Inspection:
    """What `inspect` found."""

    summary: dict[str, Any]
    """What `netanom inspect --json` prints."""
    _network: Routing | nx.DiGraph | None = field(default=None, repr=False)
    _measured: Measured | None = field(default=None, repr=False)

    @cached_property
    def routing(self) -> Routing | None:
        """The network's routing matrix with its names; None without a topology."""
        return _routed(self._network)

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each case: its `kind`, the `finding` that it belongs to, and the `case` itself."""
        import pandas as pd

        rows = []
        for finding in self.summary["findings"]:
            for case in finding["cases"] or [""]:
                rows.append((finding["kind"], finding["phrase"], case))
        return pd.DataFrame(rows, columns=["kind", "finding", "case"])

    @cached_property
    def traffic(self) -> pd.DataFrame | None:
        """Bins x flows or links in Mbit/s, by time where there are times. A missing bin is a row of NaN."""
        import pandas as pd

        traffic = self._measured
        if traffic is None:
            return None
        grid = traffic.grid
        index: pd.Index = pd.RangeIndex(len(traffic.values), name="bin")
        if grid.start is not None:
            elapsed = pd.to_timedelta(index * grid.bin_seconds, "s")
            index = (grid.start + elapsed).rename("time")
        return pd.DataFrame(traffic.values, index, list(traffic.columns), copy=False)


@checked
def inspect(
    files: Any = (),
    *,
    topology: Any = None,
    unit: str | None = None,
    bin: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Inspection:
    """Read a topology, traffic or both, as a run would, and list what is odd in them.

    Args:
        files: A path, glob, folder, array or DataFrame, or a list of them. The first or the last may be a topology.
        topology: A bundled name, a file or a networkx graph, to match the traffic to.
        unit: The unit of the values, such as "kbit/s", where the files do not say.
        bin: The length of a bin, such as "5min".
        overrides: Other keys of `[network]` and `[traffic]`, such as `{"traffic.counters": True}`.

    >>> inspect("abilene").summary["links"]
    54
    >>> import pandas as pd
    >>> loads = pd.DataFrame({"chinng>iplsng": [400, None, 600]})
    >>> found = inspect(loads, topology="abilene", unit="Mbit/s", bin="5min")
    >>> found.summary["mean_total_mbps"], found.findings["finding"][0]
    (500.0, '1 missing bin in 1 gap')
    """
    network, options = _open(files, topology, unit, bin, overrides)
    summary: dict[str, Any] = {"files": []}
    findings = []
    measured = None
    if network is not None:
        summary, notes = _network_summary(network)
        findings += [{"kind": "topology", "phrase": note, "cases": []} for note in notes]
    if options.measured:
        network = _routed(network)
        measured = _read(options, network)
        summary = _traffic_summary(measured) | summary
        summary["files"] += map(str, measured.files)
        findings += [vars(finding) | {"cases": list(finding.cases)} for finding in measured.findings]
    summary["findings"] = findings
    return Inspection(summary, network, measured)


@checked
def draft_columns(
    files: Any, *, topology: Any = None, overrides: Mapping[str, Any] | None = None, out: Path | str | None = None
) -> pd.DataFrame:
    """A column map to check and finish, with "?" where a name does not tell the link.

    Args:
        files: The traffic, as `inspect` takes it.
        topology: The network whose links the columns are.
        overrides: Keys of `[network]` and `[traffic]`, such as those that name a Prometheus server.
        out: A new file to write the map to.

    Returns:
        A row for each column of the traffic: `column`, its `name` in the network, and a `note` on why.
    """
    from netanom.ingest.columns.drafting import draft_map

    if out is not None:
        out = expand_home(out)
        if out.exists():
            raise InputError(f"{out} exists already, and may hold your edits. Remove it, or choose another name.")
    network, options = _open(files, topology, None, None, overrides)
    if not options.measured:
        raise InputError("A column map is drafted from traffic. Name the traffic files.")
    draft = draft_map(options, _routed(network))
    if out is not None:
        write_csv(draft, out)
    return draft


def names_a_topology(source: Any) -> bool:
    """Whether `source` is a networkx graph, a bundled topology's name or a file that describes a network."""
    if not isinstance(source, str | Path):
        return hasattr(source, "adj")  # Tells a graph without importing networkx.
    path = expand_home(source)
    if not path.exists():
        from netanom.network.topology import bundled_topologies

        return str(source).casefold() in bundled_topologies()
    return is_topology(path)


def _open(
    files: Any, topology: Any, unit: str | None, bin: str | None, overrides: Mapping[str, Any] | None
) -> tuple[Routing | nx.DiGraph | None, TrafficOptions]:
    """The network, if one is named, and the traffic's options, from the arguments of `inspect`."""
    sources = list(files) if isinstance(files, list | tuple) else [files]
    overrides = dict(overrides or {})
    overrides_name_network = "network.topology" in overrides or "network.routing" in overrides
    if topology is None and not overrides_name_network:
        topology = _pop_topology(sources)
    given = {"network.topology": topology, "traffic.files": sources or None, "traffic.unit": unit, "traffic.bin": bin}
    values = {key: value for key, value in given.items() if value is not None}
    tables = with_values({"traffic": {}}, values | overrides)
    if tables.keys() == {"traffic"}:
        options = validate(tables, _Traffic).traffic
        if not options.measured:
            raise InputError("There is nothing to inspect. Name a topology or traffic files.")
        if not options.dataset:  # A dataset brings its own network.
            return None, options
    return _with_network(tables)


def _pop_topology(sources: list[Any]) -> Any:
    """Remove the first or the last source if it is a topology, and return it. Testing a long series would be slow."""
    first_is_topology = len(sources) > 0 and names_a_topology(sources[0])
    last_is_topology = len(sources) > 1 and names_a_topology(sources[-1])
    if first_is_topology and last_is_topology:
        raise InputError(f"{sources[0]} and {sources[-1]} are both topologies. Inspect them one at a time.")
    if first_is_topology:
        return sources.pop(0)
    if last_is_topology:
        return sources.pop()
    return None


def _with_network(tables: dict[str, Any]) -> tuple[Routing | nx.DiGraph, TrafficOptions]:
    from netanom.network.topology import NetworkOptions, read_network

    # `_Traffic` with a [network] table too. It is made here, since `NetworkOptions` needs networkx.
    schema = create_model("Inputs", __base__=_Traffic, network=(NetworkOptions | None, None))
    inputs: Any = validate(tables, schema)
    network = inputs.network
    if network is None and inputs.traffic.dataset:
        network = NetworkOptions(topology=dataset(inputs.traffic.dataset).topology)
    return read_network(network or NetworkOptions()), inputs.traffic


def _routed(network: Routing | nx.DiGraph | None) -> Routing | None:
    if network is None or isinstance(network, Routing):
        return network
    return route(network)


def _read(options: TrafficOptions, routing: Routing | None) -> Measured:
    from netanom.ingest.reading import read_measured

    try:
        return read_measured(options, routing)
    except InputError as error:
        if len(options.files) != 1:
            raise
        [file] = options.files
        reason = str(error).removeprefix(str(file))
        if names_a_topology(file) and "topology" not in reason:
            raise InputError(f"{error} If the file is a topology, inspect it without --topology.") from None
        raise


def _network_summary(network: Routing | nx.DiGraph) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The counts and the reader's notes. A graph is counted as `route` would, without working out its paths."""
    if isinstance(network, Routing):
        nodes = list(network.nodes)
        access_links = sum(ends.is_access_link for ends in network.link_ends if ends)
        links, flows = network.matrix.shape
        paths = "as given"
        capacity = network.capacity
        files = network.files
        notes = network.notes
    else:
        nodes = end_nodes(network)
        access_links = 2 * len(nodes)
        links = len(network.edges) + access_links
        flows = len(nodes) ** 2
        weights = {weight for *_, weight in network.edges(data="weight")}
        paths = "by weight" if len(weights) > 1 else "by hop count"
        capacity = np.array([mbps for *_, mbps in network.edges(data="capacity", default=np.nan)], float)
        files = network.graph.get("files", ())
        notes = network.graph.get("notes", ())
    summary = {
        "nodes": len(nodes) or None,
        "links": links,
        "flows": flows,
        "access_links": access_links,
        "links_with_capacity": int(np.isfinite(capacity).sum()),
        "paths": paths,
        "node_names": nodes,
        "files": list(map(str, files)),
    }
    return summary, notes


def _traffic_summary(traffic: Measured) -> dict[str, Any]:
    grid = traffic.grid
    totals = traffic.values.sum(axis=1)
    flows = None if traffic.kind == "links" else len(traffic.columns)
    return {
        "kind": traffic.kind,
        "bins": len(totals),
        "missing_bins": int(np.isnan(totals).sum()),
        "bin_seconds": int(grid.bin_seconds) if grid.bin_seconds % 1 == 0 else grid.bin_seconds,
        "weeks": len(totals) * grid.bin_seconds / WEEK_SECONDS,
        "start": grid.start.isoformat() if grid.start else None,
        "columns": len(traffic.columns),
        "flows": flows,
        "units": list(traffic.units),
        "mean_total_mbps": float(np.nanmean(totals)),
        "peak_total_mbps": float(np.nanmax(totals)),
    }
