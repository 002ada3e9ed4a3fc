"""A label run in plain sentences, and its short table."""

from collections.abc import Iterator

import pandas as pd

from netanom.core.errors import listing
from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.rows import extremes, groups, varying
from netanom.report.words import exact_percent, percent, word

MOST_SENTENCES = 12
DEFENCE_KEYS = ("defence", "classifier")

_SHORT = ["test_accuracy_before", "test_accuracy", "test_loss_before", "test_loss", "fp", "fn", "estimated_rate"]


def keys_of(result: Result) -> list[str]:
    """The columns that name a setting."""
    return list(dict.fromkeys(["dataset", "model", "attack", "rate", "defence", *result.swept]))


def describe(row: "pd.Series | dict", keys: list[str]) -> str:
    """A setting by some of its keys: names as they are, and other values behind their key."""
    values = {key: row[key] for key in keys if not pd.isna(row[key])}
    if "attack" in values and "rate" in values:
        values["attack"] = poison(values["attack"], values.pop("rate"))
    elif values.get("attack") == "none":
        values["attack"] = "no poison"
    return ", ".join(value if isinstance(value, str) else f"{key} {word(value)}" for key, value in values.items())


def poison(attack: str, rate: float) -> str:
    return "no poison" if attack == "none" or not rate else f"{exact_percent(rate)} {attack} poison"


def over_datasets(result: Result) -> pd.DataFrame:
    """Means over the datasets. Settings that hold no poison count as one, whatever attack or rate they name."""
    keys = [key for key in keys_of(result) if key != "dataset"]
    table = result.summary.groupby(keys, sort=False, dropna=False, as_index=False)[[*_SHORT, "true_rate"]].mean()
    clean = table["true_rate"] == 0
    return table.assign(attack=table["attack"].mask(clean, "none"), rate=table["rate"].mask(clean, 0)).drop_duplicates(keys)


def digest(result: Result) -> pd.DataFrame:
    """Means over the datasets, with the keys that do not vary left out."""
    table = over_datasets(result)
    keys = [key for key in keys_of(result) if key in ("attack", "rate", "defence", *varying(table, [key]))]
    return table[keys + _SHORT].reset_index(drop=True)


def conditions(result: Result) -> str:
    """What the numbers are means of."""
    summary = result.summary
    datasets, models = (listing(summary[key].unique(), 7) for key in ("dataset", "model"))
    return f"These are means over {counted(summary['n'].max(), 'repeat')} on {datasets}, with the net {models}."


def findings(result: Result) -> list[str]:
    """What each attack did, and how the defences fared against it."""
    table = over_datasets(result)
    others = [key for key in varying(table, keys_of(result)) if key not in ("attack", "rate", *DEFENCE_KEYS)]
    every = list(groups(table, ["attack", "rate", *others]))
    shown = extremes(every, MOST_SENTENCES, lambda part: -part[1]["test_accuracy_before"].min())
    sentences = [" ".join(_attack(rows, others)) for _, rows in shown]
    if len(every) > len(shown):
        sentences.append(f"Those are the worst settings and the best; the tables have {len(every) - len(shown)} more.")
    return [*sentences, conditions(result)]


def _attack(rows: pd.DataFrame, others: list[str]) -> Iterator[str]:
    first = rows.iloc[0]
    setting = f" ({named})" if (named := describe(first, others)) else ""
    yield (
        f"With {poison(first['attack'], first['rate'])}{setting} and no defence, test accuracy is "
        f"{first['test_accuracy_before']:.3f} and loss {first['test_loss_before']:.3f}."
    )
    defended = rows[rows["defence"] != "none"].dropna(subset="defence")
    if len(defended):
        best = defended.loc[(defended["fp"] + defended["fn"]).idxmin()]
        name = describe(best, ["defence", *varying(defended, ["classifier"])])
        who = f"Of the defences, {name} errs least: it" if len(defended) > 1 else f"The {name} defence"
        errors = f"removes {percent(best['fp'])} of the rows though they are clean (fp)"
        if first["attack"] != "none":
            errors += f" and keeps {percent(best['fn'])} that are poison (fn)"
        yield f"{who} {errors}, and accuracy after it is {best['test_accuracy']:.3f}."
