"""Turns what a timeline reports, week by week, into a task's tables.

The *timeline* is the weekly loop of `simulation/timeline.py`. It runs one flat list of campaigns, which may belong to
several settings, and calls the `Recorder` after each tested week. That sorts the results back to their settings.

A flood of fixed shape gives rows of `flows` and `roc`, and a *creep*, which sends as much as stays unflagged, rows of
`creep`. The *example* is the one setting and target whose weeks are also kept in detail, for the figures.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.experiment.study import TaskTables, join_parts, rows_of
from netanom.network.targets import Target
from netanom.simulation.evaluators.angle import subspace_angles
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.evaluators.rates import FPR_GRID
from netanom.simulation.timeline import WeekLog

SCORES = ["score", "score_with_dos", "score_threshold"]
"""The series that every evaluator gives for one target."""


@dataclass
class RecordedSetting:
    """Where a timeline holds the results of one setting."""

    setting: int
    """Its index in the study."""
    campaigns: range
    """The indices of its campaigns, one for each of the task's targets."""
    flood: int
    """The index of its flood."""
    example_target: int | None = None
    """If this setting is the example or its baseline, the index of the example target among the task's targets."""
    left_out: set[int] = field(default_factory=set)
    """The campaigns that have been listed as left out."""


@dataclass
class Recorder:
    """A timeline's `record`. It makes the tables `flows` or `creep`, `roc`, `left_out`, `example` and `example_weeks`.

    Rows name their setting, their week of traffic and their target by number. `ResultTables` spells those out.
    """

    settings: Sequence[RecordedSetting]
    targets: Sequence[Target]
    target_numbers: Ints
    """The index of each target in the study's list."""
    repeat: int
    example_week: int
    """The week of traffic whose test is kept bin by bin."""
    _parts: list[TaskTables] = field(default_factory=list)

    def tables(self) -> TaskTables:
        return join_parts(self._parts)

    def __call__(self, log: WeekLog, week: WeekUnderTest, evaluations: list[Evaluation]) -> None:
        """Add the rows of one tested week.

        Args:
            log: What happened in the week that the models were trained on.
            week: The week after it, in which the floods were tried.
            evaluations: The results of each flood, with a value for each campaign.
        """
        shared = {"angle_deg": subspace_angles(week), **log.poisoning(), **_link_failure_shares(week)}
        for recorded in self.settings:
            evaluation = evaluations[recorded.flood]
            metrics = evaluation.metrics | shared
            keys = {"setting": recorded.setting, "week": log.index}
            campaigns = self._leave_out(recorded, evaluation.unmet | log.unmet, keys)
            if not len(campaigns):
                continue

            targets = campaigns - recorded.campaigns.start
            rows = {**keys, "repeat": self.repeat, "flow": self.target_numbers[targets]}
            rows |= {name: values[campaigns] for name, values in metrics.items()}
            if evaluation.tpr is None:  # A creep has no ROC curve.
                rows.setdefault("guaranteed_mbps", np.nan)
                self._add("creep", **rows)
            else:
                self._add("flows", **rows)
                # Sums, so that the curves of several tasks can be merged into a mean and a standard deviation.
                tpr = evaluation.tpr[campaigns]
                self._add("roc", **keys, fpr=FPR_GRID, total=tpr.sum(0), squares=np.square(tpr).sum(0), n=len(tpr))

            if recorded.example_target is not None and recorded.example_target in targets:
                self._add_example(recorded, recorded.example_target, log, week, evaluation, metrics)

    def _leave_out(self, recorded: RecordedSetting, unmet: dict[int, str], keys: dict[str, int]) -> Ints:
        """List the setting's campaigns that newly failed to meet their volume or flood, and return all others."""
        failed = sorted(campaign for campaign in unmet if campaign in recorded.campaigns)
        for campaign in failed:
            if campaign not in recorded.left_out:
                recorded.left_out.add(campaign)
                flow = self.target_numbers[campaign - recorded.campaigns.start]
                self._add("left_out", **keys, repeat=self.repeat, flow=flow, reason=unmet[campaign])
        campaigns = np.arange(recorded.campaigns.start, recorded.campaigns.stop)
        return campaigns[~np.isin(campaigns, failed)]

    def _add_example(
        self,
        recorded: RecordedSetting,
        target: int,
        log: WeekLog,
        week: WeekUnderTest,
        evaluation: Evaluation,
        metrics: dict[str, Floats],
    ) -> None:
        """Add the example target's row for this week, and in the `example_week` a row for each bin too."""
        campaign = recorded.campaigns[target]
        keys = {"setting": recorded.setting, "week": log.index, "flow": self.target_numbers[target]}
        series: dict[str, np.ndarray] = evaluation.series(campaign)
        measure = "fnr" if "fnr" in metrics else "unnoticed_mbps"
        weekly = {name: metrics[name][campaign] for name in ("chaff_mbps", "angle_deg", measure, "alarm_rate")}
        weekly |= {name: np.nanmedian(series[name]) for name in SCORES}
        self._add("example_weeks", **keys, **weekly)

        if log.index == self.example_week:
            ingress = log.context.ingress_links(self.targets[target])
            if week.network.reroutes:
                series["link_down"] = week.network.link_down(week.monitor.now, week.monitor.now + week.block.bins)
            self._add(
                "example",
                **keys,
                bin=np.arange(log.clean.bins),
                load_mbps=log.context.week.loads[:, ingress].sum(axis=1),
                chaff_mbps=log.sent[campaign],
                **series,
            )

    def _add(self, table: str, **columns: Any) -> None:
        self._parts.append(rows_of(table, **columns))


def _link_failure_shares(week: WeekUnderTest) -> dict[str, Floats]:
    """If links fail in the run: the share of the training bins, and of the test week, in which one was down."""
    if not week.network.reroutes:
        return {}
    training = week.network.link_down(week.periods[0].trained_on.start, week.periods[-1].trained_on.stop)
    test = week.network.link_down(week.monitor.now, week.monitor.now + week.block.bins)
    return {
        "link_down_in_training": np.full(len(week.block), training.mean()),
        "link_down_in_test": np.full(len(week.block), test.mean()),
    }
