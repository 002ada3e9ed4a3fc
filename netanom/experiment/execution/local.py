"""Where tasks run: in this process, in threads, or in worker processes. Results do not depend on which."""

import os
import signal
import tempfile
import threading
import time
import traceback
from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import cloudpickle
import joblib
import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from netanom.core.errors import InputError, WriteError
from netanom.core.plugins import INSTALLED
from netanom.experiment.study import Study, Task, TaskTables, join_parts
from netanom.files.output import temporary_space

MOST_SECONDS_IN_SERIES = 4.0
"""With less work than this, starting processes costs more than it saves."""
MOST_SECONDS_IN_THREADS = 20.0
"""Threads start at once, but the GIL keeps them from using more than a few cores."""
FEW_CORES = 4
"""The most threads. With more processes than this, the first has enough to do in sending and saving tasks."""

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}


class Done(NamedTuple):
    number: int
    part: TaskTables
    """With a `failures` table if any cell failed."""


class WorkersLost(RuntimeError):
    """The processes or the cluster went away. The tasks that finished are saved."""


def attempt(study: Study, task: Task) -> TaskTables:
    """Run a task. If it fails, its cells run one by one, so that only those at fault are lost."""
    try:
        return study.run(task)
    except WriteError:
        raise  # A full disk is no fault of a cell.
    except (Exception, SystemExit) as error:
        if task.cells == 1:
            return failure(task, error)
    cells = [Task((s,), range(m, m + 1), task.repeat) for s in task.settings for m in task.members]
    return join_parts([attempt(study, cell) for cell in cells])


def failure(task: Task, error: BaseException) -> TaskTables:
    """A row for each cell of a task that failed."""
    bad_input = isinstance(error, InputError)
    message = str(error) if bad_input else f"{type(error).__name__}: {error}{_place(error)}"
    columns = {
        "setting": np.repeat(task.settings, len(task.members)),
        "member": np.tile(task.members, len(task.settings)),
        "repeat": np.full(task.cells, task.repeat),
        "error": np.full(task.cells, message),
        "bad_input": np.full(task.cells, bad_input),
    }
    return {"failures": columns}


def _place(error: BaseException) -> str:
    """The line of the user's own code that raised it, or else the line that did."""
    while type(error.__cause__) is type(error):  # SimPy raises a copy.
        error = error.__cause__ or error
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(INSTALLED)]
    return "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in (theirs or frames)[-1:])


def run_locally(study: Study, tasks: Mapping[int, Task], jobs: int | None) -> Generator[Done, None, None]:
    """Run the tasks in `jobs` processes. Without `jobs`, the study's `seconds` and `threadable` decide."""
    workers = min(len(tasks), joblib.cpu_count() if jobs is None or jobs < 0 else jobs)
    if workers > 1 and jobs is None and study.threadable and study.seconds < MOST_SECONDS_IN_THREADS:
        return _run_in_threads(study, tasks, min(workers, FEW_CORES))
    if workers > 1 and (jobs is not None or study.seconds >= MOST_SECONDS_IN_SERIES):
        return _run_in_processes(study, tasks, workers, here=jobs is None and workers <= FEW_CORES)
    return (_run_task(study, number, task) for number, task in tasks.items())


def _run_in_threads(study: Study, tasks: Mapping[int, Task], threads: int) -> Generator[Done, None, None]:
    """An interruption waits for the tasks in hand, which joblib's threads do not: BLAS can hang if left running."""
    pool = ThreadPoolExecutor(threads)
    try:
        for future in as_completed([pool.submit(_run_task, study, number, task) for number, task in tasks.items()]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_in_processes(study: Study, tasks: Mapping[int, Task], workers: int, here: bool) -> Generator[Done, None, None]:
    """With `here`, this process is one of the workers: it begins while the others load, and saves the memory of one."""
    waiting, finished, others = deque(tasks.items()), SimpleQueue[Future[Done]](), workers - here

    def take() -> tuple[int, Task] | None:
        with suppress(IndexError):
            return waiting.popleft()
        return None

    def send(previous: Future[Done] | None = None) -> None:
        """As a task ends, the pool's own thread sends the next, so no worker waits for this one."""
        if previous:
            finished.put(previous)
        if following := take():
            try:
                pool.submit(_run_in_worker, pickled, *following).add_done_callback(send)
            except RuntimeError as error:  # The pool is broken or shut down.
                finished.put(failed := Future[Done]())
                failed.set_exception(error)

    with tempfile.TemporaryDirectory(prefix="netanom-") as folder:
        pickled = Path(folder, "study.pickle")
        with temporary_space():
            pickled.write_bytes(cloudpickle.dumps(study))
        pool = ProcessPoolExecutor(others, initializer=_set_up_worker, initargs=(os.getpid(),), env=_ONE_THREAD)
        try:
            for _ in range(others if len(tasks) < 10 * workers else 2 * others):
                send()
            for _ in tasks:
                own = take() if here and finished.empty() else None
                yield _run_task(study, *own) if own else finished.get().result()
        except TerminatedWorkerError:
            raise WorkersLost("A worker process died, perhaps for want of memory. Try fewer --jobs.") from None
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        finally:
            pool.shutdown()


def _set_up_worker(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def unpack(pickled: bytes) -> Study:
    """A study on a worker, which from then on holds BLAS to one thread."""
    study = cloudpickle.loads(pickled)
    threadpool_limits(1)
    return study


@lru_cache(maxsize=1)
def _study_in(pickled: Path) -> Study:
    return unpack(pickled.read_bytes())


def _run_in_worker(pickled: Path, number: int, task: Task) -> Done:
    return _run_task(_study_in(pickled), number, task)


def _run_task(study: Study, number: int, task: Task) -> Done:
    return Done(number, attempt(study, task))
