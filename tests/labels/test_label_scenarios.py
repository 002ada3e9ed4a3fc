import gzip
import json
import pickle
import re
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import recall_score

import netanom
from netanom.experiment.execution.runner import open_study
from netanom.experiment.scenario.reading import bundled_scenarios, read_scenario
from netanom.labels import DEFENCES, MLP, PAPER_DATASETS, Dataset, load_dataset
from netanom.labels.data.rows import stack
from netanom.report.labels import figures as label_figures

QUICK = {"steps": 3, "unroll": 30, "epochs": 100}


def run(repeats=2, **labels):
    return netanom.run({"repeats": repeats, "labels": QUICK | labels}, jobs=1)


@pytest.fixture(scope="module")
def result():
    return run(dataset=["points", "breast_cancer"], attack=["none", "flip", "back-gradient"], defence=list(DEFENCES))


def test_the_summary_has_a_row_for_each_setting_whose_rates_add_up(result):
    summary = result.summary
    assert list(summary)[:5] == ["dataset", "model", "attack", "rate", "defence"]
    assert len(summary) == 2 * 3 * 6
    np.testing.assert_allclose(summary["true_rate"], (summary["attack"] != "none") * 11 / 111)
    np.testing.assert_allclose(summary["estimated_rate"], summary["fp"] + summary["true_rate"] - summary["fn"])
    assert (summary.groupby(["dataset", "attack"])["test_loss_before"].nunique() == 1).all()
    assert (summary.query("defence == 'none'").eval("test_loss == test_loss_before")).all()


def test_a_clean_row_equals_training_by_hand(result):
    splits = [load_dataset("breast_cancer").split(0, repeat) for repeat in range(2)]
    fitted = MLP(epochs=100).fit(*stack([split.train for split in splits]), 2, [split.seed for split in splits])
    loss, accuracy = fitted.evaluate(*stack([split.test for split in splits]))
    row = result.summary.query("dataset == 'breast_cancer' and attack == 'none' and defence == 'none'").iloc[0]
    expected = [loss.mean(), loss.std(ddof=1), accuracy.mean(), 2]
    assert row[["test_loss", "test_loss_sd", "test_accuracy", "n"]].tolist() == pytest.approx(expected, abs=1e-5)


def test_a_setting_does_not_depend_on_what_else_is_swept(result):
    alone = run(dataset="Breast-Cancer", attack="back-gradient", defence="knee").summary
    among = result.summary.query("dataset == 'breast_cancer' and attack == 'back-gradient' and defence == 'knee'")
    pd.testing.assert_frame_equal(alone, among.reset_index(drop=True))


def test_the_papers_tables_repeat_the_summary_with_means_over_datasets(result):
    rows = result.summary.query("attack == 'flip' and defence == 'knn'")
    assert result.attacks["dataset"].tolist() == ["points", "breast_cancer", "mean", "std"]
    losses = rows["test_loss_before"]
    assert result.attacks["loss_flip"].tolist() == pytest.approx([*losses, losses.mean(), losses.std()])
    assert result.defences.query("attack == 'flip'")["fp_knn"].tolist()[:3] == pytest.approx([*rows.fp, rows.fp.mean()])


def test_the_report_draws_the_papers_figures(result):
    names = {chart.name for chart in label_figures.figures(result)}
    assert names == {
        "errors",
        "recall",
        "trajectory",
        "knees-knee",
        "knee-passes",
        "knees-cross-check",
        "roc",
        "surfaces",
    }


def test_no_attack_has_a_rate_of_zero_and_stands_beside_every_rate_of_the_others():
    result = run(1, dataset="breast_cancer", attack=["none", "flip"], rate=[0.1, 0.2], defence="knn")
    expected = [["none", 0], ["flip", 0.1], ["flip", 0.2]]
    for table in ("summary", "defended", "repeats"):
        assert result[table][["attack", "rate"]].to_numpy().tolist() == expected
    clean_loss = result.summary["test_loss_before"][0]
    assert result.attacks[["rate", "loss_none"]].to_numpy().tolist() == [[0.1, clean_loss], [0.2, clean_loss]]


def test_knee_makes_as_many_passes_as_it_is_told():
    def passes(**keys):
        knees = run(1, dataset="breast_cancer", attack="flip", rate=0.2, **keys)["knees"]
        return knees.query("defence == 'knee'")["iteration"].max()

    assert passes(defence="knee") > 2
    assert passes(defence=["knn", "knee"], defence_options={"passes": 2}) == 2
    assert passes(defence="knee", passes=1) == 1


def test_options_for_an_own_defence_may_stand_beside_built_in_defences():
    class Far:
        def __init__(self, limit):
            self.limit = limit

        def flag(self, x, y):
            return np.abs(x).max(axis=1) > self.limit

    summary = run(1, attack="flip", defence=["knee", Far], defence_options={"limit": 0}).summary
    assert summary["estimated_rate"][0] < 0.2
    assert summary["estimated_rate"][1] == 1


def test_class_names_that_look_like_paths_stay_whole_in_the_tables_the_record_and_the_report(cli):
    names = ["/api/v1/login", "/admin/login", "/tmp"]
    rows = load_dataset("points").rows[:150]
    pd.DataFrame(rows.x, columns=["u", "v"]).assign(page=np.array(names)[rows.y]).to_csv("web.csv", index=False)
    Path("web.toml").write_text(
        '[labels]\ndataset = "web.csv"\nlabel = "page"\nepochs = 20\nattack = "targeted"\ndefence = "knn"\n'
        'source = ["/admin/login", "/tmp"]\ntarget = "/api/v1/login"\n'
    )
    done = cli("run", "web.toml", "--out", "out", "--jobs", 1)
    assert done.returncode == 0, done.stderr
    classes = pd.read_csv("out/classes.csv")
    assert set(classes["class"]) == set(names)
    assert set(classes["source"]) == {"/admin/login", "/tmp"}
    recorded = json.loads(Path("out/run.json").read_text())["scenario"]["labels"]
    assert recorded["source"] == ["/admin/login", "/tmp"]
    assert recorded["target"] == "/api/v1/login"
    page = Path("out/report.html").read_text()
    assert "/api/v1/login" in page
    assert "/admin/login" in page
    assert not re.search(r"[^/]login", re.sub(r"data:[^\"']*", "", page))


def test_a_users_table_net_and_classifier_run_export_and_redraw(cli):
    rows = load_dataset("points").rows[:150]
    table = pd.DataFrame({"u": 1000 + 50 * rows.x[:, 0], "v": rows.x[:, 1].clip(0)}).round(2)
    table.assign(kind=np.array(["$x^$", "<b>", "7"])[rows.y]).to_csv("mine.csv", index=False)
    Path("net.py").write_text(
        "from torch import nn\nclass Mine(nn.Linear):\n    def __init__(self):\n        super().__init__(2, 3)\n"
    )
    Path("mine.toml").write_text(
        '[labels]\ndataset = "mine.csv"\nlabel = "kind"\nmodel = "net.py:Mine"\nepochs = 50\nsteps = 2\nunroll = 9\n'
        'rate = [0, 0.1]\nclassifier = "sklearn.naive_bayes:GaussianNB"\nexport = true\n'
    )
    done = cli("run", "mine.toml", "--out", "out", "--jobs", 1)
    assert done.returncode == 0, done.stderr
    poison = pd.read_csv("out/poison.csv")
    exported = pd.read_csv(Path("out", poison["file"].iloc[0]))
    assert (list(exported), len(exported), len(poison)) == (["u", "v", "kind"], 56, 6)
    assert exported.loc[poison["row"], "kind"].tolist() == poison["label"].tolist()
    assert (poison["label"] != poison["true_label"]).all()
    assert len(exported.drop(poison["row"]).merge(table)) == 50
    assert cli("report", "out").returncode == 0
    assert Path("out/figures/loss-against-rate.png").exists()

    study = open_study(read_scenario("mine.toml"))
    pickled = cloudpickle.dumps(study)
    Path("mine.csv").unlink()
    Path("net.py").unlink()
    loss = pickle.loads(pickled).run(study.tasks()[1])["repeats"]["test_loss"]
    assert loss.tolist() == pytest.approx(pd.read_csv("out/summary.csv")["test_loss"].tolist()[1:])


def test_the_cnn_learns_images_from_arrays():
    y = np.arange(60) % 2
    images = np.random.default_rng(0).random((60, 12, 12)) * 50
    images[y == 1, 4:8] += 200
    summary = run(1, dataset=Dataset.from_arrays(images, y), model="cnn", steps=1, unroll=5, defence="knee").summary
    assert summary[["test_accuracy", "recall"]].to_numpy().tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"dataset": "mnist17"}, 'Did you mean "mnist_17"'),
        ({"dataset": pd.DataFrame({"a": [1]})}, "labels.label is missing"),
        ({"defense": "knee"}, 'Did you mean "defence"'),
        ({"rate": 10}, "labels.rate is 10"),
        ({"rate": 0.001}, "no poison row"),
        ({"model": "cnn"}, "square images"),
        ({"classifier": "fractions:Fraction"}, "no fit and predict"),
        ({"train_rows": 30_000}, "too few"),
        ({"defence": "knee", "defence_options": {"bogus": 2}}, '"bogus", which is no option of knee'),
        ({"defence_options": {"passes": 2}}, '"passes", which is no option of cross-check'),
        ({"defence": "knee", "defence_options": {"passes": 0}}, "passes is 0"),
        ({"defence": "knee", "passes": 1, "defence_options": {"passes": 2}}, "set both"),
        ({"attack_options": {"steps": 2}}, "for your own attack"),
    ],
)
def test_a_bad_scenario_is_refused_before_any_work(labels, message):
    with pytest.raises(netanom.InputError, match=message):
        open_study(read_scenario({"labels": labels}))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_agrees_with_the_cpu():
    cpu, cuda = run(dataset="breast_cancer", defence="knee", device=["cpu", "cuda"]).summary["test_loss_before"]
    assert cuda == pytest.approx(cpu, rel=0.01)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_cuda_is_refused_where_there_is_none():
    with pytest.raises(netanom.InputError, match="no CUDA device"):
        run(device="cuda")


@pytest.mark.parametrize("name", PAPER_DATASETS)
def test_real_datasets_have_the_sizes_of_the_papers_first_table(data, name):
    split = load_dataset(name).split()
    total = len(split.train) + len(split.validation) + len(split.test)
    published = {"breast_cancer": (540, 30, 2), "points": (300, 2, 3), "spambase": (4200, 57, 2)}
    images = (6300, 784, 3) if name.endswith("156") else (2100, 784, 2)
    assert (total, split.train.x.shape[1], split.classes) == published.get(name, images)
    assert name in published or (split.train.x.min(), split.train.x.max()) == (0, 1)


def test_every_bundled_label_scenario_opens(data):
    names = [name for name in bundled_scenarios() if name.startswith("labels-")]
    assert len(names) == 6
    assert all(open_study(read_scenario(name)).tasks() for name in names)


def test_idx_files_with_all_ten_digits_are_read_and_a_cut_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("NETANOM_DATA", str(tmp_path))
    (folder := tmp_path / "mnist").mkdir()
    labels = (np.arange(11_000) % 10).astype(np.uint8)
    images = b"\0\0\x08\x03" + np.array([11_000, 2, 2], ">u4").tobytes() + np.repeat(labels * 20, 4).tobytes()
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    (folder / "train-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01" + (11_000).to_bytes(4) + labels.tobytes())
    dataset = load_dataset("mnist_17")
    assert dataset.labels.tolist() == [1, 7]
    train = dataset.split().train
    np.testing.assert_allclose(train.x[:, 0], np.array([20, 140])[train.y] / 255, rtol=1e-6)
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(images[:-9]))
    with pytest.raises(netanom.InputError, match="not a whole IDX file"):
        load_dataset("mnist_17")


def test_each_classs_recall_equals_scikit_learns(result):
    splits = [load_dataset("breast_cancer").split(0, repeat) for repeat in range(2)]
    fitted = MLP(epochs=100).fit(*stack([split.train for split in splits]), 2, [split.seed for split in splits])
    x, y = stack([split.test for split in splits])
    recalls = np.array(
        [recall_score(*pair, average=None) for pair in zip(y, fitted.log_probabilities(x).argmax(2), strict=True)]
    )
    setting = "dataset == 'breast_cancer' and attack == 'none' and defence == 'none'"
    rows = result["classes"].query(setting)
    assert rows["class"].tolist() == ["benign", "malignant"]
    assert rows["test_recall"].tolist() == rows["test_recall_before"].tolist() == pytest.approx(recalls.mean(axis=0))
    assert result.summary.query(setting)["worst_recall"].item() == pytest.approx(recalls.min(axis=1).mean())


def test_targeted_poison_lowers_the_recall_of_its_source_and_a_defence_restores_it():
    classes = run(dataset="breast_cancer", attack="targeted", rate=0.2, defence="l2", epochs=400)["classes"]
    benign, malignant = classes[["test_recall_before", "test_recall"]].to_numpy()
    assert malignant[0] < benign[0] - 0.15
    assert malignant[1] > malignant[0] + 0.03


def test_nsl_kdd_has_the_published_counts(data):
    dataset = load_dataset("NSL-KDD")
    assert dict(zip(dataset.labels, np.bincount(dataset.rows.y), strict=True)) == {"attack": 11_743, "benign": 13_449}
    assert (len(dataset.features), dataset.split().train.x.shape) == (41, (1000, 118))


def test_nsl_kdd_is_downloaded_in_its_publishers_layout(tmp_path, monkeypatch):
    lines = [
        f"{n % 7},{'tcp' if n % 3 else 'udp'},http,SF,{'0.5,' * 37}{'normal' if n % 4 else 'satan'},21\n"
        for n in range(25_192)
    ]
    (tmp_path / "nsl-kdd").mkdir()
    (tmp_path / "nsl-kdd" / "KDDTrain+_20Percent.txt").write_text("".join(lines))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.delenv("NETANOM_DATA", raising=False)
        monkeypatch.setenv("NETANOM_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NETANOM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        dataset = load_dataset("nsl_kdd")
    assert dataset.labels[dataset.rows.y[:5]].tolist() == ["attack", "benign", "benign", "benign", "attack"]
    assert (dataset.features[1], dataset.columns.categories[1]) == ("protocol_type", ["tcp", "udp"])
