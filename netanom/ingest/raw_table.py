"""What one file says, before it is put on even bins and lined up with a network."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.ingest.times.parsing import Times

Kind = Literal["flows", "links"]

MAX_VALUES = 2**29
"""The most bins x columns in a recording: 4 GiB, or 1,849 weeks of Abilene."""


@dataclass(frozen=True)
class Finding:
    """Something odd in the data: a short phrase, and the cases behind it."""

    kind: str
    phrase: str
    cases: tuple[str, ...] = ()


@dataclass(eq=False)
class RawTable:
    """Rows x columns in the file's own order and unit, NaN where it has no value."""

    name: str
    values: Floats
    columns: tuple[str, ...] | None
    """None where only position identifies them."""
    place: Callable[[int, int | None], str]
    """Where a row, or a row's cell in a column, is in the user's file."""
    times: Times | None = None
    units: tuple[str | None, ...] = (None,)
    """What the file states: one for all columns, or one for each."""
    default_unit: str | None = None
    """What the format implies, unless the user says otherwise."""
    bin_seconds: float | None = None
    kind: Kind | None = None
    sparse: bool = False
    """Whether a flow that a bin leaves out is zero."""
    unknown: Bools | None = None
    """The cells for which a sparse table gives no value, which is not the same as leaving them out."""
    gives_way: bool = False
    """Whether an earlier file wins where the two cover the same bins."""
    sibling_of: object = None
    """What the parts of one long table or query share. Each series may have its own times."""
    on_round_times: bool = False
    """Whether bins begin at whole multiples of their length since 1970, whenever the polls came."""
    uptime: Floats | None = None
    """For counters, in the shape of `values`: how long each has counted. Where that falls, it restarted."""
    speeds: Floats | None = None
    """For counters: the speed of each one's interface in Mbit/s, where the file gives it."""
    wide_counters: bool = False
    """Whether counters are known to have 64 bits, however small their totals."""
    selectors: dict[str, str] = field(default_factory=dict)
    """For Prometheus: each column's metric and all its labels, written as in PromQL."""
    findings: list[Finding] = field(default_factory=list)

    def keep(self, columns: Bools) -> None:
        """Remove all but these columns."""
        at, place = np.flatnonzero(columns), self.place
        self.columns = self.columns and tuple(self.columns[column] for column in at)
        self.units = self.units if len(self.units) == 1 else tuple(self.units[column] for column in at)
        self.place = lambda row, column: place(row, None if column is None else int(at[column]))
        self.values = self.values[:, at]
        self.unknown = None if self.unknown is None else self.unknown[:, at]
        self.speeds = None if self.speeds is None else self.speeds[at]
        self.uptime = None if self.uptime is None else self.uptime[:, at]

    def check_values(self) -> None:
        """Refuse negative and infinite traffic."""
        values = self.values
        if not values.size:
            raise InputError(f"{self.name} holds no traffic values. Check that it is the right file.")
        if np.fmin.reduce(values, axis=None) < 0 or np.fmax.reduce(values, axis=None) > 1e30:
            row, column = map(int, np.argwhere((values < 0) | (values > 1e30))[0])
            cause = "negative" if values[row, column] < 0 else "infinite or absurdly large"
            raise InputError(
                f"{self.place(row, column)}: traffic cannot be {cause} ({values[row, column]:g}). "
                "Correct the value, or leave it empty (NaN) where it is unknown."
            )


def is_shard(name: str) -> bool:
    """Whether a file is named as Spark and Dask name the pieces of one table, which hold any of its rows, or none."""
    return re.search(r"(^|[/\\])part[-.]\d+[^/\\]*$", name) is not None


def check_size(bins: int, columns: int, name: str) -> None:
    if bins * columns > MAX_VALUES:
        raise InputError(
            f"{name}: {bins:,} bins of {columns:,} columns are over the limit of {MAX_VALUES:,} values. "
            "Give fewer weeks, longer bins, or link loads in place of flows."
        )
