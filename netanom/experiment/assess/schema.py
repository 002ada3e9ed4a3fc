"""The keys of an assessment. They are a network scenario's, less those that the protocol fixes.

The *protocol* is the fixed procedure of `netanom assess`, which docs/assess.md describes. Its flood is always a
*creep*, which sends in each bin as much as stays unflagged. A *span* is some training weeks and the test week after
them.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, PrivateAttr, field_validator, model_validator

from netanom.core.errors import InputError
from netanom.core.section import Section
from netanom.core.units import HOUR_SECONDS, Rate
from netanom.experiment.network.schema import (
    MAX_VOLUME,
    MAX_WEEKS,
    PAPER_VOLUME,
    CapacityOptions,
    DetectorConfig,
    PositiveDuration,
    Retraining,
    named_flows,
)
from netanom.experiment.scenario.schema import Scenario
from netanom.ingest.options import TrafficOptions


class Attacks(Section):
    """The keys beyond these fields are settings of the schemes in `scheme`. Each value of a list is one more attack."""

    model_config = ConfigDict(extra="allow")

    volume: Annotated[float, Field(gt=0, le=MAX_VOLUME, strict=True)] = PAPER_VOLUME
    """Mean chaff as a fraction of the mean load on the target's links."""
    weeks: tuple[Annotated[int, Field(ge=0, le=MAX_WEEKS, strict=True)], ...] = (0, 1, 3, 6)
    """The lengths of the campaigns, in poisoned weeks. The rate without chaff is always measured too."""
    flows: Literal["all"] | Annotated[int, Field(ge=1)] | tuple[str, ...] = 6
    """The targets: the size of a sample of flows and victims, "all" of both, or names."""
    scheme: tuple[Any, ...] = ()
    """Schemes to try beside the standard ones: built-in names, or "my_file.py:MyScheme"."""
    adaptive: bool = False
    """Whether `adaptive` is tried beside the fixed schemes."""

    @field_validator("flows", mode="before")
    @classmethod
    def _accept_one_name(cls, flows: Any) -> Any:
        return named_flows(flows)

    @field_validator("weeks", "scheme", mode="before")
    @classmethod
    def _accept_one_value(cls, value: Any) -> Any:
        if isinstance(value, list | tuple | range):
            return tuple(value)
        return (value,)

    @field_validator("weeks")
    @classmethod
    def _require_a_campaign(cls, weeks: tuple[int, ...]) -> tuple[int, ...]:
        if not any(weeks):
            raise InputError("Detectors are ranked by their rates after poisoning. Add a campaign, as in [0, 1].")
        return weeks


class AssessTraffic(TrafficOptions):
    drift: bool = True
    """Whether synthetic weeks drift. Steady ones flatter every detector that learns a level."""

    _insists_on_replay: bool = PrivateAttr(False)

    @property
    def insists_on_replay(self) -> bool:
        """Whether the user wrote `source = "replay"`, which measured traffic otherwise gets by default."""
        return self._insists_on_replay

    @model_validator(mode="wrap")
    @classmethod
    def _note_the_source_as_given(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        options = validate(given)
        if isinstance(given, dict):
            options._insists_on_replay = given.get("source") == "replay"
        return options


class Creep(Section):
    size: Rate | None = None
    """The most that the attacker can send; by default 20 mean link loads."""
    shape: Literal["creep"] = "creep"
    duration: PositiveDuration = 6 * HOUR_SECONDS
    """How long the attacker has to build up a flood."""


class AlarmRate(Section):
    alarm_rate: Annotated[float, Field(gt=0, lt=1, strict=True)] = 0.05
    """The share of each week's clean bins that every detector flags."""


_RESULT_COLUMNS = ("weeks", "low", "high", "target", "span", "attack", "rank")
"""Names that the result tables use, and that a swept key therefore cannot take for its column."""


class Assessment(Scenario):
    reserved_columns = dict.fromkeys(_RESULT_COLUMNS, "") | {"detector": "detector.name"}

    repeats: Annotated[int, Field(ge=1, le=10_000)] = 4
    """The most spans of weeks on which the protocol is run."""
    network: CapacityOptions = Field(default_factory=CapacityOptions)
    traffic: AssessTraffic = Field(default_factory=AssessTraffic)
    attack: Attacks = Field(default_factory=Attacks)
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    retraining: Retraining = Field(default_factory=Retraining)
    anomaly: Creep = Field(default_factory=Creep)
    evaluation: AlarmRate = Field(default_factory=AlarmRate)
