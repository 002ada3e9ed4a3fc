import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from netanom import InputError
from netanom.labels import DEFENCES, Verdict, defend
from netanom.labels.metrics import detection, roc


def flipped(y, rate=0.1, seed=0):
    rng = np.random.default_rng(seed)
    bad, classes = rng.random(len(y)) < rate, y.max() + 1
    return np.where(bad, (y + rng.integers(1, classes, len(y))) % classes, y), bad


def blobs(rows=150, seed=0):
    y = np.arange(rows) % 3
    return np.random.default_rng(seed).normal(size=(rows, 4)) / 3 + 2 * np.eye(4)[y], y


@pytest.mark.parametrize("defence", list(DEFENCES)[1:])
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
        ({"defence": "l2"}, "l2 needs trusted rows"),
        ({"trusted": ([[0], [1]], [0, 1])}, "takes no trusted rows"),
        ({"defence": "knn", "model": RidgeClassifier()}, "trains no model"),
        ({"defence": "crosscheck"}, 'Did you mean "cross-check"'),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        defend(**{"x": [[0], [1], [2], [3]], "y": [0, 0, 1, 1], **arguments})


@pytest.mark.parametrize(("defence", "shape", "classes"), [("knee", (3000, 2), 1000), ("knn", (10**6, 21), 2)])
def test_work_that_would_take_hours_is_refused(defence, shape, classes):
    with pytest.raises(InputError, match=f"{defence} takes at most"):
        defend(np.zeros(shape, np.float32), np.arange(shape[0]) % classes, defence)
