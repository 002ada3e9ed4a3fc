"""The paper's net, one hidden layer of tanh units, with its derivatives written out.

At these sizes autograd spends most of its time on bookkeeping. Here a step and its reversal are a few dozen
batched operations for all members together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from netanom.labels.models.net import Descent, Net, Weights


@dataclass(frozen=True, kw_only=True)
class MLP(Net):
    """One hidden layer of `hidden` tanh units.

    >>> x, y = np.array([[[-1.0], [1.0]]]), np.array([[0, 1]])
    >>> loss, accuracy = MLP().fit(x, y, classes=2, seeds=[0]).evaluate(x, y)
    >>> accuracy
    array([1.])
    """

    hidden: int = 10

    def prepared(self, features: int, classes: int, seeds: Sequence[int]) -> tuple[Net, Weights]:
        """The first layer with its bias as a last column, the second, and its bias; drawn as torch's `Linear` does."""
        generators = [np.random.default_rng(seed) for seed in seeds]
        shapes = [(self.hidden, features + 1), (classes, self.hidden), (classes, 1)]
        return self, [
            self.tensor(np.stack([rng.uniform(-1, 1, shape) for rng in generators]) / np.sqrt(inputs))
            for shape, inputs in zip(shapes, [features, self.hidden, self.hidden], strict=True)
        ]

    def logits(self, weights: Weights, x: Tensor) -> Tensor:
        first, second, bias = weights
        return torch.baddbmm(bias, second, torch.baddbmm(first[..., -1:], first[..., :-1], x.mT).tanh())

    def descent(self, weights: Weights, x: Tensor, y: Tensor, steps: Tensor) -> Descent:
        rows, features = x.shape[1:]
        first = _GramLayer if rows < 1.5 * features else _PlainLayer
        return _MLPDescent(first(weights[0], torch.nn.functional.pad(x, (0, 1), value=1.0)), weights, y, steps)


class _PlainLayer:
    """The first layer, with its weights W as the state. An *error* is a gradient by its outputs W Xᵀ."""

    def __init__(self, initial: Tensor, x: Tensor) -> None:
        self.start, self.x, self.across = initial, x, x.mT.contiguous()

    def outputs(self, state: Tensor) -> Tensor:
        return torch.bmm(state, self.across)

    def move(self, error: Tensor) -> Tensor:
        return torch.bmm(error, self.x)

    def weights(self, state: Tensor) -> Tensor:
        return state

    def begin_reverse(self, state: Tensor, slope: Tensor, poison: int) -> Tensor:
        self.poison = poison
        self.total = torch.zeros_like(self.x[:, -poison:])
        return slope

    def error_adjoint(self, adjoint: Tensor) -> Tensor:
        return torch.bmm(adjoint, self.across)

    def pull_back(self, state: Tensor, adjoint: Tensor, error: Tensor, change: Tensor) -> Tensor:
        """`change` is the gradient of (move · adjoint) by this layer's outputs."""
        self.total.baddbmm_(change[..., -self.poison :].mT, state, alpha=-1)
        self.total.baddbmm_(error[..., -self.poison :].mT, adjoint, alpha=-1)
        return torch.baddbmm(adjoint, change, self.x, alpha=-1)

    def poison_gradient(self) -> Tensor:
        return self.total[..., :-1]


class _GramLayer:
    """The first layer as W₀ + A X, with A as the state.

    Descent moves W only within the span of the rows. With fewer rows than features it is cheaper to follow
    A, and the outputs W₀ Xᵀ + A (X Xᵀ), than W itself.
    """

    def __init__(self, initial: Tensor, x: Tensor) -> None:
        self.initial, self.x = initial, x
        self.gram, self.offset = x @ x.mT, initial @ x.mT
        self.start = torch.zeros_like(self.offset)

    def outputs(self, state: Tensor) -> Tensor:
        return torch.baddbmm(self.offset, state, self.gram)

    def move(self, error: Tensor) -> Tensor:
        return error

    def weights(self, state: Tensor) -> Tensor:
        return torch.baddbmm(self.initial, state, self.x)

    def begin_reverse(self, state: Tensor, slope: Tensor, poison: int) -> Tensor:
        self.poison = poison
        self.direct = state[..., -poison:].mT @ slope
        self.by_gram = torch.zeros_like(self.gram[:, -poison:])
        self.by_offset = torch.zeros_like(self.offset[..., -poison:])
        return slope @ self.x.mT

    def error_adjoint(self, adjoint: Tensor) -> Tensor:
        return adjoint

    def pull_back(self, state: Tensor, adjoint: Tensor, error: Tensor, change: Tensor) -> Tensor:
        at_poison = change[..., -self.poison :]
        self.by_offset -= at_poison
        self.by_gram.baddbmm_(at_poison.mT, state, alpha=-1)
        self.by_gram.baddbmm_(state[..., -self.poison :].mT, change, alpha=-1)
        return torch.baddbmm(adjoint, change, self.gram, alpha=-1)

    def poison_gradient(self) -> Tensor:
        return (self.direct + self.by_gram @ self.x + self.by_offset.mT @ self.initial)[..., :-1]


class _MLPDescent(Descent):
    def __init__(self, layer: _PlainLayer | _GramLayer, weights: Weights, y: Tensor, steps: Tensor) -> None:
        self.layer = layer
        self.start = [layer.start, *weights[1:]]
        self.steps = steps[:, None]
        one_hot = torch.nn.functional.one_hot(y, weights[2].shape[1]).mT.contiguous()
        self.target = -self.steps * one_hot
        self.minus_one, self.one, self.two = steps.new_tensor([-1, 1, 2])

    def _step(self, state: Weights) -> tuple[Weights, list[Tensor]]:
        """The move, and what was worked out on the way to it."""
        first, second, bias = state
        # tanh by way of the sigmoid, which torch works out several times faster.
        hidden = torch.add(self.minus_one, self.layer.outputs(first).mul_(self.two).sigmoid_(), alpha=2)
        chance = torch.baddbmm(bias, second, hidden).softmax(1)
        miss = torch.addcmul(self.target, chance, self.steps)
        tangent = torch.addcmul(self.one, hidden, hidden, value=-1)
        error = torch.bmm(second.mT, miss).mul_(tangent)
        move = [self.layer.move(error), torch.bmm(miss, hidden.mT), miss.sum(2, keepdim=True)]
        return move, [hidden, chance, miss, tangent, error]

    def move(self, state: Weights) -> Weights:
        return self._step(state)[0]

    def weights(self, state: Weights) -> Weights:
        return [self.layer.weights(state[0]), *state[1:]]

    def begin_reverse(self, state: Weights, slope: Weights, poison: int) -> Weights:
        return [self.layer.begin_reverse(state[0], slope[0], poison), *slope[1:]]

    def pull_back(self, state: Weights, adjoint: Weights) -> tuple[Weights, Weights]:
        """A Hessian-vector product: each `by_` is the gradient of (move · adjoint) by one value of `_step`."""
        move, (hidden, chance, miss, tangent, error) = self._step(state)
        second, (to_first, to_second, to_bias) = state[1], adjoint
        by_error = self.layer.error_adjoint(to_first)
        by_back = by_error * tangent
        by_chance = torch.baddbmm(to_bias, to_second, hidden).baddbmm_(second, by_back).mul_(self.steps)
        by_logits = by_chance.mul_(chance)
        by_logits = torch.addcmul(by_logits, chance, by_logits.sum(1, keepdim=True), value=-1)
        by_hidden = torch.bmm(to_second.mT, miss).baddbmm_(second.mT, by_logits)
        by_outputs = by_hidden.mul_(tangent).addcmul_(by_error * error, hidden, value=-2)
        return move, [
            self.layer.pull_back(state[0], to_first, error, by_outputs),
            torch.baddbmm(to_second, miss, by_back.mT, alpha=-1).baddbmm_(by_logits, hidden.mT, alpha=-1),
            to_bias - by_logits.sum(2, keepdim=True),
        ]

    def poison_gradient(self) -> Tensor:
        return self.layer.poison_gradient()
