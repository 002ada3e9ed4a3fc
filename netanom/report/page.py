"""report.html: one file that works offline, beside the figures that it embeds."""

import base64
import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import tomli_w

from netanom.experiment.store.result import Result
from netanom.files.output import as_text, writing
from netanom.report import contents
from netanom.report.differences import differences
from netanom.report.drawing.files import write_chart
from netanom.report.drawing.layout import Chart
from netanom.report.glossary import Glossary, column_line
from netanom.report.latex import latex
from netanom.report.paths import without_paths
from netanom.report.tables import Table, stored_tables, table
from netanom.report.words import joined

_PRINTED_WIDTH = 110
"""The digits of a table that fit across A4."""

Block = dict[str, Any]
"""A list of findings, a table, a figure or a scenario, with the terms that it is the first to use."""


def write_page(
    results: Sequence[Result], folder: Path, *, with_latex: bool = False, width: float | None = None
) -> Path:
    """Draw one run, or several side by side, into `figures/` and report.html. Returns the page's path.

    `with_latex` also writes each table into `tables/`. `width` is that of the figures' files, in inches.
    """
    named = dict(zip(_names(results), without_paths(results), strict=True))
    page, several = _Page(folder, Glossary(list(named.values())), with_latex, width), len(named) > 1
    sections = []
    for kind in dict.fromkeys(result.kind for result in results):
        if len(alike := {name: result for name, result in named.items() if result.kind == kind}) > 1:
            sections += page.comparison(alike, kind)
    for number, (name, result) in enumerate(named.items(), 1):
        parts = page.run(result, f"{number}-" * several)
        sections += [(f"{name}: {title.lower()}" if several else title, blocks) for title, blocks in parts]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("netanom.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    kinds = {result.kind for result in results}
    text = environment.get_template("page.html").render(title=joined(named), sections=sections, kinds=kinds)
    with writing(folder / "report.html") as file:
        file.write(text.encode())
    return folder / "report.html"


class _Page:
    """Makes the blocks of a page in reading order, and writes their files."""

    def __init__(self, folder: Path, glossary: Glossary, with_latex: bool, width: float | None) -> None:
        self.folder, self.glossary, self.with_latex, self.width = folder, glossary, with_latex, width

    def run(self, result: Result, prefix: str) -> list[tuple[str, list[Block]]]:
        """The sections of one run. `prefix` starts the names of its files."""
        sentences = [*contents.findings(result), *(f"Note: {note}" for note in result.notes)]
        caption = contents.digest_caption(result)
        short = table(f"{prefix}short", "In short", contents.digest(result), result.swept, caption)
        scenario = {"kind": "scenario", "record": result.record, "terms": []}
        return [
            ("Findings", [self._findings(sentences), self._table(short, opened=True)]),
            ("Figures", list(self._figures(contents.figures(result), prefix))),
            ("Tables", [self._table(each) for each in stored_tables(result, caption, prefix)]),
            ("Repeating the run", [scenario | {"text": tomli_w.dumps(_without_none(result.record["scenario"]))}]),
        ]

    def comparison(self, results: Mapping[str, Result], kind: str) -> list[tuple[str, list[Block]]]:
        sentences, rows, charts = contents.comparison(results)
        swept = [column for result in results.values() for column in result.swept]
        compared = table(f"compared-{kind}", "Side by side", rows, swept)
        return [
            (f"What differs between {joined(results)}", [self._findings(differences(results))]),
            (
                "The runs compared",
                [self._findings(sentences), self._table(compared, opened=True), *self._figures(charts, "")],
            ),
        ]

    def _findings(self, sentences: list[str]) -> Block:
        return {"kind": "findings", "sentences": sentences, "terms": self.glossary.terms_in(sentences)}

    def _figures(self, charts: Iterable[Chart], prefix: str) -> Iterator[Block]:
        for chart in charts:
            tiles, text = write_chart(chart, self.folder / "figures" / f"{prefix}{chart.name}", self.width)
            yield {
                "kind": "figure",
                "name": prefix + chart.name,
                "caption": chart.caption,
                "tiles": [base64.b64encode(tile).decode() for tile in tiles],
                "terms": self.glossary.terms_in([chart.caption, text]),
            }

    def _table(self, shown: Table, *, opened: bool = False) -> Block:
        if self.with_latex:
            with writing(self.folder / "tables" / f"{shown.name}.tex") as file:
                file.write(latex(shown).encode())
        columns = list(shown.cells)
        return {
            "kind": "table",
            "table": shown,
            "open": opened,
            "columns": [(name, shown.is_numeric(name), column_line(shown.name, name)) for name in columns],
            "rows": zip(_row_names(shown), shown.cells.to_numpy().tolist(), strict=True),
            "parts": [[columns.index(name) for name in part] for part in shown.parts(_PRINTED_WIDTH)],
            "csv": base64.b64encode(_csv(shown)).decode(),
            "terms": self.glossary.new_in(shown),
        }


def _row_names(shown: Table) -> list[str]:
    """A row's keys in one cell, for narrow screens."""
    labels = [f"{key} " * (shown.is_numeric(key) or key.endswith("week")) for key in shown.keys]
    rows = shown.cells[shown.keys].to_numpy()
    return [", ".join(label + cell for label, cell in zip(labels, row, strict=True) if cell) for row in rows]


def _csv(shown: Table) -> bytes:
    """With the mark by which spreadsheets know UTF-8, and with formulas left as text."""
    text = io.StringIO()
    rows = shown.values.astype(object).where(shown.values.notna(), None).to_numpy().tolist()
    csv.writer(text).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in [list(shown.values), *rows]
    )
    return text.getvalue().encode("utf-8-sig")


def _names(results: Sequence[Result]) -> list[str]:
    """The names that the user gave their folders, or else the scenarios'; numbered where they are alike."""
    folders = [result.folder.resolve().name if result.folder and results[1:] else result.name for result in results]
    short = [r.name if folder.startswith(f"{r.name}-") else folder for r, folder in zip(results, folders, strict=True)]
    for names in (short, folders):
        if len(set(names)) == len(names):
            return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def _without_none(keys: dict[str, Any]) -> dict[str, Any]:
    return {k: _without_none(v) if isinstance(v, dict) else v for k, v in keys.items() if v is not None}
