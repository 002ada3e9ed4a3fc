"""`autoencoder`: a small neural network that learns to reproduce normal link loads."""

from importlib.util import find_spec
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.detectors.base import Cost
from netanom.detectors.links.limits import Confidence, above_zero
from netanom.network.routing import Routing

BATCH = 128


@dataclass(kw_only=True)
class Autoencoder:
    """Scores a bin by the squared error with which an autoencoder reproduces its standardised link loads.

    The layers are links, `hidden`, `code`, `hidden`, links, with tanh after the hidden ones. Training needs torch.
    """

    hidden: PositiveInt = 32
    """The units of the layers on either side of the code."""

    code: PositiveInt = 8
    """The units of the narrowest layer."""

    steps: PositiveInt = 300
    """Steps of Adam, each on 128 random bins."""

    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    """Adam's first step size, which falls to zero in a straight line."""

    confidence: Confidence = 0.995
    """The threshold is this quantile of the training scores."""

    seed: NonNegativeInt = 0
    """Sets the first weights and the bins of each step."""

    def __post_init__(self) -> None:
        if find_spec("torch") is None:
            raise InputError('The autoencoder needs torch. In a clone of netanom, run: pip install ".[labels]"')

    def fit(self, loads: Floats, routing: Routing) -> Self:
        import torch

        rng = np.random.default_rng(self.seed)
        self.mean_, self.scales_ = loads.mean(axis=0), above_zero(loads.std(axis=0))
        inputs = torch.from_numpy(((loads - self.mean_) / self.scales_).astype(np.float32))
        weights = [
            torch.tensor(first, dtype=torch.float32, requires_grad=True)
            for before, after in pairwise([loads.shape[1], self.hidden, self.code, self.hidden, loads.shape[1]])
            for first in (rng.normal(0, before**-0.5, (before, after)), np.zeros(after))
        ]
        optimiser = torch.optim.Adam(weights, fused=True)
        with torch.enable_grad():
            for step, bins in enumerate(torch.from_numpy(rng.integers(len(loads), size=(self.steps, BATCH)))):
                optimiser.param_groups[0]["lr"] = self.learning_rate * (1 - step / self.steps)
                optimiser.zero_grad()
                batch = inputs[bins]
                torch.nn.functional.mse_loss(_reproduce(batch, weights, torch.tanh), batch).backward()
                optimiser.step()
        self.weights_ = [weight.detach().numpy().astype(float) for weight in weights]
        self.threshold_ = float(np.quantile(self.score(loads), self.confidence))
        return self

    def score(self, loads: Floats) -> Floats:
        inputs = (loads - self.mean_) / self.scales_
        errors = inputs - _reproduce(inputs, self.weights_, np.tanh)
        return np.einsum("tl,tl->t", errors, errors)

    def estimate_cost(self, routing: Routing, rejecting: bool) -> Cost:
        return Cost(self.steps * (6e-4 + 2e-6 * len(routing.links)), 4e-5 * len(routing.links))


def _reproduce(inputs: Any, weights: list[Any], tanh: Any) -> Any:
    """The network's output, for torch tensors or NumPy arrays. `weights` holds each layer's matrix and bias."""
    w1, b1, w2, b2, w3, b3, w4, b4 = weights
    code = tanh(inputs @ w1 + b1) @ w2 + b2
    return tanh(code @ w3 + b3) @ w4 + b4
