"""Three weeks of Abilene from a real Prometheus, beside the script that one would write with requests and pandas.

With --dense, the links are also scraped every minute and every 15 seconds, which takes some minutes to fill.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import requests

T0, STEP, BINS = 1709510400, 300, 3 * 2016
END = T0 + STEP * BINS


def plain(address, query):
    """Mbit/s from a range query. It knows nothing of scrape times, resets or stale samples."""
    period = {"start": T0, "end": END, "step": STEP}
    reply = requests.get(f"{address}/api/v1/query_range", params={"query": query, **period}, timeout=600).json()
    columns = {
        series["metric"]["link"]: pd.DataFrame(series["values"]).set_index(0)[1].astype(float)
        for series in reply["data"]["result"]
    }
    table = pd.DataFrame(columns)
    return (table if "rate" in query else table.diff().iloc[1:] / STEP) * 8 / 1e6


@contextmanager
def server(traffic, scrape):
    """The address of a Prometheus that has scraped this traffic's counters every `scrape` seconds."""
    times = np.arange(T0, END + 1, scrape)
    totals = 1e12 + np.vstack([np.zeros_like(traffic.loads[:1]), np.cumsum(traffic.loads * STEP * 1e6 / 8, axis=0)])
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "samples").open("w") as file:
            for link, own in zip(traffic.routing.links, totals.T, strict=True):
                values = np.interp(times, np.arange(T0, END + 1, STEP), own).astype(int).tolist()
                name = f'ifHCOutOctets{{job="snmp",link="{link}"}}'
                file.writelines(f"{name} {value} {at}\n" for value, at in zip(values, times.tolist(), strict=True))
            file.write("# EOF\n")
        Path(folder, "config").touch()
        fill = "promtool tsdb create-blocks-from openmetrics --max-block-duration=2000h samples data"
        subprocess.run(fill.split(), cwd=folder, check=True, capture_output=True)
        command = "prometheus --config.file=config --storage.tsdb.path=data --web.listen-address=127.0.0.1:0"
        with subprocess.Popen(command.split(), cwd=folder, stderr=subprocess.PIPE, text=True) as process:
            try:
                port, ready = None, False
                while not (port and ready) and (line := process.stderr.readline()):
                    port = port or re.search(r"Listening on.*127\.0\.0\.1:([1-9]\d*)", line)
                    ready = ready or "Server is ready" in line
                yield f"http://127.0.0.1:{port[1]}"
            finally:
                process.kill()


def time_fetch(traffic, address, scrape, query, unit=None):
    from harness import compare, seconds

    from netanom.api.loading import load_traffic

    def ours():
        return load_traffic(None, traffic.routing, prometheus=address, query=query, start=T0, end=END, unit=unit)

    theirs = plain(address, query)[list(traffic.routing.links)].to_numpy()
    assert np.allclose(ours().loads[1:], theirs[1 - BINS :], rtol=1e-4)
    job = f"fetch `{query}`, 3 weeks of 54 links scraped every {scrape} s"
    compare(job, seconds(ours, 5), "requests and pandas", seconds(lambda: plain(address, query), 5))


def time_command(address):
    from harness import compare, measure, netanom, process, seconds

    keys = {"prometheus": address, "query": "ifHCOutOctets", "start": T0, "end": END}
    settings = [word for key, value in keys.items() for word in ("--set", f"traffic.{key}={value}")]
    ours = seconds(lambda: netanom("inspect", *settings))
    theirs = seconds(lambda: process(sys.executable, __file__, address))
    compare("`netanom inspect` on those counters", ours, "requests and pandas script", theirs)
    ends = iter(range(END - 3 * STEP, END + 1, STEP))
    with tempfile.TemporaryDirectory() as state:

        def watch():
            netanom("detect", "--topology", "abilene", "--state", state, *settings[:-1], f"traffic.end={next(ends)}")

        watch()
        measure("`netanom detect --state`, one new bin from Prometheus", f"{seconds(watch):.3g} s")


def main(dense):
    from netanom.api.loading import synthetic_traffic

    traffic = synthetic_traffic("abilene", 3)
    for scrape in (300, 60, 15) if dense else (300,):
        with server(traffic, scrape) as address:
            time_fetch(traffic, address, scrape, "ifHCOutOctets")
            time_fetch(traffic, address, scrape, "irate(ifHCOutOctets[6m])", "B/s")
            if scrape == STEP:
                time_command(address)


if __name__ == "__main__":
    if not shutil.which("prometheus") or not shutil.which("promtool"):
        print("skipped: prometheus and promtool are not on the PATH")
    elif sys.argv[1:] and sys.argv[1].startswith("http"):
        print(plain(sys.argv[1], "ifHCOutOctets").sum(axis=1).describe())
    else:
        main("--dense" in sys.argv)
