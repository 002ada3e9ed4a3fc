from importlib import import_module

import numpy as np
import pytest
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.cluster import KMeans
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from netanom import InputError
from netanom.detectors.adapter import adapt
from netanom.detectors.subspace.pca import PCA

TRAIN = np.random.default_rng(0).normal(100, 5, (200, 4))
TEST = np.r_[np.random.default_rng(1).normal(100, 5, (50, 4)), np.full((1, 4), 150.0)]


def pyod(module, name, **settings):
    pytest.importorskip("pyod", reason="PyOD comes with the bench extra")
    return getattr(import_module(f"pyod.models.{module}"), name)(**settings)


def flags(estimator):
    model = adapt(estimator).fit(TRAIN, None)
    scores = model.score(TEST)
    assert scores.argmax() == len(TEST) - 1
    return scores > model.threshold_


@pytest.mark.parametrize(
    "estimator",
    [
        IsolationForest(n_estimators=20, random_state=3),
        EllipticEnvelope(random_state=3),
        LocalOutlierFactor(novelty=True),
        make_pipeline(StandardScaler(), OneClassSVM(nu=0.1)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_detectors_flag_what_they_predict(estimator):
    assert np.array_equal(flags(estimator), estimator.fit(TRAIN).predict(TEST) == -1)


@pytest.mark.parametrize("piped", [False, True])
def test_pyod_detectors_flag_what_they_predict(piped):
    estimator = make_pipeline(StandardScaler(), pyod("knn", "KNN")) if piped else pyod("knn", "KNN")
    assert np.array_equal(flags(estimator), estimator.fit(TRAIN).predict(TEST) == 1)


def test_novelty_is_switched_on_in_a_copy():
    estimator = make_pipeline(StandardScaler(), LocalOutlierFactor())
    assert flags(estimator)[-1]
    assert not estimator[-1].novelty and not hasattr(estimator[0], "mean_")


def test_an_unset_random_state_still_repeats_and_a_set_one_counts():
    def scores(state):
        estimator = make_pipeline(StandardScaler(), IsolationForest(n_estimators=5, random_state=state))
        return adapt(estimator).fit(TRAIN, None).score(TEST)

    assert np.array_equal(scores(None), scores(None))
    assert not np.array_equal(scores(None), scores(1))


class Ranking(OutlierMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.train_ = X

    def decision_function(self, X):
        return 3 - np.abs(X - np.r_[self.train_, X].mean(axis=0)).max(axis=1)


@pytest.mark.parametrize("make", [Ranking, lambda: pyod("ecod", "ECOD")], ids=["own", "ECOD"])
def test_a_bin_is_not_ranked_among_those_scored_with_it(make):
    model = adapt(make()).fit(TRAIN, None)
    assert model.score(np.tile(TEST[-1], (40, 1))) == pytest.approx(model.score(TEST[-1:])[0])


def test_our_own_detectors_pass_through():
    class Mixed(OutlierMixin, BaseEstimator):
        def fit(self, loads, routing): ...
        def score(self, loads): ...

    for detector in PCA(), Mixed(), adapt(IsolationForest()):
        assert adapt(detector) is detector


class NoRouting:
    def fit(self, loads): ...
    def score(self, loads): ...


class NoScore:
    def fit(self, loads, routing): ...


class Transductive(OutlierMixin, BaseEstimator):
    def fit(self, X, y=None): ...


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (IsolationForest, "Pass an instance"),
        (make_pipeline(StandardScaler(), KMeans()), "KMeans is an estimator, but no outlier detector"),
        (NoRouting(), r"no method fit\(self, loads, routing\)"),
        (NoScore(), r"no method score\(self, loads\)"),
        (Transductive(), "no decision_function"),
        (3, "int has no method fit"),
    ],
)
def test_anything_else_is_told_what_it_lacks(thing, message):
    with pytest.raises(InputError, match=message):
        adapt(thing)


def test_a_bad_option_is_bad_input():
    with pytest.raises(InputError, match=r"IsolationForest cannot be fitted.*contamination"):
        adapt(IsolationForest(contamination=7)).fit(TRAIN, None)


@pytest.mark.parametrize("name", ["COF", "SOD", "CD", "SOS", "LMDD"])
def test_a_detector_that_cannot_score_a_bin_alone_is_refused(name):
    loads = np.random.default_rng(0).normal(100, 5, (60, 20))
    with pytest.raises(InputError, match=f"{name} cannot score a new bin by itself"):
        adapt(pyod(name.lower(), name)).fit(loads, None)


def test_pyods_autoencoder_gives_the_same_scores_twice_and_prints_nothing(capsys):
    torch = pytest.importorskip("torch")
    loads = np.random.default_rng(0).normal(100, 5, (64, 6))
    detector = adapt(pyod("auto_encoder", "AutoEncoder", epoch_num=2))
    first = detector.fit(loads, None).score(loads)
    torch.rand(1)
    assert np.array_equal(detector.fit(loads, None).score(loads), first)
    assert not capsys.readouterr().err
