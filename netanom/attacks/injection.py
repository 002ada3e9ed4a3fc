"""Traffic that an attacker adds. Chaff and floods are both injections.

An injection is what the attacker offers. `Network.inject` in `simulation/network.py` adds as much of it as fits on the
links. A target that is a *group* of flows shares its rate evenly among them, unless `shares` says otherwise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from netanom.core.arrays import Floats
from netanom.network.targets import Target


@dataclass(frozen=True, eq=False)
class Injection:
    """Rates on some targets over some bins. Each target is attacked alone."""

    targets: Sequence[Target]
    rates: Floats
    """Targets x bins, in Mbit/s; for a group, its total."""
    shares: Mapping[int, Floats] = field(default_factory=dict)
    """Flows x bins, each column summing to 1, for each group (by its index in `targets`) that shares unevenly."""

    @classmethod
    def of(cls, targets: Sequence[Target], rates: Floats) -> "Injection":
        """Make an injection from Mbit/s as targets x bins, or as targets x flows x bins."""
        if rates.ndim == 2:
            return cls(targets, rates)
        shares = {index: shares_of(by_flow) for index, by_flow in enumerate(rates) if is_uneven(by_flow)}
        return cls(targets, rates.sum(axis=1), shares)


def is_uneven(rates: Floats) -> bool:
    """Whether a group's rates (flows x bins) differ between its flows in any bin."""
    return bool((rates != rates[0]).any())


def shares_of(rates: Floats) -> Floats:
    """Each flow's share of a group's rates (flows x bins). Bins with no traffic are shared evenly."""
    total = rates.sum(axis=0)
    even = np.full(rates.shape, 1 / len(rates))
    return np.divide(rates, total, out=even, where=total > 0)
