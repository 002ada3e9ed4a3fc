"""The figures of docs/label-poisoning.md that no scenario gives: cleanlab on the same flips, and a rare clean class."""

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from harness import real_data
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from netanom.labels import MLP, PAPER_DATASETS, defend, flip, load_dataset
from netanom.labels.models.classifiers import predict

REPEATS = 5


def cleanlab_errors(split):
    """fp + fn on the flips of `labels-paper`, from five folds of the one-layer net and of a logistic model."""
    rows = flip(split)
    folds = np.arange(len(rows)) % 5
    by_fold = predict(MLP(), rows.x, rows.y, split.classes, folds != np.arange(5)[:, None], split.seed)
    logistic = cross_val_predict(LogisticRegression(C=0.1, max_iter=1000), rows.x, rows.y, method="predict_proba")
    chances = {"cleanlab, net": by_fold[folds, np.arange(len(rows))], "cleanlab, logistic": logistic}
    return {name: (find_label_issues(rows.y, found, n_jobs=1) != rows.mask).mean() for name, found in chances.items()}


def rare_class_kept(dataset, repeat):
    """The share that each defence keeps of a clean class with 10 of 200 rows. The classes take turns."""
    rng, rare = np.random.default_rng(repeat), dataset.rows.y == repeat % len(dataset.labels)
    drawn = dataset.rows[
        np.r_[rng.permutation(np.flatnonzero(rare))[:10], rng.permutation(np.flatnonzero(~rare))[:190]]
    ]
    x = drawn.x / dataset.white if dataset.white else (drawn.x - drawn.x.mean(0)) / (drawn.x.std(0) + 1e-12)
    return {
        f"rare class kept, {name}": 1 - defend(x, drawn.y, name).mask[:10].mean() for name in ("knee", "cross-check")
    }


if __name__ == "__main__":
    real_data()
    found = [
        {"dataset": dataset.name, **cleanlab_errors(dataset.split(0, repeat)), **rare_class_kept(dataset, repeat)}
        for dataset in map(load_dataset, PAPER_DATASETS)
        for repeat in range(REPEATS)
    ]
    means = pd.DataFrame(found).groupby("dataset").mean()
    means.loc["mean"] = means.mean()
    print(means.round(3).to_string())
