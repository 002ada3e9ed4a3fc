import json
import os
import shutil
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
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
STORED = Path(__file__).parents[1] / "stored"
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
    flows = small.flows(84, "2h", seed)
    rng = np.random.default_rng(seed)
    flows.loc[flows.index[rng.integers(3 * WEEK, 5 * WEEK) :], "B>F"] += 300
    for start in rng.choice(np.arange(3 * WEEK, 12 * WEEK, 20), 8, replace=False):
        flows.loc[flows.index[start : start + 3], rng.choice(["A>C", "D>A"])] += 900
    dark, gap = 3 * WEEK + 8 + 20 * rng.choice(30, 2, replace=False)
    flows.loc[flows.index[dark : dark + 5], [flow for flow in flows if "E" in flow]] = 0
    flows.iloc[gap : gap + 2] = np.nan
    return flows


@pytest.mark.parametrize(
    ("measured", "options"),
    [
        ("links", {}),
        ("flows", {}),
        ("series", {}),
        ("links", {"detector": "daily-profile", "overrides": {"retraining.every": "2d", "retraining.window": "30d"}}),
    ],
)
@settings(max_examples=2)
@given(
    seed=st.integers(0, 99),
    cuts=st.lists(st.integers(3 * WEEK, 12 * WEEK - 2) | st.integers(3, 11).map(WEEK.__mul__), min_size=3, max_size=4),
    overlap=st.sampled_from([0, 1, 200]),
)
def test_any_pieces_give_the_incidents_and_scores_of_one_call(small, measured, options, seed, cuts, overlap):
    flows = eventful(small, seed)
    table = flows if measured == "flows" else small.links(flows)
    options = {"topology": None if measured == "series" else small.graph, "unit": "Mbit/s", **options}
    whole = netanom.detect(table, **options)
    pieces = []
    done = 0
    with tempfile.TemporaryDirectory() as state:
        for stop in sorted({3 * WEEK, *cuts, cuts[0] + 1, len(table)}):
            pieces.append(netanom.detect(table[max(done - overlap, 0) : stop], state=state, **options))
            done = stop

    def large(found):
        return found.incidents[found.incidents["peak_mbps"] > 100].sort_values("start_bin", ignore_index=True)

    columns = ["start", "end", "open", "kind", "peak_mbps", "mean_mbps"] + ["target"] * (measured != "series")
    assert len(large(whole)) >= 6
    pd.testing.assert_frame_equal(large(pieces[-1])[columns], large(whole)[columns], rtol=0.03)
    pd.testing.assert_frame_equal(pd.concat([one.scores for one in pieces], ignore_index=True), whole.scores, rtol=1e-3)
    news = pd.concat([one.changes for one in pieces])
    later = pieces[-1].incidents.query(f"end_bin >= {3 * WEEK - 1}")
    assert sorted(news["id"][news["new"]]) == later["id"].tolist()
    assert sorted(news["id"][news["change"] == "closed"]) == later["id"][~later["open"]].tolist()


def test_the_command_prints_only_what_opened_changed_or_closed(cli, small, calm):
    nx.write_gml(small.graph, "net.gml")

    def call(first, stop, *more):
        calm[first:stop].to_csv("polls.csv")
        done = cli("detect", "polls.csv", "--topology", "net.gml", "--unit", "Mbit/s", "--state", "watch", *more)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert call(0, 259) == ""  # Incident 1 was over before the watch began.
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
        """Up to the delivery. Between that and the second transaction, a kill repeats the news."""
        lines = set()

        def trace(frame, event, argument):
            if (
                log.exists()
                or frame.f_code.co_name not in ("save", "_write")
                or frame.f_globals is not vars(state_folder)
            ):
                return None
            lines.add(frame.f_lineno)
            return trace if len(lines) < last_line else os._exit(9)

        sys.settrace(trace)
        watch(calm[:262], state, deliver=logger(log))

    for line in range(1, 99, 3):
        state, log = shutil.copytree(tmp_path / "begun", tmp_path / str(line)), tmp_path / f"{line}.log"
        status = in_child(lambda: run(state, log, line))  # noqa: B023
        pd.testing.assert_frame_equal(watch(calm[:262], state, deliver=logger(log)).incidents, expected)
        assert log.read_text() == "2 opened\n"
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
    assert sorted(len(found.changes) for found in results) == [0, 0, 1]
    assert all(len(found.incidents) == 2 for found in results)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"topology": nx.cycle_graph("UVWXYZ")}, "another topology"),
        ({"topology": None}, "begun on a topology"),
        ({"overrides": {"traffic.timezone": "Europe/Berlin"}}, "traffic.timezone unset, and now it is Europe/Berlin"),
        ({"times": lambda times: times.tz_localize("Asia/Tokyo")}, "no UTC offset"),
        ({"times": lambda times: times - pd.Timedelta("30h")}, "differ from what the watch has"),
        ({"overrides": {"retraining.every": "never"}}, "only its recent weeks"),
        ({"times": lambda times: times + pd.Timedelta("200D")}, "over 90 days"),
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


def test_the_detector_and_the_budget_may_change_and_a_link_may_be_added(watch, small, calm):
    watch(calm[:255])
    graph = small.graph.copy()
    graph.add_edge("A", "G")
    assert watch(calm[255:262], topology=graph, detector="pca", per_day=1).changes["target"].tolist() == ["A>D"]


def test_a_repeated_call_keeps_the_alarms_in_its_file(watch, calm, tmp_path):
    for piece in calm[:262], calm[:262], calm[262:264]:
        found = watch(piece, out=tmp_path / "alarms.csv")
    assert pd.read_csv(tmp_path / "alarms.csv")["bin"].tolist() == [100, 101, 102, 260, 261, 262, 263]
    assert found.alarms["bin"].tolist() == [262, 263]


def test_the_folder_stays_bounded_and_keeps_every_incident(watch, calm, small, tmp_path):
    links = small.links(small.flows(30 * 7, "2h"))
    links[: len(calm)] = calm
    sizes = []
    for start in range(0, len(links), 5 * WEEK):
        found = watch(links[start : start + 5 * WEEK])
        sizes.append((tmp_path / "state" / "watch.sqlite").stat().st_size)
    assert sizes[-1] <= 1.1 * sizes[2]
    assert found.incidents["target"].tolist() == ["C>A", "A>D"]
    assert {path.name for path in (tmp_path / "state").iterdir()} <= {"watch.sqlite", "watch.lock"}


def change_database(state, damage):
    if isinstance(damage, bytes):
        (state / "watch.sqlite").write_bytes(damage)
    else:
        with closing(sqlite3.connect(state / "watch.sqlite", isolation_level=None)) as database:
            database.execute(damage)


@pytest.mark.parametrize(
    "damage",
    [
        b"",
        b"time,load\n" * 500,
        "DELETE FROM watch",
        "DROP TABLE bins",
        "DELETE FROM bins WHERE bin = 7",
        "UPDATE bins SET mbps = x'00' WHERE bin = 7",
        "UPDATE watch SET document = replace(document, 'C>A', 'C>B')",
    ],
    ids=range(7),
)
def test_a_damaged_folder_is_refused_and_nothing_is_overwritten(watch, calm, tmp_path, damage):
    watch(calm[:110], incidents=tmp_path / "incidents.csv")
    before = (tmp_path / "incidents.csv").read_text()
    change_database(tmp_path / "state", damage)
    with pytest.raises(InputError, match="not as netanom wrote it"):
        watch(calm[110:120], incidents=tmp_path / "incidents.csv")
    assert (tmp_path / "incidents.csv").read_text() == before


def test_a_folder_of_a_later_format_is_refused(watch, calm, tmp_path):
    watch(calm[:30])
    change_database(tmp_path / "state", "PRAGMA user_version = 3")
    with pytest.raises(InputError, match="Upgrade netanom"):
        watch(calm[30:40])


LINE = nx.path_graph("ABC")
STORED_WATCHES = {
    "state-1": (
        {"topology": LINE, "unit": "Mbit/s"},
        [[1, "B>A", 40, 41, False], [2, "A>C", 97, 102, False], [3, "C>B", 106, 107, True]],
    ),
    "state-1-series": (
        {"unit": "Mbit/s", "overrides": {"traffic.timezone": "Europe/Berlin"}},
        [
            [1, "north", 100, 102, False],
            [2, "south", 180, 182, False],
            [3, "east", 226, 231, False],
            [4, "north", 237, 239, True],
        ],
    ),
    "state-1-counters": (
        {"topology": LINE, "unit": "B", "overrides": {"traffic.counters": True}},
        [[1, "C>A", 50, 51, False], [2, "A>C", 108, 113, False]],
    ),
    "state-1-flows": (
        {"topology": LINE, "unit": "Mbit/s", "detector": "link-limit", "per_day": 1},
        [[1, "C>A", 50, 51, False], [2, "A>C", 108, 113, False]],
    ),
    "state-2": (
        {"unit": "B", "overrides": {"traffic.counters": True}},
        [[1, "office", 50, 51, False], [2, "wan", 108, 113, False]],
    ),
}


@pytest.mark.parametrize("name", STORED_WATCHES)
def test_a_stored_folder_of_any_format_goes_on_with_its_incidents_and_ids(tmp_path, name):
    """Each sample has one flood open, which later.csv ends. Never rewrite them."""
    options, expected = STORED_WATCHES[name]
    state = shutil.copytree(STORED / name / "watch", tmp_path / "watch")
    found = netanom.detect(STORED / name / "later.csv", state=state, **options)
    assert found.incidents[["id", "target", "start_bin", "end_bin", "open"]].to_numpy().tolist() == expected
    assert found.changes["change"].tolist() == ["closed", "opened"][: 1 + expected[-1][-1]]
    assert found.scores["score"].notna().all()
    again = netanom.detect(STORED / name / "later.csv", state=state, **options)
    assert again.changes.empty
    pd.testing.assert_frame_equal(again.incidents, found.incidents)


def test_news_that_a_folder_of_format_1_had_not_passed_on_is_reported(tmp_path):
    state = shutil.copytree(STORED / "state-1-flows" / "watch", tmp_path / "watch")
    (state / "unreported-1").touch()
    found = netanom.detect(STORED / "state-1-flows" / "later.csv", LINE, unit="Mbit/s", state=state)
    assert found.changes[["id", "new"]].to_numpy().tolist() == [[1, True], [2, True]]
    assert not (state / "unreported-1").exists()


@pytest.mark.parametrize("damage", ["DELETE FROM incidents WHERE id = 1", "DELETE FROM bins", "DELETE FROM watch"])
def test_a_damaged_folder_of_format_1_is_refused(tmp_path, damage):
    state = shutil.copytree(STORED / "state-1" / "watch", tmp_path / "watch")
    change_database(state, damage)
    with pytest.raises(InputError, match="not as netanom wrote it"):
        netanom.detect(STORED / "state-1" / "later.csv", LINE, unit="Mbit/s", state=state)


@pytest.mark.parametrize(("name", "zone"), [("state-1", "Asia/Tokyo"), ("state-1-series", None)])
def test_a_folder_of_format_1_is_refused_in_another_time_zone(tmp_path, name, zone):
    state = shutil.copytree(STORED / name / "watch", tmp_path / "watch")
    with pytest.raises(InputError, match=r"timezone|UTC offset"):
        netanom.detect(
            STORED / name / "later.csv",
            state=state,
            **STORED_WATCHES[name][0] | {"overrides": {"traffic.timezone": zone}},
        )


def test_a_second_series_in_a_flood_is_news_and_does_not_close_while_it_lasts(watch):
    times = pd.date_range("2024-05-01", periods=1000, freq="15min", name="time")
    table = pd.DataFrame(np.random.default_rng(0).normal(300, 5, (1000, 3)), times, ["a", "b", "c"])
    for name, start, mbps in ("a", 900, 4000), ("b", 901, 900), ("c", 904, 800):
        table.loc[times[start:], name] += mbps
    news = [watch(table[:stop], topology=None).changes for stop in (901, 902, 903, 905, 990)]
    assert [changes[["id", "change", "series"]].to_numpy().tolist() for changes in news] == [
        [[1, "opened", "a"]],
        [[1, "changed", "a; b"]],
        [],
        [[2, "opened", "c"]],
        [[1, "changed", "a; b; c"]],
    ]
    table.loc[times[990:]] = 300
    assert watch(table, topology=None).changes[["id", "change"]].to_numpy().tolist() == [[1, "closed"], [2, "closed"]]


def test_the_summary_names_the_series_that_share_an_incident(cli):
    table = pd.DataFrame(np.random.default_rng(0).normal(300, 5, (600, 3)), columns=["transit", "bank", "school"])
    table.loc[550:555, ["transit", "bank"]] += [4000, 900]
    table.to_csv("ports.csv", index=False)
    printed = cli("detect", "ports.csv", "--unit", "Mbit/s", "--bin", "1h").stdout
    (line,) = (line for line in printed.splitlines() if "transit" in line)
    assert line.endswith("bank")
