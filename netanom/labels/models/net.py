"""What attacks and defences need from a neural net: full-batch gradient descent, for several nets at once.

A *member* is one net with its own rows and initial weights, such as one repeat or one fold. Members are trained side by
side, so every tensor has the member as its first axis. Rows are (members, rows, features), labels are (members, rows),
and logits are (members, classes, rows).

*Full-batch* means that every step uses all training rows, so a step is an epoch. *Logits* are a net's scores for the
classes, before the softmax. `mlp.py` and `torch_net.py` implement the two interfaces here, `Net` and `Descent`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError

Weights: TypeAlias = list[Tensor]


class Descent(ABC):
    """One run of gradient descent on fixed rows, which can also be differentiated in reverse.

    A *state* stands for the weights, in any form that suits the net. One step is `state - move(state)`. The *adjoint*
    is the gradient of an outer loss, such as the validation loss after training, with respect to a state.
    """

    start: Weights
    """The state before the first step."""

    @abstractmethod
    def move(self, state: Weights) -> Weights:
        """What one step subtracts from the state: the learning rate times the gradient of the training loss."""

    @abstractmethod
    def weights(self, state: Weights) -> Weights:
        """The net's weights in this state."""

    @abstractmethod
    def begin_reverse(self, state: Weights, gradient: Weights, poison_rows: int) -> Weights:
        """Begin to add up the outer loss's gradient with respect to the poison.

        Args:
            state: The last state.
            gradient: The outer loss's gradient with respect to the last weights.
            poison_rows: How many of the last training rows are poison.

        Returns:
            The adjoint of the last state.
        """

    @abstractmethod
    def pull_back(self, state: Weights, adjoint: Weights) -> tuple[Weights, Weights]:
        """Given the `adjoint` one step after `state`, return the move from `state` and the adjoint of `state`."""

    @abstractmethod
    def poison_gradient(self) -> Tensor:
        """The outer loss's gradient (members, poison rows, features), over the steps that were pulled back so far."""


@dataclass(frozen=True, kw_only=True)
class Net(ABC):
    """An architecture and its training: full-batch gradient descent on the mean cross-entropy."""

    learning_rate: float = 0.1
    epochs: int = 400
    device: str = "cpu"

    @abstractmethod
    def prepared(self, features: int, classes: int, seeds: Sequence[int]) -> tuple["Net", Weights]:
        """Set up the members.

        Args:
            features: The number of features in a row.
            classes: The number of classes.
            seeds: A seed for each member's initial weights.

        Returns:
            This net, ready for rows of that size, and its initial weights.
        """

    @abstractmethod
    def logits(self, weights: Weights, x: Tensor) -> Tensor:
        """Each member's logits for its own rows. Autograd can differentiate them."""

    @abstractmethod
    def descent(self, weights: Weights, x: Tensor, y: Tensor, row_rates: Tensor) -> Descent:
        """Begin a run of gradient descent.

        Args:
            weights: The initial weights.
            x: Features (members, rows, features).
            y: Class numbers (members, rows).
            row_rates: Each row's share of the learning rate (members, rows). A move adds up the rows' gradients, each
                times its share.
        """

    def tensor(self, values: Floats | Ints | Bools) -> Tensor:
        """A copy of `values` on this net's device: labels as integers, and all else in single precision."""
        dtype = np.int64 if np.issubdtype(values.dtype, np.integer) else np.float32
        return torch.from_numpy(np.array(values, dtype=dtype, order="C")).to(self.device)

    def fit(self, x: Floats, y: Ints, classes: int, seeds: Sequence[int], keep: Bools | None = None) -> "FittedNet":
        """Train a member for each seed.

        Args:
            x: Features (members, rows, features).
            y: Class numbers (members, rows).
            classes: The number of classes.
            seeds: Each member's seed for its initial weights.
            keep: True (members, rows) at the rows to train on; by default all.
        """
        if keep is None:
            keep = np.ones(y.shape, bool)
        kept_rows = np.maximum(keep.sum(axis=1, keepdims=True), 1)
        row_rates = self.learning_rate * keep / kept_rows
        net, initial = self.prepared(x.shape[2], classes, seeds)
        descent = net.descent(initial, self.tensor(x), self.tensor(y), self.tensor(row_rates))
        state = descent.start
        for _ in range(self.epochs):
            state = subtract(state, descent.move(state))
        weights = descent.weights(state)
        self.check_finite(*weights)
        return FittedNet(net, weights)

    def check_finite(self, *tensors: Tensor) -> None:
        """Refuse the results of a descent that diverged."""
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise InputError(
                f"Training diverged at a learning rate of {self.learning_rate:g}. Lower it, or scale the features."
            )


class Performance(NamedTuple):
    """How well each member predicts its rows. Both arrays are (members,)."""

    loss: Floats
    """The mean cross-entropy."""
    accuracy: Floats


@dataclass(frozen=True)
class FittedNet:
    """Trained members."""

    net: Net
    weights: Weights

    def log_probabilities(self, x: Floats) -> Floats:
        """The log-probabilities (members, rows, classes) that each member gives its own rows of `x`."""
        with torch.no_grad():
            logits = self.net.logits(self.weights, self.net.tensor(x))
        return logits.log_softmax(1).mT.cpu().double().numpy()

    def predict(self, x: Floats) -> Ints:
        """The likeliest class (members, rows)."""
        return self.log_probabilities(x).argmax(axis=2)

    def evaluate(self, x: Floats, y: Ints) -> Performance:
        """Each member's loss and accuracy on its own rows of `x` and `y`."""
        log_probabilities = self.log_probabilities(x)
        of_label = np.take_along_axis(log_probabilities, y[..., None], axis=2)
        is_right = log_probabilities.argmax(axis=2) == y
        return Performance(loss=-of_label.mean(axis=(1, 2)), accuracy=is_right.mean(axis=1))


def add(state: Weights, move: Weights) -> Weights:
    """The sum of two lists of tensors."""
    return [part + change for part, change in zip(state, move, strict=True)]


def subtract(state: Weights, move: Weights) -> Weights:
    """The difference of two lists of tensors."""
    return [part - change for part, change in zip(state, move, strict=True)]


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks."""
    if device != "cpu" and not torch.cuda.is_available():
        raise InputError(f'device = "{device}", but torch finds no CUDA device here. Use device = "cpu".')


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch to one thread, because the number of threads changes the last bits of a sum."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
