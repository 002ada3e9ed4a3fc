import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.api import generate as module
from netanom.core.bundled import bundled
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_trace
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.writing import BARE_SUFFIXES, SUFFIXES

AWKWARD = nx.cycle_graph(["=1+1", 'Zürich, "Nord"', "C (old)", "D", "E"])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("links", [False, True])
def test_every_format_reads_back_as_it_was_drawn(tmp_path, suffix, links):
    drawn = netanom.generate(AWKWARD, 2, bin="1h", links=links, out=tmp_path / f"w{suffix}")
    if suffix in BARE_SUFFIXES:
        read = netanom.inspect(tmp_path / f"w{suffix}", topology=AWKWARD, unit="Mbit/s", bin="1h").traffic
    else:
        read = netanom.inspect(tmp_path / f"w{suffix}", topology=AWKWARD).traffic
        assert list(read.index) == list(drawn.index)
    assert list(read.columns) == list(drawn.columns) and drawn.shape == (336, 20 if links else 25)
    assert np.allclose(read, drawn, rtol=1e-6)


def test_names_are_not_written_as_formulas(tmp_path):
    netanom.generate(AWKWARD, 1, bin="1d", out=tmp_path / "w.csv")
    assert not any(name.startswith("=") for name in pd.read_csv(tmp_path / "w.csv").columns)


def test_generated_weeks_are_those_that_a_scenario_sees():
    trace = open_trace(TrafficOptions(), load_routing(NetworkOptions())).redrawn(5, 0)
    assert np.array_equal(netanom.generate(seed=5, links=True)[2016:], trace.week(1).loads)


def test_run_inspect_and_detect_read_the_output(cli, tmp_path):
    assert cli("generate", "--topology", "abilene", "--weeks", 2, "--bin", "30min", "--out", "w.csv").returncode == 0
    summary = json.loads(cli("inspect", "w.csv", "--json").stdout)
    assert (summary["bins"], summary["flows"], summary["bin_seconds"]) == (672, 144, 1800)
    assert cli("detect", "w.csv", "--topology", "abilene", "--out", "alarms.csv").returncode == 0
    attack = {"volume": 0.2, "flows": 3}
    replayed = netanom.run({"traffic": {"files": str(tmp_path / "w.csv")}, "attack": attack}).summary
    drawn = netanom.run({"traffic": {"bin": "30min"}, "attack": attack}).summary
    assert np.allclose(replayed[["fnr", "auc"]], drawn[["fnr", "auc"]], atol=1e-3)


def test_the_bundled_sample_can_be_fitted_and_keeps_its_clock():
    sample = bundled("traces") / "abilene-sample.csv.gz"
    drawn = netanom.generate(files=sample, weeks=3)
    read = netanom.inspect(sample, topology="abilene").traffic
    assert drawn.shape == (3 * 672, 54) and list(drawn.index[:2]) == list(read.index[:2])
    assert np.allclose(drawn.mean(), read.mean(), rtol=0.15)


def test_a_large_network_gives_link_loads_and_says_so(cli, monkeypatch):
    monkeypatch.setattr(module, "MAX_FLOW_VALUES", 1000)
    result = cli("generate", "--weeks", 1, "--out", "w.npy")
    assert "these are link loads" in result.stderr and np.load("w.npy").shape == (2016, 54)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "w.xls"], ".parquet"),
        (["--out", "w.csv", "--weeks", 0], "weeks"),
        (["--out", "w.csv", "--weeks", 9000], "fewer weeks"),
        (["--out", "w.csv", "--topology", "abiline"], 'Did you mean "abilene"'),
        (["--out", "w.csv", "--set", "traffic.bim=1h"], "bin"),
        (["--out", "edges.csv", "--topology", "edges.csv"], "one of the input files"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, tmp_path, arguments, message):
    (tmp_path / "edges.csv").write_text("source,target\nA,B\n")
    result = cli("generate", *arguments)
    assert result.returncode == 2 and message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["source,target\nA,B\n"]


def test_only_its_own_file_is_replaced_unless_forced(cli, tmp_path):
    command = ["generate", "--weeks", 1, "--bin", "6h", "--out", "a.npy"]
    assert [cli(*command).returncode for _ in range(2)] == [0, 0]
    steady = np.load("a.npy")
    (tmp_path / "a.npy").write_text("mine")
    refused = cli(*command)
    assert refused.returncode == 2 and "--force" in refused.stderr and (tmp_path / "a.npy").read_text() == "mine"
    assert cli(*command, "--force", "--drift").returncode == 0
    assert np.load("a.npy").shape == steady.shape and not np.array_equal(np.load("a.npy"), steady)
