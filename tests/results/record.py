"""Store the summaries that tests/experiment/test_bundled_results.py compares against.

Run it only when a result is meant to change, and say why in the changelog:

    python tests/results/record.py [SCENARIO]...
"""

import sys
import tomllib
from pathlib import Path

import netanom

FOLDER = Path(__file__).parent
SCENARIOS = tomllib.loads((FOLDER / "scenarios.toml").read_text())

if __name__ == "__main__":
    for name in sys.argv[1:] or SCENARIOS:
        summary = netanom.run(name, SCENARIOS[name], jobs=1).summary
        summary.to_csv(FOLDER / f"{name}.csv", index=False, float_format="%.6g")
