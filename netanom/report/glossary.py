"""A line for each term, name and column of a report, which the page gives where it first appears."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import Any, TypeAlias

from netanom.experiment.store.result import Result
from netanom.report.tables import Table

Lines: TypeAlias = list[tuple[str, str]]

_FROM = {"detector": "detector", "scheme": "chaff scheme", "attack": "attack", "defence": "defence", "model": "net"}


@cache
def entries() -> dict[str, Any]:
    """The contents of glossary.toml."""
    return tomllib.loads(resources.files(__package__).joinpath("glossary.toml").read_text(encoding="utf-8"))


class Glossary:
    """Hands out each line once."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._terms: dict[str, str] = {}
        self._columns: set[tuple[str, str]] = set()
        for result in results:
            self._terms |= entries()["terms"]["labels" if result.kind == "labels" else "network"]
            if result.kind == "assess":  # Its attacks are named in phrases, such as "quiet random (duty 0.1)".
                self._terms |= entries()["scheme"]
            for column in ["detector"] if result.kind == "assess" else _FROM:
                names = {
                    name for table in result.values() if column in table for name in table[column].dropna().unique()
                }
                own = f"A {_FROM[column]} that is not built in; the scenario at the end names its source."
                self._terms |= {name: entries()[column].get(name.casefold(), own) for name in sorted(names - {"none"})}

    def terms_in(self, texts: Iterable[str]) -> Lines:
        """The terms and names that these texts are the first to use, in their order there."""
        text, found = " ".join(texts), {}
        for term in self._terms:
            spelled = re.escape(term).replace("A>", r"[^\s>]+>").replace(">B", r">[^\s>]+")
            if match := re.search(rf"(?<![\w-]){spelled}s?(?![\w-])", text, re.IGNORECASE):
                found[term] = match.start()
        return [(term, self._terms.pop(term)) for term in sorted(found, key=found.__getitem__)]

    def new_in(self, table: Table) -> Lines:
        """The columns that this table is the first to have, and then the names in its cells."""
        shown = [name for name in table.values if name in table.cells or table.values[name].notna().any()]
        lines = [line for name in shown if (line := (name, column_line(table.name, name))) not in self._columns]
        self._columns.update(lines)
        texts = [name for name in table.cells if not table.is_numeric(name)]
        return lines + self.terms_in([table.caption, *(cell for name in texts for cell in table.cells[name].unique())])


def column_line(table: str, column: str) -> str:
    """What a column holds. One that the glossary does not know is a swept key."""
    known = entries()["columns"] | entries()["tables"].get(table.rpartition("-")[2], {})
    if column in known:
        return known[column]
    for pattern, line in entries()["derived"].items():
        if match := re.fullmatch(pattern, column):
            return line.format(*match.groups())
    return "The value of this scenario key, which the run sweeps. It is empty where it does not apply."
