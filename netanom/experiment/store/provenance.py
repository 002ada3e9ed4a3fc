"""run.json: what it takes to repeat a run, and to tell whether saved tasks belong to it."""

import dataclasses
import hashlib
import json
import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from pydantic import BaseModel

import netanom
from netanom.core.paths import portable, without_folders
from netanom.core.section import Section
from netanom.experiment.scenario.reading import RawScenario
from netanom.experiment.scenario.schema import PluginConfig, label_of
from netanom.experiment.store.folder import FORMAT
from netanom.experiment.study import Study, Task

_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "networkx", "simpy", "matplotlib", "scikit-learn", "torch", "pyod"]


def record_of(scenario: RawScenario, study: Study) -> dict[str, Any]:
    """The contents of run.json, but for the lists of files and tables."""
    first = study.settings[0]
    libraries = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries[library] = metadata.version(library)
    plugins = {
        table.label: _settings(table)
        for setting in reversed(study.settings)
        for _, table in setting.config
        if isinstance(table, PluginConfig)
    }
    written = _resolved(first.config, scenario.keys)
    for table, defaults in study.defaults.items():
        written[table] = {**defaults, **written[table]}
    return {
        "format": FORMAT,
        "netanom": netanom.__version__,
        "name": scenario.name,
        "kind": study.kind,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "scenario": _portable(written, scenario.folder, study.schema),
        "defaults": _portable(dict(sorted(plugins.items())), scenario.folder, Section),
        "swept": list(first.swept),
        "inputs": _hashes(study, scenario.folder),
        "libraries": libraries,
        "notes": [without_folders(note, study.files, only_local=True) for note in (*study.notes, *scenario.notes)],
        **({"conditions": dict(study.conditions)} if study.conditions else {}),
    }


def fingerprint(record: Mapping[str, Any], tasks: Sequence[Task]) -> str:
    """Equal for two runs only if their tasks are."""
    keys = ("netanom", "scenario", "inputs", "libraries")
    digest = hashlib.sha256(json.dumps([[record[key] for key in keys], repr(tasks)]).encode())
    for source in sorted(Path(netanom.__file__).parent.rglob("*.py")):  # A clone changes under one version number.
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def _resolved(config: BaseModel, written: Mapping[str, Any]) -> dict[str, Any]:
    """The keys as they were written, and the defaults of all others."""
    keys = {key: _plain(value) for key, value in written.items()}
    for key in type(config).model_fields:
        value, given = getattr(config, key), written.get(key, {})
        if isinstance(value, BaseModel) and isinstance(given, Mapping):
            keys[key] = _resolved(value, given)
        elif key not in written and value not in (None, {}):
            keys |= config.model_dump(mode="json", include={key})
    return keys


def _settings(choice: PluginConfig) -> dict[str, Any]:
    """The settings that a detector or scheme chose for itself."""
    plugin = choice.plugin
    names = [field.name for field in dataclasses.fields(plugin)] if dataclasses.is_dataclass(plugin) else []
    unset = [name for name in names if name not in {*(choice.model_extra or ()), *choice.options}]
    return {name: _plain(getattr(plugin, name, None)) for name in unset}


def _plain(value: Any) -> Any:
    """JSON for a value. An object from Python stands as its name and a hash of its contents."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return _plain(value.tolist())
    if isinstance(value, Path):
        return str(value)
    return f"<{label_of(value)} {hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:16]}>"


def _portable(value: Any, home: Path, schema: type[Section], key: tuple[str, ...] = ()) -> Any:
    """Shorten the absolute paths in the JSON under `key`, in those keys that the schema allows to name a file."""
    if isinstance(value, dict):
        return {word: _portable(item, home, schema, (*key, word)) for word, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, home, schema, key) for item in value]
    if isinstance(value, str) and schema.may_name_file(key):
        return portable(value, home)
    return value


def _hashes(study: Study, folder: Path) -> dict[str, str]:
    """By path from the scenario's folder; a file elsewhere goes by its name, as reports get sent around."""
    hashes: dict[str, str] = {}
    for file in dict.fromkeys(Path(os.path.abspath(file)) for file in study.files):  # noqa: PTH100
        name = portable(file, folder)
        with file.open("rb") as opened:
            hashes[f"{name} ({len(hashes) + 1})" if name in hashes else name] = hashlib.file_digest(
                opened, "sha256"
            ).hexdigest()
    return hashes
