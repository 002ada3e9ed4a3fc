"""What a report says about a run, and its tables as the page, the terminal and LaTeX show them.

The `summary.py` of each kind of run makes a `Summary`, whose `Table` turns numbers into text. A *key* is a column that
says which setting a row is about, such as `detector`, and a *metric* is a column of results, such as `fnr`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from netanom.report.sweeps import varying
from netanom.report.words import describe, key_text, measured_text


@dataclass(frozen=True, eq=False)
class Table:
    """A table for a reader.

    Attributes:
        name: The stem of its files.
        title: Its heading.
        values: Its rows. Columns `NAME_low` and `NAME_high` hold the 95% interval of `NAME`, and are shown with it.
        keys: The columns that name a row.
        headings: The headings of the columns that are shown, keys aside. By default all are, under their own names.
        note: The conditions that its rows share.
    """

    name: str
    title: str
    values: pd.DataFrame
    keys: list[str]
    headings: Mapping[str, str] = field(default_factory=dict)
    note: str = ""

    @cached_property
    def shown_keys(self) -> list[str]:
        """The first key, and the others that vary. The caption gives the rest."""
        return list(dict.fromkeys([self.keys[0], *varying(self.values, self.keys)]))

    @cached_property
    def metrics(self) -> list[str]:
        """The columns that are shown after the keys. One that is empty throughout is left out."""
        filled = self.values.dropna(axis="columns", how="all")
        interval_ends = [f"{name}_{end}" for name in filled for end in ("low", "high")]
        hidden = {*self.keys, *interval_ends}
        wanted = list(self.headings) or list(filled.columns)
        return [name for name in wanted if name in filled and name not in hidden]

    @property
    def caption(self) -> str:
        """The note, the values of the keys that all rows share, and what the ranges are."""
        sentences = [self.note]
        shared = describe({key: self.values[key].iloc[0] for key in self.keys if key not in self.shown_keys})
        if shared:
            sentences.append(f"In every row: {shared}.")
        lower_ends = self.values.filter([f"{name}_low" for name in self.metrics])
        if lower_ends.notna().any(axis=None):
            sentences.append("Ranges are 95% intervals.")
        return " ".join(sentences).strip()

    def heading(self, column: str) -> str:
        """What stands above a column: its heading, or its own name in a table without `headings`."""
        if self.headings:
            return self.headings.get(column, column.replace("_", " ").capitalize())
        return column

    def cells(self, column: str, count: int | None = None) -> list[str]:
        """The text of a column in the first `count` rows, or in all."""
        to_text = key_text if column in self.keys else measured_text
        return [to_text(column, value) for value in self.values[column].iloc[:count].tolist()]

    def intervals(self, column: str, count: int | None = None) -> list[str]:
        """The interval of a column as text, row by row; empty where there is none."""
        ends = self.values.iloc[:count].reindex(columns=[f"{column}_low", f"{column}_high"])
        texts = []
        for low, high in ends.to_numpy(float).tolist():
            if low < high:
                low_text = measured_text(column, low).removesuffix("%")
                texts.append(f"{low_text}\N{EN DASH}{measured_text(column, high)}")
            else:
                texts.append("")
        return texts

    def row_names(self, count: int) -> list[str]:
        """The keys of each row as one phrase, for where there is no room for a column each."""
        return [describe(setting) for setting in self.values[self.shown_keys].head(count).to_dict("records")]


@dataclass(frozen=True, eq=False)
class Summary:
    """What a report says about a run. Each result that a sentence gives is a cell of the table.

    Attributes:
        headline: The answer, in one to three sentences.
        table: The one table that the page shows unfolded. Its note gives the conditions of the headline.
        metric: The column of `deciding_row` by which runs are compared.
        deciding_row: The row that stands for the run in a comparison.
        basis: What must be the same in two runs for a fair comparison, such as {"targets": "144 targets"}.
        caveats: Where the run did not do quite what its scenario says.
        command: What to run next, if the answer calls for anything.
    """

    headline: list[str]
    table: Table
    metric: str
    deciding_row: pd.Series
    basis: dict[str, str]
    caveats: list[str] = field(default_factory=list)
    command: str = ""


def clearly_apart(first: pd.Series, second: pd.Series, metric: str) -> bool:
    """Whether two rows have intervals for a metric, and these do not overlap."""
    low = f"{metric}_low"
    high = f"{metric}_high"
    return bool(first[high] < second[low] or second[high] < first[low])


def weakest_first(evasion: pd.DataFrame) -> pd.DataFrame:
    """Rows of the `evasion` table in the order that the map and the page's table share.

    The flows that need least chaff to hide a DoS come first. Ties go to the flow with the higher FNR without chaff.
    """
    return evasion.sort_values(["volume", "baseline_fnr"], ascending=[True, False], kind="stable")
