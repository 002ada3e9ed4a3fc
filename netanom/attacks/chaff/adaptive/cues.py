"""What `adaptive` times its chaff by, and its opening tries. Each cue aims at one weakness of detectors."""

from functools import cached_property

import numpy as np

from netanom.attacks.base import LinksView
from netanom.attacks.chaff.adaptive.recipe import Recipe
from netanom.core.arrays import Floats

_COMPONENTS = 4
_DECOYS = 12


class Cues:
    """Series with a value for each bin, all with a standard deviation of 1."""

    def __init__(self, view: LinksView, rng: np.random.Generator) -> None:
        self.view, self.rng = view, rng
        self._jitter = 1e-6 * rng.random(view.bins)
        self._level = view.loads @ view.direction / (view.direction @ view.direction)
        direction = view.direction / np.linalg.norm(view.direction)

        centred = _tamed(view.loads - view.loads.mean(axis=0))
        centred -= centred.mean(axis=0)
        components = _leading(centred, rng)
        residual = centred - centred @ components @ components.T
        self.along = self._of_traffic(centred @ direction)
        """The load along the flow. Chaff that follows it adds the most variance."""
        self.unexplained = self._of_traffic(residual @ direction)
        """The part of that which the leading components miss. Following it makes the flow a component."""
        self.quiet = self.of(-np.log(np.square(residual).sum(axis=1) + 1e-12 * view.mean_link_load**2))
        """High in ordinary bins. They have room under the threshold, and lifting them moves a median."""
        self.components = [self._of_traffic(series) for series in (centred @ components).T]
        """Chaff that follows a component tilts it towards the flow."""

        # Chaff that follows how far a load stands above its neighbours in time has steps most like that load's.
        steps = _tamed(np.diff(view.loads, axis=0, prepend=view.loads[:1], append=view.loads[-1:]))
        jumps = steps[:-1] - steps[1:]
        self.jump = self._of_traffic(jumps @ direction)
        """The flow's own jumps, which chaff can swell or cancel."""
        jumps -= np.outer(jumps @ direction, direction)
        loudest = np.argsort(-np.round(jumps.std(axis=0) / view.mean_link_load, 9), kind="stable")[:_DECOYS]
        self.decoys = [self._of_traffic(series) for series in jumps.T[loudest]]
        """Other links' jumps. A detector that learns to subtract one from the flow later subtracts noise."""
        on_path = jumps[:, view.direction > 0]
        self.crossings = [self._of_traffic(series) for series in (on_path @ _leading(on_path, rng)).T]
        """The jumps of traffic that shares a part of the path. Chaff can make it look like other flows."""

    def of(self, series: Floats) -> Floats:
        """Any series as a cue: standardised, with ties broken at random."""
        spread = series.std()
        flat = spread <= 1e-9 * np.abs(series).max()
        return self._jitter * 1e6 if flat else (series - series.mean()) / spread + self._jitter

    def _of_traffic(self, series: Floats) -> Floats:
        """The same for a series in Mbit/s, which may be nothing but rounding error."""
        return self.of(series * (series.std() > 1e-9 * self.view.mean_link_load))

    def noise(self) -> Floats:
        return self.of(self.rng.random(self.view.bins))

    def pulses(self, period: int) -> Floats:
        """A sawtooth, which a duty turns into a square wave. Short ones make a running median jump."""
        return self.of(-(np.arange(self.view.bins, dtype=float) % period))

    def rhythm(self, period: int, width: int, power: float = 0.0) -> Recipe:
        """Chaff in the first `width` bins of every `period`."""
        return Recipe(self.pulses(period), width / period, power, rhythmic=True)

    @cached_property
    def middling(self) -> Floats:
        """Highest in the bin of median load along the flow, falling as that rises, and lowest below it."""
        return self.of(-np.where(self._level >= np.median(self._level), self._level, self._level.max()))

    def any(self) -> Floats:
        """One of the cues, or its opposite, at random."""
        families = [
            [self.along, self.unexplained, self.quiet, self.jump],
            self.components,
            self.decoys,
            self.crossings,
            [self.noise(), self.pulses(int(self.rng.integers(2, 9))), self.middling],
        ]
        family = families[self.rng.integers(len(families))]
        return family[self.rng.integers(len(family))] * self.rng.choice([-1, 1])

    def openings(self, budget: float) -> list[Recipe]:
        """A try at each weakness, in an order that lets a short search meet every kind."""
        decoys, crossings = self.decoys * 2, self.crossings * 2  # A tiny network may have only one.
        return [
            Recipe(self.unexplained, 0.52),
            Recipe(self.jump, 0.5, power=1),
            Recipe(self.quiet, 0.05),
            self._lift_median(budget),
            Recipe(decoys[0], 0.1),
            Recipe(self.quiet, 0.33),
            self.rhythm(2, 1),
            Recipe(self.unexplained, 0.25),
            *(Recipe(sign * crossing, 0.5, power=1) for crossing in crossings[:2] for sign in (1, -1)),
            Recipe(decoys[1], 0.1),
            self.rhythm(4, 1),
            self.rhythm(6, 2),
            Recipe(self.along, 0.05),
            Recipe(-self.jump, 0.9, power=1),
        ]

    def _lift_median(self, budget: float) -> Recipe:
        """The cheapest way to raise the median load: level as many bins just above it as can be paid for."""
        level = np.sort(self._level)[self.view.bins // 2 :]
        cost = np.arange(1, len(level) + 1) * level - np.cumsum(level)
        return Recipe(self.middling, np.count_nonzero(cost <= budget * self.view.bins) / self.view.bins, power=1)


def _tamed(rows: Floats) -> Floats:
    """The longest few rows cut down to the length of the rest, so that no spike takes over a cue."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    limit = np.quantile(lengths, 0.97)
    return rows * np.divide(limit, lengths, out=np.ones(len(rows)), where=lengths > limit)[:, None]


def _leading(centred: Floats, rng: np.random.Generator) -> Floats:
    """Links x components: roughly the leading principal components, by a few rounds of power iteration."""
    basis = rng.standard_normal((centred.shape[1], _COMPONENTS))
    for _ in range(6):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis
