"""The file run.json: its format, and the checks that tell when a run folder was edited by hand."""

import json
import zlib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from netanom.core.errors import InputError
from netanom.files.output import atomic

FORMAT = 2
"""The version of the run folder. A change raises it, and adds a step to `migrations` and a sample to tests/stored."""

RECORD_FILE = "run.json"

# The results are read by these entries, and reported as holding under them. `name` and `notes` are free to edit.
_CHECKSUMMED_ENTRIES = ("kind", "scenario", "defaults", "swept", "conditions", "tables", "checksums")


class _Entries(BaseModel):
    """The entries that run.json has in every format."""

    model_config = ConfigDict(strict=True, defer_build=True)

    format: int
    netanom: str
    name: str
    kind: Literal["network", "assess", "labels"]
    created: str
    scenario: dict[str, Any]
    defaults: dict[str, dict[str, Any]]
    swept: list[str]
    inputs: dict[str, str]
    libraries: dict[str, str]
    notes: list[str]
    conditions: dict[str, Any] = {}
    files: list[str]
    tables: dict[str, dict[str, str]]
    checksums: dict[str, str] = {}


def edited_error(file: Path, sign: str) -> InputError:
    """Return the error for a file of a run folder that was changed by hand, with the `sign` that shows it."""
    return InputError(f"{file} is not as netanom wrote it: {sign}. Put the original back, or run the scenario again.")


def write_record(record: dict[str, Any], folder: Path) -> None:
    with atomic(folder / RECORD_FILE) as temporary:
        temporary.write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_record(folder: Path) -> dict[str, Any]:
    """Return a folder's run.json as it is stored, after checking it.

    Raises:
        InputError: The file is missing, was edited, or has a newer format.
    """
    file = folder / RECORD_FILE
    if not file.is_file():
        raise InputError(f"{folder} holds no finished run: it has no run.json. Name the folder of one.")
    try:
        record = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        raise edited_error(file, "it is not valid JSON") from None
    if not isinstance(record, dict):
        raise edited_error(file, "it has no entries")
    if isinstance(record.get("format"), int) and record["format"] > FORMAT:
        raise InputError(f"{folder} was written by a later netanom, in a newer format. Upgrade netanom.")

    try:
        _Entries.model_validate(record)
    except ValidationError as failure:
        entry = ".".join(map(str, failure.errors()[0]["loc"]))
        raise edited_error(file, f'"{entry}" is missing or wrong') from None
    if "summary" not in record["tables"]:
        raise edited_error(file, '"tables.summary" is missing')
    table_files = {name for name in record["files"] if name.endswith(".csv") and "/" not in name}
    if table_files != {f"{name}.csv" for name in record["tables"]}:
        raise edited_error(file, '"tables" and "files" disagree')
    if record["format"] != 1 and record.get("record_checksum") != record_checksum(record):
        raise edited_error(file, "its scenario, its conditions or its list of tables has changed")
    return record


def recorded_files(folder: Path) -> set[str]:
    """Return the files that a folder's run lists as its own, run.json included; none if it holds no run.

    This asks as little of run.json as it can, so that a new run may replace one that no longer loads.
    """
    try:
        record = json.loads((folder / RECORD_FILE).read_bytes())
        if "netanom" in record:
            return {RECORD_FILE, *record["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return set()


def record_checksum(record: dict[str, Any]) -> str:
    """Return the CRC-32 of the entries that must not be edited, whatever their layout in the file."""
    entries = [record.get(key) for key in _CHECKSUMMED_ENTRIES]
    # Through JSON first, which turns a key such as a number into the text that will be read back.
    text = json.dumps(json.loads(json.dumps(entries)), sort_keys=True)
    return f"{zlib.crc32(text.encode()):08x}"


def table_checksum(file: Path) -> str:
    """Return the CRC-32 of a table without its carriage returns, which git and mail programs may add."""
    checksum = 0
    with file.open("rb") as opened:
        for block in iter(lambda: opened.read(2**20), b""):
            checksum = zlib.crc32(block.replace(b"\r", b""), checksum)
    return f"{checksum:08x}"
