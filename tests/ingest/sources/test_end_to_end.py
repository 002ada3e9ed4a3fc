"""Three weeks of Abilene, up to now, in a real Prometheus and in real RRD files."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.api.inspect import draft_columns
from netanom.api.loading import load_traffic, synthetic_traffic

BINS, LOST = 3 * 2016, [3000, 3001, 4444]
PAGE = Path(__file__).parents[3] / "docs/monitoring.md"


@pytest.fixture(scope="module")
def polls():
    """Each link's byte counter by Unix time, with two floods. The weeks are measured ones where those are at hand."""
    if folder := os.environ.get("NETANOM_DATA"):
        files = [Path(folder, "abilene", f"week{week}.npy") for week in (12, 13, 14)]
        traffic = load_traffic(files, "abilene", unit="100B/bin", bin="5min")
    else:
        traffic = synthetic_traffic("abilene", 3)
    loads, routing = traffic.loads.copy(), traffic.routing
    for flow, bins in {"STTLng>NYCMng": slice(2500, 2506), "HSTNng>CHINng": slice(5500, 5520)}.items():
        loads[bins] += 1500 * routing.directions([routing.flow_index[flow]])
    totals = np.cumsum(np.vstack([np.full_like(loads[:1], 1e12), loads * 300e6 / 8]).astype(np.int64), axis=0)
    table = pd.DataFrame(totals, int(time.time()) // 300 * 300 - 300 * np.arange(BINS, -1, -1), routing.links)
    return table.drop(table.index[LOST])


@pytest.fixture(scope="module")
def server(prometheus, polls):
    """The counters as snmp_exporter labels them: what each interface sends, and what some receive."""
    samples = {}
    for link, totals in polls.items():
        ends = link.lower().split(">")
        for way, (router, far) in {"Out": ends, "In": ends[::-1]}.items():
            alias = "CUST: access" if far == "*" else f"CORE: to {far}-r1"
            if router != "*" and (way == "Out" or far == "*" or router == "atla-m5"):
                selector = f'ifHC{way}Octets{{ifAlias="{alias}",instance="{router}-r1",job="snmp"}}'
                samples[selector] = polls.index.to_numpy(), totals.to_numpy()
    return prometheus(samples)


@pytest.fixture(scope="module")
def keys(server, polls, tmp_path_factory):
    period = {"start": int(polls.index[0]), "end": int(polls.index[-1])}
    keys = {"prometheus": server, "query": '{__name__=~"ifHC(In|Out)Octets"}', **period}
    keys = {f"traffic.{key}": value for key, value in keys.items()}
    out = tmp_path_factory.mktemp("map") / "map.csv"
    draft_columns([], topology="abilene", overrides=keys, out=out)
    return {**keys, "traffic.columns": str(out)}


@pytest.fixture(scope="module")
def plain(polls):
    """What `detect` finds in a table of the rates."""
    rates = polls.reindex(range(polls.index[0], polls.index[-1] + 1, 300)).diff().shift(-1).iloc[:-1] * 8 / 300e6
    found = netanom.detect(rates.set_axis(pd.to_datetime(rates.index, unit="s")), "abilene", unit="Mbit/s")
    assert {"STTLng>NYCMng", "HSTNng>CHINng"} <= set(found.incidents["target"])
    return found


def assert_same(found, plain):
    pd.testing.assert_frame_equal(found.incidents, plain.incidents, rtol=1e-4)
    assert found.scores["bin"][found.scores["mean_link_mbps"].isna()].tolist() == [2999, 3000, 3001, 4443, 4444]


def test_prometheus_gives_the_incidents_of_the_plain_file(keys, plain):
    assert_same(netanom.detect(None, "abilene", overrides=keys), plain)


def test_rrd_files_give_the_incidents_of_the_plain_file(rrdtool, polls, plain, tmp_path):
    for link, totals in polls.items():
        file = tmp_path / f"{link}.rrd"
        archives = [f"RRA:AVERAGE:0.5:1:{BINS}", "RRA:AVERAGE:0.5:6:2000"]
        rrdtool("create", file, "-b", polls.index[0] - 1, "-s", 300, "DS:octets:COUNTER:400:0:U", *archives)
        rrdtool("update", file, *(f"{at}:{total}" for at, total in totals.items()))
    assert_same(netanom.detect(tmp_path, "abilene"), plain)


def test_a_watch_that_fetches_in_pieces_gives_the_incidents_of_one_call(keys, polls, plain, tmp_path):
    for end in (5490, 5505, 5506, 5506, BINS):
        period = {"traffic.end": int(polls.index[0]) + 300 * end}
        found = netanom.detect(None, "abilene", overrides=keys | period, state=tmp_path / "state")
    pd.testing.assert_frame_equal(found.incidents, plain.incidents, rtol=1e-4)


def test_a_run_keeps_what_it_fetched_and_no_secret(keys, tmp_path, monkeypatch):
    monkeypatch.setenv("NETANOM_PROMETHEUS_TOKEN", "s3cret-value")
    first = netanom.run("classroom", keys, out=tmp_path / "run", report=False)
    assert not any(b"s3cret" in file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file())
    assert "traffic.json.gz" in (tmp_path / "run/run.json").read_text()
    stored = {key: keys[key] for key in ("traffic.query", "traffic.columns")}
    again = netanom.run("classroom", {**stored, "traffic.files": str(tmp_path / "run/traffic.json.gz")})
    pd.testing.assert_frame_equal(again.summary, first.summary)


def test_the_manual_leads_from_an_address_to_a_cron_line(server, tmp_path):
    home = tmp_path / "netanom"
    (home / ".venv/bin").mkdir(parents=True)
    (home / ".venv/bin/activate").touch()
    environment = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    page = PAGE.read_text().replace("http://localhost:9090", server)
    printed = []
    for kind, title, text in re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', page, re.M | re.S):
        if title:
            (home / title).write_text(text)
            continue
        script = text.split(maxsplit=5)[-1] if kind == "crontab" else text
        done = subprocess.run(["sh", "-ec", script], cwd=home, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed.append(done.stdout + done.stderr)
    assert "HSTNng>CHINng" in set(pd.read_csv(home / "incidents.csv")["target"])
    assert len(printed) == 3 and printed[-1] == ""
