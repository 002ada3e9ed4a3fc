"""Tasks on a Dask cluster. Its workers need netanom installed, and none of the user's files."""

import io
import secrets
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cached_property
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

import netanom
from netanom.core.errors import InputError, WriteError
from netanom.experiment.execution.tasks import FinishedTask, WorkersLost, failure_table, run_task, unpickle_study
from netanom.experiment.study import Study, Task


def run_on_cluster(
    study: Study, tasks: Mapping[int, Task], address: str, say: Callable[[str], None]
) -> Generator[FinishedTask, None, None]:
    """Run tasks on a cluster, and yield each one as it finishes. Dask repeats the tasks of a worker that is lost.

    Args:
        study: The study that the tasks belong to.
        tasks: The tasks to run, by number.
        address: The address of the Dask scheduler.
        say: Called with a line for the user if the cluster has no worker yet.

    Raises:
        InputError: No scheduler answers, or the cluster lacks a package.
        WorkersLost: The scheduler went away.
    """
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error

    run_id = f"netanom-{secrets.token_hex(8)}"
    numbers = {f"{run_id}-{number}": number for number in tasks}
    try:
        client.register_plugin(_SharedStudy(study), name=run_id)
        if not client.nthreads():
            say(f"Waiting for a worker. Start one with: dask worker {address}")
        futures = client.map(_run_on_worker, list(tasks), list(tasks.values()), run_id=run_id, key=list(numbers))
        for future in as_completed(futures, loop=client.loop):
            try:
                finished = future.result()
            except KilledWorker as error:
                number = numbers[future.key]
                finished = FinishedTask(number, failure_table(tasks[number], error))
            future.release()
            yield finished
    except WriteError:
        raise
    except ImportError as error:
        message = f"The cluster lacks a package: {error}. Install it on the scheduler and the workers."
        raise InputError(message) from None
    except (CancelledError, OSError) as error:
        raise WorkersLost(f"The scheduler at {address} went away.") from error
    finally:
        with suppress(Exception):  # The scheduler may be gone.
            client.unregister_worker_plugin(run_id)
        client.close(timeout=1)


class _SharedStudy(WorkerPlugin):
    """Carries the study. The scheduler hands a plug-in to each worker once, also to those that join later."""

    def __init__(self, study: Study) -> None:
        self.pickled_study = cloudpickle.dumps(study)
        self.version = netanom.__version__

    @cached_property
    def study(self) -> Study:
        if self.version != netanom.__version__:
            raise InputError(f"A worker has netanom {netanom.__version__}. Install {self.version} on all of them.")
        return unpickle_study(io.BytesIO(self.pickled_study))


def _run_on_worker(number: int, task: Task, run_id: str) -> FinishedTask:
    shared: Any = get_worker().plugins[run_id]
    return run_task(shared.study, number, task)
