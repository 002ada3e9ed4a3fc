"""Synthetic weeks, drawn a block of series at a time so that bins x flows is never held whole.

A *series* is a flow or a link, and `model.py` gives the formula that is drawn here. Its logarithm is a weighted sum of
*curves* that all series share (a constant, the waves of the cycles, and the common noises), plus a noise of its own.
Spikes are added afterwards. Flows are then routed into link loads, block by block.
"""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.seeds import generator
from netanom.core.units import DAY_SECONDS, WEEK_SECONDS
from netanom.network.routing import Routing
from netanom.traffic.deviation import largest_deviation
from netanom.traffic.synthetic.model import MEMORY_SECONDS, Model, bin_correlations, waves
from netanom.traffic.trace import Trace, Week, cannot_reroute_link_loads

MAX_LOADS = 250_000_000
"""The most that bins x links may come to in one week. Kdl, with 754 nodes, has 7 million at five minutes."""

_BLOCK_SERIES = 256
"""Series are drawn this many at a time, so that a large network never has all its flows in memory."""

_MIN_CORRELATION = 1e-12
"""A smaller correlation counts as 0, because arithmetic on subnormal numbers is slow."""


class WeekParameters(NamedTuple):
    """What some series are drawn from in one week, with a row for each."""

    weights: Floats
    """The weight of each curve that all series share: a constant, the waves, the common noises, and any others."""
    noise: Floats
    """The standard deviation of the series' own noise, for each of `MEMORY_SECONDS`."""
    spikes: Floats
    """The fields of a `SpikeLaw`."""


class DrawnWeek(NamedTuple):
    """One week of some series."""

    series: Ints
    """Their indices."""
    values: Floats
    """Series x bins, in Mbit/s."""


class Synthetic(Trace):
    """Endless weeks of a model. Each week depends on the seed, the repeat and its index alone.

    Args:
        model: The parameters.
        routing: The network.
        bin_seconds: The length of a bin.
        kind: Whether the model describes flows or link loads.
        mean: Each series' mean in Mbit/s. By default the series are the model's own.
        model_rows: For each series, the row of the model that it behaves like.
    """

    def __init__(
        self,
        model: Model,
        routing: Routing,
        bin_seconds: float,
        kind: Literal["flows", "links"] = "flows",
        mean: Floats | None = None,
        model_rows: Ints | None = None,
    ) -> None:
        loads_per_week = WEEK_SECONDS / bin_seconds * len(routing.links)
        if bin_seconds > DAY_SECONDS or loads_per_week > MAX_LOADS:
            raise InputError(
                f"Synthetic weeks cannot have bins of {bin_seconds:g} s: the limits are a day for a bin and "
                f'{MAX_LOADS:,} link loads for a week. Set traffic.bin to another length, such as "5min".'
            )
        self.model = model
        self.routing = routing
        self.bin_seconds = bin_seconds
        self.kind = kind
        self.mean = model.mean if mean is None else mean
        self.model_rows = np.arange(len(model.mean)) if model_rows is None else model_rows
        self.seed = 0
        self.repeat = 0

    def redrawn(self, seed: int, repeat: int) -> "Synthetic":
        other = copy.copy(self)
        other.seed = seed
        other.repeat = repeat
        return other

    def week(self, index: int, routing: Routing | None = None) -> Week:
        if self.kind == "flows":
            return self._week_of_flows(index, routing or self.routing)
        if routing is not None:
            raise cannot_reroute_link_loads()
        loads = self.values(index)
        return Week(loads, largest_deviation(loads))

    def values(self, index: int) -> Floats:
        """Week `index` whole, in Mbit/s: bins x flows, or bins x links for a model of link loads."""
        values = np.empty((len(self.mean), self.bins_per_week), np.float32)
        for block in self.blocks(index):
            values[block.series] = block.values
        if self.kind == "flows":
            return values.T
        # The series after the links are the spikes of flows, which add to every link of their paths.
        link_count = len(self.routing.links)
        spiking_flows = [self.routing.flow_index[name] for name in self.model.names[link_count:]]
        spike_loads = self.routing.matrix[:, spiking_flows] @ values[link_count:]
        loads = values[:link_count] + spike_loads
        return np.ascontiguousarray(loads.T, dtype=float)

    def blocks(self, index: int) -> Iterator[DrawnWeek]:
        """Week `index`, some series at a time."""
        return self._draw(index, self._steady_parameters, extra_curves=np.empty((0, self.bins_per_week)))

    def _steady_parameters(self, series: Ints) -> WeekParameters:
        model = self.model
        rows = self.model_rows[series]
        weights = np.column_stack([model.level[rows], model.cycles[rows], model.loadings[rows]])
        return WeekParameters(weights, model.noise[rows], model.spikes[rows])

    def _draw(
        self, index: int, parameters_of: Callable[[Ints], WeekParameters], extra_curves: Floats
    ) -> Iterator[DrawnWeek]:
        """Work out the formula in `model`, in single precision.

        Args:
            index: The week, from 0.
            parameters_of: Gives the week's parameters for the series with some indices.
            extra_curves: Curves x bins: further shared curves, by which `drift.py` makes the levels wander.
        """
        from netanom.traffic.synthetic.kernels import add_noise, add_spikes

        bins = self.bins_per_week
        keys, first_states = self._keys_and_states(index)
        # A week's noise ends in the states with which the next week's begins.
        _, last_states = self._keys_and_states(index + 1)
        correlations = self._correlations_with_last_bin()
        bits = np.empty(bins, np.uint64)

        def add_noise_of(rows: Ints, sigmas: Floats, block: Floats) -> None:
            states = (first_states[rows], last_states[rows])
            add_noise(block, keys[rows], sigmas.astype(np.float32), *states, correlations, _normal_table(), bits)

        common = np.zeros((len(self.model.common), bins), np.float32)
        common_rows = np.arange(len(self.mean), len(keys))
        add_noise_of(common_rows, self.model.common, common)
        curves = np.vstack([np.ones(bins), waves(self.bin_seconds), common, extra_curves], dtype=np.float32)
        for series in self._series_in_blocks():
            parameters = parameters_of(series)
            values = parameters.weights.astype(np.float32) @ curves
            add_noise_of(series, parameters.noise, values)
            np.exp(values, out=values)
            add_spikes(values, keys[series], parameters.spikes, float(self.bin_seconds))
            values *= self.mean[series, None].astype(np.float32)
            yield DrawnWeek(series, values)

    def _correlations_with_last_bin(self) -> Floats:
        """AR(1) processes x bins: each process's correlation between that bin and the last of the week."""
        per_bin = bin_correlations(self.bin_seconds)[1:]  # The first is that of the white noise.
        bins_to_end = np.arange(self.bins_per_week)[::-1]
        correlations = per_bin[:, None] ** bins_to_end
        return np.where(correlations < _MIN_CORRELATION, 0, correlations).astype(np.float32)

    def _keys_and_states(self, index: int) -> tuple[Ints, Floats]:
        """For each series and then each common noise: its stream's key, and its AR(1) states as the week begins."""
        rng = generator(self.seed, "traffic", self.repeat, index)
        count = len(self.mean) + len(self.model.common)
        keys = rng.integers(2**64, size=count, dtype=np.uint64)
        processes = len(MEMORY_SECONDS) - 1  # White noise has no state.
        states = rng.standard_normal((count, processes), dtype=np.float32)
        return keys, states

    def _series_in_blocks(self) -> list[Ints]:
        """A block for each destination, where flows are forwarded hop by hop; otherwise any few series at a time."""
        series = np.arange(len(self.mean))
        if self.kind == "flows" and self.routing.forwarding is not None:
            # Flows are numbered source * nodes + destination.
            nodes = math.isqrt(len(series))
            return [series[destination::nodes].copy() for destination in range(nodes)]
        return np.split(series, range(_BLOCK_SERIES, len(series), _BLOCK_SERIES))

    def _week_of_flows(self, index: int, routing: Routing) -> Week:
        """Draw week `index` of the flows, and add each block of them to the link loads under `routing`."""
        loads = np.zeros((len(routing.links), self.bins_per_week))
        deviation = np.zeros(self.bins_per_week)
        flow_means = np.empty(len(self.mean))
        forwarding = routing.forwarding if self.routing.forwarding else None
        for flows, values in self.blocks(index):
            flow_means[flows] = values.mean(axis=1)
            traffic = values.astype(float)
            deviation = np.maximum(deviation, largest_deviation(traffic.T))
            if forwarding is None:
                _add_shares(traffic, flows, np.arange(len(flows)), routing.matrix, loads)
                continue
            # Each flow hands its traffic on to shorter flows of the same block, and then loads its first hop alone.
            longest_first = np.argsort(-forwarding.distance[flows], kind="stable")
            _add_shares(traffic, flows, longest_first, forwarding.entering, loads)
            # A flow's row in this block is its source, which is its number divided by the number of nodes.
            _add_shares(traffic, flows, longest_first, forwarding.handover, traffic, stride=len(flows))
            _add_shares(traffic, flows, longest_first, forwarding.crossing, loads)
        return Week(np.ascontiguousarray(loads.T), deviation, flow_means)


def _add_shares(
    traffic: Floats, flows: Ints, order: Ints, table: sparse.csr_array | sparse.csc_array, out: Floats, stride: int = 1
) -> None:
    """Call the kernel of that name with a sparse table that is compressed by flow."""
    from netanom.traffic.synthetic.kernels import add_shares

    add_shares(traffic, flows, order, table.indptr, table.indices, table.data, stride, out)


@cache
def _normal_table() -> Floats:
    """Evenly spaced quantiles of the normal distribution, scaled to a variance of exactly 1."""
    from netanom.traffic.synthetic.kernels import NORMAL_TABLE_SIZE

    normal = NormalDist()
    quantiles = np.array([normal.inv_cdf((step + 0.5) / NORMAL_TABLE_SIZE) for step in range(NORMAL_TABLE_SIZE)])
    return (quantiles / quantiles.std()).astype(np.float32)
