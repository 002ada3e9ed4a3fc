"""A run's tables, with what is needed to repeat it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, pd.DataFrame]):
    """The results of a run. A table is `result["roc"]` or `result.roc`, and there is always a `summary`."""

    tables: dict[str, pd.DataFrame]
    record: dict[str, Any]
    """The contents of run.json."""
    folder: Path | None = None
    """Where the run is stored, if it is."""

    @property
    def summary(self) -> pd.DataFrame:
        return self.tables["summary"]

    @property
    def name(self) -> str:
        return self.record["name"]

    @property
    def kind(self) -> str:
        """The kind of study: "network", "assess" or "labels"."""
        return self.record["kind"]

    @property
    def swept(self) -> list[str]:
        """The columns whose keys were lists in the scenario."""
        return self.record["swept"]

    @property
    def notes(self) -> list[str]:
        """Sentences on whatever was odd in the input."""
        return self.record["notes"]

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise KeyError(f"This result has no table called {name}. It has {', '.join(self.tables)}.")
        return self.tables[name]

    def __getattr__(self, name: str) -> pd.DataFrame:
        if "tables" not in vars(self):  # Unpickling looks up attributes before there are any.
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def _repr_html_(self) -> str:
        """A notebook shows the summary."""
        return self.summary.to_html(max_rows=20)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({len(table):,} rows)" for name, table in self.tables.items())
        return f"<Result of {self.name}: {sizes}>"
