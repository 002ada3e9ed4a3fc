"""What every reader returns: the values of named series at given times, as the source states them.

- A `Series` is one measured quantity, such as the load of a link.
- A `Block` is a matrix of times x series, for series that were sampled at the same times.
- `Samples` holds all the blocks of a source. Their values are not yet in Mbit/s, nor in even bins.
- A `Finding` is a remark to the user on what was left out or looks odd.

A *counter* is a running total of bytes, as SNMP gives it. A *list of pairs* is a source with a row for each time,
origin and destination, which may omit idle flows. A *column map* is the user's table of new names for series.
"""

import json
from collections.abc import Callable, Container, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.ingest.grid import may_change_clocks, moment, written

Kind = Literal["flows", "links"]

Place = Callable[[int, int | None], str]
"""Says where a row is in the user's file, or the row's cell in a column. Both count from 0."""

MAX_VALUES = 2**29
"""The most bins x series in a recording: 4 GiB, or 1,849 weeks of Abilene."""
LEFT_OUT = -1.0
"""The value of a pair of nodes that a list of pairs does not mention. A flow is then zero, and a link unknown."""
MAX_TRAFFIC = 1e30
"""No rate or counter comes near this in any unit, so a larger value is a mistake."""


class TooFewSamples(InputError):
    """No bin can be made yet, as from a single poll of a counter."""


@dataclass(frozen=True)
class Finding:
    """Something odd in the data: its kind, a short phrase, and the cases behind it."""

    kind: str
    phrase: str
    cases: tuple[str, ...] = ()


def finding(kind: str, noun: str, remark: str, cases: Sequence[str]) -> list[Finding]:
    """A finding that counts its cases, in a list that is empty if there are none.

    Args:
        kind: A word by which code can tell such findings apart.
        noun: What one case is, in the singular.
        remark: What is said of the cases.
        cases: Their names.

    >>> finding("text", "column", "of text left out", ["Notes"])[0].phrase
    '1 column of text left out'
    """
    if not cases:
        return []
    return [Finding(kind, f"{counted(len(cases), noun)} {remark}".strip(), tuple(cases))]


@dataclass(frozen=True)
class Series:
    """One measured quantity, such as the traffic into a port."""

    name: str
    """The source's own name for it, before any column map."""
    unit: str | None = None
    """Such as "kbit/s" or "B/bin". For a counter, what it counts."""
    stated: bool = False
    """Whether the source states that unit. If not, it is the user's, or the one that the format implies."""
    speed_mbps: float | None = None
    """The speed of its port, where the source gives one."""
    aliases: tuple[str, ...] = ()
    """Other names by which a column map or a network may know it."""
    selector: str = ""
    """For a series of Prometheus, its metric and all its labels, written as in PromQL."""
    has_64_bits: bool = False
    """Whether it is known to be a counter of 64 bits, however small its totals are."""


def _unknown_place(row: int, column: int | None) -> str:
    return "an earlier row"


@dataclass(frozen=True, eq=False)
class Block:
    """Series that were sampled at the same times: all the columns of a wide table, or a single series."""

    series: tuple[Series, ...]
    times: Floats
    """One for each row, on the `TimeBase` of the samples."""
    values: Floats
    """Rows x series, each in the unit of its series. An unknown value is NaN."""
    uptime: Floats | None = None
    """For counters, how long they had been counting at each row. Where it falls, they restarted."""
    interval: float | None = None
    """The seconds that a row covers, where the format states them."""
    end_stamped: bool = False
    """Whether a rate's time is the end of the period that it covers, and not its start."""
    sparse: bool = False
    """Whether the rows come from a list of pairs of nodes, so that some values may be `LEFT_OUT`."""
    place: Place = _unknown_place
    """For messages. It is lost when blocks are merged or stored."""

    def columns(self, positions: Sequence[int]) -> "Block":
        """The block with only these series."""
        if list(positions) == list(range(len(self.series))):
            return self
        series = tuple(self.series[position] for position in positions)
        return replace(self, series=series, values=self.values[:, list(positions)])

    def rows(self, chosen: np.ndarray | slice) -> "Block":
        """The block with only these rows."""
        uptime = None if self.uptime is None else self.uptime[chosen]
        return replace(self, times=self.times[chosen], values=self.values[chosen], uptime=uptime, place=_unknown_place)


@dataclass(frozen=True)
class TimeBase:
    """What the times of samples count."""

    scale: Literal["dates", "seconds", "rows"] = "dates"
    """Seconds since 1970, seconds from an unknown start, or row numbers whose length the user gives."""
    offset: float | None = None
    """How many seconds the source's clock is ahead of UTC. If it is unknown, dates are on that clock, not in UTC."""
    zone: str | None = None
    """The `traffic.timezone` by which local times were turned into UTC."""
    label: str | None = None
    """What the source calls its clock, such as "CET", where it gives no offset."""

    def written(self, time: float) -> str:
        """A time for a message."""
        return written(moment(time, self.offset)) if self.scale == "dates" else f"{time:g}"

    def may_change_at(self, time: float) -> bool:
        """Whether this is a local time of no known zone, on a night when clocks may have changed."""
        return self.scale == "dates" and self.offset is None and may_change_clocks(time)


class RequestedPeriod(NamedTuple):
    """The bins that were asked of a server or of the catalogue. They begin at multiples of their length since 1970."""

    start: float
    end: float
    bin_seconds: float


@dataclass(frozen=True, eq=False)
class Samples:
    """All that was read from one source or several. After `join_samples`, each series is in one block, in order."""

    source: str
    """What messages call them."""
    blocks: tuple[Block, ...] = ()
    time_base: TimeBase = TimeBase()
    counters: bool = False
    """Whether the values are running totals."""
    kind: Kind | None = None
    """What the series are, where the format says so."""
    pairs: bool = False
    """Whether the source lists pairs of nodes, and so need not mention every flow."""
    requested: RequestedPeriod | None = None
    """Samples outside it only serve to fill its first and last bins."""
    findings: tuple[Finding, ...] = ()
    files: tuple[Path, ...] = ()

    @property
    def series(self) -> list[Series]:
        """Every series, block by block."""
        return [series for block in self.blocks for series in block.series]

    @property
    def dated(self) -> bool:
        return self.time_base.scale == "dates"

    @property
    def is_bare_matrix(self) -> bool:
        """Whether these are numbers alone, with neither times nor names."""
        # A series without a name has its column's number as its only alias: see `numbered_series`.
        return self.time_base.scale == "rows" and bool(self.blocks) and self.blocks[0].series[0].aliases == ("1",)

    @property
    def first(self) -> float | None:
        """The earliest time; None if there are no samples."""
        return min((float(block.times.min()) for block in self.blocks), default=None)

    @property
    def last(self) -> float | None:
        """The latest time; None if there are no samples."""
        return max((float(block.times.max()) for block in self.blocks), default=None)

    def since(self, seconds: float) -> "Samples":
        """The samples from this time on."""
        blocks = (block.rows(block.times >= seconds) for block in self.blocks)
        return replace(self, blocks=tuple(block for block in blocks if len(block.times)))

    def without(self, names: Container[str]) -> "Samples":
        """The samples of all series but these."""
        blocks = []
        for block in self.blocks:
            kept = [position for position, series in enumerate(block.series) if series.name not in names]
            if kept:
                blocks.append(block.columns(kept))
        return replace(self, blocks=tuple(blocks))

    def to_arrow(self) -> pa.Table:
        """A table to store, with a row for each block. The findings and the list of files are left out."""
        rows = []
        for block in self.blocks:
            series = list(map(asdict, block.series))
            rows.append(vars(block) | {"series": series, "values": block.values.ravel()})
        shared = {key: getattr(self, key) for key in ("source", "counters", "kind", "pairs", "requested")}
        shared["time_base"] = asdict(self.time_base)
        return pa.Table.from_pylist(rows, _STORED_SCHEMA.with_metadata({"samples": json.dumps(shared)}))

    @classmethod
    def from_arrow(cls, table: pa.Table) -> "Samples":
        """The inverse of `to_arrow`."""
        blocks = []
        for row, fields in enumerate(table.drop_columns(_ARRAYS).to_pylist()):
            for key in _ARRAYS:
                cell = table[key][row]
                fields[key] = np.array(cell.values) if cell.is_valid else None
            fields["series"] = tuple(map(_stored_series, fields["series"]))
            fields["values"] = fields["values"].reshape(len(fields["times"]), -1)
            blocks.append(Block(**fields))
        shared = json.loads(table.schema.metadata[b"samples"])
        shared["time_base"] = TimeBase(**shared["time_base"])
        if shared["requested"]:
            shared["requested"] = RequestedPeriod(*shared["requested"])
        return cls(blocks=tuple(blocks), **shared)


_ARRAYS = ["times", "values", "uptime"]
_STORED_SERIES = {
    "name": pa.string(),
    "unit": pa.string(),
    "selector": pa.string(),
    "speed_mbps": pa.float64(),
    "aliases": pa.list_(pa.string()),
    "stated": pa.bool_(),
    "has_64_bits": pa.bool_(),
}
_STORED_SCHEMA = pa.schema(
    {
        "series": pa.list_(pa.struct(_STORED_SERIES)),
        **dict.fromkeys(_ARRAYS, pa.large_list(pa.float64())),
        "interval": pa.float64(),
        "end_stamped": pa.bool_(),
        "sparse": pa.bool_(),
    }
)


def _stored_series(fields: dict[str, Any]) -> Series:
    """A series from its stored fields. Arrow gives back a list for the tuple of aliases."""
    fields["aliases"] = tuple(fields["aliases"])
    return Series(**fields)


def numbered_series(count: int, like: Series) -> tuple[Series, ...]:
    """The series of a source that does not name its columns. A column map knows them as 1, 2 and so on."""
    numbers = map(str, range(1, count + 1))
    return tuple(Series(f"column {number}", like.unit, like.stated, aliases=(number,)) for number in numbers)


def check_values(block: Block) -> None:
    """Refuse negative and infinite traffic, in a block as a reader has just made it."""
    impossible = (block.values < 0) | (block.values > MAX_TRAFFIC)
    if impossible.any():
        row, column = np.argwhere(impossible)[0].tolist()
        value = block.values[row, column]
        cause = "negative" if value < 0 else "infinite or absurdly large"
        raise InputError(
            f"{block.place(row, column)}: traffic cannot be {cause} ({value:g}). "
            "Correct the value, or leave it empty (NaN) where it is unknown."
        )


def check_size(bins: int, columns: int, source: str) -> None:
    """Refuse a matrix past the limit, before it is made.

    Args:
        bins: The rows that it would have.
        columns: Its columns.
        source: What messages call the traffic.
    """
    if bins * columns > MAX_VALUES:
        raise InputError(
            f"{source}: {bins:,} bins of {columns:,} columns are over the limit of {MAX_VALUES:,} values. "
            "Give fewer weeks, longer bins, or link loads in place of flows."
        )
