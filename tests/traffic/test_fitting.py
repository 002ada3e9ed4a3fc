import networkx as nx
import numpy as np
import pytest

from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_recording, open_trace
from netanom.network.routing import route
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.recording import Recording
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.fit import fit_model
from netanom.traffic.synthetic.model import Model
from netanom.traffic.synthetic.seeding import bundled_model

LINE = route(nx.path_graph("ABC").to_directed())
ABILENE = load_routing(NetworkOptions())


def measured(weeks=3):
    """Nine flows with a day, a weekend, shared noise with memory, and spikes on flow 2; made without the model."""
    rng = np.random.default_rng(0)
    bins = np.arange(weeks * 2016)
    cycle = (1 + 0.3 * np.sin(2 * np.pi * bins / 288)) * np.where(bins % 2016 < 1440, 1, 0.7)
    shared = np.convolve(rng.normal(size=len(bins)), np.ones(12) / 12**0.5, "same")
    values = (
        100 * np.arange(1, 10) * cycle[:, None] * (1 + 0.05 * shared[:, None] + 0.04 * rng.normal(size=(len(bins), 9)))
    )
    values[rng.choice(len(bins), 20 * weeks), 2] += rng.uniform(1000, 3000, 20 * weeks)
    return values


def redraw(values, kind="flows", routing=LINE, bin_seconds=300, weeks=12):
    model, findings = fit_model(Recording(values, kind, routing, bin_seconds))
    trace = Synthetic(model, routing, bin_seconds, kind)
    return np.vstack([trace.values(index) for index in range(weeks)]).astype(float), findings


def assert_alike(drawn, values):
    assert drawn.mean(axis=0) == pytest.approx(values.mean(axis=0), rel=0.03)
    assert drawn.std(axis=0) == pytest.approx(values.std(axis=0), rel=0.12)
    assert np.diff(drawn, axis=0).std(axis=0) == pytest.approx(np.diff(values, axis=0).std(axis=0), rel=0.15)
    assert np.allclose(np.corrcoef(drawn.T), np.corrcoef(values.T), atol=0.1)


def test_drawn_flows_have_the_moments_cycles_and_spikes_of_the_measured():
    values = measured()
    drawn, findings = redraw(values)
    assert_alike(drawn, values)
    weeks = [x[:, 8].reshape(-1, 2016).mean(axis=0) for x in (drawn, values)]
    assert np.corrcoef(weeks)[0, 1] > 0.95
    assert (drawn[:, 2] > 1200).mean() == pytest.approx(20 / 2016, rel=0.3)
    assert findings == []


def test_with_link_loads_alone_spikes_stay_on_their_path():
    loads = measured() @ LINE.matrix.T
    drawn, _ = redraw(loads, "links")
    assert_alike(drawn, loads)
    jumps = np.diff(drawn, axis=0)
    spikes = jumps[:, LINE.link_index["A>B"]] > 900
    assert spikes.sum() > 100 and (jumps[spikes, LINE.link_index["B>C"]] > 500).mean() > 0.95


def test_missing_bins_outages_and_absurd_bins_do_not_move_the_fit():
    values = measured()
    damaged = values.copy()
    damaged[np.random.default_rng(1).random(len(values)) < 0.1] = np.nan
    damaged[2300:2700] = np.nan
    damaged[10:14] = 0
    damaged[20] = values[20] * 10_000
    drawn, findings = redraw(damaged)
    assert_alike(drawn, values)
    assert findings == ["5 bins with an absurd total left out of the fit"]


def test_the_fit_is_free_of_units():
    values = measured(1)
    assert np.allclose(redraw(values * 1e-6, weeks=1)[0] * 1e6, redraw(values, weeks=1)[0], rtol=1e-3)


@pytest.mark.parametrize("kind", ["flows", "links"])
def test_dead_and_constant_series_stay_so(kind):
    values = measured(1) if kind == "flows" else measured(1) @ LINE.matrix.T
    values[:, 0] = 0
    values[:, 1] = 7
    drawn, _ = redraw(values, kind, weeks=1)
    assert not drawn[:, 0].any() and np.isfinite(drawn).all()
    assert drawn[:, 1] == pytest.approx(7, rel=1e-4)
    assert redraw(np.full_like(values, 3), kind, weeks=1)[0] == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize("step", [12, 288])
def test_long_bins_fit(step):
    values = measured(5).reshape(-1, step, 9).mean(axis=1)
    drawn, _ = redraw(values, bin_seconds=300 * step, weeks=30)
    assert drawn.mean(axis=0) == pytest.approx(values.mean(axis=0), rel=0.03)
    assert drawn.std(axis=0) == pytest.approx(values.std(axis=0), rel=0.25)


def test_a_day_is_enough_and_less_is_refused():
    drawn, findings = redraw(measured(1)[:288], weeks=2)
    assert "no whole week" in findings[0]
    assert drawn[:, 8].std() == pytest.approx(measured(1)[:288, 8].std(), rel=0.15)
    for values in (measured(1)[:100], np.zeros((2016, 9))):
        with pytest.raises(InputError, match="needs a day"):
            redraw(values)


def test_a_model_of_link_loads_cannot_be_rerouted():
    loads = measured(1) @ LINE.matrix.T
    options = TrafficOptions(files=loads, unit="Mbit/s", bin="5min", source="synthetic")
    trace = open_trace(options, LINE)
    assert trace.weeks is None and trace.week(40).flow_means is None
    with pytest.raises(InputError, match="as flows"):
        trace.week(0, LINE)


def test_a_model_survives_its_file(tmp_path):
    model = fit_model(Recording(measured(1), "flows", LINE, 300))[0]
    (tmp_path / "m.json").write_text(model.to_json("a test"))
    weeks = [Synthetic(m, LINE, 300).week(0).loads for m in (model, Model.read(tmp_path / "m.json"))]
    assert np.allclose(*weeks, rtol=1e-3)


def test_the_bundled_model_is_the_fit_to_the_first_two_real_weeks_and_resembles_them(data):
    recording = open_recording(TrafficOptions(dataset="abilene", weeks="1-2"), ABILENE)
    model = fit_model(recording)[0]
    bundled = bundled_model()
    for part in ("mean", "level", "cycles", "noise", "loadings", "spikes"):
        assert np.allclose(getattr(model, part), getattr(bundled, part), rtol=1e-3, atol=1e-4), part

    def spectrum(weeks):
        return np.mean([np.linalg.eigvalsh(np.cov(loads.T))[-40:] for loads in weeks], axis=0)

    trace = open_trace(TrafficOptions(), ABILENE)
    real = np.split(recording.values @ ABILENE.matrix.T, 2)
    ratio = spectrum(trace.week(index).loads for index in range(10)) / spectrum(real)
    assert ratio.min() > 0.5 and ratio.max() < 2
