"""Figures as a grid of panels, each of which can also stand alone on a narrow screen.

The grid is laid out here, from one measurement of each panel's labels. matplotlib's layout engines take longer than
the drawing, and would not let a figure be cut into its panels.
"""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from netanom.report.drawing.fonts import fit_fonts
from netanom.report.style import DPI, GREY, plain, set_range, share_styles

# All lengths are in inches.
PANEL_WIDTH = 3.4
"""Two panels fill a printed page, and one a phone, at about the size at which they were drawn."""
PAGE_HEIGHT = 8.5

_TWO_COLUMNS = 5.0
_GAP, _LINE, _LETTER = 0.06, 0.145, 0.064
_KEY = 0.42
"""What a legend's entry takes besides its text."""


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], object]


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure of a report, before it is drawn."""

    name: str
    """The stem of its files."""
    caption: str
    """What it shows, under which conditions, and what its error bars are."""
    panels: Sequence[Panel]
    """Row by row, two to a row."""
    height: float = 1.6
    """The height of each panel's axes."""
    same_scales: bool = False
    """Whether panels that show the same quantity share its range."""


@dataclass(frozen=True, eq=False)
class Drawing:
    figure: Figure
    tiles: list[tuple[float, float, float, float]]
    """The left, top, right and bottom of each panel and legend, in reading order, from the figure's top left."""
    text: str
    """The titles, axis labels and legends."""


class _PanelAxes(Axes):
    """Axes that only note what their legend would hold, so that panels can share one."""

    entries: tuple[tuple[str, Artist], ...] = ()

    def legend(self, *, handles: Sequence[Artist] | None = None, **_: Any) -> Any:  # type: ignore[override]
        self.entries = tuple((str(item.get_label()), item) for item in handles or self.get_legend_handles_labels()[0])


@dataclass
class _Tile:
    ax: _PanelAxes | None = None
    entries: Sequence[tuple[str, Artist]] = field(default_factory=tuple)


def draw(chart: Chart, width: float | None = None) -> list[Drawing]:
    """Draw a chart, inside `house_style`.

    With a `width` in inches the lettering keeps its size, and a chart that would not fit a page comes in several parts.
    """
    return _parts(chart, width, [])


def _parts(chart: Chart, width: float | None, series: list[str]) -> list[Drawing]:
    drawing = _draw(chart, width or PANEL_WIDTH * min(2, len(chart.panels)), series)
    if width is None or len(chart.panels) <= 2 or drawing.figure.get_figheight() <= PAGE_HEIGHT:
        return [drawing]
    half = 2 * ((len(chart.panels) + 2) // 4)
    halves = (replace(chart, panels=some) for some in (chart.panels[:half], chart.panels[half:]))
    return [part for each in halves for part in _parts(each, width, series)]


def _draw(chart: Chart, width: float, series: list[str]) -> Drawing:
    columns = min(len(chart.panels), 2 if width >= _TWO_COLUMNS else 1)
    across = width / columns
    high = chart.height * min(max(across / PANEL_WIDTH, 0.9), 1.6)
    figure = Figure(figsize=(across, high), dpi=DPI)
    FigureCanvasAgg(figure)
    axes = [_panel(figure, panel, across, high, series) for panel in chart.panels]
    if chart.same_scales:
        _share_scales(axes)
    rows = list(_with_legends(axes, columns))
    legends = {id(tile): _legend(figure, tile.entries, across) for row in rows for tile in row if tile.entries}
    if note := fit_fonts(figure):
        note = _wrapped(note, across)
        figure.text(_GAP, _GAP, note, transform=figure.dpi_scale_trans, size=7, color=GREY, va="bottom")

    lefts = [max(_margin(ax.yaxis) for ax in axes[column::columns]) for column in range(columns)]
    top, tiles, places = 0.0, [], []
    for row in rows:
        drawn = [tile.ax for tile in row if tile.ax]
        above = max((_LINE * _lines(ax.get_title()) + 2 * _GAP for ax in drawn), default=0)
        below = above + max((high + _margin(ax.xaxis) for ax in drawn), default=0)
        keys = max((_size(legends[id(tile)])[1] + 2 * _GAP for tile in row if tile.entries), default=0)
        for column, tile in enumerate(row):
            tiles.append(
                (column * across, top, (column + 1) * across, top + (below + keys if tile.ax or tile.entries else 0.01))
            )
            places.append((tile, column, top + above + high, top + below))
        top += below + keys
    height = top + (_LINE * _lines(note) + 2 * _GAP if note else 0)
    if note:
        tiles.append((0, top, across, height))

    figure.set_size_inches(width, height)
    for tile, column, bottom, legend_top in places:
        if tile.ax:
            left, right = (
                column * across + (lefts[column] if tile.ax.axison else 0.2),
                (column + 1) * across - (0.7 if tile.ax.child_axes else 0.2),
            )
            tile.ax.set_position((left / width, 1 - bottom / height, (right - left) / width, high / height))
            _place_labels(tile.ax, left - column * across, right - left, high, legend_top - bottom)
        if tile.entries:
            legends[id(tile)].set_bbox_to_anchor(((column * across + _GAP) / width, 1 - (legend_top + _GAP) / height))
    said = [text for ax in axes for text in (ax.get_title(), ax.get_xlabel(), ax.get_ylabel())]
    said += [text.get_text() for ax in axes for text in ax.yaxis.get_majorticklabels() if ax.yaxis_inverted()]
    return Drawing(
        figure, tiles, " ".join([*said, *(label for ax in axes for label, _ in ax.entries)]).replace("\n", " ")
    )


def _panel(figure: Figure, panel: Panel, across: float, high: float, series: list[str]) -> _PanelAxes:
    ax = _PanelAxes(figure, (0.2, 0, 0.75, 1))
    figure.add_axes(ax)
    share_styles(ax, series)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6 if across > 3 else 4, steps=[1, 2, 5, 10]))
    panel.draw(ax)
    title = ", ".join(filter(None, [plain(panel.title), ax.get_title()]))
    ax.set_title(_wrapped(title, 0.92 * across), y=1, x=0, ha="left")
    ax.set(xlabel=_wrapped(ax.get_xlabel(), across - 0.7), ylabel=_wrapped(ax.get_ylabel(), high + 0.2))
    return ax


def _share_scales(axes: Sequence[Axes]) -> None:
    measured: dict[str, list[Axis]] = defaultdict(list)
    for ax in axes:
        axis: Axis = ax.xaxis if ax.yaxis_inverted() else ax.yaxis  # Named rows run downwards.
        measured[axis.get_label_text()].append(axis)
    for alike in measured.values():
        ends = [end for axis in alike for end in axis.get_view_interval()]
        for axis in alike:
            set_range(axis, min(ends), max(ends), log=axis.get_scale() == "log")


def _with_legends(axes: list[_PanelAxes], columns: int) -> Iterator[list[_Tile]]:
    """The rows of the grid. A legend that several panels have stands once: on top, or else under their row."""
    labels = [tuple(label for label, _ in ax.entries) for ax in axes]
    repeated = [legend for legend, count in Counter(labels).items() if legend and count > 1]
    if len(repeated) == 1:
        yield _legend_row(axes[labels.index(repeated[0])].entries, columns)
        labels = [() if legend in repeated else legend for legend in labels]
    for first in range(0, len(axes), columns):
        row = list(islice(zip(axes, labels, strict=True), first, first + columns))
        if len(row) > 1 and row[0][1] and row[0][1] == row[1][1]:
            yield [_Tile(ax) for ax, _ in row]
            yield _legend_row(row[0][0].entries, columns)
        else:
            yield [_Tile(ax, ax.entries if legend else ()) for ax, legend in row]


def _legend_row(entries: Sequence[tuple[str, Artist]], columns: int) -> list[_Tile]:
    """A shared legend stays in one piece, lest each half seem to belong to one panel."""
    return [_Tile(None, entries), _Tile()][:columns]


def _legend(figure: Figure, entries: Sequence[tuple[str, Artist]], across: float) -> Any:
    labels = [_wrapped(label, across - _KEY) for label, _ in entries]
    columns = max(1, int(across / (_KEY + _LETTER * max(len(label) for label, _ in entries))))
    legend = figure.legend([item for _, item in entries], labels, loc="upper left", ncols=columns, borderaxespad=0)
    for line in legend.get_lines():
        line.set_linewidth(max(line.get_linewidth(), 1.2))
    return legend


def _margin(axis: Axis) -> float:
    """The room that an axis needs for its tick labels and its own."""
    if not axis.axes.axison:
        return _GAP
    side = 0 if axis is axis.axes.yaxis else 1
    ticks = max((_size(text)[side] for text in axis.get_majorticklabels()), default=0)
    return ticks + _LINE * _lines(axis.get_label_text()) + 3 * _GAP


def _place_labels(ax: Axes, left: float, wide: float, high: float, below: float) -> None:
    """At the tile's edges. Fixed places also spare matplotlib a search each time that it draws."""
    inches = ax.figure.dpi_scale_trans
    ax.xaxis.set_label_coords(0.5, -(below - _GAP - _LINE * _lines(ax.get_xlabel())) / high)
    ax.yaxis.set_label_coords(-(left - _GAP - _LINE * _lines(ax.get_ylabel())) / wide, 0.5)
    ax.title.set_transform(ax.transAxes + ScaledTranslation(_GAP - left, 1.5 * _GAP, inches))


def _size(artist: Artist) -> tuple[float, float]:
    box = artist.get_window_extent()
    return box.width / DPI, box.height / DPI


def _lines(text: str) -> int:
    return text.count("\n") + 1 if text else 0


def _wrapped(text: str, room: float) -> str:
    """`plain` text in lines of about this length."""
    lines = textwrap.fill(text.replace(r"\$", "$"), int(room / _LETTER), break_on_hyphens=False)
    return lines.replace("$", r"\$")
