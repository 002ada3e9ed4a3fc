"""The accuracy tables of docs/detectors.md, on the ten pairs of Abilene's week11 to week21 unless they say otherwise.

Name the tables that you want; by default all are printed, which takes some minutes.
"""

import argparse

import numpy as np
import pandas as pd
from harness import real_data

import netanom
from netanom.detectors import DETECTORS
from netanom.experiment.scenario.sweep import with_values
from netanom.network.topology import NetworkOptions, load_routing

FIXED = ["constant", "random", "burst", "half-normal", "add-if-bigger", "add-more-if-bigger"]
SIZE, QUARTER = 213.33, 53.33
RATES = ["fnr", "fpr", "auc"]
PERIODS = {"week11-21": range(1, 11), "week11-16": range(1, 6), "week17-21": range(7, 11)}
"""The pairs of each period, by the `week` column."""

ROUTING = load_routing(NetworkOptions(topology="abilene"))


def files(weeks=range(11, 22)):
    return [real_data() / "abilene" / f"week{week}.npy" for week in weeks]


def run(overrides, base=None):
    scenario = base or {
        "traffic": {"files": files(), "unit": "100B/bin", "bin": "5min"},
        "detector": {"name": list(DETECTORS)},
        "anomaly": {"size": SIZE, "normal_below": SIZE / 2},
    }
    summary = netanom.run(with_values(scenario, overrides), jobs=ARGUMENTS.jobs).summary
    chaff = "`" + summary["scheme"] + "` " + summary["volume"].map("{:.0%}".format)
    return summary.assign(chaff=chaff.where(summary["volume"] > 0, "none"), detector="`" + summary["detector"] + "`")


def show(title, table):
    cells = table.reset_index().map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else str(cell))
    rows = [cells.columns, ["---"] * cells.shape[1], *cells.to_numpy()]
    print(f"\n{title}\n", *("| " + " | ".join(row) + " |" for row in rows), sep="\n", flush=True)


def means(summary, by, columns):
    return summary.groupby(by, sort=False)[columns].mean()


def with_small_spike(summary, by, columns):
    large, small = (summary[summary["size_mbps"] == size] for size in (SIZE, QUARTER))
    return means(large, by, columns).assign(**{"auc, quarter size": means(small, by, "auc")})


def together(table):
    return table.apply(lambda row: " / ".join(f"{value:.3f}" for value in row), axis=1)


def chaff():
    """flow-match under every scheme."""
    keys = {"detector.name": "flow-match", "anomaly.size": [SIZE, QUARTER]}
    fixed = run(keys | {"attack.scheme": [*FIXED, "global"], "attack.volume": [0, 0.18, 0.5]})
    adaptive = run(keys | {"attack.scheme": "adaptive", "attack.volume": [0.18, 0.5], "attack.flows": 24})
    summary = pd.concat([fixed, adaptive]).sort_values("volume", kind="stable")
    columns = {
        period: together(with_small_spike(summary[summary["week"].isin(weeks)], "chaff", RATES))
        for period, weeks in PERIODS.items()
    }
    show("flow-match, all flows (adaptive: 24): fnr / fpr / auc / auc at a quarter of the size", pd.DataFrame(columns))


def compared(title, overrides):
    keys = {"attack.scheme": ["random", "add-more-if-bigger"], "attack.volume": [0, 0.18], "attack.flows": 24}
    summary = run(keys | {"anomaly.size": [SIZE, QUARTER]} | overrides)
    if overrides.get("attack.during_test"):
        summary = summary[summary["volume"] > 0]
    summary = summary.sort_values(["volume", "chaff"], kind="stable")
    show(f"{title}, 24 flows", with_small_spike(summary, ["chaff", "detector"], ["fnr", "fpr", "alarm_rate", "auc"]))


def detectors():
    compared("Every detector", {})


def during():
    schemes = ["random", "burst", "add-more-if-bigger"]
    compared("Chaff goes on in the test week", {"attack.during_test": True, "attack.scheme": schemes})


def backbone():
    """The routing matrix loses its ingress and egress rows; the flows still decide which bins are normal."""
    matrix = pd.DataFrame(ROUTING.matrix.toarray(), ROUTING.links, ROUTING.flows)
    links = matrix[~matrix.index.str.contains("*", regex=False)]
    compared("Backbone links alone", {"network.routing": links, "network.topology": "abilene"})


def ramp():
    summary = run({"attack.volume": 0, "anomaly.shape": "ramp", "anomaly.duration": "1h"})
    parts = {period: summary[summary["week"].isin(weeks)] for period, weeks in PERIODS.items()}
    columns = {
        period: together(means(part, "detector", ["fnr", "stretch_alarm_rate"])) for period, part in parts.items()
    }
    show(
        "A ramp of one hour, all flows: fnr / share of the hours without one that hold an alarm", pd.DataFrame(columns)
    )


def frog():
    scenario = {"attack": {"growth": 1.05, "weeks": 8, "flows": 24}, "detector": {"name": list(DETECTORS)}}
    summary = run({"anomaly.size": SIZE}, scenario).query("week % 2 == 0")
    table = together(means(summary, ["detector", "week"], ["fnr", "alarm_rate"])).unstack(sort=False)
    show("Boiling Frog at 1.05, bundled synthetic traffic, 24 flows: fnr / alarm_rate", table.add_prefix("week "))


def geant():
    scenario = {
        "network": {"topology": real_data() / "geant" / "topology-anonymised.xml"},
        "traffic": {"files": real_data() / "geant" / "three-weeks-kbps.csv.gz", "unit": "kbit/s"},
        "detector": {"name": list(DETECTORS)},
    }
    summary = run({"attack.volume": 0}, scenario)
    show("GEANT, no chaff, all flows", means(summary, "detector", ["fnr", "fpr", "alarm_rate", "auc"]))


def naming():
    """200 spikes on random flows and bins of each test week, through `detect`."""
    rows = []
    for week in range(11, 21):
        clean = np.concatenate([np.load(file) for file in files([week, week + 1])]) * (800 / 300 / 1e6)
        rng, spiked = np.random.default_rng(week), clean.copy()
        bins, flows = 2016 + rng.permutation(2016)[:200], rng.integers(0, 144, 200)
        spiked[bins, flows] += SIZE
        spikes = pd.DataFrame({"bin": bins, "target": np.array(ROUTING.flows)[flows]})
        for name in DETECTORS:
            plain, found = (
                netanom.detect(values, "abilene", unit="Mbit/s", bin="5min", detector=name)
                for values in (clean, spiked)
            )
            caught = found.alarms.merge(spikes)
            rows.append(
                {
                    "detector": f"`{name}`",
                    "caught": len(caught) / len(spikes),
                    "right flow": (caught["flow"] == caught["target"]).mean(),
                    "median size error": (caught["size_mbps"] / SIZE - 1).abs().median(),
                    "floor, Mbit/s": plain.floor_mbps,
                }
            )
    table = pd.DataFrame(rows).groupby("detector", sort=False).mean()
    show("detect, with 200 spikes in each test week", table.round({"floor, Mbit/s": 0}).astype({"floor, Mbit/s": int}))


TABLES = {table.__name__: table for table in (chaff, detectors, during, backbone, ramp, frog, geant, naming)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--jobs", type=int)
    ARGUMENTS = parser.parse_args()
    if unknown := set(ARGUMENTS.tables) - set(TABLES):
        parser.error(f"no table is called {min(unknown)}")
    for name in ARGUMENTS.tables or TABLES:
        TABLES[name]()
