"""`netanom report`."""

from pathlib import Path
from typing import Annotated

import typer

from netanom.cli.printing import fresh_folder, show


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the report; by default in place, or in runs/.")
    ] = None,
    latex: Annotated[
        bool, typer.Option("--latex", help="Also write each table for a paper, to tables/NAME.tex.")
    ] = False,
    width: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Set the figures to a column's width, such as 3.3in or 84mm.")
    ] = None,
) -> None:
    """Redraw one run from its tables, or compare several."""
    from netanom.api.report import write_report

    if out is None and len(folders) > 1:
        out = fresh_folder("comparison")
    page = write_report(*folders, out=out, latex=latex, width=width)
    show(f"Report:  {page}", f"Figures: {page.parent / 'figures'}")
    if latex:
        show(f"LaTeX:   {page.parent / 'tables'}")
