"""The work of one label task: split, poison, defend, retrain and test. Importing this file loads torch.

For each repeat, the dataset is split into training, validation and test rows, and the attack poisons the training
rows. A net is trained on them and tested (`before`). The defence gives its *verdict*, a score and a flag for each row,
and a new net is trained without the flagged rows and tested (`after`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.experiment.labels.export import export_rows
from netanom.experiment.labels.pictures import picture_rows
from netanom.experiment.labels.schema import Labels, LabelScenario
from netanom.experiment.study import TaskTables, join_parts, rows_of
from netanom.labels.attacks.base import poison_count
from netanom.labels.attacks.by_name import attack_context, is_adaptive, run_attack
from netanom.labels.data.dataset import Dataset
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.defences.by_name import defend_split, takes
from netanom.labels.defences.verdict import Verdict
from netanom.labels.metrics import class_recall, detection, roc
from netanom.labels.models.classifiers import is_estimator
from netanom.labels.models.mlp import MLP
from netanom.labels.models.net import Net, check_device, one_thread
from netanom.labels.models.torch_net import TorchNet, cnn

FPR_GRID = np.linspace(0, 1, 201)
"""The false-positive rates at which ROC curves are averaged."""


class _TestResult(NamedTuple):
    """How one trained net fares on its test rows."""

    loss: float
    accuracy: float
    recall: Floats
    """For each class; NaN for one that has no test row."""


class _Outcome(NamedTuple):
    """What came of one repeat of one setting."""

    poisoned: Poisoned
    verdict: Verdict
    before: _TestResult
    """The net that was trained on all of the poisoned set."""
    after: _TestResult
    """The net that was trained without the rows that the defence flagged."""


def run_trial(configs: Mapping[int, LabelScenario], dataset: Dataset, repeats: range) -> TaskTables:
    """Run some settings that differ only in their defence. Their repeats are trained side by side.

    Args:
        configs: The settings, by their index in the study.
        dataset: The dataset of them all.
        repeats: The numbers of the repeats to run.

    Returns:
        Rows of the run's tables, each with its setting's index in the column `setting`.
    """
    first = min(configs)
    labels = configs[first].labels
    net = _make_net(labels)
    splits = [dataset.split(configs[first].seed, repeat, labels.train_rows) for repeat in repeats]
    parts = []
    with one_thread():
        attacked = _attack(configs, splits, net)
        for index, config in configs.items():
            if index in attacked:  # Otherwise it faces the same poison as the setting before it.
                sets = attacked[index]
                before = _train_and_test(net, sets, splits)
            defence = config.labels.defender.plugin
            classifier = make_classifier(config.labels)
            verdicts = [
                defend_split(defence, rows, split, classifier, net) for rows, split in zip(sets, splits, strict=True)
            ]
            flagged = np.stack([verdict.mask for verdict in verdicts])
            after = before
            if flagged.any():
                after = _train_and_test(net, sets, splits, keep=~flagged)

            for position, repeat in enumerate(repeats):
                outcome = _Outcome(sets[position], verdicts[position], before[position], after[position])
                parts += _outcome_rows(index, repeat, config.labels, dataset, outcome)
                if labels.export and index in attacked:
                    parts += export_rows(index, repeat, splits[position], sets[position], dataset)
        if repeats[0] == 0:
            parts += picture_rows(first, labels, net, splits[0], attacked[first][0])
    return join_parts(parts)


def check_attack(config: LabelScenario, dataset: Dataset) -> None:
    """Refuse, before any work, a device, net, rate or attack that cannot be used on this dataset."""
    labels = config.labels
    check_device(labels.device)
    sizes = dataset.split_sizes(labels.train_rows)
    net = _make_net(labels)
    net.prepared(dataset.columns.width, len(dataset.labels), [0])
    attack = labels.attacker.plugin
    if hasattr(attack, "check"):
        split = dataset.split(config.seed, 0, labels.train_rows)
        attack.check(attack_context(split, labels.rate, net))
    elif labels.applies("rate"):
        poison_count(labels.rate, sizes.train)


def make_classifier(labels: Labels) -> Any:
    """The user's classifier, checked; None if there is none, or the defence trains none."""
    classifier = labels.classifier
    if classifier is None or not labels.applies("classifier"):
        return None
    if isinstance(classifier, type) or not is_estimator(classifier):
        try:
            classifier = classifier()
        except Exception as error:
            raise InputError(f"labels.classifier could not be made: {type(error).__name__}: {error}") from error
    if not is_estimator(classifier):
        raise InputError("labels.classifier has no fit and predict. Name a scikit-learn classifier.")
    return classifier


def _make_net(labels: Labels) -> Net:
    """The net under attack."""
    training: dict[str, Any] = {key: getattr(labels, key) for key in ("learning_rate", "epochs", "device")}
    if isinstance(labels.model, Net):  # It keeps its own settings, but for those that the scenario gives.
        given = {key: value for key, value in training.items() if key in labels.model_fields_set}
        return replace(labels.model, **given)
    if labels.model == "mlp":
        return MLP(hidden=labels.hidden, **training)
    if labels.model == "cnn":
        return TorchNet(cnn, **training)
    return TorchNet(labels.model, **training)


def _attack(configs: Mapping[int, LabelScenario], splits: Sequence[Split], net: Net) -> dict[int, list[Poisoned]]:
    """Each split's poisoned set: for every setting if the attack adapts to the defence, else for the first alone."""
    indices = list(configs)
    attack = configs[indices[0]].labels.attacker.plugin
    if not is_adaptive(attack):
        indices = indices[:1]
    contexts = []
    for index in indices:
        labels = configs[index].labels
        for split in splits:
            contexts.append(attack_context(split, labels.rate, net, labels.defender.plugin, make_classifier(labels)))
    sets = iter(run_attack(attack, contexts))
    return {index: [next(sets) for _ in splits] for index in indices}


def _train_and_test(
    net: Net, sets: Sequence[Poisoned], splits: Sequence[Split], keep: Bools | None = None
) -> list[_TestResult]:
    """Train a net on each set, or on its rows in `keep` (sets, rows), and test it on its split's test rows."""
    classes = splits[0].classes
    fitted = net.fit(*stack(sets), classes, [split.seed for split in splits], keep)
    x, y = stack([split.test for split in splits])
    losses, accuracies = fitted.evaluate(x, y)
    recalls = class_recall(fitted.predict(x), y, classes)
    return [_TestResult(*results) for results in zip(losses, accuracies, recalls, strict=True)]


def _outcome_rows(setting: int, repeat: int, labels: Labels, dataset: Dataset, outcome: _Outcome) -> list[TaskTables]:
    """One repeat's rows of the tables `repeats` and `classes`, and of `roc` and `knees` where those apply."""
    poisoned = outcome.poisoned
    verdict = outcome.verdict
    overall, by_class = _test_columns(outcome.before, outcome.after)
    class_names = {"class": dataset.labels.astype(str)}
    parts = [
        rows_of("repeats", setting=setting, repeat=repeat, **overall, **detection(verdict, poisoned.mask)),
        rows_of("classes", setting=setting, repeat=repeat, **class_names, **by_class),
    ]
    if labels.defence != "none" and len(poisoned.poison):
        tpr = roc(verdict.scores, poisoned.mask, FPR_GRID)
        parts.append(rows_of("roc", setting=setting, fpr=FPR_GRID, tpr=tpr))
    if takes(labels.defender.plugin, "model") and repeat == 0:
        parts += _knee_rows(setting, verdict, poisoned)
    return parts


def _test_columns(before: _TestResult, after: _TestResult) -> tuple[dict[str, Any], dict[str, Any]]:
    """One repeat's columns of the table `repeats`, and those of the table `classes`."""
    overall: dict[str, Any] = {}
    by_class: dict[str, Any] = {}
    for suffix, result in (("", after), ("_before", before)):
        overall[f"test_loss{suffix}"] = result.loss
        overall[f"test_accuracy{suffix}"] = result.accuracy
        overall[f"worst_recall{suffix}"] = np.nanmin(result.recall)
        by_class[f"test_recall{suffix}"] = result.recall
        by_class[f"test_accuracy{suffix}"] = result.accuracy
    return overall, by_class


def _knee_rows(setting: int, verdict: Verdict, rows: Poisoned) -> list[TaskTables]:
    """Every row's score in each pass of the defence, with the `cut` above which it flags a row, for the knee plots."""
    return [
        rows_of("knees", setting=setting, iteration=number, score=each.scores, cut=each.cut, poison=rows.mask)
        for number, each in enumerate([*verdict.earlier, verdict], start=1)
    ]
