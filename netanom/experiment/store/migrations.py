"""Bringing the results of earlier releases up to date as they are loaded. The stored files stay as they are."""

from pathlib import Path
from typing import Any

from netanom.core.paths import portable, without_folders
from netanom.experiment.store.record import RECORD_FILE, edited
from netanom.experiment.study import Tables

# Format 1 has no checksum of run.json, so these stand in for it: the keys of each kind that were always written.
_FORMAT_1_KEYS = {
    "network": {"network": [], "traffic": ["source"], "attack": ["scheme"], "detector": ["name"], "anomaly": ["shape"]},
    "assess": {"network": [], "traffic": ["source"], "attack": ["volume"], "detector": ["name"], "anomaly": ["shape"]},
    "labels": {"labels": ["dataset", "model", "attack", "rate", "defence"]},
}

_CLASS_KEYS = ("source", "target", "label")
"""The keys of a label scenario that name a class or a column, which may look like a path."""


def migrate(record: dict[str, Any], tables: Tables, folder: Path) -> None:
    """Change a loaded run, in place, into what the present format holds."""
    if record["format"] == 1:
        _check_format_1(record, tables, folder)
        if "checksums" not in record:  # netanom 0.1
            _shorten_paths(record, tables)
        _add_network_conditions(record)


def _check_format_1(record: dict[str, Any], tables: Tables, folder: Path) -> None:
    for name, keys in _FORMAT_1_KEYS[record["kind"]].items():
        section = record["scenario"].get(name)
        if not isinstance(section, dict) or not all(key in section for key in keys):
            raise edited(folder / RECORD_FILE, f'"scenario.{name}" is missing or incomplete')
    if record["kind"] == "network" and not set(record["swept"]) <= set(tables["summary"]):
        raise edited(folder / RECORD_FILE, '"swept" names a column that the summary lacks')
    if record["kind"] == "assess" and "conditions" not in record:
        raise edited(folder / RECORD_FILE, '"conditions" is missing')
    if "checksums" not in record:
        for name, table in tables.items():
            if table.empty or table.isna().all(axis="columns").any():
                raise edited(folder / f"{name}.csv", "it has lost its rows or has blank ones")


def _add_network_conditions(record: dict[str, Any]) -> None:
    """Format 2 says which schedule a network run has, and which of its columns name a setting."""
    if record["kind"] != "network":
        return
    schedule = "week-long"
    if record["scenario"]["attack"].get("growth") is not None:
        schedule = "boiling-frog"
    conditions = record.setdefault("conditions", {})
    conditions["schedule"] = schedule
    conditions["setting_columns"] = list(dict.fromkeys(["detector", "scheme", "volume", "growth", *record["swept"]]))


def _shorten_paths(record: dict[str, Any], tables: Tables) -> None:
    """netanom 0.1 stored absolute paths as they were typed, and a report must not show them."""
    short_names: dict[str, str] = {}

    def shorten(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key in _CLASS_KEYS else shorten(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shorten(item) for item in value]
        if not isinstance(value, str) or not Path(value).is_absolute():
            return value
        if value not in short_names:
            name = portable(value)
            if name in short_names.values():  # Two files of one name stay apart.
                name = f"{name} ({len(short_names) + 1})"
            short_names[value] = name
        return short_names[value]

    record["scenario"] = shorten(record["scenario"])
    record["defaults"] = {shorten(name): shorten(settings) for name, settings in record["defaults"].items()}
    record["inputs"] = {shorten(name): digest for name, digest in record["inputs"].items()}
    files = [Path(path) for path in short_names]
    record["notes"] = [without_folders(note, files) for note in record["notes"]]
    for table in tables.values():
        for column in table.select_dtypes("str"):
            table[column] = table[column].replace(short_names)
        if "error" in table:
            table["error"] = [without_folders(error, files) for error in table["error"]]
