"""Choosing and grouping the rows of result tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

T = TypeVar("T")

Group: TypeAlias = tuple[dict[str, Any], pd.DataFrame]
"""The values of some columns, and the rows that have them."""


def groups(table: pd.DataFrame, columns: Sequence[str]) -> Iterator[Group]:
    """The rows of each value of these columns, in the order of the scenario."""
    if not (columns := list(dict.fromkeys(columns))):
        yield {}, table
        return
    for values, rows in table.groupby(columns, sort=False, dropna=False):
        yield dict(zip(columns, values, strict=True)), rows


def where(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    """The rows that have these values."""
    for name, value in values.items():
        table = table[table[name].isna() if pd.isna(value) else table[name] == value]
    return table


def matching(table: pd.DataFrame, wanted: pd.DataFrame) -> pd.DataFrame:
    """The rows, in their order, that agree with some row of `wanted` in all of its columns."""
    found = table[list(wanted)].merge(wanted.drop_duplicates(), how="left", indicator=True)
    return table[(found["_merge"] == "both").to_numpy()]


def varying(table: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Those of `columns` that have more than one value in the table."""
    return [name for name in dict.fromkeys(columns) if name in table and table[name].nunique(dropna=False) > 1]


def thinned(values: Sequence[T], most: int) -> list[T]:
    """At most this many of the values, evenly spread, the ends included."""
    return [
        values[place]
        for place in np.unique(np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int))
    ]


def extremes(items: Sequence[T], most: int, harm: Callable[[T], float]) -> list[T]:
    """At most this many items, in their order: the one of least `harm`, and otherwise those of most.

    >>> extremes([3, 9, 1, 7, 5], 3, float)
    [9, 1, 7]
    """
    if len(items) <= most:
        return list(items)
    ranked = np.argsort([-harm(item) for item in items], kind="stable")
    return [items[place] for place in sorted([*ranked[: most - 1], ranked[-1]])]


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables of several runs as one, under a `run` column. A column that only some have keeps its place."""
    columns: list[str] = []
    for table in tables.values():
        for before, name in pairwise([None, *table.columns]):
            if name not in columns:
                columns.insert(columns.index(before) + 1 if before else 0, str(name))
    return pd.concat(tables, names=["run"])[columns].reset_index("run").reset_index(drop=True)
