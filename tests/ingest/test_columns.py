from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from netanom.api.inspect import draft_columns
from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.reading import read_measured
from netanom.network.routing import route


@pytest.mark.parametrize("between", [">", " -> ", "→", "_", "-", ",", " to ", ":", " "])
def test_names_match_in_any_order_case_and_spelling(between, flows, read):
    spelt = [flow.replace("ATLA-M5", "atlam5").replace("ü", "U").replace(">", between) for flow in flows.columns]
    assert np.array_equal(read(flows.set_axis(spelt, axis=1).iloc[:, ::-1].to_csv()).values, flows)


def test_numbered_nodes_match_by_name_not_by_position(read):
    routing = route(nx.path_graph(["12", "1", "2"]).to_directed())
    recording = read("time,src,dst,value\n0,2,012,7\n0,1.0,1,5\n", routing, bin="5min")
    assert {flow: value for flow, value in zip(routing.flows, recording.values[0], strict=True) if value} == {
        "2>12": 7,
        "1>1": 5,
    }


def test_nodes_that_differ_only_in_punctuation_are_never_confused(flows, read):
    routing = route(nx.path_graph(["A-1", "A.1", "B"]).to_directed())
    assert read(flows.iloc[:, :1].set_axis(["a.1>b"], axis=1), routing).routing.links == ("A.1>B",)
    with pytest.raises(InputError, match='no node "A1"'):
        read(flows.iloc[:, :1].set_axis(["A1>B"], axis=1), routing)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.rename(columns={"D>Zürich": "D>Zuerich"}), 'no node "Zuerich". Did you mean "Zürich"'),
        (lambda f: f.assign(**{"d_d": 1}), '"D>D" and "d_d" are both D>D'),
        (lambda f: f.drop(columns="D>Zürich"), "no column for 1 of the network's flows: D>Zürich"),
        (lambda f: f.assign(**{"*>D": 1}), "the columns are links, but"),
        (lambda f: f.assign(**{"D>Zürich": np.nan}), "no values for D>Zürich"),
        (lambda f: f.to_numpy()[:, 1:], "15 unnamed columns, but the network has 16 flows and 14 links"),
        (lambda f: f.to_numpy()[:, :12], 'flows between different nodes, in order, set traffic.kind = "flows"'),
    ],
)
def test_columns_that_do_not_fit_are_named(change, message, flows, read):
    with pytest.raises(InputError, match=message):
        read(change(flows), bin="5min")


def test_self_flows_may_be_left_out(flows, read):
    others = flows.drop(columns=flows.columns[::5])
    flows.iloc[:, ::5] = 0
    assert np.array_equal(read(others).values, flows)
    assert np.array_equal(read(others.to_numpy(), bin="5min", kind="flows").values, flows)


def test_columns_that_could_be_flows_or_links_need_the_kind(flows, read):
    mesh = route(nx.complete_graph("ABC").to_directed())
    table = flows.iloc[:, :6].set_axis(mesh.links[:6], axis=1)
    with pytest.raises(InputError, match=r"both a flow and a link\. Set traffic\.kind"):
        read(table, mesh)
    assert [read(table, mesh, kind=kind).values.shape[1] for kind in ("flows", "links")] == [9, 6]


def test_some_links_cut_the_routing_and_list_what_they_miss(flows, line, read):
    loads = pd.DataFrame(flows.to_numpy() @ line.matrix.T, flows.index, list(line.links))
    recording = read(loads[["*>D", "Zürich>new_york"]].assign(**{"D>*": np.nan}))
    assert (recording.kind, recording.routing.links) == ("links", ("Zürich>new_york", "*>D"))
    np.testing.assert_allclose(recording.values, flows.to_numpy() @ recording.routing.matrix.T)
    assert recording.findings == (
        "8 flows on no measured link",
        "8 flows that the measured links cannot tell apart",
        "1 empty or patchy column left out",
    )


@pytest.mark.parametrize("seed", range(5))
def test_blind_spots_agree_with_comparing_every_pair(seed):
    routing = route(nx.convert_node_labels_to_integers(nx.grid_2d_graph(2, 3)).to_directed())
    routing = routing.measured(np.random.default_rng(seed).choice(len(routing.links), 6, replace=False))
    columns = routing.matrix.toarray().T
    loads = pd.DataFrame(np.ones((3, 6)), columns=list(routing.links))
    found = read_measured(TrafficOptions(files=loads, unit="Mbit/s", bin="5min", kind="links"), routing)
    cases = {finding.kind: finding.cases for finding in found.findings}
    unseen = [routing.flow_index[flow] for flow in cases["unseen flows"]]
    alike = [[routing.flow_index[flow] for flow in group.split(", ")] for group in cases["alike flows"]]
    seen = np.flatnonzero(columns.any(axis=1))
    parallel = {(a, b) for a in seen for b in seen if a < b and np.linalg.matrix_rank(columns[[a, b]]) == 1}
    assert {(a, b) for group in alike for a in group for b in group if a < b} == parallel
    assert sorted({*range(len(columns))} - {*seen}) == unseen


@pytest.mark.parametrize("header", ["", "column,name\n", "Interface,Link\n"])
def test_a_map_renames_drops_and_adds_up(header, flows, read):
    table = flows.iloc[:, :4].set_axis(["ae0.1", "ae0.2", "Gi0/1", "D>*"], axis=1).assign(cpu=-1)
    table.iloc[2, 0] = np.nan
    Path("map.csv").write_text(f"{header}ae0.1,D>new_york\nAE0.2,d_newyork\nGi0/1,*>D\ncpu,\n")
    recording = read(table, columns="map.csv")
    expected = np.c_[table["ae0.1"] + table["ae0.2"], table["Gi0/1"], table["D>*"]]
    expected[2] = np.nan
    assert recording.routing.links == ("D>new_york", "*>D", "D>*")
    assert np.array_equal(recording.values, expected, equal_nan=True)
    assert Path("map.csv") in recording.files


def test_a_draft_guesses_what_names_tell_and_must_be_finished(flows, line, read):
    expected = {
        "zurich Gi0/1 to new-york out": "Zürich>new_york",
        "zurich Gi0/1 to new-york in": "new_york>Zürich",
        "new_york:ae1:zuri:ifHCInOctets": "drop",
        "atla-m5 customers rx": "*>ATLA-M5",
        "sysUpTime": "drop",
        "=eth3": "?",
    }
    table = flows.iloc[:, :6].set_axis(list(expected), axis=1)
    draft = draft_columns(table, topology=line.graph, out="map.csv")
    assert dict(zip(draft["column"], draft["name"], strict=True)) == expected
    with pytest.raises(InputError, match=r'map\.csv, line 7: "=eth3" has no name yet'):
        read(table, columns="map.csv")
    Path("map.csv").write_text(Path("map.csv").read_text().replace("'=eth3,?", "'=eth3,D>*"))
    assert len(read(table, columns="map.csv").routing.links) == 4
    with pytest.raises(InputError, match="exists already"):
        draft_columns(table, topology=line.graph, out="map.csv")
