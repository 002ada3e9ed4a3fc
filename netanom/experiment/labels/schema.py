"""The keys of a label-poisoning scenario."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from netanom.core.errors import InputError
from netanom.core.plugins import load_class
from netanom.core.section import Section, scenario_folder
from netanom.experiment.scenario.schema import Scenario
from netanom.labels import ATTACKS, DATASETS, DEFENCES, STEP_SIZE, STEPS, UNROLL, known_name

MODELS = ("mlp", "cnn")


class Labels(Section):
    dataset: Any = "points"
    """One of the paper's seven datasets by name, or the file of a table. In Python, a DataFrame or `Dataset` too."""
    label: str | int | None = None
    """The column of labels in your own table."""
    ignore: tuple[str | int, ...] = ()
    """Columns of your own table that are no features."""
    train_rows: Annotated[int, Field(ge=4)] | None = None
    """The clean training rows. By default the paper's number, or a third of your own table."""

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

    attack: str = "back-gradient"
    """One of "none", "flip", "back-gradient", or "stealthy", which keeps the poison likely under a clean model."""
    rate: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The poison's share of the poisoned training set."""
    in_place: bool = False
    """Whether training rows become the poison, instead of validation rows that are added."""
    steps: Annotated[int, Field(ge=1, le=10_000)] = STEPS
    """How often back-gradient moves the poison."""
    unroll: Annotated[int, Field(ge=1, le=10_000)] = UNROLL
    """The epochs that it trains and reverses for each move: the paper's T."""
    step_size: Annotated[float, Field(gt=0, le=1)] = STEP_SIZE
    """The length of its first move, as a share of the diagonal of the feature range."""
    likelihood: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The least probability that a clean model must give each label of "stealthy" poison."""
    export: bool = False
    """Whether each poisoned training set, and the list of its poison rows, become tables of the run."""

    defence: str = "cross-check"
    """One of "none", "knee", "knn", "l2", "lof" or "cross-check"."""
    classifier: Any = None
    """A scikit-learn classifier for "knee" and "cross-check" to train, such as "sklearn.svm:SVC"."""

    @field_validator("attack", "defence")
    @classmethod
    def _known(cls, name: str, info: ValidationInfo) -> str:
        kind = str(info.field_name)
        return known_name(name, ATTACKS if kind == "attack" else DEFENCES, kind)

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
    columns = dict.fromkeys(["label"], "")

    labels: Labels
