"""Reading traffic, against the bare library call or the plain loop that a user would write.

A table is what the peer returns. A recording goes further: times, names, units, checks and findings.
Name parts to run only those: short, tables, xml, or growth, which writes 500 MiB and runs only when named.
"""

import gzip
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from harness import compare, measure, netanom, process, seconds

from netanom.files.tables.table import read_table
from netanom.ingest.options import TrafficOptions
from netanom.ingest.reading import read_traffic
from netanom.network.topology import NetworkOptions, load_routing

ROUTING = load_routing(NetworkOptions(topology="abilene"))
WEEK = 2016
SNDLIB = "{http://sndlib.zib.de/network}"


def traffic(weeks):
    values = np.random.default_rng(0).gamma(4, 5, (weeks * WEEK, len(ROUTING.flows))).round(6)
    times = pd.date_range("2004-03-01", periods=len(values), freq="5min", name="time")
    return pd.DataFrame(values, times, list(ROUTING.flows))


def ours(path):
    return read_traffic(TrafficOptions(files=path, unit="Mbit/s", bin="5min"), ROUTING)


def race(job, path, peer, theirs, repeats):
    """Turn about, so that all meet the same load on the machine."""
    readers = {"recording": ours, "peer": theirs} | ({"table": read_table} if "pandas" in peer else {})
    rounds = [{key: seconds(partial(read, path), 1) for key, read in readers.items()} for _ in range(repeats)]
    best = pd.DataFrame(rounds).min()
    for result in [key for key in ("table", "recording") if key in readers]:
        compare(f"{job}, to a {result}", best[result], peer, best["peer"])


def short(folder):
    """Short commands, against a script that only loads the libraries that they need."""
    traffic(1).iloc[:288].to_csv(path := folder / "day.csv")
    for job, arguments, libraries in [
        ("a topology", ["abilene"], "networkx, numpy"),
        ("a day of CSV", [path, "--unit", "Mbit/s"], "pandas"),
    ]:
        script = partial(process, sys.executable, "-c", f"import {libraries}")
        ours = seconds(partial(netanom, "inspect", *arguments), 5)
        compare(f"`netanom inspect`, {job}", ours, f"import {libraries}", seconds(script, 5))


def tables(folder):
    for weeks, repeats in [(1, 9), (8, 3)]:
        wide, size = traffic(weeks), f"{weeks} week{'s' * (weeks > 1)}"
        wide.to_csv(path := folder / "wide.csv")
        race(f"Wide CSV, {size}", path, "pandas.read_csv", pd.read_csv, repeats)
        np.savetxt(path := folder / "bare.txt", wide, "%.7e")
        bare = partial(pd.read_csv, sep=r"\s+", header=None)
        race(f"Headerless text, {size}", path, "pandas.read_csv", bare, repeats)
        wide.to_parquet(path := folder / "wide.parquet")
        race(f"Parquet, {size}", path, "pandas.read_parquet", pd.read_parquet, repeats)
    wide = traffic(1)
    (path := folder / "wide.csv.gz").write_bytes(gzip.compress(wide.to_csv().encode(), 6))
    race("Gzipped wide CSV, 1 week", path, "pandas.read_csv", pd.read_csv, 5)
    wide.to_csv(path := folder / "comma.csv", sep=";", decimal=",")
    race("Decimal commas, 1 week", path, "pandas.read_csv", partial(pd.read_csv, sep=";", decimal=","), 9)
    wide.columns = pd.MultiIndex.from_tuples([f.split(">") for f in wide.columns], names=["source", "target"])
    wide.stack([0, 1]).rename("value").to_csv(path := folder / "long.csv")
    race("Long CSV, 1 week", path, "pandas.read_csv", pd.read_csv, 5)
    compare(
        "Long CSV, 1 week, to a recording",
        seconds(partial(ours, path)),
        "read_csv and pivot",
        seconds(lambda: pd.read_csv(path).pivot(index="time", columns=["source", "target"], values="value")),
    )
    traffic(1).iloc[:288].to_excel(path := folder / "wide.xlsx")
    race("Excel, 1 day", path, "pandas.read_excel", pd.read_excel, 2)

    path = folder / "wide.csv"
    script = f"import pandas; pandas.read_csv({str(path)!r})"
    compare(
        "`netanom inspect`, wide CSV, 8 weeks",
        seconds(lambda: netanom("inspect", path, "--topology", "abilene", "--unit", "Mbit/s")),
        "a script with pandas.read_csv",
        seconds(lambda: process(sys.executable, "-c", script)),
    )


def sndlib_file(time, row):
    nodes = "".join(
        f'   <node id="{node}">\n    <coordinates>\n     <x>-84.383300</x>\n     <y>33.750000</y>\n'
        "    </coordinates>\n   </node>\n"
        for node in ROUTING.graph
    )
    demands = "".join(
        f'  <demand id="{a}_{b}">\n   <source>{a}</source>\n   <target>{b}</target>\n'
        f"   <demandValue> {value:.6f} </demandValue>\n  </demand>\n"
        for (a, b), value in zip((flow.split(">") for flow in ROUTING.flows), row, strict=True)
        if a != b and value > 4  # As in the real series, a few demands are left out.
    )
    return (
        f'<?xml version="1.0"?>\n<network xmlns="{SNDLIB[1:-1]}" version="1.0">\n <meta>\n'
        f"  <granularity>5min</granularity>\n  <time>{time:%Y%m%d-%H%M}</time>\n  <unit>MBITPERSEC</unit>\n"
        f" </meta>\n <networkStructure>\n  <nodes>\n{nodes}  </nodes>\n </networkStructure>\n"
        f" <demands>\n{demands} </demands>\n</network>\n"
    )


def plain_loop(files):
    values = np.zeros((WEEK, len(ROUTING.flows)))
    for row, file in enumerate(files):
        for demand in ElementTree.parse(file).getroot().iter(f"{SNDLIB}demand"):
            flow = f"{demand.findtext(SNDLIB + 'source')}>{demand.findtext(SNDLIB + 'target')}"
            values[row, ROUTING.flow_index[flow]] = float(demand.findtext(SNDLIB + "demandValue"))
    return values


def from_archive(path):
    with tarfile.open(path) as archive:
        return plain_loop(archive.extractfile(entry) for entry in archive if entry.isfile())


def xml(folder):
    (series := folder / "series").mkdir()
    week = traffic(1)
    for time, row in zip(week.index, week.to_numpy(), strict=True):
        (series / f"demandMatrix-{time:%Y%m%d-%H%M}.xml").write_text(sndlib_file(time, row))
    assert np.array_equal(ours(series).values, plain_loop(sorted(series.iterdir())))
    loop = "an ElementTree loop"
    race("SNDlib XML, 1 week in a folder", series, loop, lambda path: plain_loop(sorted(path.iterdir())), 3)
    with tarfile.open(path := folder / "series.tgz", "w:gz", compresslevel=6) as archive:
        archive.add(series, "series")
    race("SNDlib XML, 1 week in a .tgz", path, loop, from_archive, 3)


def growth(folder):
    week = traffic(1)
    header, *rows = week.round(3).to_csv(index=False).splitlines(keepends=True)
    for weeks in (24, 240):
        times = pd.date_range("2004-03-01", periods=weeks * WEEK, freq="5min").astype(str).tolist()
        with (path := folder / "long-run.csv").open("w") as file:
            file.write(f"time,{header}")
            file.writelines(f"{time},{rows[at % WEEK]}" for at, time in enumerate(times))
        start = perf_counter()
        peak = netanom("inspect", path, "--topology", "abilene", "--unit", "Mbit/s")
        time, size = perf_counter() - start, path.stat().st_size / 2**20
        measure(f"`netanom inspect`, {weeks} weeks ({size:,.0f} MiB of CSV)", f"{time:.3g} s, {peak:,.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (short, tables, xml, growth):
            if part.__name__ in (sys.argv[1:] or ("short", "tables", "xml")):
                part(Path(scratch))
