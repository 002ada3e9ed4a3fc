"""A network scenario as tasks, each of which runs one timeline over a batch of targets."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netanom.attacks.schedules import WeekLong, poisoned_weeks
from netanom.core.arrays import present_bins
from netanom.core.errors import InputError
from netanom.core.plugins import is_built_in
from netanom.core.units import format_duration
from netanom.experiment.network.inputs import NetworkInputs
from netanom.experiment.network.plan import Plan
from netanom.experiment.network.recorder import Recorded, Recorder
from netanom.experiment.network.schema import NetworkScenario
from netanom.experiment.network.tables import network_tables
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables
from netanom.simulation.attacker import Campaign
from netanom.simulation.evaluators.rates import usable_bins
from netanom.simulation.timeline import Timeline

MOST_ROWS = 20_000_000
"""Cells times weeks: the rows of flows.csv."""

_INPUT_KEYS = ("seed", "network.", "traffic.", "attack.flows")
_SCHEDULE_KEYS = ("attack.volume", "attack.growth")


class NetworkStudy(Study):
    """Every setting has a baseline without chaff: one of the sweep's own, or one that is added after them."""

    schema = NetworkScenario
    kind = "network"

    def __init__(self, settings: Sequence[Setting]) -> None:
        opened: dict[Any, NetworkInputs] = {}
        self.plans: list[Plan] = []
        for setting in settings:
            if (key := setting.signature(only=_INPUT_KEYS)) not in opened:
                opened[key] = NetworkInputs(setting.config).choose_targets(setting.config.attack.flows)
            self.plans.append(Plan.of(setting.config, opened[key]))
        self.asked = len(settings)
        super().__init__(self._with_baselines(list(settings)))

        rows = sum(len(plan.inputs.targets) * plan.repeats * len(plan.tested) for plan in self.plans)
        if rows > MOST_ROWS:
            raise InputError(
                f"The sweep has {rows:,} results (settings x flows x repeats x weeks); the limit is {MOST_ROWS:,}. "
                "Take a sample, such as attack.flows = 1000, or split the sweep."
            )
        self._check_traffic()
        guesses = [self._seconds(task) for task in self.tasks()]
        self.seconds = sum(guesses)
        self.threadable = max(guesses) < 1 and all(p.estimate_cost()[1] and is_built_in(p.scheme) for p in self.plans)
        self.notes = list(dict.fromkeys(note for inputs in opened.values() for note in inputs.notes))
        if any(plan.quiet and not plan.clean and not plan.schedule.clean_weeks for plan in self.plans):
            self.notes.append(
                "Quiet chaff is not cut until there is a model to flag it, so the first week's is sent in full. "
                "Set attack.clean_weeks to train one first."
            )
        self.files = [file for inputs in opened.values() for file in (*inputs.routing.files, *inputs.source.files)]
        for setting in settings:
            self.files += setting.config.detector.packed() + setting.config.attack.packed()
        self.example = self._example()
        routines = [_retraining(plan) for plan in self.plans]
        common = [key for key in ("every", "window") if len({routine[key] for routine in routines}) == 1]
        self.defaults = {"retraining": {key: routines[0][key] for key in common}}
        detectors = [str(each.swept.get("detector", each.config.detector.label)) for each in self.settings]
        swept = {key.removeprefix("retraining.") for key in settings[0].keys if key.startswith("retraining.")}
        fixed = [{key: value for key, value in routine.items() if key not in swept} for routine in routines]
        self.conditions = {"retraining": dict(zip(detectors, fixed, strict=True))}

    def tasks(self) -> list[Task]:
        """Settings that differ in volume share a timeline, and those that differ in the DoS share their models."""
        groups: dict[Any, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, plan in enumerate(self.plans):
            groups[plan.clean, self._key(index, (*_SCHEDULE_KEYS, "anomaly."))][plan.schedule].append(index)

        tasks = []
        for group in groups.values():
            by_schedule = list(group.values())
            plan = self.plans[by_schedule[0][0]]
            targets, size = len(plan.inputs.targets), _batch_size(plan)
            width, depth = math.ceil(targets / math.ceil(targets / size)), max(1, size // targets)
            for first in range(0, len(by_schedule), depth):
                settings = tuple(index for indices in by_schedule[first : first + depth] for index in indices)
                blocks = [range(start, min(start + width, targets)) for start in range(0, targets, width)]
                tasks += [Task(settings, block, repeat) for repeat in range(plan.repeats) for block in blocks]
        return sorted(tasks, key=lambda task: task.repeat)

    def run(self, task: Task) -> TaskTables:
        plans = [self.plans[index] for index in task.settings]
        first, inputs = plans[0], plans[0].inputs
        targets = inputs.targets[task.members.start : task.members.stop]
        own = [(plan.schedule, plan.flood if plan.searches else None) for plan in plans]  # A search depends on its DoS.
        attacks = list(dict.fromkeys(own))
        floods = list(dict.fromkeys(plan.flood for plan in plans))

        recorded = []
        for index, plan, attack in zip(task.settings, plans, own, strict=True):
            drawn = index in (self.example, self.baselines[self.example]) and task.repeat == 0
            example = inputs.typical - task.members.start if drawn and inputs.typical in task.members else None
            recorded.append(Recorded(index, attacks.index(attack) * len(targets), floods.index(plan.flood), example))
        recorder = Recorder(recorded, targets, np.array(task.members), task.repeat, first.tested[-1])
        Timeline(
            inputs.trace(task.repeat),
            inputs.network,
            inputs.clock,
            [
                Campaign(target, first.scheme, schedule, first.quiet, flood)
                for schedule, flood in attacks
                for target in targets
            ],
            first.policy,
            floods,
            first.tested,
            recorder,
            first.during_test,
            inputs.seed,
            task.repeat,
        ).run()
        return recorder.tables()

    def merge(self, tables: Tables) -> Tables:
        names = [
            {"detector": setting.config.detector.label, "scheme": setting.config.attack.label, **setting.swept}
            for setting in self.settings[: self.asked]
        ]
        return network_tables(tables, names, self.plans, self.baselines, self.example)

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        place = {**super().describe(setting, member), "flow": self.plans[setting].inputs.targets[member].name}
        return place if setting < self.asked else {**place, "volume": 0, **({"growth": 1} if "growth" in place else {})}

    def _seconds(self, task: Task) -> float:
        """A guess: so much for each target, and a dense decomposition of the links' covariance for all."""
        plan = self.plans[task.settings[0]]
        shared = (len(plan.inputs.routing.links) / 1800) ** 3
        return plan.tested.stop * (task.cells * plan.estimate_cost()[0] + shared)

    def _key(self, index: int, without: Sequence[str]) -> tuple[Any, ...]:
        return self.settings[index].signature(without=without)

    def _example(self) -> int:
        """The setting that is drawn bin by bin.

        Among those that are otherwise like the first, it has the paper's scheme if any does, the largest DoS, and
        the heaviest Week-Long or the slowest Boiling Frog.
        """
        free = (*_SCHEDULE_KEYS, "attack.scheme", "anomaly.size")

        def preference(index: int) -> tuple[Any, ...]:
            plan, paper = self.plans[index], self.settings[index].config.attack.label == "add-more-if-bigger"
            volume = plan.schedule.volume(plan.tested[-1])
            return not plan.clean, paper, plan.flood.size, volume if isinstance(plan.schedule, WeekLong) else -volume

        return max((i for i in range(self.asked) if self._key(i, free) == self._key(0, free)), key=preference)

    def _with_baselines(self, settings: list[Setting]) -> list[Setting]:
        shared = ["attack.weeks", "attack.clean_weeks", "attack.flows"]
        keys = [setting.signature(without=["attack."]) + setting.signature(only=shared) for setting in settings]
        clean: dict[Any, int] = {}
        for index in sorted(range(self.asked), key=lambda index: not self.plans[index].clean):
            plan = self.plans[index]
            if keys[index] not in clean:
                clean[keys[index]] = index if plan.clean else len(self.plans)
                if not plan.clean:
                    self.plans.append(replace(plan, schedule=plan.schedule.without_chaff()))
                    settings.append(settings[index])
        self.baselines = [clean[key] for key in keys]
        return settings

    def _check_traffic(self) -> None:
        """What would fail every cell of a setting is bad input, and is said before the sweep starts."""
        checked: set[Any] = set()
        for index, plan in enumerate(self.plans):
            trace, check = plan.inputs.trace(0), getattr(plan.policy.detector, "check_training", None)
            if check and (key := self._key(index, ["attack.", "anomaly.", "evaluation."])) not in checked:
                checked.add(key)
                loads = trace.week(0).loads[: plan.policy.part]
                if len(loads := loads[present_bins(loads)]):
                    check(loads)
            if (key := (plan.inputs, plan.tested, plan.flood.normal_below, plan.flood.bins)) not in checked:
                checked.add(key)
                for week in plan.tested[: None if trace.weeks else 1]:
                    earlier = poisoned_weeks(plan.schedule, week - 1)
                    way_out = f"Or stop before it, with attack.weeks = {earlier}." * (earlier > 0)
                    usable_bins(plan.flood, trace.week(week + 1).deviation, week + 1, way_out)
        for inputs in {plan.inputs for plan in self.plans if plan.inputs.network.reroutes}:
            inputs.trace(0).week(0, next(iter(inputs.network.reroutes.values())))


def _retraining(plan: Plan) -> dict[str, Any]:
    """The keys of [retraining] that are in force, the detector's own among them."""
    policy, seconds = plan.policy, plan.inputs.clock.bin_seconds
    spans = {key: format_duration(getattr(policy, key) * seconds) for key in ("every", "window")}
    return spans | {"committee": policy.committee}


def _batch_size(plan: Plan) -> int:
    """The targets in a task: enough to outweigh the work that they share, and few enough for the memory."""
    week = plan.inputs.clock.week
    worthwhile = 0.06 * max(1, len(plan.inputs.routing.links) / 54) / plan.estimate_cost()[0]
    held = max(week, min(plan.policy.window, plan.tested.stop * week))
    return max(1, min(int(np.clip(worthwhile, 1 if plan.searches else 8, 576)), 2**21 // held))
