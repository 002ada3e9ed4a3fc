"""Tasks on a Dask cluster. Its workers need netanom installed, and none of the user's files."""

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
from netanom.experiment.execution.local import Done, WorkersLost, attempt, failure, unpack
from netanom.experiment.study import Study, Task, TaskTables


class _SharedStudy(WorkerPlugin):
    """The study. The scheduler hands it to each worker once, also to those that join later."""

    def __init__(self, study: Study) -> None:
        self.data, self.version = cloudpickle.dumps(study), netanom.__version__

    @cached_property
    def study(self) -> Study:
        if self.version != netanom.__version__:
            raise InputError(f"A worker has netanom {netanom.__version__}. Install {self.version} on all of them.")
        return unpack(self.data)


def _work(task: Task, name: str) -> TaskTables:
    shared: Any = get_worker().plugins[name]
    return attempt(shared.study, task)


def run_on_cluster(
    study: Study, tasks: Mapping[int, Task], address: str, say: Callable[[str], None]
) -> Generator[Done, None, None]:
    """Dask runs again what a lost worker was doing."""
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    name = f"netanom-{secrets.token_hex(8)}"
    try:
        client.register_plugin(_SharedStudy(study), name=name)
        if not client.nthreads():
            say(f"Waiting for a worker. Start one with: dask worker {address}")
        futures = client.map(_work, list(tasks.values()), name=name, key=[f"{name}-{number}" for number in tasks])
        numbers = {future.key: number for future, number in zip(futures, tasks, strict=True)}
        for future in as_completed(futures, loop=client.loop):
            number = numbers[future.key]
            try:
                part = future.result()
            except KilledWorker as error:
                part = failure(tasks[number], error)
            future.release()
            yield Done(number, part)
    except WriteError:
        raise
    except ImportError as error:
        raise InputError(
            f"The cluster lacks a package: {error}. Install it on the scheduler and the workers."
        ) from None
    except (CancelledError, OSError) as error:
        raise WorkersLost(f"The scheduler at {address} went away.") from error
    finally:
        with suppress(Exception):
            client.unregister_worker_plugin(name)
        client.close(timeout=1)
