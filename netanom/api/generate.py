"""Synthetic weeks as a table or a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from netanom.core.errors import InputError
from netanom.core.section import Section
from netanom.experiment.scenario.sweep import validate, with_values
from netanom.files.output import is_replaceable, protect_inputs, remember_written
from netanom.files.text import MAX_BYTES
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_synthetic
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.writing import Series, suffix_of, write_series

MAX_FLOW_VALUES = 25_000_000
"""The most that bins x flows may come to in a week, about 110 nodes at five minutes. Past it come link loads."""
START = datetime(2004, 3, 1)
"""The Monday on which the bundled model's weeks began, and the date for traffic that has none."""


class _Inputs(Section):
    weeks: Annotated[int, Field(ge=1, le=10_000)]
    seed: Annotated[int, Field(ge=0)]
    network: NetworkOptions
    traffic: TrafficOptions


@dataclass(frozen=True, eq=False)
class Plan:
    """Weeks that are checked and ready to draw."""

    series: Series
    bin_seconds: float
    files: tuple[Path, ...]
    """Those that were read."""
    notes: tuple[str, ...]

    def write(self, path: Path | str, force: bool = False) -> None:
        """Draw the weeks one at a time into a file, in the format of its suffix."""
        path = Path(path).expanduser()
        protect_inputs(path, self.files)
        if not force and path.is_file() and not is_replaceable(path):
            raise InputError(
                f"{path} is there already, and is not as netanom wrote it. "
                "Choose another name, or replace it with --force (in Python, force=True)."
            )
        write_series(self.series, path)
        remember_written(path)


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
    """Synthetic traffic in Mbit/s: a row for each bin, by time, and a column for each flow, or link with `links`.

    These are the weeks that a scenario with the same seed sees. `topology` is a bundled name, a file or a
    networkx graph. The model is fitted to `files`, whose `unit` and `bin` may need stating; without any, it is
    the bundled one, around the topology's static demands or a gravity model. `overrides` sets keys of
    `[network]` and `[traffic]`, such as `{"traffic.drift": True}`. With `out`, the weeks are also written to that
    file; it takes `force` to replace one that netanom did not write.

    >>> traffic = generate("geant", weeks=1, bin="15min")
    >>> traffic.shape, traffic.columns[1]
    ((672, 529), '1>2')
    """
    if out is not None:
        suffix_of(Path(out))
    ready = plan(topology, weeks, files=files, unit=unit, bin=bin, links=links, seed=seed, overrides=overrides)
    if out is not None:
        ready.write(out, force)
    series = ready.series
    frame = pd.DataFrame(np.concatenate(list(series), dtype=float), series.times, list(series.names), copy=False)
    frame.attrs = {"kind": series.kind, "notes": ready.notes}
    return frame


def plan(
    topology: Any,
    weeks: int,
    *,
    files: Any = None,
    unit: str | None = None,
    bin: str | None = None,
    links: bool = False,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
) -> Plan:
    """All of `generate` but the drawing, for weeks that go straight to a file."""
    given = {"network.topology": topology, "traffic.files": files, "traffic.unit": unit, "traffic.bin": bin}
    values = {key: value for key, value in given.items() if value is not None} | dict(overrides or {})
    scenario = {"weeks": weeks, "seed": seed, "network": {}, "traffic": {"source": "synthetic"}}
    inputs = validate(with_values(scenario, values), _Inputs)
    routing = load_routing(inputs.network)
    trace = open_synthetic(inputs.traffic, routing).redrawn(inputs.seed, 0)
    notes = trace.notes
    if not links and trace.kind == "flows" and trace.bins_per_week * len(routing.flows) > MAX_FLOW_VALUES:
        notes.append(f"A week of {len(routing.flows):,} flows is too large for a table, so these are link loads.")
        links = True
    bins = inputs.weeks * trace.bins_per_week
    as_links = links or trace.kind == "links"
    names = trace.routing.links if as_links else trace.routing.flows
    if 8 * bins * len(names) > MAX_BYTES:
        raise InputError(
            f"{inputs.weeks:,} weeks of {len(names):,} columns are over the limit of {MAX_BYTES >> 30} GiB a table. "
            "Ask for fewer weeks. A scenario draws any number of them as it runs, with no file."
        )
    times = pd.date_range(trace.start or START, periods=bins, freq=pd.Timedelta(seconds=trace.bin_seconds), name="time")
    week = (lambda index: trace.week(index).loads) if as_links else trace.values
    series = Series("links" if as_links else "flows", names, times, inputs.weeks, week)
    return Plan(series, trace.bin_seconds, (*routing.files, *trace.files), tuple(notes))
