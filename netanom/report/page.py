"""report.html: one file that works offline, beside the figures that it embeds."""

import base64
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import tomli_w

from netanom.experiment.store.result import Result
from netanom.report import contents
from netanom.report.network import figures as network_figures
from netanom.report.style import Chart, house_style, save

MOST_ROWS = 600
"""A page stays small enough to mail; the CSV files have every row."""

_TITLES = {
    "summary": "Summary",
    "evasion": "Cost of evasion",
    "floor": "Smallest DoS caught",
    "left_out": "Flows left out",
    "attacks": "Damage by attack",
    "defended": "Each defence, before and after",
    "defences": "Errors by defence",
    "failures": "Cells that failed",
}
"""The tables that the page shows. The others are there for the figures, or too long to read."""


def write_page(results: Sequence[Result], folder: Path) -> Path:
    """Draw one run, or several side by side, into `figures/` and report.html. Returns the page's path."""
    several = len(results) > 1
    named = dict(zip(_names(results), results, strict=True))
    with house_style():
        runs = [
            _section(result, name, folder / "figures", f"{number}-" if several else "")
            for number, (name, result) in enumerate(named.items(), 1)
        ]
        networks = {name: result for name, result in named.items() if result.kind == "network"}
        compared = _saved(network_figures.comparison(networks), folder / "figures", "")
    digests = contents.stacked({name: contents.digest(result) for name, result in named.items()})
    swept = [column for result in results for column in result.swept]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("netanom.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("page.html").render(
        title=contents.joined(named),
        runs=runs,
        compared=compared,
        digest=_table("In short", digests if several else digests.drop(columns="run"), "summary", swept),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder / "report.html"


def _names(results: Sequence[Result]) -> list[str]:
    """The names that the user gave their folders, or else the scenarios'; numbered where they are alike."""
    folders = [result.folder.resolve().name if result.folder and results[1:] else result.name for result in results]
    short = [r.name if folder.startswith(f"{r.name}-") else folder for r, folder in zip(results, folders, strict=True)]
    for names in (short, folders):
        if len(set(names)) == len(names):
            return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def _section(result: Result, name: str, figures: Path, prefix: str) -> dict[str, Any]:
    scenario = tomli_w.dumps(_without_none(result.record["scenario"]))
    return {
        "name": name,
        "record": result.record,
        "findings": contents.findings(result),
        "figures": _saved(contents.figures(result), figures, prefix),
        "tables": [_table(title, result[key], key, result.swept) for key, title in _TITLES.items() if key in result],
        # The page gets sent around, and a home folder names its owner.
        "scenario": scenario.replace(f'"{Path.home().as_posix()}/', '"~/'),
    }


def _without_none(table: dict[str, Any]) -> dict[str, Any]:
    return {k: _without_none(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}


def _saved(charts: Iterable[Chart], folder: Path, prefix: str) -> list[dict[str, Any]]:
    saved = []
    for chart in charts:
        png = folder / f"{prefix}{chart.name}.png"
        save(chart.figure, png)
        save(chart.figure, png.with_suffix(".pdf"))
        width = round(110 * chart.figure.get_figwidth())
        saved.append({"png": base64.b64encode(png.read_bytes()).decode(), "caption": chart.caption, "width": width})
    return saved


def _table(title: str, table: pd.DataFrame, file: str, swept: Sequence[str]) -> dict[str, Any]:
    if file == "evasion":
        table, swept = table.sort_values("volume", kind="stable"), [name for name in swept if name != "volume"]
    shown = table.head(MOST_ROWS)
    cells = [contents.typed(shown[name]) if name in swept else shown[name].map(_cell) for name in shown]
    return {
        "title": title,
        "file": f"{file}.csv",
        "total": len(table),
        "columns": [(name, table[name].dtype.kind in "iuf") for name in table],
        "rows": list(zip(*cells, strict=True)),
    }


def _cell(value: Any) -> str:
    if isinstance(value, float) and not math.isnan(value):
        return "∞" if math.isinf(value) else f"{value:.3f}"
    return contents.word(value)
