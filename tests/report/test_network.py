"""What the report of a network run says and draws."""

import re

import numpy as np
import pytest
from scipy import stats

import netanom
from netanom.report import contents
from netanom.report.comparison import compare
from netanom.report.scenario import differences

FAILURE = {"at": "17d", "down": ["CHINng", "IPLSng"], "duration": "1d"}


def said(result):
    return " ".join(netanom.findings(result))


def legend(figure):
    return [text.get_text().replace("\n", " ") for text in figure.legends[0].get_texts()]


def assert_headline_is_in_table(result):
    summary = contents.summarise(result)
    table = summary.table
    cells = {cell for column in (*table.keys, *table.metrics) for cell in table.cells(column)}
    results = re.findall(r"[<>]?[\d.,]+%|(?<!attacks of )(?<![\d,.])[\d.,]+(?= Mbit/s)", " ".join(summary.headline))
    assert results and set(results) <= cells
    assert len(table.values) <= 20 and len(summary.headline) <= 4


class Blind:
    threshold_ = 1.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        return np.zeros(len(loads))


def test_the_headline_gives_the_most_harmful_attack_and_the_false_alarms(sweep):
    rows = sweep.summary.query("size > 200")
    worst = rows.loc[(rows["fnr"] - rows["baseline_fnr"]).round(12).idxmax()]
    noisiest = rows.loc[rows["alarm_rate"].idxmax()]
    harm, _, alarms, *_, conditions = netanom.findings(sweep)
    assert harm == (
        f"With {worst['volume']:.0%} chaff from {worst['scheme']}, {worst['detector']} misses {worst['fnr']:.1%} of "
        f"DoS attacks of 213 Mbit/s on synthetic traffic, against {worst['baseline_fnr']:.1%} without chaff."
    )
    assert f"50% chaff from constant, pca raises false alarms in {noisiest['alarm_rate']:.1%} of the bins" in alarms
    assert "6 targets, with synthetic traffic on abilene" in conditions and "the largest size" in conditions
    assert_headline_is_in_table(sweep)


def test_a_long_table_keeps_the_worst_scheme_at_each_volume_and_says_so(sweep):
    table = contents.summarise(sweep).table
    worst = sweep.summary.query("size > 200").groupby(["detector", "volume"])["fnr"].max()
    np.testing.assert_allclose(table.values.groupby(["detector", "volume"])["fnr"].max(), worst)
    assert len(table.values) == len(worst) + 1 and "only those that do most harm" in table.caption


def test_a_detector_that_misses_everything_anyway_is_not_the_headline(run):
    result = run(detector__name=[Blind(), "pca"])
    assert ", pca misses" in netanom.findings(result)[0] and "false alarms" not in said(result)


def test_the_dots_of_the_roc_curves_are_the_rates_of_the_summary(run, drawn):
    result = run(attack__volume=[0.05, 0.1])
    dots = [line.get_xydata()[0] for line in drawn(result, "roc").axes[0].get_lines() if line.get_marker() == "o"]
    np.testing.assert_allclose(dots, np.c_[result.summary["fpr"], 1 - result.summary["fnr"]])


def test_the_dot_of_a_long_dos_lies_on_its_curve(run, drawn):
    result = run(anomaly__shape="ramp", traffic__bin="5min", attack__flows=1, evaluation__alarm_rate=0.1)
    _, curve, _, dot, _ = drawn(result, "roc").axes[0].get_lines()
    x, y = dot.get_xydata()[0]
    below, above = np.interp([x - 0.02, x + 0.02], *curve.get_data(), left=0)
    assert below - 1e-9 <= y <= above + 1e-9
    assert x == result.summary["stretch_fpr"].item() > result.summary["fpr"].item()
    assert "that climb to 213 Mbit/s in 1h" in said(result) and "set to flag 10%" in said(result)
    assert "stretch_alarm_rate" in contents.summarise(result).table.metrics


def test_the_map_and_the_table_agree_on_the_weakest_flows(run, drawn):
    result = run(attack__volume=[0.02, 0.1, 0.5], attack__scheme="random", attack__duty=[0.1, 0.5])
    (table,) = [table for table in contents.full_tables(result) if table.name == "evasion"]
    first_rows = table.values.drop_duplicates("flow").head(5)
    assert first_rows["volume"].max() <= result.evasion.groupby("flow")["volume"].min().nsmallest(5).max()
    arrows = [text.get_text() for text in drawn(result, "weak-flows").subfigs[0].legends[0].get_texts()]
    assert [arrow.partition(":")[0] for arrow in arrows] == first_rows["flow"].tolist()


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ({"attack__volume": 0}, {"roc", "one-flow"}),
        (
            {"attack__growth": [1, 1.1], "attack__weeks": 2},
            {"fnr-over-weeks", "chaff-rejected", "roc", "angle", "one-flow"},
        ),
        (
            {"attack__weeks": [1, 2], "retraining__every": ["7d", "never"], "attack__flows": 2},
            {"fnr-against-weeks", "fnr-against-every", "fnr-against-volume", "fnr-over-weeks", "roc", "one-flow"},
        ),
        (
            {"attack__scheme": ["burst", "random"], "attack__volume": [0, 0.2], "anomaly__size": [200, 400]},
            {"schemes", "roc", "fnr-against-volume", "fnr-against-size", "weak-flows", "one-flow"},
        ),
        (
            {"anomaly__shape": ["creep", "spike"], "attack__flows": 2, "detector__name": "link-limit"},
            {"roc", "fnr-against-volume", "unnoticed-against-volume", "targets", "one-target"},
        ),
    ],
)
def test_the_figures_follow_the_sweep_and_the_headline_its_table(run, overrides, names, ax):
    result = run(**overrides)
    charts = list(contents.figures(result))
    assert {chart.name for chart in charts} == names
    for chart in charts:
        ax.clear()
        chart.panels[-1].draw(ax)
        assert ax.get_xlabel()
    assert_headline_is_in_table(result)


def test_many_settings_are_drawn_with_few_lines_and_a_panel_for_each_detector(sweep, drawn):
    assert len(legend(drawn(sweep, "fnr-against-size"))) == 2 * 3 + 1  # The volume is held.
    figure = drawn(sweep, "schemes")
    assert [ax.get_title() for ax in figure.axes[::2]] == ["pca", "link-limit"]
    assert legend(figure) == ["1% chaff", "3% chaff", "10% chaff", "50% chaff", "no chaff"]


def test_the_angle_of_the_chosen_target_is_drawn_beside_its_chaff_and_scores(run, drawn):
    result = run(attack__growth=1.2, attack__weeks=3, attack__flows=["CHINng>LOSAng", "STTLng>NYCMng"])
    weeks = result.flows[result.flows["flow"] == result.example_weeks["flow"].iloc[0]]
    chaff, angle, scores, _ = drawn(result, "angle").axes
    np.testing.assert_allclose(chaff.get_lines()[0].get_xydata(), weeks[["week", "chaff_mbps"]])
    np.testing.assert_allclose(angle.get_lines()[0].get_ydata(), weeks["angle_deg"])
    np.testing.assert_allclose(angle.get_lines()[1].get_ydata(), weeks["baseline_angle_deg"])
    np.testing.assert_allclose(scores.get_lines()[0].get_ydata(), result.example_weeks["score_with_dos"])

    one_week = run(attack__flows=1)
    points = drawn(one_week, "one-flow").axes[3].get_lines()[0].get_ydata()
    np.testing.assert_allclose(points, one_week.summary.loc[0, ["baseline_angle_deg", "angle_deg"]].astype(float))


def test_a_link_failure_opens_the_report_and_is_in_its_figures(run, drawn):
    result = run(network__events=FAILURE, attack__weeks=4, attack__volume=0)
    during = result.summary.query("week == 2")["alarm_rate"].item()
    assert netanom.findings(result)[0] == "The link between CHINng and IPLSng fails in week 3, and is back after 1d."
    assert f"In test week 3, without chaff, pca raises false alarms in {during:.1%}" in said(result)
    alarms = drawn(result, "fnr-over-weeks").axes[1]
    assert dict(alarms.get_lines()[0].get_xydata())[3] == pytest.approx(during)
    assert alarms.patches[0].get_x() == 2.5 and alarms.patches[0].get_width() == 1
    assert "link down" in drawn(result, "one-flow").axes[0].get_legend_handles_labels()[1]
    assert_headline_is_in_table(result)


@pytest.mark.parametrize(
    ("at", "keys", "when"),
    [
        ("1d", {}, "in a clean week before the attack"),
        ("22d", {}, "in week 1"),
        ("15d", {"attack__growth": 1.1, "attack__weeks": 1}, "in week 0"),
    ],
)
def test_a_failure_is_dated_past_the_clean_weeks(run, at, keys, when):
    result = run(network__events={"at": at, "down": FAILURE["down"]}, attack__clean_weeks=3, attack__flows=1, **keys)
    assert f"fails {when}, and stays down." in said(result)


def test_a_creep_is_told_in_geometric_means_with_its_guarantee(run):
    committee = {"retraining__window": "21d", "retraining__committee": 3, "attack__clean_weeks": 2}
    result = run(anomaly__shape="creep", anomaly__size=5000, attack__flows=2, **committee)
    rate = stats.gmean(result.flows["unnoticed_mbps"])
    assert f"lets a creeping flood of {rate:,.0f} Mbit/s pass unnoticed" in netanom.findings(result)[0]
    shown = contents.summarise(result).table.values["guaranteed_mbps"].item()
    assert shown == pytest.approx(result.summary["guaranteed_mbps"].item())


def test_conditions_and_caveats_follow_the_scenario(run):
    traffic = {"files": netanom.generate(weeks=2, bin="1h"), "unit": "Mbit/s"}
    assert "with measured traffic on abilene" in said(run(traffic=traffic, traffic__bin=None, attack__flows=1))
    text = said(run(attack__volume=30, attack__flows=2, attack__during_test=True))
    assert "Full links cut some of the chaff" in text and "goes on in the test week" in text
    text = said(run(attack__volume_of="flow", attack__flows=1))
    assert "mean load of the target itself" in text and "summary.csv" not in text


def test_a_scheme_that_leaves_its_budget_unspent_is_named(run):
    class Timid:
        knows = "nothing"

        def chaff(self, view, budget, rng):
            return np.full(view.bins, budget / 4)

    assert "Less chaff arrives from Timid than" in said(run(attack__scheme=[Timid, "constant"], attack__flows=1))


def test_a_run_whose_baseline_failed_still_has_a_report(run, tmp_path):
    class NeedsChaff(Blind):
        def fit(self, loads, routing):
            assert loads.mean() > 400

    with pytest.raises(netanom.RunFailed) as failed:
        run(detector__name=NeedsChaff, attack__volume=30, attack__flows=1)
    text = said(failed.value.result)
    assert "NeedsChaff misses 100.0%" in text and "without chaff" not in text and "1 of the cells failed" in text
    assert netanom.write_report(failed.value.result, out=tmp_path).exists()


@pytest.mark.parametrize("key", ["random_state", "span", "low"])
def test_a_plug_ins_key_is_not_taken_for_a_column_of_that_name(run, key, ax):
    class Tuned(Blind):
        def __init__(self, random_state=0, span=0, low=0):
            pass

    result = run(detector__name=Tuned, attack__flows=2, **{f"detector__{key}": [7, 42]})
    table = contents.summarise(result).table
    assert table.cells(key) == ["7", "42"] and table.values["fnr_low"].notna().all()
    assert netanom.table(result.flows).index.names == ["detector", key]
    assert netanom.plot_roc(result, ax).get_legend_handles_labels()[1][:2] == [
        f"{key.replace('_', ' ')} {n}" for n in (7, 42)
    ]


def test_a_new_column_needs_no_word_from_the_report(run, tmp_path):
    result = run(attack__volume=0, attack__flows=1)
    summary = result.summary.assign(novelty=1.25, remark="<b>")
    page = netanom.write_report(netanom.Result(result.tables | {"summary": summary}, result.record), out=tmp_path)
    assert "novelty" in page.read_text() and "<td>1.25</td>" in page.read_text()


def test_the_terminal_gives_the_headline_and_the_report_or_else_the_table(cli):
    arguments = ["run", "classroom", "--set", "traffic.bin=1h", "--set", "detector.confidence=[0.9991, 0.9994]"]
    lines = cli(*arguments, "--out", "drawn").stdout.splitlines()
    assert len(lines) <= 4 and lines[-1].replace("\\", "/") == "Report: drawn/report.html"
    assert " ".join(lines).startswith(netanom.findings("drawn")[0])
    table = cli(*arguments, "--no-report").stdout.partition("Detector")[2]
    assert "0.9991" in table and "0.9994" in table


def test_a_comparison_names_the_better_run_and_what_makes_it_unfair(run, sweep):
    other = run(attack__flows=2, detector__components=8, attack__volume=[0.001, 0.002], anomaly__size=[213.33, 500])
    runs = {"a": sweep, "b": other}
    assert "detector.components is 4 in a; 8 in b." in differences(runs)
    assert not [sentence for sentence in differences(runs) if sentence.startswith("seed")]
    assert differences({"a": other, "b": other}) == ["Their scenarios and input files are the same."]

    compared = compare(runs)
    worst = [run.summary.query("size_mbps == 213.33 and detector == 'pca'")["fnr"].max() for run in runs.values()]
    assert compared.table.values["fnr"].tolist() == pytest.approx(worst)
    shown = compared.table.cells("fnr")
    assert compared.headline[0].startswith(
        f"The defence does best in b, with an FNR of {shown[1]}, against {shown[0]} in a."
    )
    assert "The targets differ: 6 targets in a; 2 targets in b." in compared.headline
    assert [chart.name for chart in compared.charts] == ["compared-volume", "compared-roc"]
    assert "does equally well" in compare({"a": other, "b": other}).headline[0]


def test_the_mildest_case_is_sought_among_those_with_the_same_test(run):
    result = run(attack__volume_of=["path", "flow"], detector__components=[2, 4], retraining__trim=[0, 0.2])
    rows = result.summary.query("volume > 0")
    mildest = rows.query("volume_of == 'path'")["fnr"].min()
    assert rows["fnr"].min() < mildest < rows["fnr"].max()

    harm, best, *_ = netanom.findings(result)

    assert "volume of path" in harm and "volume of path" in best
    assert f"{mildest:.1%}" in best


def test_an_easier_test_is_not_called_a_better_detector(run):
    assert "worst case" not in said(run(attack__volume_of=["path", "flow"]))
