"""A scenario as people really type it gives the clean one's result, and every swept key gets a column of its own."""

import tomllib
from html import unescape
from pathlib import Path

import pandas as pd
import pytest

import netanom
from netanom.experiment.scenario.sweep import parse_overrides

CLEAN = """
[attack]
scheme = ["burst", "random"]
flows = ["LOSAng>NYCMng"]
[detector]
name = "pca"
threshold = "q"
[anomaly]
shape = "ramp"
"""


def summary(scenario, **overrides):
    return netanom.run(scenario, {key.replace("__", "."): value for key, value in overrides.items()}, jobs=1).summary


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(' "', "\u00a0\u201c").replace('["', "[\u201c").replace('"', "\u201d"),
        CLEAN.upper(),
        CLEAN.title(),
        CLEAN.replace(">", " -> "),
    ],
    ids=["BOM and CRLF", "curly quotes", "upper case", "title case", "arrow"],
)
def test_other_spellings_give_the_clean_result(tmp_path, typed):
    (tmp_path / "typed.toml").write_bytes(typed.encode())
    expected = summary(tomllib.loads(CLEAN), attack__volume=0.1)
    pd.testing.assert_frame_equal(summary(tmp_path / "typed.toml", attack__volume=0.1), expected)


def test_set_takes_numbers_and_truth_values_as_python_writes_them():
    assert parse_overrides(["a=[.1, .25]", "b=True"]) == {"a": [0.1, 0.25], "b": True}


def test_numbers_and_truth_values_in_quotes_are_recorded_as_such():
    typed = netanom.run({"repeats": ["1", "2"], "attack": {"flows": 2, "volume": "0.1", "quiet": "false"}}, jobs=1)
    clean = netanom.run({"repeats": [1, 2], "attack": {"flows": 2, "volume": 0.1, "quiet": False}}, jobs=1)
    assert typed.record["scenario"] == clean.record["scenario"]


def test_a_key_that_is_none_is_recorded_with_its_default():
    result = netanom.run({"attack": {"flows": 2}, "traffic": {"source": None}, "network": {"topology": None}}, jobs=1)
    assert result.record["scenario"]["traffic"]["source"] == "synthetic"
    assert result.record["scenario"]["network"]["topology"] == "abilene"


def test_a_dictionary_may_have_dotted_keys():
    pd.testing.assert_frame_equal(summary({"attack.flows": 2}), summary({"attack": {"flows": 2}}))


def test_a_duration_alone_makes_the_dos_last():
    lasting = summary({"attack.flows": 2, "anomaly.duration": "2h"})
    pd.testing.assert_frame_equal(
        lasting, summary({"attack.flows": 2, "anomaly": {"duration": "2h", "shape": "sustained"}})
    )


def test_numbered_nodes_need_no_quotes():
    def failing(ends):
        return summary({"network": {"topology": "geant", "events": [{"at": "8d", "down": ends}]}}, attack__flows=2)

    pd.testing.assert_frame_equal(failing([1, 3]), failing(["1", "3"]))


class Level:
    def __init__(self, size=1.0, week=1.0, score=1.0):
        self.factor = size * week * score

    def fit(self, loads, routing):
        self.threshold_ = self.factor * loads.sum(axis=1).mean()

    def score(self, loads):
        return loads.sum(axis=1)


@pytest.mark.parametrize(
    ("keys", "key", "values", "column"),
    [
        ({}, "detector.threshold", ["q", "laplace"], "threshold"),
        ({}, "repeats", [1, 2], "repeats"),
        ({}, "traffic.bin", ["15min", "1h"], "traffic_bin"),
        ({"detector.name": Level}, "detector.size", [1.0, 1.2], "detector_size"),
        ({"detector.name": Level}, "detector.week", [1.0, 1.2], "detector_week"),
        ({"detector.name": Level}, "detector.score", [1.0, 1.2], "detector_score"),
    ],
)
def test_a_swept_key_never_takes_the_name_of_a_result(keys, key, values, column):
    scenario = {"attack.flows": 2, **keys}
    result = netanom.run(scenario, {key: values}, jobs=1)
    assert result.summary[column].tolist() == values
    alone = [netanom.run(scenario, {key: value}, jobs=1).summary["alarm_rate"][0] for value in values]
    assert result.summary["alarm_rate"].tolist() == pytest.approx(alone)
    assert len(netanom.table(result, rows=key, columns="scheme", values="alarm_rate")) == 2


def test_the_scenario_in_a_report_repeats_the_run(cli):
    Path("first.toml").write_text(CLEAN)
    cli("run", "first.toml", "--out", "first", "--set", "seed=3", "--set", "detector.components=[3, 5]")
    Path("again.toml").write_text(unescape(Path("first/report.html").read_text().split("<pre>")[1].split("</pre>")[0]))
    cli("run", "again.toml", "--out", "again", "--no-report")
    assert Path("again/summary.csv").read_bytes() == Path("first/summary.csv").read_bytes()
