import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.linear_model import Ridge

import netanom
from netanom.labels import back_gradient, defend, load_dataset
from netanom.labels.defences import held_out, mixture
from netanom.labels.defences.clusters import HeldOutLinearModel
from netanom.labels.metrics import detection


def flipped(y, rate=0.1, seed=0):
    rng = np.random.default_rng(seed)
    bad, classes = rng.random(len(y)) < rate, y.max() + 1
    return np.where(bad, (y + rng.integers(1, classes, len(y))) % classes, y), bad


def blobs(rows=150, seed=0):
    y = np.arange(rows) % 3
    return np.random.default_rng(seed).normal(size=(rows, 4)) / 3 + 2 * np.eye(4)[y], y


def test_the_ridges_held_out_scores_equal_refitting_without_the_row():
    x, y = blobs(30)
    new, _ = blobs(5, seed=1)
    trainable = np.arange(30) >= 6
    ridge = held_out.KernelRidge(x, y, 3, trainable)
    scores = np.vstack([ridge.held_out, ridge.predict(new)])
    kernel = np.exp(-held_out.RIDGE_GAMMA * cdist(np.vstack([x, new]), x, "sqeuclidean")) + held_out.RIDGE_INTERCEPT
    for row in range(35):
        rest = np.flatnonzero(trainable & (np.arange(30) != row))
        penalised = kernel[np.ix_(rest, rest)] + held_out.RIDGE_PENALTY * np.eye(len(rest))
        dual = np.linalg.solve(penalised, np.eye(3)[y[rest]] - 1 / 3)
        np.testing.assert_allclose(scores[row], kernel[row, rest] @ dual, atol=0.01)


def test_a_clusters_margins_equal_refitting_without_it_and_without_the_removed_rows():
    x, y = blobs(30)
    cluster = np.array([3, 9, 12])
    model = HeldOutLinearModel(x, y, kept=np.arange(30) >= 2)
    rest = np.setdiff1d(np.arange(2, 30), cluster)
    with_ones = np.column_stack([x, np.ones(30)])
    predictions = Ridge(0.3, fit_intercept=False).fit(with_ones[rest], np.eye(3)[y[rest]]).predict(with_ones[cluster])
    np.testing.assert_allclose(model.margins(cluster), predictions[:, 1:].max(axis=1) - predictions[:, 0])


def test_the_mixtures_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 40, 3))
    y = rng.integers(3, size=40)

    def at(vector):
        return mixture.log_likelihood(mixture.MixtureParameters.from_vector(vector, 2, 3), scores, y)

    point = rng.normal(size=9) / 2
    numeric = approx_fprime(point, lambda vector: at(vector)[0])
    np.testing.assert_allclose(np.concatenate(at(point)[1]), numeric, atol=1e-4)


def test_the_mixture_gives_the_exact_posterior_of_labels_drawn_from_its_own_model():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(1, 20_000, 2))
    chance_of_one = expit(7 * (scores[0, :, 1] - scores[0, :, 0]))
    y = (rng.random(20_000) < chance_of_one) ^ (rng.random(20_000) < 0.2)
    chance_of_label = np.where(y, chance_of_one, 1 - chance_of_one)
    exact = 0.2 * (1 - chance_of_label) / (0.2 * (1 - chance_of_label) + 0.8 * chance_of_label)
    log_odds, _ = mixture.log_odds_of_wrong_labels(scores, y.astype(int), np.arange(20_000))
    assert np.abs(expit(log_odds) - exact).mean() < 0.02


def test_optimised_poison_that_vouches_for_itself_is_found():
    for rows in back_gradient([load_dataset("breast_cancer").split(21, repeat) for repeat in range(3)], steps=10):
        found = detection(defend(rows.x, rows.y), rows.mask)
        assert found["recall"] > 0.8
        assert found["fp"] < 0.04


@pytest.mark.parametrize(("rows", "jitter"), [(300, 0), (300, 0.3), (1700, 0.3)])
def test_a_repeated_point_is_found_in_and_beyond_the_sample(rows, jitter):
    rng, (x, digits) = np.random.default_rng(0), load_digits(return_X_y=True)
    x, y = x[:rows], (digits[:rows] > 4).astype(int)
    point = (8 + 3 * (x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0))).clip(0, 16)
    poison = (point + jitter * rng.normal(size=(rows // 10, 64))).clip(0, 16)
    verdict = defend(np.vstack([x, poison]), np.r_[y, np.zeros(len(poison), int)])
    assert verdict.mask[rows:].all()
    assert verdict.mask[:rows].mean() < 0.01


@pytest.mark.parametrize(("rows", "features"), [(400, 3), (400, 30), (3000, 6)])
def test_a_family_beyond_the_other_class_is_listed_and_kept(rows, features):
    x, y = np.random.default_rng(1).normal(size=(rows, features)), np.arange(rows) % 2
    family = np.arange(1, rows // 10, 2)
    x[y == 1, :3] += 5
    x[family, :3] -= 11
    verdict = defend(x, y)
    assert not verdict.mask.any()
    (group,) = verdict.undecided
    assert group.rows.tolist() == family.tolist()
    assert "rare family" in group.reason


@pytest.mark.parametrize("features", [3, 10, 50])
def test_classes_of_several_clusters_are_left_alone(features):
    x, cluster = make_blobs([200, 170, 20, 15], features, random_state=features)
    irrelevant = np.random.default_rng(0).integers(2, size=len(x))
    assert not defend(np.column_stack([x, irrelevant]), cluster % 2).mask.any()


@pytest.mark.parametrize("rate", [0, 0.03, 0.1, 0.25])
def test_the_rate_is_estimated_among_ten_classes(rate):
    x, y = load_digits(return_X_y=True)
    noisy, bad = flipped(y, rate)
    verdict = defend(x, noisy)
    assert verdict.estimated_rate == pytest.approx(bad.mean(), abs=0.01)
    assert (verdict.mask != bad).mean() < 0.005 + rate / 10


def test_a_winding_boundary_is_followed_and_idle_features_are_ignored():
    board = np.random.default_rng(0).uniform(0, 4, (2000, 2))
    idle = make_classification(2000, 30, n_informative=3, class_sep=3, flip_y=0, random_state=0)
    for x, y in ((board, board.astype(int).sum(axis=1) % 2), idle):
        noisy, bad = flipped(y)
        assert (defend(x, noisy).mask != bad).mean() < 0.035
        assert defend(x, y).estimated_rate < 0.01


def test_the_codes_of_categories_have_no_order():
    x = np.random.default_rng(1).integers(60, size=(3000, 2)).astype(float)
    noisy, bad = flipped((x[:, 0] % 2).astype(int))
    assert (defend(x, noisy, categorical=[True, True]).mask != bad).mean() < 0.005


def test_a_clean_table_of_attack_families_that_look_alike_keeps_its_rows(data):
    table = pd.read_csv(data / "intrusion" / "unsw-nb15.csv.gz").query("label == 'attack'").sample(4000, random_state=0)
    table = table.assign(label=table.pop("family") == "Exploits")
    assert netanom.audit(table, "label").estimated_rate < 0.005


@pytest.mark.parametrize("features", [2, 20])
def test_overlapping_classes_do_not_pass_for_flips(features):
    y = np.arange(2400) % 2
    x = np.random.default_rng(0).normal(size=(2400, features)) + 2.4 * y[:, None] / np.sqrt(features)
    assert defend(x, y).estimated_rate < 0.005


@pytest.mark.parametrize("name", ["nsl-kdd", "unsw-nb15"])
def test_an_intrusion_table_keeps_its_rows_and_loses_its_flips(name, data):
    table = pd.read_csv(data / "intrusion" / f"{name}.csv.gz", nrows=60_000).sample(4000, random_state=0)
    x, y = pd.get_dummies(table.drop(columns=["label", "family"])), (table["label"] == "attack").to_numpy()
    assert defend(x.to_numpy(float), y).estimated_rate < 0.005
    bad = y & (np.random.default_rng(0).random(len(y)) < 0.2)
    assert (defend(x.to_numpy(float), y ^ bad).mask != bad).mean() < bad.mean() / 4


def test_flips_in_a_small_table_of_well_parted_classes_are_not_put_down_to_timid_predictions(data):
    table = pd.read_csv(data / "intrusion" / "nsl-kdd.csv.gz").drop(columns="family")
    for seed in range(10):
        rows, bad = table.sample(1100, random_state=seed), np.random.default_rng(seed).random(1100) < 0.1
        found = netanom.audit(rows.assign(label=(rows["label"] == "attack") ^ bad), "label")
        assert (found.mask != bad).mean() < bad.mean() / 3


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


@settings(max_examples=20)
@given(exponents=st.lists(st.integers(-20, 20), min_size=4, max_size=4), shift=st.floats(-1e3, 1e3))
def test_scores_do_not_depend_on_units(exponents, shift):
    x, y = blobs(60)
    noisy, _ = flipped(y)
    scaled = (x + shift) * 10.0 ** np.array(exponents)
    np.testing.assert_allclose(defend(scaled, noisy).scores, defend(x, noisy).scores, atol=0.02)


@pytest.mark.filterwarnings("error")
@settings(max_examples=15, deadline=None)
@given(rows=st.sampled_from([20, 45, 520]), values=st.integers(1, 3), common=st.floats(0.3, 1), seed=st.integers(0, 99))
def test_tables_of_copies_and_lopsided_classes_give_finite_scores(rows, values, common, seed):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, 2, (rng.random(rows - 3) > common) * rng.integers(1, 3, rows - 3)]
    verdict = defend(rng.integers(values, size=(rows, 2)), y)
    assert np.isfinite(verdict.scores).all()
    assert verdict.estimated_rate <= 0.5


@pytest.mark.parametrize("repeat", ["all rows", "the bad rows", "a bootstrap"])
def test_copies_of_a_row_do_not_vouch_for_it(repeat):
    (x, y), rng = blobs(900), np.random.default_rng(1)
    y, bad = flipped(y, 0.04)
    rows = {
        "all rows": np.tile(np.arange(900), 3),
        "the bad rows": np.r_[0:900, np.tile(np.flatnonzero(bad), 4)],
        "a bootstrap": rng.integers(900, size=2000),
    }[repeat]
    found = netanom.audit(x[rows] + rng.normal(size=x.shape)[rows] / 10, y[rows]).mask
    assert (found != bad[rows]).sum() < 0.1 * bad[rows].sum()


def test_copies_of_a_very_remote_point_are_found_although_a_linear_model_accepts_their_label():
    x, digits = load_digits(return_X_y=True)
    x = x[digits < 2][:200]
    y = digits[digits < 2][:200]
    inverted = np.tile(16 - x.mean(axis=0), (20, 1))
    for label in (0, 1):
        verdict = defend(np.vstack([x, inverted]), np.r_[y, [label] * 20])
        assert np.flatnonzero(verdict.mask).tolist() == list(range(200, 220))
