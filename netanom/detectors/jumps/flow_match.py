"""`flow-match`: a detector that watches every flow, and learns little that chaff can spoil.

Its constants, with those of `base` and `flow_filters`, were chosen on Abilene's weeks 11 to 16 and on GEANT.
"""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.detectors.jumps.base import MAX_LOOKBACK_BINS, JumpDetector, has_recent_bin, link_jumps, recent_bins
from netanom.detectors.jumps.flow_filters import FlowFilters
from netanom.network.routing import Routing

WINDOW = 12
"""The number of bin-to-bin steps over which a flow's mean step and its rise are measured: an hour of 5-minute bins."""

HISTORY_BINS = WINDOW + 1
"""The bins before its own that a score reads when none is missing."""

MIN_LIMIT = 1 / 3
"""The jump that alarms on a flow that has been perfectly steady, as a share of `min_size`."""

STEPS_IN_LIMIT = 6.0
"""A flow's limit rises by this many of its mean absolute steps, up to `min_size`."""

MAX_BASELINE_LIFT = 0.5
"""How far a recent peak may hold a flow's baseline above its level in the bin before, as a share of `min_size`."""


class _Scores(NamedTuple):
    """For each bin, the highest score of any flow, as a share of `min_size`."""

    jump: Floats
    ramp: Floats


@dataclass(kw_only=True)
class FlowMatch(JumpDetector):
    """Reads every flow's level from the link loads, and flags the bins in which one of them jumps or ramps up.

    PCA falls to chaff because a flow's direction can be pulled into a subspace that is never examined. Here every
    direction is examined, through filters that chaff hardly changes (see `flow_filters`).

    Each flow has two tests:

    - Its *jump* is its level less the highest of the three bins before. The limit for that lies between a third of
      `min_size` and `min_size`. It grows with the flow's mean absolute step in the twelve bins before, so no training
      week can raise it.
    - Its *ramp* is its rise over those twelve bins, less the steepest step. The limit for that is the larger of
      `min_size` and the level that it began from. A ramp counts only while the flow is still climbing.

    The score is the highest ratio of a jump or a ramp to its limit, times `min_size`, which is thus the threshold.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> routing = route(nx.cycle_graph("ABCDE").to_directed())
    >>> flows = np.random.default_rng(0).normal(100, 5, (600, 25))
    >>> flows[550, routing.flow_index["A>C"]] += 200
    >>> loads = flows @ routing.matrix.T
    >>> detector = FlowMatch(min_size=150).fit(loads[:500], routing)
    >>> np.flatnonzero(detector.score(loads) > detector.threshold_).tolist()
    [550]
    >>> routing.flows[detector.identify(loads)[0][550]]
    'A>C'
    """

    memory: ClassVar[int] = HISTORY_BINS + MAX_LOOKBACK_BINS

    def fit(self, loads: Floats, routing: Routing) -> Self:
        super().fit(loads, routing)
        self.filters_ = FlowFilters.learn(loads[present_bins(loads)], routing)
        return self

    def score_with_spike(self, loads: Floats, spike: Floats) -> Floats:
        scores = self._scores(loads, spike)
        return self.threshold_ * np.maximum(scores.jump, scores.ramp)

    def identify(self, loads: Floats) -> tuple[Ints, Floats]:
        """The flow that best explains each bin's jump, or its rise where the ramp scores higher, and its Mbit/s."""
        scores = self._scores(loads, np.zeros(loads.shape[1]))
        history_bins = _filled_history(present_bins(loads))
        window_starts = history_bins[HISTORY_BINS - WINDOW : -WINDOW]
        rises = loads - loads[window_starts]
        is_ramp = scores.ramp > scores.jump
        changes = np.where(is_ramp[:, None], rises, link_jumps(loads))
        # A flow that changed by less than this cannot have caused the score.
        min_share = np.fmin(MIN_LIMIT * np.maximum(scores.jump, scores.ramp), 1)
        return self.filters_.explain(np.nan_to_num(changes), min_share * self.threshold_)

    def _scores(self, loads: Floats, spike: Floats) -> _Scores:
        present = present_bins(loads)
        # For each bin, the share of the `HISTORY_BINS` before it that are missing, or lie before the first bin.
        missing = np.concatenate([np.ones(HISTORY_BINS, dtype=bool), ~present[:-1]])
        missing_share = np.convolve(missing, np.ones(HISTORY_BINS), "valid") / HISTORY_BINS

        # The filters are linear, so the spike can go through them as one more bin.
        history = np.vstack([loads[_filled_history(present)], spike])
        jump = np.zeros(len(loads))
        ramp = np.zeros(len(loads))
        for levels in self.filters_.levels(history / self.threshold_):
            block = _flow_scores(levels=levels[:, :-1], spike=levels[:, -1:], missing_share=missing_share)
            jump = np.maximum(jump, block.jump)
            ramp = np.maximum(ramp, block.ramp)
        # This factor is NaN for a missing bin, 0 for one with nothing to be compared with, and otherwise 1.
        scored = np.where(present, has_recent_bin(present), np.nan)
        return _Scores(jump * scored, ramp * scored)


def _filled_history(present: Bools) -> Ints:
    """The bins to read, with `HISTORY_BINS` more in front, so that every bin has a whole window behind it.

    A missing bin is replaced by the latest one within `MAX_LOOKBACK_BINS`, or else by the next one.
    """
    bins = np.arange(len(present))
    # A running minimum from the end gives, for each bin, the first present bin from there on.
    own_or_last = np.where(present, bins, bins[-1])
    next_present = np.flip(np.minimum.accumulate(np.flip(own_or_last)))
    latest_present = recent_bins(present)[0]
    filled = np.where(~present & has_recent_bin(present), latest_present, next_present)
    padding = np.full(HISTORY_BINS, next_present[0])
    return np.concatenate([padding, filled])


def _flow_scores(levels: Floats, spike: Floats, missing_share: Floats) -> _Scores:
    """The jump and ramp scores of some flows. All levels are shares of `min_size`.

    Args:
        levels: Flows x (`HISTORY_BINS` + bins).
        spike: Flows x 1. It is added to the level of the bin that is scored, and not to the bins before it.
        missing_share: For each bin, the share of its history that was missing. Its limits rise by that much.
    """
    bins = len(missing_share)

    def before(lag: int) -> Floats:
        """Flows x bins: the levels `lag` bins before each scored bin."""
        first = HISTORY_BINS - lag
        return levels[:, first : first + bins]

    current = before(0) + spike
    recent_peak = np.maximum(before(1), np.maximum(before(2), before(3)))
    baseline = np.minimum(recent_peak, before(1) + MAX_BASELINE_LIFT)
    jump = current - baseline

    steps = np.diff(levels[:, :-1])
    mean_step = _over_windows(np.add, np.abs(steps), WINDOW) / WINDOW
    limit = np.minimum(MIN_LIMIT + STEPS_IN_LIMIT * mean_step + missing_share, 1)

    # Without its steepest step, a single jump is no ramp.
    steepest_earlier = _over_windows(np.maximum, steps[:, 1:], WINDOW - 1)
    steepest = np.maximum(steepest_earlier, current - before(1))
    ramp_limit = np.maximum(before(WINDOW), 1)
    ramp = (current - before(WINDOW) - steepest) / ramp_limit
    # The ramp's score is capped by the present jump, kept up for a whole window. It drops once the flow levels off.
    still_climbing = WINDOW * jump
    return _Scores(jump=(jump / limit).max(axis=0), ramp=np.minimum(ramp, still_climbing).max(axis=0))


def _over_windows(combine: np.ufunc, values: Floats, width: int) -> Floats:
    """The sum or the maximum of every `width` consecutive columns. Halving the width saves most of the passes.

    >>> _over_windows(np.add, np.array([[1, 2, 3, 4]]), 3).tolist()
    [[6, 9]]
    """
    if width == 1:
        return values
    if width % 2:
        all_but_last = _over_windows(combine, values[:, :-1], width - 1)
        return combine(all_but_last, values[:, width - 1 :])
    half = width // 2
    halves = _over_windows(combine, values, half)
    return combine(halves[:, :-half], halves[:, half:])
