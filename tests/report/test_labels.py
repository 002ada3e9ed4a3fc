"""What the report of a label run says."""

import pandas as pd
import pytest

import netanom
from netanom.report.comparison import compare


def test_the_headline_gives_the_accuracy_before_and_after_the_defence(stored):
    result = netanom.load(stored("labels"))
    row = result.summary.set_index("defence").loc["knn"]
    assert netanom.findings(result)[:2] == [
        f"With 10% flip poison and no defence, test accuracy is {row['test_accuracy_before']:.1%}.",
        f"The defence knn misjudges {row['fp'] + row['fn']:.1%} of the rows, "
        f"and accuracy after it is {row['test_accuracy']:.1%}.",
    ]


@pytest.mark.parametrize(("rival_errors", "wins"), [([0.200, 0.201], True), ([0.01, 0.30], False)])
def test_a_defence_wins_only_beyond_the_spread_of_its_repeats(stored, rival_errors, wins):
    result = netanom.load(stored("labels"))
    knn = result.repeats.query("defence == 'knn'").assign(fp=[0.020, 0.021], fn=0.0)
    repeats = pd.concat([knn, knn.assign(defence="rival", fp=rival_errors)], ignore_index=True)
    sentence = netanom.findings(netanom.Result(result.tables | {"repeats": repeats}, result.record))[1]
    assert ("knn errs least" in sentence) == wins
    assert ("cannot tell the best" in sentence) != wins


def test_label_runs_are_compared_by_their_lowest_accuracy_after_a_defence(stored):
    result = netanom.load(stored("labels"))
    poorer = result.repeats.assign(test_accuracy=0.5)
    compared = compare({"a": netanom.Result(result.tables | {"repeats": poorer}, result.record), "b": result})
    accuracy = result.summary.set_index("defence")["test_accuracy"]["knn"]
    assert f"best in b, with a test accuracy of {accuracy:.1%}, against 50.0% in a." in compared.headline[0]
