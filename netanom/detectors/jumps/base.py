"""What the jump detectors share: the bins that a bin is compared with, and the smallest jump worth an alarm.

A *jump* is a rise over the few bins just before. Training gives no baseline here, so chaff has little to poison. A
*spike* is a flood of one bin.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Bools, Floats, Ints, present_bins
from netanom.core.errors import InputError
from netanom.core.units import Rate
from netanom.detectors.batch import Scorer
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

MAX_LOOKBACK_BINS = 6
"""How far back a detector looks for a bin that is not missing. It is half an hour of five-minute bins."""

MIN_SIZE_SHARE = 0.6
"""The default `min_size`, as a share of the typical link load. The paper's flood is about 0.8 of it."""

MAX_LINK_RATIO = 4
"""In the typical link load, no link counts for more than this many times the upper quartile of the busy links."""


@dataclass(kw_only=True)
class JumpDetector(ABC):
    """A detector whose score is a jump in Mbit/s, and whose threshold is `min_size`."""

    min_size: Rate | None = None
    """The smallest jump that always alarms; by default 0.6 of a typical link load."""

    def fit(self, loads: Floats, routing: Routing) -> Self:
        """Set the threshold from training loads (bins x links, in Mbit/s; a missing bin is a row of NaN)."""
        present = present_bins(loads)
        if present.sum() < 2:
            raise InputError(f"A jump detector needs 2 training bins or more, and got {present.sum()}.")
        self.threshold_ = self.min_size or MIN_SIZE_SHARE * typical_link_load(loads[present])
        return self

    def score(self, loads: Floats) -> Floats:
        """Each bin's score in Mbit/s: NaN if the bin is missing, and 0 if it has no recent bin to compare with."""
        return self.score_with_spike(loads, np.zeros(loads.shape[1]))

    @abstractmethod
    def score_with_spike(self, loads: Floats, spike: Floats) -> Floats:
        """The score that each bin would get if it alone carried a spike.

        Args:
            loads: Bins x links, in Mbit/s. A missing bin is a row of NaN.
            spike: What the spike adds to each link, in Mbit/s.

        Returns:
            A score for each bin.
        """

    @staticmethod
    def scorer(models: Sequence["JumpDetector"], batch: TargetBatch) -> Scorer:
        return _SpikeScorer(models, batch)


class _SpikeScorer(Scorer):
    """Tries a flood of one bin at every start in one pass, where `score` alone takes a pass for each bin of memory."""

    def __init__(self, models: Sequence[JumpDetector], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        self._jump_models = models

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) > 1:
            return super().peaks(profile, background)
        added = self.per_bin(background)
        peaks = np.empty(added.shape)
        for target, model in enumerate(self._jump_models):
            loads = self.batch.loads_with(target, added[target])
            direction = self.batch.directions[target]
            peaks[target] = model.score_with_spike(loads, profile[0] * direction)
        return peaks


def typical_link_load(loads: Floats) -> float:
    """The mean of the links' medians, with a cap on each that bounds what chaff on one path can add.

    Args:
        loads: Bins x links, in Mbit/s, with no bin missing.

    >>> typical_link_load(np.array([[100.0, 100.0, 100.0, 100.0, 1e9]]))
    160.0
    """
    medians = np.median(loads, axis=0)
    busy = medians[medians > 0]
    if not len(busy):
        raise InputError(
            "Every link is idle in most of the training bins, so the smallest jump worth an alarm is unknown. "
            'Set detector.min_size, such as "100 Mbit/s".'
        )
    upper_quartile = np.sort(busy)[len(busy) * 3 // 4]
    capped = np.minimum(busy, MAX_LINK_RATIO * upper_quartile)
    return float(capped.sum() / len(medians))


def recent_bins(present: Bools) -> Ints:
    """For each bin, the three latest bins before it that are present and within `MAX_LOOKBACK_BINS`.

    Args:
        present: For each bin, whether it holds traffic.

    Returns:
        3 x bins of indices, the latest first. Where there are fewer than three, the latest stands in for the rest.
        Where there is none, the bin itself does.

    >>> recent_bins(np.array([True, True, False, True, True]))[:, -1].tolist()
    [3, 1, 0]
    """
    bins = np.arange(len(present))
    # The candidates are three placeholders and then the present bins. If n present bins come before a bin, the latest
    # three of them are the candidates n + 2, n + 1 and n.
    out_of_reach = np.full(3, -MAX_LOOKBACK_BINS - 1)
    candidates = np.concatenate([out_of_reach, bins[present]])
    present_before: Ints = np.cumsum(present) - present
    earlier = candidates[[present_before + 2, present_before + 1, present_before]]
    within_reach = bins - earlier <= MAX_LOOKBACK_BINS
    latest = np.where(within_reach[0], earlier[0], bins)
    return np.where(within_reach, earlier, latest)


def link_jumps(loads: Floats) -> Floats:
    """Each load (bins x links) less the median of its `recent_bins`; NaN in missing bins.

    >>> link_jumps(np.array([[5.0], [5.0], [5.0], [9.0], [5.0]])).ravel().tolist()
    [0.0, 0.0, 0.0, 4.0, 0.0]
    """
    first, second, third = loads[recent_bins(present_bins(loads))]
    # Clipping one of three values to the range of the other two gives their median.
    median = np.clip(third, np.minimum(first, second), np.maximum(first, second))
    return loads - median


def has_recent_bin(present: Bools) -> Bools:
    """Which bins have an earlier bin to be compared with."""
    return recent_bins(present)[0] < np.arange(len(present))
