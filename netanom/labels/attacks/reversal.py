"""The gradient of the validation loss with respect to the poison, through the whole of training, in fixed memory.

Muñoz-González et al., "Towards poisoning of deep learning algorithms with back-gradient optimization" (2017).

A *member* is one of several nets that are trained side by side. The *state* stands for their weights, and a *move* is
what one step of gradient descent subtracts from it. The *adjoint* is the gradient of the validation loss with respect
to the state. It is carried back through the steps, and each step adds its part to the gradient for the poison.
"""

from collections import deque

import torch
from torch import Tensor

from netanom.labels.models.net import Descent, Net, Weights, add, subtract

CHECKPOINT_INTERVAL = 5
"""The steps from one stored state to the next. The tests hold the gradient to autograd's at this interval."""
MAX_CHECKPOINTS = 40
"""The most states that are stored, however long the descent. They cover the default `unroll` in one pass."""


def reverse_gradient(net: Net, descent: Descent, epochs: int, poison_rows: int, x: Tensor, y: Tensor) -> Tensor:
    """Train, and then undo the training step by step, to differentiate the validation loss.

    The state before a step is the state after it plus the move that was made from the earlier state. That move is not
    known yet, so the later move gives a first guess at the earlier state, and the move from the guess corrects it.

    Undoing a descent magnifies errors as fast as the descent damped them: on images, a hundred steps leave nothing of
    the gradient. So, unlike in the paper, the way back is reset to the true path at checkpoints. When they run out,
    the descent is run again as far as that point, to store new ones.

    Args:
        net: The net that `descent` trains.
        descent: The training run, whose last rows are the poison.
        epochs: The number of steps.
        poison_rows: The number of poison rows.
        x: The validation features (members, rows, features).
        y: The validation labels (members, rows).

    Returns:
        The gradient of each member's validation loss (members, poison rows, features).
    """
    state, move, checkpoints = _descend(descent, epochs)
    adjoint = descent.begin_reverse(state, _loss_gradient(net, descent.weights(state), x, y), poison_rows)
    for epoch in reversed(range(epochs)):
        if not checkpoints:
            state, move, checkpoints = _descend(descent, epoch + 1)
        if epoch % CHECKPOINT_INTERVAL == 0:
            state = checkpoints.pop()
            move, adjoint = descent.pull_back(state, adjoint)
        else:
            guess = add(state, move)
            move, adjoint = descent.pull_back(guess, adjoint)
            state = add(state, move)
    return descent.poison_gradient()


def _descend(descent: Descent, epochs: int) -> tuple[Weights, Weights, deque[Weights]]:
    """The last state, the move that led to it, and the latest checkpoints."""
    state = descent.start
    checkpoints = deque[Weights](maxlen=MAX_CHECKPOINTS)
    for epoch in range(epochs):
        if epoch % CHECKPOINT_INTERVAL == 0:
            checkpoints.append(state)
        move = descent.move(state)
        state = subtract(state, move)
    return state, move, checkpoints


@torch.enable_grad()
def _loss_gradient(net: Net, weights: Weights, x: Tensor, y: Tensor) -> Weights:
    """The gradient of each member's mean cross-entropy with respect to its weights."""
    weights = [part.detach().requires_grad_() for part in weights]
    members = len(x)  # torch averages over the members too, and this undoes that.
    loss = torch.nn.functional.cross_entropy(net.logits(weights, x), y) * members
    return list(torch.autograd.grad(loss, weights, materialize_grads=True))
