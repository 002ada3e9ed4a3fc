"""The work of one label task: split, poison, defend, retrain and test. Importing it loads torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.experiment.labels.schema import Labels, LabelScenario
from netanom.experiment.labels.tables import FPR
from netanom.experiment.study import TaskTables, join_parts
from netanom.labels import plane
from netanom.labels.attacks.base import poison_count
from netanom.labels.attacks.by_name import attack_context, run_attack
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.defences.by_name import defend_split, takes
from netanom.labels.defences.verdict import Verdict
from netanom.labels.metrics import class_recall, detection, roc
from netanom.labels.models.classifiers import is_estimator
from netanom.labels.models.mlp import MLP
from netanom.labels.models.modules import TorchNet, cnn
from netanom.labels.models.net import Net, check_device, loss_and_accuracy, one_thread

DRAWN_ROWS = 1000
"""The most training rows for which a dataset in the plane gets its pictures."""


def check_attack(config: LabelScenario, dataset: Dataset) -> None:
    """Refuse, before any work, a device, net, rate or attack that cannot be used on this dataset."""
    labels, net = config.labels, _net(config.labels)
    check_device(labels.device)
    train, _ = dataset.part_sizes(labels.train_rows)
    net.prepared(dataset.columns.width, len(dataset.labels), [0])
    if check := getattr(labels.attacker.plugin, "check", None):
        check(attack_context(dataset.split(config.seed, 0, labels.train_rows), labels.rate, net))
    elif labels.attack != "none":
        poison_count(labels.rate, train)


def check_defence(labels: Labels) -> None:
    """Refuse, before any work, a classifier that cannot be used."""
    if (classifier := _classifier(labels)) is not None and not is_estimator(classifier):
        raise InputError("labels.classifier has no fit and predict. Name a scikit-learn classifier.")


def trial(configs: Mapping[int, LabelScenario], dataset: Dataset, repeats: range) -> TaskTables:
    """The tables of some settings, by index, that differ only in their defence."""
    first, config = next(iter(configs.items()))
    labels, net = config.labels, _net(config.labels)
    splits = [dataset.split(config.seed, repeat, labels.train_rows) for repeat in repeats]
    test, parts = stack([split.test for split in splits]), []

    def tested(sets: Sequence[Poisoned], keep: Bools | None = None) -> _Test:
        fitted = net.fit(*stack(sets), len(dataset.labels), [split.seed for split in splits], keep)
        logs = fitted.log_probabilities(test[0])
        return _Test(*loss_and_accuracy(logs, test[1]), class_recall(logs.argmax(2), test[1], len(dataset.labels)))

    with one_thread():
        attacked = _attack({index: each.labels for index, each in configs.items()}, splits, net)
        for index, setting in configs.items():
            if index in attacked:
                poisoned, before = attacked[index], tested(attacked[index])
            defence, classifier = setting.labels.defender.plugin, _classifier(setting.labels)
            verdicts = [
                defend_split(defence, rows, split, classifier, net)
                for rows, split in zip(poisoned, splits, strict=True)
            ]
            keep = ~np.stack([verdict.mask for verdict in verdicts])
            after = before if keep.all() else tested(poisoned, keep)
            for at, (repeat, rows, verdict) in enumerate(zip(repeats, poisoned, verdicts, strict=True)):
                overall, by_class = _test_columns(before, after, at)
                parts.append(_part("repeats", index, repeat=repeat, **overall, **detection(verdict, rows.mask)))
                parts.append(
                    _part("classes", index, repeat=repeat, **{"class": dataset.labels.astype(str)}, **by_class)
                )
                if setting.labels.defence != "none" and len(rows.poison):
                    parts.append(_part("roc", index, fpr=FPR, tpr=roc(verdict.scores, rows.mask, FPR)))
                if takes(defence, "model") and repeat == 0:
                    parts += _knees(index, verdict, rows)
                if labels.export and index in attacked:
                    parts += _exported(index, repeat, splits[at], rows, dataset)
        in_a_plane = dataset.columns.width == 2 and not dataset.columns.categories
        if repeats[0] == 0 and in_a_plane and len(poisoned[0]) <= DRAWN_ROWS:
            parts += _pictures(first, labels, net, splits[0], attacked[first][0], dataset)
    return join_parts(parts)


class _Test(NamedTuple):
    """How trained nets fare on their test rows. Each array has the repeat first."""

    loss: Floats
    accuracy: Floats
    recall: Floats
    """For each class; NaN for one that has no test row."""


def _test_columns(before: _Test, after: _Test, at: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """One repeat's columns of `repeats`, and those of `classes`."""
    overall: dict[str, Any] = {}
    by_class: dict[str, Any] = {}
    for suffix, test in (("", after), ("_before", before)):
        overall |= {f"test_loss{suffix}": test.loss[at], f"test_accuracy{suffix}": test.accuracy[at]}
        overall[f"worst_recall{suffix}"] = np.nanmin(test.recall[at])
        by_class |= {f"test_recall{suffix}": test.recall[at], f"test_accuracy{suffix}": test.accuracy[at]}
    return overall, by_class


def _part(table: str, setting: int, **columns: Any) -> TaskTables:
    arrays = np.broadcast_arrays(np.array([setting]), *columns.values())
    return {table: dict(zip(["setting", *columns], arrays, strict=True))}


def _net(labels: Labels) -> Net:
    training: dict[str, Any] = {key: getattr(labels, key) for key in ("learning_rate", "epochs", "device")}
    if isinstance(labels.model, Net):
        return replace(labels.model, **{key: training[key] for key in training.keys() & labels.model_fields_set})
    if labels.model == "mlp":
        return MLP(hidden=labels.hidden, **training)
    return TorchNet(cnn if labels.model == "cnn" else labels.model, **training)


def _classifier(labels: Labels) -> Any:
    """The user's classifier, if there is one and the defence trains it."""
    given = labels.classifier
    if given is None or not labels.applies("classifier"):
        return None
    try:
        return given if is_estimator(given) and not isinstance(given, type) else given()
    except Exception as error:
        raise InputError(f"labels.classifier could not be made: {type(error).__name__}: {error}") from error


def _attack(settings: Mapping[int, Labels], splits: Sequence[Split], net: Net) -> dict[int, list[Poisoned]]:
    """Each split's poisoned set: for every setting if the attack adapts to the defence, else for the first alone."""
    attack = next(iter(settings.values())).attacker.plugin
    faced = list(settings.items())[: None if getattr(attack, "adaptive", False) else 1]
    contexts = [
        attack_context(split, labels.rate, net, labels.defender.plugin, _classifier(labels))
        for _, labels in faced
        for split in splits
    ]
    poisoned = iter(run_attack(attack, contexts))
    return {index: [next(poisoned) for _ in splits] for index, _ in faced}


def _knees(setting: int, verdict: Verdict, rows: Poisoned) -> list[TaskTables]:
    return [
        _part("knees", setting, iteration=number, score=step.scores, cut=step.cut, poison=rows.mask)
        for number, step in enumerate([*verdict.earlier, verdict], 1)
    ]


def _pictures(
    setting: int, labels: Labels, net: Net, split: Split, rows: Poisoned, dataset: Dataset
) -> list[TaskTables]:
    """What the paper's Figures 1 and 5 show, in the data's own units."""

    def placed(table: str, x: np.ndarray, **columns: Any) -> TaskTables:
        own = x * split.scale + split.centre
        return _part(table, setting, x1=own[:, 0], x2=own[:, 1], **columns)

    names = dataset.labels.astype(str)
    grid, predicted = plane.surface(net, split, rows)
    parts = [
        placed("points", rows.x, label=names[rows.y], poison=rows.mask),
        placed("surface", grid, label=names[predicted]),
    ]
    if labels.attack == "back-gradient" and isinstance(net, MLP) and len(rows.poison):
        path, label = plane.trajectory(net, split, labels.steps, labels.unroll, labels.step_size)
        grid, loss, accuracy = plane.landscape(net, split, label, labels.unroll)
        parts.append(placed("trajectory", path, step=np.arange(len(path)), label=names[label]))
        parts.append(placed("landscape", grid, validation_loss=loss, validation_accuracy=accuracy))
    return parts


def _exported(setting: int, repeat: int, split: Split, rows: Poisoned, dataset: Dataset) -> list[TaskTables]:
    """The whole set, in the data's own units and with nothing that marks the poison; and the poison's places."""
    names, drawn = np.append(dataset.labels.astype(str), ""), dataset.rows.x[rows.places]
    made = split.to_columns(rows.x)
    ends = np.outer([0, dataset.white], np.ones(made.shape[1])) if dataset.white else dataset.rows.x
    least, most = ends.min(axis=0), ends.max(axis=0)
    # Scaling in single precision leaves noise in the last digits, which would hide that a value was zero.
    decimals = 6 - np.ceil(np.log10(np.maximum(np.abs(split.centre), split.scale))).astype(int)
    untouched = made == split.to_columns(split.to_features(drawn))
    for at, digits in zip(np.flatnonzero(~split.columns.categorical), decimals, strict=False):
        made[:, at] = made[:, at].round(digits).clip(least[at], most[at]) + 0.0
    whole = {f"x{at}": column for at, column in enumerate(np.where(untouched, drawn, made).T)}
    columns = {"row": rows.poison, "label": names[rows.y[rows.poison]], "true_label": names[rows.origin.y]}
    return [
        {f"poisoned-{setting}-{repeat}": whole | {"label": names[rows.y]}},
        _part("poison", setting, repeat=repeat, **columns),
    ]
