"""The peer of `audit`: cleanlab on five folds of boosted trees. As a script: TABLE.csv FLAGGED.csv."""

import sys

import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict


def features(table):
    """All but `label`, with text as categories, which the trees take as they are."""
    x = table.drop(columns="label")
    return x.astype(dict.fromkeys(x.select_dtypes("str"), "category"))


def trees():
    return HistGradientBoostingClassifier(random_state=0)


def held_out_chances(model, x, y):
    return cross_val_predict(model, x, y, cv=StratifiedKFold(5, shuffle=True, random_state=0), method="predict_proba")


def cleanlab(table):
    """True at each flagged row."""
    y = pd.factorize(table["label"], sort=True)[0]
    return find_label_issues(y, held_out_chances(trees(), features(table), y), n_jobs=1)


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    table[cleanlab(table)].to_csv(sys.argv[2])
