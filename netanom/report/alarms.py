"""The timeline that `detect` draws."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netanom.core.arrays import Floats
from netanom.report.style import COLOURS, GREY, MARKERS, house_style, panels, plain

_MOST_POINTS = 4000
"""A longer line is drawn as its lowest and highest value in each of half as many stretches."""
_NAMED_FLOWS = 5


def timeline(scores: pd.DataFrame, alarms: pd.DataFrame, detector: str, bin_seconds: float) -> Figure:
    """The mean link load, the score against its threshold, and the size and flow of each alarm."""
    dated = scores["time"].notna().all()
    days = scores["bin"].to_numpy() * bin_seconds / 86400
    x = days + dates.date2num(scores["time"].iloc[0]) if dated else days
    with house_style():
        figure, axes = panels(3, 1, (9, 1.9), sharex=True)
        load, score, size = axes[:, 0]
        load.plot(*_thinned(x, scores["mean_link_mbps"].to_numpy()), color=GREY, linewidth=0.7)
        load.set_ylabel("Mean link load\n(Mbit/s)")
        load.set_ylim(bottom=0)
        load.set_title(f"{plain(detector)}: alarms in {len(alarms):,} of {scores['score'].count():,} bins", loc="left")
        _draw_scores(score, x, scores)
        _draw_alarms(size, x[alarms["bin"].to_numpy()], alarms)
        if dated:
            zone = scores["time"].dt.tz
            locator = dates.AutoDateLocator(tz=zone)
            size.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz=zone))
        else:
            size.set_xlabel("Days from the first bin")
        size.margins(x=0.01)
        figure.align_ylabels()
    return figure


def _draw_scores(ax: Axes, x: Floats, scores: pd.DataFrame) -> None:
    values, thresholds = scores["score"].to_numpy(), scores["threshold"].to_numpy()
    ax.plot(*_thinned(x, values), color=COLOURS[0], linewidth=0.5, label="score")
    ax.plot(*_thinned(x, thresholds), color="black", linewidth=1, linestyle="--", label="threshold")
    if np.nanmin(thresholds) > 0 and np.nanmin(values) >= 0 and (values > 0).any():
        ax.set_yscale("log")
        ax.set_ylim(bottom=min(np.quantile(values[values > 0], 0.01), np.nanmin(thresholds) / 2))
    ax.set_ylabel("Score")
    _legend(ax)


def _draw_alarms(ax: Axes, x: Floats, alarms: pd.DataFrame) -> None:
    ax.set_ylabel("Size of alarm\n(Mbit/s)")
    if alarms.empty:
        ax.text(0.5, 0.5, "No alarms", transform=ax.transAxes, ha="center", va="center", color=GREY)
        ax.set_yticks([])
        return
    sizes = alarms["size_mbps"].to_numpy()
    named = alarms["size_mbps"].abs().groupby(alarms["flow"]).sum().nlargest(_NAMED_FLOWS).index
    for index, flow in enumerate(named):
        own = (alarms["flow"] == flow).to_numpy()
        style: dict[str, Any] = {"color": COLOURS[index], "marker": MARKERS[index], "markersize": 3, "zorder": 3}
        ax.plot(x[own], sizes[own], linestyle="", label=f"{plain(flow)} ({own.sum():,})", **style)
    if (rest := ~alarms["flow"].isin(named).to_numpy()).any():
        ax.plot(x[rest], sizes[rest], ".", color="#999999", label=f"other flows ({rest.sum():,})")
    if np.abs(sizes).max() > 10 * (typical := np.median(np.abs(sizes))) > 0:
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(typical)))
    ax.axhline(0, color=GREY, linewidth=0.6)
    _legend(ax)


def _legend(ax: Axes) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A line that looks the same with fewer points, every peak kept."""
    if len(x) <= _MOST_POINTS:
        return x, y
    starts = np.linspace(0, len(x), _MOST_POINTS // 2, endpoint=False).astype(int)
    return np.repeat(x[starts], 2), np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]).ravel()
