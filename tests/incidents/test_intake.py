"""Traffic as collectors give it: with series that come and go, wrong dates, and files that are cut anywhere."""

import time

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
    """The floods and outages."""
    seen = found.incidents[found.incidents["kind"] != "no-data"]
    return seen[["kind", "target", "start_bin", "end_bin"]].to_numpy().tolist()


def gaps(found):
    blind = found.incidents[found.incidents["kind"] == "no-data"]
    return blind[["target", "series", "start_bin", "end_bin", "open"]].to_numpy().tolist()


class Cron:
    def __init__(self, state):
        self.state = state
        self.said = []
        self.scores = []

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
        assert (listed(last), gaps(last)) == (listed(whole), gaps(whole))
        return whole

    def told(self, text):
        return sum(text in said for said in self.said)


@pytest.fixture
def cron(tmp_path):
    return Cron(tmp_path / "state")


@pytest.mark.parametrize(
    ("first", "stop", "expected"),
    [
        (START + 5, None, [["south", "south", START + 5, 24 * DAY - 1, True]]),
        (START + 5, START + 25, [["south", "south", START + 5, START + 24, False]]),
        (START + 9, START + 10, []),
        (0, 100, []),
    ],
)
@pytest.mark.parametrize("detector", ["flow-guard", "ewma"])
def test_a_series_without_values_is_news_and_does_not_blind_the_others(cron, first, stop, expected, detector):
    table = without(flooded(series(), "east", START + 10), "south", first, stop)
    whole = netanom.detect(table, unit="Mbit/s", detector=detector)
    last = cron(
        table[:START], table[START : START + 6], table[START + 6 : START + 11], table[START + 11 :], detector=detector
    )
    for found in whole, last:
        assert ["flood", "east", START + 10, START + 11] in listed(found)
        assert gaps(found) == expected and found.scores["score"].notna().all()


@pytest.mark.parametrize("factor", [0.4, 5])
def test_a_change_that_lasts_stays_one_open_incident_until_it_is_said_to_be_usual(cron, factor):
    table = series(50)
    table.loc[table.index[START + 5 :], "north"] *= factor
    news = [cron(table[: days * DAY]).changes for days in (21, 22, 27, 31, 36, 41, 50)]
    told = pd.concat(news).query(f"start_bin == {START + 5} and change != 'changed'")
    assert told[["id", "change", "became_usual"]].to_numpy().tolist() == [[1, "opened", False], [1, "closed", True]]
    assert told["end_bin"].iloc[-1] >= 42 * DAY - 1 and cron.told("has moved the usual level")


def test_a_feed_without_values_is_one_incident(cron):
    table = series()
    table.iloc[START + 3 : START + 9] = np.nan
    whole = cron.agrees(table, [START])
    assert gaps(whole) == [["all", "north; south; west; east", START + 3, START + 8, False]]


def test_a_poller_that_writes_only_empty_rows_is_no_data(cron):
    table = series()
    table.iloc[START:] = np.nan
    found = cron(table[:START], table[: START + 1], table[: START + 4])
    assert gaps(found) == [["all", "north; south; west; east", START, START + 3, True]]


def test_a_name_cannot_forge_a_line_of_news(cli):
    table = flooded(series(8).rename(columns={"east": "a\nIncident 9 \u202e"}), "a\nIncident 9 \u202e", 8 * DAY - 1)
    table.to_csv("polls.csv")
    done = cli("detect", "polls.csv", "--unit", "Mbit/s", "--state", "state")
    assert done.stdout.startswith("Incident 1 opened: flood a") and done.stdout.count("\n") == 1
    assert "\u202e" not in done.stdout


def test_a_file_that_has_stopped_growing_is_no_data_until_it_grows_again(cron, monkeypatch):
    table = series()
    began = time.time()
    cron(table[:START])
    changes = []
    for hours, stop in (0.9, START), (1.6, START), (5, START), (6, START + 12):
        monkeypatch.setattr(time, "time", lambda hours=hours: began + 3600 * hours)
        changes.append(cron(table[:stop]).changes[["id", "kind", "target", "change"]].to_numpy().tolist())
    assert changes == [[], [[1, "no-data", "all", "opened"]], [], [[1, "no-data", "all", "closed"]]]


def test_a_series_that_was_away_for_weeks_is_watched_when_it_returns(cron):
    table = without(flooded(series(56, noise=0.1), "south", 46 * DAY), "south", START + 7, 45 * DAY)
    whole = cron.agrees(table, [START, 28 * DAY + 1, 45 * DAY + 3])
    assert listed(whole) == [["flood", "south", 46 * DAY, 46 * DAY + 1]]


def test_a_series_that_is_polled_half_as_often_keeps_its_daily_cycle(cron):
    table = series(noise=0).resample("5min").interpolate()
    table *= np.random.default_rng(0).normal(1, 0.03, table.shape)
    table.loc[table.index[1::2], "north"] = np.nan
    assert cron.agrees(table, [6 * START + 1]).incidents.empty


def test_a_renamed_series_is_no_data_and_a_new_one_that_is_watched_from_its_second_day(cron):
    table = flooded(series(27), "south", 26 * DAY).assign(renamed=lambda table: table["south"])
    table = without(without(table, "south", START + 10), "renamed", 0, START + 10)
    whole = cron.agrees(table, [START, START + 20, 23 * DAY, 25 * DAY])
    assert listed(whole) == [["flood", "renamed", 26 * DAY, 26 * DAY + 1]]
    assert gaps(whole) == [["south", "south", START + 10, 27 * DAY - 1, True]]
    assert cron.said == ["New series: renamed. Each is watched from its second day."]


def test_a_series_that_is_gone_for_good_is_forgotten_with_a_note(cron):
    table = without(series(91), "west", 8 * DAY)
    found = cron(table[:START], table[START : 80 * DAY], table[80 * DAY :])
    assert not listed(found) and [gap[0] for gap in gaps(found)] == ["west"] and not found.incidents["open"].any()
    assert cron.told("No longer watched, after weeks without values: west.") == 1


@pytest.mark.parametrize(("measured", "column"), [("links", "*>A"), ("flows", "A>F")])
def test_a_port_that_is_removed_from_a_network_costs_only_itself(cron, small, measured, column):
    flows = flooded(small.flows(22, "30min"), "A>D", START + 10)
    table = flows if measured == "flows" else small.links(flows)
    whole = cron.agrees(without(table, column, START), [START, START + 11], topology=small.graph)
    assert listed(whole) == [["flood", "A>D", START + 10, START + 11]]
    assert gaps(whole) == [[column, column, START, 22 * DAY - 1, True]]


def test_a_port_that_the_network_lacks_is_named_once_and_stops_nothing(cron, small):
    links = small.links(flooded(small.flows(22, "30min"), "A>D", START + 10))
    later = links[START:].assign(**{"ge-0/0/7": 5.0})
    found = cron(links[:START], later[:5], later[5:], topology=small.graph)
    assert listed(found) == [["flood", "A>D", START + 10, START + 11]]
    assert cron.told("ge-0/0/7") == 1


def test_a_stale_capacity_is_named_once_however_the_flood_grows(cron, small):
    graph = small.graph.copy()
    graph.edges["A", "B"]["capacity"] = 1000
    links = small.links(small.flows(22, "30min"))
    links.loc[links.index[START : START + 4], "A>B"] += [3000, 4000, 5000, 6000]
    cron(links[:START], *(links[bin : bin + 1] for bin in range(START, START + 6)), topology=graph)
    assert cron.told("past the stated capacity") == 1


def test_the_summary_says_which_incident_has_only_become_usual(cli, tmp_path):
    flooded(series(49), "east", START, bins=28 * DAY).to_csv(tmp_path / "links.csv")
    summary = cli("detect", tmp_path / "links.csv", "--unit", "Mbit/s").stdout
    assert "closed for having become the usual level: incident 1." in summary


def test_a_piece_whose_few_columns_could_be_links_or_flows_is_what_the_watch_holds(cron, small):
    flows = flooded(small.flows(22, "30min"), "A>B", START + 31)
    few = flows[["A>B", "B>C"]]
    found = cron(flows[:START], few[START : START + 30], few[START + 30 :], topology=small.graph)
    assert listed(found) == [["flood", "A>B", START + 31, START + 32]]


def test_a_piece_with_none_of_the_series_is_no_data_and_names_its_own(cron):
    table = series()
    found = cron(table[:START], table[START : START + 6].add_prefix("other "))
    assert [(gap[2], gap[4]) for gap in gaps(found)] == [(START, True)]
    assert cron.told("New series: other north") == 1


def test_a_piece_that_begins_within_a_stored_bin_corrects_nothing(cron):
    polls = series(noise=0.2).resample("10min").interpolate()
    cron(polls[: 3 * START], bin="30min")
    said = len(cron.said)
    cron(polls[3 * (START - DAY) + 1 : 3 * START + 6], bin="30min")
    assert cron.said[said:] == []


def test_values_that_come_late_or_again_are_judged(cron):
    table = flooded(series(), "east", START + 10)
    found = cron(table[:START], table[START : START + 14].assign(east=np.nan), table[START : START + 15])
    assert listed(found) == [["flood", "east", START + 10, START + 11]]
    corrected = flooded(table.copy(), "west", START + 13, 1)
    assert listed(cron(corrected[: START + 16]))[-1] == ["flood", "west", START + 13, START + 13]
    assert cron.told("1 bin from 2024-03-25 06:30 came again with other values") == 1


def test_a_half_written_last_line_waits(cron, tmp_path):
    text = series().round(1)[: START + 1].to_csv()
    for length in -4, None:
        (tmp_path / "growing.csv").write_text(text[:length])
        assert cron(tmp_path / "growing.csv").incidents.empty
    assert [len(scores) for scores in cron.scores] == [START, 1]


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


def test_traffic_that_the_watch_has_had_is_no_news_and_older_traffic_is_named(cron):
    table = series()
    cron(table[:START], table[START:], table[START - 9 : START], table[-9:], table)
    assert not cron.said
    cron(table[:9].shift(freq="-9D"))
    assert cron.told("This traffic was not watched") == 1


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


@pytest.mark.parametrize("window", [6, 50])
@pytest.mark.parametrize("counters", [False, True])
def test_series_on_their_own_clocks_may_be_cut_anywhere(cron, window, counters):
    rates = flooded(series(22)[: START + 20], "south", START + 4)
    table, options = (totals(rates), COUNTERS) if counters else (rates, {})
    long = table.set_axis(range(40001, 40005), axis=1).melt(ignore_index=False, var_name="itemid").reset_index()
    phases = long["itemid"].map({40001: 10, 40002: 1000, 40003: 800, 40004: 1500})
    clocks = long["time"].astype("datetime64[s]").astype("int64") + phases
    long = long.assign(clock=clocks + np.random.default_rng(0).integers(-9, 9, len(long))).sort_values("clock")
    long, stops = long[["itemid", "clock", "value"]], [*range(4 * START + 2, len(long), min(window, 6)), len(long)]
    found = cron(long[: 4 * START], *(long[stop - window : stop] for stop in stops), **options)
    whole = netanom.detect(long, **{"unit": "Mbit/s", **options})
    assert listed(found) == listed(whole) and len(listed(whole)) == 1
    assert not cron.told("watched") and not cron.told("came again")
    assert not gaps(found) and sum(map(len, cron.scores)) == len(whole.scores)
