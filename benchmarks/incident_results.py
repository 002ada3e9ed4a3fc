"""The table of docs/detect.md: events planted in real traffic, and the incidents of clean weeks.

The constants were chosen with --choose, on Abilene's weeks 11 to 17 and the first two of GEANT. Without it, events go
into Abilene's weeks 18 to 21 and GEANT's third. Each event has a copy of the watch to itself.
"""

import argparse
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
from harness import real_data

from netanom.api.loading import load_traffic
from netanom.experiment.watch.job import job_of
from netanom.experiment.watch.watch import Watch
from netanom.network.routing import route
from netanom.simulation.policy import Clock

SIZE = 1000.0
EVENTS = "step", "3-hour climb", "24-hour climb", "11 sources", "after a gap", "two at once", "dark node", "cut link"
DISTINCT = "two that links tell apart"


@dataclass
class Event:
    flows: np.ndarray
    """Bins x flows: the event, and the two hours after it."""
    loads: np.ndarray
    bins: int
    truths: list
    """For each incident that is due: its kind, the names that are right, and its size."""
    distinct: bool
    """Whether it is two floods that would load other links if they swapped their destinations."""


def plant(name, traffic, start, rng):
    routing, hour = traffic.routing, round(3600 / traffic.bin_seconds)
    climb = {"3-hour climb": 3, "24-hour climb": 24}.get(name, 0) * hour
    bins = climb + hour if climb else 2 * hour
    flows, nodes = traffic.flows[start : start + bins + 2 * hour].copy(), list(routing.graph)
    a, b, c, d, *others = rng.permutation(nodes)
    floods, truths = {f"{a}>{b}": SIZE}, [("flood", {f"{a}>{b}"}, SIZE)]
    distinct = False
    if name == "two at once":
        floods[f"{c}>{d}"] = SIZE
        truths.append(("flood", {f"{c}>{d}"}, SIZE))
        paths = routing.directions([routing.flow_index[f"{x}>{y}"] for x, y in ((a, b), (c, d), (a, d), (c, b))])
        distinct = not np.allclose(paths[:2].sum(axis=0), paths[2:].sum(axis=0))
    elif name == "11 sources":
        floods = {f"{source}>{b}": SIZE / 11 for source in [a, c, d, *others][:11]}
        truths = [("flood", {f"all>{b}"}, SIZE)]
    elif name == "dark node":
        before = flows[:bins] @ routing.matrix.T
        lost = before[:, [routing.link_index[link] for link in (f"*>{a}", f"{a}>*")]].sum(axis=1)
        flows[:bins, [a in flow.split(">") for flow in routing.flows]] = 0
        floods, truths = {}, [("outage", {a}, lost.mean())]
    elif name == "cut link":
        floods = {}
    for flow, size in floods.items():
        flows[:bins, routing.flow_index[flow]] += size * np.minimum(np.arange(1, bins + 1) / max(climb, 1), 1)
    if name == "after a gap":
        flows[:hour] = np.nan
    loads = flows @ routing.matrix.T
    if name == "cut link":
        bridges = set(map(frozenset, nx.bridges(routing.graph.to_undirected())))
        used = [edge for edge in routing.graph.edges if loads[:, routing.link_index[">".join(edge)]].min() > 0]
        a, b = rng.choice([edge for edge in used if frozenset(edge) not in bridges])
        moved = loads[:bins, [routing.link_index[link] for link in (f"{a}>{b}", f"{b}>{a}")]].sum(axis=1)
        loads[:bins] = flows[:bins] @ route(routing.graph, {(a, b), (b, a)}).matrix.T
        truths = [("reroute", {f"{a}>{b}", f"{b}>{a}"}, moved.mean())]
    return Event(flows, loads, bins, truths, distinct)


def try_event(watch, event, measured):
    """The incidents that were known while the event lasted, and all that it overlaps."""
    watch, start, values = watch.copy(), watch.now, event.flows if measured == "flows" else event.loads
    watch.step(values[: event.bins])
    known = {one.id for one in watch.incidents}
    watch.step(values[event.bins :])
    return known, [one for one in watch.incidents if one.end_bin >= start]


def size_of(incident):
    """Traffic that is lost or moved cannot be measured, nor its bursts known, so there the means are compared."""
    return incident.peak_mbps if incident.kind == "flood" else incident.mean_mbps


def judge(event, start, known, found, clean):
    """A row for each incident that is due. An incident is new if the clean traffic has none like it at that time."""

    def is_new(one):
        return not any(
            (other.kind, other.target) == (one.kind, one.target)
            and other.start_bin <= one.end_bin
            and one.start_bin <= other.end_bin
            for other in clean
        )

    stray = [one for one in found if is_new(one) and all(one.target not in names for _, names, _ in event.truths)]
    for kind, names, size in event.truths:
        own = [one for one in found if one.kind == kind and one.target in names and one.start_bin < start + event.bins]
        own = [one for one in own if is_new(one) or one.peak_mbps > size / 2]
        yield {
            "caught": any(one.id in known for one in own + stray),
            "right": any(one.id in known for one in own),
            "one, sized": len(own) == 1 and abs(size_of(own[0]) / size - 1) <= 0.2,
            "alone": not stray,
        }


def study(traffic, measured, history, trials, detector=None, per_day=None):
    """A row for each planted incident, and the incidents a day on the clean weeks after the first `history`."""
    rng, week = np.random.default_rng(0), round(7 * 86400 / traffic.bin_seconds)
    values = traffic.flows if measured == "flows" else traffic.loads
    job = job_of({"detector.name": detector}, per_day=per_day)
    watch = Watch(job, traffic.routing, measured, Clock(traffic.bin_seconds, traffic.times[0]))
    names = [name for name in EVENTS if (name, measured) != ("cut link", "flows")]
    starts = np.sort(rng.integers(history * week, len(values) - week // 6, trials * len(names)))
    tried = []
    for start, name in zip(starts.tolist(), rng.permutation(names * trials), strict=True):
        watch.step(values[watch.now : start])
        event = plant(name, traffic, start, rng)
        tried.append((name, event, start, *try_event(watch, event, measured)))
    watch.step(values[watch.now :])
    rows = [
        {"event": label, **row}
        for name, event, *rest in tried
        for row in judge(event, *rest, watch.incidents)
        for label in [name] + [DISTINCT] * event.distinct
    ]
    later = sum(one.start_bin >= history * week for one in watch.incidents)
    return pd.DataFrame(rows), later / (len(values) / week - history) / 7


def abilene(weeks):
    files = [real_data() / "abilene" / f"week{week}.npy" for week in weeks]
    return load_traffic(files, "abilene", unit="100B/bin", bin="5min")


def geant(weeks=3):
    folder = real_data() / "geant"
    traffic = load_traffic(folder / "three-weeks-kbps.csv.gz", folder / "topology-anonymised.xml", unit="kbit/s")
    return load_traffic(traffic.flows[: 672 * weeks], traffic.routing, unit="Mbit/s", bin="15min")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choose", action="store_true")
    parser.add_argument("--trials", type=int, default=100, help="events of each sort")
    parser.add_argument("--detector")
    parser.add_argument("--per-day", type=float)
    given = parser.parse_args()
    weeks, history = (range(11, 18), 1) if given.choose else (range(15, 22), 2)
    spans, columns = {"Abilene": (abilene(weeks), 3), "GEANT": (geant(history + 1), history)}, {}
    for name, (traffic, history) in spans.items():
        for measured in "links", "flows":
            rows, daily = study(traffic, measured, history, given.trials, given.detector, given.per_day)
            shares = rows.groupby("event")[["caught", "right", "one, sized", "alone"]].mean()
            shares = shares.reindex([event for event in (*EVENTS, DISTINCT) if event in shares.index])
            shares.loc["mean"] = shares.drop(DISTINCT).mean()
            cells = shares.apply(lambda row: " / ".join(f"{100 * share:.0f}" for share in row), axis=1)
            columns[f"{name}, {measured}"] = {**cells, "clean weeks, incidents a day": f"{daily:.1f}"}
    print("Percent caught while it lasts / with the right kind and target / as one incident sized within 20%")
    print("/ with no other incident that the clean traffic lacks")
    print(pd.DataFrame(columns).to_string(na_rep=""))


if __name__ == "__main__":
    main()
