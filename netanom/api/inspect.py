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
    routing: Routing | None = field(default=None, repr=False)
    _survey: IngestResult | None = field(default=None, repr=False)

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

        if self._survey is None:
            return None
        traffic, clock = self._survey.traffic, self._survey.clock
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
    routing, options = _open(files, topology, unit, bin, overrides)
    summary: dict[str, Any] = {}
    findings, found = [], None
    if routing is not None:
        summary |= _network_summary(routing)
        findings += [{"kind": "topology", "phrase": note, "cases": []} for note in routing.notes]
    if options.measured:
        found = _survey(options, routing)
        summary = _traffic_summary(found) | summary
        findings += [{"kind": f.kind, "phrase": f.phrase, "cases": list(f.cases)} for f in found.findings]
    summary["files"] = [str(file) for file in (*(routing.files if routing else ()), *(found.files if found else ()))]
    summary["findings"] = findings
    return Inspection(summary, routing, found)


def draft_columns(
    files: Any, *, topology: Any = None, overrides: Mapping[str, Any] | None = None, out: Path | str | None = None
) -> pd.DataFrame:
    """A column map to check and finish, with "?" where a name does not tell the link. `out` must be a new file."""
    from netanom.ingest.columns.drafting import draft_map

    if out is not None and Path(out).exists():
        raise InputError(f"{out} exists already, and may hold your edits. Remove it, or choose another name.")
    routing, options = _open(files, topology, None, None, overrides)
    if not options.files:
        raise InputError("A column map is drafted from traffic. Name the traffic files.")
    draft = draft_map(options, routing)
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
) -> tuple[Routing | None, TrafficOptions]:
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
        routing = None
    else:
        routing, options = _with_network(tables)
    if options.measured and not options.files:
        from netanom.ingest.sources.opening import fetched

        options = fetched(options)
    return routing, options


def _with_network(tables: dict[str, Any]) -> tuple[Routing, TrafficOptions]:
    from netanom.network.topology import NetworkOptions, load_routing

    schema = create_model("Inputs", __base__=_Traffic, network=(NetworkOptions | None, None))
    inputs: Any = validate(tables, schema)
    if inputs.network is not None or not inputs.traffic.dataset:
        return load_routing(inputs.network or NetworkOptions()), inputs.traffic
    from netanom.files.downloads import dataset

    return load_routing(NetworkOptions(topology=dataset(inputs.traffic.dataset).topology)), inputs.traffic


def _survey(options: TrafficOptions, routing: Routing | None) -> IngestResult:
    from netanom.ingest.reading import IngestResult, survey

    if options.dataset and routing is not None:
        from netanom.ingest.sources.opening import open_recording

        return IngestResult.of(open_recording(options, routing))
    try:
        return survey(options, routing)
    except InputError as error:
        file, *others = options.files
        if not others and names_a_topology(file) and "topology" not in str(error).removeprefix(str(file)):
            raise InputError(f"{error} If the file is a topology, inspect it without --topology.") from None
        raise


def _network_summary(routing: Routing) -> dict[str, Any]:
    origins = {flow.partition(">")[0] for flow in routing.flows if ">" in flow}
    access = sum("*" in link.split(">") for link in routing.links)
    weights = {weight for _, _, weight in routing.graph.edges(data="weight")} if routing.graph else set()
    return {
        "nodes": len(origins) or None,
        "links": len(routing.links),
        "flows": len(routing.flows),
        "access_links": access,
        "links_with_capacity": int(np.isfinite(routing.capacity).sum()),
        "paths": "as given" if routing.graph is None else "by weight" if len(weights) > 1 else "by hop count",
        "node_names": list(dict.fromkeys(f.partition(">")[0] for f in routing.flows)) if origins else [],
    }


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
