"""What `adaptive` times its chaff by. Each cue aims at one weakness of detectors."""

import copy
from functools import cached_property

import numpy as np

from netanom.attacks.base import DetectorView
from netanom.attacks.chaff.adaptive.surrogate import COMPONENTS, leading_directions
from netanom.core.arrays import Floats

_DECOYS = 12


class Cues:
    """Series with a value for each bin. All but the loads in Mbit/s have a standard deviation of 1."""

    def __init__(self, view: DetectorView, rng: np.random.Generator) -> None:
        self.view, self.rng = view, rng
        self._jitter = 1e-6 * rng.random(view.bins)
        self._unit = view.direction / np.linalg.norm(view.direction)
        self.hours = view.times % 86400 / 3600

        self.level = view.loads @ view.direction / (view.direction @ view.direction)
        """The load along the target, in Mbit/s. Topping up its highest bins is the cheapest way to lift a quantile."""
        hour = self.hours.astype(int)
        self.excess = self.level - (np.bincount(hour, self.level) / np.maximum(np.bincount(hour), 1))[hour]
        """The same, less its mean at that time of day."""

        self.centred = view.loads - view.loads.mean(axis=0)
        self.typical = _clipped(self.centred)
        self.typical -= self.typical.mean(axis=0)
        components = leading_directions(self.typical, COMPONENTS)
        parts = self.typical @ components
        self.components = [self.of_load(series) for series in parts.T]
        """Chaff that follows a component tilts it towards the target."""
        self.unexplained = self.of_load(self.typical @ self._unit - parts @ (self._unit @ components))
        """The load along the target that the components miss. Following it makes the target a component."""
        outside = np.einsum("ij,ij->i", self.typical, self.typical) - np.einsum("ij,ij->i", parts, parts)
        self.ordinary = self.of(-np.log(np.maximum(outside, 1e-9 * view.mean_link_load**2)))
        """High in ordinary bins. They have room under the threshold, and lifting them moves a median."""

    @cached_property
    def jump(self) -> Floats:
        """The target's own jumps, which chaff can swell or cancel."""
        return self.of_load(self._jumps @ self._unit)

    @cached_property
    def decoys(self) -> list[Floats]:
        """Other links' jumps. A detector that learns to subtract one from the target later subtracts noise."""
        spreads = np.sqrt(np.einsum("ij,ij->j", self._other_jumps, self._other_jumps)) / self.view.mean_link_load
        loudest = np.argsort(-np.round(spreads, 6), kind="stable")[:_DECOYS]
        return [self.of_load(series) for series in self._other_jumps.T[loudest]]

    @cached_property
    def crossings(self) -> list[Floats]:
        """The jumps of traffic that shares a part of the path. Chaff can make it look like other flows."""
        on_path = self._other_jumps[:, self.view.direction > 0]
        return [self.of_load(series) for series in (on_path @ leading_directions(on_path, COMPONENTS)).T]

    def with_own_draws(self) -> "Cues":
        """A copy whose random draws leave this one's generator as it is."""
        twin = copy.copy(self)
        twin.rng = copy.deepcopy(self.rng)
        return twin

    def of(self, series: Floats) -> Floats:
        """Any series as a cue: standardised, with ties broken at random."""
        spread = series.std()
        flat = spread <= 1e-9 * np.abs(series).max()
        return self._jitter * 1e6 if flat else (series - series.mean()) / spread + self._jitter

    def of_load(self, series: Floats) -> Floats:
        """The same for a series in Mbit/s, which may be nothing but rounding error."""
        return self.of(series * (series.std() > 1e-9 * self.view.mean_link_load))

    def pulses(self, period: int) -> Floats:
        """A sawtooth, which a duty turns into a square wave. Short ones make a running median jump."""
        return self.of(-(np.arange(self.view.bins, dtype=float) % period))

    def around(self, hour: float) -> Floats:
        """Highest at this time of day. A daily baseline that is lifted there makes clean traffic look wrong."""
        return self.of(-np.abs((self.hours - hour + 12) % 24 - 12))

    def late(self) -> Floats:
        """Highest as the week ends, which is what a running forecast remembers."""
        return self.of(np.arange(self.view.bins, dtype=float))

    def any(self) -> Floats:
        """One of the cues, or its opposite, at random."""
        families = [[self.of_load(self.level), self.unexplained, self.ordinary], self.components]
        if self.view.reads_earlier_bins:
            families += [[self.jump, self.pulses(int(self.rng.integers(2, 9)))], self.decoys, self.crossings]
        family = families[self.rng.integers(len(families))]
        return family[self.rng.integers(len(family))] * self.rng.choice([-1, 1])

    @cached_property
    def _jumps(self) -> Floats:
        """Bins x links: how far each load stands above its neighbours in time."""
        loads = self.view.loads
        steps = _clipped(np.diff(loads, axis=0, prepend=loads[:1], append=loads[-1:]))
        return steps[:-1] - steps[1:]

    @cached_property
    def _other_jumps(self) -> Floats:
        return self._jumps - np.outer(self._jumps @ self._unit, self._unit)


def _clipped(rows: Floats) -> Floats:
    """The longest few rows cut down to the length of the rest, so that no spike takes over a cue."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    limit = np.sort(lengths)[int(0.97 * (len(lengths) - 1))]
    return rows * np.divide(limit, lengths, out=np.ones(len(rows)), where=lengths > limit)[:, None]
