"""Back-gradient poisoning: flipped rows move to where they raise the validation loss of the net that trains on them.

Muñoz-González et al., "Towards poisoning of deep learning algorithms with back-gradient optimization" (2017), as
Müller, Roschmann and Böttinger (2020) use it.

The poison starts as real rows with wrong labels (`flip.py`). Their features then climb the gradient of the validation
loss (`ascent.py`). The name comes from how that gradient is found: by running the training backwards (`reversal.py`).
A *member* is one of the splits that are poisoned side by side.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from torch import Tensor

from netanom.core.arguments import checked
from netanom.labels import LIKELIHOOD, STEP_SIZE, STEPS, UNROLL
from netanom.labels.attacks.ascent import Ascent
from netanom.labels.attacks.base import AttackContext
from netanom.labels.attacks.flip import Flip, flip
from netanom.labels.data.rows import Poisoned, Split
from netanom.labels.models.torch_net import as_net


@dataclass(frozen=True, kw_only=True)
class BackGradient(Flip):
    """Moves flipped rows to where they raise the trained net's loss most. See `back_gradient` for the settings."""

    steps: int = STEPS
    unroll: int = UNROLL
    step_size: float = STEP_SIZE

    def poison(self, context: AttackContext) -> Poisoned:
        return self.poison_many([context])[0]

    def poison_many(self, contexts: Sequence[AttackContext]) -> list[Poisoned]:
        splits = [context.split for context in contexts]
        return back_gradient(splits, contexts[0].rate, model=contexts[0].model, **asdict(self))


@dataclass(frozen=True, kw_only=True)
class Stealthy(BackGradient):
    """Back-gradient poison whose labels a net trained on the clean rows finds likely."""

    likelihood: float = LIKELIHOOD


@checked
def back_gradient(
    splits: Sequence[Split],
    rate: float = 0.1,
    *,
    model: Any = None,
    steps: int = STEPS,
    unroll: int = UNROLL,
    step_size: float = STEP_SIZE,
    likelihood: float = 0.0,
    in_place: bool = False,
) -> list[Poisoned]:
    """Poison several splits of one dataset in one batch. The attacker knows the net and its training rows.

    Args:
        splits: Splits of equal sizes.
        rate: The poison's share of the poisoned training set. It starts as `flip` leaves it.
        model: A `Net` or a `torch.nn.Module`; by default, the `MLP`.
        steps: How often all poison rows move along the gradient of the validation loss.
        unroll: The epochs of training that are run and reversed for each gradient: the paper's T.
        step_size: The length of the first move, as a share of the diagonal of the feature range. Later ones shrink.
        likelihood: The least probability that a net trained on the clean rows must give each poison label.
        in_place: Start from training rows, in place of validation rows that are added.

    Returns:
        The poisoned training set of each split.

    >>> from netanom.labels import load_dataset
    >>> split = load_dataset("points").split(seed=0)
    >>> (poisoned,) = back_gradient([split], steps=3)
    >>> bool(((split.low <= poisoned.x) & (poisoned.x <= split.high)).all())
    True
    """
    flipped = [flip(split, rate, in_place=in_place) for split in splits]
    if len(flipped[0].poison) == 0:
        return flipped
    ascent = Ascent(splits, flipped, as_net(model), unroll)
    # Run the whole ascent, and keep only the poison after its last step.
    (last,) = deque(climb(ascent, steps, step_size, likelihood), maxlen=1)
    return [rows.moved(poison) for rows, poison in zip(flipped, last.cpu().numpy(), strict=True)]


def climb(ascent: Ascent, steps: int, step_size: float, likelihood: float = 0.0) -> Iterator[Tensor]:
    """Yield the poison (members, poison rows, features) at the start and after each step.

    Args:
        ascent: The poison's start, its gradient and its bounds.
        steps: The number of steps.
        step_size: The length of the first, as a share of the diagonal of the feature range. It shrinks linearly.
        likelihood: The least probability that a clean model must give each poison label; 0 for no such limit.
    """

    def project(poison: Tensor) -> Tensor:
        poison = ascent.clip(poison)
        if likelihood:
            poison = ascent.make_likely(poison, ascent.labels, likelihood)
        return poison

    # `poison` itself is never rounded to valid rows, so that small moves can add up to a new category.
    poison = project(ascent.start)
    yield ascent.valid(poison)
    for step in range(steps):
        size = step_size * (1 - step / steps)
        poison = project(poison + ascent.step(ascent.gradient(poison), poison, size))
        yield ascent.valid(poison)
