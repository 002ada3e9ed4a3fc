"""A network scenario as tasks, each of which runs one timeline over a batch of targets.

The *timeline* is the weekly loop of `simulation/timeline.py`, and `experiment/study.py` defines *setting* and *task*.
`NetworkStudy` plans each setting, adds a *baseline* (the same without chaff) where the sweep has none, and packs many
campaigns into each task, because they can share its clean traffic.

A detector has a *closed form* if its `fit_many` fits the models of many campaigns at once. A setting is *adaptive* if
its scheme searches for chaff by trying it against the detector.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netanom.attacks.schedules import WeekLong, poisoned_weeks
from netanom.core.arrays import present_bins
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method, is_built_in
from netanom.core.units import format_duration
from netanom.experiment.network.inputs import NetworkInputs
from netanom.experiment.network.plan import SettingPlan
from netanom.experiment.network.recorder import RecordedSetting, Recorder
from netanom.experiment.network.schema import NetworkScenario
from netanom.experiment.network.tables import ResultTables, setting_columns
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables, even_blocks
from netanom.simulation.attacker import Campaign
from netanom.simulation.evaluators.rates import usable_bins
from netanom.simulation.timeline import Timeline

MAX_ROWS = 20_000_000
"""The most rows of flows.csv: settings x targets x repeats x weeks. More would take several gigabytes."""

# Settings that agree in these keys and tables share one `NetworkInputs`.
_INPUT_KEYS = ("seed", "network", "traffic", "attack.flows")
_SCHEDULE_KEYS = ("attack.volume", "attack.growth")

# How many campaigns a task runs. They share its clean traffic, so more are quicker, until they outgrow the CPU's cache.
_CLOSED_FORM_CAMPAIGNS = 576
"""For a detector with `fit_many`: four volumes on all of Abilene's flows, which takes under a tenth of a second."""
_FILTERED_CAMPAIGNS = 144
"""The same where each campaign leaves other bins out of training, which takes about four times as long."""
_PLAIN_CAMPAIGNS = 16
"""For a detector that is fitted once for each campaign. Few enough that a small sweep still fills several cores."""
_MAX_BINS_HELD = 2**21
"""Campaigns x bins in the training window, which keeps each array of a task to 16 MB."""
_MAX_MODEL_VALUES = 2**23
"""Campaigns x links x a detector's `values_per_link`, which keeps a task's models to 64 MB."""
_MAX_THREADED_WORK = 1500
"""Links x weeks up to which a task of closed forms takes about a second at most. Ctrl-C has to wait for a thread."""


class NetworkStudy(Study):
    """The settings of a network scenario, each with a baseline that sends no chaff.

    Attributes:
        sweep_size: The number of settings in the sweep. Baselines that are not among them follow them in `settings`.
        plans: One for each setting, the added baselines too.
        baselines: For each setting of the sweep, the index of its baseline.
        example: The index of the setting that the figures of one attack show.
        example_target: The target that they show. It need not be one of `attack.flows`.
    """

    schema = NetworkScenario
    kind = "network"

    def __init__(self, settings: Sequence[Setting]) -> None:
        if "evaluation.example" in settings[0].keys:
            raise InputError("evaluation.example is a list, but the figures show one target. Name one.")
        opened: dict[Any, NetworkInputs] = {}
        self.plans: list[SettingPlan] = []
        for setting in settings:
            key = setting.values_of(_INPUT_KEYS)
            if key not in opened:
                opened[key] = NetworkInputs(setting.config)
                opened[key].choose_targets(setting.config.attack.flows)
            self.plans.append(SettingPlan.of(setting.config, opened[key]))
        self.sweep_size = len(settings)

        notes = [note for inputs in opened.values() for note in inputs.notes]
        notes += [note for plan in self.plans for note in plan.notes()]
        self.notes = list(dict.fromkeys(notes))
        self.files = [file for inputs in opened.values() for file in (*inputs.routing.files, *inputs.source.files)]
        for setting in settings:
            plugins = (setting.config.detector, setting.config.attack, setting.config.attack.surrogate_detector)
            self.files += [file for plugin in plugins if plugin for file in plugin.pack_code()]
        self._record_conditions(settings)

        super().__init__(self._with_baselines(settings))
        self._check_size()
        self._check_traffic()
        self.threadable = all(_suits_threads(plan) for plan in self.plans)
        self.example = self._choose_example()
        self.example_target = self.plans[0].inputs.example_target(settings[0].config.evaluation.example)

    def tasks(self) -> list[Task]:
        """Cut the sweep into tasks, in the order of the repeats.

        Settings that differ in volume share a timeline, and those that differ in the DoS share their models.
        """
        # The indices of the settings: first by what a timeline must have in common, and within that by schedule.
        groups: dict[Any, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, plan in enumerate(self.plans):
            key = (plan.sends_chaff, self.settings[index].values_except([*_SCHEDULE_KEYS, "anomaly"]))
            groups[key][plan.schedule].append(index)

        tasks = []
        for group in groups.values():
            by_schedule = list(group.values())
            plan = self.plans[by_schedule[0][0]]
            campaigns = _campaigns_per_task(plan)
            blocks = even_blocks(len(plan.inputs.targets), campaigns)
            schedules_per_task = max(1, campaigns // len(plan.inputs.targets))
            for first in range(0, len(by_schedule), schedules_per_task):
                chosen = by_schedule[first : first + schedules_per_task]
                settings = tuple(index for indices in chosen for index in indices)
                tasks += [Task(settings, block, repeat) for repeat in range(plan.repeats) for block in blocks]

        targets = self.plans[0].inputs.targets
        if self.example_target not in targets:
            # It is run by itself, as a target after the last, and counts in no mean.
            extra = range(len(targets), len(targets) + 1)
            tasks += [Task((index,), extra) for index in self._example_settings]
        return sorted(tasks, key=lambda task: task.repeat)

    def run(self, task: Task) -> TaskTables:
        """Run one timeline, with a campaign for each of the task's schedules and targets, and return its rows."""
        first = self.plans[task.settings[0]]
        inputs = first.inputs
        attack = first.attack
        scheme = attack.plugin
        only_example = task.members.start == len(inputs.targets)  # `tasks` numbers it after the last target.
        targets = inputs.targets[task.members.start : task.members.stop]
        if only_example:
            targets = [self.example_target]

        floods = list(dict.fromkeys(self.plans[index].flood for index in task.settings))
        campaigns: list[Campaign] = []
        campaigns_of: dict[Any, range] = {}
        recorded = []
        for index in task.settings:
            plan = self.plans[index]
            # Settings that differ only in the flood share campaigns, unless a search fits the chaff to that flood.
            prepared_flood = plan.flood if plan.is_adaptive else None
            key = (plan.schedule, prepared_flood)
            if key not in campaigns_of:
                campaigns_of[key] = range(len(campaigns), len(campaigns) + len(targets))
                campaigns += [
                    Campaign(target, scheme, plan.schedule, attack.quiet, prepared_flood, attack.volume_of)
                    for target in targets
                ]
            recorded.append(RecordedSetting(index, campaigns_of[key], floods.index(plan.flood)))
            if index in self._example_settings and task.repeat == 0 and self.example_target in targets:
                recorded[-1].example_target = targets.index(self.example_target)

        recorder = Recorder(recorded, targets, np.array(task.members), task.repeat, _example_week(first))
        timeline = Timeline(
            trace=inputs.trace(task.repeat),
            network=inputs.network,
            clock=inputs.clock,
            campaigns=campaigns,
            policy=first.policy,
            floods=floods,
            tested=first.tested_weeks,
            record=recorder,
            during_test=attack.during_test,
            seed=inputs.seed,
            repeat=task.repeat,
            surrogate=first.surrogate if first.is_adaptive else None,
        )
        timeline.run()
        tables = recorder.tables()
        if only_example:
            return {name: table for name, table in tables.items() if name not in ("flows", "creep", "roc")}
        return tables

    def merge(self, tables: Tables) -> Tables:
        sweep = self.settings[: self.sweep_size]
        return ResultTables(sweep, self.plans, self.baselines, self.example, self.example_target).build(tables)

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        targets = [*self.plans[setting].inputs.targets, self.example_target]
        cell = {**super().describe(setting, member), "flow": targets[member].name}
        if setting >= self.sweep_size:  # An added baseline has the swept values of the setting that it was made from.
            cell["volume"] = 0
            if "growth" in cell:
                cell["growth"] = 1
        return cell

    def _with_baselines(self, sweep: Sequence[Setting]) -> list[Setting]:
        """Find each setting's baseline, and add those that the sweep lacks. Returns all settings."""
        # Of the keys of [attack], only these matter where there is no chaff.
        relevant = ["attack.weeks", "attack.clean_weeks", "attack.flows"]
        keys = [setting.values_except(["attack"]) + setting.values_of(relevant) for setting in sweep]
        baseline_of: dict[Any, int] = {}
        for index, key in enumerate(keys):
            if not self.plans[index].sends_chaff:
                baseline_of.setdefault(key, index)

        settings = list(sweep)
        for index, key in enumerate(keys):
            if key not in baseline_of:
                baseline_of[key] = len(settings)
                plan = self.plans[index]
                self.plans.append(replace(plan, schedule=plan.schedule.without_chaff()))
                settings.append(settings[index])
        self.baselines = [baseline_of[key] for key in keys]
        return settings

    def _choose_example(self) -> int:
        """Choose the setting that the figures of one attack show.

        Among those that are otherwise like the first, it has the paper's scheme if any does, the largest DoS, and
        the heaviest Week-Long or the slowest Boiling Frog.
        """

        def preference(index: int) -> tuple[Any, ...]:
            plan = self.plans[index]
            volume = plan.schedule.volume(plan.tested_weeks[-1])
            if not isinstance(plan.schedule, WeekLong):
                volume = -volume
            return plan.sends_chaff, plan.attack.label == "add-more-if-bigger", plan.flood.size, volume

        may_differ = [*_SCHEDULE_KEYS, "attack.scheme", "anomaly.size"]
        other_values = [setting.values_except(may_differ) for setting in self.settings[: self.sweep_size]]
        like_first = [index for index, values in enumerate(other_values) if values == other_values[0]]
        return max(like_first, key=preference)

    @property
    def _example_settings(self) -> list[int]:
        """The example and its baseline, which may be the same."""
        return sorted({self.example, self.baselines[self.example]})

    def _record_conditions(self, settings: Sequence[Setting]) -> None:
        """Note what the results hold for and the scenario does not show, for run.json and the report."""
        retrainings = [_retraining_keys(plan) for plan in self.plans]
        common_values = {}
        for key in "every", "window":
            if all(in_force[key] == retrainings[0][key] for in_force in retrainings):
                common_values[key] = retrainings[0][key]
        self.defaults = {"retraining": common_values}

        by_detector = {}
        for setting, in_force in zip(settings, retrainings, strict=True):
            detector = str(setting.swept.get("detector", setting.config.detector.label))
            unswept = [key for key in in_force if f"retraining.{key}" not in setting.keys]
            by_detector[detector] = {key: in_force[key] for key in unswept}

        inputs = self.plans[0].inputs
        bins_per_day = inputs.clock.week / 7
        link_failures = [
            {
                "link": list(failure.nodes),
                "start_day": failure.start / bins_per_day,
                "stop_day": None if math.isinf(failure.stop) else failure.stop / bins_per_day,
            }
            for failure in inputs.link_failures
        ]
        self.conditions = {
            "schedule": self.plans[0].schedule.name,
            "setting_columns": setting_columns(settings[0]),
            "retraining": by_detector,
            "link_failures": link_failures,
        }

    def _check_size(self) -> None:
        rows = sum(len(plan.inputs.targets) * plan.repeats * len(plan.tested_weeks) for plan in self.plans)
        if rows > MAX_ROWS:
            raise InputError(
                f"The sweep has {rows:,} results (settings x flows x repeats x weeks); the limit is {MAX_ROWS:,}. "
                "Take a sample, such as attack.flows = 1000, or split the sweep."
            )

    def _check_traffic(self) -> None:
        """Raise an `InputError` now, before the sweep starts, for traffic that would fail every cell of a setting."""
        # One plan stands for all that train alike, and one for all that are tested alike.
        by_training = {}
        by_test = {}
        for index, plan in enumerate(self.plans):
            by_training[self.settings[index].values_except(["attack", "anomaly", "evaluation"])] = plan
            by_test[plan.inputs, plan.tested_weeks, plan.flood.normal_below, plan.flood.bins] = plan

        for plan in by_training.values():
            loads = plan.inputs.trace(0).week(0).loads[: plan.policy.part]
            loads = loads[present_bins(loads)]
            if len(loads) and hasattr(plan.policy.detector, "check_training"):
                plan.policy.detector.check_training(loads)

        for plan in by_test.values():
            trace = plan.inputs.trace(0)
            weeks = plan.tested_weeks
            if trace.weeks is None:  # Synthetic weeks are all alike, so it is enough to check one.
                weeks = weeks[:1]
            for week in weeks:
                earlier_weeks = poisoned_weeks(plan.schedule, week - 1)
                advice = f"Or stop before it, with attack.weeks = {earlier_weeks}." if earlier_weeks > 0 else ""
                usable_bins(plan.flood, trace.week(week + 1).deviation, week + 1, advice)
            if plan.inputs.network.reroutes:
                # Measured link loads cannot be rerouted, and the trace says so when it is asked.
                any_rerouting = next(iter(plan.inputs.network.reroutes.values()))
                trace.week(0, any_rerouting)


def _retraining_keys(plan: SettingPlan) -> dict[str, Any]:
    """The keys of [retraining] that are in force, the detector's own preferences among them."""
    policy = plan.policy
    bin_seconds = plan.inputs.clock.bin_seconds
    return {
        "every": "never" if policy.once else format_duration(policy.every * bin_seconds),
        "window": format_duration(policy.window * bin_seconds),
        "committee": policy.committee,
        "reject_flagged": policy.reject_flagged,
        "trim": policy.trim,
    }


def _example_week(plan: SettingPlan) -> int:
    """The week whose test is kept bin by bin: the first whose test meets a link failure, or else the last."""
    length = plan.inputs.clock.week
    for week in plan.tested_weeks:
        test_start = (week + 1) * length
        if plan.inputs.network.link_down(test_start, test_start + length).any():
            return week
    return plan.tested_weeks[-1]


def _has_closed_form(plan: SettingPlan) -> bool:
    return fast_method(plan.policy.detector, "fit_many", "fit", "score") is not None


def _suits_threads(plan: SettingPlan) -> bool:
    """Whether a setting's tasks are short, and run our own array code, which is safe in threads and frees the GIL."""
    is_ours = is_built_in(plan.policy.detector) and is_built_in(plan.attack.plugin)
    is_short = len(plan.inputs.routing.links) * plan.tested_weeks.stop <= _MAX_THREADED_WORK
    return is_ours and is_short and _has_closed_form(plan) and not plan.is_adaptive


def _campaigns_per_task(plan: SettingPlan) -> int:
    """How many campaigns one task runs side by side: what suits the detector, within the limits on memory."""
    policy = plan.policy
    if plan.is_adaptive:
        return 1  # A search tries dozens of campaigns of its own.
    if not _has_closed_form(plan):
        campaigns = _PLAIN_CAMPAIGNS
    elif policy.reject_flagged or policy.trim:
        campaigns = _FILTERED_CAMPAIGNS
    else:
        campaigns = _CLOSED_FORM_CAMPAIGNS
    week = plan.inputs.clock.week
    bins_held = max(week, min(policy.window, plan.tested_weeks.stop * week))
    model_values = getattr(policy.detector, "values_per_link", 1) * len(plan.inputs.routing.links)
    return max(1, min(campaigns, _MAX_BINS_HELD // bins_held, _MAX_MODEL_VALUES // model_values))
