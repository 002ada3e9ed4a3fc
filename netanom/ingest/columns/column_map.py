"""Column maps: a table that renames, drops and adds up a file's columns."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.words import simplified
from netanom.files.output import from_text
from netanom.files.tables.table import place, read_table
from netanom.network.names import Lookup

DROP, UNDECIDED = "drop", "?"

_HEADINGS = {
    "column",
    "columns",
    "from",
    "old",
    "source",
    "theirs",
    "interface",
    "file",
    "name",
    "original",
    "address",
    "ip",
}


class ColumnMap:
    """The first column has the file's names and the second ours. Columns with the same new name are added up.

    A new name that is empty or `drop` drops the column, and a column that the map leaves out keeps its name.
    A row may also rename a node, such as an address, in every column `A>B` that has no row of its own.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.targets: dict[str, str | None] = {}
        if path is not None:
            self._read(path)
        self._lookup = Lookup(self.targets)

    def _read(self, path: Path) -> None:
        table = read_table(path, header=False, text=True, pad=True).fillna("")
        if table.shape[1] < 2:
            raise InputError(f"{path} is not a column map. Give two columns: the file's names, then ours.")
        rows = [[from_text(cell) for cell in row] for row in table.to_numpy().tolist()]
        titles = [simplified(cell) for cell in rows[0]]
        headed = ">" not in rows[0][1] and bool(_HEADINGS & set(titles))
        old, new = (titles.index("column"), titles.index("name")) if {"column", "name"} <= set(titles) else (0, 1)
        for row, cells in enumerate(rows[headed:], headed):
            target = None if cells[new].casefold() in ("", "-", DROP) else cells[new]
            if target == UNDECIDED:
                raise InputError(
                    f'{place(table, row)}: "{cells[old]}" has no name yet. '
                    f'Replace "{UNDECIDED}" with a link such as A>B, *>A or A>*, or with "{DROP}".'
                )
            if self.targets.setdefault(cells[old], target) != target:
                raise InputError(f'{place(table, row)}: "{cells[old]}" is mapped twice. Keep one of the rows.')

    def entry(self, *spellings: str) -> str | None:
        """The map's row for a column, by any of its spellings."""
        return next(filter(None, map(self._lookup.find, spellings)), None) if self.targets else None

    def target(self, column: str) -> str | None:
        """A column's new name; None if it is dropped."""
        if (entry := self.entry(column)) is not None:
            return self.targets[entry]
        if not self.targets or len(ends := re.split(r"\s*-?>\s*", column)) != 2 or not any(map(self.entry, ends)):
            return column
        source, target = map(self.target, ends)
        return source and target and f"{source}>{target}"


def add_up(values: Floats, targets: Sequence[str | None]) -> Floats:
    """Columns with the same target as one, in order of first appearance.

    A sum is missing where any part is, unless the parts take turns, as the old and new name of an interface do.

    >>> add_up(np.array([[1.0, 2.0, 4.0, 8.0]]), ["A>B", "B>A", "A>B", None])
    array([[5., 2.]])
    """
    groups: dict[str, list[int]] = {}
    for column, target in enumerate(targets):
        if target is not None:
            groups.setdefault(target, []).append(column)
    return np.column_stack([_sum(values[:, columns]) for columns in groups.values()])


def _sum(parts: Floats) -> Floats:
    take_turns = (~np.isnan(parts)).sum(axis=1).max() == 1
    return np.fmax.reduce(parts, axis=1) if take_turns else parts.sum(axis=1)
