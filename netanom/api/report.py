"""Opening stored runs, and drawing them again."""

from pathlib import Path

from netanom.core.errors import InputError
from netanom.experiment.store.folder import claim, load
from netanom.experiment.store.result import Result
from netanom.report.contents import findings

__all__ = ["findings", "load", "write_report"]


def write_report(*runs: Result | str | Path, out: str | Path | None = None) -> Path:
    """Draw the figures and report.html of one run, or of several side by side, and return the page's path.

    A run is a result or its folder. One stored run is redrawn in place; anything else needs `out`, a new or
    empty folder.

    >>> import tempfile, netanom
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(netanom.run("classroom"), out=folder).name
    'report.html'
    """
    from netanom.report.page import write_page

    results = [run if isinstance(run, Result) else load(run) for run in runs]
    if out is None and len(results) == 1 and (stored := results[0].folder) is not None:
        with claim(stored, replacing=False) as folder:
            folder.redraw(load(stored), lambda result, staging: write_page([result], staging))
        return stored / "report.html"
    if out is None or not results:
        raise InputError("Name the runs, and with out= a new folder for their report.")
    path = Path(out).expanduser()
    if path.is_file() or any(path.glob("*")):
        raise InputError(f"{path} is not empty. Choose a new or empty folder for the report.")
    return write_page(results, path)
