"""Finding anomalies in measured traffic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from netanom.core.errors import InputError
from netanom.core.plugins import pack_own_code
from netanom.core.section import Section
from netanom.core.units import whole_bins
from netanom.experiment.network.crossings import CAUGHT
from netanom.experiment.network.schema import DetectorConfig, Retraining
from netanom.experiment.scenario.sweep import validate, with_values
from netanom.files.output import protect_inputs, write_csv
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_recording
from netanom.network.topology import NetworkOptions, load_routing
from netanom.simulation.floor import spike_floor
from netanom.simulation.policy import Policy
from netanom.simulation.watch import watch
from netanom.traffic.recording import link_loads


class _Job(Section):
    seed: Annotated[int, Field(ge=0)] = 0
    network: NetworkOptions
    traffic: TrafficOptions
    detector: DetectorConfig
    retraining: Retraining = Field(default_factory=Retraining)


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """What `detect` found."""

    alarms: pd.DataFrame
    """A row for each alarmed bin: `bin`, `time` (empty for undated traffic), `score`, `flow`, `size_mbps`."""
    scores: pd.DataFrame
    """A row for each bin, missing ones too: `bin`, `time`, `score`, `threshold`, `mean_link_mbps`."""
    floor_mbps: float
    """The smallest spike that is caught 90% of the time; 0 if that many bins alarm anyway, infinite if none is."""
    detector: str
    bin_seconds: float
    notes: tuple[str, ...]
    """What was odd in the input."""

    def __repr__(self) -> str:
        return f"<Detection by {self.detector}: {len(self.alarms):,} alarms, floor {self.floor_mbps:.3g} Mbit/s>"

    def plot(self) -> Any:
        """The timeline, as a matplotlib figure."""
        from netanom.report.alarms import timeline

        return timeline(self.scores, self.alarms, self.detector, self.bin_seconds)


def detect(
    files: Any = None,
    topology: Any = None,
    *,
    unit: str | None = None,
    bin: str | None = None,
    detector: Any = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    say: Callable[[str], None] = lambda text: None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Detection:
    """Score each week by the model of the week before (the first by its own), and name the flow behind each alarm.

    Args:
        files: Flows or link loads: a path, an array or a DataFrame, or a list of them.
        topology: A bundled name, a file or a networkx graph.
        unit: The unit of the values, such as "Mbit/s", where the files do not say.
        bin: The length of a bin, such as "5min", where the files have no times.
        detector: A built-in name, "my_file.py:MyDetector" or an object; by default "flow-match".
        overrides: Scenario keys of `network`, `traffic`, `detector` and `retraining`, as `--set` gives them.
        out: The CSV file for the alarms. The timeline goes beside it as a PNG. Without it, nothing is written.
        say: Gets a line on what is odd in the input.
        progress: Gets the bins done and their total.

    >>> flows = np.random.default_rng(0).normal(20, 1, (1000, 144))
    >>> flows[700, 14] += 150
    >>> found = detect(flows, "abilene", unit="Mbit/s", bin="5min")
    >>> found.alarms[["bin", "flow"]].values.tolist(), float(found.alarms["size_mbps"][0].round(-1))
    ([[700, 'ATLAng>CHINng']], 150.0)
    """
    given = {"traffic.files": files, "network.topology": topology, "traffic.unit": unit, "traffic.bin": bin}
    job = _job({**given, "detector.name": detector}, overrides or {})
    routing = load_routing(job.network)
    recording = open_recording(job.traffic, routing)
    if out is not None:
        out = Path(out).expanduser()
        if figure_path(out) == out:
            raise InputError(f"{out} is the name that the figure would take. Name a CSV file, such as alarms.csv.")
        for path in out, figure_path(out):
            protect_inputs(path, [*recording.files, *routing.files, *pack_own_code(job.detector.plugin)])
    notes = (*routing.notes, *recording.findings)
    if notes:
        say("In the input: " + "; ".join(note.rstrip(".") for note in notes) + ".")

    routing = recording.routing
    loads = recording.values if recording.kind == "links" else link_loads(recording.values, routing)
    if not np.nansum(loads) > 0:
        raise InputError("The files hold no traffic: every bin is missing or zero. netanom inspect says more.")
    every, window = (
        whole_bins(getattr(job.retraining, key), recording.bin_seconds, f"retraining.{key}")
        for key in ("every", "window")
    )
    if window < 2:
        raise InputError("retraining.window is too short to learn from: it holds one bin. Lengthen it, or check --bin.")
    policy = Policy(job.detector.plugin, every, window, bool(job.retraining.reject_flagged))
    seen = watch(loads, routing, policy, progress)

    bins, flagged = np.arange(len(loads)), seen.flagged
    times = pd.Timestamp(recording.start) + pd.to_timedelta(bins * recording.bin_seconds, unit="s")
    if job.traffic.timezone and times.tz:
        times = times.tz_convert(job.traffic.timezone)
    scores = pd.DataFrame({"bin": bins, "time": times, "score": seen.scores})
    found = Detection(
        alarms=scores[flagged]
        .reset_index(drop=True)
        .assign(flow=np.array(routing.flows)[seen.flows[flagged]], size_mbps=seen.sizes[flagged]),
        scores=scores.assign(threshold=seen.thresholds, mean_link_mbps=loads.mean(axis=1)),
        floor_mbps=spike_floor(seen.shifts, loads, routing, CAUGHT, job.seed),
        detector=job.detector.label,
        bin_seconds=recording.bin_seconds,
        notes=notes,
    )
    if out is not None:
        from netanom.report.style import house_style, save

        write_csv(found.alarms, out)
        with house_style():
            save(found.plot(), figure_path(out))
    return found


def figure_path(out: Path) -> Path:
    """Where the timeline of these alarms goes.

    >>> figure_path(Path("alarms.csv.gz")).name
    'alarms.png'
    """
    if not out.name or out.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write, such as {out / 'alarms.csv'}.")
    return (out.with_suffix("") if out.suffix.lower() == ".gz" else out).with_suffix(".png")


def _job(arguments: Mapping[str, Any], overrides: Mapping[str, Any]) -> _Job:
    keys = {"network": {}, "traffic": {}, "detector": {"name": "flow-match"}}
    keys = with_values(with_values(keys, {k: v for k, v in arguments.items() if v is not None}), overrides)
    for key, value in {**arguments, **overrides}.items():
        if isinstance(value, list) and key.startswith(("detector.", "retraining.")) and "options" not in key:
            raise InputError(f"{key} is a list, and detect sweeps nothing. Give one value.")
        if key.partition(".")[0] in ("attack", "anomaly", "repeats") or key in ("network.events", "traffic.source"):
            raise InputError(f"{key} is for simulations, and detect only scores measured traffic. Remove it.")
    job = validate(keys, _Job)
    if not {"topology", "routing"} & keys["network"].keys():
        raise InputError("Name the network with --topology: a bundled name such as abilene, or a file.")
    if not job.traffic.measured:
        raise InputError("There is no traffic to score. Name a file, or set traffic.dataset.")
    return job
