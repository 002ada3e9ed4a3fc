"""The figures of a label run: those of the paper's Figures 1 to 5 that its tables allow, and the defences' errors."""

import math
import textwrap
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netanom.experiment.store.result import Result
from netanom.report.labels import plots
from netanom.report.labels.findings import describe, keys_of, varying
from netanom.report.style import Chart, panels, plain

MOST_PANELS = 12

Panel = tuple[str, pd.DataFrame]


def figures(result: Result) -> Iterator[Chart]:
    for draw in (_errors, _trajectory, _rates, _knees, _roc, _surfaces):
        yield from draw(result, keys_of(result))


def _split(table: pd.DataFrame, keys: list[str], always: str) -> list[Panel]:
    """The table by the values of `keys`, each part with its title."""
    keys = [key for key in keys if key == always or key in varying(table, keys)]
    return [(describe(rows.iloc[0], keys), rows) for _, rows in table.groupby(keys, sort=False, dropna=False)]


def _drawn(parts: list[Panel], draw: Callable[..., object], height: float = 2.9) -> tuple[Figure, str]:
    """A panel for each part, and the sentence that says if some were left out."""
    shown = parts[:MOST_PANELS]
    columns = 2 if len(shown) == 4 else min(3, len(shown))
    figure, axes = panels(math.ceil(len(shown) / columns), columns, (3.6, height))
    for (title, rows), ax in zip(shown, axes.flat, strict=False):
        draw(rows, ax=ax)
        ax.set_title(plain(textwrap.fill(title, 46, break_on_hyphens=False)))
    for ax in axes.flat[len(shown) :]:
        ax.remove()
    return figure, f" The first {len(shown)} of {len(parts)} are shown." * (len(parts) > len(shown))


def _same_setting(table: pd.DataFrame, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return table.merge(rows[[key for key in keys if key in rows]].head(1))


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the highest rate; of back-gradient, if it is there."""
    table = table[table["rate"] == table["rate"].max()]
    chosen = next(name for name in ("back-gradient", "stealthy", "flip", "none") if name in set(table["attack"]))
    return table[table["attack"] == chosen]


def _errors(result: Result, keys: list[str]) -> Iterator[Chart]:
    table = result.summary[result.summary["defence"] != "none"]
    if table["defence"].nunique() > 1:
        parts = _split(table, [key for key in keys if key not in ("dataset", "defence")], "attack")
        figure, more = _drawn(parts, plots.plot_errors, 2.5)
        widest = max(ax.get_xlim()[1] for ax in figure.axes)
        for ax in figure.axes:
            ax.set_xlim(0, widest)
        caption = "Clean rows removed (fp) and poison kept (fn) by each defence, as means over datasets and repeats."
        yield Chart("errors", figure, caption + more)


def _trajectory(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "trajectory" in result:
        path = _same_setting(result["trajectory"], result["trajectory"], keys)
        landscape, points = (_same_setting(result[name], path, keys) for name in ("landscape", "points"))
        figure, axes = panels(1, 2, (4.4, 3.7))
        for metric, ax in zip(("validation_loss", "validation_accuracy"), axes.flat, strict=True):
            plots.plot_trajectory(path, landscape, points, metric, ax)
        caption = (
            f"Back-gradient moves a single poison row of {path['dataset'].iloc[0]}. The shading is what a net reaches "
            "when it is trained with that row at each place; darker is worse for the net."
        )
        yield Chart("trajectory", figure, caption)


def _rates(result: Result, keys: list[str]) -> Iterator[Chart]:
    keys = [key for key in keys if key not in ("defence", "classifier")]
    table = result.summary.drop_duplicates(keys)
    if table["rate"].nunique() > 1:
        parts = _split(table, [key for key in keys if key not in ("attack", "rate")], "dataset")
        for name in ("loss", "accuracy"):
            figure, more = _drawn(parts, partial(plots.plot_rates, metric=f"test_{name}_before"))
            caption = (
                f"Test {name} against the poison rate, with no defence. Bars are one standard deviation over repeats."
            )
            yield Chart(f"{name}-against-rate", figure, caption + more)


def _knees(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "knees" not in result:
        return
    table = _strongest(result["knees"])
    attack = describe(table.iloc[0], ["attack", "rate"])
    for defence, rows in table.groupby("defence", sort=False):
        last = rows[rows["iteration"] == rows.groupby(keys, dropna=False)["iteration"].transform("max")]
        figure, more = _drawn(_split(last, keys, "dataset"), plots.plot_knee, 2.5)
        caption = f"The rows of the first repeat ({attack}) as {defence} ranks them in its last pass, and its cut."
        yield Chart(f"knees-{defence}", figure, caption + more)
        if defence == "knee":
            papers_example = rows[rows["dataset"] == "mnist_17"]
            rows = _same_setting(rows, papers_example if len(papers_example) else rows, keys)
            figure, _ = _drawn(_split(rows, ["iteration"], "iteration"), plots.plot_knee, 2.5)
            caption = f"Each pass of the knee defence on the first repeat of {rows['dataset'].iloc[0]} ({attack})."
            yield Chart("knee-passes", figure, caption)


def _roc(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "roc" in result:
        table = _strongest(result["roc"])
        figure, more = _drawn(_split(table, [key for key in keys if key != "dataset"], "defence"), plots.plot_roc)
        attack = describe(table.iloc[0], ["attack", "rate"])
        yield Chart("roc", figure, f"Each defence as its cut moves ({attack}), as means over repeats.{more}")


def _surfaces(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "surface" in result:

        def draw(surface: pd.DataFrame, ax: Axes) -> None:
            plots.plot_surface(surface, _same_setting(result["points"], surface, keys), ax)

        figure, more = _drawn(_split(result["surface"], keys, "attack"), draw, 3.5)
        caption = "The net's decision surface after each attack, in the first repeat. Large crosses are poison."
        yield Chart("surfaces", figure, caption + more)
