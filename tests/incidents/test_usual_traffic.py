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
    found = incidents(table)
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
    np.testing.assert_allclose(rest.scores["score"], whole.scores["score"].iloc[21 * 96 :], atol=1e-6)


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


def test_many_dark_series_and_a_dozen_floods_hide_no_other():
    table = series()
    noise = np.random.default_rng(1).normal(1, 0.02, (len(table), 40))
    table = pd.DataFrame(table[["core"]].to_numpy() * noise, table.index).add_prefix("port")
    table.iloc[2500:2520, :20] = 0
    table.iloc[2505:2510, 20:32] += 4000
    found = incidents(table).query("start_bin >= 2500 and peak_mbps > 300")
    assert found["kind"].value_counts().to_dict() == {"outage": 20, "flood": 12}
