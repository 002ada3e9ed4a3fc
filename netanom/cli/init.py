"""`netanom init`."""

from pathlib import Path
from typing import Annotated

import typer

from netanom.cli.printing import show
from netanom.core.errors import InputError


def command(name: Annotated[str, typer.Argument(help="A scenario from `netanom list`.")]) -> None:
    """Copy a bundled scenario into this folder, to edit."""
    from netanom.experiment.scenario.reading import bundled_scenario

    source = bundled_scenario(name)
    try:
        with Path(source.name).open("xb") as copy:  # "x" never replaces a file.
            copy.write(source.read_bytes())
    except FileExistsError:
        raise InputError(f"{source.name} is here already. Rename it first.") from None
    show(f"Wrote {source.name}. Edit it, then: netanom run {source.name}")
