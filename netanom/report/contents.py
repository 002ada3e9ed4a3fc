"""What a report holds for a run of any kind: its summary, its figures and its full tables.

Each kind of run has a package of its name here, with the modules `summary` and `figures`. They are imported on demand,
so that only figures load matplotlib.

The kinds are "network", "assess" and "labels". A table's *keys* are the columns that say which setting a row is about,
such as `detector`, and its other columns are results. docs/run-folder.md describes the stored tables.
"""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from netanom.experiment.store.result import Result
from netanom.report.sweeps import LABEL_KEYS, NETWORK_KEYS, UNNOTICED
from netanom.report.tables import Summary, Table, weakest_first
from netanom.report.words import with_class_names

if TYPE_CHECKING:
    from netanom.report.charts import Chart

_TITLES = {
    "ranking": "Each campaign",
    "differences": "Paired ratios",
    "alarm_rates": "Other alarm rates",
    "summary": "Every setting",
    "evasion": "Cost of evasion",
    "floor": "Smallest DoS caught",
    "left_out": "Targets left out",
    "attacks": "Damage by attack",
    "defended": "Each defence, before and after",
    "defences": "Errors by defence",
    "classes": "Recall for each class",
    "failures": "Cells that failed",
}
"""The stored tables that a report shows. The others are there for the figures, or too long to read."""

_KEYS = {*NETWORK_KEYS, *LABEL_KEYS, "week", "weeks", "size_mbps", "flow", "class", "other"}
"""The columns that say what a row is about, as opposed to those that hold its results."""


def as_shown(result: Result) -> Result:
    """A run with each plug-in under the name of its class."""
    return replace(result, tables={name: with_class_names(rows) for name, rows in result.items()})


def summarise(result: Result) -> Summary:
    """The headline, the table and the caveats of a run."""
    summary = import_module(f"netanom.report.{result.kind}.summary").summarise(as_shown(result))
    if "failures" in result:
        failed = len(result["failures"])
        summary.caveats.insert(0, f"{failed:,} of the cells failed, and count in no mean: failures.csv lists them.")
    return summary


def figures(result: Result) -> Iterator["Chart"]:
    """The figures that the run's tables allow, not yet drawn."""
    return import_module(f"netanom.report.{result.kind}.figures").figures(as_shown(result))


def full_tables(result: Result) -> Iterator[Table]:
    """The stored tables that a report shows in full, each in a section that the reader can open."""
    for name, title in _TITLES.items():
        if name not in result or result[name].empty:
            continue
        rows = with_class_names(result[name])
        keys = {*_KEYS, *result.swept}
        if name == "evasion":  # Its scheme and volume are results.
            rows = weakest_first(rows)
            keys -= {"scheme", "volume"}
        if name == "alarm_rates":
            keys.add("alarm_rate")
        if result.kind == "assess":
            # An assessment calls the ends of its intervals `low` and `high`, and a `Table` finds them by their metric.
            metric = "ratio" if "ratio" in rows else UNNOTICED
            rows = rows.rename(columns={"low": f"{metric}_low", "high": f"{metric}_high"})
        key_columns = [column for column in rows if column in keys]
        if not key_columns:
            key_columns = [rows.columns[0]]
        yield Table(name, title, rows, key_columns)
