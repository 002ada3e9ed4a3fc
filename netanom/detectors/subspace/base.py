"""What subspace detectors share: the score is the squared distance from a few directions of normal traffic."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.detectors.batch import Scorer
from netanom.detectors.subspace.thresholds import laplace_threshold, power_sums, q_threshold
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

NOISE = 1e-12
"""A variance below this share of the total is rounding error."""

_CHUNK = 2**18
"""Numbers in a temporary array that should stay in the processor's cache."""


@dataclass(kw_only=True)
class Subspace(ABC):
    """Fitting sets `mean_` (links), `components_` (components x links, orthonormal) and `threshold_`."""

    components: Annotated[int, Field(ge=1)] = 4
    """K, the number of directions that count as normal traffic."""
    confidence: Annotated[float, Field(gt=0.5, lt=1)] = 0.995
    """The quantile at which the threshold lies."""
    threshold: Literal["q", "laplace"] = "q"
    """Jackson and Mudholkar's Q, or a Laplace law fitted to the training scores by median and MAD."""

    @abstractmethod
    def _subspace(self, loads: Floats) -> tuple[Floats, Floats]:
        """The centre and the components of these bins."""

    def fit(self, loads: Floats, routing: Routing) -> Self:
        if self.components >= min(len(loads) - 1, loads.shape[1]):
            self.check_training(loads)
        self.routing_ = routing
        self.mean_, self.components_ = self._subspace(loads)
        residual = self._residual(loads)
        scores = np.einsum("ij,ij->i", residual, residual)
        if not scores.mean() > NOISE * (loads.var(axis=0).sum() + NOISE * self.mean_ @ self.mean_):
            self.check_training(loads)
        if self.threshold == "q":
            sums = power_sums(residual.T @ residual / (len(loads) - 1))
            self.threshold_ = float(q_threshold(sums, self.confidence))
        else:
            self.threshold_ = laplace_threshold(scores, self.confidence)
        return self

    def score(self, loads: Floats) -> Floats:
        residual = self._residual(loads)
        return np.einsum("ij,ij->i", residual, residual)

    def identify(self, loads: Floats) -> tuple[Ints, Floats]:
        """The flow whose direction explains most of each residual, and by how many Mbit/s it would have to move.

        This is the identification and quantification of Lakhina, Crovella and Diot (SIGCOMM 2004).
        """
        columns = self.routing_.matrix.T
        lengths = columns.power(2).sum(axis=1)
        outside = lengths - np.square(columns @ self.components_.T).sum(axis=1)
        outside[outside <= NOISE * lengths] = np.inf
        flows, sizes = np.empty(len(loads), dtype=int), np.empty(len(loads))
        step = max(1, 16 * _CHUNK // len(outside))
        for start in range(0, len(loads), step):
            match = (columns @ self._residual(loads[start : start + step]).T).T
            best = flows[start : start + step] = np.argmax(match**2 / outside, axis=1)
            sizes[start : start + step] = match[np.arange(len(best)), best] / outside[best]
        return flows, sizes

    @staticmethod
    def scorer(models: Sequence["Subspace"], batch: TargetBatch) -> Scorer:
        return _QuadraticScorer(models, batch)

    def check_training(self, loads: Floats) -> None:
        """Refuse loads that the components would explain completely: every score would be rounding error."""
        varying = loads - loads[0]
        spectrum = np.linalg.eigvalsh(varying @ varying.T if len(loads) < loads.shape[1] else varying.T @ varying)
        rank = np.count_nonzero(spectrum > NOISE / 100 * spectrum.sum())
        if self.components >= rank:
            raise InputError(
                f"detector.components is {self.components}, but must be below the rank of the training loads, which "
                f"is {rank} ({len(loads)} bins of {loads.shape[1]} links). "
                + ("Lower it." if rank > 1 else "A subspace detector needs traffic that varies.")
            )

    def _residual(self, loads: Floats) -> Floats:
        centred = loads - self.mean_
        return centred - centred @ self.components_.T @ self.components_


class _QuadraticScorer(Scorer):
    """x Mbit/s more on a flow turns a score into score + 2 x cross + x^2 curvature, so a week is projected once."""

    def __init__(self, models: Sequence[Subspace], batch: TargetBatch) -> None:
        from netanom.detectors.subspace.kernels import expand_scores

        super().__init__(models, batch)
        means = np.array([model.mean_ for model in models])
        components = np.array([model.components_ for model in models])
        directions = batch.paths[0]
        # Chaff only adds, so this is the clean mean, from which each target's differs on its own links alone.
        origin = means.min(axis=0)
        centred = np.subtract(batch.loads.T, origin[:, None], order="C")
        lengths = np.einsum("ij,ij->j", centred, centred)

        self._clean, self._cross = np.empty((2, *batch.chaff.shape))
        self._curvature = np.empty(len(models))
        count, links = components.shape[1:]
        shifts = means - origin
        # After rejection, means differ on every link. A matrix product is then quicker than a pass over each.
        dense = np.count_nonzero(shifts) > shifts.size / 4
        factors = np.concatenate([components, shifts[:, None]], axis=1) if dense else components
        step = max(64, links, _CHUNK // len(lengths)) // count + 1
        for start in range(0, len(models), step):
            block = slice(start, start + step)
            projections = (factors[block].reshape(-1, links) @ centred).reshape(-1, factors.shape[1], len(lengths))
            terms = self._clean[block], self._cross[block], self._curvature[block]
            expand_scores(centred, lengths, projections, components[block], shifts[block], directions[block], *terms)

    def scores(self, added: Floats | None = None) -> Floats:
        from netanom.detectors.subspace.kernels import quadratic

        if added is None:
            return self._clean
        scores = np.empty_like(self._clean)
        series = np.atleast_2d(added)
        series = np.ascontiguousarray(np.broadcast_to(series, (len(series), scores.shape[1])), dtype=float)
        quadratic(self._clean, self._cross, self._curvature, series, scores)
        return scores

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        from netanom.detectors.subspace.kernels import largest_root

        cross = self._cross if background is None else self._cross + background * self._curvature[:, None]
        rates = np.array(wanted, dtype=float, order="C")
        largest_root(self.scores(background), cross, self._curvature, self.thresholds, rates)
        return rates
