"""Prints the tables of docs/results.md, and redraws docs/figures/pca-paper.png."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import real_data

import netanom
from netanom.attacks.chaff.informed import Global
from netanom.report.style import house_style, line_style, panels, save

PUBLISHED_WEEK_LONG = {0: 0.04, 0.1: 0.29, 0.18: 0.50, 0.5: 0.65}
PUBLISHED_WEEK_24 = {1.01: 0.63, 1.02: 0.77, 1.05: 0.85, 1.15: 0.93}
METRICS = ["fnr", "fpr", "alarm_rate", "auc"]
BASES = ["path", "ingress", "flow"]


class ShuffledGlobal:
    """The chaff of `global`, moved to random bins."""

    knows = "links"

    def chaff(self, view, budget, rng):
        return rng.permutation(Global().chaff(view, budget, rng))


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def by_week(result, weeks):
    """The FNR and the alarm rate for each growth, with a growth of 1 for no chaff."""
    rows = result.summary[result.summary["week"].isin(weeks)]
    clean = rows.assign(growth=1.0, fnr=rows["baseline_fnr"], alarm_rate=rows["baseline_alarm_rate"])
    return pd.concat([clean, rows]).pivot_table(["fnr", "alarm_rate"], "growth", "week")


def week_long():
    volumes = {"attack.volume": list(PUBLISHED_WEEK_LONG)}
    runs = {
        "weeks 1-2": netanom.run("abilene-week-long", volumes),
        "weeks 19-20": netanom.run("abilene-week-long", {**volumes, "traffic.weeks": "19-20"}),
        "synthetic": netanom.run("week-long", {**volumes, "attack.scheme": "add-more-if-bigger"}),
    }
    show("Week-Long", pd.concat({name: run.summary.set_index("volume")[METRICS] for name, run in runs.items()}))
    files = [real_data() / "abilene" / f"week{week}.npy" for week in range(11, 22)]
    traffic = {"files": files, "unit": "100B/bin", "bin": "5min"}
    pairs = netanom.run("abilene-week-long", {"attack.volume": 0, "traffic": traffic}).summary
    show("No chaff, weeks 11 to 21", pairs[METRICS].agg(["min", "mean", "max"]))
    return runs["weeks 1-2"]


def boiling_frog():
    fitted = netanom.run("abilene-boiling-frog")
    show("Boiling Frog, fitted to week 1", by_week(fitted, [2, 3, 4, 6, 12, 24]))
    replay = netanom.run("abilene-replay", {"attack.growth": 1.05})
    show("Boiling Frog, replay of weeks 14 to 20", by_week(replay, range(6)))
    return fitted


def volume_bases():
    frog = netanom.run("abilene-boiling-frog", {"attack.volume_of": BASES[1:]}).summary
    show("Boiling Frog in week 24", frog.query("week == 24").pivot(index="volume_of", columns="growth", values="fnr"))
    one_week = netanom.run("abilene-week-long", {"attack.volume": 0.18, "attack.volume_of": BASES}).summary
    show("Week-Long at 18%", one_week.set_index("volume_of")[["fnr", "chaff_mbps"]])


def global_against_burst():
    keys = {"traffic.weeks": "19-20", "network.capacity": "enforce", "attack.scheme": ["global", "burst"]}
    flows = netanom.run("abilene-week-long", keys | {"attack.volume": [0.02, 0.05, 0.18, 0.5]}).flows
    fnr = flows.pivot(index=["volume", "flow"], columns="scheme", values="fnr").dropna()
    show("FNR of pca, on the flows that take both schemes", fnr.groupby("volume").agg(["mean", "size"]))

    week = netanom.load_traffic(real_data() / "abilene" / "week19.npy", "abilene", unit="100B/bin", bin="5min")
    at_18 = fnr.loc[0.18]
    duties = np.array([np.mean(netanom.make_chaff("global", week, flow, 0.18) > 0) for flow in at_18.index])
    show("At 18%, by whether global needs over a tenth of the bins", at_18.groupby(duties > 0.1).agg(["mean", "size"]))

    robust = keys | {"attack.volume": 0.18, "attack.flows": 24, "detector.name": "antidote"}
    robust["attack.scheme"] = ["global", ShuffledGlobal, "burst"]
    flows = netanom.run("abilene-week-long", robust).flows
    fnr = flows.pivot(index="flow", columns="scheme", values="fnr").dropna()
    show("FNR of antidote at 18%", fnr.agg(["mean", "size"]))


def draw(week_long, frog):
    with house_style():
        figure, ((left, right),) = panels(1, 2, (4.2, 3.4))
        netanom.plot_roc(week_long, left).set_title("Week-Long, measured weeks", loc="left")
        netanom.plot_weeks(frog, ax=right).set_title("Boiling Frog, weeks generated from a measured one", loc="left")
        for growth, fnr in PUBLISHED_WEEK_24.items():
            right.plot(25, fnr, "<", color=line_style(right, f"growth {growth}")["color"], markersize=6)
        right.plot([], [], "<", color="grey", label="published, week 24")
        right.set_xlim(right=25.8)
        right.legend(loc="lower right", bbox_to_anchor=(1, 0.04))
        save(figure, Path(__file__).parents[1] / "docs" / "figures" / "pca-paper.png")


if __name__ == "__main__":
    draw(week_long(), boiling_frog())
    volume_bases()
    global_against_burst()
