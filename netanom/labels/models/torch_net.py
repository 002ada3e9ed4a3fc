"""Any `torch.nn.Module` as a net that can be attacked and defended, with derivatives from autograd.

A *member* is one of several nets that are trained side by side, and is the first axis of every tensor. The *state* is
their weights, and a *move* is what one step of gradient descent subtracts from it. The *adjoint* is the gradient of the
validation loss with respect to the state, which `pull_back` carries back by one step. `net.py` gives the shapes.
"""

import copy
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from netanom.core.errors import InputError
from netanom.labels.models.mlp import MLP
from netanom.labels.models.net import Descent, Net, Weights, subtract


def as_net(model: Any) -> Net:
    """The default `MLP` for None, a `Net` as it is, and a `TorchNet` around a module or whatever makes one."""
    if model is None:
        return MLP()
    if isinstance(model, Net):
        return model
    return TorchNet(model)


def cnn(features: int, classes: int) -> nn.Module:
    """The CNN of Müller et al. for square grey images: two 3 x 3 convolutions, each followed by 2 x 2 pooling."""
    side = math.isqrt(features)
    if side * side != features or side < 10:  # Smaller images shrink to nothing.
        raise InputError(f'The CNN takes square images of 10 x 10 pixels or more, not {features} features. Use "mlp".')
    side_after_one = (side - 2) // 2
    side_after_two = (side_after_one - 2) // 2
    return nn.Sequential(
        nn.Unflatten(1, (1, side, side)),
        nn.Conv2d(1, 4, 3),
        nn.MaxPool2d(2),
        nn.Tanh(),
        nn.Conv2d(4, 8, 3),
        nn.MaxPool2d(2),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(8 * side_after_two**2, classes),
    )


@dataclass(frozen=True)
class TorchNet(Net):
    """A torch module that maps (rows, features) to logits (rows, classes).

    The module is never changed. It runs in evaluation mode, since a descent with dropout could not be reversed.

    Args:
        module: A module, which then starts from the weights that it has. Or a class or function that makes one, with
            no arguments or from the numbers of features and classes; each seed then gets fresh weights.
    """

    module: nn.Module | Callable[..., nn.Module]
    _members: Sequence[nn.Module] = field(default=(), repr=False)

    def prepared(self, features: int, classes: int, seeds: Sequence[int]) -> tuple[Net, Weights]:
        members = [self._new_member(features, classes, seed) for seed in seeds]
        # Stack each parameter over the members, so that the member is its first axis.
        by_parameter = zip(*(_trainable(member).values() for member in members), strict=True)
        weights = [torch.stack(parameters).detach() for parameters in by_parameter]
        return replace(self, _members=members), weights

    def _new_member(self, features: int, classes: int, seed: int) -> nn.Module:
        """A fresh module, checked on two rows."""
        name = getattr(self.module, "__name__", type(self.module).__name__)
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                if isinstance(self.module, nn.Module):
                    member = copy.deepcopy(self.module)
                elif _needs_arguments(self.module):
                    member = self.module(features, classes)
                else:
                    member = self.module()
                member = member.to("cpu", torch.float32).eval()
                shape = tuple(member(torch.zeros(2, features)).shape)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{name} is not a torch module for rows of {features} features ({type(error).__name__}: {error})."
            ) from error
        if shape != (2, classes) or not _trainable(member):
            raise InputError(
                f"{name} must have weights to train, and give {classes} logits a row; two rows gave {shape}."
            )
        return member.to(self.device)

    def logits(self, weights: Weights, x: Tensor) -> Tensor:
        outputs = []
        for member, rows, *own_weights in zip(self._members, x, *weights, strict=True):
            parameters = dict(zip(_trainable(member), own_weights, strict=True))
            outputs.append(torch.func.functional_call(member, parameters, rows))
        return torch.stack(outputs).mT

    def descent(self, weights: Weights, x: Tensor, y: Tensor, row_rates: Tensor) -> Descent:
        return _AutogradDescent(self, weights, x, y, row_rates)


def _trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def _needs_arguments(maker: Callable[..., nn.Module]) -> bool:
    """Whether a class or function cannot be called without arguments."""
    try:
        inspect.signature(maker).bind()
    except TypeError:
        return True
    return False


class _AutogradDescent(Descent):
    """Gradient descent on any net. The state is simply its weights, and `Descent` describes the methods."""

    def __init__(self, net: Net, weights: Weights, x: Tensor, y: Tensor, row_rates: Tensor) -> None:
        self.net = net
        self.start = weights
        self.x = x
        self.y = y
        self.row_rates = row_rates

    def _differentiate(self, weights: Weights, x: Tensor, create_graph: bool) -> Weights:
        """The move from `weights`, which must require gradients."""
        losses = nn.functional.cross_entropy(self.net.logits(weights, x), self.y, reduction="none")
        total = (losses * self.row_rates).sum()
        return list(torch.autograd.grad(total, weights, create_graph=create_graph, materialize_grads=True))

    @torch.enable_grad()
    def move(self, state: Weights) -> Weights:
        weights = [part.detach().requires_grad_() for part in state]
        return self._differentiate(weights, self.x, create_graph=False)

    def weights(self, state: Weights) -> Weights:
        return state

    def begin_reverse(self, state: Weights, gradient: Weights, poison_rows: int) -> Weights:
        self.poison = slice(-poison_rows, None)
        self.d_poison = torch.zeros_like(self.x[:, self.poison])
        return gradient

    @torch.enable_grad()
    def pull_back(self, state: Weights, adjoint: Weights) -> tuple[Weights, Weights]:
        """The gradient of (move · adjoint) gives the Hessian-vector products for the rows and the weights at once."""
        x = self.x.detach().requires_grad_()
        weights = [part.detach().requires_grad_() for part in state]
        move = self._differentiate(weights, x, create_graph=True)
        terms = [(part * direction).sum() for part, direction in zip(move, adjoint, strict=True)]
        product = torch.stack(terms).sum()
        d_x, *d_weights = torch.autograd.grad(product, [x, *weights], materialize_grads=True)
        self.d_poison -= d_x[:, self.poison]
        return [part.detach() for part in move], subtract(adjoint, d_weights)

    def poison_gradient(self) -> Tensor:
        return self.d_poison
