"""Bringing the results of earlier releases up to date as they are loaded. The stored files stay as they are.

`folder.load` calls `migrate` with a run's *record*, which is its run.json, and its tables. The record's `format` tells
which layout it has, and `FORMAT` in `record.py` is the present one.
"""

from pathlib import Path
from typing import Any

from netanom.core.paths import portable, without_folders
from netanom.experiment.store.record import RECORD_FILE, edited_error
from netanom.experiment.study import Tables


class _Absent:
    """Stands for an entry that run.json does not have."""


_NUMBER = int | float
_NETWORK_ENTRIES = {
    "scenario.repeats": _NUMBER | list,
    "scenario.network": dict,
    "scenario.network.events": list | dict | _Absent,
    "scenario.traffic.source": str | list | None,
    "scenario.detector.name": str | list,
    "scenario.anomaly.shape": str | list,
    "scenario.retraining": dict,
    "scenario.evaluation": dict | _Absent,
}
_FORMAT_1_ENTRIES: dict[str, dict[str, Any]] = {
    "network": {
        **_NETWORK_ENTRIES,
        "scenario.attack.scheme": str | list,
        "scenario.attack.clean_weeks": _NUMBER | list | _Absent,
    },
    "assess": {
        **_NETWORK_ENTRIES,
        "conditions.traffic": str,
        "conditions.attacks": list,
        "conditions.spans": int,
        "conditions.targets": int,
        "conditions.alarm_rate": _NUMBER,
        "conditions.volume": _NUMBER,
        "conditions.size_mbps": _NUMBER,
        "conditions.duration_hours": _NUMBER,
        "conditions.mean_link_load_mbps": _NUMBER,
    },
    "labels": {"scenario.labels.attack": str | list, "scenario.labels.defence": str | list},
}
"""Format 1 has no checksum of run.json. In its place, the entries that reports read are checked for their types."""

_CLASS_KEYS = ("source", "target", "label")
"""The keys of a label scenario that name a class or a column, which may look like a path."""


def migrate(record: dict[str, Any], tables: Tables, folder: Path) -> None:
    """Change a loaded run, in place, into what the present format holds.

    Args:
        record: The content of run.json.
        tables: The run's tables by name.
        folder: The run folder. Its files are not changed.
    """
    if record["format"] == 1:
        _check_format_1(record, tables, folder)
        if "checksums" not in record:  # netanom 0.1
            _shorten_paths(record, tables)
        _add_network_conditions(record)


def _check_format_1(record: dict[str, Any], tables: Tables, folder: Path) -> None:
    """Raise an error if a run of format 1 shows signs of having been edited by hand."""
    file = folder / RECORD_FILE
    for entry, allowed in _FORMAT_1_ENTRIES[record["kind"]].items():
        value: Any = record
        for key in entry.split("."):
            value = value.get(key, _Absent()) if isinstance(value, dict) else _Absent()
        if not isinstance(value, allowed):
            raise edited_error(file, f'"{entry}" is missing or wrong')
    if record["kind"] != "labels" and not {"topology", "routing"} & set(record["scenario"]["network"]):
        raise edited_error(file, '"scenario.network" names no network')
    if record["kind"] == "network" and not set(record["swept"]) <= set(tables["summary"]):
        raise edited_error(file, '"swept" names a column that the summary lacks')
    if "checksums" not in record:
        for name, table in tables.items():
            if table.empty or table.isna().all(axis="columns").any():
                raise edited_error(folder / f"{name}.csv", "it has lost its rows or has blank ones")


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
