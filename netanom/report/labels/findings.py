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

_TESTED = [f"{name}{when}" for name in ("test_accuracy", "worst_recall", "test_loss") for when in ("_before", "")]
_SHORT = [*_TESTED, "fp", "fn", "estimated_rate"]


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
    metrics = [name for name in (*_SHORT, "true_rate") if name in result.summary]
    table = result.summary.groupby(keys, sort=False, dropna=False, as_index=False)[metrics].mean()
    clean = table["true_rate"] == 0
    return table.assign(attack=table["attack"].mask(clean, "none"), rate=table["rate"].mask(clean, 0)).drop_duplicates(
        keys
    )


def digest(result: Result) -> pd.DataFrame:
    """Means over the datasets, with the keys that do not vary left out."""
    table = over_datasets(result)
    keys = [key for key in keys_of(result) if key in ("attack", "rate", "defence", *varying(table, [key]))]
    return table[keys + [name for name in _SHORT if name in table]].reset_index(drop=True)


def caption(result: Result) -> str:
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
    return [*sentences, caption(result)]


def undefended_first(table: pd.DataFrame) -> pd.DataFrame:
    """An attack may make other poison for each defence, so what it does unhindered is read where there is none."""
    return table.iloc[(table["defence"] != "none").argsort(kind="stable")]


def _attack(rows: pd.DataFrame, others: list[str]) -> Iterator[str]:
    first = undefended_first(rows).iloc[0]
    setting = f" ({named})" if (named := describe(first, others)) else ""
    tailored = rows["test_loss_before"].nunique() > 1
    against = f", made to get past {first['defence']}," if tailored and first["defence"] != "none" else ""
    yield (
        f"With {poison(first['attack'], first['rate'])}{setting}{against} and no defence, test accuracy is "
        f"{_accuracy(first, '_before')} and loss {first['test_loss_before']:.3f}."
    )
    defended = rows[rows["defence"] != "none"].dropna(subset="defence")
    if len(defended):
        best = defended.loc[(defended["fp"] + defended["fn"]).idxmin()]
        name = describe(best, ["defence", *varying(defended, ["classifier"])])
        among = "Of the defences, each against poison made for it," if tailored else "Of the defences,"
        who = f"{among} {name} errs least: it" if len(defended) > 1 else f"The {name} defence"
        errors = f"removes clean rows that make up {percent(best['fp'])} of the training set (fp)"
        if first["attack"] != "none":
            errors += f" and keeps poison that makes up {percent(best['fn'])} (fn)"
        yield f"{who} {errors}. Accuracy after it is {_accuracy(best, '')}."


def _accuracy(row: pd.Series, when: str) -> str:
    recall = f" (recall {row[f'worst_recall{when}']:.3f} for the worst class)" if "worst_recall" in row else ""
    return f"{row[f'test_accuracy{when}']:.3f}{recall}"
