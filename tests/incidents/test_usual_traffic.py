"""Incidents are measured against what is usual on that day of the week, and at that time of day."""

import numpy as np
import pandas as pd
import pytest

import netanom


def series(start="2024-01-01", days=30, zone=None):
    """From a Monday, in bins of 15 minutes, with a daily cycle by the local clock."""
    times = pd.date_range(start, periods=96 * days, freq="15min", tz=zone, name="time")
    cycle = 1 + 0.5 * np.sin((times.hour + times.minute / 60).to_numpy() / 24 * 2 * np.pi)
    noise = np.random.default_rng(0).normal(1, 0.03, (len(times), 4))
    return pd.DataFrame(cycle[:, None] * noise * [800, 300, 120, 2000], times, ["core", "uplink", "branch", "lab"])


def incidents(table, **options):
    found = netanom.detect(table, unit="Mbit/s", **options).incidents
    return found.assign(start=found["start"].dt.strftime("%d %H:%M"), end=found["end"].dt.strftime("%d %H:%M"))


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_quiet_weekend_is_usual(share):
    table = series()
    table.loc[table.index.day_of_week >= 5] *= share
    lost = table.loc["2024-01-27 10:00":"2024-01-27 11:45", "core"].mean()
    table.loc["2024-01-27 10:00":"2024-01-27 11:45", "core"] = 0
    table.loc["2024-01-28 10:00":"2024-01-28 11:45", "uplink"] += 600
    found = incidents(table)
    expected = [["outage", "core", "27 10:00", "27 11:45"], ["flood", "uplink", "28 10:00", "28 11:45"]]
    assert found[["kind", "target", "start", "end"]].to_numpy().tolist() == expected
    np.testing.assert_allclose(found["mean_mbps"], [lost, 600], rtol=0.05)


def test_a_silence_ends_when_the_link_is_back_though_it_carries_less():
    table = series()
    table.loc["2024-01-27":"2024-01-28"] *= 0.6
    table.loc["2024-01-27 10:00":"2024-01-27 11:45", "core"] = 0
    (silence,) = incidents(table).query("target == 'core' and start == '27 10:00'").itertuples()
    assert silence.end in ("27 11:45", "27 12:00")


def test_a_nightly_backup_is_usual_and_hides_no_flood():
    table = series()
    table.loc[(table.index.hour == 2) & (table.index.day_of_week < 6), "uplink"] += 900
    table.loc["2024-01-23 02:00":"2024-01-23 02:45", "core"] += 700
    table.loc["2024-01-24 02:00":"2024-01-24 02:45", "uplink"] += 3000
    table.loc["2024-01-25 14:00":"2024-01-25 14:45", "uplink"] += 900
    found = incidents(table).query("start_bin >= 14 * 96")  # The quiet Sunday takes two weeks to learn.
    expected = [["core", "23 02:00"], ["uplink", "24 02:00"], ["uplink", "25 14:00"]]
    assert found[["target", "start"]].to_numpy().tolist() == expected
    np.testing.assert_allclose(found["mean_mbps"], [700, 3000, 900], rtol=0.1)


@pytest.mark.parametrize("start", ["2024-03-11", "2024-10-07"])
@pytest.mark.parametrize("detector", ["flow-guard", "holt-winters"])
def test_the_daily_cycle_follows_daylight_saving(start, detector, tmp_path):
    table, options = series(start, zone="Europe/Berlin"), {"detector": detector, "unit": "Mbit/s"}
    zone = {"traffic.timezone": "Europe/Berlin"}
    whole = netanom.detect(table, overrides=zone, **options)
    later = slice(21 * 96, 24 * 96)
    fixed = netanom.detect(table, **options).scores["score"].iloc[later]
    assert whole.scores["score"].iloc[later].std() < 0.6 * fixed.std()
    assert detector != "flow-guard" or whole.incidents.empty

    netanom.detect(table.iloc[: 21 * 96], overrides=zone, state=tmp_path, **options)
    rest = netanom.detect(table.iloc[21 * 96 :], overrides=zone, state=tmp_path, **options)
    np.testing.assert_allclose(rest.scores["score"], whole.scores["score"].iloc[21 * 96 :], atol=1e-4)


@pytest.mark.parametrize("hours", [2, 4])
def test_a_long_backup_beside_a_far_larger_series_is_usual(hours):
    table = series() * [100, 1, 1, 1]
    table.loc[table.index.hour.isin(range(1, 1 + hours)), "uplink"] += 900
    assert incidents(table).empty


@pytest.mark.parametrize("at_night", [0, 0.02])
def test_an_office_has_its_own_hours_and_weekends_and_its_outage_is_found(at_night):
    table = series()
    table.loc[~table.index.hour.isin(range(8, 18)) | (table.index.day_of_week >= 5), "uplink"] *= at_night
    lost = table.loc["2024-01-24 10:00":"2024-01-24 11:45", "uplink"].mean()
    table.loc["2024-01-24 10:00":"2024-01-24 11:45", "uplink"] = 0
    found = incidents(table).query("start_bin >= 14 * 96")
    assert found[["kind", "target", "start", "end"]].to_numpy().tolist() == [
        ["outage", "uplink", "24 10:00", "24 11:45"]
    ]
    assert found["mean_mbps"].item() == pytest.approx(lost, rel=0.15)


def test_a_weekly_backup_is_usual_from_its_third_week_and_a_note_says_so():
    table = series(days=35)
    table.loc[(table.index.day_of_week == 5) & table.index.hour.isin([2, 3]), "uplink"] += 900
    found = netanom.detect(table, unit="Mbit/s")
    assert found.incidents["start"].dt.day.tolist() == [6, 13]
    assert "From 2024-01-15 00:00" in found.notes[0] and "uplink (+9" in found.notes[0]


def test_a_flood_that_returns_every_night_is_reported_until_a_note_says_that_it_is_usual():
    table = series(days=49)
    table.loc[(table.index >= "2024-01-22") & (table.index.hour == 2), "core"] += 3000
    found = netanom.detect(table, unit="Mbit/s")
    assert found.incidents["start"].tolist() == list(pd.date_range("2024-01-22 02:00", "2024-02-11 02:00"))
    assert "From 2024-02-12 00:00" in found.notes[0] and "core (+3," in found.notes[0]


def test_a_deep_drop_at_night_is_an_outage_for_as_long_as_it_lasts():
    table = series()[["uplink"]]
    table.loc["2024-01-24 16:00":"2024-01-24 20:45"] *= 0.15
    assert incidents(table)[["kind", "start", "end"]].to_numpy().tolist() == [["outage", "24 16:00", "24 20:45"]]


def test_a_port_that_is_shut_twice_in_a_few_hours_has_two_outages():
    table = pd.DataFrame(np.random.default_rng(0).normal(1000, 20, (180, 3)), columns=["a", "b", "c"])
    table.loc[[*range(20, 60), *range(100, 140)], "b"] = 0
    found = netanom.detect(table, unit="Mbit/s", bin="1min").incidents
    assert found[["target", "start_bin", "end_bin"]].to_numpy().tolist() == [["b", 20, 59], ["b", 100, 139]]


def test_bursty_ports_that_are_often_idle_are_quiet_and_hide_no_flood():
    table = series(days=35)
    rng = np.random.default_rng(1)
    ports = rng.lognormal(0, 1.3, (len(table), 30)).round(1) * (rng.random((len(table), 30)) > 0.02)
    table = table[["uplink"]].join(pd.DataFrame(ports, table.index).add_prefix("port"))
    table.loc["2024-02-01 10:00":"2024-02-01 10:45", "uplink"] += 400
    found = incidents(table)
    assert len(found) < 3 * 35 and set(found["kind"]) == {"flood"}
    assert ["uplink", "01 10:00", "01 10:45"] in found[["target", "start", "end"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("days", "bins"),
    [([2, 9, 17, 25], 4), ([2, 9, 17, 25], 1), ([1, 3, 5, 11], 4), (range(30), 4)],
    ids=["weekly", "weekly and short", "in the first week", "daily"],
)
def test_earlier_floods_on_a_small_port_hide_no_later_one(days, bins):
    table = series()
    table["lab"] *= 30
    starts = [96 * day + 29 * day % 88 for day in days]
    for start in starts:
        table.loc[table.index[start : start + bins], "uplink"] += 2500
    found = incidents(table)
    assert found[["target", "start_bin"]].to_numpy().tolist() == [["uplink", start] for start in starts]


@pytest.mark.parametrize("columns", [["branch"], ["branch", "uplink"], ["branch", "lab"]])
@pytest.mark.parametrize(("every", "bins"), [(7, 1), (1, 1), (1, 4)])
@pytest.mark.parametrize("per_day", [None, 0.1])
def test_floods_that_carry_more_than_all_other_traffic_hide_no_later_one(columns, every, bins, per_day):
    table = (series() * [1, 0.02, 0.02, 1])[columns]
    starts = [96 * day + 29 * day % 88 for day in range(0, 30, every)]
    for start in starts:
        table.loc[table.index[start : start + bins], "branch"] += 6000
    assert incidents(table, per_day=per_day).query("peak_mbps > 1000")["start_bin"].tolist() == starts


def test_daily_floods_on_a_small_port_stay_visible_under_the_limit_of_a_large_one():
    table = (series() * [1, 1, 0.02, 1])[["branch", "lab"]]
    starts = [96 * day + 29 * day % 88 for day in range(30)]
    for start in starts:
        table.loc[table.index[start : start + 4], "branch"] += 900
    assert incidents(table)["start_bin"].tolist() == starts


def test_many_idle_ports_that_each_burst_once_a_day_are_quiet():
    table = series()
    bursts = np.random.default_rng(0).random((len(table), 40)) < 1 / 96
    found = incidents(pd.DataFrame(0.01 + 50 * bursts, table.index).add_prefix("port"))
    assert len(found.query("start_bin >= 21 * 96")) < 3 * 9


def test_a_weekly_backup_hides_no_flood_at_another_time():
    table = series(days=35)
    table["lab"] *= 30
    table.loc[(table.index.day_of_week == 5) & table.index.hour.isin([2, 3]), "branch"] += 2000
    table.loc["2024-01-31 14:00":"2024-01-31 14:45", "branch"] += 900
    assert incidents(table)["start"].tolist() == ["06 02:00", "13 02:00", "31 14:00"]


def test_a_lasting_outage_that_is_learnt_in_two_halves_is_not_said_to_have_ended():
    table = series(days=28)
    table["uplink"] = np.random.default_rng(1).uniform(100, 500, len(table))  # Its limit is over half of its load.
    table.loc["2024-01-09":, "uplink"] = 0
    found = netanom.detect(table, unit="Mbit/s")
    assert found.changes["became_usual"].iloc[0] and "uplink" in found.notes[0]


def test_a_flood_of_three_days_in_the_first_week_is_reported_and_not_learnt():
    table = series()
    table.loc["2024-01-03":"2024-01-05", "uplink"] += 2000
    table.loc["2024-01-11 12:00":"2024-01-11 12:45", "uplink"] += 1500
    expected = [["flood", "03 00:00", "05 23:45"], ["flood", "11 12:00", "11 12:45"]]
    assert incidents(table)[["kind", "start", "end"]].to_numpy().tolist() == expected


def test_unused_ports_do_not_make_the_bursts_of_the_others_incidents():
    table = series(days=35)
    rng = np.random.default_rng(0)
    ports = rng.uniform(4, 6, (len(table), 10)) + 200 * (rng.random((len(table), 10)) < 3 / (7 * 96))
    table = table[["uplink"]].join(pd.DataFrame(ports, table.index).add_prefix("port"))
    table[[f"unused{number}" for number in range(20)]] = 0.0
    assert len(incidents(table).query("start_bin >= 21 * 96")) < 6  # There are about 60 bursts in those weeks.
