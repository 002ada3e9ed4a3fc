"""Runs a detector such as `pca` for `detect`. It scores all links of a bin together, so it only says which bins alarm.

The simulation's `Monitor` does the scoring and retraining, with no attacker. `analysis` then looks in the flagged bins
for the series that rose. A `ModelPeriod` is the bins between two trainings, with the model that scored them.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints, present_bins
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
    least = max(2, int(MIN_KEPT_SHARE * first_training))
    learnt = present[: max(least, np.searchsorted(present, first_training))]
    starter = Monitor(policy, routing, clock, first_bin)
    starter.learn(loads[learnt], times=clock.times(first_bin, len(loads))[learnt])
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
    given = rows
    if is_online(model):
        model = deepcopy(model)
        given = np.flatnonzero(block.present)
    elif memory_of(model):
        given = np.arange(max(0, rows[0] - memory_of(model)), rows[-1] + 1)
    answer = call_with_times(model.identify, block.loads[given], times=block.times[given])  # type: ignore[attr-defined]
    # The detector may be a user's, so its answer is checked before the wanted rows are taken from it.
    if [np.shape(part) for part in answer] == [given.shape] * 2:
        flows, sizes = (np.asarray(part)[np.searchsorted(given, rows)] for part in answer)
        if np.isin(flows, np.arange(flow_count)).all() and np.isfinite(sizes).all():
            return flows.astype(int), sizes
    raise InputError(
        f"{type(model).__name__}.identify must return two arrays with an entry for each bin: the index of a flow, "
        "and a finite size in Mbit/s. netanom.check_detector says more."
    )
