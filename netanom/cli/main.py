"""The `netanom` command. Each subcommand imports its work only when it runs, which keeps `--help` quick."""

import atexit
import gc
import io
import sys
from contextlib import redirect_stderr
from typing import Annotated, Any, TextIO

import typer

import netanom
from netanom.cli import assess, audit, data, detect, generate, init, inspect, report, run
from netanom.cli import list as list_
from netanom.cli.printing import note, show
from netanom.core.errors import InputError, without_passwords

BAD_INPUT_STATUS = 2

app = typer.Typer(
    help="Simulate poisoning attacks on learning-based detectors. To begin: netanom run classroom",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("run")(run.command)
app.command("assess")(assess.command)
app.command("report")(report.command)
app.command("list")(list_.command)
app.command("init")(init.command)
app.command("inspect")(inspect.command)
app.command("generate")(generate.command)
app.command("detect")(detect.command)
app.command("audit")(audit.command)
app.add_typer(data.app, name="data")


def _print_version(wanted: bool) -> None:
    if wanted:
        show(f"netanom {netanom.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


class _PasswordFilter:
    """Wraps a stream, and hides the passwords of addresses. Typer's and the system's errors quote arguments too."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(without_passwords(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main() -> None:
    """Run the command line. Bad input ends in one line on standard error, never in a traceback."""
    # Libraries make many objects as they load, and looking for cycles among them takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    # A name that the terminal's encoding lacks is printed as an escape sequence, as Python does on standard error.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    with redirect_stderr(_PasswordFilter(sys.stderr)):
        try:
            app()
        except (InputError, OSError) as error:
            if isinstance(error, OSError) and error.filename:
                note(f"error: {error.filename}: {error.strerror}.")
            else:
                note(f"error: {error}")
            sys.exit(BAD_INPUT_STATUS)
