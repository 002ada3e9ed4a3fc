"""What attacks and defences need from a neural net: full-batch descent, for several members at once.

A *member* is one net with its own rows and starting weights: a repeat, or a fold. Every tensor has the
member first. Rows are (members, rows, features), and logits are (members, classes, rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError

Weights: TypeAlias = list[Tensor]


class Descent(ABC):
    """One training run on fixed rows. A *state* stands for the weights, in any form that suits the net."""

    start: Weights
    """The state before the first step."""

    @abstractmethod
    def move(self, state: Weights) -> Weights:
        """What one step takes off the state: the learning rate times the training loss's gradient."""

    @abstractmethod
    def weights(self, state: Weights) -> Weights:
        """The net's weights in this state."""

    @abstractmethod
    def begin_reverse(self, state: Weights, slope: Weights, poison: int) -> Weights:
        """The *adjoint*, an outer loss's gradient by the last state, from its `slope` by the last weights.

        From here on, the descent adds up that loss's gradient by the last `poison` rows.
        """

    @abstractmethod
    def pull_back(self, state: Weights, adjoint: Weights) -> tuple[Weights, Weights]:
        """The move from `state`, and the adjoint there, given the adjoint one step later."""

    @abstractmethod
    def poison_gradient(self) -> Tensor:
        """The outer loss's gradient by the poison rows, over the steps pulled back so far."""


@dataclass(frozen=True, kw_only=True)
class Net(ABC):
    """An architecture and how it is trained: by full-batch descent on the mean cross-entropy."""

    learning_rate: float = 0.1
    epochs: int = 400
    device: str = "cpu"

    @abstractmethod
    def prepared(self, features: int, classes: int, seeds: Sequence[int]) -> tuple["Net", Weights]:
        """This net made ready for such rows, and its starting weights: a member for each seed."""

    @abstractmethod
    def logits(self, weights: Weights, x: Tensor) -> Tensor:
        """Each member's logits for its own rows. Autograd can follow them."""

    @abstractmethod
    def descent(self, weights: Weights, x: Tensor, y: Tensor, steps: Tensor) -> Descent:
        """The run from `weights` in which each row's loss counts `steps` (members, rows) times in a move."""

    def tensor(self, values: Floats | Ints | Bools) -> Tensor:
        """`values` on this net's device: labels as integers, all else in single precision."""
        kind = np.int64 if np.issubdtype(values.dtype, np.integer) else np.float32
        return torch.from_numpy(np.array(values, dtype=kind, order="C")).to(self.device)

    def fit(self, x: Floats, y: Ints, classes: int, seeds: Sequence[int], keep: Bools | None = None) -> "Fitted":
        """Train a member for each seed on its rows `x`, `y`, or on those of them that `keep` marks."""
        kept = np.ones(y.shape, bool) if keep is None else keep
        steps = self.tensor(self.learning_rate * kept / np.maximum(kept.sum(axis=1, keepdims=True), 1))
        net, initial = self.prepared(x.shape[2], classes, seeds)
        descent = net.descent(initial, self.tensor(x), self.tensor(y), steps)
        state = descent.start
        for _ in range(self.epochs):
            state = subtract(state, descent.move(state))
        weights = descent.weights(state)
        self.check_finite(*weights)
        return Fitted(net, weights)

    def check_finite(self, *tensors: Tensor) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise InputError(
                f"Training diverged at a learning rate of {self.learning_rate:g}. Lower it, or scale the features."
            )


@dataclass(frozen=True)
class Fitted:
    """Trained members."""

    net: Net
    weights: Weights

    def log_probabilities(self, x: Floats) -> Floats:
        """(members, rows, classes), from each member's own rows."""
        with torch.no_grad():
            return self.net.logits(self.weights, self.net.tensor(x)).log_softmax(1).mT.cpu().double().numpy()

    def evaluate(self, x: Floats, y: Ints) -> tuple[Floats, Floats]:
        """Each member's mean cross-entropy and accuracy."""
        return loss_and_accuracy(self.log_probabilities(x), y)


def loss_and_accuracy(logs: Floats, y: Ints) -> tuple[Floats, Floats]:
    """Each member's mean cross-entropy and accuracy, from its log-probabilities (members, rows, classes)."""
    return -np.take_along_axis(logs, y[..., None], 2).mean(axis=(1, 2)), (logs.argmax(2) == y).mean(axis=1)


def add(state: Weights, move: Weights) -> Weights:
    return [part + change for part, change in zip(state, move, strict=True)]


def subtract(state: Weights, move: Weights) -> Weights:
    return [part - change for part, change in zip(state, move, strict=True)]


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks."""
    if device != "cpu" and not torch.cuda.is_available():
        raise InputError(f'device = "{device}", but torch finds no CUDA device here. Use device = "cpu".')


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch to one thread: the thread count changes the last bits of a sum."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
