"""Real processes, a real cluster on loopback, and real signals."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client

import netanom
from netanom.experiment.execution import local
from netanom.experiment.execution.runner import open_study
from netanom.experiment.execution.tasks import WorkersLost, run_task
from netanom.experiment.scenario.reading import read_scenario

BIN = Path(sys.executable).parent
PLUGIN = """
import os, time
from netanom.detectors.subspace.pca import PCA
from pace import PAUSE

class Slow:
    def fit(self, loads, routing):
        time.sleep(float(os.environ.get("PAUSE", PAUSE)))
        open(os.environ.get("MARK", os.devnull), "w").close()
        self.pca = PCA().fit(loads, routing)
        self.threshold_ = self.pca.threshold_

    def score(self, loads):
        return self.pca.score(loads)
"""
SCENARIO = """
repeats = 2
[attack]
scheme = ["burst", "add-more-if-bigger"]
volume = [0.1, 0.3]
flows = 12
[detector]
name = ["pca", "mine.py:Slow"]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name, text in {"mine.py": PLUGIN, "pace.py": "PAUSE = 0.01", "s.toml": SCENARIO}.items():
        (folder / name).write_text(text)
    return folder / "s.toml"


@pytest.fixture(scope="module")
def expected(study):
    netanom.run(study, out=study.parent / "one", report=False, jobs=1)
    return (study.parent / "one/summary.csv").read_bytes()


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(study, folder, *arguments, pause="0.05"):
    """A run in a process group of its own, once it has saved a few tasks."""
    run = subprocess.Popen(
        [BIN / "netanom", "run", study, "--no-report", *arguments],
        cwd=folder,
        env=os.environ | {"PAUSE": pause},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: len(list(folder.glob("**/tasks/*/[0-9]*.npz"))) >= 4 or run.poll() is not None)
    assert run.poll() is None
    return run


def all_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))


def test_two_jobs_give_the_same_summary(study, expected, tmp_path):
    netanom.run(study, out=tmp_path, report=False, jobs=2)
    assert (tmp_path / "summary.csv").read_bytes() == expected


@pytest.fixture
def two_cores(monkeypatch):
    """Any run without `jobs` shares its tasks between this process and one other."""
    monkeypatch.setattr(local.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(local, "PROCESS_DELAY_SECONDS", 0)
    monkeypatch.setenv("PAUSE", "0.02")


def new_workers(before):
    workers = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if child not in before and "LokyProcess" in " ".join(child.cmdline()):
                workers.append(child)
    return workers


def test_by_default_this_process_works_beside_the_other(study, expected, two_cores, tmp_path, monkeypatch):
    before = psutil.Process().children()
    here = []

    def run_here(study, number, task):
        wait_for((tmp_path / "fitted").exists)  # Only the other process can have got that far.
        here.append(number)
        return run_task(study, number, task)

    monkeypatch.setenv("MARK", str(tmp_path / "fitted"))
    monkeypatch.setattr(local, "run_task", run_here)
    netanom.run(study, out=tmp_path / "out", report=False)
    assert (tmp_path / "out/summary.csv").read_bytes() == expected
    assert 0 < len(here) < len(open_study(read_scenario(study)).tasks())
    assert not new_workers(before)


@pytest.mark.parametrize(
    ("elapsed", "waiting", "starts"), [(9, 99, False), (11, 60, True), (11, 40, False), (200, 10, True)]
)
def test_a_process_starts_only_if_as_much_work_is_left_as_pays_for_it(elapsed, waiting, starts):
    pool = local._Pool(None, dict.fromkeys(range(100)))
    pool.start_time -= elapsed
    for _ in range(100 - waiting):
        pool.waiting.popleft()
    assert pool._is_longer_than(10) == starts


def test_a_short_run_starts_no_process(study, two_cores, monkeypatch):
    monkeypatch.setattr(local, "PROCESS_DELAY_SECONDS", 600)
    before = psutil.Process().children()
    started = []
    netanom.run(study, {"attack.flows": 2}, progress=lambda done, total: started.extend(new_workers(before)))
    assert not started


@pytest.mark.parametrize("jobs", [None, 2])
def test_a_worker_that_dies_ends_the_run_which_then_resumes(study, expected, two_cores, tmp_path, jobs):
    before = psutil.Process().children()
    killed = []

    def progress(done, total):
        if done and not killed:
            wait_for(lambda: new_workers(before))
            killed.extend(new_workers(before))
            for worker in killed:
                worker.kill()

    with pytest.raises(WorkersLost, match="A worker process died"):
        netanom.run(study, out=tmp_path, report=False, jobs=jobs, progress=progress)
    netanom.run(study, out=tmp_path, report=False, jobs=1)
    assert (tmp_path / "summary.csv").read_bytes() == expected


def test_threads_give_the_same_tables():
    scenario = {"repeats": 2, "attack": {"volume": np.linspace(0, 0.5, 12)}}
    pd.testing.assert_frame_equal(netanom.run(scenario).flows, netanom.run(scenario, jobs=1).flows, check_exact=True)


def test_a_killed_run_resumes_and_leaves_no_worker(study, expected, tmp_path, cli):
    run = start(study, tmp_path, "--jobs", "2", "--out", "out")
    workers = psutil.Process(run.pid).children(recursive=True)
    assert len(workers) >= 2
    run.kill()
    run.communicate(timeout=30)
    wait_for(lambda: all_gone(workers), 30)
    done = cli("run", study, "--no-report", "--jobs", "1", "--out", "out")
    assert "done earlier" in done.stderr
    assert (tmp_path / "out/summary.csv").read_bytes() == expected


@pytest.mark.parametrize("jobs", [(), ("--jobs", "2")])
def test_ctrl_c_prints_the_command_that_resumes(study, expected, tmp_path, cli, jobs):
    run = start(study, tmp_path, *jobs)
    workers = psutil.Process(run.pid).children(recursive=True)
    os.killpg(run.pid, signal.SIGINT)
    _, errors = run.communicate(timeout=30)
    assert run.returncode == 130 and "Traceback" not in errors
    wait_for(lambda: all_gone(workers), 30)
    program, *arguments = shlex.split(errors.splitlines()[-1])
    assert program == "netanom" and "done earlier" in cli(*arguments).stderr
    assert next(tmp_path.glob("runs/*/summary.csv")).read_bytes() == expected


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers, in a folder that holds none of the study's files."""
    folder = tmp_path_factory.mktemp("cluster")
    options = {
        "cwd": folder,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | {"PAUSE": "0.04"},
    }
    shared = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "s.json",
    ]
    processes = [subprocess.Popen([BIN / "dask", "scheduler", "--port", "0", *shared], **options)]
    worker = [BIN / "dask", "worker", "--nthreads", "1", "--no-nanny", *shared]
    processes += [subprocess.Popen(worker, **options) for _ in range(2)]
    try:
        wait_for((folder / "s.json").exists)
        with Client(scheduler_file=str(folder / "s.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_summary_even_when_it_loses_a_worker(study, expected, cluster, tmp_path):
    address, workers = cluster
    netanom.run(study, out=tmp_path / "whole", report=False, scheduler=address)
    assert (tmp_path / "whole/summary.csv").read_bytes() == expected

    killed = []

    def progress(done, total):
        if total / 3 < done < total and not killed:
            workers[0].kill()
            killed.append(done)

    netanom.run(study, out=tmp_path / "lossy", report=False, scheduler=address, progress=progress)
    assert killed and (tmp_path / "lossy/summary.csv").read_bytes() == expected


def test_label_sweeps_run_on_a_cluster_too(cluster):
    scenario = {"repeats": 2, "labels": {"dataset": "points", "attack": "flip", "defence": ["none", "knn"]}}
    here, there = netanom.run(scenario, jobs=1), netanom.run(scenario, scheduler=cluster[0])
    pd.testing.assert_frame_equal(there.summary, here.summary, check_exact=True)


def test_a_scheduler_that_is_not_there_is_bad_input():
    with pytest.raises(netanom.InputError, match="No Dask scheduler"):
        netanom.run("classroom", scheduler="nonsense://127.0.0.1:1")


def test_an_adapted_estimator_from_a_factory_in_the_users_file_reaches_workers(tmp_path):
    (tmp_path / "parts.py").write_text("from sklearn.svm import OneClassSVM\nclass Own(OneClassSVM): ...\n")
    (tmp_path / "maker.py").write_text("from parts import Own\ndef make(): return Own(nu=0.01)\n")
    scenario = {"attack": {"flows": 2}, "detector": {"name": f"{tmp_path}/maker.py:make"}}
    here, there = netanom.run(scenario, jobs=1), netanom.run(scenario, jobs=2)
    pd.testing.assert_frame_equal(there.summary, here.summary, check_exact=True)
    assert {"maker.py", "parts.py"} < set(there.record["inputs"])


def test_an_interruption_leaves_no_thread_at_work():
    def progress(done, total):
        if done:
            assert threading.active_count() > before
            raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        netanom.run({"attack": {"volume": np.linspace(0.01, 0.5, 40)}}, progress=progress)
    assert threading.active_count() <= before


def test_an_assessment_runs_on_a_cluster_too(cluster):
    given = {"detectors": ["pca", "link-limit"], "overrides": {"attack.flows": 2, "repeats": 1}}
    here, there = netanom.assess(**given, jobs=1), netanom.assess(**given, scheduler=cluster[0])
    pd.testing.assert_frame_equal(there.ranking, here.ranking, check_exact=True)
