"""Traffic that comes in pieces: how they are joined, and which of their bins must wait for the next."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.ingest.gaps import SHORT

LEAD = 2 * (SHORT + 1)
"""The bins before the next one that tell how long its gaps have lasted."""
JUMP, LONE = 12, 2
"""Up to `LONE` last bins that follow more than `JUMP` missing ones may have a wrong date."""


def has_values(values: Floats) -> Bools:
    """Which rows have any."""
    return ~np.isnan(np.fmax.reduce(values, axis=1, initial=np.nan))


@dataclass(frozen=True, eq=False)
class Block:
    """Bins x named columns in Mbit/s, with NaN for each value that is absent."""

    first: int
    names: tuple[str, ...]
    values: Floats
    sparse: bool = False
    """Whether a column that it lacks is zero."""

    @property
    def stop(self) -> int:
        return self.first + len(self.values)

    @property
    def end(self) -> int:
        """The bin after the last that has a value."""
        return self.first + int(np.flatnonzero(has_values(self.values)).max(initial=-1)) + 1

    def between(self, first: int, stop: int) -> "Block":
        """These bins, which are missing where it does not reach."""
        stop = max(first, stop)
        if self.first <= first and stop <= self.stop:
            return Block(first, self.names, self.values[first - self.first : stop - self.first], self.sparse)
        values = np.full((stop - first, len(self.names)), np.nan)
        if (low := max(first, self.first)) < (high := min(stop, self.stop)):
            values[low - first : high - first] = self.values[low - self.first : high - self.first]
        return Block(first, self.names, values, self.sparse)

    def of(self, names: Sequence[str]) -> "Block":
        """These columns, which may be named in another letter case."""
        if tuple(names) == self.names:
            return self
        own = {name.casefold(): at for at, name in enumerate(self.names)}
        own |= {name: at for at, name in enumerate(self.names)}
        places = [own.get(name, own.get(name.casefold(), -1)) for name in names]
        absent = np.where(has_values(self.values) & self.sparse, 0, np.nan)
        values = np.column_stack([self.values, absent]).take(places, axis=1)
        return Block(self.first, tuple(names), values, self.sparse)


def with_new(known: Sequence[str], *others: Sequence[str]) -> tuple[str, ...]:
    """The known names, then those of the others that are none of them in any letter case."""
    for names in others:
        folded = {name.casefold() for name in known}
        known = [*known, *(name for name in names if name.casefold() not in folded)]
    return tuple(known)


@dataclass(frozen=True)
class Tail:
    """The last bins as they came, watched or not, in a form for JSON."""

    bins: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    mbps: str = ""
    """Little-endian doubles, in base 64."""

    @classmethod
    def of(cls, block: Block) -> "Tail":
        rows = np.flatnonzero(has_values(block.values))[-LEAD - LONE :]
        columns = np.flatnonzero(has_values(block.values[rows].T))
        text = base64.b64encode(block.values[np.ix_(rows, columns)].astype("<f8").tobytes()).decode()
        return cls(tuple((block.first + rows).tolist()), tuple(block.names[at] for at in columns), text)

    def joined(self, piece: Block, now: int) -> Block:
        """The bins of both from shortly before `now`, in the columns of `piece`.

        A piece that goes on well before some of these bins shows that their date was wrong.
        """
        first, bins = max(now - LEAD, 0), np.array(self.bins, dtype=int)
        wanted = (bins >= first) & ((bins < piece.end + JUMP) | (piece.end <= now))
        whole = piece.between(first, max(piece.stop, now, int(bins[wanted].max(initial=0)) + 1))
        if not wanted.any():
            return whole
        rows, values = bins[wanted] - first, whole.values.copy()
        old = np.frombuffer(base64.b64decode(self.mbps), "<f8").reshape(len(bins), len(self.names))[wanted]
        old, new = Block(0, self.names, old, piece.sparse).of(piece.names).values, values[rows]
        # The records of a bin only add to it, and the zero for a flow that has none yet is no measurement.
        values[rows] = np.fmax(old, new) if piece.sparse else np.where(np.isnan(new), old, new)
        return Block(first, piece.names, values, piece.sparse)


def before_jump(block: Block, now: int) -> int:
    """Where the bins end, but for lone ones far beyond the rest and beyond `now`.

    >>> before_jump(Block(0, ("a",), np.array([1, 1, 1, *[np.nan] * 20, 1])[:, None]), now=2)
    3
    """
    bins = block.first + np.flatnonzero(has_values(block.values))
    bins = np.r_[now - 1, bins[bins >= now]]
    count = len(bins)
    for after in np.flatnonzero(np.diff(bins) > JUMP + 1)[::-1] + 1:
        if count - after > LONE:
            break
        count = after
    return int(bins[count - 1]) + 1


def before_unfinished(block: Block, records: bool) -> int:
    """Where the bins end that a later piece will not change.

    Values that have only just stopped may be late, or will be estimated from the next ones. The last bin of
    `records` may be half written.

    >>> before_unfinished(Block(10, ("a", "b"), np.array([[1, 2], [1, 2], [1, np.nan]])), records=False)
    12
    """
    rows = np.flatnonzero(has_values(block.values))[-SHORT - 1 :]
    lacking = np.argmax(~np.isnan(block.values[rows[::-1]]), axis=0).max() if len(rows) else 0
    held = min(max(lacking, records), len(rows))
    return block.first + int(rows[-held]) if held else block.end


def half_written(values: Floats) -> bool:
    """Whether the last bin of flow records has none for a flow that had some in each of the bins before."""
    before = values[-JUMP - 1 : -1]
    return len(before) == JUMP and bool(((values[-1] == 0) & (before > 0).all(axis=0)).any())
