"""The keys of a label-poisoning scenario."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import ConfigDict, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from netanom.core.errors import InputError, listing, suggest
from netanom.core.extras import require
from netanom.core.paths import expand_home
from netanom.core.plugins import load_class
from netanom.core.section import Section, scenario_folder
from netanom.experiment.scenario.schema import PluginConfig, Scenario
from netanom.labels import (
    ATTACKS,
    DATASETS,
    DEFAULT_DEFENCE,
    DEFENCES,
    LIKELIHOOD,
    STEP_SIZE,
    STEPS,
    UNROLL,
    known_name,
    plugin_name,
)
from netanom.labels.attacks.by_name import make_attack
from netanom.labels.defences.by_name import make_defence, takes

MODELS = ("mlp", "cnn")

_ATTACK_KEYS = ("in_place", "source", "target", "steps", "unroll", "step_size", "likelihood", "jitter", "clusters")
"""The settings of the built-in attacks. Each goes to the classes that take it."""


class LabelAttackConfig(PluginConfig):
    """The attack that [labels] names. It is no table of its own in a scenario."""

    built_in = ATTACKS
    naming_key = "name"

    name: Any

    def _accept(self, plugin: Any) -> Any:
        return make_attack(plugin)


class LabelDefenceConfig(PluginConfig):
    """The defence that [labels] names."""

    built_in = DEFENCES
    naming_key = "name"

    name: Any

    def _accept(self, plugin: Any) -> Any:
        return make_defence(plugin)


class Labels(Section):
    """Keys beyond these are settings of the attack or defence that takes them, such as `passes` of "knee"."""

    model_config = ConfigDict(extra="allow")

    dataset: Any = "points"
    """One of the paper's seven datasets, "nsl_kdd", or a table's file. In Python, a DataFrame or `Dataset` too."""
    label: str | int | None = None
    """The column of labels in your own table."""
    ignore: tuple[str | int, ...] = ()
    """Columns of your own table that are no features."""
    train_rows: Annotated[int, Field(ge=4)] | None = None
    """The clean training rows. By default the paper's number, 1,000 for "nsl_kdd", or a third of your own table."""

    model: Any = "mlp"
    """The net under attack: "mlp", "cnn", or your own torch module as "my_file.py:MyNet"."""
    hidden: Annotated[int, Field(ge=1, le=10_000)] = 10
    """The hidden units of "mlp"."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.1
    """The step of full-batch gradient descent."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 400
    """How long the net is trained before it is tested."""
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    """Where nets are trained: "cpu" or "cuda"."""

    attack: Any = "back-gradient"
    """One of "none", "flip", "targeted", "back-gradient", "stealthy", "cluster" or "my_file.py:MyAttack"."""
    rate: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The poison's share of the poisoned training set."""
    in_place: bool = False
    """Whether training rows become the poison, instead of validation rows that are added. Not for "cluster"."""
    source: str | bool | int | None = None
    """The class whose rows "targeted" relabels; by default the commonest but for the target."""
    target: str | bool | int | None = None
    """The label that it gives them; by default the commonest class."""
    steps: Annotated[int, Field(ge=1, le=10_000)] = STEPS
    """How often "back-gradient", "stealthy" and "cluster" move the poison."""
    unroll: Annotated[int, Field(ge=1, le=10_000)] = UNROLL
    """The epochs that they train and reverse for each move: the paper's T."""
    step_size: Annotated[float, Field(gt=0, le=1)] = STEP_SIZE
    """The length of their first move, as a share of the diagonal of the feature range."""
    likelihood: Annotated[float, Field(gt=0, lt=1)] = LIKELIHOOD
    """The least probability that a clean model must give each label of "stealthy" poison."""
    jitter: Annotated[float, Field(ge=0, le=10)] = 0
    """The noise on each copy of a point of "cluster", in standard deviations of each feature."""
    clusters: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The number of points that "cluster" repeats; by default it tries one and two."""
    attack_options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for your own attack, passed on as they are. As keys of [labels] they can be swept too."""
    export: bool = False
    """Whether each poisoned training set, and the list of its poison rows, become tables of the run."""

    defence: Any = DEFAULT_DEFENCE
    """One of "none", "knee", "knn", "l2", "lof", "cross-check", or your own as "my_file.py:MyDefence"."""
    classifier: Any = None
    """A scikit-learn classifier for "knee" and "cross-check" to train, such as "sklearn.svm:SVC"."""
    defence_options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the defence: `{ passes = 2 }` for "knee", or any for your own. They too can be keys."""

    _attacker: LabelAttackConfig = PrivateAttr()
    _defender: LabelDefenceConfig = PrivateAttr()

    @property
    def attacker(self) -> LabelAttackConfig:
        """The attack, with the keys of this table that it takes."""
        return self._attacker

    @property
    def defender(self) -> LabelDefenceConfig:
        """The defence, with the keys of this table that it takes."""
        return self._defender

    def applies(self, key: str) -> bool:
        """Whether a key has any effect with this attack, defence, dataset and model."""
        if key in _ATTACK_KEYS or key not in type(self).model_fields:
            return self.attacker.applies(key) or self.defender.applies(key)
        if key == "rate":
            return self.attack != "none"
        if key == "classifier":
            return takes(self.defender.plugin, "model")
        if key == "label":
            return isinstance(self.dataset, Path | pd.DataFrame)
        if key == "hidden":
            return self.model == "mlp"
        return True

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Self:
        """Make the attack and the defence. Each takes the settings that its class has, and sets the others aside."""
        require("torch", "A label scenario")
        settings = {key: getattr(self, key) for key in self.model_fields_set.intersection(_ATTACK_KEYS)}
        settings |= self.model_extra or {}
        attack = settings | {"name": self.attack, "options": self.attack_options}
        defence = settings | {"name": self.defence, "options": self.defence_options}
        if isinstance(self.defence, str) and self.defence in DEFENCES:
            # Options are passed whole to a user's class only, so a built-in defence gets them as settings.
            defence = self.defence_options | defence
        self._attacker = LabelAttackConfig.model_validate(attack, context=info.context)
        self._defender = LabelDefenceConfig.model_validate(defence, context=info.context)
        return self

    @field_validator("attack", "defence")
    @classmethod
    def _usual_spelling(cls, choice: Any, info: ValidationInfo) -> Any:
        if info.field_name == "attack":
            return plugin_name(choice, ATTACKS, "attack")
        return plugin_name(choice, DEFENCES, "defence")

    @field_validator("dataset")
    @classmethod
    def _name_or_file(cls, dataset: Any, info: ValidationInfo) -> Any:
        """A file becomes a `Path`, and a built-in name takes its usual spelling."""
        if not isinstance(dataset, str | Path):
            return dataset
        path = scenario_folder(info) / expand_home(dataset)
        if isinstance(dataset, Path) or path.suffix or "/" in dataset:
            return path
        return known_name(dataset, DATASETS, "dataset")

    @field_validator("model")
    @classmethod
    def _load_model(cls, model: Any, info: ValidationInfo) -> Any:
        if not isinstance(model, str):
            return model
        if ":" in model:
            return load_class(model, {}, scenario_folder(info))
        return known_name(model, MODELS, "model")

    @field_validator("classifier")
    @classmethod
    def _load_classifier(cls, classifier: Any, info: ValidationInfo) -> Any:
        if not isinstance(classifier, str):
            return classifier
        if ":" not in classifier:
            raise InputError(f'Name the module of "{classifier}" too, as in "sklearn.svm:SVC" or "my_file.py:Mine".')
        return load_class(classifier, {}, scenario_folder(info))


_RESULT_COLUMNS = ("label", "class", "file", "row", "repeat", "n", "score", "cut", "step", "recall")
"""Names that the result tables use, and that a swept key therefore cannot take for its column."""


class LabelScenario(Scenario):
    """A scenario with a [labels] table."""

    reserved_columns = dict.fromkeys(_RESULT_COLUMNS, "")

    labels: Labels


def refuse_unused_keys(tables: Sequence[Labels]) -> None:
    """Refuse a key or an option that no attack or defence of the scenario takes.

    Args:
        tables: The [labels] table of each setting. In a sweep, a key need only apply to one of them.
    """
    attackers = [labels.attacker for labels in tables]
    defenders = [labels.defender for labels in tables]
    first = tables[0]
    known = [*Labels.model_fields, *_settings_of(attackers + defenders)]
    for key in first.model_extra or ():
        if key not in known:
            hint = "Put it above [labels]." if key in LabelScenario.model_fields else suggest(key, known)
            raise InputError(f'Unknown key "labels.{key}". {hint}')

    if first.attack_options and not any(attacker.applies("options") for attacker in attackers):
        raise InputError(
            "labels.attack_options is for your own attack's class, and the scenario names none. "
            "The settings of the built-in attacks are keys of [labels], such as steps = 10."
        )
    has_own_defence = any(defender.applies("options") for defender in defenders)
    for key in first.defence_options:
        if key in (first.model_extra or ()):
            raise InputError(f'"{key}" is set both in [labels] and in labels.defence_options. Remove one.')
        if not has_own_defence and key not in _settings_of(defenders):
            names = listing(dict.fromkeys(defender.label for defender in defenders))
            raise InputError(
                f'labels.defence_options has "{key}", which is no option of {names}. '
                'Of the built-in defences only knee has an option, "passes".'
            )


def _settings_of(plugins: Iterable[PluginConfig]) -> list[str]:
    """The keyword arguments that any of these attacks or defences takes."""
    keys = {key for plugin in plugins for key in plugin.accepted_keys}
    return sorted(keys - {"name", "options"})
