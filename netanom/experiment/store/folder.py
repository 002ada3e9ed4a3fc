"""The run folder: loading it, locking it, saving finished tasks, and replacing its results all at once.

New results are written to `.netanom/staging`. Renaming that folder to `.netanom/ready` is the single step at which
they become the folder's results. They are then moved into place, and if that is cut short, the next process that
opens the folder completes it.

A run's *record* is its run.json, which lists the files that the run wrote. A file of the user's is never deleted.
A *part* is the tables of one finished task, kept under `.netanom/tasks` until the run is complete. The *fingerprint*,
from `provenance.py`, tells whether saved parts belong to the present run.
"""

import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from netanom.core.arguments import checked
from netanom.core.errors import InputError, listing
from netanom.core.paths import expand_home
from netanom.experiment.store.migrations import migrate
from netanom.experiment.store.record import (
    RECORD_FILE,
    edited_error,
    read_record,
    record_checksum,
    recorded_files,
    table_checksum,
    write_record,
)
from netanom.experiment.store.result import Result
from netanom.experiment.study import TaskTables
from netanom.files.csv_output import column_types, read_csv, write_csv
from netanom.files.output import atomic, replace_file

_WORK_FOLDER = ".netanom"
_READY_FOLDER = f"{_WORK_FOLDER}/ready"
_INCOMPLETE_FOLDER = "incomplete"
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
"""File managers leave these behind. They do not make a folder the user's."""


@checked
def load(folder: Path | str) -> Result:
    """Return the run that is stored in a folder.

    Raises:
        InputError: The folder holds no run, or one that was edited.
    """
    folder = expand_home(folder)
    if (folder / _READY_FOLDER).exists():
        with claim(folder, replacing=False):
            pass  # Claiming the folder completes the move.
    record = read_record(folder)
    tables = {}
    for name, types in record["tables"].items():
        file = folder / f"{name}.csv"
        if not file.is_file():
            raise edited_error(file, "it is missing")
        if "checksums" in record and table_checksum(file) != record["checksums"].get(name):
            raise edited_error(file, "its contents have changed")
        tables[name] = read_csv(file, types)
    migrate(record, tables, folder)
    return Result(tables, record, folder)


@contextmanager
def claim(path: Path, *, replacing: bool = True) -> Iterator["RunFolder"]:
    """Lock a folder, so that this process alone may write to it.

    Args:
        path: The folder, which is made if it does not exist.
        replacing: Whether its results will be replaced. It must then be new, empty, or hold a run and nothing else.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder for the results.")
    if replacing and not (path / _READY_FOLDER).exists():
        _refuse_users_files(path)  # Before the lock too, so as to leave nothing in a folder that is the user's.
    (path / _WORK_FOLDER).mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _WORK_FOLDER / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {path}. Wait for it, or choose another folder.") from None
    try:
        _move_ready_results(path)
        if replacing:
            _refuse_users_files(path)
        yield RunFolder(path)
    finally:
        lock.release()


class RunFolder:
    """A folder that this process alone may write to. Get one from `claim`.

    Attributes:
        path: The folder.
        fetched: Where a run puts the inputs that it fetched. They wait there for a resumed run, and join the results.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fetched = path / _WORK_FOLDER / "fetched"
        self._staging = path / _WORK_FOLDER / "staging"
        self._all_tasks = path / _WORK_FOLDER / "tasks"
        self._tasks = self._all_tasks

    def saved_parts(self, fingerprint: str) -> dict[int, TaskTables]:
        """Return, by number, the tasks that an unfinished run with this fingerprint saved. Delete those of others."""
        self._tasks = self._all_tasks / fingerprint
        for other in self._all_tasks.glob("*"):
            if other != self._tasks:
                shutil.rmtree(other)
        parts = {}
        for file in self._tasks.glob("[0-9]*.npz"):
            try:
                parts[int(file.stem)] = _read_part(file)
            except (zipfile.BadZipFile, EOFError, ValueError):
                file.unlink()  # A power failure cut it short.
        return parts

    def save_part(self, number: int, part: TaskTables) -> None:
        """Save the results of one task."""
        arrays: dict[str, Any] = {}
        for table, columns in part.items():
            for column, values in columns.items():
                arrays[f"{table}.{column}"] = values
        with atomic(self._tasks / f"{number}.npz") as temporary:
            np.savez(temporary, **arrays)

    def drop_parts(self) -> None:
        """Delete the saved tasks."""
        shutil.rmtree(self._tasks)

    def publish(self, result: Result, draw: Callable[[Result, Path], object] | None) -> Result:
        """Store a result in place of the earlier one, and return it with its folder.

        A result with failed cells does not replace a complete one. It goes into `incomplete/`.

        Args:
            result: The tables and their record.
            draw: Adds the figures and the report of a result to a folder.
        """
        record = self._stage(result, draw)
        earlier_files = recorded_files(self.path)
        earlier_is_complete = bool(earlier_files) and "failures.csv" not in earlier_files
        incomplete = self.path / _INCOMPLETE_FOLDER
        _remove(incomplete, _recorded_and_present(incomplete))
        if "failures" in result and earlier_is_complete:
            self._staging.rename(incomplete)
            return Result(result.tables, record, incomplete)

        self._staging.rename(self.path / _READY_FOLDER)
        _move_ready_results(self.path)
        if "failures" not in result:  # Otherwise the next run computes only the tasks that failed.
            shutil.rmtree(self._all_tasks, ignore_errors=True)
            shutil.rmtree(self.fetched, ignore_errors=True)
        return Result(result.tables, record, self.path)

    def _stage(self, result: Result, draw: Callable[[Result, Path], object] | None) -> dict[str, Any]:
        """Write all of a run's files to the staging folder, and return its complete record."""
        shutil.rmtree(self._staging, ignore_errors=True)
        for name, table in result.items():
            write_csv(table, self._staging / f"{name}.csv")
        for file in self.fetched.glob("[!.]*"):  # All but hidden files.
            if file.name in result.record["inputs"]:
                with atomic(self._staging / file.name) as temporary:
                    shutil.copyfile(file, temporary)
        if draw is not None:
            draw(result, self._staging)

        record = dict(result.record)
        record["files"] = sorted(_files_in(self._staging))
        record["tables"] = {name: column_types(table) for name, table in result.items()}
        record["checksums"] = {name: table_checksum(self._staging / f"{name}.csv") for name in result}
        record["record_checksum"] = record_checksum(record)
        write_record(record, self._staging)
        return record

    def redraw(self, result: Result, draw: Callable[[Result, Path], object]) -> None:
        """Replace the figures and the report of the stored run, and leave its tables as they are."""
        shutil.rmtree(self._staging, ignore_errors=True)
        draw(result, self._staging)
        drawn = _files_in(self._staging)
        recorded = _recorded_and_present(self.path)
        users_files = _files_in(self.path) - recorded
        if drawn & users_files:
            raise InputError(
                f"The report would replace {listing(sorted(drawn & users_files), 3)} in {self.path}, which netanom "
                "did not write. Move it, or give --out."
            )
        stale_figures = {name for name in recorded - drawn if name.startswith("figures/")}
        record = read_record(self.path)  # As it is stored: the result's own record may have been migrated.
        record["files"] = sorted({*record["files"], *drawn} - stale_figures)
        write_record(record, self.path)
        _remove(self.path, stale_figures)
        _move(self._staging, self.path, sorted(drawn))


def _read_part(file: Path) -> TaskTables:
    part: TaskTables = {}
    with np.load(file) as arrays:
        for key in arrays:
            table, _, column = key.partition(".")
            part.setdefault(table, {})[column] = arrays[key]
    return part


def _move_ready_results(path: Path) -> None:
    """Put the results that are ready, if there are any, in place of the earlier ones."""
    ready = path / _READY_FOLDER
    new_files = recorded_files(ready)
    if new_files:
        _remove(path, _recorded_and_present(path) - new_files)
        # run.json moves last, so that it still marks the results as ready if this is cut short.
        _move(ready, path, [*sorted(_files_in(ready) - {RECORD_FILE}), RECORD_FILE])
    shutil.rmtree(ready, ignore_errors=True)


def _refuse_users_files(path: Path) -> None:
    """Raise an error if a folder holds anything that no run wrote."""
    if recorded_files(path):
        incomplete = {f"{_INCOMPLETE_FOLDER}/{name}" for name in _recorded_and_present(path / _INCOMPLETE_FOLDER)}
        others = _files_in(path) - _recorded_and_present(path) - incomplete
    else:
        others = {entry.name for entry in path.glob("*")}  # The top level is enough, and it may be a huge folder.
    users_files = []
    for name in others:
        file = Path(name)
        if _WORK_FOLDER not in file.parts and file.name not in _SYSTEM_FILES:
            users_files.append(name)
    if users_files:
        raise InputError(
            f"{path} holds files that no run wrote ({listing(sorted(users_files), 3)}). Choose a new or empty folder."
        )


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def _recorded_and_present(folder: Path) -> set[str]:
    """Return the files that a run recorded and that are really in its folder. Only these may be deleted."""
    return recorded_files(folder) & _files_in(folder)


def _move(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        (target / name).parent.mkdir(exist_ok=True)
        replace_file(source / name, target / name)
    shutil.rmtree(source)


def _remove(folder: Path, names: set[str]) -> None:
    """Delete some files, and the folders that this leaves empty."""
    for name in names:
        (folder / name).unlink()
    parents = {(folder / name).parent for name in names}
    for parent in sorted(parents, reverse=True):  # Inner folders come before those that hold them.
        if not any(parent.iterdir()):
            parent.rmdir()
