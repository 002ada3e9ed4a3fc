"""The run folder: who may write to it, the saved tasks of an unfinished run, and the switch to new results."""

import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from netanom.core.errors import InputError, listing
from netanom.experiment.store.result import Result
from netanom.experiment.study import TaskTables
from netanom.files.output import atomic, column_types, read_csv, replace_file, write_csv

FORMAT = 1
"""The version of the run folder's layout."""

_WORK = ".netanom"
_INCOMPLETE = "incomplete"
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def load(folder: Path | str) -> Result:
    """The run that is stored in a folder."""
    folder = Path(folder).expanduser()
    if (folder / _WORK / "ready").exists():
        with claim(folder, replacing=False):
            pass  # Claiming it completes a switch to new results that was cut short.
    record = _record_in(folder)
    if record is None:
        raise InputError(f"{folder} holds no finished run: it has no run.json of netanom's. Name the folder of one.")
    if record["format"] > FORMAT:
        raise InputError(f"{folder} was written by netanom {record['netanom']}, in a newer format. Upgrade netanom.")
    tables = {name: read_csv(folder / f"{name}.csv", types) for name, types in record["tables"].items()}
    for name, checksum in record.get("checksums", {}).items():
        if _checksum(file := folder / f"{name}.csv") != checksum:
            raise InputError(f"{file} is not as netanom wrote it. Put the original back, or run the scenario again.")
    return Result(tables, record, folder)


def _checksum(file: Path) -> str:
    """The CRC-32 of a table without its carriage returns, which git and mail programs may add."""
    crc = 0
    with file.open("rb") as opened:
        while block := opened.read(2**20):
            crc = zlib.crc32(block.replace(b"\r", b""), crc)
    return f"{crc:08x}"


def _record_in(folder: Path) -> dict | None:
    try:
        record = json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and {"netanom", "format", "files", "tables"} <= record.keys() else None


def _write_record(record: dict, folder: Path) -> None:
    with atomic(folder / "run.json") as temporary:
        temporary.write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def _written_in(folder: Path) -> set[str]:
    """The files that a run recorded as its own, as far as they are really there."""
    record = _record_in(folder)
    return set() if record is None else {"run.json", *record["files"]} & _files_in(folder)


class RunFolder:
    """A folder that this process alone may write. Get one from `claim`."""

    def __init__(self, path: Path) -> None:
        self.path, self._work = path, path / _WORK
        self._tasks = self._work / "tasks"
        self.fetched = self._work / "fetched"
        """Where a run puts inputs that it fetched. They wait there for a resumed run, and join the results."""

    def saved_parts(self, fingerprint: str) -> dict[int, TaskTables]:
        """The tasks that an unfinished run with the same fingerprint left here. Any others are dropped."""
        self._tasks = self._work / "tasks" / fingerprint
        for other in self._tasks.parent.glob("*"):
            if other != self._tasks:
                shutil.rmtree(other)
        parts: dict[int, TaskTables] = {}
        for file in self._tasks.glob("[0-9]*.npz"):
            try:
                with np.load(file) as arrays:
                    part: TaskTables = {}
                    for key in arrays:
                        table, _, column = key.partition(".")
                        part.setdefault(table, {})[column] = arrays[key]
                parts[int(file.stem)] = part
            except (zipfile.BadZipFile, EOFError, ValueError):
                file.unlink()  # Cut short by a power failure.
        return parts

    def drop_parts(self) -> None:
        shutil.rmtree(self._tasks)

    def save_part(self, number: int, part: TaskTables) -> None:
        arrays: dict[str, Any] = {
            f"{table}.{name}": column for table, columns in part.items() for name, column in columns.items()
        }
        with atomic(self._tasks / f"{number}.npz") as temporary:
            np.savez(temporary, **arrays)

    def publish(self, result: Result, draw: Callable[[Result, Path], object] | None) -> Result:
        """Write the results beside the earlier ones, then switch over. Returns them with their folder.

        A run with failed cells does not displace complete results: it goes into `incomplete/`.
        """
        earlier = _record_in(self.path)
        aside = "failures" in result and earlier is not None and "failures" not in earlier["tables"]
        staging = self._work / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        for name, table in result.items():
            write_csv(table, staging / f"{name}.csv")
        for file in self.fetched.glob("[!.]*"):
            if file.name in result.record["inputs"]:
                with atomic(staging / file.name) as temporary:
                    shutil.copyfile(file, temporary)
        if draw is not None:
            draw(result, staging)
        types = {name: column_types(table) for name, table in result.items()}
        checksums = {name: _checksum(staging / f"{name}.csv") for name in result}
        record = {**result.record, "files": sorted(_files_in(staging)), "tables": types, "checksums": checksums}
        _write_record(record, staging)

        _remove(self.path / _INCOMPLETE, _written_in(self.path / _INCOMPLETE))
        if aside:
            staging.rename(self.path / _INCOMPLETE)
        else:
            staging.rename(self._work / "ready")
            self._switch()
        if "failures" not in result:
            for finished_with in (self._work / "tasks", self.fetched):
                shutil.rmtree(finished_with, ignore_errors=True)
        return Result(result.tables, record, self.path / _INCOMPLETE if aside else self.path)

    def redraw(self, result: Result, draw: Callable[[Result, Path], object]) -> None:
        """Replace the figures and the page, and leave the tables as they are."""
        staging = self._work / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        draw(result, staging)
        drawn, ours = _files_in(staging), _written_in(self.path)
        if foreign := sorted(drawn & _files_in(self.path) - ours):
            raise InputError(
                f"The report would replace {listing(foreign, 3)} in {self.path}, which netanom did not write. "
                "Move it, or give --out."
            )
        stale = {name for name in ours - drawn if name.startswith("figures/")}
        _write_record({**result.record, "files": sorted({*result.record["files"], *drawn} - stale)}, self.path)
        _remove(self.path, stale)
        _move(staging, self.path, sorted(drawn))

    def _switch(self) -> None:
        """Put finished results in place. If this is cut short, the next claim completes it."""
        ready = self._work / "ready"
        if record := _record_in(ready):
            _remove(self.path, _written_in(self.path) - {"run.json", *record["files"]})
            _move(ready, self.path, sorted(_files_in(ready), key=lambda name: name == "run.json"))
        shutil.rmtree(ready, ignore_errors=True)


@contextmanager
def claim(path: Path, *, replacing: bool = True) -> Iterator[RunFolder]:
    """Lock a folder. For `replacing` its results, it must be new, empty, or hold a run and nothing else."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder for the results.")
    if replacing and not (path / _WORK / "ready").exists():
        _refuse_foreign(path)
    (path / _WORK).mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _WORK / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {path}. Wait for it, or choose another folder.") from None
    try:
        folder = RunFolder(path)
        folder._switch()
        if replacing:
            _refuse_foreign(path)
        yield folder
    finally:
        lock.release()


def _refuse_foreign(path: Path) -> None:
    foreign = {entry.name for entry in path.glob("*")} - _SYSTEM_FILES - {_WORK}
    if _record_in(path) is not None:
        ours = _written_in(path) | {f"{_INCOMPLETE}/{name}" for name in _written_in(path / _INCOMPLETE)}
        others = _files_in(path) - ours
        foreign = {name for name in others if _WORK not in Path(name).parts and Path(name).name not in _SYSTEM_FILES}
    if foreign:
        raise InputError(
            f"{path} holds files that no run wrote ({listing(sorted(foreign), 3)}). Choose a new or empty folder."
        )


def _move(source: Path, target: Path, names: list[str]) -> None:
    for name in names:
        (target / name).parent.mkdir(exist_ok=True)
        replace_file(source / name, target / name)
    shutil.rmtree(source)


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        (folder / name).unlink()
    for parent in sorted({(folder / name).parent for name in names}, reverse=True):
        if not any(parent.iterdir()):
            parent.rmdir()
