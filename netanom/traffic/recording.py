"""Measured traffic, read and lined up with a network, and its replay as a trace.

`ingest` makes a `Recording` from the user's files. `Replay` hands it to the simulation as weeks of link loads,
which is what a *trace* does (see `trace.py`).
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.network.routing import Routing
from netanom.traffic.deviation import largest_deviation
from netanom.traffic.trace import Trace, Week, cannot_reroute_link_loads

_MIN_LAST_WEEK_SHARE = 0.9
"""A last week counts for a run when the recording covers this share of it."""

_VALUES_PER_BLOCK = 2**20
"""Flows are routed this many values at a time, since scipy copies what it multiplies and flows can fill the memory."""


@dataclass(frozen=True, eq=False)
class Recording:
    """Evenly spaced bins in Mbit/s. A missing bin is a whole row of NaN."""

    values: Floats
    """Bins x `routing.flows`, or bins x `routing.links`."""
    kind: Literal["flows", "links"]
    routing: Routing
    """Cut down to the measured links."""
    bin_seconds: float
    start: datetime | None = None
    """When the first bin began; None for undated traffic."""
    files: tuple[Path, ...] = ()
    findings: tuple[str, ...] = ()
    """What is odd in it, a phrase each."""


def link_loads(flows: Floats, routing: Routing) -> Floats:
    """The link loads Y = XA', bins x links, of the flows X, bins x flows, under the routing matrix A.

    A missing bin stays missing, also on a link that no flow crosses.
    """
    bins_per_block = max(1, _VALUES_PER_BLOCK // flows.shape[1])
    starts = range(0, len(flows), bins_per_block)
    loads = np.concatenate([flows[start : start + bins_per_block] @ routing.matrix.T for start in starts])
    loads[~present_bins(flows)] = np.nan
    return np.ascontiguousarray(loads)


class Replay(Trace):
    """A recording, week by week. The bins past its end are missing."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.routing = recording.routing
        self.bin_seconds = recording.bin_seconds
        self.start = recording.start
        self.files = recording.files
        self.findings = recording.findings
        self.weeks = int(len(recording.values) / self.bins_per_week + 1 - _MIN_LAST_WEEK_SHARE)

    def week(self, index: int, routing: Routing | None = None) -> Week:
        bins = self.bins_per_week
        values = np.full((bins, self.recording.values.shape[1]), np.nan)
        recorded = self.recording.values[index * bins : (index + 1) * bins]
        values[: len(recorded)] = recorded
        present = present_bins(values)
        deviation = np.full(bins, np.nan)
        deviation[present] = largest_deviation(values[present])
        if self.recording.kind == "links":
            if routing is not None:
                raise cannot_reroute_link_loads()
            return Week(values, deviation)
        loads = link_loads(values, routing or self.routing)
        flow_means = values[present].sum(axis=0) / max(present.sum(), 1)
        return Week(loads, deviation, flow_means)
