"""A network scenario as tasks, each of which runs one timeline over a batch of targets.

The *timeline* is the weekly loop of `simulation/timeline.py`, and `experiment/study.py` defines *setting* and *task*.
`NetworkStudy` plans each setting, adds a *baseline* (the same without chaff) where the sweep has none, and packs many
campaigns into each task, because they can share its clean traffic.

A detector has a *closed form* if its `fit_many` fits the models of many campaigns at once. A setting *searches* if its
scheme tries chaff against the detector, as `adaptive` does.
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
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables
from netanom.simulation.attacker import Campaign
from netanom.simulation.evaluators.rates import usable_bins
from netanom.simulation.timeline import Timeline

MAX_ROWS = 20_000_000
"""The most rows of flows.csv: settings x targets x repeats x weeks. More would take several gigabytes."""

# Settings that agree in these keys share one `NetworkInputs`. A name that ends in a dot stands for a whole table.
_INPUT_KEYS = ("seed", "network.", "traffic.", "attack.flows")
_SCHEDULE_KEYS = ("attack.volume", "attack.growth")

# The campaigns in a task. They share its clean traffic, so more are quicker, until their arrays outgrow the cache.
_CLOSED_FORM_CAMPAIGNS = 576
"""For a detector with `fit_many`: four volumes on all of Abilene's flows, which takes under a tenth of a second."""
_OWN_BINS_CAMPAIGNS = 144
"""The same where each campaign trains on other bins, which takes about four times as long."""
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
        asked: The number of settings in the sweep. Baselines that are not among them follow them in `settings`.
        plans: One for each setting, the added baselines too.
        baselines: For each setting that was asked for, the index of its baseline.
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
            key = setting.signature(only=_INPUT_KEYS)
            if key not in opened:
                opened[key] = NetworkInputs(setting.config)
                opened[key].choose_targets(setting.config.attack.flows)
            self.plans.append(SettingPlan.of(setting.config, opened[key]))
        self.asked = len(settings)

        notes = [note for inputs in opened.values() for note in inputs.notes]
        notes += [note for plan in self.plans for note in plan.notes()]
        self.notes = list(dict.fromkeys(notes))
        self.files = [file for inputs in opened.values() for file in (*inputs.routing.files, *inputs.source.files)]
        for setting in settings:
            plugins = (setting.config.detector, setting.config.attack, setting.config.attack.surrogate_detector)
            self.files += [file for plugin in plugins if plugin for file in plugin.packed()]
        self._record_conditions(settings)

        super().__init__(self._with_baselines(settings))
        self._check_size()
        self._check_traffic()
        self.threadable = all(_suits_threads(plan) for plan in self.plans)
        self.example = self._choose_example()
        self.example_target = self.plans[0].inputs.example_target(settings[0].config.evaluation.example)

    def tasks(self) -> list[Task]:
        """Settings that differ in volume share a timeline, and those that differ in the DoS share their models."""
        # The indices of the settings: first by what a timeline must have in common, and within that by schedule.
        groups: dict[Any, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, plan in enumerate(self.plans):
            key = (plan.clean, self._signature(index, but=(*_SCHEDULE_KEYS, "anomaly.")))
            groups[key][plan.schedule].append(index)

        tasks = []
        for group in groups.values():
            by_schedule = list(group.values())
            plan = self.plans[by_schedule[0][0]]
            campaigns = _campaigns_per_task(plan)
            blocks = _even_blocks(len(plan.inputs.targets), campaigns)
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
        only_example = task.members.start == len(inputs.targets)
        targets = [self.example_target] if only_example else inputs.targets[task.members.start : task.members.stop]

        floods = list(dict.fromkeys(self.plans[index].flood for index in task.settings))
        campaigns: list[Campaign] = []
        campaigns_of: dict[Any, range] = {}
        recorded = []
        for index in task.settings:
            plan = self.plans[index]
            # Settings that differ only in the flood share campaigns, unless a search fits the chaff to that flood.
            prepared_flood = plan.flood if plan.searches else None
            key = (plan.schedule, prepared_flood)
            if key not in campaigns_of:
                campaigns_of[key] = range(len(campaigns), len(campaigns) + len(targets))
                campaigns += [
                    Campaign(target, scheme, plan.schedule, attack.quiet, prepared_flood, attack.volume_of)
                    for target in targets
                ]
            recorded.append(RecordedSetting(index, campaigns_of[key], floods.index(plan.flood)))
            if index in self._example_settings and task.repeat == 0 and self.example_target in targets:
                recorded[-1].example = targets.index(self.example_target)

        recorder = Recorder(recorded, targets, np.array(task.members), task.repeat, _example_week(first))
        timeline = Timeline(
            trace=inputs.trace(task.repeat),
            network=inputs.network,
            clock=inputs.clock,
            campaigns=campaigns,
            policy=first.policy,
            floods=floods,
            tested=first.tested,
            record=recorder,
            during_test=attack.during_test,
            seed=inputs.seed,
            repeat=task.repeat,
            surrogate=first.surrogate if first.searches else None,
        )
        timeline.run()
        tables = recorder.tables()
        if only_example:
            return {name: table for name, table in tables.items() if name not in ("flows", "creep", "roc")}
        return tables

    def merge(self, tables: Tables) -> Tables:
        asked = self.settings[: self.asked]
        return ResultTables(asked, self.plans, self.baselines, self.example, self.example_target).build(tables)

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        targets = [*self.plans[setting].inputs.targets, self.example_target]
        cell = {**super().describe(setting, member), "flow": targets[member].name}
        if setting >= self.asked:
            cell["volume"] = 0
            if "growth" in cell:
                cell["growth"] = 1
        return cell

    def _signature(self, index: int, but: Sequence[str]) -> tuple[Any, ...]:
        """A setting's swept values, but for these keys, or the keys of these tables if they end in a dot."""
        keys = self.settings[index].keys
        tables = tuple(name for name in but if name.endswith("."))
        return tuple(value for key, value in keys.items() if key not in but and not key.startswith(tables))

    def _with_baselines(self, asked: Sequence[Setting]) -> list[Setting]:
        """Find each setting's baseline, and add those that the sweep lacks. Returns all settings."""
        # Of the keys of [attack], only these matter where there is no chaff.
        relevant = ["attack.weeks", "attack.clean_weeks", "attack.flows"]
        keys = [setting.signature(without=["attack."]) + setting.signature(only=relevant) for setting in asked]
        baseline_of: dict[Any, int] = {}
        for index, key in enumerate(keys):
            if self.plans[index].clean:
                baseline_of.setdefault(key, index)

        settings = list(asked)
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
            volume = plan.schedule.volume(plan.tested[-1])
            if not isinstance(plan.schedule, WeekLong):
                volume = -volume
            return not plan.clean, plan.attack.label == "add-more-if-bigger", plan.flood.size, volume

        free = (*_SCHEDULE_KEYS, "attack.scheme", "anomaly.size")
        like_first = [index for index in range(self.asked) if self._signature(index, free) == self._signature(0, free)]
        return max(like_first, key=preference)

    @property
    def _example_settings(self) -> list[int]:
        """The example and its baseline, which may be the same."""
        return sorted({self.example, self.baselines[self.example]})

    def _record_conditions(self, settings: Sequence[Setting]) -> None:
        """Note what the results hold for and the scenario does not show, for run.json and the report."""
        retrainings = [_retraining_keys(plan) for plan in self.plans]
        common = [key for key in ("every", "window") if len({in_force[key] for in_force in retrainings}) == 1]
        self.defaults = {"retraining": {key: retrainings[0][key] for key in common}}

        by_detector = {}
        for setting, in_force in zip(settings, retrainings, strict=True):
            detector = str(setting.swept.get("detector", setting.config.detector.label))
            by_detector[detector] = {key: in_force[key] for key in in_force if f"retraining.{key}" not in setting.keys}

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
        rows = sum(len(plan.inputs.targets) * plan.repeats * len(plan.tested) for plan in self.plans)
        if rows > MAX_ROWS:
            raise InputError(
                f"The sweep has {rows:,} results (settings x flows x repeats x weeks); the limit is {MAX_ROWS:,}. "
                "Take a sample, such as attack.flows = 1000, or split the sweep."
            )

    def _check_traffic(self) -> None:
        """What would fail every cell of a setting is bad input, and is said before the sweep starts."""
        # One plan stands for all that train alike, and one for all that are tested alike.
        by_training = {}
        by_test = {}
        for index, plan in enumerate(self.plans):
            by_training[self._signature(index, but=("attack.", "anomaly.", "evaluation."))] = plan
            by_test[plan.inputs, plan.tested, plan.flood.normal_below, plan.flood.bins] = plan

        for plan in by_training.values():
            loads = plan.inputs.trace(0).week(0).loads[: plan.policy.part]
            loads = loads[present_bins(loads)]
            if len(loads) and hasattr(plan.policy.detector, "check_training"):
                plan.policy.detector.check_training(loads)

        for plan in by_test.values():
            trace = plan.inputs.trace(0)
            # Synthetic weeks are all alike, so one of them tells.
            for week in plan.tested if trace.weeks else plan.tested[:1]:
                earlier_weeks = poisoned_weeks(plan.schedule, week - 1)
                advice = f"Or stop before it, with attack.weeks = {earlier_weeks}." if earlier_weeks > 0 else ""
                usable_bins(plan.flood, trace.week(week + 1).deviation, week + 1, advice)
            if plan.inputs.network.reroutes:
                # Measured link loads cannot be rerouted, and the trace says so when it is asked.
                trace.week(0, next(iter(plan.inputs.network.reroutes.values())))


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
    for week in plan.tested:
        if plan.inputs.network.link_down((week + 1) * length, (week + 2) * length).any():
            return week
    return plan.tested[-1]


def _has_closed_form(plan: SettingPlan) -> bool:
    return fast_method(plan.policy.detector, "fit_many", "fit", "score") is not None


def _suits_threads(plan: SettingPlan) -> bool:
    """Whether a setting's tasks are short, and run our own array code, which is safe in threads and frees the GIL."""
    is_ours = is_built_in(plan.policy.detector) and is_built_in(plan.attack.plugin)
    is_short = len(plan.inputs.routing.links) * plan.tested.stop <= _MAX_THREADED_WORK
    return is_ours and is_short and _has_closed_form(plan) and not plan.searches


def _campaigns_per_task(plan: SettingPlan) -> int:
    """How many campaigns one task runs side by side: what suits the detector, within the limits on memory."""
    policy = plan.policy
    if plan.searches:
        return 1  # A search tries dozens of campaigns of its own.
    if not _has_closed_form(plan):
        campaigns = _PLAIN_CAMPAIGNS
    elif policy.reject_flagged or policy.trim:
        campaigns = _OWN_BINS_CAMPAIGNS
    else:
        campaigns = _CLOSED_FORM_CAMPAIGNS
    week = plan.inputs.clock.week
    bins_held = max(week, min(policy.window, plan.tested.stop * week))
    model_values = getattr(policy.detector, "values_per_link", 1) * len(plan.inputs.routing.links)
    return max(1, min(campaigns, _MAX_BINS_HELD // bins_held, _MAX_MODEL_VALUES // model_values))


def _even_blocks(count: int, most: int) -> list[range]:
    """Cut `range(count)` into the fewest blocks of at most `most`, of about equal length.

    >>> _even_blocks(10, 8)
    [range(0, 5), range(5, 10)]
    """
    length = math.ceil(count / math.ceil(count / most))
    return [range(start, min(start + length, count)) for start in range(0, count, length)]
