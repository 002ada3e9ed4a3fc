"""Long tables as InfluxDB, Zabbix and pmacct export them, and with columns that the user names."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netanom
from netanom.core.errors import InputError

START = 1_709_510_400
MBPS = np.random.default_rng(0).integers(100, 900, (12, 4))
PORTS = [(host, way) for host in ("r1", "r2") for way in ("ifHCInOctets", "ifHCOutOctets")]


def polls():
    """A row for each counter and poll, on two routers whose interfaces have the same name."""
    totals = 10**12 + np.r_[np.zeros((1, 4), int), MBPS.cumsum(axis=0) * 37_500_000]
    rows = [(START + 300 * at, *port, row[n]) for n, port in enumerate(PORTS) for at, row in enumerate(totals)]
    return pd.DataFrame(rows, columns=["time", "agent_host", "_field", "_value"]).assign(ifName="et-0/0/0")


def influx_1():
    table = polls().pivot(index=["time", "agent_host", "ifName"], columns="_field", values="_value").reset_index()
    table = table.assign(time=table["time"] * 10**9, ifInErrors=0, ifMtu=1500, name="interface")
    return table.set_index("name").to_csv()


def influx_2():
    table = pd.concat([polls(), polls().assign(_field="ifInErrors", _value=0).drop_duplicates()])
    times = pd.to_datetime(table.pop("time"), unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ").to_numpy()
    first = {"": "", "result": "", "table": 0, "_start": times[0], "_stop": times[-1], "_time": times}
    table = table.assign(**first, _measurement="interface")[[*first, *table, "_measurement"]]
    return "#group,false,false,true,true\n#default,_result,,,\n" + table.to_csv(index=False, lineterminator="\r\n")


@pytest.mark.parametrize("export", [influx_1, influx_2])
@pytest.mark.parametrize("keys", [[], ["agent_host", "IFNAME"]])
def test_influxdbs_tags_name_its_counters(export, keys, tmp_path):
    (path := tmp_path / "export.csv").write_text(export())
    traffic = netanom.inspect(path, overrides={"traffic.counters": True, "traffic.key_columns": keys}).traffic
    assert list(traffic) == [f"{host} et-0/0/0 {way}" for host, way in PORTS]
    np.testing.assert_allclose(traffic, MBPS)


@given(st.lists(st.integers(0, 299), min_size=4, max_size=4), st.integers(0, 99))
def test_zabbix_items_keep_every_sample_whatever_their_own_clocks(read, phases, seed):
    rng = np.random.default_rng(seed)
    clock = START + 300 * np.arange(12)[:, None] + phases + rng.integers(-3, 4, (12, 4))
    table = pd.DataFrame({"itemid": np.tile(40100 + np.arange(4), 12), "clock": clock.ravel()})
    table = table.assign(value=MBPS.ravel() * 10**6, ns=rng.integers(0, 10**9, 48))
    traffic = netanom.inspect(table, unit="bit/s").traffic
    assert list(traffic) == ["40100", "40101", "40102", "40103"] and traffic.index.diff()[1] == pd.Timedelta("5min")
    for item, loads in enumerate(MBPS.T):  # An item may start a bin late, and its middle bins must be whole.
        found = "|".join(f"{load:.0f}" for load in traffic.iloc[:, item])
        assert "|".join(map(str, loads[1:-1])) in found


def test_one_round_of_polls_on_their_own_clocks_is_one_bin():
    table = pd.DataFrame({"itemid": [7, 8], "clock": [START + 2, START + 43], "value": [4, 6]})
    assert netanom.inspect(table, unit="Mbit/s", bin="5min").traffic.to_numpy().tolist() == [[4, 6]]


def test_zabbix_trends_give_their_mean():
    table = pd.DataFrame({"itemid": 7, "clock": [START, START + 3600], "num": 12, "value_min": 1})
    table = table.assign(value_avg=[4, 6], value_max=9)
    assert netanom.inspect(table, unit="Mbit/s").traffic["7"].tolist() == [4, 6]


def test_pmaccts_records_add_up_and_a_map_turns_addresses_into_nodes(line, read):
    Path("map.csv").write_text("address,node\n192.0.2.1,D\n192.0.2.11,D\n192.0.2.2,new_york\n0.0.0.0,drop\n")
    records = [("1", "2", "tcp", 8), ("1", "2", "udp", 2), ("11", "2", "tcp", 5), ("2", "1", "tcp", 3)]
    text = "PEER_SRC_IP,PEER_DST_IP,PROTOCOL,STAMP_INSERTED,STAMP_UPDATED,PACKETS,BYTES\n"
    for minute in (0, 5):
        stamps = f"2024-03-04 00:0{minute}:00,2024-03-04 00:{minute + 5:02}:01"
        text += "".join(f"192.0.2.{a},192.0.2.{b},{p},{stamps},9,{mbps * 37_500_000}\n" for a, b, p, mbps in records)
        text += f"192.0.2.1,0.0.0.0,tcp,{stamps},9,1000\n"
    recording = read(text, unit=None, columns="map.csv", kind="flows")
    expected = [{"D>new_york": 15, "new_york>D": 3}.get(flow, 0) for flow in line.flows]
    np.testing.assert_allclose(recording.values, [expected] * 2)


def test_columns_with_other_names_are_named_in_the_settings(flows, read):
    pairs = pd.MultiIndex.from_tuples([flow.split(">") for flow in flows], names=["von", "nach"])
    table = flows.set_axis(pairs, axis=1).stack([0, 1]).rename("last").reset_index()
    table = table.assign(zeit=table.pop("time").astype("datetime64[s]").astype(int), gesichert="2024-06-01 12:00", n=3)
    named = {"time_column": "Zeit", "key_columns": ["von", "nach"], "value_column": "last"}
    assert np.array_equal(read(table.to_csv(index=False), **named).values, flows)
    with pytest.raises(InputError, match=r'no column "lst" \(traffic\.value_column\)\. Did you mean "last"'):
        read(table, **named | {"value_column": "lst"})


def test_series_that_the_keys_do_not_tell_apart_name_the_column_that_does():
    table = polls().query("_field == 'ifHCInOctets'").drop(columns="_field").rename(columns={"agent_host": "sysName"})
    with pytest.raises(InputError, match=r"They differ in sysName\..*traffic\.key_columns"):
        netanom.inspect(table, unit="B", overrides={"traffic.counters": True})


def flux(stop, times, tags):
    """Flux's annotated CSV of windowed means, with a header for each series."""
    text = ""
    for table, (names, values) in enumerate(tags):
        text += f"#default,_result,,\n,result,table,_start,_stop,_time,_value,_field,{names}\n"
        for time, mbps in zip(times, MBPS[:, table], strict=False):
            text += f",,{table},2024-03-04T00:00:00Z,2024-03-04T{stop}Z,2024-03-04T{time}Z,{mbps},load,{values}\r\n"
        text += "\n"
    return text


@pytest.mark.parametrize("stop", ["00:30:00", "00:30:40"])
def test_flux_stamps_a_window_with_its_end_and_may_cut_the_last_one_short(stop, tmp_path):
    times = dict.fromkeys([*(f"00:{minute:02}:00" for minute in range(5, 35, 5)), stop])
    (path := tmp_path / "t.csv").write_text(flux(stop, times, [("host,ifAlias", "r1,core"), ("host", "r2")]))
    traffic = netanom.inspect(path, unit="Mbit/s").traffic
    assert list(traffic) == ["r1 core load", "r2 load"] and traffic.index[0] == pd.Timestamp("2024-03-04")
    np.testing.assert_allclose(traffic, MBPS[:6, :2])


def test_raw_points_of_flux_begin_their_bins(tmp_path):
    (path := tmp_path / "t.csv").write_text(flux("00:15:00", ["00:00:00", "00:05:00", "00:10:00"], [("host", "r1")]))
    assert netanom.inspect(path, unit="Mbit/s").traffic.index[0] == pd.Timestamp("2024-03-04")


def test_raw_points_and_windows_of_one_series_are_not_joined_in_silence(tmp_path):
    (tmp_path / "raw.csv").write_text(flux("00:10:00", ["00:00:00", "00:05:00"], [("host", "r1")]))
    (tmp_path / "windows.csv").write_text(flux("00:20:00", ["00:15:00", "00:20:00"], [("host", "r1")]))
    with pytest.raises(InputError, match=r'"r1 load" with the start of their bins, and some.*traffic\.stamps'):
        netanom.inspect(tmp_path, unit="Mbit/s")


def test_fields_of_text_in_a_flux_result_are_left_out_by_name(tmp_path):
    text = flux("00:15:00", ["00:00:00", "00:05:00", "00:10:00"], [("host", "r1")]).rstrip("\n")
    text += "\n,,1,2024-03-04T00:00:00Z,2024-03-04T00:15:00Z,2024-03-04T00:00:00Z,uplink,ifAlias,r1\n"
    (path := tmp_path / "t.csv").write_text(text)
    found = netanom.inspect(path, unit="Mbit/s")
    assert found.traffic["r1 load"].tolist() == MBPS[:3, 0].tolist() and "ifAlias" in set(found.findings["case"])


def test_zabbixs_own_export_gives_its_items_of_traffic_and_names_the_others(tmp_path):
    def line(item, name, at, value, kind=3):
        about = {"host": {"host": "r1", "name": "Router 1"}, "groups": ["core"], "item_tags": [{"tag": "a"}]}
        return json.dumps(
            about | {"itemid": item, "name": name, "clock": START + 300 * at, "value": value, "type": kind}
        )

    lines = [line(7, "Interface et1: Bits received", at, int(mbps) * 10**6) for at, mbps in enumerate(MBPS[:, 0])]
    lines += [line(8, "ICMP ping", 0, 1), line(9, "System name", 0, "r1", kind=1)]
    (path := tmp_path / "history.ndjson").write_text("\n".join(lines))
    found = netanom.inspect(path, unit="bit/s")
    assert found.traffic["r1 Interface et1: Bits received"].tolist() == MBPS[:, 0].tolist()
    assert {"r1 ICMP ping", "r1 System name"} <= set(found.findings["case"])
    (tmp_path / "map.csv").write_text("7,uplink\n")
    mapped = netanom.inspect(path, unit="bit/s", overrides={"traffic.columns": tmp_path / "map.csv"})
    assert list(mapped.traffic) == ["uplink"]


def test_pmaccts_files_of_bins_add_up_their_records_and_a_map_turns_addresses_into_nodes(line, read):
    Path("map.csv").write_text("address,node\n192.0.2.1,D\n192.0.2.11,D\n192.0.2.2,new_york\nunknown,drop\n")
    records = [("1", "2", "tcp", 8), ("1", "2", "udp", 2), ("11", "2", "tcp", 5), ("2", "1", "tcp", 3)]
    for minute in (0, 5):
        text = "PEER_SRC_IP,PEER_DST_IP,PROTOCOL,SAMPLING_RATE,PACKETS,BYTES\n192.0.2.1,,tcp,100,9,1000\n"
        text += "".join(f"192.0.2.{a},192.0.2.{b},{p},100,9,{mbps * 375_000}\n" for a, b, p, mbps in records)
        Path(f"flows-20240304-000{minute}.csv").write_text(text)
    recording = read("flows-*.csv", unit=None, columns="map.csv", kind="flows")
    expected = [{"D>new_york": 15, "new_york>D": 3}.get(flow, 0) for flow in line.flows]
    np.testing.assert_allclose(recording.values, [expected] * 2)
    with pytest.raises(InputError, match=r"has no times.*print_output_file"):
        read(text)
