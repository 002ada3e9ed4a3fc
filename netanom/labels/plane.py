"""What an attack looks like on a dataset of two features."""

from dataclasses import replace

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.labels.attacks.back_gradient import climb
from netanom.labels.attacks.flip import flip
from netanom.labels.data.rows import Rows, Split, stack
from netanom.labels.models.net import Net


def _grid(split: Split, side: int, margin: float = 0.0) -> Floats:
    beyond = margin * (split.high - split.low)
    axes = np.linspace(split.low - beyond, split.high + beyond, side).T
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def surface(net: Net, split: Split, rows: Rows) -> tuple[Floats, Ints]:
    """A grid over the feature range, and the class that a net trained on `rows` gives each of its points."""
    grid = _grid(split, 80, margin=0.05)
    fitted = net.fit(*stack([rows]), split.classes, [split.seed])
    return grid, fitted.log_probabilities(grid[None])[0].argmax(axis=1)


def trajectory(net: Net, split: Split, steps: int, unroll: int, step_size: float) -> tuple[Floats, int]:
    """The path (steps + 1, 2) of a single poison row under back-gradient, and its label."""
    flipped = flip(split, 1 / (len(split.train) + 1))
    path = [place[0, 0].cpu().numpy() for place in climb([split], [flipped], net, steps, unroll, step_size)]
    return np.array(path), int(flipped.y[flipped.poison[0]])


def landscape(net: Net, split: Split, label: int, epochs: int) -> tuple[Floats, Floats, Floats]:
    """A grid, and the validation loss and accuracy after `epochs` with one poison row at each of its points."""
    grid, train = _grid(split, 17), split.train
    x, y = stack([Rows(np.vstack([train.x, point]), np.append(train.y, label)) for point in grid])
    fitted = replace(net, epochs=epochs).fit(x, y, split.classes, [split.seed] * len(grid))
    return grid, *fitted.evaluate(*stack([split.validation] * len(grid)))
