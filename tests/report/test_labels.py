import netanom
from netanom.report.contents import comparison


def test_a_comparison_gives_the_worst_case_with_no_defence_and_after_one(stored):
    result = netanom.load(stored("labels"))
    accuracy = result.summary.set_index("defence")["test_accuracy"]
    sentence = comparison({"a": result, "b": result})[0][0]
    assert f"worst case with no defence is 10% flip poison: test accuracy is {accuracy['none']:.3f}." in sentence
    assert f"against knn, at {accuracy['knn']:.3f}." in sentence
