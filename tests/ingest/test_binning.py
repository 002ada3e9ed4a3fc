"""Samples of any spacing, whole or in pieces, against traffic that is known at every second."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError
from netanom.ingest.binning import to_bins
from netanom.ingest.joining import join_samples
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Samples, TooFewSamples
from netanom.ingest.sampling import read_samples

START = 1_709_510_400
COUNTERS = {"unit": "Mbit", "counters": True}


def binned(table, routing=None, lenient=False, **keys):
    options = TrafficOptions(files=table, **{"unit": "Mbit/s", **keys})
    return to_bins(read_samples(options), options, routing, lenient=lenient)


def samples(table, growing=False, **keys):
    return read_samples(TrafficOptions(files=table, **{"unit": "Mbit/s", **keys}), growing=growing)


def polls(name, seconds, values):
    return pd.DataFrame({"time": START + np.asarray(seconds), "link": name, "value": values})


@given(st.integers(31, 269), st.sampled_from([60, 100, 300]))
def test_a_gain_counts_over_the_time_that_it_covers(offset, step):
    rng = np.random.default_rng(offset)
    seconds = np.arange(offset - 300, 6300, step)
    mbps = rng.uniform(10, 90, len(seconds) - 1)
    totals = 1e10 + np.r_[0, np.cumsum(mbps * step)]
    others = [polls(f"other {late}", np.arange(late - 300, 6600, 300), 1e10) for late in (0, 150)]
    found = binned(pd.concat([polls("a", seconds, totals), *others]), bin="5min", **COUNTERS)
    first = round(found.grid.position(np.array(START)).item())
    each_second = np.repeat(mbps, step)[300 - offset :][:6000]
    # A poll within a tenth of its step from the edge of a bin counts as on it.
    near = np.abs((seconds + 150) % 300 - 150).min() < step / 10
    np.testing.assert_allclose(
        found.values[first : first + 20, 0], each_second.reshape(20, 300).mean(axis=1), 0.2 if near else 1e-6
    )


def test_a_lost_poll_of_a_staggered_counter_costs_two_bins_of_its_own():
    seconds = np.delete(np.arange(100, 6000, 300), 10)
    found = binned(
        pd.concat([polls("a", seconds, 1e10 + 50 * seconds), polls("b", np.arange(0, 6000, 300), 1e10)]), **COUNTERS
    )
    assert np.argwhere(np.isnan(found.values)).tolist() == [[9, 0], [10, 0]]
    assert np.nanmax(np.abs(found.values[:, 0] - 50)) < 1e-9


@pytest.mark.parametrize("shape", ["long", "wide"])
def test_series_with_different_intervals_share_the_longer_bin(shape):
    fast = np.random.default_rng(0).uniform(10, 90, 60)
    table = pd.concat([polls("fast", np.arange(0, 3600, 60), fast), polls("slow", np.arange(0, 3600, 180), fast[:20])])
    found = binned(table if shape == "long" else table.pivot(index="time", columns="link", values="value"))
    assert found.grid.bin_seconds == 180
    np.testing.assert_allclose(found.values, np.c_[fast.reshape(20, 3).mean(axis=1), fast[:20]])


@pytest.mark.parametrize(("given", "length"), [(None, 15), ("1min", 60)])
def test_polls_that_drift_fill_round_bins_and_lose_no_traffic(given, length):
    rng = np.random.default_rng(0)
    seconds = np.r_[0, np.cumsum(rng.uniform(11, 12, 400))]
    mbps = rng.uniform(90, 110, 401)
    mbps[200] = 5000
    found = binned(polls("a", seconds, mbps), bin=given)
    assert found.grid.bin_seconds == length and not np.isnan(found.values).any()
    assert (found.values - 100).sum() * length == pytest.approx(4900 * 11.5, rel=0.15)


def test_stamps_may_be_the_ends_of_bins():
    table = polls("a", [300, 600, 900], [1, 2, 3])
    assert [binned(table, stamps=stamps).grid.origin - START for stamps in ("start", "end")] == [300, 0]


def test_a_live_feed_notes_strangers_and_waits_for_its_last_bin(line):
    seconds = np.arange(0, 3000, 60)
    table = pd.concat([polls(name, seconds[:-2], 1e10 + 7 * seconds[:-2]) for name in ("*>D", "eth7")])
    found = binned(table, line, lenient=True, bin="5min", **COUNTERS)
    assert found.positions.tolist() == [line.link_index["*>D"], -1] and found.values.tolist() == [[7, 7]] * 9
    assert [(own.kind, own.cases) for own in found.findings] == [("unmapped", ("eth7",))]
    with pytest.raises(TooFewSamples):
        binned(table.iloc[:1], bin="5min", **COUNTERS)


@given(st.lists(st.integers(1, 59), max_size=4, unique=True), st.booleans())
def test_stored_pieces_give_the_bins_of_the_whole(cuts, counters):
    keys = COUNTERS if counters else {"unit": "Mbit/s"}
    values = np.random.default_rng(0).uniform(1e3, 1e4, 30)
    values = 1e10 + values.cumsum() if counters else values
    table = pd.concat([polls(f"p{late}", np.arange(late, 9000, 300), values) for late in (7, 140)]).sort_values("time")
    edges = [0, *sorted(cuts), 60]
    stored = samples(table.iloc[: edges[1]], **keys)
    for first, last in pairwise(edges[1:]):
        piece = samples(table.iloc[first - 1 : last], **keys)
        stored = join_samples([Samples.from_arrow(stored.to_arrow()), piece], revise=True)
    np.testing.assert_array_equal(to_bins(stored, TrafficOptions()).values, binned(table, **keys).values)


def autumn(jitter):
    times = pd.date_range("2024-10-27 01:00", periods=48, freq="5min", tz="Europe/Berlin", name="time")
    late = pd.to_timedelta(np.random.default_rng(0).integers(0, jitter + 1, 48), "s")
    return pd.DataFrame(
        {"a": np.random.default_rng(0).uniform(10, 90, 48)}, (times + late).tz_localize(None).rename("time")
    )


@pytest.mark.parametrize("jitter", [0, 20])
@pytest.mark.parametrize("size", [1, 5, 12])
def test_pieces_in_the_hour_that_repeats_need_the_zone_and_then_keep_their_order(jitter, size):
    table = autumn(jitter)
    with pytest.raises(InputError, match=r"clocks changed then, set traffic\.timezone"):
        join_samples([samples(table[:24]), samples(table[24 : 24 + size])], revise=True)
    stored = samples(table[:12], timezone="Europe/Berlin")
    for first in range(12, 48, size):
        piece = samples(table[first : first + size], timezone="Europe/Berlin")
        stored = join_samples([stored, piece, piece][: 2 + (first < 20)], revise=True)
    np.testing.assert_allclose(to_bins(stored, TrafficOptions()).values, table)


def test_pieces_in_different_zones_are_not_joined():
    table = autumn(0)
    with pytest.raises(InputError, match="same time zone"):
        join_samples([samples(table[:4]), samples(table[4:8], timezone="Europe/Berlin")])


@pytest.mark.parametrize("lines", [False, True])
def test_a_half_written_last_line_waits_wherever_it_is_cut(lines, tmp_path):
    table = pd.DataFrame({"time": START + 300 * np.arange(9), "a": 301.5, "b": 298.25})
    text = table.to_json(orient="records", lines=True) if lines else table.to_csv(index=False)
    text = text.removesuffix("\n")
    for end in range(text.rindex("\n") + 1, len(text) + 1):
        (tmp_path / "t").write_text(text[:end])
        [block] = samples(tmp_path / "t", growing=True).blocks
        assert block.values.tolist() == [[301.5, 298.25]] * (9 if end == len(text) else 8)


def test_polls_that_keep_to_no_clock_leave_no_gaps():
    seconds = np.cumsum(np.random.default_rng(0).uniform(150, 400, 60))
    found = binned(polls("a", seconds, 1e10 + 80 * seconds), **COUNTERS)
    np.testing.assert_allclose(found.values, np.full((len(found.values), 1), 80), 1e-6)
