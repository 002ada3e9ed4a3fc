"""What the runner needs from a kind of scenario."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from netanom.experiment.scenario.schema import Scenario

if TYPE_CHECKING:
    import pandas as pd

TaskTables: TypeAlias = dict[str, dict[str, np.ndarray]]
"""What a task returns: table name, then column name, then a flat array of numbers or of fixed-width text."""

Tables: TypeAlias = dict[str, "pd.DataFrame"]
"""A run's results by name; each becomes NAME.csv. There is always a `summary`."""


def rows_of(table: str, **columns: Any) -> TaskTables:
    """Rows of one table. A single value is repeated down its column."""
    rows = max((len(column) for column in columns.values() if np.ndim(column)), default=1)
    return {table: {name: np.full(rows, column) for name, column in columns.items()}}


def join_parts(parts: Sequence[TaskTables]) -> TaskTables:
    """The rows of several parts, table by table and in order."""
    joined: TaskTables = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        tables = [part[name] for part in parts if name in part]
        joined[name] = {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}
    return joined


@dataclass(frozen=True, eq=False)
class Setting:
    """One value of every swept key."""

    config: Any
    """The whole scenario at those values, validated by the study's schema."""
    swept: Mapping[str, Any]
    """The values by column name: a key's last word, or its table's name for `name`."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """The same values by dotted key."""

    def signature(self, *, only: Sequence[str] = ("",), without: Sequence[str] = ()) -> tuple[Any, ...]:
        """What tells settings apart among the keys that start with one of `only` and none of `without`."""
        wanted = (key for key in self.keys if key.startswith(tuple(only)) and not key.startswith(tuple(without)))
        return tuple(self.keys[key] for key in wanted)


@dataclass(frozen=True)
class Task:
    """A block of cells. Its size follows from the scenario alone, never from the number of workers."""

    settings: tuple[int, ...]
    """Indices into the study's settings."""
    members: range
    """The target flows (places in the study's list of them) or the repeats that each setting covers here."""
    repeat: int = 0

    @property
    def cells(self) -> int:
        return len(self.settings) * len(self.members)


class Study(ABC):
    """A scenario with its inputs read and checked. It is pickled to each worker once, and needs no file there."""

    schema: ClassVar[type[Scenario]]
    kind: ClassVar[str]

    files: Sequence[Path] = ()
    """Every input and plug-in file. Their hashes go into run.json and decide whether a run can resume."""
    notes: Sequence[str] = ()
    """Sentences on the input that a user should see beside the results."""
    defaults: Mapping[str, Mapping[str, Any]] = {}
    """By table, the values that all settings gave to keys whose default depends on other keys."""
    conditions: Mapping[str, Any] = {}
    """What the results hold for, beyond the scenario's keys. It goes into run.json."""
    threadable: bool = False
    """Whether tasks are short, safe to run in threads side by side, and spend most of their time outside the GIL."""

    def __init__(self, settings: Sequence[Setting]) -> None:
        self.settings = settings

    @abstractmethod
    def tasks(self) -> list[Task]:
        """Every cell, once."""

    @abstractmethod
    def run(self, task: Task) -> TaskTables:
        """A pure function of the task. The runner holds BLAS and OpenMP to one thread."""

    @abstractmethod
    def merge(self, tables: Tables) -> Tables:
        """The results, from the parts of all tasks that finished, joined table by table in task order."""

    def cells_in(self, task: Task) -> int:
        """What the task counts for in the progress of a run."""
        return task.cells

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        """What names a cell that failed."""
        return dict(self.settings[setting].swept)
