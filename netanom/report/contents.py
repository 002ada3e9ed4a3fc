"""What a report says about a run of either kind. Only `figures` loads matplotlib."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from netanom.experiment.store.result import Result

if TYPE_CHECKING:
    from netanom.report.style import Chart

_WORDS = {"network": "netanom.report.network.findings", "labels": "netanom.report.labels.findings"}
_DIGESTS = {"network": "netanom.report.network.digest", "labels": "netanom.report.labels.findings"}
_FIGURES = {"network": "netanom.report.network.figures", "labels": "netanom.report.labels.figures"}


def typed(values: pd.Series) -> pd.Series:
    """A swept key's values as a scenario spells them, with as many decimals as the finest one needs.

    >>> typed(pd.Series([0.9995, 0.5, None])).tolist(), typed(pd.Series([True])).tolist()
    (['0.9995', '0.5000', ''], ['true'])
    """
    if values.dtype.kind != "f":
        return values.astype(object).map(word)
    decimals = next((count for count in range(10) if ((values.round(count) - values).abs().max() < 1e-12)), 10)
    return values.map(lambda value: "" if pd.isna(value) else f"{value:.{decimals}f}")


def word(value: Any) -> str:
    """One value of a table in a sentence or a label."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def joined(words: Iterable[str]) -> str:
    """Words as a list in a sentence.

    >>> joined("abc")
    'a, b and c'
    """
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables of several runs as one, under a `run` column. A column that only some have keeps its place."""
    columns: list[str] = []
    for table in tables.values():
        for before, name in pairwise([None, *table.columns]):
            if name not in columns:
                columns.insert(columns.index(before) + 1 if before else 0, str(name))
    return pd.concat(tables, names=["run"])[columns].reset_index("run").reset_index(drop=True)


def findings(result: Result) -> list[str]:
    """The results in plain sentences."""
    sentences = import_module(_WORDS[result.kind]).findings(result)
    if "failures" in result:
        sentences.append(
            f"{len(result['failures']):,} of the cells failed, and count nowhere; failures.csv lists them."
        )
    return sentences


def digest(result: Result) -> pd.DataFrame:
    """The short table."""
    return import_module(_DIGESTS[result.kind]).digest(result)


def figures(result: Result) -> Iterator["Chart"]:
    return import_module(_FIGURES[result.kind]).figures(result)
