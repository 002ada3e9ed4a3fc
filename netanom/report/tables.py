"""Tables as a reader sees them, on the page, in print and in LaTeX."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from netanom.experiment.store.result import Result
from netanom.report.rows import varying
from netanom.report.words import mbps, typed, word

MOST_ROWS = 2000
"""A page stays small enough to mail; the CSV files have every row."""

TITLES = {
    "ranking": "Ranking",
    "differences": "Paired differences",
    "alarm_rates": "Other alarm rates",
    "summary": "Summary",
    "evasion": "Cost of evasion",
    "floor": "Smallest DoS caught",
    "left_out": "Targets left out",
    "attacks": "Damage by attack",
    "defended": "Each defence, before and after",
    "defences": "Errors by defence",
    "classes": "Recall for each class",
    "failures": "Cells that failed",
}
"""The tables that a report shows. The others are there for the figures, or too long to read."""

_KEYS = {
    *["run", "detector", "shape", "scheme", "worst_scheme", "volume", "growth", "week", "test_week", "size_mbps"],
    *["flow", "dataset", "model", "attack", "rate", "defence", "class", "weeks", "other"],
}
_LONGEST_CELL = 26
"""Longer text wraps in print."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """The stem of its files."""
    title: str
    caption: str
    """The conditions that its rows share."""
    values: pd.DataFrame
    """The rows that are shown, with every column and digit."""
    total: int
    """The number of rows in all."""
    cells: pd.DataFrame
    """`values` as text, less the keys that have one value."""
    keys: list[str]
    """The leading columns of `cells`, which name a row."""

    def is_numeric(self, column: str) -> bool:
        return self.values[column].dtype.kind in "iuf"

    def width(self, column: str) -> float:
        """In widths of a digit, with the heading broken into its words, and with the gap to the next column."""
        longest = min(_LONGEST_CELL, max(map(_length, self.cells[column].unique())))
        return 2 + max(longest, *(1.1 * _length(part) + 0.5 for part in column.split("_")))

    def parts(self, room: int) -> list[list[str]]:
        """The columns in groups that each fit `room` digits, the keys first in every one."""
        parts = [list(self.keys)]
        for column in self.cells.columns[len(self.keys) :]:
            if parts[-1] != self.keys and sum(map(self.width, [*parts[-1], column])) > room:
                parts.append(list(self.keys))
            parts[-1].append(column)
        return parts


def stored_tables(result: Result, caption: str, prefix: str = "") -> Iterator[Table]:
    """Those of a run's own tables that a report shows. The `caption` of the short table also fits a ranking."""
    for name, title in TITLES.items():
        if name in result and len(values := result[name]):
            swept = result.swept
            if name == "evasion":  # Its `volume` is a result.
                values, swept = values.sort_values("volume", kind="stable"), [key for key in swept if key != "volume"]
            yield table(prefix + name, title, values, swept, caption if name == "ranking" else "")


def table(name: str, title: str, values: pd.DataFrame, swept: Sequence[str], caption: str = "") -> Table:
    """A table for a reader. `swept` are the columns that hold scenario keys, which keep all their digits."""
    shown = values.head(MOST_ROWS)
    rates = ["low", "high"] if "unnoticed_mbps" in values else []
    cells = pd.DataFrame(
        {key: typed(shown[key]) if key in swept else _cells(shown[key], key in rates) for key in shown}
    )
    leading = list(takewhile(lambda key: key in _KEYS or key in swept, values))
    keys = list(dict.fromkeys([*leading[:1], *varying(values, leading)]))
    same = [key for key in leading if key not in keys]
    if "guaranteed_mbps" in values and values["guaranteed_mbps"].isna().all():
        cells = cells.drop(columns="guaranteed_mbps")
    if {"size", "size_mbps"} <= set(keys):
        keys, cells = [key for key in keys if key != "size"], cells.drop(columns="size")
    shared = shown.iloc[0][same].dropna().items()
    if said := [f"DoS size {mbps(value)}" if key == "size_mbps" else f"{key} {word(value)}" for key, value in shared]:
        caption = f"{caption} In every row: {', '.join(said)}.".strip()
    return Table(name, title, caption, shown, len(values), cells.drop(columns=same), keys)


def _length(text: str) -> float:
    return len(text) - 0.4 * sum(map(text.count, " .,()-iltfr")) + 0.4 * sum(map(str.isupper, text))


def _cells(column: pd.Series, is_rate: bool) -> pd.Series:
    if column.dtype.kind != "f":
        return column.astype(object).map(word)
    digits = 1 if str(column.name).endswith("_mbps") or is_rate else 3
    digits = 0 if column.name in ("week", "weeks", "n") else digits
    return column.map(lambda value: "" if math.isnan(value) else "∞" if math.isinf(value) else f"{value:.{digits}f}")
