"""The network: it turns offered traffic into link loads, under the routing in force and the links' capacity.

The timeline calls `carry_week` for each week's clean loads, and `inject` to add the chaff. A *block* is a run of bins
as a `TargetBatch`. *Room* is the free capacity on a target's path, and a target is *crowded* if its chaff or flood may
not fit into that. A group of flows is *uneven* if they do not share its chaff equally, so that its direction changes
from bin to bin.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from netanom.attacks.injection import Injection
from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing
from netanom.simulation.policy import Clock
from netanom.traffic.trace import Trace

OVERLOADED = 0.01
"""If the clean load passes a link's stated capacity in a larger share of the bins, that capacity counts as unknown.
It is a round number: a few bad samples stay under it, and a wrong capacity does not."""


class RoutedBins(NamedTuple):
    """Consecutive bins with one routing."""

    start: int
    stop: int
    routing: Routing


class Room(NamedTuple):
    """The free capacity on the paths of the targets that may fill a link. All other targets have room enough."""

    targets: Ints
    """Their indices in the batch."""
    mbps: Floats
    """Those targets x bins: the highest rate that fits."""


@dataclass(frozen=True, eq=False)
class Network:
    """The links that carry clean traffic, chaff and floods, with their capacity and their failures."""

    routing: Routing
    """The nominal routing, with no link down."""
    capacity: Floats
    """Mbit/s for each link; NaN where it is unknown."""
    enforces_capacity: bool = True
    """Whether chaff and floods are cut to the free capacity of their path."""
    reroutes: Mapping[int, Routing] = field(default_factory=dict)
    """For each bin at which a link fails or comes back, the routing from then on."""

    def routings(self, start: int, stop: int) -> list[RoutedBins]:
        """Cut the bins from `start` up to `stop` wherever the routing changes."""
        changes = sorted(moment for moment in self.reroutes if start < moment < stop)
        pieces = []
        for first, end in pairwise([start, *changes, stop]):
            earlier = [moment for moment in self.reroutes if moment <= first]
            routing = self.reroutes[max(earlier)] if earlier else self.routing
            pieces.append(RoutedBins(first, end, routing))
        return pieces

    def link_down(self, start: int, stop: int) -> Bools:
        """For each of the bins from `start` up to `stop`, whether any link has failed."""
        pieces = self.routings(start, stop)
        is_down = [piece.routing is not self.routing for piece in pieces]
        lengths = [piece.stop - piece.start for piece in pieces]
        return np.repeat(is_down, lengths)

    def carry_week(self, trace: Trace, index: int, paths: Callable[[Routing], Floats], clock: Clock) -> TargetBatch:
        """Route one week of clean traffic.

        Args:
            trace: The traffic.
            index: The week, from 0.
            paths: Gives the targets' directions (targets x links) under a routing.
            clock: The times of the bins.

        Returns:
            The week's link loads, with no chaff yet.
        """
        start = index * clock.week
        blocks = []
        for first, end, routing in self.routings(start, start + clock.week):
            week = trace.week(index, None if routing is self.routing else routing)
            loads = week.loads[first - start : end - start]
            times = clock.times(first, end - first)
            blocks.append(TargetBatch.of(loads, self.routing, paths(routing), times=times))
        return TargetBatch.join(blocks)

    def inject(self, clean: TargetBatch, start: int, injection: Injection) -> tuple[TargetBatch, Floats]:
        """Add as much of an injection as the links carry.

        Args:
            clean: Bins with no chaff.
            start: The first of them, counted from the start of the traffic.
            injection: A rate for each of the batch's targets and bins.

        Returns:
            The bins with that traffic as their chaff; and for each target, the share of the bins in which the
            injection passes a known capacity.
        """
        uneven = {}  # For each group whose flows share the chaff unevenly, its direction as bins x links.
        for target, shares in injection.shares.items():
            flows = injection.targets[target].flows
            pieces = []
            for first, end, routing in self.routings(start, start + clean.bins):
                shares_by_bin = shares.T[first - start : end - start]
                pieces.append(shares_by_bin @ routing.directions(flows))
            uneven[target] = np.concatenate(pieces)
        rates = injection.rates
        block = replace(clean, chaff=rates, uneven=uneven)

        crowded, room = free_capacity(block, self.capacity, rates.max(axis=1))
        over_capacity = np.zeros(len(clean))
        bins_over = (rates[crowded] > room).sum(axis=1)
        over_capacity[crowded] = bins_over / max(1, clean.present.sum())
        if len(crowded) and self.enforces_capacity:
            rates = rates.copy()
            rates[crowded] = np.minimum(rates[crowded], room)
        return replace(block, chaff=rates), over_capacity

    def room_for_flood(self, block: TargetBatch, size: float) -> Room:
        """The room that is left beside each target's chaff, where a flood of `size` Mbit/s may not fit."""
        if not self.enforces_capacity:
            return Room(np.empty(0, dtype=int), np.empty((0, block.bins)))
        highest = np.full(len(block), size)
        if block.poisoned.any():
            highest = highest + block.chaff.max(axis=1)
        highest[list(block.uneven)] = np.inf  # So that the loop below works out their room.
        crowded, room = free_capacity(replace(block, uneven={}), self.capacity, highest)
        room = np.maximum(room - block.chaff[crowded], 0)

        # A flood is always shared evenly. Chaff that is not takes other links, so it counts as part of the load.
        for row, target in enumerate(crowded.tolist()):
            if target in block.uneven:
                loads = block.loads_with(target, block.chaff[target])
                alone = replace(block.select(np.array([target])), loads=loads, uneven={})
                room[row] = free_capacity(alone, self.capacity, np.array([np.inf])).mbps[0]
        return Room(crowded, room)


def believed_capacity(stated: Floats, clean_loads: Iterable[Floats]) -> Floats:
    """The links' stated capacities, with NaN for those that these blocks of bins x links show to be wrong."""
    if np.isnan(stated).all():
        return stated
    bins_over = np.zeros(len(stated))
    bins = 0
    for loads in clean_loads:
        bins_over += (loads > stated).sum(axis=0)
        bins += present_bins(loads).sum()
    return np.where(bins_over > OVERLOADED * bins, np.nan, stated)


def free_capacity(block: TargetBatch, capacity: Floats, highest: Floats) -> Room:
    """Find how much more traffic each target's path can take.

    Args:
        block: The loads, and the targets' directions.
        capacity: Mbit/s for each link. A link of unknown capacity (NaN) takes any rate, and so does a missing bin.
        highest: For each target, the highest rate that matters. Those that surely have room for it are left out.
    """
    known = np.flatnonzero(~np.isnan(capacity))
    # Links of known capacity x bins, in Mbit/s.
    free = np.maximum(capacity[known, None] - block.loads.T[known], 0)
    free[:, ~block.present] = np.inf
    # Routings x targets x links of known capacity: the share of a target's rate that crosses each link.
    shares = block.paths[:, :, known]
    with np.errstate(invalid="ignore"):  # An infinite rate times a share of 0 is NaN, which fills no link.
        most_added = highest[:, None] * shares.max(axis=0)
    least_free = free.min(axis=1)
    may_fill = (most_added > least_free).any(axis=1)
    # `paths` does not bound the direction of an uneven group, so it may fill any link of known capacity.
    may_fill[list(block.uneven)] = len(known) > 0

    crowded = np.flatnonzero(may_fill)
    room = np.empty((len(crowded), block.bins))
    # Most targets of a sweep cross the same few links of known capacity, so each set of shares is worked out once.
    room_by_path: dict[int | bytes, Floats] = {}
    for row, target in enumerate(crowded.tolist()):
        key = target if target in block.uneven else shares[:, target].tobytes()
        if key not in room_by_path:
            share = shares[0, target, :, None]
            if block.rerouted or target in block.uneven:
                share = block.chaff_directions(target).T[known]
            # A link allows its free capacity divided by the share that crosses it, and the tightest link decides.
            used = share.any(axis=1)
            with np.errstate(divide="ignore", invalid="ignore"):
                allowed = free[used] / share[used]
            room_by_path[key] = np.fmin.reduce(allowed, axis=0, initial=np.inf)
        room[row] = room_by_path[key]
    return Room(crowded, room)
