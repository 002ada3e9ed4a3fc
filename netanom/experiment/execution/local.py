"""The pool of workers on this machine. Results do not depend on which worker runs a task.

All workers take tasks from one queue. The calling thread is the first of them, and every other core has a helper
thread. Starting a process costs seconds, as it must load the libraries and draw the traffic again. So a helper
starts one only when the run has proved to be long, and from then on passes its tasks to it. Until then it runs tasks
itself if the study is `threadable`, and otherwise waits.

Neither kind of worker would do alone: processes make a sweep of half a second several times slower, and threads
give a plug-in in pure Python no more than one core.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, wait
from contextlib import ExitStack
from multiprocessing import resource_tracker
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import joblib
from joblib.externals.loky import ProcessPoolExecutor

from netanom.experiment.execution.tasks import FinishedTask, WorkersLost, run_task, unpickle_study
from netanom.experiment.study import Study, Task
from netanom.files.output import temporary_space

MAX_THREADS = 4
"""The most threads that run tasks at once. With more, they would mostly wait for Python's global lock (the GIL)."""

PROCESS_DELAY_SECONDS = 1.0
"""Idle cores get a process once a run has lasted this long, and is likely to last as long again. A shorter run would
end before the process had loaded."""

THREADED_PROCESS_DELAY_SECONDS = 10.0
"""The same where threads already use the cores. A process is about a quarter faster than a thread, and takes two or
three seconds to start, so it needs about this long to pay for itself."""

_THREAD_LIMITS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}


def run_locally(study: Study, tasks: Mapping[int, Task], jobs: int | None) -> Generator[FinishedTask, None, None]:
    """Run tasks on this machine, and yield each one as it finishes.

    Args:
        study: The study that the tasks belong to.
        tasks: The tasks to run, by number.
        jobs: None uses every core, as described above. 1 uses the calling thread alone. Any other number starts
            that many processes at once (-1 for all cores) and runs no task in this one.

    Raises:
        WorkersLost: A worker process died.
    """
    workers = jobs
    if workers is None or workers == -1:
        workers = joblib.cpu_count()
    workers = min(workers, len(tasks))
    caller_works = jobs is None or workers == 1

    pool = _Pool(study, tasks)
    try:
        if not caller_works:
            pool.start_helpers(workers, process_delay=0)
        elif study.threadable:
            pool.start_helpers(workers - 1, THREADED_PROCESS_DELAY_SECONDS, threads=MAX_THREADS - 1)
        else:
            pool.start_helpers(workers - 1, PROCESS_DELAY_SECONDS)
        for _ in tasks:
            if caller_works and pool.finished.empty():
                pool.run_next(pool.run_here)
            finished = pool.finished.get()
            if isinstance(finished, BaseException):
                raise finished
            yield finished
    except BrokenExecutor:
        raise WorkersLost("A worker process died, perhaps for want of memory. Try fewer --jobs.") from None
    finally:
        pool.stop()


class _Pool:
    """The tasks that wait, the tasks that have finished, and the helper threads."""

    def __init__(self, study: Study, tasks: Mapping[int, Task]) -> None:
        self.study = study
        self.start_time = time.monotonic()
        self.task_count = len(tasks)
        self.waiting = deque(tasks.items())
        self.finished: SimpleQueue[FinishedTask | BaseException] = SimpleQueue()
        self.stopping = threading.Event()
        self.helpers: list[threading.Thread] = []
        self.cleanup = ExitStack()

    def run_here(self, number: int, task: Task) -> FinishedTask:
        return run_task(self.study, number, task)

    def run_next(self, run: Callable[[int, Task], FinishedTask]) -> None:
        """Take the next task, if there is one, and pass it to `run`."""
        try:
            number, task = self.waiting.popleft()
        except IndexError:
            return
        self.finished.put(run(number, task))

    def start_helpers(self, count: int, process_delay: float, threads: int = 0) -> None:
        """Start `count` helpers, of which the first `threads` run tasks themselves until they start a process."""
        if count < 1:
            return
        # The study is pickled now, because running tasks change its caches. It goes to a file, because it can take
        # hundreds of megabytes, and sending it would make a copy for each process.
        with temporary_space():
            folder = self.cleanup.enter_context(TemporaryDirectory(prefix="netanom-"))
            pickled_study = Path(folder, "study.pickle")
            with pickled_study.open("wb") as file:
                cloudpickle.dump(self.study, file)
        for index in range(count):
            helper = threading.Thread(target=self._help, args=(pickled_study, process_delay, index < threads))
            helper.start()
            self.helpers.append(helper)

    def stop(self) -> None:
        """End the processes at once, and wait for the tasks that threads are running: BLAS may hang otherwise."""
        self.waiting.clear()
        self.stopping.set()
        for helper in self.helpers:
            helper.join()
        self.cleanup.close()

    def _help(self, pickled_study: Path, process_delay: float, runs_tasks: bool) -> None:
        """A helper thread's work: run tasks or wait while the run is short, then feed a process of its own.

        An error is put among the finished tasks, so that the calling thread raises it.
        """
        try:
            while self.waiting and not self._is_longer_than(process_delay):
                if runs_tasks:
                    self.run_next(self.run_here)
                else:
                    self.stopping.wait(0.1)
            if self.waiting:
                self._feed_process(pickled_study)
        except BaseException as error:
            self.finished.put(error)

    def _is_longer_than(self, seconds: float) -> bool:
        """Return whether the run has lasted this long, and at its pace so far will last as long again."""
        elapsed = time.monotonic() - self.start_time
        started_tasks = max(self.task_count - len(self.waiting), 1)
        remaining = elapsed / started_tasks * len(self.waiting)
        return min(elapsed, remaining) >= seconds

    def _feed_process(self, pickled_study: Path) -> None:
        """Start a worker process, and pass it tasks until none is left."""
        process = ProcessPoolExecutor(max_workers=1, env=_THREAD_LIMITS)
        if os.name == "posix":
            # The process inherits this thread's blocked signals, so Ctrl-C prints no traceback there even while it
            # loads. Python's resource tracker unblocks them when it starts, so it has to start first.
            resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            """Run a function in the process and wait for its result, unless the pool is stopped first."""
            future = process.submit(function, *arguments)
            while wait([future], timeout=0.05).not_done:
                if self.stopping.is_set():
                    raise CancelledError
            return future.result()

        try:
            # It takes no task until it has loaded, so the end of a short run never waits for it.
            call(_set_up_process, pickled_study, os.getpid())
            while self.waiting:
                self.run_next(lambda number, task: call(_run_in_process, number, task))
        except BaseException:
            process.shutdown(kill_workers=True)
            raise
        process.shutdown()


_study_of_process: Study
"""In a worker process, the study whose tasks it runs."""


def _set_up_process(pickled_study: Path, parent_id: int) -> None:
    global _study_of_process
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()
    with pickled_study.open("rb") as file:
        _study_of_process = unpickle_study(file)


def _exit_with_parent(parent_id: int) -> None:
    """A parent that is killed cannot end its workers, so each looks out for that itself."""
    while os.getppid() == parent_id:
        time.sleep(0.2)
    os._exit(1)


def _run_in_process(number: int, task: Task) -> FinishedTask:
    return run_task(_study_of_process, number, task)
