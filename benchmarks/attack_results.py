"""`adaptive` beside the fixed schemes and a plain gradient attack on real Abilene weeks: the tables of docs/attacks.md.

Capacity is enforced. Each test week gets its own sample of targets, and every attack is judged on a week that it has
not seen. By default this runs two detectors on one test week; `--full` makes the whole tables, in about five minutes.
"""

import argparse

import numpy as np
import pandas as pd
import torch
from harness import real_data

import netanom
from netanom.detectors import DETECTORS

SPIKE_MBPS = 213.33
FIXED = ["constant", "random", "half-normal", "add-if-bigger", "add-more-if-bigger", "global"]
MEASURES = {
    "fnr": {
        "attack.volume": 0.05,
        "attack.clean_weeks": 0,
        "anomaly.size": SPIKE_MBPS,
        "retraining.window": "7d",
    },
    "unnoticed_mbps": {
        "attack.volume": 0.18,
        "attack.clean_weeks": 3,
        "anomaly.shape": "creep",
        "anomaly.size": 5000,
        "retraining.window": "21d",
        "evaluation.alarm_rate": 0.05,
    },
}


class Gradient:
    """Thirty steps of Adam through PCA by automatic differentiation, blind to capacity. It shares no code with ours."""

    knows = "links"

    def chaff(self, view, budget, rng):
        loads = torch.tensor(view.loads)
        direction = torch.tensor(view.direction)
        logits = torch.zeros(len(loads), dtype=torch.float64, requires_grad=True)
        optimiser = torch.optim.Adam([logits], lr=0.5)
        for _ in range(30):
            poisoned = loads + torch.outer(logits.softmax(0) * budget * len(loads), direction)
            values, vectors = torch.linalg.eigh(torch.cov(poisoned.T) + 1e-6 * torch.diag(torch.arange(len(direction))))
            threshold = values[:-4].sum() + 2.58 * (2 * values[:-4].square().sum()).sqrt()
            flooded = loads + SPIKE_MBPS * direction - poisoned.mean(0)
            scores = flooded.square().sum(1) - (flooded @ vectors[:, -4:]).square().sum(1)
            optimiser.zero_grad()
            torch.nn.functional.softplus(3 * (scores / threshold).log()).mean().backward()
            optimiser.step()
        return (logits.softmax(0) * budget * len(loads)).detach().numpy()


def targets(test_week):
    """Two flows between different nodes, and a victim."""
    routing = netanom.load_network("abilene")
    rng = np.random.default_rng(test_week)
    flows = [ends.name for ends in routing.flow_ends if not ends.is_loop]
    return [*rng.choice(flows, 2, replace=False).tolist(), f"all>{rng.choice(routing.nodes)}"]


def one_week(detector, measure, test_week):
    """The rows of flows.csv for every attack on this week's targets."""
    first_week = test_week - 1 - MEASURES[measure]["attack.clean_weeks"]
    files = [real_data() / "abilene" / f"week{number}.npy" for number in range(first_week, test_week + 1)]
    scenario = {
        "seed": test_week,
        "traffic": {"files": files, "unit": "100B/bin", "bin": "5min"},
        "attack": {"scheme": [*FIXED, Gradient, "adaptive"], "duty": [0.02, 0.1, 0.55], "flows": targets(test_week)},
        "detector": {"name": detector},
    }
    return netanom.run(scenario, MEASURES[measure], jobs=1).flows.assign(test_week=test_week)


def table_row(rows, measure):
    """The mean FNR or the geometric mean rate: with no chaff, the best fixed scheme, the gradient and `adaptive`."""
    rows["attack"] = rows["scheme"] + rows["duty"].map(" (duty {:g})".format, na_action="ignore").fillna("")
    cases = rows.pivot(index=["test_week", "flow"], columns="attack", values=measure)
    no_chaff = rows.groupby(["test_week", "flow"])[f"baseline_{measure}"].first()
    # A scheme that cannot meet the volume on a target sends nothing there.
    cases = cases.apply(lambda column: column.fillna(no_chaff)).assign(none=no_chaff)
    if measure == "fnr":
        means = cases.mean()
        form = "{:.2f}"
    else:
        means = np.exp(np.log(cases).mean())
        form = "{:,.0f}"
    best_fixed = means.drop(["none", "Gradient", "adaptive"]).idxmax()
    return [form.format(value) for value in means[["none", best_fixed, "Gradient", "adaptive"]]] + [best_fixed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the detectors and test weeks of the manual")
    parser.add_argument("--detectors", nargs="+", choices=list(DETECTORS), default=["pca", "link-limit"])
    parser.add_argument("--weeks", nargs="+", type=int, choices=range(15, 22), default=[21], help="the test weeks")
    given = parser.parse_args()
    if given.full:
        given.detectors = ["pca", "antidote", "ewma", "holt-winters", "link-limit", "daily-profile", "flow-guard"]
        given.weeks = [19, 20, 21]
    for measure in MEASURES:
        print(f"\n| {measure} | No chaff | Best fixed scheme | Gradient | `adaptive` | That scheme |")
        for detector in given.detectors:
            rows = pd.concat([one_week(detector, measure, week) for week in given.weeks], ignore_index=True)
            print(f"| `{detector}` | {' | '.join(table_row(rows, measure))} |", flush=True)


if __name__ == "__main__":
    main()
