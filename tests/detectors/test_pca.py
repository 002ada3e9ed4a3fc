from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA as ScikitPCA

from netanom import InputError
from netanom.detectors.batch import Scorer, fit_each
from netanom.detectors.subspace.pca import PCA
from netanom.detectors.subspace.thresholds import laplace_threshold, q_threshold
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import route

ROUTING = route(nx.wheel_graph("ABCDEF").to_directed())


def traffic(rng, bins):
    cycle = 1 + 0.4 * np.sin(np.arange(bins)[:, None] / 9 + rng.uniform(0, 2, 36))
    return rng.lognormal(3, 1, 36) * cycle * rng.lognormal(0, 0.1, (bins, 36)) @ ROUTING.matrix.T


def sums_of(eigenvalues):
    return np.array([np.sum(np.power(eigenvalues, power, dtype=float)) for power in (1, 2, 3)])


def test_scores_and_threshold_follow_from_scikit_learn():
    train, test = np.split(traffic(np.random.default_rng(0), 600), 2)
    ours = PCA().fit(train, ROUTING)
    theirs = ScikitPCA(svd_solver="full").fit(train)
    np.testing.assert_allclose(ours.score(test), np.square(theirs.transform(test)[:, 4:]).sum(axis=1))
    np.testing.assert_allclose(ours.components_, theirs.components_[:4], atol=1e-9)
    assert ours.threshold_ == pytest.approx(q_threshold(sums_of(theirs.explained_variance_[4:]), 0.995))


@pytest.mark.parametrize("eigenvalues", [[1] * 30, [5, 3, 2, 1, 1], [4.2] + [1] * 30])
def test_q_is_near_the_true_quantile_whatever_the_sign_of_its_exponent(eigenvalues):
    scores = np.random.default_rng(0).chisquare(1, (100_000, len(eigenvalues))) @ eigenvalues
    assert q_threshold(sums_of(eigenvalues), 0.995) == pytest.approx(np.quantile(scores, 0.995), rel=0.12)


def test_q_is_continuous_where_its_exponent_is_zero():
    below, at, above = (q_threshold(np.array([3.0, 2.0, 2.0 + step]), 0.995) for step in (-1e-9, 0, 1e-9))
    assert at == pytest.approx(below) and at == pytest.approx(above)


def test_laplace_threshold_is_the_quantile_of_laplace_scores():
    scores = stats.laplace.ppf(np.linspace(0.0001, 0.9999, 9999), loc=7, scale=2)
    assert laplace_threshold(scores, 0.995) == pytest.approx(stats.laplace.ppf(0.995, 7, 2), rel=1e-3)


@settings(max_examples=120)
@example(seed=6819, volume=0.1424, power=3, bins=20, count=6, rejected=0.1, flaw="huge spike", threshold="laplace")
@given(
    seed=st.integers(0, 2**32),
    volume=st.one_of(st.floats(0, 1), st.floats(1, 30), st.just(30)),
    power=st.sampled_from([0, 1, 3, 12]),
    bins=st.sampled_from([20, 200]),
    count=st.integers(1, 6),
    rejected=st.sampled_from([0, 0, 0.1, 0.5]),
    flaw=st.sampled_from(["none", "missing", "constant links", "huge spike"]),
    threshold=st.sampled_from(["q", "laplace"]),
)
def test_fast_path_equals_the_plain_one(seed, volume, power, bins, count, rejected, flaw, threshold):
    rng = np.random.default_rng(seed)
    train, test = np.split(traffic(rng, 2 * bins), 2)
    directions = ROUTING.directions(rng.choice(36, 5))
    shape = (rng.random((5, bins)) + train[:, 0] / train[:, 0].max()) ** power
    chaff = shape / shape.mean(axis=1, keepdims=True) * volume * train.mean()
    if flaw == "missing":
        train[3] = np.nan
        test[[0, 7]] = np.nan
    elif flaw == "constant links":
        train[:, :6] = [0, 0, 0, 5, 5, 5]
    elif flaw == "huge spike":
        train[2] *= 1000
    batch = TargetBatch.of(train, ROUTING, directions, chaff)
    batch = replace(batch, kept=batch.kept & ((rng.random((5, bins)) >= rejected) | (np.arange(bins) < 10)))
    detector = PCA(components=count, threshold=threshold)
    later = TargetBatch.of(test, ROUTING, directions)

    fast = detector.scorer(detector.fit_many(batch), later)
    plain = Scorer(fit_each(detector, batch), later)
    np.testing.assert_allclose(fast.thresholds, plain.thresholds, rtol=1e-5)
    for added in (None, np.array([80.0]), chaff):
        np.testing.assert_allclose(fast.scores(added), plain.scores(added), rtol=1e-5)


def test_fast_path_copes_with_equal_eigenvalues():
    axes = np.diag([9.0, 9, 9, 4, *np.ones(28)])
    batch = TargetBatch.of(100 + np.r_[axes, -axes], ROUTING, ROUTING.directions([1, 8, 9, 10]), np.ones((4, 64)))
    for model in PCA().fit_many(batch):
        np.testing.assert_allclose(model.components_.T @ model.components_, np.diag(np.arange(32) < 4), atol=1e-9)
        assert model.threshold_ == pytest.approx(q_threshold(sums_of([2 / 63] * 28), 0.995))


@pytest.mark.parametrize(("rank", "components"), [(3, 3), (3, 40), (0, 1)])
def test_components_must_be_below_the_rank(rank, components):
    rng = np.random.default_rng(0)
    loads = 0.1 + rng.random((50, rank)) @ rng.random((rank, 32))
    with pytest.raises(InputError, match=f"rank of the training loads, which is {rank} "):
        PCA(components=components).fit(loads, ROUTING)
    with pytest.raises(InputError, match="rank"):
        PCA(components=components).fit_many(TargetBatch.of(loads, ROUTING, ROUTING.directions([1, 2, 3, 4])))


def test_identification_names_the_flow_and_its_size():
    train, test = np.split(traffic(np.random.default_rng(1), 400), 2)
    flows = np.arange(200) % 36
    named, sizes = PCA().fit(train, ROUTING).identify(test + 5000 * ROUTING.directions(flows))
    assert (named == flows).all()
    np.testing.assert_allclose(sizes, 5000, rtol=0.05)
