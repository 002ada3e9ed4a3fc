"""From the keys of one setting to what the timeline takes: bins, weeks and Mbit/s.

The *timeline* is the weekly loop of `simulation/timeline.py`. A setting's *schedule* gives the volume of chaff in each
week, its *policy* says when the detector is retrained and on what, and its *flood* is the DoS that is then tried. Its
*baseline* is the same setting without chaff. `study.py` makes a plan for each setting before any task runs.
"""

import math
from dataclasses import dataclass
from typing import Any

from netanom.attacks.floods import DEFAULT_CREEP_SIZE, DEFAULT_SIZE, Flood
from netanom.attacks.schedules import Schedule
from netanom.core.errors import InputError
from netanom.core.units import HOUR_SECONDS, format_duration
from netanom.core.words import counted
from netanom.detectors.base import Detector
from netanom.experiment.network.inputs import NetworkInputs
from netanom.experiment.network.schema import MAX_VOLUME, AttackConfig, NetworkScenario
from netanom.simulation.policy import Policy

MIN_UNNOTICED_SHARE = 1e-3
"""An unnoticed rate counts as at least this share of the mean link load, so that geometric means exist."""
BOILING_FROG_WEEKS = 24
"""The length of the published Boiling Frog."""


@dataclass(frozen=True, eq=False)
class SettingPlan:
    """One setting, checked against its traffic and ready to run."""

    inputs: NetworkInputs
    attack: AttackConfig
    schedule: Schedule
    """The attack's schedule, or the same without chaff if this is its baseline."""
    policy: Policy
    surrogate: Policy | None
    """The defender that the attacker believes in, if that is not the real one."""
    flood: Flood
    tested_weeks: range
    """The weeks of traffic, from 0, whose models are tested, each on the week after it."""
    repeats: int

    @classmethod
    def of(cls, config: NetworkScenario, inputs: NetworkInputs) -> "SettingPlan":
        """Plan a setting, or raise an `InputError` if its keys do not fit each other or the traffic."""
        attack = config.attack
        tested_weeks = _tested_weeks(attack, inputs.source.weeks)
        _check_setting(config, inputs, weeks=tested_weeks.stop + 1)

        def policy_of(detector: Detector) -> Policy:
            is_boiling_frog = attack.growth is not None
            bin_seconds = inputs.clock.bin_seconds
            return config.retraining.policy(detector, bin_seconds, is_boiling_frog, config.evaluation.alarm_rate)

        surrogate = None
        if attack.surrogate_detector:
            surrogate = policy_of(attack.surrogate_detector.plugin)
        policy = policy_of(config.detector.plugin)
        flood = flood_of(config.anomaly, inputs)
        return cls(inputs, attack, attack.schedule, policy, surrogate, flood, tested_weeks, config.repeats)

    @property
    def sends_chaff(self) -> bool:
        first_poisoned_week = self.schedule.clean_weeks
        return self.schedule.volume(first_poisoned_week) != 0

    @property
    def is_adaptive(self) -> bool:
        """Whether the chaff comes from a search against a detector, and so depends on the DoS too."""
        return self.attack.plugin.knows == "detector" and self.sends_chaff

    def notes(self) -> list[str]:
        """A sentence on each key that does less in this setting than a user may expect."""
        notes = []
        no_clean_week = self.schedule.clean_weeks == 0
        if self.attack.quiet and self.sends_chaff and no_clean_week:
            notes.append(
                "Quiet chaff is not cut until there is a model to flag it, so the first week's is sent in full. "
                "Set attack.clean_weeks to train one first."
            )
        if self.policy.reject_flagged and no_clean_week:
            notes.append(
                "retraining.reject_flagged does nothing until there is a model to flag bins, so the first model learns "
                "from all of its chaff. Set attack.clean_weeks = 1 to train one on a clean week first."
            )
        if self.policy.once and self.sends_chaff and no_clean_week:
            notes.append(
                'With retraining.every = "never" the only training is on the first week, which carries chaff. '
                "Set attack.clean_weeks = 1 for a model that was trained before the attack."
            )
        if self.policy.once and self.policy.window > self.inputs.clock.week:
            notes.append(
                'With retraining.every = "never" the model is trained as the first week ends, so it sees that week '
                "alone, although retraining.window is longer."
            )
        return notes


def flood_of(anomaly: Any, inputs: NetworkInputs) -> Flood:
    """The flood that an [anomaly] table describes, with the defaults of its shape."""
    if anomaly.shape == "creep":
        size = anomaly.size or DEFAULT_CREEP_SIZE * inputs.mean_link_load
        seconds = anomaly.duration or 6 * HOUR_SECONDS
        normal_below = math.inf
    else:
        size = anomaly.size or DEFAULT_SIZE * inputs.mean_link_load
        seconds = anomaly.duration or HOUR_SECONDS
        normal_below = anomaly.normal_below or size / 2
    bins = 1 if anomaly.shape == "spike" else inputs.bins(seconds, "anomaly.duration")
    if bins > inputs.clock.week:
        raise InputError("anomaly.duration is longer than the week in which the DoS is tried. Shorten it.")
    return Flood(anomaly.shape, size, bins, normal_below)


def _tested_weeks(attack: AttackConfig, available: int | None) -> range:
    """The weeks of traffic whose models are tested. `available` is None for synthetic traffic, which has no end."""
    clean = attack.schedule.clean_weeks
    if attack.weeks is not None:
        poisoned = attack.weeks
    elif available is not None:
        poisoned = max(1, available - clean - 1)
    elif attack.growth is not None:
        poisoned = BOILING_FROG_WEEKS
    else:
        poisoned = 1

    needed = clean + poisoned + 1
    if available is not None and needed > available:
        first = f"{counted(clean, 'clean week')} first, and " if clean else ""
        raise InputError(
            f"attack.weeks = {poisoned} needs {needed} weeks of traffic ({first}a test week "
            f'after the last), and there are {available}. Add weeks, or set traffic.source = "synthetic".'
        )
    # The last week's volume is growth^weeks - 1. Logarithms are compared, since that power may overflow.
    if attack.growth is not None and poisoned * math.log(attack.growth) > math.log1p(MAX_VOLUME):
        raise InputError(
            f"attack.growth = {attack.growth:g} for {poisoned} weeks passes the limit of {MAX_VOLUME} times the "
            "links' own load. Lower it or attack.weeks; 1.05 means 5% more each week."
        )
    last_clean_week = clean - 1
    return range(last_clean_week + attack.schedule.first_reported, clean + poisoned)


def _check_setting(config: NetworkScenario, inputs: NetworkInputs, weeks: int) -> None:
    """Refuse keys that could have no effect in a run of this many weeks on these inputs."""
    for event, failure in zip(config.network.events, inputs.link_failures, strict=True):
        if failure.start >= weeks * inputs.clock.week:
            raise InputError(
                f"network.events: the failure at {format_duration(event.at)} comes after the {weeks} weeks of this "
                "run. Move it, or raise attack.weeks."
            )
    if config.attack.volume_of == "flow" and inputs.trace(0).week(0).flow_means is None:
        raise InputError('attack.volume_of = "flow" needs measured flows. With link loads, use "path" or "ingress".')
    if getattr(config.attack.plugin, "goal", None) == "false-alarms" and config.evaluation.alarm_rate is not None:
        raise InputError(
            'attack.goal = "false-alarms" can gain nothing, because evaluation.alarm_rate fixes the share of the bins '
            "that are flagged. Take one of them out."
        )
