"""Against a stand-in server on loopback that misbehaves."""

import base64
import json
import math
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus import client
from netanom.ingest.prometheus.queries import parse_time, within_bins
from netanom.ingest.prometheus.reply import parse_reply, to_json
from netanom.ingest.prometheus.storing import with_stored_reply
from netanom.ingest.reading import read_measured

SECRET = "s3cret-value"
SERIES = {"metric": {"link": "A>B"}, "values": [[1709510400 + 300 * at, str(at + 1)] for at in range(12)]}
GOOD = {"status": "success", "data": {"resultType": "matrix", "result": [SERIES]}}


@pytest.fixture
def serve(monkeypatch):
    """Starts a server that gives these (status, body, headers) in turn, then the last one for good."""
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    for word in ("TOKEN", "USER", "PASSWORD", "TENANT"):
        monkeypatch.delenv(f"NETANOM_PROMETHEUS_{word}", raising=False)
    servers = []

    def start(*replies, pause=0):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                code, body, *headers = replies[min(len(seen), len(replies) - 1)]
                seen.append(self.headers.get("Authorization") or self.headers.get("X-Scope-OrgID"))
                data = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(code)
                for key, value in {"Content-Length": len(data), **dict(headers)}.items():
                    self.send_header(key, value)
                self.end_headers()
                for piece in [data[at : at + 1] for at in range(len(data))] if pause else [data]:
                    time.sleep(pause)
                    self.wfile.write(piece)

            def log_message(self, *words):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *where: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}", seen

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def ask(address, timeout=60):
    return client.Client(address, timeout).ask("query", query="up")


def error(kind, text):
    return {"status": "error", "errorType": kind, "error": text}


@pytest.mark.parametrize(
    ("reply", "message", "attempts"),
    [
        ((200, "<html>Sign in</html>", ("Content-Type", "text/html")), r"other than JSON \(text/html\)", 1),
        ((200, ""), "other than JSON", 1),
        ((200, json.dumps(GOOD)[:-30]), "not JSON, or is cut short", 1),
        ((200, "{", ("Content-Length", 99)), "broke off", 3),
        ((200, {"ok": True}), "not the answer of a Prometheus", 1),
        ((200, [1]), "not the answer of a Prometheus", 1),
        ((200, {**GOOD, "warnings": [f"store down for {SECRET}"]}), "partial.*store down", 1),
        ((200, {**GOOD, "isPartial": True}), "partial", 1),
        ((401, ""), "refused the credentials", 1),
        ((404, ""), "no query API", 1),
        ((422, error("execution", f"bad {SECRET}")), r"HTTP 422\): bad \*\*\*", 1),
        ((502, "Bad gateway"), "HTTP 502", 3),
        ((400, "the query spans\ntoo long a range\n"), r"HTTP 400\): the query spans too long a range", 1),
        ((401, "no org id\n"), "NETANOM_PROMETHEUS_TENANT", 1),
        ((429, "", ("Retry-After", 3600)), "tried again in 3600 s", 1),
        ((302, "", ("Location", "//noc:pass@w0rd@127.0.0.1:1/a?key=b")), r"redirects to //127\.0\.0\.1:1/a,", 1),
        ((503, error("timeout", "query timed out")), "too slow", 1),
    ],
)
def test_each_failure_has_its_message_and_none_shows_the_token(serve, monkeypatch, reply, message, attempts):
    monkeypatch.setenv("NETANOM_PROMETHEUS_TOKEN", SECRET + "\n")
    address, seen = serve(reply)
    with pytest.raises(InputError, match=message) as failure:
        ask(address)
    assert seen == [f"Bearer {SECRET}"] * attempts
    assert address in str(failure.value) and SECRET not in str(failure.value) and not failure.value.__context__


def test_a_server_that_is_down_or_slow_or_not_trusted(serve):
    with pytest.raises(InputError, match="certificate"):
        ask(serve((200, GOOD))[0].replace("http:", "https:"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot be reached"):
            ask(f"http://127.0.0.1:{closed.getsockname()[1]}")
    for pause in (0.02, 0.5):  # It drips, or it stalls.
        with pytest.raises(InputError, match="too slow"):
            ask(serve((200, GOOD), pause=pause)[0], 0.2)


def test_a_passing_failure_is_tried_again_and_remarks_on_the_query_are_kept(serve):
    remarks = ["PromQL info: metric might not be a counter", "PromQL warning: mixed types"]
    reply = ask(serve((503, "Starting"), (429, ""), (200, {**GOOD, "warnings": remarks}))[0])
    assert reply.series[0].values.sum() == 78 and reply.warnings == remarks[1:]


def test_the_tenant_is_sent_and_the_server_sets_the_pause(serve, monkeypatch):
    monkeypatch.setenv("NETANOM_PROMETHEUS_TENANT", "noc")
    address, seen = serve((429, "", ("Retry-After", 7)), (200, GOOD))
    pauses = []
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=pauses.append, monotonic=time.monotonic))
    ask(address)
    assert (seen, pauses) == (["noc", "noc"], [7])


def test_credentials_reach_no_proxy_and_no_redirect_and_netrc_adds_none(serve, monkeypatch, tmp_path):
    other, reached = serve((200, GOOD))
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password else\n")
    for name, value in {"NETRC": tmp_path / "netrc", "http_proxy": other, "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, str(value))
    address, seen = serve((200, GOOD), (307, "", ("Location", f"{other}/api/v1/query")))
    ask(address)
    monkeypatch.setenv("NETANOM_PROMETHEUS_USER", "noc")
    monkeypatch.setenv("NETANOM_PROMETHEUS_PASSWORD", SECRET)
    with pytest.raises(InputError, match=f"redirects to {other}"):
        ask(address)
    assert seen == [None, "Basic " + base64.b64encode(f"noc:{SECRET}".encode()).decode()] and not reached


@pytest.mark.parametrize("address", [f"http://noc:{SECRET}@127.0.0.1:1", f"http://127.0.0.1:1/?token={SECRET}"])
def test_a_secret_in_the_address_is_refused_and_not_repeated(cli, address):
    done = cli("inspect", "--set", f"traffic.prometheus={address}", "--set", "traffic.query=up")
    assert done.returncode == 2 and "NETANOM_PROMETHEUS_TOKEN" in done.stderr and SECRET not in done.stderr


def test_a_stored_reply_holds_no_secret(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("NETANOM_PROMETHEUS_TOKEN", SECRET)
    address, _ = serve((200, {**GOOD, "warnings": [f"PromQL warning: {SECRET}"]}))
    with_stored_reply({"prometheus": address, "query": "a", "start": "2024-03-04", "end": "2024-03-05"}, tmp_path / "r")
    assert "warning: ***" in (text := (tmp_path / "r").read_text()) and SECRET not in text


@pytest.mark.parametrize("text", ["21d", "-21d", "now-21d", "now - 3w", "21 days ago", "Last 21 days", "the last 504h"])
def test_spellings_of_a_relative_time(text):
    assert parse_time(text, 1e9) == 1e9 - 21 * 86400


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prometheus": "localhost:9090", "query": "a"}, "http://localhost:9090"),
        ({"prometheus": "http://localhost:9090"}, "needs traffic.query"),
        ({"prometheus": "http://localhost:9090", "query": "a", "start": "03/04/2024"}, "not a time"),
        ({"prometheus": "http://localhost:9090", "query": "a", "files": "a.csv"}, "Keep one"),
        ({"files": "a.csv", "start": "1d"}, "Set traffic.prometheus"),
    ],
)
def test_keys_at_fault(keys, message):
    with pytest.raises(ValueError, match=message):
        TrafficOptions(**keys)


@given(st.lists(st.tuples(st.text('"values:[]}\\,', max_size=12), st.lists(st.floats(), max_size=4)), max_size=3))
def test_compact_indented_and_stored_replies_give_the_same_samples(series):
    def samples(values):
        return [
            [at + 0.125, repr(value).replace("nan", "NaN").replace("inf", "Inf")] for at, value in enumerate(values)
        ]

    result = [{"metric": {"values": label}, "values": samples(values)} for label, values in series]
    document = {"data": {"resultType": "matrix", "result": result}}
    expected = [(label, finite) for label, values in series if (finite := list(filter(math.isfinite, values)))]
    compact, indented = (json.dumps(document, **style).encode() for style in ({"separators": ",:"}, {"indent": 1}))
    document["data"]["result"] = [dict(reversed(entry.items())) for entry in result]
    samples_first = json.dumps(document).encode()
    for data in compact, indented, samples_first, to_json(parse_reply(compact, "")):
        assert [(one.labels["values"], one.values.tolist()) for one in parse_reply(data, "").series] == expected


REPLY = '{"data": {"resultType": "matrix", "result": [{"metric": {"link": "A>B"}, "values": %s}]}}'


@pytest.mark.parametrize("samples", ['[[0, "1", 60], ["2"]]', '[0, "1"]', '[[0, "1,5"]]', '[[0, "high"]]', "[[0, {}]]"])
def test_samples_that_are_no_pairs_of_numbers_are_refused(samples):
    with pytest.raises(InputError, match="not the answer of a Prometheus query"):
        parse_reply((REPLY % samples).encode(), "reply.json")


def test_a_reply_that_is_cut_anywhere_is_refused():
    whole = (REPLY % '[[0, "1.5"], [60, "2"]]').encode()
    for length in range(len(whole)):
        with pytest.raises(InputError, match="cut short"):
            parse_reply(whole[:length], "reply.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_reply_may_be_in_any_unicode_encoding(tmp_path, encoding):
    path = tmp_path / "reply.json"
    path.write_text(REPLY % '[[1709510400, "1.5"], [1709510700, "2e1"], [1709511000, "3"]]', encoding=encoding)
    measured = read_measured(TrafficOptions(files=str(path), unit="Mbit/s"))
    assert measured.values.ravel().tolist() == [1.5, 20, 3]


def test_only_selectors_are_kept_to_their_bin():
    query = 'sum without (a, b) (x{t="y[1m]}"}) * on (k) group_left z or 1e3 * label_replace(w, "a", "b", "c", "d")'
    wrapped = within_bins(query, 1, list)
    assert wrapped.count("avg_over_time(") == 3
    assert wrapped.replace("avg_over_time(", "").replace("[1000ms] offset 1ms)", "") == query
