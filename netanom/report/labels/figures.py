"""The figures of a label run: those of the paper's Figures 1 to 5 that its tables allow, and the defences' errors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from netanom.experiment.store.result import Result
from netanom.report.drawing.layout import Chart, Panel
from netanom.report.labels import plots
from netanom.report.labels.findings import DEFENCE_KEYS, describe, keys_of, undefended_first
from netanom.report.rows import groups, matching, varying

MOST_PANELS = 12


def figures(result: Result) -> Iterator[Chart]:
    """The charts of a run."""
    for charts in (_errors, _recalls, _trajectory, _rates, _knees, _roc, _surfaces):
        yield from charts(result, keys_of(result))


def chart_by(
    name: str,
    caption: str,
    table: pd.DataFrame,
    keys: list[str],
    draw: Callable[..., object],
    height: float = 1.6,
    always: int = 1,
) -> Chart:
    """A panel for each value of `keys`. The first `always` of them are in the titles, and the others if they vary."""
    keys = [*keys[:always], *varying(table, keys[always:])]
    parts = list({describe(values, list(values)): rows for values, rows in groups(table, keys)}.items())
    panels = [
        Panel(title, lambda ax, rows=rows: draw(rows, ax=ax))  # type: ignore[misc]
        for title, rows in parts[:MOST_PANELS]
    ]
    more = f" The first {MOST_PANELS} of {len(parts)} are shown." * (len(parts) > MOST_PANELS)
    return Chart(name, caption + more, panels, height)


def errors_chart(name: str, table: pd.DataFrame, keys: list[str]) -> Chart:
    """Each defence's errors, in a panel for each attack and value of `keys`."""
    clean = table["true_rate"] == 0
    table = table.assign(attack=table["attack"].mask(clean, "none"), rate=table["rate"].mask(clean, 0))
    table = table.drop_duplicates(["dataset", "defence", "attack", "rate", *keys])
    caption = "Clean rows removed (fp) and poison kept (fn) by each defence, as means over datasets and repeats."
    height = max(0.9, 0.19 * table["defence"].nunique())
    return replace(
        chart_by(name, caption, table, ["attack", "rate", *keys], plots.plot_errors, height, always=2), same_scales=True
    )


def strongest(table: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """The rows of the highest rate, and there of the attack that costs most accuracy."""
    rate = table["rate"].where(table["attack"] != "none", 0).fillna(0)
    table = table[rate == rate.max()]
    harm = summary.merge(table[["attack", "rate"]].drop_duplicates()).groupby("attack")["test_accuracy_before"].mean()
    return table[table["attack"] == harm.idxmin()]


def _same_setting(table: pd.DataFrame, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return table.merge(rows[[key for key in keys if key in rows and key in table]].head(1))


def _errors(result: Result, keys: list[str]) -> Iterator[Chart]:
    table = result.summary[result.summary["defence"] != "none"]
    if table["defence"].nunique() > 1:
        yield errors_chart(
            "errors", table, [key for key in keys if key not in ("dataset", "defence", "attack", "rate")]
        )


def _recalls(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "classes" not in result:
        return
    table, keys = result["classes"], ["dataset", "attack", "rate", *(key for key in keys if key not in DEFENCE_KEYS)]
    caption = "The share of each class's test rows that the net gets right (recall), as means over repeats."
    if table.groupby(list(dict.fromkeys(keys)), dropna=False).ngroups > MOST_PANELS // 2:
        lowest = table.loc[table.groupby("dataset")["test_recall_before"].idxmin()]
        table = matching(table, lowest[list(dict.fromkeys(keys))])
        caption += " Each dataset is shown under the attack that takes a class lowest."
    if (classes := table.groupby("dataset")["class"].nunique().max()) > plots.MOST_CLASSES:
        caption += f" The {plots.MOST_CLASSES} lowest classes are shown."
    height = max(0.9, 0.2 * min(classes, plots.MOST_CLASSES))
    yield replace(chart_by("recall", caption, table, keys, plots.plot_recall, height, always=3), same_scales=True)


def _trajectory(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "trajectory" in result:
        path = _same_setting(result["trajectory"], result["trajectory"], keys)
        landscape, points = (_same_setting(result[name], path, keys) for name in ("landscape", "points"))
        panels = [
            Panel(f"Validation {name}", partial(plots.plot_trajectory, path, landscape, points, f"validation_{name}"))
            for name in ("loss", "accuracy")
        ]
        caption = (
            f"The back-gradient attack moves a single poison row of {path['dataset'].iloc[0]}. The shading is what a "
            "net reaches when it is trained with that row at each place; darker is worse for the net."
        )
        yield Chart("trajectory", caption, panels, 2.1)


def _rates(result: Result, keys: list[str]) -> Iterator[Chart]:
    keys = [key for key in keys if key not in DEFENCE_KEYS]
    table = undefended_first(result.summary).drop_duplicates(keys).dropna(subset="rate")
    if table["rate"].nunique() > 1:
        by = [key for key in keys if key not in ("attack", "rate")]
        for name in ("loss", "accuracy"):
            caption = (
                f"Test {name} against the poison rate, with no defence. Bars are one standard deviation over repeats."
            )
            draw = partial(plots.plot_rates, metric=f"test_{name}_before")
            yield chart_by(f"{name}-against-rate", caption, table, by, draw)


def _knees(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "knees" not in result:
        return
    table = strongest(result["knees"], result.summary)
    attack = describe(table.iloc[0], ["attack", "rate"])
    for number, (defence, rows) in enumerate(table.groupby("defence", sort=False), 1):
        last = rows[rows["iteration"] == rows.groupby(keys, dropna=False)["iteration"].transform("max")]
        caption = f"The rows of the first repeat ({attack}) as {defence} ranks them in its last pass, and its cut."
        stem = defence if defence in ("knee", "cross-check") else number  # A plug-in's name may be no file name.
        yield chart_by(f"knees-{stem}", caption, last, keys, plots.plot_knee, 1.3)
        if defence == "knee":
            papers_example = rows[rows["dataset"] == "mnist_17"]
            rows = _same_setting(rows, papers_example if len(papers_example) else rows, keys)
            caption = f"Each pass of the knee defence on the first repeat of {rows['dataset'].iloc[0]} ({attack})."
            yield chart_by("knee-passes", caption, rows, ["iteration"], plots.plot_knee, 1.3)


def _roc(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "roc" in result:
        table = strongest(result["roc"], result.summary)
        attack = describe(table.iloc[0], ["attack", "rate"])
        caption = f"ROC curves of each defence as its cut moves, with {attack}, as means over repeats."
        yield chart_by("roc", caption, table, [key for key in keys if key != "defence"], plots.plot_roc)


def _surfaces(result: Result, keys: list[str]) -> Iterator[Chart]:
    if "surface" in result:

        def draw(surface: pd.DataFrame, ax: Axes) -> None:
            plots.plot_surface(surface, _same_setting(result["points"], surface, keys), ax)

        caption = "The net's decision surface after each attack, in the first repeat. Large crosses are poison."
        yield chart_by("surfaces", caption, result["surface"], ["attack", *keys], draw, 2.1)
