"""`audit` against cleanlab on intrusion tables with a tenth of their labels flipped, and its memory at the limits."""

import sys
import tempfile
import time
from pathlib import Path

import cleanlab_peer
import numpy as np
import pandas as pd
from cross_check_results import flipped
from harness import compare, measure, netanom, process, real_data, seconds

from netanom import audit

PEER = "cleanlab, 5 folds of HistGradientBoostingClassifier"
rng = np.random.default_rng(0)


def with_flips(name, rows):
    """Rows of an intrusion table, and True at each of those that got the wrong label."""
    table = pd.read_csv(real_data() / "intrusion" / f"{name}.csv.gz").drop(columns="family")
    is_wrong = rng.random(rows) < 0.1
    return flipped(table.sample(rows, replace=rows > len(table), random_state=0), is_wrong, rng), is_wrong


def against_cleanlab(name, rows, file, out):
    """Each side runs once before it is timed, so that neither pays for imports."""
    table, is_wrong = with_flips(name, rows)
    table.to_csv(file, index=False)
    job = f"`audit`, {rows:,} rows of {name}"
    repeats = 3 if rows < 20_000 else 1
    our_errors = np.mean(audit(table, "label").mask != is_wrong)
    their_errors = np.mean(cleanlab_peer.cleanlab(table) != is_wrong)
    ours = seconds(lambda: audit(table, "label"), repeats)
    theirs = seconds(lambda: cleanlab_peer.cleanlab(table), repeats)
    compare(f"{job}, Python (fp + fn {our_errors:.3f})", ours, f"{PEER} ({their_errors:.3f})", theirs)
    ours = seconds(lambda: netanom("audit", file, "--label", "label", "--out", out), repeats)
    theirs = seconds(lambda: process(sys.executable, cleanlab_peer.__file__, file, out), repeats)
    compare(f"{job}, command line, with the plot", ours, PEER, theirs)


def memory(job, table, file, out):
    table.to_csv(file, index=False)
    start = time.perf_counter()
    peak = netanom("audit", file, "--label", "label", "--out", out, "--cleaned", out.with_stem("cleaned"))
    measure(f"`netanom audit --cleaned`, {job}", f"{time.perf_counter() - start:.3g} s, {peak:,.0f} MiB")


def categories():
    codes = rng.integers(100, size=(200_000, 20))
    words = np.array([f"w{code}" for code in range(100)])
    return pd.DataFrame(words[codes]).add_prefix("c").assign(label=(codes[:, 0] + (rng.random(200_000) < 0.1)) % 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "table.csv"), Path(folder, "flagged.csv")
        memory("200,000 rows x 20 columns of 100 categories", categories(), *files)
        for name, rows in ("nsl-kdd", 8000), ("unsw-nb15", 8000), ("unsw-nb15", 80_000):
            against_cleanlab(name, rows, *files)
        memory("a million rows drawn from unsw-nb15", with_flips("unsw-nb15", 1_000_000)[0], *files)
