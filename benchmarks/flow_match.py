"""`flow-match` sweeps against the plain scikit-learn PCA loop over the same cells, which always tries a spike."""

import numpy as np
from harness import real_data
from sweeps import sweep


def against_pca(job, scenario, sample):
    sweep(f"flow-match, {job}", {**scenario, "detector": {"name": "flow-match"}}, sample, repeats=2)


if __name__ == "__main__":
    attack = {"volume": np.linspace(0.05, 0.5, 10).round(2).tolist()}
    for shape in "spike", "ramp", "sustained":
        against_pca(f"Abilene, 10 volumes, {shape}", {"attack": attack, "anomaly": {"shape": shape}}, 8)
    against_pca("Abilene, Boiling Frog, 8 weeks", {"attack": {"growth": 1.05, "weeks": 8}}, 8)
    data = real_data()
    traffic = {"files": [str(data / "geant" / "three-weeks-kbps.csv.gz")], "unit": "kbit/s"}
    network = {"topology": str(data / "geant" / "topology-anonymised.xml")}
    against_pca("GEANT, measured weeks", {"network": network, "traffic": traffic}, 24)
    network = {"topology": str(data / "formats" / "topology-zoo" / "Surfnet.gml")}
    against_pca("Surfnet, 200 flows", {"network": network, "attack": {"flows": 200}}, 10)
