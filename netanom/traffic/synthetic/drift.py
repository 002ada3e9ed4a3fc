"""Synthetic weeks that differ from one another as measured ones do. Any week can still be drawn alone.

Three things change: each series' level wanders over days and weeks, its noise and spikes are stronger in some weeks
than in others, and heavy flows come and go.

A *series* is a flow or a link, and a *steady* model is that of `model.py`, whose weeks are all alike. A series' *level*
is the constant in its logarithm. Its *swing* is the size of the slow changes in its measured week that are no recurring
cycle, and it wanders in proportion to that. A *heavy flow* is a spell of hours or more far above a flow's usual rate.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats, Ints
from netanom.core.bundled import bundled
from netanom.core.seeds import generator
from netanom.core.units import HOUR_SECONDS, WEEK_SECONDS
from netanom.traffic.synthetic.draw import DrawnWeek, Synthetic, WeekParameters
from netanom.traffic.synthetic.model import IS_DAILY_WAVE, TINY, Model, SpikeLaw, rounded_json, waves
from netanom.traffic.synthetic.seeding import gravity

WANDER_DAYS = (0.5, 3.0, 18.0)
"""A level is a sum of smooth random curves, each through independent normal values (knots) this many days apart.

The spacings are a factor of six apart, and cover the lags that `fit_drift` measures.
"""

_MAX_CAPACITY_SHARE = 0.5
"""A heavy flow takes at most this share of any link on its path. It is a round number."""


class HeavyFlow(NamedTuple):
    """A measured spell in which one flow ran far above its usual rate."""

    hours: float
    size: float
    """Its mean extra rate, in mean link loads."""
    roughness: float
    """The standard deviation of its noise from bin to bin, as a share of its size."""


@dataclass(frozen=True)
class Drift:
    """How much traffic drifts. No figure has a unit of traffic, so they carry over to any network."""

    wander: list[float]
    """For each of `WANDER_DAYS`, the standard deviation of a series' log level, over its swing (see `split_cycles`)."""
    noise: float
    """The standard deviation, from week to week, of the log of a series' noise amplitude."""
    spikes: float
    """The same for its rate of spikes."""
    heavy_per_week: float
    """New heavy flows a week, for each mean link load's worth of total traffic."""
    heavy: list[HeavyFlow]
    """The measured heavy flows, which synthetic ones copy."""

    def to_json(self, about: str) -> str:
        """The figures as text, to three digits, with a note `about` where they came from."""
        return rounded_json({"about": about, **asdict(self)}, digits=3)

    @classmethod
    def read(cls, path: Path) -> "Drift":
        """The figures that `to_json` wrote."""
        stored = json.loads(path.read_text("utf-8"))
        del stored["about"]
        stored["heavy"] = [HeavyFlow(*row) for row in stored["heavy"]]
        return cls(**stored)


def bundled_drift_file() -> Path:
    return bundled("traces") / "abilene-drift.json"


class _WeekDrift(NamedTuple):
    """One week's random changes, with a row for each series."""

    knots: Floats
    """The weight of each wandering curve, for a swing of 1."""
    noise_factors: Floats
    spike_factors: Floats


class Drifting(Synthetic):
    """The weeks of `steady` with `drift` added. By default that is the drift of Abilene in the summer of 2004.

    >>> from netanom.network.topology import NetworkOptions, load_routing
    >>> from netanom.traffic.synthetic.seeding import seeded_trace
    >>> Drifting(seeded_trace(load_routing(NetworkOptions()), 300)).redrawn(0, 0).week(500).loads.shape
    (2016, 54)
    """

    def __init__(self, steady: Synthetic, drift: Drift | None = None) -> None:
        # It starts with all the attributes of the steady trace, its seed included.
        vars(self).update(vars(steady))
        self.drift = drift or Drift.read(bundled_drift_file())
        self.files = (*steady.files, bundled_drift_file())
        self.model, self.swing = split_cycles(steady.model, self.bin_seconds)
        self._noise_variance = self.model.noise_variance

        matrix = self.routing.matrix
        self._flow_means = self.mean
        if self.kind == "links":
            # Heavy flows and wandering need flows, so guess some that give the same mean link load.
            guess = gravity(self.routing)
            link_means = self.mean[: len(self.routing.links)]
            self._flow_means = guess * link_means.mean() / (matrix @ guess).mean()
        self._mean_link_load = float((matrix @ self._flow_means).mean())

    def blocks(self, index: int) -> Iterator[DrawnWeek]:
        curves, knots = self._wander(index)
        # Both factors are log-normal, and keep the mean variance of the noise and the mean rate of spikes.
        rng = generator(self.seed, "burstiness", self.repeat, index)
        noise_factors = np.exp(self.drift.noise * rng.standard_normal(len(self.mean)) - self.drift.noise**2)
        spike_factors = np.exp(self.drift.spikes * rng.standard_normal(len(self.mean)) - self.drift.spikes**2 / 2)
        parameters_of = partial(self._drifted_parameters, _WeekDrift(knots, noise_factors, spike_factors))

        flows, rates = self.heavy_flows(index)
        shares = self._shares_in_series(flows)
        carries_heavy_flow = np.diff(shares.indptr) > 0  # The rows of the sparse matrix that are not empty.
        for block in self._draw(index, parameters_of, curves):
            is_carrier = carries_heavy_flow[block.series]
            if is_carrier.any():
                carriers = block.series[is_carrier]
                block.values[is_carrier] += shares[carriers] @ rates
            yield block

    def heavy_flows(self, index: int) -> tuple[Ints, Floats]:
        """The heavy flows of week `index`, those that began in earlier weeks included.

        Returns:
            The index of the flow that each adds to, and their Mbit/s as heavy flows x bins.
        """
        bins = self.bins_per_week
        measured = [HeavyFlow(*row) for row in self.drift.heavy]
        longest_hours = max((heavy.hours for heavy in measured), default=0)
        weeks_back = math.ceil(longest_hours * HOUR_SECONDS / WEEK_SECONDS)
        total_rate = self._flow_means.sum()
        noise_rng = generator(self.seed, "heavy noise", self.repeat, index)
        bin_edges = np.arange(bins + 1)
        flows = []
        rates = []
        # The heavy flows that begin in a week come from that week's own generator, so later weeks can draw them again.
        for first_week in range(index - weeks_back, index + 1):
            stream = first_week + weeks_back  # Never negative, although `first_week` may be before week 0.
            rng = generator(self.seed, "heavy flows", self.repeat, stream)
            count = rng.poisson(self.drift.heavy_per_week * total_rate / self._mean_link_load)
            chosen = rng.choice(len(self._flow_means), count, p=self._flow_means / total_rate)
            starts = (first_week - index + rng.random(count)) * bins
            originals = rng.choice(len(measured), count)
            for flow, start, original in zip(chosen, starts, originals, strict=True):
                heavy = measured[original]
                end = start + heavy.hours * HOUR_SECONDS / self.bin_seconds
                covered = np.diff(np.clip(bin_edges, start, end))  # The share of each bin that it lasts for.
                if covered.any():
                    # This gamma distribution has the mean 1 and the standard deviation `roughness`.
                    variation = noise_rng.gamma(heavy.roughness**-2, heavy.roughness**2, bins)
                    rate = heavy.size * self._mean_link_load * variation
                    flows.append(flow)
                    rates.append(covered * np.minimum(rate, self._largest_heavy_rate(flow)))
        return np.array(flows, dtype=int), np.reshape(rates, (-1, bins))

    def _largest_heavy_rate(self, flow: int) -> float:
        """In Mbit/s. It is infinite where no capacity is known."""
        shares = self.routing.directions([flow])[0]
        on_path = shares > 0
        rates_that_fill_links = self.routing.capacity[on_path] / shares[on_path]
        return _MAX_CAPACITY_SHARE * np.nanmin(rates_that_fill_links, initial=np.inf)

    def _shares_in_series(self, flows: Ints) -> sparse.csr_array:
        """Series x these flows: the share of each flow that each series carries."""
        if self.kind == "flows":
            return sparse.eye_array(len(self.mean), format="csc")[:, flows].tocsr()
        shares = self.routing.matrix[:, flows].tocsr()
        shares.resize((len(self.mean), len(flows)))  # The series after the links hold only spikes, and carry none.
        return shares

    def _drifted_parameters(self, week: _WeekDrift, series: Ints) -> WeekParameters:
        """The steady parameters of some series, with this week's wandering and its strength of noise and spikes."""
        model = self.model
        rows = self.model_rows[series]
        noise_factors = week.noise_factors[series, None]
        swings = self.swing[rows, None]
        # More variance in the logarithm would raise the mean, so the level falls by half of it.
        added_variance = self._noise_variance[rows, None] * (noise_factors**2 - 1)
        added_variance += swings**2 * np.square(self.drift.wander).sum()
        level = model.level[rows, None] - added_variance / 2
        loadings = noise_factors * model.loadings[rows]
        weights = np.hstack([level, model.cycles[rows], loadings, swings * week.knots[series]])
        spikes = model.spikes[rows]
        spikes[:, SpikeLaw._fields.index("per_week")] *= week.spike_factors[series]
        return WeekParameters(weights, noise_factors * model.noise[rows], spikes)

    def _wander(self, index: int) -> tuple[Floats, Floats]:
        """How the series' log levels wander in week `index`, for a swing of 1.

        Returns:
            A curve for each knot, as knots x bins, and each series' value at each knot, as series x knots. Their
            product is the wandering.
        """
        days = 7 * (index + np.arange(self.bins_per_week) / self.bins_per_week)
        offsets = generator(self.seed, "wander", self.repeat).random(len(WANDER_DAYS))
        count = len(self.mean)
        if self.kind == "links":
            count += len(self._flow_means)
        curves = []
        values = []
        for scale, spacing in enumerate(WANDER_DAYS):
            for knot, curve in knot_curves(days / spacing + offsets[scale]).items():
                curves.append(self.drift.wander[scale] * curve)
                rng = generator(self.seed, "wander", self.repeat, scale, knot)
                values.append(rng.standard_normal(count, dtype=np.float32))
        knots = np.transpose(values)
        if self.kind == "links":
            # Links wander together as far as they share flows, so their knots are mixed from those of the flows.
            flow_knots = knots[len(self.mean) :]
            mix = self.routing.matrix @ sparse.diags_array(self._flow_means)
            norms = np.sqrt(mix.power(2).sum(axis=1) + TINY)  # Dividing by these keeps the variance at 1.
            knots[: len(self.routing.links)] = mix @ flow_knots / norms[:, None]
        return np.array(curves), knots


def knot_curves(positions: Floats) -> dict[int, Floats]:
    """The weight of each whole-numbered knot at some rising positions.

    At any position the squares of the weights add up to 1, so a curve has the same variance between knots as on them.
    """
    knots = range(int(positions[0]), int(positions[-1]) + 2)
    weights = {}
    for knot in knots:
        nearness = np.maximum(1 - np.abs(positions - knot), 0)  # 1 on the knot, and 0 from the next knots on.
        weights[knot] = np.sin(np.pi / 2 * nearness)
    return weights


def split_cycles(model: Model, bin_seconds: float) -> tuple[Model, Floats]:
    """Separate the cycles that come back from those that were peculiar to the measured week.

    A steady model repeats every rise and fall of that one week. What comes back in measured traffic is the day, and
    the weekly shape that most series share.

    Returns:
        The model with only the cycles that come back, and each series' *swing*: the standard deviation of the rest.
    """
    weekly = model.cycles[:, ~IS_DAILY_WAVE]
    median_size = np.median(model.mean[model.mean > 0])
    larger_half = model.mean >= median_size
    shared_shape = np.median(weekly[larger_half], axis=0, keepdims=True)
    cycles = model.cycles.copy()
    # Each series keeps the multiple of the shared shape that fits its own weekly waves best.
    cycles[:, ~IS_DAILY_WAVE] = weekly @ np.linalg.pinv(shared_shape) @ shared_shape
    # A wave of weight w has the variance w^2 / 2.
    swing = np.sqrt(((model.cycles - cycles) ** 2).sum(axis=1) / 2)

    # The level is corrected so that each series keeps its mean.
    mean_before = np.exp(model.cycles @ waves(bin_seconds)).mean(axis=1)
    mean_after = np.exp(cycles @ waves(bin_seconds)).mean(axis=1)
    level = model.level + np.log(mean_before / mean_after)
    return replace(model, cycles=cycles, level=level), swing
