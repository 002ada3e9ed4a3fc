"""Against a real server."""

import json
import time
from datetime import datetime

import networkx as nx
import numpy as np
import pytest
import requests

from netanom.api.inspect import inspect
from netanom.api.loading import load_network, load_traffic
from netanom.core.errors import InputError
from netanom.ingest.binning import to_bins
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus import fetching
from netanom.ingest.prometheus.storing import with_stored_reply
from netanom.ingest.sampling import read_samples

T0, START = 1709510400, datetime(2024, 3, 4)
BINS, LOST = 100, [40, 41, 42, 43]
NETWORK = load_network(nx.path_graph("ABC"))
LINKS = NETWORK.links[:2]
MBPS = np.random.default_rng(0).uniform(50, 150, (BINS, 2)).round(3)
GRID = T0 + 300.0 * np.arange(BINS + 1)


def totals(times, link):
    """A byte counter at these times, on a link that carries MBPS."""
    return np.interp(times, GRID, 1e12 + np.r_[0, np.cumsum(MBPS[:, link] * 300e6 / 8)]).round()


@pytest.fixture(scope="module")
def server(prometheus):
    samples, kept = {}, np.delete(np.arange(BINS + 1), LOST)
    for at, link in enumerate(LINKS):
        labels = f'{{job="snmp",link="{link}"}}'
        samples[f"ifHCOutOctets{labels}"] = GRID[kept], totals(GRID[kept], at)
        samples[f"load{labels}"] = GRID[kept[:-1]], MBPS[kept[:-1], at]
        often = np.arange(T0, GRID[-1] + 1, 60.0)
        samples[f"often_bytes_total{labels}"] = often, totals(often, at)
        samples[f"often_load{labels}"] = often[:-1], np.repeat(MBPS[:, at], 5) + np.tile([-2, -1, 0, 1, 2], BINS)
        samples[f"often_twin{labels}"] = samples[f"often_load{labels}"]
        for host in range(at + 1):  # The second host comes later.
            port = f'node_network_receive_bytes_total{{device="eth{at}",instance="h{host}",job="node"}}'
            samples[port] = GRID[50 * host :], totals(GRID[50 * host :], at)
        samples[f"seldom_bytes_total{labels}"] = GRID[::3], totals(GRID[::3], at)
        late = GRID + 20 + 70 * at + np.random.default_rng(at).uniform(0, 25, BINS + 1).round(3)
        samples[f"late_bytes_total{labels}"] = late, (late - T0) * 1e7
        restarted = totals(GRID, at)
        restarted[50:] -= restarted[50] - 1000
        samples[f"restarted_bytes_total{labels}"] = GRID, restarted
        samples[f"seconds{labels}"] = T0 + np.arange(12_000.0), np.arange(12_000.0) % 7 + 1
    return prometheus(samples, "--query.max-samples=12000")


def load(server, query, **keys):
    return load_traffic(None, NETWORK, **{"prometheus": server, "query": query, "start": T0, "end": GRID[-1], **keys})


def without(*bins):
    values = MBPS.copy()
    values[list(bins)] = np.nan
    return pytest.approx(values, nan_ok=True, rel=1e-6)


def test_counters_need_no_unit_and_lost_scrapes_are_missing_bins(server):
    traffic = load(server, 'ifHCOutOctets{job="snmp"}')
    assert (traffic.start, traffic.bin_seconds, traffic.routing.links) == (START, 300, LINKS)
    assert traffic.loads == without(39, *LOST)


def test_counters_go_by_the_time_of_each_scrape(server):
    traffic = load(server, "late_bytes_total")
    assert traffic.start == START and traffic.loads == pytest.approx(np.full((BINS, 2), 80))


def test_a_reset_is_a_missing_bin(server):
    assert load(server, "restarted_bytes_total").loads == without(49)


@pytest.mark.parametrize(("query", "unit"), [("load", "Mbit/s"), ("1000 * sum by (link) (load)", "kbit/s")])
def test_the_look_back_does_not_fill_an_outage(server, query, unit):
    traffic = load(server, query, unit=unit)
    assert traffic.start == START and traffic.loads == without(*LOST)


@pytest.mark.parametrize(
    ("query", "unit"),
    [
        ("often_bytes_total", None),
        ("often_load", "Mbit/s"),
        ("often_load * 1", "Mbit/s"),
        ('sum by (link) ({__name__="often_load"})', "Mbit/s"),
        ('avg by (link) ({__name__=~"often_load|often_twin"})', "Mbit/s"),
        ("(often_bytes_total - often_bytes_total offset 5m) / 300", "B/s"),
    ],
)
def test_frequent_scrapes_give_the_mean_of_each_bin(server, query, unit):
    traffic = load(server, query, unit=unit)
    assert traffic.start == START and traffic.loads == without()


def test_a_rate_belongs_to_the_bin_before_its_time(server):
    traffic = load(server, "irate(ifHCOutOctets[6m])", unit="B/s")
    assert traffic.start == START and traffic.loads == without(39, *LOST)
    assert any("rates over 6min" in note for note in traffic.notes)


def test_rare_scrapes_set_the_bin_and_refuse_a_shorter_one(server):
    assert load(server, "seldom_bytes_total").loads == pytest.approx(MBPS[:99].reshape(-1, 3, 2).mean(axis=1))
    with pytest.raises(InputError, match="15min apart"):
        load(server, "seldom_bytes_total", bin="5min")


@pytest.mark.parametrize("query", ["seconds", "seconds * 1"])
def test_periods_past_the_servers_limits_come_in_pieces(server, query):
    traffic = load(server, query, unit="Mbit/s", bin="1s", end=T0 + 12_000)
    assert np.array_equal(traffic.loads[:, 1], np.arange(12_000) % 7 + 1)


def test_only_new_and_finished_bins_are_fetched(server, monkeypatch):
    def bins(query, now):
        monkeypatch.setattr(fetching.time, "time", lambda: now)
        options = TrafficOptions(prometheus=server, query=query)
        binned = to_bins(read_samples(options, since=T0 + 5 * 3600), options)
        assert binned.grid.start == datetime(2024, 3, 4, 4)
        return 48 + len(binned.values)

    assert bins("often_bytes_total", GRID[70] + 299) == 70
    assert [bins("late_bytes_total", GRID[70] + wait) for wait in (60, 130)] == [69, 70]


def test_a_stored_reply_pins_relative_times_and_needs_no_server(server, tmp_path, monkeypatch):
    keys, file = {"prometheus": server, "query": "ifHCOutOctets", "start": "5h ago"}, tmp_path / "traffic.json.gz"
    monkeypatch.setattr(fetching.time, "time", lambda: GRID[80])
    stored = with_stored_reply(keys, file)
    assert stored == {"query": "ifHCOutOctets", "files": [str(file)]}
    live = load_traffic(None, NETWORK, **keys)
    monkeypatch.setattr(fetching.time, "time", lambda: GRID[90])
    again = load_traffic(network=NETWORK, **with_stored_reply(keys, file))
    assert len(live) == 60 and again.start == live.start and np.array_equal(again.loads, live.loads, equal_nan=True)
    assert len(load_traffic(network=NETWORK, **with_stored_reply({**keys, "start": "1h"}, file))) == 12


@pytest.mark.parametrize(
    ("query", "step", "keys", "lost"),
    [
        ("load", 300, {"unit": "Mbit/s"}, LOST),
        ("ifHCOutOctets", 300, {"counters": True}, [39, *LOST]),
        ("ifHCOutOctets", 60, {"counters": True}, [39, *LOST]),
        ("irate(ifHCOutOctets[6m])", 300, {"unit": "B/s"}, [39, *LOST]),
    ],
)
@pytest.mark.parametrize("saved", ["as sent", "indented"])
def test_a_saved_range_query_loses_its_stale_samples(server, tmp_path, query, step, keys, lost, saved):
    with requests.Session() as session:
        session.trust_env = False
        period = {"start": T0, "end": GRID[-1], "step": step}
        reply = session.get(f"{server}/api/v1/query_range", params={"query": query, **period}, timeout=60)
    content = reply.content if saved == "as sent" else json.dumps(reply.json(), indent=2).encode("utf-16")
    (tmp_path / "reply").write_bytes(content)
    traffic = load_traffic(tmp_path / "reply", NETWORK, **keys)
    assert traffic.start == START and traffic.loads == without(*lost)


@pytest.mark.parametrize(
    ("query", "keys", "message"),
    [
        ("absent_metric", {}, "empty result.*absent_metric from 2024-03-04 00:00 to"),
        ("rate(ifHCOutOctets[1m])", {}, "two scrapes"),
        ("sum(", {}, "HTTP 400.*parse error"),
        ("sum(ifHCOutOctets)", {"counters": True}, "plain selector"),
        ("load", {}, "unit"),
        ("load", {"start": time.time() + 1000}, "before traffic.end"),
    ],
)
def test_queries_that_give_no_traffic_say_why(server, query, keys, message):
    with pytest.raises(InputError, match=message):
        load(server, query, **keys)


def test_a_series_keeps_its_name_as_others_come(server):
    def names(end):
        options = TrafficOptions(
            prometheus=server, query="node_network_receive_bytes_total", start=T0, end=end, bin="5min"
        )
        return {series.name for series in read_samples(options).series}

    assert (names(GRID[20]), names(GRID[90])) == ({"h0 eth0", "h0 eth1"}, {"h0 eth0", "h0 eth1", "h1 eth1"})


def test_a_later_call_may_find_nothing(server):
    options = TrafficOptions(prometheus=server, query="ifHCOutOctets", end=T0 + 10 * 86400)
    assert read_samples(options, since=T0 + 9 * 86400).blocks == ()


def test_inspect_reads_a_server_with_no_topology(server):
    keys = {"prometheus": server + "/graph", "query": {"__name__": "ifHCOutOctets"}, "end": "2024-03-04T02:00+01:00"}
    found = inspect(overrides={f"traffic.{key}": value for key, value in keys.items()})
    assert found.summary["bins"] == 12 and found.summary["mean_total_mbps"] == pytest.approx(MBPS[:12].sum() / 12)
