from datetime import UTC

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError

FORMS = [
    "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M UTC", "%Y-%m-%d %H:%M CET", "%Y/%m/%d %H:%M",
    "%Y-%m-%d-%H-%M", "%Y%m%d-%H%M", "%Y%m%d%H%M", "%Y%m%dT%H%M%S", "%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M",
    "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M", "%d-%m-%Y %H:%M", "%d %b %Y %H:%M", "%d-%b-%y %H:%M",
    "%H:%M %d/%m/%Y", "%Y-%m-%d %H:%M-%H:59", "%B %d, %Y %I:%M %p", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S GMT",
]  # fmt: skip


def unix(times):
    return (times - pd.Timestamp(0)) // pd.Timedelta("1s")


@pytest.mark.parametrize(
    "spell",
    [
        *[lambda times, form=form: times.strftime(form) for form in FORMS],
        lambda times: times.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00"),
        lambda times: times.strftime("%Y-%m-%d %H:%M").str.removesuffix(" 00:00"),
        unix,
        lambda times: unix(times) * 1000,
        lambda times: (unix(times) / 86400 + 25569).round(6),
    ],
    ids=[*FORMS, "bare midnight", "bare ISO midnight", "seconds", "milliseconds", "Excel"],
)
def test_times_in_any_spelling(spell, flows, read):
    recording = read(flows.set_axis(spell(flows.index)).rename_axis("Timestamp").to_csv())
    assert (recording.start, recording.bin_seconds) == (flows.index[0], 300)
    assert np.array_equal(recording.values, flows)


@pytest.mark.parametrize(
    ("form", "hour"),
    [
        ("%Y%m%dT%H%M%SZ", 22), ("%Y%m%dT%H%M%S+0300", 19), ("%Y%m%dT%H%MZ", 22), ("%Y%m%d %H%M%S UTC", 22),
        ("%m/%d/%Y %I:%M:%S %p +02:00", 20), ("%Y-%m-%d %H:%M:%S GMT+2", 20), ("%Y-%m-%d %H:%M (UTC-01:00)", 23),
        ("%Y-%m-%d %H:%M:%S +0200 EET", 20), ("%Y-%m-%dT%H:%M:%S.000+02:00[Europe/Riga]", 20),
        ("%a %b %d %Y %H:%M:%S GMT+0200 (Eastern European Time)", 20), ("%a %b %d %H:%M:%S UTC %Y", 22),
        ("%d/%b/%Y:%H:%M:%S +0200", 20), ("%d.%m.%Y %H:%M:%S,000 +02", 20), ("%a %b %d %H:%M:%S CET %Y", 21),
    ],
)  # fmt: skip
def test_an_offset_in_any_spelling_gives_the_instant(form, hour, flows, read):
    recording = read(flows.set_axis(flows.index.strftime(form)).to_csv(), timezone="Europe/Oslo")
    assert recording.start.isoformat() == f"2024-03-01T{hour}:00:00+01:00"
    assert np.array_equal(recording.values, flows)


@pytest.mark.parametrize(("heading", "hour"), [("time_utc", 22), ("Time (UTC+2)", 20), ("time", 21)])
def test_a_heading_may_give_the_offset(heading, hour, flows, read):
    assert read(flows.rename_axis(heading).to_csv(), timezone="Europe/Oslo").start.hour == hour


def test_clocks_with_different_names_are_never_joined_as_one(flows, read):
    west, central = (flows.set_axis(flows.index.strftime(f"%Y-%m-%d %H:%M {name}")) for name in ("WET", "CET"))
    for files in ([west.iloc[:, :8], central.iloc[:, 8:]], pd.concat([west[:9], central[9:]])):
        with pytest.raises(InputError, match=r"WET.*CET"):
            read(files)
    with pytest.raises(InputError, match="in WET, which is no name for the clock of Europe/Oslo"):
        read(west, timezone="Europe/Oslo")


def test_rows_piled_on_the_end_of_a_skipped_hour_are_named_by_their_own_time(flows, read):
    times = pd.date_range("2025-03-09 00:02", periods=72, freq="5min", name="time")
    with pytest.raises(InputError, match=r"\(2025-03-09 03:00\).*the hour that clocks skip"):
        read(flows.set_axis(times.where(times.hour != 2, pd.Timestamp("2025-03-09 03:00"))).to_csv())


@pytest.mark.parametrize("rows", [[5], [5, 6], [5, 7], [5, 8, 11]])
@pytest.mark.parametrize("shape", ["wide", "long"])
def test_a_file_of_a_few_bins_keeps_to_the_given_bin(rows, shape, flows, read):
    late = flows.iloc[rows].shift(freq="7s")
    text = (late if shape == "wide" else late.rename_axis(columns="flow").stack().rename("value")).to_csv()
    recording = read(text, bin="5min")
    assert recording.start == flows.index[5]
    assert np.array_equal(recording.values[np.array(rows) - 5], late)


def test_dates_and_times_in_two_columns(flows, read):
    table = flows.set_index([flows.index.strftime(form) for form in ("%d.%m.%Y", "%H:%M")])
    assert read(table.rename_axis(["Date", "Time"]).to_csv()).start == flows.index[0]


def test_unix_times_need_no_header(flows, read):
    recording = read(flows.set_axis(unix(flows.index)).to_csv(header=False, sep=" "))
    assert recording.start == flows.index[0] and np.array_equal(recording.values, flows)


def test_times_of_day_alone_give_bins_but_no_date(flows, read):
    recording = read(flows.set_axis(flows.index.strftime("%H:%M")).to_csv())
    assert (recording.start, recording.bin_seconds) == (None, 300) and np.array_equal(recording.values, flows)


def test_day_and_month_that_could_be_swapped_need_the_setting(flows, read):
    text = flows[:9].to_csv(date_format="%d/%m/%Y %H:%M")
    with pytest.raises(InputError, match=r'line 2: "01/03/2024" could have the day.*traffic\.dates'):
        read(text)
    assert [read(text, dates=order).start.month for order in ("day-first", "month-first")] == [3, 1]


@given(st.integers(0, 10**6), st.sampled_from([0, 20]))
def test_rows_in_any_order_with_gaps_repeats_and_jitter_find_their_bins(flows, read, seed, jitter):
    rng = np.random.default_rng(seed)
    polled = flows.set_axis(flows.index + pd.to_timedelta(rng.integers(-jitter, jitter + 1, 72), "s"))
    rows = np.r_[0, 71, rng.integers(0, 72, 150)]
    recording = read(polled.iloc[rng.permutation(rows)])
    expected = np.where(np.isin(np.arange(72), rows)[:, None], flows, np.nan)
    assert recording.start == flows.index[0]
    assert np.array_equal(recording.values, expected, equal_nan=True)
    assert "times out of order, sorted" in recording.findings


def test_files_may_split_the_time_or_the_columns(flows, read):
    assert np.array_equal(read([flows[40:], flows[:41].iloc[:, ::-1]]).values, flows)
    assert np.array_equal(read([flows.iloc[:, :5], flows.iloc[:, 5:]]).values, flows)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("21:10:00", "21:05:00", r"line 4 repeats the time of t\.csv, line 3 .* other values"),
        ("21:10:00", "25:10:00", 'line 4: "2024-03-01 25:10:00" is not a time'),
        ("2024-03-01 21:10:00", "", "line 4 has no time"),
        ("2024-03-01 21:10", "2042-03-01 21:10", "line 4: its time is 6,574 days from most others"),
        ("21:10:00", "21:10:00+01:00", "line 4: .* all with or all without a UTC offset"),
    ],
)
def test_a_bad_time_is_named(old, new, message, flows, read):
    with pytest.raises(InputError, match=message):
        read(flows.to_csv().replace(old, new))


def test_a_longer_bin_pools_the_rows_and_a_shorter_one_is_refused(flows, read):
    np.testing.assert_allclose(read(flows, bin="15min").values, flows.resample("15min").mean())
    amounts = read(flows * 37_500_000, unit="B/bin", bin="15min")
    np.testing.assert_allclose(amounts.values, flows.resample("15min").mean())
    with pytest.raises(InputError, match=r"5min apart, but traffic\.bin is 1min"):
        read(flows, bin="1min")


@pytest.mark.parametrize(("unit", "per_mbps"), [("Mbit/s", [1, 1]), ("Mbit/bin", [300, 900])])
def test_rows_count_for_longer_once_polls_come_less_often(unit, per_mbps, flows, read):
    recording = read([flows[:36] * per_mbps[0], flows[36::3] * per_mbps[1]], unit=unit)
    np.testing.assert_allclose(recording.values, np.vstack([flows[:36], flows[36::3].to_numpy().repeat(3, axis=0)]))
    assert "16 columns sampled less often than once a bin, so that values repeat" in recording.findings


@pytest.mark.parametrize("night", ["2024-03-30 22:00", "2024-10-26 22:00"])
def test_a_change_of_clock_is_handled_or_named(night, flows, read):
    zoned = flows.set_axis(pd.date_range(night, periods=72, freq="5min", tz="Europe/Berlin", name="time"))
    local = zoned.tz_localize(None)
    stacked = local.rename_axis(columns="flow").stack().rename("value")
    for recording in [
        read(zoned),
        read(zoned.to_csv()),
        *(read(table.to_csv(), timezone="Europe/Berlin") for table in (local, local[::-1], stacked)),
    ]:
        assert np.array_equal(recording.values, flows)
        assert recording.start.astimezone(UTC) == zoned.index[0] and recording.start.hour == 22
    if night.startswith("2024-03"):
        assert read(local).findings == ("12 missing bins in 1 gap (a change of clock? set traffic.timezone)",)
    else:
        with pytest.raises(InputError, match=r"clocks changed then, set traffic\.timezone"):
            read(local)


def test_dated_and_undated_files_are_not_joined(flows, read):
    with pytest.raises(InputError, match=r"has dates and .* has none"):
        read([flows, flows.reset_index(drop=True)])


@pytest.mark.parametrize(("form", "step"), [("%Y%m%d", "1D"), ("%Y%m%d%H", "1h")])
def test_dates_of_digits_may_stop_at_the_day_or_the_hour(form, step, flows, read, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1.8e9)  # 2024033000 is also a Unix time, in 2034.
    times = pd.date_range("2024-03-30", periods=72, freq=step)
    recording = read(flows.set_axis(times.strftime(form).rename("time")).to_csv())
    assert (recording.start, recording.bin_seconds) == (times[0], pd.Timedelta(step).total_seconds())
    assert np.array_equal(recording.values, flows)


def test_elapsed_time_with_as_many_digits_as_a_date_is_no_date(flows, read):
    recording = read(flows.set_axis(pd.Index(20_240_101 + 300 * np.arange(72), name="time (s)")).to_csv())
    assert (recording.start, recording.bin_seconds) == (None, 300) and np.array_equal(recording.values, flows)


def test_files_that_state_different_bins_keep_each_its_own(flows, read):
    for name, rows, seconds in [("early", flows[:36], 300), ("late", flows[36::3], 900)]:
        about = {"unit": "Mbit/bin", "bin": f"{seconds}s"}
        np.savez(f"dated {name}", x=rows * seconds, time=rows.index, **about)
        np.savez(f"undated {name}", x=rows * seconds, **about)
    expected = np.vstack([flows[:36], flows[36::3].to_numpy().repeat(3, axis=0)])
    np.testing.assert_allclose(read("dated *.npz").values, expected)
    with pytest.raises(InputError, match="their bins differ in length"):
        read("undated *.npz")
