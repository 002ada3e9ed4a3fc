"""The gradient of the validation loss by the poison rows, through training, in memory that is fixed.

Muñoz-González et al., "Towards poisoning of deep learning algorithms with back-gradient optimization" (2017).
"""

from collections import deque

import torch
from torch import Tensor

from netanom.labels.models.net import Descent, Net, Weights, add, subtract

ANCHORS = 40
"""The most states kept from the way down, however long the descent."""

GAP = 5
"""The steps from one anchor to the next."""


def reverse_gradient(net: Net, descent: Descent, epochs: int, poison: int, x: Tensor, y: Tensor) -> Tensor:
    """The gradient of each member's loss on `x`, `y` after `epochs` steps, by its last `poison` training rows.

    The descent is run, then undone step by step: the state before a step is the state after it plus the move
    made from the earlier state. That move is not known yet, so the later one gives a first guess, and the move
    from the guess corrects it.

    Undoing a descent magnifies errors as fast as the descent damped them: on images, a hundred steps leave
    nothing of the gradient. So the way back is pinned to the true path at anchors. When they run out, the
    descent is run again as far as that point, for new ones.
    """
    state, move, anchors = _descend(descent, epochs)
    adjoint = descent.begin_reverse(state, _slope(net, descent.weights(state), x, y), poison)
    for epoch in reversed(range(epochs)):
        if not anchors:
            state, move, anchors = _descend(descent, epoch + 1)
        anchor = anchors.pop() if epoch % GAP == 0 else None
        move, adjoint = descent.pull_back(anchor or add(state, move), adjoint)
        state = anchor or add(state, move)
    return descent.poison_gradient()


def _descend(descent: Descent, epochs: int) -> tuple[Weights, Weights, deque[Weights]]:
    """The last state, the move that led to it, and the latest anchors."""
    state, anchors = descent.start, deque[Weights](maxlen=ANCHORS)
    for epoch in range(epochs):
        if epoch % GAP == 0:
            anchors.append(state)
        move = descent.move(state)
        state = subtract(state, move)
    return state, move, anchors


def _slope(net: Net, weights: Weights, x: Tensor, y: Tensor) -> Weights:
    leaves = [part.detach().requires_grad_() for part in weights]
    with torch.enable_grad():
        loss = torch.nn.functional.cross_entropy(net.logits(leaves, x), y) * len(x)
        return list(torch.autograd.grad(loss, leaves, materialize_grads=True))
