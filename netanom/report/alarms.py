"""The figure that `detect` draws: a timeline of all incidents, and the series of the largest ones.

A *series* is one measured link or flow, and its *usual range* is the band in which `detect` expects it in each bin. An
*incident* groups the departures from that band that have one cause. It is *open* while it has not ended, and a series
is *full* if it reached its capacity.
"""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netanom.core.arrays import Floats, Ints
from netanom.core.units import DAY_SECONDS, format_rate
from netanom.core.words import counted
from netanom.incidents.analysis import Analysis
from netanom.incidents.tables import SEPARATOR
from netanom.report.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    RED,
    house_style,
    plain,
    set_range,
)

_COLUMNS = 3
_MAX_INCIDENTS = 6
_MAX_SERIES = 2
"""A panel draws this many of an incident's series. More ranges would hide one another."""
_MARGIN_BINS = 24
"""A panel shows at least this many bins before and after its incident."""
# Each kind of incident has a colour and a marker.
_MARKS = {
    "flood": (RED, "^"),
    "outage": (BLUE, "v"),
    "reroute": (GREEN, "D"),
    "no-data": (GREY, "s"),
}


def incident_figure(analysis: Analysis, incidents: pd.DataFrame) -> Figure:
    """Draw the incidents of the judged bins.

    Args:
        analysis: The series and their usual range.
        incidents: The table of `detect`.
    """
    incidents = incidents[incidents["end_bin"] >= analysis.bins.start]
    # An incident from a state folder of format 1 lists no series.
    drawable = incidents[incidents["series"] != ""]
    largest = drawable.nlargest(_MAX_INCIDENTS, "peak_mbps")
    columns = min(max(len(largest), 1), _COLUMNS)
    rows = -(-len(largest) // columns)  # Division that rounds up.
    with house_style():
        figure = Figure(figsize=(9, 2.2 + 2.3 * rows), layout="constrained")
        grid = figure.add_gridspec(1 + rows, columns)
        _draw_timeline(figure.add_subplot(grid[0, :]), analysis, incidents, largest)
        for place, incident in enumerate(largest.itertuples()):
            ax = figure.add_subplot(grid[1 + place // columns, place % columns])
            _draw_incident(ax, analysis, incident)
            if place % columns == 0:
                ax.set_ylabel("Mbit/s")
    return figure


def _draw_timeline(ax: Axes, analysis: Analysis, incidents: pd.DataFrame, numbered: pd.DataFrame) -> None:
    """A line for as long as each incident lasts, at the height of its peak. An open one has a hollow marker."""
    title = counted(len(incidents), "incident")
    if len(numbered):
        title += ". Below, each line is a series, and its band is that series' usual range"
    ax.set_title(title, loc="left")
    _label_time_axis(ax, analysis, max_ticks=10)
    last_bin = np.max(incidents["end_bin"].to_numpy() + 1, initial=analysis.bins.stop)
    # Stretch the time axis over all judged bins, wherever the incidents lie. The heights of 1 are placeholders.
    ax.update_datalim(np.c_[_days(analysis, np.array([analysis.bins.start, last_bin])), [1, 1]])
    ax.margins(x=0.01)
    if incidents.empty:
        ax.set_yticks([])
        return

    # The axis is logarithmic, so tiny peaks are drawn at a ten-thousandth of the largest.
    lowest = max(incidents["peak_mbps"].max() / 1e4, 1e-9)
    starts = _days(analysis, incidents["start_bin"].clip(lower=analysis.bins.start).to_numpy())
    stops = _days(analysis, incidents["end_bin"].to_numpy() + 1)
    marks = incidents.assign(x=starts, stop_x=stops, y=incidents["peak_mbps"].clip(lower=lowest))
    for (kind, is_open), group in marks.groupby(["kind", "open"]):
        colour, marker = _MARKS[kind]
        label = f"{kind} ({len(group):,})"
        face = colour
        if is_open:
            label = f"{kind}, open ({len(group):,})"
            face = "white"
        ax.hlines(group["y"], group["x"], group["stop_x"], color=colour, linewidth=1.5)
        ax.plot(group["x"], group["y"], marker, color=colour, markerfacecolor=face, markersize=4.5, label=label)
    # The ids go above and below their marks in turn, since the largest incidents are often close together.
    for mark, offset in zip(marks.loc[numbered.index].sort_values("x").itertuples(), cycle([8, -9]), strict=False):
        ax.annotate(str(mark.id), (mark.x, mark.y), (0, offset), textcoords="offset points", ha="center", va="center")
    set_range(ax.yaxis, marks["y"].min() / 2.5, marks["y"].max() * 2.5, log=True)
    ax.set_ylabel("Peak (Mbit/s)")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_incident(ax: Axes, analysis: Analysis, incident: Any) -> None:
    """An incident's largest series, each against its usual range."""
    deviations = analysis.deviations
    margin = max(_MARGIN_BINS, (incident.end_bin - incident.start_bin) // 2)
    first = max(incident.start_bin - margin, analysis.bins.start)
    bins = np.arange(first, min(incident.end_bin + margin, analysis.bins.stop))
    rows = bins - analysis.bins.start
    x = _days(analysis, bins + 0.5)
    span = _days(analysis, np.array([max(incident.start_bin, first), incident.end_bin + 1]))
    ax.axvspan(*span, color=GREY, alpha=0.1, linewidth=0)

    full = incident.full.split(SEPARATOR)
    for column, colour in zip(_columns(analysis, incident), COLOURS, strict=False):
        name = analysis.layout.names[column]
        label = plain(name, 24)
        if name in full:
            label += " (full)"
        lower = np.nan_to_num(deviations.lower[rows, column])
        ax.fill_between(x, lower, deviations.upper[rows, column], color=colour, alpha=0.15, linewidth=0)
        ax.plot(x, deviations.loads[rows, column], color=colour, linewidth=1, label=label)
    size = format_rate(incident.peak_mbps)
    ax.set_title(f"{incident.id}: {incident.kind} {plain(incident.target, 24)}, {size}", loc="left")
    # The room below zero keeps a silent series off the axis, and the room on top is for the legend.
    highest = ax.get_ylim()[1]
    ax.set_ylim(-0.04 * highest, 1.3 * highest)
    ax.margins(x=0)
    ax.legend(loc="upper left", fontsize=7)
    _label_time_axis(ax, analysis, max_ticks=5)


def _columns(analysis: Analysis, incident: Any) -> list[int]:
    """The positions of the series to draw: an incident's largest, then any that is full, then the next largest."""
    largest, *others = incident.series.split(SEPARATOR)
    names = dict.fromkeys([largest, *incident.full.split(SEPARATOR), *others])
    positions = analysis.layout.column_of
    return [positions[name] for name in names if name in positions][:_MAX_SERIES]


def _days(analysis: Analysis, bins: Ints | Floats) -> Floats:
    """Bins as positions on a time axis: matplotlib's dates, or days from the first bin for undated traffic."""
    calendar = analysis.calendar
    origin = 0.0
    if calendar.grid.dated:
        origin = dates.date2num(calendar.timestamps([0])[0])
    return origin + bins * calendar.bin_seconds / DAY_SECONDS


def _label_time_axis(ax: Axes, analysis: Analysis, max_ticks: int) -> None:
    if not analysis.calendar.grid.dated:
        ax.set_xlabel("Days from the first bin")
        return
    zone = analysis.calendar.timestamps([0]).tz
    locator = dates.AutoDateLocator(tz=zone, minticks=2, maxticks=max_ticks)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz=zone))
