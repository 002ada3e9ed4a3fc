"""`netanom generate`."""

from pathlib import Path
from typing import Annotated

import typer

from netanom.cli.printing import Overrides, note


def command(
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Ends in .csv, .csv.gz, .parquet, .npz, .npy, .txt or .txt.gz.")
    ],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE...]", help="Measured traffic to fit the model to, or a static demand matrix."),
    ] = None,
    topology: Annotated[str | None, typer.Option(help="A bundled name or a file.  [default: abilene]")] = None,
    weeks: Annotated[int, typer.Option(help="How many weeks to write.")] = 2,
    unit: Annotated[str | None, typer.Option(help='The unit of the FILEs, such as "kbit/s".')] = None,
    bin: Annotated[
        str | None, typer.Option(help="The length of a bin.  [default: that of the FILEs, else 5min]")
    ] = None,
    links: Annotated[bool, typer.Option("--links", help="Write link loads in place of flows.")] = False,
    seed: Annotated[int, typer.Option(help="Another seed gives other weeks.")] = 0,
    drift: Annotated[bool, typer.Option("--drift", help="Let the weeks drift as measured ones do.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that netanom did not write.")] = False,
    overrides: Overrides = None,
) -> None:
    """Write weeks of synthetic traffic, in Mbit/s."""
    from netanom.api.generate import prepare_weeks
    from netanom.experiment.scenario.sweep import parse_overrides
    from netanom.traffic.writing import BARE_SUFFIXES, UNIT, suffix_of

    suffix = suffix_of(out)
    values = parse_overrides(overrides or [])
    if drift:
        values["traffic.drift"] = True
    prepared = prepare_weeks(topology, weeks, files=files, unit=unit, bin=bin, links=links, seed=seed, overrides=values)
    for sentence in prepared.notes:
        note(sentence)
    prepared.write(out, force)
    series = prepared.series
    note(f"Wrote {out}: {len(series.times):,} bins of {len(series.names):,} {series.kind}, in {UNIT}.")
    if suffix in BARE_SUFFIXES:
        note(f"It holds the values alone. Read it with --unit {UNIT} --bin {prepared.bin_seconds:g}s.")
