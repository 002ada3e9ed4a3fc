"""Writes the files in this folder: what real monitoring programs make of an hour of made-up traffic.

It needs Debian's pmacct, influxdb, influxdb-client, mrtg and victoria-metrics, which it runs on loopback and stops.
Name programs to run only those. Two routers send 100 and 40 Mbit/s, and the first has a spike from 00:30 to 00:35.
"""

import json
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import requests

HERE = Path(__file__).parent
START = 1709510400
MBPS = np.array([[100, 40]]) + np.arange(12)[:, None]
MBPS[6, 0] = 900
BYTES = MBPS * 37_500_000
TOTALS = 10**12 + np.r_[[[0, 0]], BYTES.cumsum(axis=0)]
HTTP = requests.Session()
HTTP.trust_env = False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(*command, ready=None):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for _ in range(100):
            time.sleep(0.3)
            try:
                if ready is None or HTTP.get(ready).ok:
                    break
            except requests.ConnectionError:
                continue
        yield
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(60)


def netflow_5(start, octets, next_hop, sampling):
    """A packet with one record, of a flow that lasted from `start` + 1 s to `start` + 2 s."""
    header = struct.pack("!HHIIIIBBH", 5, 1, 12_000, start + 2, 0, 0, 0, 0, 0x4000 | sampling)
    hosts = socket.inet_aton("198.51.100.1") + socket.inet_aton("203.0.113.1") + socket.inet_aton(next_hop)
    counts = struct.pack("!HHIIII", 1, 2, octets // 1500, octets, 11_000, 12_000)
    return header + hosts + counts + struct.pack("!HHBBBBHHBBH", 1, 2, 0, 0, 6, 0, 0, 0, 0, 0, 0)


def pmacct(folder):
    peers = "peer_src_ip, peer_dst_ip, sampling_rate"
    for output, renormalize, settings in [
        ("pmacct.json", "false", "print_output: json\nprint_output_file_append: true"),
        ("pmacct-renormalized.json", "true", "print_output: json\nprint_output_file_append: true"),
        ("pmacct-bins/%Y%m%d-%H%M.csv", "false", "print_output: csv"),
    ]:
        port = free_port()
        (folder / "config").write_text(
            f"nfacctd_ip: 127.0.0.1\nnfacctd_port: {port}\nplugins: print\naggregate: {peers}\nuse_ip_next_hop: true\n"
            f"nfacctd_renormalize: {renormalize}\nprint_history: 5m\nprint_history_roundoff: m\ntimestamps_utc: true\n"
            f"print_refresh_time: 300\nprint_output_file: {folder}/{output}\n{settings}\n"
        )
        with running("nfacctd", "-f", folder / "config"):
            time.sleep(4)
            for router in range(2):
                with socket.socket(type=socket.SOCK_DGRAM) as sender:
                    sender.bind((f"127.0.0.{router + 1}", 0))
                    for step, octets in enumerate(BYTES[:, router] // 1000):
                        packet = netflow_5(START + 300 * step, int(octets), f"127.0.0.{2 - router}", 1000)
                        sender.sendto(packet, ("127.0.0.1", port))
            time.sleep(2)
    for name in ("pmacct.json", "pmacct-renormalized.json"):
        shutil.copy(folder / name, HERE)
    shutil.make_archive(HERE / "pmacct-bins", "gztar", folder, "pmacct-bins", owner="root", group="root")


def influxdb(folder):
    port = free_port()
    (folder / "config").write_text(
        f'reporting-enabled = false\nreporting-disabled = true\nbind-address = "127.0.0.1:{free_port()}"\n'
        f'[meta]\ndir = "{folder}/meta"\n[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\n'
        f'[http]\nbind-address = "127.0.0.1:{port}"\n'
    )
    address = f"http://127.0.0.1:{port}"
    with running("influxd", "-config", folder / "config", ready=f"{address}/ping"):
        HTTP.post(f"{address}/query", params={"q": "CREATE DATABASE snmp"})
        lines = [
            f"interface,agent_host=r{router + 1},ifName=et0 ifHCInOctets={total}i,ifInErrors=0i {START + 300 * step}"
            for router in range(2)
            for step, total in enumerate(TOTALS[:, router])
        ]
        HTTP.post(f"{address}/write", params={"db": "snmp", "precision": "s"}, data="\n".join(lines))
        for name, query in {
            "influx1-plain.csv": "SELECT * FROM interface",
            "influx1-grouped.csv": "SELECT ifHCInOctets FROM interface GROUP BY *",
            "influx1-rate.csv": "SELECT non_negative_derivative(ifHCInOctets, 1s) FROM interface GROUP BY agent_host",
        }.items():
            client = f"influx -host 127.0.0.1 -port {port} -database snmp -format csv -execute".split()
            (HERE / name).write_bytes(subprocess.run([*client, query], capture_output=True, check=True).stdout)
        query = {"db": "snmp", "q": "SELECT ifHCInOctets FROM interface GROUP BY *"}
        reply = HTTP.get(f"{address}/query", params=query, headers={"Accept": "application/csv"})
        (HERE / "influx1-http.csv").write_bytes(reply.content)


def mrtg(folder):
    """MRTG hands each poll to `rateup`, and -1 for one that was lost. Three polls are lost in the second hour."""
    totals = np.r_[TOTALS, TOTALS[-1] + BYTES.cumsum(axis=0)]
    start = int(time.time()) // 3600 * 3600 - 3 * 3600
    for step, (inward, outward) in enumerate(totals):
        poll = [-1, -1] if step in (14, 15, 16) else [inward, outward]
        command = ["rateup", f"{folder}/", "port", start + 300 * step, "u", *poll, 10**10, "c", *["#000000"] * 4]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
    lines = (folder / "port.log").read_text().splitlines(keepends=True)
    (HERE / "mrtg.log").write_text("".join(lines[:60]))  # The rest are the zeros of a new log.


def victoria(folder):
    """Scrapes come each minute, and those from 00:41 to 00:54 are lost."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    flags = f"-storageDataPath={folder} -httpListenAddr=127.0.0.1:{port} -retentionPeriod=100y"
    with running("victoria-metrics", *flags.split(), ready=f"{address}/health"):
        minutes = np.r_[0:41, 55:61]
        for router in range(2):
            series = {
                "metric": {"__name__": "ifHCInOctets", "instance": f"r{router + 1}", "ifName": "et0"},
                "values": np.interp(minutes, 5 * np.arange(13), TOTALS[:, router]).tolist(),
                "timestamps": (1000 * (START + 60 * minutes)).tolist(),
            }
            HTTP.post(f"{address}/api/v1/import", data=json.dumps(series))
        HTTP.get(f"{address}/internal/force_flush")
        time.sleep(3)
        period = {"start": START + 300, "end": START + 3600, "step": 300}
        for name, endpoint, parameters in [
            ("victoria-raw.json", "query", {"query": "ifHCInOctets[3601s]", "time": START + 3600}),
            ("victoria-rate.json", "query_range", {"query": "rate(ifHCInOctets[5m])", **period}),
        ]:
            (HERE / name).write_bytes(HTTP.get(f"{address}/api/v1/{endpoint}", params=parameters).content)


if __name__ == "__main__":
    for program in (pmacct, influxdb, mrtg, victoria):
        if program.__name__ in (sys.argv[1:] or [program.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                program(Path(scratch))
