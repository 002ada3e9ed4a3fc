"""One runner for every kind of study: sweep, execute, merge, store."""

from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from netanom.core.errors import InputError
from netanom.core.paths import without_folders
from netanom.core.words import counted
from netanom.experiment.execution.local import run_locally
from netanom.experiment.execution.resume import same_tables, tasks_to_check
from netanom.experiment.execution.tasks import FinishedTask
from netanom.experiment.scenario.reading import RawScenario
from netanom.experiment.scenario.sweep import expand, with_values
from netanom.experiment.scenario.validation import respelled
from netanom.experiment.store.folder import RunFolder, claim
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
        self.lines = lines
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

    def start(self, study: Study, tasks: Mapping[int, Task]) -> Generator[FinishedTask, None, None]:
        if self.scheduler is None or not tasks:
            return run_locally(study, tasks, self.jobs)
        from netanom.experiment.execution.cluster import run_on_cluster

        return run_on_cluster(study, tasks, self.scheduler, self.say)


def run_study(
    scenario: RawScenario,
    execution: Execution,
    out: Path | None = None,
    draw: Callable[[Result, Path], object] | None = None,
    kind: type[Study] | None = None,
) -> Result:
    """Run a scenario that has passed through `overridden`, and store it in `out` with what `draw` adds there.

    Without `kind`, the scenario's tables decide between a network and a label study.
    """
    with ExitStack() as stack:
        folder = None
        if isinstance(traffic := scenario.keys.get("traffic"), Mapping) and "prometheus" in traffic:
            from netanom.ingest.prometheus.storing import with_stored_reply

            folder = stack.enter_context(claim(out)) if out else None
            place = folder.fetched if folder else Path(stack.enter_context(TemporaryDirectory(prefix=".netanom-")))
            traffic = with_stored_reply(traffic, place.absolute() / "traffic.json.gz")
            scenario = replace(scenario, keys={**scenario.keys, "traffic": traffic})
        with threadpool_limits(1):  # BLAS threads would go on spinning while the first tasks run.
            study = open_study(scenario, kind)
        if out and not folder:  # Only now, so that a bad scenario leaves no folder behind.
            folder = stack.enter_context(claim(out))
        # One BLAS thread here as on workers, since the number of threads changes the last bits.
        stack.enter_context(threadpool_limits(1))
        result = execute(scenario, study, execution, folder)
        result = folder.publish(result, draw) if folder else result
    if "failures" in result:
        raise RunFailed(result["failures"], result)
    return result


def overridden(scenario: RawScenario, overrides: Mapping[str, Any], kind: type[Study] | None = None) -> RawScenario:
    """The scenario in our own spelling, with these values by dotted key."""
    keys = with_values({}, scenario.keys)  # A dictionary may have dotted keys too.
    keys = with_values(respelled(keys, (kind or _kind(keys)).schema), overrides)
    return replace(scenario, keys=respelled(keys, (kind or _kind(keys)).schema))


def _kind(keys: Mapping[str, Any]) -> type[Study]:
    if any(str(key).lower() == "labels" for key in keys):
        from netanom.experiment.labels.study import LabelStudy

        return LabelStudy
    from netanom.experiment.network.study import NetworkStudy

    return NetworkStudy


def open_study(scenario: RawScenario, kind: type[Study] | None = None) -> Study:
    """Check the scenario and read its inputs."""
    kind = kind or _kind(scenario.keys)
    try:
        return kind(expand(scenario.keys, kind.schema, scenario.folder))
    except InputError as error:
        if scenario.file is None:
            raise
        raise InputError(f"{scenario.file.name}: {error}") from error.__cause__


def execute(scenario: RawScenario, study: Study, execution: Execution, folder: RunFolder | None) -> Result:
    """Run the tasks that the folder does not hold yet, saving each as it comes, and merge them all."""
    record, tasks = record_of(scenario, study), dict(enumerate(study.tasks()))
    parts = folder.saved_parts(fingerprint(record, list(tasks.values()))) if folder else {}
    if folder and parts and not _still_valid(parts, study, tasks, execution):
        execution.say("A plug-in no longer gives the results that were saved, so the run starts again.")
        folder.drop_parts()
        parts = {}
    cells = {number: study.cells_in(task) for number, task in tasks.items()}
    total, done = sum(cells.values()), sum(cells[number] for number in parts)
    for note in (*study.notes, *scenario.notes):
        execution.say(f"Note: {note}")
    execution.say(f"{scenario.name}: {counted(total, 'cell')}" + (f", {done:,} of them done earlier" if done else ""))
    execution.progress(done, total)
    with closing(execution.start(study, {n: task for n, task in tasks.items() if n not in parts})) as finished:
        for number, part in finished:
            if folder and "failures" not in part:
                folder.save_part(number, part)
            parts[number], done = part, done + cells[number]
            execution.progress(done, total)
    return Result(_merge(study, join_parts([parts.pop(number) for number in tasks])), record)


def _still_valid(
    parts: Mapping[int, TaskTables], study: Study, tasks: Mapping[int, Task], execution: Execution
) -> bool:
    """Whether plug-ins still give the results in the saved `parts`."""
    again = dict(execution.start(study, tasks_to_check(study, {number: tasks[number] for number in parts})))
    if failed := [part["failures"]["error"][0] for part in again.values() if "failures" in part]:
        raise InputError(f"A task that finished earlier now fails: {failed[0]}. Fix that, or choose another folder.")
    return all(same_tables(parts[number], part) for number, part in again.items())


def _merge(study: Study, joined: TaskTables) -> dict[str, pd.DataFrame]:
    tables = {name: pd.DataFrame(joined.pop(name), copy=False) for name in list(joined)}
    if "failures" not in tables:
        return study.merge(tables)
    failed = tables.pop("failures")
    errors = {error: without_folders(error, study.files) for error in set(failed["error"])}
    rows = [
        {"repeat": row.repeat, **study.describe(row.setting, row.member), "error": errors[row.error]}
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
