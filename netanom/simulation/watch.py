"""The operator's loop: measured loads are scored by the model of the week before, with no attacker about."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.core.errors import InputError
from netanom.detectors.base import Detector, memory_of
from netanom.detectors.batch import fit_kept, score_present
from netanom.detectors.causality import check_causality
from netanom.detectors.filters.flow_filters import Filters
from netanom.detectors.jumps.innovations import link_levels, training_bins
from netanom.network.routing import Routing
from netanom.simulation.policy import LEAST_KEPT, Policy


@dataclass(frozen=True, eq=False)
class ModelPeriod:
    """The bins that one model guards, and those that it learnt from."""

    model: Detector
    bins: slice
    training: slice


@dataclass(frozen=True, eq=False)
class Watch:
    """Arrays have one entry for each bin. Scores are NaN in missing bins; flows and sizes hold only for alarms."""

    shifts: list[ModelPeriod]
    scores: Floats
    thresholds: Floats
    flows: Ints
    sizes: Floats

    @property
    def flagged(self) -> Bools:
        return self.scores > self.thresholds


def watch(loads: Floats, routing: Routing, policy: Policy, progress: Callable[[int, int], None]) -> Watch:
    """Score every bin. The first window is scored by its own model; one with too few bins leaves the old in place."""
    count, present = len(loads), present_bins(loads)
    least = max(1, min(int(LEAST_KEPT * policy.window), present.sum()))
    seen = Watch([], np.full(count, np.nan), np.full(count, np.nan), np.zeros(count, dtype=int), np.zeros(count))
    kept = present.copy()
    training = slice(0, max(policy.window, int(np.flatnonzero(present)[least - 1]) + 1))
    model = fit_kept(policy.detector, loads[training], kept[training], routing)
    check_causality(model, loads[training])
    for start in range(0, count, policy.every):
        bins = slice(start, min(start + policy.every, count))
        if not present[bins].any():
            continue
        if start > training.stop and kept[start - policy.window : start].sum() >= least:
            training = slice(start - policy.window, start)
            model = fit_kept(policy.detector, loads[training], kept[training], routing)
        shift, earlier = ModelPeriod(model, bins, training), min(start, memory_of(model))
        seen.shifts.append(shift)
        seen.scores[bins] = score_present(model, loads[start - earlier : bins.stop])[earlier:]
        seen.thresholds[bins] = model.threshold_
        flagged = seen.scores[bins] > model.threshold_
        if len(alarms := start + np.flatnonzero(flagged)):
            name = _own_account if hasattr(model, "identify") else _general_account
            seen.flows[alarms], seen.sizes[alarms] = name(shift, loads, alarms, routing)
        if policy.reject_flagged:
            kept[alarms] = False
        progress(bins.stop, count)
    return seen


def _own_account(shift: ModelPeriod, loads: Floats, alarms: Ints, routing: Routing) -> tuple[Ints, Floats]:
    model, memory = shift.model, memory_of(shift.model)
    first = max(0, alarms[0] - memory)
    given, wanted = (loads[first : alarms[-1] + 1], alarms - first) if memory else (loads[alarms], slice(None))
    answer = [np.asarray(part) for part in model.identify(given)]  # type: ignore[attr-defined]
    if [part.shape for part in answer] == [(len(given),)] * 2:
        flows, sizes = (part[wanted] for part in answer)
        if np.isin(flows, np.arange(len(routing.flows))).all() and np.isfinite(sizes).all():
            return flows, sizes
    raise InputError(
        f"{type(model).__name__}.identify must return two arrays with an entry for each bin: the index of a flow, "
        "and a finite size in Mbit/s. netanom.check_detector says more."
    )


def _general_account(shift: ModelPeriod, loads: Floats, alarms: Ints, routing: Routing) -> tuple[Ints, Floats]:
    """For a detector that names no flow: flow-match's filters, on the change since the last three calm bins."""
    training = training_bins(loads[shift.training])
    first = max(0, shift.bins.start - 3)
    calm = np.setdiff1d(first + np.flatnonzero(~np.isnan(loads[first : shift.bins.stop, 0])), alarms)
    earlier = np.searchsorted(calm, alarms)
    usual = np.tile(link_levels(training), (len(alarms), 1))
    known = earlier > 0
    usual[known] = np.median(loads[calm[np.maximum(earlier[known] - np.array([[1], [2], [3]]), 0)]], axis=0)
    changes = loads[alarms] - usual
    return Filters.learn(np.diff(training, axis=0), routing).explain(changes, np.abs(changes).max(axis=1) / 4)
