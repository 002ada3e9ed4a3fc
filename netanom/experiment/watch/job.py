"""What `detect` is asked to do, and the traffic that it is to read."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy import sparse

from netanom.core.errors import InputError
from netanom.core.section import Section
from netanom.detectors.flow_guard.targets import MAX_FLOWS
from netanom.experiment.network.schema import DetectorConfig, Retraining
from netanom.experiment.scenario.sweep import validate, with_values
from netanom.ingest.carried import Carried
from netanom.ingest.columns.alignment import Match
from netanom.ingest.options import TrafficOptions
from netanom.ingest.reading import Binned, IngestResult, read_binned
from netanom.ingest.sources.opening import fetched, open_recording
from netanom.network.routing import Routing
from netanom.network.topology import NetworkOptions, load_routing

DEFAULT_DETECTOR = "flow-guard"
MOST_SERIES = 8000
LEAST_EXCESS, MOST_EXCESS = -0.5, 9
"""A detector's default budget keeps its threshold between half and ten times its own, so that calm traffic raises
no alarms on noise, and a run of floods cannot blind it."""

_NAME_THE_NETWORK = "Name the network with --topology: a bundled name such as abilene, or a file."


class Job(Section):
    seed: Annotated[int, Field(ge=0)] = 0
    network: NetworkOptions | None = None
    """Without one, the columns are series that are each watched by themselves."""
    traffic: TrafficOptions = Field(default_factory=TrafficOptions)
    detector: DetectorConfig
    retraining: Retraining = Field(default_factory=Retraining)
    per_day: float | None = None

    @property
    def min_size(self) -> float | None:
        return getattr(self.detector.plugin, "min_size", None)

    @property
    def budget(self) -> float | None:
        """The incidents a day that set the threshold: as given, or the detector's default unless it has a size."""
        return self.per_day or (None if self.min_size else getattr(self.detector.plugin, "per_day", None))

    @property
    def bounds(self) -> tuple[float, float]:
        """How far a budget may move the threshold, as an excess. A `min_size` holds beside it."""
        default, budget = getattr(self.detector.plugin, "per_day", None), self.budget
        if self.min_size or not (default and budget):
            return 0 if self.min_size else -math.inf, math.inf
        return LEAST_EXCESS if budget <= default else -math.inf, MOST_EXCESS if budget >= default else math.inf


def job_of(keys: Mapping[str, Any], per_day: float | None = None) -> Job:
    """From dotted scenario keys, of which those that are None count as unset."""
    for key, value in keys.items():
        if isinstance(value, list) and key.startswith(("detector.", "retraining.")) and "options" not in key:
            raise InputError(f"{key} is a list, and detect sweeps nothing. Give one value.")
        simulated = key.partition(".")[0] in ("attack", "anomaly", "evaluation", "repeats")
        if simulated or key in ("network.events", "network.capacity", "traffic.source"):
            raise InputError(f"{key} is for simulations, and detect only scores measured traffic. Remove it.")
    tables = with_values({"detector": {"name": DEFAULT_DETECTOR}}, {k: v for k, v in keys.items() if v is not None})
    job = validate(tables | ({} if per_day is None else {"per_day": per_day}), Job)
    if job.per_day is not None and not 0 < job.per_day < math.inf:
        raise InputError(f"--per-day is {job.per_day:g}. Give a number of incidents above zero, such as 3 or 0.5.")
    if job.network and not {"topology", "routing"} & {str(key).lower() for key in tables.get("network", ())}:
        raise InputError(_NAME_THE_NETWORK)
    return job


def open_network(job: Job) -> Routing | None:
    """The job's routing, unless it has too many flows to watch."""
    return load_routing(job.network, most_flows=MAX_FLOWS) if job.network else None


def open_traffic(
    options: TrafficOptions, routing: Routing | None, carried: Carried | None = None, since: datetime | None = None
) -> Binned:
    """The traffic, with its gaps as they are. A server is asked only for what is new `since`."""
    if not options.measured:
        raise InputError("There is no traffic to score. Name a file, or set traffic.dataset or traffic.prometheus.")
    if options.dataset:
        if routing is None:
            raise InputError(_NAME_THE_NETWORK)
        found = IngestResult.of(open_recording(options, routing))
        match = Match("flows", list(routing.flows), np.arange(len(routing.flows)))
        return Binned(found.traffic.values, match, found.clock, options.dataset, found.files, (), found.findings)
    traffic = read_binned(fetched(options, since), routing, carried)
    if routing is None and traffic.match.columns[0] == "column 1":
        raise InputError(f"{_NAME_THE_NETWORK} Or name the columns in a header, and each is watched by itself.")
    if routing is None and (count := len(traffic.match.columns)) > MOST_SERIES:
        raise InputError(f"There are {count:,} series, and the limit is {MOST_SERIES:,}. Watch them in parts.")
    return traffic


def series_routing(names: tuple[str, ...]) -> Routing:
    """Each series as a flow with a link of its own."""
    return Routing(sparse.eye_array(len(names), format="csc"), names, names, np.full(len(names), np.nan))
