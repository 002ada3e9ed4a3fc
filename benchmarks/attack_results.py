"""`adaptive` beside the fixed schemes and a plain gradient attack, on real Abilene weeks: the table of docs/attacks.md.

Capacity is enforced. Each span of weeks gets its own sample of targets, and every attack is judged on a week that it
has not seen. By default this runs two detectors on one span; `--full` makes the whole table, in about half an hour.
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch
from harness import real_data
from netanom.experiment.assess.protocol import SpanOfWeeks, sample_targets

from netanom.attacks import SCHEMES
from netanom.attacks.floods import Flood
from netanom.attacks.schedules import WeekLong
from netanom.core.plugins import load_class
from netanom.detectors import DETECTORS
from netanom.experiment.network.inputs import NetworkInputs
from netanom.experiment.network.schema import NetworkScenario, Retraining
from netanom.simulation.attacker import Campaign
from netanom.simulation.timeline import Timeline

SPIKE, CREEP = Flood("spike", 213.33, 1, 106.67), Flood("creep", 5000.0, 72)
MEASURES = {  # The flood, the volume, clean and poisoned weeks, and whether chaff is quiet.
    "fnr": (SPIKE, 0.05, 0, 1, False),
    "one": (CREEP, 0.18, 3, 1, False),
    "loud": (CREEP, 0.18, 3, 3, False),
    "quiet": (CREEP, 0.18, 3, 3, True),
}


class Gradient:
    """Thirty steps of Adam through PCA by automatic differentiation, blind to capacity. It shares no code with ours."""

    knows = "links"

    def __init__(self):
        self.made = {}

    def chaff(self, view, budget, rng):
        if (key := (budget, view.direction.tobytes())) not in self.made:
            self.made[key] = self.climb(torch.tensor(view.loads), torch.tensor(view.direction), budget)
        return self.made[key]

    def climb(self, loads, direction, budget):
        logits = torch.zeros(len(loads), dtype=torch.float64, requires_grad=True)
        optimiser = torch.optim.Adam([logits], lr=0.5)
        for _ in range(30):
            poisoned = loads + torch.outer(logits.softmax(0) * budget * len(loads), direction)
            values, vectors = torch.linalg.eigh(torch.cov(poisoned.T) + 1e-6 * torch.diag(torch.arange(len(direction))))
            threshold = values[:-4].sum() + 2.58 * (2 * values[:-4].square().sum()).sqrt()
            flooded = loads + SPIKE.size * direction - poisoned.mean(0)
            scores = flooded.square().sum(1) - (flooded @ vectors[:, -4:]).square().sum(1)
            optimiser.zero_grad()
            torch.nn.functional.softplus(3 * (scores / threshold).log()).mean().backward()
            optimiser.step()
        return (logits.softmax(0) * budget * len(loads)).detach().numpy()


def attacks():
    schemes = {name: load_class(name, SCHEMES)() for name in SCHEMES}
    schemes |= {f"random {duty}": load_class("random", SCHEMES)(duty=duty) for duty in (0.02, 0.55)}
    return schemes | {"gradient": Gradient()}


def real_weeks():
    files = [str(real_data() / "abilene" / f"week{number}.npy") for number in range(11, 22)]
    return NetworkInputs(NetworkScenario(traffic={"files": files, "unit": "100B/bin", "bin": "5min"}))


def span(inputs, schemes, detector, measure, test_week, count):
    """A row for each attack and target, with the FNR or the unnoticed rate in that week."""
    flood, volume, clean, poisoned, quiet = MEASURES[measure]
    retraining = Retraining(window="21d") if flood.creeps else Retraining(window="7d", committee=1)
    policy = retraining.policy(load_class(detector, DETECTORS)(), 300, alarm_rate=0.05 if flood.creeps else None)
    inputs.seed, schedule, rows = test_week, WeekLong(volume, clean), []
    targets = sample_targets(inputs, count)[0]
    names = [(name, target.name) for name in ("no chaff", *schemes) for target in targets]
    campaigns = [Campaign(target, schemes["constant"], schedule.without_chaff()) for target in targets]
    campaigns += [Campaign(target, scheme, schedule, quiet) for scheme in schemes.values() for target in targets]

    def record(log, week, evaluations):
        values = evaluations[0].metrics["unnoticed_mbps" if flood.creeps else "fnr"]
        rows.extend((*names[place], value) for place, value in enumerate(values) if place not in log.unmet)

    weeks, last = SpanOfWeeks(inputs.trace(0), test_week - 11 - clean - poisoned), clean + poisoned - 1
    Timeline(weeks, inputs.network, inputs.clock, campaigns, policy, [flood], [last], record, seed=test_week).run()
    return pd.DataFrame(rows, columns=["attack", "target", "value"]).assign(week=test_week)


def cell(rows, measure):
    """The mean FNR or the geometric mean rate: with no chaff, the best fixed scheme, the gradient and `adaptive`."""
    cases = rows.pivot(index=["week", "target"], columns="attack", values="value").fillna(0)
    means = cases.mean() if measure == "fnr" else np.exp(np.log(cases.clip(lower=0.27)).mean())
    fixed = means.drop(["no chaff", "gradient", "adaptive"]).idxmax()
    shown = means[["no chaff", fixed, "gradient", "adaptive"]]
    return " / ".join(f"{value:.2f}" if measure == "fnr" else f"{value:,.0f}" for value in shown), fixed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="every detector, on every span")
    parser.add_argument("--detectors", nargs="+", choices=list(DETECTORS))
    parser.add_argument("--measures", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    parser.add_argument("--weeks", nargs="+", type=int, choices=range(15, 22), help="the test weeks")
    parser.add_argument("--targets", type=int, default=3, help="flows and victims for each span")
    given = parser.parse_args()
    inputs, schemes = real_weeks(), attacks()
    weeks = given.weeks or ([19, 20, 21] if given.full else [21])
    print("No chaff / the best fixed scheme / the gradient attack / adaptive")
    for detector in given.detectors or (DETECTORS if given.full else ["pca", "link-limit"]):
        for measure in given.measures:
            start = time.process_time()
            rows = pd.concat([span(inputs, schemes, detector, measure, week, given.targets) for week in weeks])
            values, fixed = cell(rows, measure)
            print(
                f"| `{detector}` | {measure} | {values} | {fixed} | {time.process_time() - start:.0f} s |", flush=True
            )


if __name__ == "__main__":
    main()
