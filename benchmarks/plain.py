"""The peer: the script that a researcher would write, with one scikit-learn PCA for each flow, setting and week."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import chi2, norm
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

SIZE = 213.33
QUANTILE = norm.ppf(0.995)
QUICKEST = "covariance_eigh"
"""scikit-learn picks this solver by itself for Abilene. With over a tenth as many links as bins, it picks an SVD."""


class Model:
    """Four principal components and the Q threshold, as docs/paper-detectors.md defines them."""

    def __init__(self, loads, solver):
        pca = PCA(svd_solver=solver).fit(loads)
        self.mean = pca.mean_
        self.components = pca.components_[:4]
        first, second, third = (np.sum(pca.explained_variance_[4:] ** power) for power in (1, 2, 3))
        h0 = 1 - 2 * first * third / (3 * second**2)
        bracket = QUANTILE * np.sqrt(2 * second) * h0 / first + 1 + second * h0 * (h0 - 1) / first**2
        degrees = second**3 / third**2
        pearson = first + third / second * (chi2.ppf(0.995, degrees) - degrees)
        excess = first * bracket ** (1 / h0) / pearson - 1 if bracket > 0 else np.inf
        self.threshold = pearson * (1 + (excess if excess <= 0.4 else 0.4**2 / excess))

    def score(self, loads):
        centred = loads - self.mean
        return np.square(centred - centred @ self.components.T @ self.components).sum(axis=1)


def add_more_if_bigger(loads, direction, ingress, volume):
    """The paper's chaff in each bin, with its power found by a root search."""
    if volume == 0:
        return np.zeros(len(loads))
    means = loads.mean(axis=0)
    unit = means.mean() / 1e8
    budget = volume * (means @ direction) / direction.sum()
    excess = np.maximum(loads[:, ingress] - means[ingress], 0) / unit
    return unit * excess ** brentq(lambda theta: np.log(unit * np.mean(excess**theta) / budget), 0.1, 4)


def room(loads, routing, direction):
    """The most that the flow's links can take on top, in each bin."""
    links = np.flatnonzero(direction * ~np.isnan(routing.capacity))
    return np.maximum((routing.capacity[links] - loads[:, links]) / direction[links], 0).min(axis=1, initial=np.inf)


def attack(weeks, routing, flow, volumes, reject=False, solver=QUICKEST):
    """(fnr, fpr, alarm_rate, auc) of each training week. `volumes` has one entry for each."""
    direction = routing.directions([flow])[0]
    ingress = routing.link_index["*>" + routing.flow_ends[flow].source]
    model = None
    rows = []
    for train, test, volume in zip(weeks, weeks[1:], volumes, strict=False):
        chaff = add_more_if_bigger(train.loads, direction, ingress, volume)
        loads = train.loads + np.outer(np.minimum(chaff, room(train.loads, routing, direction)), direction)
        kept = loads
        if reject and model:
            kept = loads[model.score(loads) <= model.threshold]
        if len(kept) >= 0.1 * len(loads):
            model = Model(kept, solver)

        clean = model.score(test.loads)
        normal = clean[test.deviation < SIZE / 2]
        flood_fits = room(test.loads, routing, direction) >= SIZE
        attacked = model.score(test.loads + SIZE * direction)[flood_fits]
        auc = roc_auc_score(np.r_[np.zeros(len(normal)), np.ones(len(attacked))], np.r_[normal, attacked])
        fnr = np.mean(attacked <= model.threshold)
        fpr = np.mean(normal > model.threshold)
        alarm_rate = np.mean(clean > model.threshold)
        rows.append((fnr, fpr, alarm_rate, auc))
    return rows
