"""The inner loops of a synthetic week. Each works on a block of series x bins.

A series draws from a SplitMix64 stream of its own, which is several times quicker than a NumPy generator here.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel

NORMALS = 4096
"""One 64-bit draw picks five values from a table of this many quantiles of the normal law."""

_STEP, _MIX1, _MIX2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_MASK = np.uint64(NORMALS - 1)


@kernel
def _bits(key: np.uint64, count: int) -> np.uint64:
    z = key + np.uint64(count) * _STEP
    z = (z ^ (z >> np.uint64(30))) * _MIX1
    z = (z ^ (z >> np.uint64(27))) * _MIX2
    return z ^ (z >> np.uint64(31))


@kernel
def _uniform(key: np.uint64, count: int) -> float:
    return ((_bits(key, count) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def add_noise(
    block: Floats, keys: Ints, scales: Floats, first: Floats, last: Floats, fade: Floats, normals: Floats
) -> None:
    """Add white noise and four AR(1) processes, which run from the states `first` to the states `last`.

    `fade` is each process's correlation between a bin and the week's last. Shifting a free run by that share of
    its miss makes it an exact draw given both ends, so weeks join up although each is drawn alone.
    """
    bins = block.shape[1]
    p, q, r, s = fade[0, -2], fade[1, -2], fade[2, -2], fade[3, -2]
    one = np.float32(1)
    draws = np.empty(bins, np.uint64)
    for row in range(len(block)):
        out, key, scale = block[row], keys[row], scales[row]
        for t in range(bins):
            draws[t] = _bits(key, t)
        white, dp, dq = scale[0], scale[1] * np.sqrt(one - p * p), scale[2] * np.sqrt(one - q * q)
        dr, ds = scale[3] * np.sqrt(one - r * r), scale[4] * np.sqrt(one - s * s)
        a, b = scale[1] * first[row, 0], scale[2] * first[row, 1]
        c, d = scale[3] * first[row, 2], scale[4] * first[row, 3]
        for t in range(bins):
            z = draws[t]
            a = p * a + dp * normals[z & _MASK]
            b = q * b + dq * normals[(z >> np.uint64(12)) & _MASK]
            c = r * c + dr * normals[(z >> np.uint64(24)) & _MASK]
            d = s * d + ds * normals[(z >> np.uint64(36)) & _MASK]
            out[t] += white * normals[z >> np.uint64(52)] + a + b + c + d
        a, b = scale[1] * last[row, 0] - a, scale[2] * last[row, 1] - b
        c, d = scale[3] * last[row, 2] - c, scale[4] * last[row, 3] - d
        for t in range(bins):
            out[t] += a * fade[0, t] + b * fade[1, t] + c * fade[2, t] + d * fade[3, t]


@kernel
def add_spikes(block: Floats, keys: Ints, spikes: Floats, bin_seconds: float) -> None:
    """Add spikes at Poisson times, with geometric lengths and sizes from a bounded Pareto law."""
    bins = block.shape[1]
    for row in range(len(block)):
        key, least, tail = keys[row], spikes[row, 2], spikes[row, 4]
        length = spikes[row, 1] / bin_seconds
        rate = spikes[row, 0] / bins * min(length, 1.0)  # Spikes shorter than a bin thin out, to keep their volume.
        if rate == 0:
            continue
        cut = 1 - (spikes[row, 3] / least) ** -tail
        per_bin = -1 / np.log(1 - 1 / length) if length > 1 else 0.0
        count = bins  # The draws before this one made the noise.
        time = -np.log(_uniform(key, count)) / rate
        while time < bins:
            size = least * (1 - cut * _uniform(key, count + 1)) ** (-1 / tail)
            for t in range(int(time), min(bins, int(time) + 1 + int(-per_bin * np.log(_uniform(key, count + 2))))):
                block[row, t] += size
            count += 3
            time -= np.log(_uniform(key, count)) / rate


@kernel
def raise_deviation(block: Floats, smoothing: float, deviation: Floats) -> None:
    """Raise each bin's `deviation` to the largest in the block, as `traffic.deviation` defines it."""
    bins = block.shape[1]
    new, old = np.float32(smoothing), np.float32(1 - smoothing)
    forward, backward = np.empty(bins, np.float32), np.empty(bins, np.float32)
    for row in range(len(block)):
        values = block[row]
        ahead, behind = values[0], values[bins - 1]
        for t in range(bins):
            u = np.uint64(bins - 1 - t)
            forward[t], backward[u] = ahead, behind
            ahead = old * ahead + new * values[t]
            behind = old * behind + new * values[u]
        for t in range(bins):
            deviation[t] = max(deviation[t], min(abs(values[t] - forward[t]), abs(values[t] - backward[t])))


@kernel
def spread(source: Floats, flows: Ints, order: Ints, table: tuple, stride: int, target: Floats) -> None:
    """Add each flow's row of `source`, in `order`, to the rows of `target` that a CSR `table` gives it.

    The table's columns are divided by `stride`, which turns a flow into its place in its destination's block.
    """
    starts, columns, shares = table
    for row in order:
        values = source[row]
        for entry in range(starts[flows[row]], starts[flows[row] + 1]):
            out, share = target[columns[entry] // stride], shares[entry]
            for t in range(len(values)):
                out[t] += share * values[t]
