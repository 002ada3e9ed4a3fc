"""Gradient-boosted decision trees, made for predicting every row of a table from the other rows.

A library's booster bins the table again for each fold, grows a tree for each class, and takes about as long to
import as these take to train. Here the folds share the bins, and the classes share each tree.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.kernels import kernel

DEPTH = 10
TOTAL_RATE = 9.0
"""The sum of the learning rates of all trees."""
FEATURES, FEATURE_SHARE = 64, 0.45
"""A tree sees this share of the features, and no more than `FEATURES` of them."""
SIGNIFICANCE = 3.0
"""A split must gain this many times what a split at random would, so that the trees do not chase bad labels."""
PENALTY = 1.0
"""The ridge penalty on a leaf's values."""
_LEAST_CURVATURE = 0.1
_QUANTILES = 64


def binned(x: Floats, sample: Ints, categorical: Bools) -> np.ndarray:
    """Each value's bin, as bytes of the shape of `x`. A category is a bin; other edges come from the `sample` rows."""
    bins = np.empty(x.shape, np.uint8)
    for column, values in enumerate(x.T):
        if categorical[column]:
            bins[:, column] = np.minimum(values, 255)
            continue
        ordered = np.sort(values[sample])
        distinct = np.unique(ordered)
        # Quantiles of the rows resolve the common values, and quantiles of the distinct values the tails.
        knots = np.union1d(*(part[:: len(part) // _QUANTILES + 1] for part in (ordered, distinct)))
        knots = knots[knots < distinct[-1]]
        bins[:, column] = np.searchsorted(knots / 2 + distinct[np.searchsorted(distinct, knots) + 1] / 2, values)
    return bins


def boosted_logits(
    bins: np.ndarray,
    categorical: Bools,
    y: Ints,
    classes: int,
    train: Ints,
    test: Ints,
    trees: int,
    rng: np.random.Generator,
) -> Floats:
    """Centred class logits (test rows, classes) from `trees` trees that are fitted to the `train` rows.

    Args:
        bins: From `binned`.
        categorical: For each feature, whether its bins have no order.
        y: The class of each row of `bins`.
    """
    bins, y = bins[np.r_[train, test]], y[train]
    for column in np.flatnonzero(categorical):
        bins[:, column] = _places(bins[: len(train), column], y)[bins[:, column]]
    sizes = bins.max(axis=0).astype(np.int64) + 1
    varied = np.flatnonzero(sizes > 1)
    seen = min(len(varied), FEATURES, max(4, round(FEATURE_SHARE * len(varied))))
    targets = (np.arange(classes)[:, None] == y).astype(np.float32)
    logits = np.log(targets.sum(axis=1, keepdims=True) + 0.5).repeat(len(bins), axis=1)
    fitted, rate = logits[:, : len(train)], TOTAL_RATE / trees * (classes - 1) / classes
    for _ in range(trees):
        chance = np.exp(fitted - fitted.max(axis=0))
        chance /= chance.sum(axis=0)
        features = np.sort(rng.permutation(varied)[:seen]).astype(np.uint32)
        slopes = targets - chance, chance * (1 - chance)
        _add_tree(bins, features, sizes[features], *slopes, logits, rate, int(rng.integers(2**31)))
    found = logits[:, len(train) :]
    return (found - found.mean(axis=0)).T


def _places(codes: np.ndarray, y: Ints) -> Ints:
    """Each code's place in an order by mean class, so that one split can part the categories of two classes."""
    counts = np.bincount(codes, minlength=256)
    means = (np.bincount(codes, y, 256) + 5 * y.sum() / max(len(y), 1)) / (counts + 5)
    return np.unique(means, return_inverse=True)[1]


@kernel
def _add_tree(
    bins: np.ndarray,
    features: Ints,
    sizes: Ints,
    residual: Floats,
    curvature: Floats,
    logits: Floats,
    rate: float,
    seed: int,
) -> None:
    """Grow one tree, depth first, and add a Newton step in each leaf to `logits` (classes, rows).

    The training rows come first in `bins`. Each node is split for one class: with two classes always the first, so
    that a node's histogram is its parent's less its sibling's; with more, one that the node's rows lack most.
    """
    classes, trained = residual.shape
    rows, spare = np.empty(len(bins), np.uint32), np.empty(len(bins), np.uint32)
    for row in range(len(rows)):
        rows[row] = row
    histograms = np.empty((DEPTH + 2, len(features), sizes.max() if len(sizes) else 0, 2), np.float32)
    # A node: its depth, and its spans of training and test rows. Its place on this stack is that of its histogram.
    nodes = [(0, 0, trained, trained, len(rows))]
    while nodes:
        depth, start, stop, first, last = nodes.pop()
        here, tested, histogram = rows[start:stop], rows[first:last], histograms[len(nodes)]
        label, feature, edge = 0, -1, 0
        if classes > 2 and stop > start:
            most = -1.0
            for draw in range(8):
                row = here[(seed + depth + draw * 7919) % len(here)]
                for other in range(classes):
                    if residual[other, row] > most:
                        most, label = residual[other, row], other
        if depth < DEPTH:
            if classes > 2 or depth == 0:
                _count(histogram, bins, features, here, residual[label], curvature[label])
            feature, edge = _best_split(histogram, sizes, _sums(here, residual[label], curvature[label]))
        if feature < 0:
            for label in range(classes):
                total, mass, _ = _sums(here, residual[label], curvature[label])
                step = rate * min(total / (mass + PENALTY), 8.0)
                for row in here:
                    logits[label, row] += step
                for row in tested:
                    logits[label, row] += step
            continue
        middle = start + _partition(here, bins, features[feature], edge, spare)
        between = first + _partition(tested, bins, features[feature], edge, spare)
        larger, smaller = (depth + 1, start, middle, first, between), (depth + 1, middle, stop, between, last)
        if middle - start < stop - middle:
            larger, smaller = smaller, larger
        nodes.append(larger)
        if classes == 2 and depth + 1 < DEPTH:
            _count(histograms[len(nodes)], bins, features, rows[smaller[1] : smaller[2]], residual[0], curvature[0])
            whole, part = histogram.reshape(-1), histograms[len(nodes)].reshape(-1)
            for at in range(len(whole)):
                whole[at] -= part[at]
        nodes.append(smaller)


@kernel
def _count(
    histogram: Floats, bins: np.ndarray, features: Ints, rows: Ints, residual: Floats, curvature: Floats
) -> None:
    """Fill `histogram` (features, bins, 2) with the rows' sums of residual and curvature."""
    cells = histogram.reshape(-1)
    for at in range(len(cells)):
        cells[at] = 0
    for row in rows:
        slope, mass = residual[row], curvature[row]
        for at in range(len(features)):
            value = bins[row, features[at]]
            histogram[at, value, 0] += slope
            histogram[at, value, 1] += mass


@kernel
def _sums(rows: Ints, residual: Floats, curvature: Floats) -> tuple[float, float, float]:
    """The rows' sums of residual, of curvature and of squared residual."""
    total = mass = squares = 0.0
    for row in rows:
        total, mass, squares = total + residual[row], mass + curvature[row], squares + residual[row] ** 2
    return total, mass, squares


@kernel
def _best_split(histogram: Floats, sizes: Ints, sums: tuple[float, float, float]) -> tuple[int, int]:
    """The feature, or -1 for no split, and the last of its bins that goes to the left."""
    total, mass, squares = sums
    best, split = (total * total + SIGNIFICANCE * squares) / (mass + PENALTY), (-1, 0)
    for feature in range(len(sizes) if mass > 2 * _LEAST_CURVATURE else 0):
        left = weight = 0.0
        for edge in range(sizes[feature]):
            left, weight = left + histogram[feature, edge, 0], weight + histogram[feature, edge, 1]
            one, other = weight + PENALTY, mass - weight + PENALTY
            gain = left * left * other + (total - left) ** 2 * one
            if gain > best * one * other and min(weight, mass - weight) > _LEAST_CURVATURE:
                best, split = gain / (one * other), (feature, edge)
    return split


@kernel
def _partition(rows: Ints, bins: np.ndarray, feature: int, edge: int, spare: Ints) -> int:
    """Move the rows whose bin is at most `edge` to the front, in their order, and return their number."""
    left = right = 0
    for at in range(len(rows)):
        row = rows[at]
        inside = bins[row, feature] <= edge
        rows[left] = spare[right] = row
        left, right = left + inside, right + 1 - inside
    for at in range(right):
        rows[left + at] = spare[at]
    return left
