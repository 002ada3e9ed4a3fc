"""`flow-guard` sweeps against the plain scikit-learn PCA loop over the same cells."""

import numpy as np
from harness import real_data
from sweeps import sweep

GUARD = {"detector": {"name": "flow-guard"}}

if __name__ == "__main__":
    volumes = np.linspace(0.025, 0.5, 20).round(3).tolist()
    sweep("flow-guard, Abilene, 20 volumes", {"attack": {"volume": volumes}, **GUARD}, 4, repeats=2)
    zoo = real_data() / "formats" / "topology-zoo"
    surfnet = {"network": {"topology": str(zoo / "Surfnet.gml")}, "attack": {"flows": 300}}
    sweep("flow-guard, Surfnet, 300 flows", surfnet | GUARD, 10, repeats=2)
