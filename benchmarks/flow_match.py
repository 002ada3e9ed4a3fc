"""`flow-match` sweeps against the plain scikit-learn PCA loop over the same cells, and `detect` small and large.

The loop is timed on a sample of flows and given its traffic ready-made. Our times include making the traffic.
"""

import tempfile
from pathlib import Path

import numpy as np
from harness import measure, real_data, seconds
from harness import netanom as command
from sweeps import sweep

from netanom.experiment.execution.runner import open_study
from netanom.experiment.scenario.reading import read_scenario


def against_pca(job, scenario, sample):
    sweep(f"flow-match, {job}", {**scenario, "detector": {"name": "flow-match"}}, sample, repeats=2)


def detect(job, topology, weeks):
    """Link loads of synthetic weeks, scored from a file."""
    trace = (
        open_study(read_scenario({"network": {"topology": topology}, "attack": {"flows": 1}})).plans[0].inputs.trace(0)
    )
    with tempfile.TemporaryDirectory() as folder:
        file, memory = Path(folder, "links.npy"), []
        np.save(file, np.concatenate([trace.week(index).loads for index in range(weeks)]))
        words = ["detect", file, "--topology", topology, "--unit", "Mbit/s", "--bin", "5min"]
        took = seconds(lambda: memory.append(command(*words, "--out", Path(folder, "alarms.csv"))), 1)
    measure(f"detect, {job}: command line, with the figure", f"{took:.3g} s, {memory[0]:.0f} MiB")


if __name__ == "__main__":
    volumes = np.linspace(0.05, 0.5, 10).round(2).tolist()
    against_pca("Abilene, 10 volumes", {"attack": {"volume": volumes}}, 8)
    against_pca("Abilene, Boiling Frog, 8 weeks", {"attack": {"growth": 1.05, "weeks": 8}}, 8)
    detect("Abilene, 2 weeks", "abilene", 2)
    detect("Abilene, 240 weeks", "abilene", 240)
    data = real_data()
    traffic = {"files": [str(data / "geant" / "three-weeks-kbps.csv.gz")], "unit": "kbit/s"}
    network = {"topology": str(data / "geant" / "topology-anonymised.xml")}
    against_pca("GEANT, measured weeks", {"network": network, "traffic": traffic}, 24)
    zoo = data / "formats" / "topology-zoo"
    against_pca("Surfnet, 200 flows", {"network": {"topology": str(zoo / "Surfnet.gml")}, "attack": {"flows": 200}}, 10)
    detect("Cogentco, 2 weeks", str(zoo / "Cogentco.gml"), 2)
