"""A network scenario as tasks, each of which runs one timeline over a block of worlds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netanom.attacks.schedules import BoilingFrog, WeekLong
from netanom.core.arrays import present_bins
from netanom.core.errors import InputError
from netanom.core.plugins import is_built_in
from netanom.detectors.adapter import Adapted
from netanom.detectors.jumps.flow_match import FlowMatch
from netanom.detectors.jumps.link_jump import LinkJump
from netanom.detectors.subspace.base import Subspace
from netanom.detectors.subspace.pca import PCA
from netanom.experiment.network.plan import NetworkInputs, Plan
from netanom.experiment.network.recorder import Recorder
from netanom.experiment.network.schema import NetworkScenario
from netanom.experiment.network.tables import network_tables
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables
from netanom.simulation.attacker import Attack
from netanom.simulation.timeline import Timeline

MOST_ROWS = 20_000_000
"""Cells times weeks: the rows of flows.csv."""

_STAGE_KEYS = ("seed", "network.", "traffic.", "attack.flows")
_SCHEDULE_KEYS = ("attack.volume", "attack.growth")


class NetworkStudy(Study):
    """Every setting has a baseline without chaff: one of the sweep's own, or one that is added after them."""

    schema = NetworkScenario
    kind = "network"

    def __init__(self, settings: Sequence[Setting]) -> None:
        stages: dict[Any, NetworkInputs] = {}
        self.plans: list[Plan] = []
        for setting in settings:
            if (key := setting.signature(only=_STAGE_KEYS)) not in stages:
                stages[key] = NetworkInputs(setting.config)
            self.plans.append(Plan.of(setting.config, stages[key]))
        self.asked = len(settings)
        super().__init__(self._with_baselines(list(settings)))

        rows = sum(len(plan.stage.flows) * plan.repeats * plan.weeks for plan in self.plans)
        if rows > MOST_ROWS:
            raise InputError(
                f"The sweep has {rows:,} results (settings x flows x repeats x weeks); the limit is {MOST_ROWS:,}. "
                "Take a sample, such as attack.flows = 1000, or split the sweep."
            )
        self._check_traffic()
        guesses = [self._seconds(task) for task in self.tasks()]
        self.seconds = sum(guesses)
        self.threadable = max(guesses) < 1 and all(_suits_threads(plan) for plan in self.plans)
        self.notes = list(dict.fromkeys(note for stage in stages.values() for note in stage.source.notes))
        self.files = [file for stage in stages.values() for file in (*stage.routing.files, *stage.source.files)]
        for setting in settings:
            config = setting.config
            self.files += config.detector.packed() + config.attack.packed()

        self.example = self._example()

    def tasks(self) -> list[Task]:
        """Settings that differ in volume share a timeline, and those that differ in the DoS share their models."""
        groups: dict[Any, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, plan in enumerate(self.plans):
            shared = _SCHEDULE_KEYS if _searches(plan) else (*_SCHEDULE_KEYS, "anomaly.")
            groups[plan.clean, self._key(index, shared)][plan.schedule].append(index)

        tasks = []
        for group in groups.values():
            by_schedule = list(group.values())
            plan = self.plans[by_schedule[0][0]]
            flows, worlds = len(plan.stage.flows), _pace(plan)[0]
            width, depth = math.ceil(flows / math.ceil(flows / worlds)), max(1, worlds // flows)
            for first in range(0, len(by_schedule), depth):
                settings = tuple(index for indices in by_schedule[first : first + depth] for index in indices)
                blocks = [range(start, min(start + width, flows)) for start in range(0, flows, width)]
                tasks += [Task(settings, block, repeat) for repeat in range(plan.repeats) for block in blocks]
        return sorted(tasks, key=lambda task: task.repeat)

    def run(self, task: Task) -> TaskTables:
        plans = [self.plans[index] for index in task.settings]
        first, stage = plans[0], plans[0].stage
        flows = stage.flows[task.members]
        schedules = list(dict.fromkeys(plan.schedule for plan in plans))
        anomalies = {
            self.settings[index].signature(only=["anomaly."]): self.plans[index].probe for index in task.settings
        }

        recorder = Recorder(flows, task.repeat, last_week=first.weeks - 1)
        for index, plan in zip(task.settings, plans, strict=True):
            probe = list(anomalies).index(self.settings[index].signature(only=["anomaly."]))
            drawn = index in (self.example, self.baselines[self.example]) and task.repeat == 0
            example = stage.typical - task.members.start if drawn and stage.typical in task.members else None
            recorder.follow(index, schedules.index(plan.schedule), probe, example)

        each = [schedule for schedule in schedules for _ in flows]
        attack = Attack(first.scheme, np.tile(flows, len(schedules)), each, first.during_test, stage.seed, task.repeat)
        probes = list(anomalies.values())
        Timeline(stage.trace(task.repeat), attack, first.policy, probes, first.weeks, recorder, stage.reroutes).run()
        return recorder.part()

    def merge(self, tables: Tables) -> Tables:
        names = [
            {"detector": setting.config.detector.label, "scheme": setting.config.attack.label, **setting.swept}
            for setting in self.settings[: self.asked]
        ]
        return network_tables(tables, names, self.plans, self.baselines, self.example)

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        stage = self.plans[setting].stage
        place = {**super().describe(setting, member), "flow": stage.routing.flows[stage.flows[member]]}
        return place if setting < self.asked else {**place, "volume": 0, **({"growth": 1} if "growth" in place else {})}

    def _seconds(self, task: Task) -> float:
        """A guess: so much for each world, and a dense decomposition of the links' covariance for all."""
        plan = self.plans[task.settings[0]]
        return plan.weeks * (task.cells * _pace(plan)[1] + (len(plan.stage.routing.links) / 1800) ** 3)

    def _key(self, index: int, without: Sequence[str]) -> tuple[Any, ...]:
        return self.settings[index].signature(without=without)

    def _example(self) -> int:
        """Among the settings that are otherwise like the first: the heaviest Week-Long, or the slowest Boiling Frog."""
        like = [i for i in range(self.asked) if self._key(i, _SCHEDULE_KEYS) == self._key(0, _SCHEDULE_KEYS)]
        attacks = [index for index in like if not self.plans[index].clean]
        pick = max if isinstance(self.plans[0].schedule, WeekLong) else min
        return pick(attacks, key=lambda index: self.plans[index].schedule.volume(1), default=0)

    def _with_baselines(self, settings: list[Setting]) -> list[Setting]:
        keys = [s.signature(without=["attack."]) + s.signature(only=["attack.weeks", "attack.flows"]) for s in settings]
        clean: dict[Any, int] = {}
        for index in sorted(range(self.asked), key=lambda index: not self.plans[index].clean):
            plan = self.plans[index]
            if keys[index] not in clean:
                clean[keys[index]] = index if plan.clean else len(self.plans)
                if not plan.clean:
                    none = WeekLong(0) if isinstance(plan.schedule, WeekLong) else BoilingFrog(1)
                    self.plans.append(replace(plan, schedule=none))
                    settings.append(settings[index])
        self.baselines = [clean[key] for key in keys]
        return settings

    def _check_traffic(self) -> None:
        """What would fail every cell of a setting is bad input, and is said before the sweep starts."""
        ranked, probed = set(), set()
        for plan in self.plans:
            trace, detector = plan.stage.trace(0), plan.policy.detector
            if (
                isinstance(detector, Subspace)
                and (key := (plan.stage, detector.components, plan.policy.window)) not in ranked
            ):
                ranked.add(key)
                loads = trace.week(0).loads[: plan.policy.window]
                if len(loads := loads[present_bins(loads)]):
                    detector.check_rank(loads)
            if (other := (plan.stage, plan.weeks, plan.probe.normal_below, len(plan.probe.profile))) not in probed:
                probed.add(other)
                for week in range(1, 2 if trace.weeks is None else plan.weeks + 1):
                    plan.probe.bins(trace.week(week).deviation, week)
        for stage in {plan.stage for plan in self.plans if plan.stage.reroutes}:
            stage.trace(0).week(0, next(iter(stage.reroutes.values())))


def _searches(plan: Plan) -> bool:
    """Whether the chaff comes from a search against the detector, and so depends on the DoS too."""
    return plan.scheme.knows == "detector" and not plan.clean


def _suits_threads(plan: Plan) -> bool:
    """Our own kernels release the GIL. A search is mostly Python, and LAPACK's eigensolver holds on to it."""
    detector = plan.policy.detector
    own_eigensolves = isinstance(detector, PCA) and (plan.policy.reject_flagged or bool(plan.stage.reroutes))
    ours = is_built_in(plan.scheme) and is_built_in(detector) and not isinstance(detector, Adapted)
    return ours and not own_eigensolves and not _searches(plan)


def _pace(plan: Plan) -> tuple[int, float]:
    """The worlds to a task, and a guess at the seconds that one takes for a week."""
    detector, policy, routing = plan.policy.detector, plan.policy, plan.stage.routing
    links, flows = len(routing.links) / 54, len(routing.flows) / 144  # In Abilenes, on which the times were taken.
    if isinstance(detector, PCA) and not plan.stage.reroutes:
        worlds, seconds = (144, 3e-4 * links**2) if policy.reject_flagged else (576, 5e-5 * (1 + links))
    elif isinstance(detector, FlowMatch):
        worlds, seconds = (576, 4e-4 * flows) if plan.clean else (48, 1.5e-3 * flows)
    elif isinstance(detector, LinkJump) or (plan.clean and isinstance(detector, Subspace)):
        worlds, seconds = (576, 2e-4 * links) if plan.clean else (48, 1e-3 * links)
    else:
        worlds, seconds = 8, 2e-2 * links
    if _searches(plan):
        worlds, seconds = max(1, worlds // 64), 50 * seconds
    week = plan.stage.source.bins_per_week
    held = max(week, min(policy.window, plan.weeks * week))
    return max(1, min(worlds, 2**21 // held)), seconds * max(1, week / policy.every) * held / 2016
