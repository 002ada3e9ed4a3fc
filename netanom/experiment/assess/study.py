"""An assessment as tasks. Each runs one detector on one span of weeks, under several attacks on some targets.

A *span* is some training weeks and the test week after them. The measure is the *unnoticed rate*: the Mbit/s that an
attacker gets through in the test week without raising a new alarm.

`AssessStudy` lists the *trials*, each of which is one detector under some attacks that poison equally many weeks. A
task runs one trial in `simulation/timeline.py`, and `tables.py` ranks the detectors from the rows of all tasks.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netanom.attacks.schedules import WeekLong
from netanom.core.arrays import present_bins
from netanom.core.errors import InputError
from netanom.core.units import DAY_SECONDS, HOUR_SECONDS, WEEK_SECONDS
from netanom.detectors.base import Detector
from netanom.experiment.assess.attacks import NO_CHAFF, Attack, choose_schemes, loud_and_quiet
from netanom.experiment.assess.schema import Assessment
from netanom.experiment.assess.tables import assessment_tables
from netanom.experiment.assess.targets import sample_targets
from netanom.experiment.assess.weeks import SpanOfWeeks, describe_source, open_traffic, plan_spans
from netanom.experiment.network.inputs import NetworkInputs
from netanom.experiment.network.plan import MIN_UNNOTICED_SHARE, flood_of
from netanom.experiment.network.study import MAX_ROWS
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables, even_blocks, join_parts, rows_of
from netanom.network.topology import load_routing
from netanom.simulation.attacker import Campaign
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.evaluators.rates import usable_bins
from netanom.simulation.policy import Policy
from netanom.simulation.timeline import Timeline, WeekLog
from netanom.traffic.trace import Trace

DEFAULT_WINDOW_SECONDS = 3 * WEEK_SECONDS
"""The training window of a detector that prefers none."""

OTHER_ALARM_RATES = (0.01, 0.02, 0.05, 0.1)
"""The alarm rates at which the unnoticed rate without chaff is measured too."""

MAX_CHAFF_VALUES = 2**19
"""The most campaigns x bins of a training window in one task. It bounds the memory that a task takes."""

MAX_SYNTHETIC_VALUES = 50 * 10**9
"""The most flows x bins that an assessment draws. The default protocol reaches it on a network of 880 nodes."""


class Trial(NamedTuple):
    """Attacks on one detector that last equally long, and so share a timeline. The study has a setting for each."""

    detector: str
    policy: Policy
    attacks: Sequence[Attack]
    poisoned_weeks: int


class AssessStudy(Study):
    """Ranks detectors by the flood that passes them unnoticed, after campaigns of several lengths."""

    schema = Assessment
    kind = "assess"

    def __init__(self, settings: Sequence[Setting]) -> None:
        config = settings[0].config
        self.config = config
        scheme_keys = [f"attack.{key}" for key in config.attack.model_extra]
        for key in settings[0].keys:
            if not key.startswith("detector.") and key not in scheme_keys:
                raise InputError(f"{key} is a list, and an assessment compares detectors only. Give it one value.")
        detectors = {_detector_label(setting): setting for setting in settings}

        extra_schemes = list(config.attack.scheme)
        if config.attack.adaptive:
            extra_schemes.append("adaptive")
        schemes = choose_schemes(extra_schemes, [setting.config.attack.model_extra for setting in settings])
        self.attacks = loud_and_quiet(schemes)

        trace, traffic_notes = open_traffic(config, load_routing(config.network))
        self.spans = plan_spans(trace.weeks, config.attack.weeks, config.repeats)
        self._check_size(trace, len(detectors))
        self.inputs = NetworkInputs(config, trace)
        self.flood = flood_of(config.anomaly, self.inputs)
        target_notes = self._choose_targets(config.attack.flows)

        self.trials: list[Trial] = []
        setting_of_trial = []
        for name, setting in detectors.items():
            trials = self._trials(name, setting.config.detector.plugin)
            self.trials += trials
            setting_of_trial += [setting] * len(trials)
        super().__init__(setting_of_trial)
        self._check_traffic()

        self.notes = [*self.inputs.notes, *traffic_notes, *self.spans.notes, *target_notes]
        if not any(attack.is_adaptive for attack in self.attacks):
            self.notes.append("The attacks are the fixed schemes; --full adds adaptive.")
        self.files = [*self.inputs.routing.files, *trace.files]
        for plugin in [*(setting.config.detector for setting in detectors.values()), *schemes.values()]:
            self.files += plugin.pack_code()
        bin_seconds = self.inputs.clock.bin_seconds
        self.conditions = {
            "traffic": describe_source(config, trace),
            "spans": len(self.spans.first_weeks),
            "targets": len(self.inputs.targets),
            "alarm_rate": config.evaluation.alarm_rate,
            "volume": config.attack.volume,
            "training_weeks": self.spans.training_weeks,
            "clean_weeks": self.spans.training_weeks - self.spans.campaign_lengths[-1],
            "windows_days": {trial.detector: trial.policy.window * bin_seconds / DAY_SECONDS for trial in self.trials},
            "detector_keys": {name: _detector_keys(setting) for name, setting in detectors.items()},
            "attacks": [attack.name for attack in self.attacks],
            "size_mbps": self.flood.size,
            "duration_hours": self.flood.bins * bin_seconds / HOUR_SECONDS,
            "mean_link_load_mbps": self.inputs.mean_link_load,
        }

    def tasks(self) -> list[Task]:
        """Return the tasks span by span, so that a worker keeps using the weeks that it has made."""
        tasks = []
        for span in range(len(self.spans.first_weeks)):
            for index, trial in enumerate(self.trials):
                tasks += [Task((index,), block, span) for block in self._blocks_of_targets(trial)]
        return tasks

    def run(self, task: Task) -> TaskTables:
        """Run one trial on a block of targets. `task.repeat` is the index of the span."""
        trial = self.trials[task.settings[0]]
        training_weeks = self.spans.training_weeks
        schedule = WeekLong(self.config.attack.volume, clean_weeks=training_weeks - trial.poisoned_weeks)
        if trial.poisoned_weeks == 0:
            schedule = schedule.without_chaff()
        campaigns = []
        for attack in trial.attacks:
            for target in task.members:
                campaigns.append(Campaign(self.inputs.targets[target], attack.scheme, schedule, attack.quiet))
        parts = []

        def record(log: WeekLog, week: WeekUnderTest, evaluations: list[Evaluation]) -> None:
            parts.extend(self._rows(task, campaigns, log, evaluations[0]))

        first_week = self.spans.first_weeks[task.repeat]
        timeline = Timeline(
            trace=SpanOfWeeks(self.inputs.trace(0), first_week),
            network=self.inputs.network,
            clock=replace(self.inputs.clock, start=self.inputs.clock.start + first_week * WEEK_SECONDS),
            campaigns=campaigns,
            policy=trial.policy,
            floods=[self.flood],
            tested=[training_weeks - 1],
            record=record,
            seed=self.inputs.seed,
            repeat=task.repeat,
        )
        timeline.run()
        return join_parts(parts)

    def merge(self, tables: Tables) -> Tables:
        """Replace each row's trial by its detector and alarm rate, and make the tables of the assessment."""
        for table in tables.values():
            trials = [self.trials[index] for index in table.pop("setting")]
            table.insert(0, "detector", [trial.detector for trial in trials])
            table.insert(1, "set_alarm_rate", [trial.policy.alarm_rate for trial in trials])
        min_rate = MIN_UNNOTICED_SHARE * self.inputs.mean_link_load
        return assessment_tables(tables, self.config.evaluation.alarm_rate, min_rate, self.flood.size, self.inputs.seed)

    def cells_in(self, task: Task) -> int:
        """Count each week of chaff that is tried on a target, so that the estimate of the time left is about right."""
        trial = self.trials[task.settings[0]]
        tries = sum(getattr(attack.scheme, "trials", 1) for attack in trial.attacks)
        return task.cells * tries * max(trial.poisoned_weeks, 1)

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        return {"detector": self.trials[setting].detector, "target": self.inputs.targets[member].name}

    def _choose_targets(self, flows: str | int | tuple[str, ...]) -> list[str]:
        """Set the targets from `attack.flows`, and return a note if they are a sample."""
        inputs = self.inputs
        if isinstance(flows, tuple):
            inputs.choose_targets(flows)
            return []
        size = flows if isinstance(flows, int) else None
        inputs.targets, total = sample_targets(inputs.routing, inputs.link_means, size, inputs.seed)
        if total == 0:
            raise InputError("No measured link carries traffic between two nodes, so there is nothing to attack.")
        if len(inputs.targets) == total:
            return []
        return [
            f"The targets are a sample, {len(inputs.targets)} of {total:,}; --set attack.flows=all tries every one."
        ]

    def _trials(self, name: str, detector: Detector) -> list[Trial]:
        """Everything that is tried on one detector."""
        retraining = self.config.retraining
        if retraining.window is None and "window" not in getattr(detector, "retraining", {}):
            retraining = retraining.model_copy(update={"window": DEFAULT_WINDOW_SECONDS})
        alarm_rate = self.config.evaluation.alarm_rate
        policy = retraining.policy(detector, self.inputs.clock.bin_seconds, alarm_rate=alarm_rate)

        fixed = [attack for attack in self.attacks if not attack.is_adaptive]
        adaptive = [attack for attack in self.attacks if attack.is_adaptive]
        trials = []
        for weeks in self.spans.campaign_lengths:
            trials.append(Trial(name, policy, fixed, weeks))
            if adaptive:
                trials.append(Trial(name, policy, adaptive, weeks))

        # Any attack serves as "no chaff", because `run` gives a trial with no poisoned week the volume 0.
        no_chaff = [fixed[0]._replace(name=NO_CHAFF)]
        for rate in sorted({alarm_rate, *OTHER_ALARM_RATES}):
            trials.append(Trial(name, replace(policy, alarm_rate=rate), no_chaff, poisoned_weeks=0))
        return trials

    def _check_size(self, trace: Trace, detectors: int) -> None:
        """Refuse an assessment that is too large, before any week of traffic is made."""
        spans = len(self.spans.first_weeks)
        flows = self.config.attack.flows
        targets = len(trace.routing.flows)  # A node's flow to itself is no target, but the node is a victim.
        if isinstance(flows, int):
            targets = min(targets, flows)
        elif isinstance(flows, tuple):
            targets = len(flows)
        results = detectors * len(self.spans.campaign_lengths) * len(self.attacks) * targets * spans
        if results > MAX_ROWS:
            raise InputError(
                f"The assessment has {results:,} results (detectors x campaigns x attacks x targets x spans); the "
                f"limit is {MAX_ROWS:,}. Take a sample, such as attack.flows = 100, or lower repeats."
            )

        weeks = spans * (self.spans.training_weeks + 1)
        values = weeks * trace.bins_per_week * len(trace.routing.flows)
        if trace.weeks is None and values > MAX_SYNTHETIC_VALUES:
            raise InputError(
                f"The network is too large for this assessment: {weeks:,} synthetic weeks of "
                f"{len(trace.routing.flows):,} flows are {values:,} values, and the limit is {MAX_SYNTHETIC_VALUES:,}. "
                'Lower repeats, take longer bins such as traffic.bin = "30min", or give measured link loads.'
            )

    def _check_traffic(self) -> None:
        """Raise an `InputError` now, before any work, for traffic that would fail every cell of a detector or span."""
        trace = self.inputs.trace(0)
        first_week = trace.week(0).loads
        policy_by_detector = {trial.detector: trial.policy for trial in self.trials}
        for policy in policy_by_detector.values():
            if hasattr(policy.detector, "check_training"):
                policy.detector.check_training(first_week[present_bins(first_week)])
        if self.inputs.source.weeks is not None:
            for first in self.spans.first_weeks:
                test_week = first + self.spans.training_weeks
                usable_bins(self.flood, trace.week(test_week).deviation, test_week)

    def _blocks_of_targets(self, trial: Trial) -> list[range]:
        """The targets in blocks of about equal size, one for each task."""
        bins = max(trial.policy.window, self.inputs.clock.week)
        max_size = max(1, MAX_CHAFF_VALUES // (len(trial.attacks) * bins))
        if trial.attacks[0].is_adaptive:
            max_size = 1
        return even_blocks(len(self.inputs.targets), max_size)

    def _rows(self, task: Task, campaigns: list[Campaign], log: WeekLog, evaluation: Evaluation) -> list[TaskTables]:
        """The rows that a task adds to the `cells` table and, for the shortest campaign, to the `example` table."""
        trial = self.trials[task.settings[0]]
        keys = {"setting": task.settings[0], "span": task.repeat, "weeks": trial.poisoned_weeks}
        poisoning = log.poisoning()
        columns = {
            "attack": np.repeat([attack.name for attack in trial.attacks], len(task.members)),
            "target": np.array([campaign.target.name for campaign in campaigns]),
            "guaranteed_mbps": np.full(len(campaigns), np.nan),
            **evaluation.metrics,
            "chaff_mbps": poisoning["chaff_mbps"],
            "chaff_cut": poisoning["chaff_cut"],
        }
        # A campaign is left out if its scheme could not send the volume.
        kept = np.setdiff1d(np.arange(len(campaigns)), list(log.unmet))
        parts = [rows_of("cells", **keys, **{name: values[kept] for name, values in columns.items()})]

        if len(kept) and trial.poisoned_weeks == self.spans.campaign_lengths[0]:
            unnoticed_rates = columns["unnoticed_mbps"][kept]
            worst = int(kept[unnoticed_rates.argmax()])
            case = {name: columns[name][worst] for name in ("attack", "target", "unnoticed_mbps")}
            parts.append(rows_of("example", **keys, **case, **self._typical_flood(evaluation.series(worst))))
        return parts

    def _typical_flood(self, series: dict[str, Any]) -> dict[str, Any]:
        """A test week holds many floods, one after the other. Cut its series to the one with the median mean rate."""
        length = self.flood.bins
        floods = len(series["flood_mbps"]) // length
        mean_rates = series["flood_mbps"][: floods * length].reshape(floods, length).mean(axis=1)
        median_flood = int(np.argsort(mean_rates, kind="stable")[floods // 2])
        start = length * median_flood
        hours = np.arange(length) * self.inputs.clock.bin_seconds / HOUR_SECONDS
        return {"hour": hours, **{name: values[start : start + length] for name, values in series.items()}}


def _detector_keys(setting: Setting) -> dict[str, Any]:
    """The keys that a setting's detector takes, each with its value if it was swept, and otherwise with None."""
    return {key: setting.keys.get(f"detector.{key}") for key in setting.config.detector.accepted_keys}


def _detector_label(setting: Setting) -> str:
    """The detector's name, with those of its settings that were swept."""
    own_keys = _detector_keys(setting)
    in_order = [key.removeprefix("detector.") for key in setting.keys]
    swept = {key: own_keys[key] for key in in_order if own_keys.get(key) is not None}
    name = swept.pop("name", setting.config.detector.label)
    if not swept:
        return name
    values = ", ".join(f"{key} = {value}" for key, value in swept.items())
    return f"{name} ({values})"
