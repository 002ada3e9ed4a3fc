"""Label poisoning: the attack against unrolled autograd and, with --long, the time of the paper's whole table."""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from harness import compare, measure, netanom, real_data

from netanom.labels import MLP, STEP_SIZE, UNROLL, back_gradient, flip, load_dataset
from netanom.labels.data.rows import stack

STEPS = 4
"""Both attacks take fewer steps than the default, which changes their ratio little."""


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def unrolled(split):
    """The same attack as one would first write it: one seed, with autograd through the whole of training."""
    rows = flip(split)
    loss = torch.nn.functional.cross_entropy
    first, second, bias = (part[0] for part in MLP().prepared(len(split.low), split.classes, [split.seed])[1])
    clean = torch.tensor(rows.x[~rows.mask])
    poison = torch.tensor(rows.x[rows.poison])
    y = torch.tensor(np.r_[rows.y[~rows.mask], rows.y[rows.poison]])
    low = torch.tensor(split.low)
    high = torch.tensor(split.high)
    x_validation = torch.tensor(split.validation.x)
    y_validation = torch.tensor(split.validation.y)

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
    seeds = [split.seed for split in splits]
    test = stack([split.test for split in splits])
    losses = [MLP().fit(*stack(sets), splits[0].classes, seeds).evaluate(*test).loss.mean() for sets in (ours, theirs)]
    job = f"back-gradient, {name}, 5 seeds (test loss {losses[0]:.3f})"
    compare(job, our_time, f"unrolled autograd (test loss {losses[1]:.3f})", their_time)


def whole_table():
    with tempfile.TemporaryDirectory() as folder:
        _, spent = timed(lambda: netanom("run", "labels-paper", "--out", Path(folder, "run"), "--jobs", 2))
    measure("`netanom run labels-paper --jobs 2`, with its report", f"{spent:.3g} s")


if __name__ == "__main__":
    attack("points")
    attack("breast_cancer")
    real_data()
    for name in ("spambase", "mnist_17"):
        attack(name)
    if "--long" in sys.argv:
        attack("mnist_156")
        whole_table()
