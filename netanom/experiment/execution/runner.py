"""One runner for network and label scenarios: read, sweep, execute, merge."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import pandas as pd

from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.experiment.execution.local import Done, run_locally
from netanom.experiment.scenario.reading import RawScenario
from netanom.experiment.scenario.sweep import expand, with_values
from netanom.experiment.scenario.validation import respelled
from netanom.experiment.store.folder import RunFolder
from netanom.experiment.store.provenance import fingerprint, record_of
from netanom.experiment.store.result import Result
from netanom.experiment.study import Study, Task, TaskTables, join_parts


class RunFailed(RuntimeError):
    """Cells failed. `result` holds those that did not, with a `failures` table; it is None if all did."""

    def __init__(self, failures: pd.DataFrame, result: Result | None) -> None:
        self.failures, self.result = failures, result
        lines = [f"{counted(len(failures), 'cell')} failed{', and none finished' if result is None else ''}:"]
        for error, cells in list(failures.groupby("error", sort=False))[:5]:
            place = ", ".join(f"{key} = {value}" for key, value in cells.iloc[0].drop("error").dropna().items())
            others = f" and {len(cells) - 1:,} more" if len(cells) > 1 else ""
            lines.append(f"  {place}{others}: {error}")
        super().__init__("\n".join(lines))


@dataclass(frozen=True)
class Execution:
    """Where tasks run, and who hears of their progress. None of it changes a result."""

    jobs: int | None = None
    scheduler: str | None = None
    say: Callable[[str], None] = lambda text: None
    progress: Callable[[int, int], None] = lambda done, total: None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("jobs is for this machine and scheduler for a cluster. Give one of them.")
        if self.jobs is not None and self.jobs < 1 and self.jobs != -1:
            raise InputError(f"jobs is {self.jobs}. Give a number of processes, or -1 for all cores.")
        if self.scheduler is not None and find_spec("distributed") is None:
            raise InputError('A scheduler needs Dask. In a clone of netanom, run: pip install ".[cluster]"')

    def start(self, study: Study, tasks: Mapping[int, Task]) -> Generator[Done, None, None]:
        if self.scheduler is None or not tasks:
            return run_locally(study, tasks, self.jobs)
        from netanom.experiment.execution.cluster import run_on_cluster

        return run_on_cluster(study, tasks, self.scheduler, self.say)


def overridden(script: RawScenario, overrides: Mapping[str, Any]) -> RawScenario:
    """The scenario in our own spelling, with these values by dotted key."""
    keys = with_values({}, script.keys)  # A dictionary may have dotted keys too.
    keys = with_values(respelled(keys, _kind(keys).schema), overrides)
    return replace(script, keys=respelled(keys, _kind(keys).schema))


def _kind(keys: Mapping[str, Any]) -> type[Study]:
    if any(str(key).lower() == "labels" for key in keys):
        from netanom.experiment.labels.study import LabelStudy

        return LabelStudy
    from netanom.experiment.network.study import NetworkStudy

    return NetworkStudy


def open_study(script: RawScenario) -> Study:
    """Check the scenario and read its inputs."""
    kind = _kind(script.keys)
    try:
        return kind(expand(script.keys, kind.schema, script.folder))
    except InputError as error:
        if script.file is None:
            raise
        raise InputError(f"{script.file.name}: {error}") from error.__cause__


def execute(script: RawScenario, study: Study, execution: Execution, folder: RunFolder | None) -> Result:
    """Run the tasks that the folder does not hold yet, saving each as it comes, and merge them all."""
    record, tasks = record_of(script, study), dict(enumerate(study.tasks()))
    parts = folder.saved_parts(fingerprint(record, list(tasks.values()))) if folder else {}
    total, done = sum(task.cells for task in tasks.values()), sum(tasks[number].cells for number in parts)
    for note in study.notes:
        execution.say(f"Note: {note}")
    execution.say(f"{script.name}: {counted(total, 'cell')}" + (f", {done:,} of them done earlier" if done else ""))
    execution.progress(done, total)
    with closing(execution.start(study, {n: task for n, task in tasks.items() if n not in parts})) as finished:
        for number, part in finished:
            if folder and "failures" not in part:
                folder.save_part(number, part)
            parts[number], done = part, done + tasks[number].cells
            execution.progress(done, total)
    return Result(_merge(study, join_parts([parts.pop(number) for number in tasks])), record)


def _merge(study: Study, joined: TaskTables) -> dict[str, pd.DataFrame]:
    tables = {name: pd.DataFrame(joined.pop(name), copy=False) for name in list(joined)}
    if "failures" not in tables:
        return study.merge(tables)
    failed = tables.pop("failures")
    rows = [
        {"repeat": row.repeat, **study.describe(row.setting, row.member), "error": row.error}
        for row in failed.itertuples()
    ]
    failures = pd.DataFrame(rows)
    try:
        if tables:
            return {**study.merge(tables), "failures": failures}
    except InputError:
        pass  # What finished is too little to report on, and the failures say why.
    if failed["bad_input"].all():
        raise InputError(failed["error"].iloc[0])
    raise RunFailed(failures, None)
