"""Where the bundled topologies, traces and scenarios are, and the cache."""

import os
from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: Literal["topologies", "traces", "scenarios"]) -> Path:
    """A wheel carries these folders inside the package; a checkout has them beside it."""
    installed = _PACKAGE / "_bundled"
    return (installed if installed.is_dir() else _PACKAGE.parent) / folder


def cache_folder() -> Path:
    """Where downloads are kept, and the record of the files that netanom wrote. `NETANOM_CACHE` moves it."""
    if given := os.environ.get("NETANOM_CACHE"):
        return Path(given).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("netanom")
