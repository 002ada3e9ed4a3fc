"""Ready-made plots of a network run.

Each takes a result, or the rows of its table that you want, and returns the axes: `ax`, or those of a new figure.
`metric` is a column of the `flows` table: by default the FNR, or for a creeping flood the unnoticed rate.

The FNR is the share of DoS attacks that are missed. A *creeping* flood sends as much as raises no alarm, and the
*unnoticed rate* is its mean in Mbit/s. The `example` table follows one target bin by bin. The `plot_` functions are for
users, and check their arguments. The `draw_` functions take rows that are already chosen.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.experiment.store.result import Result
from netanom.report.curves import draw_baseline, line_name, name_baselines, plot
from netanom.report.network.conditions import link_failures
from netanom.report.style import BLUE, GREY, ORANGE, RED, axes_or_new, line_style, plain, set_range
from netanom.report.sweeps import Sweep, groups, sweeps_of
from netanom.report.words import axis_label, with_class_names


@checked
def plot_volume(result: Result | pd.DataFrame, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric against the volume of chaff, starting from none. This is `plot` with x="volume".

    Args:
        result: A result, or rows of one of its tables.
        metric: The column to plot; by default as for `plot`.
        ax: The axes to draw on. By default, those of a new pyplot figure.
    """
    return plot(result, "volume", metric, ax=ax)


@checked
def plot_size(result: Result | pd.DataFrame, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric against the size of the DoS. This is `plot` with x="size".

    Args:
        result: A result, or rows of one of its tables.
        metric: The column to plot; by default as for `plot`.
        ax: The axes to draw on. By default, those of a new pyplot figure.
    """
    return plot(result, "size", metric, ax=ax)


@checked
def plot_schemes(result: Result | pd.DataFrame, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric for each chaff scheme. This is `plot` with x="scheme".

    Args:
        result: A result, or rows of one of its tables.
        metric: The column to plot; by default as for `plot`.
        ax: The axes to draw on. By default, those of a new pyplot figure.
    """
    return plot(result, "scheme", metric, ax=ax)


@checked
def plot_weeks(result: Result | pd.DataFrame, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """A metric of each week's model. This is `plot` with x="week", and shades the tests in which a link is down.

    Args:
        result: A result, or rows of one of its tables.
        metric: The column to plot; by default as for `plot`.
        ax: The axes to draw on. By default, those of a new pyplot figure.
    """
    ax = plot(result, "week", metric, ax=ax)
    if isinstance(result, Result):
        shade_failures(result, ax, offset=-1)
    return ax


def shade_failures(result: Result, ax: Axes, offset: int = 0) -> None:
    """Shade the tests with a link failure. `offset` is -1 on an axis of training weeks, which precede their tests."""
    left, right = ax.get_xlim()
    for index, failure in enumerate(link_failures(result)):
        start = failure.first_week + offset - 0.5
        stop = failure.last_week + offset + 0.5
        name = "link down in the test" if index == 0 else None
        ax.axvspan(start, stop, color=ORANGE, alpha=0.18, linewidth=0, label=name)
    ax.set_xlim(left, right)
    ax.legend()


@checked
def plot_roc(result: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A ROC curve for each setting of the `roc` table, averaged over weeks; for Boiling Frog, of the last week."""
    (sweep,) = sweeps_of(with_class_names(_rows(result, "roc", "tpr")))
    return draw_roc(sweep, axes_or_new(ax))


def draw_roc(sweep: Sweep, ax: Axes) -> Axes:
    """Draw the ROC curves of a sweep, with a dot at `threshold_fpr` and `fnr` where the rows have those columns."""
    sweep = sweep.attacked()
    dot_columns = [name for name in ("threshold_fpr", "fnr") if name in sweep.rows]
    means = sweep.means(["fpr"], ["tpr", "baseline_tpr", *dot_columns])
    ax.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=0.8)
    for setting, curve in groups(means, sweep.varying_keys()):
        name = line_name(sweep, setting)
        style = line_style(ax, name, markers=False)
        ax.plot(curve["fpr"], curve["tpr"], label=name, **style)
        if sweep.has_chaff:
            draw_baseline(ax, curve["fpr"], curve["baseline_tpr"], style["color"])
        if dot_columns:
            first = curve.iloc[0]
            ax.plot(first["threshold_fpr"], 1 - first["fnr"], "o", color=style["color"], markersize=5, clip_on=False)
    name_baselines(ax)
    ax.set(xlabel=axis_label("fpr"), ylabel="True positive rate", xlim=(-0.01, 1), ylim=(0, 1.02))
    ax.legend(loc="lower right")
    return ax


@checked
def plot_chaff(result: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The training week of the `example` table: the load that the attacker watches, and the chaff on top of it."""
    week = _rows(result, "example", "load_mbps")
    ax = axes_or_new(ax)
    if week["chaff_mbps"].any():
        poisoned = week["load_mbps"] + week["chaff_mbps"]
        ax.plot(week["day"], poisoned, color=RED, linewidth=0.4, label="with chaff")
    ax.plot(week["day"], week["load_mbps"], color=BLUE, linewidth=0.5, label="clean load")
    ax.set(xlabel="Day of the training week", ylabel="Link load (Mbit/s)", xlim=(0, 7), ylim=(0, None))
    ax.legend()
    return ax


@checked
def plot_scores(result: Result | pd.DataFrame, ax: Axes | None = None, *, poisoned: bool = True) -> Axes:
    """The test week of the `example` table: the scores with and without a DoS, and the threshold.

    Args:
        result: A result, or its `example` table.
        ax: The axes to draw on.
        poisoned: Whether the scores are those of the model that was trained with chaff, or of the one without.
    """
    week = _rows(result, "example", "score")
    ax = axes_or_new(ax)
    prefix = "" if poisoned else "baseline_"
    draw_scores(week, "day", ax, prefix)
    if "link_down" in week and week["link_down"].any():
        full_height = ax.get_xaxis_transform()
        down = week["link_down"]
        ax.fill_between(week["day"], 0, 1, down, facecolor=GREY, alpha=0.2, transform=full_height, label="link down")
    ax.set(xlabel="Day of the test week", xlim=(0, 7))
    ax.legend()
    return ax


def draw_scores(rows: pd.DataFrame, x: str, ax: Axes, prefix: str = "") -> None:
    """Draw `score`, `score_with_dos` and `score_threshold`, each behind `prefix`, against the column `x`."""
    scores = rows[[f"{prefix}score_with_dos", f"{prefix}score", f"{prefix}score_threshold"]].replace(np.inf, np.nan)
    with_dos, clean, threshold = scores.to_numpy().T
    width = 0.5 if len(rows) > 300 else 1.4  # A week of bins needs a fine line.
    ax.plot(rows[x], with_dos, color=ORANGE, linewidth=width, label="with a DoS")
    ax.plot(rows[x], clean, color=BLUE, linewidth=width, label="without one")
    ax.plot(rows[x], threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    low = scores.quantile(0.01).min()
    if low > 0:
        set_range(ax.yaxis, low / 2, 1.5 * scores.max().max(), log=True)
    ax.set_ylabel(plain(f"Score of {rows['detector'].iloc[0]}", 40))


def draw_creep(bins: pd.DataFrame, ax: Axes) -> None:
    """Draw a creeping flood, from the columns `hour` and `flood_mbps`."""
    ax.plot(bins["hour"], bins["flood_mbps"], color=RED)
    ax.set(xlabel="Hours", ylabel="Flood (Mbit/s)", ylim=(0, None))


def draw_creep_scores(bins: pd.DataFrame, ax: Axes) -> None:
    """Draw the scores during a creeping flood, against the column `hour`."""
    draw_scores(bins, "hour", ax)
    ax.set_xlabel("Hours")


def _rows(result: Result | pd.DataFrame, name: str, column: str) -> pd.DataFrame:
    """The table `name` of a result, or the rows of it that were passed, which must have `column`."""
    rows = result.get(name) if isinstance(result, Result) else result
    if not isinstance(rows, pd.DataFrame) or rows.empty or not {"week", column} <= set(rows):
        raise InputError(f"There is nothing to plot. Pass a network run with a `{name}` table, or rows of that table.")
    return rows
