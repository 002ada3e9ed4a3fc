"""`TargetBatch`: the same bins of traffic under several separate attacks.

A simulation poisons many targets side by side, and this is the form in which their traffic reaches the detectors. The
clean loads are held once. `loads_with` builds the loads that one target's detector sees, when they are needed. A bin is
*rejected* if the monitor keeps it out of training, and the *nominal* routing is the one without any link failure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.network.routing import Routing

DEFAULT_BIN_SECONDS = 300.0
"""The length of a bin where no times are given."""


@dataclass(frozen=True, eq=False)
class TargetBatch:
    """Shared clean loads, and for each target its direction, its chaff and the bins kept for training.

    Each target is attacked alone, on a copy of the network that has its own detector. A target's direction is the
    load that 1 Mbit/s sent to it puts on each link: for one flow, its column of the routing matrix.
    """

    loads: Floats
    """Bins x links in Mbit/s, clean. A missing bin is a row of NaN."""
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
    """For each target that is a group of flows which do not share the chaff evenly: its direction, as bins x links."""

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

        Args:
            loads: Bins x links in Mbit/s.
            routing: The routing.
            directions: Targets x links.
            chaff: Targets x bins in Mbit/s; by default none.
            times: Each bin's start in seconds. By default, bins last five minutes and start at midnight.
        """
        shape = (len(directions), len(loads))
        if chaff is None:
            chaff = np.broadcast_to(0.0, shape)
        if times is None:
            times = DEFAULT_BIN_SECONDS * np.arange(len(loads))
        return cls(
            loads=loads,
            routing=routing,
            paths=directions[None],
            path_of_bin=np.zeros(len(loads), dtype=int),
            chaff=chaff,
            kept=np.broadcast_to(present_bins(loads), shape),
            times=times,
        )

    @classmethod
    def join(cls, blocks: Sequence["TargetBatch"]) -> "TargetBatch":
        """The same targets over consecutive blocks of bins, as one batch."""
        if len(blocks) == 1:
            return blocks[0]
        paths: list[Floats] = []
        path_of_bin = []
        for block in blocks:
            indices = np.array([_index_or_append(paths, path) for path in block.paths])
            path_of_bin.append(indices[block.path_of_bin])
        uneven_targets = {target for block in blocks for target in block.uneven}
        uneven = {}
        for target in uneven_targets:
            uneven[target] = np.concatenate([block.chaff_directions(target) for block in blocks])
        return cls(
            loads=np.concatenate([block.loads for block in blocks]),
            routing=blocks[0].routing,
            paths=np.stack(paths),
            path_of_bin=np.concatenate(path_of_bin),
            chaff=np.concatenate([block.chaff for block in blocks], axis=1),
            kept=np.concatenate([block.kept for block in blocks], axis=1),
            times=np.concatenate([block.times for block in blocks]),
            uneven=uneven,
        )

    def __len__(self) -> int:
        """The number of targets."""
        return len(self.chaff)

    @property
    def bins(self) -> int:
        return len(self.loads)

    @property
    def rerouted(self) -> bool:
        """Whether the paths change within these bins."""
        return len(self.paths) > 1

    @property
    def directions(self) -> Floats:
        """Targets x links: the directions in a batch that is not `rerouted`."""
        return self.paths[0]

    @cached_property
    def present(self) -> Bools:
        """Which bins are not missing."""
        return present_bins(self.loads)

    @cached_property
    def poisoned(self) -> Bools:
        """Which targets have any chaff."""
        chaff = self.chaff
        if chaff.strides[1] == 0:
            # One value was broadcast over the bins, so the first bin tells.
            chaff = chaff[:, :1]
        return chaff.max(axis=1, initial=0) > 0

    def between(self, start: int, stop: int) -> "TargetBatch":
        """The bins from `start` up to `stop`. Either may lie outside the batch."""
        if start <= 0 and stop >= self.bins:
            return self
        bins = slice(max(start, 0), stop)
        paths = self.paths
        path_of_bin = self.path_of_bin[bins]
        if self.rerouted and len(path_of_bin):
            used, path_of_bin = np.unique(path_of_bin, return_inverse=True)
            paths = paths[used]
        chaff = self.chaff[:, bins]
        return TargetBatch(
            loads=self.loads[bins],
            routing=self.routing,
            paths=paths,
            path_of_bin=path_of_bin,
            chaff=chaff,
            kept=self.kept[:, bins],
            times=self.times[bins],
            uneven={target: directions[bins] for target, directions in self.uneven.items() if chaff[target].any()},
        )

    def last(self, bins: int) -> "TargetBatch":
        """The last `bins` bins, or all there are."""
        return self.between(self.bins - bins, self.bins)

    def select(self, targets: Ints) -> "TargetBatch":
        """These targets, in this order; one may be named several times."""
        if np.array_equal(targets, np.arange(len(self))):
            return self
        uneven = {new: self.uneven[old] for new, old in enumerate(targets.tolist()) if old in self.uneven}
        return replace(
            self, paths=self.paths[:, targets], chaff=self.chaff[targets], kept=self.kept[targets], uneven=uneven
        )

    def chaff_directions(self, target: int) -> Floats:
        """Bins x links: where each Mbit/s of one target's chaff goes."""
        if target in self.uneven:
            return self.uneven[target]
        return self.paths[self.path_of_bin, target]

    def loads_with(self, target: int, added: Floats, bins: Ints | None = None) -> Floats:
        """A copy of the loads, with traffic sent to one target.

        Args:
            target: Its index in the batch.
            added: The Mbit/s in each bin. As much of it as the target's chaff goes where that chaff goes.
            bins: The bins to return; by default all.

        Returns:
            Bins x links in Mbit/s.
        """
        rows: slice | Ints = slice(None)
        if bins is None:
            loads = self.loads.copy()
        else:
            rows = bins
            loads = self.loads.take(bins, axis=0)
        if not added.any():
            return loads
        if target in self.uneven:
            chaff = np.minimum(added, self.chaff[target, rows])
            loads += chaff[:, None] * self.uneven[target][rows]
            added = added - chaff

        # A path has few of the network's links, so only those are touched.
        directions = self.paths[:, target]
        links = np.flatnonzero(directions.any(axis=0))
        shares = directions[:, links]
        if self.rerouted:
            shares = shares[self.path_of_bin[rows]]
        loads_by_link = loads.T  # A view, so the next line changes `loads`.
        loads_by_link[links] += shares.T * added
        return loads


def _index_or_append(arrays: list[Floats], array: Floats) -> int:
    """The index of an equal array in the list. If there is none, the array is appended first."""
    for index, other in enumerate(arrays):
        if np.array_equal(other, array):
            return index
    arrays.append(array)
    return len(arrays) - 1
