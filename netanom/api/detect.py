"""Finding incidents in measured traffic."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.errors import InputError
from netanom.experiment.watch.calls import Call, Outcome
from netanom.experiment.watch.job import Job, job_of, open_network
from netanom.experiment.watch.sensitivity import Sensitivity
from netanom.experiment.watch.tables import bin_tables, incident_table
from netanom.files.output import protect_inputs, side_file, write_csv


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """What `detect` found. With `state`, all but `incidents` is about the bins that were new in this call."""

    incidents: pd.DataFrame
    """`id`, `start`, `end`, `start_bin`, `end_bin`, `open`, `kind`, `target`, `peak_mbps` and `mean_mbps` of each."""
    changes: pd.DataFrame
    """The incidents that are news, with `change` ("opened", "changed" or "closed") and whether they are `new`."""
    alarms: pd.DataFrame
    """A row for each alarmed bin: `bin`, `time` (empty for undated traffic), `score`, `flow`, `size_mbps`."""
    scores: pd.DataFrame
    """A row for each bin, missing ones too: `bin`, `time`, `score`, `threshold`, `mean_link_mbps`."""
    detector: str
    bin_seconds: float
    per_day: float | None
    """The incidents a day that the threshold was set for; None if it is the detector's own."""
    notes: tuple[str, ...]
    """What was odd in the input, and what a short history costs."""
    _sensitivity: Sensitivity
    written: tuple[Path, ...] = ()

    @property
    def floor_mbps(self) -> float:
        """The smallest spike that is caught 90% of the time; 0 if that many bins alarm anyway, infinite if none is."""
        return self._sensitivity.floor

    @property
    def unnoticed(self) -> pd.Series:
        """By flow, largest first: the mean Mbit/s that a creeping flood could have sent in a day with no new alarm."""
        return self._sensitivity.unnoticed

    @property
    def unnoticed_mbps(self) -> float:
        """The geometric mean of `unnoticed`; NaN where every bin alarmed."""
        rates = self.unnoticed.clip(lower=self.scores["mean_link_mbps"].mean() / 1000)
        return float(np.exp(np.log(rates).mean())) if len(rates) else math.nan

    def __repr__(self) -> str:
        return f"<Detection by {self.detector}: {len(self.incidents):,} incidents, {len(self.alarms):,} alarms>"

    def plot(self) -> Any:
        """The timeline, as a matplotlib figure."""
        from netanom.report.alarms import timeline

        if self.scores.empty:
            raise InputError("This call had no new bins, so there is nothing to draw.")
        return timeline(self.scores, self.incidents, self.detector, self.bin_seconds)


def detect(
    files: Any = None,
    topology: Any = None,
    *,
    unit: str | None = None,
    bin: str | None = None,
    detector: Any = None,
    per_day: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    incidents: str | Path | None = None,
    state: str | Path | None = None,
    say: Callable[[str], None] = lambda text: None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    deliver: Callable[[Detection], None] = lambda found: None,
) -> Detection:
    """Score measured traffic, and report each flood, outage and reroute in it as one incident.

    Args:
        files: Flows, link loads or named series: a path, an array or a DataFrame, or a list of them.
        topology: A bundled name, a file or a networkx graph. Without one, each column is watched by itself.
        unit: The unit of the values, such as "Mbit/s", where the files do not say.
        bin: The length of a bin, such as "5min", where the files have no times.
        detector: A built-in name, "my_file.py:MyDetector" or an object; by default "flow-guard".
        per_day: The incidents a day to set the threshold for. By default 3 for flow-guard, unless it has a
            `min_size`; other detectors keep their own threshold.
        overrides: Scenario keys of `network`, `traffic`, `detector` and `retraining`, as `--set` gives them.
        out: The CSV file for the alarms. The timeline goes beside it as a PNG.
        incidents: The CSV file for the incidents. Without `out` and `state`, the timeline goes beside this one.
        state: A folder that keeps the watch from one call to the next. Each call takes in the bins that are new.
        say: Gets a line on what is odd in the input.
        progress: Gets the bins done and their total.
        deliver: Gets the result. With `state`, its `changes` count as reported only once this has returned.

    >>> flows = np.random.default_rng(0).normal(20, 1, (1000, 144))
    >>> flows[700:724, 14] += 150
    >>> found = detect(flows, "abilene", unit="Mbit/s", bin="5min")
    >>> found.incidents[["start_bin", "end_bin", "kind", "target", "mean_mbps"]].round(-1).values.tolist()[0][2:]
    ['flood', 'ATLAng>CHINng', 150.0]
    >>> found.alarms["bin"].tolist() == list(range(700, 724))
    True
    """
    given = {"traffic.files": files, "network.topology": topology, "traffic.unit": unit, "traffic.bin": bin}
    job = job_of({**given, "detector.name": detector, **(overrides or {})}, per_day)
    outputs = _Outputs.of(out, incidents, kept=state is not None)
    network = open_network(job)

    def check_inputs(traffic: tuple[Path, ...]) -> None:
        for path in filter(None, (outputs.alarms, outputs.incidents)):
            protect_inputs(path, [*traffic, *(network.files if network else ()), *job.detector.packed()])
            if state is not None:
                protect_inputs(path, Path(state).expanduser().glob("watch.*"))

    call = Call(job, network, check_inputs, say, progress)
    if state is None:
        deliver(found := outputs.write(_detection(job, call.alone())))
        return found

    from netanom.experiment.watch.folder import open_folder
    from netanom.experiment.watch.sequel import Sequel

    with open_folder(Path(state).expanduser()) as folder:
        deliver(found := outputs.write(_detection(job, Sequel(call, folder).run())))
        folder.mark_reported()
    return found


def _detection(job: Job, outcome: Outcome) -> Detection:
    scores, alarms = bin_tables(outcome.stretches, outcome.calendar)
    incidents, seconds = incident_table(outcome.incidents, outcome.calendar), outcome.calendar.bin_seconds
    changes = incidents[incidents["id"].isin(outcome.news)].reset_index(drop=True)
    new = np.array([outcome.news[id] for id in changes["id"]], dtype=bool)
    changes = changes.assign(change=np.where(changes["open"], np.where(new, "opened", "changed"), "closed"), new=new)
    # Series come and go.
    latest = [one for one in outcome.stretches if one.seen.routing.links == outcome.routing.links]
    sensitivity = Sensitivity(latest, outcome.routing, seconds, job.seed)
    return Detection(
        incidents, changes, alarms, scores, job.detector.label, seconds, job.budget, outcome.notes, sensitivity
    )


@dataclass(frozen=True)
class _Outputs:
    alarms: Path | None
    incidents: Path | None
    figure: Path | None
    """Its preferred name. A file of that name that netanom did not write is left alone."""

    @classmethod
    def of(cls, out: str | Path | None, incidents: str | Path | None, kept: bool) -> "_Outputs":
        alarms, listed = (None if path is None else Path(path).expanduser() for path in (out, incidents))
        for path in filter(None, (alarms, listed)):
            if not path.name or path.is_dir():
                raise InputError(f"{path} is a folder. Name a file to write, such as {path / 'found.csv'}.")
            if path.suffix.lower() == ".png":
                raise InputError(f"{path} is the name that the figure would take. Name a CSV file.")
        if alarms and listed and alarms.resolve() == listed.resolve():
            raise InputError(f"--out and --incidents both name {alarms}. Give each a file of its own.")
        beside = alarms or (None if kept else listed)
        if beside and beside.suffix.lower() == ".gz":
            beside = beside.with_suffix("")
        return cls(alarms, listed, beside and beside.with_suffix(".png"))

    def write(self, found: Detection) -> Detection:
        written = []
        for table, path in (found.incidents, self.incidents), (found.alarms, self.alarms):
            if path:
                write_csv(table, path)
                written.append(path)
        if self.figure and len(found.scores):
            from netanom.report.style import house_style, save

            with side_file(self.figure) as path, house_style():
                save(found.plot(), path)
            written.append(path)
        return replace(found, written=tuple(written))
