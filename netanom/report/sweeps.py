"""The results of a sweep as means with intervals. Every table, figure and sentence of a report starts here.

A *key* is a column that names a setting, such as `detector` or `volume`. Rows of different settings are never averaged
together. A *metric* is a column that holds a result, such as `fnr`.

A *target* is the flow or group of flows under attack, and its column is `flow`, or `target` in an assessment. `fnr` is
the share of DoS attacks that are missed, and `unnoticed_mbps` the rate of a *creeping* flood, which sends as much as
raises no alarm. A column `baseline_NAME` holds a metric without chaff. A *Week-Long* attack sends the same volume of
chaff in each week, and in a *Boiling Frog* attack the volume grows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arguments import checked
from netanom.core.arrays import Ints
from netanom.core.errors import InputError, suggest
from netanom.experiment.store.result import Result
from netanom.report.words import is_share

UNNOTICED = "unnoticed_mbps"

NETWORK_KEYS = ["detector", "scheme", "volume", "growth"]
LABEL_KEYS = ["dataset", "model", "attack", "rate", "defence"]

_TABLE_KEYS = {
    "network": {"flows": NETWORK_KEYS, "summary": NETWORK_KEYS},
    "labels": {"repeats": LABEL_KEYS, "summary": LABEL_KEYS, "classes": [*LABEL_KEYS, "class"]},
    "assess": {
        "ranking": ["detector", "weeks"],
        "alarm_rates": ["detector", "alarm_rate"],
        "targets": ["detector", "weeks", "attack"],
        "overall": ["detector"],
    },
}
"""For each kind of run, the tables that can be plotted, in order of preference, with their keys."""

_SAMPLE_COLUMNS = ("flow", "repeat")
"""An interval is taken over the first of these that has several values."""

_AVERAGED_COLUMNS = ("week", "size_mbps", "span", "target", *_SAMPLE_COLUMNS)
"""Columns that are averaged over, unless a plot or a table names them."""

_COLUMNS_AFTER_KEYS = ("week", "repeat", "test_loss", "test_recall", "guaranteed_mbps", UNNOTICED)
"""In each table of a result, one of these is the first column after the keys."""


@dataclass(frozen=True)
class Sweep:
    """Rows of a result table, and the columns among them that name a setting."""

    rows: pd.DataFrame
    keys: list[str]

    @property
    def grows(self) -> bool:
        """Whether this is a Boiling Frog attack, whose chaff grows week by week."""
        return "growth" in self.rows and bool((self.rows["growth"] > 1).any())

    @property
    def has_chaff(self) -> bool:
        """Whether these are rows of a network run, and some have an attacker."""
        return "volume" in self.rows and bool(self.rows["volume"].any())

    @property
    def metric(self) -> str:
        """The metric that says how well the attack did."""
        for name in ("fnr", UNNOTICED):
            if name in self.rows and self.rows[name].notna().any():
                return name
        return "test_accuracy"

    def varying_keys(self) -> list[str]:
        """The keys that tell the settings apart. In a comparison, `run` always does."""
        keys = [key for key in self.keys if key == "run" or varying(self.rows, [key])]
        if self.grows:  # The volume only follows from the growth and the week.
            return [key for key in keys if key != "volume"]
        return keys

    def where(self, chosen: pd.Series) -> "Sweep":
        """The rows for which `chosen` is true."""
        return Sweep(self.rows[chosen], self.keys)

    def means(self, named: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
        """The `averages` for each value of the `named` columns and of all other keys that vary.

        Unless `week` is named, a Week-Long attack is averaged over its weeks, and a Boiling Frog is taken at its last.
        """
        others = [key for key in self.varying_keys() if key not in named]
        if "size_mbps" in named and "size" in others:
            others.remove("size")  # It holds the same sizes, as they were typed.
        rows = self.rows
        shows_each_week = any(name in ("week", "test_week", "volume") for name in named)
        if self.grows and not shows_each_week:
            rows = self.last_weeks().rows
        return averages(rows, [*named, *others], metrics)

    def worst_settings(self, keys: Sequence[str]) -> list[dict[Any, Any]]:
        """For each value of the keys, the setting in which chaff does most `harm`."""
        metrics = [self.metric]
        if self.has_chaff:
            metrics.append(f"baseline_{self.metric}")
        means = self.means(keys, [name for name in metrics if name in self.rows])
        worst = highest(means, harm(means, self.metric), keys)
        return worst.filter(self.keys).to_dict("records")

    def last_weeks(self) -> "Sweep":
        """The rows of each setting's last week."""
        settings = self.rows.groupby(["growth", *self.varying_keys()], dropna=False)
        return self.where(self.rows["week"] == settings["week"].transform("max"))

    def attacked(self) -> "Sweep":
        """The settings that have chaff, if any does. The others only repeat the `baseline_` columns of these."""
        if self.grows:
            return self.where(self.rows["growth"] > 1)
        if self.has_chaff:
            return self.where(self.rows["volume"] > 0)
        return self


@checked
def table(
    result: Result | pd.DataFrame,
    rows: str | Sequence[str] | None = None,
    columns: str | None = None,
    values: str | None = None,
) -> pd.DataFrame:
    """A pivot table of one metric, for a run or an assessment.

    Each number is a mean over targets, repeats and weeks; for Boiling Frog, that of the last week. A swept key that
    neither `rows` nor `columns` names is added to the rows, so different settings are never averaged together.

    Args:
        result: A result, or rows of one of its tables.
        rows: One or more swept keys, or `week` or `flow`. By default the detector, or in a label run the dataset.
        columns: The key whose values become the columns. Without it there is one column, named after the metric.
        values: The metric. By default `fnr`, or `unnoticed_mbps` for a creeping flood, or `test_accuracy`.

    Returns:
        A DataFrame of numbers, with rows and columns in the scenario's order.

    >>> import netanom
    >>> table(netanom.run("classroom"), rows="detector", columns="volume", values="fnr").shape
    (1, 2)
    """
    column_keys = as_list(columns)
    sweep, named, metric = select(result, [*column_keys, *as_list(rows)], values)
    column_keys = named[: len(column_keys)]
    if len(named) == len(column_keys):  # No rows were named, so the first free key gives them.
        named.append(next(key for key in sweep.keys if key not in named))
    means = sweep.means(named, [metric]).dropna(subset=metric)
    row_keys = [key for key in means if key not in column_keys and key in (*named, *sweep.keys)]
    means = _sorted_by_appearance(means, row_keys)
    numbers = means.set_index(row_keys)[metric]
    if not column_keys:
        return numbers.to_frame()
    # Each value of the column key becomes a column.
    headings = means[column_keys[0]].to_numpy()
    by_heading = dict(list(numbers.groupby(headings, sort=False, dropna=False)))
    pivot = pd.concat(by_heading, axis="columns", names=column_keys, sort=False)
    return pivot.reindex(numbers.index.unique())


def _sorted_by_appearance(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Rows sorted by the keys, the first key foremost. Each key's values keep the order in which they first appear."""
    codes = [pd.factorize(rows[key], use_na_sentinel=False)[0] for key in keys]
    return rows.iloc[np.lexsort(codes[::-1])]  # NumPy sorts by the last array foremost.


def select(result: Result | pd.DataFrame, names: Sequence[str], metric: str | None) -> tuple[Sweep, list[str], str]:
    """Find the table of a result that has the keys and the metric which a user asks for.

    Args:
        result: A result, or rows of one of its tables.
        names: Keys as the user typed them: `components` or `detector.components`.
        metric: A metric, or None for the main one.

    Returns:
        The table, the columns that `names` stand for, and the metric.
    """
    sweeps = sweeps_of(result)
    for sweep in sweeps:
        keys = _nameable(sweep)
        columns = [_column_of(name, keys) for name in names]
        chosen = metric or sweep.metric
        has_keys = all(column in keys for column in columns)
        has_metric = chosen in _metrics(sweep) and chosen not in columns
        if has_keys and has_metric:
            if len(set(columns)) < len(columns):
                raise InputError(f"{' and '.join(names)} name one key in both roles. Give each key once.")
            return sweep, columns, chosen

    known = [key for sweep in sweeps for key in _nameable(sweep)]
    for name in names:
        if _column_of(name, known) not in known:
            raise InputError(f'"{name}" is not a key that this result sweeps. {suggest(name, known)}')
    metrics = [name for sweep in sweeps for name in _metrics(sweep)]
    if metric in metrics:
        raise InputError(f'No table of this result gives "{metric}" for each {" and ".join(names)}.')
    raise InputError(f'This result has no metric "{metric}". {suggest(str(metric), metrics)}')


def sweeps_of(result: Result | pd.DataFrame) -> list[Sweep]:
    """The tables of a result that can be plotted, or the one table that was passed in its place."""
    if isinstance(result, Result):
        return [sweep_of(result, name) for name in _TABLE_KEYS[result.kind] if name in result]
    if result.empty:
        raise InputError(
            "There is nothing to show, as no row is left. In a result's tables a plug-in has its full name, such as "
            '"mine.py:MyDetector", and a share is a fraction, such as 0.18.'
        )
    # A bare DataFrame does not say which columns are keys, but every table starts with them.
    keys = list(takewhile(lambda column: column not in _COLUMNS_AFTER_KEYS, result.columns))
    if not 0 < len(keys) < len(result.columns):
        raise InputError("There is nothing to show. Pass a result, or whole rows of one of its tables.")
    if _is_assessment(result):
        keys = [key for key in keys if key not in _AVERAGED_COLUMNS]
    return [Sweep(result, keys)]


def sweep_of(result: Result, name: str) -> Sweep:
    """One table of a result, with its keys."""
    rows = result[name]
    tables = _TABLE_KEYS[result.kind]
    main_keys = next(iter(tables.values()))
    own_keys = tables.get(name, main_keys)
    keys = dict.fromkeys(["run", *own_keys, *result.swept])
    return Sweep(rows, [key for key in keys if key in rows])


def as_list(names: str | Sequence[str] | None) -> list[str]:
    """No key, one key or several, as a list."""
    if isinstance(names, str):
        return [names]
    return [str(name) for name in names or ()]


def _nameable(sweep: Sweep) -> list[str]:
    """The columns that a user may put on an axis, or group by."""
    return [*sweep.keys, *(column for column in _AVERAGED_COLUMNS if column in sweep.rows)]


def _metrics(sweep: Sweep) -> list[str]:
    """The columns that a user may plot as a result: the numeric ones that are not keys, and `volume`."""
    numbers = sweep.rows.select_dtypes(["number", "bool"])
    return [name for name in numbers if name not in sweep.keys or name == "volume"]


def _column_of(name: str, columns: Sequence[str]) -> str:
    """The column of a scenario key: its whole path where there is such a column, and otherwise its last word."""
    words = name.removesuffix(".name").split(".")
    if "_".join(words) in columns and name != "size":
        return "_".join(words)
    if words[-1] == "size":  # That column holds sizes as they were typed, in any unit.
        return "size_mbps"
    if words[-1] == "scheme" and "attack" in columns:  # An assessment's attacks are schemes, each loud or quiet.
        return "attack"
    return words[-1]


def averages(rows: pd.DataFrame, keys: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """The mean of each metric for each value of the keys, with its 95% interval.

    Intervals are Student's, over targets, or with one target over repeats. Each target's rows are averaged first.
    Rates of unnoticed traffic differ by orders of magnitude, so they are averaged in logarithms.

    Args:
        rows: Rows of a result table.
        keys: The columns to group by.
        metrics: The columns to average.

    Returns:
        A row for each value of `keys`, in order of appearance. Each metric has the columns `NAME`, `NAME_low` and
        `NAME_high`. The last two are NaN where there is a single sample.
    """
    # Number the settings, and start the result with one row of keys for each.
    settings = rows.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    keys_by_setting = rows[list(keys)].set_axis(settings)
    means = keys_by_setting[~keys_by_setting.index.duplicated()]
    sample = sample_column(rows)
    samples = pd.factorize(rows[sample])[0] if sample else settings
    for metric in metrics:
        estimate = _mean_with_interval(rows, metric, settings, samples)
        means = means.join(estimate.clip(0, _largest_possible(rows, metric)))

    if _is_assessment(rows) and "low" in rows and len(means) == len(rows):
        # An assessment stores intervals of its own, which resample whole spans of weeks.
        means[[f"{UNNOTICED}_low", f"{UNNOTICED}_high"]] = rows[["low", "high"]].to_numpy()
    return means.reset_index(drop=True)


def _mean_with_interval(rows: pd.DataFrame, metric: str, settings: Ints, samples: Ints) -> pd.DataFrame:
    """The three columns of `averages` for one metric, indexed by the number of the setting.

    Args:
        rows: Rows of a result table.
        metric: The column to average.
        settings: The number of each row's setting.
        samples: The number of each row's target or repeat.
    """
    from scipy.special import stdtrit

    values = rows[metric].astype(float)
    if is_geometric(metric):
        values = np.log(values)
    skip_missing = metric != "guaranteed_mbps"  # If one week has no guarantee, the mean has none either.
    sample_means = values.groupby([settings, samples]).mean(skipna=skip_missing)
    by_setting = sample_means.groupby(level=0)
    mean = by_setting.mean(skipna=skip_missing)
    # Half of the interval: the 97.5% quantile of Student's t, times the standard error of the mean.
    margin = stdtrit(by_setting.count() - 1, 0.975) * by_setting.sem()
    estimate = pd.DataFrame({metric: mean, f"{metric}_low": mean - margin, f"{metric}_high": mean + margin})
    if is_geometric(metric):
        estimate = np.exp(estimate)
    return estimate


def sample_column(rows: pd.DataFrame) -> str | None:
    """The column that intervals are taken over, or None where the rows allow no interval."""
    if _is_assessment(rows):  # Its targets share their weeks, so they are no independent samples.
        return None
    return next(iter(varying(rows, _SAMPLE_COLUMNS)), None)


def _is_assessment(rows: pd.DataFrame) -> bool:
    """Whether rows are an assessment's. `low`, `span` or `target` would not tell, as a plug-in may have such a key."""
    return UNNOTICED in rows and "week" not in rows


def is_geometric(metric: str) -> bool:
    """Whether a metric is averaged in logarithms, and drawn on a logarithmic axis."""
    return metric.endswith((UNNOTICED, "guaranteed_mbps"))


def _largest_possible(rows: pd.DataFrame, metric: str) -> float:
    """The upper limit of a metric, at which its interval is cut off."""
    if metric.endswith("auc") or (is_share(metric) and metric != "volume"):
        return 1
    if metric.endswith(UNNOTICED) and "size_mbps" in rows:
        return rows["size_mbps"].max()  # The most that the attacker may send.
    return np.inf


def varying(rows: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Those of `columns` that have more than one value in the rows."""
    return [name for name in dict.fromkeys(columns) if name in rows and rows[name].nunique(dropna=False) > 1]


def groups(rows: pd.DataFrame, keys: Sequence[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows of each value of the keys, with that value, in order of appearance. No keys give one group."""
    if not keys:
        return [({}, rows)]
    grouped = rows.groupby(list(keys), sort=False, dropna=False)
    return [(dict(zip(keys, values, strict=True)), group) for values, group in grouped]


def matching(rows: pd.DataFrame, setting: Mapping[Any, Any]) -> pd.Series:
    """Which rows have the values of a setting. A key that is empty on either side does not apply, and so matches."""
    matches = pd.Series(True, rows.index)
    for key, value in setting.items():
        if key in rows and pd.notna(value):
            matches &= (rows[key] == value) | rows[key].isna()
    return matches


def harm(rows: pd.DataFrame, metric: str) -> pd.Series:
    """By how much chaff raises a metric in each row. Where there is no chaff or no baseline, the metric itself."""
    if f"baseline_{metric}" not in rows:
        return rows[metric]
    if is_geometric(metric):
        return rows[metric] / rows[f"baseline_{metric}"].fillna(1)
    return rows[metric] - rows[f"baseline_{metric}"].fillna(0)


def highest(rows: pd.DataFrame, values: pd.Series, keys: Sequence[str]) -> pd.DataFrame:
    """For each value of the keys, the row at which `values` is highest; the first, where several tie."""
    # Rounding makes values tie that differ by floating-point error alone.
    highest_first = values.round(12).sort_values(ascending=False, kind="stable").index
    return rows.loc[highest_first].drop_duplicates(list(keys)).sort_index()
