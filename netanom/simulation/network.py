"""The network: it turns offered traffic into link loads, under the routing in force and the links' capacity."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from netanom.attacks.injection import Injection
from netanom.core.arrays import Floats, Ints, present_bins
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing
from netanom.simulation.policy import Clock
from netanom.traffic.trace import Trace

OVERLOADED = 0.01
"""A link whose clean load passes its stated capacity in a larger share of the bins counts as of unknown capacity."""


@dataclass(frozen=True, eq=False)
class Network:
    routing: Routing
    """The nominal routing."""
    capacity: Floats
    """Mbit/s for each link; NaN where it is unknown."""
    enforces_capacity: bool = True
    reroutes: Mapping[int, Routing] = field(default_factory=dict)
    """For each bin at which a link fails or comes back, the routing from then on."""

    def routings(self, start: int, stop: int) -> list[tuple[int, int, Routing]]:
        """These bins in runs: the first bin of each, the one after its last, and the routing in force."""
        moments = sorted(self.reroutes)
        cuts = [start, *(moment for moment in moments if start < moment < stop), stop]
        latest = [max((moment for moment in moments if moment <= cut), default=None) for cut in cuts]
        routings = [self.routing if moment is None else self.reroutes[moment] for moment in latest]
        return [(first, last, routing) for (first, last), routing in zip(pairwise(cuts), routings, strict=False)]

    def carry_week(self, trace: Trace, index: int, paths: Callable[[Routing], Floats], clock: Clock) -> TargetBatch:
        """Week `index` of the clean traffic. `paths` gives the targets' directions under each routing in force."""
        start, blocks = index * clock.week, []
        for first, last, routing in self.routings(start, start + clock.week):
            loads = trace.week(index, None if routing is self.routing else routing).loads[first - start : last - start]
            times = clock.times(first, last - first)
            blocks.append(TargetBatch.of(loads, self.routing, paths(routing), times=times))
        return TargetBatch.join(blocks)

    def inject(self, clean: TargetBatch, start: int, injection: Injection) -> tuple[TargetBatch, Floats]:
        """The block that begins at bin `start`, with as much of the injection as the links carry.

        Also returns, for each target, the share of bins in which the injection passes a known capacity.
        """
        uneven = {}
        for place, shares in injection.shares.items():
            runs, flows = self.routings(start, start + clean.bins), injection.targets[place].flows
            uneven[place] = np.concatenate([shares.T[a - start : b - start] @ r.directions(flows) for a, b, r in runs])
        rates, over = injection.rates, np.zeros(len(clean))
        block = replace(clean, chaff=rates, uneven=uneven)
        crowded, room = free_capacity(block, self.capacity, rates.max(axis=1))
        if len(crowded):
            over[crowded] = (rates[crowded] > room).sum(axis=1) / max(1, clean.present.sum())
            if self.enforces_capacity:
                rates = rates.copy()
                rates[crowded] = np.minimum(rates[crowded], room)
        return replace(block, chaff=rates), over

    def room_for_flood(self, block: TargetBatch, size: float) -> tuple[Ints, Floats]:
        """The targets for which a flood of this size may not fit beside their chaff, and the room in each bin."""
        if not self.enforces_capacity:
            return np.empty(0, dtype=int), np.empty((0, block.bins))
        peaks = block.chaff.max(axis=1) if block.poisoned.any() else np.zeros(len(block))
        crowded, room = free_capacity(replace(block, uneven={}), self.capacity, size + peaks)
        room = np.maximum(room - block.chaff[crowded], 0)
        for place in block.uneven:
            alone = replace(block.select(np.array([place])), loads=block.loads_with(place, block.chaff[place]))
            _, own = free_capacity(replace(alone, uneven={}), self.capacity, np.array([np.inf]))
            others = crowded != place
            crowded, room = np.r_[crowded[others], [place] * len(own)].astype(int), np.r_[room[others], own]
        return crowded, room


def believed_capacity(stated: Floats, clean_loads: Iterable[Floats]) -> Floats:
    """The links' stated capacities, with NaN for those that these blocks of bins x links show to be wrong."""
    over, bins = np.zeros(len(stated)), 0
    for loads in () if np.isnan(stated).all() else clean_loads:
        over, bins = over + (loads > stated).sum(axis=0), bins + int(present_bins(loads).sum())
    return np.where(over > OVERLOADED * bins, np.nan, stated)


def free_capacity(block: TargetBatch, capacity: Floats, highest: Floats) -> tuple[Ints, Floats]:
    """The targets whose `highest` rate may fill a link, and for those the most that fits in each bin.

    Links of unknown `capacity` (NaN) take any rate, and so does a missing bin.
    """
    known = np.flatnonzero(~np.isnan(capacity))
    free = np.maximum(np.nan_to_num(capacity[known, None] - block.loads.T[known], nan=np.inf, posinf=np.inf), 0)
    shares = block.paths[:, :, known]
    with np.errstate(invalid="ignore"):
        at_risk = (highest[:, None] * shares.max(axis=0) > free.min(axis=1)).any(axis=1)
    at_risk[list(block.uneven)] = len(known) > 0
    crowded, rooms = np.flatnonzero(at_risk), {}
    room = np.empty((len(crowded), block.bins))
    for row, place in enumerate(crowded.tolist()):
        if (key := place if place in block.uneven else shares[:, place].tobytes()) not in rooms:
            varies = block.rerouted or place in block.uneven
            own = block.chaff_directions(place).T[known] if varies else shares[0, place, :, None]
            used = own.any(axis=1)
            with np.errstate(divide="ignore", invalid="ignore"):
                rooms[key] = np.fmin.reduce(free[used] / own[used], axis=0, initial=np.inf)
        room[row] = rooms[key]
    return crowded, room
