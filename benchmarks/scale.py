"""Large networks, growth with weeks and flows, two workers, and the overhead of a task."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import plain
from harness import compare, measure, real_data, seconds
from harness import netanom as command

import netanom
from netanom.experiment.execution.runner import Execution, execute, open_study
from netanom.experiment.scenario.reading import read_scenario
from netanom.experiment.store.folder import claim

FOLDER = Path(tempfile.mkdtemp())
(DEFAULTS := FOLDER / "defaults.toml").write_text("seed = 0")


def arguments(keys):
    return [
        "run",
        DEFAULTS,
        "--out",
        FOLDER / "run",
        *(f"--set={key}={json.dumps(value)}" for key, value in keys.items()),
    ]


def timed(keys, *options):
    """Seconds, and the peak MiB, through the command line."""
    start = time.perf_counter()
    memory = command(*arguments(keys), *options)
    return time.perf_counter() - start, memory


def growth(job, keys, key, small):
    times = [seconds(lambda n=n: netanom.run({}, keys | {key: n}, jobs=1), 2) for n in (small, 10 * small)]
    memory = [timed(keys | {key: n}, "--jobs", 1, "--no-report")[1] for n in (small, 10 * small)]
    measure(
        f"{job}: {10 * small} against {small}",
        f"{times[1] / times[0]:.1f}x the time; {memory[1]:.0f} against {memory[0]:.0f} MiB",
    )


def two_workers():
    keys = {"detector.name": "antidote", "attack.volume": [0.05, 0.1, 0.2, 0.3, 0.4, 0.5], "attack.weeks": 2}
    one, two = (timed(keys, "--jobs", jobs, "--no-report")[0] for jobs in (1, 2))
    compare("antidote sweep, two workers, command line", two, "one worker", one)


def interruption():
    keys = {"detector.name": "antidote", "attack.weeks": 20}
    run = subprocess.Popen(
        [Path(sys.executable).with_name("netanom"), *arguments(keys)], stderr=subprocess.DEVNULL, start_new_session=True
    )
    time.sleep(8)
    os.killpg(run.pid, signal.SIGINT)
    measure("Ctrl-C, until the run and its workers are gone", f"{seconds(run.wait, 1):.2f} s")


def overhead():
    """The same rows come back from every task, and no work is done for them."""
    from distributed import LocalCluster

    scenario = read_scenario({"attack": {"volume": [0.1, 0.2, 0.3, 0.4]}})
    study = open_study(scenario)
    task = study.tasks()[0]
    work, part = seconds(lambda: study.run(task)), study.run(task)
    measure("One task of a PCA sweep on Abilene", f"{1e3 * work:.0f} ms")
    study.run, study.merge = lambda task: part, lambda tables: {}

    def per_task(execution):
        def total(count):
            study.tasks = lambda: [task] * count
            with tempfile.TemporaryDirectory() as out, claim(Path(out)) as folder:
                return seconds(lambda: execute(scenario, study, execution, folder), 1)

        total(10)
        return 1e3 * (total(2200) - total(200)) / 2000

    measure("Overhead of a task, worker processes", f"{per_task(Execution(jobs=2)):.1f} ms")
    with LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
        measure(
            "Overhead of a task, Dask on loopback", f"{per_task(Execution(scheduler=cluster.scheduler_address)):.1f} ms"
        )


def large(job, keys):
    took, memory = timed(keys)
    study = open_study(read_scenario({"network": {"topology": keys["network.topology"]}}))
    inputs, result = study.plans[0].inputs, netanom.load(FOLDER / "run")
    weeks = [inputs.trace(0).week(index) for index in (0, 1)]
    cell = seconds(lambda: plain.attack(weeks, inputs.routing, 1, [0.18]), 2)
    compare(f"{job}, with the report", took, "scikit-learn loop, from one cell", cell * len(result.flows))
    measure(f"{job}: memory, workers included", f"{memory:.0f} MiB")


if __name__ == "__main__":
    netanom.run("classroom")
    growth("Boiling Frog, weeks", {"attack.growth": 1.01}, "attack.weeks", 24)
    two_workers()
    interruption()
    overhead()
    zoo = real_data() / "formats" / "topology-zoo"
    volumes = np.linspace(0.05, 0.5, 10).round(2).tolist()
    growth(
        "Surfnet, target flows",
        {"network.topology": str(zoo / "Surfnet.gml"), "attack.volume": volumes},
        "attack.flows",
        250,
    )
    large(
        "Cogentco, 38,809 flows x 3 volumes",
        {"network.topology": str(zoo / "Cogentco.gml"), "attack.volume": [0.1, 0.18, 0.5]},
    )
    large("Kdl, 100 flows", {"network.topology": str(zoo / "Kdl.gml"), "attack.flows": 100})
