"""The tables of docs/assess.md and docs/detectors.md. No constant was chosen on the weeks that they test.

Name the tables that you want. All take some minutes; `--full` adds adaptive and the slow detectors.
"""

import argparse

import numpy as np
import pandas as pd
from harness import real_data
from netanom.experiment.assess.protocol import quick_detectors

import netanom
from netanom.api.assess import DEFAULT_DETECTORS
from netanom.detectors.batch import scorer_for
from netanom.detectors.flow_guard import FlowGuard
from netanom.detectors.links.daily_profile import DailyProfile
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import find_targets

TESTED = range(18, 22)
ABILENE = {"unit": "100B/bin", "bin": "5min"}


def files(first, last):
    return [real_data() / "abilene" / f"week{week}.npy" for week in range(first, last + 1)]


def show(title, table):
    cells = table.reset_index().map(lambda cell: f"{cell:,.0f}" if isinstance(cell, float) else str(cell))
    rows = [map(str, cells.columns), ["---"] * cells.shape[1], *cells.to_numpy()]
    print(f"\n{title}\n", *("| " + " | ".join(row) + " |" for row in rows), sep="\n", flush=True)


def geometric(values):
    return np.exp(np.log(np.maximum(values, 0.2)).mean())


def ranking():
    """`assess` on every span of weeks that ends in a tested one. Each target counts with its worst attack."""
    parts = []
    for first, last, spans in (12, 21, 4), (16, 21, 2):
        keys = {"attack.flows": ARGUMENTS.targets, "repeats": spans}
        settings = {"overrides": keys, "full": ARGUMENTS.full, "jobs": ARGUMENTS.jobs, **ABILENE}
        cells = netanom.assess(ARGUMENTS.detectors, files(first, last), **settings).targets
        parts.append(cells.assign(week=first + cells["span"] + 3 + cells["weeks"]))
    cells = pd.concat(parts).query("week in @TESTED")
    cells = pd.concat([cells, cells.query("attack == 'no chaff' and weeks == 1").assign(weeks=0)])
    rates = cells.groupby(["detector", "weeks", "week", "target"])[["unnoticed_mbps", "guaranteed_mbps"]].max()
    by_week = rates["unnoticed_mbps"].groupby(["detector", "weeks", "week"]).agg(geometric)
    table = by_week.groupby(["detector", "weeks"]).agg(geometric).unstack()
    table["weakest target, 1"] = rates["unnoticed_mbps"].xs(1, level="weeks").groupby("detector").max()
    show("Abilene, weeks 18 to 21: unnoticed Mbit/s by poisoned weeks", table.sort_values(1))
    show("The same by test week", by_week.unstack())
    guard = rates.loc["flow-guard", 1].groupby("week").agg(geometric).T
    show("flow-guard after one poisoned week", guard.assign(all=guard.apply(geometric, axis=1)))


def geant():
    """Three measured weeks allow two for training: none, the second or both poisoned."""
    folder, columns = real_data() / "geant", {}
    base = {
        "network": {"topology": folder / "topology-anonymised.xml"},
        "traffic": {"files": folder / "three-weeks-kbps.csv.gz", "unit": "kbit/s"},
        "detector": {"name": ARGUMENTS.detectors or list(DEFAULT_DETECTORS)},
        "retraining": {"window": "21d"},
        "evaluation": {"alarm_rate": 0.05},
        "anomaly": {"shape": "creep"},
    }
    for weeks in 1, 2:
        attack = {"flows": 2 * ARGUMENTS.targets, "clean_weeks": 2 - weeks, "weeks": weeks}
        schemes = {"scheme": "add-more-if-bigger"}, {"scheme": "random", "duty": [0.02, 0.1, 0.55]}
        runs = [netanom.run(base | {"attack": attack | scheme}, jobs=ARGUMENTS.jobs).flows for scheme in schemes]
        cells = pd.concat(runs).query("week == @weeks")
        worst = cells.groupby(["detector", "flow"])[["baseline_unnoticed_mbps", "unnoticed_mbps"]].max()
        columns[0], columns[weeks] = (worst[name].groupby("detector").agg(geometric) for name in worst)
    show("GEANT, week 3, loud chaff: unnoticed Mbit/s by poisoned weeks of two", pd.DataFrame(columns).sort_values(1))


def campaign():
    """A longer campaign than `assess` runs, which ends before each tested week."""
    rows = []
    for week in TESTED:
        base = {
            "traffic": {"files": files(week - 7, week), **ABILENE},
            "detector": {"name": ["flow-guard", "daily-profile"]},
            "retraining": {"window": "21d"},
            "evaluation": {"alarm_rate": 0.05},
            "anomaly": {"shape": "creep"},
        }
        attack = {"flows": ARGUMENTS.targets, "clean_weeks": 1, "weeks": 6}
        for scheme in {"scheme": "add-more-if-bigger"}, {"scheme": "random", "duty": [0.02, 0.1, 0.55]}:
            cells = netanom.run(base | {"attack": attack | scheme}, jobs=ARGUMENTS.jobs).flows
            rows.append(cells.query("week == 6").assign(week=week))
    worst = pd.concat(rows).groupby(["detector", "week", "flow"])[["baseline_unnoticed_mbps", "unnoticed_mbps"]].max()
    show("Abilene, weeks 18 to 21, after six weeks of loud chaff", worst.groupby("detector").agg(geometric))


def spike():
    """The paper's one-bin spike on all flows, at each detector's own threshold."""
    rows = {}
    for label, clean, volume in ("three clean", 2, 0), ("two clean, one poisoned", 2, 0.18), ("one poisoned", 0, 0.18):
        scenario = {
            "attack": {"clean_weeks": clean, "weeks": 1, "volume": volume},
            "detector": {"name": ["flow-guard", "flow-match"]},
            "anomaly": {"size": 213.33},
        }
        traffic = [{"traffic": {"files": files(week - clean - 1, week), **ABILENE}} for week in TESTED]
        cells = pd.concat(netanom.run(scenario | one, jobs=ARGUMENTS.jobs).flows for one in traffic).query("week == 1")
        for name, own in cells.groupby("detector"):
            missed = own.groupby("flow")["fnr"].mean()
            text = f"{missed.mean():.3f} / {own['fpr'].mean():.3f} / {missed.max():.2f} ({missed.idxmax()})"
            rows.setdefault(label, {})[name] = text
    show("A spike of 213 Mbit/s, by training weeks: fnr / fpr / the weakest flow's fnr", pd.DataFrame(rows).T)


def attacks():
    """Attacks that `assess` does not try, after three clean weeks and three with this chaff."""
    traffic = netanom.load_traffic(files(12, 21), "abilene", **ABILENE)
    routing, times, rng = traffic.routing, traffic.times[:2016], np.random.default_rng(0)
    weeks, paths = traffic.loads.reshape(10, 2016, -1), routing.matrix.toarray().T
    means = traffic.flows.mean(axis=0)
    backbone = np.array(["*" not in link for link in routing.links])

    def chaff(direction, duty, volume=0.18):
        """Random pulses of the volume that a flow with this path would get."""
        mean = volume * (weeks.mean(axis=(0, 1)) @ direction) / direction.sum()
        return np.multiply.outer((rng.random((3, 2016)) < duty) * mean / duty, direction)

    def unnoticed(week, direction, poison, decoy):
        training, rates = weeks[week - 15 : week - 12] + poison, []
        test = TargetBatch.of(weeks[week - 12] + decoy, routing, direction[None], times=times)
        fitted = [FlowGuard().fit(part, routing, times) for part in (*weeks[week - 18 : week - 15], *training)]
        guard = FlowGuard().combine([new.replacing(old) for old, new in zip(fitted, fitted[3:], strict=False)], 1)
        for model in guard, DailyProfile().fit(np.concatenate(training), routing, np.tile(times, 3)):
            scorer = scorer_for([model], test)
            scorer.thresholds = np.quantile(scorer.scores(), 0.95, axis=1)
            counted = scorer.scores() <= scorer.thresholds
            rates.append(np.nan_to_num(scorer.largest_unflagged(5000.0 * counted))[counted].mean())
        return rates

    rows = []
    for week in TESTED:
        for flow in rng.choice(np.flatnonzero(paths[:, backbone].any(axis=1)), ARGUMENTS.targets, replace=False):
            path = paths[flow]
            link = rng.choice(np.flatnonzero(path * backbone))
            sharing = rng.permutation([other for other in np.flatnonzero(paths[:, link]) if other != flow] or [flow])
            decoy = paths[rng.choice(np.flatnonzero(paths @ path == 0))]
            senders = sorted(find_targets("all>" + routing.flows[flow].split(">")[1], routing)[0].flows, key=means.item)
            cases = {
                "One flow, no chaff": (path, 0, 0),
                "Two flows that share a link, no chaff": ((path + paths[sharing[0]]) / 2, 0, 0),
                "All flows over one link, no chaff": (paths[paths[:, link] > 0].mean(axis=0), 0, 0),
                "All onto one node, no chaff": (paths[senders].mean(axis=0), 0, 0),
                "The same but for its quietest source": (paths[senders[1:]].mean(axis=0), 0, 0),
                "Chaff in pulses": (path, chaff(path, 0.1), 0),
                "Half constant, half in pulses": (path, chaff(path, 1, 0.09) + chaff(path, 0.05, 0.09), 0),
                "Pulses of 50%": (path, chaff(path, 0.1, 0.5), 0),
                "Pulses on four flows that share a link": (
                    path,
                    sum(chaff(paths[f], 0.1, 0.045) for f in sharing[:4]),
                    0,
                ),
                "Constant chaff of 100% elsewhere, which stops": (path, chaff(decoy, 1, 1), 0),
                "Pulses elsewhere, in the test week alone": (path, 0, chaff(decoy, 0.06)[0]),
            }
            rows += [(name, *unnoticed(week, *case)) for name, case in cases.items()]
    table = pd.DataFrame(rows, columns=["attack", "flow-guard", "daily-profile"])
    show("Abilene, weeks 18 to 21: unnoticed Mbit/s in all", table.groupby("attack", sort=False).agg(geometric))


TABLES = {table.__name__: table for table in (ranking, geant, campaign, spike, attacks)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--targets", type=int, default=8)
    parser.add_argument("--detectors", nargs="+")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--jobs", type=int)
    ARGUMENTS = parser.parse_args()
    if unknown := set(ARGUMENTS.tables) - set(TABLES):
        parser.error(f"no table is called {min(unknown)}")
    for name in ARGUMENTS.tables or TABLES:
        TABLES[name]()
