"""`netanom run`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import netanom
from netanom.cli.printing import Overrides
from netanom.cli.studies import Jobs, NoReport, Out, Scheduler, run_and_print


def command(
    scenario: Annotated[str, typer.Argument(help="A scenario file, or a name from `netanom list`.")],
    out: Out = None,
    assignments: Overrides = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    no_report: NoReport = False,
) -> None:
    """Run a scenario and write its tables, figures and report."""
    start = partial(netanom.run, scenario, report=not no_report, jobs=jobs, scheduler=scheduler)
    run_and_print(start, Path(scenario).stem, out, assignments)
