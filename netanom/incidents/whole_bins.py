"""Runs a detector such as `pca` for `detect`. It scores all links of a bin together, so it only says which bins alarm.

The simulation's `Monitor` does the scoring and retraining, with no attacker. `analysis` then looks in the flagged bins
for the series that rose. A `ModelPeriod` is the bins between two trainings, with the model that scored them.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.core.errors import InputError
from netanom.detectors.base import call_with_times, is_online, memory_of
from netanom.network.routing import Routing
from netanom.simulation.monitor import Monitor
from netanom.simulation.period import ModelPeriod
from netanom.simulation.policy import MIN_KEPT_SHARE, Clock, Policy


@dataclass(frozen=True, eq=False)
class BinScores:
    """What a detector made of some bins. Arrays have an entry for each."""

    scores: Floats
    thresholds: Floats
    periods: list[ModelPeriod]

    @property
    def ratios(self) -> Floats:
        """Each score as a multiple of its threshold, which works for negative thresholds too."""
        return 1 + (self.scores - self.thresholds) / _scale(self.thresholds)

    def thresholds_at(self, ratios: Floats) -> Floats:
        """The scores that have these ratios."""
        return self.thresholds + (ratios - 1) * _scale(self.thresholds)


def _scale(thresholds: Floats) -> Floats:
    """The size of each threshold, or 1 where it is zero or infinite."""
    return np.where(np.isfinite(thresholds) & (thresholds != 0), np.abs(thresholds), 1)


def score_whole_bins(
    loads: Floats, first_bin: int, since: int, policy: Policy, routing: Routing, clock: Clock
) -> BinScores:
    """Score link loads as a simulation would. The bins before the first training are scored by a model of themselves.

    Args:
        loads: Bins x links in Mbit/s. Any cell may be NaN.
        first_bin: The number of their first bin.
        since: The first bin whose score is wanted.
        policy: The detector and its retraining.
        routing: The routing of those links.
        clock: The times of the bins.
    """
    loads = _filled(loads)
    monitor = Monitor(policy, routing, clock, first_bin)
    # The monitor has no model until its first training. So a second monitor learns the bins before that training,
    # and more if too few of them are present, and its model is the one to start with.
    present = np.flatnonzero(present_bins(loads))
    first_training = monitor.next_training - first_bin
    count_before_training = np.searchsorted(present, first_training)
    min_count = max(2, int(MIN_KEPT_SHARE * first_training))
    training_rows = present[: max(min_count, count_before_training)]
    starter = Monitor(policy, routing, clock, first_bin)
    starter.learn(loads[training_rows], times=clock.times(first_bin, len(loads))[training_rows])
    starter.retrain()
    monitor.models = starter.models

    observation = monitor.step(loads)
    wanted = slice(since - first_bin, None)
    periods = [period for period in observation.periods if period.start + period.block.bins > since]
    return BinScores(observation.scores[wanted], observation.thresholds[wanted], periods)


def _filled(loads: Floats) -> Floats:
    """The loads with gaps filled by each series' latest value. A bin in which no series has a value stays NaN."""
    absent = np.isnan(loads)
    missing = absent.all(axis=1)
    if absent[~missing].any():
        loads = pd.DataFrame(loads).ffill().bfill().fillna(0).to_numpy(copy=True)
        loads[missing] = np.nan
    return loads


def in_period(bins: Ints, period: ModelPeriod) -> Bools:
    """Which of these bins a period holds."""
    return (bins >= period.start) & (bins < period.start + period.block.bins)


def identified_flows(period: ModelPeriod, bins: Ints, flow_count: int) -> tuple[Ints, Floats]:
    """What the detector's own `identify` makes of some bins.

    Args:
        period: The period, with the model that scored it.
        bins: Some of its bins, counted from the start of the traffic, in ascending order.
        flow_count: The number of flows in the network.

    Returns:
        For each bin, a flow's index and its change in Mbit/s.
    """
    model = period.models[0]
    block = period.with_earlier_bins
    rows = period.earlier_bins + bins - period.start
    # The detector also gets the earlier bins that it reads: all of them if it is online, or those of its memory.
    given_rows = rows
    if is_online(model):
        model = deepcopy(model)
        given_rows = np.flatnonzero(block.present)
    elif memory_of(model):
        given_rows = np.arange(max(0, rows[0] - memory_of(model)), rows[-1] + 1)
    identify = model.identify  # type: ignore[attr-defined]
    answer = call_with_times(identify, block.loads[given_rows], times=block.times[given_rows])
    # The detector may be a user's, so its answer is checked before the wanted rows are taken from it.
    shapes = [np.shape(part) for part in answer]
    if shapes == [given_rows.shape, given_rows.shape]:
        wanted = np.searchsorted(given_rows, rows)
        flows, sizes = (np.asarray(part)[wanted] for part in answer)
        if np.isin(flows, np.arange(flow_count)).all() and np.isfinite(sizes).all():
            return flows.astype(int), sizes
    raise InputError(
        f"{type(model).__name__}.identify must return two arrays with an entry for each bin: the index of a flow, "
        "and a finite size in Mbit/s. netanom.check_detector says more."
    )
