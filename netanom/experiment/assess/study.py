"""An assessment as tasks. Each runs one detector on one span of weeks, under several attacks on some targets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netanom.attacks.schedules import WeekLong, poisoned_weeks
from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.detectors.base import cost_of
from netanom.experiment.assess import protocol
from netanom.experiment.assess.protocol import CLEAN_WEEKS, NO_CHAFF, Attack
from netanom.experiment.assess.schema import Assessment
from netanom.experiment.assess.tables import assessment_tables
from netanom.experiment.network.plan import LEAST_UNNOTICED, flood_of
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables, join_parts, rows_of
from netanom.simulation.attacker import Campaign
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.evaluators.rates import usable_bins
from netanom.simulation.policy import Policy
from netanom.simulation.timeline import Timeline, WeekLog


class Trial(NamedTuple):
    """Attacks that share a timeline. The study has a setting for each trial."""

    detector: str
    policy: Policy
    attacks: Sequence[Attack]
    poisoned: Sequence[int]
    """The numbers of poisoned weeks after which it tests."""

    @property
    def weeks_tried(self) -> int:
        """The most weeks of chaff that its schemes try on each target."""
        return self.poisoned[-1] * sum(getattr(attack.scheme, "trials", 1) for attack in self.attacks)


class AssessStudy(Study):
    schema = Assessment
    kind = "assess"

    def __init__(self, settings: Sequence[Setting]) -> None:
        if others := [key for key in settings[0].keys if not key.startswith("detector.")]:
            raise InputError(f"{others[0]} is a list, and an assessment compares detectors only. Give it one value.")
        self.config = config = settings[0].config
        self.weeks = protocol.open_weeks(config)
        self.inputs = inputs = self.weeks.inputs
        self.flood = flood_of(config.anomaly, inputs)
        self.notes = [*inputs.notes, *self.weeks.notes, *self._choose_targets(config.attack.flows)]
        for start in self.weeks.starts if inputs.source.weeks else ():
            for week in (start + CLEAN_WEEKS + poisoned for poisoned in self.weeks.poisoned):
                usable_bins(self.flood, inputs.trace(0).week(week).deviation, week)

        fixed, rate = protocol.fixed_attacks(), config.evaluation.alarm_rate
        searching = protocol.adaptive_attacks() if config.attack.adaptive else []
        nothing = [fixed[0]._replace(name=NO_CHAFF)]
        self.trials: list[Trial] = []
        expanded = []
        for setting in settings:
            name, poisoned = _label(setting), self.weeks.poisoned
            policy = config.retraining.policy(setting.config.detector.plugin, inputs.clock.bin_seconds, alarm_rate=rate)
            trials = [Trial(name, policy, nothing + fixed, poisoned)]
            # A search plans for the end of its campaign, so it runs once for each length.
            trials += [Trial(name, policy, searching, (weeks,)) for weeks in poisoned if searching]
            trials += [
                Trial(name, replace(policy, alarm_rate=other), nothing, poisoned[:1])
                for other in protocol.OTHER_ALARM_RATES
                if other != rate
            ]
            self.trials += trials
            expanded += [setting] * len(trials)
        super().__init__(expanded)

        if not searching:
            self.notes.append("The attacks are the fixed schemes; --full adds adaptive.")
        self.files = [*inputs.routing.files, *inputs.source.files]
        self.files += [file for setting in settings for file in setting.config.detector.packed()]
        self.seconds = sum(task.cells * self._seconds(self.trials[task.settings[0]]) for task in self.tasks())
        self.conditions = {
            "traffic": self.weeks.source,
            "spans": len(self.weeks.starts),
            "targets": len(inputs.targets),
            "alarm_rate": rate,
            "volume": config.attack.volume,
            "clean_weeks": CLEAN_WEEKS,
            "attacks": [attack.name for attack in fixed + searching],
            "size_mbps": self.flood.size,
            "duration_hours": self.flood.bins * inputs.clock.bin_seconds / 3600,
            "mean_link_load_mbps": inputs.mean_link_load,
        }

    def tasks(self) -> list[Task]:
        """The longest first, so that the workers end together."""
        tasks, count = [], len(self.inputs.targets)
        for index, trial in enumerate(self.trials):
            fitting = 2**19 // (len(trial.attacks) * max(trial.policy.window, self.inputs.clock.week))
            width = math.ceil(count / math.ceil(count / max(1, min(int(4 / self._seconds(trial)), fitting))))
            blocks = [range(start, min(start + width, count)) for start in range(0, count, width)]
            tasks += [Task((index,), block, span) for span in range(len(self.weeks.starts)) for block in blocks]
        return sorted(tasks, key=lambda task: -task.cells * self._seconds(self.trials[task.settings[0]]))

    def run(self, task: Task) -> TaskTables:
        inputs, trial, parts = self.inputs, self.trials[task.settings[0]], []
        poisoned = WeekLong(self.config.attack.volume, CLEAN_WEEKS)
        campaigns = [
            Campaign(inputs.targets[member], scheme, poisoned.without_chaff() if name == NO_CHAFF else poisoned, quiet)
            for name, scheme, quiet in trial.attacks
            for member in task.members
        ]
        columns = {
            "attack": np.repeat([attack.name for attack in trial.attacks], len(task.members)),
            "target": np.array([campaign.target.name for campaign in campaigns]),
        }

        def record(log: WeekLog, week: WeekUnderTest, evaluations: list[Evaluation]) -> None:
            place = {"setting": task.settings[0], "span": task.repeat, "weeks": poisoned_weeks(poisoned, log.index)}
            metrics = {"guaranteed_mbps": np.full(len(campaigns), np.nan), **evaluations[0].metrics}
            metrics |= {name: log.poisoning()[name] for name in ("chaff_mbps", "chaff_cut")}
            met = np.setdiff1d(np.arange(len(campaigns)), list(log.unmet))
            parts.append(rows_of("cells", **place, **{name: own[met] for name, own in (columns | metrics).items()}))
            if len(met) and len(trial.attacks) > 1 and place["weeks"] == trial.poisoned[0]:
                worst = int(met[metrics["unnoticed_mbps"][met].argmax()])
                own = {name: values[worst] for name, values in (columns | metrics).items() if name in _EXAMPLE_KEYS}
                parts.append(rows_of("example", **place, **own, **self._typical_stretch(evaluations[0].series(worst))))

        span = protocol.SpanOfWeeks(inputs.trace(0), self.weeks.starts[task.repeat])
        clock = replace(inputs.clock, start=inputs.clock.start + span.seconds_in)
        tested = [CLEAN_WEEKS + weeks - 1 for weeks in trial.poisoned]
        timeline = Timeline(span, inputs.network, clock, campaigns, trial.policy, [self.flood], tested, record)
        timeline.seed, timeline.repeat = inputs.seed, task.repeat
        timeline.run()
        return join_parts(parts)

    def merge(self, tables: Tables) -> Tables:
        for table in tables.values():
            trials = [self.trials[index] for index in table.pop("setting")]
            table.insert(0, "detector", [trial.detector for trial in trials])
            table.insert(1, "set_alarm_rate", [trial.policy.alarm_rate for trial in trials])
        least = LEAST_UNNOTICED * self.inputs.mean_link_load
        tables = assessment_tables(tables, self.config.evaluation.alarm_rate, least, self.inputs.seed)
        for name in "ranking", "alarm_rates":  # No rate can pass the most that the attacker sends.
            tables[name]["high"] = np.minimum(tables[name]["high"], self.flood.size * (1 + 1e-12))
        return tables

    def cells_in(self, task: Task) -> int:
        """A cell is one week of chaff that is tried on one target, so that the time left comes out about right."""
        return task.cells * self.trials[task.settings[0]].weeks_tried

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        return {"detector": self.trials[setting].detector, "target": self.inputs.targets[member].name}

    def _choose_targets(self, flows: str | int | tuple[str, ...]) -> list[str]:
        if isinstance(flows, tuple):
            self.inputs.choose_targets(flows)
            return []
        self.inputs.targets, total = protocol.sample_targets(self.inputs, flows if isinstance(flows, int) else None)
        if not total:
            raise InputError("No measured link carries traffic between two nodes, so there is nothing to attack.")
        note = (
            f"The targets are a sample: {len(self.inputs.targets)} of the {counted(total, 'flow')} and victims. "
            "The weakest of all may be weaker; --set attack.flows=all tries every one."
        )
        return [note] if len(self.inputs.targets) < total else []

    def _seconds(self, trial: Trial) -> float:
        """A guess at the work for one target and span."""
        policy, weeks = trial.policy, self.inputs.clock.week / 2016
        cost = cost_of(policy.detector, self.inputs.routing, policy.reject_flagged)
        each = cost.fit * policy.part / 2016 * (len(trial.attacks) > 1) + 10 * cost.score * policy.committee * weeks
        return (each + 1e-3) * trial.weeks_tried

    def _typical_stretch(self, series: dict[str, Any]) -> dict[str, Any]:
        """Of a week's creep, the stretch with the median mean rate."""
        length = self.flood.bins
        means = series["flood_mbps"][: len(series["flood_mbps"]) // length * length].reshape(-1, length).mean(axis=1)
        start = length * int(np.argsort(means, kind="stable")[len(means) // 2])
        hours = np.arange(length) * self.inputs.clock.bin_seconds / 3600
        return {"hour": hours, **{name: values[start : start + length] for name, values in series.items()}}


_EXAMPLE_KEYS = ("attack", "target", "unnoticed_mbps")


def _label(setting: Setting) -> str:
    """The detector's name, with those of its settings that were swept."""
    keys = {key.removeprefix("detector."): value for key, value in setting.keys.items() if value is not None}
    name = keys.pop("name", setting.config.detector.label)
    own = ", ".join(f"{key} = {value}" for key, value in keys.items())
    return f"{name} ({own})" if own else name
