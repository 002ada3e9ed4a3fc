"""`flow-match` sweeps against the plain scikit-learn PCA loop over the same cells."""

from harness import real_data
from sweeps import sweep

DETECTOR = {"name": "flow-match"}

if __name__ == "__main__":
    scenario = {"detector": DETECTOR, "attack": {"volume": [0.1, 0.5]}}
    sweep("flow-match, Abilene, 2 volumes", scenario, sample=8, repeats=1)

    surfnet = {"topology": str(real_data() / "formats" / "topology-zoo" / "Surfnet.gml")}
    scenario = {"detector": DETECTOR, "network": surfnet, "attack": {"flows": 20}}
    sweep("flow-match, Surfnet, 20 flows", scenario, sample=10, repeats=1)
