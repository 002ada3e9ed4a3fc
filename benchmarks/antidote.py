"""`antidote` against R's pcaPP::PCAgrid on real weeks: the same MADs, and how much sooner."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import compare, measure, netanom, process, real_data, seconds
from scipy import stats

from netanom.detectors.subspace.antidote import Antidote
from netanom.network.topology import NetworkOptions, load_routing

PEER = "R pcaPP::PCAgrid"
FIT_IN_R = """
arguments <- commandArgs(TRUE)
loads <- matrix(readBin(arguments[1], "double", 1e8), ncol = as.integer(arguments[2]), byrow = TRUE)
library(pcaPP)
time <- system.time(fit <- PCAgrid(loads, k = 4, scores = FALSE))
cat(time[["elapsed"]], format(fit$sdev[1:2], digits = 12))
"""


def against_r(job, weeks, routing, folder):
    """R is timed inside its own process, on the components alone; our time includes the threshold."""
    ours = 0.0
    theirs = 0.0
    gap = 0.0
    for loads in weeks:
        loads.tofile(folder / "loads.bin")
        command = ["Rscript", folder / "fit.R", folder / "loads.bin", str(loads.shape[1])]
        took, *expected = map(float, subprocess.check_output(command, text=True).split())
        projections = loads @ Antidote().fit(loads, routing).components_.T
        mads = np.sort(stats.median_abs_deviation(projections, scale="normal"))[::-1]  # As R orders them.
        gap = max(gap, np.abs(mads[:2] / expected - 1).max())
        ours += seconds(lambda loads=loads: Antidote().fit(loads, routing))
        theirs += took
    compare(f"antidote: fit {job}", ours / len(weeks), PEER, theirs / len(weeks))
    measure(f"antidote: largest gap from R's first two MADs, {job}", f"{gap:.4%}")


def main(folder):
    if not shutil.which("Rscript") or subprocess.call(["Rscript", "-e", "library(pcaPP)"], stderr=subprocess.DEVNULL):
        print("skipped: R with pcaPP is not installed (Debian: r-cran-pcapp)")
        return
    (folder / "fit.R").write_text(FIT_IN_R)
    data = real_data() / "abilene"
    routing = load_routing(NetworkOptions())
    weeks = [np.load(path) @ routing.matrix.T for path in sorted(data.glob("week*.npy"))]
    against_r(f"a week of Abilene, mean of {len(weeks)}", weeks, routing, folder)
    against_r("a day of Abilene", [week[:288] for week in weeks[:3]], routing, folder)
    against_r("ten weeks of Abilene at once", [np.concatenate(weeks[:10])], routing, folder)

    flows = 20
    files = [str(data / f"week{week}.npy") for week in (19, 20)]
    (folder / "s.toml").write_text(
        f'[traffic]\nfiles = {files}\nunit = "100B/bin"\nbin = "5min"\n'
        f'[attack]\nvolume = 0.18\nflows = {flows}\n[detector]\nname = "antidote"\n'
    )
    outs = (folder / f"run{count}" for count in range(3))
    ours = seconds(lambda: netanom("run", folder / "s.toml", "--no-report", "--jobs", 1, "--out", next(outs)))
    weeks[8].tofile(folder / "loads.bin")
    (folder / "many.R").write_text(FIT_IN_R + f"for (flow in 2:{flows}) PCAgrid(loads, k = 4, scores = FALSE)\n")
    theirs = seconds(lambda: process("Rscript", folder / "many.R", folder / "loads.bin", len(routing.links)), 1)
    compare(f"antidote: `netanom run` on {flows} flows, start-up included", ours, f"{PEER}, the fits alone", theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
