"""`netanom detect`."""

import json
import math
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netanom.cli.printing import Overrides, note, print_table, printable, progress_bar
from netanom.core.errors import listing
from netanom.core.words import counted

if TYPE_CHECKING:
    import pandas as pd

    from netanom.api.detect import Detection

_MOST_ROWS = 10


def command(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="Flows, link loads or named series, joined in order.")
    ] = None,
    topology: Annotated[
        str | None,
        typer.Option(
            help="A bundled name, a topology file or a routing matrix. Else each column is watched by itself."
        ),
    ] = None,
    unit: Annotated[str | None, typer.Option(help="Such as Mbit/s, where the files do not say.")] = None,
    bin: Annotated[str | None, typer.Option(help="Such as 5min, where the files have no times.")] = None,
    detector: Annotated[str, typer.Option(help="One of netanom list, or my_file.py:MyDetector.")] = "flow-guard",
    per_day: Annotated[
        float | None, typer.Option(metavar="N", help="Set the threshold for N incidents a day; 3 for flow-guard.")
    ] = None,
    overrides: Overrides = None,
    incidents: Annotated[Path | None, typer.Option(help="The CSV file of all incidents.")] = None,
    out: Annotated[Path | None, typer.Option(help="The CSV file of alarms; the timeline PNG goes beside it.")] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep watch in this folder, and print only what is news.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the incidents as a JSON list.")] = False,
) -> None:
    """Find floods, outages and reroutes in measured traffic."""
    from netanom.api.detect import detect
    from netanom.experiment.scenario.sweep import parse_overrides

    with ExitStack() as bar:

        def deliver(found: "Detection") -> None:
            bar.close()
            print(end=_as_json(found.changes) if as_json else _as_lines(found.changes) if state else "")
            if not (as_json or state):
                _print_summary(found)
            sys.stdout.flush()

        detect(
            files,
            topology,
            unit=unit,
            bin=bin,
            detector=detector,
            per_day=per_day,
            overrides=parse_overrides(overrides or []),
            out=out,
            incidents=incidents,
            state=state,
            say=note,
            progress=bar.enter_context(progress_bar("bins")),
            deliver=deliver,
        )


def _records(incidents: "pd.DataFrame") -> list[dict[Any, Any]]:
    """With times as ISO 8601 text, or None."""
    return [
        row | {key: row[key].isoformat() if row[key] == row[key] else None for key in ("start", "end")}
        for row in incidents.to_dict("records")
    ]


def _as_json(changes: "pd.DataFrame") -> str:
    return "[" + ",\n ".join(map(json.dumps, _records(changes))) + "]\n"


def _as_lines(changes: "pd.DataFrame") -> str:
    """Nothing at all where there is no news, so that cron sends no mail."""
    lines = []
    for row in _records(changes):
        change = "opened and closed" if row["new"] and not row["open"] else row["change"]
        span = f"since {row['start']}" if row["open"] else f"from {row['start']} to {row['end']}"
        lines.append(
            f"Incident {row['id']} {change}: {row['kind']} {row['target']}, {_size(row['peak_mbps'])} Mbit/s, {span}\n"
        )
    return printable("".join(lines))


def _print_summary(found: "Detection") -> None:
    incidents, alarms, scored = found.incidents, len(found.alarms), found.scores["score"].count()
    days = scored * found.bin_seconds / 86400
    budget = f" against a budget of {found.per_day:g}" if found.per_day else ""
    count = counted(len(incidents), "incident")
    span = f"{days:.3g} days" if days >= 2 else f"{24 * days:.3g} hours"
    print(printable(f"{found.detector} found {count} in {span}, {len(incidents) / days:.1f} a day{budget}."))
    print(f"It alarmed in {alarms:,} of {scored:,} bins ({alarms / scored:.1%}).")
    for title, own in ("Open", incidents[incidents["open"]]), ("Closed", incidents[~incidents["open"]]):
        if len(own):
            print(
                f"\n{title}, " + (f"the {_MOST_ROWS} largest of {len(own):,}:" if len(own) > _MOST_ROWS else "by size:")
            )
            largest = own.nlargest(_MOST_ROWS, "peak_mbps").drop(columns="open")
            largest = largest.drop(columns=["start_bin", "end_bin"] if own["start"].notna().all() else ["start", "end"])
            sizes = {key: largest[key].map(_size) for key in ("peak_mbps", "mean_mbps")}
            print_table(largest.assign(**sizes))
    print()
    _print_sensitivity(found)
    hint = "Add --incidents incidents.csv for every incident and a timeline."
    print(printable(f"\nWrote {listing(found.written)}." if found.written else f"\n{hint}"))


def _print_sensitivity(found: "Detection") -> None:
    if (floor := found.floor_mbps) == 0:
        print("Floor: 0 Mbit/s, since 90% of the bins alarm with no spike at all.")
    elif math.isinf(floor):
        print("Floor: none, since no size of spike is caught 90% of the time.")
    else:
        print(f"Floor: {_size(floor)} Mbit/s is the smallest spike that it catches 90% of the time.")
    if len(rates := found.unnoticed):
        typical, most, weakest = _size(found.unnoticed_mbps), _size(rates.iloc[0]), printable(rates.index[0])
        print(f"Unnoticed: in the last day, a creeping flood could have sent {typical} Mbit/s on a typical flow,")
        print(f"and {most} Mbit/s on {weakest}, the weakest of {len(rates):,} tried.")


def _size(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
