"""The keys of a label-poisoning scenario."""

from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import ConfigDict, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from netanom.core.errors import InputError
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
    require_torch,
)
from netanom.labels.attacks.by_name import make_attack
from netanom.labels.defences.by_name import make_defence, takes

MODELS = ("mlp", "cnn")

_ATTACK_KEYS = ("in_place", "source", "target", "steps", "unroll", "step_size", "likelihood", "jitter", "clusters")
"""The settings of the built-in attacks. Each goes to the classes that take it."""


class AttackConfig(PluginConfig):
    built_in = ATTACKS
    naming_key = "name"

    name: Any

    def _accept(self, plugin: Any) -> Any:
        return make_attack(plugin)


class DefenceConfig(PluginConfig):
    built_in = DEFENCES
    naming_key = "name"

    name: Any

    def _accept(self, plugin: Any) -> Any:
        return make_defence(plugin)


class Labels(Section):
    """Keys beyond these are settings of a user's own attack or defence."""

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
    """The same as `attack_options`, for your own defence."""

    _attacker: AttackConfig = PrivateAttr()
    _defender: DefenceConfig = PrivateAttr()

    @property
    def attacker(self) -> AttackConfig:
        """The attack, with the keys of this table that it takes."""
        return self._attacker

    @property
    def defender(self) -> DefenceConfig:
        """The defence, with the keys of this table that it takes."""
        return self._defender

    def applies(self, key: str) -> bool:
        if key in _ATTACK_KEYS or key not in type(self).model_fields:
            return self.attacker.applies(key) or self.defender.applies(key)
        if key == "classifier":
            return takes(self.defender.plugin, "model")
        if key == "label":
            return isinstance(self.dataset, Path | pd.DataFrame)
        return key != "hidden" or self.model == "mlp"

    @model_validator(mode="after")
    def _build(self, info: ValidationInfo) -> Self:
        require_torch("A label scenario")
        settings = {key: getattr(self, key) for key in self.model_fields_set.intersection(_ATTACK_KEYS)}
        settings |= self.model_extra or {}
        self._attacker = AttackConfig.model_validate(
            settings | {"name": self.attack, "options": self.attack_options}, context=info.context
        )
        self._defender = DefenceConfig.model_validate(
            settings | {"name": self.defence, "options": self.defence_options}, context=info.context
        )
        return self

    @field_validator("attack", "defence")
    @classmethod
    def _usual_spelling(cls, choice: Any, info: ValidationInfo) -> Any:
        return plugin_name(choice, ATTACKS if info.field_name == "attack" else DEFENCES, str(info.field_name))

    @field_validator("dataset")
    @classmethod
    def _name_or_file(cls, dataset: Any, info: ValidationInfo) -> Any:
        if isinstance(dataset, str | Path):
            path = scenario_folder(info) / Path(dataset).expanduser()
            is_file = isinstance(dataset, Path) or path.suffix or "/" in dataset
            return path if is_file else known_name(str(dataset), DATASETS, "dataset")
        return dataset

    @field_validator("model")
    @classmethod
    def _model(cls, model: Any, info: ValidationInfo) -> Any:
        if not isinstance(model, str):
            return model
        return load_class(model, {}, scenario_folder(info)) if ":" in model else known_name(model, MODELS, "model")

    @field_validator("classifier")
    @classmethod
    def _classifier(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, str):
            if ":" not in given:
                raise InputError(f'Name the module of "{given}" too, as in "sklearn.svm:SVC" or "my_file.py:Mine".')
            given = load_class(given, {}, scenario_folder(info))
        return given


class LabelScenario(Scenario):
    columns = dict.fromkeys(["label", "class", "file", "row", "repeat", "n", "score", "cut", "step", "recall"], "")

    labels: Labels
