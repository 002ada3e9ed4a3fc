"""What subspace detectors share: a bin's score is its squared distance from a few directions of normal traffic.

A bin is a point with one coordinate for each link. The links' loads rise and fall together, so normal bins lie near a
*normal subspace*, which a few orthonormal *components* span. A bin's *residual* is its part outside that subspace.
`pca.py` and `antidote.py` find the components in different ways.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.detectors.batch import Scorer
from netanom.detectors.subspace.fast.scorer import QuadraticScorer
from netanom.detectors.subspace.thresholds import laplace_threshold, power_sums, q_threshold
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

ROUNDING = 1e-12
"""A variance below this share of the total is rounding error."""


@dataclass(kw_only=True)
class Subspace(ABC):
    """The subspace method of Lakhina, Crovella and Diot (SIGCOMM 2004), for any way of finding the subspace.

    Attributes:
        mean_: The centre of the training loads, in Mbit/s for each link.
        components_: Components x links, orthonormal: the normal subspace.
        threshold_: The score above which a bin is flagged, in (Mbit/s)^2.
    """

    components: Annotated[int, Field(ge=1)] = 4
    """K, the number of directions that count as normal traffic."""
    confidence: Annotated[float, Field(gt=0.5, lt=1)] = 0.995
    """The quantile at which the threshold lies."""
    threshold: Literal["q", "laplace"] = "q"
    """Jackson and Mudholkar's Q, or a Laplace distribution fitted to the training scores by median and MAD."""

    @abstractmethod
    def _fit_subspace(self, loads: Floats) -> tuple[Floats, Floats]:
        """The centre and the components of these loads (bins x links)."""

    def fit(self, loads: Floats, routing: Routing) -> Self:
        """Learn the subspace and the threshold from training loads (bins x links, in Mbit/s, with no bin missing)."""
        # `check_training` is slow, so it runs only where something hints that it will fail.
        bins, links = loads.shape
        if self.components >= min(bins - 1, links):
            self.check_training(loads)
        self.routing_ = routing
        self.mean_, self.components_ = self._fit_subspace(loads)
        residuals = self._residuals(loads)
        scores = np.vecdot(residuals, residuals)
        # Even constant loads have some variance, from the rounding of their mean.
        total_variance = loads.var(axis=0).sum() + ROUNDING * self.mean_ @ self.mean_
        if not scores.mean() > ROUNDING * total_variance:
            self.check_training(loads)

        if self.threshold == "q":
            residual_covariance = residuals.T @ residuals / (bins - 1)
            self.threshold_ = float(q_threshold(power_sums(residual_covariance), self.confidence))
        else:
            self.threshold_ = laplace_threshold(scores, self.confidence)
        return self

    def score(self, loads: Floats) -> Floats:
        """Each bin's squared distance from the normal subspace, in (Mbit/s)^2."""
        residuals = self._residuals(loads)
        return np.vecdot(residuals, residuals)

    def identify(self, loads: Floats) -> tuple[Ints, Floats]:
        """The flow whose direction explains most of each bin's residual, and by how many Mbit/s it would have to move.

        This is the identification and quantification step of Lakhina, Crovella and Diot.
        """
        columns = self.routing_.matrix.T
        squared_lengths = columns.power(2).sum(axis=1)
        # For each flow, the squared length of the part of its routing column that lies outside the subspace.
        outside = squared_lengths - np.square(columns @ self.components_.T).sum(axis=1)
        outside[outside <= ROUNDING * squared_lengths] = np.inf  # A flow within the subspace explains nothing.
        flows = np.empty(len(loads), dtype=int)
        sizes = np.empty(len(loads))
        for index, residual in enumerate(self._residuals(loads)):
            # By least squares, a flow's best size is match / outside, and that explains match^2 / outside of the score.
            matches = columns @ residual
            flow = np.argmax(matches**2 / outside)
            flows[index] = flow
            sizes[index] = matches[flow] / outside[flow]
        return flows, sizes

    def check_training(self, loads: Floats) -> None:
        """Refuse loads that the components would explain completely, since every score would be rounding error."""
        changes = loads - loads[0]
        if len(changes) < changes.shape[1]:
            changes = changes.T  # The rank is the same, and the eigenproblem smaller.
        variances = np.linalg.eigvalsh(changes.T @ changes)
        rank = np.count_nonzero(variances > ROUNDING / 100 * variances.sum())
        if self.components < rank:
            return
        advice = "Lower it." if rank > 1 else "A subspace detector needs traffic that varies."
        raise InputError(
            f"detector.components is {self.components}, but must be below the rank of the training loads, which "
            f"is {rank} ({len(loads)} bins of {loads.shape[1]} links). {advice}"
        )

    @staticmethod
    def scorer(models: Sequence["Subspace"], batch: TargetBatch) -> Scorer:
        means = np.array([model.mean_ for model in models])
        components = np.array([model.components_ for model in models])
        return QuadraticScorer(models, batch, means, components)

    def _residuals(self, loads: Floats) -> Floats:
        centred = loads - self.mean_
        return centred - centred @ self.components_.T @ self.components_


def with_standard_signs(components: Floats) -> Floats:
    """The components (along the last axis), each with the sign that makes its largest entry positive.

    >>> with_standard_signs(np.array([[0.6, -0.8]])).tolist()
    [[-0.6, 0.8]]
    """
    lowest = components.min(axis=-1, keepdims=True)
    highest = components.max(axis=-1, keepdims=True)
    return components * np.where(-lowest > highest, -1.0, 1.0)
