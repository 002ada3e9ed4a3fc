"""Back-gradient poisoning: flipped rows climb the validation loss of the net that is trained on them."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netanom.labels import STEP_SIZE, STEPS, UNROLL
from netanom.labels.attacks.flip import flip
from netanom.labels.attacks.reversal import reverse_gradient
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.models.modules import as_net
from netanom.labels.models.net import Fitted, Net


def back_gradient(
    splits: Sequence[Split],
    rate: float = 0.1,
    *,
    model: Any = None,
    steps: int = STEPS,
    unroll: int = UNROLL,
    step_size: float = STEP_SIZE,
    likelihood: float = 0.0,
    in_place: bool = False,
) -> list[Poisoned]:
    """Poison each split of one dataset, all in one batch. The attacker knows the net and its training rows.

    The poison starts as `flip` leaves it. Each of `steps` steps trains the net for `unroll` epochs (the
    paper's T), reverses that descent to get the gradient of the validation loss, and moves all poison rows
    along it by `step_size` of the diagonal of the feature range, less each time. With a `likelihood` above 0
    the attacker is stealthy: a net trained on the clean rows must give each poison label at least that probability.
    `model` is a `Net` or a `torch.nn.Module`; by default, the one-layer net.

    >>> from netanom.labels import load_dataset
    >>> split = load_dataset("points").split(seed=0)
    >>> (poisoned,) = back_gradient([split], steps=3)
    >>> bool(((split.low <= poisoned.x) & (poisoned.x <= split.high)).all())
    True
    """
    flipped = [flip(split, rate, in_place=in_place) for split in splits]
    if len(flipped[0].poison) == 0:
        return flipped
    path = climb(splits, flipped, as_net(model), steps, unroll, step_size, likelihood)
    poisoned = []
    for split, start, moved in zip(splits, flipped, deque(path, maxlen=1)[0].cpu().numpy(), strict=True):
        x = start.x.copy()
        x[start.poison] = moved.clip(split.low, split.high)
        poisoned.append(replace(start, x=x))
    return poisoned


def climb(
    splits: Sequence[Split],
    flipped: Sequence[Poisoned],
    net: Net,
    steps: int,
    unroll: int,
    step_size: float,
    likelihood: float = 0.0,
) -> Iterator[Tensor]:
    """The poison's features (members, poison rows, features) at the start and after each step."""
    count, classes, seeds = len(flipped[0].poison), splits[0].classes, [split.seed for split in splits]
    features, labels = stack([rows[np.r_[np.flatnonzero(~rows.mask), rows.poison]] for rows in flipped])
    x, y = net.tensor(features), net.tensor(labels)
    x_validation, y_validation = (net.tensor(part) for part in stack([split.validation for split in splits]))
    low = net.tensor(np.stack([split.low for split in splits]))[:, None]
    high = net.tensor(np.stack([split.high for split in splits]))[:, None]
    length = step_size * (high - low).norm(dim=2, keepdim=True)
    net, initial = net.prepared(x.shape[2], classes, seeds)
    row_steps = net.tensor(np.full(labels.shape, net.learning_rate / labels.shape[1]))
    judge = net.fit(features[:, :-count], labels[:, :-count], classes, seeds) if likelihood else None

    def allowed(poison: Tensor) -> Tensor:
        poison = poison.clamp(low, high)
        return poison if judge is None else _made_likely(judge, poison, y[:, -count:], likelihood, low, high)

    poison = allowed(x[:, -count:])
    yield poison
    for step in range(steps):
        x[:, -count:] = poison
        descent = net.descent(initial, x, y, row_steps)
        gradient = reverse_gradient(net, descent, unroll, count, x_validation, y_validation)
        net.check_finite(gradient)
        poison = allowed(poison + length * (1 - step / steps) * _direction(gradient, poison, low, high))
        yield poison


def _direction(gradient: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Each row's gradient at unit length, without the features that are already at the end of their range."""
    free = gradient * torch.where(gradient > 0, x < high, x > low)
    return torch.nn.functional.normalize(free, dim=2, eps=1e-30)


@torch.enable_grad()
def _made_likely(judge: Fitted, x: Tensor, y: Tensor, likelihood: float, low: Tensor, high: Tensor) -> Tensor:
    """Walk each row uphill, in short steps, until `judge` gives its label the `likelihood`."""
    length = 0.005 * (high - low).norm(dim=2, keepdim=True)
    for _ in range(400):
        x = x.detach().requires_grad_()
        logs = judge.net.logits(judge.weights, x).log_softmax(1).gather(1, y[:, None]).mT
        short = logs < np.log(likelihood)
        if not short.any():
            break
        (gradient,) = torch.autograd.grad(logs.sum(), x)
        x = (x + short * length * _direction(gradient, x, low, high)).clamp(low, high)
    return x.detach()
