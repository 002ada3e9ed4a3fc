"""The attacks that an assessment tries on every detector.

The standard schemes are `add-more-if-bigger` and `random` at three duties, and the user may add others. Each scheme
makes two attacks: a *loud* one sends all its chaff, and a *quiet* one only what the detector leaves unflagged.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from netanom.attacks.base import Scheme
from netanom.core.errors import InputError
from netanom.experiment.assess.schema import Assessment
from netanom.experiment.network.schema import AttackConfig
from netanom.experiment.scenario.schema import label_of
from netanom.experiment.scenario.spelling import vocabulary
from netanom.experiment.scenario.validation import unknown_key, validated

NO_CHAFF = "no chaff"

RANDOM_DUTIES = (0.02, 0.1, 0.55)
"""The shares of the bins in which the `random` scheme sends: rare peaks, bursts, and enough to move a median."""


class Attack(NamedTuple):
    """A chaff scheme, sent either in full or only as far as it goes unflagged."""

    name: str
    scheme: Scheme
    quiet: bool

    @property
    def is_adaptive(self) -> bool:
        """Whether the scheme searches against the detector, which takes far longer than a fixed rule."""
        return self.scheme.knows == "detector"


def choose_schemes(extra: Sequence[Any], settings: Sequence[Mapping[str, Any]] = ({},)) -> dict[str, AttackConfig]:
    """The standard schemes and any others, by the name that they have in the results.

    Args:
        extra: Built-in names, "my_file.py:MyScheme", classes or objects.
        settings: Each combination of values for the keys of those schemes, such as {"duty": 0.3}.
    """
    schemes = {"add-more-if-bigger": _configured(scheme="add-more-if-bigger")}
    for duty in RANDOM_DUTIES:
        schemes[f"random (duty {duty:g})"] = _configured(scheme="random", duty=duty)

    known_keys = []
    for choice in extra:
        own_keys = _own_keys(_configured(scheme=choice, **settings[0]))
        known_keys += own_keys
        # Settings that differ only in the keys of other schemes are one variant of this scheme.
        variants = {}
        for setting in settings:
            values = {key: value for key, value in setting.items() if key in own_keys}
            variants[repr(values)] = values
        for values in variants.values():
            config = _configured(scheme=choice, **values)
            schemes[_name(config, values, schemes)] = config

    for key in settings[0]:
        if key not in known_keys:
            choices = [*vocabulary(Assessment), *(f"attack.{known}" for known in known_keys)]
            raise InputError(f"{unknown_key(f'attack.{key}', choices)} A scheme's keys need that scheme in --scheme.")
    return schemes


def _own_keys(config: AttackConfig) -> list[str]:
    """The keys that go to a scheme's class. The other keys of a scenario's [attack] table are fixed by the protocol."""
    return [key for key in config.accepted_keys if key == "options" or key not in AttackConfig.model_fields]


def _name(config: AttackConfig, values: Mapping[str, Any], taken: Mapping[str, AttackConfig]) -> str:
    """A scheme's name with its settings, such as "burst (duty 0.3)"."""
    details = ", ".join(f"{key} {label_of(value)}" for key, value in values.items() if key != "options")
    if details:
        details = f" ({details})"
    name = f"{config.label}{details}"
    # Two objects of one class may differ in their settings, so both take part.
    number = 1
    while name in taken and not config.is_built_in:
        number += 1
        name = f"{config.label} {number}{details}"
    return name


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
