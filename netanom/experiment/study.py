"""What the runner needs from a kind of study, and the words for a study's parts.

A *setting* is one value of every swept key. A *cell* is a setting with one target and one repeat. A *task* is a block
of cells that a worker runs at once.
"""

import math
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
"""What a task returns: by table name and column name, a flat array of numbers or of fixed-width text."""

Tables: TypeAlias = dict[str, "pd.DataFrame"]
"""A run's results by name. Each becomes NAME.csv, and there is always a `summary`."""


def rows_of(table: str, **columns: Any) -> TaskTables:
    """Make rows of one table from its columns. A single value is repeated down its column.

    >>> rows_of("flows", week=1, fnr=[0.2, 0.4])
    {'flows': {'week': array([1, 1]), 'fnr': array([0.2, 0.4])}}
    """
    rows = max((len(column) for column in columns.values() if np.ndim(column)), default=1)
    return {table: {name: np.full(rows, column) for name, column in columns.items()}}


def join_parts(parts: Sequence[TaskTables]) -> TaskTables:
    """Join the rows of several parts, table by table and in order."""
    joined: TaskTables = {}
    table_names = dict.fromkeys(name for part in parts for name in part)
    for name in table_names:
        tables = [part[name] for part in parts if name in part]
        joined[name] = {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}
    return joined


def even_blocks(count: int, max_length: int) -> list[range]:
    """Cut `range(count)` into the fewest blocks of at most `max_length`, of about equal length.

    >>> even_blocks(10, 8)
    [range(0, 5), range(5, 10)]
    """
    block_count = math.ceil(count / max_length)
    length = math.ceil(count / block_count)
    return [range(start, min(start + length, count)) for start in range(0, count, length)]


@dataclass(frozen=True, eq=False)
class Setting:
    """One value of every swept key."""

    config: Any
    """The whole scenario at those values, validated by the study's schema."""
    swept: Mapping[str, Any]
    """The values by column name, such as {"volume": 0.1, "detector": "pca"}."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """The same values by dotted key, such as {"attack.volume": 0.1, "detector.name": "pca"}."""

    def values_of(self, names: Sequence[str]) -> tuple[Any, ...]:
        """Return the values of some of the swept keys, by which to group the settings that agree in them.

        Args:
            names: Dotted keys, such as "attack.volume", or whole tables, such as "traffic".
        """
        return tuple(value for key, value in self.keys.items() if _is_among(key, names))

    def values_except(self, names: Sequence[str]) -> tuple[Any, ...]:
        """Return the values of all the swept keys that `values_of` leaves out."""
        return tuple(value for key, value in self.keys.items() if not _is_among(key, names))


def _is_among(key: str, names: Sequence[str]) -> bool:
    """Return whether a dotted key, or its table, is one of the `names`."""
    table, _, _ = key.partition(".")
    return key in names or table in names


@dataclass(frozen=True)
class Task:
    """A block of cells. Its size follows from the scenario alone, so results never depend on the number of workers."""

    settings: tuple[int, ...]
    """Indices into the study's settings."""
    members: range
    """The targets that each of those settings is run on, as indices. In a label study, the numbers of the repeats."""
    repeat: int = 0
    """The number of the repeat, or in an assessment that of the span of weeks."""

    @property
    def cells(self) -> int:
        return len(self.settings) * len(self.members)


class Study(ABC):
    """A scenario with its inputs read and checked. It is pickled to each worker once, and needs no file there."""

    schema: ClassVar[type[Scenario]]
    kind: ClassVar[str]
    """The name of this kind of study in run.json."""

    files: Sequence[Path] = ()
    """Every input and plug-in file. Their hashes go into run.json and decide whether a run can resume."""
    notes: Sequence[str] = ()
    """Sentences on the input that a user should see beside the results."""
    defaults: Mapping[str, Mapping[str, Any]] = {}
    """The values in force for keys that have no fixed default, where all settings agree on them. They go into run.json,
    by the scenario's table and key. For example, the default of `retraining.window` depends on the detector."""
    conditions: Mapping[str, Any] = {}
    """What the results hold for, beyond the scenario's keys. It goes into run.json."""
    threadable: bool = False
    """Whether tasks may run side by side in threads. They must be thread-safe, spend most of their time in NumPy or
    numba, and last a second or two at most, since Ctrl-C has to wait for them."""

    def __init__(self, settings: Sequence[Setting]) -> None:
        self.settings = settings

    @abstractmethod
    def tasks(self) -> list[Task]:
        """Return tasks that cover every cell once."""

    @abstractmethod
    def run(self, task: Task) -> TaskTables:
        """Compute a task. The result must depend on the task alone. The runner holds BLAS to one thread."""

    @abstractmethod
    def merge(self, tables: Tables) -> Tables:
        """Make the run's results from the rows of all tasks that finished, joined in the order of the tasks."""

    def cells_in(self, task: Task) -> int:
        """Return what a task counts for in the progress of a run."""
        return task.cells

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        """Return the columns that name a cell in the table of failures."""
        return dict(self.settings[setting].swept)
