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


def merge(parts: Tables, names: pd.DataFrame, datasets: Sequence[Dataset]) -> Tables:
    """`names` has a row for each setting, and takes the place of the parts' `setting` column."""
    attacks = names.drop(columns=["defence", "classifier"], errors="ignore")

    def named(table: pd.DataFrame, by: pd.DataFrame = names) -> pd.DataFrame:
        table = table.sort_values("setting", kind="stable", ignore_index=True)
        return pd.concat([by.loc[table["setting"]].reset_index(drop=True), table.drop(columns="setting")], axis=1)

    groups = parts["repeats"].drop(columns="repeat").groupby("setting")
    summary = groups.mean().join(groups.std().add_suffix("_sd")).assign(n=groups.size())
    tables = {"summary": named(summary.reset_index())}
    tables |= dict(_paper_tables(tables["summary"], list(names)))
    tables["repeats"] = named(parts["repeats"])
    if "roc" in parts:
        tables["roc"] = named(parts["roc"].groupby(["setting", "fpr"], as_index=False).mean())
    if "knees" in parts:
        tables["knees"] = named(parts["knees"])
    tables |= {name: named(parts[name], attacks) for name in _DRAWN if name in parts}
    if "poison" in parts:
        tables |= _exports(parts, attacks, datasets)
        files = _file_names(attacks)
        poison = parts["poison"]
        poison["file"] = [f"{files[s]}-{r}.csv" for s, r in zip(poison["setting"], poison["repeat"], strict=True)]
        tables["poison"] = named(poison.sort_values(["repeat", "row"]), attacks)
    return tables


def _file_names(attacks: pd.DataFrame) -> list[str]:
    """For each setting, a stem from its values that is safe as a file's name, and its attack's alone."""
    rows = [tuple(map(str, row)) for row in attacks.itertuples(index=False)]
    stems: dict[tuple[str, ...], str] = {}
    for row in dict.fromkeys(rows):
        stem = "poisoned-" + re.sub(r"[^a-z0-9_.-]+", "_", "-".join(row).lower())[:150]
        stems[row] = f"{stem}_{len(stems)}" if stem in stems.values() else stem
    return [stems[row] for row in rows]


def _exports(parts: Tables, attacks: pd.DataFrame, datasets: Sequence[Dataset]) -> Tables:
    files, tables = _file_names(attacks), {}
    for name, table in parts.items():
        if found := re.fullmatch(r"poisoned-(\d+)-(\d+)", name):
            features = list(datasets[int(found[1])].features)
            label = next(name for name in ("label", "class", "poisoned label") if name not in features)
            tables[f"{files[int(found[1])]}-{found[2]}"] = table.set_axis([*features, label], axis=1)
    return tables


def _paper_tables(summary: pd.DataFrame, keys: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """`attacks` is the paper's Table 2, `defended` its Tables 3, 5 and 6, and `defences` its Table 4."""
    defended = summary[summary["defence"] != "none"]
    if summary["attack"].nunique() > 1:
        rest = [key for key in keys if key not in ("defence", "classifier")]
        before = {"test_loss_before": "loss", "test_accuracy_before": "accuracy"}
        yield "attacks", _across(summary.drop_duplicates(rest), rest, "attack", before)
    if len(defended):
        guess = defended["true_rate"] * (1 - defended["true_rate"])
        columns = [*keys, "estimated_rate", "random", "fp", "fn", *_TESTED]
        yield "defended", _with_means(defended.assign(random=guess)[columns], keys)
    if defended["defence"].nunique() > 1:
        yield "defences", _across(defended, keys, "defence", {"fp": "fp", "fn": "fn"})


def _across(table: pd.DataFrame, keys: list[str], key: str, metrics: dict[str, str]) -> pd.DataFrame:
    """A column for each metric and each value of `key`."""
    rest = [other for other in keys if other != key]
    wide = table[rest].drop_duplicates()
    for metric, title in metrics.items():
        for value, rows in table.groupby(key, sort=False):
            wide = wide.merge(rows[[*rest, metric]].rename(columns={metric: f"{title}_{value}"}), on=rest, how="left")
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
