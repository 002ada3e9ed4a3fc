"""A watch of a real Prometheus whose targets are scraped at their own offsets, and some of whose series stop."""

import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import netanom

START = 1709510400
BINS = 9 * 288
REMOVED = 8 * 288
FLOOD = REMOVED + 100
STORED = Path(__file__).parents[2] / "stored" / "state-1-prometheus"


def line():
    graph = nx.path_graph("ABCD")
    graph.edges["B", "C"]["capacity"] = 2500
    return graph


def counter(rates, offset):
    """The times and the totals of a byte counter that is scraped so many seconds into each bin."""
    edges = START + 300.0 * np.arange(len(rates) + 1)
    totals = 1e12 + np.r_[0, np.cumsum(rates)] * 300e6 / 8
    return edges[:-1] + offset, np.interp(edges[:-1] + offset, edges, totals).round()


def network_samples():
    """The port D>* is removed, and then a flood from A to D fills the link B>C for two hours."""
    routing = netanom.load_network(line())
    loads = np.random.default_rng(0).normal(100, 3, (BINS, 16)) @ routing.matrix.T
    flood = slice(FLOOD, FLOOD + 24)
    room = 2500 - loads[flood, routing.link_index["B>C"]]
    samples = {}
    for link, rates in zip(routing.links, loads.T.copy(), strict=True):
        rates[flood] += {"*>A": 6000, "A>B": 6000, "B>C": room, "C>D": room}.get(link, 0)
        router = link.strip("*>")[0]
        times, totals = counter(rates, 20 + 70 * "ABCD".index(router))
        stop = REMOVED if link == "D>*" else None
        samples[f'ifHCOutOctets{{job="network",instance="{router}",link="{link}"}}'] = times[:stop], totals[:stop]
    return samples


def port_samples():
    """In the job "down" one of two routers stops, and in "alias" one port gets another description."""
    rng = np.random.default_rng(0)
    samples = {}
    for job in "down", "alias":
        for port in range(4):
            rates = rng.normal(500, 10, BINS)
            rates[FLOOD : FLOOD + 6] += 5000 * (port == 0)
            times, totals = counter(rates, 7)
            name = f'ifHCInOctets{{job="{job}",instance="r{port // 2}",ifName="xe{port % 2}",ifAlias="%s"}}'
            stop = REMOVED if port == 3 or (port == 2 and job == "down") else None
            samples[name % f"c{port}"] = times[:stop], totals[:stop]
            if stop and job == "alias":
                samples[name % "new"] = times[stop:], totals[stop:]
    return samples


@pytest.fixture(scope="module")
def server(prometheus):
    return prometheus(network_samples() | port_samples())


def keys(server, query, end_bin):
    period = {"traffic.start": START, "traffic.end": START + 300 * end_bin}
    return {"traffic.prometheus": server, "traffic.query": query, **period}


def test_a_removed_port_a_full_link_and_a_dead_feed_are_one_incident_each(server, cli):
    nx.write_gml(line(), "line.gml")

    def call(end_bin):
        settings = [f"--set={key}={value}" for key, value in keys(server, "ifHCOutOctets", end_bin).items()]
        done = cli("detect", "--topology", "line.gml", "--state", "state", "--json", *settings)
        assert done.returncode == 0, done.stderr
        return [[row[key] for key in ("id", "change", "kind", "target", "full")] for row in json.loads(done.stdout)]

    assert call(REMOVED - 9) == call(REMOVED + 5) == []
    assert call(REMOVED + 14) == [[1, "opened", "no-data", "D>*", ""]]
    news = [change for end_bin in range(FLOOD, FLOOD + 5) for change in call(end_bin)]
    assert {change[0] for change in news} == {2} and news[0][1] == "opened"
    assert call(FLOOD + 40) == [[2, "closed", "flood", "A>D", "B>C"]]
    assert call(BINS + 6) == []
    assert call(BINS + 14) == [[3, "opened", "no-data", "all", ""]]
    assert call(BINS + 900) == []


def test_a_feed_whose_newest_sample_is_days_old_is_an_open_incident_in_a_first_call(server, tmp_path):
    found = netanom.detect(None, line(), overrides=keys(server, "ifHCOutOctets", BINS + 900), state=tmp_path)
    assert found.changes[["kind", "target"]].to_numpy().tolist() == [["no-data", "D>*"], ["no-data", "all"]]


@pytest.mark.parametrize("job", ["down", "alias"])
def test_the_others_keep_their_names_and_are_watched(server, tmp_path, job):
    query = f'ifHCInOctets{{job="{job}"}}'
    for end_bin in REMOVED - 9, REMOVED + 2, REMOVED + 50, FLOOD - 1, BINS:
        found = netanom.detect(overrides=keys(server, query, end_bin), state=tmp_path)
    whole = netanom.detect(overrides=keys(server, query, BINS))
    for result in found, whole:
        blind, flood = result.incidents.itertuples()
        assert blind.kind == "no-data" and "r1 c3 xe1" in blind.series and blind.open
        assert (flood.target, flood.start_bin, flood.end_bin) == ("r0 c0 xe0", FLOOD, FLOOD + 5)


def test_a_watch_of_format_1_goes_on_under_the_names_that_it_gave(server, tmp_path):
    """The sample watched two ports of one router, up to the middle of the flood. Never rewrite it."""
    state = shutil.copytree(STORED / "watch", tmp_path / "watch")
    for end_bin in FLOOD + 5, BINS:
        found = netanom.detect(overrides=keys(server, 'ifHCInOctets{job="down",instance=~"r0"}', end_bin), state=state)
    assert found.incidents[["id", "target", "end_bin", "open"]].to_numpy().tolist() == [[1, "c0 xe0", FLOOD + 5, False]]
