"""What commands share when they print. Nothing is read as markup, so users' text stays text."""

import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd

    from netanom.experiment.store.result import Result

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a scenario key, such as detector.components=3. Repeatable."),
]


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey the control characters in them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def note(text: str) -> None:
    """A line for the person watching, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def print_table(table: "pd.DataFrame", most: int = 40) -> None:
    """A table with three decimals, its middle left out beyond `most` rows."""
    text = table.to_string(index=False, max_rows=most, min_rows=most, na_rep="", float_format="{:.3f}".format)
    print(printable(text))


def print_result(result: "Result") -> None:
    """A run's findings, its short table and where the rest is."""
    from netanom.report.contents import digest, findings, typed

    for sentence in findings(result):
        print(
            textwrap.fill(printable(sentence), 110, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        )
    print()
    table = digest(result)
    print_table(table.assign(**{name: typed(table[name]) for name in result.swept if name in table}))
    print()
    if result.folder is not None:
        print_places(result.folder)


def print_places(folder: Path) -> None:
    table = "ranking.csv" if (folder / "ranking.csv").exists() else "summary.csv"
    for title, name in (("Tables: ", table), ("Figures:", "figures"), ("Report: ", "report.html")):
        if (folder / name).exists():
            print(title, folder / name)


def fresh_folder(name: str) -> Path:
    """A path in runs/ that no other run has or is about to take."""
    import secrets

    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total) that shows the time left: as a bar, or in a log as a line a minute."""
    if not sys.stderr.isatty():
        yield _log_lines(unit)
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn(), "left"
    bar = Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=600)

    def update(done: int, total: int) -> None:
        if not bar.task_ids:
            bar.add_task(unit, total=total, completed=done)
            bar.start()
        bar.update(bar.task_ids[0], completed=done)

    try:
        yield update
    finally:
        bar.stop()


def _log_lines(unit: str) -> Callable[[int, int], None]:
    marks: list[tuple[float, int]] = []

    def update(done: int, total: int) -> None:
        now = time.monotonic()
        if not marks:
            marks.append((now, done))
        elif now - marks[-1][0] >= 60 and done > marks[0][1]:
            marks.append((now, done))
            left = (now - marks[0][0]) / (done - marks[0][1]) * (total - done)
            note(f"{done:,} of {total:,} {unit}, about {left / 60:.0f} min left")

    return update
