"""What `netanom run` and `netanom assess` share: their options, the progress bar, and what is said at the end."""

import shlex
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netanom.cli.printing import LINE_WIDTH, escaped, fresh_folder, note, print_table, progress_bar, show
from netanom.core.paths import portable

if TYPE_CHECKING:
    from netanom.experiment.store.result import Result
    from netanom.report.tables import Table

INTERRUPTED_STATUS = 130

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder; by default a new one in runs/.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Processes; by default all cores, where it pays.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
NoReport = Annotated[bool, typer.Option("--no-report", help="Write the tables only.")]


def run_and_print(
    start: "Callable[..., Result]",
    name: str,
    out: Path | None,
    assignments: list[str] | None,
    paths: Sequence[str] = (),
) -> None:
    """Run a study with a progress bar, and print its result.

    Args:
        start: Takes the `overrides`, `out`, `say` and `progress` of `netanom.run`.
        name: The start of a new folder's name.
        out: The run folder, if the user chose one.
        assignments: The arguments of `--set`.
        paths: The input files as the user typed them.
    """
    folder = out or fresh_folder(name)
    resume = shlex.join(["netanom", *sys.argv[1:]])
    if out is None:
        resume += " " + shlex.join(["--out", str(folder)])
    try:
        from netanom.experiment.execution.runner import RunFailed
        from netanom.experiment.execution.tasks import WorkersLost
        from netanom.experiment.scenario.sweep import parse_overrides

        overrides = parse_overrides(assignments or [])
        try:
            with progress_bar("cells") as progress:
                result = start(overrides=overrides, out=folder, say=note, progress=progress)
        except WorkersLost as error:
            note(f"error: {error} To go on, run:", f"  {resume}")
            raise typer.Exit(1) from None
        except RunFailed as error:
            if error.result is not None:
                print_result(error.result, paths)
            note(f"error: {error.lines[0]}", *error.lines[1:])
            raise typer.Exit(1) from None
    except KeyboardInterrupt:
        note("Interrupted. Finished tasks are saved; to go on, run:", f"  {resume}")
        raise typer.Exit(INTERRUPTED_STATUS) from None
    print_result(result, paths)


def print_result(result: "Result", paths: Sequence[str] = ()) -> None:
    """Print a run's headline and where its report is. An assessment, or a run without a report, also gets its table."""
    from netanom.report.contents import summarise

    summary = summarise(result)
    has_report = "report.html" in result.record.get("files", [])
    headline = escaped(" ".join(summary.headline))
    show(*textwrap.wrap(headline, LINE_WIDTH, break_on_hyphens=False))
    if result.kind == "assess" or not has_report:
        _print_summary_table(summary.table)
    if summary.command:
        show(f"To run it: {_with_folders(summary.command, paths)}")
    if result.folder is not None:
        show(f"Report: {result.folder / 'report.html'}" if has_report else f"Tables: {result.folder}")


def _with_folders(command: str, paths: Sequence[str]) -> str:
    """A command with its paths as they were typed. A run folder records them without the user's folders."""
    words = shlex.split(command)
    for path in paths:
        recorded = portable(path, Path())
        if recorded in words:
            words[words.index(recorded)] = path
    return shlex.join(words)


def _print_summary_table(table: "Table") -> None:
    """Print a table without its intervals, for which a terminal is too narrow."""
    import pandas as pd

    columns = [*table.shown_keys, *table.metrics]
    show(f"{table.title}:")
    print_table(pd.DataFrame({table.heading(column): table.cells(column) for column in columns}))
