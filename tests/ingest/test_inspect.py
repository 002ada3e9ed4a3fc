import json
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.core.errors import InputError
from netanom.network.routing import route


@pytest.fixture
def days(line):
    values = np.random.default_rng(1).uniform(10, 30, (4 * 96, 16))
    return pd.DataFrame(values, pd.date_range("2024-05-01", periods=4 * 96, freq="15min"), list(line.flows))


def cases(traffic, line):
    findings = netanom.inspect(traffic, topology=line.graph, unit="Mbit/s").findings
    return findings.groupby("kind")["case"].apply(list).to_dict()


def test_ordinary_traffic_has_no_findings(days, line):
    assert cases(days, line) == {}


def test_each_oddity_is_found_where_it_was_put(days, line):
    days.iloc[192:288] = days.iloc[96:192].to_numpy()
    days.iloc[300:304] *= 0.01
    days.iloc[310:312, 12:] = 0
    days.iloc[320, 1] = 5000
    days.iloc[340:380] = days.iloc[339].to_numpy()
    assert cases(days.drop(days.index[8:12]), line) == {
        "gaps": ["1h from 2024-05-01 02:00"],
        "copies": [
            "1d from 2024-05-03 00:00 repeats the traffic of 1d before",
            "10h from 2024-05-04 13:00 stays the same",
        ],
        "outages": ["1h from 2024-05-04 03:00: the whole network", "30min from 2024-05-04 05:30: D sends nothing"],
        "spikes": [
            "15min from 2024-05-04 08:00: ATLA-M5>Zürich reaches 5,000 Mbit/s, and the total "
            f"{days.iloc[320].sum() / days.drop(days.index[8:12]).sum(axis=1).median():.1f} times its median"
        ],
    }


def test_dead_and_failed_links(days, line):
    loads = days.iloc[:, :14].set_axis(line.links, axis=1).assign(**{"*>D": 0.0})
    loads.iloc[4:8, 0] = 0
    found = cases(loads, line)
    assert found["dead links"] == ["*>D"]
    assert found["outages"] == ["1h from 2024-05-01 01:00: ATLA-M5>Zürich carries nothing"]


def test_a_wrong_unit_shows_as_loads_over_capacity():
    found = netanom.inspect(
        np.random.default_rng(0).uniform(1, 9, (9, 144)), topology="abilene", unit="Gbit/s", bin="5min"
    )
    assert "over capacity" in set(found.findings["kind"])


def ring(slow):
    """Six nodes in a ring, whose link from A to B has the weight `slow`."""
    graph = nx.cycle_graph("ABCDEF").to_directed()
    graph.edges["A", "B"]["weight"] = graph.edges["B", "A"]["weight"] = slow
    return graph


@pytest.mark.parametrize("error", [0, 0.02])
def test_link_loads_from_other_paths_are_a_finding(error, read):
    routing, rng = route(ring(9)), np.random.default_rng(0)
    loads = rng.uniform(10, 30, (50, 36)) @ routing.matrix.T * rng.normal(1, error, (50, 24))
    loads = pd.DataFrame(loads, columns=list(routing.links))
    assert not any("paths" in finding for finding in read(loads, routing, bin="5min").findings)
    assert any(
        "do not fit the network's paths" in finding for finding in read(loads, route(ring(1)), bin="5min").findings
    )


@pytest.mark.parametrize("week", ["week01.txt.gz", "week11.npy", "week21.npy"])
def test_abilenes_loads_fit_its_weights_and_not_hop_counts(week, data):
    found = real(data, f"abilene/{week}", unit="100B/bin", bin="5min")
    loads = pd.DataFrame(found.traffic.to_numpy() @ found.routing.matrix.T, columns=list(found.routing.links))
    for topology, fits in (("abilene", True), (nx.DiGraph(list(found.routing.graph.edges)), False)):
        kinds = netanom.inspect(loads, topology=topology, unit="Mbit/s", bin="5min").findings["kind"]
        assert ("paths" not in set(kinds)) == fits


def test_a_small_spike_is_not_rounded_to_nothing():
    loads = pd.DataFrame({"uplink": [10] * 20 + [300] + [10] * 20})
    assert netanom.inspect(loads, unit="kbit/s", bin="5min").findings["finding"][0].endswith("(up to 0.3 Mbit/s)")


def test_nodes_are_the_same_in_any_letter_case_without_a_topology():
    table = pd.DataFrame({"time": "2024-05-01 10:00", "src": ["BASEL", "Bern"], "dst": ["bern", "Basel"], "mbps": 5})
    traffic = netanom.inspect(table, bin="5min").traffic
    assert traffic.iloc[0].to_dict() == {"Basel>Basel": 0, "Basel>Bern": 5, "Bern>Basel": 5, "Bern>Bern": 0}


def test_the_traffic_comes_back_as_a_table(days, line):
    found = netanom.inspect(days.iloc[:, ::-1] * 1000, topology=line.graph, unit="kbit/s")
    pd.testing.assert_frame_equal(found.traffic, days.rename_axis("time"), check_freq=False, check_index_type=False)


def test_the_command_describes_a_topology(cli):
    summary = json.loads(cli("inspect", "abilene", "--json").stdout)
    assert (summary["nodes"], summary["links"], summary["flows"]) == (12, 54, 144)
    assert [each["nodes"] for each in json.loads(cli("inspect", "abilene", "geant", "--json").stdout)] == [12, 23]


def test_a_topologys_counts_are_those_of_its_routing():
    found = netanom.inspect("abilene")
    routing, summary = found.routing, found.summary
    assert (summary["links"], summary["flows"]) == routing.matrix.shape
    assert summary["links_with_capacity"] == np.isfinite(routing.capacity).sum()


@pytest.mark.parametrize(
    ("arguments", "unused"), [(["abilene"], {"pandas", "scipy"}), (["t.csv", "--unit", "Mbps"], {"networkx", "scipy"})]
)
def test_the_command_loads_only_the_libraries_that_it_needs(arguments, unused, days, tmp_path):
    days.to_csv(tmp_path / "t.csv")
    script = "import sys; from netanom.cli.main import app; app(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, "inspect", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Findings" in done.stdout and not unused & set(done.stdout.split())


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_the_command_describes_traffic_without_a_topology(shape, days, cli):
    days = days.drop(days.index[5]).rename_axis("time")
    pairs = pd.MultiIndex.from_tuples([flow.split(">") for flow in days.columns], names=["source", "target"])
    (days if shape == "wide" else days.set_axis(pairs, axis=1).stack([0, 1]).rename("value")).to_csv("t.csv")
    summary = json.loads(cli("inspect", "t.csv", "--unit", "Mbit/s", "--json").stdout)
    assert (summary["bins"], summary["flows"], summary["bin_seconds"]) == (384, 16, 900)
    assert summary["mean_total_mbps"] == pytest.approx(days.sum(axis=1).mean())
    assert (
        "1 missing bin in 1 gap\n    15min from 2024-05-01 01:15" in cli("inspect", "t.csv", "--unit", "Mbit/s").stdout
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to inspect"),
        (["nowhere.csv"], "does not exist"),
        (["t.csv"], "Set traffic.unit"),
        (["t.csv", "--unit", "furlongs"], "not a rate of traffic"),
        (["t.csv", "--set", "traffic.counter=true"], "counters"),
        (["t.csv", "--unit", "Mbit/s", "--topology", "abilene"], "--draft-columns"),
    ],
)
def test_bad_input_exits_2_with_the_fix(arguments, message, days, cli):
    days.to_csv("t.csv")
    done = cli("inspect", *arguments)
    assert done.returncode == 2 and message in done.stderr and not done.stdout


def test_a_recording_can_go_to_a_worker(days, read):
    assert np.array_equal(pickle.loads(pickle.dumps(read(days))).values, days)


def real(data, files, topology="abilene", **settings):
    return netanom.inspect(data / files, topology=topology, **settings)


def test_zhangs_text_and_the_sndlib_archive_hold_the_same_first_day(data):
    text = real(data, "abilene/week01.txt.gz", unit="100B/bin", bin="5min").traffic.to_numpy()[:288]
    archive = real(data, "abilene/sndlib-2004-03-01.tgz").traffic.to_numpy()
    np.testing.assert_allclose(archive, text * (1 - np.eye(12).ravel()), atol=1e-6)
    np.testing.assert_allclose(real(data, "abilene/zhang/X01.gz").traffic, text[:36])


def test_geants_matrices_and_table_agree(data):
    topology = data / "geant/topology-anonymised.xml"
    table = real(data, "geant/three-weeks-kbps.csv.gz", topology, unit="kbit/s").traffic
    pd.testing.assert_frame_equal(real(data, "geant/totem", topology).traffic, table[:4], rtol=1e-5)


def test_the_known_faults_of_the_abilene_weeks_are_found(data):
    findings = real(data, "abilene/week*.npy", unit="100B/bin", bin="5min").findings.set_index("kind")["case"]
    assert findings["copies"].tolist() == [
        f"1d from bin {2016 * week} repeats the traffic of 1d before" for week in (7, 10)
    ]
    assert "110min from bin 842: LOSAng sends nothing" in findings["outages"].tolist()


def test_every_sample_loads_or_says_why_not(data):
    files = [path for folder in ("formats", "abilene", "geant") for path in (data / folder).rglob("*")]
    refused = set()
    for path in files:
        if path.is_file() and path.stem not in ("Kdl", "Cogentco"):
            try:
                netanom.inspect(path, unit="kbit/s", bin=None if path.suffix in (".xml", ".tgz") else "15min")
            except InputError as error:
                assert path.name in str(error)
                refused.add(path.name)
    assert refused <= {
        "readme.txt", "LICENSE_SNDLib", "demands", "Abilene.0000.demands", "Geant2012.0000.demands",
        "1221.latencies.intra", "1221.weights.intra", "demandMatrix-geant-uhlig-15min-20050504-1500.xml",
    }  # fmt: skip


def test_coarse_values_that_recur_by_chance_are_no_copies():
    loads = pd.DataFrame({"uplink": np.random.default_rng(0).integers(70, 90, 3000)})
    assert netanom.inspect(loads, unit="Mbit/s", bin="15min").findings.empty


@pytest.mark.parametrize("address", ["https://noc:s3cret@127.0.0.1:1/loads.csv", "noc:s3cret@127.0.0.1:1"])
def test_an_address_given_as_a_file_is_refused_and_not_repeated(address, cli):
    done = cli("inspect", address)
    assert done.returncode == 2 and "traffic.prometheus" in done.stderr and "s3cret" not in done.stderr


@pytest.mark.parametrize("text", ["hour,a,b,c\n0,1,2,3\n1,2,3,7\n", "a,b,c\n1,2,3\n2,3,7\n", "x,y,z\n1,2,3\n2,3,7\n"])
def test_undated_series_with_names_of_one_letter_are_traffic(tmp_path, text):
    (tmp_path / "loads.csv").write_text(text)
    found = netanom.inspect(tmp_path / "loads.csv", unit="Mbit/s", bin="1h")
    assert found.traffic.to_numpy().tolist() == [[1, 2, 3], [2, 3, 7]]


@pytest.mark.parametrize("cells", [[[1, 2], [3]], [{"a": 1}, {"a": 2}], [b"\xff", b"b"]])
@pytest.mark.parametrize("saved", [False, True])
def test_a_column_of_lists_or_bytes_is_left_out_as_text_is(tmp_path, cells, saved):
    table = pd.DataFrame({"time": ["2024-05-01 00:00", "2024-05-01 00:05"], "eth0": [5, 2], "tags": cells})
    table.to_parquet(tmp_path / "loads.parquet")
    found = netanom.inspect(tmp_path / "loads.parquet" if saved else table, unit="Mbit/s")
    assert found.traffic.to_dict("list") == {"eth0": [5, 2]}


def test_port_numbers_may_be_categories():
    table = pd.DataFrame({"time": ["2024-05-01 00:00", "2024-05-01 00:05"], "port": [7, 7], "value": [5, 2]})
    found = netanom.inspect(table.astype({"port": "category"}), unit="Mbit/s")
    assert found.traffic.to_dict("list") == {"7": [5, 2]}


@pytest.mark.parametrize("columns", [[0], ["eth0"], [0, 1], [0, 1, 2, 3]])
@pytest.mark.parametrize("dated", [False, True])
def test_the_numbers_that_pandas_puts_around_few_series_are_no_traffic(tmp_path, columns, dated):
    values = np.outer([5, 9, 7], [10, 13, 12, 17][: len(columns)])
    times = pd.date_range("2024-05-01", periods=3, freq="h") if dated else None
    pd.DataFrame(values, times, columns).to_csv(tmp_path / "loads.csv")
    found = netanom.inspect(tmp_path / "loads.csv", unit="Mbit/s", bin="1h")
    assert found.traffic.to_numpy().tolist() == values.tolist()


@pytest.mark.parametrize(
    "parts", [["year", "month", "day", "hour"], ["date", "hour"], ["month", "day", "hour"], ["hour"], ["sample"]]
)
def test_the_parts_of_a_time_are_no_traffic_and_hours_pass_midnight(parts):
    times = pd.date_range("2024-05-31 12:00", periods=40, freq="h")
    loads = np.random.default_rng(0).uniform(10, 30, 40)
    table = pd.DataFrame({part: range(40) if part == "sample" else getattr(times, part) for part in parts})
    found = netanom.inspect(table.assign(eth0=loads), unit="Mbit/s", bin="1h")
    assert found.traffic.to_dict("list") == {"eth0": pytest.approx(loads)}
    assert found.summary["start"] == ("2024-05-31T12:00:00" if parts[0] in ("year", "date") else None)
