"""`netanom detect` through the command line: one new bin of a long watch, and five weeks of Cogentco."""

import tempfile
import time
from pathlib import Path

import numpy as np
from harness import measure, netanom, real_data, seconds

from netanom import detect
from netanom.api.loading import synthetic_traffic


def one_bin(folder, weeks):
    loads = synthetic_traffic("abilene", weeks).to_frame()
    loads.index = np.datetime64("2024-01-01") + np.timedelta64(5, "m") * np.arange(len(loads))
    state, polls = folder / f"state-{weeks}", iter(range(-4, 0))
    detect(loads[:-4], "abilene", unit="Mbit/s", state=state)
    times = []
    for poll in polls:
        loads.iloc[[poll]].to_csv(folder / "poll.csv", index_label="time")
        call = "detect", folder / "poll.csv", "--topology", "abilene", "--unit", "Mbit/s", "--state", state
        times.append(seconds(lambda call=call: netanom(*call), 1))
    size = sum(file.stat().st_size for file in state.iterdir()) / 2**20
    measure(
        f"`detect --state`, one new bin after {weeks} weeks of Abilene", f"{min(times):.2f} s, {size:.1f} MiB stored"
    )


def whole(folder, name, topology, weeks):
    np.save(file := folder / "loads.npy", synthetic_traffic(topology, weeks).loads)
    start, options = time.perf_counter(), ("--unit", "Mbit/s", "--bin", "5min", "--incidents", folder / "found.csv")
    memory = netanom("detect", file, "--topology", topology, *options)
    measure(f"`detect`, {weeks} weeks of {name}'s links", f"{time.perf_counter() - start:.1f} s, {memory:,.0f} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for weeks in 4, 52:
            one_bin(Path(scratch), weeks)
        whole(Path(scratch), "Abilene", "abilene", 5)
        whole(Path(scratch), "Cogentco", real_data() / "formats" / "topology-zoo" / "Cogentco.gml", 5)
