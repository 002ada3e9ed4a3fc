"""Column maps: a table, written by the user, that renames, drops and adds up a source's columns. For example:

    column,name
    r1 Gi0/1 out,A>B
    r1 Gi0/2 out,A>B
    r1 mgmt,drop

Here the load of the link from A to B is the sum of two ports.
"""

import re
from pathlib import Path

from netanom.core.errors import InputError
from netanom.core.words import simplified
from netanom.files.csv_output import unescape_formula
from netanom.files.tables.table import place, read_table
from netanom.network.ends import Ends
from netanom.network.names import Lookup

DROP = "drop"
UNDECIDED = "?"
"""What a drafted map has in place of a name that the user must still fill in."""
ARROW = re.compile(r"\s*-?>\s*")
"""What separates the two nodes in "A>B" or "A -> B"."""

_TITLES = re.compile("columns?|from|old|source|theirs|interface|file|name|original|address|ip")
"""Words by which the first row of a map is recognised as a header."""


class ColumnMap:
    """A column map. Its first column has the source's names, and its second the new ones, under which they add up.

    A new name that is empty or `drop` drops the column, and a column that the map leaves out keeps its name.
    A row may also rename a node, such as an address, in every column `A>B` that has no row of its own.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.targets = _read(path) if path else {}
        self._lookup = Lookup(self.targets)

    def entry(self, *spellings: str) -> str | None:
        """The map's row for a column, by the first of its spellings that has one."""
        if not self.targets:
            return None
        return next(filter(None, map(self._lookup.find, spellings)), None)

    def drops(self, *spellings: str) -> bool:
        """Whether the map has a row that drops a column."""
        entry = self.entry(*spellings)
        return entry is not None and self.targets[entry] is None

    def target(self, column: str) -> str | None:
        """A column's new name; None if it is dropped."""
        entry = self.entry(column)
        if entry is not None:
            return self.targets[entry]
        nodes = ARROW.split(column) if self.targets else []
        if len(nodes) != 2 or not self.entry(*nodes):
            return column
        source, destination = map(self.target, nodes)
        if not (source and destination):
            return None
        return Ends(source, destination).name


def _read(path: Path) -> dict[str, str | None]:
    """Return the new name for each old name in a map's file; None for a column that is dropped."""
    table = read_table(path, header=False, text=True, pad=True).fillna("")
    if table.shape[1] < 2:
        raise InputError(f"{path} is not a column map. Give two columns: the file's names, then ours.")
    rows = [[unescape_formula(cell) for cell in row] for row in table.to_numpy().tolist()]
    titles = [simplified(cell) for cell in rows[0]]
    has_header = ">" not in rows[0][1] and any(map(_TITLES.fullmatch, titles))
    first_row = int(has_header)
    order = [0, 1]
    if {"column", "name"} <= set(titles):
        order = [titles.index("column"), titles.index("name")]

    targets: dict[str, str | None] = {}
    for row, cells in enumerate(rows[first_row:], first_row):
        column, name = (cells[position] for position in order)
        if name == UNDECIDED:
            raise InputError(
                f'{place(table, row)}: "{column}" has no name yet. '
                f'Replace "{UNDECIDED}" with a link such as A>B, *>A or A>*, or with "{DROP}".'
            )
        target = None if name.casefold() in ("", "-", DROP) else name
        if targets.setdefault(column, target) != target:
            raise InputError(f'{place(table, row)}: "{column}" is mapped twice. Keep one of the rows.')
    return targets
