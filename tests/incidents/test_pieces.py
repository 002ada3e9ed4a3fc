"""Traffic as collectors give it: with series that come and go, wrong dates, and files that are cut anywhere."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import netanom
from netanom import InputError

DAY = 48
"""In bins of half an hour."""
START = 21 * DAY
COUNTERS = {"unit": "B", "overrides": {"traffic.counters": True}}


def series(days=24, noise=0.03, start="2024-03-04"):
    times = pd.date_range(start, periods=days * DAY, freq="30min", name="time")
    cycle = 1 + 0.5 * np.sin(2 * np.pi * np.arange(len(times)) / DAY)[:, None]
    values = [800, 300, 500, 400] * cycle * np.random.default_rng(0).normal(1, noise, (len(times), 4))
    return pd.DataFrame(values, times, ["north", "east", "south", "west"])


def flooded(table, column, first, bins=2):
    table.loc[table.index[first : first + bins], column] += 5000
    return table


def without(table, column, first, stop=None):
    table.loc[table.index[first:stop], column] = np.nan
    return table


def totals(rates, step=1800):
    return (rates * 1e6 / 8 * step).cumsum().shift(fill_value=0).astype("int64") + 2**60


def listed(found):
    large = found.incidents[found.incidents["peak_mbps"] > 250]
    return large[["kind", "target", "start_bin", "end_bin"]].to_numpy().tolist()


class Cron:
    def __init__(self, state):
        self.state, self.said, self.scores = state, [], []

    def __call__(self, *pieces, **options):
        for piece in pieces:
            found = netanom.detect(piece, **{"unit": "Mbit/s", **options}, state=self.state, say=self.said.append)
            self.scores.append(found.scores)
        return found

    def agrees(self, table, cuts, **options):
        """One call's result, which must be that of the pieces. Those lack the columns in which they have no value."""
        pieces = (table[first:stop] for first, stop in zip([0, *cuts], [*cuts, None], strict=True))
        last = self(*(piece.dropna(axis=1, how="all") for piece in pieces), **options)
        whole = netanom.detect(table, **{"unit": "Mbit/s", **options})
        pd.testing.assert_frame_equal(last.incidents, whole.incidents, rtol=1e-3)
        if "topology" not in options:
            pd.testing.assert_frame_equal(pd.concat(self.scores, ignore_index=True), whole.scores, rtol=1e-3)
        return whole

    def told(self, text):
        return sum(text in said for said in self.said)


@pytest.fixture
def cron(tmp_path):
    return Cron(tmp_path / "state")


@pytest.mark.parametrize(
    ("first", "stop"), [(START + 5, None), (START + 5, START + 25), (0, 100), (START + 9, START + 11)]
)
@pytest.mark.parametrize("detector", ["flow-guard", "ewma"])
def test_a_series_without_values_does_not_blind_the_others(cron, first, stop, detector):
    table = without(flooded(series(), "east", START + 10), "south", first, stop)
    whole = cron.agrees(table, [START, *range(START + 4, START + 13), START + DAY], detector=detector)
    assert listed(whole) == [["flood", "east", START + 10, START + 11]] and whole.scores["score"].notna().all()
    assert whole.incidents.query(f"target == 'south' and {first} <= start_bin < {stop or len(table)}").empty
    assert (
        bool(cron.told("No values for south")) == any("south" in note for note in whole.notes) == (stop != START + 11)
    )


def test_a_series_that_was_away_for_weeks_is_as_well_known_when_it_returns(cron):
    table = flooded(series(56, noise=0.1), "south", 52 * DAY)
    plain = netanom.detect(table, unit="Mbit/s", overrides={"detector.min_size": 50})
    away = without(table, "south", START + 7, 45 * DAY)
    whole = cron.agrees(away, [START, 28 * DAY + 1, 35 * DAY, 45 * DAY + 3], overrides={"detector.min_size": 50})
    assert ["flood", "south", 52 * DAY, 52 * DAY + 1] in listed(whole)
    alarms = [(one.alarms.query(f"bin >= {45 * DAY}")["flow"] == "south").sum() for one in (whole, plain)]
    assert alarms[0] <= 1.5 * alarms[1] + 2


def test_a_series_that_is_polled_half_as_often_keeps_its_daily_cycle(cron):
    table = series(noise=0).resample("5min").interpolate()
    table *= np.random.default_rng(0).normal(1, 0.03, table.shape)
    table.loc[table.index[1::2], "north"] = np.nan
    assert cron.agrees(table, [6 * START + 1]).incidents.empty


@pytest.mark.parametrize("kind", ["flood", "outage"])
@pytest.mark.parametrize(("bins", "back", "last"), [(8, 5, 7), (8, None, 4), (1, 3, 0)])
def test_an_incident_outlasts_the_values_of_its_series_by_an_hour_unless_it_is_a_spike(cron, kind, bins, back, last):
    table, first = series(22), START + 10
    table.loc[table.index[first : first + bins], "north"] *= 5 if kind == "flood" else 0
    table = without(table, "north", first + min(bins, 3), back and first + back)
    whole = cron.agrees(table, [START, *range(first, first + 10)])
    assert listed(whole) == [[kind, "north", first, first + last]] and not whole.incidents["open"].any()


def test_a_renamed_series_is_named_until_it_is_watched_again(cron):
    table = flooded(series(27), "south", 26 * DAY).assign(renamed=lambda table: table["south"])
    table = without(without(table, "south", START + 10), "renamed", 0, START + 10)
    whole = cron.agrees(table, [START, START + 20, START + 21, 23 * DAY, 25 * DAY, 25 * DAY + 1])
    assert listed(whole) == [["flood", "renamed", 26 * DAY, 26 * DAY + 1]] and whole.floor_mbps < 500
    assert whole.alarms.set_index("bin")["flow"][26 * DAY] == "renamed"
    assert cron.told("Not watched yet: renamed") == 4 and cron.told("Newly watched: renamed from 2024-03-29 00:00") == 1


def test_a_series_that_is_gone_for_good_is_forgotten(cron):
    whole = cron.agrees(without(series(77), "west", 8 * DAY), [START, 50 * DAY, 70 * DAY])
    assert not listed(whole) and b"west" not in _document(cron.state)
    assert len(whole.notes) == 2 and whole.notes[1].startswith("No values for west since 2024-03-12")


def _document(state):

    with closing(sqlite3.connect(state / "watch.sqlite")) as database:
        return database.execute("SELECT document FROM watch").fetchone()[0].encode()


@pytest.mark.parametrize(("measured", "column"), [("links", "B>C"), ("flows", "C>F")])
@pytest.mark.parametrize("cuts", [[], range(START + 1, START + 40)])
def test_a_gap_in_one_column_of_a_network_costs_only_its_own_bins(cron, small, measured, column, cuts):
    flows = flooded(small.flows(22, "30min"), "A>D", START + 10)
    table = flows if measured == "flows" else small.links(flows)
    table = without(without(table, column, START + 20, START + 26), column, START + 30, START + 32)
    whole = cron.agrees(table, [START, *cuts], topology=small.graph)
    assert listed(whole) == [["flood", "A>D", START + 10, START + 11]]
    assert pd.concat(cron.scores)["score"].isna().sum() == 6
    assert cron.told(f"Not watched: 6 bins from 2024-05-22 10:00:00, with no values for {column}.") == 1


def test_a_link_that_the_watch_was_begun_without_is_named(cron, small):
    links = small.links(small.flows(22, "30min"))
    cron(links[:START].drop(columns="B>C"), links[START:], topology=small.graph)
    assert cron.told("Not watched: B>C")


def test_a_bundle_that_lacks_a_member_has_no_value(cron, tmp_path):
    (tmp_path / "map.csv").write_text("column,name\nnorth,bundle\nsouth,bundle\n")
    table, options = without(series(), "north", START, START + 9), {"traffic.columns": str(tmp_path / "map.csv")}
    assert not listed(cron.agrees(table, [START, START + 9], overrides=options))


@pytest.mark.parametrize("counters", [False, True])
@pytest.mark.parametrize("alone", [False, True])
def test_one_wrong_date_is_named_and_does_not_stop_the_watch(cron, counters, alone):
    rates = flooded(series(), "east", START + 10)
    table, options = (totals(rates), COUNTERS) if counters else (rates, {})
    wrong = table[START + 5 : START + 6].shift(freq="31D")
    pieces = [table[START : START + 5], wrong]
    found = cron(table[:START], *(pieces if alone else [pd.concat(pieces)]), table[START + 5 :], **options)
    assert listed(found) == [["flood", "east", START + 10, START + 11]]
    assert len(cron.said) == 1 and "jumps" in cron.said[0] and "2024-04-25 0" in cron.said[0]


def test_bins_after_a_real_gap_are_watched_as_soon_as_more_follow(cron):
    table = flooded(series(), "east", START + DAY, 1)
    found = cron(table[:START], *(table[bin : bin + 1] for bin in range(START + DAY, START + DAY + 3)))
    assert listed(found) == [["flood", "east", START + DAY, START + DAY]]


def test_traffic_from_the_future_is_left_out(cron):
    now = pd.Timestamp.now("UTC").floor("30min")
    table = series(start=now - pd.Timedelta(days=22))
    assert cron(table).scores["time"].max() <= now.tz_localize(None) + pd.Timedelta("1h")
    assert cron.told("in the future")
    with pytest.raises(InputError, match="in the future"):
        cron(table[-5:])


def test_old_traffic_is_named_unless_the_watch_has_had_it(cron):
    table = series()
    cron(table[:START], table[START + DAY :], table[START - 9 : START], table[-9:], table)
    assert not cron.said
    cron(table[START : START + DAY], table[:9].shift(freq="-9D"), table[-9:].shift(freq="-6h"))
    assert cron.told("This traffic was not watched") == 3


@pytest.mark.parametrize("polls_a_bin", [1, 3])
def test_counters_go_on_from_the_last_polls(cron, polls_a_bin):
    rates = flooded(series(22), "east", START - 1, 1)
    table = totals(rates.resample(f"{30 // polls_a_bin}min").ffill(), 1800 / polls_a_bin)[
        : (START + 30) * polls_a_bin + 1
    ]
    late, first = np.zeros(len(table)), START * polls_a_bin
    late[first + 2] = 240 / polls_a_bin
    table = table.set_axis(table.index + pd.to_timedelta(late, "s")).drop(
        table.index[first + 6 : first + 6 + polls_a_bin]
    )
    whole = cron.agrees(table, [first, *range(first + 1, first + 5), first + 7, first + 8], bin="30min", **COUNTERS)
    assert listed(whole)[0] == ["flood", "east", START - 1, START - 1]


def as_records(table):
    long = table.melt(ignore_index=False, var_name="pair").sort_index(kind="stable").reset_index()
    long[["SRC_AS", "DST_AS"]] = long["pair"].str.split(">", expand=True)
    long["BYTES"] = (long["value"] * 1e6 / 8 * 1800).astype("int64")
    return long.rename(columns={"time": "STAMP_INSERTED"})[["SRC_AS", "DST_AS", "STAMP_INSERTED", "BYTES"]]


@pytest.mark.parametrize("growing", [True, False])
def test_a_half_written_bin_of_flow_records_waits_for_its_rest(cron, growing):
    table = flooded(series(22).set_axis(["A>B", "B>A", "A>C", "C>A"], axis=1), "B>A", START)
    records, cut = as_records(table), 4 * START + 2
    assert not listed(cron(records[:cut], unit=None)) and not cron.said
    assert listed(cron(records[0 if growing else cut :], unit=None)) == [["flood", "B>A", START, START + 1]]
    alone = netanom.detect(records[:cut])
    assert not listed(alone) and "half written" in alone.notes[0]


def test_a_flow_whose_records_begin_late_was_zero(cron):
    table = flooded(series(22).set_axis(["A>B", "B>A", "A>C", "C>A"], axis=1).assign(**{"D>A": 0.0}), "D>A", START + 5)
    records = as_records(table).query("BYTES > 0")
    found = cron(records[: 4 * START], records[4 * START :], unit=None)
    assert listed(found) == listed(netanom.detect(records)) == [["flood", "D>A", START + 5, START + 6]]


@pytest.mark.parametrize("window", [2, 6, 50])
@pytest.mark.parametrize("counters", [False, True])
def test_series_on_their_own_clocks_may_be_cut_anywhere(cron, window, counters):
    rates = flooded(series(22)[: START + 20], "south", START + 4)
    table, options = (totals(rates), COUNTERS) if counters else (rates, {})
    long = table.set_axis(range(40001, 40005), axis=1).melt(ignore_index=False, var_name="itemid").reset_index()
    phases = long["itemid"].map({40001: 10, 40002: 920, 40003: 900, 40004: 1500})
    clocks = long["time"].astype("datetime64[s]").astype("int64") + phases
    long = long.assign(clock=clocks + np.random.default_rng(0).integers(-9, 9, len(long))).sort_values("clock")
    long, stops = long[["itemid", "clock", "value"]], [*range(4 * START + 2, len(long), min(window, 6)), len(long)]
    found = cron(long[: 4 * START], *(long[stop - window : stop] for stop in stops), **options)
    whole = netanom.detect(long, **{"unit": "Mbit/s", **options})
    assert listed(found) == listed(whole) and len(listed(whole)) == 1
    assert not cron.told("watched") and not cron.told("No values")
    scores = pd.concat(cron.scores, ignore_index=True)
    pd.testing.assert_frame_equal(scores, whole.scores[: len(scores)], rtol=1e-3)
    assert len(scores) >= len(whole.scores) - 1
