"""Where the bundled topologies, traces and scenarios are."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: Literal["topologies", "traces", "scenarios"]) -> Path:
    """A wheel carries these folders inside the package; a checkout has them beside it."""
    installed = _PACKAGE / "_bundled"
    return (installed if installed.is_dir() else _PACKAGE.parent) / folder
