from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError
from netanom.network.routing import route

LINKS = ["*>D", "D>*"]
START = pd.Timestamp("2024-05-01")


def polled(mbps, bits=64, first=10**9, jitter=0, seed=0, step=300, start=START):
    """An agent's counters, in whole octets, when it carries `mbps` between one poll and the next."""
    seconds = step * np.arange(len(mbps) + 1) + np.random.default_rng(seed).integers(-jitter, jitter + 1, len(mbps) + 1)
    octets = np.rint(mbps * np.diff(seconds)[:, None] * 125_000).astype(np.int64).astype(object)
    totals = np.vstack([[0, 0], octets]).cumsum(axis=0) + first
    return pd.DataFrame(totals % 2**bits, (start + pd.to_timedelta(seconds, "s")).rename("time"), LINKS)


@pytest.fixture
def read(read):
    """Ports of 100 Mbit/s, which cannot turn a 32-bit counter twice in five minutes, unless a test says otherwise."""
    return partial(read, speed="100 Mbit/s")


def rates(mean, bins=100, seed=0):
    return mean * np.random.default_rng(seed).uniform(0.8, 1.2, (bins, 2)).round(3)


@given(st.sampled_from([32, 64]), st.sampled_from([1, 20, 80]), st.sampled_from([0, 3, 25]), st.integers(0, 999))
def test_rates_are_exact_through_jitter_and_wraps(read, bits, mean, jitter, seed):
    mbps = rates(mean, seed=seed)
    table = polled(mbps, bits, 2**bits - 10**9, jitter, seed)
    recording = read(table.to_csv(), counters=True, unit="B")
    assert (recording.start, recording.bin_seconds) == (START, 300)
    np.testing.assert_allclose(recording.values, mbps, rtol=1e-4)
    assert f"{(table.diff()[1:] < 0).to_numpy().sum()} counter wraps undone" in recording.findings


@pytest.mark.parametrize(("bits", "mean"), [(32, 2), (32, 20), (64, 2), (64, 5000)])
def test_a_reset_is_a_missing_bin_and_no_spike(bits, mean, read):
    mbps = rates(mean)
    table = pd.concat([polled(mbps, bits)[:41], polled(mbps[41:], bits, 10**6, start=START + pd.Timedelta("205min"))])
    recording = read(table.to_csv(), counters=True, unit="B")
    mbps[40] = np.nan
    np.testing.assert_allclose(recording.values, mbps, rtol=1e-6)


def test_a_spike_that_wraps_a_counter_is_kept(read):
    mbps = rates(5)
    mbps[10, 0] = 90
    np.testing.assert_allclose(read(polled(mbps, 32).to_csv(), counters=True, unit="B").values, mbps, rtol=1e-6)


def test_a_spike_on_another_link_tells_a_wrap_from_a_reset(read):
    mbps = rates(5)
    mbps[10] += 20
    table = polled(mbps, 32)
    table["*>D"] = (table["*>D"] - table["*>D"].iloc[11] + 1000) % 2**32  # It ends the spike just past zero.
    np.testing.assert_allclose(read(table.to_csv(), counters=True, unit="B").values, mbps, rtol=1e-6)
    assert "1 counter reset" in read(table[["*>D"]].to_csv(), counters=True, unit="B").findings


@pytest.mark.parametrize("mean", [1, 8])
@pytest.mark.parametrize(("flood", "bins"), [(60, 24), (30, 24), (100, 24), (60, 60), (70, 3), (70, 2)])
def test_wraps_during_a_flood_are_no_resets(mean, flood, bins, read):
    mbps = rates(mean)
    mbps[40 : 40 + bins, 0] += flood
    for first in range(1, 2**32, 2**29):
        recording = read(polled(mbps, 32, first), counters=True, unit="B")
        np.testing.assert_allclose(recording.values, mbps, rtol=1e-6)


@pytest.mark.parametrize("reboots", [[20], [20, 21], [37], [50], [66]])
def test_reboots_in_and_around_a_flood_cost_only_their_own_bins(reboots, read):
    mbps = rates(2)
    mbps[40:64] += 20
    table = polled(mbps, 32)
    table = (table - table.iloc[reboots[0]] + 10**9) % 2**32  # As a wrap, the first fall would be 88 Mbit/s.
    for at in reboots:
        table.iloc[at + 1 :] = (table.iloc[at + 1 :] - table.iloc[at + 1] + 10**6 - at) % 2**32
    mbps[reboots] = np.nan
    np.testing.assert_allclose(read(table, counters=True, unit="B").values, mbps, rtol=1e-6)


@pytest.mark.parametrize("total", [12345, 10**9, 2**31, 2**32 - 1])
def test_a_wild_32_bit_total_is_no_burst(total, read):
    mbps = rates(2)
    table = polled(mbps, 32, 2**32 - 10**8)
    table.iloc[40] = total
    mbps[39:41] = np.nan
    np.testing.assert_allclose(read(table, counters=True, unit="B").values, mbps, rtol=1e-6)


def test_lost_polls_are_missing_bins_and_files_join_without_one(read):
    mbps = rates(500)
    table = polled(mbps, jitter=9).astype(float)
    table.iloc[20, 1] = np.nan
    table = table.drop(table.index[60])
    recording = read([table[30:], table[:30]], counters=True, unit="octets")
    mbps[[19, 20, 59, 60]] = np.nan
    np.testing.assert_allclose(recording.values, mbps, rtol=1e-6)


def test_polls_may_be_more_frequent_than_bins(read):
    mbps = rates(300)
    recording = read(polled(mbps, 32, step=60).to_csv(), counters=True, unit="B", bin="5min")
    np.testing.assert_allclose(recording.values, mbps.reshape(-1, 5, 2).mean(axis=1), rtol=1e-6)


def test_each_interface_of_a_long_table_has_its_own_times(read):
    mbps = [rates(30, seed=seed) for seed in range(3)]
    polls = [
        polled(own, 32, jitter=12, seed=port)
        .set_axis(["ifInOctets", "ifOutOctets"], axis=1)
        .assign(router="r1", interface=f"ge-0/{port}")
        for port, own in enumerate(mbps)
    ]
    Path("map.csv").write_text(
        "".join(f"r1 ge-0/{port} ifInOctets,*>D\nr1 ge-0/{port} ifOutOctets,D>*\n" for port in range(3))
    )
    recording = read(pd.concat(polls).sort_index().to_csv(), counters=True, columns="map.csv", unit=None)
    np.testing.assert_allclose(recording.values, sum(mbps), rtol=1e-6)


@pytest.mark.parametrize("jitter", [0, 10])
def test_polls_across_the_hour_that_repeats(jitter, read):
    mbps = rates(500)
    table = polled(mbps, jitter=jitter, start=pd.Timestamp("2024-10-26 22:02", tz="Europe/London")).tz_localize(None)
    with pytest.raises(InputError, match=r"set traffic\.timezone"):
        read(table.to_csv(), counters=True, unit="B")
    recording = read(table.to_csv(), counters=True, unit="B", timezone="Europe/London")
    np.testing.assert_allclose(recording.values, mbps, rtol=1e-6)


@pytest.mark.parametrize(("bits", "mean"), [(64, 500), (32, 1), (32, 20), (32, 60)])
def test_counters_are_not_taken_for_rates(bits, mean, read):
    with pytest.raises(InputError, match=r"keep rising.*traffic\.counters = true"):
        read(polled(rates(mean), bits).to_csv(), unit=None)


@pytest.mark.parametrize("mean", [100, 1e9, 3e9, 1e11])
def test_rates_are_not_taken_for_counters(mean, read):
    table = pd.DataFrame(rates(mean), columns=LINKS).round()
    assert len(read(table, bin="5min", unit="bit/s").values) == 100
    with pytest.raises(InputError, match=r"not a running total|no counter at all"):
        read(table, bin="5min", counters=True, unit="B")


def test_a_32_bit_counter_that_turns_too_fast_is_refused(read):
    with pytest.raises(InputError, match="Poll the 64-bit"):
        read(polled(rates(900), 32).to_csv(), counters=True, unit="B")


def pair(capacity):
    return route(nx.DiGraph([("A", "B", {"capacity": capacity}), ("B", "A", {"capacity": capacity})]))


def test_a_32_bit_counter_needs_a_link_too_slow_to_turn_it_between_polls(read):
    def polls(mbps, step=300):
        return polled(mbps, 32, step=step).set_axis(["A>B", "B>A"], axis=1).to_csv()

    settings = {"counters": True, "unit": "B", "kind": "links"}
    with pytest.raises(InputError, match=r"more than once between polls above 115 Mbit/s"):
        read(polls(rates(170)), pair(1000), **settings)
    np.testing.assert_allclose(read(polls(rates(55)), pair(100), **settings).values, rates(55))
    np.testing.assert_allclose(read(polls(rates(170), 30), pair(1000), **settings).values, rates(170))


@pytest.mark.parametrize("speed", [{"ifSpeed": 10**9}, {"ifSpeed": 2**32 - 1}, {"ifHighSpeed": 1000}])
def test_the_file_may_give_the_links_speed(speed, read):
    table = polled(rates(170), 32)
    for shaped in (table, table.rename_axis(columns="link").stack().to_frame("ifOutOctets")):
        with pytest.raises(InputError, match="Its link is faster"):
            read(shaped.assign(**speed).to_csv(), counters=True, unit="B")


@pytest.mark.parametrize("shape", ["wide", "long", "text", "discontinuity"])
def test_a_restart_that_looks_like_a_wrap_is_told_by_the_uptime(shape, read):
    mbps = rates(40)
    table = polled(mbps, 32)
    table.iloc[41:] = (table.iloc[41:] + 10**9) % 2**32
    ticks = 30_000 * np.r_[np.arange(41) + 500, np.arange(60) + 0.5].astype(int)
    if shape == "long":
        table = table.assign(sysUpTime=ticks).set_index("sysUpTime", append=True).rename_axis(columns="link")
        table = table.stack().rename("ifOutOctets")
    elif shape == "discontinuity":
        table["ifCounterDiscontinuityTime"] = [0] * 41 + [1_230_000] * 60
    else:
        table["sysUpTime"] = pd.to_timedelta(ticks * 10, "ms").astype(str) if shape == "text" else ticks
    mbps[40] = np.nan
    np.testing.assert_allclose(read(table.to_csv(), counters=True, unit="B").values, mbps)


@pytest.mark.parametrize(
    ("bits", "rows", "total"),
    [(64, [40], 0), (64, [40, 41, 42], 0), (64, [0], 0), (64, [100], 0), (64, [40], 12345), (64, [40], 2**63),
     (64, [40], 2**64 - 1), (32, [40], 0)],
)  # fmt: skip
def test_a_bad_poll_is_a_gap_and_no_spike(bits, rows, total, read):
    mbps = rates(20)
    table = polled(mbps, bits, 8 * 10**14)
    table.iloc[rows] = total
    values = read(table.to_csv(), counters=True, unit="B").values
    mbps[max(rows[0] - 1, 0) : rows[-1] + 1] = np.nan
    np.testing.assert_allclose(values, mbps, rtol=1e-6)


def test_a_rate_past_the_stated_capacity_is_kept_and_noted(read):
    mbps = rates(400)
    mbps[[10, 20]] = [[1000], [5000]]
    table = polled(mbps).set_axis(["A>B", "B>A"], axis=1)
    recording = read(table.to_csv(), pair(1000), counters=True, unit="B", kind="links")
    np.testing.assert_allclose(recording.values, mbps)
    assert "2 links with rates past the stated capacity, which may be too low" in recording.findings
    assert not any("reset" in phrase for phrase in recording.findings)


@pytest.mark.parametrize(("usual", "leap", "kept"), [(100, 1e6, False), (0.01, 1000, True), (100, 20_000, True)])
def test_a_lone_leap_to_another_counter_is_a_gap_and_a_short_flood_is_not(usual, leap, kept, read):
    mbps = rates(usual)
    mbps[30] = leap
    values = read(polled(mbps, first=10**12), counters=True, unit="B", speed=None).values
    mbps[30] = leap if kept else np.nan
    np.testing.assert_allclose(values, mbps, rtol=1e-5)


def test_a_32_bit_counter_that_keeps_wrapping_needs_its_ports_speed(read):
    with pytest.raises(InputError, match=r"may carry 3\d\.?\d* Mbit/s or 1\d\d Mbit/s.*traffic\.speed"):
        read(polled(150 + rates(2), 32), counters=True, unit="B", speed=None)
    np.testing.assert_allclose(read(polled(rates(1), 32), counters=True, unit="B", speed=None).values, rates(1))


def test_snmp_exporter_wraps_64_bit_counters_at_53_bits(read):
    np.testing.assert_allclose(read(polled(rates(50), 53, 2**53 - 10**10), counters=True, unit="B").values, rates(50))


def test_a_counter_named_as_64_bits_never_wraps_at_32(read):
    mbps = rates(5, 8)
    table = polled(mbps, 32, 2**32 - 10**9).set_axis(["a ifHCInOctets", "a ifHCOutOctets"], axis=1)
    Path("map.csv").write_text("a ifHCInOctets,*>D\na ifHCOutOctets,D>*\n")
    assert "2 counter resets" in read(table.to_csv(), counters=True, unit=None, columns="map.csv").findings


def test_a_lost_poll_of_a_flow_is_missing_although_absent_flows_are_zero(read):
    table = polled(rates(30)).set_axis(["Zürich", "ATLA-M5"], axis=1).rename_axis(columns="target").stack()
    table = table.rename("value").reset_index().assign(source="D").drop(index=20)
    values = read(table.to_csv(index=False), counters=True, unit="B").values
    assert np.flatnonzero(np.isnan(values[:, 0])).tolist() == [9, 10]


def test_a_morning_of_rising_rates_is_not_a_counter(read):
    table = pd.DataFrame({"*>D": np.linspace(100, 170.5, 36)})
    assert np.array_equal(read(table, bin="5min").values, table)
