"""A label run in plain sentences, and its short table."""

import pandas as pd

from netanom.experiment.store.result import Result

MOST_SENTENCES = 12

_SHORT = ["test_accuracy_before", "test_accuracy", "test_loss_before", "test_loss", "fp", "fn", "estimated_rate"]


def keys_of(result: Result) -> list[str]:
    """The columns that name a setting."""
    return list(dict.fromkeys(["dataset", "model", "attack", "rate", "defence", *result.swept]))


def varying(table: pd.DataFrame, keys: list[str]) -> list[str]:
    """Those of `keys` that tell the table's rows apart."""
    return [key for key in keys if key in table and table[key].nunique(dropna=False) > 1]


def describe(row: "pd.Series | dict", keys: list[str]) -> str:
    """A setting by some of its keys: names as they are, and other values behind their key."""
    return ", ".join(str(row[key]) if isinstance(row[key], str) else f"{key} {row[key]}" for key in keys)


def _over_datasets(result: Result) -> pd.DataFrame:
    keys = [key for key in keys_of(result) if key != "dataset"]
    return result.summary.groupby(keys, sort=False, dropna=False, as_index=False)[[*_SHORT, "true_rate"]].mean()


def digest(result: Result) -> pd.DataFrame:
    """Means over the datasets, with the keys that do not vary left out."""
    table = _over_datasets(result)
    keys = [key for key in keys_of(result) if key in ("attack", "defence", *varying(table, keys_of(result)))]
    return table[keys + _SHORT]


def findings(result: Result) -> list[str]:
    """What each attack did, and how the defences fared against it."""
    table, summary = _over_datasets(result), result.summary
    datasets, repeats = summary["dataset"].unique(), summary["n"].max()
    over = datasets[0] if len(datasets) == 1 else f"{len(datasets)} datasets"
    sentences = [f"Figures are means over {over} and {repeats} repeat{'s' * int(repeats > 1)}."]
    others = [key for key in varying(table, keys_of(result)) if key not in ("attack", "rate", "defence", "classifier")]
    table["attack"] = table["attack"].where(table["true_rate"] > 0, "none")
    table["rate"] = table["rate"].where(table["true_rate"] > 0, 0)
    table = table.drop_duplicates([key for key in keys_of(result) if key != "dataset"])
    for _, rows in table.groupby([*others, "attack", "rate"], sort=False, dropna=False):
        first = rows.iloc[0]
        clean = first["attack"] == "none"
        start = "With no poison" if clean else f"With {100 * first['rate']:.3g}% {first['attack']} poison"
        sentence = (
            f"{start}{f' ({describe(first, others)})' if others else ''}, test accuracy is "
            f"{first['test_accuracy_before']:.3f} and loss {first['test_loss_before']:.2f}."
        )
        defended = rows[rows["defence"] != "none"].assign(errors=rows["fp"] + rows["fn"]).dropna(subset="defence")
        if len(defended):
            best = defended.loc[defended["errors"].idxmin()]
            name = describe(best, ["defence", *varying(defended, ["classifier"])])
            who = f"Of the defences, {name} errs least: it" if len(defended) > 1 else f"The {name} defence"
            errors = f"removes {best['fp']:.1%} of the rows" if clean else f"has fp + fn of {best['errors']:.3f}"
            sentence += f" {who} {errors}, and accuracy after it is {best['test_accuracy']:.3f}."
        sentences.append(sentence)
    if len(sentences) > MOST_SENTENCES:
        sentences[MOST_SENTENCES:] = [f"The summary has {len(sentences) - MOST_SENTENCES} more attack settings."]
    return sentences
