import io
import shutil
import struct
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import netanom
from netanom.core.errors import InputError
from netanom.network.routing import route


def long(flows, names=("source", "target"), value="value"):
    pairs = pd.MultiIndex.from_tuples([flow.split(">") for flow in flows.columns], names=names)
    return flows.set_axis(pairs, axis=1).stack([0, 1]).rename(value).reset_index()


def sndlib(time, demands, extra=""):
    body = "".join(
        "<demand id='d'><source>{}</source><target>{}</target>".format(*flow.split(">")).replace("'", '"')
        + f"<demandValue> {value} </demandValue></demand>\n"
        for flow, value in demands.items()
    )
    return (
        f'<?xml version="1.0"?>{extra}<network xmlns="http://sndlib.zib.de/network"><meta>'
        f"<granularity>5min</granularity><time>{time:%Y%m%d-%H%M}</time><unit>MBITPERSEC</unit></meta>"
        f"<demands>{body}</demands></network>\n"
    )


def totem(time, demands, extra=""):
    body = "".join(
        '<src id="{}"><dst id="{}">{}</dst></src>\n'.format(*flow.split(">"), value * 1000)
        for flow, value in demands.items()
    )
    return (
        f'<?xml version="1.0"?>{extra}<TrafficMatrixFile><info><date>{time.isoformat()}</date>'
        '<duration>300</duration><units><unit type="bandwidth" value="kbps"/></units></info>'
        f"<IntraTM>{body}</IntraTM></TrafficMatrixFile>\n"
    )


DATED = {
    "wide.csv": lambda f, path: f.to_csv(path),
    "shuffled.csv": lambda f, path: f.iloc[:, ::-1].rename(columns=str.upper).to_csv(path),
    "numbered rows.csv": lambda f, path: f.reset_index().to_csv(path),
    "no header.csv": lambda f, path: f.to_csv(path, header=False),
    "spaces.txt": lambda f, path: path.write_text(f.to_csv(header=False).replace(",", " ")),
    "meaningless header.csv": lambda f, path: f.reset_index().to_csv(
        path, index=False, header=[f"Column{i + 1}" for i in range(17)]
    ),
    "total.csv": lambda f, path: pd.concat([f, f.sum().to_frame("Total").T]).to_csv(path),
    "notes.csv": lambda f, path: f.assign(comment="checked").to_csv(path),
    "two header rows.csv": lambda f, path: (
        long(f).pivot(index="time", columns=["source", "target"], values="value").to_csv(path)
    ),
    "wide.xlsx": lambda f, path: f.to_excel(path),
    "wide.parquet": lambda f, path: f.to_parquet(path),
    "long.csv": lambda f, path: long(f).sample(frac=1, random_state=0).to_csv(path, index=False),
    "long, other names.csv": lambda f, path: long(f, ["Src", "Dst"], "Mbps").assign(packets=7).to_csv(path),
    "long, German.csv": lambda f, path: long(f, ["von", "nach"], "Wert").to_csv(
        path, index=False, sep=";", decimal=","
    ),
    "long, no header.csv": lambda f, path: long(f).to_csv(path, index=False, header=False),
    "long, one name.csv": lambda f, path: f.rename_axis(columns="flow").stack().rename("value").to_csv(path),
    "long.ndjson": lambda f, path: long(f).to_json(path, orient="records", lines=True, date_format="iso"),
    "wide.json": lambda f, path: f.reset_index().to_json(path, orient="records", indent=1, date_format="iso"),
    "long.parquet": lambda f, path: long(f).to_parquet(path),
    "named.npz": lambda f, path: np.savez(path, x=f.iloc[:, ::-1], time=f.index, flows=list(f.columns[::-1])),
}
UNDATED = {
    "bare.txt.gz": np.savetxt,
    "bare.npy": np.save,
    "bare.npz": np.savez_compressed,
    "cube.npy": lambda path, x: np.save(path, x.reshape(-1, 4, 4)),
    "turned.npy": lambda path, x: np.save(path, x.T),
    "bare.mat": lambda path, x: savemat(path, {"TM": x, "n": 4}),
    "time last.mat": lambda path, x: savemat(path, {"TM": np.moveaxis(x.reshape(-1, 4, 4), 0, 2)}),
    "default.csv": lambda path, x: pd.DataFrame(x).to_csv(path),
    "no index.csv": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "bins.csv": lambda path, x: pd.DataFrame(x).rename_axis("bin").to_csv(path),
}


@pytest.mark.parametrize("name", DATED)
def test_dated_files_give_the_same_recording(name, flows, read):
    DATED[name](flows, Path(name))
    recording = read(name)
    assert (recording.kind, recording.bin_seconds, recording.start) == ("flows", 300, flows.index[0])
    assert np.array_equal(recording.values, flows)


@pytest.mark.parametrize("name", UNDATED)
def test_undated_files_are_joined_in_order(name, flows, read):
    UNDATED[name](name, flows.to_numpy())
    recording = read([name, name], bin="5min")
    assert recording.start is None
    assert np.array_equal(recording.values, np.vstack([flows, flows]))


def test_data_in_memory_is_read_and_left_as_it_was(flows, read):
    array = flows.to_numpy().copy()
    array[3, 2] = np.nan
    before = array.copy()
    assert np.isfinite(read(array, bin="5min").values).all()
    assert np.array_equal(array, before, equal_nan=True)
    assert np.array_equal(read(flows).values, flows)
    assert np.array_equal(read(long(flows)).values, flows)


@pytest.mark.parametrize("write", [sndlib, totem])
@pytest.mark.parametrize("extra", ["", "<!-- a comment calls for the full parser -->"])
@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_xml_series_have_zeros_for_absent_pairs_and_gaps_for_absent_files(write, extra, packing, flows, read):
    flows = flows.iloc[:6].rename(columns=lambda flow: flow.replace("ü", "u").replace("-", ""))
    flows.iloc[1, 5] = 0
    Path("series").mkdir()
    for number, (time, row) in enumerate(flows.iterrows()):
        if number != 3:
            Path(f"series/{9 - number}.xml").write_text(write(time, row[row > (99 if number == 4 else 0)], extra))
    recording = read(shutil.make_archive("packed", packing, "series") if packing else "series", unit=None)
    flows.iloc[3:5] = np.nan
    np.testing.assert_allclose(recording.values, flows)
    assert recording.findings == ("2 missing bins in 1 gap", "1 file with no demands")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "not well-formed"),
        (lambda text: text.replace("> 5 <", ">-5<"), "cannot be negative"),
        (lambda text: text.replace("> 5 <", ">five<"), 'has the value "five"'),
        (lambda text: text.replace("?>", '?><!DOCTYPE n [<!ENTITY e "1">]>'), "XML entities"),
    ],
)
def test_a_damaged_matrix_is_named(damage, message, read):
    Path("m.xml").write_text(damage(sndlib(datetime(2024, 3, 1), {"D>D": 5})))
    with pytest.raises(InputError, match=rf"m\.xml.*{message}"):
        read("m.xml")


def test_zhangs_files_give_every_fifth_value_in_his_unit(read):
    values = np.random.default_rng(0).uniform(0, 1e7, (3, 720))
    np.savetxt("X07.gz", values)
    recording = read("X07.gz", route(nx.cycle_graph(12).to_directed()), unit=None)
    np.testing.assert_allclose(recording.values, values[:, ::5] * 800 / 300e6)


def test_in_a_long_table_absent_flows_are_zero_and_empty_values_are_not(flows, read):
    table = long(flows)
    table.loc[20, "value"] = np.nan
    values = read(pd.concat([table.drop(index=3), table[40:50]]).to_csv(index=False)).values  # Some rows come twice.
    flows.iloc[0, 3], flows.iloc[1, 4] = 0, flows.iloc[[0, 2], 4].mean()
    np.testing.assert_allclose(values, flows)


@pytest.mark.parametrize(("bins", "scale"), [(2, 1), (12, 1), (12, 0.01)])
def test_a_busy_flow_whose_rows_are_lost_for_a_while_is_not_zero(bins, scale, flows, read):
    flows.iloc[:, 3] *= scale
    flows.iloc[20 : 20 + bins, 3] = np.nan
    expected = (
        flows.fillna(0) if scale < 1 else flows.interpolate() if bins < 4 else flows.dropna().reindex(flows.index)
    )
    np.testing.assert_allclose(read(long(flows).dropna()).values, expected)


@pytest.mark.parametrize(
    ("duration", "files", "given", "seconds"),
    [(5, 4, None, 300), (5, 4, "5min", 300), (5, 1, None, 300), (300, 4, None, 300), (900, 1, None, 900)],
)
def test_totems_duration_is_in_minutes_or_as_in_geants_files_in_seconds(duration, files, given, seconds, flows, read):
    for number, time in enumerate(flows.index[:files]):
        Path(f"{number}.xml").write_text(totem(time, {"D>D": 5}).replace(">300<", f">{duration}<"))
    recording = read("*.xml", bin=given)
    assert (recording.bin_seconds, len(recording.values)) == (seconds, files)


def test_the_times_of_xml_matrices_may_be_the_ends_of_their_bins(flows, read):
    for number, time in enumerate(flows.index[1:4]):
        Path(f"{number}.xml").write_text(sndlib(time, {"D>D": 5}))
    assert read("*.xml", stamps="end").start == flows.index[0]


def test_a_matlab_file_may_hold_objects_beside_the_traffic(flows, read):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    savemat("x.mat", {"X": flows.to_numpy()})
    savemat(inner := io.BytesIO(), {"i": np.ones((6, 1), np.uint32)})
    names = b"".join(element(1, name) for name in (b"time", b"MCOS", b"datetime"))
    with Path("x.mat").open("ab") as file:
        file.write(element(14, element(6, struct.pack("<II", 17, 0)) + names + inner.getvalue()[128:]))
    assert np.array_equal(read("x.mat", bin="5min").values, flows)


@pytest.mark.parametrize("split", ["rows", "partitions"])
def test_a_folder_that_spark_wrote_is_one_table(split, flows, read):
    Path("out").mkdir()
    Path("out/_SUCCESS").touch()
    if split == "rows":
        for number, rows in enumerate([flows[:0], flows[::2], flows[1::2]]):
            rows.to_parquet(f"out/part-0000{number}.snappy.parquet")
    else:
        for source, rows in long(flows).groupby("source"):
            Path(f"out/source={quote(source)}").mkdir()
            rows.drop(columns="source").to_parquet(f"out/source={quote(source)}/part-00000.parquet", index=False)
    assert np.array_equal(read("out").values, flows)


def test_in_a_long_table_absent_links_are_missing(flows, read):
    recording = read(long(flows[["D>new_york", "new_york>D"]]).drop(index=2))
    assert recording.kind == "links" and np.isnan(recording.values).any(axis=1).nonzero()[0].tolist() == [1]


@pytest.mark.parametrize(
    "save",
    [
        lambda f: f.add_suffix(" (kbit/s)").to_csv(),
        lambda f: f.add_suffix(" (kilobits per second)").to_csv(),
        lambda f: f.add_suffix("_kbits_per_sec").to_csv(),
        lambda f: f.add_suffix("_kbps").to_csv(),
        lambda f: "# unit: kbit/s\n" + f.to_csv(),
        lambda f: "Backbone traffic in kbps\n" + f.to_csv(),
        lambda f: f.to_csv().replace("\n", "\n" + ",kbit/s" * 16 + "\n", 1),
        lambda f: long(f, value="kbps").to_csv(index=False),
        lambda f: long(f).assign(unit="kbit/s").to_csv(index=False),
    ],
)
def test_a_unit_that_the_file_states_is_used(save, flows, read):
    np.testing.assert_allclose(read(save(flows * 1000), unit=None).values, flows)
    recording = read(save(flows * 1000), unit="Gbit/s")
    np.testing.assert_allclose(recording.values, flows)
    assert "as the file says, not in Gbit/s" in recording.findings[-1]


def test_units_and_bins_are_never_guessed(flows, read):
    with pytest.raises(InputError, match=r"Set traffic\.unit"):
        read(flows, unit=None)
    with pytest.raises(InputError, match=r"Set traffic\.bin"):
        read(flows.to_numpy())
    np.testing.assert_allclose(read(flows * 375_000, unit="100B/bin").values, flows)


@pytest.mark.parametrize(("value", "cause"), [(-1, "negative"), (np.inf, "infinite"), ("12 Mb", "not a number")])
def test_a_bad_value_is_named_by_line_and_column(value, cause, flows, read):
    flows = flows.astype(object)
    flows.iloc[68, 15] = value
    with pytest.raises(InputError, match=rf't\.csv, line 70, column "D>D".*{cause}'):
        read(flows.to_csv())


def test_several_arrays_need_a_choice(flows, read):
    np.savez("two.npz", train=flows, test=2 * flows)
    with pytest.raises(InputError, match=r"train, test.*traffic\.sheet"):
        read("two.npz", bin="5min")
    assert np.array_equal(read("two.npz", bin="5min", sheet="test").values, 2 * flows)


def test_empty_rows_that_complete_a_day_are_missing_bins(flows, read):
    flows.iloc[5] = np.nan
    text = flows.to_csv(header=False, index=False)
    assert np.array_equal(read(text, bin="20min").values, flows, equal_nan=True)
    assert read(text, bin="5min").findings == ("1 empty row skipped (write NaN for a missing bin)",)


def test_a_recording_past_the_limit_is_refused_before_it_is_made(flows, read, monkeypatch):
    monkeypatch.setattr("netanom.ingest.samples.MAX_VALUES", 1000)
    with pytest.raises(InputError, match="72 bins of 16 columns are over the limit of 1,000"):
        read(flows.iloc[[0, 1, -1]])


def test_zhangs_whole_weeks_are_not_joined_across_his_gaps(read):
    for name in ("X02", "X03"):
        np.savetxt(name, np.random.default_rng(0).integers(1, 9, (2016, 720)), "%d")
    recording = read("X0?", route(nx.cycle_graph(12).to_directed()), unit=None)
    assert recording.start == datetime(2004, 3, 8) and "5,184 missing bins in 1 gap" in recording.findings


def test_columns_that_are_taken_for_zhangs_estimates_by_their_number_alone_are_noted(tmp_path):
    values = np.random.default_rng(0).uniform(10, 90, (3, 720))
    np.save(tmp_path / "week.npy", values)
    found = netanom.inspect(tmp_path / "week.npy", unit="Mbit/s", bin="5min")
    assert np.array_equal(found.traffic, values[:, ::5])
    assert "only every fifth is kept" in found.findings["finding"].item()


def test_an_assessment_that_an_overlap_leaves_short_of_weeks_names_it(tmp_path):
    for week in (20, 21):  # The last day of his week 20 is the first of week 21.
        np.savetxt(tmp_path / f"X{week}", np.random.default_rng(week).integers(1, 9, (2016, 720)), "%d")
    with pytest.raises(InputError, match=r"holds 1 whole week \(.*X21 overlaps X20 by 1d.*needs 3 whole weeks"):
        netanom.assess(traffic=tmp_path / "X2?", topology="abilene", out=tmp_path / "run")


def test_a_unit_in_capitals_could_be_bits_or_bytes(flows, read):
    with pytest.raises(InputError, match="does not say what unit"):
        read(flows.add_suffix(" (MBPS)"), unit=None)
    with pytest.raises(ValueError, match="could be bits or bytes"):
        read(flows, unit="MBPS")
    with pytest.raises(InputError, match="in MBPS, which is not kbit/s"):
        read(flows.add_suffix(" (MBPS)"), unit="kbit/s")
    np.testing.assert_allclose(read(flows.add_suffix(" (MBPS)"), unit="MB/s").values, 8 * flows)


@pytest.mark.parametrize("heading", ["INOCTETS", "rate(ifHCOutOctets[5m])", "bytes"])
def test_octets_could_be_a_seconds_or_a_bins(heading, flows, read):
    Path("map.csv").write_text(f"{heading},*>D\n")
    table = (flows.iloc[:, 0] * 125_000).to_frame(heading)
    with pytest.raises(InputError, match='"B/s" or "B/bin"'):
        read(table, unit=None, columns="map.csv")
    np.testing.assert_allclose(read(table, unit="B/s", columns="map.csv").values, flows.iloc[:, :1])


def test_a_map_adds_up_sparse_flows_of_which_one_is_absent(flows, read):
    table = long(flows).drop(index=1)
    Path("map.csv").write_text("ATLA-M5>Zürich,ATLA-M5>D\n", encoding="utf-8")
    values = read(table, columns="map.csv").values
    assert values[:2, 3].tolist() == [flows.iloc[0, 3], flows.iloc[1, 3] + flows.iloc[1, 1]]


def test_ports_that_look_like_dates_still_name_series(flows, read):
    table = flows.iloc[:, :2].set_axis(["1/1/10", "1/1/11"], axis=1).rename_axis(columns="port").stack()
    Path("map.csv").write_text("port,link\n1/1/10,*>D\n1/1/11,D>*\n")
    assert np.array_equal(read(table.rename("load").to_csv(), columns="map.csv").values, flows.iloc[:, :2])


@pytest.mark.parametrize("names", [["ingress", "egress"], ["core", "peer"], ["router", "host", "lab"], ["from", "to"]])
@pytest.mark.parametrize("decimals", [0, 2])
def test_a_series_may_bear_the_name_of_a_key_column(tmp_path, names, decimals):
    times = pd.date_range("2024-01-01", periods=300, freq="15min", name="time")
    values = np.random.default_rng(0).normal(500, 30, (300, len(names))).round(decimals)
    pd.DataFrame(values, times, names).to_csv(tmp_path / "t.csv", float_format="%g")
    found = netanom.inspect(tmp_path / "t.csv", unit="Mbit/s").traffic
    assert list(found) == names and np.array_equal(found, values)
