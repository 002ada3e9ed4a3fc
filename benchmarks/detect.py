"""`netanom detect` through the command line: one new bin of an old watch, and five weeks in one call."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import measure, netanom, real_data

from netanom import detect
from netanom.api.loading import synthetic_traffic

UNIT = "--unit", "Mbit/s"


def timed(*arguments):
    """The wall time of a command, its CPU time and its peak memory in MiB."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.perf_counter()
    memory = netanom(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - start, cpu, memory


def one_bin(folder, name, topology, weeks):
    """The last bins of a week cost most, since the watch then holds the most traffic."""
    loads = synthetic_traffic(topology, weeks).to_frame()
    loads.index = np.datetime64("2024-01-01") + np.timedelta64(5, "m") * np.arange(len(loads))
    state = folder / f"{name}-{weeks}"
    detect(loads[:-4], topology, unit="Mbit/s", state=state)
    runs = []
    for poll in range(-4, -1):
        loads.iloc[[poll]].to_csv(folder / "poll.csv", index_label="time")
        runs.append(timed("detect", folder / "poll.csv", "--topology", topology, *UNIT, "--state", state))
    wall, cpu, memory = min(runs)
    stored = sum(file.stat().st_size for file in state.iterdir()) / 2**20
    measure(
        f"`detect --state`, one new bin after {weeks} weeks of {name}",
        f"{wall:.2f} s ({cpu:.2f} s of CPU), {memory:,.0f} MiB, {stored:.1f} MiB stored",
    )


def whole(folder, name, topology, weeks):
    file = folder / "loads.npy"
    np.save(file, synthetic_traffic(topology, weeks).loads)
    options = *UNIT, "--bin", "5min", "--incidents", folder / "found.csv"
    wall, cpu, memory = timed("detect", file, "--topology", topology, *options)
    measure(f"`detect`, {weeks} weeks of {name}'s links", f"{wall:.1f} s ({cpu:.1f} s of CPU), {memory:,.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for weeks in 4, 52:
            one_bin(Path(scratch), "Abilene", "abilene", weeks)
        whole(Path(scratch), "Abilene", "abilene", 5)
        cogentco = real_data() / "formats" / "topology-zoo" / "Cogentco.gml"
        one_bin(Path(scratch), "Cogentco", cogentco, 10)
        whole(Path(scratch), "Cogentco", cogentco, 5)
