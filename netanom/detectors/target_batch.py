"""TargetBatch: the same bins, each time with another flow under attack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.network.routing import Routing


@dataclass(frozen=True, eq=False)
class TargetBatch:
    """Shared clean loads, and for each world a target flow, its chaff and the bins kept for training."""

    loads: Floats
    """Bins x links, clean. A missing bin is a row of NaN."""
    routing: Routing
    """The nominal routing."""
    paths: Floats
    """Routings x worlds x links: each target flow's column of A. Only a link failure adds a second routing."""
    path_of_bin: Ints
    """The routing in force in each bin, as an index into `paths`."""
    chaff: Floats
    """TargetBatch x bins."""
    kept: Bools
    """TargetBatch x bins: neither missing nor rejected."""

    @classmethod
    def of(cls, loads: Floats, routing: Routing, directions: Floats, chaff: Floats | None = None) -> "TargetBatch":
        """TargetBatch under one routing, with every present bin kept. `directions` is worlds x links."""
        shape = (len(directions), len(loads))
        chaff = np.broadcast_to(0.0, shape) if chaff is None else chaff
        kept = np.broadcast_to(present_bins(loads), shape)
        return cls(loads, routing, directions[None], np.zeros(len(loads), dtype=int), chaff, kept)

    @classmethod
    def join(cls, stretches: Sequence["TargetBatch"]) -> "TargetBatch":
        """The same worlds over consecutive stretches of time, as one."""
        if len(stretches) == 1:
            return stretches[0]
        paths: list[Floats] = []
        path_of_bin = []
        for stretch in stretches:
            places = []
            for path in stretch.paths:
                places.append(next((i for i, p in enumerate(paths) if np.array_equal(p, path)), len(paths)))
                if places[-1] == len(paths):
                    paths.append(path)
            path_of_bin.append(np.array(places)[stretch.path_of_bin])
        return cls(
            np.concatenate([stretch.loads for stretch in stretches]),
            stretches[0].routing,
            np.stack(paths),
            np.concatenate(path_of_bin),
            np.concatenate([stretch.chaff for stretch in stretches], axis=1),
            np.concatenate([stretch.kept for stretch in stretches], axis=1),
        )

    def __len__(self) -> int:
        return len(self.chaff)

    @property
    def rerouted(self) -> bool:
        """Whether the paths change within these bins. Closed forms hold only where they do not."""
        return len(self.paths) > 1

    @cached_property
    def present(self) -> Bools:
        return present_bins(self.loads)

    def last(self, bins: int) -> "TargetBatch":
        """The last `bins` bins, or all there are."""
        if bins >= len(self.loads):
            return self
        cut = slice(len(self.loads) - bins, None)
        return TargetBatch(
            self.loads[cut],
            self.routing,
            self.paths,
            self.path_of_bin[cut],
            self.chaff[:, cut],
            self.kept[:, cut],
        )

    def select(self, worlds: Ints) -> "TargetBatch":
        """Some of the worlds, by ascending index."""
        if len(worlds) == len(self):
            return self
        return replace(self, paths=self.paths[:, worlds], chaff=self.chaff[worlds], kept=self.kept[worlds])

    def loads_with(self, world: int, added: Floats) -> Floats:
        """A copy of the loads with `added` (Mbit/s in each bin) on one world's target flow."""
        loads = self.loads.copy()
        links = np.flatnonzero(self.paths[:, world].any(axis=0))
        loads[:, links] += added[:, None] * self.paths[:, world, links][self.path_of_bin]
        return loads
