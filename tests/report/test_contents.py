from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import netanom
from netanom.report.contents import digest, figures
from netanom.report.network.series import percent

SMALL = {"attack.flows": 6, "anomaly.size": 213.33}


def run(**overrides):
    return netanom.run({}, SMALL | {key.replace("__", "."): value for key, value in overrides.items()}, jobs=1)


class Blind:
    threshold_ = 1.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        return np.zeros(len(loads))


def test_a_detector_that_fails_without_an_attack_is_named_first():
    result = run(detector__name=["link-jump", Blind()])
    failures = [sentence for sentence in netanom.findings(result) if "fails without" in sentence]
    assert failures == ["Blind fails without any attack: it misses 100% of DoS attacks."]
    assert netanom.findings(result)[0] == failures[0]
    assert digest(result)["scheme"].tolist() == ["none", "add-more-if-bigger"] * 2


def test_findings_carry_the_numbers_of_the_tables():
    result = run(attack__volume=[0.1, 0.3], attack__scheme=["constant", "burst"])
    worst = result.summary.iloc[-1]
    assert f"30% chaff from burst, it misses {100 * worst['fnr']:.0f}%" in " ".join(netanom.findings(result))


def test_plots_draw_the_means_and_intervals_of_the_tables():
    result, ax = run(attack__volume=[0.1, 0.3]), Figure().subplots()
    assert netanom.plot_volume(result, ax=ax) is ax
    (line,), (bars,) = ax.get_lines(), ax.collections
    np.testing.assert_allclose(
        line.get_xydata().T, [[0, 0.1, 0.3], [result.summary["baseline_fnr"][0], *result.summary["fnr"]]]
    )
    fnr = result.flows.query("volume == 0.1")["fnr"]
    expected = np.clip(stats.t.interval(0.95, 5, fnr.mean(), stats.sem(fnr)), 0, 1)
    np.testing.assert_allclose(bars.get_segments()[1][:, 1], expected)


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ({"attack__volume": 0}, {"roc", "one-flow"}),
        ({"attack__growth": [1, 1.1], "attack__weeks": 2}, {"fnr-over-weeks", "chaff-rejected", "roc", "one-flow"}),
        (
            {"attack__weeks": 3, "anomaly__shape": "ramp", "detector__components": [3, 4], "repeats": 2},
            {"roc", "fnr-over-weeks", "chaff-rejected", "fnr-against-volume", "one-flow"},
        ),
        (
            {
                "attack__scheme": ["burst", "random"],
                "attack__volume": [0, 0.2],
                "detector__name": ["pca", "link-jump"],
                "detector__components": [2, 4],
                "anomaly__size": [200, 400],
            },
            {"schemes", "roc", "fnr-against-volume", "fnr-against-size", "weak-flows", "one-flow"},
        ),
    ],
)
def test_the_figures_follow_the_sweep_and_their_axes_are_labelled(overrides, names):
    result = run(**overrides)
    charts = list(figures(result))
    assert {chart.name for chart in charts} == names
    assert all(ax.get_xlabel() for chart in charts if chart.name != "weak-flows" for ax in chart.figure.axes)
    assert "nan" not in " ".join(netanom.findings(result)).split()


def said(result):
    return " ".join(netanom.findings(result))


def chart(result, name):
    return next(each for each in figures(result) if each.name == name)


def test_findings_say_what_traffic_they_rest_on():
    assert "6 target flows and 2 repeats, with synthetic traffic on abilene." in said(run(repeats=2))
    traffic = {"files": netanom.generate(weeks=2, bin="1h"), "unit": "Mbit/s"}
    assert "6 target flows, with measured traffic on abilene." in said(run(traffic=traffic))


def test_a_cost_is_no_more_exact_than_the_volumes_tried():
    result = run(attack__volume=[0.01, 0.5])
    assert (result.summary["fnr"] > 0.5).tolist() == [False, True]
    assert "Hiding half of the attacks takes between 1% and 50% chaff" in said(result)


def test_the_floor_is_told_without_chaff_too():
    result = run(anomaly__size=[20, 300], anomaly__normal_below=100, attack__volume=0.5)
    assert "is between 20 and 300 Mbit/s without chaff, and over 300 Mbit/s under the worst attack" in said(result)


def test_a_long_dos_is_shown_beside_the_stretches_that_alarm_anyway():
    result, clean = run(anomaly__duration="1h"), run(anomaly__duration="1h", attack__volume=0).summary
    stretches = clean["stretch_alarm_rate"][0]
    assert digest(result)["stretch_alarm_rate"].tolist() == [stretches, result.summary["stretch_alarm_rate"][0]]
    assert stretches > 2 * clean["alarm_rate"][0] and f"{stretches:.0%} of stretches that long" in said(result)


def test_boiling_frog_names_the_worst_scheme_and_draws_every_one():
    schemes = ["constant", "half-normal", "burst", "add-if-bigger"]
    result = run(attack__growth=[1.05, 1.2], attack__weeks=2, attack__scheme=schemes, attack__flows=2)
    worst = result.summary.query("growth == 1.2").sort_values(["week", "fnr"])["scheme"].iloc[-1]
    assert f"With growth 1.2 and the worst scheme, {worst}," in said(result)
    titles = [ax.get_title("left") for ax in chart(result, "fnr-over-weeks").figure.axes[::2]]
    assert titles == [f"pca, {scheme}" for scheme in schemes]


def test_a_short_table_that_leaves_schemes_out_says_so():
    schemes = ["constant", "half-normal", "burst", "add-if-bigger"]
    result = run(attack__volume=np.arange(1, 9) / 50, attack__scheme=schemes, attack__flows=2)
    worst = result.summary.loc[result.summary.groupby("volume")["fnr"].idxmax()]
    assert digest(result)["worst_scheme"].tolist() == ["none", *worst["scheme"]]


def test_a_scheme_that_leaves_its_budget_unspent_is_named():
    class Timid:
        knows = "nothing"

        def chaff(self, view, budget, rng):
            return np.full(view.bins, budget / 4)

    sentences = netanom.findings(run(attack__scheme=[Timid, "constant"]))
    assert [text for text in sentences if "sends" in text] == [
        "Timid sends only 25% of the chaff that its volumes allow."
    ]


def test_a_few_settings_share_their_axes():
    figure = chart(run(detector__components=[2, 4, 8]), "fnr-against-volume").figure
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [f"components {k}" for k in (2, 4, 8)]
    assert len(figure.axes) == 2


def test_with_one_flow_the_intervals_are_over_repeats():
    result = run(attack__flows=1, attack__volume=0.05, repeats=4)
    drawn, fnr = chart(result, "fnr-against-volume"), result.flows["fnr"]
    expected = np.clip(stats.t.interval(0.95, 3, fnr.mean(), stats.sem(fnr)), 0, 1)
    np.testing.assert_allclose(drawn.figure.axes[0].collections[0].get_segments()[1][:, 1], expected)
    assert "over repeats" in drawn.caption
    assert "intervals" not in chart(run(attack__flows=1), "fnr-against-volume").caption


def test_a_link_that_stays_down_is_compared_with_the_weeks_before():
    result = run(network__events={"at": "16d", "down": ["CHINng", "IPLSng"]}, attack__weeks=4, attack__volume=0)
    before, during = (percent(share) for share in result.summary["alarm_rate"][:2])
    assert f"fails in week 3: pca flags {during} of that week's bins ({before} with all links up)" in said(result)


def test_a_baseline_that_failed_is_said_so():
    class NeedsChaff(Blind):
        def fit(self, loads, routing):
            assert loads.mean() > 400

    with pytest.raises(netanom.RunFailed) as failed:
        run(detector__name=NeedsChaff, attack__volume=30, attack__flows=1)
    assert netanom.findings(failed.value.result)[0].startswith("Without chaff, every cell of NeedsChaff failed.")


def test_swept_values_keep_their_digits(cli):
    done = cli("run", "classroom", "--out", "a", "--set", "detector.confidence=[0.9991, 0.9994]")
    assert all(value in done.stdout.partition("\n\n")[2] for value in ("0.9991", "0.9994"))
    assert ">0.9994</td>" in Path("a/report.html").read_text()


def test_plots_refuse_rows_that_they_would_mix_up_or_cannot_draw():
    result, ax = run(attack__volume=[0.1, 0.3], detector__name=["pca", "link-jump"]), Figure().subplots()
    with pytest.raises(netanom.InputError, match="one setting at a time"):
        netanom.plot_cost_matrix(result, ax)
    with pytest.raises(netanom.InputError, match='Did you mean "fnr"'):
        netanom.plot_volume(result, "FNR", ax)
    rows = result.evasion.query("detector == 'pca'")
    assert netanom.plot_cost_matrix(result, ax, rows=rows).images[0].get_array().count() == 6
    (line,) = netanom.plot_volume(result.summary[:1], ax=Figure().subplots()).get_lines()
    assert line.get_ydata().tolist() == result.summary.loc[0, ["baseline_fnr", "fnr"]].tolist()


def test_report_redraws_a_run_and_compares_several(cli):
    for folder, components in (("a", 3), ("b", 5)):
        cli("run", "classroom", "--no-report", "--out", folder, "--set", f"detector.components={components}")
    Path("a/notes.txt").write_text("mine")
    assert cli("report", "a").returncode == 0
    assert Path("a/figures/one-flow.pdf").exists() and Path("a/notes.txt").read_text() == "mine"
    assert cli("report", "a", "b", "--out", "a").returncode == 2
    assert cli("report", "a", "b").returncode == 0
    (page,) = Path("runs").glob("comparison-*/report.html")
    assert "<h1>a and b</h1>" in page.read_text() and (page.parent / "figures/compared-volume.png").exists()
