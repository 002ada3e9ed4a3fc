"""What a kept watch was begun with, and how later traffic is lined up with it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.experiment.watch.job import Job, series_routing
from netanom.ingest.options import TrafficOptions
from netanom.ingest.reading import Binned
from netanom.ingest.times.clock import OFF_GRID, Clock
from netanom.ingest.times.parsing import since_epoch
from netanom.network.routing import Routing
from netanom.simulation.incidents.explainer import Measured

LONGEST_GAP = timedelta(days=90)
"""Traffic that begins later than this is refused: one mistyped year would make all that follows it look old."""

_UNDATED = "--state tells new bins from old by their times, and this traffic has no dates. Add a time column."
_AGAIN = "Call it as before, or begin a new watch in another folder."


@dataclass(frozen=True)
class Setup:
    """Nothing in it may change from one call to the next, but for the series that come and go."""

    start: datetime
    bin_seconds: float
    measured: Measured
    columns: tuple[str, ...]
    """The links or series that are watched, or the flows that had values."""
    topology: str | None
    """A digest of the routing."""
    settings: dict[str, Any]
    """The detector, its retraining and the budget, by the names that users give them."""

    @classmethod
    def of(
        cls, job: Job, network: Routing | None, clock: Clock, measured: Measured, columns: tuple[str, ...]
    ) -> "Setup":
        if clock.start is None:
            raise InputError(_UNDATED)
        seconds = clock.bin_seconds
        return cls(clock.start, seconds, measured, columns, _digest(network), _settings(job, seconds))

    def check(self, job: Job, network: Routing | None, where: object) -> None:
        """Refuse another topology or detector. A setting that only one of two releases has is no difference."""
        if (topology := _digest(network)) != self.topology:
            was = "without a topology" if not self.topology else "on another topology" if topology else "on a topology"
            raise InputError(f"The watch in {where} was begun {was}: nodes, links or paths differ. {_AGAIN}")
        now = _settings(job, self.bin_seconds)
        for key, value in self.settings.items():
            if now.get(key, value) != value:
                was, given = ("unset" if one is None else one for one in (value, now[key]))
                raise InputError(f"The watch in {where} was begun with {key} {was}, and now it is {given}. {_AGAIN}")

    def routing(self, network: Routing | None) -> Routing:
        """The routing of the watched columns."""
        if network is None:
            return series_routing(self.columns)
        if self.measured == "flows" or self.columns == network.links:
            return network
        return network.measured([network.link_index[link] for link in self.columns])

    def options(self, given: TrafficOptions) -> TrafficOptions:
        """The options with what a few bins cannot tell by themselves."""
        kind = given.kind or (None if self.measured == "series" else self.measured)
        return given.model_copy(update={"bin": given.bin or self.bin_seconds, "kind": kind})

    def time_of(self, bin: int) -> datetime:
        return self.start + timedelta(seconds=bin * self.bin_seconds)

    def first_bin(self, traffic: Binned, now: int, where: object) -> int:
        """The number of the bin with which this traffic begins. Traffic of another sort is refused."""
        start, seconds = traffic.clock.start, traffic.clock.bin_seconds
        measured = traffic.match.kind if self.topology else "series"
        if (measured, seconds) != (self.measured, self.bin_seconds):
            raise InputError(
                f"The watch in {where} holds {self.measured} in bins of {format_duration(self.bin_seconds)}, and this "
                f"traffic has {measured} in bins of {format_duration(seconds)}. {_AGAIN}"
            )
        if start is None:
            raise InputError(_UNDATED)
        first = (since_epoch(start) - since_epoch(self.start)) / self.bin_seconds
        if (first - now) * self.bin_seconds > LONGEST_GAP.total_seconds():
            raise InputError(
                f"This traffic begins at {start}, over {LONGEST_GAP.days} days after the watch in {where} "
                f"left off at {self.time_of(now)}. Check its dates, or begin a new watch in another folder."
            )
        if abs(first - round(first)) > OFF_GRID:
            raise InputError(f"A bin of this traffic starts at {start}, between two in {where}. {_AGAIN}")
        known = {name.casefold() for name in self.columns}
        if not traffic.sparse and known.isdisjoint(name.casefold() for name in traffic.match.columns):
            raise InputError(f"This traffic has none of the columns of the watch in {where}. {_AGAIN}")
        return round(first)


def _digest(routing: Routing | None) -> str | None:
    if routing is None:
        return None
    matrix = routing.matrix.sorted_indices()
    digest = hashlib.sha256("\n".join((*routing.links, *routing.flows)).encode())
    for numbers in matrix.indptr, matrix.indices, np.round(1e6 * matrix.data):
        digest.update(numbers.astype("<i4").tobytes())
    return digest.hexdigest()


def _settings(job: Job, bin_seconds: float) -> dict[str, Any]:
    """Built-in detectors go by their name, and others by their class and the text of their files."""
    detector = job.detector.plugin
    policy, kind = job.retraining.policy(detector, bin_seconds), type(detector)
    names = {path: name for name, path in job.detector.built_in.items()}
    settings: dict[str, Any] = {"detector": names.get(f"{kind.__module__}:{kind.__name__}", kind.__name__)}
    if hasattr(detector, "estimator"):
        settings["detector"] = repr(detector.estimator)
    if files := job.detector.packed():
        settings["detector code"] = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    for key, value in getattr(detector, "__dict__", {}).items():
        if (value is None or isinstance(value, int | float | str)) and "_" not in (key[0], key[-1]):
            settings[f"detector.{key}"] = value if value == value and value not in (np.inf, -np.inf) else str(value)
    for key in "every", "window":
        settings[f"retraining.{key}"] = format_duration(getattr(policy, key) * bin_seconds)
    settings |= {"retraining.committee": policy.committee, "retraining.reject_flagged": policy.reject_flagged}
    return settings | {"--per-day": job.budget}
