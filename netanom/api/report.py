"""Opening stored runs, and drawing them again."""

import re
from functools import partial
from pathlib import Path

from netanom.core.errors import InputError
from netanom.experiment.store.folder import claim, load
from netanom.experiment.store.result import Result
from netanom.report.contents import findings

__all__ = ["findings", "load", "write_report"]

_INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}


def write_report(
    *runs: Result | str | Path, out: str | Path | None = None, latex: bool = False, width: str | float | None = None
) -> Path:
    """Draw the figures and report.html of one run, or of several side by side, and return the page's path.

    Args:
        runs: Results, or their folders.
        out: A new or empty folder. Without it, one stored run is redrawn in place.
        latex: Whether each table of the page is also written to `tables/NAME.tex`.
        width: The width of the files in `figures/`: inches, or text such as "3.3in", "84mm", "8.4cm" or "240pt".

    >>> import tempfile, netanom
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(netanom.run("classroom"), out=folder).name
    'report.html'
    """
    from netanom.report.page import write_page

    write = partial(write_page, with_latex=latex, width=None if width is None else _inches(width))
    results = [run if isinstance(run, Result) else _whole(load(run)) for run in runs]
    if out is None and len(results) == 1 and (stored := results[0].folder) is not None:
        with claim(stored, replacing=False) as folder:
            folder.redraw(load(stored), lambda result, staging: write([result], staging))
        return stored / "report.html"
    if out is None or not results:
        raise InputError("Name the runs, and with out= a new folder for their report.")
    path = Path(out).expanduser()
    if path.is_file() or any(path.glob("*")):
        raise InputError(f"{path} is not empty. Choose a new or empty folder for the report.")
    return write(results, path)


def _whole(result: Result) -> Result:
    """Run folders of the first release have no checksums, by which `load` would know an edited table."""
    for name, table in result.items():
        if "checksums" not in result.record and (table.empty or table.isna().all(axis="columns").any()):
            raise InputError(f"{result.folder}/{name}.csv has lost rows or has blank ones. Put the original back.")
    return result


def _inches(width: str | float) -> float:
    typed = re.fullmatch(
        r"\s*(\d+(?:[.,]\d*)?)\s*(in|cm|mm|pt)\s*", width.lower() if isinstance(width, str) else f"{width}in"
    )
    inches = float(typed[1].replace(",", ".")) * _INCHES[typed[2]] if typed else 0
    if not 2.5 <= inches <= 20:
        raise InputError(
            f'"{width}" is no width for a figure. Give 2.5 to 20 inches, with a unit: 3.3in, 84mm or 240pt.'
        )
    return inches
