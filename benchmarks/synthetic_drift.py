"""Sets the drift of synthetic weeks beside that of measured ones. Prints the table of docs/synthetic-traffic.md.

For each stretch of measured weeks, the model is fitted to its first week (Abilene's weeks 11 to 18: to all), and
drifts by the bundled figures. Synthetic values are the median, and the range of 80%, of stretches as long.
"""

import numpy as np
from harness import measure, real_data

from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_recording
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.recording import Recording
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.drift import Drifting
from netanom.traffic.synthetic.fit import fit_model
from netanom.traffic.synthetic.fit_drift import take_out_heavy_flows

STRETCHES = 10


def change(statistic, lag, weights=None):
    """The mean size of the change in a statistic's log (periods x series), in per cent."""
    return 100 * np.average(np.abs(np.log(statistic[lag:] / statistic[:-lag])).mean(axis=0), weights=weights)


def describe(flows, routing, seconds):
    """Statistics of whole weeks of flows, as bins x flows."""
    flows = np.nan_to_num(flows.astype(float))
    per_day = round(86400 / seconds)
    loads = flows @ routing.matrix.T
    means = flows.mean(axis=0)
    # Nearly idle links are left out, and small amounts added, since logarithms near zero would swamp the rest.
    used = loads[:, loads.mean(axis=0) > 0.01 * loads.mean()]
    days = np.median(flows.reshape(-1, per_day, flows.shape[1]), axis=1) + 0.05 * means + 1e-9
    weeks = used.reshape(-1, 7 * per_day, used.shape[1]) + 0.01 * used.mean(axis=0)
    centred = weeks - weeks.mean(axis=1, keepdims=True)
    unit = centred / np.sqrt((centred**2).mean(axis=1, keepdims=True))
    return {
        "a flow's daily median, from day to day, %": change(days, 1, means),
        "a flow's daily median, a week later, %": change(days, 7, means),
        "a link's weekly mean, from week to week, %": change(weeks.mean(axis=1), 1),
        "a link's standard deviation, from week to week, %": change(weeks.std(axis=1), 1),
        "a link's steps between bins (rms), from week to week, %": change(np.diff(weeks, axis=1).std(axis=1), 1),
        "correlation of a link with itself a week later": (unit[1:] * unit[:-1]).mean(),
        "heavy flows a week": len(take_out_heavy_flows(flows.T, loads.mean(), seconds)) / len(weeks),
    }


def compare(name, recording, fitted_weeks):
    """Print each statistic for a recording, and for weeks of a model fitted to its first `fitted_weeks`."""
    routing = recording.routing
    seconds = recording.bin_seconds
    per_week = round(7 * 86400 / seconds)
    weeks = len(recording.values) // per_week
    real = describe(recording.values[: weeks * per_week], routing, seconds)
    model, _ = fit_model(Recording(recording.values[: fitted_weeks * per_week], "flows", routing, seconds))
    steady = Synthetic(model, routing, seconds)

    def drawn(trace, repeat):
        return describe(np.vstack([trace.redrawn(0, repeat).values(week) for week in range(weeks)]), routing, seconds)

    still = drawn(steady, 0)
    drifting = [drawn(Drifting(steady), repeat) for repeat in range(STRETCHES)]
    for key, value in real.items():
        low, middle, high = np.quantile([each[key] for each in drifting], [0.1, 0.5, 0.9])
        measure(
            f"{name}: {key}",
            f"real {value:.3g}; drifting {middle:.3g} ({low:.3g} to {high:.3g}); steady {still[key]:.3g}",
        )


def main():
    geant = real_data() / "geant" / "three-weeks-kbps.csv.gz"
    abilene = load_routing(NetworkOptions())
    for weeks, fitted in (("11-18", 8), ("19-21", 1), ("1-2", 1)):
        compare(f"Abilene {weeks}", open_recording(TrafficOptions(dataset="abilene", weeks=weeks), abilene), fitted)
    routing = load_routing(NetworkOptions(topology="geant"))
    compare("GEANT", open_recording(TrafficOptions(files=[geant], unit="kbit/s"), routing), 1)


if __name__ == "__main__":
    main()
