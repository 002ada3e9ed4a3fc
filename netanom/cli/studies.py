"""What `netanom run` and `netanom assess` share: their options, the progress bar, and what is said at the end."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netanom.cli.printing import fresh_folder, note, print_result, progress_bar

if TYPE_CHECKING:
    from netanom.experiment.store.result import Result

INTERRUPTED = 130

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder; by default a new one in runs/.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Processes; by default all cores, where it pays.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
NoReport = Annotated[bool, typer.Option("--no-report", help="Write the tables only.")]


def run_and_print(start: "Callable[..., Result]", name: str, out: Path | None, assignments: list[str] | None) -> None:
    """Call `start` with the `overrides`, `out`, `say` and `progress` of `netanom.run`, and print its result."""
    folder = out or fresh_folder(name)
    resume = shlex.join(["netanom", *sys.argv[1:], *([] if out else ["--out", str(folder)])])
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
                print_result(error.result)
            note(f"error: {error.lines[0]}", *error.lines[1:])
            raise typer.Exit(1) from None
    except KeyboardInterrupt:
        note("Interrupted. Finished tasks are saved; to go on, run:", f"  {resume}")
        raise typer.Exit(INTERRUPTED) from None
    print_result(result)
