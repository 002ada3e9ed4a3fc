"""Running one task on a worker, whether that is a thread, a process or a machine of a cluster.

A task is a number of cells, and a cell is one setting with one target and one repeat.
"""

import traceback
from pathlib import Path
from typing import IO, NamedTuple

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from netanom.core.errors import InputError, WriteError, without_passwords
from netanom.core.plugins import is_installed
from netanom.experiment.study import Study, Task, TaskTables, join_parts


class FinishedTask(NamedTuple):
    number: int
    """The task's place in the study's list of tasks."""
    tables: TaskTables
    """Its results, with a `failures` table if any of its cells failed."""


class WorkersLost(RuntimeError):
    """A worker process or the cluster went away. The tasks that finished are saved."""


def unpickle_study(file: IO[bytes]) -> Study:
    """Load a study on a worker, and hold the libraries that it brought in to one thread."""
    study = cloudpickle.load(file)
    threadpool_limits(1)
    return study


def run_task(study: Study, number: int, task: Task) -> FinishedTask:
    """Run a task. If it raises an error, run its cells one by one, so that only those at fault are lost.

    Args:
        study: The study that made the task.
        number: The task's place in the study's list of tasks.
        task: The cells to run.
    """
    _keep_freed_memory()
    try:
        return FinishedTask(number, study.run(task))
    except WriteError:
        raise  # A full disk is not the fault of a cell.
    except (Exception, SystemExit) as error:
        if task.cells == 1:
            return FinishedTask(number, failure_table(task, error))

    parts = []
    for setting in task.settings:
        for member in task.members:
            cell = Task((setting,), range(member, member + 1), task.repeat)
            parts.append(run_task(study, number, cell).tables)
    return FinishedTask(number, join_parts(parts))


def failure_table(task: Task, error: BaseException) -> TaskTables:
    """Return the table `failures`, with a row for each cell of a task that raised `error`."""
    bad_input = isinstance(error, InputError)
    message = str(error)
    if not bad_input:
        message = without_passwords(f"{type(error).__name__}: {error}{_source_line(error)}")
    columns = {
        "setting": np.repeat(task.settings, len(task.members)),
        "member": np.tile(task.members, len(task.settings)),
        "repeat": np.full(task.cells, task.repeat),
        "error": np.full(task.cells, message),
        "bad_input": np.full(task.cells, bad_input),
    }
    return {"failures": columns}


def _source_line(error: BaseException) -> str:
    """Name the last line of the user's own code in an error's traceback, or else the line that raised it."""
    # SimPy raises a copy of an error, with the original as its cause.
    while error.__cause__ is not None and type(error.__cause__) is type(error):
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    if not frames:
        return ""
    own_frames = [frame for frame in frames if not is_installed(frame.filename)]
    frame = (own_frames or frames)[-1]
    return f" ({Path(frame.filename).name}, line {frame.lineno})"


def _keep_freed_memory() -> None:
    """Let the C allocator reuse the memory of temporary arrays, which halves the time of a sweep with a plug-in.

    On Linux, it gives free memory back to the system, and has to fetch it again page by page. It keeps up to twice the
    largest block that has been freed so far, if that was under 32 MiB (`M_MMAP_THRESHOLD` in mallopt(3)). So such a
    block is made and freed here. It is never written to, and so takes no memory.
    """
    np.empty(30 * 2**20, dtype=np.uint8)
