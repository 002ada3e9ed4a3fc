"""Plots of label poisoning. Each takes rows of a run's tables and optional axes, and returns the axes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from netanom.report.style import COLOURS, GREY, MARKERS, axes_or_new, house_style, line_style, plain, save
from netanom.report.words import percent

MOST_CLASSES = 12


def plot_knee(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Label likelihoods in rising order, from the columns `score` and `cut`; and the truth, if `poison` is there."""
    ax = axes_or_new(ax)
    values, flagged = scores["score"].to_numpy(), int((scores["score"] > scores["cut"]).sum())
    shown = min(len(scores), max(1000, 10 * flagged))
    order = np.argsort(-values, kind="stable")[:shown]
    place, likelihood, every = np.arange(shown) + 0.5, 1 - values[order], -(-shown // 2000)
    ax.plot(place[::every], likelihood[::every], color=COLOURS[0])
    ax.axvline(flagged, color=COLOURS[2], label="the cut")
    title = f"{percent(flagged / len(scores))} flagged"
    if "poison" in scores and (poison := scores["poison"].to_numpy(bool)).any():
        ax.axvline(poison.sum(), color=COLOURS[1], linestyle="--", label="the amount of poison")
        ax.plot(place[poison[order]], likelihood[poison[order]], "x", color=COLOURS[1], markersize=4, label="poison")
        title += f", {percent(poison.mean())} poison"
    ax.set(title=title, xlabel="Rows, the most suspect first", ylabel="Label likelihood", ylim=(-0.03, 1.03))
    if shown < len(scores):
        ax.set(xlim=(-0.03 * shown, shown), xlabel=f"The {shown:,} most suspect of {len(scores):,} rows")
    ax.legend(loc="lower right")
    return ax


def save_knee(scores: pd.DataFrame, path: Path) -> None:
    """The knee plot of an audit, as a file."""
    with house_style():
        figure = Figure(figsize=(5.2, 3.2))
        plot_knee(scores, figure.add_axes((0.11, 0.14, 0.85, 0.77)))
        save(figure, path)


def plot_rates(summary: pd.DataFrame, metric: str = "test_loss_before", ax: Axes | None = None) -> Axes:
    """A metric against the poison rate, a line for each attack, with its standard deviation over repeats."""
    ax = axes_or_new(ax)
    for attack, rows in summary.groupby("attack", sort=False):
        rows = rows.sort_values("rate")
        spread = rows[f"{metric}_sd"].astype(float).fillna(0)
        ax.errorbar(100 * rows["rate"], rows[metric], spread, capsize=2, label=plain(attack), **line_style(ax, attack))
    ax.set(
        xlabel="Poison (% of the training set)", ylabel=metric.removesuffix("_before").replace("_", " ").capitalize()
    )
    ax.legend()
    return ax


def plot_roc(roc: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The ROC curve of each defence, averaged over whatever else varies in the rows."""
    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7)
    for defence, rows in roc.groupby("defence", sort=False):
        curve = rows.groupby("fpr")["tpr"].mean()
        ax.plot([0, *curve.index], [0, *curve], label=plain(defence), **line_style(ax, defence, markers=False))
    ax.set(xlabel="Share of clean rows flagged", ylabel="Share of poison flagged")
    ax.legend(loc="lower right")
    return ax


def plot_errors(summary: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A bar of fp and fn for each defence, as means over datasets, and a dot for each dataset's sum."""
    ax = axes_or_new(ax)
    groups = summary.groupby("defence", sort=False)
    means, places = groups[["fp", "fn"]].mean(), np.arange(groups.ngroups)
    ax.barh(places, means["fp"], color=COLOURS[5], label="fp: clean rows removed")
    ax.barh(places, means["fn"], left=means["fp"], color=COLOURS[4], label="fn: poison kept")
    if summary["dataset"].nunique() > 1:
        ax.plot(summary["fp"] + summary["fn"], groups.ngroup(), "k.", label="one dataset", clip_on=False)
    ax.set_yticks(places, [plain(name, 22) for name in means.index])
    ax.set(xlabel="Share of the training set", ylim=(groups.ngroups - 0.4, -0.6))
    ax.grid(axis="y", visible=False)
    ax.legend()
    return ax


def plot_recall(classes: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From one setting's rows of the `classes` table: each class's recall with no defence, and after each."""
    ax = axes_or_new(ax)
    plain_rows = classes[classes["defence"] == "none"]
    before = (plain_rows if len(plain_rows) else classes).groupby("class")["test_recall_before"].mean()
    before = before.nsmallest(MOST_CLASSES).sort_index()
    places, defences = np.arange(len(before)), classes[classes["defence"] != "none"].groupby("defence", sort=False)
    ax.plot(before.to_numpy(), places, "|", color="black", markersize=11, markeredgewidth=1.5, label="no defence")
    for index, (defence, rows) in enumerate(defences):
        after = rows.groupby("class")["test_recall"].mean().reindex(before.index).to_numpy()
        shift = 0.5 * ((index + 0.5) / defences.ngroups - 0.5)
        style: dict[str, Any] = line_style(ax, defence) | {"linestyle": "none"}
        ax.plot(after, places + shift, label=plain(defence), **style)
    ax.set_yticks(places, [plain(name, 20) for name in before.index])
    ax.set(xlabel="Recall on the test rows", ylabel="Class", ylim=(len(before) - 0.5, -0.5))
    ax.set_xlim(min(0.9, ax.get_xlim()[0]), 1.01)
    ax.legend()
    return ax


def plot_surface(surface: pd.DataFrame, points: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The class that the net gives each place in the plane, under its training rows."""
    ax = axes_or_new(ax)
    classes = sorted({*points["label"], *surface["label"]})
    colours = ListedColormap([COLOURS[index % len(COLOURS)] for index in range(len(classes))])
    grid = surface.assign(code=surface["label"].map(classes.index)).pivot_table("code", "x2", "x1")
    ax.pcolormesh(
        grid.columns, grid.index, grid, cmap=colours, vmin=-0.5, vmax=len(classes) - 0.5, alpha=0.2, rasterized=True
    )
    _scatter(points, classes, ax)
    return ax


def plot_trajectory(
    trajectory: pd.DataFrame,
    landscape: pd.DataFrame,
    points: pd.DataFrame,
    metric: str = "validation_loss",
    ax: Axes | None = None,
) -> Axes:
    """One poison row's path, over the `metric` that the net would reach with that row at each place."""
    ax = axes_or_new(ax)
    grid = landscape.pivot_table(metric, "x2", "x1")
    shades = ax.contourf(
        grid.columns, grid.index, grid, levels=12, cmap="Greys" if "loss" in metric else "Greys_r", alpha=0.6
    )
    ax.figure.colorbar(shades, cax=ax.inset_axes((1.03, 0, 0.05, 1)), ticks=MaxNLocator(5))
    label = f"poison, labelled {plain(trajectory['label'].iloc[0])}"
    ax.plot(
        trajectory["x1"], trajectory["x2"], "kx-", linewidth=0.8, markersize=5, label=label, clip_on=False, zorder=4
    )
    ax.plot(
        *trajectory[["x1", "x2"]].iloc[0],
        "ko",
        markerfacecolor="white",
        markersize=6,
        label="start",
        zorder=5,
        clip_on=False,
    )
    _scatter(points[~points["poison"]], sorted({*points["label"]}), ax)
    return ax


def _scatter(points: pd.DataFrame, classes: Sequence[str], ax: Axes) -> None:
    for index, label in enumerate(classes):
        rows = points[points["label"] == label]
        clean, poison, colour = rows[~rows["poison"]], rows[rows["poison"]], COLOURS[index % len(COLOURS)]
        ax.scatter(
            clean["x1"], clean["x2"], 10, colour, marker=MARKERS[index % 5], linewidths=0, label=plain(f"class {label}")
        )
        ax.scatter(poison["x1"], poison["x2"], 60, colour, marker="X", edgecolors="black", linewidths=0.6)
    ax.set(xlabel="First feature", ylabel="Second feature")
    ax.grid(visible=False)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=5, columnspacing=0.6, handletextpad=0.2)
