import pickle
from dataclasses import replace

import numpy as np
import pytest

from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_recording
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.recording import Recording
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.drift import Drift, Drifting, bundled_drift_file
from netanom.traffic.synthetic.fit import fit_model
from netanom.traffic.synthetic.fit_drift import fit_drift, take_out_heavy_flows
from netanom.traffic.synthetic.seeding import seeded_trace

ABILENE = load_routing(NetworkOptions())
HOURLY = seeded_trace(ABILENE, 3600)
NONE = Drift([0.0, 0.0, 0.0], 0.0, 0.0, 0.0, [])


def weekly_change(trace, weeks=8):
    means = np.array([trace.week(index).loads.mean(axis=0) for index in range(weeks)])
    return np.abs(np.diff(np.log(means), axis=0)).mean()


def test_a_week_follows_from_its_seed_and_index_alone():
    trace = Drifting(HOURLY).redrawn(3, 1)
    late = pickle.loads(pickle.dumps(trace)).values(4000)
    trace.values(3999)
    assert np.array_equal(trace.values(4000), late) and late.min() >= 0
    assert not np.array_equal(trace.redrawn(3, 2).values(4000), late)
    assert trace.week(4000).loads == pytest.approx(late @ ABILENE.matrix.T, rel=1e-5)


def test_wandering_and_burstiness_keep_the_mean():
    trace = Drifting(HOURLY, replace(Drift.read(bundled_drift_file()), heavy_per_week=0))
    means = np.mean([trace.redrawn(seed, 0).values(0).mean(axis=0) for seed in range(150)], axis=0)
    assert ABILENE.matrix @ means == pytest.approx(ABILENE.matrix @ HOURLY.mean, rel=0.1)
    assert means.sum() == pytest.approx(HOURLY.mean.sum(), rel=0.015)


def test_levels_do_not_jump_between_weeks():
    trace = Drifting(HOURLY, replace(NONE, wander=[2.0, 2.0, 2.0]))
    steps = np.abs(np.diff(np.log(np.vstack([trace.values(index) for index in range(12)])), axis=0)).mean(axis=1)
    assert steps[167::168].mean() < 1.15 * steps[23::24].mean()


def test_heavy_flows_have_the_given_rate_and_size_and_last_across_weeks():
    drift = replace(NONE, heavy_per_week=0.5, heavy=[[400, 2.0, 0.01]])
    trace = Drifting(HOURLY, drift)
    plain = Drifting(HOURLY, NONE)
    (flows, rates) = trace.heavy_flows(0)
    (later_flows, later) = trace.heavy_flows(1)
    assert sorted(flows[rates[:, -1] > 0]) == sorted(later_flows[later[:, 0] > 0])
    assert (trace.values(0) - plain.values(0)).sum(axis=1) == pytest.approx(rates.sum(axis=0), rel=1e-4)
    added = np.mean([trace.heavy_flows(index)[1].sum(axis=0) for index in range(0, 200, 4)])
    assert added == pytest.approx(0.5 * HOURLY.mean.sum() * 2.0 * 400 / 168, rel=0.1)


def test_a_heavy_flow_takes_at_most_half_of_a_link():
    flows, rates = Drifting(HOURLY, replace(NONE, heavy_per_week=2, heavy=[[5, 1e4, 0.3]])).heavy_flows(0)
    shares = ABILENE.matrix[:, flows].toarray() * rates.max(axis=1) / ABILENE.capacity[:, None]
    assert np.nanmax(shares) == pytest.approx(0.5)


@pytest.mark.parametrize("kind", ["flows", "links"])
def test_a_model_of_one_measured_week_drifts(kind):
    source = seeded_trace(ABILENE, 900)
    values = source.values(0).astype(float) if kind == "flows" else source.week(0).loads
    steady = Synthetic(fit_model(Recording(values, kind, ABILENE, 900))[0], ABILENE, 900, kind)
    assert weekly_change(steady) < 0.02 and 0.05 < weekly_change(Drifting(steady)) < 0.2


def test_a_gravity_network_drifts():
    steady = seeded_trace(load_routing(NetworkOptions(topology="geant")), 3600)
    assert weekly_change(Drifting(steady)) > 2 * weekly_change(steady)


def test_a_planted_heavy_flow_is_found_and_a_spike_is_not():
    values = np.full((2, 2016), 10.0)
    values[0, 600:720] += 300
    values[1, 50:53] += 5000
    ((hours, size, _),) = take_out_heavy_flows(values, 100, 300)
    assert hours == pytest.approx(10, rel=0.11) and hours * size == pytest.approx(30)
    assert values[0].max() == 10 and values[1].max() == 5010


def test_the_bundled_figures_are_those_of_the_measured_weeks(data):
    fitted = fit_drift(open_recording(TrafficOptions(dataset="abilene", weeks="11-18"), ABILENE))
    for key, value in vars(Drift.read(bundled_drift_file())).items():
        assert np.array(getattr(fitted, key)) == pytest.approx(np.array(value), rel=0.01)
