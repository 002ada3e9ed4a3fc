"""The tables of `detect`: scores, alarms and incidents."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from netanom.experiment.watch.stretch import Stretch
from netanom.ingest.times.parsing import moment, since_epoch
from netanom.simulation.incidents.tracker import Episode


class Incident(NamedTuple):
    """A row of incidents.csv, but for its times."""

    id: int
    start_bin: int
    end_bin: int
    open: bool
    kind: str
    target: str
    peak_mbps: float
    mean_mbps: float

    @classmethod
    def of(cls, episode: Episode, is_open: bool) -> "Incident":
        """Sizes keep six digits, which is more than is known, and hides how sums were rounded."""
        assert episode.id is not None
        peak, mean = (float(f"{size:.6g}") for size in (episode.peak_mbps, episode.mean_mbps))
        return cls(episode.id, episode.start_bin, episode.end_bin, is_open, episode.kind, episode.target, peak, mean)


_TYPES = dict(zip(Incident._fields, (int, int, int, bool, "str", "str", float, float), strict=True))


@dataclass(frozen=True)
class Calendar:
    """The time at which each bin starts."""

    start: datetime | None
    bin_seconds: float
    timezone: str | None

    def times(self, bins: Iterable[int]) -> pd.DatetimeIndex:
        """NaT for undated traffic."""
        start = self.start and moment(since_epoch(self.start), (self.start.utcoffset() or timedelta()).total_seconds())
        times = pd.Timestamp(start) + pd.to_timedelta(np.asarray(bins, dtype=int) * self.bin_seconds, unit="s")
        if self.timezone and start:  # A clock that is level with UTC comes without a zone.
            return (times if times.tz else times.tz_localize("UTC")).tz_convert(self.timezone)
        return times

    def label(self, bin: int) -> str:
        """A bin, for people."""
        return self.times([bin])[0].isoformat(" ", "seconds") if self.start else f"bin {bin}"


def incident_table(incidents: Iterable[Incident], calendar: Calendar) -> pd.DataFrame:
    """By id, which is the order in which they became incidents."""
    table = pd.DataFrame(sorted(incidents), columns=list(_TYPES)).astype(_TYPES)
    table.insert(1, "start", calendar.times(table["start_bin"]))
    table.insert(2, "end", calendar.times(table["end_bin"]))
    return table


def bin_tables(stretches: list[Stretch], calendar: Calendar) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each bin, and a row for each alarm."""

    def joined(parts: Iterable[np.ndarray], kind: type = float) -> np.ndarray:
        return np.concatenate([np.empty(0, kind), *parts])

    bins = joined((one.start + np.arange(len(one.scores)) for one in stretches), int)
    scores = pd.DataFrame({"bin": bins, "time": calendar.times(bins), "score": joined(one.scores for one in stretches)})
    alarms = scores[joined((one.flagged for one in stretches), bool)].reset_index(drop=True)
    alarms["flow"] = pd.array([one.seen.routing.flows[flow] for one in stretches for flow in one.flows], dtype="str")
    alarms["size_mbps"] = joined(one.sizes for one in stretches)
    scores["threshold"] = joined(one.thresholds for one in stretches)
    scores["mean_link_mbps"] = joined(one.loads.mean(axis=1) for one in stretches)
    return scores, alarms
