"""The look of every figure: fit to print, safe for colour-blind readers, and with users' text left as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from netanom.files.output import atomic
from netanom.report.drawing.fonts import drawable, fit_fonts

DPI = 200

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
"""Okabe and Ito's palette, with olive for its yellow, which is too faint on white."""
GREY = "#666666"
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 1)))

_SERIES: WeakKeyDictionary[Axes, list[str]] = WeakKeyDictionary()
"""The names that have a style, in the order in which they were first drawn."""

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "legend.fontsize": 8,
    "legend.borderpad": 0,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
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


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save inside this; the caller's own matplotlib settings come back afterwards."""
    with matplotlib.rc_context(_SETTINGS):
        yield


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (3.6, 2.9), **shared: Any
) -> tuple[Figure, Any]:
    """A figure that pyplot knows nothing of, and its grid of axes. `size` is one panel's, in inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def axes_or_new(ax: Axes | None) -> Axes:
    """For plot functions called without axes, as in a notebook: those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def share_styles(ax: Axes, names: list[str]) -> None:
    """Axes that are given the same list draw a series of one name in one style."""
    _SERIES[ax] = names


def line_style(ax: Axes, name: object, *, markers: bool = True) -> dict[str, Any]:
    """The style of a series, by its name. Series differ in more than colour, so that they survive a grey print."""
    if str(name) not in (names := _SERIES.setdefault(ax, [])):
        names.append(str(name))
    index = names.index(str(name))
    colour, cycle = COLOURS[index % len(COLOURS)], index // len(COLOURS)
    if markers:
        return {
            "color": colour,
            "marker": MARKERS[index % len(MARKERS)],
            "linestyle": DASHES[cycle % len(DASHES)],
        }
    return {"color": colour, "linestyle": DASHES[index % len(DASHES)]}


def plain(text: object, most: int | None = None) -> str:
    r"""Text that matplotlib shows as it is: no mathematics, no boxes, and no leading underscore, which legends skip.

    Beyond `most` characters, its middle is left out.

    >>> print(plain("$x^$"))
    \$x^\$
    """
    shown = drawable(str(text))
    if most and len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[-(most // 2) :]}"
    escaped = shown.replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def set_range(axis: Axis, low: float, high: float, *, log: bool = False) -> None:
    """Set the ends of an axis. A logarithmic one gets a few round ticks, written as plain numbers."""
    name = "x" if axis is axis.axes.xaxis else "y"
    axis.axes.set(**({f"{name}scale": "log"} if log else {}), **{f"{name}lim": (low, high)})
    if not log:
        return
    ratio = (high / low) ** (1.3 if name == "x" else 1)  # Numbers side by side need more room.
    steps = range(1, 10) if ratio < 3 else (1, 2, 3, 5) if ratio < 12 else (1, 3) if ratio < 400 else (1,)
    axis.set_major_locator(LogLocator(subs=list(steps), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda at, _: f"{at:,.10g}" if low > 1e-4 and high < 1e5 else f"{at:.0e}".replace("e+0", "e"))
    )


def note_fonts(ax: Axes) -> Axes:
    """Fit fonts to the names in a figure, and write in its corner which font is missing, if any is."""
    if note := fit_fonts(ax.figure):
        ax.figure.text(0.005, 0.005, note, size=7, color=GREY, va="bottom", wrap=True)
    return ax


def save(figure: Figure, path: Path) -> None:
    """Write a figure in the format of the path's suffix, atomically and with no date in it."""
    kind = path.suffix.lstrip(".").lower()
    note_fonts(figure.axes[0])
    with atomic(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=DPI, metadata={"CreationDate": None} if kind == "pdf" else None)
