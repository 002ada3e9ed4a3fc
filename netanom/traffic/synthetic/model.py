"""The synthetic model's parameters.

Each series, a flow or a link, is

    mean x (exp(level + cycles(t) + common noise(t) + own noise(t)) + spikes(t)),

so it is never negative, and everything but `mean` is free of units and can be lent to a flow of another size.
The cycles repeat every week and the noise forgets within hours, so weeks are exchangeable. `drift` changes that.
"""

import json
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.units import WEEK_SECONDS

HARMONICS = (*range(1, 15), 21, 28)
"""Cycles a week: every period from the week down to half a day, then 8 and 6 hours."""
MEMORY_SECONDS = (0, 600, 1800, 5400, 4 * 3600)
"""Noise is a sum of AR(1) processes. Each one's correlation falls by a factor of e in this time."""
SPIKE_FIELDS = ("per_week", "seconds", "least", "most", "tail")


@dataclass(frozen=True, eq=False)
class Model:
    """A row for each series, except in `common`.

    The series are a network's flows; or its measured links, followed by the flows whose spikes cross them.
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
    """The same for each common noise."""
    spikes: Floats
    """`SPIKE_FIELDS`: their rate, their mean length, and the bounds and index of their Pareto-distributed size."""

    def to_json(self, about: str) -> str:
        """The model as text, a series to a line."""
        parts = [f'"about": {json.dumps(about)}', f'"names": {json.dumps(self.names)}']
        for field in fields(self)[1:]:
            values = np.vectorize(lambda value: float(f"{value:.5g}"))(getattr(self, field.name))
            text = json.dumps(values.tolist(), separators=(",", ":")).replace("],", "],\n")
            parts.append(f'"{field.name}": {text}')
        return "{\n" + ",\n".join(parts) + "\n}\n"

    @classmethod
    def read(cls, path: Path) -> "Model":
        """The model that `to_json` wrote."""
        stored = json.loads(path.read_text("utf-8"))
        return cls(tuple(stored["names"]), *(np.array(stored[field.name]) for field in fields(cls)[1:]))


def waves(bin_seconds: float) -> Floats:
    """A cosine and a sine for each harmonic, over the bins of a week; zeros where the bins are too long for it."""
    bins, harmonics = round(WEEK_SECONDS / bin_seconds), np.array(HARMONICS)[:, None]
    angles = 2 * np.pi * harmonics * np.arange(bins) / bins
    return (np.stack([np.cos(angles), np.sin(angles)], axis=1) * (2 * harmonics < bins)[:, None]).reshape(-1, bins)


def persistence(bin_seconds: float) -> Floats:
    """Each AR(1) process's correlation from one bin to the next."""
    return np.r_[0.0, np.exp(-bin_seconds / np.array(MEMORY_SECONDS[1:]))]
