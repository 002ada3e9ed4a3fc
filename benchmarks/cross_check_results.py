"""The tables of docs/label-defences.md. Name the parts that you want; all take about half an hour."""

import argparse
from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
from cleanlab_peer import cleanlab, features, held_out_chances, trees
from harness import real_data
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import QuantileTransformer, scale

import netanom
from netanom.labels import PAPER_DATASETS, load_dataset

TABLES = ("nsl-kdd", "unsw-nb15")
ROWS, RATE, RARE = 8000, 0.1, 0.03
"""A sample's rows, the share of them that is flipped, and the share of a table under which a family is rare."""


@cache
def intrusion(name):
    return pd.read_csv(real_data() / "intrusion" / f"{name}.csv.gz")


def draws(whole, seeds):
    """Each table's name, a seed, and the rows that it draws: a sample, or the whole table once."""
    for name in TABLES:
        for seed in seeds[:1] if whole else seeds:
            table = intrusion(name)
            yield name, seed, (table if whole else table.sample(ROWS, random_state=seed)).drop(columns="family")


def cross_check(table):
    return netanom.audit(table, "label").mask


def show(title, table, digits=4):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def attack_recall(train, test):
    """The share of the attacks in `test` that boosted trees find."""
    x = features(pd.concat([train, test[test["label"] == "attack"]]))
    return np.mean(trees().fit(x[: len(train)], train["label"]).predict(x[len(train) :]) == "attack")


def clean(seeds, whole=False):
    """Recall is on the rows outside a sample, or on a fifth of a whole table that the detector does not train on."""
    found = []
    for name, seed, table in draws(whole, seeds):
        family = intrusion(name)["family"]
        rare = family.map(family.value_counts(normalize=True) < RARE)[table.index]
        test = table.sample(frac=0.2, random_state=seed) if whole else intrusion(name).drop(table.index)[list(table)]
        trains = ~table.index.isin(test.index)
        before = attack_recall(table[trains], test)
        for defence in cross_check, cleanlab:
            mask = defence(table)
            after = attack_recall(table[trains & ~mask], test)
            found.append((name, defence.__name__, mask.mean(), mask[rare].mean(), before, after - before))
    found = pd.DataFrame(found, columns=["table", "defence", "flagged", "of rare families", "recall", "its change"])
    show(f"Clean labels{', whole tables' * whole}", found.groupby(["table", "defence"]).agg(["mean", "min", "max"]))


def flips(table, seed):
    """The rows that each kind of flip takes. Nearness is by held-out models of the true labels."""
    rng, count, attack = np.random.default_rng(seed), round(RATE * len(table)), (table["label"] == "attack").to_numpy()
    ranks = QuantileTransformer(random_state=0).fit_transform(pd.get_dummies(features(table), dtype=float))
    by_trees, by_plane = (
        np.argsort(np.abs(held_out_chances(model, x, attack)[:, 1] - 0.5), kind="stable")
        for model, x in ((trees(), features(table)), (LogisticRegression(max_iter=1000), ranks))
    )
    pools = {
        "uniform": np.arange(len(table)),
        "attack to benign": np.flatnonzero(attack),
        "the nearest, by trees": by_trees[:count],
        "the nearest, by a plane": by_plane[:count],
        "of the nearest 30%, by trees": by_trees[: 3 * count],
        "of the nearest 30%, by a plane": by_plane[: 3 * count],
    }
    return {
        kind: np.isin(np.arange(len(table)), rng.choice(rows, count, replace=False)) for kind, rows in pools.items()
    }


def relabelled(table, bad):
    return table.assign(label=np.where((table["label"] == "attack") ^ bad, "attack", "benign"))


def flipped(seeds, whole=False):
    found = pd.DataFrame(
        (kind, name, *((defence(relabelled(table, bad)) != bad).mean() for defence in (cross_check, cleanlab)))
        for name, seed, table in draws(whole, seeds)
        for kind, bad in flips(table, seed).items()
    ).set_axis(["flips", "table", "cross-check", "cleanlab"], axis=1)
    groups = found.assign(worst=found["cross-check"] / found["cleanlab"]).groupby(["flips", "table"], sort=False)
    means = groups.mean().eval("ratio = `cross-check` / cleanlab").assign(worst=groups["worst"].max())
    show(f"fp + fn at 10% flips{', whole tables' * whole}", means)


def other_tables(seed):
    """Tables whose labels are all right, though many of them cannot be predicted: their kind, name, rows and labels."""
    rng = np.random.default_rng(seed)
    for name in "iris", "wine", "breast_cancer", "digits":
        yield "public", name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    for name in "spambase", "mnist_156", "fashion_mnist_156":
        rows = load_dataset(name).rows
        rows = rows[rng.permutation(len(rows))[:4000]]
        yield "public", name, rows.x, rows.y
    for count, width, classes, apart in product((500, 5000), (5, 30), (2, 10), (0.7, 2)):
        settings = {"n_informative": 5, "n_redundant": 0, "n_classes": classes, "class_sep": apart, "flip_y": 0}
        x, y = datasets.make_classification(count, width, **settings, random_state=seed)
        yield "generated", f"{count} x {width}, {classes} classes {apart} apart", x, y
    for width, apart in product((5, 30), (0.7, 2)):
        x, y = datasets.make_classification(5000, width, weights=[0.93], class_sep=apart, flip_y=0, random_state=seed)
        yield "generated", f"a rare class, {width} columns, {apart} apart", x, y
    for slope in 1, 2, 4:
        blobs = datasets.make_blobs(5000, 20, centers=40, cluster_std=0.5, random_state=seed)[0]
        for name, x in ("blobs", blobs), ("sparse counts", rng.poisson(rng.gamma(0.1, 2, (5000, 1)), (5000, 20))):
            side = scale(x @ rng.normal(size=20))
            yield "clusters of mixed classes", f"{name}, slope {slope}", x, slope * side > rng.logistic(size=5000)
    for name in TABLES:
        table = intrusion(name).sample(ROWS, random_state=seed)
        x, label, family = table.iloc[:, :-2], table["label"], table["family"]
        yield "intrusion, by family", name, x, family
        for one, other in combinations(family[label == "attack"].value_counts().index[:4], 2):
            pair = intrusion(name).query(f"family in {[one, other]}").sample(frac=1, random_state=seed)[:ROWS]
            yield "intrusion, two families", f"{one}, {other}", pair.iloc[:, :-2], pair["family"]
        for family_name in family.value_counts().index[:2]:
            crowd = table.sample(ROWS, replace=True, weights=1 + 15 * (family == family_name), random_state=seed)
            yield "intrusion, one family dominant", f"{name}, {family_name}", crowd.iloc[:, :-2], crowd["label"]
        for width in 5, 8, 12, 14, 16, 20, 30:
            yield "intrusion, fewer columns", f"{name}, {width}", x.iloc[:, rng.permutation(x.shape[1])[:width]], label


def others(seeds):
    found = []
    for seed in seeds[:2]:
        for kind, name, x, y in other_tables(seed):
            table = pd.DataFrame(x).rename(columns=str).assign(label=np.asarray(y))
            table = table[table.groupby("label")["label"].transform("size") >= 5]  # cleanlab needs a row in each fold.
            found.append((kind, name, cross_check(table).mean(), cleanlab(table).mean()))
    found = pd.DataFrame(found, columns=["kind", "name", "cross-check", "cleanlab"]).set_index(["kind", "name"])
    show("Flagged in other clean tables", found.groupby("kind", sort=False).agg(["size", "mean", "max"]))
    show("The worst of them", found.nlargest(8, "cross-check"))


def scenario(seed, **labels):
    return netanom.run({"seed": seed, "repeats": 5, "labels": labels}, jobs=1).summary.eval("errors = fp + fn")


def paper(seeds):
    attacks = ["none", "flip", "back-gradient", "stealthy"]
    found = scenario(seeds[0], dataset=list(PAPER_DATASETS), attack=attacks, defence="cross-check")
    for column, title in ("errors", "fp + fn"), ("test_accuracy", "Accuracy behind cross-check"):
        show(title, found.pivot_table(column, "dataset", "attack", margins=True, margins_name="mean"))


def cluster(seeds):
    keys = {"dataset": ["mnist_17", "spambase"], "jitter": [0, 0.3], "defence": ["none", "cross-check"]}
    found = scenario(seeds[0], attack="cluster", **keys)
    show("Accuracy under cluster", found.pivot_table("test_accuracy", ["dataset", "jitter"], "defence"))


PARTS = {
    "clean": clean,
    "flips": flipped,
    "whole-clean": lambda seeds: clean(seeds, whole=True),
    "whole-flips": lambda seeds: flipped(seeds, whole=True),
    "others": others,
    "paper": paper,
    "cluster": cluster,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--seed", type=int, default=1000, help="the first of five; smaller ones served development")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    for part in arguments.parts or PARTS:
        PARTS[part](range(arguments.seed, arguments.seed + 5))
