"""Values on measured Abilene traffic from an independent scikit-learn loop."""

import numpy as np
import pytest

import netanom
from netanom.detectors.subspace.pca import PCA


def run(files, attack, unit="100B/bin", **tables):
    traffic = {"files": files, "unit": unit, "bin": "5min"}
    scenario = {"network": {"capacity": "ignore"}, "traffic": traffic, "attack": attack}
    return netanom.run(scenario | {"anomaly": {"size": "213.33 Mbit/s"}} | tables, jobs=1)


def weeks(data, *numbers):
    return [data / "abilene" / (f"week{n:02}.txt.gz" if n < 3 else f"week{n}.npy") for n in numbers]


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (
            1,
            {
                0: [0.038, 0.331, 0.344, 0.844],
                0.1: [0.312, 0.322, 0.335, 0.714],
                0.18: [0.534, 0.311, 0.324, 0.602],
                0.5: [0.690, 0.298, 0.310, 0.513],
            },
        ),
        (19, {0: [0.054, 0.012, 0.030, 0.991], 0.18: [0.614, 0.026, 0.044, 0.826], 0.5: [0.909, 0.023, 0.040, 0.591]}),
    ],
)
def test_week_long(data, first, expected):
    summary = run(weeks(data, first, first + 1), {"volume": list(expected)}).summary
    np.testing.assert_allclose(summary[["fnr", "fpr", "alarm_rate", "auc"]], list(expected.values()), atol=0.002)


def test_clean_rates_over_ten_pairs_of_weeks(data):
    summary = run(weeks(data, *range(11, 22)), {"volume": 0}).summary
    assert summary["week"].tolist() == list(range(1, 11))
    np.testing.assert_allclose(summary["fnr"].agg(["min", "max", "mean"]), [0.005, 0.987, 0.261], atol=0.002)
    np.testing.assert_allclose(summary["alarm_rate"].agg(["min", "max"]), [0.004, 0.311], atol=0.002)


def test_rejection_freezes_the_model_under_boiling_frog(data):
    summary = run(weeks(data, *range(14, 21)), {"growth": 1.05}).summary
    np.testing.assert_allclose(summary["fnr"], [0.030, 0.030, 0.046, 0.046, 0.049, 0.068], atol=0.002)
    np.testing.assert_allclose(summary["alarm_rate"], [0.016, 0.033, 0.175, 0.515, 0.656, 0.411], atol=0.002)


def test_the_flows_mean_as_alpha_and_flows_over_capacity(data):
    result = run(weeks(data, 1, 2), {"volume": [0.18, 0.5], "alpha": ["link", "flow"]})
    assert result.summary.query("volume == 0.18")["fnr"].tolist() == pytest.approx([0.53, 0.21], abs=0.006)
    assert (result.flows.query("volume == 0.5 and alpha == 'link'")["over_capacity"] > 0).sum() == 14


def test_the_unit_of_a_file_changes_nothing(data, tmp_path):
    np.savetxt(tmp_path / "mbps.txt", np.concatenate([np.loadtxt(f) for f in weeks(data, 1, 2)]) * 800 / 300e6)
    given, converted = run(weeks(data, 1, 2), {}), run([tmp_path / "mbps.txt"], {}, "Mbit/s")
    np.testing.assert_allclose(given.summary.select_dtypes("number"), converted.summary.select_dtypes("number"))


UNNOTICED = {
    "pca": [[591.9, 120.2, 149.2], [1164.5, 243.5, 357.8], [729.5, 182.9, 251.7], [910.6, 180.4, 227.5]],
    "link-limit": [[796.6, 229.8, 358.9], [1624.0, 663.0, 1115.4], [1234.8, 521.7, 966.3], [497.6, 136.6, 212.8]],
}
"""By week: all flows without chaff, with loud and with quiet chaff, and the victims without."""


class SearchedPca(PCA):
    """A score of its own switches the closed forms off."""

    def score(self, loads):
        return super().score(loads)


class SearchedLinkLimit:
    def fit(self, loads, routing):
        self.limits_, self.threshold_ = np.percentile(loads, 95, axis=0), 1.0

    def score(self, loads):
        return (loads / self.limits_).max(axis=1)


@pytest.mark.parametrize(
    ("name", "detector"),
    [("pca", "pca"), ("pca", SearchedPca), ("link-limit", "link-limit"), ("link-limit", SearchedLinkLimit)],
)
def test_unnoticed_rates_by_closed_form_and_by_search(data, name, detector):
    def summary(**attack):
        return run(
            weeks(data, *range(15, 22)),
            {"clean_weeks": 3, "weeks": 3, **attack},
            detector={"name": detector},
            retraining={"window": "21d"},
            evaluation={"alarm_rate": 0.05},
            anomaly={"shape": "creep", "size": 5000},
        ).summary

    flows, victims = summary(quiet=[False, True]), summary(volume=0, flows="victims")
    assert flows["week"].tolist() == [1, 2, 3] * 2
    found = [flows["baseline_unnoticed_mbps"][:3], flows["unnoticed_mbps"], victims["unnoticed_mbps"]]
    np.testing.assert_allclose(np.concatenate(found).reshape(4, 3), UNNOTICED[name], rtol=0.01)
    np.testing.assert_allclose(flows["alarm_rate"], 0.05, atol=0.001)
