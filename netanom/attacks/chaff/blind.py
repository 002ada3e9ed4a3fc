"""Schemes for an attacker who knows nothing of the traffic.

Each `chaff` returns Mbit/s for each bin of a week, with the mean `budget`. See `Scheme` in `attacks/base.py`.
"""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.attacks.base import Knowledge, View
from netanom.core.arrays import Floats

Duty = Annotated[float, Field(gt=0, le=1)]


@dataclass(kw_only=True)
class Constant:
    """The same chaff in every bin. It is a control: it moves the mean and nothing else."""

    knows: ClassVar[Knowledge] = "nothing"

    def chaff(self, view: View, budget: float, rng: np.random.Generator) -> Floats:
        return np.full(view.bins, budget)


@dataclass(kw_only=True)
class Random:
    """A fixed amount in the bins where a coin comes up heads.

    >>> chaff = Random().chaff(View(bins=2016), 10.0, np.random.default_rng(0))
    >>> len(set(chaff)), round(float(chaff.mean()), 9)
    (2, 10.0)
    """

    knows: ClassVar[Knowledge] = "nothing"

    duty: Duty = 0.5
    """The chance that a bin carries chaff."""

    def chaff(self, view: View, budget: float, rng: np.random.Generator) -> Floats:
        draws = rng.random(view.bins)
        heads = draws <= max(self.duty, draws.min())  # At least one bin, or the volume could not be met.
        return heads * (budget / heads.mean())


@dataclass(kw_only=True)
class Burst(Random):
    """`random` with rarer, taller bursts."""

    duty: Duty = 0.1
    """The chance that a bin carries chaff."""


@dataclass(kw_only=True)
class HalfNormal:
    """The absolute value of Gaussian noise."""

    knows: ClassVar[Knowledge] = "nothing"

    def chaff(self, view: View, budget: float, rng: np.random.Generator) -> Floats:
        draws = np.abs(rng.standard_normal(view.bins))
        return draws * (budget / draws.mean())
