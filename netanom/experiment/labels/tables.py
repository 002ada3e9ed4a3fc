"""A label run's tables: the summary, and the same numbers in the layout of the paper's Tables 2 to 6."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from netanom.experiment.study import Tables
from netanom.labels.data.datasets import Dataset

FPR = np.linspace(0, 1, 201)
"""Where ROC curves are averaged."""

_DRAWN = ("points", "surface", "trajectory", "landscape")
_TESTED = ["test_loss_before", "test_loss", "test_accuracy_before", "test_accuracy"]


def merge(
    parts: Tables, names: pd.DataFrame, attacks: pd.DataFrame, adaptive: Sequence[bool], datasets: Sequence[Dataset]
) -> Tables:
    """The run's tables from its tasks' parts. Every other argument has a row for each setting.

    `names` takes the place of the parts' `setting` column, and `attacks` does in tables that no defence bears on.
    An `adaptive` attack makes other poison for each defence.
    """

    def named(table: pd.DataFrame, by: pd.DataFrame = names) -> pd.DataFrame:
        table = table.sort_values("setting", kind="stable", ignore_index=True)
        return pd.concat([by.loc[table["setting"]].reset_index(drop=True), table.drop(columns="setting")], axis=1)

    tables = {"summary": named(_over_repeats(parts["repeats"], ["setting"]))}
    tables |= dict(_paper_tables(tables["summary"], list(names), attacks.loc[np.unique(parts["repeats"]["setting"])]))
    tables["classes"] = named(_over_repeats(parts["classes"], ["setting", "class"]))
    tables["repeats"] = named(parts["repeats"])
    if "roc" in parts:
        tables["roc"] = named(parts["roc"].groupby(["setting", "fpr"], as_index=False).mean())
    if "knees" in parts:
        tables["knees"] = named(parts["knees"])
    tables |= {name: named(parts[name], attacks) for name in _DRAWN if name in parts}
    if "poison" in parts:
        files = _file_stems([(names if own else attacks).iloc[at] for at, own in enumerate(adaptive)])
        for name, table in parts.items():
            if found := re.fullmatch(r"poisoned-(\d+)-(\d+)", name):
                tables[f"{files[int(found[1])]}-{found[2]}"] = _under_own_columns(table, datasets[int(found[1])])
        poison = parts["poison"]
        poison["file"] = [f"{files[s]}-{r}.csv" for s, r in zip(poison["setting"], poison["repeat"], strict=True)]
        tables["poison"] = named(poison.sort_values(["repeat", "row"]), attacks)
    return tables


def _over_repeats(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    groups = table.drop(columns="repeat").groupby(keys, sort=False)
    return groups.mean().join(groups.std().add_suffix("_sd")).assign(n=groups.size()).reset_index()


def _file_stems(settings: Sequence[pd.Series]) -> list[str]:
    """For each setting, a stem from its values that is safe as a file's name, and differs where they do."""
    rows = [tuple(map(str, values.dropna())) for values in settings]
    stems: dict[tuple[str, ...], str] = {}
    for row in dict.fromkeys(rows):
        stem = "poisoned-" + re.sub(r"[^a-z0-9_.-]+", "_", "-".join(row).lower())[:150]
        stems[row] = f"{stem}_{len(stems)}" if stem in stems.values() else stem
    return [stems[row] for row in rows]


def _under_own_columns(table: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """An exported set, whose last column is the label, with the dataset's names, words and whole numbers."""
    columns = dataset.columns
    *values, labels = (column.to_numpy() for _, column in table.items())
    for at, words in columns.categories.items():
        values[at] = np.array([word or None for word in words], object)[values[at].astype(int)]
    for at in columns.whole:
        values[at] = values[at].astype(int) if np.abs(values[at]).max() < 2**53 else values[at]
    named = list(zip(columns.names, values, strict=True))
    name, position = dataset.label_column or ("label", len(named))
    named.insert(position, (name, labels))
    return pd.DataFrame(dict(named))


def _paper_tables(summary: pd.DataFrame, keys: list[str], attacks: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """`attacks` is the paper's Table 2, `defended` its Tables 3, 5 and 6, and `defences` its Table 4."""
    defended = summary[summary["defence"] != "none"]
    if summary["attack"].nunique() > 1:
        before = {"test_loss_before": "loss", "test_accuracy_before": "accuracy"}
        table = attacks.reset_index(drop=True).join(summary[list(before)])
        # An adaptive attack counts as it is aimed at no defence, where that was run.
        chosen = table.loc[np.argsort(summary["defence"] != "none", kind="stable")].drop_duplicates(list(attacks))
        yield "attacks", _across(chosen.sort_index(), list(attacks), "attack", before)
    if len(defended):
        guess = defended["true_rate"] * (1 - defended["true_rate"])
        columns = [*keys, "estimated_rate", "random", "fp", "fn", *_TESTED]
        yield "defended", _with_means(defended.assign(random=guess)[columns], keys)
    if defended["defence"].nunique() > 1:
        yield "defences", _across(defended, keys, "defence", {"fp": "fp", "fn": "fn"})


def _across(table: pd.DataFrame, keys: list[str], key: str, metrics: dict[str, str]) -> pd.DataFrame:
    """A column for each metric and each value of `key`. Its numbers repeat over the keys that do not apply to it."""
    rest = [other for other in keys if other != key]
    groups = [(value, rows.dropna(axis=1, how="all")) for value, rows in table.groupby(key, sort=False)]
    wide = table[rest].iloc[:0]
    for _, rows in sorted(groups, key=lambda group: -sum(column in group[1] for column in rest)):
        own = rows[[column for column in rest if column in rows]]
        joined = own.merge(wide[list(own)].drop_duplicates(), how="left", indicator=True)
        wide = pd.concat([wide, table.loc[own.index[joined["_merge"] == "left_only"], rest]])
    wide = wide.sort_index()
    for metric, title in metrics.items():
        for value, rows in groups:
            own_keys = [column for column in rest if column in rows]
            wide = wide.merge(rows[[*own_keys, metric]].rename(columns={metric: f"{title}_{value}"}), "left", own_keys)
    return _with_means(wide, rest)


def _with_means(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Blocks that differ only in the dataset, each closed by its mean and standard deviation over datasets."""
    blocks = []
    for _, block in table.groupby([key for key in keys if key != "dataset"], sort=False, dropna=False):
        blocks.append(block)
        if len(block) > 1:
            values = block.drop(columns=keys)
            blocks.append(block.head(1).assign(dataset="mean", **values.mean()))
            blocks.append(block.head(1).assign(dataset="std", **values.std()))
    return pd.concat(blocks, ignore_index=True)
