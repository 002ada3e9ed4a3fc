"""`netanom run`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from netanom.cli.printing import Overrides, fresh_folder, note, print_result, progress_bar

INTERRUPTED = 130


def command(
    scenario: Annotated[str, typer.Argument(help="A scenario file, or a name from `netanom list`.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder; by default a new one in runs/.")
    ] = None,
    assignments: Overrides = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Processes; by default all cores, where it pays.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write the tables only.")] = False,
) -> None:
    """Run a scenario and write its tables, figures and report."""
    folder = out or fresh_folder(Path(scenario).stem)
    resume = shlex.join(["netanom", *sys.argv[1:], *([] if out else ["--out", str(folder)])])
    try:
        from netanom.api.run import run
        from netanom.experiment.execution.local import WorkersLost
        from netanom.experiment.execution.runner import RunFailed
        from netanom.experiment.scenario.sweep import parse_overrides

        overrides = parse_overrides(assignments or [])
        try:
            with progress_bar("cells") as progress:
                result = run(
                    scenario,
                    overrides,
                    out=folder,
                    report=not no_report,
                    jobs=jobs,
                    scheduler=scheduler,
                    say=note,
                    progress=progress,
                )
        except WorkersLost as error:
            note(f"error: {error} To go on, run:\n  {resume}")
            raise typer.Exit(1) from None
        except RunFailed as error:
            if error.result is not None:
                print_result(error.result)
            note(f"error: {error}")
            raise typer.Exit(1) from None
    except KeyboardInterrupt:
        note(f"Interrupted. Finished tasks are saved; to go on, run:\n  {resume}")
        raise typer.Exit(INTERRUPTED) from None
    print_result(result)
