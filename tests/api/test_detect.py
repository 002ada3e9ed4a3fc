import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netanom
from netanom import InputError
from netanom.detectors.jumps.link_jump import LinkJump
from netanom.network.topology import NetworkOptions, load_routing

ROUTING = load_routing(NetworkOptions(topology="abilene"))
WEEK = 168
HOURLY = {"topology": "abilene", "unit": "Mbit/s", "bin": "1h"}
SIZED = {"detector.min_size": 100}
FLAGS = [f"--{key}={value}" for key, value in HOURLY.items()]
SPIKES = {90: "LOSAng>CHINng", WEEK: "NYCMng>SNVAng", 380: "STTLng>ATLAng"}
TIMES = pd.date_range("2024-05-01", periods=400, freq="1h")


def flows(bins=400):
    rng = np.random.default_rng(0)
    cycles = 1 + np.sin(np.arange(bins)[:, None] / [40, 23, 31, 17]) @ rng.uniform(0, 0.1, (4, 144))
    return rng.uniform(10, 30, 144) * cycles + rng.normal(0, 0.5, (bins, 144))


def spiked(size=200):
    values = flows()
    for where, flow in SPIKES.items():
        values[where, ROUTING.flow_index[flow]] += size
    return values


def named(found):
    return dict(zip(found.alarms["bin"], found.alarms["flow"], strict=True))


class Level:
    """Its threshold is the largest load that it has learnt from."""

    def fit(self, loads, routing):
        self.threshold_ = loads.max()

    def score(self, loads):
        return loads.max(axis=1)


@pytest.mark.parametrize("detector", ["flow-match", "link-jump"])
def test_spikes_are_named_and_sized_in_the_first_week_at_a_boundary_and_in_a_partial_week(detector):
    found = netanom.detect(spiked(), **HOURLY, detector=detector)
    assert named(found) == SPIKES
    np.testing.assert_allclose(found.alarms["size_mbps"], 200, rtol=0.05)


def test_link_loads_alone_give_the_same_alarms_as_flows():
    links = pd.DataFrame(spiked() @ ROUTING.matrix.T, columns=ROUTING.links)
    by_links, by_flows = (netanom.detect(table, **HOURLY, overrides=SIZED) for table in (links, spiked()))
    assert named(by_links) == named(by_flows) == SPIKES
    np.testing.assert_allclose(by_links.alarms["size_mbps"], by_flows.alarms["size_mbps"], rtol=0.05)
    backbone = netanom.detect(links[[name for name in links if "*" not in name]], **HOURLY, overrides=SIZED)
    assert named(backbone) == SPIKES


def test_each_week_is_scored_by_the_model_of_the_week_before():
    values = flows(4 * WEEK + 5) * np.repeat([1, 2, 3, 4, 5], WEEK)[: 4 * WEEK + 5, None]
    peaks = (values @ ROUTING.matrix.T)[: 4 * WEEK].reshape(4, -1).max(axis=1)
    thresholds = netanom.detect(values, **HOURLY, detector=Level()).scores["threshold"]
    np.testing.assert_allclose(thresholds, np.repeat(peaks[[0, 0, 1, 2, 3]], WEEK)[: len(values)])


def test_a_missing_week_leaves_the_old_model_on_guard():
    values = flows(3 * WEEK)
    values[WEEK + 2 : 2 * WEEK] = np.nan
    scores = netanom.detect(values, **HOURLY, detector=Level()).scores
    assert scores["threshold"].nunique() == 1
    assert np.array_equal(scores["score"].isna(), np.isnan(values[:, 0]))


def test_retraining_keys_set_the_rhythm_and_keep_alarms_out_of_training():
    daily = {"retraining.every": "1d", "retraining.window": "2d"}
    values = np.tile(flows(24), (6, 1))
    values[[60, 80], 5] += 2000
    assert list(named(netanom.detect(values, **HOURLY, detector=Level(), overrides=daily))) == [60]
    rejecting = daily | {"retraining.reject_flagged": True}
    assert list(named(netanom.detect(values, **HOURLY, detector=Level(), overrides=rejecting))) == [60, 80]


def test_a_detector_without_identify_is_sized_all_through_a_long_anomaly():
    values = flows()
    values[300:310, ROUTING.flow_index["DNVRng>WASHng"]] += 1000
    alarms = netanom.detect(values, **HOURLY, detector=Level()).alarms.set_index("bin").loc[300:309]
    assert alarms["flow"].tolist() == ["DNVRng>WASHng"] * 10
    np.testing.assert_allclose(alarms["size_mbps"], 1000, rtol=0.02)


def test_the_floor_is_the_size_that_a_run_misses_one_time_in_ten():
    values = flows(4032) * np.random.default_rng(1).lognormal(0, 0.15, (4032, 144))
    floor = netanom.detect(values, "abilene", unit="Mbit/s", bin="5min", detector="flow-match").floor_mbps
    scenario = {
        "traffic": {"files": [values], "unit": "Mbit/s", "bin": "5min"},
        "attack": {"volume": 0},
        "detector": {"name": "flow-match"},
        "anomaly": {"size": floor, "normal_below": 1e4},
    }
    assert netanom.run(scenario, jobs=1).summary["fnr"].item() == pytest.approx(0.1, abs=0.02)


def test_the_floor_of_steady_traffic_is_min_size():
    found = netanom.detect(np.full((300, 144), 20.0), **HOURLY, detector=LinkJump(min_size=77))
    assert found.floor_mbps == pytest.approx(77, rel=0.006) and found.alarms.empty


@pytest.mark.parametrize(("threshold", "said"), [(-1, "Floor: 0 Mbit/s"), (2, "Floor: none")])
def test_a_detector_that_always_or_never_alarms_has_no_floor_to_boast_of(cli, tmp_path, threshold, said):
    (tmp_path / "mine.py").write_text(
        f"class Flat:\n    threshold_ = {threshold}\n    def fit(self, loads, routing): pass\n"
        "    def score(self, loads): return [1.0] * len(loads)\n"
    )
    np.save("flows.npy", flows(50))
    done = cli("detect", "flows.npy", *FLAGS, "--detector", "mine.py:Flat", "--out", "a.csv")
    assert done.returncode == 0 and said in done.stdout


def test_the_command_writes_dated_alarms_and_a_figure_and_names_stay_text(cli, tmp_path):
    (tmp_path / "net.csv").write_text("source,target\n=1+1,$x^$\n$x^$,C\n")
    nodes = ["=1+1", "$x^$", "C"]
    table = pd.DataFrame(flows()[:, :9], TIMES.rename("time"), [f"{a}>{b}" for a in nodes for b in nodes])
    table.loc[TIMES[250], "=1+1>$x^$"] += 90
    table.to_csv("flows.csv")
    options = "--topology net.csv --unit Mbit/s --set detector.min_size=50 --out out/alarms.csv --incidents found.csv"
    done = cli("detect", "flows.csv", *options.split())
    assert "found 1 incident in" in done.stdout
    incidents = pd.read_csv("found.csv", parse_dates=["start", "end"])
    assert " ".join(incidents) == "id start end start_bin end_bin open kind target peak_mbps mean_mbps series full"
    assert incidents.iloc[0, :8].tolist() == [1, TIMES[250], TIMES[250], 250, 250, False, "flood", "'=1+1>$x^$"]
    assert done.returncode == 0 and "alarmed in 1 of 400 bins" in done.stdout and "90% of the time" in done.stdout
    alarms = pd.read_csv("out/alarms.csv", parse_dates=["time"])
    assert list(alarms) == ["bin", "time", "score", "flow", "size_mbps"]
    assert alarms[["bin", "time", "flow"]].to_numpy().tolist() == [[250, TIMES[250], "'=1+1>$x^$"]]
    assert (tmp_path / "out" / "alarms.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("flows.npy", "--topology"),
        ("--topology abilene", "no traffic"),
        ("flows.npy --topology abilene --out flows.npy", "one of the input files"),
        ("flows.npy --topology abilene --out a.png", "the figure"),
        ("flows.npy --topology abilene --out .", "is a folder"),
        ("flows.npy --topology abilene --detector flowmatch", 'Did you mean "flow-match"'),
        ("flows.npy --topology abilene --set detector.components=3", "does not apply to flow-guard"),
        ("flows.npy --topology abilene --set attack.volume=0.1", "is for simulations"),
        ("flows.npy --topology abilene --set retraining.window=1h", "too short"),
        ("flows.npy --topology abilene --set detector.name=[pca,antidote]", "one value"),
        ("flows.npy --topology abilene --per-day 0", "above zero"),
        ("flows.npy --topology abilene --incidents flows.npy", "one of the input files"),
        ("flows.npy --topology abilene --incidents a.csv --out a.csv", "a file of its own"),
        ("flows.npy --topology abilene --state flows.npy", "needs a folder"),
        ("zeros.npy --topology abilene", "no traffic"),
    ],
)
def test_bad_input_gets_one_message(cli, tmp_path, words, said):
    np.save("flows.npy", flows(50))
    np.save("zeros.npy", np.zeros((50, 144)))
    done = cli("detect", *words.split(), "--unit", "Mbit/s", "--bin", "1h")
    assert done.returncode == 2 and said in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flows.npy", "zeros.npy"]


def test_alarms_after_a_change_of_clock_show_the_local_time():
    local = pd.date_range("2024-03-25", periods=400, freq="1h", tz="Europe/Berlin").tz_localize(None)
    table = pd.DataFrame(spiked(), columns=ROUTING.flows).assign(time=local)
    alarms = netanom.detect(table, **HOURLY, overrides=SIZED | {"traffic.timezone": "Europe/Berlin"}).alarms
    assert alarms["time"].dt.tz_localize(None).tolist() == local[list(SPIKES)].tolist()


def test_an_unrelated_picture_is_not_replaced_and_our_own_is(tmp_path):
    (tmp_path / "week.png").write_bytes(b"holiday")
    for _ in range(2):
        found = netanom.detect(flows(50), **HOURLY, out=tmp_path / "week.csv")
        assert [path.name for path in found.written] == ["week.csv", "week-2.png"]
    assert (tmp_path / "week.png").read_bytes() == b"holiday"


def test_a_network_with_too_many_flows_is_refused():
    with pytest.raises(InputError, match="1,440,000 flows"):
        netanom.detect(flows(50), nx.star_graph(1199), unit="Mbit/s", bin="1h")


def test_what_could_pass_unnoticed_is_the_room_under_the_threshold():
    values = np.tile(flows(24), (14, 1))
    values[30] *= 1.2
    found, loads = netanom.detect(values, **HOURLY, detector=Level()), values @ ROUTING.matrix.T
    assert len(found.unnoticed) >= 4
    for flow, rate in found.unnoticed.items():
        crossed = ROUTING.directions([ROUTING.flow_index[flow]])[0] > 0
        assert rate == pytest.approx((loads.max() - loads[-24:, crossed].max(axis=1)).mean(), rel=0.01)


def test_the_floor_of_an_online_detector_is_tried_on_the_model_of_each_bin():
    class Step:
        online, threshold_ = True, 70.0

        def fit(self, loads, routing):
            self.last_ = loads[-1]

        def score(self, loads):
            steps, self.last_ = np.diff(loads, axis=0, prepend=[self.last_]), loads[-1]
            return steps.max(axis=1)

    rising = 20 + np.arange(300)[:, None] % 2 * np.full(54, 30.0)
    # In every other bin the load falls by 30, and there a spike must make up for that too.
    assert netanom.detect(rising, **HOURLY, detector=Step()).floor_mbps == pytest.approx(100, rel=0.01)


@settings(max_examples=10)
@given(
    detector=st.sampled_from(["pca", "flow-match", "flow-guard", "ewma", "link-limit"]),
    retraining=st.fixed_dictionaries(
        {
            "every": st.sampled_from(["1d", "7d"]),
            "committee": st.sampled_from([1, 3]),
            "reject_flagged": st.just(False),
        },
        optional={"window": st.sampled_from(["6d", "21d"])},
    ),
    seed=st.integers(0, 9),
)
def test_run_and_detect_give_the_same_scores(detector, retraining, seed):
    values = flows(3 * WEEK) * np.random.default_rng(seed).lognormal(0, 0.2, (3 * WEEK, 144))
    keys = {f"retraining.{key}": value for key, value in retraining.items()}
    sized = {"min_size": 40} if detector == "flow-guard" else {}
    scenario = {
        "traffic": {"files": [values], "unit": "Mbit/s", "bin": "1h"},
        "attack": {"volume": 0, "flows": 1},
        "detector": {"name": detector, **sized},
        "retraining": retraining,
    }
    simulated = netanom.run(scenario, jobs=1)["example"]
    keys |= {f"detector.{key}": value for key, value in sized.items()}
    found = netanom.detect(values, **HOURLY, detector=detector, overrides=keys).scores[-WEEK:]
    np.testing.assert_allclose(found[["score", "threshold"]], simulated[["score", "score_threshold"]], 1e-4, 1e-4)


class Noisy(Level):
    def score(self, loads):
        return np.diff(loads, axis=0, prepend=loads[:1]).max(axis=1) + 1e-6 * np.random.default_rng().random(len(loads))


class NoThreshold(Level):
    def fit(self, loads, routing):
        self.threshold_ = np.nan


class Exits(Level):
    def fit(self, loads, routing):
        raise SystemExit(0)


@pytest.mark.parametrize(("broken", "said"), [(Noisy, "memory"), (NoThreshold, "threshold_"), (Exits, "sys.exit")])
def test_a_broken_detector_is_refused(broken, said):
    with pytest.raises(InputError, match=said):
        netanom.detect(flows(), **HOURLY, detector=broken())


def test_an_identify_that_names_no_flow_is_refused():
    class Confused(Level):
        def identify(self, loads):
            return np.full(len(loads), 999), np.zeros(len(loads))

    with pytest.raises(InputError, match=r"Confused\.identify"):
        netanom.detect(spiked(2000) * np.linspace(1, 2, 400)[:, None], **HOURLY, detector=Confused())


@pytest.mark.parametrize("detector", ["pca", "flow-match"])
def test_spikes_added_to_a_real_week_are_caught_named_and_sized(data, detector):
    values = np.concatenate([np.load(data / "abilene" / f"week{week}.npy") for week in (19, 20)]).astype(float)
    rng = np.random.default_rng(0)
    bins, targets = 2016 + rng.permutation(2016)[:200], rng.integers(0, 144, 200)
    values[bins, targets] += 8e7
    alarms = netanom.detect(values, "abilene", unit="100B/bin", bin="5min", detector=detector).alarms
    caught = alarms.merge(pd.DataFrame({"bin": bins, "target": np.array(ROUTING.flows)[targets]}))
    assert len(caught) >= 180
    assert (caught["flow"] == caught["target"]).mean() >= 0.95
    assert (caught["size_mbps"] / 213.33 - 1).abs().median() < 0.1
