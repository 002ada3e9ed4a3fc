"""One pass over some measurements: scores, alarms and incidents. It keeps nothing from one call to the next.

`analyse` takes these steps:

1. Compare each series with its usual range (`deviations`). Its *limit* is the rise at which it leaves that range.
2. Give a *severity* to each *cell*, which is one series in one bin. A detector such as `pca`, which scores whole bins,
   says here in which bins a rise counts (`whole_bins`).
3. Group the cells that are out of range into *candidates* for incidents (`grouping`).
4. With a *budget*, the incidents a day that `--per-day` allows, keep only the most severe candidates (`budget`).
5. Add an incident for each long gap in the data (`no_data`).
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.detectors.flow_guard import FlowGuard
from netanom.incidents.budget import MAX_THRESHOLD, MIN_THRESHOLD, daily_thresholds
from netanom.incidents.deviations import Deviations, Progress, judge_series
from netanom.incidents.grouping import find_candidates
from netanom.incidents.incident import Incident
from netanom.incidents.measurements import Calendar, Measurements, SeriesLayout, lay_out
from netanom.incidents.no_data import find_no_data
from netanom.incidents.usual_range import SHALLOWEST_FALL
from netanom.incidents.whole_bins import BinScores, score_whole_bins
from netanom.network.routing import Routing
from netanom.simulation.policy import Policy


@dataclass(frozen=True)
class Settings:
    """How to judge traffic."""

    policy: Policy
    """The detector, and when it is retrained."""
    range_policy: Policy
    """The `flow-guard` that gives each series' usual range. It is `policy` itself, where that can judge each series."""
    network: Routing | None = None
    """The routing, if a topology was given."""
    per_day: float | None = None
    """The number of incidents a day to allow, if there is such a budget."""

    @classmethod
    def of(cls, policy: Policy, default: Policy, network: Routing | None, per_day: float | None) -> "Settings":
        """Settings for a policy.

        Args:
            policy: The detector and the retraining that the user asked for.
            default: The policy of `flow-guard` with nothing set.
            network: The routing, if a topology was given.
            per_day: The number of incidents a day to allow, if there is such a budget.
        """
        # Rejection, trimming and committees work on whole bins, so they need the monitor.
        needs_monitor = policy.reject_flagged or policy.trim or policy.committee > 1
        if type(policy.detector) is FlowGuard and not needs_monitor:
            return cls(policy, policy, network, per_day)
        guard = FlowGuard(min_size=getattr(policy.detector, "min_size", None))
        return cls(policy, replace(default, detector=guard), network, per_day)

    @property
    def by_series(self) -> bool:
        """Whether the detector judges each series by itself."""
        return self.policy is self.range_policy

    @property
    def limit_share(self) -> float:
        """The share of its limit at which a series' rise is out of range.

        It is low where a budget or a whole-bin detector selects the incidents, unless the user has set a `min_size`.
        """
        selects_later = self.per_day or not self.by_series
        if selects_later and getattr(self.range_policy.detector, "min_size", None) is None:
            return MIN_THRESHOLD
        return 1.0

    @property
    def history_bins(self) -> int:
        """How far before a bin the traffic that its models learnt from may begin."""
        return max(policy.window + policy.every for policy in (self.policy, self.range_policy))


@dataclass(frozen=True, eq=False)
class Analysis:
    """What was made of the judged bins."""

    layout: SeriesLayout
    calendar: Calendar
    deviations: Deviations
    scores: Floats
    """One for each bin, and NaN for a missing one."""
    thresholds: Floats
    """Those in force: the detector's own, or what a budget made of it."""
    limit_factors: Floats
    """For each bin, the multiple of its limit at which a series' rise can be an incident."""
    whole_bins: BinScores | None
    """The work of a detector that does not judge each series by itself."""
    incidents: list[Incident]
    """In the order of their starts, and with no ids."""

    @property
    def bins(self) -> range:
        """The judged bins."""
        return range(self.deviations.first_bin, self.deviations.first_bin + len(self.scores))

    def learnt_changes(self, since: int) -> dict[int, dict[str, float]]:
        """Find the incidents whose change a later training took into the usual load, so that it is no longer reported.

        Args:
            since: The first bin at which a training counts.

        Returns:
            For the bin of each such training, the shift of the usual load in Mbit/s, by the name of the series.
        """
        changes: dict[int, dict[str, float]] = {}
        week = self.calendar.clock.week
        for bin in sorted({shift.bin for shift in self.deviations.shifts if shift.bin >= since}):
            # Recent incidents reach into the week before the training. Lasting ones fill the whole day before it.
            recent = [incident for incident in self.incidents if incident.start_bin < bin <= incident.end_bin + week]
            day_before = bin - self.calendar.day
            lasting = [one for one in recent if one.start_bin <= day_before and one.end_bin >= bin - 1]
            recent_changes = _directions(recent)
            lasting_changes = _directions(lasting)
            shifts = [shift for shift in self.deviations.shifts if shift.bin == bin]
            for shift in sorted(shifts, key=lambda shift: -abs(shift.mbps)):
                name = self.layout.names[shift.series]
                change = name, shift.mbps > 0
                # A shift within the limit may be noise, so it counts only after a lasting incident.
                if change in lasting_changes or (shift.past_limit and change in recent_changes):
                    changes.setdefault(bin, {})[name] = shift.mbps
        return changes


def analyse(
    measurements: Measurements,
    settings: Settings,
    since: int,
    due_bin: int,
    progress: Progress,
    fallen: Collection[str] = (),
) -> Analysis:
    """Judge traffic, and find its incidents.

    Args:
        measurements: The series, with all the history that the models should learn from.
        settings: The detector, the network and the budget.
        since: The first bin to judge.
        due_bin: The bin up to which the feed should have values by now.
        progress: Gets the bins that are done, and their total.
        fallen: The series that had fallen before `since`. Their fall goes on without having to be sudden again.
    """
    measurements = measurements.only(measurements.has_values)
    if len(measurements.bins_with_values) < 2 or not (measurements.values > 0).any():
        raise InputError(
            "The files hold no traffic to learn from: all bins, or all but one, are missing or zero. "
            "netanom inspect says more."
        )
    calendar = measurements.calendar
    first_bin = measurements.first_bin
    layout, loads = lay_out(measurements, settings.network)
    deviations = judge_series(loads, first_bin, since, calendar, settings.range_policy, progress)
    bins = range(since, measurements.stop_bin)
    _continue_falls(deviations, np.isin(layout.names, list(fallen)), calendar.day)

    whole_bins = None
    if not settings.by_series:
        links = loads[:, layout.links]
        whole_bins = score_whole_bins(links, first_bin, since, settings.policy, layout.routing, calendar.clock)
    rises = deviations.changes() / deviations.limits
    severity = _severity(deviations, rises, layout, whole_bins, settings)
    candidates = find_candidates(deviations, layout, calendar, severity, settings.limit_share)

    # For each bin, the threshold as a multiple of the detector's own.
    threshold_factors: Floats = np.ones(len(bins))
    if settings.per_day:
        starts = np.array([candidate.incident.start_bin for candidate in candidates], dtype=int)
        severities = np.array([candidate.severity for candidate in candidates])
        highest = MAX_THRESHOLD
        if whole_bins:  # Their scores are mostly sums of squares.
            highest = MAX_THRESHOLD**2
        threshold_factors = daily_thresholds(starts, severities, settings.per_day, bins, calendar.day, highest)
        passes = severities > threshold_factors[starts - since]
        candidates = list(compress(candidates, passes))
    incidents = [candidate.incident for candidate in candidates]
    incidents += [gap for gap in find_no_data(measurements, due_bin) if gap.end_bin >= since]
    incidents.sort(key=lambda incident: (incident.start_bin, -incident.peak_mbps))

    if whole_bins:
        scores = whole_bins.scores
        thresholds = whole_bins.thresholds_at(threshold_factors)
        limit_factors: Floats = np.full(len(bins), settings.limit_share)
    else:
        scores = np.fmax.reduce(rises, axis=1).astype(float)
        limit_factors = np.maximum(threshold_factors, settings.limit_share)
        # A large rise is an incident whatever the budget, so its bin is flagged at the detector's threshold or lower.
        has_large_rise = (np.isinf(severity) & (rises > 0)).any(axis=1)
        thresholds = np.where(has_large_rise, np.minimum(limit_factors, 1), limit_factors)
    return Analysis(layout, calendar, deviations, scores, thresholds, limit_factors, whole_bins, incidents)


def _continue_falls(deviations: Deviations, had_fallen: Bools, day: int) -> None:
    """Mark the series that had fallen before the judged bins as falling, where they are still low in the first day.

    The sudden start of such a fall lies before those bins, so it would not be found again.
    """
    first_day = slice(0, day)
    still_low = deviations.loads[first_day] < SHALLOWEST_FALL * deviations.usual[first_day]
    deviations.falling[first_day] |= still_low & had_fallen


def _directions(incidents: list[Incident]) -> set[tuple[str, bool]]:
    """The series of some incidents, each with whether it rose. Those of a reroute may have gone either way."""
    rose = {(name, True) for one in incidents if one.kind in ("flood", "reroute") for name in one.series}
    fell = {(name, False) for one in incidents if one.kind in ("outage", "reroute") for name in one.series}
    return rose | fell


def _severity(
    deviations: Deviations, rises: Floats, layout: SeriesLayout, whole_bins: BinScores | None, settings: Settings
) -> Floats:
    """Bins x series: the score of each cell that is out of range, and zero for the others.

    A score of 1 is at the detector's own threshold. One that is infinite passes any budget.

    Args:
        deviations: The series and their usual range.
        rises: Bins x series: each change as a multiple of its limit.
        layout: Where the series lie in the network.
        whole_bins: The scores of a whole-bin detector, if one is in use. A rise then takes the score of its bin.
        settings: The detector and the budget.
    """
    changes = deviations.changes()
    out_of_range = rises > settings.limit_share
    if whole_bins:
        ratios = whole_bins.ratios[:, None].astype(np.float32)
        lowest_threshold = MIN_THRESHOLD if settings.per_day else 1
        out_of_range &= ratios > lowest_threshold
        severity = np.where(out_of_range, ratios, 0)
    else:
        severity = np.where(out_of_range, rises, 0)
    is_large = changes > deviations.large_mbps[:, None]
    severity[is_large & (severity > 1)] = np.inf

    # A fall scores 1 at the lower bound of the range. A silent series, like a large rise above, passes any budget.
    falling = deviations.falling
    severity[falling] = changes[falling] / (deviations.lower[falling] - deviations.usual[falling])
    severity[deviations.silent] = np.inf

    if layout.kind == "flows":
        # There are far more flows than links, and the small ones are erratic. A flow opens an incident by itself only
        # with a change that would have opened one on a typical link.
        typical_limit = settings.limit_share * np.nanmedian(deviations.limits[:, layout.links], axis=1, keepdims=True)
        severity[layout.measured & (np.abs(changes) < typical_limit)] = 0
    return severity
