"""The tables of docs/detect.md: how often `detect` is right on real traffic, with its default settings.

The constants were chosen with --choose, which runs on the tuning part of each data set. Without it, the rest is judged.

| Data | Tuning | Judged |
|---|---|---|
| Abilene | weeks 12 to 15 | weeks 16 to 21 |
| GEANT, seven weeks of 2005 | weeks 2 and 3 | weeks 4 to 7 |
| WSD | every other series, from the first | the other seven |
| Microsoft | series 01 and 03 | 02, 04 and 05 |
"""

import argparse
from dataclasses import dataclass
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
from harness import real_data

import netanom
from netanom.detectors.flow_guard import FlowGuard
from netanom.experiment.network.schema import Retraining
from netanom.incidents.analysis import Settings, analyse
from netanom.incidents.measurements import Calendar, Measurements
from netanom.ingest.grid import TimeGrid
from netanom.network.routing import route

FLOOD_MBPS = 1000.0
EVENTS = "step", "3-hour climb", "24-hour climb", "11 sources", "after a gap", "two at once", "dark node", "cut link"
EVENTS_PER_WEEK = 4
"""So many are planted far apart in one copy of a week. The models of that week have learnt none of them."""


def abilene(choose):
    """The traffic, and the number of its first weeks that are only learnt from."""
    last_week = 15 if choose else 21
    files = [real_data() / "abilene" / f"week{week}.npy" for week in range(11, last_week + 1)]
    return netanom.load_traffic(files, "abilene", unit="100B/bin", bin="5min"), 1 if choose else 5


def geant(choose):
    folder = real_data() / "geant"
    flows = pd.read_parquet(folder / "seven-weeks-kbps.parquet")
    if choose:
        flows = flows[: flows.index[0] + pd.Timedelta(weeks=3)]
    return netanom.load_traffic(flows, folder / "topology-anonymised.xml", unit="kbit/s"), 1 if choose else 3


# Abilene's own rises


def real_rises(traffic, least_mbps, first_bin):
    """Each stretch in which a flow is so far over its median, joined across gaps of up to half an hour."""
    rises = []
    over = traffic.flows - np.nanmedian(traffic.flows, axis=0) > least_mbps
    for flow, column in zip(traffic.routing.flows, over.T, strict=True):
        bins = np.flatnonzero(column)
        for run in np.split(bins, np.flatnonzero(np.diff(bins) > 7) + 1):
            if len(run) and run[0] >= first_bin:
                rises.append((flow, run[0], run[-1]))
    return rises


def staggered_polls(traffic):
    """The links' byte counters as a long table, with each router polled at its own offset within the five minutes."""
    offsets = dict(zip(traffic.routing.nodes, np.random.default_rng(0).uniform(0, 300, 12).round(), strict=True))
    edges = 300.0 * np.arange(len(traffic.loads) + 1)
    tables = []
    for link, ends, loads in zip(traffic.routing.links, traffic.routing.link_ends, traffic.loads.T, strict=True):
        times = edges[:-1] + offsets.get(ends.source, offsets.get(ends.destination))
        totals = np.r_[0, np.cumsum(np.nan_to_num(loads) * 300e6 / 8)]
        octets = 10**13 + np.interp(times, edges, totals).astype(np.int64)
        stamps = pd.Timestamp("2024-01-06") + pd.to_timedelta(times, unit="s")
        tables.append(pd.DataFrame({"time": stamps, "link": link, "octets": octets}))
    return pd.concat(tables)


def rises_table(choose):
    traffic, history = abilene(choose)
    first_bin = 2016 * history
    days = (len(traffic.loads) - first_bin) / 288
    aligned = netanom.detect(traffic.loads, "abilene", unit="Mbit/s", bin="5min")
    staggered = netanom.detect(staggered_polls(traffic), "abilene", unit="B", overrides={"traffic.counters": True})
    rows = []
    for polls, found, least_mbps in ("aligned", aligned, 1000), ("staggered", staggered, 2000):
        incidents = found.incidents
        if polls == "staggered":  # Its first bin is the first that the polls cover.
            shift = (found.scores["time"].iloc[0] - pd.Timestamp("2024-01-06")) // pd.Timedelta("5min")
            incidents = incidents.assign(start_bin=incidents["start_bin"] + shift, end_bin=incidents["end_bin"] + shift)
        floods = incidents[incidents["kind"] == "flood"]
        rises = real_rises(traffic, least_mbps, first_bin)
        caught = 0
        named = 0
        for flow, start, end in rises:
            overlapping = floods[(floods["start_bin"] <= end) & (floods["end_bin"] >= start)]
            caught += len(overlapping) > 0
            named += flow in set(overlapping["target"])
        daily = (incidents["start_bin"] >= first_bin).sum() / days
        rows.append((polls, least_mbps, len(rises), caught, named, round(daily, 1)))
    return pd.DataFrame(rows, columns=["polls", "over Mbit/s", "rises", "caught", "named", "incidents a day"])


# Series with labelled windows


def labelled_table(choose):
    rows = []
    for name, unit, margin in ("wsd", "Mbit/s", "10min"), ("ms-ingress", "B/s", "10min"), ("nab", "B/bin", "0min"):
        folder = real_data() / "labelled" / name
        windows = pd.read_csv(folder / "windows.csv", parse_dates=["start", "end"])
        files = sorted(folder.glob("*.csv.gz"))
        tuning = {"wsd": files[::2], "ms-ingress": files[:3:2], "nab": []}[name]
        for file in files:
            if choose and file not in tuning:
                continue
            found = netanom.detect(file, unit=unit)
            incidents = found.incidents[found.incidents["kind"] != "no-data"]
            own = windows[windows["series"] == file.name.removesuffix(".csv.gz")]
            starts = (own["start"] - pd.Timedelta(margin)).to_numpy()[:, None]
            ends = (own["end"] + pd.Timedelta(margin)).to_numpy()[:, None]
            overlaps = (incidents["start"].to_numpy() <= ends) & (incidents["end"].to_numpy() >= starts)
            row = {"set": name, "part": "tuning" if file in tuning else "judged", "windows": len(own)}
            row["caught"] = overlaps.any(axis=1).sum()
            row["other incidents"] = (~overlaps.any(axis=0)).sum()
            row["no-data"] = len(found.incidents) - len(incidents)
            row["days"] = len(found.scores) * found.bin_seconds / 86400
            rows.append(row)
    table = pd.DataFrame(rows).groupby(["set", "part"], sort=False).sum()
    return table.assign(**{"others a day": table["other incidents"] / table.pop("days")}).round(2).reset_index()


# Planted events


@dataclass
class Truth:
    """An incident that is due."""

    event: str
    start: int
    stop: int
    kind: str
    names: set
    mbps: float


def plant(event, start, flows, loads, traffic, rng):
    """Put an event into the flows and the link loads, and return the incidents that are due."""
    routing = traffic.routing
    hour = round(3600 / traffic.bin_seconds)
    climb = {"3-hour climb": 3, "24-hour climb": 24}.get(event, 0) * hour
    stop = start + (climb + hour if climb else 2 * hour)
    own = flows[start:stop]
    before = loads[start:stop].copy()

    def load_of(*links):
        return np.nanmean(before[:, [routing.link_index[link] for link in links]].sum(axis=1))

    a, b, c, d, *others = rng.permutation(list(routing.graph))
    floods = {f"{a}>{b}": FLOOD_MBPS}
    due = [("flood", {f"{a}>{b}"}, FLOOD_MBPS)]
    if event == "two at once":
        floods[f"{c}>{d}"] = FLOOD_MBPS
        due.append(("flood", {f"{c}>{d}"}, FLOOD_MBPS))
    elif event == "11 sources":
        floods = {f"{source}>{b}": FLOOD_MBPS / 11 for source in [a, c, d, *others][:11]}
        due = [("flood", {f"all>{b}"}, FLOOD_MBPS)]
    elif event == "dark node":
        floods = {}
        own[:, [a in ends for ends in routing.flow_ends]] *= 0
        due = [("outage", {a}, load_of(f"*>{a}", f"{a}>*"))]
    elif event == "cut link":
        floods = {}
        bridges = set(map(frozenset, nx.bridges(routing.graph.to_undirected())))
        used = [edge for edge in routing.graph.edges if np.nanmin(before[:, routing.link_index[">".join(edge)]]) > 0]
        a, b = rng.choice([edge for edge in used if frozenset(edge) not in bridges])
        due = [("reroute", {f"{a}>{b}", f"{b}>{a}"}, load_of(f"{a}>{b}", f"{b}>{a}"))]
        routing = route(routing.graph, {(a, b), (b, a)})

    shape = np.minimum(np.arange(1, len(own) + 1) / max(climb, 1), 1)
    for flow, mbps in floods.items():
        own[:, routing.flow_index[flow]] += mbps * shape
    if event == "after a gap":
        own[:hour] = np.nan
    loads[start:stop] = own @ routing.matrix.T
    return [Truth(event, start, stop, *one) for one in due]


def incidents_of_week(values, measured, traffic, first_bin):
    """What `detect` finds from this bin on. The weeks before it are only learnt from, which saves time."""
    routing = traffic.routing
    names = routing.flows if measured == "flows" else routing.links
    calendar = Calendar(TimeGrid(0, traffic.bin_seconds))
    measurements = Measurements(values, names, np.full(len(names), np.nan), measured, calendar)
    policy = Retraining().policy(FlowGuard(), traffic.bin_seconds)
    settings = Settings(policy, policy, routing)
    incidents = analyse(measurements, settings, first_bin, 0, lambda done, total: None).incidents
    return [incident for incident in incidents if incident.kind != "no-data"]


def judge(truth, truths, found, clean):
    """How one incident that is due was reported. An incident is new if the clean traffic has none like it."""
    during = [one for one in found if one.start_bin < truth.stop and one.end_bin >= truth.start]

    def is_new(one):
        return not any(
            (other.kind, other.target) == (one.kind, one.target) and one.gap_to(other) < 0 for other in clean
        )

    own = [one for one in during if one.kind == truth.kind and one.target in truth.names]
    own = [one for one in own if is_new(one) or one.peak_mbps > truth.mbps / 2]
    stray = [one for one in during if is_new(one) and not any(one.target in other.names for other in truths)]
    # Traffic that is lost or moved cannot be measured, nor its bursts known, so there the means are compared.
    sizes = [one.peak_mbps if one.kind == "flood" else one.mean_mbps for one in own]
    return {
        "event": truth.event,
        "caught": bool(own or stray),
        "named": bool(own),
        "sized": len(own) == 1 and abs(sizes[0] / truth.mbps - 1) <= 0.2,
        "alone": not stray,
    }


def planted_rows(traffic, history, measured, trials):
    """A row for each planted incident, and the incidents a day in the clean weeks."""
    rng = np.random.default_rng(0)
    week = round(7 * 86400 / traffic.bin_seconds)
    values = traffic.flows if measured == "flows" else traffic.loads
    clean = incidents_of_week(values, measured, traffic, history * week)

    # A change that lasts for weeks is named by the bins at hand, so a planted week is compared with that week alone.
    @cache
    def clean_week(first_bin):
        return incidents_of_week(values[: first_bin + week], measured, traffic, first_bin)

    events = [event for event in EVENTS if (event, measured) != ("cut link", "flows")]
    events = rng.permutation(events * trials)
    rows = []
    for first in range(0, len(events), EVENTS_PER_WEEK):
        first_bin = week * int(rng.integers(history, round(len(traffic.flows) / week)))
        flows = traffic.flows[: first_bin + week].copy()
        loads = traffic.loads[: first_bin + week].copy()
        room = (len(flows) - first_bin) // EVENTS_PER_WEEK
        truths = []
        for place, event in enumerate(events[first : first + EVENTS_PER_WEEK]):
            starts = first_bin + place * room + np.arange(room - week // 6)
            # The traffic has gaps of its own, in which nothing could be seen.
            starts = [start for start in starts if not np.isnan(loads[start : start + week // 84, 0]).any()]
            if starts:
                truths += plant(event, rng.choice(starts), flows, loads, traffic, rng)
        found = incidents_of_week(flows if measured == "flows" else loads, measured, traffic, first_bin)
        rows += [judge(truth, truths, found, clean_week(first_bin)) for truth in truths]
    return pd.DataFrame(rows), len(clean) / (len(traffic.flows) / week - history) / 7


def planted_table(choose, trials):
    columns = {}
    for name, (traffic, history) in {"Abilene": abilene(choose), "GEANT": geant(choose)}.items():
        for measured in "links", "flows":
            rows, daily = planted_rows(traffic, history, measured, trials)
            shares = rows.groupby("event").mean().reindex(EVENTS).dropna()
            shares.loc["all kinds"] = shares.mean()
            cells = shares.apply(lambda row: " / ".join(f"{100 * share:.0f}" for share in row), axis=1)
            columns[f"{name}, {measured}"] = {**cells, "clean weeks, incidents a day": f"{daily:.1f}"}
    return pd.DataFrame(columns).reset_index(names="caught / named / sized / alone, in percent")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["rises", "labelled", "planted"])
    parser.add_argument("--choose", action="store_true", help="use the tuning part of the data")
    parser.add_argument("--trials", type=int, default=40, help="planted events of each sort")
    given = parser.parse_args()
    makers = {
        "rises": lambda: rises_table(given.choose),
        "labelled": lambda: labelled_table(given.choose),
        "planted": lambda: planted_table(given.choose, given.trials),
    }
    for name in given.tables:
        print(makers[name]().to_string(index=False, na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
