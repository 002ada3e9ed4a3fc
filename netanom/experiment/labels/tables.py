"""A label run's tables: the summary, and the same numbers in the layout of Tables 2 to 6 of Müller et al. (2020).

A *setting* is one combination of the swept values. Of a defence's mistakes, `fp` counts the clean rows that it flags
and `fn` the poison that it keeps, both as shares of all training rows. docs/label-poisoning.md lists the other columns.
"""

import numpy as np
import pandas as pd

from netanom.experiment.study import Tables

_PICTURE_TABLES = ("points", "surface", "trajectory", "landscape")
"""The data behind the figures of single attacks, from `pictures.py`."""
_TEST_COLUMNS = ["test_loss_before", "test_loss", "test_accuracy_before", "test_accuracy"]


def result_tables(parts: Tables, names: pd.DataFrame, attack_names: pd.DataFrame) -> Tables:
    """Make the run's tables.

    Args:
        parts: The joined rows of all tasks, in which the column `setting` holds a setting's index.
        names: A row for each setting, with the columns that name it.
        attack_names: The same without the defence, for the tables that no defence bears on.

    Returns:
        `summary`, `classes` and `repeats`; the paper's `attacks`, `defended` and `defences` where the run has something
        to compare; and whichever tables for figures the tasks made.
    """
    summary = with_names(_over_repeats(parts["repeats"], ["setting"]), names)
    tables = {"summary": summary}
    if summary["attack"].nunique() > 1:
        finished = np.unique(parts["repeats"]["setting"])
        tables["attacks"] = _attacks_table(summary, attack_names.loc[finished].reset_index(drop=True))
    defended = summary[summary["defence"] != "none"]
    if len(defended):
        tables["defended"] = _defended_table(defended, list(names))
    if defended["defence"].nunique() > 1:  # The paper's Table 4.
        tables["defences"] = _side_by_side(defended, list(names), "defence", {"fp": "fp", "fn": "fn"})
    tables["classes"] = with_names(_over_repeats(parts["classes"], ["setting", "class"]), names)
    tables["repeats"] = with_names(parts["repeats"], names)
    if "roc" in parts:
        tables["roc"] = with_names(parts["roc"].groupby(["setting", "fpr"], as_index=False).mean(), names)
    if "knees" in parts:
        tables["knees"] = with_names(parts["knees"], names)
    for table in _PICTURE_TABLES:
        if table in parts:
            tables[table] = with_names(parts[table], attack_names)
    return tables


def with_names(table: pd.DataFrame, names: pd.DataFrame) -> pd.DataFrame:
    """The table in the order of the settings, with each setting's row of `names` in place of its index."""
    table = table.sort_values("setting", kind="stable", ignore_index=True)
    leading = names.loc[table["setting"]].reset_index(drop=True)
    return pd.concat([leading, table.drop(columns="setting")], axis=1)


def _over_repeats(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The mean of each column, its standard deviation as `_sd`, and the number of repeats as `n`."""
    groups = table.drop(columns="repeat").groupby(keys, sort=False)
    summary = groups.mean().join(groups.std().add_suffix("_sd"))
    return summary.assign(n=groups.size()).reset_index()


def _attacks_table(summary: pd.DataFrame, attack_names: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 2: the undefended net under each attack. Both arguments have the same rows."""
    titles = {"test_loss_before": "loss", "test_accuracy_before": "accuracy"}
    keys = list(attack_names)
    table = attack_names.join(summary[list(titles)])
    # Without a rate of its own, the clean net stands beside the attacks of every rate.
    table["rate"] = table["rate"].mask(table["attack"] == "none")
    # An adaptive attack makes other poison for each defence. Prefer its row for no defence, if that was run.
    is_defended = summary["defence"] != "none"
    undefended_first = table.loc[np.argsort(is_defended, kind="stable")]
    one_for_each_attack = undefended_first.drop_duplicates(keys).sort_index()
    return _side_by_side(one_for_each_attack, keys, "attack", titles)


def _defended_table(defended: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The paper's Tables 3, 5 and 6. `random` is the fp, and the fn, of flagging the true share of rows at random."""
    table = defended.assign(random=defended["true_rate"] * (1 - defended["true_rate"]))
    return _with_means(table[[*keys, "estimated_rate", "random", "fp", "fn", *_TEST_COLUMNS]], keys)


def _side_by_side(table: pd.DataFrame, keys: list[str], pivot: str, titles: dict[str, str]) -> pd.DataFrame:
    """Pivot a table, so that each metric has a column for each attack or defence.

    A key that does not apply to an attack is empty in its rows. That attack's numbers are then repeated beside every
    value of the key: `flip` stands beside `back-gradient` at each number of steps.

    Args:
        table: A row for each setting.
        keys: The columns that name a setting.
        pivot: The one of them whose values become columns.
        titles: For each metric, the start of the names of its new columns.
    """
    others = [key for key in keys if key != pivot]
    groups = {value: table[table[pivot] == value] for value in table[pivot].unique()}
    own_keys = {value: [key for key in others if rows[key].notna().any()] for value, rows in groups.items()}

    # First the rows, without their numbers. Start with the group that has most keys. A later group adds a row only if
    # no row so far agrees with it in all the keys that apply to that group.
    wide = table[others].head(0)
    for value in sorted(groups, key=lambda value: -len(own_keys[value])):
        rows = groups[value]
        rows_so_far = wide[own_keys[value]].drop_duplicates()
        matches = rows[own_keys[value]].merge(rows_so_far, how="left", indicator=True)
        is_new = (matches["_merge"] == "left_only").to_numpy()
        wide = pd.concat([wide, rows.loc[is_new, others]])
    wide = wide.sort_index()

    for metric, title in titles.items():
        for value, rows in groups.items():
            column = rows[[*own_keys[value], metric]].rename(columns={metric: f"{title}_{value}"})
            wide = wide.merge(column, how="left", on=own_keys[value])
    return _with_means(wide, others)


def _with_means(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Blocks of rows that differ only in the dataset, each closed by its mean and standard deviation over datasets."""
    blocks = []
    for _, block in table.groupby([key for key in keys if key != "dataset"], sort=False, dropna=False):
        blocks.append(block)
        if len(block) > 1:
            values = block.drop(columns=keys)
            blocks.append(block.head(1).assign(dataset="mean", **values.mean()))
            blocks.append(block.head(1).assign(dataset="std", **values.std()))
    return pd.concat(blocks, ignore_index=True)
