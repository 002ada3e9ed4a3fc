"""The figures of a label run: the defences' errors, and the label paper's Figures 1 to 5 where its tables allow.

The label paper is Müller, Roschmann and Böttinger (2020). This file picks the rows and writes the captions, and
`plots.py` draws. `keys` are the columns that name a setting, such as `dataset` and `attack`, without those of the
defence. A *repeat* is one random split of the data, and a defence's *cut* is the score above which it flags a row.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from netanom.experiment.store.result import Result
from netanom.report.charts import Chart, Panel
from netanom.report.curves import draw_sweep
from netanom.report.labels import plots
from netanom.report.labels.summary import DEFENCE_KEYS, as_applied, describe_poison, summarise, worst_poison
from netanom.report.sweeps import Sweep, groups, matching, sweep_of, varying
from netanom.report.words import describe

_MAX_CLASSES = 12


def figures(result: Result) -> Iterator[Chart]:
    """The charts of a run. Those that have room for one attack only show the one that the headline names."""
    keys = [key for key in sweep_of(result, "summary").keys if key not in (*DEFENCE_KEYS, "run")]
    summary_rows = summarise(result).table.values
    worst = worst_poison(summary_rows)[["attack", "rate"]].to_dict()

    def under_worst(name: str) -> pd.DataFrame:
        """The rows of the table `name` that have the most harmful attack, at its rate."""
        if worst["attack"] == "none":  # No setting has any poison, whatever attack it names.
            return result[name]
        return result[name][matching(result[name], worst)]

    yield from _error_charts(result, keys)
    yield from _rate_charts(result, keys)
    if "classes" in result:
        caption = f"The share of each class's test rows that the net gets right, with {describe_poison(worst)}."
        yield Chart("recall", caption, _panels(under_worst("classes"), keys, _draw_recall))
    if "roc" in result and len(under_worst("roc")):
        caption = f"ROC curves of each defence as its cut moves, with {describe_poison(worst)}, as means over repeats."
        yield Chart("roc", caption, _panels(_by_run(under_worst("roc")), keys, plots.draw_roc))
    if "knees" in result:
        yield from _knee_charts(under_worst("knees"), keys, describe_poison(worst))
    if "trajectory" in result:
        yield _trajectory_chart(result, keys)
    if "surface" in result:
        yield _surface_chart(result, keys)


def _panels(rows: pd.DataFrame, keys: Sequence[str], draw: Callable[[pd.DataFrame, Axes], object]) -> list[Panel]:
    """A panel for each value of the first key, and of those others that vary."""
    named = list(dict.fromkeys([keys[0], *varying(rows, keys)]))
    return [Panel(describe(setting), partial(draw, group)) for setting, group in groups(rows, named)]


def _by_run(rows: pd.DataFrame) -> pd.DataFrame:
    """In a comparison, each run's defences count as defences of their own."""
    if "run" in rows:
        return rows.assign(defence=rows["run"] + ": " + rows["defence"])
    return rows


def _with_setting_of(rows: pd.DataFrame, example: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The rows that have the setting of the first row of `example`."""
    setting = example.iloc[0].filter(keys).to_dict()
    return rows[matching(rows, setting)]


def _error_charts(result: Result, keys: list[str]) -> Iterator[Chart]:
    """Bars of each defence's errors, if there are several defences to compare."""
    defended = _by_run(as_applied(result.summary).query("defence != 'none'"))
    if defended["defence"].nunique() > 1:
        caption = "The errors of each defence, as shares of the training set, and as means over datasets and repeats."
        panel_keys = ["attack", *(key for key in keys if key != "dataset")]
        yield Chart("errors", caption, _panels(defended, panel_keys, plots.draw_errors))


def _rate_charts(result: Result, keys: list[str]) -> Iterator[Chart]:
    """Test loss and accuracy against the share of poison, if the run tries several shares."""
    # An adaptive attack makes different poison for each defence. Sort the defence "none" first, to keep its rows.
    repeats = result["repeats"].sort_values("defence", key=lambda names: names != "none", kind="stable")
    repeats = repeats[repeats["attack"] != "none"].drop_duplicates([*keys, "repeat"])
    if repeats["rate"].nunique() < 2:
        return

    def draw(metric: str, rows: pd.DataFrame, ax: Axes) -> None:
        draw_sweep(Sweep(rows, keys), "rate", metric, ax, by=["attack"]).set_xlabel("Share of poison")

    panel_keys = [key for key in keys if key not in ("attack", "rate")]
    for name in ("loss", "accuracy"):
        caption = f"Test {name} against the share of poison, with no defence. Bars are 95% intervals over repeats."
        yield Chart(f"{name}-against-rate", caption, _panels(repeats, panel_keys, partial(draw, f"test_{name}_before")))


def _draw_recall(classes: pd.DataFrame, ax: Axes) -> None:
    """Each class's recall with no defence and after each; of many classes, those that the poison hurts most."""
    rows = classes
    if not (classes["defence"] == "none").any():
        undefended = classes.assign(defence="none", test_recall=classes["test_recall_before"])
        rows = pd.concat([undefended, classes])
    lowest = classes.groupby("class")["test_recall_before"].mean().nsmallest(_MAX_CLASSES)
    rows = rows[rows["class"].isin(lowest.index)].astype({"class": str})
    draw_sweep(Sweep(rows, ["class", "defence"]), "class", "test_recall", ax, by=["defence"])


def _knee_charts(knees: pd.DataFrame, keys: list[str], attack: str) -> Iterator[Chart]:
    """Each defence's sorted scores with its cut, and every pass of `knee`. `attack` is in words, for the captions."""
    for defence, rows in knees.groupby("defence", sort=False):
        last_pass = rows["iteration"] == rows.groupby(keys, dropna=False)["iteration"].transform("max")
        caption = f"The rows of the first repeat, with {attack}, as {defence} ranks them in its last pass, and its cut."
        name = re.sub(r"[^a-zA-Z0-9]+", "-", str(defence))  # A plug-in's name may be no file name.
        yield Chart(f"knees-{name}", caption, _panels(rows[last_pass], keys, plots.draw_knee), height=1.8)
        if defence == "knee":
            first = _with_setting_of(rows, rows, keys)
            caption = f"Each pass of the knee defence on the first repeat of {first['dataset'].iloc[0]}, with {attack}."
            yield Chart("knee-passes", caption, _panels(first, ["iteration"], plots.draw_knee), height=1.8)


def _trajectory_chart(result: Result, keys: list[str]) -> Chart:
    """The path of one poison row under the back-gradient attack, in the first setting that has one."""
    path = _with_setting_of(result["trajectory"], result["trajectory"], keys)
    landscape = _with_setting_of(result["landscape"], path, keys)
    points = _with_setting_of(result["points"], path, keys)
    draw = partial(plots.draw_trajectory, path, landscape, points)
    panels = [Panel(f"Validation {name}", partial(draw, f"validation_{name}")) for name in ("loss", "accuracy")]
    caption = (
        f"The back-gradient attack moves a single poison row of {path['dataset'].iloc[0]}. The shading is what a "
        "net reaches when it is trained with that row at each place. Darker is worse for the net."
    )
    return Chart("trajectory", caption, panels, height=2.6)


def _surface_chart(result: Result, keys: list[str]) -> Chart:
    """The class that the net gives each place in the plane of two features, after each attack."""

    def draw(surface: pd.DataFrame, ax: Axes) -> None:
        plots.draw_surface(surface, _with_setting_of(result["points"], surface, keys), ax)

    caption = "The net's decision surface after each attack, in the first repeat. Large crosses are poison."
    return Chart("surfaces", caption, _panels(result["surface"], ["attack", *keys], draw), height=2.6)
