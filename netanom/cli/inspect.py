"""`netanom inspect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from netanom.cli.printing import note, show
from netanom.core.errors import listing
from netanom.core.words import counted

_MAX_CASES = 5
"""How many cases of each finding are printed; --json has them all."""


def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="A topology, or traffic: files, globs, folders or archives."),
    ] = None,
    topology: Annotated[
        str | None, typer.Option(metavar="T", help="A bundled name or a file, to match traffic to.")
    ] = None,
    unit: Annotated[str | None, typer.Option(metavar="U", help='The unit of the traffic, such as "Mbit/s".')] = None,
    bin: Annotated[str | None, typer.Option(metavar="B", help='The length of a bin, such as "5min".')] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Set a key of [network] or [traffic], such as traffic.counters=true."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every case of each finding.")] = False,
    draft_columns: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a column map to finish, and stop.")
    ] = None,
) -> None:
    """Show what a topology or traffic files hold, and what is odd in them."""
    from netanom.api import inspect as api
    from netanom.experiment.scenario.sweep import parse_overrides

    sources = files or []
    values = parse_overrides(overrides or [])
    if draft_columns is not None:
        draft = api.draft_columns(sources, topology=topology, overrides=values, out=draft_columns)
        note(
            f'Wrote {draft_columns}: {len(draft):,} columns, {(draft["name"] == "?").sum():,} marked "?". '
            f"Check every name, then add --set traffic.columns={draft_columns}"
        )
        return

    def summary_of(source: str | list[str]) -> dict[str, Any]:
        return api.inspect(source, topology=topology, unit=unit, bin=bin, overrides=values).summary

    # Several topologies are inspected one by one. Any other files are read together.
    several_topologies = len(sources) > 1 and topology is None and all(map(api.names_a_topology, sources))
    if several_topologies:
        summaries = [summary_of(source) for source in sources]
    else:
        summaries = [summary_of(sources)]
    if as_json:
        print(json.dumps(summaries if several_topologies else summaries[0], indent=2))
        return
    show(*_lines(summaries[0]))
    for summary in summaries[1:]:
        show("", *_lines(summary))


def _lines(summary: dict[str, Any]) -> list[str]:
    """What `inspect` found, for people."""
    rows = []
    if summary["files"]:
        rows.append(("Files", listing(summary["files"], 3)))
    if "links" in summary:
        rows += _network_rows(summary)
    if "bins" in summary:
        rows += _traffic_rows(summary)
    lines = [f"{title:<9}{text}" for title, text in rows]

    lines.append("Findings" if summary["findings"] else "Findings none")
    for finding in summary["findings"]:
        cases = finding["cases"]
        lines.append(f"  {finding['phrase']}")
        lines += [f"    {_shortened(case)}" for case in cases[:_MAX_CASES]]
        if len(cases) > _MAX_CASES:
            lines.append(f"    and {len(cases) - _MAX_CASES:,} more (--json lists all)")
    return lines


def _network_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """A title and a text for each line about the network."""
    nodes = f"{summary['nodes']:,} nodes, " if summary["nodes"] else ""
    links = f"{summary['links']:,} links ({summary['access_links']:,} of them ingress or egress)"
    rows = [
        ("Network", f"{nodes}{links}, {summary['flows']:,} flows"),
        ("Paths", f"{summary['paths']}; {summary['links_with_capacity']:,} links have a capacity"),
    ]
    if nodes:
        rows.append(("Nodes", listing(summary["node_names"], 12)))
    return rows


def _traffic_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """A title and a text for each line about the traffic."""
    from netanom.core.units import format_duration, format_rate

    noun = (summary["kind"] or "columns").removesuffix("s")
    bin_length = format_duration(summary["bin_seconds"])
    start = "undated"
    if summary["start"]:
        start = f"from {summary['start'].replace('T', ' ')}"
    mean = format_rate(summary["mean_total_mbps"])
    peak = format_rate(summary["peak_total_mbps"])
    return [
        ("Traffic", counted(summary["columns"], noun)),
        ("Bins", f"{summary['bins']:,} of {bin_length} ({summary['weeks']:.3g} weeks), {start}"),
        ("Total", f"mean {mean}, peak {peak} (read as {listing(summary['units'])})"),
    ]


def _shortened(case: str) -> str:
    if len(case) < 160:
        return case
    return case[:150] + " ..."
