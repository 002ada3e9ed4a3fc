"""Each link's usual load by time of day."""

from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Floats

HOURS = 24


@dataclass(frozen=True, eq=False)
class DailyBaseline:
    """For each full hour, each link's median over the three hours around it; in between, a straight line.

    >>> times = np.arange(0, 2 * 86400, 300.0)
    >>> loads = np.where(times % 86400 < 43200, 10.0, 50.0)[:, None]
    >>> DailyBaseline.learn(loads, times).at(np.array([6, 18]) * 3600.0).ravel().tolist()
    [10.0, 50.0]
    """

    hourly: Floats
    """24 x links, in Mbit/s."""

    @classmethod
    def learn(cls, loads: Floats, times: Floats | None) -> "DailyBaseline":
        """From bins x links, none missing, and each bin's start in seconds. Without times the baseline is flat."""
        if times is None:
            return cls(np.tile(quantiles(loads.T, 0.5), (HOURS, 1)))
        nearest = np.floor(np.asarray(times) / 3600 + 0.5).astype(int) % HOURS
        by_link, hours = np.ascontiguousarray(loads.T, dtype=np.float32), np.arange(HOURS)  # It sorts thrice as fast.
        near = (nearest - hours[:, None] + 1) % HOURS <= 2
        known = np.flatnonzero(near.any(axis=1))
        medians = np.array([quantiles(by_link.compress(near[hour], axis=1), 0.5) for hour in known], dtype=float)
        if len(known) < HOURS:
            weights = np.array([np.interp(hours, known, one, period=HOURS) for one in np.eye(len(known))])
            medians = weights.T @ medians
        return cls(medians)

    def at(self, times: Floats | None) -> Floats:
        """Bins x links. Without times, one row: the mean over the day."""
        if times is None:
            return self.hourly.mean(axis=0, keepdims=True)
        hours, past = np.divmod(np.asarray(times) / 3600, 1)
        bins, weights = np.arange(len(hours)), np.zeros((len(hours), HOURS))
        weights[bins, hours.astype(int) % HOURS], weights[bins, (hours.astype(int) + 1) % HOURS] = 1 - past, past
        return weights @ self.hourly


def silent_below(lowest: Floats, levels: Floats) -> Floats:
    """The load under which each link is silent: a twentieth of its usual lowest, or 0 if that is next to idle.

    >>> silent_below(np.array([40.0, 1.0]), levels=np.array([100.0, 100.0])).tolist()
    [2.0, 0.0]
    """
    return np.where(lowest > np.abs(levels) / 50, lowest / 20, 0)


def quantiles(rows: Floats, level: float) -> Floats:
    """`np.quantile` along each row. Sorting is several times quicker, as it uses vector instructions.

    >>> quantiles(np.array([[4.0, 1.0, 2.0]]), 0.75).tolist()
    [3.0]
    """
    ordered = np.array(rows, order="C")
    ordered.sort()
    below, part = divmod(level * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(below)], ordered[:, min(int(below) + 1, ordered.shape[1] - 1)]
    return low + part * (high - low)
