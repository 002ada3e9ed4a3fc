"""Makes abilene-model.json, abilene-drift.json and abilene-sample.csv.gz, beside this file, from real Abilene weeks.

netanom data fetch abilene --weeks 1-2
netanom data fetch abilene --weeks 11-18
python traces/refit.py
"""

from netanom.api.generate import generate
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_recording
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.synthetic.drift import bundled_drift_file
from netanom.traffic.synthetic.fit import fit_model
from netanom.traffic.synthetic.fit_drift import fit_drift
from netanom.traffic.synthetic.seeding import bundled_model_file

ABOUT = (
    "Parameters of netanom's synthetic traffic, fitted by traces/refit.py to {} 2004 of "
    "Yin Zhang's Abilene traffic matrices, https://www.cs.utexas.edu/~yzhang/research/AbileneTM/"
)

if __name__ == "__main__":
    routing = load_routing(NetworkOptions())
    march = open_recording(TrafficOptions(dataset="abilene", weeks="1-2"), routing)
    summer = open_recording(TrafficOptions(dataset="abilene", weeks="11-18"), routing)
    model, _ = fit_model(march)
    bundled_model_file().write_text(model.to_json(ABOUT.format("1 to 14 March")), "utf-8")
    bundled_drift_file().write_text(fit_drift(summer).to_json(ABOUT.format("5 June to 30 July")), "utf-8")
    sample = generate("abilene", weeks=2, bin="15min", links=True).round(1).add_suffix(" (Mbit/s)")
    sample.to_csv(bundled_model_file().with_name("abilene-sample.csv.gz"), compression={"method": "gzip", "mtime": 0})
