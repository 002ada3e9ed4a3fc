"""What `flow-guard` learns from one part of its training window. Each part gives one member of its committee.

Margins count in units. A target's unit is the usual unrest of its quietest link, and at most that of a typical link.

At a margin z, a target's reading may rise over its baseline by z plus an allowance, and its vote is the least z that
lets it pass. The allowance lets a bursty flow burst. It is a multiple of a mean, so chaff buys no more of it by
coming in rare, large pulses. It counts in full only at middling margins. A calm week needs a low margin and no
allowance; a week in which new flows burst needs a high one, to which old allowances would only add.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.detectors.filters.baseline import DailyBaseline, quantiles, silent_below
from netanom.detectors.filters.flow_filters import columns_of, link_noise
from netanom.detectors.flow_guard.targets import Targets

OPENS_AT, OPENING_SLOPE = 0.6, 30.0
"""No allowance is more than this slope times the margin's excess over this many units."""

FADES_AT, FADING_SLOPE = 4.0, 0.75
"""Every allowance shrinks by this slope times the margin's excess over this many units."""

FALL_ROOM = 4.0
"""The further units that a fall is given. Chaff that stops looks like a fall, and must not use up the alarms."""

DEFAULT_MARGIN = 2.0
"""The margin, in units, that scores 1."""

LEVEL_SHARE = 0.05
"""A link's unrest is its usual distance from its baseline, plus this share of its load."""

SMALLEST_UNIT = 0.1
"""As a share of the largest. It bounds how far a small link that comes to life can push up a calibrated threshold."""

LARGEST_EXCESS = 200.0
"""In units. No bin adds more to a mean excess, so that a counter's glitch does not."""

LINK_NOISE = 0.01
"""Each link's own noise, as a share of the median link's variance."""

COMMON_DRIFT = 0.1
"""The share by which all loads are expected to rise and fall together, as they do at weekends."""

LARGEST_VARIANCE = 1000.0
"""As a multiple of the median link's. It keeps training well within single precision."""

ROUNDS = 2
"""Updates of the flows' variances."""

MEAN_SECONDS = 1800
"""Training of over three days is averaged over this time, which keeps every mean and saves most of the work."""


class LinkHistory(NamedTuple):
    """All that training needs of each link. Every array has a row for each link, and no row depends on another."""

    hourly: Floats
    """The baseline at each full hour."""
    residuals: Floats
    """The loads less the baseline."""
    median_unrest: Floats
    """From the median distance, which neither bursts nor a glitch sway."""
    mean_unrest: Floats
    """From the mean distance, which is high on a link that bursts."""
    dark_below: Floats
    """From the load's 1st percentile."""

    @classmethod
    def of(cls, loads: Floats, times: Floats | None) -> "LinkHistory":
        """From links x bins, none missing."""
        lowest = quantiles(loads.astype(np.float32), 0.01)
        if times is not None and times[-1] - times[0] > 3 * 86400:
            firsts = np.flatnonzero(np.diff(times // MEAN_SECONDS, prepend=-np.inf))
            counts = np.diff(firsts, append=len(times))
            loads, times = np.add.reduceat(loads, firsts, axis=1) / counts, np.add.reduceat(times, firsts) / counts
        baseline = DailyBaseline.learn(loads.T, times)
        residuals = (loads - baseline.at(times).T).astype(np.float32, order="C")
        distances, least = np.abs(residuals), LEVEL_SHARE * np.abs(baseline.hourly).mean(axis=0)
        unrest = quantiles(distances, 0.5) + least, distances.mean(axis=1) + least
        return cls(baseline.hourly.T.copy(), residuals, *unrest, silent_below(lowest, baseline.at(None)[0]))


@dataclass(frozen=True, eq=False)
class Member:
    """A baseline, a filter for each target, and the limits of its reading."""

    baseline: DailyBaseline
    precision: Floats
    """The filters' P; where targets are separate, its diagonal."""
    gains: Floats
    """Each target's a'Pa."""
    rules: Floats
    """Targets x 6: the weight of the reading; in Mbit/s the allowance, the margins at which that opens and fades, and
    the room for a fall; and the vote for a margin of 1 Mbit/s."""
    dark_below: Floats
    learnt: Floats
    """The rules as its own part gave them, before `replacing` limited them."""

    @classmethod
    def learn(cls, history: LinkHistory, targets: Targets, allowance: float, min_size: float | None) -> "Member":
        """`allowance` multiplies mean excesses. A vote is in Mbit/s with `min_size`, else in default margins."""
        from netanom.detectors.flow_guard.kernels import least_along, mean_excess

        typical = float(history.median_unrest.mean() or history.mean_unrest.mean() or 1)
        precision: Floats
        if targets.separate:
            own = np.maximum(history.median_unrest, history.mean_unrest / 2)
            own = np.where(own > 0, own, typical / 1000)
            precision, units = (typical / own) ** 2, np.maximum(targets.matrix.T @ own, own.min())
            gains = targets.matrix.power(2).T @ precision
        else:
            precision, gains = _filters(history, targets, min_size or 0)
            least = typical if min_size else SMALLEST_UNIT * typical
            units = np.clip(least_along(targets.columns, history.mean_unrest), least, typical)
        whitened = whiten(precision.astype(np.float32), history.residuals)

        rules = np.empty((len(gains), 6))
        # A target of which the links see only a part counts for that part, or their noise would be magnified.
        rules[:, 0] = weights = targets.seen / np.where(gains > 0, gains, np.inf)
        most = LARGEST_EXCESS * max(typical, units.max())
        rules[:, 1] = allowance * mean_excess(targets.columns, weights, whitened, most)
        # Unrelated series always keep their allowances.
        rules[:, 2:4] = (-1e30, 1e30) if targets.separate else units[:, None] * (OPENS_AT, FADES_AT)
        rules[:, 4] = rules[:, 1] + FALL_ROOM * (units if targets.separate else typical)
        rules[:, 5] = 1 if min_size else 1 / (DEFAULT_MARGIN * units)
        return cls(DailyBaseline(history.hourly.T.copy()), precision, gains, rules, history.dark_below.copy(), rules)

    def replacing(self, oldest: "Member", targets: Targets) -> "Member":
        """This member, held to the one that it replaces, so that chaff has to be in both their parts to sway its vote.

        No allowance is above the earlier one, nor in a network any unit. A return to the earlier baseline is no fall.
        """
        rules = self.learnt.copy()
        rules[:, 1:4] = np.minimum(rules[:, 1:4], oldest.learnt[:, 1:4])
        if not targets.separate:
            rules[:, 5] = np.maximum(rules[:, 5], oldest.learnt[:, 5])
        risen = targets.matrix.T @ whiten(self.precision, (self.baseline.hourly - oldest.baseline.hourly).T)
        rules[:, 4] += rules[:, 0] * risen.max(axis=1, initial=0)
        return replace(self, rules=rules)

    def limits(self, score: float) -> Floats:
        """2 x targets: the highest and the lowest reading, in Mbit/s, whose vote is no higher than `score`."""
        _, allowance, opens, fades, fall, scale = self.rules.T
        margin = score / scale
        allowance = np.minimum(
            allowance - FADING_SLOPE * np.maximum(margin - fades, 0), OPENING_SLOPE * (margin - opens)
        )
        return np.array([margin + np.maximum(allowance, 0), -margin - fall])

    def __deepcopy__(self, memo: dict[int, object]) -> "Member":
        return self


class Residuals:
    """Some bins' loads less a baseline, as links x bins. A change of baseline redoes only the links that differ."""

    def __init__(self, loads: Floats, times: Floats | None) -> None:
        self._loads, self._flat = np.ascontiguousarray(loads.T, dtype=float), times is None
        hours, self._past = np.divmod(np.zeros(len(loads)) if times is None else np.asarray(times) / 3600, 1)
        self._hours: Ints = hours.astype(np.int64) % 24
        self._hourly = np.full((24, loads.shape[1]), np.nan)
        self._values = np.empty(self._loads.shape)

    def whiten(self, member: Member, out: Floats) -> None:
        """out = P times the residuals from this member's baseline."""
        from netanom.detectors.flow_guard.kernels import subtract_baseline

        hourly = np.tile(member.baseline.at(None), (24, 1)) if self._flat else member.baseline.hourly
        rows, self._hourly = np.flatnonzero((hourly != self._hourly).any(axis=0)), hourly
        subtract_baseline(self._loads, hourly, self._hours, self._past, rows, self._values)
        whiten(member.precision, self._values, out)


def whiten(precision: Floats, residuals: Floats, out: Floats | None = None) -> Floats:
    if precision.ndim == 1:
        return np.multiply(precision[:, None], residuals, out=out)
    return np.matmul(precision, residuals, out=out)


def _filters(history: LinkHistory, targets: Targets, min_size: float) -> tuple[Floats, Floats]:
    """P and each target's gain, as in `flow_filters`, but for the distance from the baseline and with a common drift.

    Groups have no variance of their own. A group's filter leans on its quietest flows, and magnifies what they send. So
    that a small burst does not pass for `min_size`, a fifth of that counts as noise on every link.
    """
    from netanom.detectors.filters.kernels import CHOLESKY, along_flows, fit_precision

    residuals = history.residuals.astype(float)
    scatter = residuals @ residuals.T / residuals.shape[1]
    typical, noise = link_noise(np.diag(scatter), LINK_NOISE)
    noise = np.minimum(noise + (min_size / 5) ** 2 / typical, LARGEST_VARIANCE)
    drift = history.hourly.mean(axis=1) * (COMMON_DRIFT / np.sqrt(typical))
    drift *= np.sqrt(LARGEST_VARIANCE / max(drift @ drift, LARGEST_VARIANCE))
    flows = columns_of(targets.routing)
    precision, _ = fit_precision(*CHOLESKY, flows, scatter / typical, noise, drift, ROUNDS, LARGEST_VARIANCE)
    return precision, along_flows(*targets.columns, precision)
