"""The PCA detector of Lakhina, Crovella and Diot (SIGCOMM 2004)."""

from pydantic.dataclasses import dataclass
from scipy.linalg import eigh

from netanom.core.arrays import Floats
from netanom.detectors.base import Detector
from netanom.detectors.batch import fit_each
from netanom.detectors.subspace.base import ROUNDING, Subspace, with_standard_signs
from netanom.detectors.subspace.fast.spectra import poisoned_spectra
from netanom.detectors.subspace.thresholds import laplace_threshold, q_threshold
from netanom.detectors.target_batch import TargetBatch

_MIN_BATCH_SIZE = 100
"""Below this many targets x links, such as one flow of Abilene, plain fits are quick and spare compiling a kernel."""


@dataclass(kw_only=True)
class PCA(Subspace):
    """Flags bins that lie far from the leading principal components of the link loads.

    >>> import networkx as nx
    >>> import numpy as np
    >>> from netanom.network.routing import route
    >>> routing = route(nx.cycle_graph("ABCDE").to_directed())
    >>> flows = np.random.default_rng(0).normal(100, 5, (500, 25))
    >>> pca = PCA(components=2).fit(flows @ routing.matrix.T, routing)
    >>> flows[-1, routing.flow_index["A>C"]] += 80
    >>> spiked = flows[-1:] @ routing.matrix.T
    >>> bool(pca.score(spiked)[0] > pca.threshold_), routing.flows[pca.identify(spiked)[0][0]]
    (True, 'A>C')
    """

    def _fit_subspace(self, loads: Floats) -> tuple[Floats, Floats]:
        mean = loads.mean(axis=0)
        centred = loads - mean
        links = len(mean)
        # The components are the covariance's eigenvectors of largest eigenvalue. Its scale does not change them.
        # `eigh` numbers them in ascending order, and returns them as columns.
        largest = (links - self.components, links - 1)
        _, eigenvectors = eigh(centred.T @ centred, subset_by_index=largest, driver="evx")
        components = eigenvectors.T[::-1]
        return mean, with_standard_signs(components)

    # The rest only makes simulations quicker; see `netanom.detectors.batch`.

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        """The models that `fit` would give for each target, from one pass over the clean loads."""
        links = batch.loads.shape[1]
        fewest_bins = batch.kept.sum(axis=1).min()
        largest_rank = min(fewest_bins - 1, links)
        if len(batch) * links < _MIN_BATCH_SIZE or self.components >= largest_rank:
            return fit_each(self, batch)
        spectra = poisoned_spectra(batch, self.components)
        residual_variances = spectra.residual_sums[:, 0]
        if not (residual_variances > ROUNDING * spectra.total_variances).all():
            return fit_each(self, batch)  # It says what is wrong with the loads.

        thresholds = q_threshold(spectra.residual_sums, self.confidence).tolist()
        subspaces = with_standard_signs(spectra.components)
        models = []
        for mean, components, threshold in zip(spectra.means, subspaces, thresholds, strict=True):
            # This is `copy.copy`, which would take a twentieth of a sweep's time.
            model = object.__new__(type(self))
            vars(model).update(vars(self))
            model.routing_ = batch.routing
            model.mean_ = mean
            model.components_ = components
            model.threshold_ = threshold
            models.append(model)

        if self.threshold == "laplace":
            training_scores = self.scorer(models, batch).scores(batch.chaff)
            for model, scores, kept in zip(models, training_scores, batch.kept, strict=True):
                model.threshold_ = laplace_threshold(scores[kept], self.confidence)
        return list(models)
