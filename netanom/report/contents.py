"""What a report says about a run of any kind. Only figures load matplotlib.

Each kind of run has a package of its name here, with the modules `findings`, `figures` and `comparison`.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

import pandas as pd

from netanom.experiment.store.result import Result
from netanom.report.words import typed

if TYPE_CHECKING:
    from netanom.report.drawing.layout import Chart

__all__ = ["comparison", "digest", "digest_caption", "figures", "findings", "typed"]


def findings(result: Result) -> list[str]:
    """The results of a run in plain sentences, each with its conditions."""
    sentences = _module(result, "findings").findings(result)
    if "failures" in result:
        sentences.append(
            f"{len(result['failures']):,} of the cells failed, and count nowhere; failures.csv lists them."
        )
    return sentences


def digest(result: Result) -> pd.DataFrame:
    """The short table, which holds the numbers of the main findings."""
    return _module(result, "findings").digest(result)


def digest_caption(result: Result) -> str:
    """The conditions that all rows of the short table share."""
    return _module(result, "findings").caption(result)


def figures(result: Result) -> Iterator["Chart"]:
    """The figures that the run's tables allow, not yet drawn."""
    return _module(result, "figures").figures(result)


def comparison(results: Mapping[str, Result]) -> tuple[list[str], pd.DataFrame, list["Chart"]]:
    """Findings, a short table and figures for runs of one kind, which are given by name."""
    return _module(next(iter(results.values())), "comparison").comparison(results)


def _module(result: Result, name: str) -> ModuleType:
    return import_module(f"netanom.report.{result.kind}.{name}")
