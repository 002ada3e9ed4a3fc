"""Synthetic weeks as a table or a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.core.paths import expand_home
from netanom.core.section import Section
from netanom.experiment.scenario.sweep import validate, with_values
from netanom.files.output import is_replaceable, protect_inputs, remember_written
from netanom.files.text import MAX_BYTES
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_synthetic
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.writing import WeeklyTraffic, suffix_of, write_series

MAX_FLOW_VALUES = 25_000_000
"""The limit on a week's bins x flows: about 110 nodes at five minutes. A larger network is given as link loads."""

START = datetime(2004, 3, 1)
"""The Monday on which the bundled model's weeks began, and the date for traffic that has none."""


class _Settings(Section):
    weeks: Annotated[int, Field(ge=1, le=10_000)]
    seed: Annotated[int, Field(ge=0)]
    network: NetworkOptions
    traffic: TrafficOptions


@dataclass(frozen=True, eq=False)
class PreparedWeeks:
    """Synthetic weeks whose settings have been checked, and which are drawn only when they are asked for."""

    series: WeeklyTraffic
    bin_seconds: float
    files: tuple[Path, ...]
    """The files that were read, which the output must not replace."""
    notes: tuple[str, ...]

    def write(self, path: Path | str, force: bool = False) -> None:
        """Draw the weeks one at a time into a file, in the format of its suffix."""
        path = expand_home(path)
        protect_inputs(path, self.files)
        if not force and path.is_file() and not is_replaceable(path):
            raise InputError(
                f"{path} is there already, and is not as netanom wrote it. "
                "Choose another name, or replace it with --force (in Python, force=True)."
            )
        write_series(self.series, path)
        remember_written(path)


@checked
def generate(
    topology: Any = None,
    weeks: int = 2,
    *,
    files: Any = None,
    unit: str | None = None,
    bin: str | None = None,
    links: bool = False,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    out: Path | str | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Draw synthetic traffic: the weeks that a scenario with the same seed sees.

    Args:
        topology: A bundled name, a file or a networkx graph. The default is Abilene.
        weeks: How many weeks to draw.
        files: Measured traffic to fit the model to, or a static demand matrix. Without any, the bundled model is used,
            around the topology's static demands or a gravity model.
        unit: The unit of `files`, such as "kbit/s", if they do not state it.
        bin: The length of a bin, such as "15min". The default is that of `files`, or else five minutes.
        links: Whether to give link loads in place of flows.
        seed: Another seed gives other weeks.
        overrides: Keys of a scenario's `[network]` and `[traffic]`, such as `{"traffic.drift": True}`.
        out: A file to write the weeks to as well.
        force: Whether `out` may replace a file that netanom did not write.

    Returns:
        Mbit/s, with a row for each bin, indexed by time, and a column for each flow or link.

    >>> traffic = generate("geant", weeks=1, bin="15min")
    >>> traffic.shape, traffic.columns[1]
    ((672, 529), '1>2')
    """
    if out is not None:
        suffix_of(Path(out))  # Refuse an unknown format before any slow fit.
    prepared = prepare_weeks(
        topology, weeks, files=files, unit=unit, bin=bin, links=links, seed=seed, overrides=overrides
    )
    if out is not None:
        prepared.write(out, force)
    series = prepared.series
    values = np.concatenate(list(series), dtype=float)
    frame = pd.DataFrame(values, series.times, list(series.names), copy=False)
    frame.attrs = {"kind": series.kind, "notes": prepared.notes}
    return frame


def prepare_weeks(
    topology: Any,
    weeks: int,
    *,
    files: Any,
    unit: str | None,
    bin: str | None,
    links: bool,
    seed: int,
    overrides: Mapping[str, Any] | None,
) -> PreparedWeeks:
    """All of `generate` but the drawing, for weeks that go straight to a file. The arguments are as there."""
    given = {"network.topology": topology, "traffic.files": files, "traffic.unit": unit, "traffic.bin": bin}
    scenario = {"weeks": weeks, "seed": seed, "network": {}, "traffic": {"source": "synthetic"}}
    settings = validate(with_values(scenario, {**given, **(overrides or {})}), _Settings)
    routing = load_routing(settings.network)
    trace = open_synthetic(settings.traffic, routing).redrawn(settings.seed, repeat=0)

    notes = trace.notes
    as_links = links or trace.kind == "links"
    if not as_links and trace.bins_per_week * len(routing.flows) > MAX_FLOW_VALUES:
        notes.append(f"A week of {len(routing.flows):,} flows is too large for a table, so these are link loads.")
        as_links = True

    names = trace.routing.links if as_links else trace.routing.flows
    bins = settings.weeks * trace.bins_per_week
    if 8 * bins * len(names) > MAX_BYTES:  # A value takes 8 bytes.
        raise InputError(
            f"{settings.weeks:,} weeks of {len(names):,} columns are over the limit of {MAX_BYTES >> 30} GiB a table. "
            "Ask for fewer weeks. A scenario draws any number of them as it runs, with no file."
        )
    times = pd.date_range(trace.start or START, periods=bins, freq=pd.Timedelta(seconds=trace.bin_seconds), name="time")
    if as_links:
        series = WeeklyTraffic("links", names, times, settings.weeks, lambda index: trace.week(index).loads)
    else:
        series = WeeklyTraffic("flows", names, times, settings.weeks, trace.values)
    return PreparedWeeks(series, trace.bin_seconds, (*routing.files, *trace.files), tuple(notes))
