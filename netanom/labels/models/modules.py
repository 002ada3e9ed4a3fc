"""Any `torch.nn.Module` as a net that can be attacked and defended, with derivatives from autograd."""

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
from netanom.labels.models.net import Descent, Net, Weights


def as_net(model: Any) -> Net:
    """The one-layer net for None, and a `TorchNet` around a module or whatever makes one."""
    if model is None:
        return MLP()
    return model if isinstance(model, Net) else TorchNet(model)


def cnn(features: int, classes: int) -> nn.Module:
    """The paper's CNN for square grey images: two 3 x 3 convolutions, each followed by 2 x 2 pooling."""
    side = math.isqrt(features)
    if side * side != features or side < 10:
        raise InputError(f'The CNN takes square images of 10 x 10 pixels or more, not {features} features. Use "mlp".')
    return nn.Sequential(
        nn.Unflatten(1, (1, side, side)),
        *(nn.Conv2d(1, 4, 3), nn.MaxPool2d(2), nn.Tanh()),
        *(nn.Conv2d(4, 8, 3), nn.MaxPool2d(2), nn.Tanh()),
        nn.Flatten(),
        nn.Linear(8 * (((side - 2) // 2 - 2) // 2) ** 2, classes),
    )


@dataclass(frozen=True)
class TorchNet(Net):
    """A module that maps (rows, features) to logits (rows, classes).

    `module` is a module, which then starts from the weights that it has; or a class or function that makes
    one, with no arguments or from the numbers of features and classes, which gets fresh weights for each seed.
    It is never changed. It runs in evaluation mode, since a descent with dropout could not be reversed.
    """

    module: nn.Module | Callable[..., nn.Module]
    _members: Sequence[nn.Module] = field(default=(), repr=False)

    def prepared(self, features: int, classes: int, seeds: Sequence[int]) -> tuple[Net, Weights]:
        members = [self._made(features, classes, seed) for seed in seeds]
        weights = [torch.stack(parts).detach() for parts in zip(*(_trained(m).values() for m in members), strict=True)]
        return replace(self, _members=members), weights

    def _made(self, features: int, classes: int, seed: int) -> nn.Module:
        name = getattr(self.module, "__name__", type(self.module).__name__)
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                if isinstance(self.module, nn.Module):
                    made = copy.deepcopy(self.module)
                else:
                    made = self.module(*(features, classes) * _takes_sizes(self.module))
                made = made.to("cpu", torch.float32).eval()
                shape = tuple(made(torch.zeros(2, features)).shape)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{name} is not a torch module for rows of {features} features ({type(error).__name__}: {error})."
            ) from error
        if shape != (2, classes) or not _trained(made):
            raise InputError(
                f"{name} must have weights to train, and give {classes} logits a row; two rows gave {shape}."
            )
        return made.to(self.device)

    def logits(self, weights: Weights, x: Tensor) -> Tensor:
        outputs = []
        for member, rows, *own in zip(self._members, x, *weights, strict=True):
            outputs.append(torch.func.functional_call(member, dict(zip(_trained(member), own, strict=True)), rows))
        return torch.stack(outputs).mT

    def descent(self, weights: Weights, x: Tensor, y: Tensor, steps: Tensor) -> Descent:
        return _AutogradDescent(self, weights, x, y, steps)


def _trained(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: part for name, part in module.named_parameters() if part.requires_grad}


def _takes_sizes(maker: Callable[..., nn.Module]) -> bool:
    parameters = inspect.signature(maker).parameters.values()
    return any(p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)


class _AutogradDescent(Descent):
    def __init__(self, net: Net, weights: Weights, x: Tensor, y: Tensor, steps: Tensor) -> None:
        self.net, self.start, self.x, self.y, self.steps = net, weights, x, y, steps

    @torch.enable_grad()
    def _move(self, state: Weights, x: Tensor, again: bool) -> tuple[Weights, Weights]:
        leaves = [part.detach().requires_grad_() for part in state]
        losses = nn.functional.cross_entropy(self.net.logits(leaves, x), self.y, reduction="none")
        move = torch.autograd.grad((losses * self.steps).sum(), leaves, create_graph=again, materialize_grads=True)
        return list(move), leaves

    def move(self, state: Weights) -> Weights:
        return self._move(state, self.x, again=False)[0]

    def weights(self, state: Weights) -> Weights:
        return state

    def begin_reverse(self, state: Weights, slope: Weights, poison: int) -> Weights:
        self.poison, self.total = poison, torch.zeros_like(self.x[:, -poison:])
        return slope

    @torch.enable_grad()
    def pull_back(self, state: Weights, adjoint: Weights) -> tuple[Weights, Weights]:
        x = self.x.detach().requires_grad_()
        move, leaves = self._move(state, x, again=True)
        product = torch.stack([(part * along).sum() for part, along in zip(move, adjoint, strict=True)]).sum()
        by_x, *by_state = torch.autograd.grad(product, [x, *leaves], materialize_grads=True)
        self.total -= by_x[:, -self.poison :]
        return [part.detach() for part in move], [a - b for a, b in zip(adjoint, by_state, strict=True)]

    def poison_gradient(self) -> Tensor:
        return self.total
