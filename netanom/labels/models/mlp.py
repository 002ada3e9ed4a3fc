"""The net of Müller, Roschmann and Böttinger (2020), one hidden layer of tanh units, with its derivatives written out.

At these sizes autograd spends most of its time on bookkeeping. Here a step and its reversal are a few dozen batched
operations for all members together, which makes the attacks about 15 times as fast. `torch_net.py` does the same work
for any net in a few lines of autograd, so read that first.

A *member* is one of several nets that are trained side by side, and is the first axis of every tensor. The *state*
stands for their weights, and a *move* is what one step subtracts from it. The *adjoint* is the gradient of the
validation loss with respect to the state. In torch, `bmm(a, b)` is each member's a @ b, `baddbmm(c, a, b)` is
c + a @ b, `addcmul(c, a, b)` is c + a * b, and `.mT` is the transpose. `alpha` or `value` scales the product.

With X the rows (a column of ones appended), Y their one-hot labels and r each row's share of the learning rate, one
step computes

    H = tanh(W1 Xᵀ)              `hidden`
    P = softmax(W2 H + b)        `probabilities`
    E2 = r (P - Y)               `output_error`
    E1 = (W2ᵀ E2) (1 - H²)       `hidden_error`, elementwise in the second factor

and subtracts E1 X from W1, E2 Hᵀ from W2, and the row sums of E2 from b.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from netanom.labels.models.net import Descent, Net, Weights


@dataclass(frozen=True, kw_only=True)
class MLP(Net):
    """One hidden layer of `hidden` tanh units. Its weights are W1 with its bias as a last column, W2 and b.

    >>> x = np.array([[[-1.0], [1.0]]])
    >>> y = np.array([[0, 1]])
    >>> MLP().fit(x, y, classes=2, seeds=[0]).evaluate(x, y).accuracy
    array([1.])
    """

    hidden: int = 10

    def prepared(self, features: int, classes: int, seeds: Sequence[int]) -> tuple[Net, Weights]:
        generators = [np.random.default_rng(seed) for seed in seeds]

        def drawn(shape: tuple[int, int], inputs: int) -> Tensor:
            """Uniform within 1 / sqrt(inputs), as in torch's `Linear`."""
            return self.tensor(np.stack([rng.uniform(-1, 1, shape) for rng in generators]) / np.sqrt(inputs))

        first = drawn((self.hidden, features + 1), inputs=features)
        second = drawn((classes, self.hidden), inputs=self.hidden)
        bias = drawn((classes, 1), inputs=self.hidden)
        return self, [first, second, bias]

    def logits(self, weights: Weights, x: Tensor) -> Tensor:
        first, second, bias = weights
        first_bias = first[..., -1:]
        hidden = torch.baddbmm(first_bias, first[..., :-1], x.mT).tanh()
        return torch.baddbmm(bias, second, hidden)

    def descent(self, weights: Weights, x: Tensor, y: Tensor, row_rates: Tensor) -> Descent:
        rows, features = x.shape[1:]
        # A step takes two products of rows x features in the plain form, and one of rows x rows in the Gram form.
        layer_type = _GramLayer if rows < 1.5 * features else _PlainLayer
        with_ones = torch.nn.functional.pad(x, (0, 1), value=1.0)
        return _MLPDescent(layer_type(weights[0], with_ones), weights, y, row_rates)


class _PlainLayer:
    """The first layer, with its weights W1 as the state. The methods are this layer's part of those of `Descent`."""

    def __init__(self, initial: Tensor, x: Tensor) -> None:
        self.start = initial
        self.x = x
        self.x_transposed = x.mT.contiguous()

    def outputs(self, state: Tensor) -> Tensor:
        """W1 Xᵀ."""
        return torch.bmm(state, self.x_transposed)

    def move(self, error: Tensor) -> Tensor:
        """The move of the state, from E1."""
        return torch.bmm(error, self.x)

    def weights(self, state: Tensor) -> Tensor:
        return state

    def begin_reverse(self, state: Tensor, gradient: Tensor, poison_rows: int) -> Tensor:
        self.poison = slice(-poison_rows, None)
        self.d_poison = torch.zeros_like(self.x[:, self.poison])
        return gradient

    def d_error(self, adjoint: Tensor) -> Tensor:
        """The gradient of (move · adjoint) with respect to E1."""
        return torch.bmm(adjoint, self.x_transposed)

    def pull_back(self, state: Tensor, adjoint: Tensor, error: Tensor, d_outputs: Tensor) -> Tensor:
        """The adjoint one step earlier. `d_outputs` is the gradient of (move · adjoint) with respect to W1 Xᵀ."""
        # The poison enters a step twice: in the outputs W1 Xᵀ, and in the move E1 X.
        self.d_poison.baddbmm_(d_outputs[..., self.poison].mT, state, alpha=-1)
        self.d_poison.baddbmm_(error[..., self.poison].mT, adjoint, alpha=-1)
        return torch.baddbmm(adjoint, d_outputs, self.x, alpha=-1)

    def poison_gradient(self) -> Tensor:
        return self.d_poison[..., :-1]  # Without the column of ones.


class _GramLayer:
    """The first layer as W1 = W0 + A X, with A as the state. It has the methods of `_PlainLayer`.

    Descent moves W1 only within the span of the rows. With fewer rows than features, as with images, it is cheaper to
    follow A than W1. The outputs are then the offset W0 Xᵀ plus A times the Gram matrix X Xᵀ.
    """

    def __init__(self, initial: Tensor, x: Tensor) -> None:
        self.initial = initial
        self.x = x
        self.gram = x @ x.mT
        self.offset = initial @ x.mT
        self.start = torch.zeros_like(self.offset)

    def outputs(self, state: Tensor) -> Tensor:
        return torch.baddbmm(self.offset, state, self.gram)

    def move(self, error: Tensor) -> Tensor:
        return error

    def weights(self, state: Tensor) -> Tensor:
        return torch.baddbmm(self.initial, state, self.x)

    def begin_reverse(self, state: Tensor, gradient: Tensor, poison_rows: int) -> Tensor:
        # The poison enters in three places: the last weights W0 + A X, the Gram matrix and the offset.
        self.poison = slice(-poison_rows, None)
        self.d_poison_in_weights = state[..., self.poison].mT @ gradient
        self.d_gram = torch.zeros_like(self.gram[:, self.poison])
        self.d_offset = torch.zeros_like(self.offset[..., self.poison])
        return gradient @ self.x.mT

    def d_error(self, adjoint: Tensor) -> Tensor:
        return adjoint

    def pull_back(self, state: Tensor, adjoint: Tensor, error: Tensor, d_outputs: Tensor) -> Tensor:
        at_poison = d_outputs[..., self.poison]
        self.d_offset -= at_poison
        self.d_gram.baddbmm_(at_poison.mT, state, alpha=-1)
        self.d_gram.baddbmm_(state[..., self.poison].mT, d_outputs, alpha=-1)
        return torch.baddbmm(adjoint, d_outputs, self.gram, alpha=-1)

    def poison_gradient(self) -> Tensor:
        d_poison = self.d_poison_in_weights + self.d_gram @ self.x + self.d_offset.mT @ self.initial
        return d_poison[..., :-1]


class _Step(NamedTuple):
    """One step's move, and the values that lead to it, as the top of this file defines them."""

    move: Weights
    hidden: Tensor
    probabilities: Tensor
    output_error: Tensor
    tanh_slope: Tensor
    """1 - H²."""
    hidden_error: Tensor


class _MLPDescent(Descent):
    """Gradient descent on the `MLP`. The state is the first layer's state, W2 and b."""

    def __init__(self, layer: _PlainLayer | _GramLayer, weights: Weights, y: Tensor, row_rates: Tensor) -> None:
        _, second, bias = weights
        self.layer = layer
        self.start = [layer.start, second, bias]
        self.row_rates = row_rates[:, None]
        one_hot = torch.nn.functional.one_hot(y, bias.shape[1]).mT.contiguous()
        self.minus_targets = -self.row_rates * one_hot
        # Constants are made tensors once, since torch would convert a Python number at every step.
        self.minus_one = row_rates.new_tensor(-1)
        self.one = row_rates.new_tensor(1)
        self.two = row_rates.new_tensor(2)

    def _step(self, state: Weights) -> _Step:
        """The forward and the backward pass, by the formulas at the top of this file."""
        first, second, bias = state
        # tanh(z) = 2 sigmoid(2 z) - 1, and torch computes the sigmoid several times faster.
        sigmoid = self.layer.outputs(first).mul_(self.two).sigmoid_()
        hidden = torch.add(self.minus_one, sigmoid, alpha=2)
        probabilities = torch.baddbmm(bias, second, hidden).softmax(1)
        output_error = torch.addcmul(self.minus_targets, probabilities, self.row_rates)
        tanh_slope = torch.addcmul(self.one, hidden, hidden, value=-1)
        hidden_error = torch.bmm(second.mT, output_error).mul_(tanh_slope)
        move = [self.layer.move(hidden_error), torch.bmm(output_error, hidden.mT), output_error.sum(2, keepdim=True)]
        return _Step(move, hidden, probabilities, output_error, tanh_slope, hidden_error)

    def move(self, state: Weights) -> Weights:
        return self._step(state).move

    def weights(self, state: Weights) -> Weights:
        return [self.layer.weights(state[0]), *state[1:]]

    def begin_reverse(self, state: Weights, gradient: Weights, poison_rows: int) -> Weights:
        return [self.layer.begin_reverse(state[0], gradient[0], poison_rows), *gradient[1:]]

    def pull_back(self, state: Weights, adjoint: Weights) -> tuple[Weights, Weights]:
        """A Hessian-vector product: `_step` in reverse. Each `d_v` is the gradient of (move · adjoint) by v."""
        step = self._step(state)
        first, second, _ = state
        first_adjoint, second_adjoint, bias_adjoint = adjoint
        d_hidden_error = self.layer.d_error(first_adjoint)
        d_backpropagated = d_hidden_error * step.tanh_slope  # By W2ᵀ E2.
        d_output_error = torch.baddbmm(bias_adjoint, second_adjoint, step.hidden).baddbmm_(second, d_backpropagated)
        # Back through the softmax.
        weighted = d_output_error.mul_(self.row_rates).mul_(step.probabilities)
        d_logits = torch.addcmul(weighted, step.probabilities, weighted.sum(1, keepdim=True), value=-1)
        # Back through the tanh, which enters both H and the slope in E1.
        d_hidden = torch.bmm(second_adjoint.mT, step.output_error).baddbmm_(second.mT, d_logits)
        d_outputs = d_hidden.mul_(step.tanh_slope)
        d_outputs.addcmul_(d_hidden_error * step.hidden_error, step.hidden, value=-2)

        earlier_first = self.layer.pull_back(first, first_adjoint, step.hidden_error, d_outputs)
        earlier_second = torch.baddbmm(second_adjoint, step.output_error, d_backpropagated.mT, alpha=-1)
        earlier_second.baddbmm_(d_logits, step.hidden.mT, alpha=-1)
        earlier_bias = bias_adjoint - d_logits.sum(2, keepdim=True)
        return step.move, [earlier_first, earlier_second, earlier_bias]

    def poison_gradient(self) -> Tensor:
        return self.layer.poison_gradient()
