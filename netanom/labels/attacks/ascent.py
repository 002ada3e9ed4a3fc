"""Projected gradient ascent on the validation loss: the steps that `back-gradient` and `cluster` share.

The attacker wants poison rows that make the trained net do badly on the validation rows. So he repeats three steps:
take the gradient of that loss with respect to the poison's features (`gradient`), move along it (`step`), and *project*
the rows back to where they are allowed (`clip`, `valid`, `make_likely`). The labels of the poison never change.

A *member* is one of several poisoned sets that are attacked side by side, each with its own net. The *feature range* is
the box from `Split.low` to `Split.high`, and lengths are given as shares of its diagonal.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from netanom.labels.attacks.reversal import reverse_gradient
from netanom.labels.data.rows import Poisoned, Split, stack
from netanom.labels.models.net import FittedNet, Net

LIKELIHOOD_STEP_SIZE = 0.005
"""The steps of `make_likely`, as a share of the diagonal of the feature range: a tenth of the attack's first move."""
MAX_LIKELIHOOD_STEPS = 400
"""Enough of those steps to cross the range twice."""


class Ascent:
    """A batch of poisoned training sets whose poison can move. Poison is a tensor (members, poison rows, features).

    Args:
        splits: Each member's split. They have equal sizes.
        sets: Each member's training set, with the poison where it starts.
        net: The net under attack.
        unroll: The epochs of training that each gradient is taken through.
    """

    def __init__(self, splits: Sequence[Split], sets: Sequence[Poisoned], net: Net, unroll: int) -> None:
        self.splits = splits
        self.unroll = unroll
        self.poison_rows = len(sets[0].poison)
        self.seeds = [split.seed for split in splits]
        self.clean = [rows[~rows.mask] for rows in sets]
        clean_x, clean_y = stack(self.clean)
        poison_x, poison_y = stack([rows[rows.poison] for rows in sets])
        self.start = net.tensor(poison_x)
        self.labels = net.tensor(poison_y)
        # A descent takes the poison to be its last rows.
        self.x = torch.cat([net.tensor(clean_x), self.start], dim=1)
        self.y = torch.cat([net.tensor(clean_y), self.labels], dim=1)
        # Every row has an equal share of the learning rate, so the descent is on the mean loss.
        self.row_rates = net.tensor(np.full(self.y.shape, net.learning_rate / self.y.shape[1]))
        self.validation = [net.tensor(part) for part in stack([split.validation for split in splits])]
        self.low = net.tensor(np.stack([split.low for split in splits]))[:, None]
        self.high = net.tensor(np.stack([split.high for split in splits]))[:, None]
        self.diagonal = (self.high - self.low).norm(dim=2, keepdim=True)
        self.net, self.initial_weights = net.prepared(self.x.shape[2], splits[0].classes, self.seeds)

    def gradient(self, poison: Tensor) -> Tensor:
        """The gradient of the validation loss with respect to the poison, taken at the nearest valid rows."""
        self.x[:, -self.poison_rows :] = self.valid(poison)
        descent = self.net.descent(self.initial_weights, self.x, self.y, self.row_rates)
        gradient = reverse_gradient(self.net, descent, self.unroll, self.poison_rows, *self.validation)
        self.net.check_finite(gradient)
        return gradient

    def step(self, gradient: Tensor, x: Tensor, size: float) -> Tensor:
        """Each row's step along its gradient.

        Args:
            gradient: The direction for each row of `x`. Features that it would push past their limit are left out.
            x: The rows.
            size: The length of a step, as a share of the diagonal of the feature range.
        """
        can_move = torch.where(gradient > 0, x < self.high, x > self.low)
        direction = torch.nn.functional.normalize(gradient * can_move, dim=2, eps=1e-30)
        return size * self.diagonal * direction

    def clip(self, x: Tensor) -> Tensor:
        """The nearest rows within the feature range."""
        return x.clamp(self.low, self.high)

    def valid(self, x: Tensor) -> Tensor:
        """The nearest rows that the table could hold.

        Such a row has exactly one category in each categorical column, and whole numbers where the column has them.
        """
        members = zip(self.splits, x.detach().cpu().numpy(), strict=True)
        return self.net.tensor(np.stack([split.valid(rows) for split, rows in members]))

    @cached_property
    def clean_net(self) -> FittedNet:
        """The net as it is trained without the poison."""
        return self.net.fit(*stack(self.clean), self.splits[0].classes, self.seeds)

    @torch.enable_grad()
    def make_likely(self, x: Tensor, y: Tensor, likelihood: float | Tensor) -> Tensor:
        """Move each row in short steps, until the clean net finds its label likely.

        Args:
            x: The rows (members, rows, features).
            y: Their labels (members, rows).
            likelihood: The least probability of each label: one number, or (members, 1, 1).
        """
        min_log_likelihood = torch.as_tensor(likelihood).log()
        for _ in range(MAX_LIKELIHOOD_STEPS):
            rows = self.valid(x).requires_grad_()
            logits = self.net.logits(self.clean_net.weights, rows)
            # The log-probability of each row's own label, as (members, rows, 1).
            log_likelihoods = logits.log_softmax(1).gather(1, y[:, None]).mT
            is_unlikely = log_likelihoods < min_log_likelihood
            if not is_unlikely.any():
                break
            (gradient,) = torch.autograd.grad(log_likelihoods.sum(), rows)
            x = self.clip(x + is_unlikely * self.step(gradient, x, LIKELIHOOD_STEP_SIZE))
        return x
