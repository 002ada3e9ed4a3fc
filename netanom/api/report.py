"""Opening stored runs, saying what they found, and drawing them again."""

import re
from pathlib import Path

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.core.paths import expand_home
from netanom.experiment.store.folder import claim, load
from netanom.experiment.store.result import Result
from netanom.report.contents import summarise

__all__ = ["findings", "load", "write_report"]

_INCHES_PER_UNIT = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
_MIN_INCHES = 2.5
_MAX_INCHES = 20


@checked
def findings(result: Result | str | Path) -> list[str]:
    """What a run found, as its report says it.

    Args:
        result: A result, or its folder.

    Returns:
        The sentences of the headline, then any caveats, and last the conditions.
    """
    summary = summarise(_opened(result))
    return [*summary.headline, *summary.caveats, summary.table.note]


@checked
def write_report(
    *runs: Result | str | Path, out: str | Path | None = None, latex: bool = False, width: str | float | None = None
) -> Path:
    """Draw the figures and report.html of one run, or of several side by side.

    Args:
        runs: Results, or their folders.
        out: A new or empty folder. Without it, one stored run is redrawn in place.
        latex: Whether each table of the page is also written to `tables/NAME.tex`.
        width: The width of the figures: inches, or text such as "3.3in", "84mm", "8.4cm" or "240pt".

    Returns:
        The path of the page.

    >>> import tempfile, netanom
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(netanom.run("classroom"), out=folder).name
    'report.html'
    """
    from netanom.report.page import write_page

    inches = None if width is None else _inches(width)
    results = [_opened(run) for run in runs]

    if out is None and len(results) == 1 and results[0].folder is not None:
        stored = results[0].folder

        def draw(result: Result, staging: Path) -> None:
            write_page([result], staging, with_latex=latex, width=inches)

        with claim(stored, replacing=False) as folder:
            folder.redraw(load(stored), draw)
        return stored / "report.html"

    if not results or out is None:
        raise InputError("Name the runs, and with out= a new folder for their report.")
    path = expand_home(out)
    if path.is_file() or any(path.glob("*")):
        raise InputError(f"{path} is not empty. Choose a new or empty folder for the report.")
    return write_page(results, path, with_latex=latex, width=inches)


def _opened(run: Result | str | Path) -> Result:
    return run if isinstance(run, Result) else load(run)


def _inches(width: str | float) -> float:
    """A width in inches. Text needs a unit, since "84" may as well mean millimetres."""
    text = width if isinstance(width, str) else f"{width}in"
    typed = re.fullmatch(r"\s*(?P<number>\d+([.,]\d*)?)\s*(?P<unit>in|cm|mm|pt)\s*", text.lower())
    if typed:
        inches = float(typed["number"].replace(",", ".")) * _INCHES_PER_UNIT[typed["unit"]]
        if _MIN_INCHES <= inches <= _MAX_INCHES:
            return inches
    raise InputError(
        f'"{width}" is no width for a figure. '
        f"Give {_MIN_INCHES} to {_MAX_INCHES} inches, with a unit: 3.3in, 84mm or 240pt."
    )
