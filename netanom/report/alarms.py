"""The timeline that `detect` draws."""

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netanom.core.arrays import Floats
from netanom.core.words import counted
from netanom.report.style import COLOURS, GREY, house_style, panels, plain, set_range

_MOST_POINTS = 4000
"""A longer line is drawn as its lowest and highest value in each of half as many stretches."""
_NAMED = 6
"""So many targets are labelled, each at its largest incident, and open ones first."""
_KINDS = {"flood": (COLOURS[1], "^"), "outage": (COLOURS[0], "v"), "reroute": (COLOURS[2], "D")}


def timeline(scores: pd.DataFrame, incidents: pd.DataFrame, detector: str, bin_seconds: float) -> Figure:
    """The mean link load, the score against its threshold, and each incident's span and peak."""
    dated, first = scores["time"].notna().all(), scores["bin"].iloc[0]
    origin, step = dates.date2num(scores["time"].iloc[0]) if dated else 0, bin_seconds / 86400
    x = origin + step * (scores["bin"].to_numpy() - first)
    incidents = incidents[incidents["end_bin"] >= first]
    starts, ends = (origin + step * (incidents[key].clip(lower=first) - first) for key in ("start_bin", "end_bin"))
    with house_style():
        figure, axes = panels(3, 1, (9, 1.9), sharex=True, height_ratios=(1, 1, 1.6))
        load, score, size = axes[:, 0]
        load.plot(*_thinned(x, scores["mean_link_mbps"].to_numpy()), color=GREY, linewidth=0.7)
        load.set_ylabel("Mean link load\n(Mbit/s)")
        load.set_ylim(bottom=0)
        alarms = f"alarms in {(scores['score'] > scores['threshold']).sum():,} of {scores['score'].count():,} bins"
        load.set_title(f"{plain(detector)}: {counted(len(incidents), 'incident')}, {alarms}", loc="left")
        _draw_scores(score, x, scores)
        _draw_incidents(size, incidents.assign(x=starts, end_x=ends + step), x[0], x[-1] + step)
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
    ax.plot(*_thinned(x, values), color=GREY, linewidth=0.5, label="score")
    ax.plot(*_thinned(x, thresholds), color="black", linewidth=1, linestyle="--", label="threshold")
    lowest, positive = np.nanmin(thresholds), values[(values > 0) & np.isfinite(values)]
    if 0 < lowest < np.inf and len(positive) and np.nanmin(values) >= 0:
        low = np.clip(np.quantile(positive, 0.01), lowest / 30, lowest / 2)
        set_range(ax.yaxis, low, 1.3 * max(positive.max(), thresholds[np.isfinite(thresholds)].max()), log=True)
    ax.set_ylabel("Score")
    _legend(ax)


def _draw_incidents(ax: Axes, incidents: pd.DataFrame, left: float, right: float) -> None:
    """A line for as long as each lasts, at the height of its peak. An open one has a hollow marker."""
    ax.set_ylabel("Peak of incident\n(Mbit/s)")
    if incidents.empty:
        ax.text(0.5, 0.5, "No incidents", transform=ax.transAxes, ha="center", va="center", color=GREY)
        ax.set_yticks([])
        return
    incidents = incidents.assign(y=incidents["peak_mbps"].clip(lower=max(incidents["peak_mbps"].max() / 1e4, 1e-9)))
    for (kind, is_open), own in incidents.groupby(["kind", "open"]):
        colour, marker = _KINDS[kind]
        ax.hlines(own["y"], own["x"], own["end_x"], color=colour, linewidth=1.5)
        label, face = f"{kind}{', open' * is_open} ({len(own):,})", "white" if is_open else colour
        ax.plot(own["x"], own["y"], marker, color=colour, markerfacecolor=face, markersize=4.5, label=label)
    low, high = incidents["y"].min() / 1.5, incidents["y"].max() * 2.5
    set_range(ax.yaxis, low, high, log=True)
    taken: list[tuple[float, float]] = []
    named = incidents.sort_values(["open", "y"], ascending=False).drop_duplicates("target")
    for one in named[: 4 * _NAMED].itertuples():
        across, up = (one.x - left) / (right - left), np.log(one.y / low) / np.log(high / low)
        if len(taken) < _NAMED and all(abs(across - a) > 0.17 or abs(up - b) > 0.08 for a, b in taken):
            taken.append((across, up))
            side = "left" if across < 0.08 else "right" if across > 0.92 else "center"
            name = plain(one.target if len(one.target) <= 24 else f"{one.target[:23]}…")
            ax.annotate(name, (one.x, one.y), (0, 4), textcoords="offset points", ha=side, fontsize=8)
    _legend(ax)


def _legend(ax: Axes) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A line that looks the same with fewer points, every peak kept."""
    if len(x) <= _MOST_POINTS:
        return x, y
    starts = np.linspace(0, len(x), _MOST_POINTS // 2, endpoint=False).astype(int)
    return np.repeat(x[starts], 2), np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]).ravel()
