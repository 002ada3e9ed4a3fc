import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from netanom import InputError
from netanom.labels import DEFENCES, Verdict, back_gradient, defend, load_dataset
from netanom.labels.defences import mixture
from netanom.labels.metrics import detection, roc
from netanom.labels.models.ridge import PENALTY, KernelRidge


def flipped(y, rate=0.1, seed=0):
    rng = np.random.default_rng(seed)
    bad, classes = rng.random(len(y)) < rate, y.max() + 1
    return np.where(bad, (y + rng.integers(1, classes, len(y))) % classes, y), bad


def blobs(rows=150, seed=0):
    y = np.arange(rows) % 3
    return np.random.default_rng(seed).normal(size=(rows, 4)) / 3 + 2 * np.eye(4)[y], y


@pytest.mark.parametrize("defence", DEFENCES[1:])
def test_every_defence_finds_plain_flips_under_text_labels(defence):
    (x, y), names = blobs(), np.array(["ham", "spam", "=eggs"])
    noisy, bad = flipped(y)
    trusted = (blobs(seed=1)[0], names[y]) if defence in ("l2", "lof") else None
    given = x.copy()
    verdict = defend(x, names[noisy], defence, trusted=trusted)
    assert verdict.mask[bad].all()
    assert verdict.mask[~bad].mean() < (0.15 if trusted else 0.02)
    assert (verdict.mask == (verdict.scores > verdict.cut)).all()
    assert (x == given).all()
    assert trusted or (verdict.suggested[bad] == names[y[bad]]).all()


@pytest.mark.parametrize("defence", ["knee", "cross-check"])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        RidgeClassifier(),
        RandomForestClassifier(10, min_samples_leaf=5),
        lambda features, classes: nn.Linear(features, classes),
    ],
    ids=["pipeline", "margins", "forest", "torch"],
)
def test_a_defence_takes_any_classifier_and_repeats_itself(defence, model):
    x, y = blobs()
    noisy, bad = flipped(y)
    verdict = defend(x, noisy, defence, model=model)
    assert (verdict.mask != bad).mean() < 0.02
    assert (verdict.scores == defend(x, noisy, defence, model=model).scores).all()
    assert not hasattr(model, "classes_")


def test_knn_and_l2_equal_a_plain_loop():
    (x, y), (known, labels) = blobs(60), blobs(60, seed=1)
    noisy, _ = flipped(y, 0.3)
    votes, distances = [], []
    for row, label in enumerate(noisy):
        nearest = noisy[np.argsort(cdist(x, x)[row])[1:11]]
        votes.append(max(np.mean(nearest == other) for other in range(3) if other != label))
        own = known[labels == label]
        usual = np.quantile(np.sort(cdist(own, own))[:, 5], 0.99)
        distances.append(np.sort(cdist(x, own)[row])[4] / usual)
    np.testing.assert_allclose(defend(x, noisy, "knn").scores, votes)
    np.testing.assert_allclose(defend(x, noisy, "l2", trusted=(known, labels)).scores, distances)


def test_held_out_support_equals_refitting_without_the_row():
    x, y = blobs(30)
    keep = np.arange(30) >= 6
    support, _ = KernelRidge(x.astype(np.float32), np.arange(30), 0.5).held_out(y, 3, keep)
    kernel = np.exp(-0.5 * cdist(x, x, "sqeuclidean")) + 0.1
    for row in range(30):
        rest = np.flatnonzero(keep & (np.arange(30) != row))
        dual = np.linalg.solve(kernel[np.ix_(rest, rest)] + PENALTY * np.eye(len(rest)), np.eye(3)[y[rest]] - 1 / 3)
        np.testing.assert_allclose(support[row], kernel[row, rest] @ dual, atol=0.01)


def test_the_mixtures_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    model = mixture._Mixture(rng.normal(size=(2, 40, 3)), rng.integers(3, size=40), rng.random((40, 2)))
    at = rng.normal(size=11) / 2
    rises = [model.likelihood_and_slopes(at + d)[0] - model.likelihood_and_slopes(at - d)[0] for d in 1e-6 * np.eye(11)]
    np.testing.assert_allclose(model.likelihood_and_slopes(at)[1].sum(axis=1), np.array(rises) / 2e-6, atol=1e-5)


def test_cross_check_finds_optimised_poison_that_vouches_for_itself():
    for rows in back_gradient([load_dataset("breast_cancer").split(21, repeat) for repeat in range(3)], steps=10):
        found = detection(defend(rows.x, rows.y), rows.mask)
        assert found["recall"] > 0.8
        assert found["fp"] < 0.04


@pytest.mark.parametrize("rate", [0, 0.03, 0.1, 0.25])
def test_cross_check_estimates_the_rate_among_ten_classes(rate):
    x, y = load_digits(return_X_y=True)
    noisy, bad = flipped(y, rate)
    verdict = defend(x, noisy)
    assert verdict.estimated_rate == pytest.approx(bad.mean(), abs=0.01)
    assert (verdict.mask != bad).mean() < 0.005 + rate / 10


def test_cross_check_follows_a_winding_boundary_and_ignores_idle_features():
    board = np.random.default_rng(0).uniform(0, 4, (2000, 2))
    idle = make_classification(4000, 30, n_informative=3, class_sep=3, flip_y=0, random_state=0)
    for x, y in ((board, board.astype(int).sum(axis=1) % 2), idle):
        noisy, bad = flipped(y)
        assert (defend(x, noisy).mask != bad).mean() < 0.035
        assert defend(x, y).estimated_rate < 0.01


@pytest.mark.parametrize("name", ["breast_cancer", "points", "spambase", "mnist_156"])
def test_a_clean_class_of_one_row_in_twenty_survives(name, request):
    if name in ("spambase", "mnist_156"):
        request.getfixturevalue("data")
    rows, lost = load_dataset(name).rows, []
    for seed in range(4):
        rng, rare = np.random.default_rng(seed), rows.y == seed % 2
        drawn = rows[np.r_[rng.permutation(np.flatnonzero(rare))[:10], rng.permutation(np.flatnonzero(~rare))[:190]]]
        lost.append(defend(drawn.x, drawn.y).mask[:10].mean())
    assert np.mean(lost) <= 0.1


def test_labels_that_features_cannot_predict_are_kept_with_a_caution():
    rng = np.random.default_rng(0)
    verdict = defend(rng.normal(size=(400, 5)), rng.integers(3, size=400))
    assert verdict.estimated_rate < 0.01
    assert "cannot tell" in verdict.notes[0]
    assert not defend(*blobs()).notes


@given(exponents=st.lists(st.integers(-20, 20), min_size=4, max_size=4), shift=st.floats(-1e3, 1e3))
def test_cross_check_does_not_depend_on_units(exponents, shift):
    x, y = blobs(60)
    noisy, _ = flipped(y)
    scaled = (x + shift) * 10.0 ** np.array(exponents)
    np.testing.assert_allclose(defend(scaled, noisy).scores, defend(x, noisy).scores, atol=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("defence", ["cross-check", "knee", "knn"])
@given(data=st.data(), rows=st.integers(2, 12))
def test_tiny_and_degenerate_tables_give_finite_scores(defence, data, rows):
    x = data.draw(st.lists(st.tuples(*[st.sampled_from([0, 1, -3, 1e6])] * 2), min_size=rows, max_size=rows))
    y = [0, 1, *data.draw(st.lists(st.integers(0, 3), min_size=rows - 2, max_size=rows - 2))]
    verdict = defend(x, y, defence)
    assert np.isfinite(verdict.scores).all()
    assert not verdict.mask.all() or defence == "knn"


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_auc_equals_scikit_learns_and_the_roc_never_falls(pairs):
    scores, poison = map(np.array, zip((2, True), (2, False), *pairs, strict=True))
    assert detection(Verdict(scores, 2), poison)["auc"] == pytest.approx(roc_auc_score(poison, scores))
    curve = roc(scores, poison, np.linspace(0, 1, 11))
    assert curve[0] == pytest.approx((scores[poison] > scores[~poison].max()).mean(), abs=1e-9)
    assert (np.diff(curve) >= 0).all()
    assert curve[-1] == 1
    assert roc(0 * scores, poison, np.linspace(0, 1, 11)) == pytest.approx(np.linspace(0, 1, 11), abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [0] * 4}, "one class"),
        ({"y": [0, 1, 0]}, "one label for each row"),
        ({"y": ["a", None, "b", "a"]}, r"y\[1\] is missing"),
        ({"x": [[0], [np.nan], [2], [3]]}, r"x\[1, 0\] is nan"),
        ({"x": [["a"]] * 4}, "must hold numbers"),
        ({"defence": "l2"}, "need trusted rows"),
        ({"trusted": ([[0], [1]], [0, 1])}, "no other defence takes them"),
        ({"defence": "knn", "model": RidgeClassifier()}, "trains no model"),
        ({"defence": "crosscheck"}, 'Did you mean "cross-check"'),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        defend(**{"x": [[0], [1], [2], [3]], "y": [0, 0, 1, 1], **arguments})
