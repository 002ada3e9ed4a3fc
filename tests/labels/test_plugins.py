import pickle
import threading
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom import InputError
from netanom.experiment.execution.runner import open_study
from netanom.experiment.scenario.reading import read_scenario
from netanom.labels import ATTACKS, DEFENCES, Cluster, Verdict, load_dataset, poison
from netanom.labels.attacks.back_gradient import Stealthy
from netanom.testing.label_checks import check_label_attack, check_label_defence

MINE = """
import numpy as np

class Shift:
    def __init__(self, by=1):
        self.by = by

    def poison(self, context):
        rows = context.split.validation[: context.count]
        context.split.train.x[:] = 0
        return rows.x, (rows.y + self.by) % context.split.classes

class Far:
    def __init__(self, limit=2.0):
        self.limit = limit

    def flag(self, x, y, classes):
        x -= np.stack([np.median(x[y == label], axis=0) for label in range(classes)])[y]
        return np.linalg.norm(x, axis=1) > self.limit
"""


def test_own_classes_come_from_a_file_with_swept_settings_and_harm_no_other_rows(cli):
    Path("mine.py").write_text(MINE)
    Path("mine.toml").write_text(
        '[labels]\nepochs = 50\nattack = ["flip", "mine.py:Shift"]\nby = [0, 1]\n'
        'defence = ["mine.py:Far", "none"]\nlimit = [1.3, 99]\n'
    )
    done = cli("run", "mine.toml", "--out", "out", "--jobs", 1, "--no-report")
    assert done.returncode == 0, done.stderr
    summary = pd.read_csv("out/summary.csv")
    assert len(summary) == 3 * 3
    harmless = summary.query("by == 0 and defence == 'none'").iloc[0]
    assert harmless["test_accuracy"] > 0.85
    assert summary.query("by == 1 and limit == 1.3")["recall"].item() > 0.7
    assert (summary.query("limit == 99")["estimated_rate"] == 0).all()
    assert pd.read_csv("out/attacks.csv").filter(like="accuracy").notna().sum().tolist() == [2, 2]

    study = open_study(read_scenario("mine.toml"))
    assert (len(study.tasks()), {file.name for file in study.files}) == (3, {"mine.py"})
    pickled = cloudpickle.dumps(study)
    Path("mine.py").unlink()
    accuracy = pickle.loads(pickled).run(study.tasks()[2])["repeats"]["test_accuracy"]
    assert accuracy.tolist() == pytest.approx(summary["test_accuracy"].tolist()[6:])


def test_an_audit_takes_a_users_defence(cli):
    Path("mine.py").write_text(MINE)
    pd.DataFrame({"a": [0] * 20 + [9] * 20, "b": [0, 1] * 20, "y": [1] + [0] * 19 + [1] * 20}).to_csv(
        "t.csv", index=False
    )
    done = cli("audit", "t.csv", "--label", "y", "--ignore", "b", "--defence", "mine.py:Far")
    assert "flagged 0 of 40" in done.stdout

    class Large:
        def flag(self, x, y):
            return Verdict(np.abs(x[:, 0] + 1 - 2 * y), 1)

    flagged = netanom.audit("t.csv", "y", defence=Large).flagged
    assert (flagged["row"].tolist(), flagged["suggested"].isna().all()) == ([0], True)


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ({"attack": ["flip", "back-gradient"], "steps": [1, 2, 3]}, 4),
        ({"attack": ["back-gradient", "stealthy"], "likelihood": [0.2, 0.4]}, 3),
        ({"attack": ["none", "targeted", "cluster"], "jitter": [0, 1], "target": [0, 1]}, 5),
        ({"attack": "flip", "steps": [1, 2], "unroll": 5}, 1),
        ({"model": ["mlp", lambda features, classes: __import__("torch").nn.Linear(2, 3)], "hidden": [2, 3]}, 3),
        ({"defence": ["knn", "knee"], "classifier": ["sklearn.svm:SVC", "sklearn.svm:LinearSVC"]}, 3),
    ],
)
def test_keys_that_do_nothing_do_not_multiply_the_settings(labels, settings):
    assert len(open_study(read_scenario({"labels": labels})).settings) == settings


def test_the_table_of_attacks_repeats_a_flips_numbers_beside_each_number_of_steps():
    labels = {"attack": ["flip", "back-gradient"], "steps": [1, 2], "unroll": 5, "epochs": 20, "defence": "none"}
    result = netanom.run({"labels": labels | {"dataset": "breast_cancer"}}, jobs=1)
    flip, one, two = result.summary["test_loss"]
    assert result.attacks[["steps", "loss_flip", "loss_back-gradient"]].to_numpy().tolist() == [
        [1, flip, one],
        [2, flip, two],
    ]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"attack": "clustr"}, 'Did you mean "cluster"'),
        ({"attack": "fractions:Fraction"}, "no label attack: it must be a class with a method `poison`"),
        ({"defence": "fractions:Fraction"}, "no label defence"),
        ({"jiter": 1}, 'Unknown key "labels.jiter". Did you mean "jitter"'),
        ({"seed": 1}, r"Put it above \[labels\]"),
    ],
)
def test_a_wrong_name_is_refused(labels, message):
    with pytest.raises(InputError, match=message):
        open_study(read_scenario({"labels": labels}))


def test_an_attacker_sees_no_test_rows_and_is_held_to_the_range_of_his_data():
    class Wild:
        def poison(self, context):
            assert (len(context.split.test), context.defence) == (0, None)
            return np.full((context.count, 2), 1e9), np.zeros(context.count)

    split = load_dataset("points").split()
    rows = poison(split, Wild, defence="knn")
    assert (rows.x[rows.poison] == np.vstack([split.train.x, split.validation.x]).max(axis=0)).all()


@pytest.mark.parametrize(
    "attack", [*list(ATTACKS)[:3], Stealthy(steps=2, unroll=5), Cluster(steps=2, unroll=5, clusters=1)]
)
def test_built_in_attacks_pass_their_checks(attack):
    assert len(check_label_attack(attack)) == 4


@pytest.mark.parametrize("defence", list(DEFENCES)[1:])
def test_built_in_defences_pass_their_checks(defence):
    assert len(check_label_defence(defence)) == 4


def having(**members):
    return type("Mine", (), members)()


def copies(self, context):
    rows = context.split.validation[: context.count]
    return rows.x, rows.y


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (having(poison=lambda self, context: None), r"interface: Mine.poison must return \(x, y\)"),
        (having(poison=lambda self, context: (np.zeros((1, 4)), [0])), r"context.count \(13\) rows of 4"),
        (having(poison=lambda self, context: (np.zeros((13, 4)), [7] * 13)), "class numbers from 0 to 2"),
        (having(poison=lambda self, context: poison(context.split, "flip", 0.3)), "more poison than the rate"),
        (having(poison=lambda self, context: (np.random.default_rng().random((13, 4)), [0] * 13)), "repeatable"),
        (having(poison=copies, lock=threading.Lock()), "pickling"),
        (having(poison=copies, poison_many=lambda self, many: [(np.zeros((13, 4)), [0] * 13) for _ in many]), "fast"),
    ],
)
def test_a_broken_attack_is_told_what_is_wrong(attack, message):
    with pytest.raises(InputError, match=message):
        check_label_attack(attack)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        (lambda self, x, y: np.flatnonzero(y), "interface: Mine.flag must return True or False"),
        (lambda self, x, y: Verdict(y * np.nan, 0), "none of them NaN"),
        (lambda self, x, y: np.random.default_rng().random(len(y)) > 0.5, "repeatable"),
        (lambda self, x, y: x[np.arange(len(y)), y] > 0, "better than chance: it flags 0% of plainly wrong"),
    ],
)
def test_a_broken_defence_is_told_what_is_wrong(flag, message):
    with pytest.raises(InputError, match=message):
        check_label_defence(having(flag=flag))
