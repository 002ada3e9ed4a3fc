"""Back-gradient poisoning: flipped rows climb the validation loss of the net that is trained on them."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from netanom.labels import LIKELIHOOD, STEP_SIZE, STEPS, UNROLL
from netanom.labels.attacks.ascent import Ascent
from netanom.labels.attacks.base import AttackContext
from netanom.labels.attacks.flip import Flip, flip
from netanom.labels.data.rows import Poisoned, Split
from netanom.labels.models.modules import as_net
from netanom.labels.models.net import Net


@dataclass(frozen=True, kw_only=True)
class BackGradient(Flip):
    """Moves flipped rows to where they raise the trained net's loss most. See `back_gradient` for the settings."""

    steps: int = STEPS
    unroll: int = UNROLL
    step_size: float = STEP_SIZE

    def poison(self, context: AttackContext) -> Poisoned:
        return self.poison_many([context])[0]

    def poison_many(self, contexts: Sequence[AttackContext]) -> list[Poisoned]:
        splits, first = [context.split for context in contexts], contexts[0]
        return back_gradient(splits, first.rate, model=first.model, **vars(self))


@dataclass(frozen=True, kw_only=True)
class Stealthy(BackGradient):
    """Back-gradient poison whose labels a net trained on the clean rows finds likely."""

    likelihood: float = LIKELIHOOD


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
    """Poison each split of one dataset, all in one batch. The attacker knows the net and its training rows.

    Args:
        splits: Splits of equal sizes.
        rate: The poison's share of the poisoned training set. It starts as `flip` leaves it.
        model: A `Net` or a `torch.nn.Module`; by default, the one-layer net.
        steps: How often all poison rows move along the gradient of the validation loss.
        unroll: The epochs of training that are run and reversed for each gradient: the paper's T.
        step_size: The length of the first move, as a share of the diagonal of the feature range. Later ones shrink.
        likelihood: The least probability that a net trained on the clean rows must give each poison label.
        in_place: Start from training rows, in place of validation rows that are added.

    >>> from netanom.labels import load_dataset
    >>> split = load_dataset("points").split(seed=0)
    >>> (poisoned,) = back_gradient([split], steps=3)
    >>> bool(((split.low <= poisoned.x) & (poisoned.x <= split.high)).all())
    True
    """
    flipped = [flip(split, rate, in_place=in_place) for split in splits]
    if len(flipped[0].poison) == 0:
        return flipped
    (last,) = deque(climb(splits, flipped, as_net(model), steps, unroll, step_size, likelihood), maxlen=1)
    return [start.moved(moved) for start, moved in zip(flipped, last.cpu().numpy(), strict=True)]


def climb(
    splits: Sequence[Split],
    flipped: Sequence[Poisoned],
    net: Net,
    steps: int,
    unroll: int,
    step_size: float,
    likelihood: float = 0.0,
) -> Iterator[Tensor]:
    """The poison's features (members, poison rows, features) at the start and after each step."""
    ascent = Ascent(splits, flipped, net, unroll)

    def allowed(poison: Tensor) -> Tensor:
        poison = poison.clamp(ascent.low, ascent.high)
        return ascent.made_likely(poison, ascent.labels, likelihood) if likelihood else poison

    # On a table the rows move freely and are rounded only to be tried, so that small moves add up to a new category.
    poison = allowed(ascent.start)
    yield ascent.valid(poison)
    for step in range(steps):
        gradient = ascent.gradient(ascent.valid(poison))
        poison = allowed(poison + ascent.move(gradient, poison, step_size * (1 - step / steps)))
        yield ascent.valid(poison)
