"""Flows and links are found by their names as people type them, also where a ready matrix calls them anything."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.network.names import Names
from netanom.network.routing import route
from netanom.network.topology import NetworkOptions, load_routing, load_topology

ROUTING = route(nx.path_graph(["New-York", "Zürich", "Bern"]).to_directed())


@pytest.mark.parametrize(
    "typed", ["new york -> zurich", "NEW-YORK_Zürich", "Zürich <- New-York", "zurich from newyork", "newyork to zurich"]
)
def test_other_spellings_find_the_link(typed):
    assert Names(ROUTING).find(typed) == "New-York>Zürich"


@pytest.mark.parametrize(
    ("typed", "reason"),
    [("Bern<->Zürich", "one direction"), ("Bern>Zurch", 'Did you mean "Zürich"?'), ("eth0", "no flow or link")],
)
def test_a_name_that_fits_nothing_gets_its_reason(typed, reason):
    assert Names(ROUTING).find(typed) is None
    assert reason in Names(ROUTING).why_unknown(typed)


def test_a_ready_matrix_keeps_names_without_ends():
    shares = [[1, 1, 0, 0, 1], [0, 1, 1, 0, 0], [0, 0, 0, 1, 1]]
    labelled = pd.DataFrame(
        shares, index=["Uplink", "Core", "Spare"], columns=["web", "mail", "backup", "voice", "dns"]
    )
    routing = load_routing(NetworkOptions(routing=labelled))
    assert routing.flow_ends == (None,) * 5
    assert Names(routing).find("UPLINK") == "Uplink"
    bare = load_routing(NetworkOptions(routing=np.array(shares)))
    assert bare.flows == ("flow1", "flow2", "flow3", "flow4", "flow5")
    assert bare.links == ("link1", "link2", "link3")
    with pytest.raises(netanom.InputError, match="came from a routing matrix"):
        netanom.load_network(bare)


def test_zhangs_list_of_links_gives_nodes_in_its_order(tmp_path):
    (tmp_path / "links").write_text("B,A 1 0\nA,B 2 0\n*,B 3 1\nB,* 4 2\n*,A 5 1\nA,* 6 2\n")
    assert route(load_topology(tmp_path / "links")).links == ("B>A", "A>B", "*>B", "B>*", "*>A", "A>*")
