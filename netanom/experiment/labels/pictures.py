"""The data of the pictures of an attack on a dataset of two features: Figures 1 and 5 of Müller et al. (2020).

With two features, each row is a point in a plane, so the poison and the net's decision regions can be drawn. This file
only computes the tables, and `report/` draws them. *Back-gradient* is the attack that moves poison rows step by step
to raise the net's loss on the validation rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from netanom.core.arrays import Floats
from netanom.experiment.labels.schema import Labels
from netanom.experiment.study import TaskTables, rows_of
from netanom.labels.attacks.ascent import Ascent
from netanom.labels.attacks.back_gradient import climb
from netanom.labels.attacks.flip import flip
from netanom.labels.data.rows import Poisoned, Rows, Split, stack
from netanom.labels.models.mlp import MLP
from netanom.labels.models.net import Net, Performance

MAX_DRAWN_ROWS = 1000
"""A larger training set gets no pictures."""
SURFACE_GRID_SIDE = 80
LANDSCAPE_GRID_SIDE = 17
"""This grid is coarse, since a net is trained for each of its points."""


def picture_rows(setting: int, labels: Labels, net: Net, split: Split, rows: Poisoned) -> list[TaskTables]:
    """The rows of the tables that the pictures are drawn from, in the data's own units.

    Args:
        setting: The setting's index.
        labels: Its [labels] table.
        net: The net under attack.
        split: The first repeat's split.
        rows: Its poisoned training set.

    Returns:
        `points`, the training set, and `surface`, the class that the poisoned net gives each point of a grid. For
        back-gradient also `trajectory`, the path of a single poison row, and `landscape`, the validation loss with
        that row at each point of a grid. Nothing unless the dataset has two numeric features.
    """
    if split.columns.width != 2 or split.columns.categories or len(rows) > MAX_DRAWN_ROWS:
        return []

    def rows_at(table: str, features: Floats, **columns: Any) -> TaskTables:
        """Rows of a table, each at a point (x1, x2) that is turned from scaled features into the data's units."""
        x1, x2 = (features * split.scale + split.centre).T
        return rows_of(table, setting=setting, x1=x1, x2=x2, **columns)

    names = split.labels.astype(str)
    grid = _grid(split, SURFACE_GRID_SIDE, margin=0.05)
    fitted = net.fit(*stack([rows]), split.classes, [split.seed])
    (predicted,) = fitted.predict(grid[None])  # Nets work on batches of sets, and this is a batch of one.
    parts = [
        rows_at("points", rows.x, label=names[rows.y], poison=rows.mask),
        rows_at("surface", grid, label=names[predicted]),
    ]
    if labels.attack == "back-gradient" and isinstance(net, MLP) and len(rows.poison):
        # This rate makes exactly one poison row, whose path is then followed.
        one_flip = flip(split, rate=1 / (len(split.train) + 1))
        (label,) = one_flip.y[one_flip.poison]
        stages = climb(Ascent([split], [one_flip], net, labels.unroll), labels.steps, labels.step_size)
        path = np.array([poison.flatten().cpu().numpy() for poison in stages])
        parts.append(rows_at("trajectory", path, step=np.arange(len(path)), label=names[label]))
        grid = _grid(split, LANDSCAPE_GRID_SIDE)
        result = _with_one_poison_row(replace(net, epochs=labels.unroll), split, grid, label)
        parts.append(rows_at("landscape", grid, validation_loss=result.loss, validation_accuracy=result.accuracy))
    return parts


def _grid(split: Split, side: int, margin: float = 0.0) -> Floats:
    """The points (side x side, 2) of a grid over the feature range, widened at each end by the share `margin`."""
    beyond = margin * (split.high - split.low)
    axes = np.linspace(split.low - beyond, split.high + beyond, side).T
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def _with_one_poison_row(net: Net, split: Split, points: Floats, label: int) -> Performance:
    """For each of the `points`, how a net fares on the validation rows if that point joins its training rows."""
    sets = [Rows(np.vstack([split.train.x, point]), np.append(split.train.y, label)) for point in points]
    fitted = net.fit(*stack(sets), split.classes, [split.seed] * len(sets))
    return fitted.evaluate(*stack([split.validation] * len(sets)))
