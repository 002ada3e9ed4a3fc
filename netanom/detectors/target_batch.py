"""The same bins of traffic under several separate attacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.network.routing import Routing


@dataclass(frozen=True, eq=False)
class TargetBatch:
    """Shared clean loads, and for each target its direction, its chaff and the bins kept for training.

    Each target is attacked alone, on a copy of the network that has its own detector. A target's direction is the
    load that 1 Mbit/s sent to it puts on each link: for one flow, its column of the routing matrix.
    """

    loads: Floats
    """Bins x links, clean. A missing bin is a row of NaN."""
    routing: Routing
    """The nominal routing."""
    paths: Floats
    """Routings x targets x links: the directions. Only a link failure adds a second routing."""
    path_of_bin: Ints
    """The routing in force in each bin, as an index into `paths`."""
    chaff: Floats
    """Targets x bins, in Mbit/s."""
    kept: Bools
    """Targets x bins: neither missing nor rejected."""
    times: Floats
    """Each bin's start in seconds."""
    uneven: Mapping[int, Floats] = field(default_factory=dict)
    """Bins x links: the direction of the chaff, for each group whose flows do not share it evenly."""

    @classmethod
    def of(
        cls,
        loads: Floats,
        routing: Routing,
        directions: Floats,
        chaff: Floats | None = None,
        times: Floats | None = None,
    ) -> "TargetBatch":
        """A batch under one routing, with every present bin kept.

        `directions` is targets x links. Without `times`, bins last five minutes and start at midnight.
        """
        shape = (len(directions), len(loads))
        chaff = np.broadcast_to(0.0, shape) if chaff is None else chaff
        kept = np.broadcast_to(present_bins(loads), shape)
        times = 300.0 * np.arange(len(loads)) if times is None else times
        return cls(loads, routing, directions[None], np.zeros(len(loads), dtype=int), chaff, kept, times)

    @classmethod
    def join(cls, blocks: Sequence["TargetBatch"]) -> "TargetBatch":
        """The same targets over consecutive blocks of bins, as one."""
        if len(blocks) == 1:
            return blocks[0]
        paths: list[Floats] = []
        path_of_bin = []
        for block in blocks:
            places = []
            for path in block.paths:
                places.append(next((i for i, p in enumerate(paths) if np.array_equal(p, path)), len(paths)))
                if places[-1] == len(paths):
                    paths.append(path)
            path_of_bin.append(np.array(places)[block.path_of_bin])
        uneven = {target for block in blocks for target in block.uneven}
        return cls(
            np.concatenate([block.loads for block in blocks]),
            blocks[0].routing,
            np.stack(paths),
            np.concatenate(path_of_bin),
            np.concatenate([block.chaff for block in blocks], axis=1),
            np.concatenate([block.kept for block in blocks], axis=1),
            np.concatenate([block.times for block in blocks]),
            {target: np.concatenate([block.chaff_directions(target) for block in blocks]) for target in uneven},
        )

    def __len__(self) -> int:
        return len(self.chaff)

    @property
    def bins(self) -> int:
        return len(self.loads)

    @property
    def rerouted(self) -> bool:
        """Whether the paths change within these bins."""
        return len(self.paths) > 1

    @cached_property
    def present(self) -> Bools:
        return present_bins(self.loads)

    @cached_property
    def poisoned(self) -> Bools:
        """Which targets have any chaff."""
        return (self.chaff[:, :1] if self.chaff.strides[1] == 0 else self.chaff).max(axis=1, initial=0) > 0

    def between(self, start: int, stop: int) -> "TargetBatch":
        """The bins from `start` up to `stop`."""
        if start <= 0 and stop >= self.bins:
            return self
        cut, paths = slice(max(start, 0), stop), self.paths
        path_of_bin = self.path_of_bin[cut]
        if self.rerouted and len(path_of_bin):
            used, path_of_bin = np.unique(path_of_bin, return_inverse=True)
            paths = paths[used]
        chaff = self.chaff[:, cut]
        uneven = {target: directions[cut] for target, directions in self.uneven.items() if chaff[target].any()}
        return TargetBatch(
            self.loads[cut], self.routing, paths, path_of_bin, chaff, self.kept[:, cut], self.times[cut], uneven
        )

    def last(self, bins: int) -> "TargetBatch":
        """The last `bins` bins, or all there are."""
        return self.between(self.bins - bins, self.bins)

    def select(self, targets: Ints) -> "TargetBatch":
        """These targets, in this order; one may be named several times."""
        if np.array_equal(targets, np.arange(len(self))):
            return self
        uneven = {place: self.uneven[old] for place, old in enumerate(targets.tolist()) if old in self.uneven}
        chaff, kept = self.chaff[targets], self.kept[targets]
        return replace(self, paths=self.paths[:, targets], chaff=chaff, kept=kept, uneven=uneven)

    def chaff_directions(self, target: int) -> Floats:
        """Bins x links: where each Mbit/s of one target's chaff goes."""
        return self.uneven[target] if target in self.uneven else self.paths[self.path_of_bin, target]

    def loads_with(self, target: int, added: Floats, bins: Ints | None = None) -> Floats:
        """A copy of the loads, or of these `bins` of them, with `added` (Mbit/s in each) sent to one target.

        As much of `added` as the target's chaff goes where that chaff goes.
        """
        rows = slice(None) if bins is None else bins
        loads = self.loads.copy() if bins is None else self.loads.take(bins, axis=0)
        if target in self.uneven:
            chaff = np.minimum(added, self.chaff[target, rows])
            loads += chaff[:, None] * self.uneven[target][rows]
            added = added - chaff
        paths = self.paths[:, target]
        if len(loads) < 100 or len(links := np.flatnonzero(paths.any(axis=0))) > loads.shape[1] / 4:
            loads += added[:, None] * (paths[self.path_of_bin[rows]] if self.rerouted else paths)
        else:
            for link in links.tolist():
                loads[:, link] += added * (paths[self.path_of_bin[rows], link] if self.rerouted else paths[0, link])
        return loads
