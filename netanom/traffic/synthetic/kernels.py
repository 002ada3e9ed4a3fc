"""The inner loops of a synthetic week. Each works on a block of series x bins.

Each series draws from a stream of its own, whose n-th number follows from the series' key and n alone. The stream is
SplitMix64 (Steele, Lea and Flood, OOPSLA 2014), which is several times quicker here than a NumPy generator.

`draw.py` calls these loops, which numba compiles. A *series* is a flow or a link, and `model.py` describes its noise
and its spikes. A series' *key* is the 64-bit seed of its stream.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel

NORMAL_TABLE_SIZE = 2**12
"""One 64-bit number picks five values, by 12 bits each, from a table of this many normal quantiles."""

_INDEX_MASK = NORMAL_TABLE_SIZE - 1
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@kernel
def _random_bits(key: np.uint64, position: int) -> np.uint64:
    """The 64 random bits at this position of the key's stream."""
    bits = key + np.uint64(position) * _GOLDEN_GAMMA
    bits = (bits ^ (bits >> 30)) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> 27)) * _SECOND_MULTIPLIER
    return bits ^ (bits >> 31)


@kernel
def _uniform(key: np.uint64, position: int) -> float:
    """A number strictly between 0 and 1."""
    return ((_random_bits(key, position) >> 12) + 0.5) * 2.0**-52


@kernel
def add_noise(
    block: Floats,
    keys: Ints,
    sigmas: Floats,
    first_states: Floats,
    last_states: Floats,
    correlations: Floats,
    normals: Floats,
    bits: Ints,
) -> None:
    """Add white noise and four AR(1) processes to each series. They are spelt out so that they stay in registers.

    Each process first runs freely from its first state, so it ends some way off its given last state. That gap is then
    added to each bin, times the bin's correlation with the last one. The result is an exact draw given both ends (a
    Gaussian bridge). So the noise joins up from week to week, although each week is drawn alone.

    Args:
        block: Series x bins.
        keys: Each series' key.
        sigmas: Series x 5: the standard deviations of the white noise and of the processes.
        first_states: Series x 4: the processes just before the first bin, in standard deviations.
        last_states: The same in the last bin.
        correlations: 4 x bins: each process's correlation between that bin and the last.
        normals: The table of normal quantiles.
        bits: Room for a random number for each bin.
    """
    bins = block.shape[1]
    one = np.float32(1)
    # Each process steps as state = phi * state + shock * (a normal draw). `phi` is its correlation from one bin to
    # the next, and `shock` is sized to hold its variance steady.
    phi_1, phi_2, phi_3, phi_4 = correlations[:, -2]
    for row in range(len(block)):
        values = block[row]
        key = keys[row]
        for t in range(bins):
            bits[t] = _random_bits(key, t)

        sigma = sigmas[row]
        white = sigma[0]
        shock_1 = sigma[1] * np.sqrt(one - phi_1 * phi_1)
        shock_2 = sigma[2] * np.sqrt(one - phi_2 * phi_2)
        shock_3 = sigma[3] * np.sqrt(one - phi_3 * phi_3)
        shock_4 = sigma[4] * np.sqrt(one - phi_4 * phi_4)
        state_1 = sigma[1] * first_states[row, 0]
        state_2 = sigma[2] * first_states[row, 1]
        state_3 = sigma[3] * first_states[row, 2]
        state_4 = sigma[4] * first_states[row, 3]
        for t in range(bins):
            draw = bits[t]  # Five fields of 12 bits each pick a normal value.
            state_1 = phi_1 * state_1 + shock_1 * normals[draw & _INDEX_MASK]
            state_2 = phi_2 * state_2 + shock_2 * normals[(draw >> 12) & _INDEX_MASK]
            state_3 = phi_3 * state_3 + shock_3 * normals[(draw >> 24) & _INDEX_MASK]
            state_4 = phi_4 * state_4 + shock_4 * normals[(draw >> 36) & _INDEX_MASK]
            values[t] += white * normals[draw >> 52] + state_1 + state_2 + state_3 + state_4

        gap_1 = sigma[1] * last_states[row, 0] - state_1
        gap_2 = sigma[2] * last_states[row, 1] - state_2
        gap_3 = sigma[3] * last_states[row, 2] - state_3
        gap_4 = sigma[4] * last_states[row, 3] - state_4
        for t in range(bins):
            values[t] += (
                gap_1 * correlations[0, t]
                + gap_2 * correlations[1, t]
                + gap_3 * correlations[2, t]
                + gap_4 * correlations[3, t]
            )


@kernel
def add_spikes(block: Floats, keys: Ints, laws: Floats, bin_seconds: float) -> None:
    """Add spikes at Poisson times, with geometric lengths and bounded Pareto sizes, each by inverting its law.

    Args:
        block: Series x bins, in multiples of each series' mean.
        keys: Each series' key.
        laws: For each series, the fields of its `SpikeLaw`.
        bin_seconds: The length of a bin.
    """
    bins = block.shape[1]
    for row in range(len(block)):
        per_week, mean_seconds, smallest, largest, tail_index = laws[row]
        if per_week == 0:
            continue
        per_bin = per_week / bins
        mean_bins = mean_seconds / bin_seconds
        if mean_bins > 1:
            length_scale = -1 / np.log(1 - 1 / mean_bins)
        else:
            length_scale = 0.0
            per_bin *= mean_bins  # A spike fills a whole bin, so fewer of them keep the volume.
        # The share of an unbounded Pareto distribution that lies below `largest`.
        below_largest = 1 - (largest / smallest) ** -tail_index

        key = keys[row]
        position = bins  # The numbers before this one made the noise.
        # Each spike uses three numbers: for the exponential wait before it, for its size, and for its length.
        time = -np.log(_uniform(key, position)) / per_bin
        while time < bins:
            size = smallest * (1 - below_largest * _uniform(key, position + 1)) ** (-1 / tail_index)
            t = int(time)
            last = t + int(-length_scale * np.log(_uniform(key, position + 2)))
            while t <= last and t < bins:
                block[row, t] += size
                t += 1
            position += 3
            time -= np.log(_uniform(key, position)) / per_bin


@kernel
def add_shares(
    source: Floats, flows: Ints, order: Ints, indptr: Ints, indices: Ints, shares: Floats, stride: int, out: Floats
) -> None:
    """Add shares of each flow's traffic to some rows of `out`, which may be `source` itself.

    Args:
        source: Some flows x bins.
        flows: The index of each row's flow.
        order: The rows of `source` in the order in which to add them.
        indptr: With `indices` and `shares`, a compressed sparse matrix that lists where each flow goes.
        indices: For each entry of that matrix, the link or flow that receives traffic.
        shares: For each entry, the share of the traffic that it receives.
        stride: What to divide `indices` by to get rows of `out`.
        out: Rows x bins.
    """
    for row in order:
        values = source[row]
        flow = flows[row]
        for entry in range(indptr[flow], indptr[flow + 1]):
            receiver = out[indices[entry] // stride]
            share = shares[entry]
            for t in range(len(values)):
                receiver[t] += share * values[t]
