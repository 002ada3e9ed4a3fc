"""`netanom assess`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import netanom
from netanom.cli.printing import Overrides
from netanom.cli.studies import Jobs, NoReport, Out, Scheduler, run_and_print
from netanom.core.errors import InputError


def command(
    detectors: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DETECTOR]...", help="Built-in names or my_file.py:MyDetector; by default, built-ins."),
    ] = None,
    traffic: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Flows or link loads, or a quoted glob; by default synthetic weeks."),
    ] = None,
    topology: Annotated[str | None, typer.Option(help="A bundled name, a topology file or a routing matrix.")] = None,
    schemes: Annotated[
        list[str] | None,
        typer.Option("--scheme", metavar="SCHEME", help="One more chaff scheme to try, such as my_file.py:MyScheme."),
    ] = None,
    unit: Annotated[str | None, typer.Option(help="Such as Mbit/s, where the files do not say.")] = None,
    bin: Annotated[str | None, typer.Option(help="Such as 5min, where the files have no times.")] = None,
    assignments: Overrides = None,
    full: Annotated[bool, typer.Option("--full", help="Add the adaptive attacker and the slow detectors.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Out = None,
    no_report: NoReport = False,
) -> None:
    """Rank detectors by the flood that passes them unnoticed, before and after poisoning."""
    detectors = detectors or []
    traffic = traffic or []
    for name in detectors:
        if traffic and Path(name).suffix not in ("", ".py") and Path(name).is_file():
            raise InputError(
                f"{name} is a file, and no detector. --traffic takes one file, so repeat it for each, or put a "
                "pattern in quotes: --traffic 'week*.csv'."
            )
    start = partial(
        netanom.assess,
        detectors,
        traffic or None,
        topology,
        schemes=schemes or None,
        unit=unit,
        bin=bin,
        full=full,
        report=not no_report,
        jobs=jobs,
        scheduler=scheduler,
    )
    run_and_print(start, "assess", out, assignments, paths=[*traffic, *detectors, topology or ""])
