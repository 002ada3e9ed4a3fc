"""The input of `analysis`: measured series on numbered bins, and where those series lie in the network.

A *series* is the traffic of one link or flow. `Measurements` holds those that `ingest` has read, and `Calendar` gives
the time of each bin. `lay_out` adds the routing, by which a change in some series can be traced to a flow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast

import numpy as np
import pandas as pd
from scipy import sparse

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import DAY_SECONDS
from netanom.ingest.binning import BinnedTraffic
from netanom.ingest.grid import TimeGrid
from netanom.network.routing import Routing
from netanom.simulation.policy import Clock

SeriesKind = Literal["flows", "links", "series"]
"""What was measured. Without a topology, it is "series"."""

MAX_SERIES = 20_000
"""The most series that are watched without a topology. Three weeks of them take about 5 GiB."""

NAME_THE_NETWORK = "Name the network with --topology: a bundled name such as abilene, or a file."


@dataclass(frozen=True)
class Calendar:
    """The time at which each bin starts."""

    grid: TimeGrid
    timezone: str | None = None

    @property
    def bin_seconds(self) -> float:
        return self.grid.bin_seconds

    @property
    def day(self) -> int:
        """The number of bins in a day, and at least one."""
        return max(1, round(DAY_SECONDS / self.bin_seconds))

    @cached_property
    def clock(self) -> Clock:
        """The same bins as detectors see them."""
        return Clock.starting(self.grid.start, self.bin_seconds, self.timezone)

    def timestamps(self, bins: Ints | list[int]) -> pd.DatetimeIndex:
        """The starts of these bins, for tables. They are NaT for undated traffic."""
        offsets = pd.to_timedelta(np.asarray(bins, dtype=int) * self.bin_seconds, unit="s")
        times = pd.Timestamp(self.grid.start) + offsets
        if self.timezone is None or not self.grid.dated:
            return times
        if times.tz is None:  # A clock that is level with UTC comes without a zone.
            times = times.tz_localize("UTC")
        return times.tz_convert(self.timezone)

    def label(self, bin: int) -> str:
        """A bin as messages name it."""
        if not self.grid.dated:
            return f"bin {bin}"
        return self.timestamps([bin])[0].isoformat(" ", "minutes")


@dataclass(frozen=True, eq=False)
class Measurements:
    """Named series on consecutive bins."""

    values: Floats
    """Bins x series in Mbit/s, with NaN for each value that is absent."""
    names: tuple[str, ...]
    capacity_mbps: Floats
    """For each series. NaN is unknown."""
    kind: SeriesKind
    calendar: Calendar
    first_bin: int = 0

    @classmethod
    def of(cls, traffic: BinnedTraffic, network: Routing | None, timezone: str | None) -> "Measurements":
        """The series of some traffic that can be watched: all of them, or those that the network has.

        Args:
            traffic: The traffic in bins.
            network: The routing, if a topology was given.
            timezone: The zone in which times are shown, if one was given.
        """
        calendar = Calendar(traffic.grid, timezone)
        if network is not None:
            known = traffic.positions >= 0
            names = tuple(np.array(traffic.names, dtype=object)[known])
            kind = cast(SeriesKind, traffic.kind)
            return cls(traffic.values[:, known], names, traffic.capacity_mbps[known], kind, calendar)
        if traffic.names[0] == "column 1":  # As `numbered_series` names the columns of a file without a header.
            raise InputError(f"{NAME_THE_NETWORK} Or name the columns in a header, and each is watched by itself.")
        if len(traffic.names) > MAX_SERIES:
            raise InputError(
                f"There are {len(traffic.names):,} series, and the limit is {MAX_SERIES:,}. Watch them in parts."
            )
        return cls(traffic.values, traffic.names, traffic.capacity_mbps, "series", calendar)

    @property
    def stop_bin(self) -> int:
        """The bin after the last."""
        return self.first_bin + len(self.values)

    @property
    def bins_with_values(self) -> Ints:
        """The numbers of the bins in which any series has a value."""
        return self.first_bin + np.flatnonzero(~np.isnan(self.values).all(axis=1))

    @property
    def has_values(self) -> Bools:
        """Which series have any value."""
        return ~np.isnan(np.fmax.reduce(self.values, axis=0, initial=np.nan))

    def between(self, first_bin: int, stop_bin: int) -> "Measurements":
        """Those of these bins that are here."""
        first_bin = max(first_bin, self.first_bin)
        rows = slice(first_bin - self.first_bin, max(stop_bin, first_bin) - self.first_bin)
        return replace(self, values=self.values[rows], first_bin=first_bin)

    def only(self, wanted: Bools) -> "Measurements":
        """The series that a mask selects."""
        if wanted.all():
            return self
        names = tuple(np.array(self.names, dtype=object)[wanted])
        return replace(self, values=self.values[:, wanted], names=names, capacity_mbps=self.capacity_mbps[wanted])


@dataclass(frozen=True, eq=False)
class SeriesLayout:
    """The series that are judged, and the flows that each of them carries.

    The links come first. Where flows were measured, the links' loads are their sums, and the flows follow as series
    of their own. Without a topology, each series is a link with a flow of its own.
    """

    names: tuple[str, ...]
    matrix: sparse.csc_array
    """Series x flows: the share of each flow that each series carries."""
    capacity_mbps: Floats
    routing: Routing
    """Cut down to the links among the series."""
    kind: SeriesKind

    @property
    def links(self) -> slice:
        """The series that are links."""
        return slice(0, len(self.routing.links))

    @cached_property
    def measured(self) -> Bools:
        """Which series are in the user's data, and not sums of others."""
        measured = np.ones(len(self.names), dtype=bool)
        measured[self.links] = self.kind != "flows"
        return measured

    @cached_property
    def column_of(self) -> dict[str, int]:
        """Each series' position. A measured flow takes the place of the link of the same name."""
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def by_series(self) -> sparse.csr_array:
        """`matrix`, in the form that gives a series' flows quickly."""
        return self.matrix.tocsr()

    def flows_of(self, names: Sequence[str]) -> set[int]:
        """The flows that any of these series carries."""
        rows = [self.column_of[name] for name in names]
        return set(self.by_series[rows].indices.tolist())


def lay_out(measurements: Measurements, network: Routing | None) -> tuple[SeriesLayout, Floats]:
    """Find the series to judge.

    Args:
        measurements: With a network, all of its series must be links or flows of it.
        network: The routing, if a topology was given.

    Returns:
        The layout, and the loads as bins x its series in Mbit/s.
    """
    names = measurements.names
    values = measurements.values
    capacity = measurements.capacity_mbps
    if network is None:
        routing = Routing(sparse.eye_array(len(names), format="csc"), names, names, capacity)
        return SeriesLayout(names, routing.matrix, capacity, routing, "series"), values

    if measurements.kind == "links":
        rows = np.array([network.link_index[name] for name in names])
        order = np.argsort(rows)
        if (np.diff(rows) < 0).any():
            values = values[:, order]
        routing = network.measured(rows[order])
        return SeriesLayout(routing.links, routing.matrix, capacity[order], routing, "links"), values

    # Flows were measured. Their sums on the links come first, and each flow follows as a series that carries it alone.
    flows = [network.flow_index[name] for name in names]
    link_loads = values @ network.matrix[:, flows].T
    # A link that none of the flows crosses would otherwise be zero in a missing bin.
    link_loads[np.isnan(values).all(axis=1)] = np.nan
    own_rows = sparse.eye_array(len(network.flows), format="csr")[flows]
    matrix = sparse.vstack([network.matrix, own_rows], format="csc")
    layout = SeriesLayout(network.links + names, matrix, np.r_[network.capacity, capacity], network, "flows")
    return layout, np.hstack([link_loads, values], dtype=np.float32)
