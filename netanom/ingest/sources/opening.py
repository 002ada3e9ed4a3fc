"""Making the *trace* that a scenario's [traffic] table asks for: what gives a simulation its weeks of link loads.

A trace replays measured traffic, or draws synthetic weeks. Their model is fitted to measured traffic, or built around
*static demands*, which are one traffic matrix with no times, or else around a gravity model.
"""

from pathlib import Path

from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit
from netanom.files.text import read_text
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.datasets import chosen_weeks
from netanom.network.demands import Demands, demands_of
from netanom.network.formats.by_content import first_bytes, format_of, is_topology, read_graph
from netanom.network.formats.repetita import read_repetita_demands
from netanom.network.routing import Routing
from netanom.traffic.recording import Recording, Replay
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.drift import Drifting
from netanom.traffic.synthetic.seeding import seeded_trace
from netanom.traffic.trace import Trace

DEFAULT_BIN_SECONDS = 300.0


def open_trace(options: TrafficOptions, routing: Routing) -> Trace:
    """Measured traffic replayed, or synthetic weeks. Call `redrawn` on the result to seed them.

    >>> from netanom.network.topology import NetworkOptions, load_routing
    >>> open_trace(TrafficOptions(), load_routing(NetworkOptions())).redrawn(0, 0).week(3).loads.shape
    (2016, 54)
    """
    if options.source == "synthetic" or _demand_file(options):
        return open_synthetic(options, routing)
    if options.dataset:
        chosen_weeks(options, routing, unbroken=True)
    return Replay(open_recording(options, routing))


def open_recording(options: TrafficOptions, routing: Routing) -> Recording:
    """Measured traffic from files, a server or the catalogue."""
    from netanom.ingest.reading import read_traffic  # It loads pandas, which synthetic traffic does without.

    return read_traffic(options, routing)


def open_synthetic(options: TrafficOptions, routing: Routing) -> Synthetic:
    """A model fitted to the measured traffic; without any, one around static demands or a gravity model."""
    steady = _steady(options, routing)
    return Drifting(steady) if options.drift else steady


def _steady(options: TrafficOptions, routing: Routing) -> Synthetic:
    """Synthetic weeks that do not drift."""
    path = _demand_file(options)
    if options.measured and path is None:
        from netanom.traffic.synthetic.fit import fit_model

        recording = open_recording(options, routing)
        model, findings = fit_model(recording)
        trace = Synthetic(model, recording.routing, recording.bin_seconds, recording.kind)
        trace.start = recording.start
        trace.files = recording.files
        trace.findings = (*recording.findings, *findings)
        return trace
    bin_seconds = options.bin or DEFAULT_BIN_SECONDS
    # The topology's own file may hold demands. Those under `traffic.files` take their place.
    demands = routing.graph and routing.graph.graph.get("demands")
    if path:
        demands = _read_demands(path, routing)
    if demands and not demands.in_mbps and options.unit:
        scale = mbps_per_unit(options.unit, bin_seconds)
        demands = Demands((source, target, value * scale) for source, target, value in demands)
    trace = seeded_trace(routing, bin_seconds, demands or None)
    if path:
        trace.files += (path,)
    return trace


def _demand_file(options: TrafficOptions) -> Path | None:
    """The static demand matrix under `files`, if that is what they are."""
    path = options.files[0] if len(options.files) == 1 else None
    if not (isinstance(path, Path) and path.is_file()):
        return None
    kind = format_of(path)
    one_matrix = kind == "xml" and options.source == "synthetic" and b"<network" in first_bytes(path)
    static = kind in ("repetita demands", "sndlib") or (kind in ("xml", "json") and is_topology(path))
    return path if static or one_matrix else None


def _read_demands(path: Path, routing: Routing) -> Demands:
    if format_of(path) == "repetita demands":
        demands = read_repetita_demands(read_text(path), str(path), list(routing.nodes))
    else:
        demands = demands_of(read_graph(path, needs_links=False), str(path))
    if not demands:
        raise InputError(f"{path} holds no demands. Give traffic under traffic.files, and a network as the topology.")
    return demands
