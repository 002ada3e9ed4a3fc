import json
import os
import shutil
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netanom
from netanom import InputError
from netanom.incidents.state import folder as state_folder

WEEK = 84
"""In bins of two hours."""
STORED = Path(__file__).parents[2] / "stored" / "state-1"
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def watch(small, tmp_path):
    def call(table, state=tmp_path / "state", topology=small.graph, **options):
        return netanom.detect(table, topology, unit="Mbit/s", state=state, **options)

    return call


@pytest.fixture(scope="module")
def calm(small):
    """Link loads with one flood in the first three weeks, and one that opens, grows and closes after them."""
    flows = small.flows(25, "2h")
    flows.loc[flows.index[100:103], "C>A"] += 400
    flows.loc[flows.index[260:270], "A>D"] += [500, 520, 510, 900, 900, 900, 900, 900, 900, 900]
    return small.links(flows)


def eventful(small, seed):
    flows, rng = small.flows(70, "2h", seed, bursts=0.5), np.random.default_rng(seed)
    flows.loc[flows.index[rng.integers(3 * WEEK, 5 * WEEK) :], "B>F"] += 300
    dark, gap = rng.integers(3 * WEEK, 8 * WEEK, 2)
    flows.loc[flows.index[dark : dark + 5], [flow for flow in flows if "E" in flow]] = 0
    flows.iloc[gap : gap + rng.choice([3, 2 * WEEK - 9])] = np.nan
    return flows


@pytest.mark.parametrize(
    ("measured", "options"),
    [
        ("links", {}),
        ("flows", {"per_day": 1}),
        ("series", {}),
        ("links", {"detector": "flow-match", "per_day": 2}),
        ("links", {"detector": "ewma"}),
        ("links", {"detector": "pca", "overrides": {"retraining.every": "2d", "retraining.reject_flagged": True}}),
        ("links", {"detector": "link-limit", "overrides": {"retraining.committee": 3, "retraining.window": "9d"}}),
    ],
)
@settings(max_examples=2)
@given(
    seed=st.integers(0, 99),
    cuts=st.lists(st.integers(3 * WEEK, 10 * WEEK - 1) | st.integers(3, 9).map(WEEK.__mul__), min_size=3, max_size=5),
    overlap=st.sampled_from([0, 1, 200]),
)
def test_any_pieces_give_the_incidents_and_alarms_of_one_call(small, measured, options, seed, cuts, overlap):
    flows = eventful(small, seed)
    table = flows if measured == "flows" else small.links(flows)
    options = {"topology": None if measured == "series" else small.graph, "unit": "Mbit/s", **options}
    whole, pieces, done = netanom.detect(table, **options), [], 0
    with tempfile.TemporaryDirectory() as state:
        for stop in sorted({*cuts, cuts[0] + 1, len(table)}):
            if (piece := table[max(done - overlap, 0) : stop]).notna().any(axis=None):
                pieces.append(netanom.detect(piece, state=state, **options))
            done = stop
    assert len(whole.incidents) > 10
    pd.testing.assert_frame_equal(pieces[-1].incidents, whole.incidents, rtol=1e-4)
    pd.testing.assert_frame_equal(pd.concat([one.scores for one in pieces], ignore_index=True), whole.scores, rtol=1e-4)
    news = pd.concat([one.changes for one in pieces])
    assert sorted(news["id"][news["new"]]) == whole.incidents["id"].tolist()
    assert sorted(news["id"][news["change"] == "closed"]) == whole.incidents["id"][~whole.incidents["open"]].tolist()


def test_the_command_prints_only_what_opened_changed_or_closed(cli, small, calm):
    nx.write_gml(small.graph, "net.gml")

    def call(first, stop, *more):
        calm[first:stop].to_csv("polls.csv")
        done = cli("detect", "polls.csv", "--topology", "net.gml", "--unit", "Mbit/s", "--state", "watch", *more)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert call(0, 259).startswith("Incident 1 opened and closed: flood C>A, ")
    assert call(259, 260) == ""
    assert call(260, 261).startswith("Incident 2 opened: flood A>D, ")
    assert call(250, 263, "--json") == "[]\n"
    (changed,) = json.loads(call(263, 265, "--json"))
    assert changed.items() >= {"id": 2, "change": "changed", "new": False, "open": True, "end_bin": 264}.items()
    assert changed["start"] == calm.index[260].isoformat() and changed["peak_mbps"] == pytest.approx(900, rel=0.02)
    assert call(0, 280).startswith("Incident 2 closed: flood A>D, ")
    assert call(0, 280, "--incidents", "all.csv") == ""
    assert pd.read_csv("all.csv")[["target", "end_bin"]].to_numpy().tolist() == [["C>A", 102], ["A>D", 269]]


def in_child(work):
    """The exit status of a forked process that does the work."""
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        except InputError:
            os._exit(2)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def logger(path):
    def deliver(found):
        with path.open("a") as file:
            file.writelines(f"{id} {change}\n" for id, change in found.changes[["id", "change"]].to_numpy())

    return deliver


@forks
@pytest.mark.parametrize("first_call", [True, False])
def test_a_call_that_is_killed_at_any_line_loses_nothing_and_repeats_nothing(watch, calm, tmp_path, first_call):
    expected = watch(calm[:262], tmp_path / "whole").incidents
    (tmp_path / "begun").mkdir()
    if not first_call:
        watch(calm[:255], tmp_path / "begun")

    def run(state, log, last_line):
        """Up to the delivery. Between that and the removal of one file, a kill repeats the news."""
        lines = set()

        def trace(frame, event, argument):
            if frame.f_code.co_name not in ("add", "incidents", "news") or frame.f_globals is not vars(state_folder):
                return None
            lines.add(frame.f_lineno)
            return trace if len(lines) < last_line else os._exit(9)

        sys.settrace(trace)
        watch(calm[:262], state, deliver=logger(log))

    for line in range(4, 99, 3 if first_call else 1):
        state, log = shutil.copytree(tmp_path / "begun", tmp_path / str(line)), tmp_path / f"{line}.log"
        status = in_child(lambda: run(state, log, line))  # noqa: B023
        pd.testing.assert_frame_equal(watch(calm[:262], state, deliver=logger(log)).incidents, expected)
        assert log.read_text() == "1 closed\n" * first_call + "2 opened\n"
        if status != 9:
            break
    assert status == 0 and line > 15


@forks
@pytest.mark.parametrize("room", [0, 5000, 30_000])
def test_a_full_disk_is_named_and_the_next_call_makes_up_for_it(watch, calm, tmp_path, room):
    def cramped():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(InputError, match=r"watch\.sqlite could not be used"):
            watch(calm[255:262])

    watch(calm[:255])
    assert in_child(cramped) == 0
    assert watch(calm[255:263]).changes[["id", "change", "start_bin"]].to_numpy().tolist() == [[2, "opened", 260]]


def test_news_that_could_not_be_delivered_comes_with_the_next_call(watch, calm):
    def fail(found):
        raise OSError("No space left on device")

    watch(calm[:255])
    with pytest.raises(OSError, match="No space"):
        watch(calm[255:262], deliver=fail)
    assert watch(calm[255:262]).changes[["id", "change"]].to_numpy().tolist() == [[2, "opened"]]
    assert watch(calm[255:262]).changes.empty


def test_calls_at_once_report_each_incident_once(watch, calm):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(watch, [calm[:262]] * 3))
    assert sorted(len(found.changes) for found in results) == [0, 0, 2]
    assert all(len(found.incidents) == 2 for found in results)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"topology": nx.cycle_graph("ABCDEF")}, "another topology"),
        ({"topology": None}, "begun on a topology"),
        ({"detector": "pca"}, "detector flow-guard, and now it is pca"),
        ({"overrides": {"detector.min_size": "1 Gbit/s"}}, "detector.min_size unset, and now it is 1000"),
        ({"overrides": {"retraining.every": "14d"}}, "retraining.every 7d, and now it is 14d"),
        ({"per_day": 5}, "--per-day 3"),
        ({"times": lambda times: times + pd.Timedelta("1h")}, "between two"),
        ({"times": lambda times: times + pd.Timedelta("3650D")}, "over 90 days"),
    ],
)
def test_a_change_is_named_and_not_mixed_in(watch, calm, tmp_path, change, said):
    watch(calm[:30])
    before, piece, change = (tmp_path / "state" / "watch.sqlite").read_bytes(), calm[30:40], dict(change)
    with pytest.raises(InputError, match=said):
        watch(piece.set_axis(change.pop("times", lambda times: times)(piece.index)), **change)
    assert (tmp_path / "state" / "watch.sqlite").read_bytes() == before


@pytest.mark.parametrize("zone", ["Europe/London", "America/Chicago"])
def test_a_watch_goes_on_across_a_change_of_clock(watch, calm, zone):
    local = pd.date_range("2024-03-05", periods=60, freq="12h", tz="UTC").tz_convert(zone)
    table, options = calm[:60].set_axis(local.tz_localize(None)), {"overrides": {"traffic.timezone": zone}}
    watch(table[:56], **options)
    assert watch(table[55:], **options).scores["time"].tolist() == local[56:].tolist()


def test_traffic_without_dates_is_refused(watch, calm):
    with pytest.raises(InputError, match="no dates"):
        watch(calm.to_numpy(), bin="2h")


def test_bins_that_lack_a_link_are_named_and_can_be_sent_again(watch, calm):
    said = []
    watch(calm[:259])
    assert watch(calm[259:263].drop(columns="A>B"), say=said.append).scores.empty
    assert "no values for A>B" in said[0]
    assert watch(calm[259:262]).changes["target"].tolist() == ["A>D"]


def test_the_folder_stays_bounded_and_holds_no_pickle(watch, small, tmp_path):
    links, sizes = small.links(small.flows(30 * 7, "2h")), []
    for start in range(0, len(links), 5 * WEEK):
        watch(links[start : start + 5 * WEEK])
        sizes.append((tmp_path / "state" / "watch.sqlite").stat().st_size)
    assert sizes[-1] <= 1.1 * sizes[1]
    assert {path.name for path in (tmp_path / "state").iterdir()} <= {"watch.sqlite", "watch.lock"}
    database = sqlite3.connect(tmp_path / "state" / "watch.sqlite")
    assert json.loads(database.execute("SELECT document FROM watch").fetchone()[0])["calls"] == 6
    (last,) = database.execute("SELECT mbps FROM bins ORDER BY bin DESC").fetchone()
    database.close()
    np.testing.assert_array_equal(np.frombuffer(last, "<f8"), links.iloc[-1])


def test_a_damaged_or_newer_folder_is_refused(watch, calm, tmp_path):
    watch(calm[:30])
    database = sqlite3.connect(path := tmp_path / "state" / "watch.sqlite", isolation_level=None)
    for statement, said in (
        ("UPDATE watch SET document = '{}'", "not as netanom"),
        ("PRAGMA user_version = 2", "Upgrade"),
    ):
        database.execute(statement)
        with pytest.raises(InputError, match=said):
            watch(calm[30:40])
    database.close()
    path.write_text("time,load\n" * 500)
    with pytest.raises(InputError, match="not as netanom wrote it"):
        watch(calm[30:40])


def test_a_stored_folder_of_format_1_goes_on(tmp_path):
    """It holds 25 days of a line of three nodes, with a flood on A>C open since bin 97. Never rewrite it."""
    state = shutil.copytree(STORED / "watch", tmp_path / "watch")
    found = netanom.detect(STORED / "later.csv", nx.path_graph("ABC"), unit="Mbit/s", state=state)
    listed = found.incidents[["id", "target", "start_bin", "end_bin", "open"]].to_numpy().tolist()
    assert listed == [[1, "B>A", 40, 41, False], [2, "A>C", 97, 102, False], [3, "C>B", 106, 107, True]]
    assert found.changes["change"].tolist() == ["closed", "opened"]
