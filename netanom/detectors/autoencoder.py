"""`autoencoder`: a small neural network that learns to reproduce normal link loads."""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.core.extras import require
from netanom.detectors.scales import Confidence, above_zero
from netanom.network.routing import Routing

BINS_PER_STEP = 128


class Layer(NamedTuple):
    """A linear layer. It holds torch tensors in training, and NumPy arrays afterwards."""

    weights: Any
    bias: Any

    def __call__(self, inputs: Any) -> Any:
        return inputs @ self.weights + self.bias

    def as_arrays(self) -> "Layer":
        """The layer with NumPy arrays in place of its tensors."""
        weights = self.weights.detach().numpy()
        bias = self.bias.detach().numpy()
        return Layer(weights.astype(float), bias.astype(float))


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
        require("torch", "The autoencoder")

    def fit(self, loads: Floats, routing: Routing) -> Self:
        """Train on bins x links in Mbit/s. The routing is not used."""
        self.mean_ = loads.mean(axis=0)
        self.scales_ = above_zero(loads.std(axis=0))
        self.layers_ = self._train(self._standardised(loads))
        self.threshold_ = float(np.quantile(self.score(loads), self.confidence))
        return self

    def score(self, loads: Floats) -> Floats:
        inputs = self._standardised(loads)
        errors = inputs - _reproduce(inputs, self.layers_, np.tanh)
        return np.square(errors).sum(axis=1)

    def _standardised(self, loads: Floats) -> Floats:
        return (loads - self.mean_) / self.scales_

    def _train(self, standardised: Floats) -> list[Layer]:
        """The layers, as NumPy arrays, that have learnt to reproduce these bins x links."""
        import torch

        inputs = torch.from_numpy(standardised.astype(np.float32))

        # NumPy draws the random numbers, since torch's generator is shared by all threads.
        rng = np.random.default_rng(self.seed)
        links = inputs.shape[1]
        layers = []
        for fan_in, fan_out in pairwise([links, self.hidden, self.code, self.hidden, links]):
            weights = torch.tensor(rng.normal(0, fan_in**-0.5, (fan_in, fan_out)), dtype=torch.float32)
            bias = torch.zeros(fan_out, dtype=torch.float32)
            layers.append(Layer(weights.requires_grad_(), bias.requires_grad_()))
        bins_by_step = torch.from_numpy(rng.integers(len(inputs), size=(self.steps, BINS_PER_STEP)))

        parameters = [tensor for layer in layers for tensor in layer]
        optimiser = torch.optim.Adam(parameters, fused=True)
        with torch.enable_grad():
            for step, bins in enumerate(bins_by_step):
                optimiser.param_groups[0]["lr"] = self.learning_rate * (1 - step / self.steps)
                optimiser.zero_grad()
                batch = inputs[bins]
                outputs = _reproduce(batch, layers, torch.tanh)
                loss = torch.nn.functional.mse_loss(outputs, batch)
                loss.backward()
                optimiser.step()
        return [layer.as_arrays() for layer in layers]


def _reproduce(inputs: Any, layers: list[Layer], tanh: Callable[[Any], Any]) -> Any:
    """The network's output for bins x links, as torch tensors or as NumPy arrays."""
    to_hidden, to_code, from_code, to_links = layers
    code = to_code(tanh(to_hidden(inputs)))
    return to_links(tanh(from_code(code)))
