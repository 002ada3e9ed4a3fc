"""A heading counts only where the content bears it out, and every column that is left out is named."""

import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.core.errors import InputError

TIMES = pd.date_range("2024-03-04 22:00", periods=48, freq="5min", name="time")
LOADS = pd.DataFrame(np.random.default_rng(0).uniform(10, 90, (48, 3)).round(1), TIMES, ["north", "east", "south"])


def read(table, tmp_path, **keys):
    (path := tmp_path / "t.csv").write_text(table if isinstance(table, str) else table.to_csv())
    return netanom.inspect(
        path, overrides={f"traffic.{key}": value for key, value in ({"unit": "Mbps"} | keys).items()}
    )


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("name", ["slot", "period", "bin", "t", "Hour", "Time Warner", "Total", "Max", "Sum", "index2"])
def test_a_series_may_be_named_like_a_time_or_a_total(name, whole, tmp_path):
    table = LOADS.rename(columns={"south": name}).round(0 if whole else 1)
    pd.testing.assert_frame_equal(read(table, tmp_path).traffic, table, check_freq=False, check_index_type=False)


def test_constant_traffic_is_traffic(tmp_path):
    found = read(LOADS.assign(slot=30, reserved=2), tmp_path)
    assert found.summary["columns"] == 5 and list(found.findings["case"]) == [
        "slot is always 30",
        "reserved is always 2",
    ]


def test_each_bill_of_a_long_table_gives_its_two_directions(tmp_path):
    table = (LOADS[["north", "east"]] * 10).round().set_axis(["in_delta", "out_delta"], axis=1)
    table = table.assign(delta=table.sum(axis=1), period=300 + np.arange(48) % 3)
    found = read(pd.concat([table.assign(bill_id=bill).shift(bill, "s") for bill in (2, 3)]), tmp_path)
    assert list(found.traffic) == ["2 in_delta", "2 out_delta", "3 in_delta", "3 out_delta"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("slot", np.arange(48) + 7),
        ("period", 300),
        ("interval", 5),
        ("hour", TIMES.hour),
        ("year", 2024),
        ("epoch", TIMES.as_unit("s").asi8),
        ("bill_id", 2),
        ("recordId", np.arange(48) * 3),
        ("Label", np.arange(48) // 40),
        ("Total", LOADS.sum(axis=1).round(1)),
        ("Average", LOADS.mean(axis=1).round(2)),
        ("north max", LOADS["north"] * 1.3),
        ("vlan", 400),
        ("site", "Bern"),
        ("packets sent", 9),
        ("errors", 3),
    ],
)
def test_what_is_not_traffic_is_left_out_by_name(name, values, tmp_path):
    found = read(LOADS.assign(**{name: values}), tmp_path)
    np.testing.assert_allclose(found.traffic, LOADS)
    assert list(found.findings["case"]) == [name]


def test_a_total_is_over_the_columns_that_share_its_words(tmp_path):
    table = LOADS.set_axis(["a in", "b in", "a out"], axis=1)
    found = read(
        table.assign(**{"Total in": table["a in"] + table["b in"], "a": table["a in"] + table["a out"]}), tmp_path
    )
    assert list(found.traffic) == list(table) and list(found.findings["case"]) == ["Total in", "a"]


def test_an_uplink_that_equals_its_ports_is_kept_and_noted(tmp_path):
    found = read(LOADS.assign(uplink=LOADS.sum(axis=1)), tmp_path)
    assert "uplink" in found.traffic and list(found.findings["case"]) == ["uplink equals the sum of the other columns"]


def test_an_id_that_may_be_traffic_is_asked_about_and_a_map_settles_it(tmp_path):
    table = LOADS.assign(**{"Boise ID": np.random.default_rng(0).permutation(48) + 100})
    with pytest.raises(InputError, match=r'"Boise ID" may be an id or traffic.*traffic\.columns'):
        read(table, tmp_path)
    (tmp_path / "map.csv").write_text("Boise ID,Boise\n")
    assert list(read(table, tmp_path, columns=tmp_path / "map.csv").traffic) == [*LOADS, "Boise"]


@pytest.mark.parametrize("late", ["0s", "7s"])
@pytest.mark.parametrize(("key", "names"), [("circuit", ["a", "b"]), ("bill_id", [17, 4]), ("vrf", [17, 4])])
def test_interleaved_series_are_never_read_as_one(key, names, late, tmp_path):
    first, second = (LOADS[column].to_frame("value") for column in ("north", "east"))
    table = pd.concat([first.assign(**{key: names[0]}), second.assign(**{key: names[1]}).shift(freq=late)]).sort_index()
    if key == "vrf":  # Numbers under an unknown heading may be traffic.
        with pytest.raises(InputError, match=r"traffic\.key_columns"):
            read(table.rename(columns={"value": "load"}), tmp_path)
    found = read(table, tmp_path, key_columns=["vrf"] if key == "vrf" else [])
    np.testing.assert_allclose(found.traffic[list(map(str, names))], LOADS[["north", "east"]])


def test_a_key_that_is_wholly_empty_names_nothing(tmp_path):
    table = LOADS.rename_axis(columns="interface").stack().rename("rate").to_frame().assign(host=None)
    np.testing.assert_allclose(read(table, tmp_path).traffic, LOADS)


def test_settings_may_stand_above_a_table_that_begins_with_text(tmp_path):
    table = LOADS.reset_index().assign(site="E1").set_index("site")
    found = read("Version,1.0\nStart,2024-03-04T22:00:00Z\n\n" + table.to_csv(), tmp_path)
    np.testing.assert_allclose(found.traffic, LOADS)


def test_headings_alone_are_no_traffic(tmp_path):
    with pytest.raises(InputError, match="holds no traffic"):
        read("time,Oslo>Bern,Bern>Roma\n", tmp_path)


@pytest.mark.parametrize("names", [["A>B", "B>A", "A>C"], [0, 1, 2]])
def test_a_flow_that_carries_next_to_nothing_is_no_flag(names):
    table = LOADS.assign(south=np.arange(48) % 2).set_axis(names, axis=1).reset_index(drop=True)
    assert netanom.inspect(table, unit="kbit/s", bin="5min").summary["columns"] == 3


def test_parts_of_the_time_are_left_out_of_a_table_of_any_width(tmp_path):
    ports = pd.DataFrame(np.random.default_rng(0).uniform(10, 90, (48, 60)).round(1), TIMES).add_prefix("eth")
    calendar = pd.DataFrame({part: getattr(TIMES, part) for part in ("year", "month", "day", "hour", "minute")}, TIMES)
    found = read(calendar.join(ports), tmp_path)
    np.testing.assert_allclose(found.traffic, ports)
    assert list(found.findings["case"]) == list(calendar)


@pytest.mark.parametrize("names", [["Column2", "Column3", "Column4"], ["north", "slot", "south"]])
def test_an_idle_port_with_one_burst_does_not_count_the_rows(names, tmp_path):
    table = LOADS.assign(east=500.0 * (np.arange(48) == 20)).set_axis(names, axis=1)
    np.testing.assert_allclose(read(table, tmp_path).traffic, table)
