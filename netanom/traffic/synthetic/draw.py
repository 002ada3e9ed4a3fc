"""Synthetic weeks, drawn a block of series at a time so that bins x flows is never held whole."""

import copy
from collections.abc import Callable, Iterator
from functools import cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.core.units import WEEK_SECONDS
from netanom.network.routing import Forwarding, Routing
from netanom.traffic.deviation import SMOOTHING
from netanom.traffic.synthetic.model import MEMORY_SECONDS, Model, persistence, waves
from netanom.traffic.trace import Trace, Week

MAX_LOADS = 250_000_000
"""The most that bins x links may come to in one week. Kdl at five minutes has 7 million."""
_BLOCK = 256


class Parameters(NamedTuple):
    """What some series are drawn from in one week, a row for each."""

    weights: Floats
    """Of the constant, the cycles, the common noises, and then any further curves."""
    noise: Floats
    spikes: Floats


class Synthetic(Trace):
    """Endless weeks of a model. Each week depends on the seed, the repeat and its index alone.

    Series `i` has the mean `mean[i]` and the behaviour of the model's row
    `like[i]`. By default these are the model's own series.
    """

    def __init__(
        self,
        model: Model,
        routing: Routing,
        bin_seconds: float,
        kind: Literal["flows", "links"] = "flows",
        mean: Floats | None = None,
        like: Ints | None = None,
    ) -> None:
        self.model, self.routing, self.bin_seconds, self.kind = model, routing, bin_seconds, kind
        self.mean = model.mean if mean is None else mean
        self.like = np.arange(len(model.mean)) if like is None else like
        self.seed, self.repeat = 0, 0
        if bin_seconds > 86400 or WEEK_SECONDS / bin_seconds * len(routing.links) > MAX_LOADS:
            raise InputError(
                f"Synthetic weeks cannot have bins of {bin_seconds:g} s: the limits are a day for a bin and "
                f'{MAX_LOADS:,} link loads for a week. Set traffic.bin to another length, such as "5min".'
            )

    def redrawn(self, seed: int, repeat: int) -> "Synthetic":
        other = copy.copy(self)
        other.seed, other.repeat = seed, repeat
        return other

    def week(self, index: int, routing: Routing | None = None) -> Week:
        from netanom.traffic.synthetic.kernels import raise_deviation

        if self.kind == "links" and routing is not None:
            raise InputError(
                "Link loads do not tell where traffic goes when a link fails. "
                "Give the traffic as flows, or remove network.events."
            )
        loads = np.zeros((len((routing or self.routing).links), self.bins_per_week))
        deviation, means = np.zeros(self.bins_per_week, np.float32), np.empty(len(self.mean))
        matrix = (routing or self.routing).matrix if self.kind == "flows" else self._links_and_paths()
        hops = (routing or self.routing).forwarding if self._by_destination else None
        for series, block in self.blocks(index):
            _send(block, series, hops or matrix, loads)
            if self.kind == "flows":
                raise_deviation(block, SMOOTHING, deviation)
                means[series] = block.mean(axis=1)
        if self.kind == "links":
            raise_deviation(loads.astype(np.float32), SMOOTHING, deviation)
        return Week(np.ascontiguousarray(loads.T), deviation.astype(float), means if self.kind == "flows" else None)

    def values(self, index: int) -> Floats:
        """Week `index` whole, as bins x flows; as bins x links, if the model knows links only."""
        if self.kind == "links":
            return self.week(index).loads
        values = np.empty((len(self.mean), self.bins_per_week), np.float32)
        for series, block in self.blocks(index):
            values[series] = block
        return values.T

    def blocks(self, index: int) -> Iterator[tuple[Ints, Floats]]:
        """Week `index` in pieces: some series' indices, and their values as series x bins."""
        from netanom.traffic.synthetic.kernels import add_noise, add_spikes

        model, bins, single = self.model, self.bins_per_week, np.float32
        (keys, first), (_, last) = self._draws(index), self._draws(index + 1)
        fade = persistence(self.bin_seconds)[1:, None] ** np.arange(bins)[::-1]
        fade = np.where(fade < 1e-12, 0, fade).astype(single)  # Subnormal numbers are slow.
        common, rows = np.zeros((len(model.common), bins), single), slice(len(self.mean), None)
        add_noise(common, keys[rows], model.common.astype(single), first[rows], last[rows], fade, _normals())
        curves, parameters_of = self._parameters(index)
        shared = np.vstack([np.ones(bins), waves(self.bin_seconds), common, curves], dtype=single)
        mean = self.mean.astype(single)
        for series in self._groups():
            weights, noise, spikes = parameters_of(series)
            block = weights.astype(single) @ shared
            add_noise(block, keys[series], noise.astype(single), first[series], last[series], fade, _normals())
            np.exp(block, out=block)
            add_spikes(block, keys[series], spikes, float(self.bin_seconds))
            block *= mean[series, None]
            yield series, block

    def _parameters(self, index: int) -> tuple[Floats, Callable[[Ints], Parameters]]:
        """Week `index`'s further curves (curves x bins), and a function from series to their parameters."""
        model = self.model
        rows = np.column_stack([model.level, model.cycles, model.loadings]), model.noise, model.spikes
        return np.empty((0, self.bins_per_week)), lambda series: Parameters(*(each[self.like[series]] for each in rows))

    def _draws(self, index: int) -> tuple[Ints, Floats]:
        """For each series and each common noise: its stream's key, and its state as week `index` starts."""
        rng = generator(self.seed, "traffic", self.repeat, index)
        count = len(self.mean) + len(self.model.common)
        keys = rng.integers(2**64, size=count, dtype=np.uint64)
        return keys, rng.standard_normal((count, len(MEMORY_SECONDS) - 1), dtype=np.float32)

    @property
    def _by_destination(self) -> bool:
        return self.kind == "flows" and self.routing.forwarding is not None

    def _groups(self) -> list[Ints]:
        """The flows to each destination, since they hand traffic to one another; else any few series."""
        series = np.arange(len(self.mean))
        if self._by_destination:
            return list(series.reshape(round(len(series) ** 0.5), -1).T.copy())
        return np.split(series, range(_BLOCK, len(series), _BLOCK))

    def _links_and_paths(self) -> sparse.csc_array:
        """Links x series, for a model of link loads."""
        links = len(self.routing.links)
        flows = [self.routing.flow_index[name] for name in self.model.names[links:]]
        return sparse.hstack([sparse.eye_array(links), self.routing.matrix[:, flows]], format="csc")


def _send(block: Floats, flows: Ints, paths: Forwarding | sparse.csc_array, loads: Floats) -> None:
    """Add a block of flows to the loads (links x bins) of the links that they cross."""
    from netanom.traffic.synthetic.kernels import spread

    carried = block.astype(float)
    if not isinstance(paths, Forwarding):
        spread(carried, flows, np.arange(len(flows)), _table(paths), 1, loads)
        return
    farthest_first = np.argsort(-paths.distance[flows], kind="stable")
    spread(carried, flows, farthest_first, _table(paths.entering), 1, loads)
    spread(carried, flows, farthest_first, _table(paths.handover), len(flows), carried)
    spread(carried, flows, farthest_first, _table(paths.crossing), 1, loads)


def _table(matrix: sparse.csr_array | sparse.csc_array) -> tuple[Ints, Ints, Floats]:
    return matrix.indptr, matrix.indices, matrix.data


@cache
def _normals() -> Floats:
    from netanom.traffic.synthetic.kernels import NORMALS

    law = NormalDist()
    quantiles = np.array([law.inv_cdf((step + 0.5) / NORMALS) for step in range(NORMALS)])
    return (quantiles / quantiles.std()).astype(np.float32)
