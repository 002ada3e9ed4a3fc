"""From the words of a setting to what the timeline takes: bins, weeks and Mbit/s."""

import math
from dataclasses import dataclass
from typing import Any

from netanom.attacks.base import Scheme
from netanom.attacks.floods import Flood
from netanom.attacks.schedules import Schedule
from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.detectors.base import cost_of
from netanom.experiment.network.inputs import NetworkInputs
from netanom.experiment.network.schema import MOST_VOLUME, AttackConfig, NetworkScenario
from netanom.simulation.policy import Policy
from netanom.simulation.stealth import reads_earlier_bins

DEFAULT_SIZE = 0.8
"""The published DoS as a share of the mean link load."""
DEFAULT_CREEP_SIZE = 20.0
"""The most that a creep can send, in mean link loads."""
LEAST_UNNOTICED = 1e-3
"""An unnoticed rate counts as at least this share of the mean link load, so that geometric means exist."""


@dataclass(frozen=True, eq=False)
class Plan:
    """One setting, ready to run."""

    inputs: NetworkInputs
    scheme: Scheme
    schedule: Schedule
    quiet: bool
    during_test: bool
    policy: Policy
    flood: Flood
    tested: range
    """The weeks of traffic whose models are tested, each on the week after it."""
    repeats: int

    @classmethod
    def of(cls, config: NetworkScenario, inputs: NetworkInputs) -> "Plan":
        attack, clock = config.attack, inputs.clock
        tested = _tested_weeks(attack, inputs.source.weeks)
        for event in config.network.events:
            if inputs.bins(event.at, "network.events.at") >= (tested.stop + 1) * clock.week:
                raise InputError(
                    f"network.events: the failure at {format_duration(event.at)} comes after the {tested.stop + 1} "
                    "weeks of this run. Move it, or raise attack.weeks."
                )
        policy = config.retraining.policy(
            config.detector.plugin, clock.bin_seconds, attack.growth is not None, config.evaluation.alarm_rate
        )
        flood = flood_of(config.anomaly, inputs)
        return cls(
            inputs,
            attack.plugin,
            attack.schedule,
            attack.quiet,
            attack.during_test,
            policy,
            flood,
            tested,
            config.repeats,
        )

    @property
    def clean(self) -> bool:
        """Whether it sends no chaff."""
        return self.schedule.volume(self.schedule.clean_weeks) == 0

    @property
    def searches(self) -> bool:
        """Whether the chaff comes from a search against the detector, and so depends on the DoS too."""
        return self.scheme.knows == "detector" and not self.clean

    def estimate_cost(self) -> tuple[float, bool]:
        """A guess at the seconds that one target takes for one week, and whether threads can share that work."""
        policy, week = self.policy, self.inputs.clock.week
        cost = cost_of(policy.detector, self.inputs.routing, policy.reject_flagged)
        trainings = max(1, week / max(policy.every, policy.part if policy.committee > 1 else 1))
        fitting = cost.fit * trainings * min(policy.part, self.tested.stop * week) / 2016
        searching = self.flood.creeps + self.quiet
        members = min(policy.committee, max(1, self.tested.stop * week // policy.part))
        scoring = cost.score * members * (1 + 4 * searching) * week / 2016
        seconds = scoring + (0 if self.clean else fitting) + 1e-4 * (trainings - 1)
        if self.searches:
            seconds *= getattr(self.scheme, "trials", 50)
        bin_by_bin = searching and reads_earlier_bins(policy.detector)
        return seconds, cost.threads and not self.searches and not bin_by_bin


def flood_of(anomaly: Any, inputs: NetworkInputs) -> Flood:
    """The flood of an [anomaly] table."""
    creeps = anomaly.shape == "creep"
    size = anomaly.size or (DEFAULT_CREEP_SIZE if creeps else DEFAULT_SIZE) * inputs.mean_link_load
    seconds = anomaly.duration or (6 if creeps else 1) * 3600
    bins = 1 if anomaly.shape == "spike" else inputs.bins(seconds, "anomaly.duration")
    if bins > inputs.clock.week:
        raise InputError("anomaly.duration is longer than the week in which the DoS is tried. Shorten it.")
    return Flood(anomaly.shape, size, bins, math.inf if creeps else anomaly.normal_below or size / 2)


def _tested_weeks(attack: AttackConfig, available: int | None) -> range:
    growth, wanted, clean = attack.growth, attack.weeks, attack.schedule.clean_weeks
    if wanted is None:
        wanted = (1 if growth is None else 24) if available is None else max(1, available - clean - 1)
    if available is not None and clean + wanted + 1 > available:
        first = "" if not clean else "a clean week first, and " if clean == 1 else f"{clean} clean weeks first, and "
        raise InputError(
            f"attack.weeks = {wanted} needs {clean + wanted + 1} weeks of traffic ({first}"
            f'a test week after the last), and there are {available}. Add weeks, or set traffic.source = "synthetic".'
        )
    if growth is not None and wanted * math.log(growth) > math.log1p(MOST_VOLUME):
        raise InputError(
            f"attack.growth = {growth:g} for {wanted} weeks passes the limit of {MOST_VOLUME} times the links' "
            "own load. Lower it or attack.weeks; 1.05 means 5% more each week."
        )
    return range(clean - 1 + attack.schedule.first_reported, clean + wanted)
