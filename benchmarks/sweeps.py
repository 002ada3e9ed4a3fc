"""PCA sweeps against the plain scikit-learn loop, on the same traffic and the same cores, with equal results.

The loop is timed on a sample of flows and given its traffic ready-made. Our times include making the traffic.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import plain
import tomli_w
from harness import compare, measure, real_data, seconds
from harness import netanom as command
from threadpoolctl import threadpool_limits

import netanom
from netanom.experiment.execution.runner import open_study
from netanom.experiment.scenario.reading import read_scenario

METRICS = ["fnr", "fpr", "alarm_rate", "auc"]


def sweep(job, scenario, sample, repeats=3):
    """Time a scenario from Python and from the command line, against the loop on `sample` of its flows."""
    scenario = {**scenario, "anomaly": {"size": plain.SIZE, **scenario.get("anomaly", {})}}
    study = open_study(read_scenario(scenario))
    plans = study.plans[: study.sweep_size]
    inputs = plans[0].inputs
    weeks = [inputs.trace(0).week(index) for index in range(plans[0].tested_weeks.stop + 1)]
    every_flow = [target.flows[0] for target in inputs.targets]
    flows = np.sort(np.random.default_rng(0).choice(every_flow, sample, replace=False))
    rows = []

    def loop(solver=plain.QUICKEST):
        rows.clear()
        for plan, flow in itertools.product(plans, flows):
            volumes = map(plan.schedule.volume, plan.tested_weeks)
            rows.append(plain.attack(weeks, inputs.routing, flow, volumes, plan.policy.reject_flagged, solver))

    whole = len(inputs.targets) / sample
    with threadpool_limits(1):
        one_core = seconds(loop, 2) * whole
        untuned = None
        if 10 * len(inputs.routing.links) > len(weeks[0].loads):  # Here scikit-learn's own choice is an SVD.
            untuned = seconds(lambda: loop("auto"), 1) * whole
    all_cores = min(one_core, seconds(loop, 1) * whole)  # More BLAS threads may not help it.
    table = netanom.run(scenario, jobs=1).flows
    if "detector" not in scenario:
        ours = table.loc[table["flow"].isin([inputs.routing.flows[flow] for flow in flows]), METRICS].to_numpy()
        # The loop goes by setting, flow and week; the table by setting, week and flow.
        theirs = np.reshape(rows, (len(plans), sample, -1, len(METRICS))).swapaxes(1, 2)
        gap = np.abs(ours - theirs.reshape(ours.shape)).max()
        measure(f"{job}: largest difference from the loop in any metric", f"{gap:.1g}")
        if gap > 1e-3:
            raise SystemExit("The results differ.")

    peer = f"scikit-learn loop, {1e3 * one_core / len(table):.1f} ms a cell and week"
    alone = seconds(lambda: netanom.run(scenario, jobs=1), repeats)
    if untuned:
        compare(f"{job}: Python, one core", alone, "scikit-learn loop with its default solver", untuned)
    compare(f"{job}: Python, one core", alone, peer, one_core)
    compare(f"{job}: Python, all cores", seconds(lambda: netanom.run(scenario), repeats), "the same", all_cores)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sweep.toml")
        file.write_text(tomli_w.dumps(scenario))
        took = seconds(lambda: command("run", file, "--no-report", "--out", Path(folder, "run")), repeats)
    compare(f"{job}: command line", took, "the same", all_cores)


if __name__ == "__main__":
    volumes = np.linspace(0.01, 0.5, 50).round(2).tolist()
    sweep("Abilene, Week-Long, 50 volumes", {"attack": {"volume": volumes}}, sample=6)
    sweep("Abilene, Boiling Frog, 4 growth rates", {"attack": {"growth": [1.01, 1.02, 1.05, 1.15]}}, sample=4)
    data = real_data()
    files = [str(data / "abilene" / f"week{week}.npy") for week in (19, 20)]
    traffic = {"files": files, "unit": "100B/bin", "bin": "5min"}
    sweep("Abilene, measured weeks, 50 volumes", {"traffic": traffic, "attack": {"volume": volumes}}, sample=6)
    surfnet = {"topology": str(data / "formats" / "topology-zoo" / "Surfnet.gml")}
    sweep("Surfnet, Week-Long, 10 volumes", {"network": surfnet, "attack": {"volume": volumes[4::5]}}, sample=10)
