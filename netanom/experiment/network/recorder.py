"""Turns what a timeline reports, week by week, into a task's tables."""

from collections import defaultdict
from typing import Any

import numpy as np

from netanom.core.arrays import Ints
from netanom.experiment.study import TaskTables, join_parts
from netanom.simulation.evaluation import FPR_GRID, Evaluation
from netanom.simulation.timeline import WeekLog


class Recorder:
    """The timeline's worlds are `flows`, once for each schedule in turn."""

    def __init__(self, flows: Ints, repeat: int, last_week: int) -> None:
        self.flows, self.repeat, self.last_week = flows, repeat, last_week
        self._followed: list[tuple[int, int, int, int | None]] = []
        self._listed: dict[int, set[int]] = defaultdict(set)
        self._parts: list[TaskTables] = []

    def follow(self, setting: int, schedule: int, probe: int, example: int | None) -> None:
        """Record a setting from one schedule's worlds and one probe; for flow `example`, its last week bin by bin."""
        self._followed.append((setting, schedule * len(self.flows), probe, example))

    def part(self) -> TaskTables:
        return join_parts(self._parts)

    def __call__(self, log: WeekLog, evaluations: list[Evaluation]) -> None:
        totals = log.chaff.sum(axis=1)
        poisoning = {
            "chaff_rejected": log.flagged_chaff / np.where(totals > 0, totals, 1),
            "chaff_mbps": totals / max(1, len(log.scene.loads)),
            "budget_mbps": log.budgets,
            "over_capacity": log.over_capacity,
            "model_kept": log.model_kept,
        }
        met = np.ones(len(totals), dtype=bool)
        met[list(log.unmet)] = False
        for setting, first, probe, example in self._followed:
            evaluation, place = evaluations[probe], {"setting": setting, "week": log.index}
            worlds = np.arange(first, first + len(self.flows))
            for world in sorted(set(worlds[~met[worlds]].tolist()) - self._listed[setting]):
                self._listed[setting].add(world)
                flow = self.flows[[world - first]]
                self._add("left_out", **place, repeat=self.repeat, flow=flow, reason=log.unmet[world])
            worlds = worlds[met[worlds]]
            if len(worlds):
                metrics = {name: values[worlds] for name, values in (evaluation.metrics | poisoning).items()}
                self._add("flows", **place, repeat=self.repeat, flow=self.flows[worlds - first], **metrics)
                tpr = evaluation.tpr[worlds]
                self._add(
                    "roc", **place, fpr=FPR_GRID, total=tpr.sum(axis=0), squares=np.square(tpr).sum(axis=0), n=len(tpr)
                )
            if example is not None and log.index == self.last_week and met[first + example]:
                self._add_example(log, evaluation, first + example, **place, flow=self.flows[example])

    def _add_example(self, log: WeekLog, evaluation: Evaluation, world: int, **place: Any) -> None:
        direction, peaks = log.scene.routing.directions([place["flow"]])[0], evaluation.peaks[world]
        bins = np.arange(len(log.chaff[world]))
        self._add(
            "example",
            **place,
            bin=bins,
            load_mbps=log.scene.week.loads[:, log.scene.watched_link(place["flow"], direction)],
            chaff_mbps=log.chaff[world],
            score=evaluation.scores[world],
            score_with_dos=np.r_[peaks, np.full(len(bins) - len(peaks), np.nan)],
            score_threshold=evaluation.thresholds[world],
        )

    def _add(self, table: str, **columns: Any) -> None:
        rows = max(np.size(column) for column in columns.values())
        self._parts.append({table: {name: np.full(rows, column) for name, column in columns.items()}})
