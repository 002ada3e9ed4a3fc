"""Link loads as operators export and tidy them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from netanom.api.inspect import draft_columns, inspect
from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.reading import read_measured


@pytest.fixture
def loads(flows, line):
    return pd.DataFrame((flows.to_numpy() @ line.matrix.T).round(2), flows.index, list(line.links))


def workbook(**sheets):
    with pd.ExcelWriter("book.xlsx") as book:
        for title, table in sheets.items():
            table.to_excel(book, sheet_name=title)
    return "book.xlsx"


def ends(loads):
    return loads.index + pd.Timedelta("5min")


def stacked(loads, keys=("link",)):
    names = pd.MultiIndex.from_tuples([link.split(">", len(keys) - 1) for link in loads.columns], names=keys)
    return loads.set_axis(names, axis=1).stack(list(keys)).to_frame("Mbps")


def below(loads, *titles):
    return pd.concat([loads, *(loads.sum().to_frame(title).T for title in titles)]).rename_axis("time").to_csv()


SAVED = {
    "a column of totals": lambda t: t.assign(Total=t.sum(axis=1)).to_csv(),
    "summaries in any language": lambda t: below(t, "Summe", "95th percentile"),
    "totals with no title": lambda t: below(t, ""),
    "a row for each link": lambda t: t.T.to_csv(),
    "a row for each link, in Excel": lambda t: workbook(loads=t.T),
    "a unit in each cell": lambda t: t.map(lambda v: f"{v} Mb/s" if v > 200 else f"{1000 * v:,.0f} kb/s").to_csv(),
    "an empty column of notes": lambda t: t.assign(Notes=None).to_csv(),
    "a note that begins with a number": lambda t: t.assign(Notes=[None] * 71 + ["2 ports down"]).to_csv(),
    "arrows that point back": lambda t: t.rename(columns=lambda link: " <- ".join(link.split(">")[::-1])).to_csv(),
    "periods": lambda t: t.set_axis(t.index.strftime("%m/%d/%Y %I:%M %p - ") + ends(t).strftime("%I:%M %p")).to_csv(),
    "from and to": lambda t: t.set_index([t.index.rename("From"), ends(t).rename("To")]).to_csv(),
    "each date once": lambda t: workbook(
        loads=t.set_index([t.index.strftime("%Y-%m-%d").rename("Date"), t.index.strftime("%H:%M")])
    ),
    "long, with speeds": lambda t: stacked(t).assign(Speed=10_000, Status="up").to_csv(),
    "long, by neighbour": lambda t: stacked(t, ["Router", "Neighbor"]).to_csv(),
    "sheets by time": lambda t: workbook(first=t[:36], second=t[36:]),
    "a short last sheet": lambda t: workbook(first=t[:66], second=t[66:]),
    "sheets by link": lambda t: workbook(most=t.iloc[:, :13], rest=t.iloc[:, 13:]),
    "a sheet of hourly means": lambda t: workbook(hours=t.resample("h").mean(), loads=t),
    "summaries that count their values": lambda t: below(t, "Sums (of 100 values)", "Averages (of 100 values)"),
    "other measures": lambda t: t.assign(rx_packets_per_sec=7, Errors=1, ifHighSpeed=1000, Polled="100 %").to_csv(),
    "a volume in each cell": lambda t: t.map(
        lambda v: f"{v * 37.5:,.3f} MB" if v < 200 else f"{v * 0.0375} GB"
    ).to_csv(),
    "long, a unit in each cell": lambda t: stacked(t).map("{} Mb/s".format).to_csv(),
    "long, names in merged cells": lambda t: workbook(loads=stacked(t).swaplevel().sort_index()),
    "sources over targets": lambda t: workbook(
        loads=t.set_axis(pd.MultiIndex.from_tuples([link.split(">") for link in t]), axis=1)
    ),
    "a sheet of notes": lambda t: workbook(notes=pd.DataFrame({"note": ["from the poller"]}), loads=t),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_spreadsheet_gives_the_clean_loads(way, loads, read):
    recording = read(SAVED[way](loads))
    assert (recording.start, recording.bin_seconds) == (loads.index[0], 300)
    np.testing.assert_allclose(recording.values, loads)


@pytest.mark.parametrize("links", [1, 2])
@pytest.mark.parametrize("rows", [3, 72])
def test_a_list_of_settings_may_stand_above_the_table(links, rows, loads, read):
    settings = {
        "Title": "uplink",
        "Vertical Label": "bits per second",
        "Start Date": "2024-03-01 21:00:00",
        "Step": 300,
    }
    text = "".join(f'"{key}","{value}"\n' for key, value in (settings | {"Graph ID": 4, "Host ID": 9}).items())
    table = loads.iloc[:rows, :links]
    np.testing.assert_allclose(read(f'{text}""\n{(1e6 * table).to_csv(quoting=1)}', unit=None).values, table)


def test_two_rows_of_nodes_name_links_although_neither_repeats(loads, read):
    table = loads[["new_york>D", "D>new_york"]]
    saved = workbook(loads=table.set_axis(pd.MultiIndex.from_tuples([link.split(">") for link in table]), axis=1))
    assert np.array_equal(read(saved).values, table)


def test_a_word_for_no_value_is_an_absent_value(loads, read):
    table = loads.astype(object)
    table.iloc[-1] = "undefined"
    np.testing.assert_allclose(read(table.to_csv()).values[:-1], loads[:-1])


@pytest.mark.parametrize("amount", ["rx_bytes", "Rx volume", "In (MB)", "A>B bytes"])
def test_amounts_and_rates_are_never_added(amount, loads):
    table = pd.DataFrame({"uplink_kbits_per_sec": loads["*>D"], amount: 37_500 * loads["*>D"]})
    with pytest.raises(InputError, match=rf"amounts of data in {re.escape(amount)}, and another unit in uplink"):
        inspect(table, unit="kbit/s")
    assert draft_columns(table)["column"].tolist() == ["uplink", amount]


def test_amounts_of_different_sizes_are_never_added(loads):
    with pytest.raises(InputError, match="in rx_bytes, and another unit in tx_kbytes"):
        inspect(loads.iloc[:, :2].set_axis(["rx_bytes", "tx_kbytes"], axis=1), unit="B/bin")


def test_a_formula_with_no_saved_result_is_named(loads, read):
    with pytest.raises(InputError, match="formula in cell C2 has no saved result"):
        read(workbook(loads=loads.iloc[:, :2].assign(**{loads.columns[1]: "=B2*2"})))
    assert np.array_equal(read(workbook(loads=loads.assign(Total="=SUM(B2:O2)"))).values, loads)


def test_a_column_of_totals_does_not_count_twice_without_a_topology(loads):
    summary = inspect(loads.assign(Sum=loads.sum(axis=1)), unit="Mbit/s").summary
    assert summary["mean_total_mbps"] == pytest.approx(loads.sum(axis=1).mean())


def test_a_cell_without_the_unit_that_the_others_have_is_named(loads, read):
    table = loads.map("{} Mb/s".format)
    table.iloc[5, 0] = "17"
    with pytest.raises(InputError, match=r'line 7, column "ATLA-M5>Zürich": "17 \(no unit\)"'):
        read(table.to_csv())


def test_sheets_without_times_are_not_joined(loads, read):
    undated = loads.reset_index(drop=True)
    with pytest.raises(InputError, match=r"several sheets: raw, smooth.*traffic\.sheet"):
        read(workbook(raw=undated, smooth=undated / 2), bin="5min")
    assert np.array_equal(read("book.xlsx", bin="5min", sheet="Smooth").values, undated / 2)


def test_a_file_for_each_link_is_named_by_the_file(loads, read):
    for link in loads.columns[:6]:
        (1000 * loads[link]).rename("kbps").to_csv(f"{link.replace('>', ' to ')}.csv")
    np.testing.assert_allclose(read("* to *.csv", unit=None).values, loads.iloc[:, :6])


@pytest.mark.parametrize("shape", ["files", "merged cells", "brackets"])
def test_in_and_out_columns_need_only_the_drafted_map(shape, loads, line, read):
    pairs = [link.split(">") for link in line.links[:6] if link < ">".join(link.split(">")[::-1])]
    ports = {f"{a} to {b}": pd.DataFrame({"In": loads[f"{b}>{a}"], "Out": loads[f"{a}>{b}"]}) for a, b in pairs}
    table = pd.concat(ports, axis=1)
    if shape == "files":
        files = [Path(f"{name}.csv") for name in ports]
        for file, port in zip(files, ports.values(), strict=True):
            port.to_csv(file)
    elif shape == "brackets":
        files = (1000 * table).set_axis([f"{port} ({way}, kbps)" for port, way in table.columns], axis=1)
    else:
        files = workbook(loads=table)
    draft_columns(files, topology=line.graph, out="map.csv")
    np.testing.assert_allclose(read(files, columns="map.csv").values, loads.iloc[:, :6])


def test_counters_that_a_spreadsheet_rounded_are_refused(loads, read):
    octets = (loads.cumsum() * 37_500_000).round() + 8e14
    np.testing.assert_allclose(read(octets.to_csv(float_format="%d"), counters=True, unit="B").values, loads[1:])
    with pytest.raises(InputError, match="totals of six digits"):
        read(octets.to_csv(float_format="%.5E"), counters=True, unit="B")
    with pytest.raises(ValueError, match=r"an amount, not a rate.*traffic\.counters = true"):
        read(octets, unit="B")


def test_a_topology_given_as_traffic_is_called_one(tmp_path):
    (path := tmp_path / "weights.intra").write_text("A B 1\nB A 1\n")
    with pytest.raises(InputError, match="If the file is a topology"):
        inspect(path, topology="abilene")


def test_a_unit_above_the_first_column_is_that_of_all(loads, read):
    text = "Title:,Backbone\nVertical Label:,bits per second\n" + (1e6 * loads.iloc[:, :2]).to_csv()
    np.testing.assert_allclose(read(text).values, loads.iloc[:, :2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename(columns=lambda link: link.replace(">", " <-> ")), "a link has one direction"),
        (lambda t: t.map("{}%".format), "amounts in place of percentages"),
        (lambda t: t.astype(object).assign(**{"*>D": ["down"] * 25 + [5] * 47}), '"down" is not a number'),
    ],
)
def test_what_is_not_a_load_is_refused(change, message, loads, read):
    with pytest.raises(InputError, match=message):
        read(change(loads).to_csv())


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_first_row_that_may_number_the_columns_is_never_taken_for_traffic(read, width):
    values = np.random.default_rng(0).uniform(10, 90, (6, width)).round(2)
    frame = pd.DataFrame(values)
    frame.to_csv("numbered.csv", index=False)
    frame.to_excel("numbered.xlsx", index=False)
    for name in "numbered.csv", "numbered.xlsx":
        with pytest.raises(InputError, match="1 may be traffic, or only number the columns"):
            read(name, bin="5min")

    # The same row is traffic below a header, and in a DataFrame.
    frame.iloc[0] = range(width)
    frame.to_csv("named.csv", index=False, header=[f"eth{column}" for column in range(width)])
    for source in "named.csv", frame:
        measured = read_measured(TrafficOptions(files=source, unit="Mbit/s", bin="5min"))
        np.testing.assert_allclose(measured.values, frame)
