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

from netanom.core.errors import InputError
from netanom.core.section import Section
from netanom.core.units import WEEK_SECONDS
from netanom.experiment.scenario.sweep import validate, with_values
from netanom.files.output import write_csv
from netanom.ingest.options import TrafficOptions
from netanom.network.formats.by_content import is_topology

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from netanom.ingest.reading import IngestResult
    from netanom.network.routing import Routing


class _Traffic(Section):
    traffic: TrafficOptions


@dataclass(frozen=True, eq=False)
class Inspection:
    """What `inspect` found."""

    summary: dict[str, Any]
    """What `netanom inspect --json` prints."""
    _network: Routing | nx.DiGraph | None = field(default=None, repr=False)
    _ingested: IngestResult | None = field(default=None, repr=False)

    @cached_property
    def routing(self) -> Routing | None:
        """The network's routing matrix with its names; None without a topology."""
        return _routed(self._network)

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each case: its `kind`, the `finding` that it belongs to, and the `case` itself."""
        import pandas as pd

        rows = [
            (finding["kind"], finding["phrase"], case)
            for finding in self.summary["findings"]
            for case in finding["cases"] or [""]
        ]
        return pd.DataFrame(rows, columns=["kind", "finding", "case"])

    @cached_property
    def traffic(self) -> pd.DataFrame | None:
        """Bins x flows or links in Mbit/s, by time where there are times. A missing bin is a row of NaN."""
        import pandas as pd

        if self._ingested is None:
            return None
        traffic, clock = self._ingested.traffic, self._ingested.clock
        index: pd.Index = pd.RangeIndex(len(traffic.values), name="bin")
        if clock.start is not None:
            index = (clock.start + pd.to_timedelta(index * clock.bin_seconds, "s")).rename("time")
        return pd.DataFrame(traffic.values, index, list(traffic.columns), copy=False)


def inspect(
    files: Any = (),
    *,
    topology: Any = None,
    unit: str | None = None,
    bin: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Inspection:
    """Read a topology, traffic or both, as a run would, and list what is odd in them.

    `files` is a path, glob, folder, array or DataFrame, or a list of them; one may be a topology. `overrides`
    sets keys of `[network]` and `[traffic]`, such as `{"traffic.counters": True}`.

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
    findings, found = [], None
    if network is not None:
        summary, notes = _network_summary(network)
        findings += [{"kind": "topology", "phrase": note, "cases": []} for note in notes]
    if options.measured:
        found = _read(options, network := _routed(network))
        summary = _traffic_summary(found) | summary
        summary["files"] += map(str, found.files)
        findings += [{"kind": f.kind, "phrase": f.phrase, "cases": list(f.cases)} for f in found.findings]
    summary["findings"] = findings
    return Inspection(summary, network, found)


def draft_columns(
    files: Any, *, topology: Any = None, overrides: Mapping[str, Any] | None = None, out: Path | str | None = None
) -> pd.DataFrame:
    """A column map to check and finish, with "?" where a name does not tell the link. `out` must be a new file."""
    from netanom.ingest.columns.drafting import draft_map

    if out is not None and Path(out).exists():
        raise InputError(f"{out} exists already, and may hold your edits. Remove it, or choose another name.")
    network, options = _open(files, topology, None, None, overrides)
    if not options.files:
        raise InputError("A column map is drafted from traffic. Name the traffic files.")
    draft = draft_map(options, _routed(network))
    if out is not None:
        write_csv(draft, out)
    return draft


def names_a_topology(source: Any) -> bool:
    """Whether `source` is a networkx graph, a bundled topology's name or a file that describes a network."""
    if not isinstance(source, str | Path):
        return hasattr(source, "adj")
    path = Path(source).expanduser()
    if not path.exists():
        from netanom.network.topology import bundled_topologies

        return str(source).casefold() in bundled_topologies()
    return is_topology(path)


def _open(
    files: Any, topology: Any, unit: str | None, bin: str | None, overrides: Mapping[str, Any] | None
) -> tuple[Routing | nx.DiGraph | None, TrafficOptions]:
    sources = list(files) if isinstance(files, list | tuple) else [files]
    overrides = dict(overrides or {})
    if topology is None and not {"network.topology", "network.routing"} & set(overrides):
        # Of a long series, the ends are enough to look at.
        ends = [at for at in sorted({0, len(sources) - 1}) if sources and names_a_topology(sources[at])]
        if len(ends) > 1:
            raise InputError(f"{sources[0]} and {sources[-1]} are both topologies. Inspect them one at a time.")
        topology = sources.pop(ends[0]) if ends else None
    given = {"network.topology": topology, "traffic.files": sources or None, "traffic.unit": unit, "traffic.bin": bin}
    values = {key: value for key, value in given.items() if value is not None}
    tables = with_values({"traffic": {}}, values | overrides)
    if tables.keys() == {"traffic"} and not (options := validate(tables, _Traffic).traffic).dataset:
        if not options.measured:
            raise InputError("There is nothing to inspect. Name a topology or traffic files.")
        network = None
    else:
        network, options = _with_network(tables)
    if options.measured and not options.files:
        from netanom.ingest.sources.opening import fetched

        options = fetched(options)
    return network, options


def _with_network(tables: dict[str, Any]) -> tuple[Routing | nx.DiGraph, TrafficOptions]:
    from netanom.network.topology import NetworkOptions, read_network

    schema = create_model("Inputs", __base__=_Traffic, network=(NetworkOptions | None, None))
    inputs: Any = validate(tables, schema)
    if inputs.network is not None or not inputs.traffic.dataset:
        return read_network(inputs.network or NetworkOptions()), inputs.traffic
    from netanom.files.downloads import dataset

    return read_network(NetworkOptions(topology=dataset(inputs.traffic.dataset).topology)), inputs.traffic


def _routed(network: Routing | nx.DiGraph | None) -> Routing | None:
    if network is None:
        return None
    from netanom.network.routing import Routing, route

    return network if isinstance(network, Routing) else route(network)


def _read(options: TrafficOptions, routing: Routing | None) -> IngestResult:
    from netanom.ingest.reading import IngestResult, read_measured

    if options.dataset and routing is not None:
        from netanom.ingest.sources.opening import open_recording

        return IngestResult.of(open_recording(options, routing))
    try:
        return read_measured(options, routing)
    except InputError as error:
        file, *others = options.files
        if not others and names_a_topology(file) and "topology" not in str(error).removeprefix(str(file)):
            raise InputError(f"{error} If the file is a topology, inspect it without --topology.") from None
        raise


def _network_summary(network: Routing | nx.DiGraph) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The counts and the reader's notes. A graph is counted as `route` would, without working out its paths."""
    from netanom.network.routing import Routing, end_nodes

    if isinstance(network, Routing):
        nodes, links, flows, paths = list(network.nodes), len(network.links), len(network.flows), "as given"
        access, capacity = sum("*" in link.split(">") for link in network.links), network.capacity
        files, notes = network.files, network.notes
    else:
        nodes = end_nodes(network)
        access, flows = 2 * len(nodes), len(nodes) ** 2
        links, weights = len(network.edges) + access, {weight for *_, weight in network.edges(data="weight")}
        paths = "by weight" if len(weights) > 1 else "by hop count"
        capacity = np.array([mbps for *_, mbps in network.edges(data="capacity", default=np.nan)], float)
        files, notes = network.graph.get("files", ()), network.graph.get("notes", ())
    counts = {"nodes": len(nodes) or None, "links": links, "flows": flows, "access_links": access}
    counts["links_with_capacity"] = int(np.isfinite(capacity).sum())
    return counts | {"paths": paths, "node_names": nodes, "files": list(map(str, files))}, notes


def _traffic_summary(found: IngestResult) -> dict[str, Any]:
    traffic, clock = found.traffic, found.clock
    totals = traffic.values.sum(axis=1)
    flows = None if traffic.kind == "links" else len(traffic.columns)
    return {
        "kind": traffic.kind,
        "bins": len(totals),
        "missing_bins": int(np.isnan(totals).sum()),
        "bin_seconds": int(clock.bin_seconds) if clock.bin_seconds % 1 == 0 else clock.bin_seconds,
        "weeks": len(totals) * clock.bin_seconds / WEEK_SECONDS,
        "start": clock.start.isoformat() if clock.start else None,
        "columns": len(traffic.columns),
        "flows": flows,
        "units": list(found.units),
        "mean_total_mbps": float(np.nanmean(totals)),
        "peak_total_mbps": float(np.nanmax(totals)),
    }
