"""Finding incidents in measured traffic."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.core.paths import expand_home
from netanom.core.section import Section
from netanom.detectors.flow_guard import FlowGuard
from netanom.experiment.network.schema import DetectorConfig, Retraining
from netanom.experiment.scenario.sweep import validate, with_values
from netanom.files.csv_output import write_csv
from netanom.files.output import protect_inputs, side_file
from netanom.incidents import tables
from netanom.incidents.analysis import Settings
from netanom.incidents.calls import Call, CallResult, call_alone, call_in_watch
from netanom.incidents.measurements import NAME_THE_NETWORK
from netanom.incidents.sensitivity import Sensitivity
from netanom.ingest.options import TrafficOptions
from netanom.network.topology import NetworkOptions, load_routing

DEFAULT_DETECTOR = "flow-guard"
MAX_FLOWS = 600_000
"""The most flows of a network that is watched. Kdl, the largest in the Topology Zoo, has 568,516."""


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """What `detect` found. With `state`, all but `incidents` is about the bins that were new in this call."""

    incidents: pd.DataFrame
    """A row for each: `id`, `start`, `end`, `start_bin`, `end_bin`, `open`, `kind`, `target`, `peak_mbps`,
    `mean_mbps`, `series` and `full`."""
    changes: pd.DataFrame
    """The incidents that are news, with `change` ("opened", "changed" or "closed"), whether they are `new`, and
    whether they closed because they `became_usual`."""
    alarms: pd.DataFrame
    """A row for each alarmed bin: `bin`, `time` (empty for undated traffic), `score`, `flow`, `size_mbps`."""
    scores: pd.DataFrame
    """A row for each bin, missing ones too: `bin`, `time`, `score`, `threshold`, `mean_link_mbps`."""
    detector: str
    bin_seconds: float
    per_day: float | None
    """The incidents a day that the threshold was set for; None if it is the detector's own."""
    notes: tuple[str, ...]
    """What was odd in the input, what has become usual, and what a short history costs."""
    _sensitivity: Sensitivity
    written: tuple[Path, ...] = ()

    @property
    def floor_mbps(self) -> float:
        """The smallest spike that is caught 90% of the time; 0 if that many bins alarm anyway, infinite if none is."""
        return self._sensitivity.floor_mbps

    @property
    def unnoticed(self) -> pd.Series:
        """By flow, largest first: the mean Mbit/s that a creeping flood could have sent in a day with no new alarm."""
        return self._sensitivity.unnoticed

    @property
    def unnoticed_mbps(self) -> float:
        """The geometric mean of `unnoticed`; NaN where every bin alarmed."""
        if self.unnoticed.empty:
            return math.nan
        # One flow with no room at all would make the geometric mean zero.
        least_mbps = self.scores["mean_link_mbps"].mean() / 1000
        rates = self.unnoticed.clip(lower=least_mbps)
        return float(np.exp(np.log(rates).mean()))

    def __repr__(self) -> str:
        return f"<Detection by {self.detector}: {len(self.incidents):,} incidents, {len(self.alarms):,} alarms>"

    def plot(self) -> Any:
        """A matplotlib figure: a timeline, and the largest incidents' series against their usual range.

        With `state`, it covers the new bins and the week before them.
        """
        from netanom.report.alarms import incident_figure

        return incident_figure(self._sensitivity.analysis, self.incidents)


@checked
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
    """Score measured traffic, and report each flood, outage, reroute and lack of data in it as one incident.

    Args:
        files: Flows, link loads or named series: a path, an array or a DataFrame, or a list of them.
        topology: A bundled name, a file or a networkx graph. Without one, each column is watched by itself.
        unit: The unit of the values, such as "Mbit/s", where the files do not say.
        bin: The length of a bin, such as "5min", where the files have no times.
        detector: A built-in name, "my_file.py:MyDetector" or an object; by default "flow-guard".
        per_day: The incidents a day to set the threshold for. Large floods and silences are reported beyond it.
            By default the detector keeps its own threshold.
        overrides: Scenario keys of `network`, `traffic`, `detector` and `retraining`, as `--set` gives them.
        out: The CSV file for the alarms. The timeline goes beside it as a PNG.
        incidents: The CSV file for the incidents. Without `out` and `state`, the timeline goes beside this one.
        state: A folder that keeps the watch from one call to the next. Each call takes in the bins that are new.
        say: Gets a line for each note, such as what is odd in the input.
        progress: Gets the bins done and their total.
        deliver: Gets the result. With `state`, its `changes` count as reported only once this has returned.

    Returns:
        The incidents, the alarms and the scores, and what the watch would have missed.

    >>> flows = np.random.default_rng(0).normal(20, 1, (1000, 144))
    >>> flows[700:724, 14] += 150
    >>> found = detect(flows, "abilene", unit="Mbit/s", bin="5min")
    >>> found.incidents[["start_bin", "end_bin", "kind", "target", "mean_mbps"]].round(-1).values.tolist()[0][2:]
    ['flood', 'ATLAng>CHINng', 150.0]
    >>> found.alarms["bin"].tolist() == list(range(700, 724))
    True
    """
    keys = {
        "traffic.files": files,
        "network.topology": topology,
        "traffic.unit": unit,
        "traffic.bin": bin,
        "detector.name": detector,
        **(overrides or {}),
    }
    job = _Job.of(keys, per_day)
    outputs = _Outputs.of(out, incidents, in_watch=state is not None)
    network = None
    inputs = list(job.detector.pack_code())
    if job.traffic.columns:
        inputs.append(job.traffic.columns)
    if job.network:
        network = load_routing(job.network, max_flows=MAX_FLOWS)
        inputs += network.files
    if state is not None:
        state = expand_home(state)

    def settings_for(bin_seconds: float) -> Settings:
        policy = job.retraining.policy(job.detector.plugin, bin_seconds)
        default_policy = Retraining().policy(FlowGuard(), bin_seconds)
        return Settings.of(policy, default_policy, network, job.per_day)

    def check_files(traffic: tuple[Path, ...]) -> None:
        outputs.refuse_to_overwrite([*traffic, *inputs], state)

    def finish(result: CallResult) -> Detection:
        found = outputs.write(_detection(job, result), result)
        for text in found.notes:
            say(text)
        deliver(found)
        return found

    call = Call(job.traffic, network, settings_for, check_files, progress)
    if state is None:
        return finish(call_alone(call))
    with call_in_watch(call, state) as result:
        return finish(result)


class _Job(Section):
    """The scenario keys that `detect` takes."""

    seed: Annotated[int, Field(ge=0)] = 0
    network: NetworkOptions | None = None
    """Without one, the columns are series that are each watched by themselves."""
    traffic: TrafficOptions = Field(default_factory=TrafficOptions)
    detector: DetectorConfig
    retraining: Retraining = Field(default_factory=Retraining)
    per_day: float | None = None

    @classmethod
    def of(cls, keys: Mapping[str, Any], per_day: float | None) -> "_Job":
        """Check dotted scenario keys, and return the job that they describe. A key that is None counts as unset."""
        for key, value in keys.items():
            table = str(key).partition(".")[0]
            if isinstance(value, list) and table in ("detector", "retraining") and "options" not in key:
                raise InputError(f"{key} is a list, and detect sweeps nothing. Give one value.")
            simulated = table in ("attack", "anomaly", "evaluation", "repeats")
            if simulated or key in ("network.events", "network.capacity", "traffic.source"):
                raise InputError(f"{key} is for simulations, and detect only scores measured traffic. Remove it.")
        all_keys = {"per_day": per_day, **keys}
        given = {key: value for key, value in all_keys.items() if value is not None}
        scenario = with_values({"detector": {"name": DEFAULT_DETECTOR}}, given)
        job = validate(scenario, cls)
        if job.per_day is not None and not 0 < job.per_day < math.inf:
            raise InputError(f"--per-day is {job.per_day:g}. Give a number of incidents above zero, such as 3 or 0.5.")
        if not job.traffic.measured:
            raise InputError("There is no traffic to score. Name a file, or set traffic.dataset or traffic.prometheus.")
        # A [network] table stands for Abilene unless it names another, which must not be assumed here.
        network_keys = {str(key).lower() for key in scenario.get("network", ())}
        names_network = "topology" in network_keys or "routing" in network_keys
        if (job.network or job.traffic.dataset) and not names_network:
            raise InputError(NAME_THE_NETWORK)
        return job


def _detection(job: _Job, result: CallResult) -> Detection:
    analysis = result.analysis
    new_alarms = [alarm for alarm in result.alarms if alarm.bin >= result.first_new_bin]
    return Detection(
        incidents=tables.incident_table([entry.incident for entry in result.entries], analysis.calendar),
        changes=tables.change_table(result.entries, analysis),
        alarms=tables.alarm_table(new_alarms, analysis.calendar),
        scores=tables.score_table(analysis, result.first_new_bin),
        detector=job.detector.label,
        bin_seconds=analysis.calendar.bin_seconds,
        per_day=job.per_day,
        notes=tuple(result.notes),
        _sensitivity=Sensitivity(analysis, result.first_new_bin, job.seed),
    )


@dataclass(frozen=True)
class _Outputs:
    """The files to write."""

    alarms: Path | None
    incidents: Path | None
    figure: Path | None
    """Its preferred name. A file of that name that netanom did not write is left alone."""

    @classmethod
    def of(cls, out: str | Path | None, incidents: str | Path | None, in_watch: bool) -> "_Outputs":
        alarms_file = _csv_path(out)
        incidents_file = _csv_path(incidents)
        if alarms_file and incidents_file and alarms_file.resolve() == incidents_file.resolve():
            raise InputError(f"--out and --incidents both name {alarms_file}. Give each a file of its own.")
        figure = None
        if alarms_file:
            figure = _figure_beside(alarms_file)
        elif incidents_file and not in_watch:  # Drawing would double the time of each call from cron.
            figure = _figure_beside(incidents_file)
        return cls(alarms_file, incidents_file, figure)

    def refuse_to_overwrite(self, inputs: list[Path], state: Path | None) -> None:
        for path in filter(None, (self.alarms, self.incidents)):
            protect_inputs(path, inputs)
            if state and path.resolve().parent == state.resolve() and path.name.startswith("watch."):
                raise InputError(f"{path} is a file of the watch. Choose another name for the output.")

    def write(self, found: Detection, result: CallResult) -> Detection:
        """Write the files, and return the detection with their names."""
        written = []
        if self.incidents:
            write_csv(found.incidents, self.incidents)
            written.append(self.incidents)
        if self.alarms:
            write_csv(tables.alarm_table(result.alarms, result.analysis.calendar), self.alarms)
            written.append(self.alarms)
        if self.figure:
            from netanom.report.style import house_style, save

            with side_file(self.figure) as path, house_style():
                save(found.plot(), path)
            written.append(path)
        return replace(found, written=tuple(written))


def _figure_beside(table: Path) -> Path:
    """Return found.png for found.csv or found.csv.gz."""
    if table.suffix.lower() == ".gz":
        table = table.with_suffix("")
    return table.with_suffix(".png")


def _csv_path(name: str | Path | None) -> Path | None:
    if name is None:
        return None
    path = expand_home(name)
    if not path.name or path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write, such as {path / 'found.csv'}.")
    if path.suffix.lower() == ".png":
        raise InputError(f"{path} is the name that the figure would take. Name a CSV file.")
    return path
