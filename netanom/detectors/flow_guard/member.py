"""What `flow-guard` learns from one part of its training window. Each part gives one member of its committee.

At a margin z, a target's reading may rise over its baseline by z plus an allowance, and its vote is the least z that
lets it pass. The allowance lets a bursty flow burst. It is a multiple of a mean, so chaff buys no more of it by
coming in rare, large pulses. It counts in full only at middling margins. A calm week needs a low margin and no
allowance; a week in which new flows burst needs a high one, to which old allowances would only add.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.detectors.filters.baseline import DailyBaseline, quantiles
from netanom.detectors.filters.flow_filters import inverse, link_noise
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
"""A link's unit is its median distance from its baseline plus this share of its load. The network's is their mean."""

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
    units: Floats
    dark_below: Floats
    """A twentieth of the load's 1st percentile."""

    @classmethod
    def of(cls, loads: Floats, times: Floats | None) -> "LinkHistory":
        """From links x bins, none missing."""
        dark_below = np.maximum(quantiles(loads.astype(np.float32), 0.01), 0) / 20
        if times is not None and times[-1] - times[0] > 3 * 86400:
            firsts = np.flatnonzero(np.diff(times // MEAN_SECONDS, prepend=-np.inf))
            counts = np.diff(firsts, append=len(times))
            loads, times = np.add.reduceat(loads, firsts, axis=1) / counts, np.add.reduceat(times, firsts) / counts
        baseline = DailyBaseline.learn(loads.T, times)
        residuals = (loads - baseline.at(times).T).astype(np.float32, order="C")
        levels = baseline.hourly.mean(axis=0)
        units = quantiles(np.abs(residuals), 0.5) + LEVEL_SHARE * levels
        return cls(baseline.hourly.T.copy(), residuals, units, dark_below)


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
    """Each target's allowance as its own part gave it, before `replacing` limited it."""

    @classmethod
    def learn(cls, history: LinkHistory, targets: Targets, allowance: float, in_mbps: bool) -> "Member":
        """`allowance` multiplies each mean excess. Votes are margins: in Mbit/s if `in_mbps`, else in default ones."""
        from netanom.detectors.flow_guard.kernels import moments

        unit = float(history.units.mean() or np.abs(history.residuals).mean() or 1)
        units: Floats | float = unit
        precision: Floats
        if targets.separate:
            own = np.maximum(history.units, np.abs(history.residuals).mean(axis=1) / 2)
            own = np.where(own > 0, own, unit / 1000)
            precision, units = (unit / own) ** 2, np.maximum(targets.matrix.T @ own, own.min())
            gains = targets.matrix.power(2).T @ precision
        else:
            precision, gains = _filters(history, targets)
        whitened = whiten(precision.astype(np.float32), history.residuals)

        rules = np.empty((len(gains), 6))
        # A target of which the links see only a part counts for that part, or their noise would be magnified.
        rules[:, 0] = weights = targets.seen / np.where(gains > 0, gains, np.inf)
        most = LARGEST_EXCESS * (float(np.max(units)) if targets.separate else unit)
        rules[:, 1] = allowance * moments(targets.columns, weights, whitened, most)[1]
        # Unrelated series always keep their allowances.
        rules[:, 2:4] = (-1e30, 1e30) if targets.separate else (OPENS_AT * unit, FADES_AT * unit)
        rules[:, 4] = rules[:, 1] + FALL_ROOM * units
        rules[:, 5] = 1 if in_mbps else 1 / (DEFAULT_MARGIN * units)
        baseline = DailyBaseline(history.hourly.T.copy())
        return cls(baseline, precision, gains, rules, history.dark_below.copy(), rules[:, 1].copy())

    def replacing(self, oldest: "Member", targets: Targets) -> "Member":
        """This member, held to the one that it replaces, so that chaff has to be in both their parts to sway its vote.

        No allowance is above the earlier one. A return to the earlier baseline is no fall.
        """
        rules = self.rules.copy()
        rules[:, 1] = np.minimum(self.learnt, oldest.learnt)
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


def _filters(history: LinkHistory, targets: Targets) -> tuple[Floats, Floats]:
    """P and each target's gain, as in `flow_filters`, but for the distance from the baseline and with a common drift.

    Groups have no variance of their own.
    """
    from netanom.detectors.filters.kernels import along_flows, first_variances, link_scatter
    from netanom.detectors.flow_guard.kernels import moments

    residuals, (starts, links, shares) = history.residuals, targets.columns
    flows = starts[: len(targets.routing.flows) + 1], links[: starts[len(targets.routing.flows)]], shares
    of_links = np.einsum("lt,lt->l", residuals, residuals).astype(float) / residuals.shape[1]
    typical, noise = link_noise(of_links, LINK_NOISE)
    noise = np.minimum(noise, LARGEST_VARIANCE)
    drift = history.hourly.mean(axis=1) * (COMMON_DRIFT / np.sqrt(typical))
    common = np.outer(drift, drift * (LARGEST_VARIANCE / max(drift @ drift, LARGEST_VARIANCE)))
    variances = first_variances(*flows, of_links / typical + noise)
    for done in range(ROUNDS + 1):
        precision = inverse(link_scatter(*flows, np.minimum(variances, LARGEST_VARIANCE), noise) + common)
        if done < ROUNDS:
            gains = along_flows(*flows, precision)
            weights = 1 / np.sqrt(typical * np.where(gains > 0, gains, np.inf))
            passed = moments(flows, weights, precision.astype(np.float32) @ residuals, 0.0)[0]
            variances = np.minimum(variances, LARGEST_VARIANCE) * passed
    return precision, along_flows(*targets.columns, precision)
