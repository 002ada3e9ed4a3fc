"""Large networks, growth with weeks and flows, two workers, and the overhead of a task."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plain
from harness import compare, measure, real_data, seconds
from harness import netanom as command

import netanom
from netanom.experiment.execution.runner import Execution, execute, open_study
from netanom.experiment.scenario.reading import read_scenario
from netanom.experiment.store.folder import claim


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


def run_arguments(keys, folder):
    """Return the arguments of `netanom run` for the default scenario with some keys set."""
    scenario = folder / "defaults.toml"
    scenario.write_text("seed = 0")
    assignments = [f"--set={key}={json.dumps(value)}" for key, value in keys.items()]
    return ["run", scenario, "--out", folder / "run", *assignments]


def command_cost(keys, folder, *options):
    start = time.perf_counter()
    peak_mib = command(*run_arguments(keys, folder), *options)
    return Cost(time.perf_counter() - start, peak_mib)


def tenfold(job, keys, key, small, folder):
    """Measure how time and memory grow when one key is ten times as large."""

    def cost(size):
        sized = keys | {key: size}
        took = seconds(lambda: netanom.run({}, sized, jobs=1), 2)
        return Cost(took, command_cost(sized, folder, "--jobs", 1, "--no-report").peak_mib)

    before = cost(small)
    after = cost(10 * small)
    measure(f"{job}, {10 * small} against {small}: time", f"{after.seconds / before.seconds:.1f}x")
    measure(f"{job}, {10 * small} against {small}: memory", f"{after.peak_mib / before.peak_mib:.2f}x")


def all_cores(folder):
    """Compare the default pool, and two worker processes, with one core."""
    volumes = np.linspace(0.01, 0.5, 50).round(2).tolist()
    scenario = {"attack": {"volume": volumes}}
    one_core = seconds(lambda: netanom.run(scenario, jobs=1))
    compare("A short PCA sweep, default pool", seconds(lambda: netanom.run(scenario)), "one core", one_core)
    compare("The same, two processes", seconds(lambda: netanom.run(scenario, jobs=2), 1), "one core", one_core)

    keys = {"detector.name": "antidote", "attack.volume": [0.05, 0.1, 0.2, 0.3, 0.4, 0.5], "attack.weeks": 2}
    one_core = command_cost(keys, folder, "--jobs", 1, "--no-report").seconds
    default = command_cost(keys, folder, "--no-report").seconds
    compare("An antidote sweep, default pool, command line", default, "one core", one_core)


def interruption(folder):
    arguments = run_arguments({"detector.name": "antidote", "attack.weeks": 20}, folder)
    run = subprocess.Popen(
        [Path(sys.executable).with_name("netanom"), *arguments],
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    time.sleep(8)
    os.killpg(run.pid, signal.SIGINT)
    measure("Ctrl-C, until the run and its workers are gone", f"{seconds(run.wait, 1):.2f} s")


def overhead():
    """Measure what it costs to send a task and to save its rows, with tasks that return ready rows."""
    from distributed import LocalCluster

    scenario = read_scenario({"attack": {"volume": [0.1, 0.2, 0.3, 0.4]}})
    study = open_study(scenario)
    task = study.tasks()[0]
    measure("One task of a PCA sweep on Abilene", f"{1e3 * seconds(lambda: study.run(task)):.0f} ms")
    ready_rows = study.run(task)
    study.run = lambda task: ready_rows
    study.merge = lambda tables: {}

    def run_seconds(execution, count):
        study.tasks = lambda: [task] * count
        with tempfile.TemporaryDirectory() as out, claim(Path(out)) as folder:
            return seconds(lambda: execute(scenario, study, execution, folder), 1)

    def per_task(execution):
        run_seconds(execution, 10)  # Warms up.
        extra_seconds = run_seconds(execution, 1100) - run_seconds(execution, 100)
        return f"{1e3 * extra_seconds / 1000:.1f} ms"

    measure("Overhead of a task, worker processes", per_task(Execution(jobs=2)))
    with LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster:
        measure("Overhead of a task, Dask on loopback", per_task(Execution(scheduler=cluster.scheduler_address)))


def large_network(job, keys, folder):
    """Compare a whole run, report included, with the plain loop's time for one cell times the number of cells."""
    cost = command_cost(keys, folder)
    cells = len(netanom.load(folder / "run").flows)
    study = open_study(read_scenario({"network": {"topology": keys["network.topology"]}}))
    inputs = study.plans[0].inputs
    weeks = [inputs.trace(0).week(index) for index in (0, 1)]
    one_cell = seconds(lambda: plain.attack(weeks, inputs.routing, 1, [0.18]), 2)
    compare(f"{job}, with the report", cost.seconds, "scikit-learn loop, from one cell", one_cell * cells)
    measure(f"{job}: memory, workers included", f"{cost.peak_mib:.0f} MiB")


def main(folder):
    netanom.run("classroom")  # Compiles the kernels.
    tenfold("Boiling Frog, weeks", {"attack.growth": 1.01}, "attack.weeks", 24, folder)
    all_cores(folder)
    interruption(folder)
    overhead()

    zoo = real_data() / "formats" / "topology-zoo"
    volumes = np.linspace(0.05, 0.5, 10).round(2).tolist()
    surfnet = {"network.topology": str(zoo / "Surfnet.gml"), "attack.volume": volumes}
    tenfold("Surfnet, target flows", surfnet, "attack.flows", 250, folder)
    cogentco = {"network.topology": str(zoo / "Cogentco.gml"), "attack.volume": [0.1, 0.18, 0.5]}
    large_network("Cogentco, 38,809 flows x 3 volumes", cogentco, folder)
    large_network("Kdl, 100 flows", {"network.topology": str(zoo / "Kdl.gml"), "attack.flows": 100}, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
