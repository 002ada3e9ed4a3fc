"""The trace: weeks of link loads, made on demand.

The simulation gets all its clean traffic through `Trace.week`. `recording.py` replays measured weeks, and `synthetic/`
draws them from a model. A bin's *deviation* is how far it jumps from its neighbours (see `deviation.py`).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from netanom.core.arrays import Bools, Floats, present_bins
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS
from netanom.network.routing import Routing


@dataclass(frozen=True, eq=False)
class Week:
    """One week of clean traffic in Mbit/s."""

    loads: Floats
    """Bins x links. A missing bin is a whole row of NaN."""
    deviation: Floats
    """Each bin's largest deviation of a flow (of a link, where flows are unknown); NaN in missing bins."""
    flow_means: Floats | None = None
    """Each flow's mean, where flows are known."""

    @property
    def present(self) -> Bools:
        return present_bins(self.loads)


class Trace(ABC):
    """A source of weeks. It pickles, so that workers can make their own."""

    routing: Routing
    """The nominal routing, cut down to the measured links."""
    bin_seconds: float
    weeks: int | None = None
    """How many weeks a run may use; None when there is no end to them."""
    start: datetime | None = None
    """When the first bin starts, if the traffic is dated."""
    files: tuple[Path, ...] = ()
    """Every file that the trace depends on."""
    findings: tuple[str, ...] = ()
    """Short phrases on what is odd in the data, such as "12 missing bins"."""

    @property
    def bins_per_week(self) -> int:
        return round(WEEK_SECONDS / self.bin_seconds)

    @property
    def notes(self) -> list[str]:
        """What is odd in the network and the traffic, each in a sentence."""
        notes = list(self.routing.notes)
        if self.findings:
            notes.append(f"The traffic has {'; '.join(self.findings)}.")
        return notes

    @abstractmethod
    def week(self, index: int, routing: Routing | None = None) -> Week:
        """One week of clean traffic.

        Args:
            index: The week's number, from 0.
            routing: Other paths to send the same flows along, as during a link failure.
        """

    def redrawn(self, seed: int, repeat: int) -> "Trace":
        """The trace of one repeat. Measured traffic is the same every time."""
        return self


def cannot_reroute_link_loads() -> InputError:
    """The error of a trace that knows only link loads, when it is asked for a week under another routing."""
    return InputError(
        "Link loads do not tell where traffic goes when a link fails. "
        "Give the traffic as flows, or remove network.events."
    )
