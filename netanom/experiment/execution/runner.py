"""The runner of every kind of study. It opens the study, runs its tasks, merges their rows and stores the result.

`run_study` is the way in. `experiment/study.py` defines *study*, *task* and *cell*. A *part* is the tables of one
finished task. Each part is saved at once, so that an interrupted run can resume.
"""

from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from netanom.core.errors import InputError
from netanom.core.extras import require
from netanom.core.paths import without_folders
from netanom.core.words import counted
from netanom.experiment.execution.local import run_locally
from netanom.experiment.execution.resume import same_tables, tasks_to_check
from netanom.experiment.execution.tasks import FinishedTask
from netanom.experiment.scenario.reading import RawScenario
from netanom.experiment.scenario.retired_keys import without_retired_keys
from netanom.experiment.scenario.spelling import respelled
from netanom.experiment.scenario.sweep import expand, with_values
from netanom.experiment.store.folder import RunFolder, claim
from netanom.experiment.store.provenance import fingerprint, record_of
from netanom.experiment.store.result import Result
from netanom.experiment.study import Study, Tables, Task, TaskTables, join_parts

MAX_ERRORS_SHOWN = 5


class RunFailed(RuntimeError):
    """Some cells raised an error.

    Attributes:
        failures: A row for each of those cells, with its setting and its error.
        result: The results of the other cells, or None if too few finished.
        lines: The lines of the message.
    """

    def __init__(self, failures: pd.DataFrame, result: Result | None) -> None:
        self.failures = failures
        self.result = result
        heading = f"{counted(len(failures), 'cell')} failed"
        if result is None:
            heading += ", and none finished"
        self.lines = [f"{heading}:"]
        by_error = list(failures.groupby("error", sort=False))
        for error, cells in by_error[:MAX_ERRORS_SHOWN]:
            first_cell = cells.iloc[0].drop("error").dropna()
            place = ", ".join(f"{key} = {value}" for key, value in first_cell.items())
            if len(cells) > 1:
                place += f" and {len(cells) - 1:,} more"
            self.lines.append(f"  {place}: {error}")
        super().__init__("\n".join(self.lines))


@dataclass(frozen=True)
class Execution:
    """Where tasks run, and who hears of their progress. None of it changes a result. `netanom.run` explains each."""

    jobs: int | None = None
    scheduler: str | None = None
    say: Callable[[str], None] = lambda text: None
    progress: Callable[[int, int], None] = lambda done, total: None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("jobs is for this machine and scheduler for a cluster. Give one of them.")
        if self.jobs is not None and self.jobs < 1 and self.jobs != -1:
            raise InputError(f"jobs is {self.jobs}. Give a number of processes, or -1 for all cores.")
        if self.scheduler is not None:
            require("distributed", "A Dask scheduler")

    def start(self, study: Study, tasks: Mapping[int, Task]) -> Generator[FinishedTask, None, None]:
        """Run tasks, and yield each one as it finishes."""
        if self.scheduler is None or not tasks:
            return run_locally(study, tasks, self.jobs)
        from netanom.experiment.execution.cluster import run_on_cluster

        return run_on_cluster(study, tasks, self.scheduler, self.say)


def overridden(scenario: RawScenario, overrides: Mapping[str, Any], kind: type[Study] | None = None) -> RawScenario:
    """Return a scenario with its overrides put in, in netanom's spelling and without retired keys.

    Args:
        scenario: The scenario as it was written.
        overrides: Values by dotted key.
        kind: The kind of study. By default, the scenario's tables decide between a network and a label study.
    """
    keys = with_values({}, scenario.keys)  # A dictionary from Python may have dotted keys too.
    keys = respelled(keys, (kind or _kind_of(keys)).schema)  # So that "attack.volume" replaces a "Volume".
    keys = with_values(keys, overrides)
    keys = respelled(keys, (kind or _kind_of(keys)).schema)  # The overrides may be spelt freely too.
    return without_retired_keys(replace(scenario, keys=keys))


def _kind_of(keys: Mapping[str, Any]) -> type[Study]:
    """The class of study for a scenario: the label study if it has a [labels] table, or else the network study."""
    if any(key.lower() == "labels" for key in keys):
        from netanom.experiment.labels.study import LabelStudy

        return LabelStudy
    from netanom.experiment.network.study import NetworkStudy

    return NetworkStudy


def run_study(
    scenario: RawScenario,
    execution: Execution,
    out: Path | None = None,
    draw: Callable[[Result, Path], object] | None = None,
    kind: type[Study] | None = None,
) -> Result:
    """Run a scenario from its keys to its results.

    Args:
        scenario: What `overridden` returned.
        execution: Where the tasks run.
        out: The run folder. Without it, nothing is written.
        draw: Adds the figures and the report of a result to a folder.
        kind: As for `overridden`.

    Raises:
        RunFailed: Some cells failed. The results of the others are stored first.
    """
    with ExitStack() as stack:
        folder = None
        traffic = scenario.keys.get("traffic")
        if isinstance(traffic, Mapping) and "prometheus" in traffic:
            # The server's reply is kept as a file, so that a resumed or repeated run sees the same traffic.
            from netanom.ingest.prometheus.storing import with_stored_reply

            if out is None:
                reply_folder = Path(stack.enter_context(TemporaryDirectory(prefix=".netanom-")))
            else:
                folder = stack.enter_context(claim(out))
                reply_folder = folder.fetched
            traffic = with_stored_reply(traffic, reply_folder.absolute() / "traffic.json.gz")
            scenario = replace(scenario, keys={**scenario.keys, "traffic": traffic})

        # One BLAS thread, here as on workers, since the number of threads changes the last digits. The limit is set
        # again once the study is open, for the libraries that it has loaded.
        stack.enter_context(threadpool_limits(1))
        study = open_study(scenario, kind)
        stack.enter_context(threadpool_limits(1))

        if out is not None and folder is None:  # Only now, so that a bad scenario leaves no folder behind.
            folder = stack.enter_context(claim(out))
        result = execute(scenario, study, execution, folder)
        if folder is not None:
            result = folder.publish(result, draw)
    if "failures" in result:
        raise RunFailed(result["failures"], result)
    return result


def open_study(scenario: RawScenario, kind: type[Study] | None = None) -> Study:
    """Check a scenario and read its inputs. An error names the scenario's file."""
    kind = kind or _kind_of(scenario.keys)
    try:
        return kind(expand(scenario.keys, kind.schema, scenario.folder))
    except InputError as error:
        if scenario.file is None:
            raise
        raise InputError(f"{scenario.file.name}: {error}") from error.__cause__


def execute(scenario: RawScenario, study: Study, execution: Execution, folder: RunFolder | None) -> Result:
    """Run the tasks that the folder does not hold yet, save each as it finishes, and merge them all.

    Args:
        scenario: The scenario as it was written, for the run's record.
        study: What makes the tasks and merges their tables.
        execution: Where the tasks run, and where progress is reported.
        folder: The run folder, or None to save nothing.
    """
    record = record_of(scenario, study)
    tasks = dict(enumerate(study.tasks()))
    parts: dict[int, TaskTables] = {}
    if folder is not None:
        parts = folder.saved_parts(fingerprint(record, list(tasks.values())))
        if not _still_valid(parts, study, tasks, execution):
            execution.say("A plug-in no longer gives the results that were saved, so the run starts again.")
            folder.drop_parts()
            parts = {}

    total = sum(study.cells_in(task) for task in tasks.values())
    done = sum(study.cells_in(tasks[number]) for number in parts)
    for note in (*study.notes, *scenario.notes):
        execution.say(f"Note: {note}")
    announcement = f"{scenario.name}: {counted(total, 'cell')}"
    if done:
        announcement += f", {done:,} of them done earlier"
    execution.say(announcement)
    execution.progress(done, total)

    remaining = {number: task for number, task in tasks.items() if number not in parts}
    with closing(execution.start(study, remaining)) as finished_tasks:
        for number, tables in finished_tasks:
            if folder is not None and "failures" not in tables:
                folder.save_part(number, tables)
            parts[number] = tables
            done += study.cells_in(tasks[number])
            execution.progress(done, total)

    joined = join_parts([parts.pop(number) for number in tasks])  # Popping frees each part's memory.
    return Result(_merge(study, joined), record)


def _still_valid(
    parts: Mapping[int, TaskTables], study: Study, tasks: Mapping[int, Task], execution: Execution
) -> bool:
    """Return whether the plug-ins still give the results in the saved `parts`."""
    sample = tasks_to_check(study, {number: tasks[number] for number in parts})
    recomputed = dict(execution.start(study, sample))
    for tables in recomputed.values():
        if "failures" in tables:
            error = tables["failures"]["error"][0]
            raise InputError(f"A task that finished earlier now fails: {error}. Fix that, or choose another folder.")
    return all(same_tables(parts[number], tables) for number, tables in recomputed.items())


def _merge(study: Study, joined: TaskTables) -> Tables:
    """Make the study's results from the rows of its tasks, and add the table `failures` if any cell failed."""
    tables = {name: pd.DataFrame(joined.pop(name), copy=False) for name in list(joined)}
    if "failures" not in tables:
        return study.merge(tables)

    failed = tables.pop("failures")
    shortened = {error: without_folders(error, study.files) for error in set(failed["error"])}
    rows = []
    for cell in failed.itertuples():
        setting_columns = study.describe(cell.setting, cell.member)
        rows.append({"repeat": cell.repeat, **setting_columns, "error": shortened[cell.error]})
    failures = pd.DataFrame(rows)

    if tables:
        with suppress(InputError):  # What finished may be too little to report on. The failures then say why.
            return {**study.merge(tables), "failures": failures}
    if failed["bad_input"].all():
        raise InputError(failed["error"].iloc[0])
    raise RunFailed(failures, None)
