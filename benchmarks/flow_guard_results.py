"""The tables of docs/detectors.md: `flow-guard` against its peers, on later weeks than its constants come from.

Name the tables that you want; by default all are printed.
"""

import argparse
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import real_data
from scipy.stats import gmean

import netanom
from netanom.detectors.batch import fit_targets, scorer_for
from netanom.detectors.multi_test import share_alarm_rate
from netanom.detectors.target_batch import TargetBatch
from netanom.experiment.assess.targets import sample_targets
from netanom.network.targets import directions

VOLUME = 0.18
ALARM_RATE = 0.05
LARGEST_FLOOD = 5000.0
DUTIES = (0.02, 0.1, 0.55)
PEERS = ["daily-profile", "link-limit", "holt-winters", "ewma", "pca"]


class Case(NamedTuple):
    """A test week, and all the weeks before it."""

    network: str
    topology: object
    bin_seconds: float
    flows: np.ndarray
    """Weeks x bins x flows in Mbit/s. The last week is the test week."""

    def last_weeks(self, count):
        """Bins x flows. Where the trace has too few weeks, its first ones are repeated in reverse order."""
        padded = np.pad(self.flows, [(max(count - len(self.flows), 0), 0), (0, 0), (0, 0)], mode="symmetric")
        return np.concatenate(padded[-count:])


@cache
def held_out_cases():
    """Abilene's weeks 18 to 21, the last two of GEANT's seven weeks, and the last of its three later ones."""
    files = [real_data() / "abilene" / f"week{week}.npy" for week in range(11, 22)]
    abilene = netanom.load_traffic(files, "abilene", unit="100B/bin", bin="5min").flows.reshape(11, 2016, -1)
    cases = [Case("Abilene", "abilene", 300, abilene[:weeks]) for weeks in (8, 9, 10, 11)]

    topology = real_data() / "geant" / "topology-anonymised.xml"
    for name, weeks_up_to_test in ("seven-weeks-kbps.parquet", (6, 7)), ("three-weeks-kbps.csv.gz", (3,)):
        flows = netanom.load_traffic(real_data() / "geant" / name, topology, unit="kbit/s").flows
        # The seven weeks lack their first two bins.
        flows = np.pad(flows, [(-len(flows) % 672, 0), (0, 0)], constant_values=np.nan)
        flows = flows.reshape(-1, 672, flows.shape[1])
        cases += [Case("GEANT", topology, 900, flows[:weeks]) for weeks in weeks_up_to_test]
    return cases


def show(title, table):
    cells = table.reset_index().map(lambda cell: f"{cell:,.4g}" if isinstance(cell, float) else str(cell))
    rows = [map(str, cells.columns), ["---"] * cells.shape[1], *cells.to_numpy()]
    print(f"\n{title}\n", *("| " + " | ".join(row) + " |" for row in rows), sep="\n", flush=True)


def assessed(detectors, campaigns, keys=None, targets=None):
    """`netanom assess` on every case: the rate for each detector, campaign and test week."""
    training_weeks = max(7, max(campaigns) + 1)
    overrides = {"attack.weeks": campaigns, "attack.flows": targets or ARGUMENTS.targets, **(keys or {})}
    tables = []
    for number, case in enumerate(held_out_cases()):
        traffic = {"traffic": case.last_weeks(training_weeks + 1), "unit": "Mbit/s", "bin": f"{case.bin_seconds}s"}
        overrides["seed"] = number
        result = netanom.assess(detectors, topology=case.topology, **traffic, overrides=overrides, jobs=ARGUMENTS.jobs)
        tables.append(result.ranking.assign(network=case.network, case=number))
    return pd.concat(tables)


def by_campaign(table, rows="detector"):
    return table.pivot_table("unnoticed_mbps", rows, "weeks", aggfunc=gmean).round()


def ranking():
    """Each detector with its default window."""
    table = pd.concat([assessed(["flow-guard", "daily-profile"], [1, 3, 6, 12]), assessed(PEERS[1:], [1, 3, 6])])
    show("Unnoticed Mbit/s at a 5% alarm rate, by poisoned weeks", by_campaign(table))
    best = table[table["detector"].isin(["flow-guard", *PEERS[:3]])]
    show("The same by network", by_campaign(best, ["network", "detector"]))
    show("The same by test week", by_campaign(best, ["case", "detector"]))


def synthetic():
    """Drifting synthetic weeks, which served no choice at all."""
    overrides = {"attack.flows": ARGUMENTS.targets}
    result = netanom.assess(["flow-guard", *PEERS[:3]], overrides=overrides, jobs=ARGUMENTS.jobs)
    show("Synthetic Abilene weeks", by_campaign(result.ranking))


def long_windows():
    """The best peers, given the six weeks that flow-guard has."""
    table = assessed(PEERS[:3], [1, 3, 6], {"retraining.window": "42d"})
    show("Peers with a window of 42 days", by_campaign(table))


def low_alarm_rate():
    table = assessed(["flow-guard", *PEERS[:3]], [1, 3, 6], {"evaluation.alarm_rate": 0.01})
    show("Unnoticed Mbit/s at a 1% alarm rate", by_campaign(table))


def adaptive():
    """The searching attacker is slow, so it gets few targets."""
    for label, searching in ("The fixed schemes", False), ("With adaptive", True):
        table = assessed(["flow-guard"], [1, 3, 6], {"attack.adaptive": searching}, targets=2)
        show(f"{label}, on two targets a week", by_campaign(table))


def committee():
    table = assessed(["flow-guard"], [1], {"retraining.window": "21d", "retraining.committee": 3}).query("weeks == 1")
    rates = table.groupby("detector")[["baseline_unnoticed_mbps", "unnoticed_mbps", "guaranteed_mbps"]]
    show("A committee of three after one poisoned week", rates.agg(gmean).round())


class Bench:
    """Six training weeks and the test week of a case, for the attacks that `assess` does not try."""

    def __init__(self, case, seed):
        self.traffic = netanom.load_traffic(
            case.last_weeks(7), case.topology, unit="Mbit/s", bin=f"{case.bin_seconds}s"
        )
        self.week = case.flows.shape[1]
        self.rng = np.random.default_rng(seed)
        routing = self.traffic.routing
        levels = np.nanmedian(self.traffic.loads, axis=0)
        targets, _ = sample_targets(routing, levels, ARGUMENTS.targets, seed)
        self.directions = directions(targets, routing)
        self.clean = TargetBatch.of(self.traffic.loads, routing, self.directions, times=self.traffic.times)
        self.test_week = self.clean.last(self.week)
        self.budgets = VOLUME * (self.directions @ levels) / self.directions.sum(axis=1)

    def chaff(self, pattern, weeks=6):
        """Targets x training bins: a pattern over those bins, in the last weeks, scaled to each target's budget."""
        poisoned = np.arange(6 * self.week) >= (6 - weeks) * self.week
        return np.outer(self.budgets, poisoned * pattern / np.mean(pattern[-max(weeks, 1) * self.week :]))

    def pulses(self, duty, weeks=6):
        return self.chaff(self.rng.random(6 * self.week) < duty, weeks)

    def train(self, name, chaff):
        """Each target's model, and the window that it was fitted to."""
        window = replace(self.clean.between(0, 6 * self.week), chaff=chaff)
        if name != "flow-guard":
            window = window.last(3 * self.week)
        return fit_targets(netanom.make_detector(name), window), window


def unnoticed(models, week, thresholds=None, hours=range(24)):
    """Each target's unnoticed rate in these hours, and its alarm rate. By default, thresholds are set on the week."""
    scorer = scorer_for(models, week)
    scores = scorer.scores()
    if thresholds is None:
        thresholds = np.nanquantile(scores, 1 - ALARM_RATE, axis=1)
    scorer.thresholds = thresholds
    unflagged = scores <= thresholds[:, None]
    counted = unflagged & np.isin(week.times % 86400 // 3600, hours)
    rates = np.nan_to_num(scorer.largest_unflagged(LARGEST_FLOOD * counted))
    means = rates.sum(axis=1, where=counted) / np.maximum(counted.sum(axis=1), 1)
    return np.maximum(means, 1), 1 - unflagged.sum(axis=1) / week.present.sum()


def earlier_thresholds():
    """Thresholds from the training window, chaff and all, so that nothing is known of the test week."""
    rows = []
    for number, case in enumerate(held_out_cases()):
        bench = Bench(case, number)
        for weeks, duty in [(0, 1), *((weeks, duty) for weeks in (1, 3, 6) for duty in DUTIES)]:
            chaff = bench.pulses(duty, weeks)
            for name in "flow-guard", *PEERS[:2]:
                own, window = bench.train(name, chaff)
                models = own
                if name == "flow-guard":
                    seen = [window.loads_with(target, window.chaff[target]) for target in range(len(window))]
                    models = [
                        one.calibrated(loads, ALARM_RATE, window.times) for one, loads in zip(own, seen, strict=True)
                    ]
                thresholds = np.nanquantile(scorer_for(models, window).scores(window.chaff), 1 - ALARM_RATE, axis=1)
                week = bench.test_week
                results = {"as set": unnoticed(models, week, thresholds), "scaled to 5%": unnoticed(models, week)}
                if name == "flow-guard":
                    results["its own limits"] = unnoticed(own, week, np.ones(len(own)))
                for how, (rates, alarm_rates) in results.items():
                    for target, result in enumerate(zip(rates, alarm_rates, strict=True)):
                        rows.append((how, name, number, weeks, target, *result))
    keys = ["thresholds", "detector", "case", "weeks", "target"]
    table = pd.DataFrame(rows, columns=[*keys, "unnoticed_mbps", "alarm_rate"])
    worst = table.loc[table.groupby(keys)["unnoticed_mbps"].idxmax()]
    show("Thresholds from earlier weeks: unnoticed Mbit/s", by_campaign(worst, keys[:2]))
    show("Their alarm rates in the test week", worst.pivot_table("alarm_rate", keys[:2], "weeks").round(3))


def by_hand():
    """Attacks on flow-guard's own mechanism, each for the whole window."""
    rows = []
    for number, case in enumerate(held_out_cases()):
        bench = Bench(case, number)
        times = bench.traffic.times[: 6 * bench.week]
        hours = times % 86400 // 3600
        # The least that moves every median: one sample over half of each half hour's, on five days of seven.
        sample = 6 * (times % 1800 // case.bin_seconds) + times // (7 * 86400)
        over_half = sample <= 3 * 1800 / case.bin_seconds
        on_medians = bench.chaff(over_half & np.isin(times // 86400 % 7, [0, 1, 2, 4, 5]))
        tall_pulses = bench.pulses(0.005)
        mixed = 0.9 * on_medians + 0.1 * tall_pulses
        no_chaff = np.zeros_like(mixed)
        any_time = {
            "No chaff": no_chaff,
            "Constant chaff": bench.pulses(1),
            "One tall pulse in 200 bins": tall_pulses,
            "Just dense enough to move the medians": on_medians,
            "The same, with a tenth of it in tall pulses": mixed,
            "The same at a volume of 100%": mixed / VOLUME,
        }
        at_three = {
            "All in one hour of the day, and the flood in that hour": bench.chaff(hours == 3),
            "All in three hours, and the flood in the middle one": bench.chaff(np.isin(hours, [2, 3, 4])),
        }
        # Decoys on the first target use up the alarms of the week on which the thresholds are set.
        week = bench.test_week
        decoys = (bench.rng.random(bench.week) < 0.06) * bench.budgets[0] / 0.06
        decoyed = replace(week, loads=week.loads_with(0, decoys))

        for name in "flow-guard", *PEERS[:2]:
            for attack, chaff in (any_time | at_three).items():
                models, _ = bench.train(name, chaff)
                flood_hours = [3] if attack in at_three else range(24)
                rates, _ = unnoticed(share_alarm_rate(models, week, ALARM_RATE), week, hours=flood_hours)
                rows.append((attack, name, gmean(rates)))
            models, _ = bench.train(name, no_chaff)
            rates, _ = unnoticed(share_alarm_rate(models, decoyed, ALARM_RATE), decoyed)
            rows.append(("Decoy pulses on another flow, in the test week alone", name, gmean(rates[1:])))
    table = pd.DataFrame(rows, columns=["attack", "detector", "rate"])
    show("Unnoticed Mbit/s", table.pivot_table("rate", "attack", "detector", aggfunc=gmean, sort=False).round())


TABLES = [ranking, synthetic, long_windows, low_alarm_rate, earlier_thresholds, by_hand, committee, adaptive]

if __name__ == "__main__":
    names = [table.__name__ for table in TABLES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(names))
    parser.add_argument("--targets", type=int, default=6, help="the targets in each test week")
    parser.add_argument("--jobs", type=int)
    ARGUMENTS = parser.parse_args()
    if not set(ARGUMENTS.tables) <= set(names):
        parser.error(f"the tables are {', '.join(names)}")
    for table in TABLES:
        if table.__name__ in (ARGUMENTS.tables or names):
            table()
