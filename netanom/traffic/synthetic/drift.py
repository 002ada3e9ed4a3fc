"""Synthetic weeks that differ from one another as measured ones do. Any week can still be drawn alone.

Three things change: each series' level wanders over days and weeks, its noise and spikes are stronger in some
weeks than in others, and heavy flows come and go.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats, Ints
from netanom.core.bundled import bundled
from netanom.core.seeds import generator
from netanom.core.units import WEEK_SECONDS
from netanom.network.routing import Routing
from netanom.traffic.synthetic.draw import Parameters, Synthetic
from netanom.traffic.synthetic.model import HARMONICS, Model, waves
from netanom.traffic.synthetic.seeding import gravity

WANDER_DAYS = (0.5, 3.0, 18.0)
"""A level is a sum of smooth random curves, each through independent normal values this many days apart."""
_CAPACITY_SHARE = 0.5
"""A heavy flow takes at most this share of any link on its path."""


@dataclass(frozen=True)
class Drift:
    """How much traffic drifts. No figure has a unit of traffic, so they carry over to any network."""

    wander: list[float]
    """For each of `WANDER_DAYS`, the standard deviation of a series' log level, over its `swing` within a week."""
    noise: float
    """The standard deviation, from week to week, of the log of a series' noise amplitude."""
    spikes: float
    """The same for its rate of spikes."""
    heavy_per_week: float
    """New heavy flows a week, for each mean link load's worth of total traffic."""
    heavy: list[list[float]]
    """The measured heavy flows: hours, size in mean link loads, and noise from bin to bin over size."""

    def to_json(self, about: str) -> str:
        """The figures as text, to three digits."""
        rounded = json.loads(json.dumps(asdict(self)), parse_float=lambda text: float(f"{float(text):.3g}"))
        lines = (f'"{key}": {json.dumps(value)}' for key, value in {"about": about, **rounded}.items())
        return "{\n" + ",\n".join(lines).replace("], ", "],\n") + "\n}\n"

    @classmethod
    def read(cls, path: Path) -> "Drift":
        """The figures that `to_json` wrote."""
        return cls(**{key: value for key, value in json.loads(path.read_text("utf-8")).items() if key != "about"})


def bundled_drift_file() -> Path:
    return bundled("traces") / "abilene-drift.json"


class Drifting(Synthetic):
    """The weeks of `steady` with `drift` added; by default the drift of Abilene in the summer of 2004.

    >>> from netanom.network.topology import NetworkOptions, load_routing
    >>> from netanom.traffic.synthetic.seeding import seeded_trace
    >>> Drifting(seeded_trace(load_routing(NetworkOptions()), 300)).redrawn(0, 0).week(500).loads.shape
    (2016, 54)
    """

    def __init__(self, steady: Synthetic, drift: Drift | None = None) -> None:
        vars(self).update(vars(steady))
        self.drift = drift or Drift.read(bundled_drift_file())
        self.files = (*steady.files, bundled_drift_file())
        self.model, self.swing = split_cycles(steady.model, self.bin_seconds)
        matrix = self.routing.matrix
        if self.kind == "flows":
            self._flow_means = self.mean
        else:
            guess = gravity(self.routing)
            self._flow_means = guess * self.mean[: matrix.shape[0]].mean() / (matrix @ guess).mean()
        self._link_load = float((matrix @ self._flow_means).mean())

    def blocks(self, index: int) -> Iterator[tuple[Ints, Floats]]:
        flows, rates = self.heavy_flows(index)
        count = len(self.mean)
        onto = sparse.eye_array(count, format="csc") if self.kind == "flows" else self.routing.matrix
        shares = onto[:, flows].tocsr()
        shares.resize((count, len(flows)))
        touched = np.diff(shares.indptr) > 0
        for series, block in super().blocks(index):
            if (hit := touched[series]).any():
                block[hit] += shares[series[hit]] @ rates
            yield series, block

    def heavy_flows(self, index: int) -> tuple[Ints, Floats]:
        """The heavy flows of week `index`: the flow that each adds to, and its Mbit/s as heavy flows x bins."""
        measured, bins = np.reshape(self.drift.heavy, (-1, 3)), self.bins_per_week
        total = self._flow_means.sum()
        earlier = math.ceil(measured[:, 0].max(initial=0) * 3600 / WEEK_SECONDS)
        noise = generator(self.seed, "heavy noise", self.repeat, index)
        flows, rates = [], []
        for began in range(index - earlier, index + 1):
            rng = generator(self.seed, "heavy flows", self.repeat, began + earlier)
            count = rng.poisson(self.drift.heavy_per_week * total / self._link_load)
            chosen = rng.choice(len(self._flow_means), count, p=self._flow_means / total)
            starts = (began - index + rng.random(count)) * bins
            for flow, start, (hours, size, rough) in zip(chosen, starts, rng.choice(measured, count), strict=True):
                edges = np.clip(np.arange(bins + 1), start, start + hours * 3600 / self.bin_seconds)
                if edges[-1] > edges[0]:
                    rate = size * self._link_load * noise.gamma(rough**-2, rough**2, bins)
                    flows.append(flow)
                    rates.append(np.diff(edges) * np.minimum(rate, _most_for(flow, self.routing)))
        return np.array(flows, dtype=int), np.reshape(rates, (-1, bins))

    def _parameters(self, index: int) -> tuple[Floats, Callable[[Ints], Parameters]]:
        model, drift = self.model, self.drift
        curves, knots = self._wander(index)
        normal = generator(self.seed, "burstiness", self.repeat, index).standard_normal((2, len(self.mean)))
        louder = np.exp(drift.noise * normal[0] - drift.noise**2)  # Keeps the mean variance.
        oftener = np.exp(drift.spikes * normal[1] - drift.spikes**2 / 2)  # Keeps the mean rate.
        variance = (model.noise**2).sum(axis=1) + model.loadings**2 @ (model.common**2).sum(axis=1)

        def of(series: Ints) -> Parameters:
            like, factor = self.like[series], louder[series, None]
            added = variance[like] * (louder[series] ** 2 - 1) + self.swing[like] ** 2 * np.square(drift.wander).sum()
            level, wander = model.level[like] - added / 2, self.swing[like, None] * knots[series]
            weights = np.column_stack([level, model.cycles[like], factor * model.loadings[like], wander])
            spikes = model.spikes[like]
            spikes[:, 0] *= oftener[series]
            return Parameters(weights, factor * model.noise[like], spikes)

        return curves, of

    def _wander(self, index: int) -> tuple[Floats, Floats]:
        """Week `index` of every series' log level for a swing of 1: knots x bins, and weights as series x knots."""
        days = 7 * (index + np.arange(self.bins_per_week) / self.bins_per_week)
        offsets = generator(self.seed, "wander", self.repeat).random(len(WANDER_DAYS))
        links = 0 if self.kind == "flows" else len(self.routing.links)
        count = len(self.mean) + (len(self._flow_means) if links else 0)
        curves, values = [], []
        for scale, (spacing, size) in enumerate(zip(WANDER_DAYS, self.drift.wander, strict=True)):
            for knot, curve in knot_curves(days / spacing + offsets[scale]).items():
                curves.append(size * curve)
                values.append(generator(self.seed, "wander", self.repeat, scale, knot).standard_normal(count, "f"))
        knots = np.transpose(values)
        if links:  # Links wander together as far as they share flows.
            mix = self.routing.matrix @ sparse.diags_array(self._flow_means)
            knots[:links] = mix @ knots[len(self.mean) :] / np.sqrt(mix.power(2).sum(axis=1) + 1e-300)[:, None]
        return np.array(curves), knots


def knot_curves(positions: Floats) -> dict[int, Floats]:
    """The weight of each whole-numbered knot at rising `positions`. At any position their squares add up to 1."""
    knots = range(int(positions[0]), int(positions[-1]) + 2)
    return {knot: np.sin(np.pi / 2 * np.maximum(1 - np.abs(positions - knot), 0)) for knot in knots}


def split_cycles(model: Model, bin_seconds: float) -> tuple[Model, Floats]:
    """The model with only the cycles that come back, and each series' *swing*: the standard deviation of the rest.

    A steady model repeats every rise and fall of the one measured week. What comes back in measured traffic is
    the day, and the weekly shape that most series share.
    """
    weekly = np.repeat(np.array(HARMONICS) % 7 != 0, 2)
    own = model.cycles[:, weekly]
    shape = np.median(own[model.mean >= np.median(model.mean[model.mean > 0])], axis=0, keepdims=True)
    cycles = model.cycles.copy()
    cycles[:, weekly] = own @ np.linalg.pinv(shape) @ shape
    swing = np.sqrt(((model.cycles - cycles) ** 2).sum(axis=1) / 2)
    before, after = (np.exp(each @ waves(bin_seconds)).mean(axis=1) for each in (model.cycles, cycles))
    return replace(model, cycles=cycles, level=model.level + np.log(before / after)), swing


def _most_for(flow: int, routing: Routing) -> float:
    """The largest rate of a heavy flow, in Mbit/s; infinite where no capacity is known."""
    path = slice(*routing.matrix.indptr[flow : flow + 2])
    room = routing.capacity[routing.matrix.indices[path]] / routing.matrix.data[path]
    return _CAPACITY_SHARE * np.nanmin(room, initial=np.inf)
