"""Where the bundled topologies, traces and scenarios are, and where the cache is."""

import os
from pathlib import Path
from typing import Literal

from netanom.core.paths import expand_home

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: Literal["topologies", "traces", "scenarios"]) -> Path:
    """Return a bundled folder. A wheel has it inside the package, and a clone has it beside the package."""
    in_wheel = _PACKAGE / "_bundled"
    if in_wheel.is_dir():
        return in_wheel / folder
    return _PACKAGE.parent / folder


def cache_folder() -> Path:
    """Return the folder for downloads and for the record of files that netanom wrote. `NETANOM_CACHE` moves it."""
    from platformdirs import user_cache_path

    chosen = os.environ.get("NETANOM_CACHE")
    if chosen:
        return expand_home(chosen)
    return user_cache_path("netanom")
