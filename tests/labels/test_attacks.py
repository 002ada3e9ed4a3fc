import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netanom
from netanom import InputError
from netanom.labels import MLP, Cluster, Targeted, load_dataset, poison, read_labelled
from netanom.labels.attacks.back_gradient import BackGradient
from netanom.labels.data.columns import Columns
from netanom.labels.data.rows import stack

QUICK = {"steps": 4, "unroll": 30}
NET = MLP(epochs=100)


@pytest.fixture(scope="module")
def split():
    return load_dataset("breast_cancer").split(3)


def accuracy(rows, split, dropped=None):
    fitted = NET.fit(*stack([rows]), split.classes, [split.seed], None if dropped is None else ~dropped[None])
    return fitted.evaluate(*stack([split.test]))[1][0]


@pytest.mark.parametrize("in_place", [False, True])
def test_targeted_relabels_real_rows_of_the_source_alone(split, in_place):
    rows = poison(split, Targeted(source="Benign", target="malignant", in_place=in_place))
    cancer = load_dataset("breast_cancer")
    assert len(rows.poison) == (10 if in_place else 11)
    assert set(cancer.labels[cancer.rows.y[rows.row_numbers[rows.poison]]]) == {"benign"}
    assert set(cancer.labels[rows.y[rows.poison]]) == {"malignant"}
    assert (rows.y == cancer.rows.y[rows.row_numbers])[~rows.mask].all()
    assert len(set(rows.row_numbers)) == len(rows)


def test_targeted_hides_the_rarer_class_by_default(split):
    rows = poison(split, "targeted")
    assert (set(split.labels[rows.origin.y]), set(split.labels[rows.y[rows.poison]])) == ({"malignant"}, {"benign"})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"source": "malign"}, 'no class "malign". Did you mean "malignant"'),
        ({"source": "benign", "target": "BENIGN"}, "Name two classes"),
        ({"rate": 0.5}, 'needs 100 poison rows, but there are 82 validation rows of "malignant"'),
    ],
)
def test_targeted_is_refused_where_it_cannot_work(labels, message):
    with pytest.raises(InputError, match=message):
        netanom.run({"labels": {"dataset": "breast_cancer", "attack": "targeted", **labels}})


def test_cluster_repeats_at_most_two_points_and_does_more_harm_than_flips(split):
    rows = poison(split, Cluster(**QUICK), model=NET)
    assert len(rows.poison) == 11
    assert len(np.unique(rows.x[rows.poison], axis=0)) <= 2
    assert ((split.low <= rows.x) & (rows.x <= split.high)).all()
    assert accuracy(rows, split) < accuracy(poison(split, "flip"), split) - 0.03


def test_jitter_spreads_the_copies_by_that_share_of_a_deviation(split):
    rows = poison(split, Cluster(jitter=0.2, clusters=1, steps=1, unroll=5), model=NET)
    assert np.median(rows.x[rows.poison].std(axis=0, ddof=1)) == pytest.approx(0.2, abs=0.04)


def test_cluster_gets_past_a_defence_that_stops_it_when_it_is_not_aimed(split):
    class Sphere:
        def flag(self, x, y):
            centres = np.stack([np.median(x[y == label], axis=0) for label in (0, 1)])
            return np.linalg.norm(x - centres[y], axis=1) > 5

    blind, aimed = (poison(split, Cluster(**QUICK), model=NET, defence=defence) for defence in ("none", Sphere))
    caught = [Sphere().flag(rows.x, rows.y) for rows in (blind, aimed)]
    assert caught[0][blind.poison].all()
    assert not caught[1][aimed.poison].all()
    assert accuracy(aimed, split, caught[1]) < accuracy(blind, split, caught[0])


@pytest.fixture(scope="module")
def flows():
    rng, bad = np.random.default_rng(0), np.arange(180) % 3 == 0
    return pd.DataFrame(
        {
            "id": np.arange(180),
            "proto": np.where(rng.random(180) < 0.2 + 0.6 * bad, "udp", rng.choice(["tcp", "icmp"], 180)),
            "packets": rng.poisson(3 + 6 * bad),
            "kind": np.where(bad, "attack", "benign"),
            "sequence": rng.integers(2**32, size=180),
            "seconds": rng.exponential(1 + bad).round(9),
        }
    )


def test_poison_on_a_table_is_valid_rows_under_the_tables_own_columns(flows):
    labels = {"dataset": flows, "label": "kind", "attack": ["flip", "back-gradient", "stealthy", "cluster"]}
    labels |= {"defence": ["none", "knn"], "export": True, "jitter": 0.3, "step_size": 0.2, "epochs": 50}
    result = netanom.run({"labels": labels | QUICK}, jobs=1)
    own = flows.drop(columns="id")
    assert result["poison"].groupby("attack")["file"].nunique().to_dict() == {
        "flip": 1,
        "back-gradient": 1,
        "stealthy": 1,
        "cluster": 2,
    }
    for (attack, file), listed in result["poison"].groupby(["attack", "file"]):
        exported = result[file.removesuffix(".csv")]
        assert exported.dtypes.map(lambda kind: kind.kind).to_dict() == own.dtypes.map(lambda kind: kind.kind).to_dict()
        assert list(exported) == list(own)
        assert set(exported["proto"]) <= {"tcp", "udp", "icmp"}
        assert len(exported.drop(listed["row"]).merge(own)) == 60
        real = exported.loc[listed["row"]].merge(own, on=["proto", "packets", "sequence", "seconds"])
        assert len(real) == (7 if attack == "flip" else 0)
        for column in ("packets", "sequence", "seconds"):
            assert exported[column].between(own[column].min(), own[column].max()).all()


@pytest.mark.parametrize("attack", [BackGradient(**QUICK), Cluster(**QUICK)])
def test_the_net_trains_on_the_valid_rows_too(flows, attack):
    split = read_labelled(flows, "kind").dataset.split()
    own = poison(split, attack, model=NET).x * split.scale + split.centre
    np.testing.assert_allclose(np.sort(own[:, 3:], axis=1), [[0, 0, 1]] * len(own), atol=1e-5)
    np.testing.assert_allclose(own[:, 0], own[:, 0].round(), atol=1e-5)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-99, 99), st.floats(-9, 9), st.integers(0, 1)), min_size=1))
def test_one_hot_features_lead_back_to_their_rows_through_noise(rows):
    columns, x = Columns("abcd", {0: "xyz", 3: "pq"}, integers=[1]), np.array(rows, float)
    noise = np.random.default_rng(0).uniform(-0.4, 0.4, (len(x), 7)) * (np.arange(7) != 1)
    np.testing.assert_array_equal(columns.nearest(columns.one_hot(x) + noise), x)


def test_even_a_short_cluster_attack_costs_mnist_17_a_tenth_of_its_accuracy(data):
    split = load_dataset("mnist_17").split(5)
    assert accuracy(poison(split, Cluster(steps=6, unroll=50), model=NET), split) < 0.9
