"""The floods that poisoning is meant to hide: denial-of-service attacks of a fixed shape, and the creep.

A *spike* lasts one bin, a *sustained* flood holds its size for several, and a *ramp* climbs to it. A *creep* has no
fixed shape: it sends, in each bin, as much as the detector leaves unflagged.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from netanom.core.arrays import Floats

Shape = Literal["spike", "sustained", "ramp", "creep"]

DEFAULT_SIZE = 0.8
"""The size of a flood of fixed shape, in mean link loads. The paper's 213.33 Mbit/s is that share on Abilene."""
DEFAULT_CREEP_SIZE = 20.0
"""The most that a creep can send, in mean link loads. It is a round number, far above what a working detector lets
pass."""


@dataclass(frozen=True)
class Flood:
    """A DoS attack on one target."""

    shape: Shape
    size: float
    """In Mbit/s: the peak of a fixed shape, or the most that a creep can send."""
    bins: int = 1
    """How many bins it lasts."""
    normal_below: float = np.inf
    """A bin counts as normal, for false positives, when no flow in it jumps by this many Mbit/s."""

    @property
    def creeps(self) -> bool:
        """Whether the attacker sends, in each bin, as much as goes unflagged."""
        return self.shape == "creep"

    @property
    def profile(self) -> Floats:
        """The Mbit/s that a fixed shape adds in each of its bins.

        >>> Flood("ramp", 100.0, bins=4).profile.tolist()
        [25.0, 50.0, 75.0, 100.0]
        """
        if self.shape == "ramp":
            return self.size * np.arange(1, self.bins + 1) / self.bins
        return np.full(self.bins, self.size, dtype=float)
