"""`Incident`, which is what `detect` reports."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Kind = Literal["flood", "outage", "reroute", "no-data"]


class Span(NamedTuple):
    """A stretch of bins, with both ends in it."""

    start_bin: int
    end_bin: int

    def coincides_with(self, other: "Span") -> bool:
        """Whether both overlap, and begin and end together to within a tenth of this one's length.

        One bin is always allowed, since routers are polled at different offsets.
        """
        tolerance = max(1, (self.end_bin - self.start_bin + 1) // 10)
        starts_apart = abs(self.start_bin - other.start_bin)
        ends_apart = abs(self.end_bin - other.end_bin)
        overlap = self.start_bin <= other.end_bin and other.start_bin <= self.end_bin
        return overlap and max(starts_apart, ends_apart) <= tolerance


@dataclass(frozen=True)
class Incident:
    """One flood, outage, reroute or lack of data. Bins count from the start of the traffic."""

    kind: Kind
    target: str
    """What it is named after: a flow, a group of flows, a node, a link, a series, or the whole feed."""
    start_bin: int
    end_bin: int
    """The last bin that showed it."""
    open: bool
    """Whether it may still be going on at the end of the traffic."""
    peak_mbps: float
    """The most traffic that was added, lost or moved in a bin, against what is usual."""
    mean_mbps: float
    series: tuple[str, ...] = ()
    """The series that left their usual range, the largest change first."""
    full: tuple[str, ...] = ()
    """Those of them that were at their capacity."""
    id: int = 0
    """Its number, from 1 on, once it has one."""

    @property
    def bins(self) -> int:
        """How many bins it has lasted."""
        return self.end_bin - self.start_bin + 1

    @property
    def span(self) -> Span:
        return Span(self.start_bin, self.end_bin)

    @property
    def is_rise(self) -> bool:
        """Whether it added traffic. Outages and reroutes begin with a fall."""
        return self.kind == "flood"

    def gap_to(self, other: "Incident") -> int:
        """The number of bins between the two incidents. It is negative where they overlap."""
        return max(self.start_bin, other.start_bin) - min(self.end_bin, other.end_bin) - 1

    def with_series_of(self, other: "Incident") -> "Incident":
        """This incident, with the other's series listed after its own."""
        series = tuple(dict.fromkeys(self.series + other.series))
        full = tuple(dict.fromkeys(self.full + other.full))
        return replace(self, series=series, full=full)

    def extended_by(self, other: "Incident") -> "Incident":
        """One incident that covers both, under the name of this one."""
        volume = self.mean_mbps * self.bins + other.mean_mbps * other.bins
        return replace(
            self.with_series_of(other),
            start_bin=min(self.start_bin, other.start_bin),
            end_bin=max(self.end_bin, other.end_bin),
            open=self.open or other.open,
            peak_mbps=max(self.peak_mbps, other.peak_mbps),
            mean_mbps=volume / (self.bins + other.bins),
        )
