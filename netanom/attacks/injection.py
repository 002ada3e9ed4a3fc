"""Traffic that an attacker adds. Chaff and floods are both injections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from netanom.core.arrays import Floats
from netanom.network.targets import Target


@dataclass(frozen=True, eq=False)
class Injection:
    """Rates on some targets over some bins. Each target is attacked alone."""

    targets: Sequence[Target]
    rates: Floats
    """Targets x bins, in Mbit/s; for a group, its total."""
    shares: Mapping[int, Floats] = field(default_factory=dict)
    """Flows x bins, each column summing to 1, for each group (by its place in `targets`) that shares unevenly."""
