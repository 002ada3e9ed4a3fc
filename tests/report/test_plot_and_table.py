"""`netanom.plot`, `netanom.table` and the ready-made plots, against the numbers in a run's own tables."""

import numpy as np
import pytest
from scipy import stats

import netanom


def lines(ax):
    return {line.get_label(): line for line in ax.get_lines() if not line.get_label().startswith("_")}


def dotted(ax):
    return [line for line in ax.get_lines() if line.get_linestyle() == ":" and len(line.get_xdata())]


@pytest.fixture(scope="module")
def components(run):
    return run(detector__components=list(range(1, 11)), attack__flows=3)


@pytest.fixture(scope="module")
def frog(run):
    return run(attack__growth=[1.1, 1.3], attack__weeks=3, attack__flows=2)


@pytest.mark.parametrize("key", ["components", "detector.components"])
def test_a_sweep_of_one_key_gives_one_curve_and_its_baseline(components, key, ax):
    assert netanom.plot(components, x=key, y="fnr", ax=ax) is ax
    curve = lines(ax)["with chaff"]
    assert curve.get_xdata().tolist() == list(range(1, 11))
    np.testing.assert_allclose(curve.get_ydata(), components.summary["fnr"])
    (baseline,) = dotted(ax)
    np.testing.assert_allclose(baseline.get_ydata(), components.summary["baseline_fnr"])


def test_the_report_of_such_a_sweep_has_that_curve(components, drawn):
    misses, alarms = drawn(components, "fnr-against-components").axes
    np.testing.assert_allclose(lines(misses)["with chaff"].get_ydata(), components.summary["fnr"])
    np.testing.assert_allclose(lines(alarms)["with chaff"].get_ydata(), components.summary["alarm_rate"])


def test_keys_that_are_not_named_get_lines_of_their_own(sweep, ax):
    netanom.plot(sweep.flows.query("size == 40"), x="volume", by="scheme", ax=ax)
    assert len(lines(ax)) == 3 * 2
    rows = sweep.summary.query("size == 40 and scheme == 'burst' and detector == 'pca'")
    expected = [[0, *rows["volume"]], [rows["baseline_fnr"].iloc[0], *rows["fnr"]]]
    np.testing.assert_allclose(lines(ax)["burst, pca"].get_xydata().T, expected)


@pytest.mark.parametrize(("keys", "count"), [({}, 6), ({"attack__flows": 1, "repeats": 4}, 4)])
def test_bars_are_students_intervals_over_targets_or_else_repeats(run, keys, count, ax):
    result = run(attack__volume=0.05, **keys)
    netanom.plot_volume(result, ax=ax)
    fnr = result.flows["fnr"]
    expected = np.clip(stats.t.interval(0.95, count - 1, fnr.mean(), stats.sem(fnr)), 0, 1)
    np.testing.assert_allclose(ax.collections[0].get_segments()[1][:, 1], expected)


def test_a_creep_is_drawn_in_geometric_means_and_its_points_stay_in_view(run, ax):
    result = run(anomaly__shape="creep", anomaly__size=5000, attack__flows=2)
    netanom.plot_volume(result.flows.assign(unnoticed_mbps=[20.0, 4000.0]), ax=ax)
    points = lines(ax)["with chaff"].get_ydata()
    np.testing.assert_allclose(points, [stats.gmean(result.flows["baseline_unnoticed_mbps"]), np.sqrt(20 * 4000)])
    low, high = ax.get_ylim()
    assert points.min() / 4 < low < points.min() and points.max() < high < 4 * points.max()
    assert np.max(ax.collections[0].get_segments()) == pytest.approx(5000)


def test_boiling_frog_is_taken_at_its_last_week_unless_weeks_are_asked_for(frog, ax):
    last = frog.summary.query("week == 3")
    np.testing.assert_allclose(netanom.table(frog, rows="growth")["fnr"], last["fnr"])
    netanom.plot_weeks(frog, "chaff_rejected", ax)
    expected = frog.summary.query("growth == 1.3")["chaff_rejected"]
    np.testing.assert_allclose(lines(ax)["growth 1.3"].get_ydata(), expected)


def test_a_table_is_a_pivot_of_numbers_in_the_scenarios_order(sweep):
    table = netanom.table(sweep, rows="detector", columns="scheme", values="auc")
    assert list(table.columns) == ["add-more-if-bigger", "burst", "constant"]
    assert table.index.names == ["detector", "volume", "size"] and len(table) == 2 * 4 * 2
    expected = sweep.summary.pivot(index=table.index.names, columns="scheme", values="auc")
    np.testing.assert_allclose(table, expected.loc[table.index, table.columns])


def test_a_table_keeps_settings_to_which_a_key_does_not_apply(run):
    result = run(detector__name=["pca", "link-limit"], detector__components=[2, 4], attack__flows=2)
    table = netanom.table(result, columns="components")
    assert table.index.tolist() == ["pca", "link-limit"] and table.count().sum() == 3
    np.testing.assert_allclose(table.to_numpy()[table.notna()], result.summary["fnr"])


def test_a_table_takes_targets_and_metrics_that_only_the_summary_has(components):
    by_flow = netanom.table(components, rows="flow", columns="components")
    assert by_flow.shape == (3, 10)
    np.testing.assert_allclose(by_flow.mean(), components.summary["fnr"])
    spread = netanom.table(components, rows="components", values="fnr_sd")
    np.testing.assert_allclose(spread["fnr_sd"], components.summary["fnr_sd"])


def test_a_label_run_can_be_plotted_and_tabled(stored, ax):
    result = netanom.load(stored("labels"))
    table = netanom.table(result, columns="defence", values="test_loss")
    np.testing.assert_allclose(table.loc["breast_cancer"], result.summary["test_loss"])
    netanom.plot(result, x="defence", ax=ax)
    np.testing.assert_allclose(ax.get_lines()[0].get_ydata(), result.summary["test_accuracy"])


@pytest.mark.parametrize(
    ("name", "x_label"),
    [
        ("plot_roc", "False positive rate"),
        ("plot_weeks", "Training week"),
        ("plot_volume", "Volume of chaff"),
        ("plot_size", "DoS size (Mbit/s)"),
        ("plot_schemes", "Scheme"),
        ("plot_chaff", "Day of the training week"),
        ("plot_scores", "Day of the test week"),
    ],
)
def test_the_ready_made_plots_draw_any_network_run(stored, frog, name, x_label, ax):
    for result in (netanom.load(stored("network")), frog):
        ax.clear()
        assert getattr(netanom, name)(result, ax=ax).get_xlabel() == x_label
        assert any(len(line.get_xdata()) for line in lines(ax).values())


def test_roc_curves_are_those_of_the_rows_that_are_passed(sweep, ax):
    rows = sweep.roc.query("scheme == 'burst' and detector == 'pca' and size == 40")
    netanom.plot_roc(rows, ax)
    np.testing.assert_allclose(lines(ax)["10% chaff"].get_ydata(), rows.query("volume == 0.1")["tpr"])
    (baseline,) = dotted(ax)
    np.testing.assert_allclose(baseline.get_ydata(), rows.query("volume == 0.1")["baseline_tpr"])


def test_an_outlier_leaves_the_other_shades_of_the_matrix_apart(sweep, ax):
    rows = sweep.evasion.query("detector == 'pca' and size > 200")
    rows = rows.assign(outcome="evaded", volume=[0.01, 0.03, 0.1, 0.3, 1, 50])
    image = netanom.plot_cost_matrix(sweep, ax, rows=rows).images[0]
    shades = image.to_rgba(np.sort(image.get_array().compressed()))
    assert len(shades) == 6 and np.abs(np.diff(shades, axis=0)).max(axis=1).min() > 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: netanom.plot(result, x="volme"), 'Did you mean "volume"'),
        (lambda result: netanom.plot(result, x="components"), "not a key that this result sweeps"),
        (lambda result: netanom.plot_volume(result, "FNR"), 'Did you mean "fnr"'),
        (lambda result: netanom.plot(result, x="flow", y="fnr_sd"), 'gives "fnr_sd" for each flow'),
        (lambda result: netanom.table(result, values="scheme"), 'no metric "scheme"'),
        (lambda result: netanom.table(result, rows="scheme", columns="scheme"), "both"),
        (lambda result: netanom.table(result.flows[:0]), "nothing to show"),
        (lambda result: netanom.table(result.flows[["fnr"]]), "whole rows"),
        (lambda result: netanom.plot("a folder", x="volume"), "result must be"),
        (lambda result: netanom.plot(result, x="volume", ax="left"), "ax must be"),
        (lambda result: netanom.plot_roc(result.flows), "`roc` table"),
        (lambda result: netanom.plot_cost_matrix(result), "one setting at a time"),
        (lambda result: netanom.findings(result.summary), "result must be"),
    ],
)
def test_a_wrong_argument_is_named(sweep, call, message):
    with pytest.raises(netanom.InputError, match=message):
        call(sweep)


def test_a_table_is_grouped_by_the_key_of_its_rows(sweep):
    table = netanom.table(sweep, rows="volume", columns="scheme")
    volumes = table.index.get_level_values("volume")
    assert volumes.is_monotonic_increasing and len(volumes) > volumes.nunique()
    assert list(table.columns) == ["add-more-if-bigger", "burst", "constant"]
