"""Networks and traffic as arrays, for notebooks and scripts."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arguments import checked
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS
from netanom.experiment.scenario.sweep import validate
from netanom.files.text import MAX_BYTES
from netanom.ingest.grid import since_epoch
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_recording, open_synthetic
from netanom.network.routing import Routing
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.recording import Recording, link_loads
from netanom.traffic.trace import Trace

_MAX_FLOW_VALUES = 2**27
"""Synthetic flows are kept up to this many bins x flows, which is 1 GiB."""


@dataclass(frozen=True, eq=False, repr=False)
class Traffic:
    """Evenly spaced bins of traffic in Mbit/s. A missing bin is a whole row of NaN.

    `traffic[a:b]` is bins a to b, and `traffic.week(i)` is one week.
    """

    loads: Floats
    """Bins x `routing.links`."""
    flows: Floats | None
    """Bins x `routing.flows`; None where only link loads are known."""
    times: Floats
    """Each bin's start in seconds, as detectors take it: `times % 86400` is the time of day. From 0 if undated."""
    routing: Routing
    """The network, cut down to the links that were measured."""
    bin_seconds: float
    start: datetime | None = None
    """When the first bin began; None for undated traffic."""
    notes: tuple[str, ...] = ()
    """What is odd in the input, such as "12 missing bins in 1 gap"."""

    def __len__(self) -> int:
        return len(self.loads)

    def __repr__(self) -> str:
        return f"<Traffic: {len(self):,} bins of {self.bin_seconds:g} s on {self.loads.shape[1]:,} links>"

    def __getitem__(self, bins: slice) -> "Traffic":
        if not isinstance(bins, slice) or bins.step not in (None, 1):
            raise InputError("Traffic is cut by a range of bins, such as traffic[:2016]. For one bin, index its loads.")
        start = self.start
        if start is not None:
            first_bin, _, _ = bins.indices(len(self))
            start += timedelta(seconds=first_bin * self.bin_seconds)
        flows = None if self.flows is None else self.flows[bins]
        return replace(self, loads=self.loads[bins], flows=flows, times=self.times[bins], start=start)

    @checked
    def week(self, index: int) -> "Traffic":
        """Week `index`, counted from 0. The last one may be short."""
        bins = round(WEEK_SECONDS / self.bin_seconds)
        if not 0 <= index * bins < len(self):
            raise InputError(f"There is no week {index}: the traffic has weeks 0 to {(len(self) - 1) // bins}.")
        return self[index * bins : (index + 1) * bins]

    def to_frame(self) -> pd.DataFrame:
        """The link loads, with a column for each link and a row for each bin, by time where there are dates."""
        index: pd.Index = pd.RangeIndex(len(self), name="bin")
        if self.start is not None:
            index = pd.date_range(
                self.start, periods=len(self), freq=pd.Timedelta(seconds=self.bin_seconds), name="time"
            )
        return pd.DataFrame(self.loads, index, list(self.routing.links))


@checked
def load_network(
    topology: Any = None, *, routing: Any = None, capacity_unit: str | None = None, largest_part: bool = False
) -> Routing:
    """A network's routing: `matrix` (sparse, links x flows), `links`, `flows`, and each link's `capacity` in Mbit/s.

    Args:
        topology: A bundled name, a file or a networkx graph; by default Abilene.
        routing: A ready routing matrix in place of shortest paths: a file, an array or a DataFrame.
        capacity_unit: The unit of the topology's capacities, where its file does not say; else Mbit/s.
        largest_part: Whether to keep the largest part of a disconnected topology, which is otherwise an error.

    >>> network = load_network("abilene")
    >>> network.matrix.shape, network.flows[1]
    ((54, 144), 'ATLA-M5>ATLAng')
    """
    keys = {"topology": topology, "routing": routing, "capacity_unit": capacity_unit, "largest_part": largest_part}
    return load_routing(validate(keys, NetworkOptions))


@checked
def load_traffic(files: Any, network: Any, *, unit: str | None = None, bin: str | None = None, **keys: Any) -> Traffic:
    """Measured flows or link loads, matched to a network.

    Args:
        files: A path, glob, folder, array or DataFrame, or a list of them; None with `dataset` or `prometheus`.
        network: What `load_network` returned, or a topology as it takes one.
        unit: The unit of the values, such as "kbit/s", where the files do not say.
        bin: The length of a bin, such as "5min", where the files have no times.
        keys: Other keys of a scenario's [traffic] table, such as `counters=True`.

    >>> traffic = load_traffic(np.full((10, 144), 500), "abilene", unit="kbit/s", bin="5min")
    >>> traffic.loads.shape, float(traffic.flows[0, 0]), float(traffic.times[1])
    ((10, 54), 0.5, 300.0)
    """
    options = _options(files=files, unit=unit, bin=bin, **keys)
    if not options.measured:
        raise InputError("There is no traffic to load. Give files, dataset or prometheus; or call synthetic_traffic.")
    recording = open_recording(options, _routing(network))
    if recording.kind == "links":
        return _traffic(recording.values, None, recording)
    return _traffic(link_loads(recording.values, recording.routing), recording.values, recording)


@checked
def synthetic_traffic(network: Any = None, weeks: int = 2, *, seed: int = 0, **keys: Any) -> Traffic:
    """The synthetic weeks that a scenario with the same seed sees. Flows are left out where they would exceed 1 GiB.

    Args:
        network: What `load_network` returned, or a topology as it takes one.
        weeks: How many weeks to draw.
        seed: The seed of the draw.
        keys: Keys of a scenario's [traffic] table, such as `bin="15min"`, or `files` to fit the model to.

    >>> synthetic_traffic("geant", weeks=2, bin="15min").week(1).flows.shape
    (672, 529)
    """
    if weeks < 1 or seed < 0:
        raise InputError(f"weeks is {weeks!r} and seed {seed!r}. Give whole numbers: weeks from 1, and a seed from 0.")
    keys["source"] = "synthetic"
    trace = open_synthetic(_options(**keys), _routing(network)).redrawn(seed, repeat=0)
    routing = trace.routing
    bins = weeks * trace.bins_per_week
    if 8 * bins * len(routing.links) > MAX_BYTES:  # A value takes 8 bytes.
        raise InputError(f"{weeks:,} weeks of link loads are over the limit of {MAX_BYTES >> 30} GiB. Ask for fewer.")
    flows = None
    if trace.kind == "flows" and bins * len(routing.flows) <= _MAX_FLOW_VALUES:
        flows = np.concatenate([trace.values(week) for week in range(weeks)], dtype=float)
    loads = np.concatenate([trace.week(week).loads for week in range(weeks)])
    return _traffic(loads, flows, trace)


def check_traffic(traffic: object) -> None:
    """Refuse anything but a `Traffic`. A common slip is to pass `traffic.loads`."""
    if not isinstance(traffic, Traffic):
        raise InputError(
            f"traffic must be a Traffic, not {type(traffic).__name__}. Pass what load_traffic or synthetic_traffic "
            "returned, or a week of it, and not its .loads; load_traffic also takes arrays."
        )


def _routing(network: Any) -> Routing:
    return network if isinstance(network, Routing) else load_network(network)


def _options(**keys: Any) -> TrafficOptions:
    return validate({key: value for key, value in keys.items() if value is not None}, TrafficOptions)


def _traffic(loads: Floats, flows: Floats | None, source: Recording | Trace) -> Traffic:
    """These values with the network and the times of their source. Times are on the local clock."""
    origin = since_epoch(source.start.replace(tzinfo=None)) if source.start else 0.0
    times = origin + source.bin_seconds * np.arange(len(loads))
    notes = (*source.routing.notes, *source.findings)
    return Traffic(loads, flows, times, source.routing, source.bin_seconds, source.start, notes)
