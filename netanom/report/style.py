"""The look of every figure: fit to print, safe for colour-blind readers, and with users' text left as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from netanom.files.output import atomic

DPI = 200

BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY_BLUE = "#56B4E9"
COLOURS = (BLUE, RED, GREEN, PURPLE, ORANGE, SKY_BLUE, "#000000", "#999933")
"""Okabe and Ito's palette, with olive for its yellow, which is too faint on white."""
GREY = "#666666"
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
"""One fewer than the colours, so that the ninth series does not look like the first."""
_DASHES = ("-", "--", "-.", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))

_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)
"""The first comes with matplotlib. The others supply scripts that it lacks, on Linux, macOS and Windows."""

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1,  # Otherwise each drawing measures all ticks again, to find a place for the title.
    "legend.fontsize": 8,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.bottom": False,
    "ytick.left": False,
    "axes.formatter.limits": (-6, 12),  # A factor above the axis would run into the title.
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "text.hinting": "no_hinting",  # It cannot be seen at this resolution, and takes a third of the time for text.
    "pdf.fonttype": 42,  # Publishers refuse the default Type 3 fonts.
}

_series_of_figure: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()
"""For each figure, the names of its series in the order in which they were first drawn."""


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save inside this. The caller's own matplotlib settings come back afterwards."""
    installed = font_manager.get_font_names()
    families = [family for family in _FONTS if family in installed]
    with matplotlib.rc_context(_SETTINGS | {"font.family": families}):
        yield


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (3.6, 2.9), **options: Any
) -> tuple[Figure, Any]:
    """A figure that pyplot knows nothing of.

    Args:
        rows: The number of rows of panels.
        columns: The number of columns.
        size: The width and height of one panel, in inches.
        options: Passed to `Figure.subplots`, such as `sharex`.

    Returns:
        The figure, and its axes as an array of rows x columns.
    """
    width, height = size
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def axes_or_new(ax: Axes | None) -> Axes:
    """The axes that a user passed, or else those of a new pyplot figure, which a notebook shows by itself."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def line_style(ax: Axes, name: object, *, markers: bool = True) -> dict[str, Any]:
    """The style of a series, which is the same in all panels of a figure.

    Series differ in their markers or dashes as well as in colour, so that they survive a grey print.

    Args:
        ax: Any axes of the figure.
        name: The series' name.
        markers: Whether it differs by its markers, or else by its dashes.
    """
    names = _series_of_figure.setdefault(ax.get_figure(root=True), [])
    if str(name) not in names:
        names.append(str(name))
    index = names.index(str(name))
    colour = COLOURS[index % len(COLOURS)]
    if markers:
        return {"color": colour, "marker": MARKERS[index % len(MARKERS)]}
    return {"color": colour, "linestyle": _DASHES[index % len(_DASHES)]}


def plain(text: object, max_length: int | None = None) -> str:
    r"""Text that matplotlib shows as it is. A character that the fonts lack is written as its code point.

    Args:
        text: A name from a user's file.
        max_length: The middle of a longer text is left out.

    >>> print(plain("$x^$\x1b"))
    \$x^\$[U+001B]
    """
    shown = str(text)
    if max_length and len(shown) > max_length:
        half = max_length // 2
        shown = f"{shown[:half]}…{shown[-half:]}"
    shown = "".join(letter if _has_glyph(letter) else f"[U+{ord(letter):04X}]" for letter in shown)
    if shown.startswith("_"):  # Legends skip such a label.
        shown = f" {shown}"
    return shown.replace("$", r"\$")


def _has_glyph(letter: str) -> bool:
    if letter.isascii():
        return letter.isprintable()
    for family in matplotlib.rcParams["font.family"]:
        file = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if font_manager.get_font(file).get_char_index(ord(letter)):
            return True
    return False


def set_range(axis: Axis, low: float, high: float, *, log: bool = False) -> None:
    """Set the ends of an axis. A logarithmic one gets a few round ticks, written as plain numbers."""
    name = "x" if axis is axis.axes.xaxis else "y"
    if log:
        axis.axes.set(**{f"{name}scale": "log"})
        ticks_per_decade = (1, 2, 5) if high < 300 * low else (1,)
        axis.set_major_locator(LogLocator(subs=ticks_per_decade, numticks=8))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter("{x:,.10g}")
    axis.axes.set(**{f"{name}lim": (low, high)})


def save(figure: Figure, path: Path) -> None:
    """Write a figure in the format of the path's suffix, whole or not at all. A PDF gets no date."""
    kind = path.suffix.lstrip(".").lower()
    metadata = {"CreationDate": None} if kind == "pdf" else None
    with atomic(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=DPI, metadata=metadata)
