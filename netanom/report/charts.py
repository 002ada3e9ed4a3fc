"""A figure of a report: panels on a grid, written as PNG and PDF files and cut into images for the page.

Each `figures.py` describes its figures as `Chart`s, and `page.py` has them drawn here. A *panel* is one plot of a
figure. Widths of text are estimated in letters, to wrap titles and to fit legends.
"""

import io
import math
import textwrap
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.text import Text
from PIL import Image

from netanom.files.output import writing
from netanom.report.style import DPI, house_style, plain, save

MAX_PANELS = 8
"""Four rows of two panels fill a page."""

# Lengths are in inches.
_PANEL_WIDTH = 3.5
_MIN_PANEL_WIDTH = 2.5
_PAGE_HEIGHT = 9.0
_LEGEND_ROW_HEIGHT = 0.17
_LETTER_WIDTH = 0.068
"""The mean width of a letter in titles and legends, with some room to spare."""

# These widths are in letters.
_TITLE_MARGIN_LETTERS = 8
_Y_LABEL_LETTERS = 26
_LEGEND_SAMPLE_LETTERS = 6
"""The piece of line that stands before each name in a legend."""


@dataclass(frozen=True)
class Panel:
    """One plot of a chart: its title, and the function that draws it on the axes that it is given."""

    title: str
    draw: Callable[[Axes], object]


@dataclass(frozen=True)
class Chart:
    """A figure that is not drawn yet.

    Attributes:
        name: The stem of its files.
        caption: What it shows, in a sentence or two.
        panels: Its plots. Those beyond `MAX_PANELS` are left out.
        height: The height of one panel, in inches.
        shared_legend: Whether one legend stands under all panels, or each has its own.
    """

    name: str
    caption: str
    panels: Sequence[Panel]
    height: float = 2.1
    shared_legend: bool = True

    @property
    def full_caption(self) -> str:
        if len(self.panels) > MAX_PANELS:
            return f"{self.caption} The first {MAX_PANELS} of {len(self.panels)} panels are drawn."
        return self.caption


def write_chart(chart: Chart, stem: Path, width: float | None = None) -> list[bytes]:
    """Write a chart to `stem`.png and `stem`.pdf.

    Args:
        chart: The chart.
        stem: The path of its files, without a suffix.
        width: The figure's width in inches. Panels that then fill more than a page go on in `stem`-2, and so on.

    Returns:
        A PNG image of each panel and legend, so that a phone can show them one above the other.
    """
    panels = chart.panels[:MAX_PANELS]
    columns = min(len(panels), 2)
    panels_per_file = MAX_PANELS
    if width is None:
        width = columns * _PANEL_WIDTH
    else:
        columns = min(columns, int(width / _MIN_PANEL_WIDTH))
        panels_per_file = columns * int((_PAGE_HEIGHT - 1) / chart.height)  # An inch is left for the legend.

    images = []
    for index, first in enumerate(range(0, len(panels), panels_per_file)):
        name = f"{stem.name}-{index + 1}" if index else stem.name
        with house_style():
            figure = draw(chart, panels[first : first + panels_per_file], columns, width)
            picture = _render(figure)
            save(figure, stem.with_name(f"{name}.pdf"))
        with writing(stem.with_name(f"{name}.png")) as file:
            file.write(_as_png(picture))
        images += [_as_png(picture.crop(box)) for box in _boxes(figure, columns)]
    return images


def draw(chart: Chart, panels: Sequence[Panel], columns: int, width: float) -> Figure:
    """Draw some of a chart's panels on a new figure.

    Args:
        chart: The chart, for its height and its kind of legend.
        panels: The panels to draw, each in a subfigure of its own.
        columns: How many stand side by side.
        width: The figure's width in inches.
    """
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(width, rows * chart.height), dpi=DPI, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    panel_letters = int(width / columns / _LETTER_WIDTH)

    legend_rows = 0
    for index, panel in enumerate(panels):
        subfigure = figure.add_subfigure(grid[index])
        ax = subfigure.add_subplot()
        panel.draw(ax)
        title = ": ".join(text for text in (plain(panel.title), ax.get_title()) if text)
        ax.set_title(textwrap.fill(title, panel_letters - _TITLE_MARGIN_LETTERS))
        ax.set_ylabel(textwrap.fill(ax.get_ylabel(), _Y_LABEL_LETTERS))
        if not chart.shared_legend:
            panel_legend_rows = _move_legends(subfigure, [ax], panel_letters)
            # Every row of panels gets room for the tallest legend.
            legend_rows = max(legend_rows, rows * panel_legend_rows)
    if chart.shared_legend:
        legend_rows = _move_legends(figure, figure.axes, panel_letters)
    _share_scales(figure.axes)
    for text in figure.findobj(Text):
        # A ligature, as in "chaff", makes a PDF embed its font twice. matplotlib has ligatures from version 3.11 on.
        if hasattr(text, "set_fontfeatures"):
            text.set_fontfeatures(["-liga"])
    figure.set_figheight(rows * chart.height + legend_rows * _LEGEND_ROW_HEIGHT)
    return figure


def _move_legends(owner: FigureBase, axes: Sequence[Axes], letters: int) -> int:
    """Replace the legends of some axes by one below them, at most `letters` wide. Returns its lines of text."""
    handles = {}
    for ax in axes:
        legend = ax.get_legend()
        if legend is not None:
            legend.remove()
        for handle, name in zip(*ax.get_legend_handles_labels(), strict=True):
            handles[textwrap.fill(name, letters - _LEGEND_SAMPLE_LETTERS)] = handle
    if not handles:
        return 0
    entry_width = max(len(name) for name in handles) + _LEGEND_SAMPLE_LETTERS
    columns = max(1, letters // entry_width)
    owner.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns)
    lines = sum(1 + name.count("\n") for name in handles)
    return math.ceil(lines / columns)


def _share_scales(axes: Sequence[Axes]) -> None:
    """Give panels that show the same quantity the same range, so that they can be compared by eye."""
    for ax in axes:
        ranges = [other.get_ylim() for other in axes if other.get_ylabel() == ax.get_ylabel()]
        if ax.get_ylabel() and not ax.yaxis_inverted():
            ax.set_ylim(np.min(ranges), np.max(ranges))


def _render(figure: Figure) -> Image.Image:
    """Lay out a figure, and draw it as pixels."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    figure.set_layout_engine(None)  # The PDF keeps this layout, which is slow to find.
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _boxes(figure: Figure, columns: int) -> list[tuple[int, int, int, int]]:
    """The left, top, right and bottom pixel of each panel, and of a legend that they share."""
    width, height = figure.bbox.size
    boxes = [subfigure.bbox.extents for subfigure in figure.subfigs]
    if figure.legends:
        margin = width * (1 - 1 / columns) / 2
        bottom_of_panels = figure.subfigs[-1].bbox.y0
        boxes.append((margin, 0, width - margin, bottom_of_panels))
    # matplotlib counts pixels from the bottom, and an image from the top.
    return [(int(left), int(height - top), int(right), int(height - bottom)) for left, bottom, right, top in boxes]


def _as_png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    # Run-length coding suits plots, and takes a third of the time of the default.
    picture.save(file, "png", dpi=(DPI, DPI), compress_type=zlib.Z_RLE)
    return file.getvalue()
