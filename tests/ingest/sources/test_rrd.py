"""Against real rrdtool, and logs in MRTG's layout."""

from datetime import datetime

import numpy as np
import pytest

from netanom.api.inspect import inspect
from netanom.core.errors import InputError

T0, START = 1709510400, datetime(2024, 3, 4)
BYTES = np.random.default_rng(0).integers(10**6, 10**7, (60, 2))
"""Bytes a second, in and out."""
MBPS = BYTES * 8 / 1e6
ARCHIVES = ["RRA:MAX:0.5:2:99", "RRA:AVERAGE:0.5:6:50", "RRA:AVERAGE:0.5:1:24"]


@pytest.fixture
def database(rrdtool, tmp_path):
    def create(name="link.rrd", rates=BYTES, sources=("traffic_in", "traffic_out"), archives=ARCHIVES, lost=()):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        rrdtool("create", path, "-b", T0 - 1, "-s", 300, *(f"DS:{ds}:COUNTER:400:0:U" for ds in sources), *archives)
        totals = np.cumsum(np.vstack([rates[:1], 300 * rates]), axis=0)
        polls = [":".join(map(str, [T0 + 300 * at, *row])) for at, row in enumerate(totals) if at not in lost]
        rrdtool("update", path, *polls)
        return path

    return create


def read(files, **keys):
    return inspect(files, overrides={f"traffic.{key}": value for key, value in keys.items()})


def test_a_database_gives_its_finest_averages_and_says_that_there_is_more(database):
    found = read(database(lost=[50]))
    expected = MBPS[36:].copy()
    expected[13:15] = np.nan
    assert found.traffic.index[0] == datetime(2024, 3, 4, 3) and list(found.traffic) == ["traffic_in", "traffic_out"]
    assert found.traffic.to_numpy() == pytest.approx(expected, nan_ok=True)
    assert any("--bin 30min" in phrase for phrase in found.findings["finding"])


@pytest.mark.parametrize("rows", [6, 12])
def test_a_longer_bin_reads_a_coarser_archive(database, rows):
    traffic = read(database(), bin=f"{5 * rows}min").traffic
    assert traffic.index[0] == START and traffic.to_numpy() == pytest.approx(MBPS.reshape(-1, rows, 2).mean(axis=1))


@pytest.mark.parametrize("options", [None, [], ["--json"], ["--showtime", "--enumds"], ["--json", "--showtime"]])
def test_fetch_and_xport_stamp_a_bin_with_its_end(database, rrdtool, tmp_path, options):
    path, period = database(archives=["RRA:AVERAGE:0.5:1:99"]), ["-s", T0 - 900, "-e", T0 + 300 * 62]
    if options is None:
        text = rrdtool("fetch", path, "AVERAGE", *period).replace(b".", b",").replace(b"\n", b"\r\n")
    else:
        series = [f"DEF:{ds}={path}:traffic_{ds}:AVERAGE" for ds in ("in", "out")]
        text = rrdtool("xport", *options, *period, *series, "XPORT:in:in", "XPORT:out:out")
    (tmp_path / "saved").write_bytes(text)
    traffic = read(tmp_path / "saved", unit="B/s").traffic
    assert traffic.index[0] == START and traffic.to_numpy() == pytest.approx(MBPS)


def test_an_export_that_repeats_coarse_rows_is_refused(database, rrdtool, tmp_path):
    fine, coarse = database("fine.rrd", archives=["RRA:AVERAGE:0.5:1:99"]), database()
    series = [f"DEF:a={fine}:traffic_in:AVERAGE", f"DEF:b={coarse}:traffic_in:AVERAGE", "XPORT:a:a", "XPORT:b:b"]
    (tmp_path / "saved").write_bytes(rrdtool("xport", "-s", T0, "-e", T0 + 18000, "--step", 300, *series))
    with pytest.raises(InputError, match='"b" changes only every 30min'):
        read(tmp_path / "saved", unit="B/s")
    assert read(tmp_path / "saved", unit="B/s", bin="30min").traffic["b"].mean() == pytest.approx(MBPS[:, 0].mean())


def test_files_of_several_interfaces_are_named_after_them(database, tmp_path):
    database("one/-a b.rrd", np.c_[BYTES, BYTES[:, 0]], ("INOCTETS", "OUTOCTETS", "INERRORS"))
    database("two/A_B.rrd", BYTES[:, :1], ("bytes",))
    assert list(read(tmp_path).traffic) == ["one/-a b INOCTETS", "one/-a b OUTOCTETS", "two/A_B"]


def test_fetches_of_one_interface_join_and_those_of_two_do_not(database, rrdtool, tmp_path):
    def save(name, path, first, last):
        (tmp_path / name).write_bytes(rrdtool("fetch", path, "AVERAGE", "-s", T0 + 300 * first, "-e", T0 + 300 * last))
        return tmp_path / name

    early, late = save("early.txt", database(), 40, 50), save("late.txt", database(), 45, 59)
    assert read([early, late]).traffic.to_numpy() == pytest.approx(MBPS[40:])
    assert read([late, save("other.txt", database("other.rrd", 2 * BYTES), 45, 59)]).summary["columns"] == 4


def test_databases_that_cannot_be_read_say_why(database, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no archive of averages"):
        read(database(archives=ARCHIVES[:1]))
    with pytest.raises(InputError, match="what unit"):
        read(database(sources=("a", "b")))
    with pytest.raises(InputError, match=r"5min apart, but traffic\.bin is 1min"):
        read(database(), bin="1min")
    with pytest.raises(InputError, match=r"Remove traffic\.counters"):
        read(database(), counters=True)
    (tmp_path / "short.rrd").write_bytes(database().read_bytes()[:300])
    with pytest.raises(InputError, match=r"rrdtool cannot read .*short\.rrd"):
        read([database(), tmp_path / "short.rrd"])
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs the program rrdtool"):
        read(tmp_path / "link.rrd")


@pytest.fixture
def log(tmp_path):
    """Two rows from when MRTG last ran, 24 of five minutes, 6 of half an hour, and the zeros of a new log."""
    end = T0 + 300 * 60
    rows = [(end + 307, 5, 5), (end + 4, 7, 7), *((T0 + 300 * (at + 1), *BYTES[at]) for at in range(59, 35, -1))]
    rows += [(T0 + 1800 * (at + 1), *BYTES[6 * at : 6 * at + 6].mean(axis=0).round()) for at in range(5, -1, -1)]
    rows += [(T0 - 7200 * at, 0, 0) for at in range(20)]
    lines = (f"{time} {one:.0f} {other:.0f} {9 * one:.0f} {9 * other:.0f}\n" for time, one, other in rows)
    (tmp_path / "port.log").write_text(f"{end + 307} 123456 -1\n" + "".join(lines))
    return tmp_path / "port.log"


def test_an_mrtg_log_gives_its_fine_rows_or_all_at_a_longer_bin(log):
    fine, coarse = read(log), read(log, bin="30min").traffic
    assert fine.traffic.index[0] == datetime(2024, 3, 4, 3) and fine.traffic.to_numpy() == pytest.approx(MBPS[36:])
    assert any("--bin 30min" in phrase for phrase in fine.findings["finding"])
    assert coarse.index[0] == START and coarse.to_numpy() == pytest.approx(MBPS.reshape(-1, 6, 2).mean(axis=1))
    assert read(log, timezone="Asia/Tokyo").summary["start"] == "2024-03-04T12:00:00+09:00"
