"""What a run records of itself, so that it can be repeated, and so that saved tasks can be told to belong to it.

The *record* becomes run.json in the run folder. It holds the scenario with its defaults, a hash of each input file, and
the versions of the libraries. The *fingerprint* is one hash of those and of netanom's code, and a run resumes only from
tasks that were saved under the same one.
"""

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
from netanom.experiment.store.record import FORMAT
from netanom.experiment.study import Study, Task

_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "networkx", "simpy", "matplotlib", "scikit-learn", "torch", "pyod"]


def record_of(scenario: RawScenario, study: Study) -> dict[str, Any]:
    """Return the contents of run.json, but for the entries on its files, which are added when they are written."""
    first_setting = study.settings[0]
    keys = _with_defaults(scenario.keys, first_setting.config)
    for table, defaults in study.defaults.items():
        keys[table] = {**defaults, **keys[table]}

    record = {
        "format": FORMAT,
        "netanom": netanom.__version__,
        "name": scenario.name,
        "kind": study.kind,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "scenario": _shorten_paths(keys, scenario.folder, study.schema),
        "defaults": _shorten_paths(_plugin_defaults(study), scenario.folder, Section),
        "swept": list(first_setting.swept),
        "inputs": _input_hashes(study.files, scenario.folder),
        "libraries": _library_versions(),
        "notes": [without_folders(note, study.files, only_local=True) for note in (*study.notes, *scenario.notes)],
    }
    if study.conditions:
        record["conditions"] = dict(study.conditions)
    return record


def fingerprint(record: Mapping[str, Any], tasks: Sequence[Task]) -> str:
    """Return a hash that two runs share only if they have the same scenario, inputs, code and tasks."""
    entries = [record[key] for key in ("netanom", "scenario", "inputs", "libraries")]
    digest = hashlib.sha256(json.dumps([entries, repr(tasks)]).encode())
    for source in sorted(Path(netanom.__file__).parent.rglob("*.py")):  # A clone changes under one version number.
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def _with_defaults(written: Mapping[str, Any], config: BaseModel) -> dict[str, Any]:
    """Return the keys as they were written, sweeps included, and the defaults of all other keys, as JSON values."""
    keys = _as_json(written)
    for key in type(config).model_fields:
        value = getattr(config, key)
        given = written.get(key, {})
        if isinstance(value, BaseModel) and isinstance(given, Mapping):
            keys[key] = _with_defaults(given, value)
        elif written.get(key) is None and value not in (None, {}):  # It was left to a default that is not empty.
            keys |= config.model_dump(mode="json", include={key})
    return keys


def _plugin_defaults(study: Study) -> dict[str, dict[str, Any]]:
    """Return, for each detector and scheme, the values of the settings that the scenario left to it."""
    defaults = {}
    for setting in study.settings:
        for _, table in setting.config:
            if not isinstance(table, PluginConfig) or table.label in defaults:
                continue
            names = []
            if dataclasses.is_dataclass(table.plugin):
                names = [field.name for field in dataclasses.fields(table.plugin)]
            given = {*(table.model_extra or ()), *table.options}
            defaults[table.label] = {name: getattr(table.plugin, name, None) for name in names if name not in given}
    return _as_json(dict(sorted(defaults.items())))


def _as_json(value: Any) -> Any:
    """Convert a value to JSON's types. An object from Python becomes its name and a hash of its contents."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_json(item) for item in value]
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return _as_json(value.tolist())
    if isinstance(value, Path):
        return str(value)
    digest = hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    return f"<{label_of(value)} {digest[:16]}>"


def _shorten_paths(value: Any, folder: Path, schema: type[Section], key: tuple[str, ...] = ()) -> Any:
    """Shorten the absolute paths in the JSON under `key`, in those keys that the schema allows to name a file."""
    if isinstance(value, dict):
        return {word: _shorten_paths(item, folder, schema, (*key, word)) for word, item in value.items()}
    if isinstance(value, list):
        return [_shorten_paths(item, folder, schema, key) for item in value]
    if isinstance(value, str) and schema.may_name_file(key):
        return portable(value, folder)
    return value


def _input_hashes(files: Sequence[Path], folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file, by its path from the scenario's folder, or else by its name."""
    hashes: dict[str, str] = {}
    for file in dict.fromkeys(Path(os.path.abspath(file)) for file in files):  # noqa: PTH100 - Links keep their names.
        name = portable(file, folder)
        if name in hashes:
            name = f"{name} ({len(hashes) + 1})"
        with file.open("rb") as opened:
            hashes[name] = hashlib.file_digest(opened, "sha256").hexdigest()
    return hashes


def _library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
