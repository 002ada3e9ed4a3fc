"""The headline and the table of a label run: what the worst poison costs, and which defence errs least against it.

A metric that ends in `_before` is that of a net trained on all rows, poison included. Without that ending, the net was
trained after the defence dropped what it flags. `fp` is the clean rows that were dropped, and `fn` the poison that was
kept, both as shares of the training set. A *repeat* is one random split of the data.
"""

from typing import Any

import pandas as pd

from netanom.core.errors import listing
from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.sweeps import averages, matching, sweep_of, varying
from netanom.report.tables import Summary, Table, clearly_apart
from netanom.report.words import describe, exact_percent, percent

DEFENCE_KEYS = ("defence", "classifier")
"""The keys that the defender chooses."""

_HEADINGS = {
    "test_accuracy_before": "Accuracy before",
    "test_accuracy": "Accuracy after",
    "worst_recall": "Worst recall after",
    "misjudged": "Rows misjudged",
}


def summarise(result: Result) -> Summary:
    """What the report of a label run says."""
    sweep = sweep_of(result, "repeats")
    repeats = as_applied(sweep.rows).drop_duplicates([*sweep.keys, "repeat"])
    repeats = repeats.assign(misjudged=repeats["fp"] + repeats["fn"])
    other_keys = varying(repeats, [key for key in sweep.keys if key != "dataset"])
    keys = list(dict.fromkeys(["attack", "rate", "defence", *other_keys]))
    rows = averages(repeats, keys, [name for name in _HEADINGS if name in repeats])

    datasets = listing(repeats["dataset"].unique(), 7)
    repeat_count = counted(repeats["repeat"].nunique(), "repeat")
    note = (
        f"Test accuracy before and after each defence, as means over {repeat_count} on {datasets}, with the net "
        f"{listing(repeats['model'].unique())}. Rows misjudged are clean rows that are removed and poison that is "
        "kept, as a share of the training set."
    )
    defended = rows[rows["defence"] != "none"]
    deciding = defended if len(defended) else rows
    return Summary(
        headline=_headline(rows, keys),
        table=Table("short", "Attacks and defences", rows, keys, _HEADINGS, note),
        metric="test_accuracy",
        deciding_row=deciding.loc[deciding["test_accuracy"].idxmin()],
        basis={"datasets": datasets, "repeats": repeat_count},
    )


def as_applied(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows in which every setting without poison has the attack "none" and no rate, whatever its scenario names."""
    clean = rows["true_rate"] == 0
    return rows.assign(attack=rows["attack"].mask(clean, "none"), rate=rows["rate"].mask(clean))


def describe_poison(setting: dict[str, Any]) -> str:
    """An attack in words, such as "10% flip poison (model cnn)"."""
    words = "no poison"
    if setting["attack"] != "none":
        words = f"{exact_percent(setting['rate'])} {setting['attack']} poison"
    details = describe({key: value for key, value in setting.items() if key not in ("attack", "rate")})
    return f"{words} ({details})" if details else words


def worst_poison(rows: pd.DataFrame) -> pd.Series:
    """The row of the short table whose poison costs most accuracy; in a run without poison, the least accurate."""
    poisoned = rows[rows["attack"] != "none"]
    candidates = poisoned if len(poisoned) else rows
    return candidates.loc[candidates["test_accuracy_before"].idxmin()]


def _headline(rows: pd.DataFrame, keys: list[str]) -> list[str]:
    """A sentence on the worst poison, and one on the best defence against it. `keys` name a row of the table."""
    attack_keys = [key for key in keys if key not in DEFENCE_KEYS]
    clean = rows[rows["attack"] == "none"]
    worst = worst_poison(rows)
    attack = worst[attack_keys].to_dict()
    sentence = (
        f"With {describe_poison(attack)} and no defence, test accuracy is {percent(worst['test_accuracy_before'])}"
    )
    # The rows without poison whose other settings are the same.
    unpoisoned = clean[matching(clean, attack | {"attack": "none"})]
    if worst["attack"] != "none" and len(unpoisoned):
        sentence += f", against {percent(unpoisoned['test_accuracy_before'].iloc[0])} without poison"
    sentences = [f"{sentence}."]

    defences = rows[matching(rows, attack) & (rows["defence"] != "none")].sort_values("misjudged", kind="stable")
    if len(defences):
        sentences.append(_best_defence_sentence(defences))
    return sentences


def _best_defence_sentence(defences: pd.DataFrame) -> str:
    """The sentence on the rows of the `defences` against one attack, of which the first errs least."""
    names = [describe(row) for row in defences.filter(DEFENCE_KEYS).to_dict("records")]
    errors = [percent(share) for share in defences["misjudged"]]
    outcome = (
        f"misjudges {errors[0]} of the rows, and accuracy after it is {percent(defences['test_accuracy'].iloc[0])}"
    )
    if len(defences) == 1:
        return f"The defence {names[0]} {outcome}."
    if clearly_apart(defences.iloc[0], defences.iloc[1], "misjudged"):
        return f"Of the defences, {names[0]} errs least: it {outcome}."
    return (
        f"These repeats cannot tell the best defence: {names[0]} misjudges {errors[0]} of the rows, "
        f"and {names[1]} {errors[1]}."
    )
