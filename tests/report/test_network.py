import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import netanom
from netanom.report.contents import comparison, digest, figures
from netanom.report.differences import differences
from netanom.report.drawing.layout import draw
from netanom.report.glossary import column_line
from netanom.report.style import house_style
from netanom.report.words import mbps, percent

SMALL = {"attack.flows": 6, "anomaly.size": 213.33, "traffic.bin": "30min"}


def run(**overrides):
    return netanom.run({}, SMALL | {key.replace("__", "."): value for key, value in overrides.items()}, jobs=1)


def said(result):
    return " ".join(netanom.findings(result))


def chart(result, name):
    return next(each for each in figures(result) if each.name == name)


def drawn(chart):
    with house_style():
        return draw(chart)[0].figure


def legends(figure):
    return [text.get_text().replace("\n", " ") for legend in figure.legends for text in legend.get_texts()]


@pytest.fixture(scope="module")
def sweep():
    return run(
        attack__scheme=["add-more-if-bigger", "burst"],
        attack__volume=[0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5],
        detector__name=["pca", "link-jump"],
        anomaly__size=[40, 213.33],
        anomaly__normal_below=100,
    )


class Blind:
    threshold_ = 1.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        return np.zeros(len(loads))


def test_a_detector_that_fails_without_an_attack_is_named_first():
    result = run(detector__name=["link-jump", Blind()])
    failures = [sentence for sentence in netanom.findings(result) if "fails without" in sentence]
    assert failures == ["Blind fails without any chaff: it misses 100% of DoS attacks of 213.3 Mbit/s."]
    assert netanom.findings(result)[0] == failures[0]
    assert digest(result)["scheme"].tolist() == ["none", "add-more-if-bigger"] * 2


def test_sentence_table_and_roc_name_the_same_attack_and_give_the_same_rate(sweep):
    sentence, rows = netanom.findings(sweep)[0], sweep.summary.query("detector == 'pca' and size_mbps > 200")
    assert sentence.startswith("Without chaff, pca misses") and "of 213.3 Mbit/s" in sentence
    chaff = r"([\d.]+)% chaff \(([\d.]+) Mbit/s\) from ([\w-]+)"
    (worst,) = re.findall(rf"{chaff}, it misses ([\d.]+)%", sentence)
    below, above = [(*rest, fnr) for fnr, *rest in re.findall(rf"([\d.]+)% under {chaff}", sentence)]
    assert float(below[3]) < 50 <= float(above[3]) and float(worst[3]) == round(100 * rows["fnr"].max(), 1)
    short, labels = digest(sweep).query("detector == 'pca'"), legends(drawn(chart(sweep, "roc")))
    for volume, sent, scheme, fnr in (worst, below, above):
        tried = rows[np.isclose(rows["volume"], float(volume) / 100)]
        row, (shown,) = tried.loc[tried["fnr"].idxmax()], short[short["volume"] == tried["volume"].max()].itertuples()
        assert scheme == row["scheme"] == shown.worst_scheme
        assert float(fnr) == round(100 * row["fnr"], 1) == round(100 * shown.fnr, 1)
        assert float(sent) == round(row["chaff_mbps"], 1) == round(shown.chaff_mbps, 1)
        assert any(label.startswith(f"{volume}% chaff ({sent} Mbit/s), {scheme}: FNR {fnr}%") for label in labels)


def test_every_sentence_on_missed_attacks_names_their_size(sweep):
    for result in (sweep, run(attack__growth=1.5, attack__weeks=2), run(attack__weeks=2, anomaly__shape="ramp")):
        sentences = [sentence for sentence in netanom.findings(result) if "misses" in sentence]
        assert sentences and all("213.3 Mbit/s" in sentence for sentence in sentences)
    assert "that climb to 213.3 Mbit/s in 1h" in sentences[0] and "as a mean over 2 weeks" in said(result)


def test_a_detector_that_holds_at_one_size_is_said_to_fail_at_another(sweep):
    lost = sweep.evasion.query("detector == 'link-jump' and outcome != 'holds'").groupby("size").size().to_dict()
    assert lost == {40: 6}
    assert "of 213.3 Mbit/s on none of 6 targets. For a DoS of 40 Mbit/s, it misses half on 6 of the targets." in said(
        sweep
    )


def test_the_smallest_dos_caught_comes_with_the_rates_that_show_it(sweep):
    rows = sweep.summary.query("detector == 'link-jump'").groupby("size_mbps")
    small, large = map(percent, rows["baseline_fnr"].mean())
    assert f"without chaff, 213.3 Mbit/s (it misses {small} at 40 Mbit/s and {large} at 213.3 Mbit/s)" in said(sweep)
    worst = sweep.summary.query("detector == 'pca' and size_mbps > 200")["fnr"].max()
    assert f"under the worst attack at each size, none (it misses {percent(worst)} at 213.3 Mbit/s)" in said(sweep)


def test_an_outlier_takes_one_shade_of_the_matrix(sweep):
    rows = sweep.evasion.query("detector == 'pca' and size > 200")
    rows = rows.assign(outcome="evaded", volume_tried=[0.01, 0.02, 0.03, 0.05, 0.1, 500])
    image = netanom.plot_cost_matrix(sweep, Figure().subplots(), rows=rows).images[0]
    shades = image.to_rgba(np.sort(image.get_array().compressed()))
    assert np.abs(np.diff(shades, axis=0)).max(axis=1).min() > 0.1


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
    for each in charts:
        ax = Figure().subplots()
        each.panels[-1].draw(ax)
        assert ax.get_xlabel()
    assert "nan" not in " ".join(netanom.findings(result)).split()


def test_findings_say_what_traffic_they_rest_on():
    assert "6 targets and 2 repeats, with synthetic traffic on abilene." in said(run(repeats=2))
    traffic = {"files": netanom.generate(weeks=2, bin="1h"), "unit": "Mbit/s"}
    assert "6 targets, with measured traffic on abilene." in said(run(traffic=traffic, traffic__bin=None))


def test_a_cost_is_no_more_exact_than_the_volumes_tried():
    result = run(attack__volume=[0.01, 0.5])
    assert (result.summary["fnr"] > 0.5).tolist() == [False, True]
    assert "Hiding half of the attacks takes between 1% and 50% chaff" in said(result)


def test_a_long_dos_is_shown_beside_the_stretches_that_alarm_anyway():
    result, clean = run(anomaly__duration="1h"), run(anomaly__duration="1h", attack__volume=0).summary
    stretches = clean["stretch_alarm_rate"][0]
    assert digest(result)["stretch_alarm_rate"].tolist() == [stretches, result.summary["stretch_alarm_rate"][0]]
    assert stretches > clean["alarm_rate"][0] and f"{percent(stretches)} of all stretches that long" in said(result)


def test_boiling_frog_names_the_worst_scheme_and_draws_every_one():
    schemes = ["constant", "half-normal", "burst", "add-if-bigger"]
    result = run(attack__growth=[1.05, 1.2], attack__weeks=2, attack__scheme=schemes, attack__flows=2)
    worst = result.summary.query("growth == 1.2").query("week == 2").set_index("scheme")["fnr"].round(9).idxmax()
    assert f"With growth 1.2 and the worst scheme, {worst}," in said(result)
    titles = [panel.title for panel in chart(result, "fnr-over-weeks").panels[::2]]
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
        "Over all its settings, Timid sends only 25% of the chaff that its volumes allow."
    ]


def test_a_few_settings_share_their_axes():
    figure = drawn(chart(run(detector__components=[2, 4, 8]), "fnr-against-volume"))
    assert legends(figure) == [f"components {k}" for k in (2, 4, 8)]
    assert len(figure.axes) == 2


def test_with_one_flow_the_intervals_are_over_repeats():
    result = run(attack__flows=1, attack__volume=0.05, repeats=4)
    curve, fnr = chart(result, "fnr-against-volume"), result.flows["fnr"]
    expected = np.clip(stats.t.interval(0.95, 3, fnr.mean(), stats.sem(fnr)), 0, 1)
    np.testing.assert_allclose(drawn(curve).axes[0].collections[0].get_segments()[1][:, 1], expected)
    assert "over repeats" in curve.caption
    assert "intervals" not in chart(run(attack__flows=1), "fnr-against-volume").caption


def test_a_link_that_stays_down_is_compared_with_the_weeks_before():
    result = run(network__events={"at": "16d", "down": ["CHINng", "IPLSng"]}, attack__weeks=4, attack__volume=0)
    before, during = (percent(share) for share in result.summary["alarm_rate"][:2])
    assert "fails in week 3, 16d into the traffic, and stays down." in said(result)
    assert re.search(rf"in test week 2, with all links up [^,]*, pca [^,]*, at an alarm rate of {before}", said(result))
    assert re.search(
        rf"In test week 3, with the link down in the test, [^,]*, at an alarm rate of {during}", said(result)
    )
    assert "As a mean over test weeks 4 and 5, with the link down in training and in the test" in said(result)
    alarms = drawn(chart(result, "fnr-over-weeks")).axes[1]
    assert percent(dict(alarms.get_lines()[0].get_xydata())[3]) == during
    assert alarms.patches[0].get_x() == 2.5
    assert percent(digest(result).query("test_week == 3")["alarm_rate"].item()) == during


def test_a_baseline_that_failed_is_said_so():
    class NeedsChaff(Blind):
        def fit(self, loads, routing):
            assert loads.mean() > 400

    with pytest.raises(netanom.RunFailed) as failed:
        run(detector__name=NeedsChaff, attack__volume=30, attack__flows=1)
    assert netanom.findings(failed.value.result)[0].startswith("Without chaff, every cell of NeedsChaff failed.")


def test_swept_values_keep_their_digits(cli):
    done = cli("run", "classroom", "--no-report", "--set", "detector.confidence=[0.9991, 0.9994]")
    assert all(value in done.stdout.partition("\n\n")[2] for value in ("0.9991", "0.9994"))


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


def test_a_comparison_says_what_differs_and_keeps_each_worst_case(sweep):
    other = run(detector__components=8, attack__volume=[0.05, 0.1], anomaly__size=[213.33, 500])
    runs = {"a": sweep, "b": other}
    assert "detector.components is 4 in a; 8 in b." in differences(runs)
    assert not [sentence for sentence in differences(runs) if sentence.startswith(("seed", "attack.flows"))]
    assert differences({"a": other, "b": other}) == ["Their scenarios and input files are the same."]

    sentences, table, (volume, roc) = comparison(runs)
    worst = [result.summary.query("size_mbps == 213.33")["fnr"].max() for result in runs.values()]
    assert table.groupby("run")["fnr"].max().tolist() == pytest.approx(worst)
    for sentence, fnr in zip(sentences, worst, strict=True):
        assert f"it misses {percent(fnr)} of DoS attacks of 213.3 Mbit/s" in sentence
    tops = [line.get_ydata().max() for line in drawn(volume).axes[0].get_lines()]
    assert len(tops) == 3 and sorted(tops)[1:] == pytest.approx(sorted(worst))
    assert all(f"FNR {percent(fnr)}" in " ".join(legends(drawn(roc))) for fnr in worst)


def test_a_creep_is_told_and_drawn_in_geometric_means():
    result = run(
        anomaly__shape=["spike", "creep"], anomaly__size=5000, attack__quiet=[False, True], evaluation__alarm_rate=0.05
    )
    creep = result.flows.query("shape == 'creep'")
    quiet, loud = (creep.loc[creep["quiet"] == flag, "unnoticed_mbps"] for flag in (True, False))
    clean, target = stats.gmean(creep["baseline_unnoticed_mbps"]), creep.loc[loud.idxmax(), "flow"]
    assert f"Without chaff, pca lets {mbps(clean)} pass unnoticed in creeping floods of at most 5,000" in said(result)
    assert f"from add-more-if-bigger, it lets {mbps(stats.gmean(loud))} pass" in said(result)
    assert f"On the worst target, {target}, that attack gets {mbps(loud.max())} through." in said(result)
    assert "sends only" not in said(result) and "set to flag 5%" in said(result)

    expected = [clean, stats.gmean(loud), stats.gmean(quiet)]
    assert digest(result).query("shape == 'creep'")["unnoticed_mbps"].tolist() == pytest.approx(expected)
    figure = drawn(chart(result, "unnoticed-against-volume"))
    assert legends(figure) == ["add-more-if-bigger", "quiet add-more-if-bigger"]
    logs = np.log(quiet)
    bar = figure.axes[0].collections[1].get_segments()[1][:, 1]
    np.testing.assert_allclose(bar, np.exp(stats.t.interval(0.95, 5, logs.mean(), stats.sem(logs))))
    unexplained = [name for name in result.summary if "scenario key" in column_line("summary", name)]
    assert not unexplained


def test_chaff_that_full_links_cut_is_not_said_to_be_carried():
    result = run(attack__volume=30, attack__flows=2)
    assert f"The largest cut is {percent(result.summary['chaff_cut'].item())}" in said(result)
    assert "none of it is dropped" not in said(result) and "sends only" not in said(result)
    assert "none of it is dropped" in said(run(attack__volume=30, attack__flows=2, network__capacity="ignore"))


def test_the_worst_attack_is_sought_over_a_schemes_settings_too():
    result = run(attack__scheme=["random", "constant"], attack__duty=[0.9, 0.1], attack__volume=0.05)
    assert result.summary.loc[result.summary["fnr"].idxmax(), "duty"] == 0.1
    assert said(result).count("Without chaff") == 1
    assert f"from random (duty 0.1), it misses {percent(result.summary['fnr'].max())}" in said(result)


def test_wide_intervals_leave_the_points_of_a_creep_in_view():
    result = run(anomaly__shape="creep", anomaly__size=5000, attack__flows=2, attack__volume=[0.05, 0.3])
    spread = np.where(result.flows["flow"] == result.flows["flow"][0], 20.0, 4000.0)
    ax = netanom.plot_volume(result.flows.assign(unnoticed_mbps=spread), ax=Figure().subplots())
    (low, high), points = ax.get_ylim(), ax.get_lines()[0].get_ydata()
    assert points.min() / 4 < low < points.min() and points.max() < high < 4 * points.max()
    assert np.max(ax.collections[0].get_segments()) == pytest.approx(5000)


def test_the_dot_of_a_long_dos_lies_on_its_curve():
    result = run(anomaly__shape="ramp", traffic__bin="5min", attack__flows=1, evaluation__alarm_rate=0.1)
    roc = chart(result, "roc")
    _, *lines = drawn(roc).axes[0].get_lines()
    for curve, dot in zip(lines[::2], lines[1::2], strict=True):
        ((x, y),) = dot.get_xydata()
        below, above = np.interp([x - 0.02, x + 0.02], *curve.get_data(), left=0)
        assert below - 1e-9 <= y <= above + 1e-9
    assert x == result.summary["stretch_fpr"].item() > result.summary["fpr"].item() and "Dots" in roc.caption

    early = result.summary.drop(columns=["stretch_fpr", "baseline_stretch_fpr"])
    roc = chart(netanom.Result(result.tables | {"summary": early}, result.record), "roc")
    assert np.isnan(drawn(roc).axes[0].get_lines()[-1].get_xdata()).all() and "Dots" not in roc.caption


@pytest.mark.parametrize(
    ("at", "keys", "when", "state"),
    [
        ("1d", {}, "clean week 1 of 3", "all links up in training and in the test"),
        ("10d", {"retraining__window": "21d"}, "clean week 2 of 3", "the link down in training"),
        ("22d", {}, "week 1, the last before the test", "the link down in training"),
        ("29d", {}, "the test week", "the link down in the test"),
        ("29d", {"retraining__every": "1d"}, "the test week", "the link down in training and in the test"),
        ("15d", {"attack__growth": 1.1, "attack__weeks": 1}, "week 0", "the link down in training"),
    ],
)
def test_a_failure_is_dated_past_clean_weeks_and_found_in_the_training_window(at, keys, when, state):
    event = {"at": at, "down": ["CHINng", "IPLSng"], "duration": "2d"}
    text = said(run(network__events=event, attack__clean_weeks=3, attack__flows=1, **keys))
    assert f"fails in {when}, {at} into the traffic, and is back after 2d." in text
    assert re.search(f"with {state}[.,]", text)


def test_a_failure_reaches_each_setting_by_its_own_window_and_clean_weeks():
    class Slow(Blind):
        retraining = {"window": "21d"}  # noqa: RUF012

    event = {"at": "10d", "down": ["CHINng", "IPLSng"], "duration": "1d"}
    text = said(run(network__events=event, attack__clean_weeks=[3, 5], attack__flows=1, detector__name=[Blind, Slow]))
    assert "fails 10d into the traffic" in text
    assert "All rates of Slow (clean_weeks 3), with chaff and without, are measured with the link down in tr" in text


def test_the_load_of_a_group_is_said_to_be_a_sum():
    titles = [chart(run(attack__flows=[name]), "one-flow").panels[-1].title for name in ("all>LOSAng", "CHINng>LOSAng")]
    assert ["summed" in title for title in titles] == [True, False]


def test_a_guarantee_is_given_for_the_worst_target_too():
    committee = {"retraining__window": "21d", "retraining__committee": 3, "attack__clean_weeks": 2}
    result = run(anomaly__shape="creep", attack__flows=2, **committee)
    mean, worst = result.summary["guaranteed_mbps"].item(), result.flows.loc[result.flows["unnoticed_mbps"].idxmax()]
    own = f"{mbps(worst['guaranteed_mbps'])} on {worst['flow']}"
    assert f"is {mbps(mean)} as a geometric mean over targets, and {own}." in said(result)


def test_chaff_in_the_test_week_is_named_and_a_comparison_counts_every_setting():
    result = run(attack__during_test=True, attack__volume=[0.1, 0.3], detector__components=[2, 4], attack__flows=2)
    assert "The chaff goes on in the test week" in said(result)
    assert all("chaff goes on" in each.caption for each in figures(result))
    sentence = comparison({"a": result, "b": result})[0][0]
    assert "of its 4 settings" in sentence and "while the chaff goes on" in sentence
