"""Prints the tables of docs/results.md, and redraws docs/figures/pca-paper.png."""

from pathlib import Path

import pandas as pd
from harness import real_data

import netanom
from netanom.report.style import house_style, line_style, panels, save

PUBLISHED_WEEK_LONG = {0: 0.04, 0.1: 0.29, 0.18: 0.50, 0.5: 0.65}
PUBLISHED_WEEK_24 = {1.01: 0.63, 1.02: 0.77, 1.05: 0.85, 1.15: 0.93}
METRICS = ["fnr", "fpr", "alarm_rate", "auc"]


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def by_week(result, weeks):
    rows = result.summary[result.summary["week"].isin(weeks)]
    clean = rows.assign(growth=1.0, fnr=rows["baseline_fnr"], alarm_rate=rows["baseline_alarm_rate"])
    return pd.concat([clean, rows]).pivot_table(["fnr", "alarm_rate"], "growth", "week")


def draw(week_long, frog):
    with house_style():
        figure, ((left, right),) = panels(1, 2, (4.2, 3.4))
        netanom.plot_roc(week_long, left).set_title("Week-Long, measured weeks", loc="left")
        netanom.plot_weeks(frog, ax=right).set_title("Boiling Frog, weeks generated from a measured one", loc="left")
        for index, fnr in enumerate(PUBLISHED_WEEK_24.values()):
            right.plot(25, fnr, "<", color=line_style(index)["color"], markersize=6)
        right.plot([], [], "k<", label="published, week 24")
        right.legend(loc="lower right", bbox_to_anchor=(1, 0.04))
        save(figure, Path(__file__).parents[1] / "docs" / "figures" / "pca-paper.png")


if __name__ == "__main__":
    data = real_data()
    volumes = {"attack.volume": list(PUBLISHED_WEEK_LONG)}
    runs = {
        "weeks 1-2": netanom.run("abilene-week-long", volumes),
        "weeks 19-20": netanom.run("abilene-week-long", {**volumes, "traffic.weeks": "19-20"}),
        "synthetic": netanom.run("week-long", {**volumes, "attack.scheme": "add-more-if-bigger"}),
    }
    show("Week-Long", pd.concat({name: run.summary.set_index("volume")[METRICS] for name, run in runs.items()}))
    files = [data / "abilene" / f"week{week}.npy" for week in range(11, 22)]
    traffic = {"files": files, "unit": "100B/bin", "bin": "5min"}
    pairs = netanom.run("abilene-week-long", {"attack.volume": 0, "traffic": traffic}).summary
    show("No chaff, weeks 11 to 21", pairs[METRICS].agg(["min", "mean", "max"]))

    fitted = netanom.run("abilene-boiling-frog")
    show("Boiling Frog, bundled traffic", by_week(netanom.run("boiling-frog"), [1, 2, 3, 4, 6, 12, 24]))
    show("Boiling Frog, fitted to week 1", by_week(fitted, [1, 2, 3, 4, 6, 12, 24]))
    replay = netanom.run("abilene-replay", {"attack.growth": 1.05})
    show("Boiling Frog, replay of weeks 14 to 20", by_week(replay, range(6)))
    draw(runs["weeks 1-2"], fitted)
