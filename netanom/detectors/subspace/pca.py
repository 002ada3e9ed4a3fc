"""The subspace detector of Lakhina, Crovella and Diot (SIGCOMM 2004)."""

from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.detectors.base import Detector
from netanom.detectors.batch import fit_each
from netanom.detectors.subspace.base import NOISE, Subspace
from netanom.detectors.subspace.spectra import leading_components, poisoned_spectra
from netanom.detectors.subspace.thresholds import laplace_threshold, q_threshold
from netanom.detectors.target_batch import TargetBatch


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

    def _subspace(self, loads: Floats) -> tuple[Floats, Floats]:
        mean = loads.mean(axis=0)
        centred = loads - mean
        return mean, leading_components(centred.T @ centred, self.components)

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        """Chaff changes the covariance by a term of rank two, so no target needs the whole week again."""
        most = min(batch.kept.sum(axis=1).min() - 1, batch.loads.shape[1])
        if self.components >= most:
            return fit_each(self, batch)
        spectra = poisoned_spectra(batch, self.components)
        if not (spectra.sums[:, 0] > NOISE * spectra.variance).all():
            return fit_each(self, batch)

        models = []
        thresholds = q_threshold(spectra.sums, self.confidence).tolist()
        for mean, components, threshold in zip(spectra.means, spectra.components, thresholds, strict=True):
            model = object.__new__(type(self))
            vars(model).update(
                vars(self), routing_=batch.routing, mean_=mean, components_=components, threshold_=threshold
            )
            models.append(model)
        if self.threshold == "laplace":
            scores = self.scorer(models, batch).scores(batch.chaff)
            for model, series, kept in zip(models, scores, batch.kept, strict=True):
                model.threshold_ = laplace_threshold(series[kept], self.confidence)
        return list(models)
