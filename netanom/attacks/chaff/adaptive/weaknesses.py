"""A pattern of chaff for each known weakness of detectors. The search of `adaptive` starts from these.

Each was the best of them against some built-in detector, in tests on Abilene's weeks 15 to 18. `pattern.py` defines
*priority*, *duty* and *top up*.

The *components* are the leading principal components of the link loads. They span the *normal subspace*, which is the
traffic that PCA takes as normal, and the *residual* is the part of a bin's loads that lies outside it.
"""

from dataclasses import replace

import numpy as np

from netanom.attacks.base import DetectorView
from netanom.attacks.chaff.adaptive.pattern import Pattern
from netanom.core.arrays import Floats
from netanom.core.units import DAY_SECONDS, HOUR_SECONDS

_COMPONENTS = 4
"""The size of the normal subspace that the attacker assumes, which is the paper's."""
_CLIPPED_SHARE = 0.03
"""The share of the bins that are scaled down before that subspace is found, so that no spike becomes a component."""
_PERCENTILE_DUTY = 0.052
"""Chaff in just over 5% of the training bins moves a 95th percentile."""
_PEAK_HOUR_DUTY = 0.07
"""About 100 minutes of each day, which covers a whole hour of a daily profile."""
_MAJORITY_DUTY = 0.52
"""A median gives way at just over half of its bins."""
_EXTRA_MAJORITY_DUTY = 0.3
"""Where some weeks of the window are clean, it takes more: this much, times their share of the window."""
_ORDINARY_DUTY = 1 / 3
"""The duty of the pattern that hides in the bins that the components explain best."""
_UNEXPLAINED_DUTY = 1 / 4
"""The duty of the sparser pattern that follows what the components miss."""
_ORDINARY_WEIGHT = 0.1
"""How much an ordinary bin is preferred for the tallest bursts, where the room in a bin has the weight 1."""
_PULSE_INTERVALS = (2, 4)
"""The bins from one pulse to the next, for each pattern of pulses."""
_ROUNDING_SHARE = 1e-9
"""Variation under this share of a series' scale is rounding error."""
_COMPARED_DECIMALS = 9
"""Distances are compared to this many decimals, so that rounding errors decide no order."""
_TIE_BREAK_WEIGHT = 1e-6
"""The size of the random noise that makes equal priorities differ."""
_DAY_HOURS = 24


class Weaknesses:
    """What one week's traffic offers an attacker, as priorities: series with a value for each bin.

    Args:
        view: The week and the target.
        rng: Breaks ties between bins.

    Attributes:
        load: The load along the target, in Mbit/s.
        excess: The same, less its mean at that hour of the day.
        components: Priorities that follow each principal component. Such chaff tilts it towards the target.
        unexplained: A priority that follows the load along the target that the components miss. Such chaff makes
            the target a component.
        ordinary: A priority for the bins that the components explain best. They have room under the threshold, and a
            robust detector trusts them.
    """

    def __init__(self, view: DetectorView, rng: np.random.Generator) -> None:
        self.view = view
        self._tie_breaks = rng.random(view.bins)
        self._hours = view.times % DAY_SECONDS / HOUR_SECONDS
        # Link loads times this vector give the rate on the target that would best explain them (least squares).
        along_target = view.direction / (view.direction @ view.direction)

        self.load = view.loads @ along_target
        hour = self._hours.astype(int)
        hourly_totals = np.bincount(hour, weights=self.load)
        bins_in_hour = np.bincount(hour)
        hourly_means = hourly_totals / np.maximum(bins_in_hour, 1)
        self.excess = self.load - hourly_means[hour]
        self._peak_hour = np.argmax(hourly_means) + 0.5  # The middle of that hour.

        # The attacker's own PCA of the week. `eigh` sorts upwards, so the leading components are its last columns.
        centred = _without_spikes(view.loads - view.loads.mean(axis=0))
        centred -= centred.mean(axis=0)
        components = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -_COMPONENTS:]
        projections = centred @ components
        residuals = centred - projections @ components.T
        self.components = [self.priority_of_load(series) for series in projections.T]
        self.unexplained = self.priority_of_load(residuals @ along_target)
        rounding_error = _ROUNDING_SHARE * view.mean_link_load**2
        squared_residuals = np.maximum(np.square(residuals).sum(axis=1), rounding_error)
        self.ordinary = self.priority(-np.log(squared_residuals))

    def patterns(self, cap: Floats) -> list[Pattern]:
        """The patterns, in an order that lets a short search meet each kind. `cap` is the most that each bin takes."""
        share = self.view.poisoned_share
        majority = _MAJORITY_DUTY + _EXTRA_MAJORITY_DUTY * (1 - share)
        highest_load = self.priority_of_load(self.load)
        # The distance goes round the clock: 23:00 is two hours from a peak at 01:00.
        half_day = _DAY_HOURS // 2
        hours_from_peak = np.abs((self._hours - self._peak_hour + half_day) % _DAY_HOURS - half_day)
        # Variance grows most with the tallest bursts, and those need the bins with the most room.
        most_room = self.priority(self.priority(cap) + _ORDINARY_WEIGHT * self.ordinary)
        tallest = Pattern(most_room, duty=0)  # With no duty, each bin in turn is filled to its cap.
        patterns = [tallest]
        if self.view.flows > 1:
            patterns.append(replace(tallest, shares=self._taking_turns(tallest.priority)))
        patterns += [
            Pattern(self.unexplained, majority),
            # Topping up the highest loads is the cheapest way to lift a median or a percentile.
            Pattern(highest_load, majority, top_up=self.load),
            Pattern(highest_load, min(_PERCENTILE_DUTY / share, 1), top_up=self.load),
            Pattern(self.priority(-hours_from_peak), min(_PEAK_HOUR_DUTY / share, 1)),
            # Filling the troughs teaches a mean that is too high and a spread that is too low, so clean bins alarm.
            Pattern(highest_load, 1, top_up=self.load),
        ]
        if self.view.reads_earlier_bins:
            # Pulses throw a running baseline, and make a running median jump.
            bins = np.arange(self.view.bins)
            for interval in _PULSE_INTERVALS:
                bins_since_pulse = bins % interval
                patterns.append(Pattern(self.priority(-bins_since_pulse), duty=1 / interval))
            return patterns
        return [
            *patterns,
            Pattern(self.priority_of_load(self.excess), majority, top_up=self.excess),
            Pattern(self.ordinary, _ORDINARY_DUTY),
            Pattern(self.unexplained, _UNEXPLAINED_DUTY),
        ]

    def _taking_turns(self, priority: Floats) -> Floats:
        """Flows x bins: shares by which the bins go in turn to the whole group and to a few of its flows alone.

        Each such direction can take over a component, which pushes normal traffic out and so raises the threshold.
        """
        view = self.view
        assert view.flow_directions is not None
        distances = np.linalg.norm(view.flow_directions - view.direction, axis=1).round(_COMPARED_DECIMALS)
        least_like_group = np.argsort(-distances, kind="stable")[: _COMPONENTS - 1]
        whole_group = np.full(view.flows, 1 / view.flows)
        single_flows = np.eye(view.flows)[least_like_group]
        turns = np.vstack([whole_group, single_flows])
        highest_first = np.argsort(-priority)
        rank_of_bin = np.argsort(highest_first)
        return turns[rank_of_bin % len(turns)].T

    def random_priority(self, rng: np.random.Generator) -> Floats:
        """One of the priorities, or its opposite."""
        priorities = [self.priority_of_load(self.load), self.unexplained, self.ordinary, *self.components]
        chosen = priorities[rng.integers(len(priorities))]
        sign = rng.choice([-1, 1])
        return sign * chosen

    def priority(self, series: np.ndarray) -> Floats:
        """Make any series a priority: standardise it, so that priorities can be added, and break its ties."""
        deviation = series.std()
        if deviation <= _ROUNDING_SHARE * np.abs(series).max():
            return self._tie_breaks
        return (series - series.mean()) / deviation + _TIE_BREAK_WEIGHT * self._tie_breaks

    def priority_of_load(self, series: Floats) -> Floats:
        """The same for a series in Mbit/s, which may be nothing but rounding error."""
        if series.std() <= _ROUNDING_SHARE * self.view.mean_link_load:
            return self._tie_breaks
        return self.priority(series)


def _without_spikes(centred: Floats) -> Floats:
    """The centred loads (bins x links), with the few longest rows scaled down to the length of the next longest."""
    lengths = np.linalg.norm(centred, axis=1)
    limit = np.quantile(lengths, 1 - _CLIPPED_SHARE)
    factors = np.divide(limit, lengths, out=np.ones(len(lengths)), where=lengths > limit)
    return centred * factors[:, None]
