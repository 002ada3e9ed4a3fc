"""Turns what a timeline reports, week by week, into a task's tables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from netanom.core.arrays import Ints
from netanom.experiment.study import TaskTables, join_parts, rows_of
from netanom.network.targets import Target
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.evaluators.rates import FPR_GRID
from netanom.simulation.timeline import WeekLog


class Recorded(NamedTuple):
    """Where the timeline holds the results of one setting."""

    setting: int
    first: int
    """The place of its first campaign; one follows for each of the task's targets."""
    flood: int
    example: int | None = None
    """The target, by its place in the task, whose last week is kept bin by bin."""


class Recorder:
    """Makes the tables `flows`, `creep`, `roc`, `left_out` and `example`. Their `flow` is one of `numbers`."""

    def __init__(
        self, settings: Sequence[Recorded], targets: Sequence[Target], numbers: Ints, repeat: int, last_week: int
    ) -> None:
        self.settings, self.targets, self.numbers = settings, targets, numbers
        self.repeat, self.last_week = repeat, last_week
        self._listed: dict[int, set[int]] = defaultdict(set)
        self._parts: list[TaskTables] = []

    def tables(self) -> TaskTables:
        return join_parts(self._parts)

    def __call__(self, log: WeekLog, week: WeekUnderTest, evaluations: list[Evaluation]) -> None:
        poisoning = log.poisoning()
        for setting, first, flood, example in self.settings:
            evaluation, place = evaluations[flood], {"setting": setting, "week": log.index}
            unmet, own = evaluation.unmet | log.unmet, np.arange(first, first + len(self.targets))
            for campaign in sorted(unmet.keys() & set(own.tolist()) - self._listed[setting]):
                self._listed[setting].add(campaign)
                number = self.numbers[[campaign - first]]
                self._add("left_out", **place, repeat=self.repeat, flow=number, reason=unmet[campaign])
            if not len(own := own[~np.isin(own, list(unmet))] if unmet else own):
                continue
            metrics = {name: values[own] for name, values in (evaluation.metrics | poisoning).items()}
            rows = {**place, "repeat": self.repeat, "flow": self.numbers[own - first]}
            if evaluation.tpr is None:
                self._add("creep", **rows, **{"guaranteed_mbps": np.nan, **metrics})
            else:
                tpr = evaluation.tpr[own]
                self._add("flows", **rows, **metrics)
                self._add("roc", **place, fpr=FPR_GRID, total=tpr.sum(0), squares=np.square(tpr).sum(0), n=len(tpr))
            if example is not None and log.index == self.last_week and first + example in own:
                watched = log.context.watched_links(self.targets[example])
                self._add(
                    "example",
                    **place,
                    flow=self.numbers[example],
                    bin=np.arange(log.clean.bins),
                    load_mbps=log.context.week.loads[:, watched].sum(axis=1),
                    chaff_mbps=log.sent[first + example],
                    **evaluation.series(first + example),
                )

    def _add(self, table: str, **columns: Any) -> None:
        self._parts.append(rows_of(table, **columns))
