"""report.html: one file that works offline, beside the figures and the LaTeX tables that go with it.

This is the last step of a report. `contents.py` supplies each run's summary, figures and tables, and `comparison.py`
the part that compares runs. They fill the Jinja template `page.html`, with the images embedded in it.
"""

import base64
import csv
import io
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype

from netanom.experiment.store.result import Result
from netanom.files.csv_output import escape_formula
from netanom.files.output import writing
from netanom.report import contents
from netanom.report.charts import Chart, write_chart
from netanom.report.comparison import compare
from netanom.report.latex import latex
from netanom.report.scenario import differences, how_to_repeat
from netanom.report.tables import Table
from netanom.report.words import joined

MAX_ROWS = 2000
"""Tables are cut here, so that a page stays small enough to mail. The CSV files have every row."""


def write_page(
    results: Sequence[Result], folder: Path, *, with_latex: bool = False, width: float | None = None
) -> Path:
    """Draw one run, or several side by side, into `figures/` and report.html.

    Args:
        results: The runs.
        folder: Where to write.
        with_latex: Whether each table is also written to `tables/NAME.tex`.
        width: The width of the figures, in inches.

    Returns:
        The path of the page.
    """
    named = dict(zip(_run_names(results), results, strict=True))
    writer = _Writer(folder, with_latex, width)
    comparisons = []
    for kind in dict.fromkeys(result.kind for result in results):
        alike = {name: result for name, result in named.items() if result.kind == kind}
        if len(alike) > 1:
            comparisons.append(writer.comparison(alike))
    runs = []
    for number, (name, result) in enumerate(named.items(), 1):
        prefix = f"{number}-" if len(named) > 1 else ""
        runs.append(writer.run(name, result, prefix))

    loader = jinja2.PackageLoader("netanom.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.get_template("page.html")
    text = template.render(title=joined(named), comparisons=comparisons, runs=runs, glossary=_glossary())
    with writing(folder / "report.html") as file:
        file.write(text.encode())
    return folder / "report.html"


@dataclass(frozen=True)
class _Writer:
    """Makes the parts of a page as the template takes them, and writes the files that go with them."""

    folder: Path
    with_latex: bool
    width: float | None

    def run(self, name: str, result: Result, prefix: str) -> dict[str, Any]:
        """The part on one run. `prefix` starts the names of its files."""
        summary = contents.summarise(result)
        return {
            "name": name,
            "record": result.record,
            "summary": summary,
            "table": self._table(summary.table, prefix),
            "figures": self._figures(contents.figures(result), prefix),
            "tables": [self._table(table, prefix) for table in contents.full_tables(result)],
            "terms": _terms(result),
            "how_to_repeat": how_to_repeat(result),
        }

    def comparison(self, results: dict[str, Result]) -> dict[str, Any]:
        """The part that compares several runs of one kind, which are given by name."""
        compared = compare(results)
        return {
            "headline": compared.headline,
            "table": self._table(compared.table),
            "differences": differences(results),
            "figures": self._figures(compared.charts),
        }

    def _figures(self, charts: Iterable[Chart], prefix: str = "") -> list[dict[str, Any]]:
        """Write each chart's files, and return its name, its caption and its images in base64."""
        figures = []
        for chart in charts:
            images = write_chart(chart, self.folder / "figures" / f"{prefix}{chart.name}", self.width)
            encoded = [base64.b64encode(image).decode() for image in images]
            figures.append({"name": prefix + chart.name, "caption": chart.full_caption, "images": encoded})
        return figures

    def _table(self, table: Table, prefix: str = "") -> dict[str, Any]:
        """Write a table's LaTeX file if that is wanted, and return its text for the template.

        Each of the `rows` has its name, its line of CSV, and a pair of a value and an interval for each column.
        """
        table = replace(table, name=prefix + table.name)
        if self.with_latex:
            with writing(self.folder / "tables" / f"{table.name}.tex") as file:
                file.write(latex(table).encode())
        columns = [*table.shown_keys, *table.metrics]
        cells_by_column = [
            zip(table.cells(column, MAX_ROWS), table.intervals(column, MAX_ROWS), strict=True) for column in columns
        ]
        cells_by_row = zip(*cells_by_column, strict=True)
        csv_heading, *csv_rows = _csv_lines(table.values.head(MAX_ROWS))
        return {
            "table": table,
            "columns": columns,
            "is_text": [not is_any_real_numeric_dtype(table.values[column]) for column in columns],
            "key_count": len(table.shown_keys),
            "csv_heading": csv_heading,
            "rows": list(zip(table.row_names(MAX_ROWS), csv_rows, cells_by_row, strict=True)),
        }


def _csv_lines(values: pd.DataFrame) -> list[str]:
    """A table's heading and rows as lines of CSV, with every digit, and with formulas left as text."""
    with_none_for_nan = values.astype(object).where(values.notna(), None)
    rows = with_none_for_nan.to_numpy().tolist()
    lines = []
    for row in [list(values.columns), *rows]:
        line = io.StringIO()
        csv.writer(line).writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    return lines


def _glossary() -> dict[str, Any]:
    """The explanations of terms, built-in names and columns that the page shows."""
    return tomllib.loads(resources.files(__package__).joinpath("glossary.toml").read_text(encoding="utf-8"))


def _terms(result: Result) -> dict[str, str]:
    """What the built-in names in a run stand for, and then the terms of its kind of study."""
    glossary = _glossary()
    terms = {}
    for column, values in result.summary.items():
        section = column
        if result.kind == "assess" and column == "attack":
            section = "scheme"  # An assessment's attacks are phrases with a scheme, such as "quiet random (duty 0.1)".
        for name, meaning in glossary["names"].get(section, {}).items():
            if any(name in str(value).split() for value in values.unique()):
                terms[name] = meaning
    subject = "labels" if result.kind == "labels" else "network"
    return terms | glossary["terms"][subject]


def _run_names(results: Sequence[Result]) -> list[str]:
    """What the page calls each run: by its folder where the user named that, and otherwise by its scenario."""
    if len(results) == 1:
        return [results[0].name]
    names = []
    for result in results:
        folder = result.folder.resolve().name if result.folder else result.name
        # An automatic name is the scenario's name, an eight-digit date and more.
        is_automatic = re.fullmatch(rf"{re.escape(result.name)}-\d{{8}}-.*", folder)
        names.append(result.name if is_automatic else folder)
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]
