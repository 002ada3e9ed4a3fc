"""How commands print. Names come from users' files, so every line goes through `show` or `note`."""

import re
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a scenario key, such as detector.components=3. Repeatable."),
]

LINE_WIDTH = 110
"""The width to which sentences are wrapped."""
MAX_TABLE_ROWS = 40
"""About one screen."""

# Control characters, line and paragraph separators, and the marks that change the direction of text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    r"""Return text as one line, with an escape sequence for each character that a terminal would obey.

    >>> print(escaped("eth0\nerror: \u202e"))
    eth0\nerror: \u202e
    """
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(*lines: str) -> None:
    """Print results on standard output. Each argument is exactly one line, whatever it holds."""
    print("\n".join(map(escaped, lines)))


def note(*lines: str) -> None:
    """Print for the person watching, on standard error. Each argument is exactly one line, whatever it holds."""
    print("\n".join(map(escaped, lines)), file=sys.stderr, flush=True)


def print_table(table: "pd.DataFrame") -> None:
    """Print a table with three decimals. Beyond `MAX_TABLE_ROWS` rows, its middle is left out."""
    # pandas itself escapes the line breaks in cells and headings.
    text = table.to_string(
        index=False, max_rows=MAX_TABLE_ROWS, min_rows=MAX_TABLE_ROWS, na_rep="", float_format="{:.3f}".format
    )
    show(*text.split("\n"))


def fresh_folder(name: str) -> Path:
    """Return a path in runs/ that no other run has, or is about to take."""
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that shows the time left: as a bar, or in a log file as a line a minute."""
    if not sys.stderr.isatty():
        yield _ProgressLog(unit).update
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn(), "left")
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


class _ProgressLog:
    """Notes the progress once a minute."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.done_at_start: int | None = None
        self.start = 0.0
        self.last_line = 0.0

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        if self.done_at_start is None:
            self.done_at_start = done
            self.start = now
            self.last_line = now
        elif now - self.last_line >= 60 and done > self.done_at_start:
            self.last_line = now
            seconds_each = (now - self.start) / (done - self.done_at_start)
            minutes_left = seconds_each * (total - done) / 60
            note(f"{done:,} of {total:,} {self.unit}, about {minutes_left:.0f} min left")
