"""`netanom detect`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from netanom.cli.printing import Overrides, note, print_table, progress_bar


def command(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="Flows or link loads, joined in order.")
    ] = None,
    topology: Annotated[str | None, typer.Option(help="A bundled name, a topology file or a routing matrix.")] = None,
    unit: Annotated[str | None, typer.Option(help="Such as Mbit/s, where the files do not say.")] = None,
    bin: Annotated[str | None, typer.Option(help="Such as 5min, where the files have no times.")] = None,
    detector: Annotated[
        str, typer.Option(help="flow-match, link-jump, pca, antidote or my_file.py:MyDetector.")
    ] = "flow-match",
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="The CSV file of alarms; the timeline PNG goes beside it.")] = None,
) -> None:
    """Find anomalies in measured traffic, and name the flow behind each."""
    from netanom.api.detect import detect, figure_path
    from netanom.experiment.scenario.sweep import parse_overrides

    with progress_bar("bins") as progress:
        found = detect(
            files,
            topology,
            unit=unit,
            bin=bin,
            detector=detector,
            overrides=parse_overrides(overrides or []),
            out=out,
            say=note,
            progress=progress,
        )
    alarms, scored, floor = found.alarms, found.scores["score"].count(), found.floor_mbps
    print(f"{found.detector} alarmed in {len(alarms):,} of {scored:,} bins ({len(alarms) / scored:.1%}).")
    if floor == 0:
        print("Floor: 0 Mbit/s, since 90% of the bins alarm with no spike at all.")
    elif math.isinf(floor):
        print("Floor: none, since no size of spike is caught 90% of the time.")
    else:
        size = f"{floor:.0f}" if floor >= 100 else f"{floor:.3g}"
        print(f"Floor: {size} Mbit/s is the smallest spike that it catches 90% of the time.")
    if len(alarms):
        print("\nThe largest alarms:")
        largest = alarms.loc[alarms["size_mbps"].abs().nlargest(10).index]
        print_table(largest.dropna(axis=1, how="all"))
    print(f"\nWrote {out} and {figure_path(out)}." if out else "\nAdd --out alarms.csv for every alarm and a timeline.")
