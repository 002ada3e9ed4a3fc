"""`netanom.plot`: any metric against any swept key. Most figures of a report are made of such plots.

A *key* is a column that names a setting, such as `volume`, and a *metric* one that holds a result, such as `fnr`. A
metric's *baseline* is its value without chaff, in the column `baseline_NAME`, and is drawn as a dotted line.
`sweeps.py` makes the means and intervals, and this file draws them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from pandas.api.types import is_any_real_numeric_dtype

from netanom.core.arguments import checked
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.experiment.store.result import Result
from netanom.report.style import GREY, axes_or_new, line_style, plain, set_range
from netanom.report.sweeps import Sweep, as_list, groups, is_geometric, select
from netanom.report.words import SHARE_KEYS, axis_label, describe, exact_percent, is_share, key_text, with_class_names

_BASELINE_ID = "baseline"
"""Marks the dotted lines among those that the axes hold."""

MAX_LINES = 8
"""A report draws no more lines in a panel than there are colours."""

_MAX_MARKERS = 12
"""A longer line gets a marker and an interval only at every few points."""

_LETTERS_PER_AXIS = 36
"""About as many as fit side by side under a panel of a report."""

_INTERVAL_REACH = 2.5
"""With few targets an interval spans decades. A logarithmic axis follows it only to this factor beyond the points."""


@checked
def plot(
    result: Result | pd.DataFrame,
    x: str,
    y: str | None = None,
    by: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a metric against a swept key, for a run or an assessment.

    Each point is a mean over targets, repeats and weeks; for Boiling Frog, that of the last week. Its bar is the 95%
    interval over targets, or with one target over repeats. A dotted line gives the same without chaff.

    Args:
        result: A result, or rows of one of its tables, such as `result.flows.query("volume == 0.18")`.
        x: A swept key, such as `components` or `detector.components`; or `week`, or `flow`.
        y: The metric. By default `fnr`, or `unnoticed_mbps` for a creeping flood, or `test_accuracy`.
        by: One or more keys, each of whose values gets a line. Any other swept key also gets lines of its own, so
            different settings are never averaged together.
        ax: The axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes.

    >>> import netanom
    >>> from matplotlib.figure import Figure
    >>> plot(netanom.run("classroom"), x="volume", y="auc", ax=Figure().subplots()).get_ylabel()
    'Area under the ROC curve'
    """
    sweep, named, metric = select(result, [x, *as_list(by)], y)
    sweep = sweep.where(sweep.rows[metric].notna() & sweep.rows[named[0]].notna())
    if sweep.rows.empty:
        raise InputError(f"No row of this result has both {x} and {metric}.")
    sweep = Sweep(with_class_names(sweep.rows), sweep.keys)
    return draw_sweep(sweep, named[0], metric, axes_or_new(ax), by=named[1:])


def draw_sweep(sweep: Sweep, x: str, metric: str, ax: Axes, by: Sequence[str] = ()) -> Axes:
    """Draw a line for each setting of a sweep. The arguments are those of `plot`, and already checked."""
    baseline = f"baseline_{metric}"
    has_baseline = baseline in sweep.rows and sweep.has_chaff
    metrics = [metric]
    if has_baseline:
        sweep = sweep.attacked()
        metrics.append(baseline)
    means = sweep.means([x, *by], metrics).dropna(subset=x)
    # Every key but the one on the horizontal axis tells lines apart.
    line_keys = [key for key in means if key != x and key in (*by, *sweep.keys)]
    lines = groups(means, line_keys)

    is_number = is_any_real_numeric_dtype(means[x])
    categories = list(means[x].unique())
    for index, (setting, points) in enumerate(lines):
        name = line_name(sweep, setting)
        style = line_style(ax, name)
        if has_baseline and x == "volume":
            points = _from_no_chaff(points, metric)
        if is_number:
            points = points.sort_values(x)
            places = points[x].to_numpy(float)
        else:
            # The lines stand side by side within each category, so that their bars can be told apart.
            shift = 0.6 * ((index + 0.5) / len(lines) - 0.5)
            places = points[x].map(categories.index).to_numpy(float) + shift
            style["linestyle"] = "none"

        _draw_line(ax, places, points, metric, name, style)
        if has_baseline and x != "volume":
            draw_baseline(ax, places, points[baseline], style["color"])

    name_baselines(ax)
    _format_x_axis(ax, x, means[x], is_number)
    _format_y_axis(ax, metric)
    ax.legend()
    return ax


def _draw_line(ax: Axes, places: Floats, points: pd.DataFrame, metric: str, name: str, style: dict[str, Any]) -> None:
    """Draw the `metric` of one setting's `points` at the horizontal `places`, with a bar for each marker's interval."""
    step = math.ceil(len(points) / _MAX_MARKERS)
    ax.plot(places, points[metric].to_numpy(), label=name, markevery=step, **style)
    marked = points[::step]
    low = marked[f"{metric}_low"]
    high = marked[f"{metric}_high"]
    ax.vlines(places[::step], low, high, color=style["color"], alpha=0.6, linewidth=0.9)


def draw_baseline(ax: Axes, x: ArrayLike, y: pd.Series, colour: str) -> None:
    """Draw a curve without chaff, unless it is there already: lines that differ only in their attack share one.

    Args:
        ax: The axes to draw on.
        x: The positions of the points.
        y: The metric without chaff at each.
        colour: That of the line with chaff.
    """
    for line in ax.get_lines():
        drawn = np.asarray(line.get_ydata(), float)
        if line.get_gid() == _BASELINE_ID and np.array_equal(drawn.round(9), y.round(9), equal_nan=True):
            return
    marker = "_" if len(y) == 1 else ""
    ax.plot(x, y.to_numpy(), color=colour, linestyle=":", marker=marker, markersize=12, gid=_BASELINE_ID)


def name_baselines(ax: Axes) -> None:
    """Give the dotted lines one grey entry in the legend. Several keep the colours of their lines; one turns grey."""
    dotted = [line for line in ax.get_lines() if line.get_gid() == _BASELINE_ID]
    if len(dotted) == 1:
        dotted[0].set_color(GREY)
    if dotted:
        ax.plot([], [], color=GREY, linestyle=":", label="no chaff")


def line_name(sweep: Sweep, setting: dict[str, Any]) -> str:
    """The legend's entry for a line, from the keys that tell it from the others."""
    if describe(setting):
        return plain(describe(setting))
    return "with chaff" if sweep.has_chaff else "mean"


def _from_no_chaff(points: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A curve against the volume, with its baseline as the point at volume 0."""
    first = points.iloc[0]
    at_zero = {column: first[f"baseline_{column}"] for column in (metric, f"{metric}_low", f"{metric}_high")}
    at_zero["volume"] = 0.0
    return pd.concat([pd.DataFrame([at_zero]), points[points["volume"] > 0]])


def _format_x_axis(ax: Axes, key: str, values: pd.Series, is_number: bool) -> None:
    """Label the axis of a key, and choose its scale: categories, linear, or logarithmic with room for zero."""
    ax.set_xlabel(axis_label(key))
    if not is_number:
        name_categories(ax, [key_text(key, value) for value in values.unique()])
        return
    positive = np.unique(values[values > 0])
    if len(positive) and positive[-1] > 5 * np.median(positive):  # The key is swept in growing steps.
        ax.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        ax.xaxis.set_major_formatter("{x:,.7g}")
    else:
        whole_numbers = bool((values % 1 == 0).all())
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole_numbers, min_n_ticks=1))
    if key in SHARE_KEYS:
        ax.xaxis.set_major_formatter(lambda share, _: exact_percent(share))


def name_categories(ax: Axes, names: Sequence[str]) -> None:
    """Label the places 0, 1, 2... of the horizontal axis, at a slant if the names would run into each other."""
    ax.set_xticks(range(len(names)), [plain(name, 26) for name in names])
    if len(names) * max(len(name) for name in names) > _LETTERS_PER_AXIS:
        ax.set_xticklabels(ax.get_xticklabels(), rotation=30, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.grid(visible=False, axis="x")


def _format_y_axis(ax: Axes, metric: str) -> None:
    """Label the axis of a metric, and choose its scale and its range."""
    ax.set_ylabel(axis_label(metric))
    if is_geometric(metric):
        points = pd.Series(np.concatenate([line.get_ydata() for line in ax.get_lines()]), dtype=float)
        low = max(ax.dataLim.ymin, points.min() / _INTERVAL_REACH)
        high = min(ax.dataLim.ymax, points.max() * _INTERVAL_REACH)
        set_range(ax.yaxis, low / 1.3, high * 1.3, log=True)
    elif metric == "fnr":
        ax.set_ylim(-0.02, 1.02)
    elif metric in ("alarm_rate", "chaff_rejected", "angle_deg"):
        # From zero, so that a rate which hardly changes looks flat.
        high = max(ax.dataLim.ymax, 0.05)
        ax.set_ylim(-0.02 * high, 1.05 * high)
    if is_share(metric):
        ax.yaxis.set_major_formatter(lambda share, _: exact_percent(round(share, 9)))
