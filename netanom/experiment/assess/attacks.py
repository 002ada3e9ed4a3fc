"""The attacks that an assessment tries on every detector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from netanom.attacks.base import Scheme
from netanom.experiment.network.schema import AttackConfig
from netanom.experiment.scenario.validation import validated

NO_CHAFF = "no chaff"

RANDOM_DUTIES = (0.02, 0.1, 0.55)
"""The shares of the bins in which the `random` scheme sends: rare peaks, bursts, and enough to move a median."""


class Attack(NamedTuple):
    """A chaff scheme, sent either in full or only as far as it goes unflagged."""

    name: str
    scheme: Scheme
    quiet: bool

    @property
    def searches(self) -> bool:
        """Whether the scheme searches against the detector, which takes far longer than a fixed rule."""
        return self.scheme.knows == "detector"


def choose_schemes(extra: Sequence[Any]) -> dict[str, AttackConfig]:
    """The standard schemes and any others, by the name that they have in the results.

    Args:
        extra: Built-in names, "my_file.py:MyScheme", classes or objects.
    """
    schemes = {"add-more-if-bigger": _configured(scheme="add-more-if-bigger")}
    for duty in RANDOM_DUTIES:
        schemes[f"random (duty {duty:g})"] = _configured(scheme="random", duty=duty)

    for choice in extra:
        config = _configured(scheme=choice)
        name = config.label
        # Two objects of one class may differ in their settings, so both take part.
        number = 1
        while name in schemes and not config.is_built_in:
            number += 1
            name = f"{config.label} {number}"
        schemes[name] = config
    return schemes


def loud_and_quiet(schemes: dict[str, AttackConfig]) -> list[Attack]:
    """Two attacks for each scheme: one sends all of its chaff, and one only what the detector leaves unflagged."""
    attacks = []
    for name, config in schemes.items():
        attacks.append(Attack(f"loud {name}", config.plugin, quiet=False))
        attacks.append(Attack(f"quiet {name}", config.plugin, quiet=True))
    return attacks


def _configured(**keys: Any) -> AttackConfig:
    """A scheme, made and checked as the [attack] table of a scenario with these keys would be."""
    return validated(keys, AttackConfig, Path())
