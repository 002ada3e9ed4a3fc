"""Finding a scenario, and reading its TOML."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netanom.core.bundled import bundled
from netanom.core.errors import InputError, suggest
from netanom.core.paths import expand_home
from netanom.files.text import read_text

# The curly quotes and the hard space that a word processor or a mail program puts in, with their plain forms.
_PLAIN_CHARACTERS = str.maketrans(
    {"\u201c": '"', "\u201d": '"', "\u201e": '"', "\u2018": "'", "\u2019": "'", "\u00a0": " "}
)


@dataclass(frozen=True)
class RawScenario:
    """A scenario as it was written, before it is checked."""

    name: str
    keys: Mapping[str, Any]
    """Its tables and keys, as nested dictionaries."""
    folder: Path = Path()
    """Where its relative paths start."""
    file: Path | None = None
    notes: Sequence[str] = ()
    """What a user should know of keys that were chosen or dropped for them."""


def bundled_scenarios() -> dict[str, Path]:
    """Return the files of the bundled scenarios, by name."""
    return {file.stem: file for file in sorted(bundled("scenarios").glob("*.toml"))}


def bundled_scenario(name: str) -> Path:
    """Return the file of one bundled scenario."""
    known = bundled_scenarios()
    stem = name.casefold().removesuffix(".toml")
    if stem not in known:
        raise InputError(f'No scenario file or bundled scenario is called "{name}". {suggest(stem, known)}')
    return known[stem]


def read_scenario(scenario: str | Path | Mapping[str, Any]) -> RawScenario:
    """Read a scenario from a TOML file, a bundled scenario's name, or the same keys as a dictionary."""
    if isinstance(scenario, Mapping):
        return RawScenario("scenario", scenario)

    file = expand_home(scenario)
    folder = file.parent
    if not file.is_file():
        if file.suffix or len(file.parts) > 1:
            raise InputError(f"{file} is not a file. Name a scenario file, or one of those that `netanom list` shows.")
        file = bundled_scenario(file.name)
    keys = _parse(file)
    if not keys:
        raise InputError(f"{file} is empty: it sets no key. `netanom init classroom` writes a scenario to start from.")
    return RawScenario(file.stem, keys, folder, file)


def _parse(file: Path) -> dict[str, Any]:
    text = read_text(file)
    with suppress(tomllib.TOMLDecodeError):  # As it stands first, since a valid file may have curly quotes in a name.
        return tomllib.loads(text)
    try:
        return tomllib.loads(text.translate(_PLAIN_CHARACTERS))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{file} is not valid TOML: {error}. Text needs quotes, as in bin = "5min"; numbers are written like 0.5, '
            "true and false in lower case, and paths with forward slashes."
        ) from None
