import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.core.errors import InputError

SPEEDS = [
    " [10Gbps]", " (10 Gbps)", " 10G", " 100GE", " (1 Gb/s)", " 1 Gb/s", " 2x10Gbps", " 2x10 Gbps", "_10_gbps",
    " (155 Mbit/s)", " (2,5 Gbps)", " (1,000 Mbps)", " (64 kbit/s)", " (10GBPS)", " (10\xa0Gbps)", " (speed 10Gbps)",
]  # fmt: skip
TIMES = pd.date_range("2024-05-01", periods=3, freq="5min", name="time")


def wide(*headings):
    return pd.DataFrame(500, TIMES, list(headings))


def loads(table, unit=None):
    return netanom.inspect(table, unit=unit).traffic.iloc[0].to_dict()


@pytest.mark.parametrize("speed", SPEEDS)
def test_a_speed_is_part_of_the_name(speed, read):
    table = wide(f"Lumen{speed}", "IX", f"IX errors{speed}", f"Total{speed}") * [1, 1, 1, 2]
    table = table.iloc[:, : 2 if "speed" in speed else 4]
    assert loads(table, "kbit/s") == {f"Lumen{speed}": 0.5, "IX": 0.5}
    with pytest.raises(InputError, match=r"does not say what unit.*port's speed"):
        loads(table)
    recording = read(wide(f"*>D{speed}", "D>*"))
    assert (recording.routing.links, recording.values[0].tolist()) == (("*>D", "D>*"), [500, 500])


@pytest.mark.parametrize(
    ("heading", "mbps"),
    [("a (1000 bit/s)", 0.5), ("a (100B/bin)", 1 / 750), ("a (kbit/s) [10Gbps]", 0.5), ("a 10 Gbps (kbit/s)", 0.5),
     ("Gi0/1 kbps", 0.5), ("1>2 Gbps", 5e5)],
)  # fmt: skip
def test_a_unit_is_still_a_unit(heading, mbps):
    assert list(loads(wide(heading)).values()) == [pytest.approx(mbps)]


def test_numbered_ports_are_no_speeds():
    assert loads(wide("ae_1_gbps", "ae_2_gbps", "ae_10_gbps")) == {"ae_1": 5e5, "ae_2": 5e5, "ae_10": 5e5}


@pytest.mark.parametrize("shape", ["wide", "long"])
@pytest.mark.parametrize(
    ("rate", "unit"), [("155 Mbit/s", "Mbit/s"), ("(1000000 bit/s)", "Mbps"), ("(1000 kbps)", "Mbps")]
)
def test_a_heading_that_reads_both_ways_needs_the_unit_confirmed(shape, rate, unit):
    table = wide(f"core {rate}") if shape == "wide" else wide(f"value {rate}").assign(port="core")
    assert list(loads(table, unit).values()) == [500]
    for other in (None, "bit/s"):
        with pytest.raises(InputError, match="may give a port's speed"):
            loads(table, other)


def test_a_multiple_in_a_heading_must_agree_with_the_setting():
    with pytest.raises(InputError, match="the unit 1000 bit/s, but the values are said to be in Mbit/s"):
        loads(wide("a (1000 bit/s)"), "Mbit/s")


@pytest.mark.parametrize("title", ["10 Gbps", ",10 Gbps,1 Gbps", "Uplinks (10000000000 bps)"])
def test_speeds_above_the_headings(title, read):
    assert (read(f"{title}\n{wide('*>D', 'D>*').to_csv()}").values == 500).all()


def test_speeds_in_keys_and_columns_of_a_long_table():
    ports = [
        wide("value").assign(port=f"ae{at} ({speed})", type=speed) for at, speed in enumerate(["1 Gbps", "10 Gbps"])
    ]
    assert loads(pd.concat(ports), "kbit/s") == {"ae0 (1 Gbps)": 0.5, "ae1 (10 Gbps)": 0.5}
    table = pd.concat(ports).rename(columns={"value": "in"})
    assert loads(table, "kbit/s") == {"ae0 (1 Gbps)": 0.5, "ae1 (10 Gbps)": 0.5}
    assert loads(wide("a", "b").assign(bandwidth="10 Gbps"), "kbit/s") == {"a": 0.5, "b": 0.5}


def test_speeds_in_prometheus_labels(tmp_path):
    names = ["IX 100 Mbps", "Lumen [10Gbps]"]
    values = [[1_714_521_600 + 300 * at, "500"] for at in range(3)]
    result = [{"metric": {"ifAlias": name}, "values": values} for name in names]
    reply = tmp_path / "reply.json"
    reply.write_text(json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}))
    assert loads(reply, "kbit/s") == dict.fromkeys(names, 0.5)


def test_a_map_may_leave_the_speed_out(read):
    Path("map.csv").write_text("Lumen,*>D\nvlan 7,D>*\ncore (1000 kbps),drop\n")
    recording = read(wide("Lumen [10Gbps]", "vlan 7 Mbps", "core (1000 kbps)"), columns="map.csv")
    np.testing.assert_array_equal(recording.values, np.full((3, 2), 500))
