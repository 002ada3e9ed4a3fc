"""The parameters of the synthetic model.

Each series, a flow or a link, is

    mean x (exp(level + cycles(t) + common noise(t) + own noise(t)) + spikes(t)).

So it is never negative, and everything but `mean` is free of units and can be lent to a flow of another size. The
cycles repeat every week and the noise forgets within hours, so weeks are exchangeable. `drift` changes that.

The *cycles* are the daily and weekly pattern, as a weighted sum of sine and cosine *waves*. A few *common noises* are
shared by all series, each with its own weights (*loadings*), which makes the series rise and fall together. Each noise
is a sum of white noise and *AR(1)* processes, in which a value is a fixed share of the one before plus a fresh normal
draw. *Spikes* are short bursts at random times.
"""

import json
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.units import HOUR_SECONDS, WEEK_SECONDS

HARMONICS = (*range(1, 15), 21, 28)
"""How often each wave repeats in a week. That gives every period from the week to half a day, then 8 and 6 hours."""

IS_DAILY_WAVE = np.repeat(np.array(HARMONICS) % 7 == 0, 2)
"""For each row of `waves`, whether it repeats every day."""

MEMORY_SECONDS = (0, 600, 1800, 5400, 4 * HOUR_SECONDS)
"""Noise is white noise plus four AR(1) processes, whose correlations fall by a factor of e in these times.

They are about a factor of three apart. Noise that lasted for days would give every week new principal components.
"""

TINY = 1e-300
"""Keeps a divisor above zero, and is too small to change any other."""


class SpikeLaw(NamedTuple):
    """The spikes of one series. Their sizes follow a bounded Pareto distribution, in multiples of the series' mean."""

    per_week: float
    mean_seconds: float
    smallest: float
    largest: float
    tail_index: float


@dataclass(frozen=True, eq=False)
class Model:
    """The parameters, with a row for each series, except in `common`.

    The series are either a network's flows, or its measured links followed by the flows whose spikes cross them.
    """

    names: tuple[str, ...]
    mean: Floats
    """Mbit/s, spikes included."""
    level: Floats
    """The constant that makes `mean` the expected value."""
    cycles: Floats
    """The weight of each row of `waves`."""
    loadings: Floats
    """The weight of each common noise."""
    noise: Floats
    """The standard deviation of the series' own noise, for each of `MEMORY_SECONDS`."""
    common: Floats
    """The same, with a row for each common noise."""
    spikes: Floats
    """The fields of a `SpikeLaw`."""

    @property
    def noise_variance(self) -> Floats:
        """The variance of each series' own and common noise together."""
        own_variances = (self.noise**2).sum(axis=1)
        common_variances = (self.common**2).sum(axis=1)
        return own_variances + self.loadings**2 @ common_variances

    def to_json(self, about: str) -> str:
        """The model as text, to five digits, with a note `about` where it came from."""
        arrays = {field.name: getattr(self, field.name).tolist() for field in fields(self) if field.name != "names"}
        return rounded_json({"about": about, "names": self.names, **arrays}, digits=5)

    @classmethod
    def read(cls, path: Path) -> "Model":
        """The model that `to_json` wrote."""
        stored = json.loads(path.read_text("utf-8"))
        arrays = {field.name: np.array(stored[field.name]) for field in fields(cls) if field.name != "names"}
        return cls(tuple(stored["names"]), **arrays)


def rounded_json(entries: dict[str, object], digits: int) -> str:
    """JSON with numbers rounded to some significant digits, and a line for each key and each row of a matrix."""

    def round_number(text: str) -> float:
        return float(f"{float(text):.{digits}g}")

    # Reading the JSON back reaches every number, however deeply it is nested.
    rounded = json.loads(json.dumps(entries), parse_float=round_number)
    lines = []
    for key, value in rounded.items():
        text = json.dumps(value, separators=(",", ":"))
        row_by_row = text.replace("],[", "],\n[")
        lines.append(f'"{key}": {row_by_row}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


@lru_cache(maxsize=1)
def waves(bin_seconds: float) -> Floats:
    """A cosine and then a sine for each of `HARMONICS`, as rows over the bins of a week.

    A wave that is too short for bins of this length is all zeros. The result is shared, so do not change it.
    """
    bins = round(WEEK_SECONDS / bin_seconds)
    harmonics = np.array(HARMONICS)
    angles = 2 * np.pi * harmonics[:, None] * np.arange(bins) / bins
    pairs = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    pairs[2 * harmonics >= bins] = 0
    return pairs.reshape(-1, bins)


def bin_correlations(bin_seconds: float) -> Floats:
    """For each of `MEMORY_SECONDS`, the correlation of that noise from one bin to the next."""
    of_white_noise = [0.0]
    of_processes = np.exp(-bin_seconds / np.array(MEMORY_SECONDS[1:]))
    return np.concatenate([of_white_noise, of_processes])
