"""`Candidate`: an incident with what `joining` and `budget` need to know of it."""

from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Floats
from netanom.incidents.averages import weighted_medians
from netanom.incidents.incident import Incident, Span


@dataclass(frozen=True)
class Candidate:
    """An incident, before a budget is applied."""

    incident: Incident
    severity: float
    """The highest score among its cells. It is infinite if no budget may drop it."""
    named: bool
    """Whether a flow, a group of flows, a node or a cut link fits it. If not, its target is a series."""
    main_part: Span
    """The bins from the first to the last in which it had half of its typical size."""

    @property
    def is_certain(self) -> bool:
        """Whether it is a silence or a large flood."""
        return self.severity == np.inf


def main_part(start_bin: int, sizes: Floats) -> Span:
    """The main part of an event, from its Mbit/s in each bin. Its typical size is their median, weighted by volume.

    >>> main_part(10, np.array([30.0, 5, 80, 200, 80, 80, 20]))
    Span(start_bin=12, end_bin=15)
    """
    sizes = np.fmax(sizes, 0)
    typical_size = weighted_medians(sizes[None], weights=sizes)
    large_bins = start_bin + np.flatnonzero(sizes >= typical_size / 2)
    return Span(int(large_bins[0]), int(large_bins[-1]))
