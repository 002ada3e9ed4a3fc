"""Label poisoning: the attack against unrolled autograd, the audit against cleanlab, and the paper's whole table."""

import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from harness import compare, measure, netanom, process, real_data, seconds
from sklearn.datasets import make_classification

from netanom import audit
from netanom.labels import MLP, STEP_SIZE, UNROLL, back_gradient, flip, load_dataset
from netanom.labels.data.rows import stack

STEPS = 4
"""Both attacks take fewer steps than the default, which changes their ratio little."""

CLEANLAB = """
import sys
import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

def issues(table, **options):
    x, y = StandardScaler().fit_transform(table.drop(columns="label")), table["label"].to_numpy()
    net = MLPClassifier((10,), "tanh", random_state=0, **options)
    return find_label_issues(y, cross_val_predict(net, x, y, method="predict_proba"), n_jobs=1)

if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    table[issues(table, early_stopping=sys.argv[3] == "True")].to_csv(sys.argv[2])
"""


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def unrolled(split):
    """The same attack as one would first write it: one seed, with autograd through the whole of training."""
    rows, loss = flip(split), torch.nn.functional.cross_entropy
    first, second, bias = (part[0] for part in MLP().prepared(len(split.low), split.classes, [split.seed])[1])
    clean, poison = torch.tensor(rows.x[~rows.mask]), torch.tensor(rows.x[rows.poison])
    y = torch.tensor(np.r_[rows.y[~rows.mask], rows.y[rows.poison]])
    low, high = torch.tensor(split.low), torch.tensor(split.high)
    x_validation, y_validation = torch.tensor(split.validation.x), torch.tensor(split.validation.y)

    def logits(x, weights):
        return torch.nn.functional.linear(torch.nn.functional.linear(x, *weights[:2]).tanh(), *weights[2:])

    for step in range(STEPS):
        poison = poison.detach().clamp(low, high).requires_grad_()
        x = torch.cat([clean, poison])
        weights = [part.clone().requires_grad_() for part in (first[:, :-1], first[:, -1], second, bias[:, 0])]
        for _ in range(UNROLL):
            slopes = torch.autograd.grad(loss(logits(x, weights), y), weights, create_graph=True)
            weights = [part - 0.1 * slope for part, slope in zip(weights, slopes, strict=True)]
        (slope,) = torch.autograd.grad(loss(logits(x_validation, weights), y_validation), poison)
        slope = torch.nn.functional.normalize(slope * torch.where(slope > 0, poison < high, poison > low), eps=1e-30)
        poison = poison + STEP_SIZE * (high - low).norm() * (1 - step / STEPS) * slope
    x = rows.x.copy()
    x[rows.poison] = poison.detach().clamp(low, high)
    return replace(rows, x=x)


def attack(name):
    dataset = load_dataset(name)
    splits = [dataset.split(0, repeat) for repeat in range(5)]
    back_gradient(splits, steps=1, unroll=5)
    ours, our_time = timed(lambda: back_gradient(splits, steps=STEPS))
    theirs, their_time = timed(lambda: [unrolled(split) for split in splits])
    seeds, test = [split.seed for split in splits], stack([split.test for split in splits])
    losses = [MLP().fit(*stack(sets), splits[0].classes, seeds).evaluate(*test)[0].mean() for sets in (ours, theirs)]
    job = f"back-gradient, {name}, 5 seeds (test loss {losses[0]:.3f})"
    compare(job, our_time, f"unrolled autograd (test loss {losses[1]:.3f})", their_time)


def audits(x, y, stops):
    """A tenth of the labels are flipped. `stops` says whether cleanlab's net stops early, for each run of it."""
    bad = np.random.default_rng(0).random(len(y)) < 0.1
    table = pd.DataFrame(x.round(4)).add_prefix("x").assign(label=y ^ bad)
    peer = {"__name__": "peer"}
    exec(CLEANLAB, peer)
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "table.csv"), Path(folder, "flagged.csv")
        table.to_csv(file, index=False)
        errors = (audit(table, "label").mask != bad).mean()
        in_python = seconds(lambda: audit(table, "label"), 2)
        as_command = seconds(lambda: netanom("audit", file, "--label", "label", "--out", out), 2)
        for early in stops:
            name = "cleanlab, 5 folds of MLPClassifier(10" + ", early stopping" * early + ")"
            found, their_time = timed(lambda early=early: peer["issues"](table, early_stopping=early))
            job = f"audit, {len(y):,} rows"
            compare(
                f"{job}, Python (fp + fn {errors:.3f})", in_python, f"{name} ({(found != bad).mean():.3f})", their_time
            )
            their_time = seconds(lambda early=early: process(sys.executable, "-c", CLEANLAB, file, out, early), 1)
            compare(f"{job}, command line", as_command, name, their_time)


def whole_table():
    with tempfile.TemporaryDirectory() as folder:
        _, spent = timed(lambda: netanom("run", "labels-paper", "--out", Path(folder, "run"), "--jobs", 2))
    measure("`netanom run labels-paper --jobs 2`, with its report", f"{spent:.3g} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    attack("points")
    attack("breast_cancer")
    audits(*make_classification(50_000, 57, n_informative=20, flip_y=0, class_sep=1.5, random_state=0), [True])
    real_data()
    for name in ("spambase", "mnist_17", "mnist_156"):
        attack(name)
    spambase = load_dataset("spambase").rows
    audits(spambase.x, spambase.y, [False, True])
    whole_table()
