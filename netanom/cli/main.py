"""The `netanom` command. Each command imports its work when it runs, which keeps `--help` quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

import netanom
from netanom.cli import assess, audit, data, detect, generate, init, inspect, report, run
from netanom.cli import list as listing
from netanom.cli.printing import note
from netanom.core.errors import InputError

app = typer.Typer(
    help="Simulate poisoning attacks on learning-based detectors. To begin: netanom run classroom",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (run, assess, report, listing, init, inspect, generate, detect, audit):
    app.command(module.__name__.rpartition(".")[2])(module.command)
app.add_typer(data.app, name="data")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"netanom {netanom.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Libraries make many objects as they load, and looking for cycles among them is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, OSError) as error:
        text = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        note(f"error: {text}")
        sys.exit(2)
