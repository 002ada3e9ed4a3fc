"""`netanom detect`."""

import json
import math
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netanom.cli.printing import Overrides, note, print_table, progress_bar, show
from netanom.core.errors import listing
from netanom.core.words import counted

if TYPE_CHECKING:
    import pandas as pd

    from netanom.api.detect import Detection

_MAX_ROWS = 10
"""The summary lists this many open incidents, and as many closed ones."""
_MAX_SERIES = 3
"""A line names this many of an incident's series. The CSV file and the JSON have them all."""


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
        float | None,
        typer.Option(metavar="N", help="Set the threshold for N incidents a day. Large floods go beyond it."),
    ] = None,
    overrides: Overrides = None,
    incidents: Annotated[Path | None, typer.Option(help="The CSV file of all incidents.")] = None,
    out: Annotated[Path | None, typer.Option(help="The CSV file of alarms; a figure goes beside it.")] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep watch in this folder, and print only what is news.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the incidents as a JSON list.")] = False,
) -> None:
    """Find floods, outages, reroutes and missing data in measured traffic."""
    from netanom.api.detect import detect
    from netanom.experiment.scenario.sweep import parse_overrides

    with ExitStack() as bar:

        def say(text: str) -> None:
            bar.close()
            note(text)

        def deliver(found: "Detection") -> None:
            bar.close()
            if as_json:
                objects = [json.dumps(change) for change in _records(found.changes)]
                print("[" + ",\n ".join(objects) + "]")  # A list with one incident on each line.
            elif state:
                # Where there is no news, nothing is printed, so that cron sends no mail.
                for change in _records(found.changes):
                    show(_news_line(change))
            else:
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
            say=say,
            progress=bar.enter_context(progress_bar("bins")),
            deliver=deliver,
        )


def _records(incidents: "pd.DataFrame") -> list[dict[Any, Any]]:
    """The rows, with their times as ISO 8601 text, or None for undated traffic."""
    import pandas as pd

    records = incidents.to_dict("records")
    for record in records:
        for key in "start", "end":
            record[key] = None if pd.isna(record[key]) else record[key].isoformat()
    return records


def _news_line(row: dict[Any, Any]) -> str:
    change = row["change"]
    if row["new"] and not row["open"]:
        change = "opened and closed"
    span = f"from {row['start']} to {row['end']}"
    if row["open"]:
        span = f"since {row['start']}"
    peak = _format_mbps(row["peak_mbps"])
    line = f"Incident {row['id']} {change}: {row['kind']} {row['target']}, {peak} Mbit/s, {span}"
    if row["series"] not in ("", row["target"]):
        line += f"; on {_first_series(row['series'])}"
    if row["full"]:
        line += f"; full: {_first_series(row['full'])}"
    if row["became_usual"]:
        line += "; it has not ended, but has become the usual level"
    return line


def _print_summary(found: "Detection") -> None:
    from netanom.core.units import DAY_SECONDS

    incidents = found.incidents
    scored = found.scores["score"].count()
    days = scored * found.bin_seconds / DAY_SECONDS
    span = f"{days:.3g} days"
    if days < 2:
        span = f"{24 * days:.3g} hours"
    rate = f"{len(incidents) / days:.1f} a day"
    if found.per_day:
        rate += f" against a budget of {found.per_day:g}"
    show(f"{found.detector} found {counted(len(incidents), 'incident')} in {span}, {rate}.")
    show(f"It alarmed in {len(found.alarms):,} of {scored:,} bins ({len(found.alarms) / scored:.1%}).")
    _print_largest("Open", incidents[incidents["open"]])
    _print_largest("Closed", incidents[~incidents["open"]])
    became_usual = found.changes.loc[found.changes["became_usual"], "id"]
    if len(became_usual):
        show("", f"Not ended, but closed for having become the usual level: incident {listing(became_usual)}.")
    show("", _floor_line(found.floor_mbps), "")
    if found.written:
        show(f"Wrote {listing(found.written)}.")
    else:
        show("Add --incidents incidents.csv for every incident and a figure.")


def _print_largest(title: str, incidents: "pd.DataFrame") -> None:
    if incidents.empty:
        return
    if len(incidents) > _MAX_ROWS:
        show("", f"{title}, the {_MAX_ROWS} largest of {len(incidents):,}:")
    else:
        show("", f"{title}, by size:")
    largest = incidents.nlargest(_MAX_ROWS, "peak_mbps")
    times = ["start", "end"]
    if largest["start"].isna().any():
        times = ["start_bin", "end_bin"]
    table = largest[["id", *times, "kind", "target"]].assign(
        peak_mbps=largest["peak_mbps"].map(_format_mbps),
        mean_mbps=largest["mean_mbps"].map(_format_mbps),
    )
    others = [_other_series(row["target"], row["series"]) for row in _records(largest)]
    if any(others):
        table["also_on"] = others
    if (largest["full"] != "").any():
        table["full"] = largest["full"].map(_first_series)
    print_table(table)


def _other_series(target: str, joined: str) -> str:
    """If an incident is named after its largest series, list its other series. Otherwise return an empty text."""
    names = _split_series(joined)
    if names[:1] != [target]:
        return ""
    return listing(names[1:], _MAX_SERIES)


def _floor_line(floor_mbps: float) -> str:
    if floor_mbps == 0:
        return "Floor: 0 Mbit/s, since 90% of the bins alarm with no spike at all."
    if math.isinf(floor_mbps):
        return "Floor: none, since no size of spike is caught 90% of the time."
    size = _format_mbps(floor_mbps)
    return f"Floor: a spike of {size} Mbit/s, at a random time and place, is caught 90% of the time."


def _split_series(joined: str) -> list[str]:
    from netanom.incidents.tables import SEPARATOR

    return joined.split(SEPARATOR) if joined else []


def _first_series(joined: str) -> str:
    return listing(_split_series(joined), _MAX_SERIES)


def _format_mbps(mbps: float) -> str:
    if mbps >= 100:
        return f"{mbps:.0f}"
    return f"{mbps:.3g}"
