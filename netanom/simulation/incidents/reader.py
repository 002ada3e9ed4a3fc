"""Reading the sizes of targets, such as flows and victims, from the measured columns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from netanom.core.arrays import Bools, Floats, Ints

Compressed = tuple[Ints, Ints, Floats]
"""The three arrays of a sparse matrix in compressed columns."""
Geometry = tuple[Compressed, Compressed, Floats, Floats]
"""The directions D and the precision P. Then D'P and D'PD for the last targets, the groups, which cross many links."""

FAINT = 0.5
"""The least strength that is looked for. It keeps an episode going, where a strength of 1 begins one."""
CLEAR = 3
"""A strength that noise hardly reaches."""
UNSEEN = 1e30
"""The typical peak of a target that the columns say nothing about."""

_SHORTLIST = 400
"""On a large network, the search in a bin is among this many targets that match best."""


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads the size of every target from the measured columns, under one state of the network."""

    directions: sparse.csc_array
    """Columns x targets: what 1 Mbit/s on a target adds to each column."""
    precision: Floats | sparse.csc_array
    gains: Floats
    """Each target's d'Pd, the inverse of its reading's variance; zero for a target that cannot be seen."""
    peaks: Floats
    """2 x targets: the rise and the fall, in Mbit/s, that have a strength of 1."""

    @classmethod
    def of(cls, directions: sparse.csc_array, precision: Floats | sparse.csc_array, peaks: Floats) -> "Reader":
        from netanom.detectors.filters.kernels import along_flows

        if isinstance(precision, np.ndarray):
            return cls(directions, precision, along_flows(*_compressed(directions), precision), peaks)
        return cls(directions, precision, precision.diagonal() @ directions.power(2), peaks)

    @cached_property
    def geometry(self) -> Geometry:
        directions, precision = _compressed(self.directions), self.precision
        if not isinstance(precision, np.ndarray):
            return directions, _compressed(precision), np.empty((0, 0)), np.empty((0, 0))
        steps = np.arange(len(precision) + 1, dtype=np.int32)
        dense = len(precision) * steps, np.tile(steps[:-1], len(precision)), precision.ravel()
        wide = self.directions[:, -min(2 * math.isqrt(len(self.gains)), len(self.gains)) :].toarray()
        weighted = np.ascontiguousarray(wide.T @ precision)
        return directions, dense, weighted, np.ascontiguousarray(weighted @ wide)

    def blind_to(self, doubts: Floats, directions: sparse.csc_array) -> "Reader":
        """A reader for when the links have this covariance on top of their own."""
        precision = np.linalg.solve(np.eye(len(doubts)) + self.precision @ doubts, self.precision)
        changed = Reader.of(directions, precision, self.peaks)
        with np.errstate(divide="ignore", invalid="ignore"):
            blur = np.sqrt(np.fmax(1 / changed.gains - 1 / self.gains, 0))
        return replace(changed, peaks=np.minimum(self.peaks + 3 * blur, UNSEEN))

    def matches(self, deviations: Floats) -> Floats:
        """Bins x targets: d'Pr for each row r of `deviations`."""
        return (self.directions.T @ (self.precision @ deviations.T)).T

    def added(self, changes: Iterable[tuple[int, float]]) -> Floats:
        """What these targets, each with a signed size, add to each column."""
        (starts, rows, shares), added = self.geometry[0], np.zeros(self.directions.shape[0])
        for target, change in changes:
            path = slice(starts[target], starts[target + 1])
            added[rows[path]] += change * shares[path]
        return added

    def search(self, deviations: Floats, deepest: Floats, forced: Bools) -> tuple[Ints, Floats]:
        """For each row of `deviations`, the few targets that explain it, padded with -1, and their signed sizes.

        No target falls by more than its `deepest`. A `forced` row gets a target, however faint.
        """
        from netanom.simulation.incidents.pursuit import MOST_TARGETS, pursue

        def among(matches: Floats, shortlists: Ints, forced: Bools) -> tuple[Ints, Floats]:
            targets, sizes = np.full((len(matches), MOST_TARGETS), -1), np.zeros((len(matches), MOST_TARGETS))
            shortlists = np.ascontiguousarray(np.sort(shortlists))
            pursue(self.geometry, matches, shortlists, self.gains, limits, forced, targets, sizes)
            return targets, sizes

        matches, limits = np.ascontiguousarray(self.matches(deviations)), np.vstack([FAINT * self.peaks, deepest])
        shortlists = self._shortlists(matches)
        targets, sizes = among(matches, shortlists, forced)
        # A large flood fills the list with its look-alikes, so what it leaves over gets a list of its own.
        clear = np.abs(sizes) > CLEAR * self.peaks[0, targets]
        if len(self.gains) > _SHORTLIST and len(rows := np.flatnonzero(clear.any(axis=1))):
            found = [self.added(zip(targets[row, clear[row]], sizes[row, clear[row]], strict=True)) for row in rows]
            others = self._shortlists(self.matches(deviations[rows] - found))
            targets[rows], sizes[rows] = among(matches[rows], np.hstack([shortlists[rows], others]), forced[rows])
        return targets, sizes

    def _shortlists(self, matches: Floats) -> Ints:
        if len(self.gains) <= _SHORTLIST:
            return np.broadcast_to(np.arange(len(self.gains)), matches.shape)
        sizes = np.abs(matches) / np.where(self.gains > 0, self.gains, np.inf)
        merits = sizes * np.sqrt(self.gains) * np.where(sizes > FAINT * self.peaks.min(axis=0), 1, 1e-3)
        return np.argpartition(merits, -_SHORTLIST)[:, -_SHORTLIST:]


def _compressed(matrix: sparse.csc_array) -> Compressed:
    """As the kernels take it, in the one set of types that they are compiled for."""
    return (
        matrix.indptr.astype(np.int32),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(float, copy=False),
    )
