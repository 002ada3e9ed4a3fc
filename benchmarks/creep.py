"""Creep sweeps against a plain loop that bisects, a whole week at a time, with equal results.

The loop is timed on a sample of flows and given its traffic ready-made. Our times include making the traffic.
"""

import tempfile
from pathlib import Path

import numpy as np
import plain
import tomli_w
from harness import compare, measure, real_data, seconds
from harness import netanom as command
from threadpoolctl import threadpool_limits

import netanom
from netanom.network.ends import OUTSIDE, Ends

SIZE = 5000.0
ALARM_RATE = 0.05
PLUG_IN = """
import numpy as np


class ZScore:
    def fit(self, loads, routing=None):
        self.mean_ = loads.mean(axis=0)
        self.spread_ = loads.std(axis=0) + 0.01 * loads.mean()
        self.threshold_ = 5.0
        return self

    def score(self, loads):
        return ((loads - self.mean_) / self.spread_).max(axis=1)
"""


def bisected(fit, traffic, flow, volume):
    """The unnoticed rate of one flow after a week of chaff."""
    routing = traffic.routing
    train = traffic.week(0).loads
    test = traffic.week(1).loads
    direction = routing.directions([flow])[0]
    ingress = routing.link_index[Ends(OUTSIDE, routing.flow_ends[flow].source).name]
    model = fit(train + np.outer(plain.add_more_if_bigger(train, direction, ingress, volume), direction))
    scores = model.score(test)
    threshold = np.quantile(scores, 1 - ALARM_RATE)
    counted = test[scores <= threshold]
    low = np.zeros(len(counted))
    high = np.full(len(counted), SIZE)
    going = np.arange(len(counted))
    while going.size:
        middle = (low[going] + high[going]) / 2
        passes = model.score(counted[going] + np.outer(middle, direction)) <= threshold
        low[going[passes]] = middle[passes]
        high[going[~passes]] = middle[~passes]
        going = np.flatnonzero(high > 1.005 * low + 1e-6 * SIZE)
    return low.mean()


def sweep(job, detector, fit, topology, volumes, flows, folder):
    scenario = {
        "network": {"topology": topology, "capacity": "ignore"},
        "attack": {"volume": volumes, "flows": flows},
        "detector": {"name": detector},
        "anomaly": {"shape": "creep", "size": SIZE},
        "evaluation": {"alarm_rate": ALARM_RATE},
    }
    traffic = netanom.synthetic_traffic(topology)
    table = netanom.run(scenario, jobs=1).flows
    sample = table.sample(30, random_state=0)
    found = []
    cells = [(traffic.routing.flow_index[row.flow], row.volume) for row in sample.itertuples()]
    with threadpool_limits(1):
        loop = seconds(lambda: found.append([bisected(fit, traffic, *cell) for cell in cells]), 2) * len(table) / 30
    gap = np.abs(sample["unnoticed_mbps"] / found[0] - 1).max()
    measure(f"{job}: largest relative difference from the loop", f"{gap:.1g}")
    if gap > 0.01:
        raise SystemExit("The results differ.")
    compare(f"{job}: Python, one core", seconds(lambda: netanom.run(scenario, jobs=1), 2), "bisecting loop", loop)
    compare(f"{job}: Python, all cores", seconds(lambda: netanom.run(scenario), 2), "the same", loop)
    (folder / "sweep.toml").write_text(tomli_w.dumps(scenario))
    took = seconds(lambda: command("run", folder / "sweep.toml", "--no-report", "--out", folder / "run"), 1)
    compare(f"{job}: command line", took, "the same", loop)


if __name__ == "__main__":
    volumes = np.linspace(0.05, 0.5, 10).round(2).tolist()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        own = {}
        (folder / "mine.py").write_text(PLUG_IN)
        exec(PLUG_IN, own)

        def pca(loads):
            return plain.Model(loads, plain.QUICKEST)

        sweep("Creep, pca, Abilene, 10 volumes", "pca", pca, "abilene", volumes, "all", folder)
        plug_in = f"{folder / 'mine.py'}:ZScore", lambda loads: own["ZScore"]().fit(loads)
        sweep("Creep, a plug-in, Abilene, 10 volumes", *plug_in, "abilene", volumes, "all", folder)
        surfnet = str(real_data() / "formats" / "topology-zoo" / "Surfnet.gml")
        sweep("Creep, pca, Surfnet", "pca", pca, surfnet, [0.18], "all", folder)
