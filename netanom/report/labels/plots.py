"""The plots of label poisoning, other than those of a metric against a swept key, which `curves.py` draws.

Each takes rows of a run's tables, and the axes to draw on. A defence gives every training row a `score`, and flags it
above the `cut`. A *knee plot* shows 1 - score, the likelihood of each row's label, in rising order: the poison should
lie to the left of the bend. `x1` and `x2` are the features of a dataset that has only two.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from netanom.report.curves import name_categories
from netanom.report.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    SKY_BLUE,
    house_style,
    line_style,
    panels,
    plain,
    save,
)
from netanom.report.words import exact_percent, percent

_MIN_RANKED_ROWS = 1000
"""A knee plot shows the most suspect rows only: ten times as many as are flagged, and at least these."""
_MAX_POINTS = 2000


def draw_knee(scores: pd.DataFrame, ax: Axes) -> None:
    """Label likelihoods in rising order, from the columns `score` and `cut`; and the truth, if `poison` is there."""
    flagged = int((scores["score"] > scores["cut"]).sum())
    ranked = scores.nlargest(max(_MIN_RANKED_ROWS, 10 * flagged), "score")
    places = np.arange(len(ranked)) + 0.5
    likelihoods = 1 - ranked["score"].to_numpy()
    step = math.ceil(len(ranked) / _MAX_POINTS)
    ax.plot(places[::step], likelihoods[::step], color=BLUE)
    ax.axvline(flagged, color=GREEN, label="the cut")

    title = f"{percent(flagged / len(scores))} flagged"
    if "poison" in scores and scores["poison"].any():
        is_poison = ranked["poison"].to_numpy(bool)
        ax.axvline(scores["poison"].sum(), color=RED, linestyle="--", label="the amount of poison")
        ax.plot(places[is_poison], likelihoods[is_poison], "x", color=RED, markersize=4, label="poison")
    ax.set(title=title, xlabel="Rows, the most suspect first", ylabel="Label likelihood", ylim=(-0.03, 1.03))
    if len(ranked) < len(scores):
        ax.set_xlabel(f"The {len(ranked):,} most suspect of {len(scores):,} rows")
    ax.legend(loc="lower right")


def save_knee(scores: pd.DataFrame, path: Path) -> None:
    """Write the knee plot of an audit to a file."""
    with house_style():
        figure, axes = panels(size=(5.2, 3.2))
        draw_knee(scores, axes[0, 0])
        save(figure, path)


def draw_roc(roc: pd.DataFrame, ax: Axes) -> None:
    """The ROC curve of each defence."""
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7)
    for defence, rows in roc.groupby("defence", sort=False):
        curve = rows.groupby("fpr")["tpr"].mean()
        ax.plot([0, *curve.index], [0, *curve], label=plain(defence), **line_style(ax, defence, markers=False))
    ax.set(xlabel="Share of clean rows flagged", ylabel="Share of poison flagged")


def draw_errors(summary: pd.DataFrame, ax: Axes) -> None:
    """A bar for each defence, of the clean rows that it removes and the poison that it keeps."""
    means = summary.groupby("defence", sort=False)[["fp", "fn"]].mean()
    places = np.arange(len(means))
    ax.bar(places, means["fp"], width=0.6, color=SKY_BLUE, label="clean rows removed (fp)")
    ax.bar(places, means["fn"], width=0.6, bottom=means["fp"], color=ORANGE, label="poison kept (fn)")
    name_categories(ax, list(means.index))
    ax.set_ylabel("Rows misjudged")
    ax.yaxis.set_major_formatter(lambda share, _: exact_percent(share))


def draw_surface(surface: pd.DataFrame, points: pd.DataFrame, ax: Axes) -> None:
    """The class that the net gives each place in the plane, under its training rows.

    Args:
        surface: A grid of places `x1` and `x2`, with the `label` that the net gives each.
        points: The training rows.
        ax: The axes to draw on.
    """
    classes = sorted({*points["label"], *surface["label"]})
    colours = ListedColormap([line_style(ax, f"class {name}")["color"] for name in classes])
    numbered = surface.assign(code=surface["label"].map(classes.index))
    grid = numbered.pivot_table("code", index="x2", columns="x1")
    ax.pcolormesh(grid.columns, grid.index, grid, cmap=colours, vmin=0, vmax=len(classes), alpha=0.2, rasterized=True)
    _draw_points(points, classes, ax)


def draw_trajectory(
    trajectory: pd.DataFrame, landscape: pd.DataFrame, points: pd.DataFrame, metric: str, ax: Axes
) -> None:
    """The path of one poison row.

    Args:
        trajectory: The row's features `x1` and `x2` at each step.
        landscape: On a grid of `x1` and `x2`, the `metric` of a net that is trained with the row at that place.
        points: The training rows.
        metric: `validation_loss` or `validation_accuracy`.
        ax: The axes to draw on.
    """
    grid = landscape.pivot_table(metric, index="x2", columns="x1")
    darker_is_worse = "Greys" if metric == "validation_loss" else "Greys_r"
    shades = ax.contourf(grid.columns, grid.index, grid, levels=12, cmap=darker_is_worse, alpha=0.6)
    ax.figure.colorbar(shades, cax=ax.inset_axes((1.03, 0, 0.05, 1)), ticks=MaxNLocator(5))
    _draw_points(points[~points["poison"]], sorted(set(points["label"])), ax)

    start = trajectory.iloc[0]
    name = plain(f"poison, labelled {start['label']}")
    ax.plot(trajectory["x1"], trajectory["x2"], "kx-", linewidth=0.8, markersize=5, label=name, clip_on=False)
    ax.plot(start["x1"], start["x2"], "ko", markerfacecolor="white", markersize=6, label="start", clip_on=False)


def _draw_points(points: pd.DataFrame, classes: Sequence[str], ax: Axes) -> None:
    """Draw training rows in the colour of their label: clean ones small, and poison as large crosses."""
    for name in classes:
        rows = points[points["label"] == name]
        clean = rows[~rows["poison"]]
        poison = rows[rows["poison"]]
        style = line_style(ax, f"class {name}")
        ax.scatter(clean["x1"], clean["x2"], s=10, linewidths=0, label=plain(f"class {name}"), **style)
        ax.scatter(poison["x1"], poison["x2"], s=60, c=style["color"], marker="X", edgecolors="black", linewidths=0.6)
    ax.set(xlabel="First feature", ylabel="Second feature")
    ax.grid(visible=False)
