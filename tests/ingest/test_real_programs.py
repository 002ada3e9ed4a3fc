"""What real monitoring programs wrote, as `real/record.py` recorded it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom

REAL = Path(__file__).parent / "real"
MBPS = np.array([[100.0, 40.0]]) + np.arange(12)[:, None]
MBPS[6, 0] = 900


def read(name, **keys):
    return netanom.inspect(REAL / name, overrides={f"traffic.{key}": value for key, value in keys.items()})


@pytest.mark.parametrize(
    ("name", "keys", "columns"),
    [
        ("pmacct.json", {}, ["127.0.0.1", "127.0.0.2"]),
        ("pmacct-renormalized.json", {}, ["127.0.0.1", "127.0.0.2"]),
        ("pmacct-bins.tar.gz", {}, ["127.0.0.1", "127.0.0.2"]),
        ("influx1-plain.csv", {"counters": True}, ["r1 et0", "r2 et0"]),
        ("influx1-grouped.csv", {"counters": True}, ["r1 et0", "r2 et0"]),
        ("influx1-http.csv", {"counters": True}, ["r1 et0", "r2 et0"]),
        ("influx1-rate.csv", {"unit": "B/s"}, ["r1", "r2"]),
    ],
)
def test_each_export_gives_the_traffic_that_was_sent(name, keys, columns):
    traffic = read(name, **keys).traffic
    assert list(traffic) == columns and traffic.index[0] == pd.Timestamp("2024-03-04")
    np.testing.assert_allclose(traffic, MBPS)


@pytest.mark.parametrize(
    ("name", "keys"),
    [("victoria-raw.json", {"counters": True, "bin": "5min"}), ("victoria-rate.json", {"unit": "B/s"})],
)
def test_scrapes_that_victoriametrics_lost_are_missing_and_no_outage(name, keys):
    expected = MBPS.copy()
    expected[8:11] = np.nan
    np.testing.assert_allclose(read(name, **keys).traffic, expected)


def test_polls_that_mrtg_lost_are_missing_and_no_constant_traffic():
    expected = np.vstack([MBPS, MBPS])
    expected[13:17] = np.nan
    np.testing.assert_allclose(read("mrtg.log").traffic, expected)
