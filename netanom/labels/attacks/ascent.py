"""What the attacks that follow gradients share: the validation loss's gradient, and the range that poison keeps to."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from netanom.labels.attacks.reversal import reverse_gradient
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.models.net import Fitted, Net


class Ascent:
    """A batch of poisoned sets, one for each of `splits`, whose poison can move.

    Poison is a tensor of (members, rows, features). `start` is where it begins, and `labels` are its labels.
    """

    def __init__(self, splits: Sequence[Split], sets: Sequence[Poisoned], net: Net, unroll: int) -> None:
        self.splits, self.unroll, self.count = splits, unroll, len(sets[0].poison)
        self.seeds = [split.seed for split in splits]
        self.rows = stack([rows[np.r_[np.flatnonzero(~rows.mask), rows.poison]] for rows in sets])
        self.x, self.y = net.tensor(self.rows[0]), net.tensor(self.rows[1])
        self.start, self.labels = self.x[:, -self.count :].clone(), self.y[:, -self.count :]
        self.validation = [net.tensor(part) for part in stack([split.validation for split in splits])]
        self.low = net.tensor(np.stack([split.low for split in splits]))[:, None]
        self.high = net.tensor(np.stack([split.high for split in splits]))[:, None]
        self.diagonal = (self.high - self.low).norm(dim=2, keepdim=True)
        self.net, self.initial = net.prepared(self.x.shape[2], splits[0].classes, self.seeds)
        self.row_steps = net.tensor(np.full(self.y.shape, net.learning_rate / self.y.shape[1]))

    def gradient(self, poison: Tensor) -> Tensor:
        """The gradient of the validation loss by the poison, through `unroll` epochs of training."""
        self.x[:, -self.count :] = poison
        descent = self.net.descent(self.initial, self.x, self.y, self.row_steps)
        gradient = reverse_gradient(self.net, descent, self.unroll, self.count, *self.validation)
        self.net.check_finite(gradient)
        return gradient

    def move(self, gradient: Tensor, x: Tensor, size: float) -> Tensor:
        """A step of `size` diagonals of the range along each row's gradient, less the features at their limit."""
        free = gradient * torch.where(gradient > 0, x < self.high, x > self.low)
        return size * self.diagonal * torch.nn.functional.normalize(free, dim=2, eps=1e-30)

    def valid(self, x: Tensor) -> Tensor:
        """The nearest rows that the table could hold."""
        members = zip(self.splits, x.detach().cpu().numpy(), strict=True)
        return self.net.tensor(np.stack([split.valid(rows) for split, rows in members]))

    @cached_property
    def clean_net(self) -> Fitted:
        """The net as it is trained without the poison."""
        x, y = self.rows
        return self.net.fit(x[:, : -self.count], y[:, : -self.count], self.splits[0].classes, self.seeds)

    @torch.enable_grad()
    def made_likely(self, x: Tensor, y: Tensor, likelihood: float | Tensor) -> Tensor:
        """Move each row, in short steps, until the clean net gives its label `y` the `likelihood`."""
        clean, least = self.clean_net, torch.as_tensor(likelihood).log()
        for _ in range(400):
            tried = self.valid(x).requires_grad_()
            logs = clean.net.logits(clean.weights, tried).log_softmax(1).gather(1, y[:, None]).mT
            if not (short := logs < least).any():
                break
            (gradient,) = torch.autograd.grad(logs.sum(), tried)
            x = (x + short * self.move(gradient, x, 0.005)).clamp(self.low, self.high)
        return x
