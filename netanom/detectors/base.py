"""What a detector is."""

from typing import Protocol

from netanom.core.arrays import Floats
from netanom.network.routing import Routing


class Detector(Protocol):
    """Learns normal link loads and scores new ones. Loads are bins x links, in Mbit/s.

    Settings are keyword arguments; what `fit` learns ends in an underscore. Four members are optional:

    - `memory = m`, for a score that reads the m bins before. Such a detector gets missing and rejected bins
      as rows of NaN; any other gets them left out.
    - `identify(loads)`: for each bin, the index of the flow that best explains it and that flow's jump in
      Mbit/s, as two arrays.
    - `fit_many(worlds)`: one fitted detector for each of the `TargetBatch`, sooner than a loop over `fit`.
    - `scorer(models, worlds)`: a `Scorer` for those detectors that is quicker than a loop over `score`.
    """

    threshold_: float
    """A bin is flagged when its score is above this."""

    def fit(self, loads: Floats, routing: Routing) -> object:
        """Learn from training bins. The routing is the nominal one, also during a link failure."""

    def score(self, loads: Floats) -> Floats:
        """One value for each bin, higher being worse, with no look at later bins."""


def memory_of(detector: Detector) -> int:
    """How many earlier bins a score reads."""
    return getattr(detector, "memory", 0)
