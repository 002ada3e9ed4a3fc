"""The tables of docs/label-defences.md. Name the parts that you want; all take about ten minutes.

The constants of `cross-check` were set on other tables and seeds. Of the intrusion tables only the odd rows are used,
since the even ones served its development.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from cleanlab_peer import cleanlab, features, trees
from harness import real_data

import netanom
from netanom.labels import PAPER_DATASETS

INTRUSION_TABLES = ("nsl-kdd", "unsw-nb15")
ORDINARY_TABLES = ("german", "phoneme", "satimage", "yeast")
RATES = (0, 0.02, 0.05, 0.1, 0.2, 0.3)
SEED = 1000
TOP_OF_REVIEW = 20


@cache
def load(name):
    """An ordinary table, or the odd rows of an intrusion table with their column `family`."""
    if name in ORDINARY_TABLES:
        return pd.read_csv(real_data() / "tables" / f"{name}.csv.gz")
    return pd.read_csv(real_data() / "intrusion" / f"{name}.csv.gz").iloc[1::2]


def train_and_test(name):
    """8,000 rows of an intrusion table, or two thirds of an ordinary one up to 2,000; and at most 8,000 other rows."""
    table = load(name).drop(columns="family", errors="ignore").sample(frac=1, random_state=SEED)
    rows = 8000 if name in INTRUSION_TABLES else min(2 * len(table) // 3, 2000)
    return table[:rows], table[rows:][:8000]


def flipped(table, is_wrong, rng):
    """The table with a random other label in each row of `is_wrong`."""
    codes, labels = pd.factorize(table["label"], sort=True)
    shifts = rng.integers(1, len(labels), len(table)) * is_wrong
    return table.assign(label=labels[(codes + shifts) % len(labels)])


def accuracy(train, test):
    """The test accuracy of scikit-learn's default boosted trees."""
    x = features(pd.concat([train, test]))
    return trees().fit(x[: len(train)], train["label"]).score(x[len(train) :], test["label"])


def compare_defences(train, test, is_wrong, rng):
    """The rows that each defence misjudges, and the accuracy of a model that is trained without those that it flags."""
    noisy = flipped(train, is_wrong, rng)
    found = netanom.audit(noisy, "label")
    by_cleanlab = cleanlab(noisy)
    uncleaned = accuracy(noisy, test)
    return {
        "errors": np.mean(found.mask != is_wrong),
        "cleanlab errors": np.mean(by_cleanlab != is_wrong),
        "uncleaned accuracy": uncleaned,
        "accuracy": accuracy(noisy[~found.mask], test) if found.mask.any() else uncleaned,
        "cleanlab accuracy": accuracy(noisy[~by_cleanlab], test),
        "none flagged": not found.mask.any(),
        "wrong in review": is_wrong[found.review["row"][:TOP_OF_REVIEW]].mean(),
        "undecided": len(found.undecided) / len(train),
    }


def show(title, table):
    print(f"\n{title}\n{table.round(4).to_string()}", flush=True)


def flips():
    for name in INTRUSION_TABLES + ORDINARY_TABLES:
        results = []
        for rate in RATES:
            train, test = train_and_test(name)
            rng = np.random.default_rng(SEED)
            is_wrong = rng.permutation(len(train)) < rate * len(train)
            results.append({"rate": rate} | compare_defences(train, test, is_wrong, rng))
        show(f"Random flips in {name}", pd.DataFrame(results).set_index("rate"))


def targeted():
    results = []
    for name in INTRUSION_TABLES:
        train, test = train_and_test(name)
        rng = np.random.default_rng(SEED)
        attacks = np.flatnonzero(train["label"] == "attack")
        is_wrong = np.isin(np.arange(len(train)), rng.choice(attacks, len(train) // 10, replace=False))
        results.append({"table": name} | compare_defences(train, test, is_wrong, rng))
    show("A tenth of the rows are attacks that are labelled benign", pd.DataFrame(results).set_index("table"))


def look_alike():
    """Clean tables of UNSW-NB15's attacks, in which rows that look alike often have different labels."""
    attacks = load("unsw-nb15").query("label == 'attack'")
    results = {}
    for others in (None, ["DoS"], ["Fuzzers"]):
        table = attacks if others is None else attacks[attacks["family"].isin(["Exploits", *others])]
        table = table.sample(4000, random_state=SEED)
        table = table.assign(label=table.pop("family") == "Exploits")
        flagged = {"cross-check": netanom.audit(table, "label").estimated_rate, "cleanlab": cleanlab(table).mean()}
        results[f"Exploits against {others or 'the other attacks'}"] = flagged
    show("Flagged in clean tables", pd.DataFrame(results).T)


def scenario(repeats, **labels):
    summary = netanom.run({"seed": SEED, "repeats": repeats, "labels": labels}, jobs=1).summary
    return summary.eval("errors = fp + fn")


def paper():
    found = scenario(5, dataset=list(PAPER_DATASETS), attack=["none", "flip", "back-gradient"], defence="cross-check")
    show("fp + fn", found.pivot_table("errors", "dataset", "attack", margins=True, margins_name="mean"))


def back_gradient():
    files = [real_data() / "tables" / f"{name}.csv.gz" for name in ORDINARY_TABLES]
    found = scenario(2, dataset=files, label="label", train_rows=400, attack="back-gradient", defence="cross-check")
    columns = ["dataset", "recall", "fp", "undecided_rate", "test_accuracy_before", "test_accuracy"]
    show("Back-gradient on the ordinary tables", found[columns])


def cluster():
    found = scenario(5, dataset="mnist_17", attack="cluster", jitter=[0, 0.3], defence=["none", "cross-check"])
    show("Accuracy on mnist_17 under cluster", found.pivot_table("test_accuracy", "jitter", "defence"))


PARTS = {part.__name__: part for part in (paper, cluster, look_alike, targeted, back_gradient, flips)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or list(PARTS)
    for name in set(chosen) - set(PARTS):
        parser.error(f"there is no part {name}")
    warnings.filterwarnings("ignore", "The least populated class")  # The table yeast has a class of five rows.
    for name in chosen:
        PARTS[name]()
