"""Downloads are tried against a server on loopback that the tests start, never against a publisher."""

import gzip
import hashlib
import io
import socket
import tarfile
import threading
from contextlib import nullcontext
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import requests

from netanom.core.errors import InputError
from netanom.files import downloads
from netanom.files.downloads import CatalogueEntry, File
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_recording, open_trace
from netanom.network.topology import NetworkOptions, load_routing

ABILENE = load_routing(NetworkOptions())
CONTENT = b"1,2,3\n"
TOY = CatalogueEntry("toy", "", "", "", (File("a.gz", sha256=hashlib.sha256(CONTENT).hexdigest()),))


def zhang_week(value, lines=2016):
    """Every measured flow has this many Mbit/s; the four estimates beside each are zero."""
    return gzip.compress(((f"{value * 375_000} 0 0 0 0 " * 144 + "\n") * lines).encode(), 1)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves `server.files`, and promises `server.extra` more bytes than it sends."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            body = self.server.files.get(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"") + self.server.extra))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.extra = {}, [], 0
        monkeypatch.setenv("NETANOM_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NETANOM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NETANOM_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def place(tmp_path, name, content):
    path = tmp_path / "data" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_file_is_downloaded_once(server, tmp_path):
    server.files["/toy/a.gz"] = gzip.compress(CONTENT)
    assert downloads.fetch(TOY, TOY.files[0]) == downloads.fetch(TOY, TOY.files[0]) == tmp_path / "cache/toy/a.gz"
    assert server.asked == ["/toy/a.gz"]
    assert gzip.decompress((tmp_path / "cache/toy/a.gz").read_bytes()) == CONTENT


def test_the_data_folder_comes_before_any_download(server, tmp_path):
    path = place(tmp_path, "spambase/spambase.data", b"mine")
    assert downloads.locate("Spambase") == [path] and server.asked == []


@pytest.mark.parametrize(
    ("body", "extra", "message"),
    [
        (None, 0, "answered with 404"),
        (b"<html>Please log in</html>", 0, "did not send the expected file"),
        (gzip.compress(CONTENT)[:-6], 0, "did not send the expected file"),
        (gzip.compress(CONTENT), 50, "connection broke"),
        (b"x" * 5000, 2**33, "over the limit"),
    ],
    ids=["absent", "a page", "damaged", "broken off", "too large"],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, body, extra, message):
    server.files["/toy/a.gz"], server.extra = body, extra
    with pytest.raises(InputError, match=message):
        downloads.fetch(TOY, TOY.files[0])
    assert list((tmp_path / "cache/toy").iterdir()) == []


def test_offline_says_so_and_names_the_way_round(cli, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NETANOM_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = cli("data", "fetch", "mnist")
    assert result.returncode == 2 and "offline" in result.stderr and "NETANOM_DATA" in result.stderr


def test_after_a_fetch_a_scenario_names_its_weeks(cli, server):
    options = TrafficOptions(dataset="abilene", weeks="3-4")
    with pytest.raises(InputError, match="netanom data fetch abilene --weeks 3-4"):
        open_trace(options, ABILENE)
    server.files |= {
        "/abilene/X03.gz": zhang_week(3),
        "/abilene/X04.gz": zhang_week(4),
        "/abilene/X05.gz": zhang_week(5, 9),
    }
    assert 'dataset = "abilene", weeks = "3-4"' in cli("data", "fetch", "abilene", "--weeks", "3-4").stderr
    assert cli("data", "fetch", "abilene", "--weeks", "5").returncode == 2
    assert "on this machine: weeks 3-4\n" in cli("data", "list").stdout
    trace = open_trace(options, ABILENE)
    assert (trace.start, trace.weeks, len(trace.files)) == (datetime(2004, 4, 2), 2, 2)
    assert np.allclose(trace.week(1).flow_means, 4)


def test_a_gap_between_weeks_is_never_bridged(tmp_path):
    place(tmp_path, "abilene/X04.gz", zhang_week(4))
    place(tmp_path, "abilene/week05.txt.gz", gzip.compress((("1875000 " * 144 + "\n") * 2016).encode()))
    options = TrafficOptions(dataset="abilene", weeks="4-5")
    with pytest.raises(InputError, match=r'gaps in time.*"4", "5"'):
        open_trace(options, ABILENE)
    first = open_recording(options, ABILENE).values[:, 0]
    assert np.allclose(first, np.repeat([4, np.nan, 5], [2016, 6 * 288, 2016]), equal_nan=True)


def test_weeks_that_overlap_are_named_and_the_earlier_one_wins(tmp_path):
    for week in (20, 21):
        place(tmp_path, f"abilene/X{week}.gz", zhang_week(week))
    recording = open_recording(TrafficOptions(dataset="abilene", weeks="20-21"), ABILENE)
    assert np.allclose(recording.values[:, 0], np.repeat([20, 21], [2016, 6 * 288]))
    assert "X21.gz overlaps X20.gz by 1d, taken from X20.gz" in recording.findings


def test_a_week_that_is_cut_short_is_refused(tmp_path):
    place(tmp_path, "abilene/X01.gz", zhang_week(1, 36))
    place(tmp_path, "abilene/X02.gz", zhang_week(2))
    with pytest.raises(InputError, match=r"X01\.gz is cut short"):
        open_trace(TrafficOptions(dataset="abilene", weeks="1-2"), ABILENE)


def test_geant_weeks_are_cut_from_its_archive_by_date(cli, server):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for day, minute in [(day, minute) for day in (1, 8, 14, 15) for minute in (15, 30)]:
            text = (
                f"<TrafficMatrixFile><info><date>2005-01-{day:02}T00:{minute}:00</date><duration>900</duration>"
                '<units><unit type="bandwidth" value="kbps"/></units></info>'
                f'<IntraTM><src id="12"><dst id="3">{day}000</dst></src></IntraTM></TrafficMatrixFile>'
            ).encode()
            member = tarfile.TarInfo(f"traffic-matrices/IntraTM-2005-01-{day:02}-00-{minute}.xml")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    server.files["/geant/traffic-matrices-anonymized-v2.tar.bz2"] = packed.getvalue()
    assert cli("data", "fetch", "geant").returncode == 0
    routing = load_routing(NetworkOptions(topology="geant"))
    recording = open_recording(TrafficOptions(dataset="geant", weeks="2"), routing)
    flow = recording.values[:, routing.flow_index["12>3"]]
    assert recording.start == datetime(2005, 1, 8)
    assert {at: flow[at] for at in np.flatnonzero(flow > 0)} == {1: 8, 2: 8, 577: 14, 578: 14}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "abiline"}, 'Did you mean "abilene"'),
        ({"dataset": "mnist"}, "not network traffic"),
        ({"dataset": "geant"}, 'network.topology = "geant"'),
        ({"dataset": "abilene", "weeks": "0-2"}, "has weeks 1 to 24"),
        ({"dataset": "abilene", "weeks": "9-7"}, "has weeks 1 to 24"),
        ({"dataset": "abilene"}, '"1-2", "3-4", "5", "6-21", "22-24"'),
        ({"dataset": "abilene", "weeks": "1", "bin": "15min"}, "Remove traffic.bin"),
        ({"dataset": "abilene", "weeks": "1", "unit": "Mbit/s"}, "Remove traffic.unit"),
    ],
)
def test_wrong_requests_say_what_is_possible(server, options, message):
    with pytest.raises(InputError, match=message):
        open_trace(TrafficOptions(**options), ABILENE)
    assert server.asked == []


def test_the_catalogues_dates_and_hash_are_the_publishers(data):
    listed = [line.split() for line in (data / "abilene/zhang/readme.txt").read_text().splitlines() if "2004-" in line]
    assert [[str(file.start), file.name.removesuffix(".gz")] for file in downloads.dataset("abilene").files] == listed
    digest = hashlib.sha256((data / "spambase/spambase.data").read_bytes()).hexdigest()
    assert downloads.dataset("spambase").files[0].sha256 == digest


@pytest.mark.parametrize("cell", ["2.5", "error", "nan"])
def test_a_download_is_kept_only_if_it_holds_numbers(server, tmp_path, cell):
    file = File("a+b.txt", shape=(2, 3), text_columns=(1,))
    server.files["/toy/a%2Bb.txt"] = f"1,tcp,3\n4,udp,{cell}\n".encode()
    with nullcontext() if cell == "2.5" else pytest.raises(InputError, match="not kept"):
        downloads.fetch(TOY, file)
    assert (tmp_path / "cache/toy/a+b.txt").exists() == (cell == "2.5")


def test_a_failed_secure_connection_is_not_called_offline(monkeypatch):
    def refuse(*_, **__):
        raise requests.exceptions.SSLError("CERTIFICATE_VERIFY_FAILED")

    monkeypatch.setattr(requests, "get", refuse)
    with pytest.raises(InputError, match="certificate could not be verified") as error:
        downloads.fetch(TOY, TOY.files[0])
    assert "offline" not in str(error.value)


def test_another_name_may_lie_in_a_sibling_folder(tmp_path):
    path = place(tmp_path, "other/b.csv", CONTENT)
    assert downloads.find(TOY, File("a.txt", also=["../other/b.csv"])) == path
