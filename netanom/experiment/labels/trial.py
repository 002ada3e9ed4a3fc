"""The work of one label task: split, poison, defend, retrain and test. Importing it loads torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netanom.core.errors import InputError
from netanom.experiment.labels.schema import Labels, LabelScenario
from netanom.experiment.labels.tables import FPR
from netanom.experiment.study import TaskTables, join_parts
from netanom.labels import plane
from netanom.labels.attacks.back_gradient import back_gradient
from netanom.labels.attacks.flip import flip
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.defences.by_name import NEED_TRUSTED, TAKE_MODEL, defend
from netanom.labels.defences.verdict import Verdict
from netanom.labels.metrics import detection, roc
from netanom.labels.models.classifiers import is_estimator
from netanom.labels.models.mlp import MLP
from netanom.labels.models.modules import TorchNet, cnn
from netanom.labels.models.net import Net, check_device, one_thread

DRAWN_ROWS = 1000
"""The most training rows for which a dataset in the plane gets its pictures."""


def check(labels: Labels, dataset: Dataset) -> None:
    """Refuse, before any work, a device, net or classifier that cannot be used."""
    check_device(labels.device)
    dataset.part_sizes(labels.train_rows)
    _net(labels).prepared(len(dataset.features), len(dataset.labels), [0])
    if labels.classifier is not None and not is_estimator(_classifier(labels)):
        raise InputError("labels.classifier has no fit and predict. Name a scikit-learn classifier.")


def trial(configs: Mapping[int, LabelScenario], dataset: Dataset, repeats: range) -> TaskTables:
    """The tables of some settings, by index, that differ only in their defence."""
    first, config = next(iter(configs.items()))
    labels, net = config.labels, _net(config.labels)
    splits = [dataset.split(config.seed, repeat, labels.train_rows) for repeat in repeats]
    classes, seeds, test = splits[0].classes, [split.seed for split in splits], stack([s.test for s in splits])
    parts: list[TaskTables] = []
    with one_thread():
        poisoned = _attack(labels, splits, net)
        x, y = stack(poisoned)
        before = net.fit(x, y, classes, seeds).evaluate(*test)
        for index, setting in configs.items():
            verdicts = [_defend(setting.labels, net, rows, split) for rows, split in zip(poisoned, splits, strict=True)]
            keep = ~np.stack([verdict.mask for verdict in verdicts])
            after = before if keep.all() else net.fit(x, y, classes, seeds, keep).evaluate(*test)
            for at, (repeat, rows, verdict) in enumerate(zip(repeats, poisoned, verdicts, strict=True)):
                tested = {"test_loss": after[0][at], "test_accuracy": after[1][at]}
                tested |= {"test_loss_before": before[0][at], "test_accuracy_before": before[1][at]}
                parts.append(_part("repeats", index, repeat=repeat, **tested, **detection(verdict, rows.mask)))
                if setting.labels.defence != "none" and len(rows.poison):
                    parts.append(_part("roc", index, fpr=FPR, tpr=roc(verdict.scores, rows.mask, FPR)))
                if setting.labels.defence in TAKE_MODEL and repeat == 0:
                    parts += _knees(index, verdict, rows)
        if repeats[0] == 0 and x.shape[2] == 2 and x.shape[1] <= DRAWN_ROWS:
            parts += _pictures(first, labels, net, splits[0], poisoned[0], dataset)
    if labels.export:
        for repeat, split, rows in zip(repeats, splits, poisoned, strict=True):
            parts += _exported(first, repeat, split, rows, dataset)
    return join_parts(parts)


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
    given = labels.classifier
    try:
        return given if is_estimator(given) and not isinstance(given, type) else given()
    except Exception as error:
        raise InputError(f"labels.classifier could not be made: {type(error).__name__}: {error}") from error


def _attack(labels: Labels, splits: Sequence[Split], net: Net) -> list[Poisoned]:
    if labels.attack in ("none", "flip"):
        return [flip(split, labels.rate * (labels.attack == "flip"), in_place=labels.in_place) for split in splits]
    return back_gradient(
        splits,
        labels.rate,
        model=net,
        steps=labels.steps,
        unroll=labels.unroll,
        step_size=labels.step_size,
        likelihood=labels.likelihood * (labels.attack == "stealthy"),
        in_place=labels.in_place,
    )


def _defend(labels: Labels, net: Net, rows: Poisoned, split: Split) -> Verdict:
    """A defence gets the poisoned rows alone; `l2` and `lof` also get a trusted row for each clean one."""
    model = net if labels.defence == "knee" else None
    if labels.classifier is not None and labels.defence in TAKE_MODEL:
        model = _classifier(labels)
    spare = rows.spare[: len(split.train)]
    trusted = (spare.x, spare.y) if labels.defence in NEED_TRUSTED else None
    return defend(rows.x, rows.y, labels.defence, model=model, trusted=trusted, seed=split.seed)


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
    names, own = dataset.labels.astype(str), rows.x * split.scale + split.centre
    # Scaling in single precision leaves noise in the last digits, which would hide that a value was zero.
    decimals = 6 - np.ceil(np.log10(np.maximum(np.abs(split.centre), split.scale))).astype(int)
    whole = {f"x{at}": column.round(decimals[at]) + 0.0 for at, column in enumerate(own.T)} | {"label": names[rows.y]}
    columns = {"row": rows.poison, "label": names[rows.y[rows.poison]], "true_label": names[rows.origin.y]}
    return [{f"poisoned-{setting}-{repeat}": whole}, _part("poison", setting, repeat=repeat, **columns)]
